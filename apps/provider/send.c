/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending messages. */
#include "apps/provider/transmit.h"

/* Sluice's completion says that the peer has matched or kept the message, which serves for both. */
#define REMOTE_COMPLETE (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

int transmit_refused(struct ep *ep, struct link *link, struct op *op, int err)
{
	if (err == -EPIPE && op != NULL && !op->unreported) {
		cq_complete(op, link_failure(link));
		return 0;
	}
	if (op != NULL) {
		op_disown(op);
		op_free(op);
	}
	if (err == -EAGAIN) {
		report_refusal(ep->engine, link->peer);
		events_poll(ep->engine);
	}
	return err == -EPIPE ? -link_failure(link) : err;
}

/* With SLUICE_COMPLETION among the @added flags, Sluice borrows the data and reports to @op. */
static inline int send_to(struct ep *ep, const struct link *link, const struct fi_msg_tagged *msg,
			  uint64_t kind, uint64_t flags, struct op *op, uint32_t added)
{
	const bool has_data = flags & FI_REMOTE_CQ_DATA;

	return sluice_send_tagged(ep->engine->sluice, link->peer, msg->msg_iov, msg->iov_count,
				  msg->tag | (kind == FI_MSG ? TAG_UNTAGGED : 0) |
					  (has_data ? TAG_HAS_DATA : 0),
				  has_data ? msg->data : 0, op, transmit_flags(flags) | added);
}

static int send_borrowed(struct ep *ep, const struct link *link, struct fi_msg_tagged msg,
			 uint64_t kind, uint64_t flags, struct op *op)
{
	struct iovec copy;

	if (flags & FI_INJECT) {
		if (!transmit_copy(op, msg.msg_iov, msg.iov_count, &copy))
			return -FI_ENOMEM;
		msg.msg_iov = &copy;
		msg.iov_count = 1;
	}
	return send_to(ep, link, &msg, kind, flags, op,
		       SLUICE_COMPLETION | SLUICE_EAGER |
			       (flags & REMOTE_COMPLETE ? 0 : SLUICE_BUFFERED));
}

/* A send that has an entry in the queue, at least if it fails. */
static int send_reported(struct ep *ep, struct link *link, const struct fi_msg_tagged *msg,
			 uint64_t kind, uint64_t flags, bool copied)
{
	struct op *op = op_take(&ep->tx, msg->context, FI_SEND | kind, flags, ep->cntrs[CNTR_SEND]);

	if (unlikely(op == NULL))
		return -FI_EAGAIN;
	op->peer = link->peer;

	const int result = copied ? send_to(ep, link, msg, kind, flags, NULL, 0)
				  : send_borrowed(ep, link, *msg, kind, flags, op);

	if (unlikely(result < 0))
		return transmit_refused(ep, link, op, result);
	if (copied || result > 0)
		cq_complete(op, 0);
	return 0;
}

ssize_t send_post(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t kind, uint64_t flags)
{
	DOMAIN_GUARD(ep->domain);
	struct link *link;

	if (unlikely((msg->tag & TAG_RESERVED) || msg->iov_count > PROVIDER_IOV_COUNT))
		return -FI_EINVAL;

	const size_t len = iov_bytes(msg->msg_iov, msg->iov_count);
	int err = transmit_check(ep, msg->addr, len, flags, &link);

	if (unlikely(err != 0))
		return err;

	/* A short message is complete once it is copied, unless the caller asks for more. */
	const bool has_entry =
		!(flags & OP_UNREPORTED) && ((flags | ep->tx.forced) & FI_COMPLETION);
	const bool copied =
		len <= PROVIDER_INJECT_BYTES &&
		!((flags & REMOTE_COMPLETE) && (has_entry || ep->cntrs[CNTR_SEND] != NULL));

	if (has_entry || !copied)
		return send_reported(ep, link, msg, kind, flags, copied);
	err = send_to(ep, link, msg, kind, flags, NULL, 0);
	if (unlikely(err != 0))
		return transmit_refused(ep, link, NULL, err);
	cntr_count(ep->cntrs[CNTR_SEND], 0);
	return 0;
}

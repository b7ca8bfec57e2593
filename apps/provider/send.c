/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending. Every send may join Sluice's backlog, so none waits for a handshake or for credit. */
#include <stdlib.h>
#include <string.h>

#include "apps/provider/ep.h"
#include "apps/provider/info.h"

#define SEND_FLAGS (INFO_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | SEND_UNREPORTED)

/* The sum stops at a length that is too long, so that it cannot wrap. */
static inline size_t message_bytes(const struct fi_msg_tagged *msg)
{
	size_t len = 0;

	for (size_t i = 0; i < msg->iov_count; i++) {
		if (unlikely(msg->msg_iov[i].iov_len > PROVIDER_MESSAGE_BYTES))
			return SIZE_MAX;
		len += msg->msg_iov[i].iov_len;
	}
	return len;
}

/* With @op, Sluice borrows the data and reports back. Without, it takes a copy. */
static inline int send_to(struct ep *ep, const struct link *link, const struct fi_msg_tagged *msg,
			  uint64_t kind, uint64_t flags, struct op *op)
{
	const bool has_data = flags & FI_REMOTE_CQ_DATA;
	const int err = sluice_send_tagged(ep->sluice, link->peer, msg->msg_iov, msg->iov_count,
					   msg->tag | (kind == FI_MSG ? TAG_UNTAGGED : 0) |
						   (has_data ? TAG_HAS_DATA : 0),
					   has_data ? msg->data : 0, op,
					   SLUICE_QUEUE | (op != NULL ? SLUICE_COMPLETION : 0) |
						   (flags & FI_MORE ? SLUICE_MORE : 0));

	if (unlikely(err == -EAGAIN)) {
		report_refusal(ep, link->peer);
		events_poll(ep);
	}
	return err;
}

/* The caller wants its buffer back now, and a completion only once the peer has the data. */
static int send_own_copy(struct ep *ep, const struct link *link, const struct fi_msg_tagged *msg,
			 uint64_t kind, uint64_t flags, struct op *op)
{
	struct iovec whole = { malloc(message_bytes(msg) + 1), 0 };
	struct fi_msg_tagged copied = *msg;

	if (whole.iov_base == NULL)
		return -FI_ENOMEM;
	for (const struct iovec *iov = msg->msg_iov; iov != msg->msg_iov + msg->iov_count; iov++) {
		if (iov->iov_len > 0)
			memcpy((char *)whole.iov_base + whole.iov_len, iov->iov_base, iov->iov_len);
		whole.iov_len += iov->iov_len;
	}
	copied.msg_iov = &whole;
	copied.iov_count = 1;

	const int err = send_to(ep, link, &copied, kind, flags, op);

	if (err == 0)
		op->copy = whole.iov_base;
	else
		free(whole.iov_base);
	return err;
}

/* Why a peer takes no sends. Until its last event, all we know is that it is closing. */
static int link_error(const struct link *link)
{
	return link->err != 0 ? link->err : FI_ESHUTDOWN;
}

/* A send that has an entry in the queue, at least if it fails. */
static int send_reported(struct ep *ep, const struct link *link, const struct fi_msg_tagged *msg,
			 uint64_t kind, uint64_t flags, bool copied)
{
	struct op *op = op_take(&ep->tx, msg->context, FI_SEND | kind, flags);
	int err;

	if (unlikely(op == NULL))
		return -FI_EAGAIN;
	op->peer = link->peer;
	if (copied || !(flags & FI_INJECT))
		err = send_to(ep, link, msg, kind, flags, copied ? NULL : op);
	else
		err = send_own_copy(ep, link, msg, kind, flags, op);

	if (unlikely(err == -EPIPE)) {
		cq_complete(op, link_error(link));
		return 0;
	}
	if (unlikely(err != 0))
		op_free(op);
	else if (copied)
		cq_complete(op, 0);
	return err;
}

ssize_t send_post(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t kind, uint64_t flags)
{
	DOMAIN_GUARD(ep->domain);
	struct link *link;

	if (unlikely(flags & ~SEND_FLAGS))
		return -FI_EBADFLAGS;
	if (unlikely(ep->tx.cq == NULL))
		return -FI_ENOCQ;
	if (unlikely((msg->tag & TAG_RESERVED) || msg->iov_count > PROVIDER_IOV_COUNT))
		return -FI_EINVAL;

	const size_t len = message_bytes(msg);

	if (unlikely(len > (flags & FI_INJECT ? PROVIDER_INJECT_BYTES : PROVIDER_MESSAGE_BYTES)))
		return -FI_EMSGSIZE;

	int err = ep_link(ep, msg->addr, &link);

	if (unlikely(err != 0))
		return err;

	/* A short message is complete once it is copied, unless the caller asks for more. */
	const bool wanted = !(flags & SEND_UNREPORTED) && ((flags | ep->tx.forced) & FI_COMPLETION);
	const bool copied =
		len <= PROVIDER_INJECT_BYTES && !(wanted && (flags & FI_TRANSMIT_COMPLETE));

	if (wanted || !copied)
		return send_reported(ep, link, msg, kind, flags, copied);
	err = send_to(ep, link, msg, kind, flags, NULL);
	return unlikely(err == -EPIPE) ? -link_error(link) : err;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Posting receives, and probing. Sluice does all the matching. */
#include "apps/provider/ep.h"
#include "apps/provider/info.h"

#define RECEIVE_FLAGS (INFO_RX_OP_FLAGS | FI_MORE)
#define PROBE_FLAGS   (RECEIVE_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD)

/* What a receive matches, in Sluice's terms. */
struct pattern {
	const struct link *link;
	uint64_t tag;
	uint64_t ignore;
};

static const struct link any_source = { .peer = SLUICE_ANY_PEER };

static inline int receive_check(const struct ep *ep, const struct fi_msg_tagged *msg)
{
	if (unlikely(ep->sluice == NULL))
		return -FI_EOPBADSTATE;
	if (unlikely(ep->rx.cq == NULL))
		return -FI_ENOCQ;
	return unlikely(msg->iov_count > PROVIDER_IOV_COUNT) ? -FI_EINVAL : 0;
}

static inline int pattern_of(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t kind,
			     struct pattern *pattern)
{
	struct link *link;

	if (unlikely(msg->tag & ~msg->ignore & TAG_RESERVED))
		return -FI_EINVAL;
	pattern->link = &any_source;
	pattern->tag = kind == FI_MSG ? TAG_UNTAGGED : msg->tag & ~TAG_RESERVED;
	pattern->ignore = (msg->ignore & ~TAG_UNTAGGED) | TAG_HAS_DATA;
	if (msg->addr == FI_ADDR_UNSPEC || !(ep->caps & FI_DIRECTED_RECV))
		return 0;

	const int err = ep_link(ep, msg->addr, &link);

	pattern->link = link;
	return err;
}

ssize_t receive_post(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t kind, uint64_t flags)
{
	DOMAIN_GUARD(ep->domain);
	struct pattern pattern;
	int err = unlikely(flags & ~RECEIVE_FLAGS) ? -FI_EBADFLAGS : receive_check(ep, msg);

	if (likely(err == 0))
		err = pattern_of(ep, msg, kind, &pattern);
	if (unlikely(err != 0))
		return err;

	const struct link *link = pattern.link;
	struct op *op = op_take(&ep->rx, msg->context, FI_RECV | kind, flags);

	if (unlikely(op == NULL))
		return -FI_EAGAIN;
	op->peer = link->peer;
	err = sluice_recv(ep->sluice, link->peer, msg->msg_iov, msg->iov_count, pattern.tag,
			  pattern.ignore, op, 0);
	if (unlikely(err == -EPIPE)) {
		parked_add(&ep->parked, op, link->err, link->err != 0 ? link->due_ns : NEVER);
		return 0;
	}
	if (unlikely(err != 0))
		op_free(op);
	return err;
}

/* Between a peek that claims and the receive, the claim is kept in the caller's context. */
static sluice_message_t *claim_in(const struct fi_msg_tagged *msg)
{
	return msg->context;
}

static int receive_claimed(struct ep *ep, sluice_message_t claim, const struct fi_msg_tagged *msg,
			   uint64_t flags, struct op *op)
{
	op->peer = SLUICE_ANY_PEER;
	op->discard = flags & FI_DISCARD;
	return sluice_recv_claimed(ep->sluice, claim, msg->msg_iov,
				   op->discard ? 0 : msg->iov_count, op);
}

/* A miss fails when a receive would, so that a loop of peeks does not wait for ever either. */
static int peek_miss(const struct link *link)
{
	return link->err != 0 && provider_now_ns() >= link->due_ns ? link->err : FI_ENOMSG;
}

static int receive_peek(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t flags,
			struct op *op)
{
	struct pattern pattern;
	struct sluice_match match;
	int err = pattern_of(ep, msg, FI_TAGGED, &pattern);

	if (err != 0)
		return err;
	op->quiet = false;
	err = sluice_probe(ep->sluice, pattern.link->peer, pattern.tag, pattern.ignore, &match,
			   flags & (FI_CLAIM | FI_DISCARD) ? SLUICE_CLAIM : 0);
	if (err == -ENOMSG || err == -EPIPE) {
		op->entry.tag = msg->tag;
		cq_complete(op, peek_miss(pattern.link));
		return 0;
	}
	if (err != 0)
		return err;
	if (flags & FI_DISCARD)
		return receive_claimed(ep, match.claim, msg, flags, op);
	if (flags & FI_CLAIM)
		*claim_in(msg) = match.claim;
	op_describe(op, match.tag, match.imm, match.len);
	cq_complete(op, 0);
	return 0;
}

ssize_t receive_probe(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	DOMAIN_GUARD(ep->domain);
	int err = flags & ~PROBE_FLAGS ? -FI_EBADFLAGS : receive_check(ep, msg);

	if (err != 0)
		return err;
	if ((flags & FI_CLAIM) && msg->context == NULL)
		return -FI_EINVAL;

	struct op *op = op_take(&ep->rx, msg->context, FI_RECV | FI_TAGGED, flags);

	if (op == NULL)
		return -FI_EAGAIN;
	err = flags & FI_PEEK ? receive_peek(ep, msg, flags, op)
			      : receive_claimed(ep, *claim_in(msg), msg, flags, op);
	if (err != 0)
		op_free(op);
	return err;
}

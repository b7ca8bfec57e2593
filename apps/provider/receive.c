/* SPDX-License-Identifier: BSD-3-Clause */
/* Posting receives, and probing. Sluice does all the matching. */
#include "apps/provider/ep.h"

#define RECEIVE_FLAGS (FI_COMPLETION | FI_MORE)
#define PROBE_FLAGS   (RECEIVE_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD)

/* What a receive matches, in Sluice's terms. */
struct pattern {
	struct link *link; /* or null for any */
	sluice_peer_t peer;
	uint64_t tag;
	uint64_t ignore;
};

static inline int receive_check(const struct ep *ep, const struct fi_msg_tagged *msg)
{
	if (unlikely(ep->engine == NULL))
		return -FI_EOPBADSTATE;
	if (unlikely(ep->rx.cq == NULL))
		return -FI_ENOCQ;
	return unlikely(msg->iov_count > PROVIDER_IOV_COUNT) ? -FI_EINVAL : 0;
}

static inline int pattern_of(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t kind,
			     struct pattern *pattern)
{
	if (unlikely(msg->tag & ~msg->ignore & TAG_RESERVED))
		return -FI_EINVAL;
	pattern->link = NULL;
	pattern->peer = SLUICE_ANY_PEER;
	pattern->tag = kind == FI_MSG ? TAG_UNTAGGED : msg->tag & ~TAG_RESERVED;
	pattern->ignore = (msg->ignore & ~TAG_UNTAGGED) | TAG_HAS_DATA;
	if (msg->addr == FI_ADDR_UNSPEC || !(ep->caps & FI_DIRECTED_RECV))
		return 0;

	const int err = engine_link(ep->engine, msg->addr, &pattern->link);

	if (likely(err == 0))
		pattern->peer = pattern->link->peer;
	return err;
}

void receive_park(struct engine *engine, struct op *op, struct link *link)
{
	link_failure(link);
	parked_add(&engine->parked, op, link->err, link->err != 0 ? link->due_ns : NEVER);
}

ssize_t receive_post(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t kind, uint64_t flags)
{
	DOMAIN_GUARD(ep->domain);
	const uint64_t many = kind == FI_MSG ? flags & FI_MULTI_RECV : 0;
	struct pattern pattern;
	int err =
		unlikely(flags & ~(RECEIVE_FLAGS | many)) ? -FI_EBADFLAGS : receive_check(ep, msg);

	if (likely(err == 0))
		err = pattern_of(ep, msg, kind, &pattern);
	if (unlikely(err != 0))
		return err;

	struct op *op =
		op_take(&ep->rx, msg->context, FI_RECV | kind | many, flags, ep->cntrs[CNTR_RECV]);

	if (unlikely(op == NULL))
		return -FI_EAGAIN;
	op->peer = pattern.peer;
	if (kind == FI_MSG && unlikely(many != 0 || !STAILQ_EMPTY(&ep->multi)))
		err = multi_post(ep, op, pattern.link, msg);
	else
		err = sluice_recv(ep->engine->sluice, pattern.peer, msg->msg_iov, msg->iov_count,
				  pattern.tag, pattern.ignore, op, 0);
	if (unlikely(err == -EPIPE) && pattern.link != NULL) {
		receive_park(ep->engine, op, pattern.link);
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
	op->cntr = op->discard ? NULL : ep->cntrs[CNTR_RECV];
	return sluice_recv_claimed(ep->engine->sluice, claim, msg->msg_iov,
				   op->discard ? 0 : msg->iov_count, op);
}

/* A miss fails when a receive would, so that a loop of peeks does not wait for ever either. */
static int peek_miss(struct link *link)
{
	return link != NULL && link->err != 0 && provider_now_ns() >= link->due_ns
		       ? link_failure(link)
		       : FI_ENOMSG;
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
	err = sluice_probe(ep->engine->sluice, pattern.peer, pattern.tag, pattern.ignore, &match,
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
	/* The progress thread may have accepted the sender, whose link is made by its event. */
	while ((ep->caps & FI_SOURCE) && match.user == NULL && events_poll(ep->engine))
		;
	op->source = ep_source(ep, match.peer, match.user);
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

	struct op *op = op_take(&ep->rx, msg->context, FI_RECV | FI_TAGGED, flags, NULL);

	if (op == NULL)
		return -FI_EAGAIN;
	err = flags & FI_PEEK ? receive_peek(ep, msg, flags, op)
			      : receive_claimed(ep, *claim_in(msg), msg, flags, op);
	if (err != 0)
		op_free(op);
	return err;
}

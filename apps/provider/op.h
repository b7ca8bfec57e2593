/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An operation, from its posting until its completion is read. It is Sluice's context and then the
 * completion queue's own node, so a queue cannot overrun, whatever size it was given.
 */
#ifndef SLUICE_APPS_PROVIDER_OP_H
#define SLUICE_APPS_PROVIDER_OP_H

#include <rdma/fi_eq.h>
#include <sluice.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "apps/provider/provider.h"

/* Beside libfabric's flags: the call is an inject, which has no entry even if it fails. */
#define OP_UNREPORTED (UINT64_C(1) << 60)

enum op_state {
	OP_FREE,
	OP_POSTED, /* Sluice has it */
	OP_HELD,   /* a receive that waits behind a buffer for many messages */
	OP_PARKED, /* a receive whose peer has ended */
	OP_DONE,   /* on a completion queue */
};

struct op {
	STAILQ_ENTRY(op) next;
	struct op_pool *pool;
	struct fi_cq_tagged_entry entry;
	int err;	 /* a positive fabric errno */
	uint8_t state;	 /* enum op_state */
	bool quiet;	 /* only a failure is reported */
	bool unreported; /* and that has no entry */
	bool discard;	 /* a receive that wants none of the data */
	bool cancelled;	 /* by the caller */
	uint8_t width;	 /* of an atomic */
	sluice_peer_t peer;
	struct cntr *cntr;   /* that counts it, or null */
	struct link *source; /* if the caller is to be told that; or null */
	void *owned;	     /* a copy of its data, or the struct buffers of a receive; or null */
	union {
		void *result;	   /* where an atomic's fetched word goes, or null */
		size_t lost_bytes; /* of a truncated receive */
		uint64_t due_ns;   /* when a parked receive fails */
	};
};

STAILQ_HEAD(op_list, op);

/* One direction of an endpoint. */
struct op_pool {
	struct op *free;
	struct op *ops;	  /* PROVIDER_QUEUE_SIZE of them, whose pages cost nothing until used */
	uint32_t touched; /* those from here on have never been used */
	uint32_t taken;
	struct cq *cq; /* it has no operations without one */
	struct ep *ep;
	uint64_t op_flags; /* for the calls that take none */
	uint64_t forced;   /* FI_COMPLETION, unless completions are selective */
};

/* Null if all are taken. @kind is the completion's flags, and @flags the call's. */
static inline struct op *op_take(struct op_pool *pool, void *context, uint64_t kind, uint64_t flags,
				 struct cntr *cntr)
{
	struct op *op = pool->free;

	if (likely(op != NULL))
		pool->free = STAILQ_NEXT(op, next);
	else if (pool->touched < PROVIDER_QUEUE_SIZE)
		op = &pool->ops[pool->touched++];
	else
		return NULL;
	pool->taken++;
	op->pool = pool;
	op->entry = (struct fi_cq_tagged_entry){ .op_context = context, .flags = kind };
	op->state = OP_POSTED;
	op->unreported = flags & OP_UNREPORTED;
	op->quiet = op->unreported || !((flags | pool->forced) & FI_COMPLETION);
	op->discard = false;
	op->cancelled = false;
	op->cntr = cntr;
	op->source = NULL;
	op->owned = NULL;
	return op;
}

static inline void op_free(struct op *op)
{
	op->state = OP_FREE;
	STAILQ_NEXT(op, next) = op->pool->free;
	op->pool->free = op;
	op->pool->taken--;
}

/* Free what it owns. */
static inline void op_disown(struct op *op)
{
	if (likely(op->owned == NULL))
		return;
	free(op->owned);
	op->owned = NULL;
}

/* Say in @op's completion which message it met. */
static inline void op_describe(struct op *op, uint64_t tag, uint64_t imm, size_t len)
{
	op->entry.flags |= tag & TAG_HAS_DATA ? FI_REMOTE_CQ_DATA : 0;
	op->entry.len = len;
	op->entry.data = imm;
	op->entry.tag = tag & ~TAG_RESERVED;
}

#endif

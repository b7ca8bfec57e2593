/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Credit above the floors, lent to the peers that use it. Borrowers share it equally. While one has
 * less than it asked for, a slow sweep visits them all, to take back from the idle and the rich.
 * An endpoint has one pool for what it sends and one for what it receives.
 */
#ifndef SLUICE_PROTO_STREAM_CREDIT_POOL_H
#define SLUICE_PROTO_STREAM_CREDIT_POOL_H

#include "proto/wire.h"

/* Each peer's own credit, both ways: some sends, and the bytes of one largest eager message. */
#define FLOOR_SENDS  16
#define FLOOR_BYTES  (WIRE_EAGER_BYTES + 4 * ENTRY_ALIGN)
#define CREDIT_FLOOR ((struct credit){ FLOOR_SENDS, FLOOR_BYTES })

static_assert(FLOOR_BYTES >= WIRE_MAX_BODY_BYTES, "the floor covers any one operation");

/* How many peers' worth the shared budgets hold, so that a few stalled peers cannot empty them. */
#define PEER_SHARES 4

struct loan {
	struct credit amount;
	struct list link; /* among the borrowers, while it has or wants anything */
	bool wanting;
};

struct credit_pool {
	struct credit share;
	struct credit free;
	struct credit size;
	struct list borrowers;
	uint32_t borrower_count;
	uint32_t wanting_count;
	uint64_t sweep_ns; /* when to sweep next, or NEVER */
};

void credit_pool_init(struct credit_pool *pool, struct credit size);

/* Raise @loan towards @wanted, as far as its share and the free credit go. */
void credit_pool_borrow(struct credit_pool *pool, struct loan *loan, struct credit wanted);

/* Lower @loan to at most @kept. */
void credit_pool_repay(struct credit_pool *pool, struct loan *loan, struct credit kept);

/* Forget that @loan wanted more. */
void credit_pool_content(struct credit_pool *pool, struct loan *loan);

/* Call @visit on the next few borrowers. Due at pool->sweep_ns. */
void credit_pool_sweep(struct credit_pool *pool, uint64_t now_ns, void (*visit)(struct loan *loan));

#endif

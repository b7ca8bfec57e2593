/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Credit above the floors, lent to the peers that use it. Accounts share it equally, and so do the
 * borrowers within each. While one has less than it asked for, a slow sweep visits them all, to
 * take back from the idle and the rich.
 *
 * One that needs more than its share all at once makes a claim. Claims take turns, and the others
 * share what is left meanwhile. Without that, many that each wait for a large amount would each
 * hold a useless part of it for ever.
 *
 * An endpoint has one pool for what it sends and one for what it receives. Memory is pledged for
 * all that they lend.
 */
#ifndef SLUICE_PROTO_STREAM_CREDIT_POOL_H
#define SLUICE_PROTO_STREAM_CREDIT_POOL_H

#include "proto/base/extents.h"
#include "proto/stream/shares.h"
#include "proto/wire.h"

/* Each peer's own credit, both ways: some sends, and the bytes of one largest eager message. */
#define FLOOR_SENDS  16
#define FLOOR_BYTES  (WIRE_EAGER_BYTES + 4 * ENTRY_ALIGN)
#define CREDIT_FLOOR ((struct credit){ FLOOR_SENDS, FLOOR_BYTES })

static_assert(FLOOR_BYTES >= WIRE_MAX_BODY_BYTES, "the floor covers any one operation");

/*
 * The most memory that spending @credit can take, either way. A message may be in two blocks at
 * once, and each may be barely over half full, in an extent that loses a quarter. A send also has
 * their headers, a completion or a reply, and the notes on its packets.
 */
static inline size_t credit_pledge_bytes(struct credit credit)
{
	return credit.sends * (size_t)1280 + credit.bytes * (size_t)6;
}

struct loan {
	struct credit amount;
	struct list link; /* among the borrowers, while it has or wants anything */
	struct credit claim;
	uint32_t account;
	bool wanting;
	bool has_turn; /* its claim is set aside for it */
};

struct credit_pool {
	struct credit size;
	struct shares *shares;
	enum resource resource;
	uint32_t account_count; /* that have a borrower */
	struct extents *extents;
	struct list borrowers;
	uint32_t borrower_count;
	uint32_t wanting_count;
	uint64_t sweep_ns; /* when to sweep next, or NEVER */
	uint64_t pause_ns; /* and not before this */

	struct credit claimed; /* by all that have their turn */
	struct loan *next;     /* the claim that no other may pass, or null */
	uint64_t turn_end_ns;  /* unless one of them gets further; zero if one just has */
	uint64_t rest_end_ns;  /* until then no claim has a turn */
};

void credit_pool_init(struct credit_pool *pool, struct credit size, struct shares *shares,
		      enum resource resource, struct extents *extents);

/* The most that @loan should have now. */
struct credit credit_pool_allowance(const struct credit_pool *pool, const struct loan *loan);

/*
 * Ask that @loan may reach @amount, which the pool's size covers, whatever its share. Claim nothing
 * once it has. A claim that gets no further in its turn is dropped, and may be made again.
 */
void credit_pool_claim(struct credit_pool *pool, struct loan *loan, struct credit amount);

/* Raise @loan towards @wanted, as far as its allowance, the free credit and memory go. */
void credit_pool_borrow(struct credit_pool *pool, struct loan *loan, struct credit wanted);

/* Lower @loan to at most @kept. */
void credit_pool_repay(struct credit_pool *pool, struct loan *loan, struct credit kept);

/* Forget that @loan wanted more, unless it has a claim. */
void credit_pool_content(struct credit_pool *pool, struct loan *loan);

/* Call @visit on the next few borrowers. Due at pool->sweep_ns. */
void credit_pool_sweep(struct credit_pool *pool, uint64_t now_ns, void (*visit)(struct loan *loan));

#endif

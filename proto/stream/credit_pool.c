/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/credit_pool.h"

#define SWEEP_PERIOD_NS (250 * US_NS)
#define SWEEP_VISITS	32

void credit_pool_init(struct credit_pool *pool, struct credit size)
{
	*pool = (struct credit_pool){
		.share = size, .free = size, .size = size, .sweep_ns = NEVER
	};
	list_init(&pool->borrowers);
}

static void credit_pool_set_member(struct credit_pool *pool, struct loan *loan, bool member)
{
	if (member == list_linked(&loan->link))
		return;
	if (member) {
		list_join(&pool->borrowers, &loan->link);
		pool->borrower_count++;
	} else {
		list_leave(&loan->link);
		pool->borrower_count--;
	}
	pool->share = credit_divide(pool->size, max_u32(pool->borrower_count, 1));
}

static void credit_pool_set_wanting(struct credit_pool *pool, struct loan *loan, bool wanting)
{
	pool->wanting_count += (uint32_t)wanting - (uint32_t)loan->wanting;
	loan->wanting = wanting;
	credit_pool_set_member(pool, loan, wanting || credit_any(loan->amount));
	if (pool->wanting_count == 0)
		pool->sweep_ns = NEVER;
	else if (pool->sweep_ns == NEVER)
		pool->sweep_ns = 0;
}

void credit_pool_borrow(struct credit_pool *pool, struct loan *loan, struct credit wanted)
{
	wanted = credit_min(wanted, pool->size);
	credit_pool_set_member(pool, loan, true);

	const struct credit due = credit_excess(credit_min(wanted, pool->share), loan->amount);
	const struct credit lent = credit_min(due, pool->free);

	pool->free = credit_sub(pool->free, lent);
	loan->amount = credit_add(loan->amount, lent);
	credit_pool_set_wanting(pool, loan, !credit_covers(loan->amount, wanted));
}

OUT_OF_LINE void credit_pool_repay(struct credit_pool *pool, struct loan *loan, struct credit kept)
{
	const struct credit repaid = credit_excess(loan->amount, kept);

	pool->free = credit_add(pool->free, repaid);
	loan->amount = credit_sub(loan->amount, repaid);
	credit_pool_set_wanting(pool, loan, loan->wanting);
}

void credit_pool_content(struct credit_pool *pool, struct loan *loan)
{
	credit_pool_set_wanting(pool, loan, false);
}

void credit_pool_sweep(struct credit_pool *pool, uint64_t now_ns, void (*visit)(struct loan *loan))
{
	pool->sweep_ns = now_ns + SWEEP_PERIOD_NS;
	for (uint32_t left = min_u32(pool->borrower_count, SWEEP_VISITS); left > 0; left--) {
		struct loan *loan = list_first(&pool->borrowers, struct loan, link);

		list_move_last(&pool->borrowers, &loan->link);
		visit(loan);
	}
}

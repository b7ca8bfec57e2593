/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/credit_pool.h"

#define SWEEP_PERIOD_NS (250 * US_NS)
#define SWEEP_VISITS	32

/* Held messages may keep a claim from being met. It then stops squeezing the others for as long. */
#define TURN_NS (250 * MS_NS)

void credit_pool_init(struct credit_pool *pool, struct credit size, struct shares *shares,
		      enum resource resource, struct extents *extents)
{
	*pool = (struct credit_pool){ .size = size,
				      .shares = shares,
				      .resource = resource,
				      .extents = extents,
				      .sweep_ns = NEVER };
	list_init(&pool->borrowers);
	shares_set_size(shares, resource, size.sends, 0);
	shares_set_size(shares, resource + 1, size.bytes, 0);
}

/* The count of borrowers in the account of @loan. */
static uint32_t *loan_fellows(const struct credit_pool *pool, const struct loan *loan)
{
	return &pool->shares->accounts[loan->account]
			.borrower_counts[pool->resource == SHARED_RX_POOL];
}

static void credit_pool_set_member(struct credit_pool *pool, struct loan *loan, bool member)
{
	if (member == list_linked(&loan->link))
		return;
	if (member) {
		list_join(&pool->borrowers, &loan->link);
		pool->borrower_count++;
		pool->account_count += ++*loan_fellows(pool, loan) == 1;
	} else {
		list_leave(&loan->link);
		pool->borrower_count--;
		pool->account_count -= --*loan_fellows(pool, loan) == 0;
	}
}

static void credit_pool_set_wanting(struct credit_pool *pool, struct loan *loan, bool wanting)
{
	wanting |= credit_any(loan->claim);
	pool->wanting_count += (uint32_t)wanting - (uint32_t)loan->wanting;
	loan->wanting = wanting;
	credit_pool_set_member(pool, loan, wanting || credit_any(loan->amount));
	if (pool->wanting_count == 0)
		pool->sweep_ns = NEVER;
	else if (pool->sweep_ns == NEVER)
		pool->sweep_ns = pool->pause_ns;
}

struct credit credit_pool_allowance(const struct credit_pool *pool, const struct loan *loan)
{
	const struct credit accounts_share = credit_divide(credit_sub(pool->size, pool->claimed),
							   max_u32(pool->account_count, 1));
	const struct credit share =
		credit_divide(accounts_share, max_u32(*loan_fellows(pool, loan), 1));

	return loan->has_turn ? credit_add(share, loan->claim) : share;
}

void credit_pool_claim(struct credit_pool *pool, struct loan *loan, struct credit amount)
{
	if (credit_equal(amount, loan->claim))
		return;
	if (loan->has_turn) {
		/* It keeps its turn for an amount that is no larger. */
		loan->has_turn = credit_any(amount) && credit_covers(loan->claim, amount);
		pool->claimed = credit_add(credit_sub(pool->claimed, loan->claim),
					   loan->has_turn ? amount : CREDIT_NONE);
	}
	if (pool->next == loan && !credit_any(amount))
		pool->next = NULL;
	loan->claim = amount;
	credit_pool_set_wanting(pool, loan, loan->wanting);
}

/* One claim may have all of the pool, and several together half of it. */
static void credit_pool_judge_claim(struct credit_pool *pool, struct loan *loan, uint64_t now_ns)
{
	const struct credit claimed = credit_add(pool->claimed, loan->claim);

	if (now_ns < pool->rest_end_ns) {
		if (loan->has_turn)
			credit_pool_claim(pool, loan, CREDIT_NONE);
		return;
	}
	if (loan->has_turn || (pool->next != NULL && pool->next != loan))
		return;
	if (credit_any(pool->claimed) && !credit_covers(credit_divide(pool->size, 2), claimed)) {
		pool->next = loan;
		return;
	}
	loan->has_turn = true;
	pool->claimed = claimed;
	pool->next = NULL;
	pool->turn_end_ns = 0;
}

/* As much of @amount as there is memory for now. The sweep comes back for the rest. */
static struct credit credit_pool_pledge(struct credit_pool *pool, struct credit amount)
{
	while (credit_any(amount) && !extents_pledge(pool->extents, credit_pledge_bytes(amount)))
		amount = credit_divide(amount, 2);
	return amount;
}

void credit_pool_borrow(struct credit_pool *pool, struct loan *loan, struct credit wanted)
{
	wanted = credit_min(wanted, pool->size);
	credit_pool_set_member(pool, loan, true);

	const struct credit due =
		credit_excess(credit_min(wanted, credit_pool_allowance(pool, loan)), loan->amount);
	const struct credit room = shares_room_both(pool->shares, pool->resource, loan->account);
	const struct credit lent = credit_pool_pledge(pool, credit_min(due, room));

	if (loan->has_turn &&
	    credit_any(credit_min(lent, credit_excess(loan->claim, loan->amount))))
		pool->turn_end_ns = 0;
	shares_take_both(pool->shares, pool->resource, loan->account, lent);
	loan->amount = credit_add(loan->amount, lent);
	credit_pool_set_wanting(pool, loan, !credit_covers(loan->amount, wanted));
}

OUT_OF_LINE void credit_pool_repay(struct credit_pool *pool, struct loan *loan, struct credit kept)
{
	const struct credit repaid = credit_excess(loan->amount, kept);

	extents_unpledge(pool->extents, credit_pledge_bytes(repaid));
	shares_give_both(pool->shares, pool->resource, loan->account, repaid);
	loan->amount = credit_sub(loan->amount, repaid);
	credit_pool_set_wanting(pool, loan, loan->wanting);
}

void credit_pool_content(struct credit_pool *pool, struct loan *loan)
{
	credit_pool_set_wanting(pool, loan, false);
}

void credit_pool_sweep(struct credit_pool *pool, uint64_t now_ns, void (*visit)(struct loan *loan))
{
	pool->sweep_ns = pool->pause_ns = now_ns + SWEEP_PERIOD_NS;
	if (pool->turn_end_ns == 0 || !credit_any(pool->claimed)) {
		pool->turn_end_ns = now_ns + TURN_NS;
	} else if (now_ns >= pool->turn_end_ns) {
		pool->rest_end_ns = now_ns + TURN_NS;
		pool->turn_end_ns = pool->rest_end_ns + TURN_NS;
	}
	for (uint32_t left = min_u32(pool->borrower_count, SWEEP_VISITS); left > 0; left--) {
		struct loan *loan = list_first(&pool->borrowers, struct loan, link);

		list_move_last(&pool->borrowers, &loan->link);
		if (credit_any(loan->claim))
			credit_pool_judge_claim(pool, loan, now_ns);
		visit(loan);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/unexp_budget.h"

void unexp_budget_init(struct unexp_budget *budget, struct shares *shares, enum resource resource,
		       uint32_t max_count, uint64_t max_bytes,
		       void (*repay)(struct unexp_charge *charge))
{
	*budget = (struct unexp_budget){ .shares = shares, .resource = resource, .repay = repay };
	share_line_init(&budget->overdrawn);
	shares_set_size(shares, resource, max_count, 0);
	shares_set_size(shares, resource + 1, max_bytes, 0);
}

static struct credit charge_amount(const struct unexp_charge *charge)
{
	return (struct credit){ 1, charge->bytes };
}

static bool budget_fits(const struct unexp_budget *budget, const struct unexp_charge *charge)
{
	return credit_covers(shares_room_both(budget->shares, budget->resource, charge->account),
			     charge_amount(charge));
}

static struct share_turn budget_judge(void *owner, struct list *node)
{
	const struct unexp_budget *budget = owner;
	const struct unexp_charge *charge = container_of(node, struct unexp_charge, link);

	return (struct share_turn){
		.account = charge->account,
		.fits = budget_fits(budget, charge),
		.is_hog = shares_is_hog(budget->shares, budget->resource, charge->account) ||
			  shares_is_hog(budget->shares, budget->resource + 1, charge->account),
	};
}

bool unexp_budget_charge(struct unexp_budget *budget, struct unexp_charge *charge)
{
	charge->link.next = NULL;
	if (likely(budget_fits(budget, charge))) {
		shares_take_both(budget->shares, budget->resource, charge->account,
				 charge_amount(charge));
		return true;
	}
	budget->overflows++;
	list_join(&budget->overdrawn.waiting, &charge->link);
	return false;
}

void unexp_budget_refund(struct unexp_budget *budget, struct unexp_charge *charge)
{
	struct list *next;

	if (unlikely(list_linked(&charge->link))) {
		list_leave(&charge->link);
		budget->repay(charge);
	} else {
		shares_give_both(budget->shares, budget->resource, charge->account,
				 charge_amount(charge));
	}
	while (unlikely((next = share_line_next(&budget->overdrawn, budget_judge, budget)))) {
		struct unexp_charge *first = container_of(next, struct unexp_charge, link);

		shares_take_both(budget->shares, budget->resource, first->account,
				 charge_amount(first));
		list_leave(next);
		budget->repay(first);
	}
}

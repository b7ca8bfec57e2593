/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/unexp_budget.h"

void unexp_budget_init(struct unexp_budget *budget, uint32_t max_count, uint64_t max_bytes,
		       void (*repay)(struct unexp_charge *charge))
{
	*budget = (struct unexp_budget){ .max_count = max_count,
					 .max_bytes = max_bytes,
					 .repay = repay };
	list_init(&budget->overdrawn);
}

static bool budget_admit(struct unexp_budget *budget, const struct unexp_charge *charge)
{
	if (budget->count == budget->max_count || budget->bytes + charge->bytes > budget->max_bytes)
		return false;
	budget->count++;
	budget->bytes += charge->bytes;
	return true;
}

bool unexp_budget_charge(struct unexp_budget *budget, struct unexp_charge *charge)
{
	charge->link.next = NULL;
	if (likely(budget_admit(budget, charge)))
		return true;
	budget->overflows++;
	list_join(&budget->overdrawn, &charge->link);
	return false;
}

void unexp_budget_refund(struct unexp_budget *budget, struct unexp_charge *charge)
{
	if (unlikely(list_linked(&charge->link))) {
		list_leave(&charge->link);
		budget->repay(charge);
	} else {
		budget->count--;
		budget->bytes -= charge->bytes;
	}
	while (unlikely(unexp_budget_overflowing(budget))) {
		struct unexp_charge *first =
			list_first(&budget->overdrawn, struct unexp_charge, link);

		if (!budget_admit(budget, first))
			break;
		list_leave(&first->link);
		budget->repay(first);
	}
}

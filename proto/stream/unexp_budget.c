/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

void unexp_budget_init(struct unexp_budget *unexp_budget, uint32_t max_count, uint64_t max_bytes,
		       void (*repay)(struct conn *conn, struct credit price))
{
	*unexp_budget = (struct unexp_budget){ .max_count = max_count,
					       .max_bytes = max_bytes,
					       .repay = repay };
	list_init(&unexp_budget->overdrawn);
}

static bool unexp_budget_admit(struct unexp_budget *unexp_budget,
			       const struct unexp_charge *unexp_charge)
{
	if (unexp_budget->count == unexp_budget->max_count ||
	    unexp_budget->bytes + unexp_charge->bytes > unexp_budget->max_bytes)
		return false;
	unexp_budget->count++;
	unexp_budget->bytes += unexp_charge->bytes;
	return true;
}

bool unexp_budget_charge(struct unexp_budget *unexp_budget, struct unexp_charge *unexp_charge)
{
	unexp_charge->link.next = NULL;
	if (likely(unexp_budget_admit(unexp_budget, unexp_charge)))
		return true;
	unexp_budget->overflows++;
	list_join(&unexp_budget->overdrawn, &unexp_charge->link);
	conn_ref(unexp_charge->conn);
	return false;
}

static void unexp_budget_settle(struct unexp_budget *unexp_budget, struct unexp_charge *debtor)
{
	list_leave(&debtor->link);
	unexp_budget->repay(debtor->conn, debtor->price);
	conn_unref(debtor->conn);
}

void unexp_budget_refund(struct unexp_budget *unexp_budget, struct unexp_charge *unexp_charge)
{
	if (unlikely(list_linked(&unexp_charge->link))) {
		unexp_budget_settle(unexp_budget, unexp_charge);
	} else {
		unexp_budget->count--;
		unexp_budget->bytes -= unexp_charge->bytes;
	}
	while (unlikely(unexp_budget_overflowing(unexp_budget))) {
		struct unexp_charge *first =
			list_first(&unexp_budget->overdrawn, struct unexp_charge, link);

		if (!unexp_budget_admit(unexp_budget, first))
			break;
		unexp_budget_settle(unexp_budget, first);
	}
}

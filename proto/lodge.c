/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

void lodge_init(struct lodge *lodge, uint32_t max_count, uint64_t max_bytes,
		void (*repay)(struct conn *conn, struct credit price))
{
	*lodge = (struct lodge){ .max_count = max_count, .max_bytes = max_bytes, .repay = repay };
	list_init(&lodge->debtors);
}

static bool lodge_admit(struct lodge *lodge, const struct lodger *lodger)
{
	if (lodge->count == lodge->max_count || lodge->bytes + lodger->bytes > lodge->max_bytes)
		return false;
	lodge->count++;
	lodge->bytes += lodger->bytes;
	return true;
}

bool lodge_enter(struct lodge *lodge, struct lodger *lodger)
{
	lodger->link.next = NULL;
	if (likely(lodge_admit(lodge, lodger)))
		return true;
	lodge->overflows++;
	list_join(&lodge->debtors, &lodger->link);
	conn_ref(lodger->conn);
	return false;
}

static void lodge_settle(struct lodge *lodge, struct lodger *debtor)
{
	list_leave(&debtor->link);
	lodge->repay(debtor->conn, debtor->price);
	conn_unref(debtor->conn);
}

void lodge_leave(struct lodge *lodge, struct lodger *lodger)
{
	if (unlikely(list_linked(&lodger->link))) {
		lodge_settle(lodge, lodger);
	} else {
		lodge->count--;
		lodge->bytes -= lodger->bytes;
	}
	while (unlikely(lodge_overflowing(lodge))) {
		struct lodger *first = list_first(&lodge->debtors, struct lodger, link);

		if (!lodge_admit(lodge, first))
			break;
		lodge_settle(lodge, first);
	}
}

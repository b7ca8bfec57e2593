/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A budget for tagged messages that wait for a receive, at either end. One that fits gives its
 * credit back, so that it starves nobody. One that does not keeps its credit until there is room,
 * so that memory stays bounded and only its own connection slows.
 */
#ifndef SLUICE_PROTO_LODGE_H
#define SLUICE_PROTO_LODGE_H

#include "proto/credit.h"
#include "proto/list.h"

struct conn;

struct lodger {
	struct list link; /* among the debtors, while it keeps its credit */
	struct conn *conn;
	struct credit price;
	uint32_t bytes;
};

struct lodge {
	uint32_t count;
	uint32_t max_count;
	uint64_t bytes;
	uint64_t max_bytes;
	struct list debtors;
	uint64_t overflows;
	void (*repay)(struct conn *conn, struct credit price);
};

void lodge_init(struct lodge *lodge, uint32_t max_count, uint64_t max_bytes,
		void (*repay)(struct conn *conn, struct credit price));

/* True if @lodger fits, and the caller may free its price. Otherwise the lodge does, later. */
bool lodge_enter(struct lodge *lodge, struct lodger *lodger);

void lodge_leave(struct lodge *lodge, struct lodger *lodger);

static inline bool lodge_overflowing(const struct lodge *lodge)
{
	return !list_empty(&lodge->debtors);
}

#endif

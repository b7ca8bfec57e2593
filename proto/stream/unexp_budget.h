/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A budget for tagged messages that wait for a receive, at either end. One that fits gives its
 * credit back, so that it starves nobody. One that does not keeps its credit until there is room,
 * so that memory stays bounded and only its own connection slows.
 */
#ifndef SLUICE_PROTO_STREAM_UNEXP_BUDGET_H
#define SLUICE_PROTO_STREAM_UNEXP_BUDGET_H

#include "proto/base/list.h"
#include "proto/credit.h"

struct conn;

struct unexp_charge {
	struct list link; /* among the overdrawn, while it keeps its credit */
	struct conn *conn;
	struct credit price;
	uint32_t bytes;
};

struct unexp_budget {
	uint32_t count;
	uint32_t max_count;
	uint64_t bytes;
	uint64_t max_bytes;
	struct list overdrawn;
	uint64_t overflows;
	void (*repay)(struct conn *conn, struct credit price);
};

void unexp_budget_init(struct unexp_budget *unexp_budget, uint32_t max_count, uint64_t max_bytes,
		       void (*repay)(struct conn *conn, struct credit price));

/* True if @unexp_charge fits, and the caller may free its price. Otherwise the unexp_budget does,
 * later. */
bool unexp_budget_charge(struct unexp_budget *unexp_budget, struct unexp_charge *unexp_charge);

void unexp_budget_refund(struct unexp_budget *unexp_budget, struct unexp_charge *unexp_charge);

static inline bool unexp_budget_overflowing(const struct unexp_budget *unexp_budget)
{
	return !list_empty(&unexp_budget->overdrawn);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A budget for tagged messages that wait for a receive, at either end. One that fits gives its
 * credit back, so that it starves nobody. One that does not keeps its credit until there is room,
 * so that memory stays bounded and only its own stream slows.
 */
#ifndef SLUICE_PROTO_STREAM_UNEXP_BUDGET_H
#define SLUICE_PROTO_STREAM_UNEXP_BUDGET_H

#include "proto/stream/shares.h"

/* What one such message takes. */
struct unexp_charge {
	struct list link; /* among the overdrawn, while it keeps its credit */
	struct credit price;
	uint32_t bytes;
	uint32_t account;
};

struct unexp_budget {
	struct shares *shares;
	enum resource resource;
	struct share_line overdrawn;
	uint64_t overflows;
	void (*repay)(struct unexp_charge *charge);
};

void unexp_budget_init(struct unexp_budget *budget, struct shares *shares, enum resource resource,
		       uint32_t max_count, uint64_t max_bytes,
		       void (*repay)(struct unexp_charge *charge));

/* True if @charge fits, and the caller may free its price. Otherwise `repay` does so, later. */
bool unexp_budget_charge(struct unexp_budget *budget, struct unexp_charge *charge);

void unexp_budget_refund(struct unexp_budget *budget, struct unexp_charge *charge);

static inline bool unexp_budget_overflowing(const struct unexp_budget *budget)
{
	return !share_line_empty(&budget->overdrawn);
}

#endif

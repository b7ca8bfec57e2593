/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a device does its work within the call, a poll's ration of bulk frames can take 200 us, and
 * a small message to another peer waits as long. So while there are such messages, bulk data leaves
 * in slices of time. That costs it throughput, and only then.
 */
#ifndef SLUICE_CORE_BULK_BUDGET_H
#define SLUICE_CORE_BULK_BUDGET_H

#include "proto/base/base.h"

#define SLICE_NS (10 * US_NS)
/* Below this, the price of a system call outweighs that of its frames. */
#define SLICE_MIN_FRAMES 3
/* How long one lone message keeps the slices short. */
#define BULK_BUDGET_MEMORY_NS MS_NS

struct conn;

struct bulk_budget {
	const struct conn *caller; /* of the latest lone message; only ever compared */
	uint64_t called_ns;
	uint64_t frame_ns; /* what a bulk frame has lately taken, or zero if that is not timed */
};

static inline void bulk_budget_on_call(struct bulk_budget *bulk_budget, const struct conn *conn,
				       uint64_t now_ns)
{
	bulk_budget->caller = conn;
	bulk_budget->called_ns = now_ns;
}

static inline void bulk_budget_on_sent(struct bulk_budget *bulk_budget, uint32_t frames,
				       uint64_t elapsed_ns)
{
	/* One stall of the CPU must not shrink many slices. */
	bulk_budget->frame_ns =
		(3 * bulk_budget->frame_ns + min_u64(elapsed_ns / frames, SLICE_NS)) / 4;
}

/* The most bulk frames that @conn should send in this poll. */
static inline uint32_t bulk_budget_packets(const struct bulk_budget *bulk_budget,
					   const struct conn *conn, uint64_t now_ns)
{
	if (bulk_budget->frame_ns == 0 || bulk_budget->caller == conn ||
	    now_ns >= bulk_budget->called_ns + BULK_BUDGET_MEMORY_NS)
		return UINT32_MAX;
	return max_u32((uint32_t)(SLICE_NS / bulk_budget->frame_ns), SLICE_MIN_FRAMES);
}

#endif

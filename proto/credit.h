/* SPDX-License-Identifier: BSD-3-Clause */
/* Credit has two units that run out apart. All arithmetic on it works on each unit alone. */
#ifndef SLUICE_PROTO_CREDIT_H
#define SLUICE_PROTO_CREDIT_H

#include "proto/base/base.h"

/* An amount, or a running total that wraps. */
struct credit {
	uint32_t sends;
	uint32_t bytes;
};

#define CREDIT_NONE	 ((struct credit){ 0, 0 })
#define CREDIT_UNLIMITED ((struct credit){ 1u << 30, 1u << 30 })

static inline struct credit credit_add(struct credit a, struct credit b)
{
	return (struct credit){ a.sends + b.sends, a.bytes + b.bytes };
}

static inline struct credit credit_sub(struct credit a, struct credit b)
{
	return (struct credit){ a.sends - b.sends, a.bytes - b.bytes };
}

static inline struct credit credit_min(struct credit a, struct credit b)
{
	return (struct credit){ min_u32(a.sends, b.sends), min_u32(a.bytes, b.bytes) };
}

static inline struct credit credit_max(struct credit a, struct credit b)
{
	return (struct credit){ max_u32(a.sends, b.sends), max_u32(a.bytes, b.bytes) };
}

static inline struct credit credit_divide(struct credit a, uint32_t parts)
{
	return (struct credit){ a.sends / parts, a.bytes / parts };
}

/* How far @a is ahead of @b, or zero. For amounts and totals alike. */
static inline struct credit credit_excess(struct credit a, struct credit b)
{
	return (struct credit){ seq_before(b.sends, a.sends) ? a.sends - b.sends : 0,
				seq_before(b.bytes, a.bytes) ? a.bytes - b.bytes : 0 };
}

/* The later of two totals. */
static inline struct credit credit_latest(struct credit a, struct credit b)
{
	return credit_add(a, credit_excess(b, a));
}

static inline bool credit_covers(struct credit amount, struct credit cost)
{
	return amount.sends >= cost.sends && amount.bytes >= cost.bytes;
}

static inline bool credit_equal(struct credit a, struct credit b)
{
	return a.sends == b.sends && a.bytes == b.bytes;
}

static inline bool credit_any(struct credit a)
{
	return (a.sends | a.bytes) != 0;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A timing wheel, for deadlines that are near and need not be exact. To set or move an entry takes
 * the same few steps however many there are. An entry falls due at the start of its tick, and so up
 * to one tick early.
 */
#ifndef SLUICE_PROTO_BASE_WHEEL_H
#define SLUICE_PROTO_BASE_WHEEL_H

#include "proto/base/slab.h"

#define WHEEL_TICK_NS UINT64_C(4096)
#define WHEEL_TICKS   512

struct wheel_entry {
	uint64_t at_ns; /* the start of its tick; NEVER while it is not on the wheel */
	struct list link;
};

struct wheel {
	uint64_t first_ns;    /* nothing is due before this, which is NEVER if it is empty */
	struct list *buckets; /* one for each tick, which is set up only while its bit is on */
	uint64_t in_use[WHEEL_TICKS / 64];
};

/* The start of the tick that holds @at_ns. */
uint64_t wheel_tick_ns(uint64_t at_ns);

void wheel_init(struct wheel *wheel, struct arena *arena);

/* Set @entry, or move it. False, with no change, unless @at_ns is in a later tick within reach. */
bool wheel_set(struct wheel *wheel, struct wheel_entry *entry, uint64_t at_ns, uint64_t now_ns);
void wheel_cancel(struct wheel_entry *entry);

/* The first entry that is due at @now_ns, if there is any. It is then off. */
struct wheel_entry *wheel_pop(struct wheel *wheel, uint64_t now_ns);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* What the process holds, to compare before and after. */
#ifndef SLUICE_TESTS_SETUP_HOLDINGS_H
#define SLUICE_TESTS_SETUP_HOLDINGS_H

#include <stddef.h>

enum holding {
	HOLDING_DESCRIPTORS,
	HOLDING_THREADS,
	HOLDING_MAPPED_BYTES,
	HOLDING_HEAP_BYTES,
	HOLDING_DPDK_BLOCKS,
	HOLDING_DPDK_PORTS,
	HOLDING_COUNT
};

struct holdings {
	size_t of[HOLDING_COUNT];
};

struct holdings holdings_now(void);

/* The first that has grown since @before by more than @opens times @spare, in words; or null. */
const char *holdings_grown(const struct holdings *before, const struct holdings *spare,
			   size_t opens);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Giving the CPU away. MPI waits by reading a queue over and over, and with more ranks than CPUs
 * the rank that it waits for may need this very CPU.
 */
#ifndef SLUICE_APPS_PROVIDER_IDLE_H
#define SLUICE_APPS_PROVIDER_IDLE_H

#include "apps/provider/provider.h"

/* It belongs to the thread, since one that is busy with one domain is not idle in another. */
struct idle {
	uint32_t reads;	 /* that have found nothing, since the clock was last read */
	uint32_t stride; /* how many more than one of those it takes to read it again */
	uint32_t spin_ns;
	uint64_t since_ns; /* zero until the clock is read in this wait */
	uint64_t looked_ns;
};

extern _Thread_local struct idle idle_thread;

void idle_look(struct idle *idle);

/* A read has, or has not, @found something. The domain is free. */
static inline void idle_note(bool found)
{
	struct idle *idle = &idle_thread;

	if (found) {
		idle->reads = 0;
		idle->since_ns = 0;
	} else if (idle->reads++ >= idle->stride) {
		idle_look(idle);
	}
}

#endif

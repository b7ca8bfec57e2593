/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How long to spin before a yield follows from how long the last yield took. If nobody else wanted
 * the CPU, yields only add delay, and so are few. If other ranks ran and soon gave it back, each
 * moment of spinning is lost to them. If something kept it for a whole time slice, a yield may cost
 * that again, and so waits for as long as an answer from another CPU could take.
 */
#include "apps/provider/idle.h"

#include <sched.h>

#define LONE_YIELD_NS  (1500)
#define LONE_SPIN_NS   (20 * US_NS)
#define SLICE_YIELD_NS MS_NS
#define SLICE_SPIN_NS  (500 * US_NS)

/* A caller that is away for this long between a stride of reads has work of its own. */
#define WORKING_NS (IDLE_STRIDE * (10 * US_NS))

_Thread_local struct idle idle_thread;

static uint32_t spin_after(uint64_t yield_ns)
{
	if (yield_ns < LONE_YIELD_NS)
		return LONE_SPIN_NS;
	return yield_ns < SLICE_YIELD_NS ? 0 : SLICE_SPIN_NS;
}

void idle_look(struct idle *idle)
{
	const uint64_t now_ns = provider_now_ns();

	if (idle->reads == IDLE_STRIDE || now_ns - idle->looked_ns > WORKING_NS)
		idle->since_ns = now_ns;
	idle->looked_ns = now_ns;
	if (now_ns - idle->since_ns < idle->spin_ns)
		return;
	sched_yield();
	idle->since_ns = idle->looked_ns = provider_now_ns();
	idle->spin_ns = spin_after(idle->since_ns - now_ns);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How long to spin before a yield follows from how long the last yield took. If nobody else wanted
 * the CPU, yields only add delay, and so grow fewer. If other ranks ran and soon gave it back, each
 * moment of spinning is lost to them. If something kept it for a whole time slice, a yield may cost
 * that again, and so waits for as long as an answer from another CPU could take.
 */
#include "apps/provider/idle.h"

#include <sched.h>
#include <sys/param.h>

#define LONE_YIELD_NS  1500
#define SLICE_YIELD_NS MS_NS
#define LEAST_SPIN_NS  (2 * US_NS)
#define MOST_SPIN_NS   (500 * US_NS)

/* A long spin reads the clock so seldom that a prompt answer comes first. */
#define SHORT_STRIDE 3
#define LONG_STRIDE  63
#define LONG_SPIN_NS (16 * US_NS)

/* A caller that is away for this long between reads has work of its own. */
#define WORKING_NS (10 * US_NS)

_Thread_local struct idle idle_thread;

static uint32_t spin_after(uint32_t spin_ns, uint64_t yield_ns)
{
	if (yield_ns < LONE_YIELD_NS)
		return MIN(2 * spin_ns + LEAST_SPIN_NS, MOST_SPIN_NS);
	return yield_ns < SLICE_YIELD_NS ? 0 : MOST_SPIN_NS;
}

void idle_look(struct idle *idle)
{
	const uint64_t now_ns = provider_now_ns();

	if (idle->since_ns == 0 || now_ns - idle->looked_ns > idle->reads * WORKING_NS)
		idle->since_ns = now_ns;
	idle->looked_ns = now_ns;
	idle->reads = 0;
	if (now_ns - idle->since_ns < idle->spin_ns)
		return;
	sched_yield();
	idle->since_ns = idle->looked_ns = provider_now_ns();
	idle->spin_ns = spin_after(idle->spin_ns, idle->since_ns - now_ns);
	idle->stride = idle->spin_ns < LONG_SPIN_NS ? SHORT_STRIDE : LONG_STRIDE;
}

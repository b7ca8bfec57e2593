/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/wall_clock.h"

#include "drivers/base.h"
#include "drivers/clock.h"

/* A shorter wait is not checked, and a smaller step is not noticed. */
#define TOLERANCE_NS (20 * US_NS)

/* To be descheduled between the two readings looks like a step, which errs on the safe side. */
OUT_OF_LINE static void step_check(struct wall_clock *clock)
{
	const uint64_t now_ns = clock_wall_ns();
	const uint64_t offset_ns = now_ns - clock_kernel_ns();

	clock->checked = true;
	if (offset_ns - clock->offset_ns + TOLERANCE_NS <= 2 * TOLERANCE_NS)
		return;
	clock->offset_ns = offset_ns;
	clock->now_ns = clock->steady_ns = now_ns;
}

void wall_clock_init(struct wall_clock *clock)
{
	*clock = (struct wall_clock){ 0 };
	step_check(clock);
}

void wall_clock_read(struct wall_clock *clock)
{
	clock->now_ns = clock_wall_ns();
	clock->checked = false;
}

uint32_t wall_clock_since(struct wall_clock *clock, uint64_t stamp_ns)
{
	if (stamp_ns == 0)
		return 0;
	if (!clock->checked && clock->now_ns - stamp_ns > TOLERANCE_NS)
		step_check(clock);

	const uint64_t from_ns = MAX(stamp_ns, clock->steady_ns);

	return from_ns < clock->now_ns ? MIN(clock->now_ns - from_ns, UINT32_MAX) : 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/reordering.h"

#define WATCHED_NUMBERS 64
#define MAX_DOUBLINGS	6
/* After this many watches that saw nothing arrive, the wait halves. */
#define TRUE_WATCHES 16

void reordering_on_loss(struct reordering *reordering, uint32_t number, uint64_t until_ns)
{
	if (reordering->watched == 0) {
		reordering->first = number;
		reordering->until_ns = until_ns;
		reordering->saw_arrival = false;
	}
	if (number - reordering->first < WATCHED_NUMBERS)
		reordering->watched |= UINT64_C(1) << (number - reordering->first);
}

void reordering_on_arrival(struct reordering *reordering, uint32_t number)
{
	reordering->watched &= ~(UINT64_C(1) << (number - reordering->first));
	if (!reordering->saw_arrival && reordering->doublings < MAX_DOUBLINGS)
		reordering->doublings++;
	reordering->saw_arrival = true;
	reordering->true_count = 0;
}

void reordering_expire(struct reordering *reordering, uint64_t now_ns)
{
	if (reordering->watched == 0 || now_ns < reordering->until_ns)
		return;
	reordering->watched = 0;
	if (reordering->doublings > 0 && ++reordering->true_count == TRUE_WATCHES) {
		reordering->doublings--;
		reordering->true_count = 0;
	}
}

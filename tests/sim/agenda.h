/* SPDX-License-Identifier: BSD-3-Clause */
/* What happens next in the simulated world: a heap of alarms, first set first among equals. */
#ifndef SLUICE_TESTS_SIM_AGENDA_H
#define SLUICE_TESTS_SIM_AGENDA_H

#include <stddef.h>
#include <stdint.h>

struct sim;

struct alarm {
	void (*ring)(struct sim *s, void *arg);
	void *arg;
	uint64_t at_ns;
	size_t slot; /* in the heap, from 1; zero while it is not set */
};

/* The heap holds what it compares, since following a pointer for that took most of a large run. */
struct booking {
	uint64_t at_ns;
	uint64_t order;
	struct alarm *alarm;
};

struct agenda {
	struct booking *heap;
	size_t count;
	size_t capacity;
	uint64_t next_order;
};

void agenda_set(struct agenda *agenda, struct alarm *alarm, uint64_t at_ns);
void agenda_cancel(struct agenda *agenda, struct alarm *alarm);
/* Take the first alarm that is due by @limit_ns, if there is one. */
struct alarm *agenda_take(struct agenda *agenda, uint64_t limit_ns);

#endif

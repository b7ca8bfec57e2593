/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The world has two sides, and all that crosses between them shares one link each way: first a
 * policer, then a queue. A host's frame then goes on to its own link's delay and faults.
 */
#ifndef SLUICE_TESTS_SIM_BOTTLENECK_H
#define SLUICE_TESTS_SIM_BOTTLENECK_H

#include "tests/sim/sim.h"

enum sim_side {
	SIM_LEFT, /* where every host starts */
	SIM_RIGHT,
};

/* Rates and sizes count SIM_FRAMING_BYTES too. */
struct sim_bottleneck {
	double mbit_per_s;	   /* default no limit */
	uint64_t queue_bytes;	   /* first in, first out; what does not fit is dropped */
	double policer_mbit_per_s; /* default no policer */
	uint64_t policer_bytes;	   /* its bucket; a frame that finds too little is dropped */
};

struct sim_bottleneck_counters {
	uint64_t forwarded;
	uint64_t queued_ns; /* by all of those, behind others */
	uint64_t dropped;   /* by the queue */
	uint64_t policed;
};

void sim_set_side(struct sim *s, unsigned int host, enum sim_side side);
/* The link that leads away from @from. It may be changed at any time. */
struct sim_bottleneck *sim_bottleneck(struct sim *s, enum sim_side from);
struct sim_bottleneck_counters sim_bottleneck_counters(const struct sim *s, enum sim_side from);

#endif

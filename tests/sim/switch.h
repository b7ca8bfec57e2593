/* SPDX-License-Identifier: BSD-3-Clause */
/* One switch that every host hangs from: links with a rate, a shared buffer, and ECN. */
#ifndef SLUICE_TESTS_SIM_SWITCH_H
#define SLUICE_TESTS_SIM_SWITCH_H

#include "tests/sim/sim.h"

struct sim_switch {
	double gbit_per_s;	  /* of every link */
	double egress_gbit_per_s; /* of those towards the hosts, if that is less */
	uint64_t buffer_bytes;	  /* for all ports together; what does not fit is dropped */
	uint64_t mark_bytes; /* a frame that finds its port's queue longer gets CE; zero for no ECN
			      */
};

struct sim_switch_counters {
	uint64_t forwarded;
	uint64_t dropped;
	uint64_t marked;
};

/* From now on frames cross this switch, and then their link's delay and faults. */
void sim_set_switch(struct sim *s, const struct sim_switch *config);

struct sim_switch_counters sim_switch_counters(const struct sim *s);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Flows that behave like TCP with endless data, and compete with the hosts for the bottleneck. */
#ifndef SLUICE_TESTS_SIM_TCP_H
#define SLUICE_TESTS_SIM_TCP_H

#include "tests/sim/bottleneck.h"

/* The payload of a segment, which on the wire is as long as a full default frame. */
#define SIM_SEGMENT_BYTES 1448

enum sim_tcp_kind {
	SIM_CUBIC,
	SIM_BBR,
	SIM_CONSTANT_WINDOW,
};

struct sim_tcp_config {
	enum sim_tcp_kind kind;
	enum sim_side from;	      /* its acknowledgements cross the other way */
	uint64_t rtt_ns;	      /* with empty queues; default SIM_RTT_NS */
	uint64_t jitter_ns;	      /* each way, as in struct sim_link */
	unsigned int window_segments; /* for SIM_CONSTANT_WINDOW */
};

struct sim_tcp_counters {
	uint64_t delivered_bytes;
	uint64_t sent; /* segments */
	uint64_t lost;
	uint64_t timeouts;
};

struct sim_tcp;

/* The bottleneck that it crosses needs a rate. The pointer stays good, also once it has stopped. */
struct sim_tcp *sim_tcp_start(struct sim *s, const struct sim_tcp_config *config);
void sim_tcp_stop(struct sim_tcp *tcp);
struct sim_tcp_counters sim_tcp_counters(const struct sim_tcp *tcp);

#endif

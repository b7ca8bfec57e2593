/* SPDX-License-Identifier: BSD-3-Clause */
/* Between a competing flow (tcp.c) and its congestion control. Amounts are in segments. */
#ifndef SLUICE_TESTS_SIM_TCP_CONTROL_H
#define SLUICE_TESTS_SIM_TCP_CONTROL_H

#include <sys/param.h>

#include "tests/sim/sim.h"

#define TCP_FIRST_WINDOW 10

/* What one acknowledgement tells. */
struct tcp_ack {
	uint64_t rtt_ns;
	uint64_t smoothed_rtt_ns;
	double rate; /* of delivery while its segment was out, per nanosecond */
	unsigned int delivered;
	unsigned int lost;
	unsigned int in_flight; /* after it */
	bool starts_round;	/* its segment was sent after the last round started */
	bool recovering;	/* from a loss other than a timeout */
};

/* The start of each controller's own struct, which free() ends. */
struct tcp_control {
	double window;
	double pace; /* per nanosecond; zero for none */
	/* Each is optional. A loss is told once for all that was then in flight. */
	void (*on_ack)(struct tcp_control *control, struct sim *s, const struct tcp_ack *ack);
	void (*on_loss)(struct tcp_control *control);
	void (*on_timeout)(struct tcp_control *control, bool repeated);
};

/* Linux paces whole offload bursts, each a millisecond's worth, of two segments to 64 KiB. */
static inline double tcp_burst_segments(const struct tcp_control *control)
{
	return MIN(MAX(control->pace * (double)SIM_MS, 2), 45);
}

struct tcp_control *cubic_create(void);
struct tcp_control *bbr_create(const struct sim *s, uint64_t rtt_ns);

#endif

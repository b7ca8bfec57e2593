/* SPDX-License-Identifier: BSD-3-Clause */
/* The round-trip estimate, and the waits that follow from it. */
#ifndef SLUICE_PROTO_PATH_RTT_H
#define SLUICE_PROTO_PATH_RTT_H

#include "proto/wire.h"

#define RTT_MAX_PROBE_WAIT_NS (250 * MS_NS)

struct rtt {
	uint64_t smoothed_ns;
	uint64_t variation_ns;
	uint64_t min_ns; /* with nothing taken off, so never less than the path's own */
	bool sampled;
};

/* Start from the handshake's time, which may hold retries and pauses: any sample replaces it. */
static inline void rtt_init(struct rtt *rtt, uint64_t handshake_ns)
{
	const uint64_t guess_ns = min_u64(handshake_ns, 10 * MS_NS);

	*rtt = (struct rtt){ guess_ns, guess_ns / 4, max_u64(handshake_ns, 1), false };
}

/* An ack came after @elapsed_ns, and says that the peer kept it for @ack_delay_ns. */
static inline void rtt_sample(struct rtt *rtt, uint64_t elapsed_ns, uint64_t ack_delay_ns)
{
	rtt->min_ns = min_u64(rtt->min_ns, max_u64(elapsed_ns, 1));

	/* Longer delays are the peer's habit of polling, which the next ack must be given too. */
	const uint64_t sample_ns = max_u64(
		excess(elapsed_ns, min_u64(ack_delay_ns, WIRE_MAX_ACK_DELAY_NS)), rtt->min_ns);

	if (unlikely(!rtt->sampled)) {
		*rtt = (struct rtt){ sample_ns, sample_ns / 2, rtt->min_ns, true };
		return;
	}

	const uint64_t error_ns =
		excess(sample_ns, rtt->smoothed_ns) + excess(rtt->smoothed_ns, sample_ns);

	rtt->variation_ns = (3 * rtt->variation_ns + error_ns) / 4;
	rtt->smoothed_ns = (7 * rtt->smoothed_ns + sample_ns) / 8;
}

/* How long an ack may take before we ask for one. */
static inline uint64_t rtt_probe_wait_ns(const struct rtt *rtt)
{
	return min_u64(rtt->smoothed_ns + 4 * rtt->variation_ns + 2 * WIRE_MAX_ACK_DELAY_NS,
		       RTT_MAX_PROBE_WAIT_NS);
}

/* How long a packet that a later one has overtaken may still turn up. */
static inline uint64_t rtt_reorder_wait_ns(const struct rtt *rtt)
{
	return US_NS + (rtt->smoothed_ns + min_u64(rtt->min_ns, rtt->smoothed_ns)) / 8;
}

#endif

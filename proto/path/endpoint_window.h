/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One window over all of an endpoint's short paths. A path's own window cannot see that a thousand
 * first windows overrun a switch together. This one holds while many paths have data in flight. It
 * rises by steps while it is full, and falls when several paths meet congestion in one round.
 */
#ifndef SLUICE_PROTO_PATH_ENDPOINT_WINDOW_H
#define SLUICE_PROTO_PATH_ENDPOINT_WINDOW_H

#include "proto/base/base.h"

/* A path with a longer round trip, or a slower peer, would keep the others waiting. */
#define ENDPOINT_WINDOW_MAX_RTT_NS (200 * US_NS)
/* Fewer paths than this are left to their own windows. */
#define ENDPOINT_WINDOW_PATHS 8

#define ENDPOINT_WINDOW_FALLS 3 /* in one round, at the most */

struct endpoint_window {
	uint32_t path_count; /* short ones with data in flight */
	uint64_t in_flight_bytes;
	uint64_t bytes;

	/* Packets with lazy acks are not in that count. They have a ration for each round trip. */
	uint64_t lazy_bytes;
	uint64_t lazy_end_ns;

	uint64_t round_end_ns;
	bool filled; /* in this round */
	uint32_t congested_count;
	const void *congested[ENDPOINT_WINDOW_FALLS]; /* the paths that were; only ever compared */
};

void endpoint_window_init(struct endpoint_window *window);

/* A short path has had an ack, of which its least round trip is @min_rtt_ns. */
void endpoint_window_on_ack(struct endpoint_window *window, uint64_t min_rtt_ns, uint64_t now_ns);

/* Whether the ration has room; and a short path, with that round trip, has used @bytes of it. */
bool endpoint_window_takes_lazy(const struct endpoint_window *window, uint64_t now_ns);
void endpoint_window_on_lazy(struct endpoint_window *window, uint32_t bytes, uint64_t rtt_ns,
			     uint64_t now_ns);

/* The short @path has lost a packet, or had one marked. */
void endpoint_window_on_congestion(struct endpoint_window *window, const void *path);

#endif

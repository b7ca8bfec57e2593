/* SPDX-License-Identifier: BSD-3-Clause */
/* All that a stream knows of the network. Its path keeps this current, and the stream reads it. */
#ifndef SLUICE_PROTO_CAPACITY_H
#define SLUICE_PROTO_CAPACITY_H

#include "proto/base/base.h"

struct capacity {
	uint32_t room_bytes; /* the open part of the congestion window */
	uint32_t in_flight_bytes;
	uint32_t packet_bytes; /* the longest that may be written, before it is sealed */
	uint32_t rtt_ns;       /* smoothed */
	uint64_t sent_ns;      /* when we last sent something that must be acknowledged */
};

/* Whether so many round trips have passed since @active_ns that credit is better used elsewhere. */
static inline bool capacity_idle_since(const struct capacity *capacity, uint64_t active_ns,
				       uint64_t now_ns)
{
	return now_ns > active_ns + MS_NS + UINT64_C(4) * capacity->rtt_ns;
}

#endif

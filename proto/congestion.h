/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How much a connection may have in flight. Recovery tells it of every ack and loss, and asks it
 * before every load. The window is fixed: enough for the links made of memory.
 */
#ifndef SLUICE_PROTO_CONGESTION_H
#define SLUICE_PROTO_CONGESTION_H

#include "proto/base.h"

struct congestion {
	uint64_t window_bytes;
};

/* What one ack told us. */
struct congestion_signal {
	uint64_t acked_bytes;
	uint64_t rtt_ns;	  /* zero if it gave no sample */
	uint32_t congested_count; /* packets newly marked by a switch */
};

static inline void congestion_init(struct congestion *cc)
{
	cc->window_bytes = 512 * KIB;
}

static inline void congestion_on_ack(struct congestion *cc, const struct congestion_signal *signal,
				     uint64_t now_ns)
{
}

static inline void congestion_on_loss(struct congestion *cc, uint64_t lost_bytes, uint64_t now_ns)
{
}

#endif

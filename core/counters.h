/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An endpoint's counters live in one block, which is a memory file named COUNTERS_FILE_NAME.
 * Another process can map it through /proc/PID/fd. Only the owner writes, in aligned words and with
 * no lock.
 */
#ifndef SLUICE_CORE_COUNTERS_H
#define SLUICE_CORE_COUNTERS_H

#include <stdalign.h>

#include "core/sluice.h"
#include "proto/conn.h"

#define COUNTERS_FILE_NAME "sluice-counters"
#define COUNTERS_MAGIC	   UINT64_C(0x0a21656369756c73)
#define COUNTERS_VERSION   1

struct peer_counters {
	alignas(CACHE_LINE_BYTES) struct conn_counters traffic;
	sluice_peer_t handle; /* zero in a free slot */
};

struct counters {
	uint64_t magic;
	uint32_t version;
	uint32_t slot_bytes;
	uint32_t slot_count; /* that have ever been used */
	/* Its traffic is that of peers that are gone: add the slots' for the total. */
	struct sluice_stats stats;
	struct peer_counters slots[];
};

static_assert(sizeof(struct conn_counters) == sizeof(struct sluice_traffic) &&
		      offsetof(struct conn_counters, blocked_ns) ==
			      offsetof(struct sluice_traffic, blocked_ns),
	      "the same layout");

void traffic_add(struct sluice_traffic *sum, const struct conn_counters *part);

#endif

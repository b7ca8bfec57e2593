/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A ring in shared memory through which another process can watch datagrams go by. It costs one
 * test for each burst until a reader takes out a lease, and none of its pages until then. A full
 * ring loses records, and never delays traffic.
 */
#ifndef SLUICE_DRIVERS_TAP_H
#define SLUICE_DRIVERS_TAP_H

#include <stdatomic.h>

#include "drivers/driver.h"

#define TAP_RING_BYTES	 (UINT32_C(4) << 20)
#define TAP_RECORD_ALIGN 8

/* Followed by the datagram. Both may wrap around the ring's end. */
struct tap_record {
	uint64_t at_ns; /* CLOCK_MONOTONIC */
	struct net_addr from;
	struct net_addr to;
	uint16_t len_bytes;
	uint8_t ecn;
};

struct tap {
	/* The reader's. It renews the lease while it lives; a lapsed one is set back to zero. */
	alignas(64) _Atomic uint64_t lease_ns;
	_Atomic uint64_t read_bytes;
	/* The writer's. */
	alignas(64) _Atomic uint64_t written_bytes;
	_Atomic uint64_t lost_count;
	alignas(64) uint8_t ring[TAP_RING_BYTES];
};

static inline bool tap_is_open(const struct tap *tap)
{
	return atomic_load_explicit(&tap->lease_ns, memory_order_relaxed) != 0;
}

void tap_write(struct tap *tap, const struct tap_record *record, const uint8_t *data);

/* Take the next record and its datagram, for which @data has UINT16_MAX bytes. False if none. */
bool tap_read(struct tap *tap, struct tap_record *record, uint8_t *data);

#endif

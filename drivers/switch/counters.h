/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A switch's counters live in one block, which is a memory file named SWITCH_FILE_NAME. It is found
 * and read as an endpoint's is: see core/counters.h. No client is given it.
 */
#ifndef SLUICE_DRIVERS_SWITCH_COUNTERS_H
#define SLUICE_DRIVERS_SWITCH_COUNTERS_H

#include "drivers/tap.h"

#define SWITCH_FILE_NAME "sluice-switch"
#define SWITCH_MAGIC	 UINT64_C(0x0a21686374697773)
#define SWITCH_VERSION	 1

/* As the client sees it. A datagram between two clients counts for both. */
struct switch_traffic {
	uint64_t tx_datagrams;
	uint64_t tx_bytes;
	uint64_t rx_datagrams;
	uint64_t rx_bytes;
	uint64_t rx_marked;  /* given CE, because its ring was filling */
	uint64_t rx_dropped; /* its ring was full: it is not polling, or not fast enough */
	uint64_t tx_invalid; /* what it wrote to its ring was no datagram */
	uint64_t doorbells;  /* times that the switch woke it */
};

struct switch_client_counters {
	alignas(64) struct switch_traffic traffic;
	uint64_t attached_ns; /* CLOCK_MONOTONIC; tells one user of the slot from the next */
	int32_t pid;
	uint16_t port; /* zero in a free slot */
};

struct switch_counters {
	uint64_t magic;
	uint32_t version;
	uint32_t slot_bytes;
	uint32_t slot_count; /* that have ever been used */
	uint32_t client_count;
	uint32_t max_clients;
	bool asleep;	  /* armed, and not polled since */
	bool checksummed; /* datagrams end in a CRC */
	char device[128];
	char address[64]; /* the device's own */

	uint64_t polls;
	uint64_t attaches;
	uint64_t device_rx_datagrams;
	uint64_t device_tx_datagrams;
	uint64_t device_stalls;	  /* times that its queue was full, and clients waited */
	uint64_t local_datagrams; /* from one client to another */
	uint64_t no_client;	  /* dropped, since nobody had the port */
	uint64_t stall_drops;	  /* given up on, since the device stayed full */
	struct driver_drops device_drops;
	struct switch_traffic departed; /* of clients that are gone: add the slots' for the total */

	struct tap tap; /* sees each datagram once */
	struct switch_client_counters slots[];
};

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The reader's side of another process's tap: see drivers/tap.h. */
#ifndef SLUICE_APPS_CAPTURE_LEASE_H
#define SLUICE_APPS_CAPTURE_LEASE_H

#include "apps/stat/block.h"

struct lease {
	struct block_place place;
	void *mapping;
	size_t mapping_bytes;
	struct tap *tap;
	uint64_t lost_before;
	uint64_t until_ns;
	bool lapsed; /* at some time, and what passed meanwhile was not even counted */
};

/* Tap the block of @pid at @address, which may be null if it has only one. Reports a failure. */
bool lease_take(struct lease *lease, pid_t pid, const char *address);

/* Call often: the writer stops soon after its reader does. */
void lease_renew(struct lease *lease, uint64_t now_ns);

/* The bytes of records that wait. More than TAP_RING_BYTES means that the tap is damaged. */
uint64_t lease_backlog_bytes(const struct lease *lease);

/* Stop the writer. What it has written can still be read. */
void lease_stop(struct lease *lease);

/* Returns the count of datagrams that the ring had no room for. */
uint64_t lease_end(struct lease *lease);

#endif

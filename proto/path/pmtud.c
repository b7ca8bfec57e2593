/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/pmtud.h"

#define STRIKES	    3
#define PROBE_TRIES 3
#define STEP_BYTES  4

/* A narrow path is tried again this often, in case the route has changed. */
#define RETRY_NS (30 * S_NS)

/* No load up to this size can make a frame that is too large. */
#define SAFE_LOAD_BYTES                                                                            \
	(WIRE_MIN_DATAGRAM_BYTES - WIRE_HEADER_BYTES - WIRE_CRC_BYTES - RECORD_BULK_BYTES)

static void pmtud_search(struct pmtud *path)
{
	path->too_large_bytes = 0;
	path->probe_bytes = 0;
	path->tries = 0;
	path->probe_due = true;
	path->probe_ns = NEVER;
}

void pmtud_on_loss(struct pmtud *path, uint32_t len_bytes)
{
	/* What is larger than our frames are now was cut before we last fell back. */
	if (len_bytes <= SAFE_LOAD_BYTES || len_bytes + WIRE_HEADER_BYTES > path->datagram_bytes)
		return;
	path->suspect_bytes = (uint16_t)len_bytes;
	if (++path->strikes < STRIKES)
		return;
	path->strikes = 0;
	path->datagram_bytes = WIRE_MIN_DATAGRAM_BYTES;
	pmtud_search(path);
}

/* First the full size, and then by halves. */
uint32_t pmtud_on_probe_sent(struct pmtud *path, uint32_t number, uint64_t give_up_ns)
{
	const uint32_t halfway = (path->datagram_bytes + path->too_large_bytes) / 2U;

	path->probe_bytes = (uint16_t)min_u32(path->too_large_bytes == 0 ? UINT16_MAX : halfway,
					      path->route_bytes);
	path->probe_number = number;
	path->probe_ns = give_up_ns;
	path->probe_due = false;
	return path->probe_bytes;
}

void pmtud_on_probe_result(struct pmtud *path, bool arrived, uint64_t now_ns)
{
	if (arrived) {
		path->datagram_bytes = path->probe_bytes;
		path->tries = 0;
	} else if (++path->tries == PROBE_TRIES) {
		path->too_large_bytes = path->probe_bytes;
		path->tries = 0;
	}
	path->probe_bytes = 0;
	path->probe_ns = NEVER;

	if (arrived && path->datagram_bytes >= path->route_bytes)
		path->datagram_bytes = UINT16_MAX;
	else if (path->too_large_bytes != 0 &&
		 path->too_large_bytes <= path->datagram_bytes + STEP_BYTES)
		path->probe_ns = now_ns + RETRY_NS;
	else
		path->probe_due = true;
}

void pmtud_expire(struct pmtud *path, uint64_t now_ns)
{
	if (path->probe_bytes != 0)
		pmtud_on_probe_result(path, false, now_ns);
	else
		pmtud_search(path);
}

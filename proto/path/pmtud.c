/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/pmtud.h"

#define STRIKES	    3
#define PROBE_TRIES 3
#define STEP_BYTES  4

/* A narrow path is tried again: soon, in case mere loss misled us, and then ever more seldom. */
#define FIRST_RETRY_NS (500 * MS_NS)
#define MOST_RETRY_NS  (30 * S_NS)

/* No chunk up to this size can make a packet that is too large. */
#define SAFE_CHUNK_BYTES                                                                           \
	(WIRE_MIN_DATAGRAM_BYTES - WIRE_HEADER_BYTES - WIRE_MAC_BYTES - RECORD_BULK_BYTES)

void pmtud_init(struct pmtud *pmtud)
{
	*pmtud = (struct pmtud){ .datagram_bytes = UINT16_MAX, .probe_ns = NEVER };
}

static void pmtud_search(struct pmtud *pmtud)
{
	pmtud->too_large_bytes = 0;
	pmtud->probe_bytes = 0;
	pmtud->tries = 0;
	pmtud->probe_due = true;
	pmtud->probe_ns = NEVER;
}

void pmtud_on_loss(struct pmtud *pmtud, uint32_t len_bytes)
{
	/* What is larger than our packets are now was cut before we last fell back. */
	if (len_bytes <= SAFE_CHUNK_BYTES || len_bytes + WIRE_HEADER_BYTES > pmtud->datagram_bytes)
		return;
	pmtud->suspect_bytes = (uint16_t)len_bytes;
	if (++pmtud->strikes < STRIKES)
		return;
	pmtud->strikes = 0;
	pmtud->retries = 0;
	pmtud->datagram_bytes = WIRE_MIN_DATAGRAM_BYTES;
	pmtud_search(pmtud);
}

void pmtud_on_delivery(struct pmtud *pmtud, uint32_t len_bytes)
{
	if (len_bytes >= pmtud->suspect_bytes)
		pmtud->strikes = 0;
}

/* First the full size, and then by halves. */
uint32_t pmtud_on_probe_sent(struct pmtud *pmtud, uint64_t number, uint64_t give_up_ns)
{
	const uint32_t halfway = (pmtud->datagram_bytes + pmtud->too_large_bytes) / 2U;

	pmtud->probe_bytes = (uint16_t)min_u32(pmtud->too_large_bytes == 0 ? UINT16_MAX : halfway,
					       pmtud->route_bytes);
	pmtud->probe_number = number;
	pmtud->probe_ns = give_up_ns;
	pmtud->probe_due = false;
	return pmtud->probe_bytes;
}

static uint64_t pmtud_next_wait_ns(struct pmtud *pmtud)
{
	const uint64_t wait_ns = FIRST_RETRY_NS << pmtud->retries;

	pmtud->retries += wait_ns < MOST_RETRY_NS;
	return min_u64(wait_ns, MOST_RETRY_NS);
}

void pmtud_on_probe_result(struct pmtud *pmtud, bool arrived, uint64_t now_ns)
{
	if (arrived) {
		pmtud->datagram_bytes = pmtud->probe_bytes;
		pmtud->tries = 0;
	} else if (++pmtud->tries == PROBE_TRIES) {
		pmtud->too_large_bytes = pmtud->probe_bytes;
		pmtud->tries = 0;
	}
	pmtud->probe_bytes = 0;
	pmtud->probe_ns = NEVER;

	if (arrived && pmtud->datagram_bytes >= pmtud->route_bytes)
		pmtud->datagram_bytes = UINT16_MAX;
	else if (pmtud->too_large_bytes != 0 &&
		 pmtud->too_large_bytes <= pmtud->datagram_bytes + STEP_BYTES)
		pmtud->probe_ns = now_ns + pmtud_next_wait_ns(pmtud);
	else
		pmtud->probe_due = true;
}

void pmtud_expire(struct pmtud *pmtud, uint64_t now_ns)
{
	if (pmtud->probe_bytes != 0)
		pmtud_on_probe_result(pmtud, false, now_ns);
	else
		pmtud_search(pmtud);
}

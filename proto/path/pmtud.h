/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The largest datagram that gets through, where the network drops larger ones without a word. When
 * large packets are lost time after time, we fall to the size that every path carries, and climb
 * back with padded probes. A false alarm costs one round trip of small packets.
 */
#ifndef SLUICE_PROTO_PATH_PMTUD_H
#define SLUICE_PROTO_PATH_PMTUD_H

#include "proto/wire.h"

struct pmtud {
	uint16_t datagram_bytes;  /* known to pass, or UINT16_MAX while there is no doubt */
	uint16_t route_bytes;	  /* what the device and the peer allow */
	uint16_t too_large_bytes; /* the least that probes have shown to fail, or zero */
	uint16_t probe_bytes;	  /* of the probe in flight, or zero */
	uint16_t suspect_bytes;	  /* lost lately, and nothing as large has arrived since */
	uint8_t strikes;
	uint8_t tries;
	uint8_t retries; /* of the whole search */
	bool probe_due;
	uint64_t probe_number;
	uint64_t probe_ns; /* when to give up on the probe, or send the next; or NEVER */
};

void pmtud_init(struct pmtud *pmtud);

/* The largest of some chunks that were found lost together had @len_bytes. */
void pmtud_on_loss(struct pmtud *pmtud, uint32_t len_bytes);

/* A chunk of @len_bytes has arrived. It matters only while there are strikes. */
void pmtud_on_delivery(struct pmtud *pmtud, uint32_t len_bytes);

/* The due probe leaves as packet @number. Returns its size. */
uint32_t pmtud_on_probe_sent(struct pmtud *pmtud, uint64_t number, uint64_t give_up_ns);

void pmtud_on_probe_result(struct pmtud *pmtud, bool arrived, uint64_t now_ns);

/* Due at pmtud->probe_ns. */
void pmtud_expire(struct pmtud *pmtud, uint64_t now_ns);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What is in flight, and what became of it. A packet is lost once a later one has been acknowledged
 * and a short wait for reordering has passed. Silence alone only ever draws a probe, whose ack
 * shows the holes; so a stalled peer, or a stall of our own, causes no resend.
 */
#ifndef SLUICE_PROTO_PATH_RECOVERY_H
#define SLUICE_PROTO_PATH_RECOVERY_H

#include "proto/path/congestion.h"
#include "proto/path/pmtud.h"
#include "proto/path/rtt.h"
#include "proto/stream/tx_desc.h"

struct engine;

/*
 * A piece of a parcel on its way. Each byte that has left is in one flight, or is acknowledged. A
 * bundle is several equal frames in a row; it is split when an ack tells them apart.
 */
struct sent_packet {
	STAILQ_ENTRY(sent_packet) link;
	struct tx_desc *parcel;
	uint64_t offset;
	uint64_t sent_ns;
	uint32_t number;
	uint32_t len_bytes; /* zero for an announcement */
	uint32_t packet_count;
};

STAILQ_HEAD(flight_queue, sent_packet);

/*
 * Control records state how things stand, so they need no flights. Each control frame repeats all
 * that are unacknowledged, and one ack settles them.
 */
struct controls {
	uint8_t due; /* RECORD_BIT() of each with something new to say */
	uint8_t unacked;
	uint32_t first_number; /* the first frame that said all of it */
	uint32_t last_number;
	uint64_t first_ns;
};

struct recovery {
	uint32_t next_number;
	uint32_t largest_acked;
	uint32_t in_flight_bytes;
	uint32_t in_flight_packets;
	struct flight_queue sent; /* by packet number */
	struct flight_queue lost;
	uint64_t sent_ns; /* when we last sent something that must be acknowledged */
	struct rtt rtt;
	struct controls controls;
	bool probe_due;
	uint8_t probe_count; /* since the last progress */
	uint32_t congested_count;
	uint32_t suspect_below; /* what is still unacknowledged below this at loss_ns is lost */
	uint64_t loss_ns;
	struct congestion congestion;
	struct pmtud path;
};

void recovery_init(struct recovery *recovery, uint32_t first_number);

static inline uint64_t recovery_room_bytes(const struct recovery *recovery)
{
	if (recovery->in_flight_packets >= recovery->congestion.window_packets)
		return 0;
	return excess(recovery->congestion.window_bytes, recovery->in_flight_bytes);
}

/* Whether the window and the pace let a load leave. */
static inline bool recovery_may_send(const struct recovery *recovery, uint64_t now_ns)
{
	return recovery_room_bytes(recovery) > 0 && now_ns >= recovery->congestion.resume_ns;
}

/* If one may: how many in a row, with @len_bytes each. */
static inline uint32_t recovery_room_frames(const struct recovery *recovery, uint32_t len_bytes,
					    uint64_t now_ns)
{
	const uint32_t packet_bytes = len_bytes + PACKET_OVERHEAD_BYTES;
	const uint32_t by_bytes = 1 + (uint32_t)(recovery_room_bytes(recovery) - 1) / packet_bytes;

	return min_u32(min_u32(by_bytes,
			       recovery->congestion.window_packets - recovery->in_flight_packets),
		       congestion_paced_frames(&recovery->congestion, packet_bytes, now_ns));
}

/* The @packet_count packets from recovery->next_number carry this piece, in equal parts. */
void recovery_on_loads_sent(struct conn *conn, struct tx_desc *parcel, uint64_t offset,
			    uint32_t len_bytes, uint32_t packet_count, uint64_t now_ns);

/* The next packet carries the controls, or a probe. */
void recovery_on_control_sent(struct conn *conn, uint64_t now_ns);

/* The first @len_bytes of the first lost flight have been sent again. */
void recovery_on_resent(struct conn *conn, uint32_t len_bytes);

/* False if @frame acknowledges what was never sent. */
bool recovery_on_ack(struct conn *conn, const struct packet *frame, uint64_t now_ns);

/*
 * The same for the header word @acks of a frame with no ACK record. If @may_wait, and nothing
 * depends on the ack, it is put off, so that an answer to the frame's message can leave sooner.
 */
bool recovery_on_header(struct conn *conn, uint64_t acks, bool may_wait, uint64_t now_ns);

/* Act on the ack that was put off. Call it before anything else may judge what is in flight. */
void recovery_catch_up(struct engine *engine);

/* Act on the timers that are due, and return the next. */
uint64_t recovery_expire(struct conn *conn, uint64_t now_ns);

void recovery_end(struct conn *conn);

#endif

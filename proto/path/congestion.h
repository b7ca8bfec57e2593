/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How much a connection may have in flight, and how fast. After Swift: the window follows the
 * path's delay, with the time spent in either host taken out. ECN marks cut it as in DCTCP. Loss
 * alone cuts it only when it is too heavy to be chance. docs/architecture.md gives the rules.
 */
#ifndef SLUICE_PROTO_PATH_CONGESTION_H
#define SLUICE_PROTO_PATH_CONGESTION_H

#include "proto/base/base.h"

/* What the network carries for each chunk besides its data: headers and framing, roughly. */
#define PACKET_OVERHEAD_BYTES 112

/* What the handshake tells of the path's two ends. */
struct congestion_ends {
	uint32_t packet_bytes;
	uint32_t jitter_ns; /* delay that their devices add, and that neither end can measure */
	uint32_t rx_slots;  /* the receiver's */
	bool memory_link;
};

/* What one ack told us. */
struct congestion_signal {
	uint64_t sent_ns; /* of the newest packet that it covers */
	uint32_t acked_packets;
	uint32_t marked_packets;
	uint64_t delay_ns; /* a round trip without the hosts' part, or NEVER */
	uint64_t base_ns;  /* the least round trip lately seen */
};

struct congestion {
	uint64_t resume_ns; /* pacing holds chunks back until then */
	uint32_t window_bytes;
	uint32_t window_packets;
	uint32_t pace;	     /* nanoseconds for each byte, shifted */
	uint32_t burst_ns;   /* how far sending may run ahead of the pace */
	uint32_t peak_bytes; /* the most in flight in this round */

	/* A round ends with the ack of a packet that was sent during it. */
	uint32_t least_delay_ns;
	uint64_t round_ns;
	float delay_sum_ns;
	uint32_t delay_count;
	uint32_t acked_packets;
	uint32_t marked_packets;
	/* These two run on until there are enough packets to judge by. */
	uint32_t judged_packets;
	uint32_t lost_packets;

	uint64_t incast_ns; /* when the receiver last reported incast */
	float marked_share;
	uint32_t tolerance_ns; /* delay that backing off did not remove, and so is not ours */
	uint32_t jitter_ns;
	uint16_t packet_bytes;
	uint16_t rx_slots;
	uint16_t small_rounds; /* in a row with a small window and no mark */
	uint8_t calm_rounds;
	bool starting;
	bool draining; /* the last round made a deep cut, which this one cannot show yet */
	bool cwnd_low; /* the window is so small that every packet is spaced */
	uint8_t trust; /* enum base_trust */
	bool fixed;
};

void congestion_init(struct congestion *cc, const struct congestion_ends *ends);
void congestion_on_ack(struct congestion *cc, const struct congestion_signal *signal,
		       uint64_t now_ns);
void congestion_on_loss(struct congestion *cc, uint32_t lost_packets);

/* The receiver says that several of its senders are down to small windows. */
void congestion_on_incast(struct congestion *cc, uint64_t now_ns);

/* How many packets of @bytes the pace lets leave in a row, given that it lets one. */
uint32_t congestion_paced_packets(const struct congestion *cc, uint64_t bytes, uint64_t now_ns);

/* Packets of @bytes in all have left, which makes @in_flight_bytes. */
void congestion_on_sent(struct congestion *cc, uint64_t bytes, uint64_t in_flight_bytes,
			uint64_t now_ns);

#endif

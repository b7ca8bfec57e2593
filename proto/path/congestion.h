/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How much a path may have in flight, and how fast. There is one principle: cut on a sign of
 * congestion, and see what remains. The delay or loss that remains is not ours, and the next sign
 * is judged from it. docs/congestion.md has the rules and their sources.
 */
#ifndef SLUICE_PROTO_PATH_CONGESTION_H
#define SLUICE_PROTO_PATH_CONGESTION_H

#include "proto/path/loss_rate.h"

/* What the network carries for each chunk besides its data: headers and framing, roughly. */
#define PACKET_OVERHEAD_BYTES 112

/* What the handshake tells of the path's two ends. */
struct congestion_ends {
	uint32_t packet_bytes;
	uint32_t jitter_ns;    /* delay that their devices add, and that neither end can measure */
	uint32_t rx_slots;     /* the receiver's */
	uint32_t first_number; /* of our packets */
	bool memory_link;
};

/* What one ack told us. */
struct congestion_signal {
	uint64_t sent_ns; /* of the newest packet that it covers */
	uint32_t number;  /* of that packet */
	uint32_t acked_packets;
	uint32_t marked_packets;
	uint64_t delay_ns; /* a round trip without the hosts' part, or NEVER */
	uint64_t min_rtt_ns;
	uint32_t wall_offset_ns; /* of the wall clock from ours, modulo 2^32 */
};

enum growth {
	GROWTH_START, /* no cut has been judged yet */
	GROWTH_USUAL,
	GROWTH_SLOW, /* the latest loss was of our making */
};

struct congestion {
	/* A round ends with the ack of a packet that was sent during it. */
	struct tally {
		uint64_t start_ns;
		uint32_t peak_bytes;	  /* in flight */
		uint32_t last_peak_bytes; /* of the round before */
		uint32_t least_delay_ns;
		float delay_sum_ns;
		uint32_t delay_count;
		uint32_t acked_packets;
		uint32_t marked_packets;
		uint32_t overflowed_packets; /* lost from a queue */
	} tally;

	/* The latest cut, with any that came just before it for the same sign. */
	struct cut {
		float packets;	     /* the window before them */
		float kept;	     /* the share, by the latest */
		float load_ns;	     /* the delay that it set out to lower */
		float age_ns;	     /* of the first, at the end of the latest round */
		uint8_t rounds_left; /* until its effect shows */
		bool repeated;
		bool for_loss;
	} cut;
	struct loss_rate loss;

	float packets;	/* the window, in packets of the largest size */
	float boost;	/* on the step by which that grows */
	float delay_ns; /* of the latest round */
	float base_ns;	/* the delay that is not ours; zero before the first round */
	float noise_ns; /* how far samples spread when we have just cut */
	float marked_share;
	float lost_share;
	uint32_t pace;	   /* nanoseconds for each byte, shifted */
	uint32_t burst_ns; /* how far sending may run ahead of the pace */
	uint32_t jitter_ns;
	uint16_t packet_bytes;
	uint16_t rx_slots;
	uint16_t incast_ms;	  /* so far into this round, a report of incast holds */
	uint8_t contested_rounds; /* for so many more, we remember that a queue overflowed */
	uint8_t growth;		  /* enum growth */
	bool queued : 1;	  /* the latest round had a packet of ours, or more, in a queue */
	bool long_path : 1;	  /* in incast, it has proved longer than a rack's */
	bool held_by_pace : 1;	  /* after the latest packet, the pace was all that held us */

	/* A window that is fixed has only these. */
	uint64_t resume_ns; /* pacing holds chunks back until then */
	uint32_t window_bytes;
	uint32_t window_packets; /* what the receiver's ring allows */
	bool cwnd_low;		 /* the window is so small that every packet is spaced */
	bool fixed;
};

void congestion_init(struct congestion *cc, const struct congestion_ends *ends);

/* Acks, losses and departures are told only to a window that is not fixed. */
void congestion_on_ack(struct congestion *cc, const struct congestion_signal *signal,
		       uint64_t now_ns);

/* Packet @number is lost, and @next_number is the next to be sent. */
void congestion_on_loss(struct congestion *cc, uint32_t number, uint32_t next_number);

/* A packet that was lately taken for lost has arrived after all. */
void congestion_on_false_loss(struct congestion *cc);

/* The receiver says that several of its senders are down to small windows. */
void congestion_on_incast(struct congestion *cc, uint64_t now_ns);

/* How many packets of @bytes the pace lets leave in a row, given that it lets one. */
uint32_t congestion_paced_packets(const struct congestion *cc, uint64_t bytes, uint64_t now_ns);

/* Packets of @bytes in all have left, which makes @in_flight_bytes. */
void congestion_on_sent(struct congestion *cc, uint64_t bytes, uint64_t in_flight_bytes,
			uint64_t now_ns);

#endif

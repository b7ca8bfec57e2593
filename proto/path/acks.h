/* SPDX-License-Identifier: BSD-3-Clause */
/* Which packets have arrived, and what each outgoing frame says of them. */
#ifndef SLUICE_PROTO_PATH_ACKS_H
#define SLUICE_PROTO_PATH_ACKS_H

#include "proto/base/ranges.h"
#include "proto/wire.h"

#define ACKS_RANGES 12

static_assert(ACKS_RANGES <= WIRE_MAX_ACK_RANGES, "one record holds them");

/* Packet numbers here are widened to 64 bits, so they never wrap. */
struct acks {
	uint64_t next;	    /* one past the largest received */
	uint64_t run_start; /* all from here to `next` were received */
	uint64_t latest_ns; /* when the largest arrived */
	uint32_t congested_count;
	/*
	 * Numbers are never reused, so a hole is never filled. Each piece of news goes out in a few
	 * frames and is then forgotten; if all are lost, the price is a needless resend.
	 */
	uint8_t repeats;
	struct ranges older;
	struct range storage[ACKS_RANGES];
};

enum packet_age {
	PACKET_NEXT,  /* the one expected */
	PACKET_AHEAD, /* the newest, after a hole */
	PACKET_LATE,
	PACKET_DUPLICATE, /* or too far off to tell */
};

void acks_init(struct acks *acks, uint32_t first_number);

static inline uint64_t acks_widen(const struct acks *acks, uint32_t number)
{
	return acks->next + (uint64_t)(int32_t)(number - (uint32_t)acks->next);
}

enum packet_age acks_classify_unordered(const struct acks *acks, uint32_t number);
void acks_record_unordered(struct acks *acks, uint32_t number, uint64_t now_ns);

/* Count a packet that a switch marked as having met congestion. */
void acks_record_congested(struct acks *acks);

static inline bool acks_is_next(const struct acks *acks, uint32_t number)
{
	return number == (uint32_t)acks->next;
}

static inline enum packet_age acks_classify(const struct acks *acks, uint32_t number)
{
	if (likely(acks_is_next(acks, number)))
		return PACKET_NEXT;
	return acks_classify_unordered(acks, number);
}

/* The next @count packets were taken in. */
static inline void acks_record_run(struct acks *acks, uint32_t count, uint64_t now_ns)
{
	acks->next += count;
	acks->latest_ns = now_ns;
}

/* @number is no duplicate, and its frame was taken in. */
static inline void acks_record(struct acks *acks, uint32_t number, uint64_t now_ns)
{
	if (unlikely(!acks_is_next(acks, number))) {
		acks_record_unordered(acks, number, now_ns);
		return;
	}
	acks_record_run(acks, 1, now_ns);
}

static inline void acks_fill_header(const struct acks *acks, struct packet_header *header,
				    uint64_t now_ns)
{
	header->ack = (uint32_t)acks->next - 1;
	header->ack_run = (uint16_t)min_u64(acks->next - acks->run_start, WIRE_MAX_ACK_RUN);
	header->ack_delay = (uint16_t)min_u64((now_ns - acks->latest_ns) >> WIRE_ACK_DELAY_SHIFT,
					      WIRE_ACK_DELAY_UNKNOWN);
}

/* The most that acks_put_record() would write now. */
static inline uint32_t acks_record_bytes(const struct acks *acks)
{
	if (likely(acks->repeats == 0))
		return 0;
	return RECORD_ACK_BYTES + acks->older.count * RECORD_ACK_RANGE_BYTES;
}

/* Write the ACK record, while acks->repeats is not zero. */
uint8_t *acks_put_record(struct acks *acks, uint8_t *at);

#endif

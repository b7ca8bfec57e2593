/* SPDX-License-Identifier: BSD-3-Clause */
/* Making, sending and checking raw frames. Inline, so that the baseline pays for no call of ours.
 */
#ifndef SLUICE_APPS_PERF_RAW_FRAME_H
#define SLUICE_APPS_PERF_RAW_FRAME_H

#include <assert.h>

#include "apps/perf/pattern.h"
#include "apps/perf/raw.h"

enum raw_kind {
	RAW_STRAY, /* not a frame of this slice */
	RAW_DATA,
	RAW_CALL,
	RAW_REPLY,
	RAW_PING,
	RAW_LEAVE,
	RAW_PONG, /* answers the two above */
};

/* The payload follows, and then padding up to the plan's frame size. */
struct raw_header {
	uint32_t tag;	/* RAW_MAGIC, the slice and the kind */
	uint32_t first; /* the payload's first word in the pattern */
	uint64_t number;
};

static_assert(sizeof(struct raw_header) == RAW_HEADER_BYTES, "the header has no padding");

#define RAW_MAGIC      UINT32_C(0xfa0000ff)
#define RAW_KIND_SHIFT 8
#define RAW_KIND_MASK  (UINT32_C(7) << RAW_KIND_SHIFT)

static inline uint32_t raw_tag(const struct session *s, enum raw_kind kind)
{
	return RAW_MAGIC | (s->plan.slice & 0xfff) << 12 | (uint32_t)kind << RAW_KIND_SHIFT;
}

static inline enum raw_kind raw_parse(const struct session *s, const struct datagram *dgram,
				      struct raw_header *header)
{
	if (unlikely(dgram->len_bytes < sizeof(*header)))
		return RAW_STRAY;
	memcpy(header, dgram->data, sizeof(*header));
	if (unlikely((header->tag & ~RAW_KIND_MASK) != raw_tag(s, RAW_STRAY)))
		return RAW_STRAY;
	return (enum raw_kind)((header->tag & RAW_KIND_MASK) >> RAW_KIND_SHIFT);
}

/* Count the frame if it is whole and numbered *@next or later, and then move *@next past it. */
static inline bool raw_accept(struct session *s, const struct datagram *dgram,
			      const struct raw_header *header, uint64_t *next)
{
	if (unlikely(header->number < *next || dgram->len_bytes != s->plan.raw_frame_bytes ||
		     !pattern_matches(dgram->data + sizeof(*header), s->plan.raw_payload_bytes,
				      header->first)))
		return false;
	*next = header->number + 1;
	s->received++;
	return true;
}

/* Write a frame with a payload, and move on through the pattern. */
static inline void raw_fill(struct session *s, struct datagram *dgram, enum raw_kind kind,
			    uint64_t number)
{
	const uint32_t first = s->send_first;
	const uint32_t len = s->plan.raw_payload_bytes;
	const struct raw_header header = { raw_tag(s, kind), first, number };

	if (len == s->plan.size) {
		s->send_first = pattern_next(first);
	} else {
		/* Full frames walk through as much memory as one of Sluice's messages does. */
		const uint32_t after = first + len / sizeof(uint64_t);

		s->send_first = after < s->plan.size / sizeof(uint64_t) ? after : 0;
	}
	dgram->route = &s->route;
	dgram->len_bytes = (uint16_t)s->plan.raw_frame_bytes;
	memcpy(dgram->data, &header, sizeof(header));
	memcpy(dgram->data + sizeof(header), s->pattern + first, len);
}

/* Offer @dgrams until the device has them all. Those still refused at the loss timeout are lost. */
void raw_transmit_rest(struct session *s, struct datagram *dgrams, unsigned int count);

static inline void raw_transmit(struct session *s, struct datagram *dgrams, unsigned int count)
{
	const unsigned int taken = s->drv->ops->tx_burst(s->drv, dgrams, count);

	if (taken < count)
		raw_transmit_rest(s, dgrams + taken, count - taken);
}

/* Find the way to the peer, and how long to wait for it. */
void raw_route(struct session *s);

/* Send a bare header. */
void raw_signal(struct session *s, enum raw_kind kind, uint64_t number);

#endif

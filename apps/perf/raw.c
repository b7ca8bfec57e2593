/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/raw.h"

#include <assert.h>

#define MIN_LOSS_NS	(2 * MILLISECOND_NS)
#define LOSS_RTTS	4
#define FIRST_SETTLE_NS (250 * MICROSECOND_NS)
#define ENTER_TRIES	200
#define LEAVE_TRIES	3
#define DISTANCE_PINGS	15
/* The client's last frame may be lost, so the listener also leaves after this many timeouts. */
#define SILENCE_LOSSES 100

enum raw_kind {
	RAW_STRAY, /* not a frame of this slice */
	RAW_DATA,
	RAW_CALL,
	RAW_REPLY,
	RAW_PING,
	RAW_LEAVE,
	RAW_PONG, /* answers the two above */
};

/* The payload follows, and then padding up to the plan's frame size. A mix cuts the payload. */
struct raw_header {
	uint32_t tag;	/* RAW_MAGIC, the slice and the kind */
	uint32_t first; /* the payload's first word in the pattern */
	uint64_t number;
};

static_assert(sizeof(struct raw_header) == RAW_HEADER_BYTES, "the header has no padding");

#define RAW_MAGIC      UINT32_C(0xfa0000ff)
#define RAW_KIND_SHIFT 8
#define RAW_KIND_MASK  (UINT32_C(7) << RAW_KIND_SHIFT)

/* What handles one frame is inline, so that the baseline pays for no call of ours. */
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
	const uint32_t cut = session_cut(s, header->number);

	if (unlikely(header->number < *next || dgram->len_bytes != s->plan.raw_frame_bytes - cut ||
		     !pattern_matches(dgram->data + sizeof(*header),
				      s->plan.raw_payload_bytes - cut, header->first)))
		return false;
	*next = header->number + 1;
	s->received++;
	s->cut_bytes += cut;
	return true;
}

/* Write a frame with a payload, and move on through the pattern. */
static inline void raw_fill(struct session *s, struct datagram *dgram, enum raw_kind kind,
			    uint64_t number)
{
	const uint32_t first = s->send_first;
	const uint32_t len = s->plan.raw_payload_bytes;
	const uint32_t cut = session_cut(s, number);
	const struct raw_header header = { raw_tag(s, kind), first, number };

	if (len == s->plan.size) {
		s->send_first = pattern_next(first);
	} else {
		/* Full frames walk through as much memory as one of Sluice's messages does. */
		const uint32_t after = first + len / sizeof(uint64_t);

		s->send_first = after < s->plan.size / sizeof(uint64_t) ? after : 0;
	}
	dgram->route = &s->route;
	dgram->len_bytes = (uint16_t)(s->plan.raw_frame_bytes - cut);
	memcpy(dgram->data, &header, sizeof(header));
	memcpy(dgram->data + sizeof(header), s->pattern + first, len - cut);
}

/* Offer @dgrams until the device has them all. Those still refused at the loss timeout are lost. */
static void raw_transmit_rest(struct session *s, struct datagram *dgrams, unsigned int count)
{
	session_pace(s, 1);
	while (count && s->idle_ticks < s->loss_ticks) {
		const unsigned int taken = s->drv->ops->tx_burst(s->drv, dgrams, count);

		dgrams += taken;
		count -= taken;
		session_pace(s, taken);
	}
	if (count)
		s->drv->ops->tx_free(s->drv, dgrams, count);
}

static inline void raw_transmit(struct session *s, struct datagram *dgrams, unsigned int count)
{
	const unsigned int taken = s->drv->ops->tx_burst(s->drv, dgrams, count);

	if (taken < count)
		raw_transmit_rest(s, dgrams + taken, count - taken);
}

/* Find the way to the peer, and how long to wait for it. */
static void raw_route(struct session *s)
{
	char address[SLUICE_ADDRESS_MAX];

	if (sluice_peer_address(s->ep, s->peer, address, sizeof(address)) < 0 ||
	    s->drv->ops->addr_parse(s->drv, address, &s->route.addr) < 0) {
		session_fail(s, "the peer has no address for raw frames");
		return;
	}
	s->drv->ops->route_init(s->drv, &s->route);
	s->loss_ticks = ticks_from_ns(MIN_LOSS_NS + LOSS_RTTS * session_peer_stats(s).min_rtt_ns);
}

/* Send a bare header. */
static void raw_signal(struct session *s, enum raw_kind kind, uint64_t number)
{
	const struct raw_header header = { .tag = raw_tag(s, kind), .number = number };
	struct datagram dgram;

	if (s->drv->ops->tx_alloc(s->drv, &dgram, 1) == 0)
		return;
	dgram.route = &s->route;
	dgram.len_bytes = sizeof(header);
	memcpy(dgram.data, &header, sizeof(header));
	raw_transmit(s, &dgram, 1);
}

/* Signal @kind once. Returns the ticks until its answer, or zero if none came. */
static uint64_t exchange(struct session *s, enum raw_kind kind)
{
	const uint64_t start = ticks_now();
	struct datagram dgrams[DRIVER_BURST];
	struct raw_header header;

	if (s->error)
		return 0;
	raw_signal(s, kind, start);
	for (session_pace(s, 1); s->idle_ticks < s->loss_ticks; session_pace(s, 0)) {
		const unsigned int count = s->drv->ops->rx_burst(s->drv, dgrams);

		for (unsigned int i = 0; i < count; i++) {
			if (raw_parse(s, &dgrams[i], &header) == RAW_PONG &&
			    header.number == start) {
				session_pace(s, 1);
				return ticks_now() - start + 1;
			}
		}
	}
	return 0;
}

/* Run the engine for @ticks. */
static void settle(struct session *s, uint64_t ticks)
{
	for (session_pace(s, 1); !s->error && s->idle_ticks < ticks; session_pace(s, 0))
		session_receive(s);
}

/* False if the listener does not answer. */
static bool raw_enter(struct session *s)
{
	/*
	 * The listener turns to raw frames once its READY is acknowledged, which leaves neither
	 * engine waiting for anything. That ack may be late or lost, so keep going back to it.
	 */
	raw_route(s);
	for (int i = 0; i < ENTER_TRIES && !s->error; i++) {
		settle(s, i ? s->loss_ticks : ticks_from_ns(FIRST_SETTLE_NS));
		if (exchange(s, RAW_PING))
			return true;
		if (*s->stop)
			session_fail(s, "interrupted");
	}
	return false;
}

/* The median round trip of a few tiny frames, in ticks. */
static double raw_distance(struct session *s)
{
	struct histogram trips = { 0 };

	for (int i = 0; i < DISTANCE_PINGS; i++) {
		const uint64_t ticks = exchange(s, RAW_PING);

		if (ticks)
			histogram_add(&trips, ticks);
	}
	return histogram_quantile(&trips, 0.5);
}

uint64_t raw_run(struct session *s, void (*drive)(struct session *s, uint64_t end_ticks),
		 uint64_t ticks, double *distance)
{
	if (!raw_enter(s))
		return 0;

	const uint64_t start = ticks_now();

	drive(s, start + ticks);

	/*
	 * The answer to a ping shows that the listener has read what was sent. Waiting for a lost
	 * frame is no cost of the link's, so it is not charged.
	 */
	const uint64_t last_sent = ticks_now();
	const uint64_t end = exchange(s, RAW_PING) ? ticks_now() : last_sent;

	*distance = raw_distance(s);
	for (int i = 0; i < LEAVE_TRIES; i++) {
		if (exchange(s, RAW_LEAVE))
			break;
	}
	return end - start;
}

/* Send up to @count frames, numbered on from the last. */
static unsigned int send_burst(struct session *s, enum raw_kind kind, unsigned int count)
{
	struct datagram dgrams[DRIVER_BURST];
	const uint64_t number = s->sent;

	count = s->drv->ops->tx_alloc(s->drv, dgrams, count);
	for (unsigned int i = 0; i < count; i++)
		raw_fill(s, &dgrams[i], kind, number + i);
	raw_transmit(s, dgrams, count);
	s->sent += count;
	return count;
}

void raw_stream(struct session *s, uint64_t end_ticks)
{
	do
		session_pace(s, send_burst(s, RAW_DATA, DRIVER_BURST));
	while (!s->error && ticks_now() < end_ticks);
}

/* Read a burst of replies. Calls below *@settled are answered, or given up. */
static unsigned int receive_replies(struct session *s, uint64_t *settled)
{
	struct datagram dgrams[DRIVER_BURST];
	const unsigned int count = s->drv->ops->rx_burst(s->drv, dgrams);
	struct raw_header header;

	for (unsigned int i = 0; i < count; i++) {
		if (raw_parse(s, &dgrams[i], &header) == RAW_REPLY && header.number < s->sent)
			raw_accept(s, &dgrams[i], &header, settled);
	}
	return count;
}

void raw_calls(struct session *s, uint64_t end_ticks)
{
	/* With no flow control, a window beyond the device's ring would only overrun it. */
	const uint64_t window = RTE_MIN(s->plan.window, RTE_MAX(s->drv->rx_slots / 2u, 1u));
	struct stopwatch watch;
	uint64_t settled = 0;

	s->counts_replies = true;
	stopwatch_start(&watch, s);
	do {
		const uint64_t room = window - (s->sent - settled);
		unsigned int work = 0;

		if (room && watch.start_ticks < end_ticks)
			work = send_burst(s, RAW_CALL, RTE_MIN(room, (uint64_t)DRIVER_BURST));
		work += receive_replies(s, &settled);
		stopwatch_lap(&watch, s, settled);
		session_pace(s, work);
		if (unlikely(s->idle_ticks > s->loss_ticks)) {
			settled = s->sent;
			stopwatch_start(&watch, s);
			session_pace(s, 1);
		}
	} while (!s->error && (watch.start_ticks < end_ticks || settled < s->sent));
}

static void send_replies(struct session *s, const uint64_t *numbers, unsigned int count)
{
	struct datagram dgrams[DRIVER_BURST];
	const unsigned int lent = s->drv->ops->tx_alloc(s->drv, dgrams, count);

	for (unsigned int i = 0; i < count && i < lent; i++)
		raw_fill(s, &dgrams[i], RAW_REPLY, numbers[i]);
	raw_transmit(s, dgrams, lent);
}

/* Serve one burst, and return how many of its frames belonged to the slice. */
static unsigned int serve_burst(struct session *s, uint64_t *next, bool *left)
{
	struct datagram dgrams[DRIVER_BURST];
	uint64_t calls[DRIVER_BURST];
	const unsigned int count = s->drv->ops->rx_burst(s->drv, dgrams);
	unsigned int call_count = 0;
	unsigned int strays = 0;

	for (unsigned int i = 0; i < count; i++) {
		struct raw_header header;
		const enum raw_kind kind = raw_parse(s, &dgrams[i], &header);

		if (likely(kind == RAW_DATA || kind == RAW_CALL)) {
			if (raw_accept(s, &dgrams[i], &header, next) && kind == RAW_CALL)
				calls[call_count++] = header.number;
		} else if (kind == RAW_PING || kind == RAW_LEAVE) {
			raw_signal(s, RAW_PONG, header.number);
			*left |= kind == RAW_LEAVE;
		} else {
			strays++;
		}
	}
	if (call_count)
		send_replies(s, calls, call_count);
	return count - strays;
}

void raw_serve(struct session *s)
{
	uint64_t next = 0;
	bool left = false;

	/* Stay with the engine until our READY has been acknowledged. */
	while (!s->error && s->borrowed)
		session_pace(s, session_receive(s));
	raw_route(s);
	while (!s->error && !left && s->idle_ticks < SILENCE_LOSSES * s->loss_ticks)
		session_pace(s, serve_burst(s, &next, &left));
	session_pace(s, 1);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The measured part of a raw slice, on both sides. */
#include "apps/perf/calls.h"
#include "apps/perf/raw_frame.h"

/* The client's last frame may be lost, so the listener also leaves after this many loss timeouts.
 */
#define SILENCE_LOSSES 100

void raw_transmit_rest(struct session *s, struct datagram *dgrams, unsigned int count)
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

	raw_route(s);
	while (!s->error && !left && s->idle_ticks < SILENCE_LOSSES * s->loss_ticks)
		session_pace(s, serve_burst(s, &next, &left));
	session_pace(s, 1);
}

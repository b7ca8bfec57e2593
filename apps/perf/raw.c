/* SPDX-License-Identifier: BSD-3-Clause */
/* Getting into a raw slice and out again, over a link that may lose any step of it. */
#include "apps/perf/raw_frame.h"

#define MIN_LOSS_NS	(2 * MILLISECOND_NS)
#define LOSS_RTTS	4
#define FIRST_SETTLE_NS (250 * MICROSECOND_NS)
#define ENTER_TRIES	200
#define LEAVE_TRIES	3
#define DISTANCE_PINGS	15

void raw_route(struct session *s)
{
	struct sluice_peer_stats stats = { .size = sizeof(stats) };
	char address[SLUICE_ADDRESS_MAX];

	if (sluice_peer_stats(s->ep, s->peer, &stats) < 0 ||
	    sluice_peer_address(s->ep, s->peer, address, sizeof(address)) < 0 ||
	    s->drv->ops->addr_parse(s->drv, address, &s->route.addr) < 0) {
		session_fail(s, "the peer has no address for raw frames");
		return;
	}
	s->drv->ops->route_init(s->drv, &s->route);
	s->loss_ticks = ticks_from_ns(MIN_LOSS_NS + LOSS_RTTS * stats.min_rtt_ns);
}

void raw_signal(struct session *s, enum raw_kind kind, uint64_t number)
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

bool raw_enter(struct session *s)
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

bool raw_flush(struct session *s)
{
	return exchange(s, RAW_PING) != 0;
}

double raw_distance(struct session *s)
{
	struct histogram trips = { 0 };

	for (int i = 0; i < DISTANCE_PINGS; i++) {
		const uint64_t ticks = exchange(s, RAW_PING);

		if (ticks)
			histogram_add(&trips, ticks);
	}
	return histogram_quantile(&trips, 0.5);
}

void raw_leave(struct session *s)
{
	for (int i = 0; i < LEAVE_TRIES; i++) {
		if (exchange(s, RAW_LEAVE))
			return;
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/link.h"

#include <sys/socket.h>

/* Smaller packets gain more from leaving in bursts than from saving a copy. */
#define CLAIM_BYTES 1024

/*
 * Where a device does its work within the call, a poll's budget of bulk data can take 200 us, and a
 * small message to another peer waits as long. So while there are such messages, bulk data leaves
 * in slices of time. That costs it throughput, and only then.
 */
#define SLICE_NS (10 * US_NS)
/* Most of the price of a GSO batch is fixed, so there a slice is a whole one, up to this long. */
#define LONG_SLICE_NS (30 * US_NS)
/* Below this, the price of a system call outweighs that of its packets. */
#define SLICE_MIN_PACKETS 3
/*
 * How long one lone message keeps the slices short. It must outlast a round trip behind a whole
 * poll's budget on a slow link, or each such trip would let the next be as slow.
 */
#define SLICE_MEMORY_NS (4 * MS_NS)

/* On any device, a burst may take this long to leave. */
#define LEAST_STALL_NS (3 * US_NS)
/* A full device is offered packets again far sooner than this, unless we lose the CPU. */
#define AWAY_NS (50 * US_NS)

/*
 * A system call in each poll would be half of a round trip through shared memory. So while only
 * other links are busy, one that makes them is read this often, and less often once it seems
 * to have no use.
 */
#define REST_NS	     (10 * US_NS)
#define LONG_REST_NS (200 * US_NS)
#define BUSY_NS	     (100 * US_NS)
#define UNUSED_NS    (10000 * MS_NS)

/* One of two devices that has taken nothing for this long loses what it is given. */
#define JAMMED_NS (10 * MS_NS)

static_assert(DRIVER_MIN_DATAGRAM_BYTES == WIRE_MIN_DATAGRAM_BYTES, "the layers agree");

void link_init(struct link *link, struct driver *driver, struct clock *clock)
{
	link->driver = driver;
	link->clock = clock;
	link->params = (struct path_link){
		.datagram_bytes = driver->datagram_bytes,
		.jitter_ns = driver->jitter_ns,
		.rx_slots = driver->rx_slots,
		.memory_link = driver->memory_link,
		.protection = driver->memory_link ? PROTECT_NONE : PROTECT_CRC,
	};
	link->burst_count = driver->takes_long_bursts ? DRIVER_LONG_BURST : DRIVER_BURST;
	link->maintain_ns = driver->ops->maintain != NULL ? 0 : NEVER;
	link->features = (driver->memory_link ? 0 : FEATURE_ROUTES) |
			 (driver->reads_peers ? FEATURE_ONE_COPY : 0);
	list_init(&link->waiters);
}

static void link_take_twin(struct link *link, struct link *twin)
{
	const struct net_addr *addr = &twin->driver->addr;
	struct path_link *params = &link->params;

	link->twin = twin;
	params->datagram_bytes = min_u32(params->datagram_bytes, twin->params.datagram_bytes);
	params->rx_slots = min_u32(params->rx_slots, twin->params.rx_slots);
	params->other_address =
		(struct wire_address){ .port = addr->port,
				       .ip_version = addr->family == AF_INET6 ? 6 : 4 };
	memcpy(params->other_address.host, addr->host, sizeof(params->other_address.host));
}

void link_pair(struct link *a, struct link *b)
{
	link_take_twin(a, b);
	link_take_twin(b, a);
}

void link_free_buffers(struct link *link)
{
	if (link->lent > link->first)
		link->driver->ops->tx_free(link->driver, &link->batch[link->first],
					   link->lent - link->first);
}

static bool link_is_tapped(const struct link *link)
{
	return likely(link->tap != NULL) && unlikely(tap_is_open(link->tap));
}

OUT_OF_LINE static void link_tap(struct link *link, struct datagram *dgram,
				 const struct datagram *end, bool received)
{
	struct tap_record record = { .at_ns = clock_now_ns(link->clock) };

	for (; dgram < end; dgram++) {
		if (received) {
			const struct tuple tuple = link_tuple(link, dgram);

			record.from = tuple.remote;
			record.to = tuple.local;
		} else {
			const struct route *route = dgram->route;

			record.from = route->from.family != 0 ? route->from : link->driver->addr;
			record.to = route->addr;
			if (link_gathers(link))
				datagram_close_gap(dgram);
		}
		record.len_bytes = dgram->len_bytes;
		record.ecn = received ? dgram->ecn : route_ecn(dgram->route);
		tap_write(link->tap, &record, dgram->data);
	}
}

/* Tell the paths of @stall, unless their targets allow for so short a wait. */
static void link_note_stall(struct link *link, struct tx_stall stall)
{
	struct path_link *params = &link->params;

	if (likely(stall.wait_ns <= params->jitter_ns + LEAST_STALL_NS))
		return;
	stall.wait_ns -= params->jitter_ns;
	params->last_stall = (params->last_stall + 1) % PATH_LINK_STALLS;
	params->stalls[params->last_stall] = stall;
}

/* ---- Receiving ---- */

unsigned int link_receive(struct link *link, struct datagram *dgrams)
{
	const unsigned int count = link->driver->ops->rx_burst(link->driver, dgrams);

	if (count > 0 && link_is_tapped(link))
		link_tap(link, dgrams, dgrams + count, true);
	return count;
}

struct tuple link_tuple(struct link *link, const struct datagram *dgram)
{
	struct driver *drv = link->driver;
	struct tuple tuple = { .link = link, .local = drv->addr };

	drv->ops->rx_source(drv, dgram, &tuple.remote);
	if (drv->ops->rx_destination != NULL)
		drv->ops->rx_destination(drv, dgram, &tuple.local);
	return tuple;
}

/*
 * What we find may have waited since we last looked, unless we slept until it came. That holds
 * until the ring has been emptied, or has turned over once.
 */
void link_time_receive(struct link *link, unsigned int count, uint64_t before_ns, uint64_t after_ns,
		       uint64_t listening_ns)
{
	const bool wakes_us = link->driver->wait_fd >= 0 || link->clock->virtual_ns != NULL;
	const uint64_t awake_ns = wakes_us ? min_u64(listening_ns, before_ns) : 0;
	const uint64_t gap_ns = after_ns - max_u64(link->looked_ns, awake_ns);

	if (link->waiting_count == 0 || gap_ns > link->rx_wait_ns) {
		link->rx_wait_ns = (uint32_t)min_u64(gap_ns, UINT32_MAX);
		link->waiting_count = link->params.rx_slots;
	}
	link->waiting_count =
		count < DRIVER_BURST ? 0 : (uint32_t)excess(link->waiting_count, count);
	link->looked_ns = before_ns;
	if (count == 0)
		return;

	/* A switch tells of a wait in its ring with the next packet that it brings. */
	const uint64_t wait_ns = link->driver->tx_waited_ns;

	link_note_stall(link,
			(struct tx_stall){ excess(link->heard_ns, wait_ns), after_ns, wait_ns });
	link->driver->tx_waited_ns = 0;
}

void link_rest(struct link *link, uint64_t active_ns)
{
	const uint64_t now_ns = link->looked_ns;
	const uint64_t silent_ns = excess(now_ns, link->heard_ns);

	if (link->driver->polls_kernel && now_ns < active_ns + BUSY_NS && silent_ns > BUSY_NS)
		link->rest_ns = now_ns + (silent_ns < UNUSED_NS ? REST_NS : LONG_REST_NS);
}

/* ---- Sending ---- */

void tuple_route(const struct tuple *tuple, uint8_t spare_port, struct route *route)
{
	struct driver *drv = tuple->link->driver;

	*route = (struct route){ .addr = tuple->remote,
				 .from = tuple->local,
				 .spare_port = spare_port };
	drv->ops->route_init(drv, route);
}

void link_flush(struct link *link)
{
	if (link->first == link->built)
		return;
	if (link_is_tapped(link))
		link_tap(link, &link->batch[link->first + link->tapped_count],
			 &link->batch[link->built], false);

	const unsigned int count = link->driver->ops->tx_burst(
		link->driver, &link->batch[link->first], link->built - link->first);

	link->first += count;
	link->tapped_count = link->built - link->first;
	link->stalled = link->tapped_count != 0;
	link->has_sent = true;
	if (unlikely(link->stalled)) {
		link->stall_count++;
		link->jammed_ns = count > 0 ? 0 : link->jammed_ns;
	}
}

/* Packets in hand and empty buffers make one burst together, so a burst is never split. */
OUT_OF_LINE static uint8_t *link_refill(struct link *link)
{
	if (link->built - link->first == link->burst_count)
		link_flush(link);

	const uint32_t pending = link->built - link->first;

	memmove(link->batch, &link->batch[link->first], pending * sizeof(*link->batch));
	link->first = 0;
	link->built = pending;
	link->lent = pending;
	if (pending < link->burst_count)
		link->lent += link->driver->ops->tx_alloc(link->driver, &link->batch[pending],
							  link->burst_count - pending);
	link->stalled = link->lent == pending;
	return link->stalled ? NULL : link->batch[pending].data;
}

bool link_can_claim(const struct link *link)
{
	return link->driver->ops->tx_claim != NULL;
}

bool link_prefers_in_place(const struct link *link, uint64_t len)
{
	return len >= CLAIM_BYTES && link_can_claim(link);
}

/* A claimed packet must overtake none that is queued, and no tap may read it back. */
OUT_OF_LINE static uint8_t *link_claim(struct link *link, struct route *route)
{
	link_flush(link);
	if (link->first != link->built || link_is_tapped(link))
		return NULL;
	return link->driver->ops->tx_claim(link->driver, route);
}

uint8_t *link_buffer(struct link *link, struct route *route, bool in_place)
{
	if (in_place)
		return link_claim(link, route);
	return likely(link->built != link->lent) ? link->batch[link->built].data
						 : link_refill(link);
}

void link_queue(struct link *link, struct route *route, size_t len, bool in_place)
{
	if (in_place) {
		link->driver->ops->tx_commit(link->driver, (uint16_t)len);
		return;
	}

	struct datagram *dgram = &link->batch[link->built++];

	dgram->route = route;
	dgram->len_bytes = (uint16_t)len;
}

bool link_gathers(const struct link *link)
{
	return link->driver->gathers;
}

void link_gather(struct link *link, struct gap gap, const uint8_t *source)
{
	datagram_gather(&link->batch[link->built], gap, source);
}

void link_notify(struct link *link)
{
	link->driver->ops->tx_notify(link->driver);
}

static struct route *link_take_spare(struct link *link)
{
	return &link->spare_routes[link->next_spare++ % LINK_SPARE_ROUTES];
}

struct route *tuple_spare_route(const struct tuple *tuple, uint8_t spare_port)
{
	struct route *route = link_take_spare(tuple->link);

	tuple_route(tuple, spare_port, route);
	route->without_ecn = true;
	return route;
}

void link_forget_route(struct link *link, const struct route *route)
{
	for (uint32_t i = link->first; i < link->built; i++) {
		if (link->batch[i].route == route) {
			link->batch[i].route = link_take_spare(link);
			*link->batch[i].route = *route;
		}
	}
}

bool link_has_output(const struct link *link)
{
	return link->first != link->built || !list_empty(&link->waiters);
}

/* Connections leave a device that takes nothing, and what they had queued must not keep us busy. */
static void link_clear_jam(struct link *link, uint64_t now_ns)
{
	if (!link->stalled) {
		link->jammed_ns = 0;
	} else if (link->jammed_ns == 0) {
		link->jammed_ns = now_ns;
	} else if (now_ns - link->jammed_ns > JAMMED_NS) {
		link->built = link->first;
		link->tapped_count = 0;
	}
}

/* A device that makes system calls sends packets some time after they were stamped. */
void link_time_transmit(struct link *link, uint64_t stamp_ns, uint32_t bulk_count)
{
	const uint64_t elapsed_ns = clock_now_ns(link->clock) - stamp_ns;

	/* What a full device left with us has also waited for as long as our thread was away. */
	if (unlikely(link->left_ns != 0) && stamp_ns - link->left_ns > AWAY_NS)
		link_note_stall(link, (struct tx_stall){ link->left_ns - AWAY_NS, link->left_ns,
							 stamp_ns - link->left_ns });
	if (link->twin != NULL)
		link_clear_jam(link, stamp_ns);
	link->left_ns = link->first != link->built ? stamp_ns : 0;
	link->has_sent = false;
	link_note_stall(link, (struct tx_stall){ stamp_ns, stamp_ns, elapsed_ns });
	/* One stall of the CPU must not shrink many slices. */
	if (bulk_count > 0)
		link->bulk_packet_ns =
			(3 * link->bulk_packet_ns + min_u64(elapsed_ns / bulk_count, SLICE_NS)) / 4;
}

uint32_t link_bulk_budget(const struct link *link, const void *sender, const struct path *path,
			  uint64_t now_ns)
{
	if (link->bulk_packet_ns == 0 || link->lone_sender == sender ||
	    now_ns >= link->lone_ns + SLICE_MEMORY_NS)
		return UINT32_MAX;

	const uint64_t slice_ns = link->driver->takes_long_bursts ? LONG_SLICE_NS : SLICE_NS;
	const uint32_t slice = (uint32_t)min_u64(
		max_u64(slice_ns / link->bulk_packet_ns, SLICE_MIN_PACKETS), link->burst_count);

	/* More would only queue at a slow receiver, in front of the next small message. */
	return path->in_flight_packets <= slice + path->rtt.min_ns / link->bulk_packet_ns ? slice
											  : 0;
}

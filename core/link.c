/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/link.h"

#include <isa-l/crc.h>

static_assert(DRIVER_MIN_DATAGRAM_BYTES == WIRE_MIN_DATAGRAM_BYTES, "the layers agree");

void link_init(struct link *link, struct driver *driver, struct clock *clock, struct tap *tap)
{
	link->driver = driver;
	link->clock = clock;
	link->tap = tap;
	link->trailer_bytes = link_trailer_bytes(driver);
}

static void link_give_back(struct link *link, struct datagram *dgrams, uint32_t count)
{
	for (uint32_t done = 0; done < count; done += DRIVER_BURST)
		link->driver->ops->tx_free(link->driver, dgrams + done,
					   min_u32(count - done, DRIVER_BURST));
}

void link_close(struct link *link)
{
	link_give_back(link, &link->batch[link->first], link->lent - link->first);
	link_give_back(link, link->loop, link->loop_count);
	link->driver->ops->close(link->driver);
}

uint32_t link_crc(const uint8_t *data, size_t len)
{
	return ~crc32_iscsi((unsigned char *)data, (int)len, ~0u);
}

/* Frames in hand and empty buffers make one burst together, so a burst is never split. */
OUT_OF_LINE uint8_t *link_refill(struct link *link)
{
	if (link->built - link->first == DRIVER_BURST)
		link_flush(link);

	const uint32_t pending = link->built - link->first;

	memmove(link->batch, &link->batch[link->first], pending * sizeof(*link->batch));
	link->first = 0;
	link->built = pending;
	link->lent = pending;
	if (pending < DRIVER_BURST)
		link->lent += link->driver->ops->tx_alloc(link->driver, &link->batch[pending],
							  DRIVER_BURST - pending);
	link->stalled = link->lent == pending;
	return link->stalled ? NULL : link->batch[pending].data;
}

/* A claimed frame must overtake none that is queued, and neither CRC nor tap may read it back. */
OUT_OF_LINE uint8_t *link_claim(struct link *link, struct route *route)
{
	link_flush(link);
	if (link_pending(link) || link->trailer_bytes != 0 || tap_is_open(link->tap))
		return NULL;
	return link->driver->ops->tx_claim(link->driver, route);
}

OUT_OF_LINE void link_loop_back(struct link *link)
{
	struct datagram *dgram = &link->batch[--link->built];

	dgram->ecn = ECN_NONE;
	link->loop[link->loop_count++] = *dgram;
	*dgram = link->batch[--link->lent];
}

unsigned int link_take_loop(struct link *link, struct datagram *dgrams)
{
	const uint32_t count = min_u32(link->loop_count, DRIVER_BURST);

	memcpy(dgrams, link->loop, count * sizeof(*dgrams));
	link->loop_count -= count;
	memmove(link->loop, link->loop + count, link->loop_count * sizeof(*dgrams));
	return count;
}

static struct route *link_spare_route(struct link *link)
{
	return &link->spare_routes[link->next_spare++ % (2 * DRIVER_BURST)];
}

void link_send_to(struct link *link, const struct net_addr *to, size_t len)
{
	if (link_is_own(link, to)) {
		if (!link_loop_full(link)) {
			link_send(link, NULL, len);
			link_loop_back(link);
		}
		return;
	}

	struct route *route = link_spare_route(link);

	*route = (struct route){ .addr = *to };
	link->driver->ops->route_init(link->driver, route);
	link_send(link, route, len);
}

void link_forget_route(struct link *link, const struct route *route)
{
	for (uint32_t i = link->first; i < link->built; i++) {
		if (link->batch[i].route == route) {
			link->batch[i].route = link_spare_route(link);
			*link->batch[i].route = *route;
		}
	}
}

OUT_OF_LINE void link_tap_received(struct link *link, const struct datagram *dgrams,
				   unsigned int count)
{
	struct tap_record record = { .at_ns = clock_now_ns(link->clock), .to = link->driver->addr };

	for (const struct datagram *dgram = dgrams; dgram < dgrams + count; dgram++) {
		link->driver->ops->rx_source(link->driver, dgram, &record.from);
		record.len_bytes = dgram->len_bytes;
		record.ecn = dgram->ecn;
		tap_write(link->tap, &record, dgram->data);
	}
}

OUT_OF_LINE void link_tap_pending(struct link *link)
{
	struct tap_record record = { .at_ns = clock_now_ns(link->clock),
				     .from = link->driver->addr,
				     .ecn = ECN_CAPABLE };

	for (uint32_t i = link->first + link->tapped_count; i < link->built; i++) {
		record.to = link->batch[i].route->addr;
		record.len_bytes = link->batch[i].len_bytes;
		tap_write(link->tap, &record, link->batch[i].data);
	}
}

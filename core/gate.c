/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/gate.h"

#include <isa-l/crc.h>

static_assert(DRIVER_MIN_DATAGRAM_BYTES == WIRE_MIN_DATAGRAM_BYTES, "the layers agree");

void gate_init(struct gate *gate, struct driver *driver, struct clock *clock, struct tap *tap)
{
	gate->driver = driver;
	gate->clock = clock;
	gate->tap = tap;
	gate->trailer_bytes = gate_trailer_bytes(driver);
}

static void gate_give_back(struct gate *gate, struct datagram *dgrams, uint32_t count)
{
	for (uint32_t done = 0; done < count; done += DRIVER_BURST)
		gate->driver->ops->tx_free(gate->driver, dgrams + done,
					   min_u32(count - done, DRIVER_BURST));
}

void gate_close(struct gate *gate)
{
	gate_give_back(gate, &gate->batch[gate->first], gate->lent - gate->first);
	gate_give_back(gate, gate->loop, gate->loop_count);
	gate->driver->ops->close(gate->driver);
}

uint32_t gate_crc(const uint8_t *data, size_t len)
{
	return ~crc32_iscsi((unsigned char *)data, (int)len, ~0u);
}

/* Frames in hand and empty buffers make one burst together, so a burst is never split. */
OUT_OF_LINE uint8_t *gate_refill(struct gate *gate)
{
	if (gate->built - gate->first == DRIVER_BURST)
		gate_flush(gate);

	const uint32_t pending = gate->built - gate->first;

	memmove(gate->batch, &gate->batch[gate->first], pending * sizeof(*gate->batch));
	gate->first = 0;
	gate->built = pending;
	gate->lent = pending;
	if (pending < DRIVER_BURST)
		gate->lent += gate->driver->ops->tx_alloc(gate->driver, &gate->batch[pending],
							  DRIVER_BURST - pending);
	gate->stalled = gate->lent == pending;
	return gate->stalled ? NULL : gate->batch[pending].data;
}

/* A claimed frame must overtake none that is queued, and neither CRC nor tap may read it back. */
OUT_OF_LINE uint8_t *gate_claim(struct gate *gate, struct route *route)
{
	gate_flush(gate);
	if (gate_pending(gate) || gate->trailer_bytes != 0 || tap_is_open(gate->tap))
		return NULL;
	return gate->driver->ops->tx_claim(gate->driver, route);
}

OUT_OF_LINE void gate_loop_back(struct gate *gate)
{
	struct datagram *dgram = &gate->batch[--gate->built];

	dgram->ecn = ECN_NONE;
	gate->loop[gate->loop_count++] = *dgram;
	*dgram = gate->batch[--gate->lent];
}

unsigned int gate_take_loop(struct gate *gate, struct datagram *dgrams)
{
	const uint32_t count = min_u32(gate->loop_count, DRIVER_BURST);

	memcpy(dgrams, gate->loop, count * sizeof(*dgrams));
	gate->loop_count -= count;
	memmove(gate->loop, gate->loop + count, gate->loop_count * sizeof(*dgrams));
	return count;
}

static struct route *gate_spare_route(struct gate *gate)
{
	return &gate->spare_routes[gate->next_spare++ % (2 * DRIVER_BURST)];
}

void gate_send_to(struct gate *gate, const struct net_addr *to, size_t len)
{
	if (gate_is_own(gate, to)) {
		if (!gate_loop_full(gate)) {
			gate_send(gate, NULL, len);
			gate_loop_back(gate);
		}
		return;
	}

	struct route *route = gate_spare_route(gate);

	*route = (struct route){ .addr = *to };
	gate->driver->ops->route_init(gate->driver, route);
	gate_send(gate, route, len);
}

void gate_forget_route(struct gate *gate, const struct route *route)
{
	for (uint32_t i = gate->first; i < gate->built; i++) {
		if (gate->batch[i].route == route) {
			gate->batch[i].route = gate_spare_route(gate);
			*gate->batch[i].route = *route;
		}
	}
}

OUT_OF_LINE void gate_tap_received(struct gate *gate, const struct datagram *dgrams,
				   unsigned int count)
{
	struct tap_record record = { .at_ns = clock_now_ns(gate->clock), .to = gate->driver->addr };

	for (const struct datagram *dgram = dgrams; dgram < dgrams + count; dgram++) {
		gate->driver->ops->rx_source(gate->driver, dgram, &record.from);
		record.len_bytes = dgram->len_bytes;
		record.ecn = dgram->ecn;
		tap_write(gate->tap, &record, dgram->data);
	}
}

OUT_OF_LINE void gate_tap_pending(struct gate *gate)
{
	struct tap_record record = { .at_ns = clock_now_ns(gate->clock),
				     .from = gate->driver->addr,
				     .ecn = ECN_CAPABLE };

	for (uint32_t i = gate->first + gate->tapped_count; i < gate->built; i++) {
		record.to = gate->batch[i].route->addr;
		record.len_bytes = gate->batch[i].len_bytes;
		tap_write(gate->tap, &record, gate->batch[i].data);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's side of a driver: gathers frames into bursts, and seals and checks their CRC. */
#ifndef SLUICE_CORE_GATE_H
#define SLUICE_CORE_GATE_H

#include "drivers/clock.h"
#include "drivers/driver.h"
#include "drivers/tap.h"
#include "proto/wire.h"

#define GATE_LOOP_SLOTS 64

/* Smaller frames gain more from leaving in bursts than from saving a copy. */
#define GATE_CLAIM_BYTES 1024

struct gate {
	struct driver *driver;
	struct tap *tap;
	struct clock *clock;
	uint32_t trailer_bytes;

	/* From `first` to `built` wait for the driver; from there to `lent` are empty. */
	uint32_t first;
	uint32_t built;
	uint32_t lent;
	bool stalled;	       /* the driver took less than we offered, or lent us nothing */
	bool has_sent;	       /* since somebody last cleared this */
	uint32_t tapped_count; /* of the waiting frames, those that the tap has seen */
	uint32_t loop_count;
	uint64_t stall_count;
	struct datagram batch[DRIVER_BURST];

	/* Frames to our own address never reach the driver. */
	struct datagram loop[GATE_LOOP_SLOTS];

	/* Routes of frames that have no peer. A slot is reused only after its frame has left. */
	uint32_t next_spare;
	struct route spare_routes[2 * DRIVER_BURST];
};

/* Links made of memory need no checksum. */
static inline uint32_t gate_trailer_bytes(const struct driver *driver)
{
	return driver->memory_link ? 0 : WIRE_CRC_BYTES;
}

void gate_init(struct gate *gate, struct driver *driver, struct clock *clock, struct tap *tap);

/* Close the driver. Frames that it has not taken are lost. */
void gate_close(struct gate *gate);

uint8_t *gate_refill(struct gate *gate);

/* Where to build the next frame, or null if the driver is full. Commits to nothing. */
static inline uint8_t *gate_buffer(struct gate *gate)
{
	if (unlikely(gate->built == gate->lent))
		return gate_refill(gate);
	return gate->batch[gate->built].data;
}

uint32_t gate_crc(const uint8_t *data, size_t len);

/* Queue the @len bytes at gate_buffer(). @route must last until they leave, or be forgotten. */
static inline void gate_send(struct gate *gate, struct route *route, size_t len)
{
	struct datagram *dgram = &gate->batch[gate->built++];

	if (gate->trailer_bytes != 0)
		store32(dgram->data + len, gate_crc(dgram->data, len));
	dgram->route = route;
	dgram->len_bytes = (uint16_t)(len + gate->trailer_bytes);
}

static inline bool gate_is_own(const struct gate *gate, const struct net_addr *addr)
{
	return memcmp(addr, &gate->driver->addr, sizeof(*addr)) == 0;
}

static inline bool gate_loop_full(const struct gate *gate)
{
	return gate->loop_count == GATE_LOOP_SLOTS;
}

/* Turn the frame just queued back to ourselves. The loop is not full. */
void gate_loop_back(struct gate *gate);

/* Move up to a burst of such frames to @dgrams. They go to the driver's tx_free() afterwards. */
unsigned int gate_take_loop(struct gate *gate, struct datagram *dgrams);

/* Queue a frame for an address that is no peer. */
void gate_send_to(struct gate *gate, const struct net_addr *to, size_t len);

/* @route is about to go away: give its queued frames a copy. */
void gate_forget_route(struct gate *gate, const struct route *route);

static inline bool gate_pending(const struct gate *gate)
{
	return gate->first != gate->built;
}

/* Show the tap a burst that was received, or the frames that wait to leave. */
void gate_tap_received(struct gate *gate, const struct datagram *dgrams, unsigned int count);
void gate_tap_pending(struct gate *gate);

/* Offer the driver what is queued, once. */
static inline void gate_flush(struct gate *gate)
{
	if (!gate_pending(gate))
		return;
	if (unlikely(tap_is_open(gate->tap)))
		gate_tap_pending(gate);
	gate->first += gate->driver->ops->tx_burst(gate->driver, &gate->batch[gate->first],
						   gate->built - gate->first);
	gate->has_sent = true;
	gate->tapped_count = gate->built - gate->first;
	gate->stalled = gate_pending(gate);
	gate->stall_count += gate->stalled;
}

/* Whether a frame with about @len bytes of data is better built in the link's own memory. */
static inline bool gate_should_claim(const struct gate *gate, uint64_t len)
{
	return len >= GATE_CLAIM_BYTES && gate->driver->ops->tx_claim != NULL;
}

/* Where to build that frame, never to read it; or null, and gate_buffer() has to serve. */
uint8_t *gate_claim(struct gate *gate, struct route *route);

/* Send the @len bytes at gate_claim() now. */
static inline void gate_commit(struct gate *gate, size_t len)
{
	gate->driver->ops->tx_commit(gate->driver, (uint16_t)len);
	gate->has_sent = true;
}

#endif

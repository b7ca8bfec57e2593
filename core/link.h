/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's side of a driver: gathers frames into bursts, and seals and checks their CRC. */
#ifndef SLUICE_CORE_LINK_H
#define SLUICE_CORE_LINK_H

#include "drivers/clock.h"
#include "drivers/driver.h"
#include "drivers/tap.h"
#include "proto/wire.h"

#define LINK_LOOP_SLOTS 64

/* Smaller frames gain more from leaving in bursts than from saving a copy. */
#define LINK_CLAIM_BYTES 1024

struct link {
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
	struct datagram loop[LINK_LOOP_SLOTS];

	/* Routes of frames that have no peer. A slot is reused only after its frame has left. */
	uint32_t next_spare;
	struct route spare_routes[2 * DRIVER_BURST];
};

/* Links made of memory need no checksum. */
static inline uint32_t link_trailer_bytes(const struct driver *driver)
{
	return driver->memory_link ? 0 : WIRE_CRC_BYTES;
}

void link_init(struct link *link, struct driver *driver, struct clock *clock, struct tap *tap);

/* Close the driver. Frames that it has not taken are lost. */
void link_close(struct link *link);

uint8_t *link_refill(struct link *link);

/* Where to build the next frame, or null if the driver is full. Commits to nothing. */
static inline uint8_t *link_buffer(struct link *link)
{
	if (unlikely(link->built == link->lent))
		return link_refill(link);
	return link->batch[link->built].data;
}

uint32_t link_crc(const uint8_t *data, size_t len);

/* Queue the @len bytes at link_buffer(). @route must last until they leave, or be forgotten. */
static inline void link_send(struct link *link, struct route *route, size_t len)
{
	struct datagram *dgram = &link->batch[link->built++];

	if (link->trailer_bytes != 0)
		store32(dgram->data + len, link_crc(dgram->data, len));
	dgram->route = route;
	dgram->len_bytes = (uint16_t)(len + link->trailer_bytes);
}

static inline bool link_is_own(const struct link *link, const struct net_addr *addr)
{
	return memcmp(addr, &link->driver->addr, sizeof(*addr)) == 0;
}

static inline bool link_loop_full(const struct link *link)
{
	return link->loop_count == LINK_LOOP_SLOTS;
}

/* Turn the frame just queued back to ourselves. The loop is not full. */
void link_loop_back(struct link *link);

/* Move up to a burst of such frames to @dgrams. They go to the driver's tx_free() afterwards. */
unsigned int link_take_loop(struct link *link, struct datagram *dgrams);

/* Queue a frame for an address that is no peer. */
void link_send_to(struct link *link, const struct net_addr *to, size_t len);

/* @route is about to go away: give its queued frames a copy. */
void link_forget_route(struct link *link, const struct route *route);

static inline bool link_pending(const struct link *link)
{
	return link->first != link->built;
}

/* Show the tap a burst that was received, or the frames that wait to leave. */
void link_tap_received(struct link *link, const struct datagram *dgrams, unsigned int count);
void link_tap_pending(struct link *link);

/* Offer the driver what is queued, once. */
static inline void link_flush(struct link *link)
{
	if (!link_pending(link))
		return;
	if (unlikely(tap_is_open(link->tap)))
		link_tap_pending(link);
	link->first += link->driver->ops->tx_burst(link->driver, &link->batch[link->first],
						   link->built - link->first);
	link->has_sent = true;
	link->tapped_count = link->built - link->first;
	link->stalled = link_pending(link);
	link->stall_count += link->stalled;
}

/* Whether a frame with about @len bytes of data is better built in the link's own memory. */
static inline bool link_should_claim(const struct link *link, uint64_t len)
{
	return len >= LINK_CLAIM_BYTES && link->driver->ops->tx_claim != NULL;
}

/* Where to build that frame, never to read it; or null, and link_buffer() has to serve. */
uint8_t *link_claim(struct link *link, struct route *route);

/* Send the @len bytes at link_claim() now. */
static inline void link_commit(struct link *link, size_t len)
{
	link->driver->ops->tx_commit(link->driver, (uint16_t)len);
	link->has_sent = true;
}

#endif

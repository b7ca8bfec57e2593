/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One device, as the engine uses it. A link gathers packets into bursts, keeps the line of those
 * who wait for room, and measures how long packets wait in this host.
 */
#ifndef SLUICE_CORE_LINK_H
#define SLUICE_CORE_LINK_H

#include "drivers/clock.h"
#include "drivers/driver.h"
#include "drivers/tap.h"
#include "proto/path/path.h"

#define LINK_SPARE_ROUTES 64

static_assert(LINK_SPARE_ROUTES > DRIVER_LONG_BURST, "every queued packet can have one");

struct link {
	struct driver *driver;
	struct link *next; /* of the endpoint's */
	struct link *twin; /* the one that can stand in for it, or null */
	struct tap *tap;   /* or null */
	struct clock *clock;
	struct path_link params;
	uint64_t features;   /* that handshakes offer here, beside the engine's */
	struct list waiters; /* tasks that found it full, in turn */

	/* From `first` to `built` wait for the driver; from there to `lent` are empty. */
	uint32_t first;
	uint32_t built;
	uint32_t lent;
	uint32_t burst_count;  /* the most that are in hand together */
	bool stalled;	       /* the driver took less than we offered, or lent us nothing */
	bool has_sent;	       /* since link_time_transmit() */
	uint32_t tapped_count; /* of the waiting packets, those that the tap has seen */
	uint64_t stall_count;
	uint64_t jammed_ns; /* since when the driver has taken nothing, if it has a twin; or zero */
	uint64_t left_ns;   /* the stamp of the latest transmit, if it left some waiting; or zero */
	uint64_t maintain_ns; /* when the driver's housekeeping is due */

	uint64_t rest_ns;	/* a poll need not ask the driver for packets before then */
	uint64_t looked_ns;	/* just before we last asked the driver for packets */
	uint64_t heard_ns;	/* when it last had any */
	uint32_t waiting_count; /* packets still to come, that rx_wait_ns is true of */
	uint32_t rx_wait_ns;	/* the most that those waited, for a driver that cannot tell */

	const void
		*lone_sender; /* of the latest message that was sent inline; only ever compared */
	uint64_t lone_ns;
	uint64_t bulk_packet_ns; /* what one has lately taken, or zero if that is not timed */

	struct datagram batch[DRIVER_LONG_BURST];

	/* Routes of packets that have no peer. A slot is reused only after its packet has left. */
	uint32_t next_spare;
	struct route spare_routes[LINK_SPARE_ROUTES];
};

/* Whether its peers must prove a key. */
static inline bool link_has_keys(const struct link *link)
{
	return link->features & FEATURE_KEYS;
}

void link_init(struct link *link, struct driver *driver, struct clock *clock);

/* Let connections move between @a and @b, and so take no packet that is too large for either. */
void link_pair(struct link *a, struct link *b);

/* Do this before the driver closes. Packets that it has not taken are lost. */
void link_free_buffers(struct link *link);

/* A link and two addresses: how a packet came, and so how to answer it. */
struct tuple {
	struct link *link;
	struct net_addr remote;
	struct net_addr local; /* in a packet that we send, zero leaves it to the driver */
};

/* ---- Receiving ---- */

/* Fill in up to DRIVER_BURST datagrams, which last until the next call. */
unsigned int link_receive(struct link *link, struct datagram *dgrams);

/* How @dgram, which is one of those, came. */
struct tuple link_tuple(struct link *link, const struct datagram *dgram);

/*
 * That call was made between @before_ns and @after_ns, and gave @count. If we slept before it, an
 * arrival would have woken us up to @listening_ns.
 */
void link_time_receive(struct link *link, unsigned int count, uint64_t before_ns, uint64_t after_ns,
		       uint64_t listening_ns);

/* It gave nothing, while the endpoint was last busy at @active_ns. Maybe set `rest_ns`. */
void link_rest(struct link *link, uint64_t active_ns);

/* ---- Sending ---- */

/* Make @route lead along @tuple, from its usual port or a @spare_port. */
void tuple_route(const struct tuple *tuple, uint8_t spare_port, struct route *route);

/* Whether any packet can be written in the link's own memory. */
bool link_can_claim(const struct link *link);

/* Whether a packet with about @len bytes of data is better written there. */
bool link_prefers_in_place(const struct link *link, uint64_t len);

/*
 * Where to write the next packet, or null if the link is full. Commits to nothing. What is
 * @in_place may never be read, and may be null though a buffer of the usual kind is not.
 */
uint8_t *link_buffer(struct link *link, struct route *route, bool in_place);

/* Queue the @len bytes there; in place, they leave now. @route must last, or be forgotten. */
void link_queue(struct link *link, struct route *route, size_t len, bool in_place);

/* Whether the next packets may leave their data where it is, until the next link_flush(). */
bool link_gathers(const struct link *link);

/* The packet that is about to be queued has a @gap for the bytes at @source. */
void link_gather(struct link *link, struct gap gap, const uint8_t *source);

/* Call after a run of packets in place on one route, whose receiver may be asleep. */
void link_notify(struct link *link);

/* The same for one packet that is about to be queued, and that is on no peer's route. */
struct route *tuple_spare_route(const struct tuple *tuple, uint8_t spare_port);

/* @route is about to go away: give its queued packets a copy. */
void link_forget_route(struct link *link, const struct route *route);

/* Offer the driver what is queued, once. */
void link_flush(struct link *link);

/* Whether anything is queued, or waits to be. */
bool link_has_output(const struct link *link);

/* Packets that were stamped at @stamp_ns have been flushed, @bulk_count of them bulk data. */
void link_time_transmit(struct link *link, uint64_t stamp_ns, uint32_t bulk_count);

/* The most packets of bulk data that @sender should send on @path in this poll. */
uint32_t link_bulk_budget(const struct link *link, const void *sender, const struct path *path,
			  uint64_t now_ns);

#endif

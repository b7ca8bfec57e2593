/* SPDX-License-Identifier: BSD-3-Clause */
/* What the connections of one endpoint share: memory, pools, timers, and lists of work to do. */
#ifndef SLUICE_PROTO_ENGINE_H
#define SLUICE_PROTO_ENGINE_H

#include "proto/base/slab.h"
#include "proto/base/table.h"
#include "proto/base/timers.h"
#include "proto/ops/dispatch.h"
#include "proto/ops/regions.h"
#include "proto/stream/credit_pool.h"
#include "proto/stream/unexp_budget.h"

/* Each peer's own credit, both ways: some sends, and the bytes of one largest eager message. */
#define FLOOR_SENDS  16
#define FLOOR_BYTES  (WIRE_EAGER_BYTES + 4 * ENTRY_ALIGN)
#define CREDIT_FLOOR ((struct credit){ FLOOR_SENDS, FLOOR_BYTES })

static_assert(FLOOR_BYTES >= WIRE_MAX_BODY_BYTES, "the floor covers any one operation");

/* How many peers' worth the shared budgets hold, so that a few stalled peers cannot empty them. */
#define PEER_SHARES 4

/* Past this many flights in all, a connection that has some sends no more bulk data. */
#define SHARED_SENT_PACKETS 65536

struct engine_config {
	uint32_t conn_count;
	uint32_t datagram_bytes; /* the device's largest */
	uint32_t trailer_bytes;	 /* the checksum, where there is one */
	uint32_t jitter_ns;
	uint32_t rx_slots;
	struct credit pool;
	struct credit receive_cap;
	struct credit backlog;
	uint64_t max_message_bytes;
	uint64_t bulk_bytes;
	uint64_t peer_timeout_ns;
	uint32_t max_unmatched;
	uint32_t unmatched_bytes;
	uint32_t max_regions;
};

struct engine {
	uint64_t now_ns;    /* of the latest poll */
	uint64_t polled_ns; /* a clock that runs only while the endpoint is being polled */

	/* The most that a frame may lately have waited in this host, outside the network. */
	uint64_t rx_wait_ns;
	uint64_t tx_wait_ns;
	/* Two different senders have lately said that they are squeezed. */
	uint64_t incast_until_ns;
	const struct conn *last_cwnd_low;
	uint16_t signals; /* for the header of every frame; the matcher sets them */

	/* An ack that is put off until the application has had its chance to reply. */
	struct unread_ack {
		struct conn *conn; /* null if there is none */
		uint64_t acks;	   /* as in struct header_words */
		uint64_t at_ns;
	} unread_ack;

	struct event_queue events;
	struct list ready;	 /* connections with a frame to send now */
	struct list ack_pending; /* with an ack that can wait for the application's reply */
	struct list review;	 /* with something waiting on credit or on acks */
	struct list deferred;	 /* reviewed, but for what must wait while promises stand */
	struct list bulk_ready;	 /* with resends or bulk data, which are rationed in each poll */
	struct list unused;	 /* ended, and referred to no more */
	struct list granting;	 /* waiting for bulk space, first come first served */
	struct timers timers;

	struct slab parcels;
	struct slab flights;
	struct slab rx_descs;
	struct slab completions;
	struct slab bulk;
	bool promises_stand; /* this is a probe or the progress thread: credit may not fall */
	uint32_t serial;     /* tells the successive uses of a block apart */

	struct credit_pool tx_pool;
	struct credit_pool rx_pool;
	struct credit backlog_used;
	uint64_t bulk_used_bytes;
	size_t bundled_count;	  /* frames that share the flight of another */
	uint32_t live_count;	  /* connections that have not ended */
	uint32_t lingering_count; /* ended ones that are still telling their peers */
	uint64_t failed_count;
	uint64_t cut_count; /* connections that ended with something unacknowledged */

	struct engine_config config;

	/* Tagged messages and remote memory. */
	const struct matcher_ops *matcher;
	struct slab conn_ext;
	struct slab offers;
	struct slab reasms;
	struct slab replies;
	struct table ungranted; /* offers */
	struct unexp_budget offered;
	struct regions regions;
};

/* The flights that there would be if every bundle were split. */
static inline size_t engine_flights(const struct engine *engine)
{
	return engine->flights.blocks + engine->bundled_count;
}

/* The most credit that can be out at once, either way. */
static inline size_t engine_most_sends(const struct engine_config *config)
{
	return config->pool.sends + (size_t)config->conn_count * FLOOR_SENDS;
}

static inline size_t engine_most_bytes(const struct engine_config *config)
{
	return config->pool.bytes + (size_t)config->conn_count * FLOOR_BYTES;
}

/* The address space that engine_init() needs. Only what is used is ever touched. */
size_t engine_span(const struct engine_config *config);

/* @memory is zeroed, and aligned to a cache line. */
void engine_init(struct engine *engine, const struct engine_config *config,
		 const struct matcher_ops *matcher, void *memory);

/* Make the memory fit to be unmapped. */
void engine_destroy(struct engine *engine);

#define SERIAL_BITS 24

/* Never zero. */
static inline uint32_t engine_next_serial(struct engine *engine)
{
	engine->serial = (engine->serial + 2) & ((1u << SERIAL_BITS) - 1);
	return engine->serial | 1;
}

#endif

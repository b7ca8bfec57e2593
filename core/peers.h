/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of peers, found by handle, by the tag of a frame, or by address. */
#ifndef SLUICE_CORE_PEERS_H
#define SLUICE_CORE_PEERS_H

#include "core/counters.h"
#include "drivers/driver.h"
#include "proto/conn.h"

enum peer_key {
	PEER_BY_ADDR,
	PEER_BY_CID_OUT, /* which a reset echoes */
	PEER_KEYS,
};

struct peer {
	alignas(CACHE_LINE_BYTES) sluice_peer_t handle; /* zero once the application is done */
	void *user;
	struct conn conn;
	struct route route; /* where frames go: `addr`, or the sibling that it handed us to */
	bool local;	    /* it is this endpoint */
	bool redirected;    /* an answer to our HELLO has settled where it goes */
	bool in_use;
	bool reported; /* the application has had its last event */
	uint32_t generation;
	uint32_t published_period;
	struct net_addr addr;
	/* Hash chains; the first also links the free slots. */
	struct peer *next[PEER_KEYS];
	struct peer **previous[PEER_KEYS];
};

struct peer_bucket {
	struct peer *first[PEER_KEYS];
	/* Cookies up to this stamp are older than a connection here, and may be replays. */
	uint64_t barrier;
};

struct peers {
	struct peer *slots;
	uint32_t index_mask;
	uint32_t used_count; /* slots that have ever been used */
	/*
	 * The same, or zero if calls must take a lock: that keeps the test for it off the fast
	 * path.
	 */
	uint32_t unguarded_count;
	bool guarded;
	uint32_t slot_count;
	uint32_t taken_count;
	struct peer *free;
	struct peer_bucket *buckets; /* index_mask + 1 of them */
	struct secret secret;
};

static inline struct peer *conn_peer(struct conn *conn)
{
	return container_of(conn, struct peer, conn);
}

size_t peers_span(uint32_t slot_count);
void peers_init(struct peers *peers, uint32_t slot_count, void *memory);

/* A slot for @addr with a new handle, or null. */
struct peer *peers_take(struct peers *peers, const struct net_addr *addr);
void peers_give_back(struct peers *peers, struct peer *peer);

/* A new connection identifier, from whose low bits peers_by_index() finds @peer. */
uint64_t peers_draw_id(struct peers *peers, const struct peer *peer);

/* The handshake is done, so the peer's outgoing tag is known. */
void peers_establish(struct peers *peers, struct peer *peer);

uint64_t peers_hash_addr(const struct peers *peers, const struct net_addr *addr);
uint64_t peers_barrier(const struct peers *peers, const struct net_addr *addr);

/* Void the cookies that @addr has been given so far. */
void peers_raise_barrier(struct peers *peers, const struct net_addr *addr);

/* The newest peer at @addr. No older one is still connected. */
struct peer *peers_by_addr(struct peers *peers, const struct net_addr *addr);
struct peer *peers_by_cid_out(struct peers *peers, uint64_t tag);

static inline uint32_t peers_index(const struct peers *peers, const struct peer *peer)
{
	return (uint32_t)(peer - peers->slots);
}

/* The slot that a handle, an identifier or a tag points to, or null. The caller checks the rest. */
static inline struct peer *peers_by_index(const struct peers *peers, uint64_t value)
{
	const uint32_t index = (uint32_t)value & peers->index_mask;

	return likely(index < peers->used_count) ? &peers->slots[index] : NULL;
}

static inline struct peer *peers_by_handle(const struct peers *peers, sluice_peer_t handle)
{
	struct peer *peer = peers_by_index(peers, handle);

	return likely(peer != NULL && peer->handle == handle && handle != 0) ? peer : NULL;
}

static inline struct peer *peers_by_handle_unguarded(const struct peers *peers,
						     sluice_peer_t handle)
{
	const uint32_t index = (uint32_t)handle;

	if (unlikely(index >= peers->unguarded_count || handle == 0))
		return NULL;
	return likely(peers->slots[index].handle == handle) ? &peers->slots[index] : NULL;
}

/* Why peers_by_handle() found nothing: -EPIPE or -EBADF. */
int peers_handle_error(const struct peers *peers, sluice_peer_t handle);

#endif

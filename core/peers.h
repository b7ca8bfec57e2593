/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of peers, found by handle, by the connection ID of a packet, or by address. */
#ifndef SLUICE_CORE_PEERS_H
#define SLUICE_CORE_PEERS_H

#include <errno.h>

#include "core/routing.h"
#include "core/service/state.h"
#include "proto/conn.h"

struct peer {
	alignas(CACHE_LINE_BYTES) struct conn conn;
	struct link *link;
	struct route route; /* where packets go: `addr`, its other link, or a sibling of it */
	struct net_addr addr;
	bool redirected : 1; /* an answer to our HELLO has settled where it goes */
	bool in_use : 1;
	bool reported : 1;     /* the application has had its last event */
	bool unresolved : 1;   /* its name has given it no address */
	bool has_routing : 1;  /* the one in its struct peer_cold has been set up */
	bool has_services : 1; /* the same */
	bool redials : 1;      /* its handle outlives it: SLUICE_RECONNECT */
	bool is_displaced : 1;
	bool fails_fast : 1;
	bool port_may_close : 1; /* it has said so, or is too old to say */
	bool is_refused : 1;	 /* on its present route, and its timer is to act on that */
	bool ended_by_refusal : 1;
	bool is_high : 1; /* its priority, once it is open */
	uint8_t lane;
	uint8_t turns; /* that it has had in lines, if it is high */
	uint16_t published_period;
	uint16_t member_port; /* to which a group has handed us, or zero */
	uint32_t local_hash;  /* of the address by which it knows us; zero until it has answered */
	uint32_t generation;
	struct table_node by_addr; /* whose ring also links the free slots */
	struct table_node by_cid;  /* the outgoing one, which a reset echoes */
	struct list calls;	   /* ours, oldest first; it is set up with the services */
};

/* What most peers never touch, and so take no memory for. */
struct peer_cold {
	struct private_data private_data;
	char why_unreachable[64];
	uint64_t knock_ns;   /* on the polled clock: its latest, or that of the slot's last peer */
	uint64_t refused_ns; /* the same, of its host's refusals of our packets */
	struct routing routing;
	struct peer_services services;
	struct list displaced; /* while its peer has a handle that points to another slot */
};

struct peers {
	struct peer *slots;
	uint32_t index_mask;
	uint32_t used_count; /* slots that have ever been used */
	/* The same, or zero if calls must take a lock. That keeps the test off the fast path. */
	uint32_t unguarded_count;
	bool guarded;
	uint32_t slot_count;
	uint32_t taken_count;
	struct list free;
	struct list displaced;
	struct peer_cold *cold;
	struct table table;
	uint64_t *barriers; /* by address and lane */
	struct secret secret;
};

/* The cache lines of a peer from the field @first to the field @last. */
#define PEER_LINE(field)	(offsetof(struct peer, field) / CACHE_LINE_BYTES)
#define PEER_LINES(first, last) (PEER_LINE(last) - PEER_LINE(first) + 1)

/* The usual message uses only three runs of them. */
#define HOT_STREAM_LINES PEER_LINES(conn.stream.rx.loan, conn.stream.tx.loan)
#define HOT_PATH_LINES	 PEER_LINES(conn.path.congestion.resume_ns, conn.path.acks.repeats)
#define HOT_TASK_LINES	 PEER_LINES(conn.task.scheduler, route.cache)

static_assert(HOT_STREAM_LINES + HOT_PATH_LINES + HOT_TASK_LINES <= 13,
	      "a new field is cold, or fits");

__attribute__((always_inline)) static inline void peer_prefetch(const struct peer *peer)
{
	prefetch_lines(&peer->conn.stream.rx.loan, HOT_STREAM_LINES);
	prefetch_lines(&peer->conn.path.congestion.resume_ns, HOT_PATH_LINES);
	prefetch_lines(&peer->conn.task.scheduler, HOT_TASK_LINES);
}

static inline struct peer *stream_peer(struct stream *stream)
{
	return container_of(stream, struct peer, conn.stream);
}

static inline struct peer *task_peer(struct task *task)
{
	return container_of(task, struct peer, conn.task);
}

static inline void peer_set_redials(struct peer *peer, bool redials)
{
	peer->redials = redials;
	conn_keep_place(&peer->conn, redials);
}

/* Whether it has a connection, is making one, or is about to. */
static inline bool peer_stands(const struct peer *peer)
{
	return peer->conn.state != CONN_ENDED || peer->redials;
}

static inline bool send_is_promised(const struct peer *peer, struct credit cost)
{
	return likely(credit_covers(tx_credit_left(&peer->conn.stream.tx), cost));
}

static inline bool send_is_covered(struct peer *peer, struct credit cost)
{
	return send_is_promised(peer, cost) || tx_credit_request(&peer->conn.stream.tx, cost);
}

static inline int send_refuse(struct peer *peer)
{
	peer->conn.stream.traffic->refusals++;
	return -EAGAIN;
}

/* Whether a packet of @peer's may come by @link. */
static inline bool peer_is_on(const struct peer *peer, const struct link *link)
{
	return likely(peer->link == link) || peer->link == link->twin;
}

static inline struct tuple peer_tuple(const struct peer *peer)
{
	return (struct tuple){ peer->link, peer->route.addr, peer->route.from };
}

/* Send its packets along @tuple from now on. Those that are queued keep their route. */
void peer_route(struct peer *peer, const struct tuple *tuple, uint8_t spare_port);

/* Before a turn to transmit, its path and its route each learn what the other knows. */
static inline void peer_update_route(struct peer *peer, bool sends_inline)
{
	struct conn *conn = &peer->conn;

	path_set_route(&conn->path, peer->route.datagram_bytes);
	if (!conn->path.congestion.fixed)
		peer->route.without_ecn =
			conn->handshake_due != 0 ||
			!path_uses_ecn(&conn->path, sends_inline || conn_has_chunks(conn));
}

/* The receiver can write the link's own memory, so no CRC and no cipher may work there. */
static inline bool peer_prefers_in_place(const struct peer *peer, uint64_t len)
{
	return link_prefers_in_place(peer->link, len) && peer->conn.path.protection == PROTECT_NONE;
}

/* The caller has set the secret's key. */
void peers_init(struct peers *peers, struct arena *arena, uint32_t slot_count);

static inline bool peers_are_full(const struct peers *peers)
{
	return peers->taken_count == peers->slot_count;
}

/*
 * A slot for a @lane of @addr. The table must not be full. If *@handle is zero it gets a new one,
 * and otherwise it takes over that one, which no slot may have.
 */
struct peer *peers_take(struct peers *peers, const struct net_addr *addr, uint8_t lane,
			uint64_t *handle);
void peers_move(struct peers *peers, struct peer *peer, const struct net_addr *addr);
void peers_give_back(struct peers *peers, struct peer *peer);

/* A new connection identifier, never zero, from whose low bits peers_by_index() finds @peer. */
uint64_t peers_draw_id(struct peers *peers, const struct peer *peer);

/* The handshake is done, so the peer's outgoing connection ID is known. */
void peers_establish(struct peers *peers, struct peer *peer);

/* Peers are found by address and lane together. So are the cookies that let them in. */
uint64_t peers_hash_addr(const struct peers *peers, const struct net_addr *addr, uint8_t lane);

/* What `local_hash` holds for our address @local. */
uint32_t peers_hash_local(const struct peers *peers, const struct net_addr *local);

/* Cookies for @addr up to this stamp are older than a connection from there, and may be replays. */
uint64_t *peers_barrier(const struct peers *peers, const struct net_addr *addr, uint8_t lane);

/* Void the cookies that @addr has been given so far. */
void peers_raise_barrier(struct peers *peers, const struct net_addr *addr, uint8_t lane);

/* The newest peer at @addr. There may be one for each of our addresses, and for each identity. */
struct peer *peers_by_addr(struct peers *peers, const struct net_addr *addr, uint8_t lane);
/* The one before @peer at its address, or null. */
struct peer *peers_older(const struct peer *peer);
/* The peer, ended or not, to which we gave the identifier @id. */
struct peer *peers_by_id(const struct peers *peers, uint64_t id);
struct peer *peers_by_cid_out(struct peers *peers, uint64_t cid);

static inline uint32_t peers_index(const struct peers *peers, const struct peer *peer)
{
	return (uint32_t)(peer - peers->slots);
}

static inline struct peer_cold *peers_cold(const struct peers *peers, const struct peer *peer)
{
	return &peers->cold[peers_index(peers, peer)];
}

static inline struct peer *peers_by_cold(const struct peers *peers, const struct peer_cold *cold)
{
	return &peers->slots[cold - peers->cold];
}

/* The slot that a handle or any kind of ID points to, or null. The caller checks the rest. */
static inline struct peer *peers_by_index(const struct peers *peers, uint64_t value)
{
	const uint32_t index = (uint32_t)value & peers->index_mask;

	return likely(index < peers->used_count) ? &peers->slots[index] : NULL;
}

static inline struct peer *peers_by_cid_in(const struct peers *peers, uint64_t cid)
{
	struct peer *peer = peers_by_index(peers, cid);

	return likely(peer != NULL && peer->conn.path.cid_in == cid && cid != 0) ? peer : NULL;
}

/* The peer of @handle, if it is among the first @count slots. */
static inline struct peer *peers_find(const struct peers *peers, uint64_t handle, uint32_t count)
{
	const uint32_t index = (uint32_t)handle;

	if (unlikely(index >= count || handle == 0))
		return NULL;
	return likely(peers->slots[index].conn.stream.handle == handle) ? &peers->slots[index]
									: NULL;
}

/* The peer of @handle, if that is in another slot than the handle says. */
struct peer *peers_find_displaced(const struct peers *peers, uint64_t handle);

static inline struct peer *peers_by_handle(const struct peers *peers, uint64_t handle)
{
	struct peer *peer = peers_find(peers, handle, peers->used_count);

	return likely(peer != NULL) ? peer : peers_find_displaced(peers, handle);
}

static inline struct peer *peers_by_handle_unguarded(const struct peers *peers, uint64_t handle)
{
	return peers_find(peers, handle, peers->unguarded_count);
}

/* Whether a @handle that names no peer once did. */
bool peers_had_handle(const struct peers *peers, uint64_t handle);

#endif

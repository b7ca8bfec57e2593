/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives that wait for a message. Those of one class (a mask, and one peer or any) are hashed, so
 * a message costs one look-up for each class in use, however many wait. Most messages match the
 * oldest receive, so the newest ones wait in a plain line, and are hashed only once one passes
 * them.
 */
#ifndef SLUICE_PROTO_OPS_POSTED_H
#define SLUICE_PROTO_OPS_POSTED_H

#include "proto/stream/desc.h"

#define MASK_CLASSES 8
#define IN_LINE	     (MASK_CLASSES + 1)

#define MATCH_ANY_PEER UINT64_MAX

/* What a receive or a probe asks for. */
struct match_key {
	uint64_t peer; /* the handle of a stream, or MATCH_ANY_PEER */
	uint64_t tag;
	uint64_t ignore;
};

static inline bool match_key_matches(const struct match_key *key, uint64_t peer, uint64_t tag)
{
	return ((key->tag ^ tag) & ~key->ignore) == 0 &&
	       (key->peer == MATCH_ANY_PEER || key->peer == peer);
}

struct posted_recv {
	struct rndv_recv recv;	/* whose link, until a match, is among those for the same peer */
	struct table_node node; /* or, by its ring's link, in the line or the overflow */
	struct match_key key;	/* once matched, the message's peer and tag */
	uint64_t imm;
	void *context;
	uint64_t order;
	uint16_t iov_bytes;
	uint8_t mask_class; /* MASK_CLASSES in the overflow, or IN_LINE */
	alignas(CACHE_LINE_BYTES) struct iovec iov[];
};

struct posted_queue {
	struct slab slab;
	struct table table;
	struct list line; /* those that are not hashed yet, which are newer than all that are */
	uint32_t line_count;
	uint32_t hashed_count; /* with the overflow */
	uint64_t next_order;
	uint64_t steps;
	uint32_t max_count;
	uint32_t class_count; /* none above this is in use */
	struct mask_class {
		uint64_t ignore;
		uint32_t count;
		bool any_peer;
	} classes[MASK_CLASSES];
	struct list overflow; /* those of further classes, oldest first */
	struct list any_peer;
};

void posted_queue_init(struct posted_queue *queue, struct arena *arena, uint32_t max_count,
		       uint64_t seed);

static inline bool posted_queue_full(const struct posted_queue *queue)
{
	return queue->slab.blocks == queue->max_count;
}

/* A receive into @iov, which holds @room_bytes, and waits for nothing yet. Null without memory. */
struct posted_recv *posted_recv_make(struct posted_queue *queue, const struct iovec *iov,
				     size_t iov_count, uint64_t room_bytes, void *context);
void posted_recv_free(struct posted_queue *queue, struct posted_recv *posted);

/* Let it wait for posted->key, as the last on @list. */
void posted_queue_add(struct posted_queue *queue, struct posted_recv *posted, struct list *list);
void posted_queue_remove(struct posted_queue *queue, struct posted_recv *posted);

/* The oldest that a message from @peer with @tag matches, or null. */
struct posted_recv *posted_queue_find(struct posted_queue *queue, uint64_t peer, uint64_t tag);

#endif

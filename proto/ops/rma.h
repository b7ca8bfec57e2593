/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Puts and gets. Each draws one reply from its target: the data, or a result. A reply needs no
 * credit. It keeps the send that its request spent, until it is acknowledged and reported. At its
 * initiator, a request keeps its place in the send queue until the reply has come.
 */
#ifndef SLUICE_PROTO_OPS_RMA_H
#define SLUICE_PROTO_OPS_RMA_H

#include "proto/stream/stream.h"

enum region_right {
	REGION_READ = 1 << 0,
	REGION_WRITE = 1 << 1,
};

/*
 * Memory that peers may reach. Every touch looks its key up again, so nothing else refers to a
 * region, and a key dies at once whatever is under way.
 */
struct region {
	uint64_t key; /* random, but for the index in its low bits */
	uint8_t *base;
	uint64_t len_bytes;
	uint64_t peer;	 /* the handle of the one stream that may reach it, or zero for all */
	uint32_t rights; /* none in a free slot */
	union {
		void *context;
		struct region *next_free;
	};
};

struct regions {
	struct region *slots;
	struct region *free;
	uint32_t index_mask;
	uint32_t used_count; /* slots that have ever been used */
	uint32_t slot_count;
	uint64_t refusals;
};

void regions_init(struct regions *regions, struct arena *arena, uint32_t slot_count);

/* Add a copy of @region. Returns its key, made from @random, or zero if there is no room. */
uint64_t regions_add(struct regions *regions, struct region region, uint64_t random);

/* False if there is no such key. */
bool regions_remove(struct regions *regions, uint64_t key);

/* The region of @op_hdr, if it gives @peer @right to all of @len_bytes from its offset. */
const struct region *regions_reach(const struct regions *regions, uint64_t peer,
				   const struct op_hdr *op_hdr, uint64_t len_bytes,
				   enum region_right right);

struct rma {
	struct stream_target target;
	struct regions regions;
	struct slab replies;
};

struct rma_reply {
	struct event event;
	void *context; /* the region's */
	uint8_t refs;
	bool refused;
	bool guessed; /* its key named no region */
	/* It has the request's number, opcode and op header, and in its payload one iovec. */
	struct tx_desc desc;
};

/* Serve the puts and gets that @streams receive. */
void rma_init(struct rma *rma, struct streams *streams, struct arena *arena, uint32_t max_regions);

/* Take in a RESULT, or a chunk of what a get asked for. */
enum verdict rma_on_reply(struct stream *stream, const struct chunk *chunk);

/* The application has had its event. */
void rma_reply_unref(struct rma_reply *reply);

/* Give back the credit that @stream spent on guessing keys if it is time, or else set a timer. */
void rma_expire(struct stream *stream);

/* Whether @account has guessed so many keys that it is to have no new connection for now. */
bool rma_bars_account(const struct account *account, uint64_t now_ns);

#endif

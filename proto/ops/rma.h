/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Puts, gets and atomics. Each draws one reply from its target: the data, or a result. A reply
 * needs no credit. It keeps the send that its request spent, until it is acknowledged and reported.
 * At its initiator, a request keeps its place in the send queue until the reply has come.
 */
#ifndef SLUICE_PROTO_OPS_RMA_H
#define SLUICE_PROTO_OPS_RMA_H

#include "proto/ops/regions.h"
#include "proto/stream/stream.h"

struct rma {
	struct stream_target target;
	struct regions regions;
	struct slab replies;
};

struct rma_reply {
	struct event event;
	void *context;			/* the region's */
	uint64_t region;		/* and its serial */
	uint8_t word[sizeof(uint64_t)]; /* what an atomic or a short get found */
	uint8_t rights;			/* that its request needs */
	uint8_t refs;
	bool refused;
	bool guessed; /* its key named no region */
	/* It has the request's number, opcode and op header, and in its payload one iovec. */
	struct tx_desc desc;
};

/* Serve the requests that @streams receive. @seed is secret. */
void rma_init(struct rma *rma, struct streams *streams, struct arena *arena, uint32_t max_regions,
	      uint64_t seed);

/* Take in a RESULT, or a chunk of what a get or an atomic asked for. */
enum verdict rma_on_reply(struct stream *stream, const struct chunk *chunk);

/* The application has had its event. */
void rma_reply_unref(struct rma_reply *reply);

/* Give back the credit that @stream spent on guessing keys if it is time, or else set a timer. */
void rma_expire(struct stream *stream);

/* Whether @account has guessed so many keys that it is to have no new connection for now. */
bool rma_bars_account(const struct account *account, uint64_t now_ns);

#endif

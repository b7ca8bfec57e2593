/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that were accepted and are not yet acknowledged, as a queue of parcels. */
#ifndef SLUICE_PROTO_STREAM_SENDQ_H
#define SLUICE_PROTO_STREAM_SENDQ_H

#include "proto/stream/tx_desc.h"

struct sendq {
	struct tx_desc *pack; /* the last parcel, while small messages may still join it */
	/* The longest that its body may get, under its own form; zero under the other. */
	uint16_t pack_bytes[OP_TAGGED + 1];
	uint32_t next_seq;
	struct tx_desc *unsent; /* the first that has not left whole, or been announced */
	struct tx_desc_queue parcels;
	struct tx_desc_queue streaming; /* granted, or replies; not yet all sent */
	struct tx_desc_queue announced; /* waiting for a grant */
	uint32_t reservation_count;
};

void sendq_init(struct sendq *sendq, uint32_t first_number);

static inline bool sendq_empty(const struct sendq *sendq)
{
	return STAILQ_EMPTY(&sendq->parcels);
}

/* Give @parcel its place in the order. */
void sendq_append(struct conn *conn, struct tx_desc *parcel);

/* Whether an entry of @stride would share its frame with others. */
bool sendq_packs(const struct conn *conn, uint32_t stride, uint32_t flags);

/* Take in a message, whose cost the tx_credit covers. */
void sendq_accept(struct conn *conn, const struct message *message);

/* The same for one buffer with no completion. */
void sendq_inject(struct conn *conn, const void *data, uint32_t len, uint64_t imm, uint32_t flags);

/* The same again, if it can join the last parcel. */
bool sendq_try_pack(struct conn *conn, const void *data, uint32_t len, uint64_t imm);

/*
 * The same for a short message that is to have a frame to itself. Such messages are kept in
 * strings, so that a burst of them is accepted, sent and acknowledged almost as one.
 */
void sendq_string(struct conn *conn, const void *data, uint32_t len, uint64_t imm);

/* The same again, if it can join the last string. */
bool sendq_try_string(struct conn *conn, const void *data, uint32_t len, uint64_t imm);

/* A piece of @parcel that starts where the last one ended, or its announcement, has left. */
void sendq_on_departure(struct conn *conn, struct tx_desc *parcel, uint32_t len_bytes);

/* Complete and free, in order, the parcels that are wholly acknowledged. */
void sendq_retire(struct conn *conn);

/* Fail all that is left. */
void sendq_end(struct conn *conn);

struct tx_desc *tx_desc_alloc(struct conn *conn, enum tx_desc_kind kind, size_t payload_bytes);
void tx_desc_free(struct conn *conn, struct tx_desc *parcel);

struct completion *completion_alloc(struct conn *conn, const struct message *message);

/* The application has had @completion. */
void completion_free(struct completion *completion);

/* ---- reservation.c ---- */

/* Set aside room for @len bytes, whose cost the tx_credit covers. */
struct tx_desc *sendq_reserve(struct conn *conn, uint32_t len);
void sendq_commit(struct tx_desc *reservation, uint32_t len, uint64_t imm, uint32_t flags);
void sendq_abandon(struct tx_desc *reservation);

/* ---- streams.c ---- */

void sendq_on_grant(struct conn *conn, uint32_t seq);

/* Queue the data of @parcel. Short streams go ahead of long ones. */
void sendq_stream(struct conn *conn, struct tx_desc *parcel);

/* The last of the first stream has left. */
void sendq_end_stream(struct conn *conn, struct tx_desc *parcel);

#endif

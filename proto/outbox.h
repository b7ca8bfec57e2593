/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that were accepted and are not yet acknowledged, as a queue of parcels. */
#ifndef SLUICE_PROTO_OUTBOX_H
#define SLUICE_PROTO_OUTBOX_H

#include "proto/parcel.h"

struct outbox {
	struct parcel *pack; /* the last parcel, while small messages may still join it */
	/* The longest that its body may get, under its own form; zero under the other. */
	uint16_t pack_bytes[FORM_TAGGED + 1];
	uint32_t next_seq;
	struct parcel *unsent; /* the first that has not left whole, or been announced */
	struct parcel_queue parcels;
	struct parcel_queue streaming; /* granted, or replies; not yet all sent */
	struct parcel_queue announced; /* waiting for a grant */
	uint32_t reservation_count;
};

void outbox_init(struct outbox *outbox, uint32_t first_number);

static inline bool outbox_empty(const struct outbox *outbox)
{
	return STAILQ_EMPTY(&outbox->parcels);
}

/* Give @parcel its place in the order. */
void outbox_append(struct conn *conn, struct parcel *parcel);

/* Whether an entry of @stride would share its frame with others. */
bool outbox_packs(const struct conn *conn, uint32_t stride, uint32_t flags);

/* Take in a message, whose cost the allowance covers. */
void outbox_accept(struct conn *conn, const struct message *message);

/* The same for one buffer with no completion. */
void outbox_inject(struct conn *conn, const void *data, uint32_t len, uint64_t imm, uint32_t flags);

/* The same again, if it can join the last parcel. */
bool outbox_try_pack(struct conn *conn, const void *data, uint32_t len, uint64_t imm);

/*
 * The same for a short message that is to have a frame to itself. Such messages are kept in
 * strings, so that a burst of them is accepted, sent and acknowledged almost as one.
 */
void outbox_string(struct conn *conn, const void *data, uint32_t len, uint64_t imm);

/* The same again, if it can join the last string. */
bool outbox_try_string(struct conn *conn, const void *data, uint32_t len, uint64_t imm);

/* A piece of @parcel that starts where the last one ended, or its announcement, has left. */
void outbox_on_departure(struct conn *conn, struct parcel *parcel, uint32_t len_bytes);

/* Complete and free, in order, the parcels that are wholly acknowledged. */
void outbox_retire(struct conn *conn);

/* Fail all that is left. */
void outbox_end(struct conn *conn);

struct parcel *parcel_alloc(struct conn *conn, enum parcel_kind kind, size_t payload_bytes);
void parcel_free(struct conn *conn, struct parcel *parcel);

struct receipt *receipt_alloc(struct conn *conn, const struct message *message);

/* The application has had @receipt. */
void receipt_free(struct receipt *receipt);

/* ---- reservation.c ---- */

/* Set aside room for @len bytes, whose cost the allowance covers. */
struct parcel *outbox_reserve(struct conn *conn, uint32_t len);
void outbox_commit(struct parcel *reservation, uint32_t len, uint64_t imm, uint32_t flags);
void outbox_abandon(struct parcel *reservation);

/* ---- streams.c ---- */

void outbox_on_grant(struct conn *conn, uint32_t seq);

/* Queue the data of @parcel. Short streams go ahead of long ones. */
void outbox_stream(struct conn *conn, struct parcel *parcel);

/* The last of the first stream has left. */
void outbox_end_stream(struct conn *conn, struct parcel *parcel);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A parcel is the unit of order: some whole small messages, or one large one. It has a sequence
 * number, and frames carry pieces of it, cut to fit the path. This is the sender's side of one.
 */
#ifndef SLUICE_PROTO_PARCEL_H
#define SLUICE_PROTO_PARCEL_H

#include <sys/queue.h>
#include <sys/uio.h>

#include "proto/wire.h"

#define MESSAGE_MAX_IOV 32

struct conn;

/* An entry in the endpoint's queue of things to tell the application. */
struct notice {
	STAILQ_ENTRY(notice) link;
	struct conn *conn;
	enum notice_kind {
		NOTICE_ARRIVAL,
		NOTICE_RECEIPT,
		NOTICE_OPENED,
		NOTICE_ENDED,
		NOTICE_CREDITS,
	} kind;
};

STAILQ_HEAD(notice_queue, notice);

/* The completion of one send. It waits on its parcel, then in the endpoint's queue. */
struct receipt {
	struct notice notice;
	void *context;
	uint64_t len_bytes;
	int status;
	bool from_backlog; /* which account its one send is charged to */
};

enum message_flag {
	MESSAGE_QUEUE = 1 << 1,
	MESSAGE_COMPLETION = 1 << 2,
	MESSAGE_NO_PACK = 1 << 3,
};

/* A message on its way in from the application. */
struct message {
	const struct iovec *iov;
	uint64_t len_bytes;
	uint64_t imm;
	void *context;
	uint32_t iov_count;
	uint32_t flags;
};

enum parcel_kind {
	PARCEL_COPIED,	 /* the payload holds the body */
	PARCEL_BORROWED, /* the payload holds the gather list of one eager message */
	PARCEL_BULK,	 /* the payload holds the gather list of one announced message */
	PARCEL_RESERVED, /* the application is writing the payload */
	PARCEL_WAITING,	 /* in the backlog; holds the data, or the gather list if it borrows */
	PARCEL_PARKED,	 /* a reservation committed behind the backlog */
};

#define PARCEL_HEADER_BYTES (2 * CACHE_LINE_BYTES)

/* Where a lone message's data goes in the payload, with room before it for its entry's lead. */
#define PARCEL_DATA_OFFSET (ENTRY_BODY_OFFSET + ENTRY_MAX_LEAD)

struct parcel {
	STAILQ_ENTRY(parcel) link;
	uint64_t total_bytes; /* the body, or the message if it is bulk or not yet accepted */
	uint64_t cut_bytes;   /* how much has left at least once */
	uint64_t acked_bytes; /* an announcement counts as one more */
	struct notice_queue receipts;
	uint32_t seq;
	uint16_t payload_bytes;
	uint16_t body_offset;
	uint8_t kind;
	uint8_t count;
	uint8_t iov_count;
	uint8_t flags;
	uint32_t serial; /* not zero while it is an open reservation */

	STAILQ_ENTRY(parcel) stream_link; /* bulk: waiting for its grant, then for the window */
	uint64_t imm;
	void *context;
	struct conn *conn;
};

STAILQ_HEAD(parcel_queue, parcel);

static_assert(offsetof(struct parcel, stream_link) == CACHE_LINE_BYTES, "one line is hot");
static_assert(sizeof(struct parcel) <= PARCEL_HEADER_BYTES, "the payload follows");

static inline uint8_t *parcel_payload(struct parcel *parcel)
{
	return (uint8_t *)parcel + PARCEL_HEADER_BYTES;
}

static inline struct iovec *parcel_iov(struct parcel *parcel)
{
	return (struct iovec *)(void *)parcel_payload(parcel);
}

/* What a message of @len_bytes takes from the credit. */
static inline struct credit message_cost(uint64_t len_bytes, bool has_imm)
{
	if (len_bytes > WIRE_EAGER_BYTES)
		return WIRE_ANNOUNCE_COST;
	return (struct credit){ 1, entry_stride((uint32_t)len_bytes, has_imm) };
}

static inline struct credit parcel_cost(const struct parcel *parcel)
{
	if (parcel->kind == PARCEL_BULK)
		return WIRE_ANNOUNCE_COST;
	return wire_parcel_cost(parcel->count, (uint32_t)parcel->total_bytes);
}

static inline bool parcel_acked(const struct parcel *parcel)
{
	return parcel->acked_bytes == parcel->total_bytes + (parcel->kind == PARCEL_BULK);
}

/* Copy @len bytes to @to, from @offset bytes into a gather list that has that many. */
void iov_gather(uint8_t *to, const struct iovec *iov, uint64_t offset, size_t len);

static inline void message_read(const struct message *message, uint8_t *to)
{
	if (message->iov_count == 1)
		copy_bytes(to, message->iov->iov_base, message->len_bytes);
	else
		iov_gather(to, message->iov, 0, message->len_bytes);
}

void parcel_gather(struct parcel *parcel, uint8_t *to, uint64_t offset, size_t len);

/* Copy a piece of the parcel's body, or of its bulk message, to @to. */
static inline void parcel_read(struct parcel *parcel, uint8_t *to, uint64_t offset, size_t len)
{
	if (parcel->kind == PARCEL_COPIED)
		copy_bytes(to, parcel_payload(parcel) + parcel->body_offset + offset, len);
	else
		parcel_gather(parcel, to, offset, len);
}

#endif

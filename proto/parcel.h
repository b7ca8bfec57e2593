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

#define MESSAGE_MAX_IOV	      32
#define MESSAGE_MAX_IOV_BYTES (MESSAGE_MAX_IOV * sizeof(struct iovec))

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
		NOTICE_RECEIVED, /* in a struct pull; it may have no connection */
		NOTICE_ACCESS,	 /* in a struct reply */
	} kind;
};

STAILQ_HEAD(notice_queue, notice);

/* What pays for a receipt until the application has it. */
enum account {
	ACCOUNT_ALLOWANCE,
	ACCOUNT_BACKLOG,
	ACCOUNT_OFFER,
};

/* The completion of one send, put or get. It waits on its parcel, then in the endpoint's queue. */
struct receipt {
	struct notice notice;
	void *context;
	uint64_t len_bytes;
	int status;
	uint8_t form;
	uint8_t account;
};

enum message_flag {
	MESSAGE_COMPLETION = 1 << 2,
	MESSAGE_NO_PACK = 1 << 3,
};

/* A message on its way in from the application. */
struct message {
	const struct iovec *iov;
	uint64_t len_bytes;
	uint64_t imm;
	void *context;
	uint16_t iov_count;
	uint8_t form;
	uint32_t flags;
	const struct label *label; /* unless it is plain */
};

enum parcel_kind {
	PARCEL_COPIED, /* the payload holds the body */
	PARCEL_STRING, /* several, numbered in a row: bodies of one short entry each, of one size */
	PARCEL_BORROWED, /* the payload holds the gather list of one eager message */
	PARCEL_RESERVED, /* the application is writing the payload */
	PARCEL_WAITING,	 /* in the backlog; holds the data, or the gather list if it borrows */
	PARCEL_PARKED,	 /* a reservation committed behind the backlog */
	/* The rest send their data apart from the order, from a gather list in the payload. */
	PARCEL_BULK,  /* announced: a large message or put, or a get, which has no data */
	PARCEL_OFFER, /* announced: see struct offer */
	PARCEL_REPLY, /* never in the order: see struct reply */
};

#define STRING_ENTRIES	 32
#define STRING_MAX_BYTES (STRING_ENTRIES * (ENTRY_MAX_LEAD + SHORT_COPY_BYTES))

#define PARCEL_HEADER_BYTES (2 * CACHE_LINE_BYTES)

/* Where a lone message's data goes in the payload, with room before it for its entry's lead. */
#define PARCEL_DATA_OFFSET (ENTRY_BODY_OFFSET + ENTRY_MAX_LEAD)

struct parcel {
	STAILQ_ENTRY(parcel) link;
	uint64_t total_bytes; /* the body, or the message if it is bulk or not yet accepted */
	uint64_t cut_bytes;   /* how much has left at least once */
	uint64_t acked_bytes; /* starts below zero if it awaits more: see parcel_await() */
	struct notice_queue receipts;
	uint32_t seq;
	uint16_t payload_bytes;
	uint16_t body_offset;
	uint8_t kind;
	uint8_t count;
	uint8_t form;
	bool answered; /* if it is a put or a get */
	union {
		uint32_t serial;      /* not zero while it is an open reservation */
		uint32_t entry_bytes; /* in a string */
	};

	STAILQ_ENTRY(parcel) stream_link; /* bulk: waiting for its grant, then for the window */
	uint64_t imm;
	union {
		void *context;		/* in the backlog */
		struct conn *conn;	/* reserved */
		uint64_t message_bytes; /* announced, or a reply */
	};
	struct label label;
	uint8_t iov_count;
	uint8_t flags;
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

static inline bool parcel_streams(const struct parcel *parcel)
{
	return parcel->kind >= PARCEL_BULK;
}

static inline void parcel_init(struct parcel *parcel, enum parcel_kind kind, size_t payload_bytes)
{
	parcel->total_bytes = 0;
	parcel->cut_bytes = 0;
	parcel->acked_bytes = 0;
	STAILQ_INIT(&parcel->receipts);
	parcel->payload_bytes = (uint16_t)payload_bytes;
	parcel->body_offset = ENTRY_BODY_OFFSET;
	parcel->kind = (uint8_t)kind;
	parcel->count = 0;
	parcel->form = FORM_PLAIN;
	parcel->answered = false;
}

/* Copy all but the data of the one @message that @parcel is to hold. */
void parcel_describe(struct parcel *parcel, const struct message *message);

/* An announcement, or an answer, counts as one more byte to be acknowledged. */
static inline void parcel_await(struct parcel *parcel, uint32_t count)
{
	parcel->acked_bytes -= count;
}

static inline bool parcel_acked(const struct parcel *parcel)
{
	return parcel->acked_bytes == parcel->total_bytes;
}

/* What a plain message of @len_bytes takes from the credit. */
static inline struct credit message_cost(uint64_t len_bytes, bool has_imm)
{
	return wire_message_cost(FORM_PLAIN, len_bytes, has_imm);
}

static inline struct credit message_price(const struct message *message)
{
	return wire_message_cost(message->form, message->len_bytes, message->imm != 0);
}

static inline struct credit string_cost(const struct parcel *string, uint32_t count)
{
	return (struct credit){ count, count * wire_parcel_cost(1, string->entry_bytes).bytes };
}

static inline struct credit parcel_cost(const struct parcel *parcel)
{
	if (parcel->kind == PARCEL_STRING)
		return string_cost(parcel, parcel->count);
	if (unlikely(parcel_streams(parcel)))
		return wire_message_cost(parcel->form, parcel->message_bytes, parcel->imm != 0);
	return wire_parcel_cost(parcel->count, (uint32_t)parcel->total_bytes);
}

static inline void receipt_init(struct receipt *receipt, struct conn *conn,
				const struct message *message)
{
	*receipt = (struct receipt){
		.notice = { .conn = conn, .kind = NOTICE_RECEIPT },
		.context = message->context,
		.len_bytes = message->len_bytes,
		.form = message->form,
	};
}

/* Copy @len bytes to @to, from @offset bytes into a gather list that has that many. */
void iov_gather(uint8_t *to, const struct iovec *iov, uint64_t offset, size_t len);

/* The reverse. */
void iov_scatter(const struct iovec *iov, uint64_t offset, const uint8_t *from, size_t len);

/* The length of the entry of an eager @message. */
static inline uint32_t message_entry_bytes(const struct message *message)
{
	return label_bytes(message->form) + (uint32_t)message->len_bytes;
}

static inline void message_read(const struct message *message, uint8_t *to)
{
	if (message->iov_count == 1)
		copy_bytes(to, message->iov->iov_base, message->len_bytes);
	else
		iov_gather(to, message->iov, 0, message->len_bytes);
}

/* Write all of its entry but the lead. */
static inline void message_put(const struct message *message, uint8_t *to)
{
	message_read(message, label_put(to, message->form, message->label));
}

void parcel_gather(struct parcel *parcel, uint8_t *to, uint64_t offset, size_t len);

/* Copy a piece of the parcel's body, or of its bulk message, to @to. */
static inline void parcel_read(struct parcel *parcel, uint8_t *to, uint64_t offset, size_t len)
{
	if (parcel->kind == PARCEL_COPIED || parcel->kind == PARCEL_STRING)
		copy_bytes(to, parcel_payload(parcel) + parcel->body_offset + offset, len);
	else
		parcel_gather(parcel, to, offset, len);
}

#endif

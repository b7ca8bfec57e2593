/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A parcel is the unit of order: some whole small messages, or one large one. It has a sequence
 * number, and frames carry pieces of it, cut to fit the path. This is the sender's side of one.
 */
#ifndef SLUICE_PROTO_STREAM_TX_DESC_H
#define SLUICE_PROTO_STREAM_TX_DESC_H

#include <sys/queue.h>
#include <sys/uio.h>

#include "proto/wire.h"

#define MESSAGE_MAX_IOV	      32
#define MESSAGE_MAX_IOV_BYTES (MESSAGE_MAX_IOV * sizeof(struct iovec))

struct conn;

/* An entry in the endpoint's queue of things to tell the application. */
struct event {
	STAILQ_ENTRY(event) link;
	struct conn *conn;
	enum event_kind {
		EVENT_RX_DESC,
		EVENT_COMPLETION,
		EVENT_OPENED,
		EVENT_ENDED,
		EVENT_CREDITS,
		EVENT_RECEIVED, /* in a struct pull; it may have no connection */
		EVENT_ACCESS,	/* in a struct reply */
	} kind;
};

STAILQ_HEAD(event_queue, event);

/* What pays for a completion until the application has it. */
enum account {
	ACCOUNT_TX_CREDIT,
	ACCOUNT_BACKLOG,
	ACCOUNT_OFFER,
};

/* The completion of one send, put or get. It waits on its parcel, then in the endpoint's queue. */
struct completion {
	struct event notice;
	void *context;
	uint64_t len_bytes;
	int status;
	uint8_t opcode;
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
	uint8_t opcode;
	uint32_t flags;
	const struct op_hdr *op_hdr; /* unless it is plain */
};

enum tx_desc_kind {
	DESC_COPIED,   /* the payload holds the body */
	DESC_RUN,      /* several, numbered in a row: bodies of one short entry each, of one size */
	DESC_BORROWED, /* the payload holds the gather list of one eager message */
	DESC_RESERVED, /* the application is writing the payload */
	DESC_WAITING,  /* in the backlog; holds the data, or the gather list if it borrows */
	DESC_PARKED,   /* a reservation committed behind the backlog */
	/* The rest send their data apart from the order, from a gather list in the payload. */
	DESC_RNDV,	  /* announced: a large message or put, or a get, which has no data */
	DESC_RNDV_TAGGED, /* announced: see struct offer */
	DESC_REPLY,	  /* never in the order: see struct reply */
};

#define STRING_ENTRIES	 32
#define STRING_MAX_BYTES (STRING_ENTRIES * (ENTRY_MAX_LEAD + SHORT_COPY_BYTES))

#define TX_DESC_HEADER_BYTES (2 * CACHE_LINE_BYTES)

/* Where a lone message's data goes in the payload, with room before it for its entry's lead. */
#define TX_DESC_DATA_OFFSET (ENTRY_BODY_OFFSET + ENTRY_MAX_LEAD)

struct tx_desc {
	STAILQ_ENTRY(tx_desc) link;
	uint64_t total_bytes; /* the body, or the message if it is bulk or not yet accepted */
	uint64_t cut_bytes;   /* how much has left at least once */
	uint64_t acked_bytes; /* starts below zero if it awaits more: see tx_desc_await() */
	struct event_queue completions;
	uint32_t seq;
	uint16_t payload_bytes;
	uint16_t body_offset;
	uint8_t kind;
	uint8_t count;
	uint8_t opcode;
	bool answered; /* if it is a put or a get */
	union {
		uint32_t serial;      /* not zero while it is an open reservation */
		uint32_t entry_bytes; /* in a string */
	};

	STAILQ_ENTRY(tx_desc) stream_link; /* bulk: waiting for its grant, then for the window */
	uint64_t imm;
	union {
		void *context;		/* in the backlog */
		struct conn *conn;	/* reserved */
		uint64_t message_bytes; /* announced, or a reply */
	};
	struct op_hdr op_hdr;
	uint8_t iov_count;
	uint8_t flags;
};

STAILQ_HEAD(tx_desc_queue, tx_desc);

static_assert(offsetof(struct tx_desc, stream_link) == CACHE_LINE_BYTES, "one line is hot");
static_assert(sizeof(struct tx_desc) <= TX_DESC_HEADER_BYTES, "the payload follows");

static inline uint8_t *tx_desc_payload(struct tx_desc *parcel)
{
	return (uint8_t *)parcel + TX_DESC_HEADER_BYTES;
}

static inline struct iovec *tx_desc_iov(struct tx_desc *parcel)
{
	return (struct iovec *)(void *)tx_desc_payload(parcel);
}

static inline bool tx_desc_is_rndv(const struct tx_desc *parcel)
{
	return parcel->kind >= DESC_RNDV;
}

static inline void tx_desc_init(struct tx_desc *parcel, enum tx_desc_kind kind,
				size_t payload_bytes)
{
	parcel->total_bytes = 0;
	parcel->cut_bytes = 0;
	parcel->acked_bytes = 0;
	STAILQ_INIT(&parcel->completions);
	parcel->payload_bytes = (uint16_t)payload_bytes;
	parcel->body_offset = ENTRY_BODY_OFFSET;
	parcel->kind = (uint8_t)kind;
	parcel->count = 0;
	parcel->opcode = OP_PLAIN;
	parcel->answered = false;
}

/* Copy all but the data of the one @message that @parcel is to hold. */
void tx_desc_describe(struct tx_desc *parcel, const struct message *message);

/* An announcement, or an answer, counts as one more byte to be acknowledged. */
static inline void tx_desc_await(struct tx_desc *parcel, uint32_t count)
{
	parcel->acked_bytes -= count;
}

static inline bool tx_desc_acked(const struct tx_desc *parcel)
{
	return parcel->acked_bytes == parcel->total_bytes;
}

/* What a plain message of @len_bytes takes from the credit. */
static inline struct credit message_cost(uint64_t len_bytes, bool has_imm)
{
	return wire_message_cost(OP_PLAIN, len_bytes, has_imm);
}

static inline struct credit message_price(const struct message *message)
{
	return wire_message_cost(message->opcode, message->len_bytes, message->imm != 0);
}

static inline struct credit string_cost(const struct tx_desc *string, uint32_t count)
{
	return (struct credit){ count, count * wire_parcel_cost(1, string->entry_bytes).bytes };
}

static inline struct credit tx_desc_cost(const struct tx_desc *parcel)
{
	if (parcel->kind == DESC_RUN)
		return string_cost(parcel, parcel->count);
	if (unlikely(tx_desc_is_rndv(parcel)))
		return wire_message_cost(parcel->opcode, parcel->message_bytes, parcel->imm != 0);
	return wire_parcel_cost(parcel->count, (uint32_t)parcel->total_bytes);
}

static inline void completion_init(struct completion *completion, struct conn *conn,
				   const struct message *message)
{
	*completion = (struct completion){
		.notice = { .conn = conn, .kind = EVENT_COMPLETION },
		.context = message->context,
		.len_bytes = message->len_bytes,
		.opcode = message->opcode,
	};
}

/* Copy @len bytes to @to, from @offset bytes into a gather list that has that many. */
void iov_gather(uint8_t *to, const struct iovec *iov, uint64_t offset, size_t len);

/* The reverse. */
void iov_scatter(const struct iovec *iov, uint64_t offset, const uint8_t *from, size_t len);

/* The length of the entry of an eager @message. */
static inline uint32_t message_entry_bytes(const struct message *message)
{
	return op_hdr_bytes(message->opcode) + (uint32_t)message->len_bytes;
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
	message_read(message, op_hdr_put(to, message->opcode, message->op_hdr));
}

void tx_desc_gather(struct tx_desc *parcel, uint8_t *to, uint64_t offset, size_t len);

/* Copy a piece of the parcel's body, or of its bulk message, to @to. */
static inline void tx_desc_read(struct tx_desc *parcel, uint8_t *to, uint64_t offset, size_t len)
{
	if (parcel->kind == DESC_COPIED || parcel->kind == DESC_RUN)
		copy_bytes(to, tx_desc_payload(parcel) + parcel->body_offset + offset, len);
	else
		tx_desc_gather(parcel, to, offset, len);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The descriptors in which a stream keeps messages, on their way out and on their way in. */
#ifndef SLUICE_PROTO_STREAM_DESC_H
#define SLUICE_PROTO_STREAM_DESC_H

#include <stdalign.h>

#include "proto/base/pieces.h"
#include "proto/base/table.h"
#include "proto/scheduler.h"
#include "proto/stream/unexp_budget.h"

/* ---- Sending ---- */

#define MESSAGE_MAX_IOV	      32
#define MESSAGE_MAX_IOV_BYTES (MESSAGE_MAX_IOV * sizeof(struct iovec))

enum message_flag {
	MESSAGE_COMPLETION = 1 << 2,
	MESSAGE_NO_PACK = 1 << 3,
	MESSAGE_COPY = 1 << 4,	   /* its context is its data, and only we hear of its completion */
	MESSAGE_SERVICE = 1 << 6,  /* its context and any completion are not the application's */
	MESSAGE_INLINE = 1 << 7,   /* it has left already, and so is queued by itself */
	MESSAGE_FORCED = 1 << 8,   /* it joins even a full backlog, as its source has a bound */
	MESSAGE_EAGER = 1 << 9,	   /* it is to leave the backlog in segments */
	MESSAGE_SEGMENT = 1 << 10, /* one of those, which is never announced */
	MESSAGE_BUFFERED = 1 << 11, /* if eager, it is complete once its last is copied */
};

/* A message as the application hands it in. */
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

/* The outcome of one operation. It waits on its descriptor, and then among the events. */
struct completion {
	struct event event;
	void *context;
	union {
		uint64_t len_bytes;
		uint64_t fetched; /* by an atomic that has succeeded */
	};
	int status;
	uint8_t opcode;
	uint8_t flags;	/* its message's */
	uint8_t atomic; /* the same */
	/* What pays for it until the application has it. */
	enum payer {
		ACCOUNT_CREDIT,
		ACCOUNT_BACKLOG,
		ACCOUNT_RNDV, /* it is part of a struct rndv_send */
	} account;
};

enum tx_desc_kind {
	DESC_PACK,     /* the payload holds the body of one parcel */
	DESC_RUN,      /* the same, but each entry is a parcel of its own, numbered in a row */
	DESC_BORROWED, /* the payload holds the gather list of one eager message */
	DESC_RESERVED, /* the application is writing the payload */
	DESC_WAITING,  /* in the backlog; holds the data, or the gather list if it borrows */
	DESC_PARKED,   /* a reservation committed behind the backlog */
	/* The rest send their data apart from the order, from a gather list in the payload. */
	DESC_RNDV,	  /* a large message or put, or a get, which has no data */
	DESC_RNDV_TAGGED, /* in a struct rndv_send */
	DESC_REPLY,	  /* to a put or a get; it is never in the order */
};

/* What must happen, beside the acks of its data, before a descriptor is done. */
enum tx_desc_await {
	AWAIT_DEPARTURE = 1 << 0, /* of the last of its data */
	AWAIT_BARE_ACK = 1 << 1,  /* of its chunk that has no data: an ANNOUNCE or a RESULT */
	AWAIT_ANSWER = 1 << 2,	  /* to a put or a get */
	AWAIT_UNORDER = 1 << 3,	  /* its step out of the order */
};

/* Where a lone message's data goes in the payload, with room before it for its entry's lead. */
#define TX_DESC_DATA_OFFSET (ENTRY_BODY_OFFSET + ENTRY_MAX_LEAD)

/* What was accepted, until it is acknowledged. Packets carry chunks of it, cut to fit the path. */
struct tx_desc {
	STAILQ_ENTRY(tx_desc) link;
	uint64_t total_bytes; /* of the body; or of the message, if that is sent apart or waits */
	uint64_t sent_bytes;  /* how much has left at least once */
	union {
		uint64_t unacked_bytes; /* of that */
		uint64_t copied_bytes;	/* in the backlog: where the data of `borrower` starts */
	};
	struct event_queue completions;
	uint32_t seq;
	uint16_t payload_bytes;
	uint16_t body_offset;
	uint8_t kind;
	uint8_t count; /* of messages */
	uint8_t opcode;
	uint8_t awaits;
	union {
		uint32_t serial;     /* not zero while it is an open reservation */
		uint32_t sent_count; /* the entries of a run that have left */
	};

	union {
		STAILQ_ENTRY(tx_desc) rndv_link; /* awaiting its grant, the window, or its acks */
		struct tx_desc *borrower; /* in the backlog: its first segment that lacks a copy */
	};
	uint64_t imm;
	union {
		void *context;		/* in the backlog */
		struct stream *stream;	/* reserved */
		uint64_t message_bytes; /* announced, or a reply */
	};
	struct op_hdr op_hdr;
	uint8_t iov_count;
	uint8_t flags;
	bool is_forced; /* these three in the backlog */
	bool is_eager;
	bool is_buffered;
	uint8_t lead[ENTRY_MAX_LEAD]; /* borrowed: the first entry of its gather list */
	alignas(CACHE_LINE_BYTES) uint8_t payload[];
};

STAILQ_HEAD(tx_desc_queue, tx_desc);

static_assert(offsetof(struct tx_desc, rndv_link) == CACHE_LINE_BYTES, "one line is hot");

static inline struct iovec *tx_desc_iov(struct tx_desc *desc)
{
	return (struct iovec *)(void *)desc->payload;
}

/* The completion of a descriptor that has just one. */
static inline struct completion *tx_desc_completion(const struct tx_desc *desc)
{
	return container_of(STAILQ_FIRST(&desc->completions), struct completion, event);
}

/* Some bytes of a descriptor that are to be sent. None at all stand for its ANNOUNCE or RESULT. */
struct piece {
	struct tx_desc *desc;
	uint64_t offset;
	uint64_t len_bytes;
};

/*
 * A tagged message that waits at its sender. Once its announcement is acknowledged it steps out of
 * the order, and its credit goes back, so that it holds up nothing while it waits.
 */
struct rndv_send {
	struct completion completion;
	struct list link;	/* among its stream's */
	struct table_node node; /* by stream and number, from departure to grant */
	struct unexp_charge charge;
	bool departed; /* so a probe or a receive may have seen it */
	bool listed;   /* in the table */
	/* Its payload is a gather list, which may point at a copy of the data behind it. */
	struct tx_desc desc;
};

/* ---- Receiving ---- */

/* Where data that is sent apart goes. What lies beyond `room_bytes` is dropped. */
struct sink {
	const struct iovec *iov;
	uint64_t room_bytes;
};

/* Which bytes of a large message have come. Its chunks may come in any order, and overlap. */
#define REASM_BYTES RANGES_BYTES(63)

/* A message whose data waits at its sender. A tagged one ends as an EVENT_RECEIVED. */
struct rndv_recv {
	struct event event;
	struct list link; /* waiting for its grant, and then among the granted */
	struct sink sink;
	uint64_t len_bytes;
	struct ranges *received; /* while it is granted */
	uint32_t seq;
	int status;
	bool ordered;  /* it is part of the struct below */
	bool any_peer; /* another peer's message might have had this receive */
};

/* A large plain message or put, which holds back the parcels behind it until it is whole. */
struct rndv_ordered {
	struct msg_hdr hdr;
	struct rndv_recv recv;
	struct iovec space; /* a message's own, once it has any; or a put's place in its region */
};

static_assert(sizeof(struct rndv_ordered) <= WIRE_ANNOUNCE_COST_BYTES, "its announcement pays");

/* The most that the payload of a struct rx_desc takes beyond its price. */
#define RX_DESC_SLACK_BYTES 192

/* A parcel that has arrived. The payload is its body, or else what its announcement said. */
struct rx_desc {
	struct event event;
	struct list link;
	uint32_t seq;
	uint32_t serial; /* not zero while the application may name its messages */
	uint16_t payload_bytes;
	uint16_t body_bytes;
	uint16_t read_offset; /* of the first entry that the application has not had */
	uint8_t count;
	uint8_t given;	 /* messages that it has had */
	uint8_t expired; /* of those, the ones from polls before the latest */
	uint8_t held_count;
	uint8_t opcode;
	bool announced; /* the payload is a struct msg_hdr */
	bool ordered;	/* and that starts a struct rndv_ordered */
	bool whole;
	uint8_t charged; /* sends that it still keeps from the sender */
	bool retired;	 /* only holds keep it */

	uint64_t held[(WIRE_MAX_ENTRIES + 1) / 64]; /* a bit for each message, if held_count > 0 */
	alignas(CACHE_LINE_BYTES) uint8_t payload[];
};

static_assert(offsetof(struct rx_desc, held) <= CACHE_LINE_BYTES, "one line is hot");

static inline struct rndv_ordered *rx_desc_rndv(struct rx_desc *desc)
{
	return (struct rndv_ordered *)(void *)desc->payload;
}

#endif

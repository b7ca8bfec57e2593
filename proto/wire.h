/* SPDX-License-Identifier: BSD-3-Clause */
/* The frames of a connection, as docs/wire.md lays them out. */
#ifndef SLUICE_PROTO_WIRE_H
#define SLUICE_PROTO_WIRE_H

#include "proto/credit.h"

#define WIRE_VERSION 1

#define WIRE_CID_BYTES	  8
#define WIRE_HEADER_BYTES 28
#define WIRE_CRC_BYTES	  4
/* What every path and every peer must carry, the checksum included. */
#define WIRE_MIN_DATAGRAM_BYTES 548

/* The low bits of a connection identifier reach its owner unchanged in each frame's tag. */
#define WIRE_INDEX_BITS 20

#define WIRE_ACK_DELAY_SHIFT   8 /* its unit is 256 ns */
#define WIRE_ACK_DELAY_UNKNOWN UINT16_MAX
#define WIRE_MAX_ACK_DELAY_NS  (25 * US_NS)
#define WIRE_MAX_JITTER_NS     (10 * MS_NS)
#define WIRE_MAX_ACK_RANGES    16
#define WIRE_MAX_GRANTS	       48

/* The header's ack run shares its field with two signals about tagged messages. */
#define WIRE_MAX_ACK_RUN      0x3fff
#define SIGNAL_NO_EAGER	      0x4000 /* the eager space is spent: offer even small ones */
#define SIGNAL_UNMATCHED_FULL 0x8000 /* so many wait for receives that they keep their credit */

/* The longest plain message; and the longest tagged message, put or get. */
#define WIRE_MAX_PLAIN_BYTES	GIB
#define WIRE_MAX_TRANSFER_BYTES (UINT64_C(1) << 46)

/* Messages up to this size are sent unasked; larger ones are announced, at a fixed price. */
#define WIRE_EAGER_BYTES	 8192
#define WIRE_ANNOUNCE_COST_BYTES 1024
#define WIRE_ANNOUNCE_COST	 ((struct credit){ 1, WIRE_ANNOUNCE_COST_BYTES })

enum record {
	RECORD_PAD = 0x00,
	RECORD_PING = 0x01,
	RECORD_ACK = 0x02,
	RECORD_REQUEST = 0x03,
	RECORD_RETURN = 0x04,
	RECORD_RECALL = 0x05,
	RECORD_GRANT = 0x06,
	RECORD_CLOSE = 0x07,
	RECORD_CROWD = 0x08,
	/* A load carries message data. It is the last record, and runs to the end of the frame. */
	RECORD_PARCEL = 0x10,
	RECORD_FRAGMENT = 0x11,
	RECORD_ANNOUNCE = 0x12,
	RECORD_BULK = 0x13,
	RECORD_RESULT = 0x20,
	/* Added to a load's type. */
	RECORD_SQUEEZED = 0x40, /* congestion has left the sender a small window */
	RECORD_URGENT = 0x80,	/* the sender is waiting for the ack */
};

/* What a parcel asks of its receiver. It is added, shifted, to the first four types of load. */
enum opcode {
	OP_PLAIN,
	OP_TAGGED,
	OP_PUT,
	OP_GET,
};

#define RECORD_OPCODE_SHIFT 2
#define RECORD_OPCODE_MASK  0x0c
#define RECORD_TYPE_MASK    0x33
#define RECORD_BIT(type)    (1u << (type))

/* Record sizes, with the type and without the data. */
#define RECORD_ACK_BYTES       6
#define RECORD_ACK_RANGE_BYTES 4
#define RECORD_PARCEL_BYTES    6
#define RECORD_FRAGMENT_BYTES  10
#define RECORD_ANNOUNCE_BYTES  21
#define RECORD_BULK_BYTES      13
#define RECORD_RESULT_BYTES    6

/* All of the usual frame that comes before its body. */
#define USUAL_HEAD_BYTES (WIRE_HEADER_BYTES + RECORD_PARCEL_BYTES)

/* Why a connection ends, in a CLOSE record or a REFUSE. */
enum close_cause {
	CLOSE_DRAINED, /* not final: the sender has nothing more, and still receives */
	CLOSE_DONE,
	CLOSE_ABORTED,
	CLOSE_VIOLATION,
	CLOSE_REFUSED,
	CLOSE_FULL,
	CLOSE_VERSION,
};

/* Where a message that is not plain is to go. */
struct op_hdr {
	union {
		uint64_t tag;
		uint64_t key;
	};
	uint64_t offset;
	bool notify;
};

#define OP_HDR_MAX_BYTES 17

/* A labelled or an announced message, as its receiver reads it. */
struct msg_hdr {
	uint8_t opcode;
	uint32_t seq;
	struct op_hdr op_hdr;
	uint64_t imm;
	uint64_t len_bytes;
	const uint8_t *data; /* null if it was announced */
};

/* What became of a load. */
enum verdict {
	VERDICT_TAKEN,
	VERDICT_DUPLICATE,
	VERDICT_SCATTERED, /* no room to note another hole: left unacknowledged */
	VERDICT_MALFORMED,
	VERDICT_VIOLATION,
	VERDICT_CLOSED, /* the connection is over, and a reset tells the sender that we know */
};

struct chunk {
	uint8_t type; /* RECORD_PAD if the frame has none */
	uint8_t opcode;
	bool refused; /* in a RESULT */
	bool urgent;
	bool cwnd_low;
	uint8_t count; /* messages in the parcel */
	uint32_t seq;
	uint64_t total_bytes; /* of the parcel's body, or of the announced message */
	uint64_t offset;
	uint64_t imm;
	const uint8_t *data; /* in an announcement, the label */
	uint32_t len_bytes;
};

struct packet_header {
	uint32_t number;
	uint32_t ack;	  /* the largest packet number received */
	uint16_t ack_run; /* how many in a row end there */
	uint16_t signals;
	uint16_t ack_delay;
	struct credit limit;
};

/* A header in the words that it is written and compared in. */
struct header_words {
	uint64_t tag;
	uint64_t acks;
	uint64_t limit;
	uint32_t number;
};

/* A frame as it arrived, with its checksum off. */
struct received {
	const uint8_t *data;
	uint16_t len_bytes;
	bool congested;
};

/* A parsed frame. It points into the datagram. */
struct packet {
	struct packet_header header;
	uint32_t records; /* RECORD_BIT() of each one before the load; says which fields are set */
	struct chunk chunk;

	uint32_t congested_count;
	uint8_t range_count;
	uint8_t grant_count;
	uint8_t close_cause;
	uint32_t close_reason;
	const uint8_t *ranges;
	const uint8_t *grants;
	struct credit returned;
	struct credit cap;
	struct credit recall;
};

/* What frames to the owner of @to_id carry. Mixing in the sender shuts out its earlier lives. */
static inline uint64_t wire_cid(uint64_t to_id, uint64_t from_id)
{
	return to_id + (from_id << WIRE_INDEX_BITS);
}

/* False if the @len bytes at @data, without their checksum, are not a well-formed frame. */
bool wire_parse(const uint8_t *data, size_t len, struct packet *frame);

/*
 * The same in two steps, for a frame that has a load and no other record. @type is its first byte.
 */
struct packet_header wire_parse_header(const struct header_words *words);
bool wire_parse_chunk(uint8_t type, const uint8_t *at, size_t len, struct chunk *chunk);

static inline uint8_t *wire_put_credit(uint8_t *at, struct credit credit)
{
	return store32(store32(at, credit.sends), credit.bytes);
}

static inline struct header_words wire_header_words(uint64_t tag,
						    const struct packet_header *header)
{
	return (struct header_words){
		.tag = tag,
		.number = header->number,
		.acks = header->ack | (uint64_t)(header->ack_run | header->signals) << 32 |
			(uint64_t)header->ack_delay << 48,
		.limit = header->limit.sends | (uint64_t)header->limit.bytes << 32,
	};
}

static inline struct header_words wire_load_words(const uint8_t *data)
{
	return (struct header_words){ .tag = load64(data),
				      .number = load32(data + 8),
				      .acks = load64(data + 12),
				      .limit = load64(data + 20) };
}

static inline uint8_t *wire_put_words(uint8_t *at, const struct header_words *words)
{
	return store64(store64(store32(store64(at, words->tag), words->number), words->acks),
		       words->limit);
}

static inline uint8_t *wire_put_header(uint8_t *at, uint64_t tag,
				       const struct packet_header *header)
{
	const struct header_words words = wire_header_words(tag, header);

	return wire_put_words(at, &words);
}

static inline uint8_t wire_chunk_type(enum record type, enum opcode opcode)
{
	return (uint8_t)(type | opcode << RECORD_OPCODE_SHIFT);
}

/* Write all of @chunk but its data, and return where that goes. */
static inline uint8_t *wire_put_chunk(uint8_t *at, const struct chunk *chunk)
{
	at = store8(at, wire_chunk_type(chunk->type, chunk->opcode) |
				(chunk->urgent ? RECORD_URGENT : 0) |
				(chunk->cwnd_low ? RECORD_SQUEEZED : 0));
	switch (chunk->type) {
	case RECORD_PARCEL:
		return store32(store8(at, chunk->count), chunk->seq);
	case RECORD_FRAGMENT:
		at = store32(store8(at, chunk->count), chunk->seq);
		return store16(store16(at, (uint16_t)chunk->total_bytes), (uint16_t)chunk->offset);
	case RECORD_ANNOUNCE:
		return store64(store64(store32(at, chunk->seq), chunk->total_bytes), chunk->imm);
	case RECORD_RESULT:
		return store8(store32(at, chunk->seq), chunk->refused);
	default:
		return store64(store32(at, chunk->seq), chunk->offset);
	}
}

static inline bool opcode_is_rma(enum opcode opcode)
{
	return opcode >= OP_PUT;
}

static inline uint32_t op_hdr_bytes(enum opcode opcode)
{
	if (opcode == OP_PLAIN)
		return 0;
	return opcode == OP_TAGGED ? sizeof(uint64_t) : OP_HDR_MAX_BYTES;
}

static inline uint8_t *op_hdr_put(uint8_t *at, enum opcode opcode, const struct op_hdr *op_hdr)
{
	if (opcode != OP_PLAIN)
		at = store64(at, op_hdr->tag);
	return opcode_is_rma(opcode) ? store8(store64(at, op_hdr->offset), op_hdr->notify) : at;
}

/* What an ANNOUNCE says. */
struct msg_hdr wire_parse_rts(const struct chunk *chunk);

/*
 * A parcel's body is a row of entries, one for each message: a 16-bit head, the immediate value
 * unless it is zero, any label, and the data. Entries start a multiple of 8 bytes apart, so in a
 * body that is stored at ENTRY_BODY_OFFSET every message is aligned.
 */
#define ENTRY_ALIGN	  8
#define ENTRY_HEAD_BYTES  2
#define ENTRY_BODY_OFFSET (ENTRY_ALIGN - ENTRY_HEAD_BYTES)
#define ENTRY_LEN_MASK	  0x3fff
#define ENTRY_HAS_IMM	  0x4000
#define ENTRY_RESERVED	  0x8000
#define ENTRY_MAX_LEAD	  (ENTRY_HEAD_BYTES + 8)

#define WIRE_MAX_BODY_BYTES (ENTRY_MAX_LEAD + OP_HDR_MAX_BYTES + WIRE_EAGER_BYTES)
#define WIRE_MAX_ENTRIES    UINT8_MAX

/* The bytes of an entry that come before its data. */
static inline uint32_t entry_lead_bytes(bool has_imm)
{
	return has_imm ? ENTRY_MAX_LEAD : ENTRY_HEAD_BYTES;
}

/* From one entry to the next; also what the entry costs in byte credit. */
static inline uint32_t entry_stride(uint32_t len, bool has_imm)
{
	return (uint32_t)align_up(entry_lead_bytes(has_imm) + len, ENTRY_ALIGN);
}

static inline uint8_t *entry_put_lead(uint8_t *at, uint32_t len, uint64_t imm)
{
	if (imm == 0)
		return store16(at, (uint16_t)len);
	return store64(store16(at, (uint16_t)(len | ENTRY_HAS_IMM)), imm);
}

static inline struct credit wire_parcel_cost(uint32_t count, uint32_t body_bytes)
{
	return (struct credit){ count, (uint32_t)align_up(body_bytes, ENTRY_ALIGN) };
}

/* What a message takes from the credit. A small one costs the same whether or not it is offered. */
static inline struct credit wire_message_cost(enum opcode opcode, uint64_t len_bytes, bool has_imm)
{
	if (len_bytes > WIRE_EAGER_BYTES || opcode == OP_GET)
		return WIRE_ANNOUNCE_COST;
	return (struct credit){ 1,
				entry_stride(op_hdr_bytes(opcode) + (uint32_t)len_bytes, has_imm) };
}

/* Whether @body is exactly @count plain entries. */
bool wire_body_valid(const uint8_t *body, uint32_t body_bytes, uint32_t count);

/* Read an entry of msg_hdr->form from up to @len bytes. Returns its size, or zero if bad. */
uint32_t wire_parse_entry(const uint8_t *entry, uint32_t len, struct msg_hdr *msg_hdr);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The parser. The datagram may be memory that the sender can still write: read each byte once. */
#include "proto/wire.h"

static struct credit load_credit(const uint8_t *at)
{
	return (struct credit){ load32(at), load32(at + 4) };
}

struct packet_header wire_parse_header(const struct header_words *words)
{
	const uint16_t run = (uint16_t)(words->acks >> 32);

	return (struct packet_header){
		.number = words->number,
		.ack = (uint32_t)words->acks,
		.ack_run = run & WIRE_MAX_ACK_RUN,
		.signals = run & ~WIRE_MAX_ACK_RUN,
		.ack_delay = (uint16_t)(words->acks >> 48),
		.limit = { (uint32_t)words->limit, (uint32_t)(words->limit >> 32) },
	};
}

static bool rts_valid(const struct chunk *chunk)
{
	if (chunk->opcode == OP_PLAIN)
		return chunk->total_bytes > WIRE_EAGER_BYTES;
	if (chunk->total_bytes > WIRE_MAX_TRANSFER_BYTES)
		return false;
	if (chunk->opcode == OP_PUT)
		return chunk->total_bytes > WIRE_EAGER_BYTES;
	return chunk->opcode == OP_GET || chunk->total_bytes > 0;
}

static bool parse_rare_chunk(const uint8_t *at, size_t len, struct chunk *chunk, size_t *head_bytes)
{
	switch (chunk->type) {
	case RECORD_FRAGMENT:
		if (len <= RECORD_FRAGMENT_BYTES || chunk->opcode == OP_GET)
			return false;
		*head_bytes = RECORD_FRAGMENT_BYTES;
		chunk->count = load8(at + 1);
		chunk->seq = load32(at + 2);
		chunk->total_bytes = load16(at + 6);
		chunk->offset = load16(at + 8);
		return chunk->count > 0 && chunk->total_bytes <= WIRE_MAX_BODY_BYTES &&
		       chunk->offset + len - RECORD_FRAGMENT_BYTES <= chunk->total_bytes;
	case RECORD_ANNOUNCE:
		if (len != RECORD_ANNOUNCE_BYTES + op_hdr_bytes(chunk->opcode))
			return false;
		*head_bytes = RECORD_ANNOUNCE_BYTES;
		chunk->count = 1;
		chunk->seq = load32(at + 1);
		chunk->total_bytes = load64(at + 5);
		chunk->imm = load64(at + 13);
		return rts_valid(chunk);
	case RECORD_BULK:
		if (len <= RECORD_BULK_BYTES ||
		    (chunk->opcode != OP_PLAIN && chunk->opcode != OP_GET))
			return false;
		*head_bytes = RECORD_BULK_BYTES;
		chunk->seq = load32(at + 1);
		chunk->offset = load64(at + 5);
		return chunk->offset <= UINT64_MAX - len;
	case RECORD_RESULT:
		if (len != RECORD_RESULT_BYTES || chunk->opcode != OP_PLAIN)
			return false;
		*head_bytes = RECORD_RESULT_BYTES;
		chunk->seq = load32(at + 1);
		chunk->refused = load8(at + 5) != 0;
		return true;
	default:
		return false;
	}
}

bool wire_parse_chunk(uint8_t type, const uint8_t *at, size_t len, struct chunk *chunk)
{
	size_t head_bytes = RECORD_PARCEL_BYTES;

	chunk->type = type & RECORD_TYPE_MASK;
	chunk->opcode = (type & RECORD_OPCODE_MASK) >> RECORD_OPCODE_SHIFT;
	chunk->urgent = type & RECORD_URGENT;
	chunk->cwnd_low = type & RECORD_SQUEEZED;
	if (chunk->type == RECORD_PARCEL) {
		if (len <= head_bytes || len > head_bytes + WIRE_MAX_BODY_BYTES ||
		    chunk->opcode == OP_GET)
			return false;
		chunk->count = load8(at + 1);
		chunk->seq = load32(at + 2);
		chunk->total_bytes = len - head_bytes;
		if (chunk->count == 0)
			return false;
	} else if (!parse_rare_chunk(at, len, chunk, &head_bytes)) {
		return false;
	}
	chunk->data = at + head_bytes;
	chunk->len_bytes = (uint32_t)(len - head_bytes);
	return true;
}

/* Returns the record's size, which may be more than @len if it is cut short or malformed. */
OUT_OF_LINE static size_t parse_control(uint8_t type, const uint8_t *at, size_t len,
					struct packet *frame)
{
	static const uint8_t fixed_bytes[RECORD_CROWD + 1] = {
		[RECORD_PAD] = 1,     [RECORD_PING] = 1,    [RECORD_ACK] = RECORD_ACK_BYTES,
		[RECORD_REQUEST] = 1, [RECORD_RETURN] = 17, [RECORD_RECALL] = 9,
		[RECORD_GRANT] = 2,   [RECORD_CLOSE] = 6,   [RECORD_CROWD] = 1,
	};
	const size_t size = fixed_bytes[type];

	if (size > len || (frame->records & RECORD_BIT(type)))
		return SIZE_MAX;
	frame->records |= RECORD_BIT(type);

	switch (type) {
	case RECORD_PAD:
		return len;
	case RECORD_ACK:
		frame->congested_count = load32(at + 1);
		frame->range_count = load8(at + 5);
		frame->ranges = at + size;
		if (frame->range_count > WIRE_MAX_ACK_RANGES)
			return SIZE_MAX;
		return size + (size_t)frame->range_count * RECORD_ACK_RANGE_BYTES;
	case RECORD_RETURN:
		frame->returned = load_credit(at + 1);
		frame->cap = load_credit(at + 9);
		return size;
	case RECORD_RECALL:
		frame->recall = load_credit(at + 1);
		return size;
	case RECORD_GRANT:
		frame->grant_count = load8(at + 1);
		frame->grants = at + size;
		if (frame->grant_count > WIRE_MAX_GRANTS)
			return SIZE_MAX;
		return size + frame->grant_count * sizeof(uint32_t);
	case RECORD_CLOSE:
		frame->close_cause = load8(at + 1);
		frame->close_reason = load32(at + 2);
		return size;
	default:
		return size;
	}
}

bool wire_parse(const uint8_t *data, size_t len, struct packet *frame)
{
	if (len < WIRE_HEADER_BYTES)
		return false;

	const struct header_words words = wire_load_words(data);

	frame->header = wire_parse_header(&words);
	frame->records = 0;
	frame->chunk.type = RECORD_PAD;

	for (size_t at = WIRE_HEADER_BYTES; at < len;) {
		const uint8_t type = load8(data + at);

		if (likely(type > RECORD_CROWD))
			return wire_parse_chunk(type, data + at, len - at, &frame->chunk);

		const size_t size = parse_control(type, data + at, len - at, frame);

		if (size > len - at)
			return false;
		at += size;
	}
	return true;
}

bool wire_body_valid(const uint8_t *body, uint32_t body_bytes, uint32_t count)
{
	uint32_t at = 0;
	uint32_t end = 0;

	while (count > 0) {
		if (at + ENTRY_HEAD_BYTES > body_bytes)
			return false;

		const uint16_t head = load16(body + at);
		const uint32_t len = head & ENTRY_LEN_MASK;
		const uint32_t size = entry_lead_bytes(head & ENTRY_HAS_IMM) + len;

		if ((head & ENTRY_RESERVED) || len > WIRE_EAGER_BYTES)
			return false;
		/* Like entries come in runs, where the next load need not wait for this one. */
		do {
			end = at + size;
			at += (uint32_t)align_up(size, ENTRY_ALIGN);
		} while (--count > 0 && at + ENTRY_HEAD_BYTES <= body_bytes &&
			 load16(body + at) == head);
	}
	return end == body_bytes;
}

/* In place: a label built on the stack and copied stalls on its own stores. */
static inline void parse_op_hdr(const uint8_t *at, enum opcode opcode, struct op_hdr *op_hdr)
{
	op_hdr->tag = opcode != OP_PLAIN ? load64(at) : 0;
	op_hdr->offset = opcode_is_rma(opcode) ? load64(at + 8) : 0;
	op_hdr->notify = opcode_is_rma(opcode) && (load8(at + 16) & 1);
}

struct msg_hdr wire_parse_rts(const struct chunk *chunk)
{
	struct msg_hdr msg_hdr = { .opcode = chunk->opcode,
				   .seq = chunk->seq,
				   .imm = chunk->imm,
				   .len_bytes = chunk->total_bytes };

	parse_op_hdr(chunk->data, chunk->opcode, &msg_hdr.op_hdr);
	return msg_hdr;
}

uint32_t wire_parse_entry(const uint8_t *entry, uint32_t len, struct msg_hdr *msg_hdr)
{
	const enum opcode opcode = msg_hdr->opcode;

	if (len < ENTRY_HEAD_BYTES)
		return 0;

	const uint16_t head = load16(entry);
	const uint32_t lead_bytes = entry_lead_bytes(head & ENTRY_HAS_IMM);
	const uint32_t size = lead_bytes + (head & ENTRY_LEN_MASK);
	const uint32_t data_at = lead_bytes + op_hdr_bytes(opcode);

	if ((head & ENTRY_RESERVED) || size > len || size - data_at > WIRE_EAGER_BYTES)
		return 0;
	msg_hdr->imm = head & ENTRY_HAS_IMM ? load64(entry + ENTRY_HEAD_BYTES) : 0;
	parse_op_hdr(entry + lead_bytes, opcode, &msg_hdr->op_hdr);
	msg_hdr->data = entry + data_at;
	msg_hdr->len_bytes = size - data_at;
	return size;
}

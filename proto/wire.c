/* SPDX-License-Identifier: BSD-3-Clause */
/* The sender may still be able to write what is read, so what is checked is not read again. */
#include "proto/wire.h"

#include <isa-l/crc.h>

/* The part of a header that carries acks and credit. */
#define HEADER_ACKS_OFFSET 12

#define CHUNK_OPCODE_SHIFT 2
#define CHUNK_OPCODE_MASK  0x0c
#define CHUNK_TYPE_MASK	   0x33
#define CHUNK_MARKS	   (RECORD_SQUEEZED | RECORD_URGENT) /* that any type may have */

#define OP_HDR_ATOMIC_SHIFT 1
#define OP_HDR_ATOMIC_MASK  0x3e

/* A held message keeps the bytes of all that was coalesced with it. */
#define COALESCE_MAX_BYTES 1400

#define LIST_ITEM_BYTES sizeof(uint32_t)

#define FIELDS(first, len) .offset = offsetof(struct packet, first), .bytes = (len)
#define LIST(field)                                                                                \
	.list_offset = offsetof(struct packet, field),                                             \
	.list_bytes = sizeof(((struct packet *)NULL)->field)

/* Where each control record lies in a struct packet. It has a type, fields, and then a list. */
static const struct layout {
	bool known;
	uint8_t bytes;
	uint16_t offset;
	uint16_t list_offset;
	uint16_t list_bytes; /* at the most */
} layouts[RECORD_FIRST_CHUNK] = {
	[RECORD_PAD] = { .known = true },
	[RECORD_PING] = { .known = true },
	[RECORD_ACK] = { .known = true, FIELDS(congested_count, 5), LIST(ranges) },
	[RECORD_REQUEST] = { .known = true },
	[RECORD_RETURN] = { .known = true, FIELDS(returned, 16) },
	[RECORD_RECALL] = { .known = true, FIELDS(recall, 8) },
	[RECORD_GRANT] = { .known = true, FIELDS(grant_count, 1), LIST(grants) },
	[RECORD_CLOSE] = { .known = true, FIELDS(close_cause, 5) },
	[RECORD_CROWD] = { .known = true },
	[RECORD_DEMAND] = { .known = true, FIELDS(demand, 8) },
	[RECORD_CEILING] = { .known = true, FIELDS(ceiling, 8) },
	[RECORD_PROOF] = { .known = true, FIELDS(proof, 24) },
	[RECORD_CHALLENGE] = { .known = true, FIELDS(probe.challenge, 9) },
	[RECORD_RESPONSE] = { .known = true, FIELDS(probe.response, 8) },
};

/* ---- Writing ---- */

uint64_t wire_cid(uint64_t to_id, uint64_t from_id)
{
	return to_id + (from_id << WIRE_INDEX_BITS);
}

uint8_t *wire_put_credit(uint8_t *at, struct credit credit)
{
	return store32(store32(at, credit.sends), credit.bytes);
}

uint8_t *wire_put_header(uint8_t *at, uint64_t cid, const struct packet_header *header)
{
	at = store32(store32(store64(at, cid), header->number), header->ack);
	at = store16(store16(at, header->ack_run | header->signals), header->ack_delay);
	return wire_put_credit(at, header->limit);
}

/* The size of the list of @layout in @packet, whose count is the last of its fixed fields. */
static size_t list_bytes(const struct layout *layout, const struct packet *packet)
{
	const uint8_t *count = (const uint8_t *)packet + layout->offset + layout->bytes - 1;

	return layout->list_bytes != 0 ? *count * LIST_ITEM_BYTES : 0;
}

/* PAD has the lowest type, but takes the rest of the packet. */
OUT_OF_LINE static uint8_t *put_controls(uint8_t *at, const struct packet *packet)
{
	for (unsigned int left = packet->records & ~RECORD_BIT(RECORD_PAD); left != 0;
	     left &= left - 1) {
		const uint8_t type = (uint8_t)__builtin_ctz(left);
		const struct layout *layout = &layouts[type];

		at = mempcpy(store8(at, type), (const uint8_t *)packet + layout->offset,
			     layout->bytes);
		at = mempcpy(at, (const uint8_t *)packet + layout->list_offset,
			     list_bytes(layout, packet));
	}
	if (packet->records & RECORD_BIT(RECORD_PAD))
		at = (uint8_t *)memset(at, RECORD_PAD, packet->pad_bytes) + packet->pad_bytes;
	return at;
}

uint8_t *wire_put_chunk(uint8_t *at, const struct chunk *chunk)
{
	at = store8(at,
		    (uint8_t)(chunk->type | chunk->opcode << CHUNK_OPCODE_SHIFT | chunk->marks));
	if (likely(chunk->type == RECORD_PARCEL))
		return store32(store8(at, chunk->count), chunk->seq);

	switch (chunk->type) {
	case RECORD_FRAGMENT:
		at = store32(store8(at, chunk->count), chunk->seq);
		return store16(store16(at, (uint16_t)chunk->total_bytes), (uint16_t)chunk->offset);
	case RECORD_ANNOUNCE:
		return store64(store64(store32(at, chunk->seq), chunk->total_bytes), chunk->imm);
	case RECORD_RESULT:
		return store8(store32(at, chunk->seq), chunk->refused);
	case RECORD_REFERENCE:
		at = store64(store32(at, chunk->seq), chunk->offset);
		return store32(at, (uint32_t)chunk->total_bytes);
	default:
		return store64(store32(at, chunk->seq), chunk->offset);
	}
}

uint8_t *wire_write(uint8_t *at, uint64_t cid, const struct packet *packet)
{
	const bool has_controls = packet->records != 0;

	at = wire_put_header(at, cid, &packet->header);
	if (unlikely(has_controls))
		at = put_controls(at, packet);
	return packet->chunk.type != RECORD_PAD ? wire_put_chunk(at, &packet->chunk) : at;
}

/* ---- Reading ---- */

static void parse_header(const uint8_t *data, struct packet_header *header)
{
	const uint16_t run = load16(data + 16);

	header->number = load32(data + 8);
	header->ack = load32(data + 12);
	header->ack_run = run & WIRE_MAX_ACK_RUN;
	header->signals = run & ~WIRE_MAX_ACK_RUN;
	header->ack_delay = load16(data + 18);
	header->limit = (struct credit){ load32(data + 20), load32(data + 24) };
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
	case RECORD_REFERENCE:
		if (len != RECORD_REFERENCE_BYTES + sizeof(struct reference) ||
		    chunk->opcode != OP_PLAIN)
			return false;
		*head_bytes = RECORD_REFERENCE_BYTES;
		chunk->seq = load32(at + 1);
		chunk->offset = load64(at + 5);
		chunk->total_bytes = load32(at + 13);
		return chunk->total_bytes > 0 && chunk->total_bytes <= WIRE_REFERENCE_BYTES &&
		       chunk->offset <= WIRE_MAX_TRANSFER_BYTES;
	default:
		return false;
	}
}

static bool type_is_parcel(uint8_t type)
{
	return (type & CHUNK_TYPE_MASK & ~RECORD_LAZY) == RECORD_PARCEL;
}

static inline bool parse_parcel(uint8_t type, const uint8_t *at, size_t len, struct chunk *chunk)
{
	chunk->type = RECORD_PARCEL;
	chunk->opcode = (type & CHUNK_OPCODE_MASK) >> CHUNK_OPCODE_SHIFT;
	chunk->marks = type & (RECORD_LAZY | CHUNK_MARKS);
	if (len <= RECORD_PARCEL_BYTES || len > RECORD_PARCEL_BYTES + WIRE_MAX_BODY_BYTES ||
	    chunk->opcode == OP_GET)
		return false;
	chunk->count = load8(at + 1);
	chunk->seq = load32(at + 2);
	chunk->data = at + RECORD_PARCEL_BYTES;
	chunk->len_bytes = (uint32_t)(len - RECORD_PARCEL_BYTES);
	chunk->total_bytes = chunk->len_bytes;
	chunk->more_count = 0;
	return chunk->count > 0;
}

static bool parse_chunk(uint8_t type, const uint8_t *at, size_t len, struct chunk *chunk)
{
	size_t head_bytes;

	if (type_is_parcel(type))
		return parse_parcel(type, at, len, chunk);
	chunk->type = type & CHUNK_TYPE_MASK;
	chunk->opcode = (type & CHUNK_OPCODE_MASK) >> CHUNK_OPCODE_SHIFT;
	chunk->marks = type & CHUNK_MARKS;
	if (!parse_rare_chunk(at, len, chunk, &head_bytes))
		return false;
	chunk->data = at + head_bytes;
	chunk->len_bytes = (uint32_t)(len - head_bytes);
	return true;
}

/* Returns the record's size, which is more than @len if it is cut short or malformed. */
OUT_OF_LINE static size_t parse_control(uint8_t type, const uint8_t *at, size_t len,
					struct packet *packet)
{
	const struct layout *layout = &layouts[type];
	const size_t size = 1 + layout->bytes;

	if (!layout->known || size > len || (packet->records & RECORD_BIT(type)))
		return SIZE_MAX;
	packet->records |= RECORD_BIT(type);
	memcpy((uint8_t *)packet + layout->offset, at + 1, layout->bytes);

	const size_t listed_bytes = list_bytes(layout, packet);

	if (listed_bytes > min_u64(layout->list_bytes, len - size))
		return SIZE_MAX;
	memcpy((uint8_t *)packet + layout->list_offset, at + size, listed_bytes);
	return type == RECORD_PAD ? len : size + listed_bytes;
}

bool wire_parse(const uint8_t *data, size_t len, struct packet *packet)
{
	if (len < WIRE_HEADER_BYTES)
		return false;
	parse_header(data, &packet->header);
	packet->records = 0;

	for (size_t at = WIRE_HEADER_BYTES; at < len;) {
		const uint8_t type = load8(data + at);

		if (likely(type >= RECORD_FIRST_CHUNK))
			return parse_chunk(type, data + at, len - at, &packet->chunk);

		const size_t size = parse_control(type, data + at, len - at, packet);

		if (size > len - at)
			return false;
		at += size;
	}
	packet->chunk.type = RECORD_PAD;
	return true;
}

bool wire_parse_plain(const uint8_t *data, size_t len, struct packet_header *header,
		      struct chunk *parcel)
{
	if (len < WIRE_HEADER_BYTES)
		return false;
	parse_header(data, header);
	*parcel = (struct chunk){ .type = RECORD_PARCEL };
	if (len == WIRE_HEADER_BYTES)
		return true;

	const uint8_t *record = data + WIRE_HEADER_BYTES;
	const uint8_t type = load8(record);

	return type_is_parcel(type) && parse_parcel(type, record, len - WIRE_HEADER_BYTES, parcel);
}

/* The next of @burst, if it has room for a parcel and only its number differs from @first. */
static inline const struct received *burst_peek(const struct rx_burst *burst,
						const struct packet *first)
{
	const struct received *next = &burst->packets[burst->count];

	if (burst->count == burst->max_count ||
	    next->len_bytes <= WIRE_HEADER_BYTES + RECORD_PARCEL_BYTES ||
	    next->ecn != burst->packets->ecn ||
	    load32(next->data + WIRE_CID_BYTES) != first->header.number + burst->count ||
	    memcmp(next->data + HEADER_ACKS_OFFSET, burst->packets->data + HEADER_ACKS_OFFSET,
		   WIRE_HEADER_BYTES - HEADER_ACKS_OFFSET) != 0)
		return NULL;
	return next;
}

bool wire_parse_next(struct rx_burst *burst, struct packet *first)
{
	const struct received *next = burst_peek(burst, first);

	if (next == NULL)
		return false;

	const uint8_t *record = next->data + WIRE_HEADER_BYTES;

	if (!parse_chunk(load8(record), record, next->len_bytes - WIRE_HEADER_BYTES, &first->chunk))
		return false;
	burst->count++;
	burst->len_bytes += next->len_bytes;
	return true;
}

void wire_coalesce(struct rx_burst *burst, struct packet *first, struct iovec *bodies)
{
	struct chunk *chunk = &first->chunk;
	const uint8_t type = (uint8_t)(RECORD_PARCEL | (chunk->marks & ~RECORD_SQUEEZED));
	uint32_t body_bytes = chunk->len_bytes;
	uint32_t message_count = chunk->count;
	uint32_t added = 0;

	for (const struct received *next; (next = burst_peek(burst, first)) != NULL; added++) {
		const uint8_t *record = next->data + WIRE_HEADER_BYTES;
		const uint32_t len = next->len_bytes - WIRE_HEADER_BYTES - RECORD_PARCEL_BYTES;
		const uint32_t joined_bytes = (uint32_t)align_up(body_bytes, ENTRY_ALIGN) + len;
		const uint8_t count = load8(record + 1);

		if (record[0] != type || load32(record + 2) != chunk->seq + 1 + added ||
		    count == 0 || message_count + count > WIRE_MAX_ENTRIES ||
		    joined_bytes > COALESCE_MAX_BYTES)
			break;
		bodies[added] = (struct iovec){ (void *)(record + RECORD_PARCEL_BYTES), len };
		message_count += count;
		body_bytes = joined_bytes;
		burst->count++;
		burst->len_bytes += next->len_bytes;
	}
	chunk->count = (uint8_t)message_count;
	chunk->total_bytes = body_bytes;
	chunk->more_count = added;
	chunk->more = bodies;
}

/* ---- Protection ---- */

uint32_t wire_trailer_bytes(enum protection protection)
{
	return protection;
}

uint32_t wire_crc(const uint8_t *data, size_t len)
{
	return ~crc32_iscsi((unsigned char *)data, (int)len, ~0u);
}

size_t wire_add_crc(enum protection protection, uint8_t *data, size_t len)
{
	if (protection == PROTECT_NONE)
		return len;
	store32(data + len, wire_crc(data, len));
	return len + WIRE_CRC_BYTES;
}

size_t wire_add_gathered_crc(uint8_t *data, size_t head_bytes, const uint8_t *source,
			     size_t len_bytes)
{
	store32(data + head_bytes + len_bytes,
		~crc32_iscsi((unsigned char *)source, (int)len_bytes, ~wire_crc(data, head_bytes)));
	return head_bytes + len_bytes + WIRE_CRC_BYTES;
}

size_t wire_check_crc(enum protection protection, const uint8_t *data, size_t len)
{
	if (protection == PROTECT_NONE)
		return len;
	len -= WIRE_CRC_BYTES;
	return likely(load32(data + len) == wire_crc(data, len)) ? len : 0;
}

/* ---- Messages ---- */

bool opcode_is_rma(enum opcode opcode)
{
	return opcode >= OP_PUT;
}

uint32_t op_hdr_bytes(enum opcode opcode)
{
	if (opcode == OP_PLAIN)
		return 0;
	return opcode == OP_TAGGED ? sizeof(uint64_t) : OP_HDR_MAX_BYTES;
}

uint8_t *op_hdr_put(uint8_t *at, enum opcode opcode, const struct op_hdr *op_hdr)
{
	if (opcode != OP_PLAIN)
		at = store64(at, op_hdr->tag);
	if (!opcode_is_rma(opcode))
		return at;
	return store8(store64(at, op_hdr->offset),
		      (uint8_t)(op_hdr->notify | op_hdr->atomic << OP_HDR_ATOMIC_SHIFT));
}

uint32_t entry_lead_bytes(bool has_imm)
{
	return has_imm ? ENTRY_MAX_LEAD : ENTRY_HEAD_BYTES;
}

uint8_t *entry_put_lead(uint8_t *at, uint32_t len, uint64_t imm)
{
	if (imm == 0)
		return store16(at, (uint16_t)len);
	return store64(store16(at, (uint16_t)(len | ENTRY_HAS_IMM)), imm);
}

uint32_t entry_bytes(uint16_t head)
{
	return entry_lead_bytes(head & ENTRY_HAS_IMM) + (head & ENTRY_LEN_MASK);
}

struct credit wire_parcel_cost(uint32_t count, uint32_t body_bytes)
{
	return (struct credit){ count, (uint32_t)align_up(body_bytes, ENTRY_ALIGN) };
}

struct credit wire_message_cost(enum opcode opcode, uint64_t len_bytes, bool has_imm)
{
	if (len_bytes > WIRE_EAGER_BYTES || opcode == OP_GET)
		return WIRE_ANNOUNCE_COST;
	return wire_parcel_cost(1, entry_lead_bytes(has_imm) + op_hdr_bytes(opcode) +
					   (uint32_t)len_bytes);
}

static bool head_is_valid(uint16_t head)
{
	return (head & (ENTRY_RESERVED | ENTRY_LEN_MASK)) <= WIRE_EAGER_BYTES;
}

bool wire_body_valid(const uint8_t *body, uint32_t body_bytes, uint32_t count)
{
	uint32_t at = 0;
	uint32_t end = 0;

	if (count == 1 && body_bytes >= ENTRY_HEAD_BYTES) {
		const uint16_t head = load16(body);

		return head_is_valid(head) && entry_bytes(head) == body_bytes;
	}
	while (count > 0) {
		if (at + ENTRY_HEAD_BYTES > body_bytes)
			return false;

		const uint16_t head = load16(body + at);
		const uint32_t size = entry_bytes(head);

		if (!head_is_valid(head))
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

/* In place: a header built on the stack and copied stalls on its own stores. */
static inline void parse_op_hdr(const uint8_t *at, enum opcode opcode, struct op_hdr *op_hdr)
{
	op_hdr->tag = opcode != OP_PLAIN ? load64(at) : 0;
	op_hdr->offset = opcode_is_rma(opcode) ? load64(at + 8) : 0;
	op_hdr->notify = opcode_is_rma(opcode) && (load8(at + 16) & 1);
	op_hdr->atomic =
		opcode == OP_PUT ? (load8(at + 16) & OP_HDR_ATOMIC_MASK) >> OP_HDR_ATOMIC_SHIFT : 0;
}

uint32_t wire_parse_entry(const uint8_t *entry, uint32_t len, struct msg_hdr *hdr)
{
	const enum opcode opcode = hdr->opcode;

	if (len < ENTRY_HEAD_BYTES)
		return 0;

	const uint16_t head = load16(entry);
	const uint32_t lead_bytes = entry_lead_bytes(head & ENTRY_HAS_IMM);
	const uint32_t size = entry_bytes(head);
	const uint32_t data_at = lead_bytes + op_hdr_bytes(opcode);

	if ((head & ENTRY_RESERVED) || size > len || size - data_at > WIRE_EAGER_BYTES)
		return 0;
	hdr->imm = head & ENTRY_HAS_IMM ? load64(entry + ENTRY_HEAD_BYTES) : 0;
	parse_op_hdr(entry + lead_bytes, opcode, &hdr->op_hdr);
	hdr->data = entry + data_at;
	hdr->len_bytes = size - data_at;
	return size;
}

struct msg_hdr wire_parse_rts(const struct chunk *chunk)
{
	struct msg_hdr hdr = { .opcode = chunk->opcode,
			       .seq = chunk->seq,
			       .imm = chunk->imm,
			       .len_bytes = chunk->total_bytes };

	parse_op_hdr(chunk->data, chunk->opcode, &hdr.op_hdr);
	return hdr;
}

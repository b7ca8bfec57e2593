/* SPDX-License-Identifier: BSD-3-Clause */
/* The parser. The datagram may be memory that the sender can still write: read each byte once. */
#include "proto/wire.h"

static struct credit load_credit(const uint8_t *at)
{
	return (struct credit){ load32(at), load32(at + 4) };
}

struct frame_header wire_parse_header(const struct header_words *words)
{
	const uint16_t run = (uint16_t)(words->acks >> 32);

	return (struct frame_header){
		.number = words->number,
		.ack = (uint32_t)words->acks,
		.ack_run = run & WIRE_MAX_ACK_RUN,
		.signals = run & ~WIRE_MAX_ACK_RUN,
		.ack_delay = (uint16_t)(words->acks >> 48),
		.limit = { (uint32_t)words->limit, (uint32_t)(words->limit >> 32) },
	};
}

static bool announcement_valid(const struct load *load)
{
	if (load->form == FORM_PLAIN)
		return load->total_bytes > WIRE_EAGER_BYTES;
	if (load->total_bytes > WIRE_MAX_TRANSFER_BYTES)
		return false;
	if (load->form == FORM_PUT)
		return load->total_bytes > WIRE_EAGER_BYTES;
	return load->form == FORM_GET || load->total_bytes > 0;
}

static bool parse_rare_load(const uint8_t *at, size_t len, struct load *load, size_t *head_bytes)
{
	switch (load->type) {
	case RECORD_FRAGMENT:
		if (len <= RECORD_FRAGMENT_BYTES || load->form == FORM_GET)
			return false;
		*head_bytes = RECORD_FRAGMENT_BYTES;
		load->count = load8(at + 1);
		load->seq = load32(at + 2);
		load->total_bytes = load16(at + 6);
		load->offset = load16(at + 8);
		return load->count > 0 && load->total_bytes <= WIRE_MAX_BODY_BYTES &&
		       load->offset + len - RECORD_FRAGMENT_BYTES <= load->total_bytes;
	case RECORD_ANNOUNCE:
		if (len != RECORD_ANNOUNCE_BYTES + label_bytes(load->form))
			return false;
		*head_bytes = RECORD_ANNOUNCE_BYTES;
		load->count = 1;
		load->seq = load32(at + 1);
		load->total_bytes = load64(at + 5);
		load->imm = load64(at + 13);
		return announcement_valid(load);
	case RECORD_BULK:
		if (len <= RECORD_BULK_BYTES ||
		    (load->form != FORM_PLAIN && load->form != FORM_GET))
			return false;
		*head_bytes = RECORD_BULK_BYTES;
		load->seq = load32(at + 1);
		load->offset = load64(at + 5);
		return load->offset <= UINT64_MAX - len;
	case RECORD_RESULT:
		if (len != RECORD_RESULT_BYTES || load->form != FORM_PLAIN)
			return false;
		*head_bytes = RECORD_RESULT_BYTES;
		load->seq = load32(at + 1);
		load->refused = load8(at + 5) != 0;
		return true;
	default:
		return false;
	}
}

bool wire_parse_load(uint8_t type, const uint8_t *at, size_t len, struct load *load)
{
	size_t head_bytes = RECORD_PARCEL_BYTES;

	load->type = type & RECORD_TYPE_MASK;
	load->form = (type & RECORD_FORM_MASK) >> RECORD_FORM_SHIFT;
	load->urgent = type & RECORD_URGENT;
	load->squeezed = type & RECORD_SQUEEZED;
	if (load->type == RECORD_PARCEL) {
		if (len <= head_bytes || len > head_bytes + WIRE_MAX_BODY_BYTES ||
		    load->form == FORM_GET)
			return false;
		load->count = load8(at + 1);
		load->seq = load32(at + 2);
		load->total_bytes = len - head_bytes;
		if (load->count == 0)
			return false;
	} else if (!parse_rare_load(at, len, load, &head_bytes)) {
		return false;
	}
	load->data = at + head_bytes;
	load->len_bytes = (uint32_t)(len - head_bytes);
	return true;
}

/* Returns the record's size, which may be more than @len if it is cut short or malformed. */
OUT_OF_LINE static size_t parse_control(uint8_t type, const uint8_t *at, size_t len,
					struct frame *frame)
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

bool wire_parse(const uint8_t *data, size_t len, struct frame *frame)
{
	if (len < WIRE_HEADER_BYTES)
		return false;

	const struct header_words words = wire_load_words(data);

	frame->header = wire_parse_header(&words);
	frame->records = 0;
	frame->load.type = RECORD_PAD;

	for (size_t at = WIRE_HEADER_BYTES; at < len;) {
		const uint8_t type = load8(data + at);

		if (likely(type > RECORD_CROWD))
			return wire_parse_load(type, data + at, len - at, &frame->load);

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
static inline void parse_label(const uint8_t *at, enum form form, struct label *label)
{
	label->tag = form != FORM_PLAIN ? load64(at) : 0;
	label->offset = form_is_access(form) ? load64(at + 8) : 0;
	label->notify = form_is_access(form) && (load8(at + 16) & 1);
}

struct envelope wire_announcement(const struct load *load)
{
	struct envelope envelope = { .form = load->form,
				     .seq = load->seq,
				     .imm = load->imm,
				     .len_bytes = load->total_bytes };

	parse_label(load->data, load->form, &envelope.label);
	return envelope;
}

uint32_t wire_parse_entry(const uint8_t *entry, uint32_t len, struct envelope *envelope)
{
	const enum form form = envelope->form;

	if (len < ENTRY_HEAD_BYTES)
		return 0;

	const uint16_t head = load16(entry);
	const uint32_t lead_bytes = entry_lead_bytes(head & ENTRY_HAS_IMM);
	const uint32_t size = lead_bytes + (head & ENTRY_LEN_MASK);
	const uint32_t data_at = lead_bytes + label_bytes(form);

	if ((head & ENTRY_RESERVED) || size > len || size - data_at > WIRE_EAGER_BYTES)
		return 0;
	envelope->imm = head & ENTRY_HAS_IMM ? load64(entry + ENTRY_HEAD_BYTES) : 0;
	parse_label(entry + lead_bytes, form, &envelope->label);
	envelope->data = entry + data_at;
	envelope->len_bytes = size - data_at;
	return size;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The parsers of our own frames, on bare bytes. With no endpoint to set up, this tries far more
 * of them than the connection target can, and holds each to what its callers rely on.
 */
#include <stdlib.h>

#include "proto/handshake.h"
#include "tests/fuzz/network/scenes.h"

static void check_plain_body(const uint8_t *body, uint32_t body_bytes, uint32_t count)
{
	struct envelope envelope = { .form = FORM_PLAIN };
	size_t end = 0;

	for (; count > 0; count--) {
		const size_t at = align_up(end, ENTRY_ALIGN);
		const uint32_t size = wire_parse_entry(body + min_u64(at, body_bytes),
						       excess(body_bytes, at), &envelope);

		FUZZ_CHECK(size > 0);
		end = at + size;
	}
	FUZZ_CHECK(end == body_bytes);
}

static void check_parcel(const struct load *load)
{
	struct envelope envelope = { .form = load->form };

	if (wire_body_valid(load->data, load->len_bytes, load->count))
		check_plain_body(load->data, load->len_bytes, load->count);
	if (wire_parse_entry(load->data, load->len_bytes, &envelope) > 0) {
		FUZZ_CHECK(envelope.len_bytes <= WIRE_EAGER_BYTES);
		fuzz_touch(envelope.data, envelope.len_bytes);
	}
}

/* A load runs to @end, and written again it reads the same. */
static void check_load(const struct load *load, const uint8_t *end)
{
	uint8_t head[RECORD_ANNOUNCE_BYTES];
	const size_t head_bytes = wire_put_load(head, load) - head;

	FUZZ_CHECK(load->data + load->len_bytes == end);
	FUZZ_CHECK(load->type == RECORD_RESULT ||
		   memcmp(head, load->data - head_bytes, head_bytes) == 0);
	if (load->type == RECORD_PARCEL)
		check_parcel(load);
	if (load->type == RECORD_PARCEL || load->type == RECORD_FRAGMENT)
		FUZZ_CHECK(load->count > 0 && load->total_bytes <= WIRE_MAX_BODY_BYTES &&
			   load->offset + load->len_bytes <= load->total_bytes);
	if (load->type == RECORD_BULK)
		FUZZ_CHECK(load->offset + load->len_bytes > load->offset);
	if (load->type == RECORD_ANNOUNCE)
		FUZZ_CHECK(wire_announcement(load).len_bytes <= WIRE_MAX_TRANSFER_BYTES ||
			   load->form == FORM_PLAIN);
}

static void check_frame(const uint8_t *data, size_t len)
{
	struct frame frame = { 0 };

	if (!wire_parse(data, len, &frame))
		return;
	FUZZ_CHECK(frame.range_count <= WIRE_MAX_ACK_RANGES &&
		   frame.grant_count <= WIRE_MAX_GRANTS);
	fuzz_touch(frame.ranges, frame.range_count * RECORD_ACK_RANGE_BYTES);
	fuzz_touch(frame.grants, frame.grant_count * sizeof(uint32_t));
	if (frame.load.type != RECORD_PAD)
		check_load(&frame.load, data + len);
}

static void check_handshake(const uint8_t *data, size_t len)
{
	struct handshake hs;

	if (!handshake_parse(data, len, &hs))
		return;

	uint8_t *again = fuzz_alloc(len);
	const size_t written = handshake_write(again, &hs);

	FUZZ_CHECK(memcmp(again + WIRE_TAG_BYTES, data + WIRE_TAG_BYTES,
			  written - WIRE_TAG_BYTES) == 0);
	free(again);
}

/* The tape starts at the first record, or at a handshake's kind. Zeros may follow it. */
void scene_frame(struct tape *tape)
{
	const uint8_t choice = tape_u8(tape);
	const size_t lead_bytes = choice & 1 ? WIRE_TAG_BYTES : WIRE_HEADER_BYTES;
	const size_t zero_bytes = choice & 2 ? tape_size(tape) : 0;
	const size_t len = lead_bytes + tape->left + zero_bytes;
	uint8_t *data = fuzz_alloc(len);

	tape_read(tape, data + lead_bytes, tape->left);
	check_frame(data, len);
	check_handshake(data, len);
	free(data);
}

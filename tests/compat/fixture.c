/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/compat/fixture.h"

#include <inttypes.h>
#include <sodium/utils.h>
#include <stdlib.h>

#include "proto/wire.h"

#define SHOWN_BYTES 32

struct fixture fixture_open(const char *path)
{
	const struct fixture fixture = { .file = fopen(path, "re") };

	ck_assert_msg(fixture.file != NULL, "cannot open %s", path);
	return fixture;
}

char fixture_next(struct fixture *fixture)
{
	while (fgets(fixture->line, sizeof(fixture->line), fixture->file)) {
		fixture->number++;
		fixture->line[strcspn(fixture->line, "\r\n")] = '\0';
		fixture->text = fixture->line + 1;
		if (fixture->line[0] != '\0' && fixture->line[0] != '#')
			return fixture->line[0];
	}
	ck_assert_int_eq(fclose(fixture->file), 0);
	return '\0';
}

static size_t word_bytes(const char *word, const struct blank *blank, uint8_t *at, size_t room)
{
	const char *end;
	size_t len;

	for (; blank != NULL && blank->name != NULL; blank++) {
		if (strcmp(word, blank->name) == 0 && blank->len <= room) {
			memcpy(at, blank->bytes, blank->len);
			return blank->len;
		}
	}
	ck_assert_int_eq(sodium_hex2bin(at, room, word, strlen(word), NULL, &len, &end), 0);
	ck_assert_msg(len > 0 && (*end == '\0' || *end == '*'), "'%s' is not hex", word);
	if (*end == '*') {
		len = strtoul(end + 1, NULL, 10);
		ck_assert_uint_le(len, room);
		memset(at, at[0], len);
	}
	return len;
}

size_t fixture_bytes(struct fixture *fixture, const struct blank *blanks, uint8_t *frame)
{
	size_t len = 0;

	for (const char *word; (word = strtok_r(NULL, " ", &fixture->text)) != NULL;)
		len += word_bytes(word, blanks, frame + len, FIXTURE_FRAME_BYTES - len);
	return len;
}

/* A field that is zero is left out. */
static void field(FILE *out, const char *name, uint64_t value)
{
	if (value != 0)
		fprintf(out, value > UINT32_MAX ? " %s=%#" PRIx64 : " %s=%" PRIu64, name, value);
}

static void credit_field(FILE *out, const char *name, struct credit credit)
{
	if (credit_any(credit))
		fprintf(out, " %s=%u,%u", name, credit.sends, credit.bytes);
}

void fixture_describe_data(FILE *out, const uint8_t *data, size_t len)
{
	char hex[2 * SHOWN_BYTES + 1];

	if (len > SHOWN_BYTES)
		fprintf(out, " data=%zu:%08x", len, wire_crc(data, len));
	else if (len > 0)
		fprintf(out, " data=%s", sodium_bin2hex(hex, sizeof(hex), data, len));
}

static void describe_signature(FILE *out, const struct handshake *hs)
{
	fputs(" signed", out);
	fixture_describe_data(out, hs->mac, sizeof(hs->mac));
}

static void describe_handshake(FILE *out, const struct handshake *hs)
{
	static const char *const kinds[] = {
		"HELLO", "RETRY", "WELCOME", "REFUSE", "RESET", "QUERY"
	};

	fprintf(out, " %s", kinds[hs->kind - HANDSHAKE_HELLO]);
	field(out, "version", hs->version);
	field(out, "datagram", hs->datagram_bytes);
	field(out, "first", hs->first_number);
	field(out, "from", hs->from_id);
	if (hs->kind == HANDSHAKE_RESET && hs->is_signed) {
		describe_signature(out, hs);
		return;
	}
	field(out, hs->kind == HANDSHAKE_QUERY ? "key" : "to", hs->to_id);
	field(out, "features", hs->features);
	field(out, hs->kind == HANDSHAKE_RETRY ? "stale" : "largest", hs->max_message_bytes);
	credit_field(out, "credit", hs->credit);
	field(out, "stamp", hs->cookie.stamp);
	field(out, "mac", hs->cookie.mac);
	field(out, hs->kind == HANDSHAKE_REFUSE ? "reason" : "jitter", hs->reason);
	field(out, hs->kind == HANDSHAKE_RETRY ? "port" : "slots", hs->port);
	field(out, "cause", hs->cause);
	fixture_describe_data(out, hs->data, hs->data_len);
	if (hs->is_signed)
		describe_signature(out, hs);
}

static void describe_controls(FILE *out, const struct packet *frame)
{
	static const char *const names[] = {
		[RECORD_PAD] = "PAD",	    [RECORD_PING] = "PING",
		[RECORD_ACK] = "ACK",	    [RECORD_REQUEST] = "REQUEST",
		[RECORD_RETURN] = "RETURN", [RECORD_RECALL] = "RECALL",
		[RECORD_GRANT] = "GRANT",   [RECORD_CLOSE] = "CLOSE",
		[RECORD_CROWD] = "CROWD",
	};

	for (enum record type = RECORD_PAD; type <= RECORD_CROWD; type++) {
		if (!(frame->records & RECORD_BIT(type)))
			continue;
		fprintf(out, " %s", names[type]);
		if (type == RECORD_ACK) {
			field(out, "marked", frame->congested_count);
			for (size_t i = 0; i < frame->range_count; i++)
				fprintf(out, " range=%u,%u", frame->ranges[i].gap,
					frame->ranges[i].len);
		} else if (type == RECORD_RETURN) {
			credit_field(out, "returned", frame->returned);
			credit_field(out, "cap", frame->cap);
		} else if (type == RECORD_RECALL) {
			credit_field(out, "recall", frame->recall);
		} else if (type == RECORD_GRANT) {
			for (size_t i = 0; i < frame->grant_count; i++)
				field(out, "parcel", frame->grants[i]);
		} else if (type == RECORD_CLOSE) {
			fprintf(out, " cause=%u", frame->close_cause);
			field(out, "reason", frame->close_reason);
		}
	}
	if (frame->records & RECORD_BIT(RECORD_PROOF)) {
		fputs(" PROOF", out);
		field(out, "key", frame->proof.key_id);
		fixture_describe_data(out, frame->proof.mac, sizeof(frame->proof.mac));
	}
}

static void describe_message(FILE *out, const struct msg_hdr *message)
{
	fputs(" |", out);
	field(out, "imm", message->imm);
	field(out, opcode_is_rma(message->opcode) ? "key" : "tag", message->op_hdr.tag);
	field(out, "offset", message->op_hdr.offset);
	field(out, "notify", message->op_hdr.notify);
	if (message->data != NULL)
		fixture_describe_data(out, message->data, message->len_bytes);
	else
		field(out, "length", message->len_bytes);
}

static void describe_body(FILE *out, const struct chunk *chunk)
{
	struct msg_hdr message = { .opcode = chunk->opcode };

	ck_assert(chunk->opcode != OP_PLAIN ||
		  wire_body_valid(chunk->data, chunk->len_bytes, chunk->count));
	for (size_t at = 0; at < chunk->len_bytes;) {
		const uint32_t size = wire_parse_entry(chunk->data + at,
						       chunk->len_bytes - (uint32_t)at, &message);

		ck_assert_uint_gt(size, 0);
		describe_message(out, &message);
		at += align_up(size, ENTRY_ALIGN);
	}
}

static void describe_load(FILE *out, const struct chunk *chunk)
{
	static const char *const types[] = { [RECORD_PARCEL] = "PARCEL",
					     [RECORD_FRAGMENT] = "FRAGMENT",
					     [RECORD_ANNOUNCE] = "ANNOUNCE",
					     [RECORD_BULK] = "BULK",
					     [RECORD_RESULT] = "RESULT" };
	static const char *const forms[] = {
		[OP_PLAIN] = "", [OP_TAGGED] = " tagged", [OP_PUT] = " put", [OP_GET] = " get"
	};

	fprintf(out, "%s%s %s%s", chunk->marks & RECORD_URGENT ? " prompt" : "",
		chunk->marks & RECORD_SQUEEZED ? " squeezed" : "", types[chunk->type],
		forms[chunk->opcode]);
	field(out, "parcel", chunk->seq);
	if (chunk->type == RECORD_RESULT) {
		fprintf(out, " refused=%d", chunk->refused);
	} else if (chunk->type == RECORD_ANNOUNCE) {
		const struct msg_hdr message = wire_parse_rts(chunk);

		describe_message(out, &message);
	} else if (chunk->type == RECORD_PARCEL) {
		field(out, "count", chunk->count);
		describe_body(out, chunk);
	} else {
		field(out, "count", chunk->count);
		field(out, "body", chunk->total_bytes);
		field(out, "offset", chunk->offset);
		fixture_describe_data(out, chunk->data, chunk->len_bytes);
	}
}

static void describe_frame(FILE *out, const struct packet *frame)
{
	field(out, "number", frame->header.number);
	field(out, "ack", frame->header.ack);
	field(out, "run", frame->header.ack_run);
	field(out, "no_eager", !!(frame->header.signals & SIGNAL_NO_EAGER));
	field(out, "unmatched_full", !!(frame->header.signals & SIGNAL_UNMATCHED_FULL));
	field(out, "delay", frame->header.ack_delay);
	credit_field(out, "limit", frame->header.limit);
	describe_controls(out, frame);
	if (frame->chunk.type != RECORD_PAD)
		describe_load(out, &frame->chunk);
}

void fixture_describe(FILE *out, const uint8_t *data, size_t len)
{
	struct packet frame = { 0 };
	struct handshake hs;

	ck_assert_uint_ge(len, WIRE_CID_BYTES + WIRE_CRC_BYTES);
	len -= WIRE_CRC_BYTES;
	if (load32(data + len) != wire_crc(data, len))
		fputs(" damaged", out);
	else if (load64(data) == 0 && handshake_parse(data, len, &hs))
		describe_handshake(out, &hs);
	else if (load64(data) != 0 && wire_parse(data, len, &frame))
		describe_frame(out, &frame);
	else
		fputs(" malformed", out);
}

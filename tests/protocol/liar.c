/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/protocol/liar.h"

#include "proto/wire.h"

#define MAX_LIARS    8
#define FIRST_NUMBER 0xfffffff0
#define FRAME_BYTES  1472
#define PIECE_BYTES  1400
#define HEALTHY_TAG  0x600d

static struct liar liars[MAX_LIARS];
static unsigned int liar_count;

static void liar_hear(struct liar *liar, uint8_t *data, size_t len)
{
	const bool sealed = sim_is_sealed(liar->sim);
	struct packet frame;

	if (load64(data) == 0) {
		len -= WIRE_CRC_BYTES;
		SIM_CHECK(liar->sim, handshake_parse(data, len, &liar->handshake), "bad handshake");
		if (sealed && liar->handshake.kind == HANDSHAKE_WELCOME)
			member_hear(&liar->member, data, len, &liar->handshake);
		return;
	}
	if (sealed)
		len = cipher_open(&liar->member.session.cipher,
				  (uint32_t)(load32(data + WIRE_CID_BYTES) - (FIRST_NUMBER - 1)),
				  data, len);
	else
		len -= WIRE_CRC_BYTES;
	SIM_CHECK(liar->sim, wire_parse(data, len, &frame), "bad frame");
	liar->number = frame.header.number;
	liar->limit = frame.header.limit;
	liar->signals = frame.header.signals;
	liar->grants += frame.records & RECORD_BIT(RECORD_GRANT) ? frame.grant_count : 0;
	liar->incast_reports += !!(frame.records & RECORD_BIT(RECORD_CROWD));
	liar->refusals += frame.chunk.type == RECORD_RESULT && frame.chunk.refused;
	liar->bulk_frames += frame.chunk.type == RECORD_BULK;
}

static enum sim_verdict liars_listen(struct sim *s, struct sim_frame *frame, void *arg)
{
	if (frame->to < SIM_C || frame->to - SIM_C >= liar_count)
		return SIM_PASS;

	struct liar *liar = &liars[frame->to - SIM_C];

	liar->heard_frames++;
	liar->heard_bytes += frame->len_bytes;
	liar_hear(liar, frame->data, frame->len_bytes);
	return SIM_DROP;
}

struct sim *liars_world(const struct sluice_options *options)
{
	const struct sim_config config = { .first_number = FIRST_NUMBER - 1 };
	struct sim *s = ops_pair_with(&config, NULL, options);

	liar_count = 0;
	sim_set_filter(s, liars_listen, NULL);
	return s;
}

struct liar *liar_new(struct sim *s)
{
	const struct sim_host_config mute = { .mode = SIM_MANUAL };

	ck_assert_uint_lt(liar_count, MAX_LIARS);
	liars[liar_count] = (struct liar){ .sim = s, .host = sim_add_host(s, &mute) };
	return &liars[liar_count++];
}

void forge(struct sim *s, unsigned int from, const uint8_t *data, size_t len)
{
	uint8_t sealed[FRAME_BYTES];

	SIM_CHECK(s, len + WIRE_CRC_BYTES <= sizeof(sealed), "no frame has %zu bytes", len);
	memcpy(sealed, data, len);
	store32(sealed + len, wire_crc(data, len));
	sim_release(s, sim_frame_new(s, from, SIM_B, sealed, len + WIRE_CRC_BYTES), 0);
	sim_run_for(s, 2 * SIM_POLL_NS);
}

void forge_handshake(struct sim *s, unsigned int from, struct handshake hs)
{
	uint8_t data[WIRE_CID_BYTES + sizeof(hs)];

	forge(s, from, data, handshake_write(data, &hs));
}

struct handshake hello_from(uint64_t id)
{
	return (struct handshake){
		.kind = HANDSHAKE_HELLO,
		.version = WIRE_VERSION,
		.datagram_bytes = FRAME_BYTES,
		.first_number = FIRST_NUMBER,
		.from_id = id,
		.max_message_bytes = GIB,
		.credit = CREDIT_UNLIMITED,
		.rx_slots = UINT16_MAX,
	};
}

static void liar_call(struct liar *liar, struct handshake hello)
{
	uint8_t data[FRAME_BYTES];

	if (!sim_is_sealed(liar->sim)) {
		forge_handshake(liar->sim, liar->host, hello);
		return;
	}
	member_init(&liar->member, liar->sim, SIM_B);
	forge(liar->sim, liar->host, data,
	      member_call(&liar->member, liar->sim, liar->host, SIM_B, hello, data));
}

struct liar *liar_connect(struct sim *s)
{
	return liar_connect_with(s, 0);
}

struct liar *liar_connect_with(struct sim *s, uint64_t features)
{
	struct liar *liar = liar_new(s);
	struct handshake hello = hello_from(sim_random(s, UINT64_MAX));
	const struct handshake *answer = &liar->handshake;

	hello.features = features;
	liar->id = hello.from_id;
	liar_call(liar, hello);
	hello.cookie = answer->cookie;
	liar_call(liar, hello);
	SIM_RUN_UNTIL(s, answer->kind == HANDSHAKE_WELCOME, SIM_MS);

	const struct credit first = { answer->first_number, answer->first_number };

	liar->tag = wire_cid(answer->from_id, hello.from_id);
	liar->first_seq = answer->first_number;
	liar->number = answer->first_number - 1;
	liar->header = (struct packet_header){ .number = FIRST_NUMBER,
					       .ack = liar->number,
					       .limit = credit_add(first, hello.credit) };
	liar->seq = FIRST_NUMBER;
	liar->spent = (struct credit){ FIRST_NUMBER, FIRST_NUMBER };
	liar->limit = credit_add(liar->spent, answer->credit);
	return liar;
}

void liar_say(struct liar *liar, const uint8_t *records, size_t len)
{
	uint8_t data[FRAME_BYTES + WIRE_MAC_BYTES];

	copy_bytes(wire_put_header(data, liar->tag, &liar->header), records, len);
	len += WIRE_HEADER_BYTES;
	if (sim_is_sealed(liar->sim)) {
		len = cipher_seal(&liar->member.session.cipher,
				  (uint32_t)(liar->header.number - FIRST_NUMBER), data, len);
		sim_release(liar->sim, sim_frame_new(liar->sim, liar->host, SIM_B, data, len), 0);
		sim_run_for(liar->sim, 2 * SIM_POLL_NS);
	} else {
		forge(liar->sim, liar->host, data, len);
	}
	liar->header.number++;
}

void liar_load(struct liar *liar, struct chunk chunk, const struct op_hdr *op_hdr)
{
	uint8_t record[FRAME_BYTES] = { 0 };
	uint8_t *at = wire_put_chunk(record, &chunk);

	if (chunk.type == RECORD_ANNOUNCE)
		at = op_hdr_put(at, chunk.opcode, op_hdr != NULL ? op_hdr : &(struct op_hdr){ 0 });
	if (chunk.data != NULL)
		memcpy(at, chunk.data, chunk.len_bytes);
	liar_say(liar, record, (size_t)(at - record) + chunk.len_bytes);
}

void liar_announce(struct liar *liar, enum opcode opcode, struct op_hdr op_hdr, uint64_t len)
{
	const struct chunk chunk = {
		.type = RECORD_ANNOUNCE, .opcode = opcode, .seq = liar->seq++, .total_bytes = len
	};

	liar->spent = credit_add(liar->spent, wire_message_cost(opcode, len, false));
	liar_load(liar, chunk, &op_hdr);
}

void liar_send_data(struct liar *liar, enum opcode opcode, struct op_hdr op_hdr, uint64_t imm,
		    const void *data, uint32_t len)
{
	uint8_t body[WIRE_MAX_BODY_BYTES];
	uint8_t *at =
		op_hdr_put(entry_put_lead(body, op_hdr_bytes(opcode) + len, imm), opcode, &op_hdr);
	const uint32_t body_bytes = (uint32_t)(at - body) + len;
	struct chunk chunk = {
		.type = body_bytes <= PIECE_BYTES ? RECORD_PARCEL : RECORD_FRAGMENT,
		.opcode = opcode,
		.count = 1,
		.seq = liar->seq++,
		.total_bytes = body_bytes,
	};

	memcpy(at, data, len);
	liar->spent = credit_add(liar->spent, wire_message_cost(opcode, len, imm != 0));
	for (; chunk.offset < body_bytes; chunk.offset += PIECE_BYTES) {
		chunk.data = body + chunk.offset;
		chunk.len_bytes = MIN(PIECE_BYTES, body_bytes - chunk.offset);
		liar_load(liar, chunk, NULL);
	}
}

void liar_send(struct liar *liar, enum opcode opcode, struct op_hdr op_hdr, uint32_t len)
{
	uint8_t data[FRAME_BYTES];

	liar_send_data(liar, opcode, op_hdr, 0, memset(data, 0xee, len), len);
}

void liar_ack(struct liar *liar)
{
	liar->header.ack = liar->number;
	liar->header.ack_run = WIRE_MAX_ACK_RUN;
	liar_say(liar, NULL, 0);
}

void liar_grant(struct liar *liar, uint32_t seq)
{
	uint8_t record[6] = { RECORD_GRANT, 1 };

	store32(record + 2, seq);
	liar_say(liar, record, sizeof(record));
}

bool liar_affords(struct liar *liar, struct credit cost)
{
	if (!credit_covers(credit_excess(liar->limit, liar->spent), cost)) {
		liar_say(liar, &(uint8_t){ RECORD_REQUEST }, 1);
		sim_run_for(liar->sim, 2 * WIRE_MAX_ACK_DELAY_NS);
	}
	return credit_covers(credit_excess(liar->limit, liar->spent), cost);
}

const struct sim_peer *liar_peer(const struct liar *liar)
{
	return sim_peer(liar->sim, SIM_B, liar->host);
}

void liar_evict(struct liar *liar)
{
	disconnect(liar->sim, SIM_B, liar->host, 0, SLUICE_ABORT);
	expect_end(liar->sim, SIM_B, liar->host, -ECONNABORTED);
}

struct op *send_large_plain(struct sim *s)
{
	struct sim_peer *peer = sim_peer(s, SIM_A, SIM_B);
	struct op *send = op_sink(LARGE_BYTES);

	sim_fill(send->iov.iov_base, LARGE_BYTES, peer->sent);
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), peer->handle, &send->iov, 1, peer->sent++,
				     send, SLUICE_COMPLETION | SLUICE_QUEUE),
			 0);
	return send;
}

void expect_others_flow(struct sim *s)
{
	const uint64_t start_ns = sim_now(s);
	const struct op *region = region_new(s, LARGE_BYTES, BOTH_RIGHTS);

	await_op(s, send_large_plain(s), 0);
	transfer(s, SIM_A, SIM_B, SMALL_BYTES, 200);
	transfer(s, SIM_B, SIM_A, SMALL_BYTES, 200);
	for (size_t i = 0; i < LENGTH_COUNT; i++) {
		const struct op *receive = post_tag(s, HEALTHY_TAG, lengths[i]);

		expect_delivery(s, receive, send_tag(s, HEALTHY_TAG, lengths[i]));
	}

	const struct op *put = start_access(s, SLUICE_OP_PUT, region->tag, 0, LARGE_BYTES, 0);
	const struct op *get = start_access(s, SLUICE_OP_GET, region->tag, 0, LARGE_BYTES, 0);

	await_op(s, get, 0);
	ck_assert(memcmp(get->iov.iov_base, put->iov.iov_base, LARGE_BYTES) == 0);
	ck_assert_uint_lt(sim_now(s) - start_ns, SETTLE_NS);
}

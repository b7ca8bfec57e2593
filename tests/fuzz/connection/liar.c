/* SPDX-License-Identifier: BSD-3-Clause */
/* The liars' frames. Any field may be false, but unless the tape says so none is. */
#include "tests/fuzz/connection/connection.h"

#define FRAME_ROOM_BYTES 16384
#define MAX_ROW		 40 /* more than a burst */

/* What a row of frames has in common. */
struct row {
	struct stage *stage;
	struct conn *conn;
	struct packet_header header;
	uint8_t controls[512];
	size_t control_bytes;
	unsigned int count;
	uint8_t style;
};

enum {
	STYLE_URGENT = 1 << 0,
	STYLE_SQUEEZED = 1 << 1,
	STYLE_PROBES = STYLE_SQUEEZED, /* where there is no load */
	STYLE_CONGESTED = 1 << 2,
	STYLE_CONTROLS = 1 << 3,
	STYLE_HOLES = 1 << 4,	 /* skip every other packet number */
	STYLE_UNSTEADY = 1 << 5, /* ask the tape about each frame */
	STYLE_NO_ACK = 1 << 6,
	STYLE_LAZY = STYLE_NO_ACK, /* for a parcel */
	STYLE_ROW = 1 << 7,
};

static struct net_addr liar_addr(const struct stage *stage)
{
	struct net_addr addr = stage->ep->link.driver->addr;

	addr.host[3] += stage->liar->host - VICTIM;
	return addr;
}

uint8_t liar_lane(const struct stage *stage)
{
	return stage->liar->traits & TRAIT_LANE_MASK;
}

/* Most bits of the byte mean nothing yet. */
void liar_change_traits(struct stage *stage)
{
	stage->liar->traits = tape_u8(stage->tape);
}

struct peer *liar_peer(const struct stage *stage)
{
	const struct net_addr addr = liar_addr(stage);

	return peers_by_addr(&stage->ep->peers, &addr, liar_lane(stage));
}

static struct peer *honest_peer(const struct stage *stage)
{
	return peers_by_handle(&stage->ep->peers, sim_peer(stage->sim, VICTIM, HONEST)->handle);
}

struct peer *liar_target(const struct stage *stage)
{
	struct peer *own = liar_peer(stage);

	return own == NULL && stage->cast == CAST_OUTSIDERS ? honest_peer(stage) : own;
}

/*
 * A fuzzer that watches comparisons can learn the honest peer's tags, which no liar can. Where
 * there are keys, that must not help.
 */
static bool names_honest(const struct stage *stage, const uint8_t *data, size_t len)
{
	const struct peer *honest = honest_peer(stage);

	FUZZ_CHECK(honest != NULL);
	if (stage->cast != CAST_CLEAR)
		return false;
	return (len >= WIRE_CID_BYTES && load64(data) == honest->conn.path.cid_in) ||
	       (len >= HANDSHAKE_RESET_BYTES && load64(data + 16) == honest->conn.path.cid_out);
}

/* It arrives when time next passes, in one burst with the others. */
static void liar_send(struct stage *stage, const uint8_t *data, size_t len, bool congested)
{
	static uint8_t room[FRAME_ROOM_BYTES + WIRE_MAC_BYTES];

	if (names_honest(stage, data, len))
		return;
	memcpy(room, data, len);
	len = stage->cast != CAST_CLEAR
		      ? keys_seal(stage, room, len)
		      : wire_add_crc(stage->ep->link.params.protection, room, len);

	struct sim_frame *frame = sim_frame_new(stage->sim, stage->liar->host, VICTIM, room, len);

	frame->ecn = congested ? ECN_CONGESTED : ECN_CAPABLE;
	frame->source = stage->liar->source;
	sim_release(stage->sim, frame, 0);
}

void liar_noise(struct stage *stage)
{
	const struct peer *peer = liar_target(stage);
	const size_t len = tape_u8(stage->tape);
	uint8_t data[UINT8_MAX] = { 0 };
	const unsigned int depth = tape_below(stage->tape, 4);

	tape_read(stage->tape, data, len);
	if (depth == 0) {
		if (!names_honest(stage, data, len))
			sim_release(stage->sim,
				    sim_frame_new(stage->sim, stage->liar->host, VICTIM, data, len),
				    0);
		return;
	}
	if (depth >= 2 && peer != NULL)
		store64(data, peer->conn.path.cid_in);
	if (depth == 3 && peer != NULL)
		store32(store32(data + WIRE_CID_BYTES, stage->liar->number++),
			peer->conn.path.largest_acked);
	liar_send(stage, data, len, false);
}

static struct handshake good_handshake(struct stage *stage, uint8_t kind, uint64_t id)
{
	struct peers *peers = &stage->ep->peers;
	const struct net_addr addr = liar_addr(stage);
	const struct peer *peer = liar_target(stage);

	return (struct handshake){
		.kind = kind,
		.version = WIRE_VERSION,
		.datagram_bytes = UINT16_MAX,
		.first_number = UINT32_MAX - 20,
		.from_id = kind >= HANDSHAKE_RESET && peer != NULL ? peer->conn.path.cid_out : id,
		.to_id = peer != NULL ? peer->conn.handshake.id : 0,
		.max_message_bytes = MESSAGE_BYTES,
		.credit = CREDIT_FLOOR,
		.cookie = cookie_issue(&peers->secret,
				       peers_hash_addr(peers, &addr, liar_lane(stage)), id,
				       sim_now(stage->sim)),
		.rx_slots = 1024,
		.features = FEATURE_ATOMICS | FEATURE_SEGMENTS | FEATURE_ONE_COPY |
			    (stage->has_services ? FEATURE_LANES : 0),
		.traits = stage->liar->traits,
	};
}

void liar_connect(struct stage *stage)
{
	struct handshake hello = good_handshake(stage, HANDSHAKE_HELLO, stage->liar->host);
	const struct net_addr addr = liar_addr(stage);
	uint8_t data[WIRE_CID_BYTES + sizeof(hello)];

	hello.features |= FEATURE_ROUTES;
	hello.other_address = (struct wire_address){ .port = addr.port, .ip_version = 4 };
	memcpy(hello.other_address.host, addr.host, sizeof(hello.other_address.host));
	hello.other_address.host[1] += SIM_SECOND_NIC;
	liar_send(stage, data, handshake_write(data, &hello), false);
}

void liar_handshake(struct stage *stage)
{
	struct tape *tape = stage->tape;
	const uint8_t kind =
		HANDSHAKE_HELLO +
		tape_below(tape, stage->cast != CAST_CLEAR ? HANDSHAKE_QUERY : HANDSHAKE_RESET);
	struct handshake hs = good_handshake(stage, kind, tape_below(tape, 8));
	uint8_t data[WIRE_CID_BYTES + sizeof(hs)];

	for (unsigned int left = tape_below(tape, 4); left > 0; left--) {
		const size_t field_count = offsetof(struct handshake, data) / sizeof(uint32_t);
		uint8_t *field = (uint8_t *)&hs + tape_below(tape, field_count) * sizeof(uint32_t);

		store32(field, tape_u32(tape));
	}
	if (kind == HANDSHAKE_RETRY && tape_below(tape, 2) == 0)
		hs.port = 0;

	const unsigned int lack = tape_below(tape, 8);

	if (lack == 7)
		hs.cookie = (struct cookie){ 0 };
	if (lack == 6)
		hs.version = 0;
	memcpy(store64(data, 0), &hs, sizeof(hs));
	liar_send(stage, data, tape_damage(tape, data, WIRE_CID_BYTES + sizeof(hs)), false);
}

/* @base, and then some more. */
static struct credit credit_above(struct tape *tape, struct credit base)
{
	const uint32_t sends = tape_near(tape, tape_u8(tape));

	return credit_add(base, (struct credit){ sends, tape_near(tape, sends * 1024) });
}

/* One of the victim's latest parcels. */
static uint32_t victim_seq(struct tape *tape, const struct conn *conn)
{
	return conn->stream.sendq.next_seq - 1 - tape_below(tape, RECENT_SEQS);
}

static uint8_t *put_control(struct tape *tape, const struct conn *conn, uint8_t type, uint8_t *at)
{
	unsigned int count;

	at = store8(at, type);
	switch (type) {
	case RECORD_ACK:
		at = store32(at, tape_near(tape, conn->path.congested_count + tape_u8(tape)));
		count = tape_below(tape, WIRE_MAX_ACK_RANGES + 2);
		for (at = store8(at, count); count > 0; count--) {
			const uint8_t range = tape_near(tape, 0x11);

			at = store16(store16(at, range & 15), range >> 4);
		}
		return at;
	case RECORD_RETURN:
		at = wire_put_credit(at, credit_above(tape, conn->stream.rx.returned));
		return wire_put_credit(at, credit_above(tape, CREDIT_NONE));
	case RECORD_RECALL:
		return wire_put_credit(at, credit_above(tape, conn->stream.tx.recalled));
	case RECORD_DEMAND:
	case RECORD_CEILING:
		return wire_put_credit(at, credit_above(tape, CREDIT_NONE));
	case RECORD_GRANT:
		count = tape_below(tape, WIRE_MAX_GRANTS + 2);
		at = store8(at, count);
		for (uint32_t seq = victim_seq(tape, conn); count > 0; count--)
			at = store32(at, seq + 1 - count);
		return at;
	case RECORD_CLOSE:
		at = store8(at, tape_below(tape, CLOSE_VERSION + 2));
		return store32(at, type);
	default:
		return at;
	}
}

static void row_add_controls(struct row *row)
{
	struct tape *tape = row->stage->tape;
	uint8_t *at = row->controls;

	for (unsigned int left = 1 + tape_below(tape, 2); left > 0; left--)
		at = put_control(tape, row->conn, tape_below(tape, RECORD_CEILING + 1), at);
	row->control_bytes = at - row->controls;
}

static void row_add_acks(struct row *row)
{
	struct tape *tape = row->stage->tape;
	struct packet_header *header = &row->header;

	header->ack = tape_near(tape, row->conn->path.next_number - 1);
	header->ack_run = WIRE_MAX_ACK_RUN & tape_near(tape, (uint64_t)tape_u8(tape) - 1);
	header->ack_delay = tape_near(tape, 0);
	header->signals = tape_u8(tape) << 8 & ~WIRE_MAX_ACK_RUN;
	header->limit = credit_above(tape, header->limit);
}

/* False if the liar has no connection. */
static bool row_start(struct stage *stage, struct row *row)
{
	struct liar *liar = stage->liar;
	struct peer *peer = liar_target(stage);

	if (peer == NULL || peer->conn.path.cid_in == 0)
		return false;

	struct conn *conn = &peer->conn;

	if (liar->tag != conn->path.cid_in) {
		liar->tag = conn->path.cid_in;
		liar->number = (uint32_t)conn->path.acks.next;
		liar->seq = conn->stream.recvq.next_seq;
	}
	*row = (struct row){
		.stage = stage,
		.conn = conn,
		.header = { .ack = conn->path.largest_acked, .limit = conn->stream.tx.limit },
		.style = tape_u8(stage->tape),
	};
	row->count = row->style & STYLE_ROW ? 1 + tape_below(stage->tape, MAX_ROW) : 1;
	if (!(row->style & STYLE_NO_ACK))
		row_add_acks(row);
	if (row->style & STYLE_CONTROLS)
		row_add_controls(row);
	return true;
}

/* Send a frame of @row, with @load unless that is null. */
static void row_send(struct row *row, struct chunk *chunk)
{
	struct liar *liar = row->stage->liar;
	struct tape none = { 0 };
	struct tape *tape = row->style & STYLE_UNSTEADY ? row->stage->tape : &none;
	uint8_t data[FRAME_ROOM_BYTES];

	row->header.number = tape_near(tape, liar->number);
	liar->number += row->style & STYLE_HOLES ? 2 : 1;

	uint8_t *at = mempcpy(wire_put_header(data, liar->tag, &row->header), row->controls,
			      row->control_bytes);

	if (chunk != NULL) {
		chunk->marks = (row->style & STYLE_URGENT ? RECORD_URGENT : 0) |
			       (row->style & STYLE_SQUEEZED ? RECORD_SQUEEZED : 0);
		if (chunk->type == RECORD_PARCEL && (row->style & STYLE_LAZY))
			chunk->marks |= RECORD_LAZY;
		at = mempcpy(wire_put_chunk(at, chunk), chunk->data, chunk->len_bytes);
	}
	liar_send(row->stage, data, tape_damage(tape, data, at - data),
		  row->style & STYLE_CONGESTED);
}

/* Send @total_bytes of @load in pieces: all of it, or only some, or every other. */
static void row_send_pieces(struct row *row, struct chunk chunk, uint64_t total_bytes)
{
	struct tape *tape = row->stage->tape;
	const uint8_t *whole = chunk.data;
	const uint8_t choice = tape_u8(tape);
	const uint32_t piece_bytes = choice & 1 ? 1 + tape_size(tape) % WIRE_EAGER_BYTES : 1400;
	const uint32_t stride = choice & 2 ? 2 * piece_bytes : piece_bytes;

	chunk.offset = choice & 4 ? tape_near(tape, tape_size(tape)) : 0;
	for (unsigned int left = choice & 8 ? row->count : MAX_ROW;
	     left > 0 && chunk.offset < total_bytes; left--, chunk.offset += stride) {
		chunk.len_bytes = min_u64(piece_bytes, total_bytes - chunk.offset);
		chunk.data = chunk.type == RECORD_FRAGMENT ? whole + chunk.offset : whole;
		row_send(row, &chunk);
	}
}

/* A route probe from any of its addresses, which may echo any token of the victim's. */
static void row_send_probe(struct row *row)
{
	struct stage *stage = row->stage;
	const struct peers *peers = &stage->ep->peers;
	const struct trial *trial =
		&peers->cold[peers_index(peers, container_of(row->conn, struct peer, conn))]
			 .routing.trial;
	const uint8_t choice = tape_u8(stage->tape);
	uint8_t *at = row->controls;

	if (choice & 1)
		at = store8(store64(store8(at, RECORD_CHALLENGE), choice), tape_u8(stage->tape));
	if (choice & 2)
		at = store64(store8(at, RECORD_RESPONSE), trial->tokens[choice >> 5]);
	row->control_bytes = at - row->controls;
	stage->liar->source.face = (choice >> 2 & 7) % (SIM_OTHER_NAT + 1);
	row_send(row, NULL);
	stage->liar->source.face = SIM_FIRST_NIC;
}

void liar_controls(struct stage *stage)
{
	struct row row;

	for (bool ok = row_start(stage, &row); ok && row.count > 0; row.count--) {
		if (row.style & STYLE_PROBES)
			row_send_probe(&row);
		else
			row_send(&row, NULL);
	}
}

void liar_proof(struct stage *stage)
{
	struct row row;

	if (!row_start(stage, &row))
		return;

	const struct key_proof proof = keys_prove(stage, row.conn);

	memcpy(store8(row.controls + row.control_bytes, RECORD_PROOF), &proof, sizeof(proof));
	row.control_bytes += 1 + sizeof(proof);
	row_send(&row, NULL);
}

static struct op_hdr choose_label(struct stage *stage, enum opcode opcode)
{
	struct tape *tape = stage->tape;
	const uint8_t choice = tape_u8(tape);
	struct op_hdr op_hdr = { .tag = choice & 3, .notify = choice & 4 };

	if (opcode_is_rma(opcode)) {
		op_hdr.key = tape_near(tape, stage->app.keys[choice % REGIONS]);
		op_hdr.atomic = choice & 8 ? choice >> 4 | (choice & 4) << 2 : 0;
		op_hdr.offset =
			tape_near(tape, align_up(tape_size(tape), op_hdr.atomic != 0 ? 8 : 1));
	}
	return op_hdr;
}

/* The length that the victim's connection @conn expects of the next segment. */
static uint32_t segment_bytes(const struct conn *conn)
{
	const struct stream_ext *ext = conn->stream.ext;

	return ext != NULL && ext->assembly.left_bytes > 0
		       ? min_u64(ext->assembly.left_bytes, WIRE_EAGER_BYTES)
		       : WIRE_EAGER_BYTES;
}

static uint32_t choose_len(struct tape *tape, const struct conn *conn, const struct op_hdr *op_hdr,
			   bool is_segment)
{
	if (is_segment)
		return tape_near(tape, segment_bytes(conn));
	return op_hdr->atomic != 0 ? tape_near(tape, 4 << tape_below(tape, 3)) : tape_size(tape);
}

/* Make the liar's next parcel, but for its number. */
static void parcel_make(struct stage *stage, const struct conn *conn)
{
	struct tape *tape = stage->tape;
	struct liar *liar = stage->liar;
	const uint8_t choice = tape_u8(tape);
	const enum opcode opcode = choice & 3;
	const struct op_hdr op_hdr = choose_label(stage, opcode);
	const bool is_segment = opcode == OP_TAGGED && choice >= 0x80;
	const uint32_t len = op_hdr_bytes(opcode) +
			     choose_len(tape, conn, &op_hdr, is_segment) % (WIRE_EAGER_BYTES + 1);
	const uint64_t imm = is_segment ? conn->stream.peer_mark : choice & 4;
	const uint32_t size = entry_lead_bytes(imm) + len;
	const uint32_t stride = align_up(size, ENTRY_ALIGN);
	const uint32_t count = min_u32(choice & 8 ? 1 + tape_below(tape, WIRE_MAX_ENTRIES) : 1,
				       1 + (WIRE_MAX_BODY_BYTES - size) / stride);

	for (uint32_t i = 0; i < count; i++)
		op_hdr_put(entry_put_lead(liar->body + i * stride, len, imm), opcode, &op_hdr);
	/* If it is a first one, this is the length of its message. */
	if (is_segment)
		store64(liar->body + ENTRY_MAX_LEAD + op_hdr_bytes(opcode),
			tape_near(tape, WIRE_EAGER_BYTES + 1 + tape_size(tape)));

	const size_t body_bytes = tape_damage(tape, liar->body, (count - 1) * stride + size);

	liar->parcel = (struct chunk){
		.type = RECORD_PARCEL,
		.opcode = opcode,
		.count = tape_near(tape, count),
		.total_bytes = body_bytes,
		.data = liar->body,
		.len_bytes = body_bytes,
	};
}

void liar_parcels(struct stage *stage)
{
	struct liar *liar = stage->liar;
	struct row row;

	if (!row_start(stage, &row))
		return;
	parcel_make(stage, row.conn);

	const uint32_t skew = tape_near(stage->tape, 0);

	for (; row.count > 0; row.count--) {
		liar->parcel.seq = liar->seq + skew;
		liar->seq += skew == 0;
		row_send(&row, &liar->parcel);
	}
}

/* A trailer of any kind, which mostly names a call that waits, or a feed. */
static struct trailer trailer_choose(struct stage *stage)
{
	struct tape *tape = stage->tape;
	const enum trailer_kind kind = tape_below(tape, TRAILER_END + 2);
	const unsigned int choice = tape_below(tape, KEPT);
	const uint64_t id =
		kind <= TRAILER_REPLY
			? stage->app.call_ids[(stage->app.call_count - 1 - choice) % KEPT]
			: choice % (FEEDS + 1);
	const uint64_t said_id = tape_near(tape, kind == TRAILER_CALL ? id | 1 : id);

	return trailer_of(kind, said_id, tape_near(tape, tape_u8(tape)));
}

/* Parcels of messages with its mark. Some are too short for a trailer. */
void liar_service(struct stage *stage)
{
	struct liar *liar = stage->liar;
	struct tape *tape = stage->tape;
	struct row row;
	size_t size = 0;

	if (!row_start(stage, &row))
		return;

	const unsigned int count = 1 + tape_below(tape, 5);

	for (unsigned int i = 0; i < count; i++) {
		const uint8_t len = sizeof(struct trailer) + tape_u8(tape);
		const struct trailer trailer = trailer_choose(stage);
		uint8_t *data = entry_put_lead(liar->body + align_up(size, ENTRY_ALIGN), len,
					       row.conn->stream.peer_mark);

		if (len >= sizeof(trailer))
			memcpy(data + len - sizeof(trailer), &trailer, sizeof(trailer));
		size = data + len - liar->body;
	}
	liar->parcel = (struct chunk){ .type = RECORD_PARCEL,
				       .count = count,
				       .total_bytes = size,
				       .data = liar->body,
				       .len_bytes = size };
	for (; row.count > 0; row.count--) {
		liar->parcel.seq = liar->seq++;
		row_send(&row, &liar->parcel);
	}
}

void liar_fragments(struct stage *stage)
{
	struct liar *liar = stage->liar;
	struct row row;

	if (!row_start(stage, &row))
		return;
	if (liar->parcel.data == NULL || tape_below(stage->tape, 2) == 0) {
		parcel_make(stage, row.conn);
		liar->parcel.seq = tape_near(stage->tape, liar->seq++);
	}

	struct chunk fragment = liar->parcel;

	fragment.type = RECORD_FRAGMENT;
	fragment.total_bytes = tape_near(stage->tape, fragment.total_bytes);
	row_send_pieces(&row, fragment, liar->parcel.total_bytes);
}

void liar_announce(struct stage *stage)
{
	struct tape *tape = stage->tape;
	struct liar *liar = stage->liar;
	uint8_t label_data[OP_HDR_MAX_BYTES];
	struct chunk chunk = { .type = RECORD_ANNOUNCE, .data = label_data };
	struct row row;

	if (!row_start(stage, &row))
		return;
	chunk.opcode = tape_below(tape, OP_GET + 1);
	chunk.imm = tape_below(tape, 2) * (stage->has_services ? row.conn->stream.peer_mark : 1);
	chunk.total_bytes = tape_near(tape, tape_size(tape));
	chunk.len_bytes = op_hdr_bytes(chunk.opcode);

	const struct op_hdr op_hdr = choose_label(stage, chunk.opcode);
	const uint32_t skew = tape_near(tape, 0);

	op_hdr_put(label_data, chunk.opcode, &op_hdr);
	for (; row.count > 0; row.count--) {
		chunk.seq = liar->seq + skew;
		liar->seq += skew == 0;
		liar->announced_bytes[chunk.seq % RECENT_SEQS] = chunk.total_bytes;
		row_send(&row, &chunk);
	}
}

/* The number of a message whose data the victim has asked for, or else @otherwise. */
static uint32_t granted_seq(struct conn *conn, bool newest, uint32_t otherwise)
{
	const struct stream_ext *ext = conn->stream.ext;

	if (ext == NULL || list_empty(&ext->granted))
		return otherwise;
	return container_of(newest ? ext->granted.prev : ext->granted.next, struct rndv_recv, link)
		->seq;
}

/*
 * Read from a liar, which has no memory. The address of its data says how far the read falls
 * short, and the address of its lease is taken as what the lease holds.
 */
ssize_t liar_read(struct stream *stream, const struct iovec *to, size_t to_count,
		  const struct iovec *from, size_t from_count)
{
	size_t len = 0;

	for (size_t i = 0; i < to_count; len += to[i++].iov_len)
		memset(to[i].iov_base, 1, to[i].iov_len);
	FUZZ_CHECK(from_count == 2 && len == from[0].iov_len + from[1].iov_len);
	store64(to[to_count - 1].iov_base, (uintptr_t)from[1].iov_base);
	return (ssize_t)(len - (uintptr_t)from[0].iov_base % (len + 2));
}

/* Refer to the @total_bytes of the message that @chunk names, in pieces. */
static void row_send_references(struct row *row, struct chunk chunk, uint64_t total_bytes)
{
	struct tape *tape = row->stage->tape;
	const uint64_t piece_bytes = 1 + tape_size(tape);
	struct reference reference;

	chunk.type = RECORD_REFERENCE;
	chunk.data = (const uint8_t *)&reference;
	chunk.len_bytes = sizeof(reference);
	for (uint64_t offset = 0; row->count > 0 && offset < total_bytes; row->count--) {
		chunk.offset = tape_near(tape, offset);
		chunk.total_bytes = tape_near(tape, min_u64(piece_bytes, total_bytes - offset));
		reference.data_address = tape_near(tape, 0);
		reference.lease_address = tape_near(tape, row->conn->stream.peer_mark);
		row_send(row, &chunk);
		offset += piece_bytes;
	}
}

void liar_bulk(struct stage *stage)
{
	struct liar *liar = stage->liar;
	struct chunk chunk = { .type = RECORD_BULK, .data = liar->body };
	struct row row;

	if (!row_start(stage, &row))
		return;

	const uint8_t choice = tape_u8(stage->tape);

	chunk.seq = liar->seq - 1 - choice % RECENT_SEQS;
	if (choice < 0xc0)
		chunk.seq = granted_seq(row.conn, choice & 1, chunk.seq);

	const uint64_t total_bytes =
		tape_near(stage->tape, liar->announced_bytes[chunk.seq % RECENT_SEQS]);

	if (choice >> 4 == 0xb)
		row_send_references(&row, chunk, total_bytes);
	else
		row_send_pieces(&row, chunk, total_bytes);
}

/* To a put, a get or an atomic. */
void liar_answer(struct stage *stage)
{
	struct chunk chunk = { .type = RECORD_RESULT, .data = stage->liar->body };
	const struct tx_desc *parcel;
	uint64_t total_bytes = 1;
	struct row row;

	if (!row_start(stage, &row))
		return;
	chunk.seq = victim_seq(stage->tape, row.conn);

	const unsigned int choice = tape_below(stage->tape, 4);

	if (choice < 2) {
		chunk.refused = choice;
		row_send(&row, &chunk);
		return;
	}
	STAILQ_FOREACH(parcel, &row.conn->stream.sendq.descs, link) {
		if (parcel->seq == chunk.seq && parcel->opcode == OP_GET)
			total_bytes = parcel->message_bytes;
		else if (parcel->seq == chunk.seq && parcel->opcode == OP_PUT)
			total_bytes = sizeof(uint64_t);
	}
	chunk.type = RECORD_BULK;
	chunk.opcode = OP_GET;
	row_send_pieces(&row, chunk, tape_near(stage->tape, total_bytes));
}

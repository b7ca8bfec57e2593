/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

/* Enough for every other fragment of a largest parcel on the narrowest path. */
#define FRAGMENT_RANGES 10

/* Follows the body of a parcel that comes in fragments. */
struct assembly {
	struct ranges received;
	struct range storage[FRAGMENT_RANGES];
};

static_assert(ENTRY_ALIGN + sizeof(struct assembly) <= RX_DESC_SLACK_BYTES, "the slab has room");

void recvq_init(struct recvq *recvq)
{
	list_init(&recvq->early);
	list_init(&recvq->blocked);
}

static size_t assembly_offset(size_t body_bytes)
{
	return align_up(ENTRY_BODY_OFFSET + body_bytes, ENTRY_ALIGN);
}

static struct assembly *rx_desc_assembly(struct rx_desc *rx_desc)
{
	return (void *)(rx_desc_payload(rx_desc) + assembly_offset(rx_desc->body_bytes));
}

/* Null if the sender has no credit for it. */
static inline struct rx_desc *rx_desc_alloc(struct conn *conn, const struct chunk *chunk,
					    uint32_t body_bytes, size_t payload_bytes,
					    uint64_t now_ns)
{
	if (!rx_credit_charge(&conn->window, wire_parcel_cost(chunk->count, body_bytes), now_ns))
		return NULL;

	struct rx_desc *rx_desc = slab_alloc(&conn->engine->rx_descs, payload_bytes);

	memset(rx_desc, 0, offsetof(struct rx_desc, held));
	rx_desc->notice.conn = conn;
	rx_desc->seq = chunk->seq;
	rx_desc->payload_bytes = (uint16_t)payload_bytes;
	rx_desc->body_bytes = (uint16_t)body_bytes;
	rx_desc->count = chunk->count;
	rx_desc->opcode = chunk->opcode;
	rx_desc->charged = chunk->count;
	return rx_desc;
}

static void recvq_deliver(struct conn *conn, struct rx_desc *rx_desc)
{
	rx_desc->serial = engine_next_serial(conn->engine);
	conn->counters->messages_received += rx_desc->count;
	conn_notify(conn, &rx_desc->notice);
}

/* Let a labelled @rx_desc take effect, and free it. False if its body is bad. */
static bool recvq_carry_out(struct conn *conn, struct rx_desc *rx_desc)
{
	const struct chunk parcel = {
		.opcode = rx_desc->opcode,
		.count = rx_desc->count,
		.seq = rx_desc->seq,
		.data = rx_desc_body(rx_desc),
		.len_bytes = rx_desc->body_bytes,
	};
	struct credit kept = CREDIT_NONE;
	bool valid = true;

	if (rx_desc->announced)
		kept = labelled_take(conn, rx_desc_msg_hdr(rx_desc),
				     wire_parcel_cost(1, rx_desc->body_bytes));
	else
		valid = labelled_take_parcel(conn, &parcel, &kept);
	rx_credit_free(conn, credit_sub(rx_desc_discard(rx_desc), kept));
	return valid;
}

bool recvq_unblock(struct conn *conn)
{
	struct list *blocked = &conn->recvq.blocked;

	while (!list_empty(blocked)) {
		struct rx_desc *rx_desc = list_first(blocked, struct rx_desc, link);

		if (!rx_desc->whole)
			break;
		list_leave(&rx_desc->link);
		if (rx_desc->opcode == OP_PLAIN)
			recvq_deliver(conn, rx_desc);
		else if (!recvq_carry_out(conn, rx_desc))
			return false;
	}
	bulk_serve(conn);
	return true;
}

/* Move past the parcels that are now in order. Bulk ones ask for space only here, so in order. */
static bool recvq_advance(struct conn *conn)
{
	struct recvq *recvq = &conn->recvq;

	while (!list_empty(&recvq->early)) {
		struct rx_desc *rx_desc = list_first(&recvq->early, struct rx_desc, link);

		if (rx_desc->seq != recvq->next_seq || !(rx_desc->whole || rx_desc->bulk))
			break;
		recvq->next_seq++;
		list_move_last(&recvq->blocked, &rx_desc->link);
		if (rx_desc->bulk)
			bulk_request(conn, rx_desc_transfer(rx_desc));
	}
	return recvq_unblock(conn);
}

static uint32_t early_seq(const struct list *node)
{
	return container_of(node, struct rx_desc, link)->seq;
}

/* The first early parcel numbered @seq or above, or else the head. Starts at the nearer end. */
static struct list *recvq_seek(struct recvq *recvq, uint32_t seq)
{
	struct list *head = &recvq->early;
	struct list *at = head;

	if (list_empty(head) || seq_before(early_seq(head->prev), seq))
		return head;
	if (seq - recvq->next_seq < early_seq(head->prev) - seq) {
		for (at = head->next; seq_before(early_seq(at), seq); at = at->next)
			;
		return at;
	}
	while (at->prev != head && !seq_before(early_seq(at->prev), seq))
		at = at->prev;
	return at;
}

static struct rx_desc *recvq_start_announced(struct conn *conn, const struct chunk *chunk,
					     uint64_t now_ns)
{
	const bool bulk = chunk->opcode == OP_PLAIN || chunk->opcode == OP_PUT;
	const struct credit price =
		wire_message_cost(chunk->opcode, chunk->total_bytes, chunk->imm != 0);

	if (chunk->opcode == OP_PLAIN &&
	    chunk->total_bytes > conn->engine->config.max_message_bytes)
		return NULL;

	struct rx_desc *rx_desc =
		rx_desc_alloc(conn, chunk, price.bytes,
			      bulk ? sizeof(struct transfer) : sizeof(struct msg_hdr), now_ns);

	if (rx_desc == NULL)
		return NULL;
	*rx_desc_msg_hdr(rx_desc) = wire_parse_rts(chunk);
	rx_desc->announced = true;
	rx_desc->bulk = bulk;
	rx_desc->whole = !bulk;
	if (bulk)
		transfer_init(rx_desc_transfer(rx_desc));
	return rx_desc;
}

/* Make the arrival that the first load of a parcel starts. */
static struct rx_desc *recvq_start(struct conn *conn, const struct chunk *chunk, uint64_t now_ns)
{
	const uint32_t body_bytes = (uint32_t)chunk->total_bytes;

	if (chunk->type == RECORD_ANNOUNCE)
		return recvq_start_announced(conn, chunk, now_ns);

	struct rx_desc *rx_desc =
		rx_desc_alloc(conn, chunk, body_bytes,
			      assembly_offset(body_bytes) + sizeof(struct assembly), now_ns);
	if (rx_desc != NULL) {
		struct assembly *assembly = rx_desc_assembly(rx_desc);

		assembly->received = (struct ranges){ assembly->storage, 0, FRAGMENT_RANGES };
	}
	return rx_desc;
}

/* A resend may be cut anew, so a whole parcel can meet its own fragments, and they can overlap. */
static enum verdict rx_desc_fill(struct rx_desc *rx_desc, const struct chunk *chunk)
{
	const uint64_t offset = chunk->type == RECORD_FRAGMENT ? chunk->offset : 0;

	if (chunk->opcode != rx_desc->opcode || chunk->count != rx_desc->count ||
	    chunk->total_bytes != rx_desc->body_bytes)
		return VERDICT_VIOLATION;

	struct ranges *received = &rx_desc_assembly(rx_desc)->received;

	if (!ranges_add(received, offset, offset + chunk->len_bytes))
		return VERDICT_SCATTERED;
	memcpy(rx_desc_body(rx_desc) + offset, chunk->data, chunk->len_bytes);
	if (!ranges_contain(received, 0, rx_desc->body_bytes))
		return VERDICT_TAKEN;
	/* A labelled body is checked as it is carried out. */
	rx_desc->whole =
		rx_desc->opcode != OP_PLAIN ||
		wire_body_valid(rx_desc_body(rx_desc), rx_desc->body_bytes, rx_desc->count);
	return rx_desc->whole ? VERDICT_TAKEN : VERDICT_VIOLATION;
}

OUT_OF_LINE static enum verdict recvq_on_unordered(struct conn *conn, const struct chunk *chunk,
						   uint64_t now_ns)
{
	struct recvq *recvq = &conn->recvq;
	enum verdict verdict = VERDICT_TAKEN;
	struct rx_desc *rx_desc;

	if (seq_before(chunk->seq, recvq->next_seq))
		return VERDICT_DUPLICATE;

	struct list *at = recvq_seek(recvq, chunk->seq);

	if (at != &recvq->early && early_seq(at) == chunk->seq) {
		rx_desc = container_of(at, struct rx_desc, link);
		if (rx_desc->whole || rx_desc->announced || chunk->type == RECORD_ANNOUNCE)
			return VERDICT_DUPLICATE;
	} else {
		rx_desc = recvq_start(conn, chunk, now_ns);
		if (rx_desc == NULL)
			return VERDICT_VIOLATION;
		list_insert_before(at, &rx_desc->link);
	}
	if (!rx_desc->announced)
		verdict = rx_desc_fill(rx_desc, chunk);
	return recvq_advance(conn) ? verdict : VERDICT_VIOLATION;
}

enum verdict recvq_on_labelled(struct conn *conn, const struct chunk *chunk, uint64_t now_ns)
{
	const struct credit cost = wire_parcel_cost(chunk->count, chunk->len_bytes);
	struct credit kept = CREDIT_NONE;

	if (unlikely(!rx_credit_charge(&conn->window, cost, now_ns)))
		return VERDICT_VIOLATION;
	conn->recvq.next_seq++;

	const bool valid = labelled_take_parcel(conn, chunk, &kept);

	rx_credit_free(conn, credit_sub(cost, kept));
	return valid ? VERDICT_TAKEN : VERDICT_VIOLATION;
}

/* Deliver a plain @rx_desc that is in order. We check our copy, which the sender cannot change. */
static inline enum verdict recvq_on_copied(struct conn *conn, struct rx_desc *rx_desc,
					   uint32_t parcel_count)
{
	if (unlikely(
		    !wire_body_valid(rx_desc_body(rx_desc), rx_desc->body_bytes, rx_desc->count))) {
		rx_desc_free(rx_desc);
		return VERDICT_VIOLATION;
	}
	conn->recvq.next_seq += parcel_count;
	recvq_deliver(conn, rx_desc);
	return VERDICT_TAKEN;
}

enum verdict recvq_on_load(struct conn *conn, const struct chunk *chunk, uint64_t now_ns)
{
	if (chunk->type != RECORD_PARCEL || !recvq_expects(&conn->recvq, chunk->seq))
		return recvq_on_unordered(conn, chunk, now_ns);
	if (chunk->opcode != OP_PLAIN)
		return recvq_on_labelled(conn, chunk, now_ns);

	struct rx_desc *rx_desc = rx_desc_alloc(conn, chunk, chunk->len_bytes,
						ENTRY_BODY_OFFSET + chunk->len_bytes, now_ns);

	if (unlikely(rx_desc == NULL))
		return VERDICT_VIOLATION;
	copy_bytes(rx_desc_body(rx_desc), chunk->data, chunk->len_bytes);
	return recvq_on_copied(conn, rx_desc, 1);
}

enum verdict recvq_on_run(struct conn *conn, const struct received *frames, uint32_t count,
			  uint32_t message_count, uint32_t body_bytes, uint64_t now_ns)
{
	const struct chunk whole = { .count = (uint8_t)message_count };
	struct rx_desc *rx_desc =
		rx_desc_alloc(conn, &whole, body_bytes, ENTRY_BODY_OFFSET + body_bytes, now_ns);

	if (unlikely(rx_desc == NULL))
		return VERDICT_VIOLATION;

	uint8_t *at = rx_desc_body(rx_desc);

	for (uint32_t i = 0; i < count; i++) {
		const size_t len = frames[i].len_bytes - USUAL_HEAD_BYTES;
		const size_t stride = align_up(len, ENTRY_ALIGN);

		/* A lying entry may reach into the padding, which must not show what was here. */
		if (i + 1 < count)
			store64(at + stride - ENTRY_ALIGN, 0);
		copy_bytes(at, frames[i].data + USUAL_HEAD_BYTES, len);
		at += stride;
	}
	return recvq_on_copied(conn, rx_desc, count);
}

static void rx_descs_drop(struct list *rx_descs)
{
	while (!list_empty(rx_descs)) {
		struct rx_desc *rx_desc = list_first(rx_descs, struct rx_desc, link);

		list_leave(&rx_desc->link);
		rx_desc_free(rx_desc);
	}
}

void recvq_end(struct conn *conn)
{
	rx_descs_drop(&conn->recvq.early);
	rx_descs_drop(&conn->recvq.blocked);
}

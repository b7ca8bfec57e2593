/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

/* Grant this far ahead of the data: enough to keep the link busy, and no more to keep in cache. */
#define GRANT_AHEAD_BYTES (2 * MIB)
#define MAX_FILLING	  16

static_assert(MAX_FILLING + PULL_LANES * LANE_PULLS <= WIRE_MAX_GRANTS, "one record holds them");

void bulk_init(struct bulk *bulk)
{
	*bulk = (struct bulk){ 0 };
	list_init(&bulk->waiting);
	list_init(&bulk->filling);
}

void transfer_init(struct transfer *transfer)
{
	transfer->link = (struct list){ 0 };
	transfer->data = NULL;
	reasm_init(&transfer->reasm);
}

static struct rx_desc *transfer_rx_desc(struct transfer *transfer)
{
	return (struct rx_desc *)(void *)((uint8_t *)transfer - RX_DESC_HEADER_BYTES);
}

/* Whether two puts touch no byte in common. Different keys may name the same memory. */
static bool puts_are_apart(const struct regions *regions, const struct msg_hdr *a,
			   const struct msg_hdr *b)
{
	const struct region *of_a = regions_reach(regions, &a->op_hdr, a->len_bytes, REGION_WRITE);
	const struct region *of_b = regions_reach(regions, &b->op_hdr, b->len_bytes, REGION_WRITE);

	if (of_a == NULL || of_b == NULL)
		return true;

	const uintptr_t at_a = (uintptr_t)of_a->base + a->op_hdr.offset;
	const uintptr_t at_b = (uintptr_t)of_b->base + b->op_hdr.offset;

	return at_a + a->len_bytes <= at_b || at_b + b->len_bytes <= at_a;
}

/* A put lands as it comes, so all that is still ahead of it must be large puts to other bytes. */
static bool put_is_clear(const struct conn *conn, struct transfer *put)
{
	uint32_t ahead_count = 0;

	LIST_EACH(ahead, &conn->recvq.blocked, struct rx_desc, link) {
		if (ahead == transfer_rx_desc(put))
			break;
		if (!ahead->bulk || ahead->opcode != OP_PUT || ++ahead_count == MAX_FILLING ||
		    !puts_are_apart(&conn->engine->regions, rx_desc_msg_hdr(ahead), &put->msg_hdr))
			return false;
	}
	return true;
}

/* The first waiting transfer, if the connection's own limits let it start. */
static struct transfer *bulk_next(const struct conn *conn)
{
	const struct bulk *bulk = &conn->bulk;

	if (conn->state == CONN_ENDED || list_empty(&bulk->waiting))
		return NULL;

	struct transfer *transfer = list_first(&bulk->waiting, struct transfer, link);
	const uint64_t share_bytes =
		min_u64(conn->engine->config.bulk_bytes / PEER_SHARES, conn->window.cap.bytes);
	/* On a long path, a round trip's worth of data must be granted before the last is in. */
	const uint64_t ahead_bytes =
		GRANT_AHEAD_BYTES * (1 + conn->recovery.rtt.smoothed_ns / (200 * US_NS));

	if (bulk->filling_count == MAX_FILLING || bulk->filling_bytes >= ahead_bytes)
		return NULL;
	if (transfer->msg_hdr.opcode == OP_PUT)
		return put_is_clear(conn, transfer) ? transfer : NULL;
	return bulk->used_bytes == 0 ||
			       bulk->used_bytes + transfer->msg_hdr.len_bytes <= share_bytes
		       ? transfer
		       : NULL;
}

static void bulk_start(struct conn *conn, struct transfer *transfer)
{
	conn->bulk.filling_bytes += transfer->msg_hdr.len_bytes;
	conn->bulk.filling_count++;
	list_move_last(&conn->bulk.filling, &transfer->link);
	conn_send_control(conn, RECORD_GRANT);
}

/* Start the puts that can, and join the queue for space if a message is next. */
static void bulk_take_turn(struct conn *conn)
{
	struct transfer *transfer;

	while ((transfer = bulk_next(conn)) != NULL && transfer->msg_hdr.opcode == OP_PUT)
		bulk_start(conn, transfer);
	if (transfer != NULL)
		list_join(&conn->engine->granting, &conn->bulk.turn);
	else
		list_leave(&conn->bulk.turn);
}

void bulk_serve(struct conn *conn)
{
	struct engine *engine = conn->engine;

	bulk_take_turn(conn);
	while (!list_empty(&engine->granting)) {
		struct conn *first = list_first(&engine->granting, struct conn, bulk.turn);
		struct transfer *transfer = list_first(&first->bulk.waiting, struct transfer, link);
		const uint64_t len_bytes = transfer->msg_hdr.len_bytes;

		if (engine->bulk_used_bytes + len_bytes > engine->config.bulk_bytes)
			break;
		transfer->data = slab_alloc(&engine->bulk, len_bytes);
		engine->bulk_used_bytes += len_bytes;
		first->bulk.used_bytes += len_bytes;
		bulk_start(first, transfer);
		list_leave(&first->bulk.turn);
		bulk_take_turn(first);
	}
}

void bulk_request(struct conn *conn, struct transfer *transfer)
{
	list_join(&conn->bulk.waiting, &transfer->link);
}

OUT_OF_LINE static enum verdict bulk_finish(struct conn *conn, struct transfer *transfer)
{
	list_leave(&transfer->link);
	conn->bulk.filling_count--;
	conn->bulk.filling_bytes -= transfer->msg_hdr.len_bytes;
	transfer_rx_desc(transfer)->whole = true;
	return recvq_unblock(conn) ? VERDICT_TAKEN : VERDICT_VIOLATION;
}

static enum verdict bulk_fill(struct conn *conn, struct transfer *transfer,
			      const struct chunk *chunk)
{
	const struct msg_hdr *msg_hdr = &transfer->msg_hdr;
	struct ranges *received = &transfer->reasm.received;
	struct iovec space = { transfer->data, msg_hdr->len_bytes };

	if (msg_hdr->opcode == OP_PUT) {
		const struct region *region = regions_reach(
			&conn->engine->regions, &msg_hdr->op_hdr, msg_hdr->len_bytes, REGION_WRITE);

		/* When its turn comes it is refused, for the same reason. */
		if (unlikely(region == NULL))
			return bulk_finish(conn, transfer);
		space.iov_base = region->base + msg_hdr->op_hdr.offset;
	}

	const enum verdict verdict =
		reasm_take(received, space.iov_len, (struct sink){ &space, space.iov_len }, chunk);

	return ranges_contain(received, 0, space.iov_len) ? bulk_finish(conn, transfer) : verdict;
}

enum verdict bulk_on_data(struct conn *conn, const struct chunk *chunk)
{
	LIST_EACH(transfer, &conn->bulk.filling, struct transfer, link) {
		if (transfer->msg_hdr.seq == chunk->seq)
			return bulk_fill(conn, transfer, chunk);
	}
	return conn->conn_ext != NULL ? pulls_on_data(conn, chunk) : VERDICT_DUPLICATE;
}

uint8_t *bulk_put_grants(struct conn *conn, uint8_t *at)
{
	uint8_t *const count = store8(at, RECORD_GRANT);

	at = count + 1;
	LIST_EACH(transfer, &conn->bulk.filling, struct transfer, link) {
		if (transfer->reasm.received.count == 0)
			at = store32(at, transfer->msg_hdr.seq);
	}
	if (conn->conn_ext != NULL)
		at = pulls_put_grants(conn, at);
	*count = (uint8_t)((size_t)(at - count) / sizeof(uint32_t));
	return at;
}

/* A transfer that is still on a list belongs to a connection that has ended. */
OUT_OF_LINE void bulk_free(struct conn *conn, struct transfer *transfer)
{
	const uint64_t len_bytes = transfer->msg_hdr.len_bytes;

	list_leave(&transfer->link);
	if (transfer->data != NULL) {
		slab_free(&conn->engine->bulk, transfer->data, len_bytes);
		conn->engine->bulk_used_bytes -= len_bytes;
		conn->bulk.used_bytes -= len_bytes;
	}
	bulk_serve(conn);
}

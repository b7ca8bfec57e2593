/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

/* Grant this far ahead of the data: enough to keep the link busy, and no more to keep in cache. */
#define GRANT_AHEAD_BYTES (2 * MIB)

void bulk_init(struct bulk *bulk)
{
	*bulk = (struct bulk){ 0 };
	list_init(&bulk->waiting);
	list_init(&bulk->filling);
}

void transfer_init(struct transfer *transfer, const struct load *announce)
{
	transfer->link = (struct list){ 0 };
	transfer->data = NULL;
	transfer->len_bytes = announce->total_bytes;
	transfer->imm = announce->imm;
	transfer->received = (struct ranges){ transfer->storage, 0, TRANSFER_RANGES };
}

static struct arrival *transfer_arrival(struct transfer *transfer)
{
	return (struct arrival *)(void *)((uint8_t *)transfer - ARRIVAL_HEADER_BYTES);
}

/* Whether the connection's own limits let its first waiting transfer start. */
static bool bulk_may_start(const struct conn *conn)
{
	const struct bulk *bulk = &conn->bulk;

	if (conn->state == CONN_ENDED || list_empty(&bulk->waiting))
		return false;

	const uint64_t len_bytes = list_first(&bulk->waiting, struct transfer, link)->len_bytes;
	const uint64_t share_bytes = conn->commons->config.bulk_bytes / PEER_SHARES;
	/* On a long path, a round trip's worth of data must be granted before the last is in. */
	const uint64_t ahead_bytes =
		GRANT_AHEAD_BYTES * (1 + conn->recovery.rtt.smoothed_ns / (200 * US_NS));

	return bulk->used_bytes == 0 ||
	       (bulk->used_bytes + len_bytes <= min_u64(share_bytes, conn->window.cap.bytes) &&
		bulk->filling_count < WIRE_MAX_GRANTS && bulk->filling_bytes < ahead_bytes);
}

static void bulk_take_turn(struct conn *conn)
{
	if (bulk_may_start(conn))
		list_join(&conn->commons->granting, &conn->bulk.turn);
	else
		list_leave(&conn->bulk.turn);
}

static void bulk_start(struct conn *conn, struct transfer *transfer)
{
	struct bulk *bulk = &conn->bulk;

	transfer->data = slab_alloc(&conn->commons->bulk, transfer->len_bytes);
	conn->commons->bulk_used_bytes += transfer->len_bytes;
	bulk->used_bytes += transfer->len_bytes;
	bulk->filling_bytes += transfer->len_bytes;
	bulk->filling_count++;
	list_move_last(&bulk->filling, &transfer->link);
	conn_send_control(conn, RECORD_GRANT);
}

/* Something changed for @conn: give out whatever space can be given now, to it and to others. */
static void bulk_serve(struct conn *conn)
{
	struct commons *commons = conn->commons;

	bulk_take_turn(conn);
	while (!list_empty(&commons->granting)) {
		struct conn *first = list_first(&commons->granting, struct conn, bulk.turn);
		struct transfer *transfer = list_first(&first->bulk.waiting, struct transfer, link);

		if (commons->bulk_used_bytes + transfer->len_bytes > commons->config.bulk_bytes)
			break;
		bulk_start(first, transfer);
		list_leave(&first->bulk.turn);
		bulk_take_turn(first);
	}
}

void bulk_request(struct conn *conn, struct transfer *transfer)
{
	list_join(&conn->bulk.waiting, &transfer->link);
	bulk_serve(conn);
}

static struct transfer *bulk_find(struct bulk *bulk, uint32_t seq)
{
	for (struct list *at = bulk->filling.next; at != &bulk->filling; at = at->next) {
		struct transfer *transfer = container_of(at, struct transfer, link);

		if (transfer_arrival(transfer)->seq == seq)
			return transfer;
	}
	return NULL;
}

OUT_OF_LINE static void bulk_finish(struct conn *conn, struct transfer *transfer)
{
	list_leave(&transfer->link);
	conn->bulk.filling_count--;
	conn->bulk.filling_bytes -= transfer->len_bytes;
	transfer_arrival(transfer)->whole = true;
	inbox_unblock(conn);
	bulk_serve(conn);
}

enum verdict bulk_on_data(struct conn *conn, const struct load *load)
{
	struct transfer *transfer = bulk_find(&conn->bulk, load->seq);
	const uint64_t end = load->offset + load->len_bytes;

	if (unlikely(transfer == NULL))
		return VERDICT_DUPLICATE;
	if (unlikely(end > transfer->len_bytes))
		return VERDICT_VIOLATION;
	if (unlikely(!ranges_add(&transfer->received, load->offset, end)))
		return VERDICT_SCATTERED;
	memcpy(transfer->data + load->offset, load->data, load->len_bytes);
	if (ranges_contain(&transfer->received, 0, transfer->len_bytes))
		bulk_finish(conn, transfer);
	return VERDICT_TAKEN;
}

uint8_t *bulk_put_grants(struct conn *conn, uint8_t *at)
{
	struct list *filling = &conn->bulk.filling;
	uint8_t *count = store8(at, RECORD_GRANT);

	at = store8(count, 0);
	for (struct list *node = filling->next; node != filling; node = node->next) {
		struct transfer *transfer = container_of(node, struct transfer, link);

		if (transfer->received.count == 0) {
			at = store32(at, transfer_arrival(transfer)->seq);
			(*count)++;
		}
	}
	return at;
}

/* A transfer that is still on a list belongs to a connection that has ended. */
OUT_OF_LINE void bulk_free(struct conn *conn, struct transfer *transfer)
{
	list_leave(&transfer->link);
	if (transfer->data != NULL) {
		slab_free(&conn->commons->bulk, transfer->data, transfer->len_bytes);
		conn->commons->bulk_used_bytes -= transfer->len_bytes;
		conn->bulk.used_bytes -= transfer->len_bytes;
	}
	bulk_serve(conn);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

static struct reply *parcel_reply(struct tx_desc *parcel)
{
	return container_of(parcel, struct reply, parcel);
}

/* A reply of @len_bytes of data, or else a result, which counts as one byte. */
static struct reply *reply_start(struct conn *conn, const struct msg_hdr *request,
				 const struct region *region, uint64_t len_bytes)
{
	struct reply *reply = slab_alloc(&conn->engine->replies, sizeof(struct iovec));
	struct tx_desc *parcel = &reply->parcel;

	reply->notice = (struct event){ .conn = conn, .kind = EVENT_ACCESS };
	reply->context = region != NULL ? region->context : NULL;
	reply->refs = 1;
	reply->refused = region == NULL;
	conn->engine->regions.refusals += reply->refused;

	tx_desc_init(parcel, DESC_REPLY, sizeof(struct iovec));
	parcel->seq = request->seq;
	parcel->opcode = request->opcode;
	parcel->op_hdr = request->op_hdr;
	parcel->imm = request->imm;
	parcel->message_bytes = request->len_bytes;
	parcel->total_bytes = max_u64(len_bytes, 1);
	conn_ext_of(conn)->reply_count++;
	sendq_stream(conn, parcel);
	return reply;
}

static void reply_report(struct reply *reply)
{
	if (!reply->parcel.op_hdr.notify || reply->refused)
		return;
	reply->refs++;
	conn_notify(reply->notice.conn, &reply->notice);
}

void reply_to_put(struct conn *conn, const struct msg_hdr *put)
{
	const struct region *region =
		regions_reach(&conn->engine->regions, &put->op_hdr, put->len_bytes, REGION_WRITE);

	if (region != NULL && put->data != NULL && put->len_bytes > 0)
		copy_bytes(region->base + put->op_hdr.offset, put->data, put->len_bytes);
	reply_report(reply_start(conn, put, region, 0));
}

void reply_to_get(struct conn *conn, const struct msg_hdr *get)
{
	const struct region *region =
		regions_reach(&conn->engine->regions, &get->op_hdr, get->len_bytes, REGION_READ);
	const uint64_t len_bytes = region != NULL ? get->len_bytes : 0;
	struct reply *reply = reply_start(conn, get, region, len_bytes);

	if (len_bytes > 0)
		*tx_desc_iov(&reply->parcel) =
			(struct iovec){ region->base + get->op_hdr.offset, len_bytes };
}

enum reply_content reply_content(struct tx_desc *parcel)
{
	struct reply *reply = parcel_reply(parcel);
	struct regions *regions = &reply->notice.conn->engine->regions;

	if (reply->refused)
		return REPLY_REFUSED;
	if (parcel->opcode == OP_PUT || parcel->message_bytes == 0)
		return REPLY_DONE;
	if (likely(regions_reach(regions, &parcel->op_hdr, 0, REGION_READ) != NULL))
		return REPLY_DATA;
	reply->refused = true;
	regions->refusals++;
	parcel->total_bytes = min_u64(parcel->total_bytes, parcel->cut_bytes + 1);
	return REPLY_REFUSED;
}

void reply_unref(struct reply *reply)
{
	struct conn *conn = reply->notice.conn;

	if (--reply->refs > 0)
		return;
	slab_free(&conn->engine->replies, reply, sizeof(struct iovec));
	rx_credit_free(conn, REPLY_CREDIT);
}

void reply_complete(struct tx_desc *parcel, bool acknowledged)
{
	struct reply *reply = parcel_reply(parcel);

	reply->notice.conn->conn_ext->reply_count--;
	if (acknowledged && parcel->opcode == OP_GET)
		reply_report(reply);
	reply_unref(reply);
}

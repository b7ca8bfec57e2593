/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

static struct reply *parcel_reply(struct parcel *parcel)
{
	return container_of(parcel, struct reply, parcel);
}

/* A reply of @len_bytes of data, or else a result, which counts as one byte. */
static struct reply *reply_start(struct conn *conn, const struct envelope *request,
				 const struct region *region, uint64_t len_bytes)
{
	struct reply *reply = slab_alloc(&conn->commons->replies, sizeof(struct iovec));
	struct parcel *parcel = &reply->parcel;

	reply->notice = (struct notice){ .conn = conn, .kind = NOTICE_ACCESS };
	reply->context = region != NULL ? region->context : NULL;
	reply->refs = 1;
	reply->refused = region == NULL;
	conn->commons->regions.refusals += reply->refused;

	parcel_init(parcel, PARCEL_REPLY, sizeof(struct iovec));
	parcel->seq = request->seq;
	parcel->form = request->form;
	parcel->label = request->label;
	parcel->imm = request->imm;
	parcel->message_bytes = request->len_bytes;
	parcel->total_bytes = max_u64(len_bytes, 1);
	conn_dealings(conn)->reply_count++;
	outbox_stream(conn, parcel);
	return reply;
}

static void reply_report(struct reply *reply)
{
	if (!reply->parcel.label.notify || reply->refused)
		return;
	reply->refs++;
	conn_notify(reply->notice.conn, &reply->notice);
}

void reply_to_put(struct conn *conn, const struct envelope *put)
{
	const struct region *region =
		regions_reach(&conn->commons->regions, &put->label, put->len_bytes, REGION_WRITE);

	if (region != NULL && put->data != NULL && put->len_bytes > 0)
		copy_bytes(region->base + put->label.offset, put->data, put->len_bytes);
	reply_report(reply_start(conn, put, region, 0));
}

void reply_to_get(struct conn *conn, const struct envelope *get)
{
	const struct region *region =
		regions_reach(&conn->commons->regions, &get->label, get->len_bytes, REGION_READ);
	const uint64_t len_bytes = region != NULL ? get->len_bytes : 0;
	struct reply *reply = reply_start(conn, get, region, len_bytes);

	if (len_bytes > 0)
		*parcel_iov(&reply->parcel) =
			(struct iovec){ region->base + get->label.offset, len_bytes };
}

enum reply_content reply_content(struct parcel *parcel)
{
	struct reply *reply = parcel_reply(parcel);
	struct regions *regions = &reply->notice.conn->commons->regions;

	if (reply->refused)
		return REPLY_REFUSED;
	if (parcel->form == FORM_PUT || parcel->message_bytes == 0)
		return REPLY_DONE;
	if (likely(regions_reach(regions, &parcel->label, 0, REGION_READ) != NULL))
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
	slab_free(&conn->commons->replies, reply, sizeof(struct iovec));
	window_free(conn, REPLY_CREDIT);
}

void reply_complete(struct parcel *parcel, bool acknowledged)
{
	struct reply *reply = parcel_reply(parcel);

	reply->notice.conn->dealings->reply_count--;
	if (acknowledged && parcel->form == FORM_GET)
		reply_report(reply);
	reply_unref(reply);
}

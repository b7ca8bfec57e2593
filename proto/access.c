/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>

#include "proto/conn.h"

/* A get's payload is its scatter list, and then as many ranges as its price leaves room for. */
static struct ranges *get_received(struct parcel *parcel)
{
	return (struct ranges *)(void *)(parcel_iov(parcel) + parcel->iov_count);
}

OUT_OF_LINE struct parcel *access_make_get(struct conn *conn, const struct message *message)
{
	const size_t iov_bytes = message->iov_count * sizeof(struct iovec);
	struct parcel *parcel = parcel_alloc(conn, PARCEL_BULK, WIRE_ANNOUNCE_COST_BYTES);

	parcel_describe(parcel, message);
	parcel->total_bytes = 0;
	if (iov_bytes > 0)
		memcpy(parcel_iov(parcel), message->iov, iov_bytes);

	struct ranges *received = get_received(parcel);
	const size_t room_bytes = WIRE_ANNOUNCE_COST_BYTES - iov_bytes - sizeof(*received);

	*received = (struct ranges){ (struct range *)(void *)(received + 1), 0,
				     (uint32_t)(room_bytes / sizeof(struct range)) };
	return parcel;
}

/* The put or get numbered @seq, if it has left and has had no answer. It is mostly the first. */
static struct parcel *access_find(const struct outbox *outbox, uint32_t seq)
{
	struct parcel *parcel = STAILQ_FIRST(&outbox->parcels);

	while (parcel != outbox->unsent && seq_before(parcel->seq, seq))
		parcel = STAILQ_NEXT(parcel, link);
	if (parcel == outbox->unsent || parcel->seq != seq || !form_is_access(parcel->form) ||
	    parcel->answered)
		return NULL;
	return parcel;
}

static void access_conclude(struct conn *conn, struct parcel *parcel, int status)
{
	container_of(STAILQ_FIRST(&parcel->receipts), struct receipt, notice)->status = status;
	parcel->answered = true;
	parcel->acked_bytes++;
	outbox_retire(conn);
}

static enum verdict access_on_result(struct conn *conn, struct parcel *parcel, bool refused)
{
	if (parcel->form == FORM_GET && !refused && parcel->message_bytes > 0)
		return VERDICT_VIOLATION;

	/* A large put is judged by its data, and the rest of a refused one stays here. */
	if (parcel->cut_bytes < parcel->total_bytes) {
		if (!refused || parcel->cut_bytes == 0)
			return VERDICT_VIOLATION;
		STAILQ_REMOVE(&conn->outbox.streaming, parcel, parcel, stream_link);
		parcel->total_bytes = parcel->cut_bytes;
	}
	access_conclude(conn, parcel, refused ? -EACCES : 0);
	return VERDICT_TAKEN;
}

OUT_OF_LINE enum verdict access_on_answer(struct conn *conn, const struct load *load)
{
	struct parcel *parcel = access_find(&conn->outbox, load->seq);

	if (parcel == NULL)
		return VERDICT_DUPLICATE;
	if (load->type == RECORD_RESULT)
		return access_on_result(conn, parcel, load->refused);
	if (parcel->form != FORM_GET)
		return VERDICT_VIOLATION;

	const struct sink sink = { parcel_iov(parcel), parcel->message_bytes };
	struct ranges *received = get_received(parcel);
	const enum verdict verdict = landing_take(received, parcel->message_bytes, sink, load);

	if (verdict == VERDICT_TAKEN && ranges_contain(received, 0, parcel->message_bytes))
		access_conclude(conn, parcel, 0);
	return verdict;
}

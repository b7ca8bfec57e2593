/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>

#include "proto/conn.h"

/* A get's payload is its scatter list, and then as many ranges as its price leaves room for. */
static struct ranges *get_received(struct tx_desc *parcel)
{
	return (struct ranges *)(void *)(tx_desc_iov(parcel) + parcel->iov_count);
}

OUT_OF_LINE struct tx_desc *access_make_get(struct conn *conn, const struct message *message)
{
	const size_t iov_bytes = message->iov_count * sizeof(struct iovec);
	struct tx_desc *parcel = tx_desc_alloc(conn, DESC_RNDV, WIRE_ANNOUNCE_COST_BYTES);

	tx_desc_describe(parcel, message);
	parcel->total_bytes = 0;
	if (iov_bytes > 0)
		memcpy(tx_desc_iov(parcel), message->iov, iov_bytes);

	struct ranges *received = get_received(parcel);
	const size_t room_bytes = WIRE_ANNOUNCE_COST_BYTES - iov_bytes - sizeof(*received);

	*received = (struct ranges){ (struct range *)(void *)(received + 1), 0,
				     (uint32_t)(room_bytes / sizeof(struct range)) };
	return parcel;
}

/* The put or get numbered @seq, if it has left and has had no answer. It is mostly the first. */
static struct tx_desc *access_find(const struct sendq *sendq, uint32_t seq)
{
	struct tx_desc *parcel = STAILQ_FIRST(&sendq->parcels);

	while (parcel != sendq->unsent && seq_before(parcel->seq, seq))
		parcel = STAILQ_NEXT(parcel, link);
	if (parcel == sendq->unsent || parcel->seq != seq || !opcode_is_rma(parcel->opcode) ||
	    parcel->answered)
		return NULL;
	return parcel;
}

static void access_conclude(struct conn *conn, struct tx_desc *parcel, int status)
{
	container_of(STAILQ_FIRST(&parcel->completions), struct completion, notice)->status =
		status;
	parcel->answered = true;
	parcel->acked_bytes++;
	sendq_retire(conn);
}

static enum verdict access_on_result(struct conn *conn, struct tx_desc *parcel, bool refused)
{
	if (parcel->opcode == OP_GET && !refused && parcel->message_bytes > 0)
		return VERDICT_VIOLATION;

	/* A large put is judged by its data, and the rest of a refused one stays here. */
	if (parcel->cut_bytes < parcel->total_bytes) {
		if (!refused || parcel->cut_bytes == 0)
			return VERDICT_VIOLATION;
		STAILQ_REMOVE(&conn->sendq.streaming, parcel, tx_desc, stream_link);
		parcel->total_bytes = parcel->cut_bytes;
	}
	access_conclude(conn, parcel, refused ? -EACCES : 0);
	return VERDICT_TAKEN;
}

OUT_OF_LINE enum verdict access_on_answer(struct conn *conn, const struct chunk *chunk)
{
	struct tx_desc *parcel = access_find(&conn->sendq, chunk->seq);

	if (parcel == NULL)
		return VERDICT_DUPLICATE;
	if (chunk->type == RECORD_RESULT)
		return access_on_result(conn, parcel, chunk->refused);
	if (parcel->opcode != OP_GET)
		return VERDICT_VIOLATION;

	const struct sink sink = { tx_desc_iov(parcel), parcel->message_bytes };
	struct ranges *received = get_received(parcel);
	const enum verdict verdict = reasm_take(received, parcel->message_bytes, sink, chunk);

	if (verdict == VERDICT_TAKEN && ranges_contain(received, 0, parcel->message_bytes))
		access_conclude(conn, parcel, 0);
	return verdict;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* For the least delay, a lone message is framed first, and accepted after it has left. */
#include "proto/framing.h"

size_t conn_build_inline(struct conn *conn, uint8_t *data, const struct message *message,
			 uint64_t now_ns)
{
	const uint32_t body_bytes =
		entry_lead_bytes(message->imm != 0) + message_entry_bytes(message);

	if (conn->sendq.unsent != NULL || conn_announces(conn, message) || !conn_is_usual(conn) ||
	    USUAL_HEAD_BYTES + body_bytes > conn->packet_bytes ||
	    !recovery_may_send(&conn->recovery, now_ns))
		return 0;

	const bool awaited =
		(message->flags & MESSAGE_COMPLETION) && !opcode_is_rma(message->opcode);
	const struct chunk chunk = {
		.type = RECORD_PARCEL,
		.opcode = message->opcode,
		.urgent = awaited || conn_needs_acks(conn, 1, body_bytes),
		.cwnd_low = conn->recovery.congestion.cwnd_low,
		.count = 1,
		.seq = conn->sendq.next_seq,
	};
	const struct packet_header header = conn_next_header(conn, now_ns);
	uint8_t *body = wire_put_chunk(wire_put_header(data, conn->cid_out, &header), &chunk);

	message_put(message, entry_put_lead(body, message_entry_bytes(message), message->imm));
	return USUAL_HEAD_BYTES + body_bytes;
}

void conn_book_inline(struct conn *conn, struct message message, uint64_t now_ns)
{
	message.flags |= MESSAGE_NO_PACK;
	sendq_accept(conn, &message);

	struct tx_desc *parcel = conn->sendq.unsent;
	const uint32_t len_bytes = (uint32_t)parcel->total_bytes;

	sendq_on_departure(conn, parcel, len_bytes);
	recovery_on_loads_sent(conn, parcel, 0, len_bytes, 1, now_ns);
	conn->counters->data_frames_sent++;
	conn_count_frames(conn, 1, USUAL_HEAD_BYTES + len_bytes);
	conn_end_turn(conn);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Long tagged messages that leave unasked. Such a message waits at the head of the backlog while it
 * is cut into segments, so that nothing comes between them. Each segment is a small tagged message
 * with the mark, and so has the credit, the order and the repair of any other.
 */
#include "proto/stream/internal.h"

bool eager_is_possible(const struct stream *stream)
{
	return (stream->features & FEATURE_SEGMENTS) && stream->own_mark != 0 &&
	       !(stream->tx.peer_signals & SIGNAL_NO_EAGER);
}

bool eager_admit_segment(struct stream *stream, struct tx_desc *desc)
{
	const bool is_first = desc->sent_bytes == 0;
	const uint64_t head_bytes = is_first ? SEGMENT_HEAD_BYTES : 0;
	const uint64_t data_bytes =
		min_u64(desc->total_bytes - desc->sent_bytes, WIRE_EAGER_BYTES - head_bytes);
	uint8_t head[SEGMENT_HEAD_BYTES];
	struct iovec iov[1 + MESSAGE_MAX_IOV];
	struct message segment = { .opcode = OP_TAGGED,
				   .op_hdr = &desc->op_hdr,
				   .imm = stream->own_mark,
				   .iov = iov,
				   .len_bytes = head_bytes + data_bytes,
				   .flags = MESSAGE_SEGMENT };
	const struct message whole = { .opcode = OP_TAGGED,
				       .len_bytes = desc->total_bytes,
				       .context = desc->context,
				       .flags = desc->flags };

	if (!tx_credit_admits(&stream->tx, message_price(&segment)))
		return false;
	if (is_first) {
		store64(store64(head, desc->total_bytes), desc->imm);
		iov[segment.iov_count++] = (struct iovec){ head, sizeof(head) };
	}
	segment.iov_count += (uint16_t)iov_slice(iov + segment.iov_count, tx_desc_iov(desc),
						 desc->sent_bytes, data_bytes);
	desc->sent_bytes += data_bytes;

	struct tx_desc *carrier = sendq_accept(stream, &segment);

	/* Descriptors end in order, so the last segment's outcome is that of them all. */
	if (desc->sent_bytes == desc->total_bytes && !desc->is_buffered)
		sendq_add_completion(stream, carrier, &whole);
	/* That has spent past the promise, which would now read as vast. */
	tx_credit_set_backlogged(&stream->tx, true);
	return true;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Long tagged messages that leave unasked. Such a message waits at the head of the backlog while it
 * is cut into segments, so that nothing comes between them. Each segment is a small tagged message
 * with the mark, and so has the credit, the order and the repair of any other.
 *
 * Segments borrow the caller's data. Those of a buffered message get their copies afterwards, when
 * they may have left already, which takes a third off the latency of 64 KiB on shm.
 */
#include "proto/stream/internal.h"

/* A shorter segment is copied at once. A longer one's body has room for a gather list. */
#define BORROW_BYTES 1024

struct segment {
	struct message message;
	uint64_t data_bytes;
	uint8_t head[SEGMENT_HEAD_BYTES];
	/* The head, which only the first has, and the data. */
	struct iovec iov[1 + MESSAGE_MAX_IOV];
};

/* What lies in the payload of a segment that borrows. */
struct borrowed {
	struct iovec iov[1 + MESSAGE_MAX_IOV];
	uint8_t front[ENTRY_MAX_LEAD + OP_HDR_MAX_BYTES + SEGMENT_HEAD_BYTES];
};

static_assert(sizeof(struct borrowed) <= BORROW_BYTES, "it fits");

static bool eager_is_possible(const struct stream *stream)
{
	return (stream->features & FEATURE_SEGMENTS) && stream->own_mark != 0 &&
	       !(stream->tx.peer_signals & SIGNAL_NO_EAGER);
}

static void segment_cut(struct segment *segment, const struct stream *stream, struct tx_desc *whole,
			uint64_t offset)
{
	const uint64_t head_bytes = offset == 0 ? SEGMENT_HEAD_BYTES : 0;
	const uint64_t data_bytes =
		min_u64(whole->total_bytes - offset, WIRE_EAGER_BYTES - head_bytes);
	const size_t count = iov_slice(segment->iov + 1, tx_desc_iov(whole), offset, data_bytes);

	store64(store64(segment->head, whole->total_bytes), whole->imm);
	segment->iov[0] = (struct iovec){ segment->head, head_bytes };
	segment->data_bytes = data_bytes;
	segment->message = (struct message){ .opcode = OP_TAGGED,
					     .op_hdr = &whole->op_hdr,
					     .imm = stream->own_mark,
					     .iov = segment->iov,
					     .iov_count = (uint16_t)(1 + count),
					     .len_bytes = head_bytes + data_bytes,
					     .flags = MESSAGE_SEGMENT };
}

static struct tx_desc *segment_borrow(struct stream *stream, const struct segment *segment)
{
	struct tx_desc *desc = sendq_accept_unwritten(stream, &segment->message);
	struct borrowed *borrowed = (struct borrowed *)tx_desc_iov(desc);
	struct message front = segment->message;

	front.iov_count = 0;
	message_put_entry(&front, borrowed->front);
	borrowed->iov[0] =
		(struct iovec){ borrowed->front, desc->total_bytes - segment->data_bytes };
	memcpy(borrowed->front + (desc->total_bytes - front.len_bytes), segment->head,
	       segment->iov[0].iov_len);
	memcpy(borrowed->iov + 1, segment->iov + 1,
	       (segment->message.iov_count - 1) * sizeof(struct iovec));
	desc->kind = DESC_BORROWED;
	return desc;
}

/* Nothing is queued behind the segments that still borrow, so the walk ends with them. */
bool eager_buffer(struct stream *stream, struct tx_desc *whole)
{
	struct segment segment;

	for (struct tx_desc *desc = whole->borrower; desc != NULL; desc = STAILQ_NEXT(desc, link)) {
		segment_cut(&segment, stream, whole, whole->copied_bytes);
		whole->copied_bytes += segment.data_bytes;
		if (desc->kind == DESC_BORROWED)
			message_put_entry(&segment.message, desc->payload + ENTRY_BODY_OFFSET);
		desc->kind = DESC_PACK;
	}
	whole->borrower = NULL;
	return whole->sent_bytes == whole->total_bytes;
}

static void eager_await_ack(struct stream *stream, struct tx_desc *whole, struct tx_desc *last)
{
	const struct message message = { .opcode = OP_TAGGED,
					 .len_bytes = whole->total_bytes,
					 .context = whole->context,
					 .flags = whole->flags };

	/* Descriptors end in order, so the last segment's outcome is that of them all. */
	sendq_add_completion(stream, last, &message);
}

static bool eager_admit_segment(struct stream *stream, struct tx_desc *whole)
{
	struct segment segment;

	segment_cut(&segment, stream, whole, whole->sent_bytes);
	if (!tx_credit_admits(&stream->tx, message_price(&segment.message)))
		return false;

	struct tx_desc *desc = segment.data_bytes >= BORROW_BYTES
				       ? segment_borrow(stream, &segment)
				       : sendq_accept(stream, &segment.message);

	if (whole->is_buffered && whole->borrower == NULL) {
		whole->borrower = desc;
		whole->copied_bytes = whole->sent_bytes;
	}
	whole->sent_bytes += segment.data_bytes;
	if (!whole->is_buffered && whole->sent_bytes == whole->total_bytes)
		eager_await_ack(stream, whole, desc);
	/* That has spent past the promise, which would now read as vast. */
	tx_credit_set_backlogged(&stream->tx, true);
	return true;
}

bool eager_admit(struct stream *stream, struct tx_desc *whole)
{
	if (!whole->is_eager || (whole->sent_bytes == 0 && !eager_is_possible(stream)))
		return false;
	while (whole->sent_bytes < whole->total_bytes && eager_admit_segment(stream, whole))
		;
	return true;
}

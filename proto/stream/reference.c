/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One copy for a large message: the sender says where some of it lies, and the receiver reads it
 * there. A reference is a chunk like any other, so its ack frees the bytes that it stands for.
 *
 * A sender whose connection ends has its buffers back at once, while references may still wait to
 * be read. So it first clears a word, its lease. The receiver reads that after the data, and takes
 * the data only if the lease still holds.
 *
 * What the receiver cannot read it leaves unacknowledged. The sender then copies that and all
 * later data, so a kernel that forbids the call costs one resend.
 */
#include <stdatomic.h>

#include "proto/stream/internal.h"

/* Less is not worth a system call. No datagram is as long, which is how a lost one is known. */
#define LEAST_REFERENCE_BYTES (64 * KIB)

void reference_allow(struct stream *stream)
{
	stream_ext(stream)->lease = stream->own_mark;
}

void reference_revoke(struct stream *stream)
{
	stream->ext->lease = 0;
	/* Pairs with the order of the two reads in reference_read(). */
	atomic_thread_fence(memory_order_release);
}

void reference_on_loss(struct stream *stream, uint64_t len_bytes)
{
	if (len_bytes >= LEAST_REFERENCE_BYTES)
		reference_revoke(stream);
}

/* A service may take its buffer back early, and a put must not land what its source became. */
bool reference_cut(const struct stream *stream, struct piece *piece, struct chunk *chunk)
{
	const struct tx_desc *desc = piece->desc;
	const uint64_t len_bytes = min_u64(piece->len_bytes, WIRE_REFERENCE_BYTES);

	if (likely(stream->ext->lease == 0) || len_bytes < LEAST_REFERENCE_BYTES ||
	    piece->offset != desc->sent_bytes || (desc->flags & MESSAGE_SERVICE) ||
	    opcode_is_rma(desc->opcode) || sendq_locate(piece, len_bytes) == NULL)
		return false;
	piece->len_bytes = len_bytes;
	chunk->type = RECORD_REFERENCE;
	chunk->opcode = OP_PLAIN;
	chunk->total_bytes = len_bytes;
	chunk->len_bytes = sizeof(struct reference);
	return true;
}

void reference_put(const struct stream *stream, const struct piece *piece, uint8_t *to)
{
	store64(store64(to, (uintptr_t)sendq_locate(piece, piece->len_bytes)),
		(uintptr_t)&stream->ext->lease);
}

/* Some bytes of the peer's, at the address that is written at @at. */
static struct iovec remote_iov(const uint8_t *at, size_t len)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it. */
	return (struct iovec){ (void *)(uintptr_t)load64(at), len };
}

static bool reference_read(struct stream *stream, struct sink sink, const struct chunk *chunk)
{
	const size_t len = min_u64(chunk->total_bytes, excess(sink.room_bytes, chunk->offset));
	uint64_t lease = 0;
	const struct iovec from[] = {
		remote_iov(chunk->data + offsetof(struct reference, data_address), len),
		remote_iov(chunk->data + offsetof(struct reference, lease_address), sizeof(lease)),
	};
	struct iovec to[MESSAGE_MAX_IOV + 1];
	size_t count = iov_slice(to, sink.iov, chunk->offset, len);

	to[count++] = (struct iovec){ &lease, sizeof(lease) };
	return stream->shared->read_peer(stream, to, count, from, 2) ==
		       (ssize_t)(len + sizeof(lease)) &&
	       lease == stream->peer_mark;
}

enum verdict reference_take(struct stream *stream, struct rndv_recv *recv,
			    const struct chunk *chunk)
{
	struct ranges *received = recv->received;
	const uint64_t end = chunk->offset + chunk->total_bytes;

	if (end > recv->len_bytes)
		return VERDICT_VIOLATION;
	/* A read that fails may have written anything, so it must not cover what has come. */
	if (received->count > 0 && received->items[received->count - 1].end > chunk->offset)
		return VERDICT_SCATTERED;
	return reference_read(stream, recv->sink, chunk) && ranges_add(received, chunk->offset, end)
		       ? VERDICT_TAKEN
		       : VERDICT_SCATTERED;
}

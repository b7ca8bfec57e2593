/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting a transfer together from BULK loads, which may come in any order and overlap. */
#ifndef SLUICE_PROTO_STREAM_REASM_H
#define SLUICE_PROTO_STREAM_REASM_H

#include "proto/base/ranges.h"
#include "proto/stream/tx_desc.h"

/* Where a transfer goes. What lies beyond `room_bytes` is dropped. */
struct sink {
	const struct iovec *iov;
	uint64_t room_bytes;
};

#define REASM_RANGES 56

struct reasm {
	struct ranges received;
	struct range storage[REASM_RANGES];
};

static inline void reasm_init(struct reasm *reasm)
{
	reasm->received = (struct ranges){ reasm->storage, 0, REASM_RANGES };
}

static inline void sink_write(struct sink sink, uint64_t offset, const uint8_t *data, size_t len)
{
	iov_scatter(sink.iov, offset, data, min_u64(len, excess(sink.room_bytes, offset)));
}

/* Take in a piece of a transfer of @len_bytes, of which we have @received. */
static inline enum verdict reasm_take(struct ranges *received, uint64_t len_bytes, struct sink sink,
				      const struct chunk *chunk)
{
	const uint64_t end = chunk->offset + chunk->len_bytes;

	if (unlikely(end > len_bytes))
		return VERDICT_VIOLATION;
	if (unlikely(!ranges_add(received, chunk->offset, end)))
		return VERDICT_SCATTERED;
	sink_write(sink, chunk->offset, chunk->data, chunk->len_bytes);
	return VERDICT_TAKEN;
}

#endif

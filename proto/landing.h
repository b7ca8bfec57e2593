/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting a transfer together from BULK loads, which may come in any order and overlap. */
#ifndef SLUICE_PROTO_LANDING_H
#define SLUICE_PROTO_LANDING_H

#include "proto/parcel.h"
#include "proto/ranges.h"

/* Where a transfer goes. What lies beyond `room_bytes` is dropped. */
struct sink {
	const struct iovec *iov;
	uint64_t room_bytes;
};

#define LANDING_RANGES 56

struct landing {
	struct ranges received;
	struct range storage[LANDING_RANGES];
};

static inline void landing_init(struct landing *landing)
{
	landing->received = (struct ranges){ landing->storage, 0, LANDING_RANGES };
}

static inline void sink_write(struct sink sink, uint64_t offset, const uint8_t *data, size_t len)
{
	iov_scatter(sink.iov, offset, data, min_u64(len, excess(sink.room_bytes, offset)));
}

/* Take in a piece of a transfer of @len_bytes, of which we have @received. */
static inline enum verdict landing_take(struct ranges *received, uint64_t len_bytes,
					struct sink sink, const struct load *load)
{
	const uint64_t end = load->offset + load->len_bytes;

	if (unlikely(end > len_bytes))
		return VERDICT_VIOLATION;
	if (unlikely(!ranges_add(received, load->offset, end)))
		return VERDICT_SCATTERED;
	sink_write(sink, load->offset, load->data, load->len_bytes);
	return VERDICT_TAKEN;
}

#endif

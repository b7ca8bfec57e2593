/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/base/pieces.h"

struct ranges *ranges_init(void *memory, size_t bytes)
{
	struct ranges *set = memory;

	set->count = 0;
	set->capacity = (uint32_t)((bytes - sizeof(*set)) / sizeof(*set->items));
	return set;
}

/* How many ranges start at or below @value. What arrives is mostly near the top. */
static uint32_t ranges_up_to(const struct ranges *set, uint64_t value)
{
	uint32_t count = set->count;

	while (count > 0 && set->items[count - 1].start > value)
		count--;
	return count;
}

bool ranges_add(struct ranges *set, uint64_t start, uint64_t end)
{
	struct range *items = set->items;
	const uint32_t above = ranges_up_to(set, end);
	uint32_t first = above;

	/* The ranges from `first` to below `above` touch the new one, and merge with it. */
	while (first > 0 && items[first - 1].end >= start) {
		first--;
		start = min_u64(start, items[first].start);
		end = max_u64(end, items[first].end);
	}
	if (first == above && set->count == set->capacity)
		return false;
	if (above != first + 1) {
		memmove(&items[first + 1], &items[above], (set->count - above) * sizeof(*items));
		set->count = set->count + first + 1 - above;
	}
	items[first] = (struct range){ start, end };
	return true;
}

bool ranges_contain(const struct ranges *set, uint64_t start, uint64_t end)
{
	const uint32_t count = ranges_up_to(set, start);

	return count > 0 && set->items[count - 1].end >= end;
}

/* Move *@iov and *@offset to the entry with that byte. Returns how much of @len is there. */
static inline size_t iov_seek(const struct iovec **iov, uint64_t *offset, size_t len)
{
	while (*offset >= (*iov)->iov_len) {
		*offset -= (*iov)->iov_len;
		++*iov;
	}
	return min_u64(len, (*iov)->iov_len - *offset);
}

OUT_OF_LINE void iov_gather(uint8_t *to, const struct iovec *iov, uint64_t offset, size_t len)
{
	for (size_t part; len > 0; to += part, offset += part, len -= part) {
		part = iov_seek(&iov, &offset, len);
		if (likely(iov->iov_base != NULL))
			copy_bytes(to, (const uint8_t *)iov->iov_base + offset, part);
		else
			memset(to, 0, part);
	}
}

void iov_scatter(const struct iovec *iov, uint64_t offset, const uint8_t *from, size_t len)
{
	for (size_t part; len > 0; from += part, offset += part, len -= part) {
		part = iov_seek(&iov, &offset, len);
		copy_bytes((uint8_t *)iov->iov_base + offset, from, part);
	}
}

size_t iov_slice(struct iovec *to, const struct iovec *iov, uint64_t offset, size_t len)
{
	size_t count = 0;

	while (len > 0) {
		const size_t part = iov_seek(&iov, &offset, len);

		to[count++] = (struct iovec){ (uint8_t *)iov->iov_base + offset, part };
		offset += part;
		len -= part;
	}
	return count;
}

uint8_t *iov_locate(const struct iovec *iov, uint64_t offset, size_t len)
{
	return iov_seek(&iov, &offset, len) == len && iov->iov_base != NULL
		       ? (uint8_t *)iov->iov_base + offset
		       : NULL;
}

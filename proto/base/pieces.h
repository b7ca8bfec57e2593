/* SPDX-License-Identifier: BSD-3-Clause */
/* Pieces of a message: noting which have come, and copying them to and from a gather list. */
#ifndef SLUICE_PROTO_BASE_PIECES_H
#define SLUICE_PROTO_BASE_PIECES_H

#include <sys/uio.h>

#include "proto/base/base.h"

struct range {
	uint64_t start;
	uint64_t end; /* one past the last */
};

/* A bounded set of offsets, as sorted ranges that do not touch. */
struct ranges {
	uint32_t count;
	uint32_t capacity;
	struct range items[];
};

/* The size of a set with room for @count ranges. */
#define RANGES_BYTES(count) (sizeof(struct ranges) + (count) * sizeof(struct range))

/* Make an empty set in the @bytes at @memory. */
struct ranges *ranges_init(void *memory, size_t bytes);

/* Add [@start, @end). False, and no change, if that takes one more range than there is room for. */
bool ranges_add(struct ranges *set, uint64_t start, uint64_t end);

/* Whether all of [@start, @end) is in the set. */
bool ranges_contain(const struct ranges *set, uint64_t start, uint64_t end);

/*
 * Copy @len bytes to @to, from @offset bytes into a gather list that has that many. An entry with
 * no base reads as zeros.
 */
void iov_gather(uint8_t *to, const struct iovec *iov, uint64_t offset, size_t len);

/* The reverse. */
void iov_scatter(const struct iovec *iov, uint64_t offset, const uint8_t *from, size_t len);

/* Where those bytes lie, if one entry has them all; or else null. @len is not zero. */
uint8_t *iov_locate(const struct iovec *iov, uint64_t offset, size_t len);

/* Describe those bytes in the list @to, and return its count of entries. */
size_t iov_slice(struct iovec *to, const struct iovec *iov, uint64_t offset, size_t len);

#endif

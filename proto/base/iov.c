/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/base/iov.h"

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
		copy_bytes(to, (const uint8_t *)iov->iov_base + offset, part);
	}
}

void iov_scatter(const struct iovec *iov, uint64_t offset, const uint8_t *from, size_t len)
{
	for (size_t part; len > 0; from += part, offset += part, len -= part) {
		part = iov_seek(&iov, &offset, len);
		copy_bytes((uint8_t *)iov->iov_base + offset, from, part);
	}
}

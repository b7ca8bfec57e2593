/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/parcel.h"

OUT_OF_LINE void iov_gather(uint8_t *to, const struct iovec *iov, uint64_t offset, size_t len)
{
	for (; len > 0; iov++) {
		if (offset >= iov->iov_len) {
			offset -= iov->iov_len;
			continue;
		}

		const size_t part = min_u64(len, iov->iov_len - offset);

		copy_bytes(to, (const uint8_t *)iov->iov_base + offset, part);
		to += part;
		len -= part;
		offset = 0;
	}
}

OUT_OF_LINE void parcel_gather(struct parcel *parcel, uint8_t *to, uint64_t offset, size_t len)
{
	if (parcel->kind == PARCEL_BULK) {
		iov_gather(to, parcel_iov(parcel), offset, len);
		return;
	}

	/* The body is one entry, whose lead is not in the caller's list. */
	const uint32_t lead_bytes = entry_lead_bytes(parcel->imm != 0);
	const size_t from_lead = min_u64(excess(lead_bytes, offset), len);
	uint8_t lead[ENTRY_MAX_LEAD];

	if (from_lead > 0) {
		entry_put_lead(lead, (uint32_t)parcel->total_bytes - lead_bytes, parcel->imm);
		memcpy(to, lead + offset, from_lead);
	}
	iov_gather(to + from_lead, parcel_iov(parcel), excess(offset, lead_bytes), len - from_lead);
}

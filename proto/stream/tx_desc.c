/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/tx_desc.h"

/*
 * Move *@iov and *@offset to the entry that holds that byte, and return how much of @len is there.
 */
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

void tx_desc_describe(struct tx_desc *parcel, const struct message *message)
{
	parcel->total_bytes = message->len_bytes;
	parcel->message_bytes = message->len_bytes;
	parcel->count = 1;
	parcel->opcode = message->opcode;
	parcel->imm = message->imm;
	parcel->iov_count = (uint8_t)message->iov_count;
	parcel->flags = (uint8_t)message->flags;
	if (message->opcode != OP_PLAIN)
		parcel->op_hdr = *message->op_hdr;
}

OUT_OF_LINE void tx_desc_gather(struct tx_desc *parcel, uint8_t *to, uint64_t offset, size_t len)
{
	if (tx_desc_is_rndv(parcel)) {
		iov_gather(to, tx_desc_iov(parcel), offset, len);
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
	iov_gather(to + from_lead, tx_desc_iov(parcel), excess(offset, lead_bytes),
		   len - from_lead);
}

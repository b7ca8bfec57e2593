/* SPDX-License-Identifier: BSD-3-Clause */
/* The steps that sends, RMA and atomics share. */
#ifndef SLUICE_APPS_PROVIDER_TRANSMIT_H
#define SLUICE_APPS_PROVIDER_TRANSMIT_H

#include <string.h>

#include "apps/provider/ep.h"
#include "apps/provider/info.h"

#define TRANSMIT_FLAGS (INFO_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | OP_UNREPORTED)

/* The flags of fi_inject() and its like. */
#define INJECT (FI_INJECT | OP_UNREPORTED)

#define BUFFER(buf, len) (&(const struct iovec){ (void *)(buf), (len) })

/* The flags of the calls that take none. */
static inline uint64_t tx_flags(const struct fid_ep *fid)
{
	return ((const struct ep *)fid)->tx.op_flags;
}

/* The sum stops at a length that is too long, so that it cannot wrap. */
static inline size_t iov_bytes(const struct iovec *iov, size_t count)
{
	size_t len = 0;

	for (size_t i = 0; i < count; i++) {
		if (unlikely(iov[i].iov_len > PROVIDER_MESSAGE_BYTES))
			return SIZE_MAX;
		len += iov[i].iov_len;
	}
	return len;
}

/* Check what any such call is given, and find the link to @to. */
static inline int transmit_check(struct ep *ep, fi_addr_t to, size_t len, uint64_t flags,
				 struct link **link)
{
	if (unlikely(flags & ~TRANSMIT_FLAGS))
		return -FI_EBADFLAGS;
	if (unlikely(ep->tx.cq == NULL))
		return -FI_ENOCQ;
	if (unlikely(len > (flags & FI_INJECT ? PROVIDER_INJECT_BYTES : PROVIDER_MESSAGE_BYTES)))
		return -FI_EMSGSIZE;
	return likely(ep->engine != NULL) ? engine_link(ep->engine, to, link) : -FI_EOPBADSTATE;
}

/* Every operation may join Sluice's backlog, so none waits for a handshake or for credit. */
static inline uint32_t transmit_flags(uint64_t flags)
{
	return SLUICE_QUEUE | (flags & FI_MORE ? SLUICE_MORE : 0);
}

/* The caller wants its buffers back now, and Sluice would borrow them. @op keeps the *@copy. */
static inline bool transmit_copy(struct op *op, const struct iovec *iov, size_t count,
				 struct iovec *copy)
{
	*copy = (struct iovec){ op->owned = malloc(iov_bytes(iov, count) + 1), 0 };
	for (size_t i = 0; i < count && op->owned != NULL; i++) {
		if (iov[i].iov_len > 0)
			memcpy((char *)op->owned + copy->iov_len, iov[i].iov_base, iov[i].iov_len);
		copy->iov_len += iov[i].iov_len;
	}
	return op->owned != NULL;
}

/* Sluice has refused, with @err, what was for @link. @op may be null. Returns the call's result. */
int transmit_refused(struct ep *ep, struct link *link, struct op *op, int err);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls for remote memory. */
#include "core/send.h"

#define ACCESS_FLAGS (SLUICE_MORE | SLUICE_QUEUE | SLUICE_NOTIFY)

static_assert(SLUICE_REMOTE_READ == REGION_READ && SLUICE_REMOTE_WRITE == REGION_WRITE,
	      "rights pass through");

int sluice_register(struct sluice_endpoint *ep, void *base, size_t len, uint32_t rights,
		    void *context, sluice_key_t *key)
{
	GUARD(ep);
	if (ep == NULL || key == NULL || (base == NULL && len > 0) ||
	    len > UINTPTR_MAX - (uintptr_t)base || rights == 0 ||
	    (rights & ~(SLUICE_REMOTE_READ | SLUICE_REMOTE_WRITE)))
		return -EINVAL;

	const struct region region = {
		.base = base, .len_bytes = len, .rights = rights, .context = context
	};
	const uint64_t made =
		regions_add(&ep->engine.regions, region, secret_draw(&ep->peers.secret));

	if (made == 0)
		return -ENOBUFS;
	*key = made;
	return 0;
}

int sluice_deregister(struct sluice_endpoint *ep, sluice_key_t key)
{
	GUARD(ep);
	if (ep == NULL)
		return -EINVAL;
	return regions_remove(&ep->engine.regions, key) ? 0 : -EBADF;
}

static int send_access(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
		       size_t iov_count, struct op_hdr op_hdr, struct message message)
{
	if (unlikely(message.flags & ~ACCESS_FLAGS))
		return -EINVAL;
	op_hdr.notify = message.flags & SLUICE_NOTIFY;
	message.op_hdr = &op_hdr;
	message.flags |= SLUICE_COMPLETION;
	return send_gathered(ep, peer, iov, iov_count, message);
}

int sluice_put(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
	       size_t iov_count, sluice_key_t key, uint64_t offset, uint64_t imm, void *context,
	       uint32_t flags)
{
	return send_access(
		ep, peer, iov, iov_count, (struct op_hdr){ .key = key, .offset = offset },
		(struct message){
			.opcode = OP_PUT, .imm = imm, .context = context, .flags = flags });
}

int sluice_get(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
	       size_t iov_count, sluice_key_t key, uint64_t offset, uint64_t imm, void *context,
	       uint32_t flags)
{
	return send_access(
		ep, peer, iov, iov_count, (struct op_hdr){ .key = key, .offset = offset },
		(struct message){
			.opcode = OP_GET, .imm = imm, .context = context, .flags = flags });
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that let peers reach our memory, and those that reach theirs. */
#include "core/service/service.h"
#include "proto/ops/atomic.h"

#define RMA_FLAGS (SLUICE_MORE | SLUICE_QUEUE | SLUICE_NOTIFY)

static_assert(SLUICE_REMOTE_READ == REGION_READ && SLUICE_REMOTE_WRITE == REGION_WRITE,
	      "rights pass through");
static_assert((int)SLUICE_ATOMIC_ADD == ATOMIC_ADD && (int)SLUICE_ATOMIC_LOGICAL_XOR == ATOMIC_LAST,
	      "operations pass through");
static_assert(ATOMIC_MAX_DATA_BYTES <= sizeof(struct iovec), "a backlog copies so little");

/* ---- Regions ---- */

/* A @peer of zero stands for all. */
static int region_add(struct sluice_endpoint *ep, sluice_peer_t peer, void *base, size_t len,
		      uint32_t rights, void *context, sluice_key_t key)
{
	if (ep == NULL || len > UINTPTR_MAX - (uintptr_t)base || rights == 0 ||
	    (rights & ~(SLUICE_REMOTE_READ | SLUICE_REMOTE_WRITE)))
		return -EINVAL;

	const struct region region = {
		.base = base, .len_bytes = len, .peer = peer, .rights = rights, .context = context
	};

	return regions_add(&ep->engine.rma.regions, region, key);
}

/* The same with a key of our own making. */
static int region_add_secret(struct sluice_endpoint *ep, sluice_peer_t peer, void *base, size_t len,
			     uint32_t rights, void *context, sluice_key_t *key)
{
	sluice_key_t made;
	int err;

	if (ep == NULL || key == NULL || (base == NULL && len > 0))
		return -EINVAL;
	do {
		made = max_u64(secret_draw(&ep->peers.secret), 1);
		err = region_add(ep, peer, base, len, rights, context, made);
	} while (err == -EEXIST);
	if (err == 0)
		*key = made;
	return err;
}

int sluice_register(struct sluice_endpoint *ep, void *base, size_t len, uint32_t rights,
		    void *context, sluice_key_t *key)
{
	GUARD(ep);
	return region_add_secret(ep, 0, base, len, rights, context, key);
}

int sluice_register_for(struct sluice_endpoint *ep, sluice_peer_t peer, void *base, size_t len,
			uint32_t rights, void *context, sluice_key_t *key)
{
	GUARD(ep);
	struct peer *found;
	const int err = endpoint_live_peer(ep, peer, &found);

	return err != 0 ? err : region_add_secret(ep, peer, base, len, rights, context, key);
}

int sluice_register_as(struct sluice_endpoint *ep, void *base, size_t len, uint32_t rights,
		       void *context, sluice_key_t key)
{
	GUARD(ep);
	return region_add(ep, 0, base, len, rights, context, key);
}

int sluice_deregister(struct sluice_endpoint *ep, sluice_key_t key)
{
	GUARD(ep);
	if (ep == NULL)
		return -EINVAL;
	return regions_remove(&ep->engine.rma.regions, key) ? 0 : -EBADF;
}

int sluice_accesses(struct sluice_endpoint *ep, const sluice_key_t *key,
		    struct sluice_accesses *accesses)
{
	GUARD(ep);
	if (ep == NULL || accesses == NULL)
		return -EINVAL;

	const struct regions *regions = &ep->engine.rma.regions;
	const struct region *region = key != NULL ? regions_find(regions, *key) : NULL;

	if (key != NULL && region == NULL)
		return -EBADF;

	const uint64_t *served = region != NULL ? region->served.of : regions->served.of;

	*accesses = (struct sluice_accesses){ .reads = served[REGION_READ - 1],
					      .writes = served[REGION_WRITE - 1],
					      .updates = served[(REGION_READ | REGION_WRITE) - 1] };
	return 0;
}

/* ---- Puts, gets and atomics ---- */

OUT_OF_LINE FLATTEN static int remote_send(struct sluice_endpoint *ep, sluice_peer_t handle,
					   const struct iovec *iov, size_t iov_count,
					   struct op_hdr op_hdr, struct message message)
{
	GUARD(ep);
	struct peer *peer;
	int err = message.flags & ~RMA_FLAGS ? -EINVAL
					     : iov_measure(iov, iov_count, &message.len_bytes);

	if (likely(err == 0))
		err = endpoint_sending_peer(ep, handle, &peer);
	if (unlikely(err != 0))
		return err;
	if (op_hdr.atomic != 0 && !(peer->conn.features & FEATURE_ATOMICS))
		return -EOPNOTSUPP;
	op_hdr.notify = message.flags & SLUICE_NOTIFY;
	message.op_hdr = &op_hdr;
	message.iov = iov;
	message.iov_count = (uint16_t)iov_count;
	message.flags |= SLUICE_COMPLETION;
	return endpoint_send(ep, peer, &message);
}

int sluice_put(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
	       size_t iov_count, sluice_key_t key, uint64_t offset, uint64_t imm, void *context,
	       uint32_t flags)
{
	return remote_send(
		ep, peer, iov, iov_count, (struct op_hdr){ .key = key, .offset = offset },
		(struct message){
			.opcode = OP_PUT, .imm = imm, .context = context, .flags = flags });
}

int sluice_get(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
	       size_t iov_count, sluice_key_t key, uint64_t offset, uint64_t imm, void *context,
	       uint32_t flags)
{
	return remote_send(
		ep, peer, iov, iov_count, (struct op_hdr){ .key = key, .offset = offset },
		(struct message){
			.opcode = OP_GET, .imm = imm, .context = context, .flags = flags });
}

int sluice_atomic(struct sluice_endpoint *ep, sluice_peer_t peer,
		  const struct sluice_atomic *atomic, sluice_key_t key, uint64_t offset,
		  uint64_t imm, void *context, uint32_t flags)
{
	uint8_t data[ATOMIC_MAX_DATA_BYTES];

	if (atomic == NULL || atomic->op < SLUICE_ATOMIC_ADD || atomic->op > ATOMIC_LAST ||
	    (atomic->width != sizeof(uint32_t) && atomic->width != sizeof(uint64_t)))
		return -EINVAL;

	const bool fetches = (flags & SLUICE_FETCH) || atomic->op == SLUICE_ATOMIC_LOAD;
	const struct atomic request = { .code = (uint8_t)(atomic->op | fetches * ATOMIC_FETCH),
					.width = (uint8_t)atomic->width,
					.operand = atomic->operand,
					.compare = atomic->compare };

	return remote_send(ep, peer, &(struct iovec){ data, atomic_write(&request, data) }, 1,
			   (struct op_hdr){ .key = key, .offset = offset, .atomic = request.code },
			   (struct message){ .opcode = OP_PUT,
					     .imm = imm,
					     .context = context,
					     .flags = flags & ~SLUICE_FETCH });
}

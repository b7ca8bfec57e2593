/* SPDX-License-Identifier: BSD-3-Clause */
/* What an endpoint is bound to. */
#include <sys/mman.h>

#include "apps/provider/stx.h"

#define CNTR_FLAGS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

static const uint64_t cntr_flags[EP_CNTRS] = {
	[CNTR_SEND] = FI_SEND, [CNTR_RECV] = FI_RECV, [CNTR_READ] = FI_READ, [CNTR_WRITE] = FI_WRITE
};

/* Not from malloc(), which may touch every page, or keep them once they are freed. */
static bool pool_prepare(struct op_pool *pool)
{
	if (pool->ops != NULL)
		return true;

	void *ops =
		mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (ops != MAP_FAILED)
		pool->ops = ops;
	return ops != MAP_FAILED;
}

static void pool_bind(struct op_pool *pool, struct cq *cq, uint64_t flags)
{
	pool->cq = cq;
	pool->forced = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	cq->users++;
}

static int ep_bind_cq(struct ep *ep, struct cq *cq, uint64_t flags)
{
	const bool tx = flags & FI_TRANSMIT;
	const bool rx = flags & FI_RECV;

	if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) || !(tx || rx))
		return -FI_EBADFLAGS;
	if (cq->waiter.domain != ep->domain || (tx && ep->tx.cq != NULL) ||
	    (rx && ep->rx.cq != NULL))
		return -FI_EINVAL;
	if ((tx && !pool_prepare(&ep->tx)) ||
	    (rx && !(pool_prepare(&ep->rx) && pool_prepare(&ep->notices))))
		return -FI_ENOMEM;
	if (tx)
		pool_bind(&ep->tx, cq, flags);
	if (rx) {
		pool_bind(&ep->rx, cq, flags);
		pool_bind(&ep->notices, cq, FI_SELECTIVE_COMPLETION);
	}
	return 0;
}

static struct sluice_accesses ep_accesses(const struct ep *ep)
{
	struct sluice_accesses accesses = { 0 };

	if (ep->engine != NULL)
		sluice_accesses(ep->engine->sluice, NULL, &accesses);
	return accesses;
}

/* For an endpoint, libfabric counts an atomic that fetches as a read. */
static uint64_t ep_total_reads(const struct tally *tally)
{
	const struct sluice_accesses all =
		ep_accesses(CONTAINER_OF(tally, struct ep, remote_reads));

	return all.reads + all.updates;
}

static uint64_t ep_total_writes(const struct tally *tally)
{
	return ep_accesses(CONTAINER_OF(tally, struct ep, remote_writes)).writes;
}

static int ep_bind_cntr(struct ep *ep, struct cntr *cntr, uint64_t flags)
{
	uint64_t taken = (ep->remote_reads.cntr != NULL ? FI_REMOTE_READ : 0) |
			 (ep->remote_writes.cntr != NULL ? FI_REMOTE_WRITE : 0);

	for (size_t i = 0; i < EP_CNTRS; i++)
		taken |= ep->cntrs[i] != NULL ? cntr_flags[i] : 0;
	if (flags & ~CNTR_FLAGS)
		return -FI_EBADFLAGS;
	if (cntr->waiter.domain != ep->domain || (flags & taken))
		return -FI_EINVAL;
	for (size_t i = 0; i < EP_CNTRS; i++) {
		if (flags & cntr_flags[i]) {
			ep->cntrs[i] = cntr;
			cntr->users++;
		}
	}
	/* Programs give these two flags without asking for the events, and then expect none. */
	if (!(ep->caps & FI_RMA_EVENT))
		return 0;
	if (flags & FI_REMOTE_READ)
		tally_bind(&ep->remote_reads, cntr, ep_total_reads);
	if (flags & FI_REMOTE_WRITE)
		tally_bind(&ep->remote_writes, cntr, ep_total_writes);
	return 0;
}

static int ep_bind_av(struct ep *ep, struct av *av)
{
	if (av->domain != ep->domain || ep->av != NULL)
		return -FI_EINVAL;
	ep->av = av;
	av->users++;
	return 0;
}

static int ep_bind_stx(struct ep *ep, struct stx *stx)
{
	if (stx->domain != ep->domain || ep->stx != NULL)
		return -FI_EINVAL;
	ep->stx = stx;
	stx->users++;
	return 0;
}

int ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);

	if (ep->engine != NULL)
		return -FI_EOPBADSTATE;
	switch (other->fclass) {
	case FI_CLASS_CQ:
		return ep_bind_cq(ep, (struct cq *)other, flags);
	case FI_CLASS_CNTR:
		return ep_bind_cntr(ep, (struct cntr *)other, flags);
	case FI_CLASS_AV:
		return ep_bind_av(ep, (struct av *)other);
	case FI_CLASS_STX_CTX:
		return ep_bind_stx(ep, (struct stx *)other);
	case FI_CLASS_EQ:
		return 0;
	default:
		return -FI_EINVAL;
	}
}

int ep_connect_queues(struct ep *ep)
{
	int err = ep->tx.cq != NULL ? waiter_add(&ep->tx.cq->waiter, ep->engine) : 0;

	if (err != 0 || ep->rx.cq == NULL)
		return err;
	err = waiter_add(&ep->rx.cq->waiter, ep->engine);
	if (err != 0 && ep->tx.cq != NULL)
		waiter_remove(&ep->tx.cq->waiter, ep->engine);
	return err;
}

static void pool_unbind(struct op_pool *pool, struct engine *engine)
{
	if (pool->cq == NULL)
		return;
	if (engine != NULL)
		waiter_remove(&pool->cq->waiter, engine);
	cq_purge(pool->cq, pool);
	pool->cq->users--;
}

void ep_unbind(struct ep *ep)
{
	pool_unbind(&ep->tx, ep->engine);
	pool_unbind(&ep->rx, ep->engine);
	pool_unbind(&ep->notices, NULL);
	for (size_t i = 0; i < EP_CNTRS; i++) {
		if (ep->cntrs[i] != NULL)
			ep->cntrs[i]->users--;
	}
	tally_unbind(&ep->remote_reads);
	tally_unbind(&ep->remote_writes);
	if (ep->av != NULL)
		ep->av->users--;
	if (ep->stx != NULL)
		ep->stx->users--;
}

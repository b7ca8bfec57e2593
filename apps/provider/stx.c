/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/stx.h"

#include <sched.h>

bool stx_can_serve(const struct ep *ep)
{
	const struct stx *stx = ep->stx;

	return stx != NULL && !(ep->caps & (FI_MSG | FI_TAGGED)) && rights_of(ep->caps) == 0 &&
	       ep->rx.cq == NULL && ep->name.sin6_port == 0 &&
	       (stx->sharers == 0 || stx->engine->av == ep->av);
}

int stx_join(struct ep *ep)
{
	struct stx *stx = ep->stx;
	const int err =
		stx->engine == NULL ? engine_open(ep->domain, &ep->name, 0, &stx->engine) : 0;

	if (err != 0)
		return err;
	stx->engine->av = ep->av;
	stx->sharers++;
	ep->engine = stx->engine;
	return 0;
}

/* Whether Sluice has any operation of @pool. With @aborts, their peers are ended. */
static bool pool_is_busy(const struct op_pool *pool, bool aborts)
{
	bool is_busy = false;

	for (const struct op *op = pool->ops; op != pool->ops + pool->touched; op++) {
		if (op->state == OP_POSTED && aborts)
			sluice_disconnect(pool->ep->engine->sluice, op->peer, 0, SLUICE_ABORT);
		is_busy |= op->state == OP_POSTED;
	}
	return is_busy;
}

void stx_leave(struct ep *ep)
{
	struct engine *engine = ep->engine;
	const uint64_t until_ns = provider_now_ns() + engine->patience_ns;

	while (pool_is_busy(&ep->tx, provider_now_ns() >= until_ns)) {
		if (!events_poll(engine))
			sched_yield();
	}
	if (--ep->stx->sharers > 0)
		return;
	/* Its connections stay for the next endpoint, which may have another address vector. */
	for (fi_addr_t index = 0; index < engine->links.capacity; index++)
		links_forget(&engine->links, index);
	engine->av = NULL;
}

static int stx_detach(struct stx *stx)
{
	DOMAIN_GUARD(stx->domain);

	if (stx->users > 0)
		return -FI_EBUSY;
	if (stx->engine != NULL)
		engine_detach(stx->engine);
	return 0;
}

static int stx_close(struct fid *fid)
{
	struct stx *stx = (struct stx *)fid;
	const int err = stx_detach(stx);

	if (err != 0)
		return err;
	if (stx->engine != NULL)
		engine_close(stx->engine);
	stx->domain->users--;
	free(stx);
	return 0;
}

static struct fi_ops stx_fid_ops = FID_OPS(stx_close, REFUSED, REFUSED);

/* Each endpoint states what it needs itself, so @attr, which callers fill loosely, is not read. */
int stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **result,
	     void *context)
{
	struct stx *stx = malloc(sizeof(*stx));

	if (stx == NULL)
		return -FI_ENOMEM;
	*stx = (struct stx){ .fid.fid = { FI_CLASS_STX_CTX, context, &stx_fid_ops },
			     .domain = (struct domain *)domain };
	stx->domain->users++;
	*result = &stx->fid;
	return 0;
}

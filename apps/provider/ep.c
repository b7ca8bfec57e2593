/* SPDX-License-Identifier: BSD-3-Clause */
/* An endpoint's life and its control calls. */
#include "apps/provider/ep.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "apps/provider/info.h"
#include "apps/provider/stx.h"

static bool ep_owns_engine(const struct ep *ep)
{
	return ep->engine != NULL && ep->engine->owner == ep;
}

static int ep_open_engine(struct ep *ep)
{
	struct engine *engine;
	const int err = engine_open(ep->domain, &ep->name, rights_of(ep->caps), &engine);

	if (err == 0) {
		engine->owner = ep;
		engine->av = ep->av;
		ep->engine = engine;
	}
	return err;
}

/* Returns the engine if it was its own, and so is now to be closed. */
static struct engine *ep_leave_engine(struct ep *ep)
{
	if (ep_owns_engine(ep)) {
		engine_detach(ep->engine);
		return ep->engine;
	}
	if (ep->engine != NULL)
		stx_leave(ep);
	return NULL;
}

static int ep_enable(struct ep *ep)
{
	if (ep->engine != NULL)
		return 0;
	if (ep->av == NULL)
		return -FI_ENOAV;
	if (((ep->caps & FI_SEND) && ep->tx.cq == NULL) ||
	    ((ep->caps & FI_RECV) && ep->rx.cq == NULL))
		return -FI_ENOCQ;

	int err = stx_can_serve(ep) ? stx_join(ep) : ep_open_engine(ep);

	if (err != 0)
		return err;
	err = ep_connect_queues(ep);
	if (err != 0) {
		struct engine *own = ep_leave_engine(ep);

		if (own != NULL)
			engine_close(own);
		ep->engine = NULL;
	}
	return err;
}

/* *@flags names one direction, and brings its new default flags or takes its present ones. */
static int ep_op_flags(struct ep *ep, uint64_t *flags, bool set)
{
	const bool tx = *flags & FI_TRANSMIT;
	const uint64_t given = *flags & ~(FI_TRANSMIT | FI_RECV);
	struct op_pool *pool = tx ? &ep->tx : &ep->rx;

	if (tx == !!(*flags & FI_RECV))
		return -FI_EINVAL;
	if (set && (given & ~(tx ? INFO_TX_OP_FLAGS : INFO_RX_OP_FLAGS)))
		return -FI_EBADFLAGS;
	if (set)
		pool->op_flags = given;
	else
		*flags = pool->op_flags;
	return 0;
}

static int ep_control(struct fid *fid, int command, void *arg)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);

	switch (command) {
	case FI_ENABLE:
		return ep_enable(ep);
	case FI_GETOPSFLAG:
	case FI_SETOPSFLAG:
		return ep_op_flags(ep, arg, command == FI_SETOPSFLAG);
	default:
		return -FI_ENOSYS;
	}
}

/* True if an operation of @pool will now complete as cancelled. */
static bool ep_cancel_in(struct ep *ep, struct op_pool *pool, const void *context)
{
	for (struct op *op = pool->ops; op != pool->ops + pool->touched; op++) {
		if (op->entry.op_context != context || op->unreported)
			continue;
		if (op->state == OP_PARKED) {
			parked_cancel(&ep->engine->parked, op);
			return true;
		}
		if (op->state == OP_HELD) {
			multi_cancel(op);
			return true;
		}
		if (op->state != OP_POSTED || op->cancelled)
			continue;
		/* A buffer for many that is taking a message ends after that. */
		if (sluice_cancel(ep->engine->sluice, op->peer, op) == 0 ||
		    (op->entry.flags & FI_MULTI_RECV)) {
			op->cancelled = true;
			return true;
		}
	}
	return false;
}

/* An operation that has got too far completes as it would have, and that is no error. */
static ssize_t ep_cancel(fid_t fid, void *context)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);

	if (ep->engine == NULL)
		return -FI_EOPBADSTATE;
	if (ep_cancel_in(ep, &ep->rx, context) || ep_cancel_in(ep, &ep->tx, context))
		return 0;
	/* Sluice may have failed the receive, in an event that would park it. */
	while (events_poll(ep->engine))
		;
	ep_cancel_in(ep, &ep->rx, context);
	return 0;
}

static int ep_getopt(fid_t fid, int level, int name, void *value, size_t *len)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);
	const bool fits = *len >= sizeof(size_t);

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	*len = sizeof(size_t);
	if (fits)
		*(size_t *)value = ep->min_multi_bytes;
	return fits ? 0 : -FI_ETOOSMALL;
}

static int ep_setopt(fid_t fid, int level, int name, const void *value, size_t len)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (len != sizeof(size_t))
		return -FI_EINVAL;
	ep->min_multi_bytes = *(const size_t *)value;
	return 0;
}

static ssize_t ep_rx_size_left(struct fid_ep *fid)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);

	return ep->engine != NULL ? (ssize_t)(PROVIDER_QUEUE_SIZE - ep->rx.taken) : -FI_EOPBADSTATE;
}

static int ep_setname(fid_t fid, void *addr, size_t len)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);
	struct sockaddr_in6 name;

	if (ep->engine != NULL)
		return -FI_EOPBADSTATE;
	if (!address_read(addr, len, &name))
		return -FI_EINVAL;
	ep->name = name;
	return 0;
}

static int ep_getname(fid_t fid, void *addr, size_t *len)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);

	if (ep->engine == NULL && *len >= address_bytes(ep->domain->family))
		return -FI_EOPBADSTATE;
	return address_write(ep->engine != NULL ? &ep->engine->name : &ep->name, ep->domain->family,
			     addr, len)
		       ? 0
		       : -FI_ETOOSMALL;
}

static void pool_free(struct op_pool *pool)
{
	for (uint32_t i = 0; i < pool->touched; i++)
		op_disown(&pool->ops[i]);
	if (pool->ops != NULL)
		munmap(pool->ops, POOL_BYTES);
}

static struct engine *ep_detach(struct ep *ep)
{
	DOMAIN_GUARD(ep->domain);
	struct engine *own = ep_leave_engine(ep);

	ep_unbind(ep);
	return own;
}

static int ep_close(struct fid *fid)
{
	struct ep *ep = (struct ep *)fid;
	struct engine *own = ep_detach(ep);

	if (own != NULL)
		engine_close(own);
	ep->domain->users--;
	pool_free(&ep->tx);
	pool_free(&ep->rx);
	pool_free(&ep->notices);
	free(ep);
	return 0;
}

static struct fi_ops ep_fid_ops = FID_OPS(ep_close, ep_bind, ep_control);

static struct fi_ops_ep ep_ops = {
	.size = sizeof(ep_ops),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = REFUSED,
	.rx_ctx = REFUSED,
	.rx_size_left = ep_rx_size_left,
	/* Credit is per peer and counts bytes, so no one number would be true. */
	.tx_size_left = REFUSED,
};

static struct fi_ops_cm ep_cm_ops = {
	.size = sizeof(ep_cm_ops),
	.setname = ep_setname,
	.getname = ep_getname,
	.getpeer = REFUSED,
	.connect = REFUSED,
	.listen = REFUSED,
	.accept = REFUSED,
	.reject = REFUSED,
	.shutdown = REFUSED,
	.join = REFUSED,
};

int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result, void *context)
{
	struct sockaddr_in6 name = ADDRESS_ANY;

	if (info == NULL || !info_acceptable(info) ||
	    (info->src_addr != NULL && !address_read(info->src_addr, info->src_addrlen, &name)))
		return -FI_EINVAL;

	struct ep *ep = malloc(sizeof(*ep));

	if (ep == NULL)
		return -FI_ENOMEM;
	*ep = (struct ep){
		.fid = { .fid = { FI_CLASS_EP, context, &ep_fid_ops },
			 .ops = &ep_ops,
			 .cm = &ep_cm_ops,
			 .msg = &calls_msg,
			 .tagged = &calls_tagged,
			 .rma = &calls_rma,
			 .atomic = &calls_atomic,
			 .collective = &refused_collective },
		.domain = (struct domain *)domain,
		.caps = info_complete_caps(info->caps),
		.tx = { .ep = ep, .op_flags = info->tx_attr != NULL ? info->tx_attr->op_flags : 0 },
		.rx = { .ep = ep, .op_flags = info->rx_attr != NULL ? info->rx_attr->op_flags : 0 },
		.notices = { .ep = ep },
		.multi = STAILQ_HEAD_INITIALIZER(ep->multi),
		.min_multi_bytes = PROVIDER_INJECT_BYTES,
		.name = name,
	};
	ep->domain->users++;
	*result = &ep->fid;
	return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* A completion queue. Reading it polls the engines of the endpoints that are bound to it. */
#ifndef SLUICE_APPS_PROVIDER_CQ_H
#define SLUICE_APPS_PROVIDER_CQ_H

#include "apps/provider/cntr.h"
#include "apps/provider/op.h"

struct cq {
	struct fid_cq fid;
	struct op_list done;
	size_t entry_bytes; /* each format is the start of the next */
	int loss;	    /* why operations that can have no entry were lost; a read returns it */
	bool drained;	    /* the latest read took all that there was */
	bool has_polled;    /* the latest that could take any; at least every second one does */
	unsigned int users;
	struct waiter waiter;
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **result,
	    void *context);

/* End @op, with zero or a positive fabric errno. */
static inline void cq_complete(struct op *op, int err)
{
	struct cq *cq = op->pool->cq;

	op_disown(op);
	cntr_count(op->cntr, err);
	if (op->quiet && (err == 0 || op->unreported)) {
		if (unlikely(err != 0))
			cq->loss = err;
		op_free(op);
		return;
	}
	op->err = err;
	op->state = OP_DONE;
	STAILQ_INSERT_TAIL(&cq->done, op, next);
}

/* Drop the unread completions of a @pool that is going away. */
void cq_purge(struct cq *cq, const struct op_pool *pool);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* A completion queue. Reading it polls the endpoints that are bound to it. */
#ifndef SLUICE_APPS_PROVIDER_CQ_H
#define SLUICE_APPS_PROVIDER_CQ_H

#include "apps/provider/domain.h"
#include "apps/provider/op.h"

/* What a queue with a wait object sleeps on. */
struct cq_waiter {
	int epoll_fd; /* the other two, and each endpoint's; negative with no wait object */
	int kick_fd;
	int timer_fd;
	bool armed;
	atomic_bool signalled;
};

struct cq {
	struct fid_cq fid;
	struct domain *domain;
	struct op_list done;
	size_t entry_bytes; /* each format is the start of the next */
	int loss;	    /* why sends that can no longer fail were lost; a read returns it */
	bool drained;	    /* the latest read took all that there was */
	unsigned int users;
	struct cq_waiter waiter;
	LIST_ENTRY(cq) in_domain;
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **result,
	    void *context);

/* End @op, with zero or a positive fabric errno. */
static inline void cq_complete(struct op *op, int err)
{
	if (op->quiet && err == 0) {
		op_free(op);
		return;
	}
	op->err = err;
	op->state = OP_DONE;
	STAILQ_INSERT_TAIL(&op->pool->cq->done, op, next);
}

/* Drop the unread completions of a @pool that is going away. */
void cq_purge(struct cq *cq, const struct op_pool *pool);

/* fi_cq_readfrom(), with the domain held. */
ssize_t cq_take(struct cq *cq, void *buf, size_t count, fi_addr_t *sources);

/* ---- Sleeping: cq_wait.c ---- */

int cq_waiter_open(struct cq *cq);
void cq_waiter_close(struct cq *cq);

/* Wake for @fd too, until it is closed. */
int cq_watch(struct cq *cq, int fd);

/* Wake whoever sleeps on @cq, to look again. */
void cq_rouse(struct cq *cq);

int cq_trywait(struct cq *cq);
int cq_signal(struct fid_cq *fid);
ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
		     const void *cond, int timeout_ms);

#endif

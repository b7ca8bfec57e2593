/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/cq.h"

#include <stdlib.h>
#include <string.h>

#include "apps/provider/ep.h"
#include "apps/provider/idle.h"

static const size_t format_bytes[] = {
	[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

/* From libfabric 1.20 an error's entry ends with its source. The headers may be older than that. */
#define ERR_SOURCE_OFFSET (offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t))

/* The arguments of a read. */
struct reading {
	struct cq *cq;
	void *buf;
	size_t count;
	fi_addr_t *sources;
};

static fi_addr_t op_source(const struct op *op)
{
	return op->source != NULL ? av_index_of(op->pool->ep->av, op->source) : FI_ADDR_NOTAVAIL;
}

static bool cq_is_ready(struct waiter *waiter)
{
	const struct cq *cq = CONTAINER_OF(waiter, struct cq, waiter);

	return !STAILQ_EMPTY(&cq->done) || cq->loss != 0;
}

/* Why a read has no entry to give. */
static ssize_t cq_obstacle(struct cq *cq)
{
	const struct op *op = STAILQ_FIRST(&cq->done);
	const int loss = cq->loss;

	if (op != NULL)
		return op->err != 0 ? -FI_EAVAIL : 0;
	if (likely(loss == 0))
		return -FI_EAGAIN;
	cq->loss = 0;
	return -loss;
}

static inline ssize_t cq_take(struct cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	size_t taken = 0;
	struct op *op;

	/*
	 * A send may complete within its call. To poll before the caller has heard of that would
	 * bring in the answer before its receive is posted, at the price of a copy.
	 */
	cq->has_polled = STAILQ_EMPTY(&cq->done) || !cq->has_polled;
	if (cq->has_polled)
		engines_poll(&cq->waiter);
	for (; taken < count && (op = STAILQ_FIRST(&cq->done)) != NULL && op->err == 0; taken++) {
		if (likely(cq->entry_bytes == sizeof(op->entry)))
			((struct fi_cq_tagged_entry *)buf)[taken] = op->entry;
		else
			memcpy((char *)buf + taken * cq->entry_bytes, &op->entry, cq->entry_bytes);
		if (sources != NULL)
			sources[taken] = op_source(op);
		STAILQ_REMOVE_HEAD(&cq->done, next);
		op_free(op);
	}
	return taken > 0 ? (ssize_t)taken : cq_obstacle(cq);
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct cq *cq = (struct cq *)fid;
	struct domain *const locked = domain_enter(cq->waiter.domain);

	/*
	 * Open MPI reads until it gets nothing, and only then lets its caller answer. Sparing that
	 * last read a poll takes an eighth off a small message's latency on shm.
	 */
	const ssize_t taken = cq->drained && STAILQ_EMPTY(&cq->done)
				      ? cq_obstacle(cq)
				      : cq_take(cq, buf, count, sources);

	cq->drained = taken > 0 && (size_t)taken < count;
	domain_leave(&locked);
	if (cq->waiter.domain->yields)
		idle_note(taken != -FI_EAGAIN);
	return taken;
}

static ssize_t cq_read(struct fid_cq *fid, void *buf, size_t count)
{
	return cq_readfrom(fid, buf, count, NULL);
}

static ssize_t cq_attempt(void *arg)
{
	const struct reading *reading = arg;

	return cq_take(reading->cq, reading->buf, reading->count, reading->sources);
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			    const void *cond, int timeout_ms)
{
	struct cq *cq = (struct cq *)fid;

	if (cq->waiter.epoll_fd < 0)
		return -FI_ENOSYS;
	return waiter_wait(&cq->waiter, timeout_ms, cq_attempt,
			   &(struct reading){ cq, buf, count, sources });
}

static int cq_signal(struct fid_cq *fid)
{
	return waiter_signal(&((struct cq *)fid)->waiter);
}

static ssize_t cq_sread(struct fid_cq *fid, void *buf, size_t count, const void *cond,
			int timeout_ms)
{
	return cq_sreadfrom(fid, buf, count, NULL, cond, timeout_ms);
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct cq *cq = (struct cq *)fid;
	DOMAIN_GUARD(cq->waiter.domain);
	struct op *op = STAILQ_FIRST(&cq->done);

	if (op == NULL || op->err == 0)
		return -FI_EAGAIN;
	memcpy(entry, &op->entry, sizeof(op->entry));
	entry->olen = op->err == FI_ETRUNC ? op->lost_bytes : 0;
	entry->err = op->err;
	entry->prov_errno = op->err;

	/* Since 1.5 the struct is longer, and may bring a buffer of the caller's. */
	const uint32_t version = cq->waiter.domain->fabric->fid.api_version;
	const bool sized = FI_VERSION_GE(version, FI_VERSION(1, 5));
	const fi_addr_t source = op_source(op);

	if (!sized || entry->err_data_size == 0)
		entry->err_data = NULL;
	if (sized)
		entry->err_data_size = 0;
	if (FI_VERSION_GE(version, FI_VERSION(1, 20)))
		memcpy((char *)entry + ERR_SOURCE_OFFSET, &source, sizeof(source));
	STAILQ_REMOVE_HEAD(&cq->done, next);
	op_free(op);
	return 1;
}

static const char *cq_strerror(struct fid_cq *cq, int err, const void *data, char *buf, size_t len)
{
	return provider_strerror(err, buf, len);
}

void cq_purge(struct cq *cq, const struct op_pool *pool)
{
	struct op *op = STAILQ_FIRST(&cq->done);

	STAILQ_INIT(&cq->done);
	while (op != NULL) {
		struct op *following = STAILQ_NEXT(op, next);

		if (op->pool != pool)
			STAILQ_INSERT_TAIL(&cq->done, op, next);
		op = following;
	}
}

static int cq_control(struct fid *fid, int command, void *arg)
{
	return waiter_control(&((struct cq *)fid)->waiter, command, arg);
}

static int cq_close(struct fid *fid)
{
	struct cq *cq = (struct cq *)fid;
	DOMAIN_GUARD(cq->waiter.domain);

	if (cq->users > 0)
		return -FI_EBUSY;
	waiter_destroy(&cq->waiter);
	free(cq);
	return 0;
}

static struct fi_ops cq_fid_ops = FID_OPS(cq_close, REFUSED, cq_control);

static struct fi_ops_cq cq_ops = {
	.size = sizeof(cq_ops),
	.read = cq_read,
	.readfrom = cq_readfrom,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **result,
	    void *context)
{
	if (attr == NULL || attr->format > FI_CQ_FORMAT_TAGGED || (attr->flags & ~FI_AFFINITY))
		return -FI_EINVAL;

	const bool waits = attr->wait_obj == FI_WAIT_UNSPEC || attr->wait_obj == FI_WAIT_FD;

	if (!waits && attr->wait_obj != FI_WAIT_NONE)
		return -FI_ENOSYS;
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;

	struct cq *cq = malloc(sizeof(*cq));

	if (cq == NULL)
		return -FI_ENOMEM;
	*cq = (struct cq){
		.fid = { { FI_CLASS_CQ, context, &cq_fid_ops }, &cq_ops },
		.done = STAILQ_HEAD_INITIALIZER(cq->done),
		.entry_bytes = format_bytes[attr->format],
	};

	DOMAIN_GUARD((struct domain *)domain);
	waiter_init(&cq->waiter, (struct domain *)domain, cq_is_ready);

	const int err = waits ? waiter_open(&cq->waiter) : 0;

	if (err != 0) {
		waiter_destroy(&cq->waiter);
		free(cq);
		return err;
	}
	*result = &cq->fid;
	return 0;
}

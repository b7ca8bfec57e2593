/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/mr.h"

#include <search.h>
#include <sys/random.h>

#include "apps/provider/cntr.h"

struct mr {
	struct fid_mr fid;
	struct domain *domain;
	struct iovec memory;
	uint32_t rights; /* Sluice's; with none, it is not among the domain's */
	struct tally writes;
	LIST_ENTRY(mr) in_domain;
};

static int mr_compare(const void *a, const void *b)
{
	const uint64_t one = ((const struct mr *)a)->fid.key;
	const uint64_t other = ((const struct mr *)b)->fid.key;

	return (one > other) - (one < other);
}

static int mr_expose(const struct mr *mr, struct engine *engine)
{
	const uint32_t rights = mr->rights & engine->rights;

	return rights != 0 ? sluice_register_as(engine->sluice, mr->memory.iov_base,
						mr->memory.iov_len, rights, NULL, mr->fid.key)
			   : 0;
}

int mr_expose_all(struct engine *engine)
{
	const struct mr *mr;
	int err = 0;

	LIST_FOREACH(mr, &engine->domain->mrs, in_domain)
		err = err != 0 ? err : mr_expose(mr, engine);
	return err;
}

void mr_withdraw_all(struct engine *engine)
{
	struct mr *mr;

	LIST_FOREACH(mr, &engine->domain->mrs, in_domain) {
		tally_collect(&mr->writes);
		sluice_deregister(engine->sluice, mr->fid.key);
		tally_restart(&mr->writes);
	}
}

static uint64_t mr_total_writes(const struct tally *tally)
{
	const struct mr *mr = CONTAINER_OF(tally, struct mr, writes);
	struct sluice_accesses accesses;
	struct engine *engine;
	uint64_t total = 0;

	LIST_FOREACH(engine, &mr->domain->engines, in_domain) {
		if (sluice_accesses(engine->sluice, &mr->fid.key, &accesses) == 0)
			total += accesses.writes + accesses.updates;
	}
	return total;
}

static void mr_withdraw(struct mr *mr)
{
	struct domain *domain = mr->domain;
	struct engine *engine;

	tally_unbind(&mr->writes);
	LIST_FOREACH(engine, &domain->engines, in_domain)
		sluice_deregister(engine->sluice, mr->fid.key);
	LIST_REMOVE(mr, in_domain);
	tdelete(mr, &domain->mrs_by_key, mr_compare);
	domain->mr_count--;
}

static int mr_publish(struct mr *mr)
{
	struct domain *domain = mr->domain;
	struct engine *engine;
	int err = 0;

	if (domain->mr_count == PROVIDER_REGION_COUNT)
		return -FI_ENOSPC;
	if (domain->makes_keys) {
		if (getrandom(&mr->fid.key, sizeof(mr->fid.key), 0) != sizeof(mr->fid.key))
			return -errno;
		mr->fid.key -= mr->fid.key == FI_KEY_NOTAVAIL;
	}

	struct mr *const *found = tsearch(mr, &domain->mrs_by_key, mr_compare);

	if (found == NULL || *found != mr)
		return found == NULL ? -FI_ENOMEM : -FI_ENOKEY;
	LIST_INSERT_HEAD(&domain->mrs, mr, in_domain);
	domain->mr_count++;
	LIST_FOREACH(engine, &domain->engines, in_domain)
		err = err != 0 ? err : mr_expose(mr, engine);
	if (err != 0)
		mr_withdraw(mr);
	return err;
}

static int mr_close(struct fid *fid)
{
	struct mr *mr = (struct mr *)fid;
	DOMAIN_GUARD(mr->domain);

	if (mr->rights != 0)
		mr_withdraw(mr);
	mr->domain->users--;
	free(mr);
	return 0;
}

/* A region is at every endpoint already, and is enabled from the start. */
static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct mr *mr = (struct mr *)fid;
	struct cntr *cntr = (struct cntr *)other;
	DOMAIN_GUARD(mr->domain);

	if (other->fclass == FI_CLASS_EP)
		return 0;
	if (other->fclass != FI_CLASS_CNTR || cntr->waiter.domain != mr->domain ||
	    mr->writes.cntr != NULL || !(mr->rights & SLUICE_REMOTE_WRITE))
		return -FI_EINVAL;
	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	tally_bind(&mr->writes, cntr, mr_total_writes);
	return 0;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops mr_fid_ops = FID_OPS(mr_close, mr_bind, mr_control);

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
		   void *context)
{
	struct domain *domain = (struct domain *)fid;
	DOMAIN_GUARD(domain);
	const uint32_t rights = count == 1 ? rights_of(access) : 0;

	if (flags & ~FI_RMA_EVENT)
		return -FI_EBADFLAGS;
	/* Programs that only send may register anything, with any access. */
	if (count > (domain->is_one_sided && rights_of(access) != 0 ? 1 : PROVIDER_IOV_COUNT))
		return -FI_EINVAL;

	struct mr *mr = malloc(sizeof(*mr));

	if (mr == NULL)
		return -FI_ENOMEM;
	*mr = (struct mr){ .fid = { { FI_CLASS_MR, context, &mr_fid_ops }, NULL, key },
			   .domain = domain,
			   .memory = rights != 0 ? *iov : (struct iovec){ 0 },
			   .rights = rights };

	const int err = rights != 0 ? mr_publish(mr) : 0;

	if (err != 0) {
		free(mr);
		return err;
	}
	domain->users++;
	*result = &mr->fid;
	return 0;
}

static int mr_reg(struct fid *domain, const void *buf, size_t len, uint64_t access, uint64_t offset,
		  uint64_t key, uint64_t flags, struct fid_mr **result, void *context)
{
	return mr_regv(domain, &(struct iovec){ (void *)buf, len }, 1, access, offset, key, flags,
		       result, context);
}

static int mr_regattr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **result)
{
	return mr_regv(domain, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
		       attr->requested_key, flags, result, attr->context);
}

struct fi_ops_mr mr_ops = {
	.size = sizeof(mr_ops),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};

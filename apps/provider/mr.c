/* SPDX-License-Identifier: BSD-3-Clause */
/* Sluice sends from any memory and receives into any, so a registration has nothing to do. */
#include <stdlib.h>

#include "apps/provider/domain.h"

struct mr {
	struct fid_mr fid;
	struct domain *domain;
};

static int mr_close(struct fid *fid)
{
	struct mr *mr = (struct mr *)fid;

	mr->domain->users--;
	free(mr);
	return 0;
}

static struct fi_ops mr_fid_ops = FID_OPS(mr_close, REFUSED, REFUSED);

static int mr_regv(struct fid *domain, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
		   void *context)
{
	if (flags != 0)
		return -FI_EBADFLAGS;
	if (count > PROVIDER_IOV_COUNT)
		return -FI_EINVAL;

	struct mr *mr = malloc(sizeof(*mr));

	if (mr == NULL)
		return -FI_ENOMEM;
	*mr = (struct mr){ { { FI_CLASS_MR, context, &mr_fid_ops }, NULL, key },
			   (struct domain *)domain };
	mr->domain->users++;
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

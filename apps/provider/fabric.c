/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/fabric.h"

#include <stdlib.h>

#include "apps/provider/cq.h"

static int fabric_close(struct fid *fid)
{
	struct fabric *fabric = (struct fabric *)fid;

	if (fabric->users > 0)
		return -FI_EBUSY;
	free(fabric);
	return 0;
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int err = 0;

	for (int i = 0; i < count && err == 0; i++) {
		if (fids[i]->fclass == FI_CLASS_CQ)
			err = waiter_trywait(&((struct cq *)fids[i])->waiter);
		else if (fids[i]->fclass == FI_CLASS_CNTR)
			err = waiter_trywait(&((struct cntr *)fids[i])->waiter);
		else
			err = -FI_EINVAL;
	}
	return err;
}

static struct fi_ops fabric_fid_ops = FID_OPS(fabric_close, REFUSED, REFUSED);

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = domain_open,
	.passive_ep = REFUSED,
	.eq_open = eq_open,
	.wait_open = REFUSED,
	.trywait = fabric_trywait,
	.domain2 = REFUSED,
};

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
	struct fabric *fabric = calloc(1, sizeof(*fabric));

	if (fabric == NULL)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fabric_fid_ops };
	fabric->fid.ops = &fabric_ops;
	*result = &fabric->fid;
	return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Programs open an event queue as a matter of course. Ours stays empty: all control calls block. */
#include <poll.h>
#include <rdma/fi_eq.h>
#include <stdlib.h>

#include "apps/provider/fabric.h"

struct eq {
	struct fid_eq fid;
	struct fabric *fabric;
};

static int eq_close(struct fid *fid)
{
	struct eq *eq = (struct eq *)fid;

	eq->fabric->users--;
	free(eq);
	return 0;
}

static ssize_t eq_read(struct fid_eq *eq, uint32_t *event, void *buf, size_t len, uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t eq_readerr(struct fid_eq *eq, struct fi_eq_err_entry *buf, uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t eq_sread(struct fid_eq *eq, uint32_t *event, void *buf, size_t len, int timeout_ms,
			uint64_t flags)
{
	poll(NULL, 0, timeout_ms);
	return -FI_EAGAIN;
}

static const char *eq_strerror(struct fid_eq *eq, int err, const void *data, char *buf, size_t len)
{
	return provider_strerror(err, buf, len);
}

static struct fi_ops eq_fid_ops = FID_OPS(eq_close, REFUSED, REFUSED);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = REFUSED,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **result,
	    void *context)
{
	if ((attr->flags & FI_WRITE) ||
	    (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC))
		return -FI_ENOSYS;

	struct eq *eq = malloc(sizeof(*eq));

	if (eq == NULL)
		return -FI_ENOMEM;
	*eq = (struct eq){ { { FI_CLASS_EQ, context, &eq_fid_ops }, &eq_ops },
			   (struct fabric *)fabric };
	eq->fabric->users++;
	*result = &eq->fid;
	return 0;
}

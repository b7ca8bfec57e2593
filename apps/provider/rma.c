/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads and writes of remote memory. Each completes once it has taken effect at its target. */
#include "apps/provider/transmit.h"

static int rma_start(struct ep *ep, const struct link *link, const struct fi_msg_rma *msg,
		     uint64_t flags, struct op *op)
{
	const bool has_data = flags & FI_REMOTE_CQ_DATA;
	const struct iovec *iov = msg->msg_iov;
	size_t count = msg->iov_count;
	struct iovec copy;

	if (flags & FI_INJECT) {
		if (!transmit_copy(op, iov, count, &copy))
			return -FI_ENOMEM;
		iov = &copy;
		count = 1;
	}
	return (op->entry.flags & FI_READ ? sluice_get : sluice_put)(
		ep->engine->sluice, link->peer, iov, count, msg->rma_iov->key, msg->rma_iov->addr,
		has_data ? msg->data : 0, op,
		transmit_flags(flags) | (has_data ? SLUICE_NOTIFY : 0));
}

/* @direction is FI_READ or FI_WRITE. */
static ssize_t rma_post(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t direction,
			uint64_t flags)
{
	struct ep *ep = (struct ep *)fid;
	DOMAIN_GUARD(ep->domain);
	struct link *link;

	if (msg->iov_count > PROVIDER_IOV_COUNT || msg->rma_iov_count != 1)
		return -FI_EINVAL;
	if (direction == FI_READ)
		flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);

	const size_t len = iov_bytes(msg->msg_iov, msg->iov_count);
	int err = len <= msg->rma_iov->len || len == SIZE_MAX
			  ? transmit_check(ep, msg->addr, len, flags, &link)
			  : -FI_EINVAL;

	if (err != 0)
		return err;

	struct op *op = op_take(&ep->tx, msg->context, FI_RMA | direction, flags,
				ep->cntrs[direction == FI_READ ? CNTR_READ : CNTR_WRITE]);

	if (op == NULL)
		return -FI_EAGAIN;
	op->peer = link->peer;
	err = rma_start(ep, link, msg, flags, op);
	return err == 0 ? 0 : transmit_refused(ep, link, op, err);
}

/* Where the calls that take no struct go. */
struct target {
	fi_addr_t peer;
	uint64_t offset;
	uint64_t key;
};

static ssize_t rma_call(struct fid_ep *fid, const struct iovec *iov, size_t count,
			struct target target, uint64_t data, void *context, uint64_t direction,
			uint64_t flags)
{
	const struct fi_rma_iov remote = { target.offset, SIZE_MAX, target.key };
	const struct fi_msg_rma msg = { iov, NULL, count, target.peer, &remote, 1, context, data };

	return rma_post(fid, &msg, direction, flags);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t from, uint64_t offset, uint64_t key, void *context)
{
	return rma_call(fid, iov, count, (struct target){ from, offset, key }, 0, context, FI_READ,
			tx_flags(fid));
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t from,
			uint64_t offset, uint64_t key, void *context)
{
	return rma_readv(fid, BUFFER(buf, len), NULL, 1, from, offset, key, context);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return rma_post(fid, msg, FI_READ, flags);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t to, uint64_t offset, uint64_t key, void *context)
{
	return rma_call(fid, iov, count, (struct target){ to, offset, key }, 0, context, FI_WRITE,
			tx_flags(fid));
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t to,
			 uint64_t offset, uint64_t key, void *context)
{
	return rma_writev(fid, BUFFER(buf, len), NULL, 1, to, offset, key, context);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return rma_post(fid, msg, FI_WRITE, flags);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to,
			  uint64_t offset, uint64_t key)
{
	return rma_call(fid, BUFFER(buf, len), 1, (struct target){ to, offset, key }, 0, NULL,
			FI_WRITE, INJECT);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t to, uint64_t offset, uint64_t key,
			     void *context)
{
	return rma_call(fid, BUFFER(buf, len), 1, (struct target){ to, offset, key }, data, context,
			FI_WRITE, tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t to, uint64_t offset, uint64_t key)
{
	return rma_call(fid, BUFFER(buf, len), 1, (struct target){ to, offset, key }, data, NULL,
			FI_WRITE, INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma calls_rma = {
	.size = sizeof(calls_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};

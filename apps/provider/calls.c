/* SPDX-License-Identifier: BSD-3-Clause */
/* libfabric's eighteen ways to send and receive, each put as the most general one. */
#include "apps/provider/transmit.h"

static inline ssize_t transmit(struct fid_ep *fid, const struct iovec *iov, size_t count,
			       fi_addr_t to, uint64_t tag, uint64_t data, void *context,
			       uint64_t kind, uint64_t flags)
{
	const struct fi_msg_tagged msg = { iov, NULL, count, to, tag, 0, context, data };

	return send_post((struct ep *)fid, &msg, kind, flags);
}

static inline ssize_t receive(struct fid_ep *fid, const struct iovec *iov, size_t count,
			      fi_addr_t from, uint64_t tag, uint64_t ignore, void *context,
			      uint64_t kind)
{
	const struct fi_msg_tagged msg = { iov, NULL, count, from, tag, ignore, context, 0 };
	struct ep *ep = (struct ep *)fid;

	return receive_post(ep, &msg, kind,
			    ep->rx.op_flags & (kind == FI_MSG ? UINT64_MAX : ~FI_MULTI_RECV));
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t from,
			void *context)
{
	return receive(fid, BUFFER(buf, len), 1, from, 0, 0, context, FI_MSG);
}

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t from, void *context)
{
	return receive(fid, iov, count, from, 0, 0, context, FI_MSG);
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	const struct fi_msg_tagged tagged = { .msg_iov = msg->msg_iov,
					      .iov_count = msg->iov_count,
					      .addr = msg->addr,
					      .context = msg->context };

	return receive_post((struct ep *)fid, &tagged, FI_MSG, flags);
}

static ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t to,
			void *context)
{
	return transmit(fid, BUFFER(buf, len), 1, to, 0, 0, context, FI_MSG, tx_flags(fid));
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t to, void *context)
{
	return transmit(fid, iov, count, to, 0, 0, context, FI_MSG, tx_flags(fid));
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	return transmit(fid, msg->msg_iov, msg->iov_count, msg->addr, 0, msg->data, msg->context,
			FI_MSG, flags);
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to)
{
	return transmit(fid, BUFFER(buf, len), 1, to, 0, 0, NULL, FI_MSG, INJECT);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t to, void *context)
{
	return transmit(fid, BUFFER(buf, len), 1, to, 0, data, context, FI_MSG,
			tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t to)
{
	return transmit(fid, BUFFER(buf, len), 1, to, 0, data, NULL, FI_MSG,
			INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg calls_msg = {
	.size = sizeof(calls_msg),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t from,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return receive(fid, BUFFER(buf, len), 1, from, tag, ignore, context, FI_TAGGED);
}

static ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	return receive(fid, iov, count, from, tag, ignore, context, FI_TAGGED);
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct ep *ep = (struct ep *)fid;

	return flags & (FI_PEEK | FI_CLAIM) ? receive_probe(ep, msg, flags)
					    : receive_post(ep, msg, FI_TAGGED, flags);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   fi_addr_t to, uint64_t tag, void *context)
{
	return transmit(fid, BUFFER(buf, len), 1, to, tag, 0, context, FI_TAGGED, tx_flags(fid));
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t to, uint64_t tag, void *context)
{
	return transmit(fid, iov, count, to, tag, 0, context, FI_TAGGED, tx_flags(fid));
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return send_post((struct ep *)fid, msg, FI_TAGGED, flags);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t to,
			     uint64_t tag)
{
	return transmit(fid, BUFFER(buf, len), 1, to, tag, 0, NULL, FI_TAGGED, INJECT);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t to, uint64_t tag, void *context)
{
	return transmit(fid, BUFFER(buf, len), 1, to, tag, data, context, FI_TAGGED,
			tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
				 fi_addr_t to, uint64_t tag)
{
	return transmit(fid, BUFFER(buf, len), 1, to, tag, data, NULL, FI_TAGGED,
			INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged calls_tagged = {
	.size = sizeof(calls_tagged),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};

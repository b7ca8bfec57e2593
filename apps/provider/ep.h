/* SPDX-License-Identifier: BSD-3-Clause */
/* An FI_EP_RDM endpoint: what it is bound to, and the operations that it has outstanding. */
#ifndef SLUICE_APPS_PROVIDER_EP_H
#define SLUICE_APPS_PROVIDER_EP_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "apps/provider/cq.h"
#include "apps/provider/engine.h"

#define POOL_BYTES (PROVIDER_QUEUE_SIZE * sizeof(struct op))

enum ep_cntr {
	CNTR_SEND,
	CNTR_RECV,
	CNTR_READ,
	CNTR_WRITE,
	EP_CNTRS,
};

struct ep {
	struct fid_ep fid;
	struct domain *domain;
	struct engine *engine; /* null until it is enabled */
	uint64_t caps;
	struct op_pool tx;
	struct op_pool rx;
	struct cntr *cntrs[EP_CNTRS];
	/* Entries that no operation of ours stands for: peers' writes, and a buffer's messages. */
	struct op_pool notices;
	struct op_list multi; /* the buffers for many messages, and the receives behind them */
	size_t min_multi_bytes;
	struct tally remote_reads;
	struct tally remote_writes;
	struct av *av;
	struct stx *stx;
	struct sockaddr_in6 name; /* that it is to have */
};

int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result, void *context);

/* The link of a @peer that has sent, if the caller is to be told. Sluice has its @user. */
static inline struct link *ep_source(struct ep *ep, sluice_peer_t peer, void *user)
{
	if (likely(!(ep->caps & FI_SOURCE)))
		return NULL;
	return user != NULL ? user : links_of_peer(&ep->engine->links, peer);
}

/* End a receive as @event says. */
static inline void receive_complete(struct op *op, const struct sluice_event *event)
{
	int err = -event->status;

	op_describe(op, event->tag, event->imm, op->discard ? event->message_len : event->len);
	op->source = ep_source(op->pool->ep, event->peer, event->user);
	if (unlikely(err == EMSGSIZE)) {
		op->lost_bytes = event->message_len - event->len;
		err = op->discard ? 0 : FI_ETRUNC;
	}
	cq_complete(op, err);
}

/* ---- bind.c ---- */

int ep_bind(struct fid *fid, struct fid *other, uint64_t flags);

/* Have its new engine feed its queues; and undo that and every bind. */
int ep_connect_queues(struct ep *ep);
void ep_unbind(struct ep *ep);

/* ---- send.c and receive.c; calls.c has libfabric's many forms of them ---- */

/* @kind is FI_MSG or FI_TAGGED. A message of the first kind has a tag and a mask of zero. */
ssize_t send_post(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t kind, uint64_t flags);
ssize_t receive_post(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t kind, uint64_t flags);

/* fi_trecvmsg() with FI_PEEK or FI_CLAIM. */
ssize_t receive_probe(struct ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);

/* Have @op, whose peer is that of @link, wait for a failure that has happened or is to come. */
void receive_park(struct engine *engine, struct op *op, struct link *link);

extern struct fi_ops_msg calls_msg;
extern struct fi_ops_tagged calls_tagged;

/* ---- multi.c: FI_MULTI_RECV ---- */

/* Take over an untagged receive, which is for many messages or may have to wait behind one. */
int multi_post(struct ep *ep, struct op *op, struct link *from, const struct fi_msg_tagged *msg);

/* Sluice has finished with one of the first kind, for now. */
void multi_on_received(struct op *op, const struct sluice_event *event);

/* Withdraw one of the second kind. */
void multi_cancel(struct op *op);

/* ---- rma.c, atomic.c and refused.c ---- */

extern struct fi_ops_rma calls_rma;
extern struct fi_ops_atomic calls_atomic;
extern struct fi_ops_collective refused_collective;

int atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * FI_MULTI_RECV. What is left of the buffer is posted to Sluice as one receive, and again after
 * each message. Meanwhile messages wait in Sluice as any unmatched ones do. A later receive that
 * could match the same messages is held back until the buffer is released, which keeps the order.
 */
#include <string.h>

#include "apps/provider/ep.h"

/* What such an operation owns. */
struct buffers {
	struct link *from; /* or null for any */
	size_t min_bytes;  /* a buffer for many is released once less than this is left */
	size_t count;
	struct iovec iov[];
};

static bool is_for_many(const struct op *op)
{
	return op->entry.flags & FI_MULTI_RECV;
}

static bool must_wait(const struct op_list *multi, const struct op *op)
{
	const struct link *from = ((const struct buffers *)op->owned)->from;

	for (const struct op *ahead = STAILQ_FIRST(multi); ahead != op;
	     ahead = STAILQ_NEXT(ahead, next)) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): all in the list own one. */
		const struct link *other = ((const struct buffers *)ahead->owned)->from;

		if (from == NULL || other == NULL || from == other)
			return true;
	}
	return false;
}

/* It is Sluice's alone from here on, or is over. */
static void multi_leave(struct op *op)
{
	STAILQ_REMOVE(&op->pool->ep->multi, op, op, next);
	op_disown(op);
}

/* A failure that has no message releases the buffer. */
static void multi_fail(struct op *op, int err)
{
	struct link *from = ((struct buffers *)op->owned)->from;

	multi_leave(op);
	if (err == EPIPE)
		receive_park(op->pool->ep->engine, op, from);
	else
		cq_complete(op, err);
}

static void multi_start(struct op *op)
{
	const struct buffers *buffers = op->owned;

	op->state = OP_POSTED;
	op->peer = buffers->from != NULL ? buffers->from->peer : SLUICE_ANY_PEER;

	const int err = sluice_recv(op->pool->ep->engine->sluice, op->peer, buffers->iov,
				    buffers->count, TAG_UNTAGGED, TAG_HAS_DATA, op, 0);

	if (err != 0)
		multi_fail(op, -err);
	else if (!is_for_many(op))
		multi_leave(op);
}

/* Start those that nothing holds back any more. Behind a buffer for anyone's messages, all wait. */
static void multi_advance(struct op_list *multi)
{
	for (struct op *op = STAILQ_FIRST(multi), *following; op != NULL; op = following) {
		following = STAILQ_NEXT(op, next);
		if (op->state == OP_HELD && !must_wait(multi, op))
			multi_start(op);
		if (op->owned != NULL && ((struct buffers *)op->owned)->from == NULL)
			return;
	}
}

int multi_post(struct ep *ep, struct op *op, struct link *from, const struct fi_msg_tagged *msg)
{
	if (is_for_many(op) && msg->iov_count != 1)
		return -FI_EINVAL;

	struct buffers *buffers = malloc(sizeof(*buffers) + msg->iov_count * sizeof(struct iovec));

	if (buffers == NULL)
		return -FI_ENOMEM;
	*buffers = (struct buffers){ from, ep->min_multi_bytes, msg->iov_count };
	if (msg->iov_count > 0)
		memcpy(buffers->iov, msg->msg_iov, msg->iov_count * sizeof(struct iovec));
	op->owned = buffers;
	op->state = OP_HELD;
	STAILQ_INSERT_TAIL(&ep->multi, op, next);
	if (!must_wait(&ep->multi, op))
		multi_start(op);
	return 0;
}

/* The entry of the message that @event tells of. The last in a buffer says that it is released. */
static void multi_report(struct op *op, const struct sluice_event *event, bool is_last)
{
	struct ep *ep = op->pool->ep;
	void *const data = ((struct buffers *)op->owned)->iov->iov_base;

	if (is_last) {
		multi_leave(op);
		op->quiet = false;
	} else {
		op = op_take(&ep->notices, op->entry.op_context, FI_RECV | FI_MSG,
			     op->quiet ? 0 : FI_COMPLETION, op->cntr);
	}
	op->entry.buf = data;
	receive_complete(op, event);
}

void multi_on_received(struct op *op, const struct sluice_event *event)
{
	struct op_list *multi = &op->pool->ep->multi;
	struct buffers *buffers = op->owned;
	const size_t left_bytes = buffers->iov->iov_len - event->len;

	if (event->status == -EPIPE || event->status == -ECANCELED) {
		multi_fail(op, -event->status);
	} else if (left_bytes == 0 || left_bytes < buffers->min_bytes) {
		multi_report(op, event, true);
	} else {
		multi_report(op, event, false);
		*buffers->iov =
			(struct iovec){ (char *)buffers->iov->iov_base + event->len, left_bytes };
		if (op->cancelled)
			multi_fail(op, FI_ECANCELED);
		else
			multi_start(op);
	}
	multi_advance(multi);
}

void multi_cancel(struct op *op)
{
	struct op_list *multi = &op->pool->ep->multi;

	multi_fail(op, FI_ECANCELED);
	multi_advance(multi);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns Sluice's events into completions. Its statuses are errnos, as libfabric's are. */
#include <string.h>

#include "apps/provider/ep.h"

#define EVENT_BURST 32

/* Sluice says -ECANCELED of any operation that never left; libfabric, only after fi_cancel(). */
static void on_transmitted(const struct sluice_event *event)
{
	struct op *op = event->context;
	const int err =
		event->status == -ECANCELED && !op->cancelled ? FI_ECONNABORTED : -event->status;

	if (unlikely(err == FI_ECONNABORTED) && event->user != NULL)
		((struct link *)event->user)->is_missed = true;
	cq_complete(op, err);
}

static void on_atomic(const struct sluice_event *event)
{
	const struct op *op = event->context;
	const uint32_t narrow = (uint32_t)event->fetched;

	if (event->status == 0 && op->result != NULL)
		memcpy(op->result,
		       op->width == sizeof(narrow) ? (const void *)&narrow : &event->fetched,
		       op->width);
	on_transmitted(event);
}

static void on_received(struct engine *engine, const struct sluice_event *event)
{
	struct op *op = event->context;

	if (unlikely(event->status == -EPIPE || event->status == -ECONNABORTED) &&
	    event->user != NULL)
		((struct link *)event->user)->is_missed = true;
	if (unlikely(op->owned != NULL))
		multi_on_received(op, event);
	else if (unlikely(event->status == -EPIPE))
		parked_add(&engine->parked, op, 0, NEVER);
	else
		receive_complete(op, event);
}

/* A peer has written to our memory, with remote CQ data. */
static void on_written(struct ep *ep, const struct sluice_event *event, uint64_t kind)
{
	if (ep == NULL || ep->notices.cq == NULL)
		return;

	struct op *op = op_take(&ep->notices, NULL, kind | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
				FI_COMPLETION, NULL);

	op->entry.len = event->len;
	op->entry.data = event->imm;
	op->source = ep_source(ep, event->peer, event->user);
	cq_complete(op, 0);
}

/*
 * Sends that have completed may be lost. No operation is left to say so, and an error entry with no
 * context crashes Open MPI, so a read fails: of each queue, as the caller may only await a reply.
 */
static void on_loss(struct ep *ep, int err)
{
	if (ep->tx.cq != NULL)
		ep->tx.cq->loss = err;
	if (ep->rx.cq != NULL)
		ep->rx.cq->loss = err;
	cntr_count(ep->cntrs[CNTR_SEND], err);
}

static void on_disconnected(struct engine *engine, const struct sluice_event *event)
{
	const bool orderly = event->status == 0;
	const int err = orderly ? FI_ESHUTDOWN : -event->status;
	const uint64_t due_ns = provider_now_ns() + (orderly ? engine->patience_ns : 0);
	struct link *link = event->user;

	parked_schedule(&engine->parked, event->peer, err, due_ns);
	if (!orderly && event->unacked > 0 && engine->owner != NULL)
		on_loss(engine->owner, err);
	if (link != NULL && link->peer != event->peer)
		link = NULL;
	if (!orderly)
		report_ending(engine, event, link);
	if (link != NULL) {
		link->err = err;
		link->due_ns = due_ns;
	}
}

static void on_other(struct engine *engine, struct sluice_event *event,
		     const struct sluice_event *end)
{
	switch (event->type) {
	case SLUICE_EVENT_SENT:
	case SLUICE_EVENT_PUT_DONE:
	case SLUICE_EVENT_GET_DONE:
		on_transmitted(event);
		break;
	case SLUICE_EVENT_ATOMIC_DONE:
		on_atomic(event);
		break;
	case SLUICE_EVENT_REMOTE_PUT:
		on_written(engine->owner, event, FI_RMA);
		break;
	case SLUICE_EVENT_REMOTE_ATOMIC:
		on_written(engine->owner, event, FI_ATOMIC);
		break;
	case SLUICE_EVENT_INCOMING:
		callers_admit(engine, event, end);
		break;
	case SLUICE_EVENT_DISCONNECTED:
		on_disconnected(engine, event);
		break;
	default:
		break;
	}
}

/* Any event may need a notice. While too many are unread, the events stay with Sluice. */
static size_t events_room(const struct engine *engine)
{
	return likely(engine->owner == NULL ||
		      engine->owner->notices.taken <= PROVIDER_QUEUE_SIZE - EVENT_BURST)
		       ? EVENT_BURST
		       : 0;
}

bool events_poll(struct engine *engine)
{
	struct sluice_event events[EVENT_BURST];
	const int count = sluice_poll(engine->sluice, events, events_room(engine));
	bool failed = false;

	for (struct sluice_event *event = events; event < events + count; event++) {
		if (likely(event->type == SLUICE_EVENT_RECEIVED))
			on_received(engine, event);
		else
			on_other(engine, event, events + count);
		failed |= event->status != 0;
	}
	if (unlikely(engine->parked.due_ns != NEVER))
		parked_expire(&engine->parked);
	/* A program that is stuck does nothing but poll. */
	if (count == 0 && unlikely(++engine->idle_polls == 0))
		report_stalls(engine);
	engine->is_failing = failed && count == EVENT_BURST;
	return count == EVENT_BURST;
}

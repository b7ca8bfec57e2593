/* SPDX-License-Identifier: BSD-3-Clause */
/* Tagged messages. The tag is the number, and each slot has a receive posted for its next. */
#include "apps/perf/operation.h"

static void tagged_post(struct session *s, uint64_t tag)
{
	const struct iovec slot = { slots_at(&s->slots, tag), s->plan.size };
	const int err = sluice_recv(s->ep, s->peer, &slot, 1, tag, 0, slot.iov_base, 0);

	if (unlikely(err))
		session_refused(s, err);
}

static void tagged_open(struct session *s)
{
	if (!slots_prepare(s))
		return;
	for (uint64_t tag = 0; tag < s->slots.count; tag++)
		tagged_post(s, tag);
}

static void tagged_close(struct session *s)
{
	/* Oldest first, which is the order in which a cancel looks. */
	for (uint64_t i = 0; i < s->slots.count; i++)
		sluice_cancel(s->ep, s->peer, slots_at(&s->slots, s->received + i));
}

static int tagged_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	const struct iovec iov = { s->pattern + first, s->plan.size };
	const bool lent = iov.iov_len > s->limits.max_eager_bytes;
	const int err = sluice_send_tagged(s->ep, s->peer, &iov, 1, number, 0, NULL,
					   flags | (lent ? SLUICE_COMPLETION : 0));

	s->borrowed += lent && err == 0;
	return err;
}

static unsigned int tagged_send(struct session *s, uint64_t count)
{
	return operation_burst(s, slots_room(s, count), tagged_send_one);
}

static bool tagged_accept(struct session *s, const struct sluice_event *e)
{
	if (e->type != SLUICE_EVENT_RECEIVED || e->status != 0 ||
	    e->context != slots_at(&s->slots, e->tag) || !slots_check(s, e->tag, e->len))
		return slots_take_ack(s, e);
	s->received++;
	tagged_post(s, e->tag + s->slots.count);
	return true;
}

static void tagged_take(struct session *s, const struct sluice_event *events, size_t count)
{
	operation_filter(s, events, count, tagged_accept);
	slots_send_ack(s);
}

const struct operation operation_tagged = {
	.open = tagged_open,
	.close = tagged_close,
	.send = tagged_send,
	.take = tagged_take,
};

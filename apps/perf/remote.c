/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A put lands in the target's next slot and raises an event there, on which the target checks it.
 * A get reads the listener's own pattern, and the client checks it.
 */
#include "apps/perf/operation.h"

static void remote_expose(struct session *s, void *base, size_t len, uint32_t rights)
{
	const int err = sluice_register(s->ep, base, len, rights, NULL, &s->plan.key);

	if (err < 0)
		session_fail(s, strerror(-err));
}

static void remote_close(struct session *s)
{
	if (s->plan.key)
		sluice_deregister(s->ep, s->plan.key);
}

static void put_open(struct session *s)
{
	if (slots_prepare(s))
		remote_expose(s, s->slots.memory, s->slots.count * s->slots.stride,
			      SLUICE_REMOTE_WRITE);
}

static int put_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	const struct iovec iov = { s->pattern + first, s->plan.size };

	return sluice_put(s->ep, s->peer, &iov, 1, s->slots.remote_key,
			  slots_offset(&s->slots, number), number, NULL,
			  (flags & SLUICE_MORE) | SLUICE_NOTIFY);
}

static unsigned int put_send(struct session *s, uint64_t count)
{
	return operation_burst(s, slots_room(s, count), put_send_one);
}

static bool put_accept(struct session *s, const struct sluice_event *e)
{
	if (e->type == SLUICE_EVENT_REMOTE_PUT && e->imm == s->received &&
	    slots_check(s, s->received, e->len)) {
		s->received++;
		return true;
	}
	return (e->type == SLUICE_EVENT_PUT_DONE && e->status == 0) || slots_take_ack(s, e);
}

static void put_take(struct session *s, const struct sluice_event *events, size_t count)
{
	operation_filter(s, events, count, put_accept);
	slots_send_ack(s);
}

const struct operation operation_put = {
	.open = put_open,
	.close = remote_close,
	.send = put_send,
	.take = put_take,
};

static void get_open(struct session *s)
{
	s->counts_replies = true;
	if (s->serves)
		remote_expose(s, s->pattern, s->pattern_words * sizeof(*s->pattern),
			      SLUICE_REMOTE_READ);
	else
		slots_prepare(s);
}

static int get_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	const struct iovec slot = { slots_at(&s->slots, number), s->plan.size };

	return sluice_get(s->ep, s->peer, &slot, 1, s->slots.remote_key,
			  first * sizeof(*s->pattern), 0, NULL, flags & SLUICE_MORE);
}

static unsigned int get_send(struct session *s, uint64_t count)
{
	return operation_burst(s, slots_room(s, count), get_send_one);
}

static bool get_accept(struct session *s, const struct sluice_event *e)
{
	const bool good = e->type == SLUICE_EVENT_GET_DONE && e->status == 0 &&
			  slots_check(s, s->received, e->len);

	s->received += good;
	return good;
}

static void get_take(struct session *s, const struct sluice_event *events, size_t count)
{
	operation_filter(s, events, count, get_accept);
}

const struct operation operation_get = {
	.one_sided = true,
	.open = get_open,
	.close = remote_close,
	.send = get_send,
	.take = get_take,
};

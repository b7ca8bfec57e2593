/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/operation.h"

#include <errno.h>
#include <rte_bitops.h>
#include <stdlib.h>

#define DEFAULT_MAX_DEPTH UINT32_C(1024)
#define ACKS_PER_WINDOW	  4
#define MAX_MEMORY_BYTES  ((size_t)1 << 30)

static inline size_t slots_offset(const struct slots *slots, uint64_t number)
{
	return (number & (slots->count - 1)) * slots->stride;
}

static inline uint8_t *slots_at(const struct slots *slots, uint64_t number)
{
	return slots->memory + slots_offset(slots, number);
}

/* Lay out @s's slots for its slice, @stride bytes apart. False after failing @s. */
static bool slots_lay_out(struct session *s, size_t stride)
{
	struct slots *slots = &s->slots;
	const struct plan *plan = &s->plan;

	slots->depth =
		plan->window ? plan->window : RTE_MIN(default_depth(plan->size), DEFAULT_MAX_DEPTH);
	slots->count = rte_align32pow2(slots->depth);
	slots->stride = stride;
	slots->acked = 0;

	const size_t bytes = RTE_CACHE_LINE_ROUNDUP(slots->count * stride);

	if (bytes <= slots->memory_bytes)
		return true;
	free(slots->memory);
	slots->memory =
		bytes <= MAX_MEMORY_BYTES ? aligned_alloc(RTE_CACHE_LINE_SIZE, bytes) : NULL;
	slots->memory_bytes = slots->memory ? bytes : 0;
	if (!slots->memory) {
		slots->count = 0;
		session_fail(
			s,
			"no room for the window's buffers, which may take 1 GiB; lower --window");
	}
	return slots->memory != NULL;
}

static bool slots_prepare(struct session *s)
{
	return slots_lay_out(s, RTE_CACHE_LINE_ROUNDUP(RTE_MAX(s->plan.size, UINT32_C(1))));
}

/* Whether the slot of message @number holds it, and @len is its length. */
static bool slots_check(const struct session *s, uint64_t number, size_t len)
{
	return len == s->plan.size &&
	       pattern_matches(slots_at(&s->slots, number), len, session_first(s, number));
}

/* As many of @count more messages as there are free slots for. */
static uint64_t slots_room(const struct session *s, uint64_t count)
{
	/* The listener only answers, and each request shows that a slot of the client's is free. */
	if (s->serves)
		return count;

	const uint64_t settled = s->counts_replies ? s->received : s->slots.acked;

	return RTE_MIN(count, s->slots.depth - (s->sent - settled));
}

/* Send an ack, if one is due. */
static void slots_send_ack(struct session *s)
{
	if (!s->serves || s->counts_replies ||
	    (s->received - s->slots.acked) * ACKS_PER_WINDOW < s->slots.depth)
		return;

	const int err = sluice_inject(s->ep, s->peer, &s->received, sizeof(s->received),
				      CONTROL_ACK, SLUICE_QUEUE);

	if (err < 0)
		session_refused(s, err);
	else
		s->slots.acked = s->received;
}

/* Take @e, and return true, if it is an ack. */
static bool slots_take_ack(struct session *s, const struct sluice_event *e)
{
	if (e->type != SLUICE_EVENT_MESSAGE || e->imm != CONTROL_ACK ||
	    e->len != sizeof(s->slots.acked))
		return false;
	memcpy(&s->slots.acked, e->data, e->len);
	return true;
}

/* A tagged message has its number for a tag, and each slot has a receive posted for its next. */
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
	return session_burst(s, slots_room(s, count), tagged_send_one);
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
	session_filter(s, events, count, tagged_accept);
	slots_send_ack(s);
}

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

/* A put lands in the target's next slot, and the target checks it on the event that it raises. */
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
	return session_burst(s, slots_room(s, count), put_send_one);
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
	session_filter(s, events, count, put_accept);
	slots_send_ack(s);
}

/* A get reads the listener's own pattern, and the client checks it. */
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
	return session_burst(s, slots_room(s, count), get_send_one);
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
	session_filter(s, events, count, get_accept);
}

/* Calls are sent and checked as plain messages are, but that the listener must keep each ID. */
static void call_open(struct session *s)
{
	if (s->serves)
		slots_lay_out(s, sizeof(sluice_call_t));
}

static inline sluice_call_t *call_slot(const struct session *s, uint64_t number)
{
	return (sluice_call_t *)s->slots.memory + (number & (s->slots.count - 1));
}

static int call_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	const struct iovec iov = { s->pattern + first, s->send_bytes };

	return s->serves ? sluice_reply(s->ep, s->peer, *call_slot(s, number), &iov, 1, 0, flags)
			 : sluice_call(s->ep, s->peer, &iov, 1, 0, s->timeout_ns, NULL, flags);
}

static unsigned int call_send(struct session *s, uint64_t count)
{
	return session_burst(s, count, call_send_one);
}

static void call_take(struct session *s, const struct sluice_event *events, size_t count)
{
	const uint32_t type = s->serves ? SLUICE_EVENT_CALL : SLUICE_EVENT_REPLY;
	const size_t size = s->receive_bytes;
	uint32_t first = s->receive_first;
	uint64_t received = s->received;

	for (const struct sluice_event *e = events; e < events + count; e++) {
		if (unlikely(e->type != type || e->status != 0 || e->imm != CONTROL_NONE ||
			     e->len != size || !pattern_matches(e->data, size, first))) {
			session_other(s, e);
			continue;
		}
		if (type == SLUICE_EVENT_CALL)
			*call_slot(s, received) = e->call;
		first = pattern_next(first);
		received++;
	}
	s->receive_first = first;
	s->received = received;
}

const struct operation operations[OPERATION_COUNT] = {
	[OPERATION_MESSAGE] = { .name = "message" },
	[OPERATION_TAGGED] = { .name = "tagged",
			       .open = tagged_open,
			       .close = tagged_close,
			       .send = tagged_send,
			       .take = tagged_take },
	[OPERATION_PUT] = { .name = "put",
			    .open = put_open,
			    .close = remote_close,
			    .send = put_send,
			    .take = put_take },
	[OPERATION_GET] = { .name = "get",
			    .one_sided = true,
			    .open = get_open,
			    .close = remote_close,
			    .send = get_send,
			    .take = get_take },
	[OPERATION_CALL] = { .name = "call",
			     .open = call_open,
			     .send = call_send,
			     .take = call_take },
};

static void asking_open(struct session *s)
{
	const bool small = s->plan.size <= s->limits.max_inject_bytes;
	const int err = sluice_cost(s->ep, small ? SLUICE_OP_INJECT : SLUICE_OP_SEND, s->plan.size,
				    &s->cost);

	if (err < 0)
		session_refused(s, err);
}

static int asking_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	struct sluice_credits credits;
	int err = sluice_credits(s->ep, s->peer, &credits);

	if (unlikely(err))
		return err;
	if (unlikely(credits.sends < s->cost.sends || credits.bytes < s->cost.bytes))
		return -EAGAIN;
	err = session_send_plain(s, number, first, flags);
	if (unlikely(err == -EAGAIN))
		session_fail(s, "a send was refused although there was credit for it");
	return err;
}

static unsigned int asking_send(struct session *s, uint64_t count)
{
	return session_burst(s, count, asking_send_one);
}

/* Whether @e is the next message on an extra connection, which then counts it. */
static bool peers_check(const struct session *s, const struct sluice_event *e, size_t size)
{
	struct extra *extra = extra_of(e);

	if (!extra || !event_is_data(e, size, session_first(s, extra->received)))
		return false;
	extra->received++;
	return true;
}

static bool peers_accept(struct session *s, const struct sluice_event *e)
{
	const bool good = peers_check(s, e, s->plan.size);

	s->received += good;
	return good;
}

static void peers_take(struct session *s, const struct sluice_event *events, size_t count)
{
	session_filter(s, events, count, peers_accept);
}

/* A peer that is short of credit misses its turn. */
static int peers_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	struct extras *extras = &s->extras;
	struct extra *extra = &extras->list[extras->turn];

	if (++extras->turn == extras->count)
		extras->turn = 0;
	return session_send_extra(s, extra, s->plan.size, flags);
}

static unsigned int peers_send(struct session *s, uint64_t count)
{
	return session_burst(s, count, peers_send_one);
}

/* The listener keeps the connection of each request in a slot, until it has answered. */
static void fanin_open(struct session *s)
{
	if (s->serves)
		slots_lay_out(s, sizeof(struct extra *));
}

static inline struct extra **fanin_slot(const struct session *s, uint64_t number)
{
	return (struct extra **)s->slots.memory + (number & (s->slots.count - 1));
}

static int fanin_reply_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	return session_send_extra(s, *fanin_slot(s, number), s->plan.size, flags);
}

static unsigned int fanin_send(struct session *s, uint64_t count)
{
	return s->serves ? session_burst(s, count, fanin_reply_one) : peers_send(s, count);
}

static bool fanin_accept(struct session *s, const struct sluice_event *e)
{
	const bool good = peers_accept(s, e);

	if (good && s->serves)
		*fanin_slot(s, s->received - 1) = extra_of(e);
	return good;
}

static void fanin_take(struct session *s, const struct sluice_event *events, size_t count)
{
	session_filter(s, events, count, fanin_accept);
}

static void mixed_take(struct session *s, const struct sluice_event *events, size_t count)
{
	for (const struct sluice_event *e = events; e < events + count; e++) {
		if (e->peer == s->peer)
			session_take(s, e, 1);
		else if (peers_check(s, e, s->plan.bulk_bytes))
			s->bulk_received++;
		else
			session_other(s, e);
	}
}

static void lanes_release(struct session *s)
{
	if (s->bulk.message)
		sluice_release(s->ep, s->bulk.message);
	s->bulk.message = 0;
}

unsigned int lanes_check(struct session *s, size_t most_bytes)
{
	if (!s->bulk.message)
		return 0;

	const size_t from = s->bulk.checked_bytes;
	const size_t len = RTE_MIN(most_bytes, s->plan.bulk_bytes - from);
	const uint32_t first =
		session_first(s, s->bulk_received) + (uint32_t)(from / sizeof(*s->pattern));

	if (!pattern_matches(s->bulk.data + from, len, first))
		session_fail(s, "a message arrived damaged or out of order");
	s->bulk.checked_bytes += len;
	if (s->bulk.checked_bytes == s->plan.bulk_bytes) {
		lanes_release(s);
		s->bulk_received++;
	}
	return 1;
}

/* Bulk has the session for its context, and the client counts it as received when it completes. */
static void lanes_take(struct session *s, const struct sluice_event *events, size_t count)
{
	for (const struct sluice_event *e = events; e < events + count; e++) {
		if (e->type == SLUICE_EVENT_MESSAGE && e->imm == CONTROL_BULK &&
		    e->len == s->plan.bulk_bytes) {
			lanes_check(s, SIZE_MAX);
			if (sluice_hold(s->ep, e->message) == 0)
				s->bulk = (struct held){ .message = e->message, .data = e->data };
			else
				session_fail(s, "cannot hold a message");
		} else if (e->type == SLUICE_EVENT_SENT && e->context == s) {
			s->bulk_received++;
		} else {
			session_take(s, e, 1);
		}
	}
}

/* Each slice has a feed of its own. The client publishes it, and the listener subscribes. */
static uint32_t feed_number(const struct session *s)
{
	return s->plan.slice % SLUICE_FEEDS;
}

/* Subscribe on each extra connection that has not yet. */
static void feed_subscribe(struct session *s)
{
	for (struct extras *extras = &s->extras; extras->turn < extras->count; extras->turn++) {
		const int err = sluice_feed_subscribe(s->ep, extras->list[extras->turn].peer,
						      feed_number(s), 1, 0);

		if (err < 0)
			session_refused(s, err);
	}
}

static void feed_open(struct session *s)
{
	const struct sluice_feed_options options = { .history.sends = s->plan.window };
	const int err = s->serves ? 0 : sluice_feed_open(s->ep, feed_number(s), &options);

	s->extras.turn = 0;
	if (err < 0)
		session_refused(s, err);
	else if (s->serves)
		feed_subscribe(s);
}

static void feed_close(struct session *s)
{
	if (!s->serves)
		sluice_feed_close(s->ep, feed_number(s));
}

/* An item's key is where it starts in the pattern. */
static int feed_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	return sluice_feed_publish(s->ep, feed_number(s), s->pattern + first, s->plan.size, first,
				   flags);
}

static unsigned int feed_send(struct session *s, uint64_t count)
{
	return session_burst(s, count, feed_send_one);
}

/* How many items @e accounts for, if it is the next item or gap on @extra; otherwise zero. */
static uint64_t feed_check(struct session *s, const struct sluice_event *e,
			   const struct extra *extra)
{
	const uint32_t first = session_first(s, extra->received);

	if (e->feed != feed_number(s) || e->sequence != extra->received + 1)
		return 0;
	if (e->type == SLUICE_EVENT_FEED_GAP) {
		s->missed += e->missed;
		return e->missed;
	}
	return e->type == SLUICE_EVENT_FEED_ITEM && e->imm == first && e->len == s->plan.size &&
	       pattern_matches(e->data, e->len, first);
}

static bool subscriber_accept(struct session *s, const struct sluice_event *e)
{
	struct extra *extra = extra_of(e);
	const uint64_t items = extra ? feed_check(s, e, extra) : 0;

	if (unlikely(items == 0))
		return e->type == SLUICE_EVENT_FEED_END && e->feed != feed_number(s);
	extra->received += items;
	s->received += items;
	return true;
}

/* The publisher counts its subscribers in `turn`. Unless it has a rate, it waits for them all. */
static bool publisher_accept(struct session *s, const struct sluice_event *e)
{
	if (e->type != SLUICE_EVENT_FEED_JOINED)
		return false;

	const int err = s->plan.rate ? 0 : sluice_feed_wait_for(s->ep, e->feed, e->peer);

	if (err < 0)
		session_refused(s, err);
	s->extras.turn++;
	return true;
}

static void feed_take(struct session *s, const struct sluice_event *events, size_t count)
{
	if (s->serves) {
		session_filter(s, events, count, subscriber_accept);
		feed_subscribe(s);
	} else {
		session_filter(s, events, count, publisher_accept);
	}
}

const struct operation operation_asking = { .open = asking_open, .send = asking_send };
const struct operation operation_peers = { .send = peers_send, .take = peers_take };
const struct operation operation_fanin = { .open = fanin_open,
					   .send = fanin_send,
					   .take = fanin_take };
const struct operation operation_mesh = { .one_sided = true, .take = peers_take };
const struct operation operation_mixed = { .take = mixed_take };
const struct operation operation_lanes = { .close = lanes_release, .take = lanes_take };
const struct operation operation_feed = {
	.open = feed_open, .close = feed_close, .send = feed_send, .take = feed_take
};

uint32_t operation_find(const char *name)
{
	uint32_t op = 0;

	while (op < OPERATION_COUNT && strcmp(operations[op].name, name) != 0)
		op++;
	return op;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/session.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "apps/perf/pattern.h"

/* Longer than a round trip on any fast link, so yielding costs those nothing. */
#define SPIN_NS (20 * MICROSECOND_NS)
/* After a signal, how long a silent peer may hold up the end of the slice. */
#define GRACE_NS (200 * MILLISECOND_NS)

/* Messages start anywhere in the period, and a raw frame may start at a message's last word. */
static size_t pattern_words_for(size_t message_bytes)
{
	return PATTERN_PERIOD + (message_bytes + UINT16_MAX) / sizeof(uint64_t) + 1;
}

struct session *session_open(const struct link_options *link, const atomic_bool *stop)
{
	struct session *s = calloc(1, sizeof(*s));
	uint64_t *pattern = calloc(pattern_words_for(TEST_MAX_BYTES), sizeof(*pattern));

	if (!s || !pattern) {
		cli_fail("out of memory");
		goto free_memory;
	}
	s->ep = link_open(link, (struct sluice_options){ 0 });
	if (!s->ep)
		goto free_memory;
	s->pattern = pattern;
	s->stop = stop;
	s->counts_drops = true;
	s->timeout_ticks = ticks_from_ns(link->timeout_ns);
	s->limits.size = sizeof(s->limits);
	sluice_limits(s->ep, &s->limits);
	s->drv = endpoint_driver(s->ep);
	return s;

free_memory:
	free(pattern);
	free(s);
	return NULL;
}

struct session *session_beside(const struct session *host, sluice_peer_t peer)
{
	struct session *s = calloc(1, sizeof(*s));

	if (!s)
		return NULL;
	s->ep = host->ep;
	s->peer = peer;
	s->pattern = host->pattern;
	s->stop = host->stop;
	s->limits = host->limits;
	return s;
}

void session_close(struct session *s)
{
	link_shut(s->ep);
	free(s->pattern);
	free(s);
}

void session_fail(struct session *s, const char *why)
{
	if (!s->error)
		s->error = why;
}

void session_leave(struct session *s)
{
	enum link_reason reason = LINK_DONE;

	if (s->error)
		reason = *s->stop ? LINK_INTERRUPTED : LINK_FAILED;
	if (s->peer)
		link_leave(s->ep, s->peer, reason);
	s->peer = 0;
	s->error = NULL;
	s->ended = false;
	s->ended_well = false;
	s->measuring = false;
	s->borrowed = 0;
	s->heard = CONTROL_NONE;
	session_pace(s, 1);
}

void session_idle(struct session *s)
{
	const uint64_t now = ticks_now();

	if (s->idle_polls == SESSION_IDLE_STRIDE)
		s->idle_since_ticks = now;
	s->idle_ticks = now - s->idle_since_ticks;
	if (s->idle_ticks < ticks_from_ns(SPIN_NS))
		return;
	/* The other side may be waiting for this very CPU. */
	sched_yield();
	if (*s->stop && s->idle_ticks > ticks_from_ns(GRACE_NS))
		session_fail(s, "interrupted");
	/* The engine reports a dead peer well before this. */
	if (s->idle_ticks > 2 * s->timeout_ticks)
		session_fail(s, "the peer is alive, but makes no progress");
}

struct sluice_peer_stats session_peer_stats(struct session *s)
{
	struct sluice_peer_stats stats = { .size = sizeof(stats) };

	sluice_peer_stats(s->ep, s->peer, &stats);
	return stats;
}

static uint64_t frames_dropped(struct sluice_endpoint *ep)
{
	struct sluice_stats now = { .size = sizeof(now) };

	sluice_stats(ep, &now);
	return now.drop_checksum + now.drop_malformed + now.drop_unknown_peer + now.drop_duplicate +
	       now.drop_violation + now.drop_scattered + now.drop_device_rx + now.drop_device_tx;
}

/* The counters' growth since @base. */
static struct tally tally_since(struct session *s, const struct tally *base)
{
	const struct sluice_traffic now = session_peer_stats(s).traffic;

	return (struct tally){
		.received = s->received,
		.frames = now.frames_sent - base->frames,
		.frame_bytes = now.bytes_sent - base->frame_bytes,
		.data_frames = now.data_frames_sent - base->data_frames,
		.bare_acks = now.bare_acks_sent - base->bare_acks,
		.retransmits = now.retransmits - base->retransmits,
		.dropped = s->counts_drops ? frames_dropped(s->ep) - base->dropped : 0,
	};
}

void session_begin(struct session *s, const struct plan *plan)
{
	for (; s->pattern_words < pattern_words_for(plan->size); s->pattern_words++)
		s->pattern[s->pattern_words] = pattern_word(s->pattern_words);
	s->plan = *plan;
	s->measuring = true;
	s->counts_replies = false;
	s->sent = 0;
	s->received = 0;
	s->send_first = 0;
	s->receive_first = 0;
	s->at_start = tally_since(s, &(struct tally){ 0 });
}

struct tally session_end(struct session *s)
{
	s->measuring = false;
	return tally_since(s, &s->at_start);
}

/* Send with a completion. @data stays untouched until then. */
static int lend(struct session *s, void *data, size_t len, uint64_t imm, uint32_t flags)
{
	const struct iovec iov = { data, len };
	const int err = sluice_send(s->ep, s->peer, &iov, 1, imm, NULL, flags | SLUICE_COMPLETION);

	s->borrowed += err == 0;
	return err;
}

static void on_refusal(struct session *s, int err)
{
	/* A peer that is going explains itself in its last event. */
	if (err != -EAGAIN && err != -EPIPE)
		session_fail(s, strerror(-err));
}

unsigned int session_send(struct session *s, uint64_t count)
{
	struct sluice_endpoint *const ep = s->ep;
	const sluice_peer_t peer = s->peer;
	const size_t size = s->plan.size;
	const bool small = size <= s->limits.max_inject_bytes;
	const uint32_t last_flags = s->plan.no_pack ? SLUICE_NO_PACK : 0;
	uint32_t first = s->send_first;
	unsigned int sent = 0;

	for (; sent < count; sent++) {
		const uint32_t flags = last_flags | (sent + 1 < count ? SLUICE_MORE : 0);
		uint64_t *data = s->pattern + first;
		const int err = small ? sluice_inject(ep, peer, data, size, 0, flags)
				      : lend(s, data, size, 0, flags);

		if (unlikely(err)) {
			on_refusal(s, err);
			break;
		}
		first = pattern_next(first);
	}
	s->send_first = first;
	s->sent += sent;
	return sent;
}

static void on_control(struct session *s, const struct sluice_event *event)
{
	if (event->len != sizeof(s->inbox) || event->imm > CONTROL_REPORT || s->heard) {
		session_fail(s, "the peer sent a control message that makes no sense");
		return;
	}
	memcpy(&s->inbox, event->data, sizeof(s->inbox));
	s->heard = (enum control_op)event->imm;
}

/* Everything but a good message of the slice. */
static void on_event(struct session *s, const struct sluice_event *event)
{
	if (event->type == SLUICE_EVENT_INCOMING) {
		if (link_asks_for(event, FLOW_SERVICE))
			sluice_disconnect(s->ep, event->peer, LINK_BUSY, 0);
		else
			link_admit(s->ep, event, SESSION_SERVICE, &s->peer);
	} else if (event->peer != s->peer) {
		return;
	} else if (event->type == SLUICE_EVENT_SENT) {
		s->borrowed--;
	} else if (event->type == SLUICE_EVENT_DISCONNECTED) {
		s->ended = true;
		s->ended_well = !s->error && event->reason == LINK_DONE;
		session_fail(s, link_explain(event));
	} else if (event->type == SLUICE_EVENT_MESSAGE && event->imm != CONTROL_NONE) {
		on_control(s, event);
	} else if (event->type == SLUICE_EVENT_MESSAGE && s->measuring) {
		session_fail(s, "a message arrived damaged or out of order");
	}
}

void session_take(struct session *s, const struct sluice_event *events, size_t count)
{
	const size_t size = s->plan.size;
	uint32_t first = s->receive_first;
	unsigned int good = 0;

	for (const struct sluice_event *e = events; e < events + count; e++) {
		if (likely(e->type == SLUICE_EVENT_MESSAGE && e->imm == CONTROL_NONE &&
			   e->len == size && pattern_matches(e->data, size, first))) {
			first = pattern_next(first);
			good++;
		} else {
			on_event(s, e);
		}
	}
	s->receive_first = first;
	s->received += good;
}

unsigned int session_receive(struct session *s)
{
	const int count = sluice_poll(s->ep, s->events, SESSION_EVENTS);

	if (unlikely(count < 0))
		session_fail(s, strerror(-count));
	if (count <= 0)
		return 0;
	session_take(s, s->events, (size_t)count);
	return (unsigned int)count;
}

void session_say(struct session *s, enum control_op op)
{
	/* Each side speaks only after an answer to its last word, so `outbox` has arrived by then.
	 */
	while (!s->error) {
		const int err = lend(s, &s->outbox, sizeof(s->outbox), op, 0);

		if (err == 0)
			return;
		on_refusal(s, err);
		session_pace(s, session_receive(s));
	}
}

void session_post(struct session *s, enum control_op op)
{
	const int err = lend(s, &s->outbox, sizeof(s->outbox), op, SLUICE_QUEUE);

	if (err < 0 && err != -EPIPE)
		session_fail(s, strerror(-err));
}

bool session_expect(struct session *s, enum control_op op)
{
	while (!s->error && !s->heard)
		session_pace(s, session_receive(s));
	if (s->heard != op)
		session_fail(s, "the peer spoke out of turn");
	s->heard = CONTROL_NONE;
	return !s->error;
}

void session_drain(struct session *s)
{
	while (!s->error && s->borrowed)
		session_pace(s, session_receive(s));
}

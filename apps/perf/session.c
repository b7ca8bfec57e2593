/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/session.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/embed.h"

/* Longer than a round trip on any fast link, so yielding costs those nothing. */
#define SPIN_NS (20 * MICROSECOND_NS)
/* After a signal, how long a silent peer may hold up the end of the slice. */
#define GRACE_NS (200 * MILLISECOND_NS)
/* What a request or a reply has beside its data. */
#define CALL_TRAILER_BYTES 16

/* Messages start anywhere in the period, and a raw frame may start at a message's last word. */
static size_t pattern_words_for(size_t message_bytes)
{
	return PATTERN_PERIOD + (message_bytes + UINT16_MAX) / sizeof(uint64_t) + 1;
}

struct session *session_open(const struct link_options *link, const atomic_bool *stop)
{
	const uint64_t max_bytes = RTE_MAX(link->bulk_bytes, PLAN_MAX_BYTES + CALL_TRAILER_BYTES);
	struct session *s = calloc(1, sizeof(*s));
	uint64_t *pattern = calloc(pattern_words_for(max_bytes), sizeof(*pattern));

	if (!s || !pattern) {
		cli_fail("out of memory");
		goto free_memory;
	}
	s->ep = link_open(link, (struct sluice_options){ .max_message_bytes = max_bytes });
	if (!s->ep)
		goto free_memory;
	s->pattern = pattern;
	s->stop = stop;
	s->counts_drops = true;
	s->timeout_ns = link->timeout_ns;
	s->limits.size = sizeof(s->limits);
	sluice_limits(s->ep, &s->limits);
	s->drv = endpoint_driver(s->ep);
	return s;

free_memory:
	free(pattern);
	free(s);
	return NULL;
}

struct session *session_share(const struct session *owner, sluice_peer_t peer)
{
	struct session *s = calloc(1, sizeof(*s));

	if (!s)
		return NULL;
	s->ep = owner->ep;
	s->peer = peer;
	s->serves = true;
	s->lcore = owner->lcore;
	s->cpu = owner->cpu;
	s->pattern = owner->pattern;
	s->stop = owner->stop;
	s->limits = owner->limits;
	return s;
}

void session_close(struct session *s)
{
	link_shut(s->ep);
	free(s->slots.memory);
	free(s->pattern);
	free(s);
}

void session_fail(struct session *s, const char *why)
{
	if (!s->error)
		s->error = why;
}

void session_refused(struct session *s, int err)
{
	/* A peer that is going explains itself in its last event. */
	if (err != -EAGAIN && err != -EPIPE)
		session_fail(s, strerror(-err));
}

static void close_operation(struct session *s)
{
	if (s->operation && s->operation->close)
		s->operation->close(s);
	s->operation = NULL;
}

void session_leave(struct session *s)
{
	enum link_reason reason = LINK_DONE;

	if (s->error)
		reason = *s->stop ? LINK_INTERRUPTED : LINK_FAILED;
	extras_close(&s->extras, s->ep, reason);
	if (s->peer)
		link_leave(s->ep, s->peer, reason);
	close_operation(s);
	s->peer = 0;
	s->error = NULL;
	s->ended = false;
	s->ended_well = false;
	s->measuring = false;
	s->borrowed = 0;
	s->control_op = CONTROL_NONE;
	session_pace(s, 1);
}

void session_idle(struct session *s)
{
	const uint64_t now = ticks_now();

	if (s->idle_polls < 2 * SESSION_IDLE_STRIDE)
		s->idle_since_ticks = now;
	s->idle_ticks = now - s->idle_since_ticks;
	if (s->idle_ticks < ticks_from_ns(SPIN_NS))
		return;
	/* The other side may be waiting for this very CPU. */
	sched_yield();
	if (*s->stop && s->idle_ticks > ticks_from_ns(GRACE_NS))
		session_fail(s, "interrupted");
	/* The engine reports a dead peer well before this. */
	if (s->idle_ticks > 2 * ticks_from_ns(s->timeout_ns))
		session_fail(s, "the peer is alive, but makes no progress");
}

struct sluice_peer_stats session_peer_stats(struct session *s)
{
	struct sluice_peer_stats stats = { .size = sizeof(stats) };

	sluice_peer_stats(s->ep, s->peer, &stats);
	return stats;
}

static uint64_t frames_dropped(const struct sluice_stats *now)
{
	return now->drop_checksum + now->drop_malformed + now->drop_unknown_peer +
	       now->drop_duplicate + now->drop_violation + now->drop_scattered +
	       now->drop_device_rx + now->drop_device_tx + now->drop_forged;
}

/* The counters' growth since @base. */
static struct counts counts_since(struct session *s, const struct counts *base)
{
	struct sluice_stats whole = { .size = sizeof(whole) };

	sluice_stats(s->ep, &whole);

	const struct sluice_traffic now =
		s->extras.count ? whole.traffic : session_peer_stats(s).traffic;

	return (struct counts){
		.received = s->received,
		.bulk_received = s->bulk_received,
		.cpu_ns = cli_clock_ns(CLOCK_THREAD_CPUTIME_ID) - base->cpu_ns,
		.compute_ticks = s->serves ? s->missed : s->compute_ticks,
		.frames = now.frames_sent - base->frames,
		.frame_bytes = now.bytes_sent - base->frame_bytes,
		.data_frames = now.data_frames_sent - base->data_frames,
		.bare_acks = now.bare_acks_sent - base->bare_acks,
		.retransmits = now.retransmits - base->retransmits,
		.dropped = s->counts_drops ? frames_dropped(&whole) - base->dropped : 0,
		.frames_received = now.frames_received - base->frames_received,
		.cut_bytes = s->cut_bytes,
		.lcore = s->lcore,
		.cpu = s->cpu,
	};
}

/* Shuffle even steps from 0 to @span. POSIX fixes this generator, so both sides get the same. */
static void mix_fill(uint32_t cuts[MIX_PERIOD], uint32_t span)
{
	unsigned short seed[3] = { 1, 2, 3 };

	for (uint64_t i = 0; i < MIX_PERIOD; i++) {
		const uint64_t other = (uint64_t)nrand48(seed) % (i + 1);

		cuts[i] = cuts[other];
		cuts[other] = (uint32_t)(i * (span + 1) / MIX_PERIOD);
	}
}

void session_begin(struct session *s, const struct plan *plan, const struct operation *operation,
		   enum replies replies)
{
	const size_t words = pattern_words_for(RTE_MAX(plan->size, plan->bulk_bytes));
	const uint32_t reply_bytes = replies == REPLIES_EMPTY ? 0 : plan->size;

	for (; s->pattern_words < words; s->pattern_words++)
		s->pattern[s->pattern_words] = pattern_word(s->pattern_words);
	if (plan->size_span && plan->size_span != s->plan.size_span)
		mix_fill(s->cuts, plan->size_span);
	close_operation(s);
	s->plan = *plan;
	s->plan.key = 0;
	s->operation = operation;
	s->send_bytes = s->serves ? reply_bytes : plan->size;
	s->receive_bytes = s->serves ? plan->size : reply_bytes;
	s->measuring = true;
	s->counts_replies = replies != REPLIES_NONE;
	s->sent = 0;
	s->received = 0;
	s->bulk_sent = 0;
	s->bulk_received = 0;
	s->compute_ticks = 0;
	s->missed = 0;
	s->cut_bytes = 0;
	s->send_first = session_first(s, 0);
	s->receive_first = s->send_first;
	extras_reset(&s->extras);
	if (!s->serves)
		memset(&s->round_trips, 0, sizeof(s->round_trips));
	if (operation && operation->open)
		operation->open(s);
	s->at_start = counts_since(s, &(struct counts){ 0 });
}

struct counts session_end(struct session *s)
{
	s->measuring = false;
	return counts_since(s, &s->at_start);
}

int session_lend(struct session *s, sluice_peer_t peer, void *data, size_t len, uint64_t imm,
		 uint32_t flags)
{
	const struct iovec iov = { data, len };
	const int err = sluice_send(s->ep, peer, &iov, 1, imm, NULL, flags | SLUICE_COMPLETION);

	s->borrowed += err == 0;
	return err;
}

static int mix_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	return session_send_to(s, s->peer, first, s->send_bytes - session_cut(s, number), flags);
}

unsigned int session_send(struct session *s, uint64_t count)
{
	if (s->operation && s->operation->send)
		return s->operation->send(s, count);
	if (s->plan.size_span)
		return session_burst(s, count, mix_send_one);
	return session_burst(s, count, session_send_plain);
}

static void on_control(struct session *s, const struct sluice_event *event)
{
	if ((event->len != CONTROL_BYTES && event->len != sizeof(s->control_in)) ||
	    event->imm > CONTROL_REPORT || s->control_op) {
		session_fail(s, "the peer sent a control message that makes no sense");
		return;
	}
	memset(&s->control_in, 0, sizeof(s->control_in));
	memcpy(&s->control_in, event->data, event->len);
	s->control_op = (enum control_op)event->imm;
}

static void on_incoming(struct session *s, const struct sluice_event *event)
{
	const bool room =
		s->serves && s->measuring && s->admits_extras && s->extras.count < EXTRAS_MAX;

	if (link_asks_for(event, FLOW_SERVICE))
		sluice_disconnect(s->ep, event->peer, LINK_BUSY, 0);
	else if (room && link_asks_for(event, EXTRAS_SERVICE))
		extras_add(&s->extras, s->ep, event->peer);
	else
		link_admit(s->ep, event, SESSION_SERVICE, &s->peer);
}

static void on_end(struct session *s, const struct sluice_event *event)
{
	if (event->peer == s->peer) {
		s->ended = true;
		s->ended_well = !s->error && event->reason == LINK_DONE;
	}
	if (!s->serves && event->reason == LINK_FAILED && s->plan.slice <= 1 && s->sent == 0)
		session_fail(s,
			     "the listener refused the test, and its own message says why; it may "
			     "be of an earlier release, or need --bulk too");
	/* Extra connections leave just before their client does. */
	if (s->ended || s->measuring)
		session_fail(s, link_explain(event));
}

void session_other(struct session *s, const struct sluice_event *event)
{
	if (event->type == SLUICE_EVENT_INCOMING) {
		on_incoming(s, event);
	} else if (event->peer != s->peer && !extra_of(event)) {
		return;
	} else if (event->type == SLUICE_EVENT_SENT) {
		s->borrowed--;
	} else if (event->type == SLUICE_EVENT_DISCONNECTED) {
		on_end(s, event);
	} else if (event->type == SLUICE_EVENT_CONNECTED) {
		s->extras.connected += event->peer != s->peer;
	} else if (event->type == SLUICE_EVENT_MESSAGE && event->imm != CONTROL_NONE) {
		on_control(s, event);
	} else if (event->status == -ETIMEDOUT) {
		session_fail(s, "the peer did not answer a call within --timeout");
	} else if (event->status == -EACCES) {
		session_fail(s, "the peer refused an access to its region");
	} else if (event->status == -EMSGSIZE || (event->status == 0 && s->measuring)) {
		/* Any other failure comes of a cancel, or of an end that its own event explains. */
		session_fail(s, "a message arrived damaged or out of order");
	}
}

/* @mix is a constant, so that messages of one size pay nothing for it. */
static __rte_always_inline void take_plain(struct session *s, const struct sluice_event *events,
					   size_t count, bool mix)
{
	const size_t size = s->receive_bytes;
	uint32_t first = s->receive_first;
	unsigned int good = 0;

	for (const struct sluice_event *e = events; e < events + count; e++) {
		const uint32_t cut = mix ? session_cut(s, s->received + good) : 0;

		if (likely(event_is_data(e, size - cut, first))) {
			first = pattern_next(first);
			s->cut_bytes += cut;
			good++;
		} else {
			session_other(s, e);
		}
	}
	s->receive_first = first;
	s->received += good;
}

void session_take(struct session *s, const struct sluice_event *events, size_t count)
{
	if (s->plan.size_span)
		take_plain(s, events, count, true);
	else
		take_plain(s, events, count, false);
}

/* @count is what a poll or a wait returned. */
static inline unsigned int take_polled(struct session *s, int count)
{
	if (unlikely(count < 0) && count != -EINTR)
		session_fail(s, strerror(-count));
	if (count <= 0)
		return 0;
	if (s->operation && s->operation->take)
		s->operation->take(s, s->events, (size_t)count);
	else
		session_take(s, s->events, (size_t)count);
	return (unsigned int)count;
}

unsigned int session_receive(struct session *s)
{
	return take_polled(s, sluice_poll(s->ep, s->events, SESSION_EVENTS));
}

void session_wait(struct session *s, uint64_t timeout_ns)
{
	if (take_polled(s, sluice_wait(s->ep, s->events, SESSION_EVENTS, timeout_ns))) {
		session_pace(s, 1);
		return;
	}
	s->idle_polls += SESSION_IDLE_STRIDE;
	session_idle(s);
}

void session_await(struct session *s, uint64_t received, uint64_t bulk_received)
{
	while (!s->error && (s->received < received || s->bulk_received < bulk_received))
		session_pace(s, session_receive(s));
}

void session_send_control(struct session *s, enum control_op op)
{
	const size_t len = op == CONTROL_REPORT && s->plan.long_report ? sizeof(s->control_out)
								       : CONTROL_BYTES;
	/* Each side speaks only once its last word is answered, so `control_out` is free again. */
	const int err = session_lend(s, s->peer, &s->control_out, len, op, SLUICE_QUEUE);

	if (err < 0 && err != -EPIPE)
		session_fail(s, strerror(-err));
}

bool session_expect(struct session *s, enum control_op op)
{
	while (!s->error && !s->control_op)
		session_pace(s, session_receive(s));
	if (s->control_op != op)
		session_fail(s, "the peer spoke out of turn");
	s->control_op = CONTROL_NONE;
	return !s->error;
}

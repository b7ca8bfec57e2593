/* SPDX-License-Identifier: BSD-3-Clause */
/* The run-to-completion loop. Each step does a bounded amount, and leaves the rest for the next. */
#include "core/endpoint.h"

#define POLL_BUDGET_FRAMES 64 /* resends and bulk data */
#define POLL_TIMERS	   64
#define POLL_REVIEWS	   256

/* How soon to try again a driver that would take no more. */
#define STALL_RETRY_NS (5 * US_NS)

uint64_t endpoint_tick(struct sluice_endpoint *ep)
{
	struct engine *engine = &ep->engine;
	const uint64_t now_ns = clock_now_ns(&ep->clock);
	uint64_t gap_ns = now_ns - engine->now_ns;

	if (unlikely(gap_ns > ep->grace_ns))
		gap_ns = min_u64(
			gap_ns, time_after(excess(ep->listening_ns, engine->now_ns), ep->grace_ns));
	engine->polled_ns += gap_ns;
	engine->now_ns = now_ns;
	return now_ns;
}

OUT_OF_LINE static void engine_review(struct sluice_endpoint *ep)
{
	struct list *review = &ep->engine.review;

	for (unsigned int left = POLL_REVIEWS; left > 0 && !list_empty(review); left--) {
		conn_review(list_first(review, struct conn, review));
		ep->peer_visits++;
	}
}

/* Stop waiting for a reply that the owed acks could ride on. */
static void engine_release_acks(struct sluice_endpoint *ep)
{
	struct list *ack_pending = &ep->engine.ack_pending;

	while (!list_empty(ack_pending))
		conn_send_soon(list_first(ack_pending, struct conn, work));
}

static bool engine_has_output(const struct sluice_endpoint *ep)
{
	return !list_empty(&ep->engine.ready) || !list_empty(&ep->engine.bulk_ready) ||
	       link_pending(&ep->link);
}

static inline void engine_transmit(struct sluice_endpoint *ep, struct tx_ctx *turn, bool with_acks)
{
	if (unlikely(!list_empty(&ep->engine.review)))
		engine_review(ep);
	if (with_acks)
		engine_release_acks(ep);
	if (engine_has_output(ep))
		endpoint_transmit(ep, turn);
}

static bool engine_has_given(const struct sluice_endpoint *ep)
{
	return !STAILQ_EMPTY(&ep->given) || ep->partly_given != NULL;
}

static uint64_t engine_next_timer_ns(const struct sluice_endpoint *ep)
{
	const struct engine *engine = &ep->engine;

	return min_u64(min_u64(engine->timers.next_ns, ep->maintain_ns),
		       min_u64(engine->tx_pool.sweep_ns, engine->rx_pool.sweep_ns));
}

OUT_OF_LINE static void engine_expire(struct sluice_endpoint *ep, uint64_t now_ns)
{
	struct engine *engine = &ep->engine;
	struct driver *drv = ep->link.driver;
	struct timer *timer;

	recovery_catch_up(engine);
	for (unsigned int left = POLL_TIMERS;
	     left > 0 && (timer = timers_pop(&engine->timers, now_ns)) != NULL; left--) {
		struct peer *peer = container_of(timer, struct peer, conn.timer);

		conn_expire(&peer->conn, now_ns);
		stats_on_timer(ep, peer);
		ep->peer_visits++;
	}
	if (now_ns >= engine->tx_pool.sweep_ns && !engine->promises_stand)
		credit_pool_sweep(&engine->tx_pool, now_ns, tx_credit_sweep);
	if (now_ns >= engine->rx_pool.sweep_ns)
		credit_pool_sweep(&engine->rx_pool, now_ns, rx_credit_sweep);
	if (now_ns >= ep->maintain_ns)
		ep->maintain_ns = drv->ops->maintain(drv, now_ns);
	stats_publish(ep);
}

/*
 * Read past acks, up to a whole receive ring, to find an event; answer them along the way. If
 * @thorough, read past events too.
 */
static void engine_receive(struct sluice_endpoint *ep, struct tx_ctx *turn, bool thorough)
{
	unsigned int total = 0;

	for (;;) {
		const unsigned int count = endpoint_receive(ep, turn->now_ns);

		total += count;
		if (count == 0 || (!thorough && endpoint_has_events(ep)) ||
		    total >= ep->link.driver->rx_slots)
			return;
		engine_transmit(ep, turn, true);
		turn->now_ns = endpoint_tick(ep);
	}
}

static inline void engine_step(struct sluice_endpoint *ep, struct tx_ctx *turn, bool thorough)
{
	/* First what the caller left behind: SLUICE_MORE, and acks that found no reply. */
	recovery_catch_up(&ep->engine);
	engine_transmit(ep, turn, true);

	/* Receive before the timers run: an ack that is already waiting may cancel one. */
	engine_receive(ep, turn, thorough);
	if (unlikely(turn->now_ns >= engine_next_timer_ns(ep)))
		engine_expire(ep, turn->now_ns);
	engine_transmit(ep, turn, !endpoint_has_events(ep));

	if (unlikely(!list_empty(&ep->engine.unused)))
		endpoint_reap_peers(ep);
}

OUT_OF_LINE FLATTEN int endpoint_poll(struct sluice_endpoint *ep, struct sluice_event *events,
				      size_t max)
{
	struct tx_ctx turn = { .now_ns = endpoint_tick(ep), .budget = POLL_BUDGET_FRAMES };

	atomic_store_explicit(&ep->sleeper.armed, false, memory_order_relaxed);
	ep->declining = max == 0;
	ep->counters->asleep = false;
	ep->counters->stats.polls++;

	if (engine_has_given(ep))
		events_retire(ep);
	engine_step(ep, &turn, false);
	return endpoint_has_events(ep) ? (int)events_collect(ep, events, min_u64(max, INT32_MAX))
				       : 0;
}

OUT_OF_LINE static int poll_guarded(struct sluice_endpoint *ep, struct sluice_event *events,
				    size_t max)
{
	GUARD(ep);
	return endpoint_poll(ep, events, max);
}

int sluice_poll(struct sluice_endpoint *ep, struct sluice_event *events, size_t max)
{
	if (unlikely(ep == NULL || (events == NULL && max > 0)))
		return -EINVAL;
	return unlikely(ep->progress.on) ? poll_guarded(ep, events, max)
					 : endpoint_poll(ep, events, max);
}

/* A step that keeps every promise made since the last poll. */
static void engine_step_aside(struct sluice_endpoint *ep, bool thorough)
{
	struct engine *engine = &ep->engine;

	engine->promises_stand = true;
	engine_step(ep,
		    &(struct tx_ctx){ .now_ns = endpoint_tick(ep), .budget = POLL_BUDGET_FRAMES },
		    thorough);
	engine->promises_stand = false;

	/* Each is looked at again in every step, until the owner's poll can finish with it. */
	while (!list_empty(&engine->deferred))
		list_move_last(&engine->review, engine->deferred.next);
}

void endpoint_progress(struct sluice_endpoint *ep)
{
	engine_step_aside(ep, false);
}

void endpoint_catch_up(struct sluice_endpoint *ep)
{
	ep->counters->stats.polls++;
	engine_step_aside(ep, true);
}

OUT_OF_LINE void endpoint_flush(struct sluice_endpoint *ep)
{
	if (!list_empty(&ep->engine.ready) || link_pending(&ep->link))
		endpoint_transmit(ep, &(struct tx_ctx){ .now_ns = clock_now_ns(&ep->clock) });
}

int sluice_flush(struct sluice_endpoint *ep)
{
	GUARD(ep);
	if (unlikely(ep == NULL))
		return -EINVAL;
	endpoint_flush(ep);
	return 0;
}

uint64_t endpoint_deadline(struct sluice_endpoint *ep)
{
	const struct engine *engine = &ep->engine;

	uint64_t deadline_ns = engine_next_timer_ns(ep);

	if ((endpoint_has_events(ep) && !ep->declining) || engine_has_given(ep) ||
	    !list_empty(&engine->review) || !list_empty(&engine->ack_pending) ||
	    !list_empty(&engine->unused) || engine->unread_ack.conn != NULL ||
	    ep->link.loop_count > 0)
		return 0;
	if (engine_has_output(ep) && !ep->link.stalled)
		return 0;
	if (engine_has_output(ep))
		deadline_ns = min_u64(deadline_ns, engine->now_ns + STALL_RETRY_NS);

	/* What passed since the last poll was not spent waiting. */
	endpoint_tick(ep);
	ep->listening_ns = deadline_ns;
	return deadline_ns;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The run-to-completion loop: receive, run timers, transmit. What one step leaves over waits for
 * the next. Timers, reviews, resends and bulk data have the bounds below; new parcels have only
 * credit and the congestion window.
 */
#include "core/service/service.h"

#define POLL_BURSTS  2 /* of resends and bulk data, for which connections take turns */
#define POLL_HELD    64
#define POLL_TIMERS  64
#define POLL_REVIEWS 256

/* The most that a reader takes in without an ack, while each burst is full. */
#define BEHIND_PACKETS 128

/* While a packet is read, the state for the one so many further on is fetched. */
#define PREFETCH_PACKETS 2

/* How soon to try again a driver that would take no more. */
#define STALL_RETRY_NS (5 * US_NS)

static_assert(ECN_NONE == WIRE_ECN_NONE && ECN_CONGESTED == WIRE_ECN_CONGESTED, "the layers agree");
static_assert(DRIVER_BURST <= RX_BURST_PACKETS, "the reader takes a whole burst");

enum step_kind {
	STEP_POLL,     /* the only one that may take back a promise of credit */
	STEP_PROGRESS, /* the progress thread's */
	STEP_PROBE,    /* reads all that has arrived, whatever events wait */
};

uint64_t endpoint_tick(struct sluice_endpoint *ep)
{
	struct scheduler *scheduler = &ep->engine.scheduler;
	const uint64_t now_ns = clock_now_ns(&ep->clock);
	uint64_t gap_ns = now_ns - scheduler->now_ns;

	if (unlikely(gap_ns > ep->grace_ns))
		gap_ns = min_u64(gap_ns, time_after(excess(ep->listening_ns, scheduler->now_ns),
						    ep->grace_ns));
	scheduler->polled_ns += gap_ns;
	scheduler->now_ns = now_ns;
	return now_ns;
}

bool endpoint_has_events(const struct sluice_endpoint *ep)
{
	return !STAILQ_EMPTY(&ep->engine.scheduler.events) ||
	       (atomic_load_explicit(&ep->attention, memory_order_relaxed) & ATTENTION_DUE);
}

/* ---- Transmitting ---- */

typedef bool planner_fn(struct conn *conn, struct tx_burst *burst, struct tx_ctx *ctx);

/* Write @burst, which starts at @data, around data that the device reads from @source on. */
OUT_OF_LINE FLATTEN static void transmit_gathered(struct peer *peer, struct tx_burst *burst,
						  uint8_t *data, const uint8_t *source)
{
	struct gap gap = { .len_bytes = (uint16_t)burst->piece.len_bytes };

	do {
		gap.offset = (uint16_t)conn_write_around(&peer->conn, burst, source, data);
		link_gather(peer->link, gap, source);
		link_queue(peer->link, &peer->route, burst->len_bytes, false);
		source += gap.len_bytes;
	} while (burst->count < burst->max_count &&
		 (data = link_buffer(peer->link, &peer->route, false)) != NULL);
}

/* Plan, write and book one burst of @peer, which starts at @data. False if @plan finds none. */
static inline bool transmit_burst(struct peer *peer, struct tx_ctx *ctx, uint8_t *data,
				  bool in_place, planner_fn *plan)
{
	struct link *link = peer->link;
	struct tx_burst burst;

	if (!plan(&peer->conn, &burst, ctx))
		return false;

	const uint8_t *source =
		!in_place && link_gathers(link) ? conn_gather_source(&peer->conn, &burst) : NULL;

	if (source != NULL) {
		transmit_gathered(peer, &burst, data, source);
	} else {
		do
			link_queue(link, &peer->route, conn_write(&peer->conn, &burst, NULL, data),
				   in_place);
		while (burst.count < burst.max_count &&
		       (data = link_buffer(link, &peer->route, in_place)) != NULL);
	}
	conn_on_sent(&peer->conn, &burst, ctx);
	ctx->has_sent = true;
	return true;
}

OUT_OF_LINE FLATTEN static bool transmit_any(struct peer *peer, struct tx_ctx *ctx, uint8_t *data,
					     bool in_place)
{
	return in_place ? transmit_burst(peer, ctx, data, true, conn_plan)
			: transmit_burst(peer, ctx, data, false, conn_plan);
}

/* All the bursts of @peer for this turn. False if its link could not take them. */
static inline bool transmit_bursts(struct peer *peer, struct tx_ctx *ctx, bool in_place)
{
	struct conn *conn = &peer->conn;

	ctx->over_budget = false;
	ctx->held = false;
	for (uint8_t *data; (data = link_buffer(peer->link, &peer->route, in_place)) != NULL;) {
		if (transmit_burst(peer, ctx, data, in_place, conn_plan_parcel)) {
			if (conn->stream.sendq.unsent == NULL)
				return true;
		} else if ((!in_place && transmit_burst(peer, ctx, data, false, conn_plan_ack)) ||
			   !transmit_any(peer, ctx, data, in_place) || !conn_has_output(conn)) {
			return true;
		}
	}
	return false;
}

/* Each packet leaves once it is written, so the receiver copies one while we copy the next. */
OUT_OF_LINE FLATTEN static bool transmit_in_place(struct peer *peer, struct tx_ctx *ctx)
{
	const bool has_room = transmit_bursts(peer, ctx, true);

	link_notify(peer->link);
	return has_room;
}

OUT_OF_LINE FLATTEN static bool transmit_turn(struct peer *peer, struct tx_ctx *ctx)
{
	peer_update_route(peer, false);
	return (link_can_claim(peer->link) &&
		peer_prefers_in_place(peer, conn_next_bytes(&peer->conn)) &&
		transmit_in_place(peer, ctx)) ||
	       transmit_bursts(peer, ctx, false);
}

/* Put @task in line for whatever kept its data back in the turn of @ctx. */
static void transmit_later(struct scheduler *scheduler, struct task *task, const struct tx_ctx *ctx)
{
	if (unlikely(ctx->over_budget | ctx->held) && !list_linked(&task->bulk))
		priority_queue_up(task_peer(task),
				  ctx->held ? &scheduler->held : &scheduler->bulk_ready,
				  &task->bulk);
}

/* False if its link is full. It then queues up again, so that nobody keeps a link to itself. */
static bool transmit_task(struct sluice_endpoint *ep, struct task *task, struct tx_ctx *ctx)
{
	struct peer *peer = task_peer(task);

	ep->peer_visits++;
	if (unlikely(!transmit_turn(peer, ctx))) {
		priority_queue_up(peer, &peer->link->waiters, &task->work);
		if (peer->link->twin != NULL)
			task_wake_by(task, ctx->now_ns + JAM_NS);
		return false;
	}
	task_end_turn(task);
	transmit_later(&ep->engine.scheduler, task, ctx);
	return true;
}

/* Returns the count of packets sent. Each turn spends budget, empties its task, or ends it all. */
OUT_OF_LINE static uint32_t transmit_bulk(struct sluice_endpoint *ep, struct tx_ctx *ctx)
{
	struct list *bulk_ready = &ep->engine.scheduler.bulk_ready;
	uint32_t count = 0;

	for (bool room = true; room && ctx->budget > 0 && !list_empty(bulk_ready);) {
		struct task *task = list_first(bulk_ready, struct task, bulk);
		struct peer *peer = task_peer(task);

		ctx->budget = min_u32(ctx->budget, link_bulk_budget(peer->link, peer,
								    &peer->conn.path, ctx->now_ns));

		const uint32_t budget = min_u32(ctx->budget, peer->link->burst_count);
		struct tx_ctx turn = { .now_ns = ctx->now_ns, .budget = budget, .bulk = true };

		ep->peer_visits++;
		room = list_empty(&peer->link->waiters) && transmit_turn(peer, &turn);
		ctx->budget -= budget - turn.budget;
		count += budget - turn.budget;
		/* A turn that found the only link full does not count. */
		if (!room && !turn.has_sent && ep->link.next == NULL)
			break;
		list_leave(&task->bulk);
		if (room)
			transmit_later(&ep->engine.scheduler, task, &turn);
		else
			priority_queue_up(peer, bulk_ready, &task->bulk);
	}
	ctx->has_sent |= count > 0;
	return count;
}

static bool endpoint_can_release(const struct sluice_endpoint *ep)
{
	return unlikely(!list_empty(&ep->engine.scheduler.held)) &&
	       !sent_pool_is_full(&ep->engine.sent);
}

/* Those whom the endpoint's window holds send a packet each in turn, and so never a burst. */
OUT_OF_LINE static void transmit_held(struct sluice_endpoint *ep, struct tx_ctx *ctx)
{
	struct list *held = &ep->engine.scheduler.held;

	for (unsigned int left = POLL_HELD; left > 0 && endpoint_can_release(ep); left--) {
		struct task *task = list_first(held, struct task, bulk);
		struct peer *peer = task_peer(task);
		struct tx_ctx turn = {
			.now_ns = ctx->now_ns, .budget = 1, .bulk = true, .window_turn = true
		};

		ep->peer_visits++;
		if (!list_empty(&peer->link->waiters) || !transmit_turn(peer, &turn)) {
			if (peer->link->twin == NULL)
				return;
			/* It waits for its link instead, and lets those on the other pass. */
			list_leave(&task->bulk);
			task_send_soon(task);
			continue;
		}
		ctx->has_sent |= turn.has_sent;
		list_leave(&task->bulk);
		transmit_later(&ep->engine.scheduler, task, &turn);
	}
}

/* Whether any data waits for a poll to send it. */
static bool endpoint_has_turns(const struct sluice_endpoint *ep)
{
	return !list_empty(&ep->engine.scheduler.bulk_ready) || endpoint_can_release(ep);
}

/* Give a turn to those who wait for a link, then to the ready, and then to those with bulk work. */
OUT_OF_LINE FLATTEN static void endpoint_transmit(struct sluice_endpoint *ep, struct tx_ctx *ctx)
{
	struct scheduler *scheduler = &ep->engine.scheduler;

	EACH_LINK(link, ep) {
		while (unlikely(!list_empty(&link->waiters)) &&
		       transmit_task(ep, list_first(&link->waiters, struct task, work), ctx))
			;
	}
	while (!list_empty(&scheduler->ready)) {
		struct task *task = list_first(&scheduler->ready, struct task, work);
		struct list *waiters = &task_peer(task)->link->waiters;

		if (task->work.next != &scheduler->ready) {
			const struct peer *next =
				task_peer(container_of(task->work.next, struct task, work));

			peer_prefetch(next);
			__builtin_prefetch(next->conn.stream.traffic);
		}
		if (likely(list_empty(waiters)))
			transmit_task(ep, task, ctx);
		else
			priority_queue_up(task_peer(task), waiters, &task->work);
	}

	if (endpoint_can_release(ep))
		transmit_held(ep, ctx);

	const uint32_t bulk_count =
		likely(list_empty(&scheduler->bulk_ready)) ? 0 : transmit_bulk(ep, ctx);

	if (ctx->has_sent)
		ep->active_ns = ctx->now_ns;
	ep->links_busy = false;
	EACH_LINK(link, ep) {
		link_flush(link);
		if (!link->params.memory_link && link->has_sent)
			link_time_transmit(link, ctx->now_ns, bulk_count);
		ep->links_busy |= link_has_output(link);
	}
}

bool endpoint_has_output(struct sluice_endpoint *ep)
{
	return ep->links_busy || !list_empty(&ep->engine.scheduler.ready);
}

OUT_OF_LINE FLATTEN void endpoint_flush(struct sluice_endpoint *ep)
{
	if (endpoint_has_output(ep))
		endpoint_transmit(ep, &(struct tx_ctx){ .now_ns = clock_now_ns(&ep->clock) });
}

OUT_OF_LINE static void step_review(struct sluice_endpoint *ep, bool may_revoke)
{
	struct list *review = &ep->engine.scheduler.review;

	for (unsigned int left = POLL_REVIEWS; left > 0 && !list_empty(review); left--) {
		struct task *task = list_first(review, struct task, review);
		struct peer *peer = task_peer(task);
		bool puts_off = conn_review(&peer->conn, may_revoke);

		if (unlikely(peer->has_services))
			puts_off |= services_review(ep, peer, may_revoke);
		if (puts_off)
			list_join(&ep->put_off, &task->review);
		ep->peer_visits++;
	}
}

/* Owed acks go too, unless it @keeps_acks for a reply or for more packets. */
static inline void step_transmit(struct sluice_endpoint *ep, struct tx_ctx *ctx,
				 enum step_kind kind, bool keeps_acks)
{
	struct scheduler *scheduler = &ep->engine.scheduler;

	if (unlikely(!list_empty(&scheduler->review)))
		step_review(ep, kind == STEP_POLL);
	if (!list_empty(&scheduler->ack_pending) && !keeps_acks)
		scheduler_release_acks(scheduler);
	if (endpoint_has_output(ep) || endpoint_has_turns(ep))
		endpoint_transmit(ep, ctx);
}

/* ---- Receiving ---- */

OUT_OF_LINE static void receive_verdict(struct sluice_endpoint *ep, struct peer *peer,
					enum verdict verdict)
{
	struct sluice_stats *stats = &ep->counters->stats;

	stats->drop_duplicate += verdict == VERDICT_DUPLICATE;
	stats->drop_scattered += verdict == VERDICT_SCATTERED;
	stats->drop_malformed += verdict == VERDICT_MALFORMED;
	stats->drop_violation += verdict == VERDICT_VIOLATION;
	stats->drop_unknown_peer += verdict == VERDICT_ENDED;
	if (verdict == VERDICT_CLOSED || verdict == VERDICT_ENDED)
		endpoint_confirm_close(ep, peer);
}

/* @packet is a route probe, which came in one of the datagrams from @dgram on. */
OUT_OF_LINE static void receive_probe(struct sluice_endpoint *ep, struct peer *peer,
				      struct link *link, const struct datagram *dgram,
				      const struct received *packet)
{
	while (dgram->data != packet->data)
		dgram++;

	const struct tuple tuple = link_tuple(link, dgram);

	routing_on_probe(ep, peer, ep->engine.probe, &tuple);
}

static uint64_t datagram_cid(const struct datagram *dgram)
{
	return likely(dgram->len_bytes >= WIRE_HEADER_BYTES) ? load64(dgram->data) : 0;
}

/* Let the path of @peer open @dgram. The packet has no length if it is damaged or forged. */
static struct received receive_open(struct sluice_endpoint *ep, struct peer *peer,
				    const struct link *link, const struct datagram *dgram,
				    bool timed)
{
	const size_t len = path_open(&peer->conn.path, dgram->data, dgram->len_bytes);

	if (unlikely(len == 0)) {
		ep->counters->stats.drop_forged += peer->conn.path.cipher != NULL;
		ep->counters->stats.drop_checksum += peer->conn.path.cipher == NULL;
	}
	return (struct received){ dgram->data, (uint16_t)len, dgram->ecn,
				  timed ? dgram->waited_ns : link->rx_wait_ns };
}

/* Hand @peer its @count @packets, which came in the datagrams from @dgrams on. */
OUT_OF_LINE FLATTEN static void receive_packets(struct sluice_endpoint *ep, struct peer *peer,
						struct link *link, const struct datagram *dgrams,
						const struct received *packets, uint32_t count)
{
	struct rx_burst burst;

	for (; count > 0; packets += burst.count, count -= burst.count) {
		burst = (struct rx_burst){ .packets = packets, .max_count = count };

		const enum verdict verdict = conn_receive(&peer->conn, &burst);

		if (likely(verdict == VERDICT_TAKEN))
			continue;
		if (verdict == VERDICT_PROBE)
			receive_probe(ep, peer, link, dgrams, packets);
		else
			receive_verdict(ep, peer, verdict);
	}
}

/* Take in the datagrams from @first on that are for @peer, and return the one after them. */
OUT_OF_LINE FLATTEN static const struct datagram *receive_row(struct sluice_endpoint *ep,
							      struct peer *peer, struct link *link,
							      const struct datagram *first,
							      const struct datagram *end)
{
	const uint64_t cid = peer->conn.path.cid_in;
	const bool timed = link->driver->times_arrivals;
	const struct datagram *dgram = first;
	struct received packets[DRIVER_BURST];
	struct received *next = packets;

	do {
		const struct received packet = receive_open(ep, peer, link, dgram, timed);

		if (likely(packet.len_bytes != 0))
			*next++ = packet;
	} while (++dgram != end && datagram_cid(dgram) == cid);
	receive_packets(ep, peer, link, first, packets, (uint32_t)(next - packets));
	return dgram;
}

/* Take in a datagram that has no such followers. */
static void receive_lone(struct sluice_endpoint *ep, struct peer *peer, struct link *link,
			 const struct datagram *dgram, bool is_last)
{
	const struct received packet =
		receive_open(ep, peer, link, dgram, link->driver->times_arrivals);
	enum verdict verdict = VERDICT_TAKEN;

	if (unlikely(!conn_receive_predicted(&peer->conn, packet, is_last, &verdict))) {
		const struct received copy = packet;

		receive_packets(ep, peer, link, dgram, &copy, packet.len_bytes != 0);
	} else if (unlikely(verdict != VERDICT_TAKEN)) {
		receive_verdict(ep, peer, verdict);
	}
}

static void receive_prefetch(const struct sluice_endpoint *ep, const struct datagram *dgram)
{
	const uint32_t index = (uint32_t)datagram_cid(dgram) & ep->peers.index_mask;

	if (likely(index < ep->peers.used_count)) {
		peer_prefetch(&ep->peers.slots[index]);
		__builtin_prefetch(&ep->counters->slots[index].traffic);
	}
}

/* Find each datagram's connection, and hand it those that came in a row. */
OUT_OF_LINE FLATTEN static void receive_burst(struct sluice_endpoint *ep, struct link *link,
					      const struct datagram *dgram,
					      const struct datagram *end)
{
	while (dgram != end) {
		const uint64_t cid = datagram_cid(dgram);
		struct peer *peer = peers_by_cid_in(&ep->peers, cid);

		if (unlikely(peer == NULL || !peer_is_on(peer, link))) {
			endpoint_on_unknown_cid(ep, link, dgram++);
		} else if (dgram + 1 != end && datagram_cid(dgram + 1) == cid) {
			dgram = receive_row(ep, peer, link, dgram, end);
		} else {
			if (end - dgram > PREFETCH_PACKETS)
				receive_prefetch(ep, dgram + PREFETCH_PACKETS);
			receive_lone(ep, peer, link, dgram, dgram + 1 == end);
			dgram++;
		}
	}
}

/*
 * Take in one burst, and return its size. Its time is read after the driver has handed it over, or
 * an ack that came while we were busy or stalled would seem to have come sooner. On a link made of
 * memory no window follows the delay, so that reading is saved unless this step has transmitted.
 */
static unsigned int receive_link(struct sluice_endpoint *ep, struct link *link, struct tx_ctx *ctx)
{
	struct datagram dgrams[DRIVER_BURST];
	const unsigned int count = link_receive(link, dgrams);
	const uint64_t before_ns = ctx->now_ns;

	if (count > 0 && (!link->params.memory_link || ctx->has_sent))
		ctx->now_ns = endpoint_tick(ep);
	if (!link->params.memory_link) {
		link_time_receive(link, count, before_ns, ctx->now_ns, ep->listening_ns);
		if (count == 0 && ep->shm_link != NULL)
			link_rest(link, ep->shm_link->heard_ns);
	}
	if (count > 0) {
		ep->active_ns = link->heard_ns = ctx->now_ns;
		receive_burst(ep, link, dgrams, dgrams + count);
	}
	return count;
}

/* Read past acks, up to a whole receive ring, to find an event. Answer them along the way. */
static void step_receive(struct sluice_endpoint *ep, struct tx_ctx *ctx, enum step_kind kind)
{
	for (unsigned int total = 0, acked = 0;;) {
		unsigned int count = 0;

		EACH_LINK(link, ep) {
			if (likely(ctx->now_ns >= link->rest_ns))
				count = max_u32(count, receive_link(ep, link, ctx));
		}
		ep->listening_ns = 0;
		total += count;
		if (count == 0 || (kind != STEP_PROBE && endpoint_has_events(ep)) ||
		    total >= ep->link.params.rx_slots)
			return;

		/* A reader that is behind saves the acks of a few bursts, each a system call. */
		const bool is_behind =
			count == DRIVER_BURST && ep->link.driver->polls_kernel &&
			total - acked < min_u32(BEHIND_PACKETS, ep->link.params.rx_slots / 4);

		acked = is_behind ? acked : total;
		step_transmit(ep, ctx, kind, is_behind);
		ctx->now_ns = endpoint_tick(ep);
	}
}

/* A refusal may have overtaken what its peer sent last, so read up to a whole receive ring. */
COLD OUT_OF_LINE static void receive_rest(struct sluice_endpoint *ep, struct tx_ctx *ctx)
{
	EACH_LINK(link, ep) {
		for (unsigned int total = 0, count = 1; count > 0 && total < link->driver->rx_slots;
		     total += count)
			count = receive_link(ep, link, ctx);
	}
	conn_catch_up(&ep->engine);
}

/* ---- Timers ---- */

static uint64_t endpoint_next_timer_ns(const struct sluice_endpoint *ep)
{
	const struct engine *engine = &ep->engine;

	return min_u64(min_u64(engine->scheduler.timers.first_ns, ep->maintain_ns),
		       min_u64(engine->streams.tx_pool.sweep_ns, engine->streams.rx_pool.sweep_ns));
}

/* Those who need it seldom share one timer, so that a poll has only that one to look at. */
static void endpoint_maintain(struct sluice_endpoint *ep, bool may_revoke)
{
	uint64_t due_ns = min_u64(links_maintain(ep), names_maintain(ep));

	due_ns = min_u64(due_ns, min_u64(services_maintain(ep), patience_maintain(ep)));
	if (ep->sealing != NULL)
		due_ns = min_u64(due_ns, sealing_maintain(ep));
	ep->maintain_ns = min_u64(due_ns, memory_maintain(ep, may_revoke));
}

/* A tick does little, so a peer that has more to watch than its acks has its timer fire too. */
OUT_OF_LINE FLATTEN static void step_ticks(struct sluice_endpoint *ep)
{
	struct scheduler *scheduler = &ep->engine.scheduler;
	struct task *task;

	conn_catch_up(&ep->engine);
	for (unsigned int left = POLL_TIMERS;
	     left > 0 && (task = scheduler_pop_tick(scheduler)) != NULL; left--) {
		struct peer *peer = task_peer(task);

		conn_on_tick(&peer->conn);
		if (unlikely(conn_has_watch(&peer->conn) || peer->fails_fast))
			task_wake_by(task, scheduler->now_ns);
		ep->peer_visits++;
	}
}

OUT_OF_LINE static void step_expire(struct sluice_endpoint *ep, struct tx_ctx *ctx, bool may_revoke)
{
	struct streams *streams = &ep->engine.streams;
	const uint64_t now_ns = ep->engine.scheduler.now_ns;
	struct task *task;

	conn_catch_up(&ep->engine);
	for (unsigned int left = POLL_TIMERS;
	     left > 0 && (task = scheduler_pop_timer(&ep->engine.scheduler)) != NULL; left--) {
		struct peer *peer = task_peer(task);

		conn_expire(&peer->conn);

		const enum doubt doubt = conn_take_doubt(&peer->conn);

		if (unlikely(peer->conn.state == CONN_CONNECTING))
			dial_on_timer(ep, peer);
		else if (unlikely(doubt != DOUBT_NONE || peer->has_routing ||
				  peer->link->twin != NULL))
			routing_on_timer(ep, peer, doubt);
		if (unlikely(peer->is_refused))
			receive_rest(ep, ctx);
		if (unlikely(peer->is_refused || peer->fails_fast))
			refusals_on_timer(ep, peer);
		if (unlikely(ep->is_patient))
			patience_on_timer(ep, peer);
		stats_on_timer(ep, peer);
		ep->peer_visits++;
	}
	if (now_ns >= streams->tx_pool.sweep_ns && may_revoke)
		credit_pool_sweep(&streams->tx_pool, now_ns, tx_credit_sweep);
	if (now_ns >= streams->rx_pool.sweep_ns)
		credit_pool_sweep(&streams->rx_pool, now_ns, rx_credit_sweep);
	if (now_ns >= ep->maintain_ns)
		endpoint_maintain(ep, may_revoke);
	stats_publish(ep);
}

/* ---- The step, and who takes it ---- */

static struct tx_ctx step_begin(struct sluice_endpoint *ep)
{
	return (struct tx_ctx){ .now_ns = endpoint_tick(ep),
				.budget = POLL_BURSTS * ep->link.burst_count };
}

static inline void endpoint_step(struct sluice_endpoint *ep, struct tx_ctx *ctx,
				 enum step_kind kind)
{
	/* First what the caller left behind: SLUICE_MORE, and acks that found no reply. */
	conn_catch_up(&ep->engine);
	step_transmit(ep, ctx, kind, false);

	/* Receive before the timers run: an ack that is already waiting may cancel one. */
	step_receive(ep, ctx, kind);
	if (unlikely(ctx->now_ns >= ep->engine.scheduler.wheel.first_ns))
		step_ticks(ep);
	if (unlikely(ctx->now_ns >= endpoint_next_timer_ns(ep)))
		step_expire(ep, ctx, kind == STEP_POLL);
	step_transmit(ep, ctx, kind, endpoint_has_events(ep));

	if (unlikely(!list_empty(&ep->engine.scheduler.unused)))
		endpoint_reap_peers(ep);
}

static bool endpoint_has_given(const struct sluice_endpoint *ep)
{
	return !STAILQ_EMPTY(&ep->given) || ep->partly_given != NULL;
}

OUT_OF_LINE FLATTEN int endpoint_poll(struct sluice_endpoint *ep, struct sluice_event *events,
				      size_t max)
{
	struct tx_ctx ctx = step_begin(ep);
	struct counters *counters = ep->counters;

	atomic_store_explicit(&ep->sleeper.armed, false, memory_order_relaxed);
	ep->declining = max == 0;
	counters->asleep = false;
	counters->stats.polls++;

	if (endpoint_has_given(ep))
		events_retire(ep);
	endpoint_step(ep, &ctx, STEP_POLL);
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

void endpoint_step_aside(struct sluice_endpoint *ep, bool thorough)
{
	struct tx_ctx ctx = step_begin(ep);

	list_init(&ep->put_off);
	EACH_LINK(link, ep)
		link->rest_ns = 0;
	endpoint_step(ep, &ctx, thorough ? STEP_PROBE : STEP_PROGRESS);
	/* Each is looked at again in every step, until the owner's poll can finish with it. */
	while (!list_empty(&ep->put_off))
		list_move_last(&ep->engine.scheduler.review, ep->put_off.next);
}

void endpoint_progress(struct sluice_endpoint *ep)
{
	endpoint_step_aside(ep, false);
}

int sluice_flush(struct sluice_endpoint *ep)
{
	GUARD(ep);
	if (unlikely(ep == NULL))
		return -EINVAL;
	endpoint_flush(ep);
	return 0;
}

/* Whether some link is full, and none that has room has output. */
static bool endpoint_waits_for_driver(struct sluice_endpoint *ep)
{
	bool stalled = false;

	EACH_LINK(link, ep) {
		if (link_has_output(link) && (!link->stalled || link_is_loopback(ep, link)))
			return false;
		stalled |= link->stalled;
	}
	return stalled;
}

uint64_t endpoint_deadline(struct sluice_endpoint *ep)
{
	const struct scheduler *scheduler = &ep->engine.scheduler;
	uint64_t deadline_ns = min_u64(endpoint_next_timer_ns(ep), scheduler_next_ns(scheduler));

	if ((endpoint_has_events(ep) && !ep->declining) || endpoint_has_given(ep) ||
	    !list_empty(&scheduler->review) || !list_empty(&scheduler->ack_pending) ||
	    !list_empty(&scheduler->unused) || ep->engine.unread_ack.conn != NULL)
		return 0;
	if (loopback_has_input(&ep->loopback->driver) || (ep->attention & ATTENTION_POSTS))
		return 0;
	if (endpoint_has_output(ep) || endpoint_has_turns(ep)) {
		if (!endpoint_waits_for_driver(ep))
			return 0;
		deadline_ns = min_u64(deadline_ns, scheduler->now_ns + STALL_RETRY_NS);
	}

	/* What passed since the last poll was not spent waiting. */
	endpoint_tick(ep);
	ep->listening_ns = deadline_ns;
	return deadline_ns;
}

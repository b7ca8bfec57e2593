/* SPDX-License-Identifier: BSD-3-Clause */
/* The end of a run: with the faults gone, everything that was promised must now come about. */
#include "tests/sim/random/model.h"

#define PATIENCE_NS (4 * LONG_TIMEOUT_NS)

typedef void side_fn(struct side *side);

/* @fn may let time pass, and so end sides or add them. */
static void each_live_side(struct model *m, side_fn *fn)
{
	for (unsigned int i = 0; i < m->side_count; i++)
		if (!m->sides[i].ended)
			fn(&m->sides[i]);
}

/* Credit that is sure to come: within the floor, and within any cap. */
static struct sluice_cost assured_credit(const struct side *side)
{
	struct sluice_cost cost = side->node->limits.floor;

	cost.sends = 1;
	return cost;
}

/* What @side still waits for, or null. */
typedef const char *wait_fn(struct side *side);

/* Once a receiver's eager space is spent, the sender keeps the data of all but a begun message. */
static bool may_overflow(const struct side *side)
{
	return side->node->options.max_unmatched < AMPLE_UNMATCHED ||
	       side->node->options.unmatched_bytes < AMPLE_UNMATCHED_BYTES ||
	       side->other->options.max_unmatched < AMPLE_UNMATCHED ||
	       (side->other->options.unmatched_bytes < AMPLE_UNMATCHED_BYTES &&
		side->node->options.eager_bytes > side->node->limits.max_eager_bytes);
}

/* Tagged messages that nobody receives hold up nothing else, unless that limit is named. */
static const char *wait_past_unmatched(struct side *side)
{
	struct sluice_credits credits;

	if (!side->ended && side->matched_due > 0)
		return "a matched message";
	if (side->ended || (side->unconsumed == 0 && side->completions_due == side->waiting_due))
		return NULL;
	if (may_overflow(side) &&
	    (!side_query(side, &credits) || credits.limit == SLUICE_LIMIT_UNMATCHED))
		return NULL;
	return "what needs no receive";
}

static const char *wait_for_all(struct side *side)
{
	if (side->ended)
		return NULL;
	if (side->going)
		return "its last event";
	if (!side->greeted)
		return "its first event";
	if (side->unconsumed > 0)
		return "delivery";
	if (side->completions_due > 0)
		return "completions";
	if (side_awaits_outcome(side))
		return "the outcome of a call";
	if (side_awaits_feed(side))
		return "a feed";
	if (side->notify_due)
		return "a credit event";
	return NULL;
}

static void run_while(struct model *m, wait_fn *wait)
{
	const uint64_t limit_ns = sim_now(m->sim) + PATIENCE_NS;

	for (unsigned int i = 0; i < m->side_count; i++) {
		struct side *side = &m->sides[i];

		while (wait(side))
			SIDE_CHECK(side, sim_step(m->sim, limit_ns), "still waits for %s",
				   wait(side));
	}
}

static void run_until_quiet(struct model *m)
{
	run_while(m, wait_for_all);
}

static void lengthen_timeout(struct side *side)
{
	sluice_peer_set_timeout(side->node->ep, side->handle, LONG_TIMEOUT_NS);
}

/* Every other handle with SLUICE_RECONNECT must now come back. */
static void stop_dialling_the_full(struct side *side)
{
	if (side->redials && node_may_fill(side->other))
		side_disconnect(side, PICK(side->node->model, 0, SLUICE_ABORT));
}

static void heal(struct model *m)
{
	m->healed_ns = sim_now(m->sim);
	m->reply_chance = 0;
	m->echo_chance = 0;
	sim_heal(m->sim);
	sealing_heal(m);
	for (struct node *node = m->nodes; node < m->nodes + m->node_count; node++) {
		sim_set_mode(m->sim, node->host, SIM_AUTO);
		while (node->held_count > 0)
			move_release(node);
		while (node->reservation_count > 0)
			(one_in(m, 2) ? move_commit : move_abandon)(node);
		move_reply(node);
	}
	each_live_side(m, stop_dialling_the_full);
	each_live_side(m, lengthen_timeout);
}

/* Start or stop receiving everything. The receives from before make way. */
static void set_sweeping(struct model *m, bool sweeping)
{
	m->sweeping = sweeping;
	for (struct node *node = m->nodes; node < m->nodes + m->node_count; node++) {
		node_cancel_receives(node);
		sim_poll(m->sim, node->host);
	}
}

/* Nothing but polling and retrying gets any legal message through. */
static void send_by_retrying(struct side *side, size_t len)
{
	struct sim *s = side->node->model->sim;
	const uint64_t limit_ns = sim_now(s) + PATIENCE_NS;

	while (!side->ended && !side_send(side, len, 0) && !side->going)
		SIDE_CHECK(side, sim_step(s, limit_ns), "never got credit for %zu bytes", len);
}

/* A send shows up a peer whose other end has gone. */
static void send_small(struct side *side)
{
	lengthen_timeout(side);
	send_by_retrying(side, 1);
}

static void send_largest(struct side *side)
{
	struct model *m = side->node->model;
	const struct sluice_limits *limits = &side->node->limits;
	const size_t most = side->other->options.max_message_bytes;
	const size_t len = PICK(m, limits->max_inject_bytes, limits->max_eager_bytes + 1, most);

	send_by_retrying(side, MIN(len, most));
}

static void ask_for_floor(struct side *side)
{
	side_notify(side, assured_credit(side));
}

static bool within_cap(struct sluice_cost cost, struct sluice_cost cap)
{
	return (cap.sends == 0 || cost.sends <= cap.sends) &&
	       (cap.bytes == 0 || cost.bytes <= cap.bytes);
}

static bool has_event_there(const struct message *message)
{
	if (message_is_withdrawn(message) || message->refused)
		return false;
	/* A caller that waited to the end would have taken any reply. */
	if (message->op == SLUICE_OP_REPLY)
		return message->request->status == -ECONNABORTED &&
		       message->request->side->sink == message->side;
	if (message->optional)
		return false;
	/* Its target cannot tell whether what it was to send again had arrived. */
	if (message->op == SLUICE_OP_GET && message->region && !message->region->memory)
		return false;
	return !is_access(message->op) || message->notifies;
}

static void check_ledger(struct side *side)
{
	const struct side *sink = side->sink;
	struct sluice_peer_stats here = { 0 };
	struct sluice_peer_stats there = { 0 };
	struct sluice_credits credits;
	struct message *message;
	uint64_t delivered = side->transferred;
	uint64_t in_doubt = 0;

	SIDE_CHECK(side, sink && !sink->ended, "outlived its other end");
	EXPECT(side->node, sluice_peer_stats(side->node->ep, side->handle, &here), 0);
	EXPECT(sink->node, sluice_peer_stats(sink->node->ep, sink->handle, &there), 0);
	EXPECT(side->node, sluice_credits(side->node->ep, side->handle, &credits), 0);

	const struct sluice_cost credit = { credits.sends, credits.bytes };

	SIDE_CHECK(side, there.unconsumed.sends == 0 && there.unconsumed.bytes == 0,
		   "is idle, with %u/%u unconsumed", there.unconsumed.sends,
		   there.unconsumed.bytes);
	SIDE_CHECK(side, cost_fits(credit, here.granted) && cost_fits(here.granted, there.window),
		   "has credit %u/%u of a grant of %u/%u in a window of %u/%u", credit.sends,
		   credit.bytes, here.granted.sends, here.granted.bytes, there.window.sends,
		   there.window.bytes);
	SIDE_CHECK(side,
		   within_cap(credit, side->send_cap) && within_cap(credit, sink->receive_cap),
		   "has credit %u/%u, with caps of %u/%u here and %u/%u there", credit.sends,
		   credit.bytes, side->send_cap.sends, side->send_cap.bytes,
		   sink->receive_cap.sends, sink->receive_cap.bytes);
	TAILQ_FOREACH(message, &side->sent, next) {
		SIDE_CHECK(side, message->delivered || !has_event_there(message),
			   "is idle, and %" PRIx64 " has not come out", message->imm);
		if (message->op == SLUICE_OP_CALL && !message->delivered)
			in_doubt++;
		else
			delivered += !message_is_withdrawn(message);
		if (message->segment_count > 0 && !message_is_withdrawn(message))
			*(message->is_segmented ? &delivered : &in_doubt) +=
				message->segment_count - 1;
	}
	SIDE_CHECK(side,
		   here.traffic.messages_sent >= delivered &&
			   (here.traffic.messages_sent - delivered <= in_doubt ||
			    side_has_feed_traffic(side)) &&
			   there.traffic.messages_received == here.traffic.messages_sent,
		   "counts %" PRIu64 " sent and %" PRIu64 " received, of %" PRIu64,
		   here.traffic.messages_sent, there.traffic.messages_received, delivered);
	side->node->model->sights[SAW_SURVIVOR]++;
}

static void part(struct side *side)
{
	if (side->redials || !side->sink->disconnected || one_in(side->node->model, 2))
		side_disconnect(side, 0);
}

static void expect_end(struct side *side)
{
	side->going = true;
}

/* What a sender was told had arrived can only go missing with the endpoint that had it. */
static void audit(const struct side *side)
{
	const struct message *message;
	uint64_t missing = 0;

	TAILQ_FOREACH(message, &side->sent, next) {
		if (message->delivered || !has_event_there(message) ||
		    side->other->closed_ns >= message->accepted_ns)
			continue;
		/* A target that has drained may still abort before a get's last ack. */
		if (message->op == SLUICE_OP_GET && side->other->failed_ns >= message->accepted_ns)
			continue;
		SIDE_CHECK(side, !message->acked,
			   "was told that %" PRIx64 " had arrived, and it never did", message->imm);
		missing += message_is_counted(message);
	}
	SIDE_CHECK(side, missing <= side->unacked,
		   "lost %" PRIu64 " messages, and counted %" PRIu64, missing, side->unacked);
}

static void node_finish(struct node *node)
{
	const struct sluice_stats stats = sim_stats(node->model->sim, node->host);

	NODE_CHECK(node, !node->wake_due, "a wake was lost");
	NODE_CHECK(node, node->receives_due == 0 && node->claim_count == 0, "a receive was lost");
	NODE_CHECK(node, stats.unmatched == 0 && stats.unmatched_bytes == 0,
		   "has received all, and counts %" PRIu64 " unmatched with %" PRIu64 " bytes",
		   stats.unmatched, stats.unmatched_bytes);
	node_end_regions(node);
	node_close_feed(node);
	routes_count(node, &stats);
	node_count_recovery(node);
}

void model_settle(struct model *m)
{
	heal(m);
	run_while(m, wait_past_unmatched);
	set_sweeping(m, true);
	run_until_quiet(m);
	/* An end that this shows up may bring new connections. */
	for (unsigned int tried = 0; tried < m->side_count;) {
		tried = m->side_count;
		sim_run_for(m->sim, 100 * SIM_MS);
		each_live_side(m, send_small);
		run_until_quiet(m);
	}

	/* Whatever lives now is sound, and has no excuse to fail. */
	for (struct node *node = m->nodes; node < m->nodes + m->node_count; node++) {
		memset(node->hung_up_on, 0, sizeof(node->hung_up_on));
		memset(node->cut_off_from, false, sizeof(node->cut_off_from));
		node->has_revoked = false;
	}
	if (m->shared || one_in(m, 8))
		throughput_check(m);
	sealing_try_survivors(m);
	each_live_side(m, send_largest);
	run_until_quiet(m);
	each_live_side(m, ask_for_floor);
	run_until_quiet(m);
	sim_run_for(m->sim, one_in(m, 4) ? 2 * LONG_TIMEOUT_NS : 100 * SIM_MS);
	each_live_side(m, check_ledger);

	if (m->attacked && one_in(m, 3))
		sealing_check_silence(m);
	each_live_side(m, part);
	each_live_side(m, expect_end);
	run_until_quiet(m);
	sim_run_for(m->sim, 10 * SIM_MS);
	set_sweeping(m, false);
	sim_run_for(m->sim, SIM_MS);

	for (unsigned int i = 0; i < m->side_count; i++)
		audit(&m->sides[i]);
	matching_audit(m);
	atomics_audit(m);
	for (unsigned int i = 0; i < m->node_count; i++)
		node_finish(&m->nodes[i]);
}

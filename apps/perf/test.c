/* SPDX-License-Identifier: BSD-3-Clause */
/* Each test, after the loops that it runs. The list of them all is at the end. */
#include "apps/perf/test.h"

#include <math.h>

#include "apps/perf/operation.h"
#include "apps/perf/raw.h"
#include "apps/perf/schedule.h"

/* Handshakes at once: few enough for any device's ring. */
#define CONNECT_BATCH 32
/* The longest sleep between looks for a signal or a lack of progress. */
#define NAP_NS (50 * MILLISECOND_NS)

/* What the listener checks of a large message between polls. */
#define PIECE_BYTES (64 << 10)
/* Items published between polls. */
#define FEED_BURST UINT64_C(64)

#define TRIAL_TRANSFERS 5
#define TRIAL_STEPS	100000

/* Calls: the listener answers every message. */

static unsigned int calls_offer(struct session *s)
{
	const uint64_t room = s->plan.window - (s->sent - s->received);

	return room ? session_send(s, room) : 0;
}

unsigned int test_answer(struct session *s)
{
	return s->sent < s->received ? session_send(s, s->received - s->sent) : 0;
}

static inline void calls_drive_with(struct session *s, uint64_t end_ticks,
				    unsigned int (*offer)(struct session *s))
{
	struct stopwatch watch;

	stopwatch_start(&watch, s);
	do {
		unsigned int work = offer(s);

		work += session_receive(s);
		stopwatch_lap(&watch, s, s->received);
		session_pace(s, work);
	} while (!s->error && watch.start_ticks < end_ticks);
}

static void calls_drive(const struct test *test, struct session *s, uint64_t end_ticks)
{
	calls_drive_with(s, end_ticks, calls_offer);
}

static void calls_serve(struct session *s)
{
	while (!s->error && !s->control_op) {
		unsigned int work = session_receive(s);

		work += test_answer(s);
		session_pace(s, work);
	}
}

const struct test test_latency = {
	.name = "latency",
	.summary = "the round trip of one message at a time",
	.noun = "round trips",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 32, .window = 1 },
	.takes_op = true,
	.drive = calls_drive,
	.serve = calls_serve,
	.offer = calls_offer,
	.replies = REPLIES_SAME_SIZE,
	.baselines = { { "floor", "raw frames", .drive = raw_calls } },
};

const struct test test_rpc = {
	.name = "rpc",
	.mix_name = "rpc mix",
	.summary = "requests answered a second, with a window of them in flight",
	.noun = "calls",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32, .window = 64 },
	.takes_window = true,
	.takes_op = true,
	.drive = calls_drive,
	.serve = calls_serve,
	.offer = calls_offer,
	.replies = REPLIES_SAME_SIZE,
	.baselines = { { "floor", "raw calls", .drive = raw_calls },
		       { "floor_one_way", "raw one-way", .drive = raw_stream } },
};

/* Many endpoints each send one message to the listener at once, and then wait for the slowest. */
const struct test test_incast = {
	.name = "incast",
	.summary = "the time for many --flows to send one message each, all at once",
	.noun = "messages",
	.timed = "round",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 64 << 10, .window = 1 },
	.default_flows = 16,
	.replies = REPLIES_EMPTY,
	.in_rounds = true,
	.drive = calls_drive,
	.serve = calls_serve,
	.offer = calls_offer,
};

/* Streams: messages flow one way, as fast as credit allows. */

/* About as many messages as fill the raw baseline's burst of frames. */
static uint32_t burst_messages(const struct session *s)
{
	const uint32_t per_frame =
		s->limits.datagram_bytes / (plan_mean_size(&s->plan) + sizeof(uint32_t));

	return DRIVER_BURST * (s->plan.no_pack || per_frame == 0 ? 1 : per_frame);
}

/* The most sends that may await their completion. Injects have none. */
static uint32_t lent_limit(const struct session *s)
{
	if (s->plan.window)
		return s->plan.window;
	if (s->plan.size <= s->limits.max_inject_bytes)
		return UINT32_MAX;
	return default_depth(s->plan.size);
}

static unsigned int stream_send(struct session *s, uint32_t burst, uint32_t limit)
{
	const uint32_t room = s->borrowed < limit ? limit - s->borrowed : 0;

	return session_send(s, RTE_MIN(burst, room));
}

static unsigned int stream_offer(struct session *s)
{
	return stream_send(s, burst_messages(s), lent_limit(s));
}

static void stream_drive(const struct test *test, struct session *s, uint64_t end_ticks)
{
	const uint32_t burst = burst_messages(s);
	const uint32_t limit = lent_limit(s);

	do {
		const unsigned int sent = stream_send(s, burst, limit);

		session_pace(s, sent + session_receive(s));
	} while (!s->error && (ticks_now() < end_ticks || s->sent == 0));
}

static void stream_serve(struct session *s)
{
	while (!s->error && !s->control_op)
		session_pace(s, session_receive(s));
}

const struct test test_rate = {
	.name = "rate",
	.mix_name = "rate mix",
	.summary = "small messages a second, one way",
	.noun = "messages",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32 },
	.takes_window = true,
	.takes_op = true,
	.drive = stream_drive,
	.serve = stream_serve,
	.offer = stream_offer,
	.baselines = { { "floor", "raw frames", .drive = raw_stream } },
};

const struct test test_bandwidth = {
	.name = "bandwidth",
	.summary = "payload a second in large messages, one way",
	.noun = "messages",
	.figure = FIGURE_GIGABITS,
	.defaults = { .size = UINT32_C(1) << 20 },
	.takes_window = true,
	.takes_op = true,
	.drive = stream_drive,
	.serve = stream_serve,
	.offer = stream_offer,
	.baselines = { { "floor", "raw frames", .full_frames = true, .drive = raw_stream } },
};

static const struct test test_credits = {
	.name = "credits",
	.summary = "rate, asking for credit before each send, against not asking",
	.noun = "messages",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32 },
	.operation = &operation_asking,
	.drive = stream_drive,
	.serve = stream_serve,
	.baselines = { { "baseline", "not asking", .test = &test_rate } },
};

/* Many peers: the traffic is on extra connections. */

/* See that @count extra connections have reached the listener. False if @s has failed. */
static bool peers_connect(const struct test *test, struct session *s, uint32_t count)
{
	struct extras *extras = &s->extras;

	while (!s->error && extras->connected < count) {
		if (extras->count < RTE_MIN(count, extras->connected + CONNECT_BATCH))
			session_fail(s,
				     extras_connect_again(extras, s->ep, s->peer, test->has_lanes));
		else
			session_pace(s, session_receive(s));
	}
	return !s->error;
}

static void peers_drive(const struct test *test, struct session *s, uint64_t end_ticks)
{
	if (peers_connect(test, s, s->plan.peers))
		stream_drive(test, s, end_ticks);
}

static const struct test test_peers = {
	.name = "peers",
	.summary = "rate to many peers in turn, against one peer, not packed",
	.noun = "messages",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32, .no_pack = true, .peers = EXTRAS_MAX },
	.has_extras = true,
	.operation = &operation_peers,
	.drive = peers_drive,
	.serve = stream_serve,
	.baselines = { { "baseline", "one peer", .test = &test_rate } },
};

static void fanin_drive(const struct test *test, struct session *s, uint64_t end_ticks)
{
	if (peers_connect(test, s, s->plan.peers))
		calls_drive(test, s, end_ticks);
}

const struct test test_fanin = {
	.name = "fanin",
	.summary = "rpc from many peers in turn to one endpoint, not packed",
	.noun = "calls",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32, .window = 64, .no_pack = true, .peers = EXTRAS_MAX },
	.takes_window = true,
	.has_extras = true,
	.operation = &operation_fanin,
	.drive = fanin_drive,
	.serve = calls_serve,
	.replies = REPLIES_SAME_SIZE,
	.baselines = { { "floor_one_way", "raw one-way", .drive = raw_stream } },
};

/* It has no listener, and alltoall_measure() makes its traffic. */
const struct test test_alltoall = {
	.name = "alltoall",
	.summary = "the time for --peers endpoints here to each send to every other",
	.noun = "messages",
	.timed = "round",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 1024, .peers = 8 },
	.replies = REPLIES_SAME_SIZE,
	.operation = &operation_mesh,
};

/* Bulk goes first, so that a call never finds the way cleared for it. */
static unsigned int mixed_offer(struct session *s)
{
	const uint32_t size = s->plan.bulk_bytes;
	const uint32_t depth = default_depth(size);
	unsigned int sent = 0;

	for (; sent < DRIVER_BURST && s->borrowed < depth; sent++) {
		const int err = session_send_extra(s, s->extras.list, size, 0);

		if (err) {
			session_refused(s, err);
			break;
		}
	}
	s->bulk_sent += sent;
	return sent + calls_offer(s);
}

static void mixed_drive(const struct test *test, struct session *s, uint64_t end_ticks)
{
	if (peers_connect(test, s, 1))
		calls_drive_with(s, end_ticks, mixed_offer);
}

/* Small calls to one peer, while large messages flow to another from the same endpoint. */
static const struct test test_mixed = {
	.name = "mixed",
	.summary = "latency beside a bulk transfer to another peer, against none",
	.noun = "round trips",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 32, .window = 1, .bulk_bytes = UINT32_C(1) << 20 },
	.has_extras = true,
	.operation = &operation_mixed,
	.drive = mixed_drive,
	.serve = calls_serve,
	.replies = REPLIES_SAME_SIZE,
	.baselines = { { "baseline", "alone", .test = &test_latency } },
};

static void feed_drive(const struct test *test, struct session *s, uint64_t end_ticks)
{
	peers_connect(test, s, s->plan.peers);
	while (!s->error && s->extras.turn < s->plan.peers)
		session_pace(s, session_receive(s));

	const uint64_t start = ticks_now();

	for (uint64_t now = start; !s->error && (now < end_ticks || s->sent == 0);
	     now = ticks_now()) {
		const double due = ticks_to_seconds((double)(now - start)) * s->plan.rate;
		const uint64_t count = s->plan.rate ? (uint64_t)due + 1 - s->sent : FEED_BURST;
		const unsigned int sent = session_send(s, RTE_MIN(count, FEED_BURST));

		session_pace(s, sent + session_receive(s));
	}
	/* What is counted from here on is deliveries. */
	s->sent *= s->plan.peers;
}

const struct test test_feed = {
	.name = "feed",
	.summary = "items a second from one publisher to --peers subscribers",
	.noun = "deliveries",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32, .window = 4096, .peers = 100 },
	.takes_window = true,
	.has_extras = true,
	.has_lanes = true,
	.operation = &operation_feed,
	.drive = feed_drive,
	.serve = stream_serve,
};

/*
 * Open loops: requests fall due on a schedule that no reply affects, and each is timed from when it
 * was due, so a stall counts against every request that it held up.
 */

static uint64_t nap_ns(uint64_t until_ticks)
{
	const uint64_t now = ticks_now();
	const double ns =
		until_ticks > now ? ticks_to_seconds((double)(until_ticks - now)) * SECOND_NS : 0;

	return (uint64_t)fmin(ns, NAP_NS);
}

/* Keep bulk in flight until @end_ticks. Returns whether some has yet to arrive. */
static bool lanes_offer_bulk(const struct test *test, struct session *s, uint64_t end_ticks)
{
	const sluice_peer_t lane = test->has_lanes ? s->extras.list[0].peer : s->peer;
	const uint64_t limit = s->bulk_received + default_depth(s->plan.bulk_bytes);
	const bool in_time = s->bulk_sent == 0 || ticks_now() < end_ticks;

	for (int i = 0; i < DRIVER_BURST && in_time && s->bulk_sent < limit; i++) {
		const struct iovec iov = { s->pattern + session_first(s, s->bulk_sent),
					   s->plan.bulk_bytes };
		const int err =
			sluice_send(s->ep, lane, &iov, 1, CONTROL_BULK, s, SLUICE_COMPLETION);

		if (err) {
			session_refused(s, err);
			break;
		}
		s->bulk_sent++;
	}
	return s->bulk_received < s->bulk_sent;
}

static void paced_drive(const struct test *test, struct session *s, uint64_t end_ticks)
{
	const double gap_ticks = (double)ticks_from_ns(SECOND_NS) / s->plan.rate;
	struct schedule requests =
		schedule_start(ticks_now(), gap_ticks, !test->even_gaps, s->plan.slice);
	/* Replies come in order, so a second walk through the schedule says when each was due. */
	struct schedule replies = requests;
	const uint64_t bulk_end_ticks = end_ticks;

	end_ticks = RTE_MAX(end_ticks, requests.due + 1);
	while (!s->error) {
		/* Bulk may outlast the slice's time, and the requests go on beside it. */
		if (s->plan.bulk_bytes && lanes_offer_bulk(test, s, bulk_end_ticks) && !*s->stop) {
			end_ticks = RTE_MAX(end_ticks, ticks_now());
			end_ticks = RTE_MAX(end_ticks, requests.due + 1);
		}
		if (replies.due >= end_ticks)
			break;

		const uint64_t limit = RTE_MIN(ticks_now() + 1, end_ticks);

		while (requests.due < limit && requests.passed < s->sent + SESSION_EVENTS)
			schedule_advance(&requests);

		const unsigned int sent = session_send(s, requests.passed - s->sent);

		if (test->client_sleeps && s->sent == requests.passed)
			session_wait(s,
				     nap_ns(requests.due < end_ticks ? requests.due : UINT64_MAX));
		else
			session_pace(s, sent + session_receive(s));
		for (const uint64_t now = ticks_now(); replies.passed < s->received;
		     schedule_advance(&replies))
			histogram_add(&s->round_trips, now - replies.due);
	}
}

static void sleeping_serve(struct session *s)
{
	while (!s->error && !s->control_op) {
		/* A reply that waits for credit would raise no event when that came. */
		if (s->sent < s->received)
			session_pace(s, session_receive(s));
		else
			session_wait(s, NAP_NS);
		test_answer(s);
	}
}

static const struct test test_load = {
	.name = "load",
	.summary = "latency at a given --rate, timed from when each request was due",
	.noun = "calls",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 32, .rate = 100000 },
	.drive = paced_drive,
	.serve = calls_serve,
	.replies = REPLIES_SAME_SIZE,
};

static const struct test test_cpu = {
	.name = "cpu",
	.summary = "CPU time for each call at a given --rate; both sides sleep when idle",
	.noun = "calls",
	.figure = FIGURE_CPU,
	.defaults = { .size = 32, .rate = 10000 },
	.client_sleeps = true,
	.drive = paced_drive,
	.serve = sleeping_serve,
	.replies = REPLIES_SAME_SIZE,
};

/* To the listener this is `load`, for which it polls. */
static const struct test awake = {
	.name = "load", .replies = REPLIES_SAME_SIZE, .even_gaps = true, .drive = paced_drive
};

/* Even gaps leave the listener idle for the same time before each request. */
static const struct test test_wake = {
	.name = "wake",
	.summary = "latency to a listener that has gone to sleep, against one that polls",
	.noun = "round trips",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 32, .rate = 1000 },
	.even_gaps = true,
	.drive = paced_drive,
	.serve = sleeping_serve,
	.replies = REPLIES_SAME_SIZE,
	.baselines = { { "baseline", "polling", .test = &awake } },
};

static void lanes_drive(const struct test *test, struct session *s, uint64_t end_ticks)
{
	if (peers_connect(test, s, test->has_lanes))
		paced_drive(test, s, end_ticks);
}

/* Bulk is checked a piece at a time, so that no request waits for the whole of that. */
static void lanes_serve(struct session *s)
{
	const struct counts *owed = &s->control_in.counts;

	while (!s->error && (!s->control_op || s->bulk_received < owed->bulk_received)) {
		unsigned int work = session_receive(s);

		work += test_answer(s);
		session_pace(s, work + lanes_check(s, PIECE_BYTES));
	}
}

static const struct test one_lane = { .name = "lanes",
				      .replies = REPLIES_SAME_SIZE,
				      .operation = &operation_lanes,
				      .drive = lanes_drive };

static const struct test test_lanes = {
	.name = "lanes",
	.summary = "latency beside a bulk transfer in another lane, against the same lane",
	.noun = "round trips",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 32, .rate = 2000, .bulk_bytes = PLAN_MAX_BYTES },
	.priority = SLUICE_PRIORITY_HIGH,
	.has_extras = true,
	.has_lanes = true,
	.operation = &operation_lanes,
	.drive = lanes_drive,
	.serve = lanes_serve,
	.replies = REPLIES_SAME_SIZE,
	.baselines = { { "baseline", "one lane", .test = &one_lane } },
};

/*
 * Overlap: how much of a large transfer hides behind computing. A round sends one message, computes
 * without calling the library, and waits for the listener's word that it has checked the message.
 * The baseline waits first and computes afterwards.
 */

/* Work, and not a wait on the clock: what another thread takes of this CPU makes it last longer. */
static uint64_t compute(uint64_t steps)
{
	const uint64_t start = ticks_now();
	volatile uint64_t result = start;
	uint64_t value = result;

	while (steps--)
		value = (value ^ value >> 29) * PATTERN_STEP;
	result = value;
	return ticks_now() - start;
}

static void transfer_start(struct session *s)
{
	while (!s->error && !session_send(s, 1))
		session_pace(s, session_receive(s));
}

/* Find how many steps last as long as a transfer, from the quickest of a few of each. */
static void overlap_calibrate(struct session *s)
{
	uint64_t transfer_ticks = UINT64_MAX;
	uint64_t trial_ticks = UINT64_MAX;

	for (int i = 0; i < TRIAL_TRANSFERS; i++) {
		const uint64_t start = ticks_now();

		transfer_start(s);
		session_await(s, s->sent, 0);
		transfer_ticks = RTE_MIN(transfer_ticks, ticks_now() - start);
		trial_ticks = RTE_MIN(trial_ticks, compute(TRIAL_STEPS));
	}
	s->compute_steps = 1 + TRIAL_STEPS * transfer_ticks / trial_ticks;
}

static void overlap_drive(const struct test *test, struct session *s, uint64_t end_ticks)
{
	struct stopwatch watch;

	if (!s->compute_steps)
		overlap_calibrate(s);
	stopwatch_start(&watch, s);
	do {
		transfer_start(s);
		if (test->in_turn)
			session_await(s, s->sent, 0);
		s->compute_ticks += compute(s->compute_steps);
		session_await(s, s->sent, 0);
		stopwatch_lap(&watch, s, s->received);
	} while (!s->error && watch.start_ticks < end_ticks);
}

static const struct test in_turn = {
	.name = "overlap", .replies = REPLIES_EMPTY, .in_turn = true, .drive = overlap_drive
};

static const struct test test_overlap = {
	.name = "overlap",
	.summary = "computing during a large transfer, against one after the other",
	.noun = "rounds",
	.timed = "round",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = PLAN_MAX_BYTES },
	.replies = REPLIES_EMPTY,
	.drive = overlap_drive,
	.serve = calls_serve,
	.baselines = { { "baseline", "in turn", .test = &in_turn } },
};

const struct test *const tests[] = { &test_latency, &test_rate,	    &test_rpc,	 &test_bandwidth,
				     &test_credits, &test_peers,    &test_fanin, &test_load,
				     &test_cpu,	    &test_wake,	    &test_mixed, &test_overlap,
				     &test_incast,  &test_alltoall, &test_lanes, &test_feed,
				     NULL };

const struct test *test_find(const char *name, bool mix)
{
	for (const struct test *const *test = tests; *test; test++) {
		const char *own = mix ? (*test)->mix_name : (*test)->name;

		if (own && strcmp(own, name) == 0)
			return *test;
	}
	return NULL;
}

void test_begin(const struct test *test, struct session *s, const struct plan *plan)
{
	const struct operation *named = plan->op ? &operations[plan->op] : NULL;

	s->admits_extras = test->has_extras;
	if (plan->raw_frame_bytes)
		session_begin(s, plan, NULL, REPLIES_NONE);
	else
		session_begin(s, plan, test->operation ? test->operation : named, test->replies);
}

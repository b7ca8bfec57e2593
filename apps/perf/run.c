/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/run.h"

#include <sched.h>
#include <stdio.h>

#include "apps/perf/raw.h"

/* Short beside the seconds for which a host leaves CPUs in place, long beside a round trip. */
#define PAIRED_SLICE_NS (20 * MILLISECOND_NS)
#define LONE_SLICE_NS	(100 * MILLISECOND_NS)
#define TAIL_SHARE	0.99
#define SLICE_RTTS	50
#define RAW_ATTEMPTS	4
#define SIZING_FRAMES	8
#define SIZING_NS	(500 * MILLISECOND_NS)

double totals_round_trip_us(const struct totals *totals, double share)
{
	return ticks_to_seconds(histogram_quantile(&totals->round_trips, share)) * 1e6;
}

double totals_figure(const struct totals *totals, enum figure figure)
{
	if (figure == FIGURE_ROUND_TRIP)
		return totals_round_trip_us(totals, 0.5);
	if (figure == FIGURE_CPU)
		return (double)(totals->client.cpu_ns + totals->listener.cpu_ns) / 1e3 /
		       (double)totals->received;
	if (figure == FIGURE_GIGABITS)
		return (double)totals->payload_bytes * 8 / 1e9 / totals->seconds;
	return (double)totals->received / totals->seconds;
}

static void counts_add(struct counts *sum, const struct counts *more)
{
	sum->received += more->received;
	sum->bulk_received += more->bulk_received;
	sum->cpu_ns += more->cpu_ns;
	sum->compute_ticks += more->compute_ticks;
	sum->frames += more->frames;
	sum->frame_bytes += more->frame_bytes;
	sum->data_frames += more->data_frames;
	sum->bare_acks += more->bare_acks;
	sum->retransmits += more->retransmits;
	sum->dropped += more->dropped;
}

static void lcore_add(struct lcore_frames *sum, struct lcore_frames more)
{
	if (more.received)
		*sum = (struct lcore_frames){ more.cpu, sum->sent + more.sent,
					      sum->received + more.received };
}

/* Add the frames in @counts to their lcore, which is one of @side. */
static void lcores_count(struct lcore_frames side[PERF_MAX_FLOWS], const struct counts *counts)
{
	if (counts->lcore < PERF_MAX_FLOWS)
		lcore_add(&side[counts->lcore], (struct lcore_frames){ counts->cpu, counts->frames,
								       counts->frames_received });
}

void totals_add(struct totals *sum, const struct totals *more)
{
	sum->seconds += more->seconds;
	sum->sent += more->sent;
	sum->received += more->received;
	sum->payload_bytes += more->payload_bytes;
	counts_add(&sum->client, &more->client);
	counts_add(&sum->listener, &more->listener);
	for (size_t side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; i < PERF_MAX_FLOWS; i++)
			lcore_add(&sum->lcores[side][i], more->lcores[side][i]);
	}
	histogram_merge(&sum->round_trips, &more->round_trips);
}

struct plan job_plan(const struct job *job, const struct test *test, const struct session *s)
{
	struct plan plan = job->plan;

	plan.slice = s->plan.slice + 1;
	plan.long_report = true;
	snprintf(plan.test, sizeof(plan.test), "%s", plan.size_span ? test->mix_name : test->name);
	return plan;
}

/* Agree on a slice of @test's traffic, or of @raw frames if that is not null. */
static bool slice_begin(struct session *s, const struct job *job, const struct test *test,
			const struct baseline_run *raw)
{
	struct plan plan = job_plan(job, test, s);

	if (s->error)
		return false;
	if (raw) {
		plan.raw_frame_bytes = raw->frame_bytes;
		plan.raw_payload_bytes = raw->payload_bytes;
	}
	test_begin(test, s, &plan);
	s->control_out.plan = s->plan;
	session_send_control(s, CONTROL_BEGIN);
	if (!session_expect(s, CONTROL_READY))
		return false;
	s->slots.remote_key = s->control_in.plan.key;
	return true;
}

/* How many of the slice's messages the listener's program is sure to see. */
static uint64_t slice_owed(const struct session *s)
{
	return s->plan.raw_frame_bytes || (s->operation && s->operation->one_sided) ? 0 : s->sent;
}

static void slice_finish(struct session *s)
{
	s->control_out.counts =
		(struct counts){ .received = slice_owed(s), .bulk_received = s->bulk_sent };
	session_send_control(s, CONTROL_FINISH);
	session_expect(s, CONTROL_REPORT);
}

uint64_t slice_record(struct session *s, uint64_t ticks, struct totals *sum)
{
	const struct counts client = session_end(s);
	const struct counts *listener = &s->control_in.counts;
	const bool raw = s->plan.raw_frame_bytes != 0;
	const uint64_t received =
		s->counts_replies ? s->received : listener->received - listener->missed;
	const uint64_t cut_bytes = s->counts_replies ? client.cut_bytes : listener->cut_bytes;

	if (!raw &&
	    (listener->received != slice_owed(s) || listener->bulk_received != s->bulk_sent))
		session_fail(s, "the listener did not get exactly the messages that were sent");
	sum->seconds += ticks_to_seconds((double)ticks);
	sum->sent += s->sent;
	sum->received += received;
	sum->payload_bytes +=
		received * (raw ? s->plan.raw_payload_bytes : s->plan.size) - cut_bytes;
	counts_add(&sum->client, &client);
	counts_add(&sum->listener, listener);
	lcores_count(sum->lcores[SIDE_CLIENT], &client);
	lcores_count(sum->lcores[SIDE_LISTENER], listener);
	histogram_merge(&sum->round_trips, &s->round_trips);
	return received;
}

static void slice_sluice(struct session *s, const struct job *job, const struct test *test,
			 uint64_t ticks, struct totals *slice)
{
	if (!slice_begin(s, job, test, NULL))
		return;

	const uint64_t start = ticks_now();

	test->drive(test, s, start + ticks);
	if (s->counts_replies)
		session_await(s, s->sent, 0);
	/* The clock runs until the listener says that it has checked the last message. */
	slice_finish(s);
	slice_record(s, ticks_now() - start, slice);
}

/* If we stall on the way in, the listener gives up on the slice, and it must be begun afresh. */
static void slice_raw(struct run *run, struct session *s, const struct baseline_run *b,
		      uint64_t ticks, struct totals *slice)
{
	for (int i = 0; i < RAW_ATTEMPTS && slice_begin(s, &run->job, run->job.test, b); i++) {
		const uint64_t took = raw_run(s, b->baseline->drive, ticks, &run->distance);

		slice_finish(s);
		if (took) {
			slice_record(s, took, slice);
			return;
		}
	}
	session_fail(s, "the peer does not answer raw frames");
}

/* The smallest datagram in which Sluice is seen to send one message of @size; zero if in none. */
static uint32_t lone_frame_bytes(struct session *s, uint32_t size)
{
	const struct iovec message = { s->pattern, size };
	const uint64_t end_ns = cli_now_ns() + SIZING_NS;
	uint64_t smallest = UINT64_MAX;

	if (size >= session_peer_stats(s).datagram_bytes)
		return 0;
	/* The listener ignores messages between slices. */
	for (int seen = 0; seen < SIZING_FRAMES && !s->error && cli_now_ns() < end_ns;) {
		const struct sluice_traffic before = session_peer_stats(s).traffic;
		const int err = sluice_send(s->ep, s->peer, &message, 1, 0, NULL, SLUICE_NO_PACK);
		const struct sluice_traffic after = session_peer_stats(s).traffic;
		const uint64_t bytes = after.bytes_sent - before.bytes_sent;

		if (err == 0 && after.frames_sent == before.frames_sent + 1 &&
		    after.messages_sent == before.messages_sent + 1 &&
		    bytes >= size + RAW_HEADER_BYTES) {
			smallest = RTE_MIN(smallest, bytes);
			seen++;
		}
		sched_yield();
		session_receive(s);
	}
	return smallest == UINT64_MAX ? 0 : (uint32_t)smallest;
}

/* False if a message of @size has no raw counterpart. */
static bool baseline_fit(struct baseline_run *b, struct session *s, uint32_t size)
{
	const bool full = b->baseline->full_frames;

	b->frame_bytes = full ? session_peer_stats(s).datagram_bytes : lone_frame_bytes(s, size);
	b->payload_bytes = full ? b->frame_bytes - RAW_HEADER_BYTES : size;
	return b->frame_bytes > 0;
}

static void baselines_prepare(struct run *run, struct session *s)
{
	const struct job *job = &run->job;

	for (size_t i = 0; i < TEST_MAX_BASELINES && !s->error; i++) {
		struct baseline_run *b = &run->baselines[run->baseline_count];

		b->baseline = &job->test->baselines[i];
		if (!b->baseline->test && !(b->baseline->drive && job->floor))
			continue;
		/* A table goes on without the baselines that it cannot have. */
		if (b->baseline->test || baseline_fit(b, s, job->plan.size))
			run->baseline_count++;
		else if (!job->title)
			session_fail(s, "this test's floor needs a --size that fits in one frame");
	}
}

/* Count @other, the slice of @b's that followed @own. False if memory runs out. */
static bool baseline_pair(struct baseline_run *b, const struct run *run, const struct totals *own,
			  const struct totals *other, double distance_before)
{
	const enum figure figure = run->job.test->figure;
	const struct pair pair = { totals_figure(own, figure), totals_figure(other, figure),
				   distance_before, run->distance };
	const struct pair tail = { totals_round_trip_us(own, TAIL_SHARE),
				   totals_round_trip_us(other, TAIL_SHARE), distance_before,
				   run->distance };

	totals_add(&b->totals, other);
	return (pair.raw == 0 || pairs_add(&b->pairs, pair)) &&
	       (tail.raw == 0 || pairs_add(&b->tail_pairs, tail));
}

/* A slice of the test's own and then one of each baseline. */
static void run_round(struct run *run, struct session *s, uint64_t ticks, bool counted)
{
	const double distance_before = run->distance;
	struct totals own = { 0 };
	struct totals others[TEST_MAX_BASELINES] = { 0 };

	slice_sluice(s, &run->job, run->job.test, ticks, &own);
	for (size_t i = 0; i < run->baseline_count; i++) {
		const struct baseline_run *b = &run->baselines[i];

		if (b->baseline->test)
			slice_sluice(s, &run->job, b->baseline->test, ticks, &others[i]);
		else
			slice_raw(run, s, b, ticks, &others[i]);
	}
	if (s->error || !counted)
		return;
	totals_add(&run->sluice, &own);
	for (size_t i = 0; i < run->baseline_count; i++) {
		if (!baseline_pair(&run->baselines[i], run, &own, &others[i], distance_before))
			session_fail(s, "out of memory");
	}
}

uint64_t job_slice_ticks(const struct job *job, struct session *s)
{
	const uint64_t slice_ns = RTE_MIN(
		job->duration_ns,
		job->floor || job->test->baselines[0].test ? PAIRED_SLICE_NS : LONE_SLICE_NS);

	return ticks_from_ns(RTE_MAX(slice_ns, SLICE_RTTS * session_peer_stats(s).min_rtt_ns));
}

void run_measure(struct run *run, struct session *s)
{
	const uint64_t duration_ns = run->job.duration_ns;

	/* Uncounted rounds let the handshake end, credit grow, and pages and caches fill. */
	run_round(run, s, ticks_from_ns(RUN_WARM_UP_NS), false);
	baselines_prepare(run, s);
	if (run->baseline_count)
		run_round(run, s, ticks_from_ns(PAIRED_SLICE_NS / 2), false);

	const uint64_t ticks = job_slice_ticks(&run->job, s);
	const uint64_t start_ns = cli_now_ns();

	for (uint64_t spent_ns = 0; spent_ns < duration_ns && !s->error && !*s->stop;) {
		run_round(run, s, ticks, true);
		spent_ns = cli_now_ns() - start_ns;
		if (run->progress && !s->error)
			run->progress(run, (double)spent_ns / (double)duration_ns);
	}
	for (struct baseline_run *b = run->baselines; b < run->baselines + run->baseline_count;
	     b++) {
		if (!pairs_compare(&b->pairs, &b->comparison) ||
		    !pairs_compare(&b->tail_pairs, &b->tail))
			session_fail(s, "out of memory");
	}
}

void run_free(struct run *run)
{
	for (size_t i = 0; i < run->baseline_count; i++) {
		pairs_free(&run->baselines[i].pairs);
		pairs_free(&run->baselines[i].tail_pairs);
	}
}

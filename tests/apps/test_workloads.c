/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice perf's operations and application-like tests: counts and data, and never speed. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "tests/apps/perf_runs.h"

static const char *const operations[] = { "tagged", "put", "get" };

static const struct workload {
	const char *arguments;
	bool timed;
	bool paired;
	const char *figure; /* a key that must be above zero */
} workloads[] = {
	{ "peers", false, true, "peers" },
	{ "peers --peers 3 --size 64k", false, true, "peers" },
	{ "rpc --peers 3 --size 64k --window 5", true, false, "peers" },
	{ "fanin --peers 7 --window 5000", true, false, "peers" },
	{ "mixed", true, true, "bulk_received" },
	{ "mixed --bulk 100 --size 9k", true, true, "bulk_gbit_per_s" },
	{ "feed", false, false, "items_per_s" },
	{ "lanes --bulk 100 --size 9k", true, true, "bulk_received" },
	{ "rpc --op tagged --size 9k --window 5", true, false, "window" },
	{ "rpc --op put --window 5", true, false, "window" },
	{ "rpc --op get --size 0", true, false, "window" },
	{ "rate --op put --window 1 --size 13", false, false, "window" },
	{ "bandwidth --op get --size 16M", false, false, "gbit_per_s" },
	{ "latency --op call --size 0", true, false, "window" },
	{ "rpc --op call --window 5000", true, false, "window" },
	{ "rpc --op call --size 9k --window 5", true, false, "window" },
	{ "latency --op call --size 16M", true, false, "window" },
	{ "feed --peers 7 --size 8168 --window 1", false, false, "items_per_s" },
	{ "credits", false, true, "client_cpu_us" },
	{ "load --rate 5000 --size 9k", true, false, "offered_per_s" },
	{ "cpu", true, false, "listener_cpu_us" },
	{ "wake", true, true, "offered_per_s" },
	{ "overlap --size 1M", true, true, "compute_us" },
};

/* How many of those run against one listener. The rest run on shm, which is quicker to start. */
#define LISTENED_WORKLOADS 11

static json_t *measure(const char *arguments, const char *more)
{
	char command[200];

	snprintf(command, sizeof(command), "sluice perf %s %s" BRIEFLY, arguments, more);
	return result_of(program_start(command));
}

static const char *text(const json_t *object, const char *key)
{
	const char *value = json_string_value(json_object_get(object, key));

	ck_assert_msg(value, "there is no string '%s'", key);
	return value;
}

static void check_whole(const json_t *totals, bool timed)
{
	check_totals(totals, timed);
	ck_assert_double_eq(number(totals, "received"), number(totals, "sent"));
}

static void run_workload(const struct workload *workload, const char *where)
{
	json_t *result = measure(workload->arguments, where);
	const json_t *baseline = json_object_get(result, "baseline");

	check_whole(result, workload->timed);
	ck_assert_double_gt(number(result, workload->figure), 0);
	ck_assert_int_eq(baseline != NULL, workload->paired);
	if (baseline) {
		check_whole(baseline, workload->timed);
		check_comparison(baseline, workload->timed);
	}
	json_decref(result);
}

START_TEST(one_listener_serves_each_workload_in_turn)
{
	const struct program listener = listener_start("");

	for (int i = 0; i < LISTENED_WORKLOADS; i++)
		run_workload(&workloads[i], TO);
	kill(listener.pid, SIGTERM);
	program_expect(listener, 0);
	ck_assert_ptr_null(strstr(captured(listener.err), "client"));
}
END_TEST

START_TEST(a_workload_runs_both_sides)
{
	run_workload(&workloads[_i], "--dev shm");
}
END_TEST

START_TEST(each_operation_has_a_latency_a_rate_and_a_bandwidth)
{
	static const char *const names[] = { "latency", "rate", "bandwidth" };
	json_t *result = measure(operations[_i], "--dev shm");
	const json_t *runs = json_object_get(result, "tests");

	ck_assert_str_eq(text(result, "test"), operations[_i]);
	ck_assert_uint_eq(json_array_size(runs), COUNT_OF(names));
	for (int i = 0; i < COUNT_OF(names); i++) {
		const json_t *run = json_array_get(runs, i);

		ck_assert_str_eq(text(run, "test"), names[i]);
		ck_assert_str_eq(text(run, "op"), operations[_i]);
		check_whole(run, i == 0);
	}
	json_decref(result);
}
END_TEST

START_TEST(a_sweep_doubles_up_to_its_size_and_has_the_floors_that_fit)
{
	static const double sizes[] = { 8, 16, 32, 64, 128, 256, 512, 1024, 2000 };
	json_t *result = measure("sweep --size 2000 --floor", "--dev shm,mtu=1500");
	const json_t *runs = json_object_get(result, "tests");

	ck_assert_uint_eq(json_array_size(runs), 2 * COUNT_OF(sizes));
	for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
		const json_t *run = json_array_get(runs, i);

		ck_assert_double_eq(number(run, "size"), sizes[i % COUNT_OF(sizes)]);
		ck_assert_int_eq(json_object_get(run, "floor") == NULL, i == COUNT_OF(sizes) - 1);
		check_whole(run, i < COUNT_OF(sizes));
	}
	json_decref(result);
}
END_TEST

START_TEST(calls_from_many_peers_are_held_against_raw_frames_one_way)
{
	json_t *result = measure("fanin --floor", MEMIF);
	const json_t *floor = json_object_get(result, "floor_one_way");

	check_whole(result, true);
	ck_assert_double_eq(number(result, "peers"), 1000);
	ck_assert_double_ge(number(result, "frames_per_s"), 0.999 * number(result, "msgs_per_s"));
	check_totals(floor, false);
	check_comparison(floor, false);
	json_decref(result);
}
END_TEST

START_TEST(all_to_all_is_made_of_whole_rounds)
{
	json_t *result = measure("alltoall --peers 5", _i ? "--size 9k --dev udp" : "");

	check_whole(result, true);
	ck_assert_uint_eq((uint64_t)number(result, "received") % (5 * 4), 0);
	json_decref(result);
}
END_TEST

START_TEST(incast_takes_the_same_from_each_flow)
{
	char one_lcore[32];

	snprintf(one_lcore, sizeof(one_lcore), "--cpu %d", sched_getcpu());

	json_t *result = measure("incast --flows 4 --dev shm", one_lcore);
	const json_t *shares = json_object_get(result, "received_by_flow");

	check_whole(result, true);
	for (size_t i = 0; i < 4; i++)
		ck_assert_double_eq(4 * json_number_value(json_array_get(shares, i)),
				    number(result, "received"));
	json_decref(result);
}
END_TEST

START_TEST(a_listener_takes_bulk_up_to_the_size_that_it_was_given)
{
	const struct program listener = listener_start("--bulk 17M");
	const struct program refused = program_start("sluice perf lanes --bulk 18M" TO);

	program_expect(refused, 1);
	ck_assert_ptr_nonnull(strstr(captured(refused.err), "need --bulk"));
	await_captured(listener.err, "its --bulk is above");
	run_workload(&(struct workload){ "lanes --bulk 17M", true, true, "bulk_received" }, TO);
	kill(listener.pid, SIGTERM);
	program_expect(listener, 0);
}
END_TEST

/* The bulk far outlasts --seconds. Load delays requests, but each one that fell due is sent. */
START_TEST(requests_go_on_for_as_long_as_the_bulk_beside_them)
{
	json_t *result = result_of(program_start(
		"sluice perf lanes --bulk 64M --rate 100000 --dev shm --seconds 0.001 --json"));

	check_whole(result, true);
	ck_assert_double_gt(number(result, "received"), 200);
	json_decref(result);
}
END_TEST

/* Items fall due in bursts, and the history holds one. */
START_TEST(each_item_of_a_feed_is_delivered_or_in_a_gap)
{
	json_t *result = measure("feed --peers 3 --rate 100000000 --window 1", "--dev shm");

	check_totals(result, false);
	ck_assert_double_gt(number(result, "missed"), 0);
	ck_assert_double_eq(number(result, "received") + number(result, "missed"),
			    number(result, "sent"));
	ck_assert_double_eq_tol(3 * number(result, "items_per_s") * number(result, "seconds"),
				number(result, "sent"), number(result, "sent") / 1000);
	json_decref(result);
}
END_TEST

START_TEST(overlap_runs_with_a_progress_thread)
{
	char option[32];

	snprintf(option, sizeof(option), "--progress %d", sched_getcpu());

	json_t *result = measure("overlap --size 4M --dev shm", option);

	check_whole(result, true);
	ck_assert(json_is_true(json_object_get(result, "progress_thread")));
	ck_assert(json_is_number(json_object_get(result, "overlap")));
	json_decref(result);
}
END_TEST

/* Load can only lengthen these times. Timed from its sending, one request alone would be slow. */
START_TEST(a_stall_counts_against_every_request_that_was_due)
{
	const struct program client =
		start_measuring("sluice perf load --rate 2000 --dev shm --seconds 600 --json");

	for (int i = 0; i < 3; i++) {
		sleep_ms(30);
		kill(client.pid, SIGSTOP);
		sleep_ms(120);
		kill(client.pid, SIGCONT);
	}
	sleep_ms(30);
	kill(client.pid, SIGINT);

	json_t *result = result_of(client);

	check_whole(result, true);
	ck_assert_double_gt(number(result, "rtt_p99_us"), 15000);
	json_decref(result);
}
END_TEST

START_TEST(a_listener_outlives_a_client_killed_in_any_operation)
{
	static const char *const victims[] = { "bandwidth --op tagged", "bandwidth --op put",
					       "peers --peers 50", "feed --peers 10",
					       "fanin --peers 50" };
	char command[200];
	const struct program listener = listener_start("--timeout 0.5");

	snprintf(command, sizeof(command), "sluice perf %s --seconds 600" TO, victims[_i]);
	program_kill(start_measuring(command));
	await_captured(listener.err, "client");
	run_workload(&(struct workload){ victims[_i], _i == 4, _i == 2, "size" }, TO);
	kill(listener.pid, SIGTERM);
	program_expect(listener, 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("workloads");
	TCase *tcase = program_case(suite, "workloads");

	tcase_add_test(tcase, one_listener_serves_each_workload_in_turn);
	tcase_add_loop_test(tcase, a_workload_runs_both_sides, LISTENED_WORKLOADS,
			    COUNT_OF(workloads));
	tcase_add_loop_test(tcase, each_operation_has_a_latency_a_rate_and_a_bandwidth, 0,
			    COUNT_OF(operations));
	tcase_add_test(tcase, a_sweep_doubles_up_to_its_size_and_has_the_floors_that_fit);
	tcase_add_test(tcase, calls_from_many_peers_are_held_against_raw_frames_one_way);
	tcase_add_loop_test(tcase, all_to_all_is_made_of_whole_rounds, 0, 2);
	tcase_add_test(tcase, incast_takes_the_same_from_each_flow);
	tcase_add_test(tcase, a_listener_takes_bulk_up_to_the_size_that_it_was_given);
	tcase_add_test(tcase, requests_go_on_for_as_long_as_the_bulk_beside_them);
	tcase_add_test(tcase, each_item_of_a_feed_is_delivered_or_in_a_gap);
	tcase_add_test(tcase, overlap_runs_with_a_progress_thread);
	tcase_add_test(tcase, a_stall_counts_against_every_request_that_was_due);
	tcase_add_loop_test(tcase, a_listener_outlives_a_client_killed_in_any_operation, 0, 5);
	return suite;
}

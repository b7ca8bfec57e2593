/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice perf. Figures are checked against each other, and never for speed. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/apps/perf_runs.h"

static const struct shape {
	const char *arguments;
	double size;
	bool calls;
	bool floor;
} shapes[] = {
	{ "latency --floor", 32, true, true },
	{ "rate --floor", 32, false, true },
	{ "rate --floor --no-pack --size 13", 13, false, true },
	{ "rpc --floor --window 8", 32, true, true },
	{ "bandwidth --floor", 1 << 20, false, true },
	{ "rate --size 0", 0, false, false },
	{ "rpc --size 64k", 64 << 10, true, false },
	{ "bandwidth --size 16M", 16 << 20, false, false },
};

/* How many of `shapes` run on a ring as well as against a listener. */
#define MAIN_SHAPES 5

static const int signals[] = { SIGINT, SIGTERM };

static void check_floor(const json_t *floor, double size, bool calls)
{
	const double ethernet_datagram = 1472;
	const double header = 36;

	check_totals(floor, calls);
	ck_assert_double_eq(number(floor, "frame_bytes"),
			    size < ethernet_datagram ? size + header : ethernet_datagram);
	check_comparison(floor, calls);
}

static void check_result(json_t *result, const struct shape *shape)
{
	const double rate = number(result, "msgs_per_s");
	const double gigabits = rate * shape->size * 8 / 1e9;

	check_totals(result, shape->calls);
	ck_assert_double_eq(number(result, "size"), shape->size);
	ck_assert_double_eq(number(result, "received"), number(result, "sent"));
	ck_assert_double_eq_tol(number(result, "gbit_per_s"), gigabits, gigabits / 1000 + 1e-12);
	ck_assert_double_le(number(result, "bare_ack_share") + number(result, "resend_share"), 1);
	ck_assert_int_eq(json_object_get(result, "floor") != NULL, shape->floor);
	if (shape->floor)
		check_floor(json_object_get(result, "floor"), shape->size, shape->calls);
	if (shape->floor && strstr(shape->arguments, "rpc"))
		check_floor(json_object_get(result, "floor_one_way"), shape->size, false);
	if (strstr(shape->arguments, "--no-pack"))
		ck_assert_double_ge(number(result, "frames_per_s"), 0.999 * rate);
	else if (strstr(shape->arguments, "rate"))
		ck_assert_double_lt(number(result, "frames_per_s"), rate / 2);
	json_decref(result);
}

static void run_shape(const struct shape *shape, const char *where)
{
	char command[200];

	snprintf(command, sizeof(command), "sluice perf %s%s" BRIEFLY, shape->arguments, where);
	check_result(result_of(program_start(command)), shape);
}

START_TEST(each_test_runs_both_sides_on_a_ring)
{
	run_shape(&shapes[_i], "");
}
END_TEST

START_TEST(one_listener_serves_each_test_in_turn)
{
	const struct program listener = listener_start("");

	for (int i = 0; i < COUNT_OF(shapes); i++)
		run_shape(&shapes[i], TO);
	kill(listener.pid, SIGTERM);
	program_expect(listener, 0);
	ck_assert_ptr_null(strstr(captured(listener.err), "client"));
}
END_TEST

START_TEST(all_prints_a_table_from_two_processes)
{
	const struct program program = program_run("sluice perf all --seconds 0.1" MEMIF, 0);

	assert_captured(program.out, "Round trip");
	assert_captured(program.out, "Messages, packed");
	assert_captured(program.out, "Messages, one a frame");
	assert_captured(program.out, "Gb/s");
	ck_assert_str_eq(captured(program.err), "");
}
END_TEST

START_TEST(one_cpu_is_enough)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	ck_assert_int_eq(sched_setaffinity(0, sizeof(one), &one), 0);

	json_t *result = result_of(program_start("sluice perf all" BRIEFLY MEMIF));
	const json_t *runs = json_object_get(result, "tests");

	ck_assert_uint_eq(json_array_size(runs), 4);
	for (size_t i = 0; i < json_array_size(runs); i++)
		check_totals(json_array_get(runs, i), i == 0);
	json_decref(result);
}
END_TEST

START_TEST(once_ends_after_one_client_and_refuses_other_commands)
{
	const struct program listener = listener_start("--once");

	assert_captured(program_run("sluice cat" TO, 1).err, "another command");

	const struct program client = program_run("sluice perf rpc --floor --seconds 0.05" TO, 0);

	assert_captured(client.out, "bare acks");
	assert_captured(client.out, "ratio");
	program_expect(listener, 0);
}
END_TEST

START_TEST(a_signal_ends_the_run_with_what_was_measured)
{
	const struct program program =
		start_measuring(_i ? "sluice perf latency --floor --seconds 600 --json" MEMIF
				   : "sluice perf latency --floor --seconds 600 --json");

	kill(program.pid, signals[_i]);
	check_result(result_of(program), &shapes[0]);
}
END_TEST

/* Pauses outlast every wait for a raw frame, so each kind turns up in the other's slices. */
START_TEST(the_floor_survives_lost_and_stray_frames)
{
	const struct program listener = listener_start("--once");
	const struct program client =
		start_measuring("sluice perf rpc --floor --seconds 1.5 --json" TO);

	for (unsigned int i = 0; i < 6; i++) {
		const pid_t pid = i % 2 ? client.pid : listener.pid;

		kill(pid, SIGSTOP);
		sleep_ms(i % 2 ? 250 : 30);
		kill(pid, SIGCONT);
		sleep_ms(17 * i + 5);
	}
	check_result(result_of(client), &shapes[3]);
	program_expect(listener, 0);
}
END_TEST

START_TEST(a_killed_peer_fails_the_other_side)
{
	const struct program sides[] = {
		listener_start("--once --timeout 1"),
		start_measuring("sluice perf rate --floor --seconds 600 --timeout 1" TO),
	};

	program_kill(sides[_i]);
	program_expect(sides[!_i], 1);
	ck_assert_str_eq(captured(sides[!_i].out), "");
}
END_TEST

/* "--cpu" with this thread's CPU @count times, which any machine has. */
static const char *cpu_option(int count)
{
	static char text[64];
	const int cpu = sched_getcpu();
	int len = snprintf(text, sizeof(text), "--cpu %d", cpu);

	while (--count > 0)
		len += snprintf(text + len, sizeof(text) - len, ",%d", cpu);
	return text;
}

static void check_flows(json_t *result, const struct shape *shape, size_t flows)
{
	const json_t *shares = json_object_get(result, "received_by_flow");
	double sum = 0;

	ck_assert_double_eq(number(result, "flows"), (double)flows);
	ck_assert_uint_eq(json_array_size(shares), flows);
	for (size_t i = 0; i < flows; i++) {
		ck_assert_double_gt(json_number_value(json_array_get(shares, i)), 0);
		sum += json_number_value(json_array_get(shares, i));
	}
	ck_assert_double_eq(sum, number(result, "received"));
	check_result(result, shape);
}

static const struct {
	struct shape shape;
	int cpus;
	size_t flows;
} flow_shapes[] = {
	{ { "latency --dev udp", 32, true, false }, 4, 2 },
	{ { "rate --no-pack --dev udp --flows 5", 32, false, false }, 4, 5 },
	{ { "bandwidth --size 16M --dev udp --flows 6", 16 << 20, false, false }, 1, 6 },
	{ { "rpc --size 64k --dev shm --flows 3", 64 << 10, true, false }, 5, 3 },
	{ { "rpc --flows 3" MEMIF, 32, true, false }, 4, 3 },
	{ { "rate", 32, false, false }, 4, 2 },
};

START_TEST(flows_add_up)
{
	char command[200];

	snprintf(command, sizeof(command), "sluice perf %s %s" BRIEFLY,
		 flow_shapes[_i].shape.arguments, cpu_option(flow_shapes[_i].cpus));
	check_flows(result_of(program_start(command)), &flow_shapes[_i].shape,
		    flow_shapes[_i].flows);
}
END_TEST

START_TEST(both_sides_run_on_shared_memory)
{
	run_shape(&shapes[6], " --dev shm");
}
END_TEST

static double payload_bytes(const json_t *totals)
{
	return number(totals, "gbit_per_s") * 1e9 / 8 * number(totals, "seconds");
}

/* In this order, one listener must change its table of sizes, drop it and take it up again. */
static const struct mix {
	const char *arguments;
	double min;
	double max;
	const char *floor; /* its key */
} mixes[] = {
	{ "rate --size 32-1k --floor", 32, 1024, "floor" },
	{ "rate --size 0-1 --floor --no-pack", 0, 1, "floor" },
	{ "rpc --size 5-900 --floor", 5, 900, "floor" },
	{ "rpc --size 5-900 --floor", 5, 900, "floor_one_way" },
	{ "rate --size 1-20k", 1, 20 << 10, NULL },
	{ "rpc --size 32-1k --flows 2", 32, 1024, NULL },
};

/* Give the mean payload. It nears the middle of the range as the messages grow in number. */
static double check_mix(const json_t *totals, const struct mix *mix)
{
	const double mean = payload_bytes(totals) / number(totals, "received");
	const double slack = number(totals, "received") > 10000 ? 0.1 : 0.5;

	ck_assert_double_eq_tol(mean, (mix->min + mix->max) / 2, slack * (mix->max - mix->min));
	return mean;
}

START_TEST(a_mix_of_sizes_is_counted_by_its_bytes)
{
	const struct program listener = listener_start("");
	char command[200];

	for (const struct mix *mix = mixes; mix < mixes + COUNT_OF(mixes); mix++) {
		snprintf(command, sizeof(command), "sluice perf %s" TO BRIEFLY, mix->arguments);

		json_t *result = result_of(program_start(command));

		ck_assert_double_eq(number(result, "size_min"), mix->min);
		ck_assert_double_eq(number(result, "size_max"), mix->max);
		ck_assert_double_eq_tol(number(result, "size"), (mix->min + mix->max) / 2, 0.6);
		ck_assert_double_eq(number(result, "received"), number(result, "sent"));
		check_mix(result, mix);
		if (mix->floor) {
			const json_t *floor = json_object_get(result, mix->floor);

			ck_assert_double_eq_tol(number(floor, "frame_bytes"),
						check_mix(floor, mix) + 36, 1.1);
		}
		json_decref(result);
		if (mix == mixes + 2)
			run_shape(&shapes[1], TO);
	}
	kill(listener.pid, SIGTERM);
	program_expect(listener, 0);
	ck_assert_ptr_null(strstr(captured(listener.err), "client"));
}
END_TEST

static const struct {
	const char *command;
	int status;
	const char *cause;
} refusals[] = {
	{ "sluice perf rate --size 1k-32", 2, "MAX in --size MIN-MAX takes a number from 1024" },
	{ "sluice perf rate --size 32-", 2, "MAX in --size" },
	{ "sluice perf rate --size -5", 2, "MIN in --size" },
	{ "sluice perf rate --size 1-17M", 2, "MAX in --size" },
	{ "sluice perf rate --size 1-2-3", 2, "MAX in --size" },
	{ "sluice perf latency --size 1-2", 2, "goes with rate or rpc" },
	{ "sluice perf sweep --size 1-2", 2, "goes with rate or rpc" },
	{ "sluice perf rate --size 1-2 --op put", 2, "not with --op" },
	{ "sluice perf rpc --size 1-2 --peers 2", 2, "or --peers" },
	{ "sluice perf rpc --op call --peers 2", 2, "not with --peers" },
	{ "sluice perf rate --size 32-4k --floor", 1, "fits in one frame" },
};

START_TEST(what_cannot_be_mixed_is_refused_with_its_cause)
{
	assert_captured(program_run(refusals[_i].command, refusals[_i].status).err,
			refusals[_i].cause);
}
END_TEST

static const struct {
	const char *arguments;
	int each_side;
} packet_rates[] = {
	{ "rate", 0 },
	{ "rate --no-pack", 1 },
	{ "peers --peers 20", 1 },
	{ "rate --no-pack --flows 5", 2 },
};

START_TEST(a_packet_rate_is_given_for_each_lcore)
{
	const int each_side = packet_rates[_i].each_side;
	const char *cpus = cpu_option(each_side > 1 ? 2 * each_side : 1);
	double tx_pps[2] = { 0 };
	double rx_pps[2] = { 0 };
	char command[200];

	snprintf(command, sizeof(command), "sluice perf %s %s" MEMIF BRIEFLY,
		 packet_rates[_i].arguments, cpus);

	json_t *result = result_of(program_start(command));
	const json_t *lcores = json_object_get(result, "lcores");

	ck_assert_int_eq((int)json_array_size(lcores), 2 * each_side);
	for (int i = 0; i < 2 * each_side; i++) {
		const json_t *lcore = json_array_get(lcores, i);
		const bool listens = i >= each_side;

		ck_assert_str_eq(json_string_value(json_object_get(lcore, "side")),
				 listens ? "listener" : "client");
		ck_assert_double_eq(number(lcore, "lcore"), i % each_side);
		ck_assert_double_eq(number(lcore, "cpu"), strtod(strchr(cpus, ' '), NULL));
		tx_pps[listens] += number(lcore, "tx_pps");
		rx_pps[listens] += number(lcore, "rx_pps");
	}
	if (each_side) {
		ck_assert_double_ge(tx_pps[0], 0.999 * number(result, "frames_per_s"));
		ck_assert_double_ge(rx_pps[1], 0.999 * number(result, "msgs_per_s"));
		ck_assert_double_gt(tx_pps[1], 0);
	}
	json_decref(result);
}
END_TEST

START_TEST(the_text_has_the_range_and_the_lcores)
{
	const struct program program =
		program_run("sluice perf rate --size 32-1k --no-pack --seconds 0.05", 0);

	assert_captured(program.out, "32 B to 1 KiB messages");
	assert_captured(program.out, "client     lcore 0");
	assert_captured(program.out, "listener   lcore 0");
	assert_captured(program.out, "Tx-pps");
	assert_captured(program.out, "Rx-pps");
}
END_TEST

/* Two lcores that listen on loopback. Leaves the options that reach them in @to. */
static struct program group_start(const char *more, char *to, size_t len)
{
	char command[200];

	snprintf(command, sizeof(command), "sluice perf --listen 127.0.0.1: %s %s", cpu_option(2),
		 more);

	const struct program listener = program_start(command);

	await_captured(listener.err, "\n");

	const char *port = strrchr(captured(listener.err), ':');

	assert_captured(listener.err, "listening at 127.0.0.1:");
	snprintf(to, len, " --addr 127.0.0.1: --to 127.0.0.1:%ld", strtol(port + 1, NULL, 10));
	return listener;
}

START_TEST(a_group_serves_lone_clients_and_flows_and_sleeps_between)
{
	char to[64];
	const struct program listener = group_start("", to, sizeof(to));

	for (int i = 0; i < 2; i++) {
		run_shape(&shapes[6], to);
		run_shape(&(struct shape){ "rpc --flows 4", 32, true, false }, to);
		await_asleep(listener);
	}
	kill(listener.pid, signals[_i]);
	program_expect(listener, 0);
	ck_assert_ptr_null(strstr(captured(listener.err), "client"));
}
END_TEST

/* In turn: the client is interrupted, the client is killed, the listener is killed. */
START_TEST(flows_end_together)
{
	char to[64];
	char command[200];
	const struct program listener = group_start("--once --timeout 1", to, sizeof(to));

	snprintf(command, sizeof(command),
		 "sluice perf latency --flows 3 --seconds 600 --timeout 1 --json %s%s",
		 cpu_option(2), to);

	const struct program sides[] = { start_measuring(command), listener };

	if (_i == 0) {
		kill(sides[0].pid, SIGINT);
		check_flows(result_of(sides[0]), &flow_shapes[0].shape, 3);
		program_expect(listener, 0);
	} else {
		program_kill(sides[_i - 1]);
		program_expect(sides[2 - _i], 1);
		ck_assert_str_eq(captured(sides[0].out), "");
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("perf");
	TCase *tcase = program_case(suite, "perf");

	tcase_add_loop_test(tcase, each_test_runs_both_sides_on_a_ring, 0, MAIN_SHAPES);
	tcase_add_test(tcase, one_listener_serves_each_test_in_turn);
	tcase_add_test(tcase, all_prints_a_table_from_two_processes);
	tcase_add_test(tcase, one_cpu_is_enough);
	tcase_add_test(tcase, once_ends_after_one_client_and_refuses_other_commands);
	tcase_add_loop_test(tcase, a_signal_ends_the_run_with_what_was_measured, 0,
			    COUNT_OF(signals));
	tcase_add_test(tcase, the_floor_survives_lost_and_stray_frames);
	tcase_add_loop_test(tcase, a_killed_peer_fails_the_other_side, 0, 2);
	tcase_add_test(tcase, both_sides_run_on_shared_memory);
	tcase_add_test(tcase, a_mix_of_sizes_is_counted_by_its_bytes);
	tcase_add_loop_test(tcase, what_cannot_be_mixed_is_refused_with_its_cause, 0,
			    COUNT_OF(refusals));
	tcase_add_loop_test(tcase, a_packet_rate_is_given_for_each_lcore, 0,
			    COUNT_OF(packet_rates));
	tcase_add_test(tcase, the_text_has_the_range_and_the_lcores);

	tcase = program_case(suite, "flows");
	tcase_add_loop_test(tcase, flows_add_up, 0, COUNT_OF(flow_shapes));
	tcase_add_loop_test(tcase, a_group_serves_lone_clients_and_flows_and_sleeps_between, 0,
			    COUNT_OF(signals));
	tcase_add_loop_test(tcase, flows_end_together, 0, 3);
	return suite;
}

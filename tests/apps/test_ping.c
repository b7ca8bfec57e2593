/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice ping, against endpoints that refuse it, accept it and are not there. */
#include <jansson.h>
#include <signal.h>

#include "tests/apps/program.h"

#define PING "sluice ping " ADDRESS MEMIF " --interval 0.001"

START_TEST(a_refusal_is_an_answer_and_leaves_the_listener_as_it_was)
{
	const struct program listener = program_start("sluice cat --listen " ADDRESS MEMIF);
	const struct program ping = program_run(PING " --count 3 --json", 0);
	json_t *result = json_loads(captured(ping.out), 0, NULL);
	int sent, received;
	double min, median, max;

	ck_assert_int_eq(json_unpack(result, "{si si sf sf sf}", "sent", &sent, "received",
				     &received, "rtt_min_us", &min, "rtt_p50_us", &median,
				     "rtt_max_us", &max),
			 0);
	json_decref(result);
	ck_assert_int_eq(sent, 3);
	ck_assert_int_eq(received, 3);
	ck_assert(0 < min && min <= median && median <= max);

	program_run("sluice cat --to " ADDRESS MEMIF, 0);
	program_expect(listener, 0);
}
END_TEST

START_TEST(an_endpoint_that_accepts_is_probed_again_and_again)
{
	const struct program ping = program_run(
		"sluice ping " ADDRESS " --addr " ADDRESS " --dev ring:self --interval 0.001", 0);

	assert_captured(ping.out, "(accepted)");
	assert_captured(ping.out, "5 of 5 answered");
}
END_TEST

START_TEST(silence_exits_1_and_gives_no_figure)
{
	const struct program ping = program_run(PING " --count 2 --timeout 0.05 --json", 1);

	assert_captured(ping.out, "\"sent\": 2, \"received\": 0, \"error\"");
	assert_captured(ping.err, "does not answer");
}
END_TEST

START_TEST(a_cause_is_given_once_for_many_probes)
{
	const struct program ping = program_run(PING " --count 3 --timeout 0.02", 1);

	ck_assert_str_eq(captured(ping.out),
			 "1: failed\n2: failed\n3: failed\n" ADDRESS ": 0 of 3 answered\n");
	assert_captured(ping.err, "does not answer");
	ck_assert_str_eq(strchr(captured(ping.err), '\n'), "\n");
}
END_TEST

START_TEST(a_signal_gives_the_summary_so_far)
{
	const struct program listener = program_start("sluice cat --listen " ADDRESS MEMIF);
	const struct program ping = program_start(PING " --interval 1000");

	await_captured(ping.out, "(refused)");
	kill(ping.pid, SIGINT);
	program_expect(ping, 0);
	assert_captured(ping.out, "1 of 1 answered");
	program_kill(listener);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("ping");
	TCase *tcase = program_case(suite, "ping");

	tcase_add_test(tcase, a_refusal_is_an_answer_and_leaves_the_listener_as_it_was);
	tcase_add_test(tcase, an_endpoint_that_accepts_is_probed_again_and_again);
	tcase_add_test(tcase, silence_exits_1_and_gives_no_figure);
	tcase_add_test(tcase, a_cause_is_given_once_for_many_probes);
	tcase_add_test(tcase, a_signal_gives_the_summary_so_far);
	return suite;
}

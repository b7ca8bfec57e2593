/* SPDX-License-Identifier: BSD-3-Clause */
/* The examples do what their first lines say. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/apps/program.h"

static struct program echo_through(const char *server_command)
{
	setenv("SLUICE_DEV", "memif:link", 1);

	const struct program server = program_start(server_command);
	const struct program client =
		program_run("examples/echo_client " ADDRESS " hello '' 'wide world'", 0);

	ck_assert_str_eq(captured(client.out), "hello\n\nwide world\n");
	return server;
}

START_TEST(the_echo_server_answers_in_order)
{
	program_kill(echo_through("examples/echo_server " ADDRESS));
}
END_TEST

START_TEST(the_lcore_answers_and_stops_on_a_signal)
{
	const struct program server = echo_through("examples/lcore " ADDRESS);

	kill(server.pid, SIGTERM);
	program_expect(server, 0);
	ck_assert_str_eq(captured(server.out), "answered 3\n");
}
END_TEST

/* A queue would give neighbouring values; this gives ones from after the reader's last turn. */
START_TEST(the_slow_reader_gets_fresh_values)
{
	setenv("SLUICE_DEV", "ring:feed", 1);

	const char *text = captured(program_run("examples/freshest", 0).out);
	long previous = 0;
	int count = 0;

	for (; (text = strstr(text, "read ")); count++) {
		text += strlen("read ");

		const long value = strtol(text, NULL, 10);

		ck_assert_int_gt(value, count * 10000L);
		ck_assert_int_gt(value, previous);
		previous = value;
	}
	ck_assert_int_ge(count, 2);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("examples");
	TCase *tcase = program_case(suite, "examples");

	tcase_add_test(tcase, the_echo_server_answers_in_order);
	tcase_add_test(tcase, the_lcore_answers_and_stops_on_a_signal);
	tcase_add_test(tcase, the_slow_reader_gets_fresh_values);
	return suite;
}

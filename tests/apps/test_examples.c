/* SPDX-License-Identifier: BSD-3-Clause */
/* The examples do what their first lines say. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
	const struct program server = echo_through("examples/echo_server " ADDRESS);

	await_asleep(server);
	program_kill(server);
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

/* The port on the line that @server printed for @protocol. */
static int announced_port(struct program server, const char *protocol)
{
	await_captured(server.out, protocol);
	return (int)strtol(strchr(strstr(captured(server.out), protocol), ':') + 1, NULL, 10);
}

static int tcp_connect(int port)
{
	const struct sockaddr_in to = { .sin_family = AF_INET,
					.sin_port = htons(port),
					.sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	ck_assert_int_ge(fd, 0);
	ck_assert_int_eq(connect(fd, (const struct sockaddr *)&to, sizeof(to)), 0);
	return fd;
}

static void expect_tcp_echo(int fd, const char *text)
{
	const size_t len = strlen(text);
	char got[32] = "";

	ck_assert_int_eq(write(fd, text, len), len);
	ck_assert_int_eq(recv(fd, got, len, MSG_WAITALL), len);
	ck_assert_str_eq(got, text);
}

START_TEST(one_epoll_loop_serves_peers_and_tcp)
{
	const struct program server = program_start("examples/epoll_server 127.0.0.1: 127.0.0.1 0");
	const int lasting = tcp_connect(announced_port(server, "tcp"));
	char command[80];

	snprintf(command, sizeof(command), "examples/echo_client 127.0.0.1:%d one two",
		 announced_port(server, "sluice"));
	for (int i = 0; i < 3; i++) {
		const int brief = tcp_connect(announced_port(server, "tcp"));

		expect_tcp_echo(brief, "brief");
		close(brief);
		ck_assert_str_eq(captured(program_run(command, 0).out), "one\ntwo\n");
		expect_tcp_echo(lasting, "lasting");
		await_asleep(server);
	}
	program_kill(server);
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

START_TEST(tags_pick_the_arguments_last_first)
{
	setenv("SLUICE_DEV", "ring:tags", 1);
	ck_assert_str_eq(captured(program_run("examples/tagged one '' 'and three'", 0).out),
			 "3: and three\n2: \n1: one\n");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("examples");
	TCase *tcase = program_case(suite, "examples");

	tcase_add_test(tcase, the_echo_server_answers_in_order);
	tcase_add_test(tcase, the_lcore_answers_and_stops_on_a_signal);
	tcase_add_test(tcase, one_epoll_loop_serves_peers_and_tcp);
	tcase_add_test(tcase, the_slow_reader_gets_fresh_values);
	tcase_add_test(tcase, tags_pick_the_arguments_last_first);
	return suite;
}

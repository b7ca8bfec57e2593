/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice keygen, and what the other commands do and say with keys. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/sluice.h"
#include "proto/handshake.h"
#include "tests/apps/perf_runs.h"
#include "tests/apps/shell.h"

#define KEYS  " --key-file keys"
#define OTHER " --key-file other"

static void keys_make(void)
{
	program_run("sluice keygen web > keys", 0);
	program_run("sluice keygen web > other", 0);
}

static int count_in(int fd, const char *part)
{
	int count = 0;

	for (const char *at = captured(fd); (at = strstr(at, part)); at++)
		count++;
	return count;
}

static void assert_said_once(struct program program, const char *part)
{
	assert_captured(program.err, part);
	ck_assert_int_eq(count_in(program.out, part) + count_in(program.err, part), 1);
}

static mode_t mode_of(const char *path)
{
	struct stat file;

	ck_assert_int_eq(stat(path, &file), 0);
	return file.st_mode & ALLPERMS;
}

START_TEST(keygen_prints_one_line_with_a_new_key_and_closes_its_file_to_others)
{
	umask(0);
	program_run("sluice keygen web > keys", 0);
	ck_assert_int_eq(mode_of("keys"), 0600);
	ck_assert_int_eq(chmod("keys", 0604), 0);
	ck_assert_str_eq(captured(program_run("sluice keygen web >> keys", 0).err), "");
	ck_assert_int_eq(mode_of("keys"), 0600);
	ck_assert_str_eq(shell("wc -l < keys; sort -u keys | grep -cE '^web [0-9a-f]{64}$'"),
			 "2\n2\n");
}
END_TEST

START_TEST(keygen_leaves_the_mode_of_a_pipe_alone)
{
	shell("mkfifo -m 666 pipe");

	const struct program keygen = program_start("sluice keygen web > pipe");

	ck_assert_str_eq(shell("wc -c < pipe"), "69\n");
	program_expect(keygen, 0);
	ck_assert_int_eq(mode_of("pipe"), 0666);
}
END_TEST

static const char *const sealed_runs[] = {
	"latency --floor --dev ring:a",
	"rpc --floor --dev udp",
	"bandwidth --floor" MEMIF,
	"peers --peers 50" MEMIF,
	"mixed --dev udp",
	"alltoall --peers 4 --dev udp",
	"incast --flows 4 --dev udp",
	"rate --cpu 0,0,0,0 --dev udp",
};

START_TEST(perf_runs_sealed_and_says_so)
{
	char command[200];

	snprintf(command, sizeof(command), "sluice perf %s" KEYS BRIEFLY, sealed_runs[_i]);

	json_t *result = result_of(program_start(command));

	ck_assert(json_is_true(json_object_get(result, "sealed")));
	ck_assert_pstr_eq(json_string_value(json_object_get(result, "identity")), "web");
	ck_assert_double_gt(number(result, "received"), 0);
	if (strstr(command, "--floor"))
		ck_assert_double_gt(number(json_object_get(result, "floor"), "received"), 0);
	json_decref(result);
}
END_TEST

START_TEST(perf_tells_sealed_from_proved_and_from_clear)
{
	const struct program clear = program_run("sluice perf rate --dev shm" BRIEFLY, 0);

	assert_captured(clear.out, "\"sealed\": false");
	ck_assert_int_eq(count_in(clear.out, "identity"), 0);
	setenv("SLUICE_KEY_FILE", "keys", 1);
	assert_captured(program_run("sluice perf rate --dev shm --seconds 0.02", 0).out,
			", not sealed but proved as web\n");
	assert_captured(program_run("sluice perf rate --dev udp --seconds 0.02", 0).out,
			", sealed as web\n");
}
END_TEST

START_TEST(ping_shows_the_identity_and_cat_carries_a_stream)
{
	program_run("sluice keygen db >> keys", 0);
	/* The option outranks the variable. */
	setenv("SLUICE_KEY_FILE", "other", 1);

	const struct program listener = program_start("sluice cat --listen " ADDRESS MEMIF KEYS);

	assert_captured(program_run("sluice ping --count 1 " ADDRESS MEMIF KEYS, 0).out,
			"1 of 1 answered, sealed as web;");
	assert_captured(
		program_run("sluice ping --count 1 --json --identity db " ADDRESS MEMIF KEYS, 0)
			.out,
		"\"identity\": \"db\", \"sealed\": true");
	shell("echo payload > in; grep ^db keys > other");
	program_run("sluice cat" TO " < in", 0);
	program_expect(listener, 0);
	ck_assert_str_eq(captured(listener.out), "payload\n");
}
END_TEST

/* An endpoint in this process, whose address goes to the programs in $AT. */
static struct sluice_endpoint *listener_open(const char *key_file)
{
	const struct sluice_options options = { .device = "udp",
						.address = "127.0.0.1:",
						.key_file = key_file,
						.flags = SLUICE_PROGRESS_THREAD };
	char address[SLUICE_ADDRESS_MAX];
	struct sluice_endpoint *ep;

	ck_assert_int_eq(sluice_open(&options, &ep, NULL), 0);
	sluice_address(ep, address, sizeof(address));
	setenv("AT", address, 1);
	return ep;
}

static const char *const clients[] = { "ping --count 2 --interval 0.001 $AT", "cat --to $AT",
				       "perf rate --to $AT" };

static void clients_start(struct program *programs, const char *options)
{
	for (int i = 0; i < COUNT_OF(clients); i++) {
		char command[200];

		snprintf(command, sizeof(command), "sluice %s --addr 127.0.0.1: --timeout 0.4 %s",
			 clients[i], options);
		programs[i] = program_start(command);
	}
}

static void clients_expect(const struct program *programs, const char *sentence)
{
	for (int i = 0; i < COUNT_OF(clients); i++) {
		program_expect(programs[i], 1);
		assert_said_once(programs[i], sentence);
	}
}

static const struct {
	const char *listener_keys;
	const char *options;
	const char *sentence;
} mismatches[] = {
	{ "keys", OTHER, "it does not have our key" },
	{ "keys", "", "The peer has keys, and we have none" },
	{ NULL, KEYS, "We have keys, and the peer says that it has none" },
	{ "keys", KEYS " --identity nobody", "no key with the name in --identity" },
	{ "keys", "--key-file absent", "Cannot read the key file" },
};

START_TEST(each_client_names_a_mismatch_once)
{
	struct sluice_endpoint *ep = listener_open(mismatches[_i].listener_keys);
	struct program programs[COUNT_OF(clients)];

	clients_start(programs, mismatches[_i].options);
	clients_expect(programs, mismatches[_i].sentence);
	sluice_close(ep, 0);
}
END_TEST

/* The first release ignores features that it does not know, and gives any HELLO a plain RETRY. */
static void serve_as_the_first_release(int fd)
{
	for (;;) {
		uint8_t data[WIRE_MIN_DATAGRAM_BYTES];
		struct sockaddr_in from;
		socklen_t from_len = sizeof(from);
		struct handshake hello;
		const ssize_t got = recvfrom(fd, data, sizeof(data), 0, &from, &from_len);

		if (got < 0 || !handshake_parse(data, (size_t)got, &hello))
			_exit(0);

		const struct handshake retry = { .kind = HANDSHAKE_RETRY,
						 .version = WIRE_VERSION,
						 .to_id = hello.from_id,
						 .cookie = { 1, 1 } };

		sendto(fd, data, wire_add_crc(PROTECT_CRC, data, handshake_write(data, &retry)), 0,
		       &from, from_len);
	}
}

START_TEST(each_client_names_a_release_without_encryption_once)
{
	struct sockaddr_in own = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t own_len = sizeof(own);
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct program programs[COUNT_OF(clients)];
	char address[32];

	ck_assert_int_eq(bind(fd, &own, own_len), 0);
	ck_assert_int_eq(getsockname(fd, &own, &own_len), 0);
	snprintf(address, sizeof(address), "127.0.0.1:%u", ntohs(own.sin_port));
	setenv("AT", address, 1);

	const struct program server = { .pid = fork() };

	if (server.pid == 0)
		serve_as_the_first_release(fd);
	clients_start(programs, KEYS);
	clients_expect(programs, "Upgrade the peer");
	program_kill(server);
}
END_TEST

START_TEST(a_removed_key_is_named_once)
{
	struct sluice_endpoint *ep = listener_open("keys");
	const struct program client =
		program_start(_i ? "sluice perf rate --addr 127.0.0.1: --to $AT" KEYS
				 : "sluice cat --addr 127.0.0.1: --to $AT" KEYS);
	struct sluice_event event = { 0 };

	while (event.type != SLUICE_EVENT_MESSAGE)
		sluice_wait(ep, &event, 1, SLUICE_FOREVER);
	ck_assert_int_eq(rename("other", "keys"), 0);
	ck_assert_int_eq(sluice_reload_keys(ep, NULL), 0);
	program_expect(client, 1);
	assert_said_once(client, "The peer has removed the key");
	sluice_close(ep, 0);
}
END_TEST

/* Only root can set up the last. */
static const char *const unsafe_logs[] = { "touch log; chmod 640 log", "ln -s other log",
					   "cp -p other log; chown 65534 log" };

START_TEST(a_key_log_that_others_could_reach_is_refused)
{
	shell("%s", unsafe_logs[_i]);
	setenv("SLUICE_KEY_LOG", "log", 1);
	assert_captured(program_run("sluice cat --timeout 0.05 --to :1 --dev shm" KEYS, 1).err,
			"must be an ordinary file of this user's");
}
END_TEST

START_TEST(doctor_blames_the_key_file_and_no_device)
{
	assert_captured(program_run("sluice doctor shm" KEYS, 0).out,
			"keys has 1 key; connects offer web");
	ck_assert_int_eq(chmod("keys", 0644), 0);
	setenv("SLUICE_KEY_FILE", "keys", 1);

	const struct program one = program_run("sluice doctor shm", 1);
	const struct program all = program_run("sluice doctor", 1);

	assert_captured(one.out, "ok    open");
	assert_captured(one.out, "FAIL  keys        Others can read");
	ck_assert_int_eq(count_in(one.out, "FAIL"), 1);
	assert_captured(all.out, "shm                     ready");
	ck_assert_int_eq(count_in(all.out, "chmod 600"), 1);
	program_run("sluice doctor shm" OTHER, 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("keys");
	TCase *keygen = program_case(suite, "keygen");
	TCase *runs = program_case(suite, "runs");
	TCase *tcase = program_case(suite, "commands");

	tcase_add_test(keygen, keygen_prints_one_line_with_a_new_key_and_closes_its_file_to_others);
	tcase_add_test(keygen, keygen_leaves_the_mode_of_a_pipe_alone);
	tcase_add_checked_fixture(tcase, keys_make, NULL);
	tcase_set_tags(runs, "full");
	tcase_add_checked_fixture(runs, keys_make, NULL);
	tcase_add_loop_test(runs, perf_runs_sealed_and_says_so, 0, COUNT_OF(sealed_runs));
	tcase_add_test(tcase, perf_tells_sealed_from_proved_and_from_clear);
	tcase_add_test(tcase, ping_shows_the_identity_and_cat_carries_a_stream);
	tcase_add_loop_test(tcase, each_client_names_a_mismatch_once, 0, COUNT_OF(mismatches));
	tcase_add_test(tcase, each_client_names_a_release_without_encryption_once);
	tcase_add_loop_test(tcase, a_removed_key_is_named_once, 0, 2);
	tcase_add_loop_test(tcase, a_key_log_that_others_could_reach_is_refused, 0,
			    COUNT_OF(unsafe_logs) - (geteuid() != 0));
	tcase_add_test(tcase, doctor_blames_the_key_file_and_no_device);
	return suite;
}

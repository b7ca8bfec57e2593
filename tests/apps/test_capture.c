/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice capture, of endpoints in this process and in others. */
#include <pcap/pcap.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tests/apps/forged.h"
#include "tests/apps/shell.h"
#include "tests/unit/loopback.h"

static struct program capture_start(pid_t pid, const char *options)
{
	const struct program program = watch_start("capture", pid, options);

	await_captured(program.err, "Capturing");
	return program;
}

static void expect_refusal(const char *options, const char *part)
{
	const struct program program = watch_start("capture", getpid(), options);

	program_expect(program, 1);
	assert_captured(program.err, part);
}

/* The file must be sound to its end. */
static int packets_in(const char *path)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *pcap = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const u_char *data;
	int count = 0;
	int got;

	ck_assert_msg(pcap, "%s", error);
	for (; (got = pcap_next_ex(pcap, &header, &data)) == 1; count++)
		ck_assert_int_lt(labs(header->ts.tv_sec - time(NULL)), 120);
	ck_assert_int_eq(got, PCAP_ERROR_BREAK);
	pcap_close(pcap);
	return count;
}

static void feed(struct tap *tap, int count, uint16_t len_bytes)
{
	static const uint8_t zeros[UINT16_MAX];
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	for (int i = 0; i < count; i++)
		tap_write(
			tap,
			&(struct tap_record){ .at_ns = now.tv_sec * S_NS, .len_bytes = len_bytes },
			zeros);
}

START_TEST(both_directions_of_the_chosen_endpoint_reach_wireshark)
{
	const struct sluice_options defaults = { 0 };
	const struct endpoint_pair pair = endpoint_pair_open(defaults, defaults);
	char client[SLUICE_ADDRESS_MAX];
	char server[SLUICE_ADDRESS_MAX];
	char text[4 * SLUICE_ADDRESS_MAX];

	sluice_address(pair.client, client, sizeof(client));
	sluice_address(pair.server, server, sizeof(server));
	expect_refusal("-w out", server);
	expect_refusal("-w out --addr :1", "nothing at :1");
	snprintf(text, sizeof(text), "-w out --addr %s", server);

	const struct program capture = capture_start(getpid(), text);

	ck_assert_int_eq(sluice_inject(pair.client, pair.to_server, "in", 2, 7, 0), 0);
	await_event(pair.server, pair.client, SLUICE_EVENT_MESSAGE);
	ck_assert_int_eq(sluice_inject(pair.server, pair.to_client, "out", 3, 8, 0), 0);
	await_event(pair.client, pair.server, SLUICE_EVENT_MESSAGE);
	endpoint_pair_close(pair);
	program_expect(capture, 0);
	assert_captured(capture.err, " 0 lost");

	snprintf(text, sizeof(text), "%s:1:7:696e\n%s:1:8:6f7574\n", client, server);
	ck_assert_str_eq(shell(TSHARK
			       " -r out -o udp.try_heuristic_first:TRUE"
			       " -o ip.check_checksum:TRUE -Y 'sluice.message && sluice.crc'"
			       " -T fields -E separator=: -e ip.src -e udp.srcport"
			       " -e ip.checksum.status -e sluice.imm -e sluice.message.data"),
			 text);
}
END_TEST

START_TEST(a_signal_leaves_a_whole_private_file_and_a_closed_tap)
{
	struct tap *tap = &forge_switch()->tap;
	const struct program capture = capture_start(getpid(), "-w out");
	struct stat file;

	feed(tap, 5, UINT16_MAX);
	kill(capture.pid, _i == 0 ? SIGINT : SIGTERM);
	program_expect(capture, 0);
	ck_assert_int_eq(packets_in("out"), 5);
	ck_assert(!tap_is_open(tap));
	ck_assert_int_eq(stat("out", &file), 0);
	ck_assert_int_eq(file.st_mode & 077, 0);
}
END_TEST

START_TEST(there_is_one_reader_at_a_time_and_a_dead_one_is_none)
{
	struct tap *tap = &forge_switch()->tap;
	const struct program first = capture_start(getpid(), "-w first");

	expect_refusal("-w second", "another capture");
	ck_assert(tap_is_open(tap));
	ck_assert_int_ne(access("second", F_OK), 0);
	program_kill(first);
	feed(tap, 3, 100);
	program_expect(watch_start("capture", getpid(), "--seconds 0.01 >second"), 0);
	ck_assert_int_eq(packets_in("second"), 0);
}
END_TEST

START_TEST(the_count_is_exact)
{
	struct tap *tap = &forge_switch()->tap;
	const struct program capture = capture_start(getpid(), "-w out --count 7");

	feed(tap, 20, 100);
	program_expect(capture, 0);
	ck_assert_int_eq(packets_in("out"), 7);
}
END_TEST

START_TEST(what_the_ring_cannot_hold_is_counted)
{
	struct tap *tap = &forge_switch()->tap;
	const struct program capture = capture_start(getpid(), "-w out");
	const int held = TAP_RING_BYTES / (8192 + sizeof(struct tap_record));
	char summary[64];

	kill(capture.pid, SIGSTOP);
	shell("until grep -q 'State:.T' /proc/%d/status; do sleep 0.01; done", capture.pid);
	feed(tap, held + 9, 8192);
	kill(capture.pid, SIGTERM);
	kill(capture.pid, SIGCONT);
	program_expect(capture, 0);
	snprintf(summary, sizeof(summary), "%d datagrams captured, 9 lost", held);
	assert_captured(capture.err, summary);
	ck_assert_int_eq(packets_in("out"), held);
}
END_TEST

START_TEST(it_ends_with_its_process)
{
	const struct program sender = program_start("sluice cat --to " ADDRESS MEMIF);

	shell("until '" APPS_DIR "/sluice' stat %d --interval 0.01 2>&1 | grep -q " ADDRESS
	      "; do sleep 0.01; done",
	      sender.pid);

	const struct program capture = capture_start(sender.pid, "-w out");

	shell("until [ $(wc -c <out) -gt 100 ]; do sleep 0.01; done");
	program_kill(sender);
	program_expect(capture, 0);
	ck_assert_int_gt(packets_in("out"), 0);
}
END_TEST

START_TEST(a_daemon_shows_and_gives_its_clients_traffic)
{
	const struct program daemon =
		program_start("sluiced/sluiced --dev udp --addr 127.0.0.1 --socket socket");
	const struct sluice_options options = { .device = "daemon:socket" };
	struct sluice_endpoint *client;
	struct sluice_endpoint *server;

	await_captured(daemon.err, "ready");
	ck_assert_int_eq(sluice_open(&options, &client, NULL), 0);
	ck_assert_int_eq(sluice_open(&options, &server, NULL), 0);

	const struct program capture = capture_start(daemon.pid, "-w out");

	loopback_connect(client, server);
	await_event(server, client, SLUICE_EVENT_INCOMING);
	await_event(client, server, SLUICE_EVENT_CONNECTED);
	program_expect(watch_start("stat", daemon.pid, "--json --interval 0.01 >frame"), 0);
	ck_assert_str_eq(
		shell("jq -c '.switches[0].clients | map(.pid == %d and .tx_datagrams > 1)'"
		      " frame",
		      getpid()),
		"[true,true]\n");
	sluice_close(client, 0);
	sluice_close(server, 0);
	program_kill(daemon);
	program_expect(capture, 0);
	ck_assert_str_eq(shell(TSHARK
			       " -r out -o udp.try_heuristic_first:TRUE -Y 'sluice.kind <= 3'"
			       " -T fields -e sluice.kind | sort -u"),
			 "1\n2\n3\n");
}
END_TEST

START_TEST(damage_ends_it_with_a_reason)
{
	int fd;
	struct tap *tap = &forge_endpoint(&fd)->tap;

	expect_refusal("-w /dev/full", "cannot write");
	expect_refusal("-w no/folder", "cannot create");
	ck_assert(!tap_is_open(tap));

	const struct program capture = capture_start(getpid(), "-w out");

	if (_i == 0)
		tap->written_bytes = UINT64_MAX / 2;
	else
		ck_assert_int_eq(ftruncate(fd, 0), 0);
	program_expect(capture, 1);
	assert_captured(capture.err, _i == 0 ? "damaged" : "short");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("capture");
	TCase *tcase = program_case(suite, "capture");

	tcase_add_test(tcase, both_directions_of_the_chosen_endpoint_reach_wireshark);
	tcase_add_loop_test(tcase, a_signal_leaves_a_whole_private_file_and_a_closed_tap, 0, 2);
	tcase_add_test(tcase, there_is_one_reader_at_a_time_and_a_dead_one_is_none);
	tcase_add_test(tcase, the_count_is_exact);
	tcase_add_test(tcase, what_the_ring_cannot_hold_is_counted);
	tcase_add_test(tcase, it_ends_with_its_process);
	tcase_add_test(tcase, a_daemon_shows_and_gives_its_clients_traffic);
	tcase_add_loop_test(tcase, damage_ends_it_with_a_reason, 0, 2);
	return suite;
}

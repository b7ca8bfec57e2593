/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice stat: of real streams that stall, of endpoints in this process, and of forged blocks. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/apps/forged.h"
#include "tests/apps/shell.h"
#include "tests/unit/loopback.h"

#define QUICK "--interval 0.01"
/* Longer than the time for which an absence is put down to scheduling. */
#define PATIENT "--interval 0.25"
#define ALONE	"unshare --map-root-user --pid --fork --kill-child --mount-proc "
#define TMUX	"tmux -f /dev/null -S tmux "

/* Polled while a command runs. */
static struct sluice_endpoint *attended[2];

static bool has_ended(struct program program)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, program.pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

static struct program stat_run(pid_t pid, const char *options, int status)
{
	const struct program program = watch_start("stat", pid, options);

	for (; !has_ended(program); sleep_ms(1)) {
		for (int i = 0; i < COUNT_OF(attended) && attended[i]; i++)
			sluice_poll(attended[i], NULL, 0);
	}
	program_expect(program, status);
	return program;
}

/* What jq's @filter makes of a frame of @pid. */
static const char *query(pid_t pid, const char *options, const char *filter)
{
	char line[128];

	snprintf(line, sizeof(line), "--json %s >frame", options);

	const struct program program = stat_run(pid, line, 0);

	close(program.out);
	close(program.err);
	return shell("jq -j '%s' frame", filter);
}

/* A stall takes a moment to build up, and longer on a busy machine. */
static void await_query(pid_t pid, const char *filter, const char *wanted)
{
	for (int tries = 100; strcmp(query(pid, PATIENT, filter), wanted) != 0; tries--)
		ck_assert_msg(tries > 0, "never '%s' in: %.3000s", wanted, shell("cat frame"));
}

#define CAUSE(direction) ".endpoints[0].peers[0]." direction ".cause"

struct stream {
	struct program listener;
	struct program sender;
};

/* An endless stream into a pipe that nobody reads. */
static struct stream stalled_stream(void)
{
	struct stream stream;
	int ends[2];
	char first;

	ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
	stream.listener = program_start_with("sluice cat --listen " ADDRESS MEMIF,
					     (struct streams){ .out = ends[1] });
	stream.sender = program_start("sluice cat --to " ADDRESS MEMIF " </dev/zero");
	ck_assert_int_eq(read(ends[0], &first, 1), 1);
	return stream;
}

START_TEST(a_stalled_reader_and_then_a_stopped_receiver_show_on_both_sides)
{
	const struct stream stream = stalled_stream();

	await_query(stream.sender.pid, CAUSE("sending"), "receiver_room");
	await_query(stream.listener.pid, CAUSE("receiving"), "not_consuming");

	const struct program table = stat_run(stream.sender.pid, QUICK, 0);

	assert_captured(table.out, "  " ADDRESS " ");
	assert_captured(table.out, "sending blocked: the receiver has no room yet");
	ck_assert_ptr_null(strchr(captured(table.out), '\033'));

	kill(stream.listener.pid, SIGSTOP);
	await_query(stream.listener.pid, CAUSE("receiving"), "stopped");
	await_query(stream.sender.pid, CAUSE("sending"), "peer_silent");
	program_kill(stream.listener);
	program_kill(stream.sender);
}
END_TEST

static void await_screen(const char *part)
{
	while (!strstr(shell(TMUX "capture-pane -p"), part))
		sleep_ms(20);
}

START_TEST(the_live_view_follows_changes_and_quits_on_q)
{
	int fd;
	struct counters *block = forge_endpoint(&fd);

	strcpy(block->slots[0].address, ADDRESS);
	shell(TMUX "new-session -d -x 80 -y 24 \"timeout --foreground 50 '" APPS_DIR
		   "/sluice' stat %d " QUICK "; echo \\$? >status\"",
	      getpid());
	await_screen(ADDRESS);
	block->slots[0].gauges.awaiting_grant = true;
	await_screen("! sending blocked: the receiver has no room yet for a large message");
	await_screen("q quits");
	shell(TMUX "send-keys q");
	ck_assert_str_eq(shell("until [ -s status ]; do sleep 0.02; done; cat status"), "0\n");
}
END_TEST

START_TEST(spent_credit_is_blamed_on_the_receiver_that_takes_no_events)
{
	const struct endpoint_pair pair =
		endpoint_pair_open((struct sluice_options){ 0 },
				   (struct sluice_options){ .receive_cap = { .sends = 3 } });

	attended[0] = pair.client;
	attended[1] = pair.server;
	while (sluice_inject(pair.client, pair.to_server, "x", 1, 0, 0) == 0)
		;
	await_query(getpid(),
		    "[.endpoints[].peers[] | [.sending.cause, .receiving.cause, .messages_sent,"
		    " .unconsumed.sends, .rtt_us > 0]] | tojson",
		    "[[\"receiver_credit\",null,3,0,true],[null,\"not_consuming\",0,3,true]]");
	endpoint_pair_close(pair);
}
END_TEST

START_TEST(a_spent_budget_for_unmatched_messages_is_named_and_counted)
{
	const struct endpoint_pair pair = endpoint_pair_open(
		(struct sluice_options){ 0 },
		(struct sluice_options){ .max_unmatched = 2, .receive_cap = { .sends = 3 } });
	const struct iovec iov = { (char[]){ 'x' }, 1 };

	attended[0] = pair.client;
	attended[1] = pair.server;
	ck_assert_int_eq(sluice_put(pair.client, pair.to_server, &iov, 1, 1, 0, 0, NULL, 0), 0);
	for (int i = 0; i < 10; i++)
		ck_assert_int_eq(sluice_send_tagged(pair.client, pair.to_server, &iov, 1, 0, 0,
						    NULL, SLUICE_QUEUE),
				 0);
	await_query(getpid(),
		    ".endpoints | [(.[0].peers[0] | .sending.cause, .blocked_s.unmatched > 0),"
		    " (.[1] | .unmatched, .unmatched_overflows, .unmatched_bytes > 0,"
		    " .accesses_refused, .peers[0].receiving.cause)] | tojson",
		    "[\"unmatched\",true,5,3,true,1,\"not_consuming\"]");

	const struct program table = stat_run(getpid(), QUICK, 0);

	assert_captured(table.out, "sending blocked: more tagged messages are unmatched");
	assert_captured(table.out, "tagged messages that wait for a receive: 5\n");
	assert_captured(table.out, "puts, gets and atomics refused: 1\n");
	endpoint_pair_close(pair);
}
END_TEST

/* A sleeper that sleeps through its timers is not polling either. */
START_TEST(an_application_that_stays_away_is_not_polling)
{
	const struct endpoint_pair pair =
		endpoint_pair_open((struct sluice_options){ 0 }, (struct sluice_options){ 0 });

	while (_i == 1 && sluice_arm(pair.client) != 0)
		sluice_poll(pair.client, NULL, 0);
	await_query(getpid(), CAUSE("receiving"), "not_polling");
	endpoint_pair_close(pair);
}
END_TEST

START_TEST(an_unanswered_connect_is_blamed_on_the_handshake)
{
	struct sluice_endpoint *client = loopback_open((struct sluice_options){ 0 });
	struct sluice_endpoint *deaf = loopback_open((struct sluice_options){ 0 });

	loopback_connect(client, deaf);
	attended[0] = client;
	await_query(getpid(), CAUSE("sending"), "handshake");
	sluice_close(client, 0);
	sluice_close(deaf, 0);
}
END_TEST

#define LANES "[.endpoints[].peers[] | [.lane, .lost, .sending.cause]] | tojson"

START_TEST(lanes_are_told_apart_and_a_lost_one_says_so)
{
	const struct sluice_connect_options options = { .lane = 5, .flags = SLUICE_RECONNECT };
	const struct endpoint_pair pair =
		endpoint_pair_open((struct sluice_options){ 0 }, (struct sluice_options){ 0 });
	char address[SLUICE_ADDRESS_MAX];
	char lines[SLUICE_ADDRESS_MAX + 16];
	sluice_peer_t peer;

	ck_assert_int_eq(sluice_address(pair.server, address, sizeof(address)), 0);
	ck_assert_int_eq(sluice_connect(pair.client, address, &options, &peer), 0);
	attended[0] = pair.client;
	await_query(getpid(), ".endpoints[0].peers[1] | .lane, .lost, .sending.cause",
		    "5falsehandshake");
	peer = await_event(pair.server, pair.client, SLUICE_EVENT_INCOMING).peer;
	await_event(pair.client, pair.server, SLUICE_EVENT_CONNECTED);
	attended[1] = pair.server;
	await_query(getpid(), LANES,
		    "[[0,false,null],[5,false,null],[0,false,null],[5,false,null]]");
	snprintf(lines, sizeof(lines), "\n  %s lane 5", address);
	assert_captured(stat_run(getpid(), QUICK, 0).out, lines);

	/* The next poll starts the pause before it dials, and nobody answers that. */
	ck_assert_int_eq(sluice_disconnect(pair.server, peer, 0, SLUICE_ABORT), 0);
	await_event(pair.client, pair.server, SLUICE_EVENT_LOST);
	sluice_poll(pair.client, NULL, 0);
	attended[0] = attended[1] = NULL;
	ck_assert_str_eq(query(getpid(), QUICK, ".endpoints[0].peers[1] | .lane, .lost"), "5true");
	attended[0] = pair.client;
	assert_captured(stat_run(getpid(), QUICK, 0).out,
			"\n    lost\n  ! sending blocked: the connection is lost");
	endpoint_pair_close(pair);
}
END_TEST

static const struct {
	struct peer_gauges gauges;
	const char *cause;
} causes[] = {
	{ { .blocked_ns = 1, .blocked_by = SLUICE_LIMIT_NETWORK }, "network" },
	{ { .window_full = true }, "network" },
	{ { .is_lost = true, .phase = PHASE_ENDED }, "lost" },
	{ { .blocked_ns = 1, .blocked_by = SLUICE_LIMIT_MEMORY }, "memory" },
	{ { .blocked_ns = 1, .blocked_by = SLUICE_LIMIT_UNMATCHED, .awaiting_grant = true },
	  "unmatched" },
	{ { .blocked_by = SLUICE_LIMIT_MEMORY }, "null" },
	{ { .unanswered = true, .window_full = true }, "peer_silent" },
	{ { .unanswered = true, .heard_ns = UINT64_MAX }, "null" },
	{ { .phase = 200, .blocked_ns = 1, .blocked_by = 200 }, "null" },
};

START_TEST(gauges_give_their_cause)
{
	int fd;

	forge_endpoint(&fd)->slots[0].gauges = causes[_i].gauges;
	ck_assert_str_eq(query(getpid(), QUICK, CAUSE("sending")), causes[_i].cause);
}
END_TEST

START_TEST(a_long_address_has_a_line_of_its_own_and_moves_are_counted)
{
	int fd;
	struct counters *block = forge_endpoint(&fd);

	strcpy(block->slots[0].address, "[fe80::1111:2222:3333:4444%eth0]:65535");
	block->stats.reroutes = 3;
	block->stats.moves = 2;
	ck_assert_str_eq(query(getpid(), QUICK, ".endpoints[0] | .reroutes, .moves"), "32");

	const struct program table = stat_run(getpid(), QUICK, 0);

	assert_captured(table.out, "source port: 3\n  moves to another address or link: 2\n");
	assert_captured(table.out, "\n  [fe80::1111:2222:3333:4444%eth0]:65535\n"
				   "                             0      0 ");
}
END_TEST

START_TEST(a_switch_shows_rates_and_the_client_that_it_drops_for)
{
	struct switch_traffic *traffic = &forge_switch()->slots[0].traffic;
	const struct program program =
		watch_start("stat", getpid(), "--json --interval 0.1 --count 3 >frames");

	for (; !has_ended(program); sleep_ms(1)) {
		traffic->rx_dropped++;
		traffic->rx_datagrams = 1000000000;
	}
	program_expect(program, 0);
	ck_assert_str_eq(shell("wc -l <frames"), "3\n");
	/* One for each millisecond at most. */
	ck_assert_str_eq(shell("jq -sc '[.[].switches[0].clients[0]] | max_by(.rx_dropped_per_s) | "
			       "[.port, .receiving.cause, .rx_datagrams, .rx_dropped_per_s < 1100]'"
			       " frames"),
			 "[7000,\"ring_full\",1000000000,true]\n");
}
END_TEST

START_TEST(text_in_a_block_stays_text)
{
	int fd;
	struct counters *block = forge_endpoint(&fd);

	strcpy(block->device, "a\"\033[2J\n%n\xc2\x9b\xc3\xa9");
	memset(block->address, 0xff, sizeof(block->address));
	memset(block->slots[0].address, 'x', sizeof(block->slots[0].address));
	memset(&block->slots[0].traffic, 0xff, sizeof(block->slots[0].traffic));
	memset(&block->asleep, 0xff, 1);

	ck_assert_str_eq(query(getpid(), QUICK, ".endpoints[0].device"), block->device);
	ck_assert_str_eq(shell("jq -j '.endpoints[0].peers[0].address | length' frame"), "56");

	const struct program table = stat_run(getpid(), QUICK, 0);

	assert_captured(table.out, "a\"\\033[2J\\n%n\\302\\233\\303\\251");
	for (const char *at = captured(table.out); *at; at++)
		ck_assert(*at == '\n' || (*at >= ' ' && *at <= '~'));
}
END_TEST

static const struct {
	size_t offset;
	uint32_t value;
	const char *fault;
} damages[] = {
	{ offsetof(struct counters, magic), 1, "not Sluice's" },
	{ offsetof(struct counters, version), 99, "another version" },
	{ offsetof(struct counters, slot_bytes), 0, "another version" },
	{ offsetof(struct counters, slot_count), 2, "more slots" },
	{ offsetof(struct counters, slot_count), UINT32_MAX, "more slots" },
	{ 0, 0, "cut short" },
};

START_TEST(a_damaged_block_is_refused_and_hides_no_other)
{
	int fd;

	memcpy((char *)forge_endpoint(&fd) + damages[_i].offset, &damages[_i].value, 4);
	if (_i == COUNT_OF(damages) - 1)
		ck_assert_int_eq(ftruncate(fd, 10), 0);
	assert_captured(stat_run(getpid(), QUICK, 1).err, damages[_i].fault);
	forge_endpoint(&fd);
	ck_assert_str_eq(query(getpid(), QUICK, "map(length) | tojson"), "[1,0,1]");
}
END_TEST

static const struct {
	const char *device;
	const char *json;
	const char *text;
} keyed[] = {
	{ "udp", "[true,true,\"web\"]", "\n    sealed as web\n" },
	{ "shm", "[true,false,\"web\"]", "\n    not sealed but proved as web\n" },
};

#define KEYING                                                                                     \
	"[.endpoints[] | [.has_keys, .peers[0].sealed, .peers[0].identity]] | unique[] | tojson"

START_TEST(a_peer_shows_its_identity_and_whether_it_is_sealed)
{
	const struct sluice_options options = { .device = keyed[_i].device, .key_file = "keys" };

	program_run("sluice keygen web > keys", 0);

	const struct endpoint_pair pair = endpoint_pair_open(options, options);

	ck_assert_str_eq(query(getpid(), QUICK, KEYING), keyed[_i].json);
	assert_captured(stat_run(getpid(), QUICK, 0).out, keyed[_i].text);
	endpoint_pair_close(pair);
}
END_TEST

START_TEST(callers_that_are_turned_away_for_their_keys_are_reported)
{
	program_run("sluice keygen web > keys", 0);

	const struct program listener =
		program_start(_i ? "sluice cat --listen " ADDRESS MEMIF
				 : "sluice cat --key-file keys --listen " ADDRESS MEMIF);
	const struct program caller =
		program_start(_i ? "sluice ping --count 1M --interval 0.01 --timeout 0.05 "
				   "--key-file keys " ADDRESS MEMIF
				 : "sluice ping --count 1M --interval 0.01 " ADDRESS MEMIF);

	await_captured(caller.err, "keys");
	await_query(listener.pid, ".endpoints[0].accepting.cause", _i ? "no_keys" : "caller_key");
	program_kill(caller);
	await_query(listener.pid, ".endpoints[0] | [.accepting, .drops.key > 0] | tojson",
		    "[null,true]");
	program_kill(listener);
}
END_TEST

START_TEST(identities_are_believed_no_more_than_the_rest_of_a_block)
{
	int fd;
	struct counters *block = forge_endpoint(&fd);
	const off_t end = lseek(fd, 0, SEEK_END);
	char name[2 * SLUICE_IDENTITY_MAX];

	/* As a release without keys may leave it. */
	block->slots[0].gauges.sealed = true;
	ck_assert_str_eq(query(getpid(), QUICK, KEYING), "[false,false,null]");

	memset(name, 'x', sizeof(name));
	name[0] = '\033';
	ck_assert_int_eq(pwrite(fd, name, sizeof(name), end), sizeof(name));
	block->identities_at = (uint64_t)end;
	block->stats.drop_forged = 3;
	ck_assert_str_eq(query(getpid(), QUICK, ".endpoints[0].peers[0].identity | length"), "64");

	const struct program table = stat_run(getpid(), QUICK, 0);

	assert_captured(table.out, "sealed as \\033xxx");
	assert_captured(table.out, "dropped: forged 3");
	block->identities_at = (uint64_t)end + sizeof(name) - 1;
	assert_captured(stat_run(getpid(), QUICK, 1).err, "cut short");
	block->identities_at = UINT64_MAX;
	assert_captured(stat_run(getpid(), QUICK, 1).err, "cut short");
}
END_TEST

START_TEST(a_process_without_endpoints_is_a_failure)
{
	int fd;

	assert_captured(stat_run(getpid(), "", 1).err, "has no Sluice endpoint");
	assert_captured(stat_run(INT32_MAX, "", 1).err, "there is no process");

	forge_endpoint(&fd);

	const struct program program = watch_start("stat", getpid(), QUICK " --count 1M");

	await_captured(program.out, "PEER");
	close(fd);
	program_expect(program, 1);
	assert_captured(program.err, "closed its endpoints");
}
END_TEST

/* In a PID namespace, so that all the processes in sight are ours. */
START_TEST(without_a_pid_every_process_is_shown)
{
	ck_assert_str_eq(shell("S='" APPS_DIR "/sluice' " ALONE "sh -c '"
			       "\"$S\" stat " QUICK "; "
			       "for link in a b; do \"$S\" cat --listen " ADDRESS
			       " --dev memif:$link & done; "
			       "until [ $(\"$S\" stat " QUICK " | grep -c \"endpoint " ADDRESS
			       "\") = 2 ]; "
			       "do :; done'"),
			 "No process that you may look into has a Sluice endpoint open.\n");
}
END_TEST

static const char *const misuses[] = {
	"sluice stat x",
	"sluice stat 0",
	"sluice stat 1 2",
	"sluice stat --interval 0",
	"sluice stat --count 0",
	"sluice capture",
	"sluice capture 4294967297",
	"sluice capture -w",
	"sluice capture -x",
	"sluice capture --nonsense",
	"sluice capture --seconds x",
};

START_TEST(misuse_exits_2)
{
	assert_captured(program_run(misuses[_i], 2).err, "--help");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("stat");
	TCase *tcase = program_case(suite, "stat");

	tcase_add_test(tcase, a_stalled_reader_and_then_a_stopped_receiver_show_on_both_sides);
	tcase_add_test(tcase, the_live_view_follows_changes_and_quits_on_q);
	tcase_add_test(tcase, spent_credit_is_blamed_on_the_receiver_that_takes_no_events);
	tcase_add_test(tcase, a_spent_budget_for_unmatched_messages_is_named_and_counted);
	tcase_add_loop_test(tcase, an_application_that_stays_away_is_not_polling, 0, 2);
	tcase_add_test(tcase, an_unanswered_connect_is_blamed_on_the_handshake);
	tcase_add_test(tcase, lanes_are_told_apart_and_a_lost_one_says_so);
	tcase_add_loop_test(tcase, gauges_give_their_cause, 0, COUNT_OF(causes));
	tcase_add_test(tcase, a_switch_shows_rates_and_the_client_that_it_drops_for);
	tcase_add_test(tcase, a_long_address_has_a_line_of_its_own_and_moves_are_counted);
	tcase_add_test(tcase, text_in_a_block_stays_text);
	tcase_add_loop_test(tcase, a_damaged_block_is_refused_and_hides_no_other, 0,
			    COUNT_OF(damages));
	tcase_add_loop_test(tcase, a_peer_shows_its_identity_and_whether_it_is_sealed, 0,
			    COUNT_OF(keyed));
	tcase_add_loop_test(tcase, callers_that_are_turned_away_for_their_keys_are_reported, 0, 2);
	tcase_add_test(tcase, identities_are_believed_no_more_than_the_rest_of_a_block);
	tcase_add_test(tcase, a_process_without_endpoints_is_a_failure);
	tcase_add_loop_test(tcase, misuse_exits_2, 0, COUNT_OF(misuses));
	if (getenv("SLUICE_TEST_FULL") || system(ALONE "true") == 0)
		tcase_add_test(tcase, without_a_pid_every_process_is_shown);
	else
		puts("Leaving out the test that needs a PID namespace.");
	return suite;
}

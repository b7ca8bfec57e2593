/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice cat, between two processes. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/apps/program.h"

#define LISTEN "sluice cat --listen " ADDRESS MEMIF
#define SEND   "sluice cat --to " ADDRESS MEMIF

/* A stall outlasts the timeout. */
#define IMPATIENT " --timeout 1"
#define STALL_MS  1400

#define MAX_BYTES (24 << 20)

static const size_t sizes[] = { 0, 1, (3 << 20) + 7 };
static char stream[MAX_BYTES];

/* A file of @len random bytes, which are also left in `stream`. */
static int random_file(size_t len)
{
	const int fd = memfd_create("input", MFD_CLOEXEC);

	for (size_t i = 0; i < len; i++)
		stream[i] = (char)((i * i * 0x9e3779b97f4a7c15u + i) >> 40);
	ck_assert_int_eq(pwrite(fd, stream, len, 0), len);
	return fd;
}

/* Read @fd to its end, and require the first @len bytes of `stream`. */
static void expect_stream(int fd, size_t len)
{
	static char got[1 << 16];
	size_t offset = 0;

	for (ssize_t count; (count = read(fd, got, sizeof(got))) > 0; offset += count) {
		ck_assert_uint_le(offset + count, len);
		ck_assert_int_eq(memcmp(got, stream + offset, count), 0);
	}
	ck_assert_uint_eq(offset, len);
}

struct transfer {
	struct program listener;
	struct program sender;
	int input; /* the sender's stdin, which we keep open */
};

/* A stream that has carried its first words, and waits for more. */
static struct transfer transfer_start(const char *listen, const char *send, int pipe_flags)
{
	struct transfer transfer = { .listener = program_start(listen) };
	int ends[2];

	ck_assert_int_eq(pipe2(ends, O_CLOEXEC | pipe_flags), 0);
	transfer.sender = program_start_with(send, (struct streams){ .in = ends[0] });
	transfer.input = ends[1];
	ck_assert_int_eq(write(transfer.input, "first ", 6), 6);
	await_captured(transfer.listener.out, "first ");
	ck_assert_int_eq(fcntl(ends[0], F_GETFL) & O_NONBLOCK, pipe_flags);
	return transfer;
}

START_TEST(any_bytes_arrive_exactly)
{
	const struct program sender =
		program_start_with(SEND, (struct streams){ .in = random_file(sizes[_i]) });
	const struct program listener = program_run(LISTEN, 0);

	program_expect(sender, 0);
	lseek(listener.out, 0, SEEK_SET);
	expect_stream(listener.out, sizes[_i]);
}
END_TEST

START_TEST(a_stalled_stdin_keeps_the_connection)
{
	const struct transfer t = transfer_start(LISTEN IMPATIENT, SEND, O_NONBLOCK);

	sleep_ms(STALL_MS);
	await_asleep(t.sender);
	await_asleep(t.listener);
	ck_assert_int_eq(write(t.input, "last", 4), 4);
	close(t.input);
	program_expect(t.sender, 0);
	program_expect(t.listener, 0);
	ck_assert_str_eq(captured(t.listener.out), "first last");
}
END_TEST

START_TEST(a_stalled_stdout_keeps_the_connection_and_stops_the_sender)
{
	const int input = random_file(MAX_BYTES);
	int ends[2];

	ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);

	const struct program listener =
		program_start_with(LISTEN, (struct streams){ .out = ends[1] });
	const struct program sender =
		program_start_with(SEND IMPATIENT, (struct streams){ .in = input });

	while (lseek(input, 0, SEEK_CUR) == 0)
		sleep_ms(2);
	sleep_ms(STALL_MS);
	await_asleep(sender);
	await_asleep(listener);
	ck_assert_int_lt(lseek(input, 0, SEEK_CUR), MAX_BYTES / 2);
	ck_assert_int_eq(fcntl(ends[1], F_GETFL) & O_NONBLOCK, 0);
	close(ends[1]);
	expect_stream(ends[0], MAX_BYTES);
	program_expect(sender, 0);
	program_expect(listener, 0);
}
END_TEST

START_TEST(the_sender_fails_if_the_listener_cannot_write)
{
	const struct program sender =
		program_start_with(SEND, (struct streams){ .in = random_file(100) });

	assert_captured(program_run(LISTEN " >/dev/full", 1).err, "cannot write");
	program_expect(sender, 1);
}
END_TEST

START_TEST(a_signal_fails_both_sides)
{
	const struct transfer t = transfer_start(LISTEN, SEND, 0);

	kill(_i ? t.sender.pid : t.listener.pid, _i ? SIGINT : SIGTERM);
	program_expect(t.sender, 1);
	program_expect(t.listener, 1);
	assert_captured(t.sender.err, "interrupted");
	assert_captured(t.listener.err, "interrupted");
}
END_TEST

START_TEST(a_killed_sender_is_not_the_end_of_the_stream)
{
	const struct transfer t = transfer_start(LISTEN IMPATIENT, SEND, 0);

	program_kill(t.sender);
	program_expect(t.listener, 1);
	assert_captured(t.listener.err, "cut short");
}
END_TEST

START_TEST(a_killed_listener_fails_the_sender)
{
	const struct transfer t = transfer_start(LISTEN, SEND IMPATIENT, 0);

	program_kill(t.listener);
	close(t.input);
	program_expect(t.sender, 1);
}
END_TEST

/* The link has two ends, so the first sender makes room by dying, unnoticed so far. */
START_TEST(a_second_sender_is_refused)
{
	const struct transfer t = transfer_start(LISTEN " --timeout 60", SEND, 0);

	program_kill(t.sender);

	const struct program second = program_start_with(
		SEND " --addr 198.18.0.9:7009", (struct streams){ .in = random_file(100) });

	program_expect(second, 1);
	assert_captured(second.err, "busy");
	program_kill(t.listener);
	ck_assert_int_eq(lseek(t.listener.out, 0, SEEK_END), strlen("first "));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("cat");
	TCase *tcase = program_case(suite, "cat");

	tcase_add_loop_test(tcase, any_bytes_arrive_exactly, 0, COUNT_OF(sizes));
	tcase_add_test(tcase, a_stalled_stdin_keeps_the_connection);
	tcase_add_test(tcase, a_stalled_stdout_keeps_the_connection_and_stops_the_sender);
	tcase_add_test(tcase, the_sender_fails_if_the_listener_cannot_write);
	tcase_add_loop_test(tcase, a_signal_fails_both_sides, 0, 2);
	tcase_add_test(tcase, a_killed_sender_is_not_the_end_of_the_stream);
	tcase_add_test(tcase, a_killed_listener_fails_the_sender);
	tcase_add_test(tcase, a_second_sender_is_refused);
	return suite;
}

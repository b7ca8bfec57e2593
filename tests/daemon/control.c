/* SPDX-License-Identifier: BSD-3-Clause */
/* The daemon's socket: who may attach, and what becomes of those who do not follow the protocol. */
#include "drivers/switch/control.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/daemon/sluiced.h"

#define STRANGER 65534
#define MEMBERS	 4242

static const struct sockaddr_un socket_name = { AF_UNIX, "sock" };
static struct end a, b;

static void await_readable(int fd)
{
	ck_assert_int_eq(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1), 1);
}

static int dial(void)
{
	const int fd = seqpacket_dial(&socket_name);

	ck_assert_int_ge(fd, 0);
	return fd;
}

struct reply {
	struct control_answer answer;
	int fds[CONTROL_FD_COUNT];
	int parts; /* that came before any hang-up */
	int connection;
};

/* Send one message on a new connection, which stays open. */
static struct reply exchange(const void *message, size_t len, int shown_fd)
{
	const int fd = dial();
	struct reply reply = { .connection = fd };

	ck_assert_int_eq(seqpacket_send(fd, message, len, shown_fd), 0);
	for (; reply.parts < CONTROL_FD_COUNT; reply.parts++) {
		await_readable(fd);
		if (seqpacket_receive(fd, &reply.answer, sizeof(reply.answer),
				      &reply.fds[reply.parts]) < 0)
			break;
	}
	return reply;
}

static void expect_service(struct program daemon)
{
	ends_open(&a, &b, DAEMON);
	ends_close(&a, &b);
	sluiced_stop(daemon, SIGTERM);
}

START_TEST(silent_connections_keep_nobody_out)
{
	const struct program daemon = sluiced_start(SERVE "--max-clients 2");
	const int first = dial();
	char byte;

	for (int i = 0; i < 100; i++)
		dial();
	await_readable(first);
	ck_assert_int_eq(recv(first, &byte, 1, 0), 0);
	expect_service(daemon);
}
END_TEST

START_TEST(garbage_gets_a_hang_up)
{
	static const size_t lengths[] = { 0, 1, 8, 15, 16, 17, 4096 };
	const struct program daemon = sluiced_start(SERVE);
	struct control_header garbage[512] = { { 0 } };

	for (int i = 0; i < COUNT_OF(lengths); i++) {
		garbage[0] = CONTROL_HEADER;
		garbage[0].magic += lengths[i] >= sizeof(struct control_request);
		ck_assert_int_eq(exchange(garbage, lengths[i], daemon.out).parts, 0);
	}
	expect_service(daemon);
}
END_TEST

START_TEST(only_the_ports_own_port_lock_wins_it_back)
{
	struct program daemon = sluiced_start(SERVE);
	struct control_request request = { .header = CONTROL_HEADER };
	const struct reply other = exchange(&request, sizeof(request), -1);
	const struct reply owner = exchange(&request, sizeof(request), -1);
	const int wrong[] = { other.fds[CONTROL_FD_PORT_LOCK], daemon.out, -1 };
	struct reply reply;

	ck_assert_int_lt(ftruncate(owner.fds[CONTROL_FD_MEMORY], 0), 0);
	ck_assert_int_eq(errno, EPERM);
	request.port = owner.answer.params.addr.port;
	program_kill(daemon);
	daemon = sluiced_start(SERVE);
	for (int i = 0; i < COUNT_OF(wrong); i++) {
		reply = exchange(&request, sizeof(request), wrong[i]);
		ck_assert_int_eq(reply.answer.status, -EADDRINUSE);
		ck_assert_int_eq(reply.parts, 1);
	}
	reply = exchange(&request, sizeof(request), owner.fds[CONTROL_FD_PORT_LOCK]);
	ck_assert_int_eq(reply.parts, CONTROL_FD_COUNT);
	ck_assert_int_eq(reply.fds[CONTROL_FD_PORT_LOCK], -1);
	expect_service(daemon);
}
END_TEST

/* A socket whose last close waits for as long as *@reader, which reads nothing, stays open. */
static int lingering_socket(int *reader)
{
	static const char filler[4096];
	const struct linger linger = { .l_onoff = 1, .l_linger = 600 };
	const int room = sizeof(filler);
	struct sockaddr_in addr = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	socklen_t len = sizeof(addr);
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	*reader = socket(AF_INET, SOCK_STREAM, 0);
	ck_assert_int_eq(setsockopt(*reader, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room)), 0);
	ck_assert_int_eq(bind(*reader, (struct sockaddr *)&addr, len), 0);
	ck_assert_int_eq(listen(*reader, 1), 0);
	ck_assert_int_eq(getsockname(*reader, (struct sockaddr *)&addr, &len), 0);
	ck_assert_int_eq(connect(fd, (struct sockaddr *)&addr, len), 0);
	for (int i = 0; i < 64; i++)
		send(fd, filler, sizeof(filler), MSG_DONTWAIT);
	ck_assert_int_eq(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)), 0);
	return fd;
}

/* Send @len bytes of a request, with a lingering socket as the last of @count descriptors. */
static int send_lingering(int fd, size_t len, size_t count)
{
	struct control_request request = { .header = CONTROL_HEADER };
	int reader;
	const int fds[] = { STDERR_FILENO, lingering_socket(&reader) };
	union {
		char bytes[CMSG_SPACE(sizeof(fds))];
		struct cmsghdr header;
	} control = { .header = { CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	const struct msghdr message = { .msg_iov = &(struct iovec){ &request, len },
					.msg_iovlen = 1,
					.msg_control = &control,
					.msg_controllen = control.header.cmsg_len };

	memcpy(control.bytes + CMSG_LEN(0), &fds[COUNT_OF(fds) - count], count * sizeof(int));
	if (sendmsg(fd, &message, MSG_NOSIGNAL) < 0) {
		ck_assert_int_eq(errno, EPIPE);
		close(reader);
	}
	close(fds[1]);
	return reader;
}

/* So that the test's own close of what it sends is never the last. */
static void suspend(struct program daemon)
{
	kill(daemon.pid, SIGSTOP);
	ck_assert_int_eq(waitpid(daemon.pid, NULL, WUNTRACED), daemon.pid);
}

static void expect_traffic(void)
{
	for (uint32_t i = 0; i < 20; i++) {
		sleep_ms(2);
		ck_assert_uint_eq(end_send(&a, i, 1, 100), 1);
		ck_assert_uint_eq(end_await(&b), 1);
	}
}

enum carrier {
	NEW_CONNECTION,
	BEHIND_GARBAGE,
	ATTACHED_CONNECTION,
	DOORBELL
};

static const struct {
	enum carrier carrier;
	size_t len;
	size_t count;
} handovers[] = {
	{ NEW_CONNECTION, sizeof(struct control_request), 1 },
	{ NEW_CONNECTION, sizeof(struct control_request), 2 },
	{ NEW_CONNECTION, 1, 1 },
	{ NEW_CONNECTION, 0, 1 },
	{ BEHIND_GARBAGE, 0, 1 },
	{ ATTACHED_CONNECTION, 1, 1 },
	{ DOORBELL, 1, 1 },
};

START_TEST(a_descriptor_whose_close_blocks_holds_nobody_up)
{
	const struct program daemon = sluiced_start(SERVE);
	const struct control_request request = { .header = CONTROL_HEADER };
	const struct reply attached = exchange(&request, sizeof(request), -1);
	const enum carrier carrier = handovers[_i].carrier;
	int fd = carrier == DOORBELL ? attached.fds[CONTROL_FD_DOORBELL] : attached.connection;

	ends_open(&a, &b, DAEMON);
	suspend(daemon);
	if (carrier == NEW_CONNECTION || carrier == BEHIND_GARBAGE)
		fd = dial();
	if (carrier == BEHIND_GARBAGE)
		ck_assert_int_eq(seqpacket_send(fd, "", 1, -1), 0);
	send_lingering(fd, handovers[_i].len, handovers[_i].count);
	kill(daemon.pid, SIGCONT);

	expect_traffic();
	ends_close(&a, &b);
	expect_service(daemon);
}
END_TEST

START_TEST(a_flood_of_blocking_closes_delays_only_newcomers)
{
	const struct program daemon = sluiced_start(SERVE);
	const struct control_request request = { .header = CONTROL_HEADER };
	int readers[100];

	ends_open(&a, &b, DAEMON);
	suspend(daemon);
	for (int i = 0; i < COUNT_OF(readers); i++)
		readers[i] = send_lingering(dial(), 0, 1);

	const int newcomer = dial();

	ck_assert_int_eq(seqpacket_send(newcomer, &request, sizeof(request), -1), 0);
	kill(daemon.pid, SIGCONT);
	expect_traffic();
	await_asleep(daemon);
	ck_assert_int_eq(poll(&(struct pollfd){ newcomer, POLLIN, 0 }, 1, 0), 0);

	for (int i = 0; i < COUNT_OF(readers); i++)
		close(readers[i]);
	await_readable(newcomer);
	ends_close(&a, &b);
	expect_service(daemon);
}
END_TEST

START_TEST(the_daemon_tells_a_later_version_its_own)
{
	const struct program daemon = sluiced_start(SERVE);
	const struct control_header request[8] = { { CONTROL_MAGIC, CONTROL_VERSION + 1 } };
	const struct reply reply = exchange(request, sizeof(request), -1);

	ck_assert_int_eq(reply.answer.status, -EPROTONOSUPPORT);
	ck_assert_uint_eq(reply.answer.header.version, CONTROL_VERSION);
	expect_service(daemon);
}
END_TEST

static const struct {
	struct control_header header;
	int err;
	const char *words;
} impostors[] = {
	{ { CONTROL_MAGIC, 99 }, -EPROTONOSUPPORT, "speaks control version 99" },
	{ { 0, 0 }, -EPROTO, "is not sluiced" },
};

START_TEST(a_client_names_what_answered_it)
{
	const int listen_fd = seqpacket_listen(&socket_name);
	const struct control_answer answer = { .header = impostors[_i].header };
	const struct program mock = { .pid = fork(), .err = -1 };

	if (mock.pid == 0) {
		await_readable(listen_fd);
		seqpacket_send(seqpacket_accept(listen_fd), &answer, sizeof(answer), -1);
		pause();
	}
	bed_expect_refusal(DAEMON, NULL, impostors[_i].err, impostors[_i].words);
	program_kill(mock);
}
END_TEST

static void become(uid_t user, gid_t group)
{
	ck_assert_int_eq(seteuid(0), 0);
	ck_assert_int_eq(setgroups(0, NULL), 0);
	ck_assert_int_eq(setegid(group), 0);
	ck_assert_int_eq(seteuid(user), 0);
}

START_TEST(the_sockets_group_decides_who_attaches)
{
	const struct program daemon = sluiced_start(SERVE "--group 4242");

	ck_assert_int_eq(chmod(".", 0755), 0);
	become(STRANGER, STRANGER);
	bed_expect_refusal(DAEMON, NULL, -EACCES, "may not attach");

	become(STRANGER, MEMBERS);
	ends_open(&a, &b, DAEMON);
	bed_expect_refusal(DAEMON, ":1023", -EACCES, "Only root may take port 1023");
	ck_assert_int_lt(open("sock.ports", O_RDONLY), 0);
	become(0, 0);
	ends_close(&a, &b);
	sluiced_stop(daemon, SIGTERM);
}
END_TEST

START_TEST(the_sockets_mode_is_as_asked_whatever_the_umask)
{
	struct stat status;

	umask(077);

	const struct program daemon = sluiced_start(SERVE "--mode 0606");

	ck_assert_int_eq(stat("sock", &status), 0);
	ck_assert_uint_eq(status.st_mode, S_IFSOCK | 0606);
	expect_service(daemon);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("daemon control");
	TCase *tcase = program_case(suite, "control");

	tcase_add_test(tcase, silent_connections_keep_nobody_out);
	tcase_add_test(tcase, garbage_gets_a_hang_up);
	tcase_add_test(tcase, only_the_ports_own_port_lock_wins_it_back);
	tcase_add_loop_test(tcase, a_descriptor_whose_close_blocks_holds_nobody_up, 0,
			    COUNT_OF(handovers));
	tcase_add_test(tcase, a_flood_of_blocking_closes_delays_only_newcomers);
	tcase_add_test(tcase, the_daemon_tells_a_later_version_its_own);
	tcase_add_loop_test(tcase, a_client_names_what_answered_it, 0, COUNT_OF(impostors));
	tcase_add_test(tcase, the_sockets_mode_is_as_asked_whatever_the_umask);
	if (geteuid() == 0)
		tcase_add_test(tcase, the_sockets_group_decides_who_attaches);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What is particular to memif: its files, its two roles, and peers that die. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "drivers/dpdk/eal.h"
#include "drivers/seqpacket.h"
#include "tests/drivers/bed.h"

#define DEVICE	   "memif:link"
#define SURVIVOR   "10.0.0.1:7000"
#define VICTIM	   "10.0.0.2:7000"
#define KILLS	   18
#define LOAD_BYTES 200

static const struct sockaddr_un link_socket = { .sun_family = AF_UNIX, .sun_path = "link" };
static struct end a, b;

/* A victim waits, stopped, for its turn. Then it floods the link with datagrams of its number. */
static pid_t victim_fork(uint32_t number)
{
	const pid_t pid = fork();

	ck_assert_int_ge(pid, 0);
	if (pid > 0)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	ck_assert_int_eq(eal_start(EAL_PLAIN, NULL), 0);
	(void)raise(SIGSTOP);
	end_open(&b, DEVICE, VICTIM);
	end_aim(&b, SURVIVOR);
	for (;;) {
		if (end_send(&b, number, 1, LOAD_BYTES) + end_poll(&b) == 0)
			sched_yield();
	}
}

/* Returns how many datagrams came from the victim @number. Its predecessor's may come first. */
static unsigned int survivor_step(uint32_t number)
{
	const unsigned int sent = end_send(&a, 0, DRIVER_BURST, LOAD_BYTES);
	const unsigned int count = end_poll(&a);
	unsigned int heard = 0;

	for (unsigned int i = 0; i < count; i++) {
		const bool late = a.received[i].data[0] != number;

		datagram_check(&a.received[i], number - late, LOAD_BYTES);
		heard += !late;
	}
	if (sent + count == 0)
		sched_yield();
	return heard;
}

START_TEST(the_survivor_outlives_peers_killed_under_load)
{
	const bool survivor_serves = _i;
	pid_t victims[KILLS];

	/* A process that has started the EAL cannot fork a user of it. */
	for (uint32_t i = 0; i < KILLS; i++)
		victims[i] = victim_fork(i);
	if (!survivor_serves)
		end_open(&b, DEVICE, VICTIM);
	end_open(&a, DEVICE, SURVIVOR);
	end_aim(&a, VICTIM);
	if (!survivor_serves)
		end_close(&b);

	for (uint32_t i = 0; i < KILLS; i++) {
		int status;

		ck_assert_int_eq(waitpid(victims[i], NULL, WUNTRACED), victims[i]);
		ck_assert_int_eq(kill(victims[i], SIGCONT), 0);
		for (unsigned int heard = 0; heard < 2000 + 100 * i;)
			heard += survivor_step(i);
		ck_assert_int_eq(kill(victims[i], SIGKILL), 0);
		while (waitpid(victims[i], &status, WNOHANG) == 0)
			survivor_step(i);
		ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	}
	ck_assert_uint_eq(a.drv->drops.rx + a.drv->drops.foreign, 0);
	end_open(&b, DEVICE, VICTIM);
	ends_join(&a, &b);
	ends_close(&a, &b);
}
END_TEST

START_TEST(a_peer_may_go_at_any_step_of_the_handshake)
{
	end_open(&a, DEVICE, NULL);
	end_open(&b, DEVICE, NULL);
	for (int steps = 0; steps < 60; steps++) {
		struct end *leaver = steps % 2 ? &a : &b;

		for (int i = 0; i < steps / 2; i++) {
			a.maintain_ns = b.maintain_ns = 0;
			end_poll(&a);
			end_poll(&b);
			usleep(10);
		}
		end_close(leaver);
		end_open(leaver, DEVICE, NULL);
	}
	ends_join(&a, &b);
	ends_close(&a, &b);
}
END_TEST

START_TEST(a_caller_that_talks_nonsense_is_dropped)
{
	end_open(&a, DEVICE, NULL);
	for (int i = 0; i < 200; i++) {
		const int fd = seqpacket_dial(&link_socket);

		ck_assert_int_ge(fd, 0);
		ck_assert_int_eq(write(fd, "hello", i % 2 ? 5 : 0), i % 2 ? 5 : 0);
		close(fd);
		for (int step = 0; step < 3; step++) {
			a.maintain_ns = 0;
			end_poll(&a);
		}
	}
	end_open(&b, DEVICE, NULL);
	ends_join(&a, &b);
	ends_close(&a, &b);
}
END_TEST

START_TEST(only_a_stale_socket_is_replaced_and_no_file_is_left)
{
	const int listener = seqpacket_listen(&link_socket);

	ck_assert_int_ge(listener, 0);
	bed_expect_refusal(DEVICE, NULL, -EADDRINUSE, "Another program");
	close(listener);
	ends_open(&a, &b, DEVICE);
	ends_close(&a, &b);
	ck_assert_int_eq(access("link", F_OK), -1);
	ck_assert_int_eq(access("link.lock", F_OK), -1);

	close(creat("precious", 0600));
	bed_expect_refusal("memif:precious", NULL, -EEXIST, "not a socket");
	ck_assert_int_eq(access("precious", F_OK), 0);
}
END_TEST

START_TEST(a_frame_too_long_for_the_peer_does_no_harm)
{
	const bool server_is_wide = _i;
	struct end *wide = server_is_wide ? &a : &b;
	struct end *narrow = server_is_wide ? &b : &a;

	end_open(&a, server_is_wide ? DEVICE ",mtu=9000" : DEVICE, NULL);
	end_open(&b, server_is_wide ? DEVICE : DEVICE ",mtu=9000", NULL);
	ends_join(&a, &b);
	/* Twice round the ring, where an overlong frame would have left its mark. */
	for (uint32_t i = 0; i < narrow->drv->rx_slots; i++) {
		ck_assert_uint_eq(end_send(wide, i, 1, 8000), 1);
		ck_assert_uint_eq(end_send(wide, i, 1, 1472), 1);
		ck_assert_uint_eq(end_await(narrow), 1);
		datagram_check(&narrow->received[0], i, 1472);
	}
	ck_assert_uint_eq(wide->drv->drops.tx + narrow->drv->drops.rx, narrow->drv->rx_slots);
	ends_close(&a, &b);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("memif");
	TCase *tcase = bed_case(suite, "link");

	tcase_add_test(tcase, a_peer_may_go_at_any_step_of_the_handshake);
	tcase_add_test(tcase, a_caller_that_talks_nonsense_is_dropped);
	tcase_add_test(tcase, only_a_stale_socket_is_replaced_and_no_file_is_left);
	tcase_add_loop_test(tcase, a_frame_too_long_for_the_peer_does_no_harm, 0, 2);
	tcase_add_loop_test(bed_case(suite, "kills"), the_survivor_outlives_peers_killed_under_load,
			    0, 2);
	return suite;
}

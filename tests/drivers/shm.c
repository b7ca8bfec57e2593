/* SPDX-License-Identifier: BSD-3-Clause */
/* What is particular to the "shm" device: many peers, and ones that stall, die or misbehave. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "drivers/seqpacket.h"
#include "drivers/shm/shm.h"
#include "drivers/shm/sockets.h"
#include "tests/drivers/bed.h"

#define CROWD	    100
#define KILLS	    1000
#define RALLIES	    2000
#define OTHER_USER  65534
#define LARGE_BYTES 8000

static struct end a, b;

static void setup(void)
{
	ends_open(&a, &b, "shm");
}

static void teardown(void)
{
	ends_close(&a, &b);
}

static unsigned int poll_and_maintain(struct end *end)
{
	end->maintain_ns = 0;
	return end_poll(end);
}

static uint16_t source_port(struct end *end, unsigned int index)
{
	struct net_addr from;

	end->drv->ops->rx_source(end->drv, &end->received[index], &from);
	return from.port;
}

static void call_a(struct end *end, const char *address)
{
	end_open(end, "shm", address);
	end_aim(end, end_address(&a));
}

static void expect_b_is_heard(uint32_t number)
{
	end_send(&b, number, 1, 32);
	ck_assert_uint_eq(end_await(&a), 1);
	datagram_check(&a.received[0], number, 32);
}

static unsigned int count_channel_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned int count = 0;
	char line[512];

	while (fgets(line, sizeof(line), maps) != NULL)
		count += strstr(line, "sluice-channel") != NULL;
	(void)fclose(maps);
	return count;
}

static void expect_why(struct end *end, const char *words)
{
	char text[64];

	end_send(end, 0, 1, 32);
	ck_assert(end->route.unreachable);
	end->drv->ops->route_explain(end->drv, &end->route, text, sizeof(text));
	ck_assert_msg(strstr(text, words) != NULL, "no '%s' in '%s'", words, text);
}

START_TEST(refusals_say_why)
{
	bed_expect_refusal("shm", end_address(&a), -EADDRINUSE, "is in use");
	bed_expect_refusal("shm", "198.18.0.1:7000", -EADDRNOTAVAIL, "Give only a port");
	bed_expect_refusal("shm:name", NULL, -EINVAL, "takes no name");
	end_aim(&a, "198.18.0.1:7000");
	expect_why(&a, "only 127.0.0.1");
}
END_TEST

START_TEST(a_port_is_reached_again_when_it_has_a_new_owner)
{
	char address[80];

	(void)snprintf(address, sizeof(address), ":%u", b.drv->addr.port);
	end_close(&b);
	poll_and_maintain(&a);
	expect_why(&a, "no shm endpoint");
	end_open(&b, "shm", address);
	poll_and_maintain(&a);
	end_send(&a, 5, 1, 32);
	ck_assert(!a.route.unreachable);
	ck_assert_uint_eq(end_await(&b), 1);
	datagram_check(&b.received[0], 5, 32);
}
END_TEST

START_TEST(quiet_peers_leave_the_poll_and_are_still_heard)
{
	static struct end crowd[CROWD];

	for (int i = 0; i < CROWD; i++) {
		call_a(&crowd[i], NULL);
		end_send(&crowd[i], i, 1, 32);
		ck_assert_uint_eq(poll_and_maintain(&a), 1);
	}
	poll_and_maintain(&a);
	poll_and_maintain(&a);
	ck_assert_uint_eq(shm_of(a.drv)->busy_count, 0);

	for (int i = CROWD - 1; i >= 0; i--) {
		end_send(&crowd[i], i, 1, 32);
		for (int polls = 0; a.drv->ops->rx_burst(a.drv, a.received) == 0; polls++)
			ck_assert_int_lt(polls, CROWD / 2);
		datagram_check(&a.received[0], i, 32);
		ck_assert_uint_eq(source_port(&a, 0), crowd[i].drv->addr.port);
		end_close(&crowd[i]);
	}
}
END_TEST

START_TEST(a_full_peer_delays_no_other)
{
	struct end stalled;
	const struct route to_b = a.route;

	end_open(&stalled, "shm", NULL);
	end_aim(&a, end_address(&stalled));
	for (int i = 0; i < CHANNEL_SLOTS + 10; i++)
		ck_assert_uint_eq(end_send(&a, i, 1, 32), 1);
	ck_assert_uint_eq(a.drv->drops.tx, 10);
	a.route = to_b;
	end_send(&a, 7, 1, 32);
	ck_assert_uint_eq(end_poll(&b), 1);
	end_close(&stalled);
}
END_TEST

START_TEST(a_flooding_peer_starves_no_other)
{
	struct end flooder;
	unsigned int from_b = 0;

	call_a(&flooder, NULL);
	for (int i = 0; i < 10; i++)
		end_send(&flooder, 0, DRIVER_BURST, 32);
	ck_assert_uint_eq(poll_and_maintain(&a), DRIVER_BURST);
	end_send(&b, 0, 1, 32);
	for (int i = 0; i < 2; i++) {
		for (unsigned int left = end_poll(&a); left > 0; left--)
			from_b += source_port(&a, left - 1) == b.drv->addr.port;
	}
	ck_assert_uint_eq(from_b, 1);
	end_close(&flooder);
}
END_TEST

/* Build datagram @number in the ring. False if there is no room. */
static bool send_in_place(struct end *end, uint32_t number, uint16_t len_bytes)
{
	struct datagram dgram = { .data = end->drv->ops->tx_claim(end->drv, &end->route) };

	if (dgram.data == NULL)
		return false;
	datagram_fill(&dgram, number, len_bytes);
	end->drv->ops->tx_commit(end->drv, len_bytes);
	end->drv->ops->tx_notify(end->drv);
	return true;
}

static uint16_t mixed_bytes(uint32_t number)
{
	return number % 4 == 0 ? 32 + number % 128 : a.drv->datagram_bytes - number % 100;
}

START_TEST(a_sender_that_fills_the_ring_spares_what_is_lent)
{
	uint32_t sent = 0;

	for (uint32_t received = 0; received < 4 * CHANNEL_SLOTS;) {
		const unsigned int count = end_poll(&a);

		while (send_in_place(&b, sent, mixed_bytes(sent)))
			sent++;
		ck_assert_uint_ge(sent - received - count, a.drv->rx_slots);
		for (unsigned int i = 0; i < count; i++, received++)
			datagram_check(&a.received[i], received, mixed_bytes(received));
	}
	ck_assert_uint_eq(b.drv->drops.tx, 0);
}
END_TEST

START_TEST(a_claim_that_is_not_used_sends_nothing)
{
	ck_assert_ptr_nonnull(b.drv->ops->tx_claim(b.drv, &b.route));
	ck_assert_uint_eq(end_poll(&a), 0);
	expect_b_is_heard(1);
	end_aim(&b, "198.18.0.1:7000");
	ck_assert(!send_in_place(&b, 2, LARGE_BYTES));
}
END_TEST

START_TEST(idle_polls_warm_a_ring_until_it_is_warm_or_gone)
{
	struct end callee;

	ck_assert(send_in_place(&a, 1, LARGE_BYTES));
	for (int polls = 0; shm_of(a.drv)->cold != NULL; polls++) {
		ck_assert_int_lt(polls, 1000);
		end_poll(&a);
	}
	end_open(&callee, "shm", NULL);
	end_aim(&a, end_address(&callee));
	ck_assert(send_in_place(&a, 2, LARGE_BYTES));
	ck_assert_ptr_nonnull(shm_of(a.drv)->cold);
	end_close(&callee);
	a.drv->ops->maintain(a.drv, 0);
	ck_assert_ptr_null(shm_of(a.drv)->cold);
}
END_TEST

START_TEST(what_is_lent_outlives_its_sender)
{
	struct end caller;

	call_a(&caller, NULL);
	ck_assert(send_in_place(&caller, 1, LARGE_BYTES));
	end_close(&caller);
	ck_assert_uint_eq(poll_and_maintain(&a), 1);
	a.drv->ops->maintain(a.drv, 0);
	a.drv->ops->maintain(a.drv, 0);
	datagram_check(&a.received[0], 1, LARGE_BYTES);
}
END_TEST

static _Noreturn void send_until_killed(const char *address)
{
	struct end end;

	alarm(60);
	call_a(&end, address);
	for (uint32_t number = 0;;) {
		const uint64_t dropped = end.drv->drops.tx;

		end_send(&end, number, 1, number % 2 ? LARGE_BYTES : 60);
		number += end.drv->drops.tx == dropped;
	}
}

static uint32_t receive_from_victim(uint32_t next)
{
	const unsigned int count = poll_and_maintain(&a);

	for (unsigned int i = 0; i < count; i++, next++)
		datagram_check(&a.received[i], next, next % 2 ? LARGE_BYTES : 60);
	return next;
}

START_TEST(peers_killed_in_mid_send_leave_nothing_behind)
{
	const unsigned int descriptors = bed_count_descriptors();
	const unsigned int mappings = count_channel_mappings();
	const unsigned int pipes = shm_of(a.drv)->pipe_count;
	char address[80];
	struct end scout;

	call_a(&scout, NULL);
	(void)snprintf(address, sizeof(address), "%s", end_address(&scout));
	end_close(&scout);
	for (uint32_t i = 0; i < KILLS; i++) {
		struct pollfd wait = { .fd = a.drv->wait_fd, .events = POLLIN };
		const pid_t victim = fork();
		uint32_t next = 0;

		ck_assert_int_ge(victim, 0);
		if (victim == 0)
			send_until_killed(address);
		while ((next = receive_from_victim(next)) <= i % 4) {
			if (a.drv->ops->arm(a.drv))
				poll(&wait, 1, -1);
		}
		kill(victim, SIGKILL);
		waitpid(victim, NULL, 0);
		while (shm_of(a.drv)->pipe_count > pipes)
			next = receive_from_victim(next);
		expect_b_is_heard(i);
	}
	ck_assert_uint_eq(bed_count_descriptors(), descriptors);
	ck_assert_uint_eq(count_channel_mappings(), mappings);
}
END_TEST

START_TEST(garbage_from_one_peer_harms_no_other)
{
	static const uint8_t data[CHANNEL_MAX_DATAGRAM_BYTES];
	unsigned int received = 0;

	srandom(1);
	for (int round = 0; round < 50; round++) {
		const int socket = shm_socket_dial(NULL, a.drv->addr.port);
		struct channel ch;

		ck_assert_int_eq(
			shm_socket_offer(socket, false, &(struct shm_ends){ .local.port = 1 }, &ch),
			0);
		for (int i = 0; i < 100; i++)
			channel_put(&ch,
				    &(struct channel_meta){ .len_bytes = random() % sizeof(data) },
				    data);
		for (int i = 0; i < 1000 * round; i++)
			((uint8_t *)ch.mapping)[random() % channel_bytes(ch.bulk_bytes)] = random();
		for (int polls = 0; polls < 20; polls++) {
			for (unsigned int left = poll_and_maintain(&a); left > 0;
			     left--, received++)
				ck_assert_uint_le(a.received[left - 1].len_bytes,
						  a.drv->datagram_bytes);
		}
		end_aim(&a, ":1");
		ck_assert_uint_eq(end_send(&a, 0, DRIVER_BURST, LARGE_BYTES), DRIVER_BURST);
		expect_b_is_heard(round);
		channel_close(&ch);
		close(socket);
	}
	ck_assert_uint_gt(received, 0);
	ck_assert_uint_gt(a.drv->drops.rx, 0);
}
END_TEST

START_TEST(a_bad_offer_is_hung_up_on)
{
	struct channel ch;
	const int memfd = channel_create(&ch, CHANNEL_BULK_BYTES);
	const struct {
		uint16_t version_and_port[2];
		size_t len;
		int attached;
	} offers[] = {
		{ { 2, 1 }, 4, memfd }, { { 1, 0 }, 4, memfd },		{ { 1, 1 }, 3, memfd },
		{ { 1, 1 }, 4, -1 },	{ { 1, 1 }, 4, STDERR_FILENO },
	};
	const unsigned int descriptors = bed_count_descriptors();

	for (size_t i = 0; i < sizeof(offers) / sizeof(offers[0]); i++) {
		const int socket = shm_socket_dial(NULL, a.drv->addr.port);

		/* Until it speaks, a caller holds up nobody. */
		poll_and_maintain(&a);
		expect_b_is_heard(i);
		ck_assert(channel_doorbell_clear(socket));
		seqpacket_send(socket, offers[i].version_and_port, offers[i].len,
			       offers[i].attached);
		poll_and_maintain(&a);
		ck_assert(!channel_doorbell_clear(socket));
		ck_assert_uint_eq(a.drv->drops.rx, i + 1);
		close(socket);
	}
	ck_assert_uint_eq(bed_count_descriptors(), descriptors);
}
END_TEST

START_TEST(another_user_can_neither_call_nor_answer)
{
	struct sockaddr_un name = { 0 }, squatted = { 0 };
	socklen_t len = sizeof(name), squatted_len = sizeof(squatted);

	getsockname(shm_of(a.drv)->listener, (struct sockaddr *)&name, &len);
	getsockname(shm_of(b.drv)->listener, (struct sockaddr *)&squatted, &squatted_len);
	end_close(&b);
	ck_assert_int_eq(seteuid(OTHER_USER), 0);
	const int caller = seqpacket_dial(&name);
	const int squatter = seqpacket_listen(&squatted);

	ck_assert_int_eq(seteuid(0), 0);
	ck_assert(caller >= 0 && squatter >= 0);
	poll_and_maintain(&a);
	ck_assert_uint_eq(a.drv->drops.foreign, 1);
	ck_assert(!channel_doorbell_clear(caller));
	expect_why(&a, "Permission denied");
	end_open(&b, "shm", NULL);
}
END_TEST

START_TEST(a_caller_waits_out_a_lack_of_descriptors)
{
	struct pollfd wait = { .fd = a.drv->wait_fd, .events = POLLIN };
	struct rlimit limit;
	struct end caller;

	call_a(&caller, NULL);
	end_send(&caller, 0, 1, 32);
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1, limit.rlim_max });
	const bool sleeps =
		poll_and_maintain(&a) == 0 && a.drv->ops->arm(a.drv) && poll(&wait, 1, 0) == 0;

	setrlimit(RLIMIT_NOFILE, &limit);
	ck_assert(sleeps);
	ck_assert_uint_eq(poll_and_maintain(&a), 1);
	end_close(&caller);
}
END_TEST

/* With no maintain() and no timeout, so that a lost wake-up is never made good. */
static void sleep_for(struct end *end, uint32_t number)
{
	struct pollfd wait = { .fd = end->drv->wait_fd, .events = POLLIN };

	while (end->drv->ops->rx_burst(end->drv, end->received) == 0) {
		if (end->drv->ops->arm(end->drv))
			poll(&wait, 1, -1);
	}
	datagram_check(&end->received[0], number, 32);
}

static void *serve_rallies(void *end)
{
	for (uint32_t i = 0; i < RALLIES; i++) {
		end_send(end, i, 1, 32);
		sleep_for(end, i);
	}
	return NULL;
}

START_TEST(a_sleeper_is_woken_by_a_new_caller_and_by_every_datagram)
{
	struct end caller;
	pthread_t thread;

	call_a(&caller, NULL);
	end_aim(&a, end_address(&caller));
	ck_assert_int_eq(pthread_create(&thread, NULL, serve_rallies, &caller), 0);
	for (uint32_t i = 0; i < RALLIES; i++) {
		sleep_for(&a, i);
		end_send(&a, i, 1, 32);
	}
	ck_assert_int_eq(pthread_join(thread, NULL), 0);
	end_close(&caller);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("shm");
	TCase *tcase = bed_case(suite, "shm");

	tcase_add_checked_fixture(tcase, setup, teardown);
	tcase_add_test(tcase, refusals_say_why);
	tcase_add_test(tcase, a_port_is_reached_again_when_it_has_a_new_owner);
	tcase_add_test(tcase, quiet_peers_leave_the_poll_and_are_still_heard);
	tcase_add_test(tcase, a_full_peer_delays_no_other);
	tcase_add_test(tcase, a_flooding_peer_starves_no_other);
	tcase_add_test(tcase, a_sender_that_fills_the_ring_spares_what_is_lent);
	tcase_add_test(tcase, a_claim_that_is_not_used_sends_nothing);
	tcase_add_test(tcase, idle_polls_warm_a_ring_until_it_is_warm_or_gone);
	tcase_add_test(tcase, what_is_lent_outlives_its_sender);
	tcase_add_test(tcase, garbage_from_one_peer_harms_no_other);
	tcase_add_test(tcase, a_bad_offer_is_hung_up_on);
	if (geteuid() == 0)
		tcase_add_test(tcase, another_user_can_neither_call_nor_answer);
	tcase_add_test(tcase, a_caller_waits_out_a_lack_of_descriptors);
	tcase_add_test(tcase, a_sleeper_is_woken_by_a_new_caller_and_by_every_datagram);
	tcase_add_test(tcase, peers_killed_in_mid_send_leave_nothing_behind);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Waiting through io_uring. An endpoint is polled only when the ring says that its descriptor is
 * readable, or when it refuses to be armed, so a missing wake-up hangs the test.
 */
#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/sluice.h"
#include "tests/support/suite.h"

#define EXIT_SKIP    77
#define RING_ENTRIES 8
#define TIMEOUT_S    30
#define CONNECT_NS   100000000

/* One with true wake-ups, and one with a timed back-off. */
static const struct {
	const char *device;
	const char *address;
} beds[] = { { "udp", "127.0.0.1:" }, { "ring:uring", NULL } };

static struct side {
	struct sluice_endpoint *ep;
	bool armed;	/* and not called since */
	bool watched;	/* the ring has a request for its descriptor */
	bool declining; /* takes no events, and so gives no credit back */
	unsigned int wake_ups;
	unsigned int seen[SLUICE_EVENT_WAKE + 1];
	struct sluice_event last[SLUICE_EVENT_WAKE + 1];
	char text[16]; /* of the last message */
} client, server;

static struct io_uring ring;
static char server_address[SLUICE_ADDRESS_MAX];

static void side_poll(struct side *side)
{
	struct sluice_event event;
	const int count = sluice_poll(side->ep, &event, side->declining ? 0 : 1);

	side->armed = false;
	ck_assert_int_ge(count, 0);
	if (count == 0)
		return;
	side->seen[event.type]++;
	side->last[event.type] = event;
	if (event.type == SLUICE_EVENT_MESSAGE)
		snprintf(side->text, sizeof(side->text), "%.*s", (int)event.len,
			 (const char *)event.data);
}

/* False if it had to be polled instead. */
static bool side_arm(struct side *side)
{
	if (!side->ep || side->armed)
		return true;

	const int err = sluice_arm(side->ep);

	if (err == -EAGAIN) {
		side_poll(side);
		return false;
	}
	ck_assert_int_eq(err, 0);
	side->armed = true;
	if (!side->watched) {
		struct io_uring_sqe *request = io_uring_get_sqe(&ring);

		io_uring_prep_poll_add(request, sluice_fd(side->ep), POLLIN);
		io_uring_sqe_set_data(request, side);
		side->watched = true;
	}
	return true;
}

/* Sleep in the ring until one side is due, and poll that side. */
static void turn(void)
{
	struct io_uring_cqe *completion;

	if (!side_arm(&client) || !side_arm(&server))
		return;
	ck_assert_int_ge(io_uring_submit(&ring), 0);
	ck_assert_int_eq(io_uring_wait_cqe(&ring, &completion), 0);
	ck_assert_int_eq(completion->res, POLLIN);

	struct side *side = io_uring_cqe_get_data(completion);

	io_uring_cqe_seen(&ring, completion);
	side->watched = false;
	side->wake_ups++;
	side_poll(side);
}

static struct sluice_event await_event(struct side *side, enum sluice_event_type type)
{
	client.armed = false; /* the test may have called it */
	while (side->seen[type] == 0)
		turn();
	side->seen[type]--;
	return side->last[type];
}

static void open_sides(int bed)
{
	const struct sluice_options options = { .device = beds[bed].device,
						.address = beds[bed].address,
						.peer_timeout_ns = SLUICE_FOREVER };
	struct sluice_error error;

	ck_assert_int_eq(io_uring_queue_init(RING_ENTRIES, &ring, 0), 0);
	ck_assert_msg(sluice_open(&options, &server.ep, &error) == 0, "%s", error.text);
	ck_assert_msg(sluice_open(&options, &client.ep, &error) == 0, "%s", error.text);
	ck_assert_int_ge(sluice_address(server.ep, server_address, sizeof(server_address)), 0);
}

static void close_sides(void)
{
	io_uring_queue_exit(&ring);
	sluice_close(client.ep, 0);
	if (server.ep)
		sluice_close(server.ep, 0);
}

static sluice_peer_t connect_sides(int bed, uint32_t send_cap)
{
	const struct sluice_connect_options options = { .send_cap.sends = send_cap };
	sluice_peer_t peer;

	open_sides(bed);
	ck_assert_int_eq(sluice_connect(client.ep, server_address, &options, &peer), 0);
	await_event(&client, SLUICE_EVENT_CONNECTED);
	await_event(&server, SLUICE_EVENT_INCOMING);
	return peer;
}

START_TEST(a_message_and_its_completion_wake_the_ring)
{
	static char text[] = "hello";
	const sluice_peer_t peer = connect_sides(_i, 0);
	const struct iovec iov = { text, strlen(text) };

	while (!side_arm(&server))
		continue;
	server.wake_ups = 0;
	ck_assert_int_eq(sluice_send(client.ep, peer, &iov, 1, 7, text, SLUICE_COMPLETION), 0);
	ck_assert_uint_eq(await_event(&server, SLUICE_EVENT_MESSAGE).imm, 7);
	ck_assert_str_eq(server.text, text);

	const struct sluice_event sent = await_event(&client, SLUICE_EVENT_SENT);

	ck_assert_int_eq(sent.status, 0);
	ck_assert_ptr_eq(sent.context, text);
	ck_assert_uint_gt(server.wake_ups, 0);
}
END_TEST

START_TEST(returning_credit_wakes_the_ring)
{
	static char text[] = "first";
	const sluice_peer_t peer = connect_sides(_i, 1);
	const struct iovec iov = { text, strlen(text) };
	struct sluice_cost cost;

	server.declining = true;
	ck_assert_int_eq(sluice_send(client.ep, peer, &iov, 1, 0, NULL, SLUICE_COMPLETION), 0);
	ck_assert_int_eq(sluice_inject(client.ep, peer, "next", 4, 0, 0), -EAGAIN);
	ck_assert_int_eq(sluice_cost(client.ep, SLUICE_OP_INJECT, 4, &cost), 0);
	ck_assert_int_eq(sluice_notify_credits(client.ep, peer, cost), 0);
	await_event(&client, SLUICE_EVENT_SENT);
	ck_assert_uint_eq(client.seen[SLUICE_EVENT_CREDITS], 0);

	server.declining = false;
	side_poll(&server);
	ck_assert_uint_eq(await_event(&client, SLUICE_EVENT_CREDITS).peer, peer);
	ck_assert_int_eq(sluice_inject(client.ep, peer, "next", 4, 0, 0), 0);
}
END_TEST

/* The server is open but never polled, so nothing at all comes back. */
START_TEST(a_timer_wakes_the_ring)
{
	const struct sluice_connect_options options = { .timeout_ns = CONNECT_NS };
	sluice_peer_t peer;

	open_sides(_i);

	struct sluice_endpoint *silent = server.ep;

	server.ep = NULL;
	ck_assert_int_eq(sluice_connect(client.ep, server_address, &options, &peer), 0);
	ck_assert_int_eq(await_event(&client, SLUICE_EVENT_DISCONNECTED).status, -ETIMEDOUT);
	ck_assert_uint_gt(client.wake_ups, 0);
	server.ep = silent;
}
END_TEST

static void skip_without_io_uring(void)
{
	const int err = io_uring_queue_init(RING_ENTRIES, &ring, 0);

	if (err == -EPERM || err == -EACCES || err == -ENOSYS) {
		printf("SKIP: this kernel does not allow io_uring: %s\n", strerror(-err));
		exit(getenv("SLUICE_TEST_FULL") != NULL ? EXIT_FAILURE : EXIT_SKIP);
	}
	if (err == 0)
		io_uring_queue_exit(&ring);
}

Suite *test_suite(void)
{
	const int bed_count = sizeof(beds) / sizeof(*beds);

	skip_without_io_uring();

	Suite *suite = suite_create("uring");
	TCase *tcase = tcase_create("uring");

	tcase_set_timeout(tcase, TIMEOUT_S);
	tcase_add_checked_fixture(tcase, NULL, close_sides);
	tcase_add_loop_test(tcase, a_message_and_its_completion_wake_the_ring, 0, bed_count);
	tcase_add_loop_test(tcase, returning_credit_wakes_the_ring, 0, bed_count);
	tcase_add_loop_test(tcase, a_timer_wakes_the_ring, 0, bed_count);
	suite_add_tcase(suite, tcase);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice_wait(), and sleeping on the descriptor. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/time.h>

#include "tests/unit/loopback.h"

static const struct sluice_options defaults;
/* Neither a timer nor a spin can then cover for a wake-up that was lost. */
static const struct sluice_options no_timers = { .peer_timeout_ns = SLUICE_FOREVER, .spin_ns = 1 };

static bool is_readable(struct sluice_endpoint *ep, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = sluice_fd(ep), .events = POLLIN }, 1, timeout_ms) == 1;
}

/* Sleep only on the descriptor, until there is an event. */
static struct sluice_event next_event(struct sluice_endpoint *ep)
{
	struct sluice_event event;

	while (sluice_poll(ep, &event, 1) == 0) {
		if (sluice_arm(ep) == 0)
			is_readable(ep, -1);
	}
	return event;
}

static uint64_t polls_of(struct sluice_endpoint *ep)
{
	struct sluice_stats stats = { 0 };

	ck_assert_int_eq(sluice_stats(ep, &stats), 0);
	return stats.polls;
}

START_TEST(the_descriptor_is_quiet_until_a_message_or_a_wake)
{
	const struct endpoint_pair pair = endpoint_pair_open(no_timers, no_timers);
	const int fd = sluice_fd(pair.server);

	ck_assert_int_eq(sluice_arm(pair.server), 0);
	ck_assert(!is_readable(pair.server, 20));
	if (_i == 0)
		ck_assert_int_eq(sluice_inject(pair.client, pair.to_server, "x", 1, 0, 0), 0);
	else
		ck_assert_int_eq(sluice_wake(pair.server), 0);
	ck_assert(is_readable(pair.server, -1));
	ck_assert_uint_eq(next_event(pair.server).type,
			  _i == 0 ? SLUICE_EVENT_MESSAGE : SLUICE_EVENT_WAKE);
	ck_assert_int_eq(sluice_fd(pair.server), fd);
	endpoint_pair_close(pair);
}
END_TEST

START_TEST(arm_refuses_while_there_is_work_and_keeps_the_message)
{
	const struct endpoint_pair pair = endpoint_pair_open(no_timers, no_timers);

	ck_assert_int_eq(sluice_inject(pair.client, pair.to_server, "kept", 5, 0, SLUICE_MORE), 0);
	ck_assert_int_eq(sluice_arm(pair.client), -EAGAIN);

	const struct sluice_event event =
		await_event(pair.server, pair.client, SLUICE_EVENT_MESSAGE);

	ck_assert_int_eq(sluice_arm(pair.server), -EAGAIN);
	ck_assert_str_eq(event.data, "kept");
	ck_assert_int_eq(sluice_arm(NULL), -EINVAL);
	ck_assert_int_eq(sluice_fd(NULL), -EINVAL);
	ck_assert_int_eq(sluice_wait(pair.server, NULL, 1, 0), -EINVAL);
	endpoint_pair_close(pair);
}
END_TEST

START_TEST(the_descriptor_fires_for_timers)
{
	const struct endpoint_pair pair = endpoint_pair_open(defaults, defaults);

	ck_assert_int_eq(sluice_peer_set_timeout(pair.client, pair.to_server, 40 * MS_NS), 0);
	ck_assert_int_eq(next_event(pair.client).status, -ETIMEDOUT);
	endpoint_pair_close(pair);
}
END_TEST

START_TEST(an_idle_wait_makes_few_polls_on_any_device)
{
	static const char *const devices[] = { "udp", "ring:idle" };
	const struct sluice_options options = { .device = devices[_i], .address = "127.0.0.1:" };
	struct sluice_endpoint *ep;
	struct sluice_event event;

	ck_assert_int_eq(sluice_open(&options, &ep, NULL), 0);
	ck_assert_int_eq(sluice_wait(ep, &event, 1, 200 * MS_NS), 0);
	ck_assert_uint_lt(polls_of(ep), 200);
	sluice_close(ep, 0);
}
END_TEST

static void ignore_signal(int signal)
{
}

START_TEST(a_signal_ends_a_wait)
{
	struct sluice_endpoint *ep = loopback_open(no_timers);
	const struct itimerval often = { .it_interval = { .tv_usec = 5000 },
					 .it_value = { .tv_usec = 5000 } };
	struct sluice_event event;

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore_signal }, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	ck_assert_int_eq(sluice_wait(ep, &event, 1, SLUICE_FOREVER), -EINTR);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	sluice_close(ep, 0);
}
END_TEST

static void count_wakes(struct sluice_endpoint *ep, const struct sluice_event *events, size_t count,
			void *arg)
{
	*(atomic_uint *)arg += (unsigned int)count;
}

START_TEST(a_sleeping_lcore_wakes_and_stops)
{
	struct sluice_endpoint *ep = loopback_open(no_timers);
	atomic_uint wakes = 0;

	ck_assert_int_eq(sluice_launch(ep, sched_getcpu(), count_wakes, &wakes, SLUICE_SLEEP_IDLE),
			 0);
	for (unsigned int i = 0; i < 100; i++) {
		sluice_wake(ep);
		while (wakes == i)
			sched_yield();
	}
	ck_assert_int_eq(sluice_stop(ep), 0);
	ck_assert_uint_lt(polls_of(ep), 1000);
	sluice_close(ep, 0);
}
END_TEST

/* The race: each round, each side arms just as the other makes it something to wake for. */
struct race {
	struct endpoint_pair pair;
	unsigned long rounds;
};

static void *race_serve(void *arg)
{
	const struct race *race = arg;

	for (unsigned long round = 0; round < race->rounds; round++) {
		if (next_event(race->pair.server).type == SLUICE_EVENT_WAKE)
			sluice_wake(race->pair.client);
	}
	/* The last message's credit is still owed. */
	while (next_event(race->pair.server).type != SLUICE_EVENT_WAKE)
		;
	return NULL;
}

START_TEST(no_wake_up_is_lost)
{
	const struct sluice_options one_at_a_time = { .peer_timeout_ns = SLUICE_FOREVER,
						      .receive_cap = { .sends = 1 } };
	struct race race = { endpoint_pair_open(no_timers, one_at_a_time),
			     getenv("SLUICE_TEST_FULL") ? 1000000 : 20000 };
	struct sluice_endpoint *client = race.pair.client;
	pthread_t server;

	ck_assert_int_eq(pthread_create(&server, NULL, race_serve, &race), 0);
	for (unsigned long round = 0; round < race.rounds; round++) {
		const bool by_message = round % 4 == 0;
		int err = 0;

		if (by_message)
			err = sluice_inject(client, race.pair.to_server, NULL, 0, 0, 0) |
			      sluice_notify_credits(client, race.pair.to_server,
						    (struct sluice_cost){ 1, 16 });
		else
			err = sluice_wake(race.pair.server);
		if (err != 0 || next_event(client).type !=
					(by_message ? SLUICE_EVENT_CREDITS : SLUICE_EVENT_WAKE))
			ck_abort_msg("round %lu went wrong", round);
	}
	sluice_wake(race.pair.server);
	pthread_join(server, NULL);
	endpoint_pair_close(race.pair);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("sleep");
	TCase *tc = tcase_create("sleep");

	tcase_set_timeout(tc, 240);
	tcase_add_loop_test(tc, the_descriptor_is_quiet_until_a_message_or_a_wake, 0, 2);
	tcase_add_test(tc, arm_refuses_while_there_is_work_and_keeps_the_message);
	tcase_add_test(tc, the_descriptor_fires_for_timers);
	tcase_add_loop_test(tc, an_idle_wait_makes_few_polls_on_any_device, 0, 2);
	tcase_add_test(tc, a_signal_ends_a_wait);
	tcase_add_test(tc, a_sleeping_lcore_wakes_and_stops);
	tcase_add_test(tc, no_wake_up_is_lost);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* One endpoint on several devices. The router's tests have its remote peers. */
#include <poll.h>

#include "tests/daemon/sluiced.h"
#include "tests/embedding/host.h"
#include "tests/embedding/inside.h"
#include "tests/support/keys.h"

static struct sluice_endpoint *open_at(const char *device, const char *address)
{
	const struct sluice_options options = { .device = device, .address = address };
	struct sluice_endpoint *ep;
	struct sluice_error error;

	ck_assert_msg(sluice_open(&options, &ep, &error) == 0, "%s", error.text);
	return ep;
}

/* The port of @ep at @host. Valid until the next call. */
static const char *address_at(const char *host, struct sluice_endpoint *ep)
{
	static char text[SLUICE_ADDRESS_MAX];

	(void)snprintf(text, sizeof(text), "%s%s", host, strrchr(address_of(ep), ':'));
	return text;
}

static void pair_call(struct pair *pair, const char *address)
{
	ck_assert_int_eq(sluice_connect(pair->client, address, NULL, &pair->peer), 0);
	pair_await(*pair, SLUICE_EVENT_CONNECTED);
	pair_transfer(*pair, 10, 100, NULL);
	pair_transfer(*pair, 300 * KIB, 3, NULL);
}

static bool is_near(struct pair pair)
{
	return inside_is_near(pair.client, pair.peer);
}

static const struct meeting {
	const char *client;
	const char *server;
	const char *listens_at;
	const char *called_at;
	bool near;
} meetings[] = {
	{ "shm+udp", "shm+udp", "127.0.0.1:", "127.0.0.1", true },
	{ "udp+shm", "shm,mtu=1500+udp,mtu=9000", "[::1]:", "[::1]", true },
	{ "shm,copies=1+udp", "udp+shm,copies=1", NULL, "127.0.0.1", true },
	{ "shm,copies=1+udp", "shm+udp", NULL, "127.0.0.1", true },
	{ "shm+udp", "shm+udp", NULL, "127.0.1.1", true },
	{ "shm+udp", "shm+udp", NULL, "[::1]", true },
	{ "shm+udp", "shm+udp", NULL, "localhost", true },
	{ "shm+udp", "shm+" DAEMON, NULL, "127.0.0.1", true },
	{ "shm+" DAEMON, "shm+" DAEMON, NULL, "", true },
	{ "shm+udp,endpoints=2", "shm+udp,endpoints=2", NULL, "", true },
	{ "shm+udp", "udp", "127.0.0.1:", "127.0.0.1", false },
	{ "udp", "shm+udp", "127.0.0.1:", "127.0.0.1", false },
};

START_TEST(shared_memory_carries_all_between_two_that_have_it)
{
	const struct meeting *meeting = &meetings[_i];

	if (strstr(meeting->server, DAEMON))
		device_ready(DAEMON_CLIENT);

	struct pair pair = { open_at(meeting->client, NULL),
			     open_at(meeting->server, meeting->listens_at), 0 };

	pair_call(&pair, address_at(meeting->called_at, pair.server));
	ck_assert_int_eq(is_near(pair), meeting->near);
	ck_assert_int_eq(inside_network_was_used(pair.client), !meeting->near);
	ck_assert_int_eq(inside_network_was_used(pair.server), !meeting->near);
	pair_close(pair);
}
END_TEST

START_TEST(one_port_at_two_hosts_is_two_endpoints)
{
	struct pair first = { open_at("shm+udp", NULL), open_at("shm+udp", "127.0.0.1:"), 0 };
	struct pair second = { first.client,
			       open_at("shm+udp", address_at("127.0.0.2", first.server)), 0 };

	pair_call(&first, address_of(first.server));
	pair_call(&second, address_of(second.server));
	pair_transfer(first, 10, 10, NULL);
	ck_assert(is_near(first) && is_near(second));
	sluice_close(second.server, 0);
	pair_close(first);
}
END_TEST

START_TEST(two_addresses_of_one_listener_are_two_peers)
{
	const char *device = _i & 1 ? "shm+udp" : "udp";
	struct pair first = { open_at(device, _i & 2 ? "127.0.0.1:" : NULL), open_at(device, NULL),
			      0 };
	struct pair second = first;

	pair_call(&first, address_at("127.0.0.1", first.server));
	pair_call(&second, address_at("127.0.1.1", first.server));
	pair_transfer(first, 10, 10, NULL);
	ck_assert_uint_ne(first.peer, second.peer);
	pair_close(first);
}
END_TEST

START_TEST(a_call_back_gives_the_peer_that_called)
{
	struct pair pair = { open_at("shm+udp", NULL), open_at("shm+udp", NULL), 0 };
	struct sluice_stats stats = { .size = sizeof(stats) };
	sluice_peer_t back;

	ck_assert_int_eq(sluice_connect(pair.client, address_of(pair.server), NULL, &pair.peer), 0);
	if (_i)
		pair_await(pair, SLUICE_EVENT_CONNECTED);
	ck_assert_int_eq(sluice_connect(pair.server, address_of(pair.client), NULL, &back), 0);
	pair_transfer(pair, 10, 10, NULL);
	pair_transfer((struct pair){ pair.server, pair.client, back }, 10, 10, NULL);
	ck_assert_int_eq(sluice_stats(pair.server, &stats), 0);
	ck_assert_uint_eq(stats.peers_opened, 1);
	pair_close(pair);
}
END_TEST

/* With @_i, a HELLO through the kernel is what it finds first. */
START_TEST(a_listener_that_comes_late_is_still_reached_through_memory)
{
	struct pair pair = { open_at("shm+udp", NULL), open_at("udp", "127.0.0.1:"), 0 };
	char address[SLUICE_ADDRESS_MAX];
	struct sluice_event event;

	(void)snprintf(address, sizeof(address), "%s", address_of(pair.server));
	sluice_close(pair.server, 0);
	ck_assert_int_eq(sluice_connect(pair.client, address, NULL, &pair.peer), 0);
	if (!_i)
		ck_assert_int_eq(sluice_wait(pair.client, &event, 1, 20 * MS_NS), 0);
	pair.server = open_at("shm+udp", address);
	sluice_flush(pair.client);
	pair_await(pair, SLUICE_EVENT_CONNECTED);
	ck_assert(is_near(pair));
	pair_close(pair);
}
END_TEST

START_TEST(one_descriptor_wakes_for_either_device)
{
	struct pair pairs[2] = { pair_open(SHM_AND_UDP, 0), { host_open(UDP, 0), NULL, 0 } };
	struct sluice_endpoint *server = pairs[1].server = pairs[0].server;
	struct pollfd fd = { .fd = sluice_fd(server), .events = POLLIN };
	struct sluice_event event;

	pair_call(&pairs[1], address_of(server));
	for (uint64_t i = 0; i < 20; i++) {
		const struct pair *pair = &pairs[i % 2];

		while (sluice_arm(server) != 0)
			sluice_poll(server, &event, 1);
		ck_assert_int_eq(sluice_inject(pair->client, pair->peer, "x", 1, i, 0), 0);
		ck_assert_int_eq(poll(&fd, 1, 0), 1);
		ck_assert_int_eq(sluice_poll(server, &event, 1), 1);
		ck_assert_uint_eq(event.imm, i);
		sluice_poll(pair->client, &event, 1);
	}
	sluice_close(pairs[1].client, 0);
	pair_close(pairs[0]);
}
END_TEST

START_TEST(a_busy_neighbour_does_not_hide_the_network)
{
	struct pair near = pair_open(SHM_AND_UDP, 0);
	struct pair far = { host_open(UDP, 0), near.server, 0 };
	struct sluice_event event = { 0 };

	pair_call(&far, address_of(far.server));
	for (uint64_t end_ns = now_ns() + PATIENCE_NS, turn = 0; event.imm != 1; turn++) {
		if (now_ns() > end_ns)
			ck_abort_msg("the message through the network never came");
		if (turn == 5000)
			sluice_inject(far.client, far.peer, "x", 1, 1, 0);
		sluice_inject(near.client, near.peer, "x", 1, 0, 0);
		while (sluice_poll(near.server, &event, 1) == 1 && event.imm != 1)
			;
		sluice_poll(near.client, NULL, 0);
	}
	sluice_close(far.client, 0);
	pair_close(near);
}
END_TEST

START_TEST(a_neighbour_must_still_prove_its_key)
{
	struct pair pair = { host_open(SHM_AND_UDP, 0), NULL, 0 };

	keys_use(NEW_KEY_LINE);
	pair.server = host_open(SHM_AND_UDP, 0);
	ck_assert_int_eq(
		sluice_connect(pair.client, address_of(pair.server),
			       &(struct sluice_connect_options){ .timeout_ns = 200 * MS_NS },
			       &pair.peer),
		0);
	ck_assert_int_eq(pair_await(pair, SLUICE_EVENT_DISCONNECTED).status,
			 getenv("SLUICE_TEST_SEALED") ? -EKEYREJECTED : -ENOKEY);
	ck_assert(!inside_network_was_used(pair.server));
	pair_close(pair);
}
END_TEST

START_TEST(a_bad_join_is_explained)
{
	static const char *const cases[][2] = {
		{ "shm+shm", "too many devices" },
		{ "udp+udp+udp", "too many devices" },
		{ "shm+upd", "no kind of device called \"shm+upd\"" },
		{ "shm+", "no kind of device" },
		{ "+udp", "no kind of device" },
		{ "shm+xdp", "incomplete" },
		{ "shm+udp,speed=1", "no setting called" },
		{ "udp+ring:link", "made of memory" },
	};
	struct sluice_endpoint *ep;
	struct sluice_error error;

	ck_assert_int_lt(
		sluice_open(&(struct sluice_options){ .device = cases[_i][0] }, &ep, &error), 0);
	ck_assert_msg(strstr(error.text, cases[_i][1]), "%s", error.text);
}
END_TEST

START_TEST(a_plus_sign_in_a_name_joins_nothing)
{
	sluice_close(open_at("ring:c++", NULL), 0);
	sluice_close(open_at("ring:a+b+shm", NULL), 0);
	assert_captured(program_run("sluiced/sluiced --dev shm+udp --socket sock", 2).err,
			"only an endpoint");
}
END_TEST

void add_joined_tests(TCase *tc)
{
	tcase_add_loop_test(tc, shared_memory_carries_all_between_two_that_have_it, 0,
			    COUNT_OF(meetings));
	tcase_add_test(tc, one_port_at_two_hosts_is_two_endpoints);
	tcase_add_loop_test(tc, two_addresses_of_one_listener_are_two_peers, 0, 4);
	tcase_add_loop_test(tc, a_call_back_gives_the_peer_that_called, 0, 2);
	tcase_add_loop_test(tc, a_listener_that_comes_late_is_still_reached_through_memory, 0, 2);
	tcase_add_test(tc, one_descriptor_wakes_for_either_device);
	tcase_add_test(tc, a_busy_neighbour_does_not_hide_the_network);
	tcase_add_test(tc, a_neighbour_must_still_prove_its_key);
	tcase_add_loop_test(tc, a_bad_join_is_explained, 0, 8);
	tcase_add_test(tc, a_plus_sign_in_a_name_joins_nothing);
}

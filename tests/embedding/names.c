/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting by name, through a made-up resolver that answers when the test lets it. */
#include <netdb.h>
#include <stdatomic.h>

#include "drivers/net/socket.h"
#include "tests/embedding/host.h"

static atomic_bool released;

int __wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
		       struct addrinfo **found);
void __wrap_freeaddrinfo(struct addrinfo *found);

/* Endpoints are at 127.0.0.1, unless a test says otherwise. The last answer is the default. */
static const struct {
	const char *word;
	const char *hosts[5];
} answers[] = {
	{ "group", { "239.1.1.1" } },
	{ "live-first", { "127.0.0.1", "127.0.0.2" } },
	{ "live-last", { "::1", "239.1.1.1", "127.0.0.2", "127.0.0.3", "127.0.0.1" } },
	{ "", { "127.0.0.1" } },
};

/* A name that starts with "slow" waits, and one with "none" has no address. */
int __wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
		       struct addrinfo **found)
{
	static _Thread_local union socket_name addresses[5];
	static _Thread_local struct addrinfo infos[5];
	int row = 0;

	while (strncmp(name, "slow", 4) == 0 && !atomic_load(&released))
		sleep_ms(1);
	if (strstr(name, "none") != NULL)
		return EAI_NONAME;
	while (strstr(name, answers[row].word) == NULL)
		row++;
	for (int i = 0; i < COUNT_OF(infos) && answers[row].hosts[i] != NULL; i++) {
		struct net_addr host;

		if (!inet_parse_host(answers[row].hosts[i], &host))
			return EAI_FAIL;
		addresses[i] = socket_address(&host);
		infos[i] = (struct addrinfo){ .ai_addr = &addresses[i].any };
		*found = &infos[i];
		found = &infos[i].ai_next;
	}
	return 0;
}

void __wrap_freeaddrinfo(struct addrinfo *found)
{
}

static sluice_peer_t connect_by_name(struct sluice_endpoint *ep, const char *name,
				     struct sluice_endpoint *to, uint64_t timeout_ns)
{
	const struct sluice_connect_options options = { .timeout_ns = timeout_ns };
	char text[64];
	sluice_peer_t peer;

	snprintf(text, sizeof(text), "%s%s", name, strchr(address_of(to), ':'));
	ck_assert_int_eq(sluice_connect(ep, text, &options, &peer), 0);
	return peer;
}

static void expect_end(struct pair pair, sluice_peer_t peer, int status, const char *words)
{
	const struct sluice_event last = pair_await(pair, SLUICE_EVENT_DISCONNECTED);

	ck_assert_uint_eq(last.peer, peer);
	ck_assert_int_eq(last.status, status);
	ck_assert_msg(memmem(last.data, last.len, words, strlen(words)) != NULL, "%.*s",
		      (int)last.len, (const char *)last.data);
}

START_TEST(slow_name_holds_up_no_other_peer)
{
	const struct pair pair = pair_open(_i % DEVICES, _i < DEVICES ? 0 : SLUICE_PROGRESS_THREAD);
	struct pair named = { pair.client, host_open(_i % DEVICES, 0), 0 };

	named.peer = connect_by_name(pair.client, "slow", named.server, PATIENCE_NS);
	ck_assert_uint_eq(connect_by_name(pair.client, "slow", named.server, 0), named.peer);
	pair_transfer(pair, 100 * KIB, 10, NULL);

	ck_assert_int_eq(sluice_send(pair.client, named.peer, &(struct iovec){ &named, 1 }, 1, 0,
				     NULL, SLUICE_QUEUE | SLUICE_COMPLETION),
			 0);
	atomic_store(&released, true);
	ck_assert_int_eq(pair_await(named, SLUICE_EVENT_SENT).status, 0);

	/*
	 * It is then the peer at that address, and of that name while the resolver is slow again.
	 */
	ck_assert_uint_eq(connect_by_name(pair.client, "127.0.0.1", named.server, 0), named.peer);
	atomic_store(&released, false);
	ck_assert_uint_eq(connect_by_name(pair.client, "slow", named.server, 0), named.peer);
	pair_close(pair);
	sluice_close(named.server, 0);
	atomic_store(&released, true);
}
END_TEST

START_TEST(name_that_leads_to_no_new_peer_says_why)
{
	static const struct {
		const char *name;
		int status;
		const char *words;
	} cases[] = {
		{ "none", -ENXIO, "\"none:" },
		{ "slow.none", -ENXIO, "did not resolve" },
		{ "slow.group", -EADDRNOTAVAIL, "multicast" },
		{ "slow", -EISCONN, "a peer already" },
	};
	const struct pair pair = pair_open(UDP, 0);
	const sluice_peer_t peer = connect_by_name(pair.client, cases[_i].name, pair.server, 0);

	atomic_store(&released, true);
	expect_end(pair, peer, cases[_i].status, cases[_i].words);
	pair_transfer(pair, 100, 10, NULL);
	pair_close(pair);
}
END_TEST

START_TEST(silent_name_server_ends_the_connect_at_its_timeout)
{
	const struct pair pair = pair_open(UDP, 0);

	expect_end(pair, connect_by_name(pair.client, "slow", pair.server, 30 * MS_NS), -ENXIO,
		   "No name server answered");
	pair_close(pair);
	atomic_store(&released, true);
}
END_TEST

/* A client and a server that have not met. An odd @variant gives them a key. */
static struct pair strangers_open(int variant)
{
	if (variant % 2 == 1)
		host_seal();
	return (struct pair){ host_open(UDP, 0), host_open(UDP, 0), 0 };
}

static bool peer_is_at(struct pair pair, const char *host)
{
	char text[SLUICE_ADDRESS_MAX];

	return sluice_peer_address(pair.client, pair.peer, text, sizeof(text)) == 0 &&
	       strncmp(text, host, strlen(host)) == 0;
}

/* Poll the client alone, until it tries @host. */
static void await_turn_of(struct pair pair, const char *host)
{
	const uint64_t end_ns = now_ns() + PATIENCE_NS;
	struct sluice_event event;

	while (!peer_is_at(pair, host)) {
		if (sluice_wait(pair.client, &event, 1, MS_NS) != 0 || now_ns() > end_ns)
			ck_abort_msg("%s was not tried", host);
	}
}

START_TEST(name_with_several_addresses_reaches_the_one_that_answers)
{
	const char *name = _i < 2 ? "live-last" : "slow.live-last";
	struct pair pair = strangers_open(_i);

	pair.peer = connect_by_name(pair.client, name, pair.server, PATIENCE_NS);
	ck_assert_uint_eq(connect_by_name(pair.client, name, pair.server, 0), pair.peer);
	atomic_store(&released, true);
	ck_assert_uint_eq(pair_await(pair, SLUICE_EVENT_CONNECTED).peer, pair.peer);
	ck_assert(peer_is_at(pair, "127.0.0.1:"));
	ck_assert_uint_eq(connect_by_name(pair.client, name, pair.server, 0), pair.peer);
	pair_transfer(pair, 100 * KIB, 10, NULL);
	pair_close(pair);
}
END_TEST

/* Closed ports come first on its list, and on the second round nobody is at the last either. */
START_TEST(refusal_fails_a_connect_only_at_the_last_address)
{
	const struct sluice_connect_options options = { .flags = SLUICE_FAIL_FAST };
	struct pair pair = strangers_open(_i);
	char text[64];

	snprintf(text, sizeof(text), "live-last%s", strchr(address_of(pair.server), ':'));
	ck_assert_int_eq(sluice_connect(pair.client, text, &options, &pair.peer), 0);
	pair_await(pair, SLUICE_EVENT_CONNECTED);
	ck_assert(peer_is_at(pair, "127.0.0.1"));

	/* These open first, or the kernel might give one of them the port that is to be closed. */
	struct pair late = strangers_open(0);

	pair_close(pair);
	ck_assert_int_eq(sluice_connect(late.client, text, &options, &late.peer), 0);
	expect_end(late, late.peer, -ECONNREFUSED, "Nothing listens");
	pair_close(late);
}
END_TEST

START_TEST(answer_that_comes_after_its_turn_counts)
{
	struct pair pair = strangers_open(_i);

	pair.peer = connect_by_name(pair.client, "live-first", pair.server, PATIENCE_NS);
	await_turn_of(pair, "127.0.0.2:");
	pair_await(pair, SLUICE_EVENT_CONNECTED);
	ck_assert(peer_is_at(pair, "127.0.0.1:"));
	pair_close(pair);
}
END_TEST

START_TEST(caller_from_another_address_of_the_name_is_the_same_peer)
{
	struct pair pair = strangers_open(_i);
	sluice_peer_t client;

	pair.peer = connect_by_name(pair.client, "live-last", pair.server, PATIENCE_NS);
	await_turn_of(pair, "127.0.0.2:");
	ck_assert_int_eq(sluice_connect(pair.server, address_of(pair.client), NULL, &client), 0);
	ck_assert_uint_eq(pair_await(pair, SLUICE_EVENT_CONNECTED).peer, pair.peer);
	pair_transfer(pair, 100, 10, NULL);
	pair_close(pair);
}
END_TEST

START_TEST(handle_that_was_given_for_an_address_stays_there)
{
	struct pair pair = strangers_open(0);

	pair.peer = connect_by_name(pair.client, "live-first", pair.server, 500 * MS_NS);
	await_turn_of(pair, "127.0.0.2:");
	ck_assert_uint_eq(connect_by_name(pair.client, "127.0.0.2", pair.server, 0), pair.peer);
	ck_assert_int_eq(pair_await(pair, SLUICE_EVENT_DISCONNECTED).status, -EHOSTUNREACH);
	pair_close(pair);
}
END_TEST

START_TEST(members_of_a_group_need_no_look_up)
{
	struct sluice_endpoint *ep = host_open(UDP, 0);

	ck_assert_int_eq(sluice_set_group(ep, (const char *[]){ "slow:7000" }, 1), 0);
	ck_assert_int_eq(sluice_set_group(ep, (const char *[]){ "slow" }, 1), -EINVAL);
	sluice_close(ep, 0);
}
END_TEST

START_TEST(local_name_that_does_not_resolve_says_so)
{
	const struct sluice_options options = { .device = device_ready(_i), .address = "none:" };
	struct sluice_endpoint *ep;
	struct sluice_error error;

	ck_assert_int_eq(sluice_open(&options, &ep, &error), -ENXIO);
	ck_assert_ptr_nonnull(strstr(error.text, "did not resolve"));
}
END_TEST

void add_name_tests(TCase *tc)
{
	tcase_add_loop_test(tc, slow_name_holds_up_no_other_peer, 0, SHARED_UDP);
	tcase_add_loop_test(tc, slow_name_holds_up_no_other_peer, DEVICES, DEVICES + 1);
	tcase_add_loop_test(tc, name_that_leads_to_no_new_peer_says_why, 0, 4);
	tcase_add_test(tc, silent_name_server_ends_the_connect_at_its_timeout);
	tcase_add_loop_test(tc, name_with_several_addresses_reaches_the_one_that_answers, 0, 4);
	tcase_add_loop_test(tc, refusal_fails_a_connect_only_at_the_last_address, 0, 2);
	tcase_add_loop_test(tc, answer_that_comes_after_its_turn_counts, 0, 2);
	tcase_add_loop_test(tc, caller_from_another_address_of_the_name_is_the_same_peer, 0, 2);
	tcase_add_test(tc, handle_that_was_given_for_an_address_stays_there);
	tcase_add_test(tc, members_of_a_group_need_no_look_up);
	tcase_add_loop_test(tc, local_name_that_does_not_resolve_says_so, 0, DEVICES);
}

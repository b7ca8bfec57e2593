/* SPDX-License-Identifier: BSD-3-Clause */
/* Endpoints that listen as a group behind one address. */
#include "tests/unit/loopback.h"

#define MEMBERS 3
#define CLIENTS 12

static const struct sluice_options defaults = { .max_peers = CLIENTS };

/* Connect to the first of @members, and return the one that takes us. */
static unsigned int join(struct sluice_endpoint *client, struct sluice_endpoint **members)
{
	const sluice_peer_t peer = loopback_connect(client, members[0]);
	struct sluice_event event;
	unsigned int taker = 0;

	while (sluice_poll(members[taker], &event, 1) == 0) {
		sluice_poll(client, NULL, 0);
		taker = (taker + 1) % MEMBERS;
	}
	ck_assert_uint_eq(event.type, SLUICE_EVENT_INCOMING);
	ck_assert_int_eq(sluice_inject(members[taker], event.peer, NULL, 0, taker, 0), 0);
	await_event(client, members[taker], SLUICE_EVENT_CONNECTED);
	ck_assert_uint_eq(await_event(client, members[taker], SLUICE_EVENT_MESSAGE).imm, taker);
	ck_assert_uint_eq(loopback_connect(client, members[0]), peer);
	return taker;
}

START_TEST(newcomers_are_spread_over_the_members)
{
	struct sluice_endpoint *members[MEMBERS];
	char texts[MEMBERS][SLUICE_ADDRESS_MAX];
	const char *addresses[MEMBERS];
	unsigned int taken[MEMBERS] = { 0 };

	for (unsigned int i = 0; i < MEMBERS; i++) {
		members[i] = loopback_open(defaults);
		sluice_address(members[i], texts[i], sizeof(texts[i]));
		addresses[i] = texts[i];
	}
	ck_assert_int_eq(sluice_set_group(members[0], addresses, MEMBERS), 0);
	ck_assert_int_eq(sluice_set_group(members[0], &(const char *){ "no port" }, 1), -EINVAL);
	ck_assert_int_eq(sluice_set_group(members[0], addresses, 257), -E2BIG);

	struct sluice_endpoint *clients[CLIENTS];

	for (unsigned int i = 0; i < CLIENTS; i++) {
		clients[i] = loopback_open(defaults);
		taken[join(clients[i], members)]++;
	}
	for (unsigned int i = 0; i < MEMBERS; i++) {
		ck_assert_uint_gt(taken[i], 0);
		sluice_close(members[i], 0);
	}
	for (unsigned int i = 0; i < CLIENTS; i++)
		sluice_close(clients[i], 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("group");
	TCase *tc = tcase_create("group");

	tcase_add_test(tc, newcomers_are_spread_over_the_members);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The next-hop cache alone, on addresses of both families. */
#include <arpa/inet.h>

#include "drivers/net/nexthop.h"
#include "tests/support/suite.h"

#define ENTRIES 4096
#define LIFE_NS 1000

struct entry {
	struct nexthop hop;
	unsigned int resolved; /* how often */
	bool pinned;
};

static struct entry entries[ENTRIES];
static struct entry one_set[NEXTHOP_WAYS];
static struct nexthop_cache large, small;
static unsigned int evictions;

static uint64_t resolve(struct nexthop_cache *cache, void *entry, uint64_t now_ns)
{
	((struct entry *)entry)->resolved++;
	return now_ns + LIFE_NS;
}

static bool evict(struct nexthop_cache *cache, void *entry)
{
	const bool pinned = ((struct entry *)entry)->pinned;

	evictions += !pinned;
	return !pinned;
}

static void setup(void)
{
	memset(entries, 0, sizeof(entries));
	memset(one_set, 0, sizeof(one_set));
	large = (struct nexthop_cache){ NEXTHOP_ENTRIES(entries), .resolve = resolve,
					.evict = evict };
	small = (struct nexthop_cache){ NEXTHOP_ENTRIES(one_set), .resolve = resolve,
					.evict = evict };
	evictions = 0;
}

/* Runs of addresses, which differ in the 16 bits at `at`, or else in their ports. */
static const struct run {
	int family;
	const char *first;
	int at;
} runs[] = {
	{ AF_INET, "198.18.0.0", 2 },	{ AF_INET6, "2001:db8::", 14 },
	{ AF_INET6, "2001:db8::1", 6 }, { AF_INET6, "2001:db8::1", 10 },
	{ AF_INET, "198.18.0.1", -1 },	{ AF_INET6, "2001:db8::1", -1 },
};

#define RUN_COUNT ((int)(sizeof(runs) / sizeof(runs[0])))

/* Valid until the next call. */
static const struct net_addr *address(int run, uint16_t number)
{
	static struct net_addr addr;

	addr = (struct net_addr){ .family = runs[run].family };
	inet_pton(addr.family, runs[run].first, addr.host);
	if (runs[run].at < 0)
		addr.port = number;
	else
		memcpy(addr.host + runs[run].at, &(uint16_t){ htons(number) }, sizeof(number));
	return &addr;
}

static unsigned int resolved_by(int run, uint16_t number, uint64_t now_ns)
{
	return ((struct entry *)nexthop_resolve(&large, address(run, number), now_ns))->resolved;
}

static void small_fill(int run)
{
	for (uint16_t number = 0; number < NEXTHOP_WAYS; number++)
		((struct entry *)nexthop_claim(&small, address(run, number)))->resolved = 9;
}

START_TEST(every_byte_of_an_address_is_part_of_its_key)
{
	const struct net_addr known = *address(_i, 1);
	const void *entry = nexthop_claim(&small, &known);

	ck_assert_ptr_eq(nexthop_find(&small, &known), entry);
	for (size_t at = 0; at < sizeof(known); at++) {
		struct net_addr other = known;

		((uint8_t *)&other)[at] ^= 1;
		ck_assert_ptr_null(nexthop_find(&small, &other));
	}
}
END_TEST

START_TEST(a_run_of_addresses_fills_half_of_the_cache_and_loses_none)
{
	for (uint16_t number = 0; number < ENTRIES / 2; number++)
		nexthop_claim(&large, address(_i, number));
	ck_assert_uint_eq(evictions, 0);
}
END_TEST

START_TEST(a_flood_stays_within_the_cache_and_spares_what_is_in_use)
{
	unsigned int found = 0;

	for (uint16_t number = 1; number < 10 * ENTRIES; number++) {
		resolved_by(_i, 0, 0);
		resolved_by(_i, number, 0);
	}
	for (uint16_t number = 0; number < 10 * ENTRIES; number++)
		found += nexthop_find(&large, address(_i, number)) != NULL;
	ck_assert_uint_eq(found, ENTRIES);
	ck_assert_uint_eq(evictions, 9 * (uint64_t)ENTRIES);
	ck_assert_uint_eq(resolved_by(_i, 0, 0), 1);
}
END_TEST

START_TEST(the_least_recently_used_makes_way_and_leaves_nothing_behind)
{
	small_fill(_i);
	nexthop_claim(&small, address(_i, 0));
	ck_assert_ptr_nonnull(nexthop_find(&small, address(_i, 1)));

	const struct entry *entry = nexthop_claim(&small, address(_i, 100));

	ck_assert_uint_eq(entry->resolved, 0);
	for (uint16_t number = 0; number < NEXTHOP_WAYS; number++)
		ck_assert_int_eq(nexthop_find(&small, address(_i, number)) == NULL, number == 1);
}
END_TEST

START_TEST(an_eviction_may_be_refused)
{
	small_fill(_i);

	struct entry *oldest = nexthop_find(&small, address(_i, 0));

	oldest->pinned = true;
	ck_assert_ptr_null(nexthop_resolve(&small, address(_i, 100), 0));
	ck_assert_ptr_eq(nexthop_find(&small, address(_i, 0)), oldest);
	oldest->pinned = false;
	ck_assert_ptr_eq(nexthop_resolve(&small, address(_i, 100), 0), oldest);
}
END_TEST

START_TEST(a_claim_of_a_free_place_evicts_nothing_and_is_the_first_to_go)
{
	for (uint16_t number = 1; number < NEXTHOP_WAYS; number++)
		nexthop_claim(&small, address(_i, number));

	const void *last = nexthop_claim_free(&small, address(_i, 100));

	ck_assert_ptr_nonnull(last);
	ck_assert_ptr_eq(nexthop_claim_free(&small, address(_i, 100)), last);
	ck_assert_ptr_null(nexthop_claim_free(&small, address(_i, 101)));
	ck_assert_ptr_eq(nexthop_claim(&small, address(_i, 101)), last);
}
END_TEST

START_TEST(an_entry_is_resolved_again_only_when_it_expires)
{
	ck_assert_uint_eq(resolved_by(_i, 0, 0), 1);
	ck_assert_uint_eq(resolved_by(_i, 0, LIFE_NS - 1), 1);
	ck_assert_uint_eq(resolved_by(_i, 0, LIFE_NS), 2);
	nexthop_expire_at(&large, nexthop_find(&large, address(_i, 0)), UINT64_MAX);
	ck_assert_uint_eq(resolved_by(_i, 0, UINT64_MAX - 1), 2);
}
END_TEST

START_TEST(one_entry_or_all_can_be_expired_early)
{
	resolved_by(_i, 0, 0);
	resolved_by(_i, 1, 0);
	ck_assert(nexthop_expire(&large, address(_i, 0)));
	ck_assert(!nexthop_expire(&large, address(_i, 2)));
	ck_assert_uint_eq(resolved_by(_i, 0, 0), 2);
	ck_assert_uint_eq(resolved_by(_i, 1, 0), 1);
	nexthop_expire_all(&large);
	for (int again = 0; again < 2; again++) {
		ck_assert_uint_eq(resolved_by(_i, 0, 0), 3);
		ck_assert_uint_eq(resolved_by(_i, 1, 0), 2);
	}
}
END_TEST

Suite *test_suite(void)
{
	const TTest *const tests[] = {
		every_byte_of_an_address_is_part_of_its_key,
		a_run_of_addresses_fills_half_of_the_cache_and_loses_none,
		a_flood_stays_within_the_cache_and_spares_what_is_in_use,
		the_least_recently_used_makes_way_and_leaves_nothing_behind,
		an_eviction_may_be_refused,
		a_claim_of_a_free_place_evicts_nothing_and_is_the_first_to_go,
		an_entry_is_resolved_again_only_when_it_expires,
		one_entry_or_all_can_be_expired_early,
	};
	Suite *suite = suite_create("nexthop");
	TCase *tcase = tcase_create("nexthop");

	tcase_add_checked_fixture(tcase, setup, NULL);
	for (size_t i = 0; i < sizeof(tests) / sizeof(tests[0]); i++)
		tcase_add_loop_test(tcase, tests[i], 0, RUN_COUNT);
	suite_add_tcase(suite, tcase);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Random calls on a faulty network, held against a model of the promises.
 * SLUICE_SIM_SEEDS=first-last, or one seed, replaces the quick share.
 */
#include "tests/sim/random/model.h"
#include "tests/support/suite.h"

#define QUICK_SEEDS "1-400"
/* Seeds run in batches, each a process of its own. The first two must reach every common case. */
#define BATCH_SEEDS 200

static uint64_t first_seed;
static uint64_t seed_count;

static bool seeds_parse(const char *text)
{
	char *end;

	first_seed = strtoull(text, &end, 10);

	const bool has_first = end != text;
	const uint64_t last = *end == '-' ? strtoull(end + 1, &end, 10) : first_seed;

	seed_count = last - first_seed + 1;
	return has_first && *end == '\0' && last >= first_seed && last - first_seed < INT_MAX;
}

START_TEST(every_promise_holds)
{
	const uint64_t skipped = (uint64_t)_i * BATCH_SEEDS;
	const uint64_t count = MIN(BATCH_SEEDS, seed_count - skipped);
	const int expected = _i == 0 ? SAW_FORGERY : SAW_CROSSED_RETURN;
	uint64_t sights[SIGHTS] = { 0 };

	for (uint64_t i = 0; i < count; i++) {
		const uint64_t seed = first_seed + skipped + i;

		/* If the engine crashes, Check reports this last mark as the place. */
		_mark_point("seed", (int)MIN(seed, INT_MAX));
		model_run(seed, sights);
	}
	for (int sight = 0; _i < 2 && count == BATCH_SEEDS && sight < expected; sight++)
		ck_assert_msg(sights[sight] > 0, "no seed reached case %d of enum sight", sight);
}
END_TEST

/* A batch has too few sealed seeds to be sure of the rarest cases. */
START_TEST(sealed_seeds_reach_every_case_and_every_trick)
{
	uint64_t sights[SIGHTS] = { 0 };

	for (uint64_t i = 0; i < BATCH_SEEDS; i++)
		model_run(SEALED_SHARE * (BATCH_SEEDS + i), sights);
	for (int sight = SAW_FORGERY; sight < SIGHTS; sight++)
		ck_assert_msg(sights[sight] > 0, "no seed reached case %d of enum sight", sight);
}
END_TEST

START_TEST(a_seed_replays_exactly)
{
	uint64_t first[SIGHTS] = { 0 };
	uint64_t second[SIGHTS] = { 0 };

	for (uint64_t seed = 1; seed <= 10; seed++) {
		model_run(seed, first);
		model_run(seed, second);
	}
	ck_assert_mem_eq(first, second, sizeof(first));
}
END_TEST

START_TEST(seeds_are_well_formed)
{
	ck_abort_msg("SLUICE_SIM_SEEDS must be one number, or first-last");
}
END_TEST

Suite *test_suite(void)
{
	const char *seeds = getenv("SLUICE_SIM_SEEDS");
	Suite *suite = suite_create("random");
	TCase *tcase = tcase_create("seeds");

	if (seeds_parse(seeds ? seeds : QUICK_SEEDS))
		tcase_add_loop_test(tcase, every_promise_holds, 0,
				    (int)howmany(seed_count, BATCH_SEEDS));
	else
		tcase_add_test(tcase, seeds_are_well_formed);
	if (!seeds) {
		tcase_add_test(tcase, a_seed_replays_exactly);
		tcase_add_test(tcase, sealed_seeds_reach_every_case_and_every_trick);
	}
	tcase_set_timeout(tcase, 120);
	suite_add_tcase(suite, tcase);
	return suite;
}

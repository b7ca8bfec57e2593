/* SPDX-License-Identifier: BSD-3-Clause */
/* Named timelines on the simulator. CK_RUN_CASE=credits runs those of credits.c alone. */
#include "tests/protocol/scenario.h"
#include "tests/support/suite.h"

static const struct {
	const char *name;
	void (*add_tests)(TCase *tc);
} topics[] = {
	{ "all_to_all", add_all_to_all_tests },
	{ "arguments", add_arguments_tests },
	{ "atomics", add_atomics_tests },
	{ "backlog", add_backlog_tests },
	{ "borrowing", add_borrowing_tests },
	{ "buffers", add_buffers_tests },
	{ "calls", add_calls_tests },
	{ "closing", add_closing_tests },
	{ "congestion", add_congestion_tests },
	{ "copies", add_copies_tests },
	{ "credits", add_credits_tests },
	{ "delivery", add_delivery_tests },
	{ "device", add_device_tests },
	{ "feeds", add_feeds_tests },
	{ "floods", add_floods_tests },
	{ "forgery", add_forgery_tests },
	{ "frames", add_frames_tests },
	{ "handshake", add_handshake_tests },
	{ "hoarding", add_hoarding_tests },
	{ "identity", add_identity_tests },
	{ "key_log", add_key_log_tests },
	{ "lanes", add_lanes_tests },
	{ "lazy", add_lazy_tests },
	{ "liveness", add_liveness_tests },
	{ "memory", add_memory_tests },
	{ "moving", add_moving_tests },
	{ "pacing", add_pacing_tests },
	{ "parting", add_parting_tests },
	{ "path", add_path_tests },
	{ "patience", add_patience_tests },
	{ "prices", add_prices_tests },
	{ "probing", add_probing_tests },
	{ "reconnecting", add_reconnecting_tests },
	{ "recovery", add_recovery_tests },
	{ "refusals", add_refusals_tests },
	{ "remote", add_remote_tests },
	{ "resets", add_resets_tests },
	{ "rotation", add_rotation_tests },
	{ "routes", add_routes_tests },
	{ "scale", add_scale_tests },
	{ "secrecy", add_secrecy_tests },
	{ "segments", add_segments_tests },
	{ "shares", add_shares_tests },
	{ "sharing", add_sharing_tests },
	{ "stalls", add_stalls_tests },
	{ "strangers", add_strangers_tests },
	{ "tagged", add_tagged_tests },
	{ "timing", add_timing_tests },
	{ "unmatched", add_unmatched_tests },
	{ "vast", add_vast_tests },
	{ "violations", add_violations_tests },
};

Suite *test_suite(void)
{
	Suite *suite = suite_create("protocol");

	for (size_t i = 0; i < COUNT_OF(topics); i++) {
		TCase *tc = tcase_create(topics[i].name);

		tcase_set_timeout(tc, 30);
		topics[i].add_tests(tc);
		suite_add_tcase(suite, tc);
	}
	return suite;
}

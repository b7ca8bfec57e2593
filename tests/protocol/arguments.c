/* SPDX-License-Identifier: BSD-3-Clause */
/* Bad arguments and stale handles get an errno, and change nothing. */
#include "tests/protocol/scenario.h"

#define UNKNOWN_FLAG (1U << 31)

/* Every call that acts on a peer gives @err. */
static void expect_peer_calls_to_give(struct sluice_endpoint *ep, sluice_peer_t peer, int err)
{
	const struct sluice_cost cost = { 1, 0 };
	struct sluice_peer_stats stats = { .size = sizeof(stats) };
	struct sluice_credits credits;
	struct sluice_match match;
	sluice_reservation_t reservation;
	char text[SLUICE_ADDRESS_MAX];
	void *data;

	ck_assert_int_eq(sluice_inject(ep, peer, "x", 1, 0, 0), err);
	ck_assert_int_eq(sluice_send(ep, peer, NULL, 0, 0, NULL, SLUICE_QUEUE), err);
	ck_assert_int_eq(sluice_reserve(ep, peer, 1, &data, &reservation), err);
	ck_assert_int_eq(sluice_send_tagged(ep, peer, NULL, 0, 0, 0, NULL, SLUICE_QUEUE), err);
	ck_assert_int_eq(sluice_put(ep, peer, NULL, 0, 1, 0, 0, NULL, SLUICE_QUEUE), err);
	ck_assert_int_eq(sluice_get(ep, peer, NULL, 0, 1, 0, 0, NULL, SLUICE_QUEUE), err);
	if (peer != SLUICE_ANY_PEER) {
		ck_assert_int_eq(sluice_cancel(ep, peer, NULL), err);
		ck_assert_int_eq(sluice_recv(ep, peer, NULL, 0, 0, 0, NULL, 0), err);
		ck_assert_int_eq(sluice_probe(ep, peer, 0, 0, &match, 0), err);
	}
	ck_assert_int_eq(sluice_credits(ep, peer, &credits), err);
	ck_assert_int_eq(sluice_notify_credits(ep, peer, cost), err);
	ck_assert_int_eq(sluice_disconnect(ep, peer, 0, SLUICE_ABORT), err);
	ck_assert_int_eq(sluice_peer_address(ep, peer, text, sizeof(text)), err);
	ck_assert_int_eq(sluice_peer_set_user(ep, peer, NULL), err);
	ck_assert_int_eq(sluice_peer_set_timeout(ep, peer, SIM_S), err);
	ck_assert_int_eq(sluice_peer_set_caps(ep, peer, &cost, NULL), err);
	ck_assert_int_eq(sluice_peer_stats(ep, peer, &stats), err);
}

static void expect_nothing_was_sent(struct sim *s)
{
	transfer(s, SIM_A, SIM_B, 10, 1);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.messages_sent, 1);
}

START_TEST(null_endpoint_is_invalid)
{
	struct sluice_limits limits = { 0 };
	struct sluice_stats stats = { 0 };
	struct sluice_event event;
	struct sluice_cost cost;
	char text[SLUICE_ADDRESS_MAX];
	sluice_peer_t peer;

	expect_peer_calls_to_give(NULL, 1, -EINVAL);
	ck_assert_int_eq(sluice_open(NULL, NULL, NULL), -EINVAL);
	ck_assert_int_eq(sluice_close(NULL, 0), -EINVAL);
	ck_assert_int_eq(sluice_address(NULL, text, sizeof(text)), -EINVAL);
	ck_assert_int_eq(sluice_limits(NULL, &limits), -EINVAL);
	ck_assert_int_eq(sluice_connect(NULL, "10.0.0.1:1", NULL, &peer), -EINVAL);
	ck_assert_int_eq(sluice_cost(NULL, SLUICE_OP_SEND, 0, &cost), -EINVAL);
	ck_assert_int_eq(sluice_commit(NULL, 1, 0, 0, 0), -EINVAL);
	ck_assert_int_eq(sluice_abandon(NULL, 1), -EINVAL);
	ck_assert_int_eq(sluice_flush(NULL), -EINVAL);
	ck_assert_int_eq(sluice_recv_claimed(NULL, 1, NULL, 0, NULL), -EINVAL);
	ck_assert_int_eq(sluice_register(NULL, text, 1, SLUICE_REMOTE_READ, NULL, &peer), -EINVAL);
	ck_assert_int_eq(sluice_deregister(NULL, 1), -EINVAL);
	ck_assert_int_eq(sluice_poll(NULL, &event, 1), -EINVAL);
	ck_assert_int_eq(sluice_hold(NULL, 1), -EINVAL);
	ck_assert_int_eq(sluice_release(NULL, 1), -EINVAL);
	ck_assert_int_eq(sluice_launch(NULL, 0, NULL, NULL, 0), -EINVAL);
	ck_assert_int_eq(sluice_stop(NULL), -EINVAL);
	ck_assert_int_eq(sluice_wake(NULL), -EINVAL);
	ck_assert_int_eq(sluice_stats(NULL, &stats), -EINVAL);
}
END_TEST

START_TEST(null_pointers_are_invalid)
{
	struct sim *s = sim_connected_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_A);
	const struct sluice_connect_options no_data = { .data_len = 1 };
	const struct iovec no_base = { NULL, 1 };
	sluice_peer_t peer = handle_of(s, SIM_A, SIM_B);
	sluice_reservation_t reservation;
	void *data;

	ck_assert_int_eq(sluice_address(ep, NULL, 80), -EINVAL);
	ck_assert_int_eq(sluice_limits(ep, NULL), -EINVAL);
	ck_assert_int_eq(sluice_connect(ep, NULL, NULL, &peer), -EINVAL);
	ck_assert_int_eq(sluice_connect(ep, sim_address(s, SIM_A), NULL, NULL), -EINVAL);
	ck_assert_int_eq(sluice_connect(ep, sim_address(s, SIM_A), &no_data, &peer), -EINVAL);
	ck_assert_int_eq(sluice_peer_address(ep, peer, NULL, 80), -EINVAL);
	ck_assert_int_eq(sluice_credits(ep, peer, NULL), -EINVAL);
	ck_assert_int_eq(sluice_cost(ep, SLUICE_OP_SEND, 0, NULL), -EINVAL);
	ck_assert_int_eq(sluice_inject(ep, peer, NULL, 1, 0, 0), -EINVAL);
	ck_assert_int_eq(sluice_send(ep, peer, NULL, 1, 0, NULL, 0), -EINVAL);
	ck_assert_int_eq(sluice_send(ep, peer, &no_base, 1, 0, NULL, 0), -EINVAL);
	ck_assert_int_eq(sluice_reserve(ep, peer, 1, NULL, &reservation), -EINVAL);
	ck_assert_int_eq(sluice_reserve(ep, peer, 1, &data, NULL), -EINVAL);
	ck_assert_int_eq(sluice_poll(ep, NULL, 1), -EINVAL);
	ck_assert_int_eq(sluice_launch(ep, 0, NULL, NULL, 0), -EINVAL);
	ck_assert_int_eq(sluice_stats(ep, NULL), -EINVAL);
	ck_assert_int_eq(sluice_peer_stats(ep, peer, NULL), -EINVAL);
	expect_nothing_was_sent(s);
	sim_destroy(s);
}
END_TEST

START_TEST(unknown_flags_and_values_out_of_range_are_invalid)
{
	struct sim *s = sim_connected_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_A);
	struct sluice_cost cost = { 1, limits_of(s, SIM_A).floor.bytes - 1 };
	sluice_peer_t peer = handle_of(s, SIM_A, SIM_B);
	sluice_reservation_t reservation;
	void *data;

	ck_assert_int_eq(sluice_inject(ep, peer, "x", 1, 0, UNKNOWN_FLAG), -EINVAL);
	ck_assert_int_eq(sluice_inject(ep, peer, "x", 1, 0, SLUICE_COMPLETION), -EINVAL);
	ck_assert_int_eq(sluice_send(ep, peer, NULL, 0, 0, NULL, SLUICE_ABORT), -EINVAL);
	ck_assert_int_eq(sluice_disconnect(ep, peer, 0, SLUICE_MORE), -EINVAL);
	ck_assert_int_eq(sluice_peer_set_timeout(ep, peer, SIM_MS - 1), -EINVAL);
	ck_assert_int_eq(sluice_peer_set_caps(ep, peer, &cost, NULL), -EINVAL);
	ck_assert_int_eq(sluice_peer_set_caps(ep, peer, NULL, &cost), -EINVAL);
	ck_assert_int_eq(sluice_cost(ep, (enum sluice_op)99, 0, &cost), -EINVAL);
	ck_assert_int_eq(sluice_connect(ep, "no address", NULL, &peer), -EINVAL);
	ck_assert_int_eq(sluice_reserve(ep, peer, 1, &data, &reservation), 0);
	ck_assert_int_eq(sluice_commit(ep, reservation, 1, 0, UNKNOWN_FLAG), -EINVAL);
	ck_assert_int_eq(sluice_abandon(ep, reservation), 0);
	expect_nothing_was_sent(s);
	sim_destroy(s);
}
END_TEST

START_TEST(one_byte_past_each_limit_is_too_long)
{
	struct sim *s = sim_connected_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_A);
	const struct sluice_limits limits = limits_of(s, SIM_A);
	static uint8_t bytes[MIB + 1];
	const struct iovec past_eager = { bytes, limits.max_eager_bytes + 1 };
	const struct iovec past_message = { bytes, limits.max_message_bytes + 1 };
	const struct iovec wrapping[] = { { bytes, SIZE_MAX }, { bytes, 2 } };
	const struct sluice_connect_options chatty = { .data = bytes,
						       .data_len = limits.max_connect_bytes + 1 };
	const size_t past_inject = limits.max_inject_bytes + 1;
	sluice_peer_t peer = handle_of(s, SIM_A, SIM_B);
	sluice_reservation_t reservation;
	struct sluice_cost cost;
	void *data;

	ck_assert_int_eq(sluice_inject(ep, peer, bytes, past_inject, 0, 0), -EMSGSIZE);
	ck_assert_int_eq(sluice_reserve(ep, peer, past_inject, &data, &reservation), -EMSGSIZE);
	ck_assert_int_eq(sluice_cost(ep, SLUICE_OP_INJECT, past_inject, &cost), -EMSGSIZE);
	ck_assert_int_eq(sluice_cost(ep, SLUICE_OP_RESERVE, past_inject, &cost), -EMSGSIZE);
	ck_assert_int_eq(sluice_cost(ep, SLUICE_OP_SEND, SIZE_MAX, &cost), -EMSGSIZE);
	ck_assert_int_eq(sluice_send(ep, peer, &past_eager, 1, 0, NULL, 0), -EMSGSIZE);
	ck_assert_int_eq(sluice_send(ep, peer, &past_message, 1, 0, NULL, SLUICE_COMPLETION),
			 -EMSGSIZE);
	ck_assert_int_eq(sluice_send(ep, peer, wrapping, 2, 0, NULL, SLUICE_COMPLETION), -EMSGSIZE);
	ck_assert_int_eq(sluice_connect(ep, sim_address(s, SIM_A), &chatty, &peer), -EMSGSIZE);
	ck_assert_int_eq(sluice_reserve(ep, peer, 10, &data, &reservation), 0);
	ck_assert_int_eq(sluice_commit(ep, reservation, 11, 0, 0), -EMSGSIZE);
	ck_assert_int_eq(sluice_abandon(ep, reservation), 0);
	expect_nothing_was_sent(s);
	sim_destroy(s);
}
END_TEST

/* Every call on tags or remote memory that takes buffers and flags gives @err. */
static void expect_transfers_to_give(struct sim *s, const struct iovec *iov, size_t count,
				     uint32_t flags, int err)
{
	struct sluice_endpoint *ep = sim_ep(s, SIM_A);
	const sluice_peer_t peer = handle_of(s, SIM_A, SIM_B);

	ck_assert_int_eq(
		sluice_send_tagged(ep, peer, iov, count, 0, 0, NULL, flags | SLUICE_COMPLETION),
		err);
	ck_assert_int_eq(sluice_put(ep, peer, iov, count, 1, 0, 0, NULL, flags), err);
	ck_assert_int_eq(sluice_get(ep, peer, iov, count, 1, 0, 0, NULL, flags), err);
	if (err != -EMSGSIZE)
		ck_assert_int_eq(sluice_recv(ep, peer, iov, count, 0, 0, NULL, flags), err);
}

START_TEST(tags_and_remote_memory_refuse_bad_buffers_and_flags)
{
	struct sim *s = sim_connected_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_A);
	const sluice_peer_t peer = handle_of(s, SIM_A, SIM_B);
	const struct sluice_limits limits = limits_of(s, SIM_A);
	struct iovec *many = calloc(limits.max_iov + 1, sizeof(*many));
	const struct iovec past_eager = { s, limits.max_eager_bytes + 1 };
	const struct iovec past_transfer = { s, limits.max_transfer_bytes + 1 };
	const struct iovec wrapping[] = { { s, SIZE_MAX }, { s, 2 } };
	struct sluice_match match;

	expect_transfers_to_give(s, NULL, 1, 0, -EINVAL);
	expect_transfers_to_give(s, &(struct iovec){ NULL, 1 }, 1, 0, -EINVAL);
	expect_transfers_to_give(s, NULL, 0, UNKNOWN_FLAG, -EINVAL);
	expect_transfers_to_give(s, NULL, 0, SLUICE_CLAIM, -EINVAL);
	expect_transfers_to_give(s, many, limits.max_iov + 1, 0, -E2BIG);
	expect_transfers_to_give(s, &past_transfer, 1, 0, -EMSGSIZE);
	expect_transfers_to_give(s, wrapping, 2, 0, -EMSGSIZE);
	ck_assert_int_eq(sluice_send_tagged(ep, peer, &past_eager, 1, 0, 0, NULL, 0), -EMSGSIZE);
	ck_assert_int_eq(sluice_send_tagged(ep, peer, NULL, 0, 0, 0, NULL, SLUICE_NOTIFY), -EINVAL);
	ck_assert_int_eq(sluice_probe(ep, peer, 0, 0, NULL, 0), -EINVAL);
	ck_assert_int_eq(sluice_probe(ep, peer, 0, 0, &match, SLUICE_MORE), -EINVAL);
	ck_assert_int_eq(sluice_cancel(ep, SLUICE_ANY_PEER, NULL), -ENOENT);
	expect_nothing_was_sent(s);
	free(many);
	sim_destroy(s);
}
END_TEST

START_TEST(region_needs_memory_and_known_rights)
{
	struct sim *s = sim_connected_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_A);
	sluice_key_t key;

	ck_assert_int_eq(sluice_register(ep, NULL, 1, SLUICE_REMOTE_READ, NULL, &key), -EINVAL);
	ck_assert_int_eq(sluice_register(ep, s, SIZE_MAX, SLUICE_REMOTE_READ, NULL, &key), -EINVAL);
	ck_assert_int_eq(sluice_register(ep, s, 1, SLUICE_REMOTE_READ, NULL, NULL), -EINVAL);
	ck_assert_int_eq(sluice_register(ep, s, 1, 0, NULL, &key), -EINVAL);
	ck_assert_int_eq(sluice_register(ep, s, 1, SLUICE_REMOTE_READ | UNKNOWN_FLAG, NULL, &key),
			 -EINVAL);
	sim_destroy(s);
}
END_TEST

START_TEST(options_at_their_largest_open_and_are_reported)
{
	const struct sim_host_config most = { .options = { .max_unmatched = 1 << 24,
							   .unmatched_bytes = GIB,
							   .max_receives = 1 << 24,
							   .max_regions = 65536 } };
	struct sim *s = sim_create(NULL);
	struct sluice_endpoint *ep = sim_ep(s, sim_add_host(s, &most));
	uint32_t regions = 0;
	sluice_key_t key;

	ck_assert_uint_eq(limits_of(s, SIM_A).max_unmatched, most.options.max_unmatched);
	ck_assert_uint_eq(limits_of(s, SIM_A).max_receives, most.options.max_receives);
	while (sluice_register(ep, s, 1, SLUICE_REMOTE_READ, NULL, &key) == 0)
		regions++;
	ck_assert_uint_eq(regions, most.options.max_regions);
	sim_destroy(s);
}
END_TEST

START_TEST(address_needs_room_for_its_terminator)
{
	struct sim *s = sim_connected_pair();
	const size_t len = strlen(sim_address(s, SIM_A));
	char text[SLUICE_ADDRESS_MAX];

	ck_assert_int_eq(sluice_address(sim_ep(s, SIM_A), text, len), -ENOSPC);
	ck_assert_int_eq(
		sluice_peer_address(sim_ep(s, SIM_B), handle_of(s, SIM_B, SIM_A), text, len),
		-ENOSPC);
	ck_assert_int_eq(sluice_address(sim_ep(s, SIM_A), text, len + 1), 0);
	ck_assert_str_eq(text, sim_address(s, SIM_A));
	sim_destroy(s);
}
END_TEST

START_TEST(made_up_handles_are_bad)
{
	struct sim *s = sim_connected_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_A);
	const sluice_peer_t real = handle_of(s, SIM_A, SIM_B);
	const uint64_t handles[] = { 0, UINT64_MAX, real + 1, real + (UINT64_C(1) << 40) };

	for (size_t i = 0; i < COUNT_OF(handles); i++) {
		expect_peer_calls_to_give(ep, handles[i], -EBADF);
		ck_assert_int_eq(sluice_hold(ep, handles[i]), -EBADF);
		ck_assert_int_eq(sluice_release(ep, handles[i]), -EBADF);
		ck_assert_int_eq(sluice_commit(ep, handles[i], 0, 0, 0), -EBADF);
		ck_assert_int_eq(sluice_abandon(ep, handles[i]), -EBADF);
		ck_assert_int_eq(sluice_recv_claimed(ep, handles[i], NULL, 0, NULL), -EBADF);
		ck_assert_int_eq(sluice_deregister(ep, handles[i]), -EBADF);
	}
	expect_nothing_was_sent(s);
	sim_destroy(s);
}
END_TEST

START_TEST(ended_peer_can_be_read_until_the_next_poll_and_is_then_stale)
{
	const struct sim_host_config single = { .options.max_peers = 1 };
	struct sim *s = sim_connected_pair_with(NULL, &single);
	const sluice_peer_t old = handle_of(s, SIM_A, SIM_B);

	disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);

	const struct sluice_event last = expect_event(s, SIM_A, SLUICE_EVENT_DISCONNECTED);

	ck_assert_uint_eq(sim_host_of(s, SIM_A, old), SIM_B);
	ck_assert_uint_gt(sim_peer_stats(s, SIM_A, SIM_B).datagram_bytes, 0);
	sim_record(s, SIM_A, &last, 1, NULL);
	sim_poll(s, SIM_A);
	expect_peer_calls_to_give(sim_ep(s, SIM_A), old, -EPIPE);

	sim_set_mode(s, SIM_A, SIM_AUTO);
	sim_run_for(s, SETTLE_NS);
	sim_connect(s, SIM_A, SIM_B);
	expect_peer_calls_to_give(sim_ep(s, SIM_A), old, -EPIPE);
	expect_nothing_was_sent(s);
	sim_destroy(s);
}
END_TEST

START_TEST(message_handle_is_good_for_one_hold_and_one_release)
{
	struct sim *s = sim_connected_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_B);

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);

	const sluice_message_t first = expect_event(s, SIM_B, SLUICE_EVENT_MESSAGE).message;

	ck_assert_int_eq(sluice_release(ep, first), -EBADF);
	ck_assert_int_eq(sluice_hold(ep, first), 0);
	ck_assert_int_eq(sluice_hold(ep, first), -EALREADY);
	ck_assert_int_eq(sluice_release(ep, first), 0);
	ck_assert_int_eq(sluice_release(ep, first), -EBADF);

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);

	const sluice_message_t second = expect_event(s, SIM_B, SLUICE_EVENT_MESSAGE).message;

	ck_assert_int_eq(sluice_hold(ep, first), -EBADF);
	sim_poll(s, SIM_B);
	ck_assert_int_eq(sluice_hold(ep, second), -EBADF);
	sim_destroy(s);
}
END_TEST

START_TEST(spent_reservation_is_bad_though_its_space_is_reused)
{
	struct sim *s = sim_connected_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_A);
	sluice_reservation_t first, second;
	void *data;

	ck_assert_int_eq(sluice_reserve(ep, handle_of(s, SIM_A, SIM_B), 10, &data, &first), 0);
	ck_assert_int_eq(sluice_abandon(ep, first), 0);
	ck_assert_int_eq(sluice_reserve(ep, handle_of(s, SIM_A, SIM_B), 10, &data, &second), 0);
	ck_assert_int_eq(sluice_commit(ep, first, 0, 0, 0), -EBADF);
	ck_assert_int_eq(sluice_release(ep, second), -EBADF);
	ck_assert_int_eq(commit_checked(s, SIM_A, SIM_B, second, data, 10), 0);
	ck_assert_int_eq(sluice_commit(ep, second, 0, 0, 0), -EBADF);
	ck_assert_int_eq(sluice_abandon(ep, second), -EBADF);
	sim_destroy(s);
}
END_TEST

START_TEST(options_from_a_later_version_work_if_their_new_fields_are_zero)
{
	struct sim *s = two_hosts(NULL, NULL);
	struct {
		struct sluice_connect_options known;
		uint64_t later;
	} options = { .known.size = 4, .later = 1 };

	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, &options.known), -EINVAL);
	options.known.size = sizeof(options);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, &options.known), -EINVAL);
	options.later = 0;
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, &options.known), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(results_fill_the_size_that_the_caller_gives)
{
	struct sim *s = sim_connected_pair();
	struct {
		struct sluice_stats known;
		uint64_t later;
	} stats = { .known.size = 4, .later = 7 };

	ck_assert_int_eq(sluice_stats(sim_ep(s, SIM_A), &stats.known), -EINVAL);
	stats.known.size = 0;
	ck_assert_int_eq(sluice_stats(sim_ep(s, SIM_A), &stats.known), 0);
	ck_assert_uint_eq(stats.known.peers, 1);
	ck_assert_uint_eq(stats.later, 7);
	stats.known.size = sizeof(stats);
	ck_assert_int_eq(sluice_stats(sim_ep(s, SIM_A), &stats.known), 0);
	ck_assert_uint_eq(stats.later, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(options_out_of_range_fail_the_open_with_a_sentence)
{
	static const struct {
		struct sluice_options options;
		const char *named;
	} cases[] = {
		{ { .size = 4 }, "size" },
		{ { .max_peers = 500001 }, "max_peers" },
		{ { .peer_timeout_ns = SIM_MS - 1 }, "peer_timeout_ns" },
		{ { .max_message_bytes = 8 * KIB - 1 }, "max_message_bytes" },
		{ { .max_message_bytes = 1024 * MIB + 1 }, "max_message_bytes" },
		{ { .bulk_bytes = MIB }, "bulk_bytes" },
		{ { .receive_cap.bytes = 1 }, "receive_cap" },
		{ { .max_unmatched = (1 << 24) + 1 }, "max_unmatched" },
		{ { .unmatched_bytes = GIB + 1 }, "unmatched_bytes" },
		{ { .max_receives = (1 << 24) + 1 }, "max_receives" },
		{ { .max_regions = 65537 }, "max_regions" },
		{ { .device = "abacus:1" }, "abacus" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct sluice_options options = cases[i].options;
		struct sluice_error error = { "" };
		struct sluice_endpoint *ep;

		if (options.device == NULL)
			options.device = "ring:options";
		ck_assert_int_lt(sluice_open(&options, &ep, &error), 0);
		ck_assert_msg(strstr(error.text, cases[i].named), "no %s in: %s", cases[i].named,
			      error.text);
	}
}
END_TEST

void add_arguments_tests(TCase *tc)
{
	tcase_add_test(tc, null_endpoint_is_invalid);
	tcase_add_test(tc, null_pointers_are_invalid);
	tcase_add_test(tc, unknown_flags_and_values_out_of_range_are_invalid);
	tcase_add_test(tc, one_byte_past_each_limit_is_too_long);
	tcase_add_test(tc, tags_and_remote_memory_refuse_bad_buffers_and_flags);
	tcase_add_test(tc, region_needs_memory_and_known_rights);
	tcase_add_test(tc, options_at_their_largest_open_and_are_reported);
	tcase_add_test(tc, address_needs_room_for_its_terminator);
	tcase_add_test(tc, made_up_handles_are_bad);
	tcase_add_test(tc, ended_peer_can_be_read_until_the_next_poll_and_is_then_stale);
	tcase_add_test(tc, message_handle_is_good_for_one_hold_and_one_release);
	tcase_add_test(tc, spent_reservation_is_bad_though_its_space_is_reused);
	tcase_add_test(tc, options_from_a_later_version_work_if_their_new_fields_are_zero);
	tcase_add_test(tc, results_fill_the_size_that_the_caller_gives);
	tcase_add_test(tc, options_out_of_range_fail_the_open_with_a_sentence);
}

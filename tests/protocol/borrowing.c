/* SPDX-License-Identifier: BSD-3-Clause */
/* Large messages that the engine does not copy, since a device or the peer reads them in place. */
#include "tests/protocol/scenario.h"

#define LARGE_BYTES (256 * KIB)

static uint8_t buffer[LARGE_BYTES];

/* Send a checked message from `buffer`, in entries of @entry_bytes. */
static void send_buffer(struct sim *s, size_t entry_bytes)
{
	struct sim_peer *peer = sim_peer(s, SIM_A, SIM_B);
	struct iovec iov[32];
	size_t count = 0;

	sim_fill(buffer, sizeof(buffer), peer->sent);
	for (size_t at = 0; at < sizeof(buffer); at += entry_bytes)
		iov[count++] =
			(struct iovec){ buffer + at, min_u64(entry_bytes, sizeof(buffer) - at) };
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), peer->handle, iov, count, peer->sent++, NULL,
				     SLUICE_COMPLETION),
			 0);
}

static void await_completion(struct sim *s)
{
	const struct sim_peer *peer = sim_peer(s, SIM_A, SIM_B);

	SIM_RUN_UNTIL(s, peer->completed == peer->sent && sim_delivered(s, SIM_B) == peer->sent,
		      SIM_S);
}

/* ---- Gathering ---- */

static struct sim *clear_pair(uint16_t datagram_bytes)
{
	return sim_connected_pair_with(
		NULL, &(struct sim_host_config){ .port.datagram_bytes = datagram_bytes,
						 .options.max_message_bytes = 4 * MIB,
						 .keys = "" });
}

START_TEST(only_long_chunks_and_very_large_messages_are_gathered)
{
	static const struct {
		size_t len;
		uint16_t datagram_bytes;
		bool is_gathered;
	} cases[] = { { MIB, 1472, false },
		      { 4 * MIB, 1472, true },
		      { 4 * MIB, 548, false },
		      { 64 * KIB, 8972, true } };
	struct sim *s = clear_pair(cases[_i].datagram_bytes);

	transfer(s, SIM_A, SIM_B, cases[_i].len, 1);
	if (cases[_i].is_gathered)
		ck_assert_uint_ge(sim_counters(s)->gathered,
				  cases[_i].len / cases[_i].datagram_bytes);
	else
		ck_assert_uint_eq(sim_counters(s)->gathered, 0);
	ck_assert_uint_eq(damaged_count(s, SIM_B), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(a_gather_list_of_any_shape_arrives_whole)
{
	struct sim *s = clear_pair(8972);

	for (size_t entry_bytes = 8 * KIB; entry_bytes < LARGE_BYTES; entry_bytes += 12345) {
		send_buffer(s, entry_bytes);
		await_completion(s);
	}
	ck_assert_uint_gt(sim_counters(s)->gathered, 0);
	ck_assert_uint_eq(damaged_count(s, SIM_B), 0);
	sim_destroy(s);
}
END_TEST

void add_borrowing_tests(TCase *tc)
{
	tcase_add_loop_test(tc, only_long_chunks_and_very_large_messages_are_gathered, 0, 4);
	tcase_add_test(tc, a_gather_list_of_any_shape_arrives_whole);
}

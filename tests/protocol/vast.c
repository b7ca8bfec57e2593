/* SPDX-License-Identifier: BSD-3-Clause */
/* Very many tagged messages, and very long transfers. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/protocol/ops.h"

#define MESSAGE_COUNT 100000
#define BATCH_COUNT   500

/* It does not divide 2^32, so an offset that is cut to 32 bits lands on other data. */
#define PERIOD_BYTES (3 * MIB)
#define VAST_BYTES   ((4 * GIB / PERIOD_BYTES + 2) * PERIOD_BYTES)

START_TEST(a_hundred_thousand_sends_are_received_in_reverse)
{
	const size_t len = (size_t[]){ 8, 4 * KIB, 9 * KIB }[_i];
	struct sim *s = ops_pair_with(&(struct sim_config){ .memory_link = true }, NULL, NULL);
	static const struct op *sends[MESSAGE_COUNT];
	struct op *receives[BATCH_COUNT];

	for (size_t i = 0; i < MESSAGE_COUNT; i++)
		sends[i] = send_tag(s, i, len);
	for (size_t left = MESSAGE_COUNT; left > 0; left -= BATCH_COUNT) {
		for (size_t i = 0; i < BATCH_COUNT; i++)
			receives[i] = post_tag(s, left - 1 - i, len);
		for (size_t i = 0; i < BATCH_COUNT; i++) {
			expect_delivery(s, receives[i], sends[left - 1 - i]);
			op_free_buffer(receives[i]);
		}
	}
	for (size_t i = 0; i < MESSAGE_COUNT; i++)
		await_op(s, sends[i], 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_overflows, 0);
	ck_assert_uint_lt(sim_stats(s, SIM_B).match_steps, 8 * (uint64_t)MESSAGE_COUNT);
	ops_destroy(s);
}
END_TEST

/* One period of memory over and over, and then a last one, wholly past 4 GiB, of its own. */
static uint8_t *map_vast(void)
{
	const int fd = memfd_create("period", MFD_CLOEXEC);
	uint8_t *base = mmap(NULL, VAST_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ck_assert_ptr_ne(base, MAP_FAILED);
	ck_assert_int_eq(ftruncate(fd, 2 * PERIOD_BYTES), 0);
	for (size_t at = 0; at < VAST_BYTES; at += PERIOD_BYTES)
		ck_assert_ptr_eq(mmap(base + at, PERIOD_BYTES, PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd,
				      at + PERIOD_BYTES == VAST_BYTES ? PERIOD_BYTES : 0),
				 base + at);
	close(fd);
	return base;
}

START_TEST(message_of_more_than_four_gibibytes_arrives_and_its_end_can_be_read)
{
	const struct sim_host_config jumbo = { .port.datagram_bytes = 8972, .handler = ops_record };
	struct sim *s =
		sim_connected_pair_with(&(struct sim_config){ .memory_link = true }, &jumbo);
	const size_t last = VAST_BYTES - PERIOD_BYTES;
	uint8_t *from = map_vast();
	uint8_t *to = map_vast();
	struct op send = { .iov = { from, VAST_BYTES } };
	struct op receive = { .iov = { to, VAST_BYTES } };
	sluice_key_t key;

	sim_fill(from, PERIOD_BYTES, 1);
	sim_fill(from + last, PERIOD_BYTES, 2);
	ck_assert_int_eq(try_send(s, SIM_A, &send, SLUICE_COMPLETION), 0);
	ck_assert_int_eq(try_post(s, sender_of(s), 0, 0, &receive), 0);
	await_op(s, &receive, 0);
	await_op(s, &send, 0);
	ck_assert_uint_eq(send.event.len, VAST_BYTES);
	ck_assert_uint_eq(receive.event.len, VAST_BYTES);
	ck_assert_uint_gt(sim_stats(s, SIM_B).traffic.bytes_received, VAST_BYTES);
	ck_assert(sim_matches(to, PERIOD_BYTES, 1));
	ck_assert(sim_matches(to + last, PERIOD_BYTES, 2));

	ck_assert_int_eq(
		sluice_register(sim_ep(s, SIM_B), to, VAST_BYTES, SLUICE_REMOTE_READ, NULL, &key),
		0);

	const struct op *get = start_access(s, SLUICE_OP_GET, key, last, PERIOD_BYTES, 0);

	await_op(s, get, 0);
	ck_assert(sim_matches(get->iov.iov_base, PERIOD_BYTES, 2));
	ops_destroy(s);
	munmap(from, VAST_BYTES);
	munmap(to, VAST_BYTES);
}
END_TEST

void add_vast_tests(TCase *tc)
{
	tcase_set_timeout(tc, 300);
	tcase_add_loop_test(tc, a_hundred_thousand_sends_are_received_in_reverse, 0, 3);
	tcase_add_test(tc, message_of_more_than_four_gibibytes_arrives_and_its_end_can_be_read);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The shared-memory rings by themselves. This suite also runs under ThreadSanitizer. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "drivers/shm/channel.h"
#include "tests/support/suite.h"

#define BULK_BYTES	 CHANNEL_MIN_BULK_BYTES
#define GUARD_BYTES	 (1 << 20)
#define STREAM_DATAGRAMS 50000
#define RACES		 1000000
#define RACE_SECONDS	 2 /* ends the races early on a busy machine */

static struct channel ends[2];
static uint8_t *memory;
static size_t memory_bytes;
static uint8_t noise[2 * CHANNEL_MAX_DATAGRAM_BYTES];

/* The channel ends where inaccessible pages begin. */
static void setup(void)
{
	const size_t room_bytes = 1 << 20;
	uint8_t *all =
		mmap(NULL, room_bytes + GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ck_assert_int_eq(mprotect(all, room_bytes, PROT_READ | PROT_WRITE), 0);
	memory_bytes = channel_bytes(BULK_BYTES);
	memory = all + room_bytes - memory_bytes;
	channel_init(&ends[0], memory, BULK_BYTES, CHANNEL_CREATOR);
	channel_init(&ends[1], memory, BULK_BYTES, CHANNEL_JOINER);
	srandom(1);
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = random();
}

/* Datagram @number: mostly small, in runs that share their first bytes, address or port. */
static const uint8_t *sample(uint32_t number, struct channel_meta *meta)
{
	const uint32_t hash = number * 0x9e3779b9U >> 8;

	*meta = (struct channel_meta){
		.ip = number / 7 * 0x01010101U,
		.port = number / 11,
		.note = number / 17,
		.time = number / 19 * 0x01010101U,
		.len_bytes =
			hash % 16 != 0 ? hash / 16 % 130 : hash / 16 & CHANNEL_MAX_DATAGRAM_BYTES,
		.ecn = number % 4,
	};
	return noise + number / 5 % CHANNEL_MAX_DATAGRAM_BYTES;
}

static bool put(struct channel *ch, uint32_t number)
{
	struct channel_meta meta;
	const uint8_t *data = sample(number, &meta);

	return channel_put(ch, &meta, data);
}

enum outcome {
	NOTHING,
	INTACT,
	DAMAGED,
};

/* Every thirteenth is dropped unread, which must not spoil those that lean on it. */
static enum outcome take(struct channel *ch, uint32_t number)
{
	uint8_t data[CHANNEL_MAX_DATAGRAM_BYTES + 1];
	struct channel_meta want, got;
	const uint8_t *wanted = sample(number, &want);
	const bool drop = number % 13 == 0;

	if (!channel_peek(ch, &got))
		return NOTHING;
	if (got.len_bytes > CHANNEL_MAX_DATAGRAM_BYTES || got.ecn > 3)
		ck_abort_msg("datagram %u is out of bounds", number);
	data[got.len_bytes] = 0xa5;
	channel_take(ch, &got, drop ? NULL : data);
	if (data[got.len_bytes] != 0xa5)
		ck_abort_msg("datagram %u overran its length", number);
	return got.ip == want.ip && got.port == want.port && got.ecn == want.ecn &&
			       got.note == want.note && got.time == want.time &&
			       got.len_bytes == want.len_bytes &&
			       (drop || memcmp(data, wanted, got.len_bytes) == 0)
		       ? INTACT
		       : DAMAGED;
}

static uint32_t drain(struct channel *ch, uint32_t next)
{
	enum outcome outcome;

	while ((outcome = take(ch, next)) == INTACT)
		next++;
	if (outcome == DAMAGED)
		ck_abort_msg("datagram %u is damaged", next);
	return next;
}

START_TEST(a_full_ring_refuses_and_loses_nothing_as_its_counts_wrap)
{
	const struct channel_position late = { 0, -BULK_BYTES };
	uint32_t sent = 1;

	/* The consumer publishes its new position with the first datagram. */
	ends[0].tx.at = ends[0].tx.freed = ends[1].rx.at = late;
	ck_assert(put(&ends[0], 0));
	ck_assert_uint_eq(drain(&ends[1], 0), 1);
	while (sent < STREAM_DATAGRAMS * 2) {
		const uint32_t first = sent;

		while (put(&ends[0], sent))
			sent++;
		ck_assert_uint_gt(sent, first);
		ck_assert_uint_eq(drain(&ends[1], first), sent);
	}
}
END_TEST

START_TEST(rx_slots_datagrams_fit_wherever_the_ring_stands)
{
	static const uint16_t lengths[] = { 0, 68, 113, 1472, 8972, CHANNEL_MAX_DATAGRAM_BYTES };
	struct channel_meta meta = { .len_bytes = lengths[_i] };
	const unsigned int slots = channel_rx_slots(BULK_BYTES, 0, meta.len_bytes);

	ck_assert_uint_gt(slots, 0);
	for (unsigned int i = 0; i < slots + 2 * CHANNEL_SLOTS; i++) {
		if (i >= slots) {
			ck_assert(channel_peek(&ends[1], &meta));
			channel_take(&ends[1], &meta, NULL);
		}
		ck_assert(channel_put(&ends[0], &meta, noise));
	}
}
END_TEST

START_TEST(garbage_spoils_datagrams_and_nothing_else)
{
	unsigned int damaged = 0;
	uint32_t number = 0;

	for (int round = 0; round < 300; round++) {
		const uint32_t first = number;
		enum outcome outcome;

		for (int i = 0; i < CHANNEL_SLOTS && put(&ends[round % 2], number); i++)
			number++;
		for (int i = 0; i < 1 << round % 15; i++)
			memory[random() % memory_bytes] = random();
		for (uint32_t i = first; (outcome = take(&ends[!(round % 2)], i)) != NOTHING; i++)
			damaged += outcome == DAMAGED;
		channel_arm(&ends[0]);
		channel_wake_due(&ends[1]);

		/* A spoilt stamp stops a ring for good, so bring the consumer up to date. */
		ends[!(round % 2)].rx.at = ends[round % 2].tx.freed = ends[round % 2].tx.at;
	}
	ck_assert_uint_gt(damaged, 1000);
}
END_TEST

static int memfd_of(size_t bytes, int seals)
{
	const int memfd = memfd_create("test", MFD_ALLOW_SEALING);

	ck_assert_int_eq(ftruncate(memfd, bytes), 0);
	ck_assert_int_eq(fcntl(memfd, F_ADD_SEALS, seals), 0);
	return memfd;
}

START_TEST(only_memory_that_cannot_shrink_is_joined)
{
	struct channel ch;

	ck_assert_int_eq(channel_join(&ch, memfd_of(memory_bytes, F_SEAL_GROW)), -EPROTO);
	ck_assert_int_eq(channel_join(&ch, memfd_of(memory_bytes - 1, F_SEAL_SHRINK)), -EPROTO);
	ck_assert_int_eq(channel_join(&ch, memfd_of(0, F_SEAL_SHRINK)), -EPROTO);
	ck_assert_int_eq(channel_join(&ch, open("/dev/zero", O_RDWR)), -EPROTO);
	ck_assert_int_eq(channel_join(&ch, memfd_of(memory_bytes, F_SEAL_SHRINK | F_SEAL_WRITE)),
			 -EPERM);
	ck_assert_int_eq(channel_create(&ch, BULK_BYTES + 64), -EINVAL);

	const int memfd = channel_create(&ends[0], BULK_BYTES);

	ck_assert_int_eq(channel_join(&ends[1], memfd), 0);
	ck_assert_int_eq(ftruncate(memfd, 0), -1);
	ck_assert(put(&ends[1], 0) && put(&ends[1], 1));
	ck_assert_uint_eq(drain(&ends[0], 0), 2);

	/* A hole reads as zeroes. */
	ck_assert(put(&ends[1], 2));
	ck_assert_int_eq(
		fallocate(memfd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, memory_bytes), 0);
	ck_assert_int_eq(take(&ends[0], 2), NOTHING);
}
END_TEST

START_TEST(a_doorbell_never_blocks_and_tells_of_death)
{
	int sockets[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
	ck_assert(channel_doorbell_clear(sockets[0]));
	for (int i = 0; i < 10000; i++)
		channel_doorbell_ring(sockets[0]);
	ck_assert(channel_doorbell_clear(sockets[1]));
	close(sockets[1]);
	ck_assert(!channel_doorbell_clear(sockets[0]));
	channel_doorbell_ring(sockets[0]);
}
END_TEST

static void *stream(void *ch)
{
	for (uint32_t sent = 0, received = 0;
	     sent < STREAM_DATAGRAMS || received < STREAM_DATAGRAMS;) {
		const uint32_t before = sent + received;

		while (sent < STREAM_DATAGRAMS && put(ch, sent))
			sent++;
		received = drain(ch, received);
		if (sent + received == before)
			usleep(1);
	}
	return NULL;
}

START_TEST(two_threads_stream_both_ways)
{
	pthread_t thread;

	ck_assert_int_eq(pthread_create(&thread, NULL, stream, &ends[1]), 0);
	stream(&ends[0]);
	ck_assert_int_eq(pthread_join(thread, NULL), 0);
}
END_TEST

static atomic_uint arrivals;
static atomic_bool racing = true;
static bool woken;

/* Both threads leave their @nth meeting at nearly the same moment. */
static void meet(uint32_t nth)
{
	arrivals++;
	for (unsigned int spins = 1; arrivals < 2 * nth; spins++) {
		if (spins % 1024 == 0)
			sched_yield();
	}
}

static void dawdle(uint32_t turns)
{
	for (volatile uint32_t left = turns; left > 0; left--)
		continue;
}

static void *race_to_put(void *unused)
{
	const struct channel_meta meta = { 0 };

	for (uint32_t race = 0;; race++) {
		/* Answer the last race's sleep, so that it cannot pass for this one's. */
		channel_wake_due(&ends[0]);
		meet(2 * race + 1);
		if (!racing)
			return NULL;
		dawdle(race % 251);
		woken = channel_put(&ends[0], &meta, noise) && channel_wake_due(&ends[0]);
		meet(2 * race + 2);
	}
}

START_TEST(no_wake_up_is_lost_when_arming_races_a_put)
{
	const time_t until = time(NULL) + RACE_SECONDS;
	unsigned int sleeps = 0;
	struct channel_meta meta;
	pthread_t thread;
	uint32_t race;

	ck_assert_int_eq(pthread_create(&thread, NULL, race_to_put, NULL), 0);
	for (race = 0; race < RACES && time(NULL) <= until; race++) {
		meet(2 * race + 1);
		dawdle(race % 241);

		const bool asleep = channel_arm(&ends[1]);

		meet(2 * race + 2);
		if ((asleep && !woken) || !channel_peek(&ends[1], &meta))
			ck_abort_msg("race %u lost a wake-up or a datagram", race);
		channel_take(&ends[1], &meta, NULL);
		sleeps += asleep;
	}
	racing = false;
	meet(2 * race + 1);
	ck_assert_int_eq(pthread_join(thread, NULL), 0);
	printf("%u races, of which the sleeper won %u\n", race, sleeps);
}
END_TEST

START_TEST(each_sleep_is_woken_once)
{
	ck_assert(put(&ends[0], 0) && !channel_wake_due(&ends[0]));
	ck_assert_uint_eq(drain(&ends[1], 0), 1);
	ck_assert(channel_arm(&ends[1]));
	ck_assert(put(&ends[0], 1) && channel_wake_due(&ends[0]));
	ck_assert(put(&ends[0], 2) && !channel_wake_due(&ends[0]));
	ck_assert(!channel_arm(&ends[1]));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("channel");
	TCase *tcase = tcase_create("channel");

	tcase_set_timeout(tcase, 60);
	tcase_add_checked_fixture(tcase, setup, NULL);
	tcase_add_test(tcase, a_full_ring_refuses_and_loses_nothing_as_its_counts_wrap);
	tcase_add_loop_test(tcase, rx_slots_datagrams_fit_wherever_the_ring_stands, 0, 6);
	tcase_add_test(tcase, garbage_spoils_datagrams_and_nothing_else);
	tcase_add_test(tcase, only_memory_that_cannot_shrink_is_joined);
	tcase_add_test(tcase, a_doorbell_never_blocks_and_tells_of_death);
	tcase_add_test(tcase, two_threads_stream_both_ways);
	tcase_add_test(tcase, no_wake_up_is_lost_when_arming_races_a_put);
	tcase_add_test(tcase, each_sleep_is_woken_once);
	suite_add_tcase(suite, tcase);
	return suite;
}

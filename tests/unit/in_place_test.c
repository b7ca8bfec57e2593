/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine on shm, where it writes and reads large frames in memory that its peer shares. */
#include <stdlib.h>
#include <unistd.h>

#include "core/endpoint.h"
#include "drivers/shm/shm.h"
#include "tests/unit/loopback.h"

#define LARGEST_BYTES	(3 * MIB)
#define SCRIBBLED_LIVES 40
#define LIFE_ROUNDS	200

static const struct sluice_options on_shm = { .device = "shm" };
static uint8_t noise[LARGEST_BYTES];
static uint8_t landed[LARGEST_BYTES];

static void setup(void)
{
	srandom(1);
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)random();
}

static void expect_crossing(struct endpoint_pair pair, size_t len)
{
	const struct iovec from = { noise + LARGEST_BYTES - len, len };
	const struct iovec to = { landed, len };

	ck_assert_int_eq(sluice_recv(pair.server, pair.to_client, &to, 1, len, 0, NULL, 0), 0);
	ck_assert_int_eq(sluice_send_tagged(pair.client, pair.to_server, &from, 1, len, 0, NULL,
					    SLUICE_COMPLETION | SLUICE_QUEUE),
			 0);
	ck_assert_uint_eq(await_event(pair.server, pair.client, SLUICE_EVENT_RECEIVED).len, len);
	ck_assert(memcmp(landed, from.iov_base, len) == 0);
	ck_assert_int_eq(await_event(pair.client, pair.server, SLUICE_EVENT_SENT).status, 0);
}

START_TEST(every_size_crosses_and_an_open_tap_sees_it)
{
	const struct endpoint_pair pair = endpoint_pair_open(on_shm, on_shm);
	struct tap *tap = pair.client->link.tap;
	static uint8_t frame[UINT16_MAX];
	struct tap_record record;

	atomic_store(&tap->lease_ns, _i ? NEVER : 0);
	for (size_t len = 1; len <= LARGEST_BYTES; len += len / 4 + 1) {
		size_t tapped_bytes = 0;

		expect_crossing(pair, len);
		while (tap_read(tap, &record, frame))
			tapped_bytes += record.len_bytes;
		ck_assert_int_eq(tapped_bytes > len, _i);
	}
	ck_assert_uint_eq(pair.client->link.driver->drops.tx, 0);
	endpoint_pair_close(pair);
}
END_TEST

static const struct sluice_options one_copy = { .device = "shm,copies=1" };

/* An emulator may lack the call. */
static bool kernel_reads_peers(void)
{
	const struct iovec byte = { landed, 1 };

	return process_vm_readv(getpid(), &byte, 1, &byte, 1, 0) == 1;
}

/* With @_i the sender's process has no number here, as in another PID namespace. */
START_TEST(large_messages_stay_out_of_the_ring_if_their_sender_can_be_read)
{
	const struct endpoint_pair pair = endpoint_pair_open(one_copy, one_copy);
	struct sluice_peer_stats stats = { .size = sizeof(stats) };

	if (_i)
		shm_of(pair.server->link.driver)->pipes[0]->pid = 0;
	expect_crossing(pair, LARGEST_BYTES);
	ck_assert_int_eq(sluice_peer_stats(pair.client, pair.to_server, &stats), 0);
	ck_assert_int_eq(stats.traffic.bytes_sent < 64 * KIB, !_i && kernel_reads_peers());
	for (size_t len = 1; len <= LARGEST_BYTES; len += len / 4 + 1)
		expect_crossing(pair, len);
	endpoint_pair_close(pair);
}
END_TEST

START_TEST(one_copy_fills_a_short_scatter_list_and_no_more)
{
	const struct endpoint_pair pair = endpoint_pair_open(one_copy, one_copy);
	const struct iovec to[] = { { landed, 1000 }, { NULL, 0 }, { landed + 1000, 300 * KIB } };
	const size_t room = 1000 + 300 * KIB;

	memset(landed, 0, sizeof(landed));
	ck_assert_int_eq(sluice_recv(pair.server, pair.to_client, to, 3, 1, 0, NULL, 0), 0);
	ck_assert_int_eq(sluice_send_tagged(pair.client, pair.to_server,
					    &(struct iovec){ noise, MIB }, 1, 1, 0, NULL,
					    SLUICE_COMPLETION | SLUICE_QUEUE),
			 0);
	await_event(pair.server, pair.client, SLUICE_EVENT_RECEIVED);
	ck_assert(memcmp(landed, noise, room) == 0);
	ck_assert(memcmp(landed + room, landed + 2 * MIB, MIB - room) == 0);
	ck_assert_int_eq(await_event(pair.client, pair.server, SLUICE_EVENT_SENT).status, 0);
	endpoint_pair_close(pair);
}
END_TEST

struct scribbler {
	const struct channel *channel;
	atomic_bool stop;
	pthread_t thread;
};

/* Keep changing the headers of the frames in the ring, each byte to noise and back. */
static void *scribble(void *arg)
{
	struct scribbler *scribbler = arg;
	const struct channel *ch = scribbler->channel;
	const volatile uint32_t *written_bytes = &ch->tx.at.bulk_bytes;

	while (!scribbler->stop) {
		const uint32_t frame = *written_bytes - (uint32_t)(random() % 4 + 1) * 2048;
		const uint32_t at = frame + (uint32_t)(random() % 64);
		volatile uint8_t *byte = &ch->tx.bulk[at % ch->bulk_bytes];
		const uint8_t was = *byte;

		for (int i = 0; i < 64; i++)
			*byte = i % 2 ? was : noise[at % 1000 + i];
	}
	return NULL;
}

/* Send frames of 2 KiB in each form, whatever becomes of them. */
static void babble(struct sluice_endpoint *rogue, sluice_peer_t peer,
		   struct sluice_endpoint *victim)
{
	const struct iovec small = { noise, 1990 };
	const struct iovec large = { noise, 20000 };
	struct sluice_event events[DRIVER_BURST];

	sluice_send(rogue, peer, &small, 1, 1, NULL, 0);
	sluice_send_tagged(rogue, peer, &small, 1, 0, 0, NULL, 0);
	sluice_send(rogue, peer, &large, 1, 0, NULL, SLUICE_COMPLETION);
	ck_assert_int_ge(sluice_poll(victim, events, DRIVER_BURST), 0);
	ck_assert_int_ge(sluice_poll(rogue, events, DRIVER_BURST), 0);
}

START_TEST(a_peer_that_rewrites_its_frames_harms_no_other)
{
	const struct endpoint_pair pair = endpoint_pair_open(on_shm, on_shm);
	struct sluice_endpoint *victim = pair.server;
	struct sluice_event event;

	for (int life = 0; life < SCRIBBLED_LIVES; life++) {
		struct sluice_endpoint *rogue =
			loopback_open((struct sluice_options){ .device = "shm,mtu=2076" });
		const sluice_peer_t to_victim = loopback_connect(rogue, victim);
		const sluice_peer_t to_rogue =
			await_event(victim, rogue, SLUICE_EVENT_INCOMING).peer;
		struct scribbler scribbler = {
			.channel = &shm_of(rogue->link.driver)->pipes[0]->channel
		};

		await_event(rogue, victim, SLUICE_EVENT_CONNECTED);
		ck_assert_int_eq(pthread_create(&scribbler.thread, NULL, scribble, &scribbler), 0);
		for (int round = 0; round < LIFE_ROUNDS; round++)
			babble(rogue, to_victim, victim);
		scribbler.stop = true;
		ck_assert_int_eq(pthread_join(scribbler.thread, NULL), 0);
		sluice_close(rogue, 0);
		sluice_disconnect(victim, to_rogue, 0, SLUICE_ABORT);
		while (sluice_poll(victim, &event, 1) > 0)
			ck_assert_uint_eq(event.peer, to_rogue);
		expect_crossing(pair, 100000 + life);
	}
	endpoint_pair_close(pair);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("in_place");
	TCase *tc = tcase_create("in_place");

	tcase_set_timeout(tc, 60);
	tcase_add_checked_fixture(tc, setup, NULL);
	tcase_add_loop_test(tc, every_size_crosses_and_an_open_tap_sees_it, 0, 2);
	tcase_add_loop_test(tc, large_messages_stay_out_of_the_ring_if_their_sender_can_be_read, 0,
			    2);
	tcase_add_test(tc, one_copy_fills_a_short_scatter_list_and_no_more);
	tcase_add_test(tc, a_peer_that_rewrites_its_frames_harms_no_other);
	suite_add_tcase(suite, tc);
	return suite;
}

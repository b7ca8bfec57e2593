/* SPDX-License-Identifier: BSD-3-Clause */
/* What drivers/driver.h promises. SLUICE_TEST_DEVICE names the device that is held to it. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/drivers/bed.h"

#define STREAM_DATAGRAMS 100000
#define STREAM_BYTES	 40

static const char *device;
static struct end a, b;

static void expect_one(struct end *from, struct end *to, uint32_t number, uint16_t len_bytes)
{
	ck_assert_uint_eq(end_send(from, number, 1, len_bytes), 1);
	ck_assert_uint_eq(end_await(to), 1);
	datagram_check(&to->received[0], number, len_bytes);
}

START_TEST(every_length_arrives_exactly_at_each_mtu)
{
	static const unsigned int mtus[] = { 576, 1500, 9000 };

	for (size_t i = 0; i < sizeof(mtus) / sizeof(mtus[0]); i++) {
		char text[128];

		(void)snprintf(text, sizeof(text), "%s,mtu=%u", device, mtus[i]);
		ends_open(&a, &b, text);
		ck_assert_uint_eq(a.route.datagram_bytes, mtus[i] - 28);
		for (uint16_t len = 0; len <= a.route.datagram_bytes; len++) {
			expect_one(&a, &b, len, len);
			expect_one(&b, &a, ~len, len);
		}
		ends_close(&a, &b);
	}
}
END_TEST

START_TEST(a_datagram_tells_its_source_and_ecn)
{
	struct net_addr from;

	ends_open(&a, &b, device);
	expect_one(&a, &b, 1, 32);
	memset(&from, 0xff, sizeof(from));
	b.drv->ops->rx_source(b.drv, &b.received[0], &from);
	ck_assert_mem_eq(&from, &a.drv->addr, sizeof(from));
	ck_assert_uint_eq(b.received[0].ecn, ECN_CAPABLE);
	ends_close(&a, &b);
}
END_TEST

START_TEST(datagrams_for_others_are_counted_and_dropped)
{
	ends_open(&a, &b, device);
	const struct route good = a.route;

	a.route.addr.port++;
	a.drv->ops->route_init(a.drv, &a.route);
	ck_assert_uint_eq(end_send(&a, 0, 3, 32), 3);
	a.route = good;
	expect_one(&a, &b, 7, 32);
	ck_assert_uint_eq(b.drv->drops.foreign, 3);
	ck_assert_uint_eq(b.drv->drops.rx, 0);
	ends_close(&a, &b);
}
END_TEST

static uint32_t receive_in_order(struct end *end, uint32_t next)
{
	const unsigned int count = end_poll(end);

	for (unsigned int i = 0; i < count; i++)
		datagram_check(&end->received[i], next++, STREAM_BYTES);
	return next;
}

START_TEST(a_full_queue_gives_a_short_count_and_loses_nothing)
{
	uint32_t sent = 0;
	uint32_t received = 0;

	ends_open(&a, &b, device);
	for (int round = 0; round < 20; round++) {
		unsigned int taken;

		while ((taken = end_send(&a, sent, DRIVER_BURST - 1, STREAM_BYTES)) > 0)
			sent += taken;
		ck_assert_uint_eq(sent - received, b.drv->rx_slots);
		while (received < sent)
			received = receive_in_order(&b, received);
	}
	ck_assert_uint_eq(a.drv->drops.tx, 0);
	ends_close(&a, &b);
}
END_TEST

static size_t borrow_all_and_return(struct driver *drv)
{
	static struct datagram lent[1 << 14];
	size_t count = 0;
	unsigned int more;

	while ((more = drv->ops->tx_alloc(drv, lent + count, DRIVER_BURST)) > 0) {
		count += more;
		ck_assert_uint_le(count + DRIVER_BURST, sizeof(lent) / sizeof(lent[0]));
	}
	for (size_t i = 0; i < count; i++)
		drv->ops->tx_free(drv, &lent[i], 1);
	return count;
}

START_TEST(with_no_peer_transmit_drops_and_leaks_no_buffer)
{
	end_open(&a, device, NULL);
	end_aim(&a, "10.0.0.1:7000");
	const size_t buffers = borrow_all_and_return(a.drv);

	ck_assert_uint_ge(buffers, 4UL * DRIVER_BURST);
	for (int i = 0; i < 200; i++) {
		ck_assert_uint_eq(end_send(&a, 0, DRIVER_BURST, 32), DRIVER_BURST);
		ck_assert_uint_eq(end_poll(&a), 0);
	}
	ck_assert_uint_eq(a.drv->drops.tx, 200UL * DRIVER_BURST);

	/* Peers that come and go with frames unread take no buffer with them. */
	for (int i = 0; i < 3; i++) {
		end_open(&b, device, NULL);
		ends_join(&a, &b);
		end_send(&a, 0, DRIVER_BURST, 32);
		end_await(&b);
		end_close(&b);
	}
	ck_assert_uint_eq(borrow_all_and_return(a.drv), buffers);
	end_close(&a);
}
END_TEST

START_TEST(what_was_sent_before_a_close_still_arrives)
{
	uint32_t sent = 0;

	ends_open(&a, &b, device);
	while (sent < 10 * DRIVER_BURST)
		sent += end_send(&a, sent, DRIVER_BURST, STREAM_BYTES);
	end_close(&a);
	for (uint32_t received = 0; received < sent;) {
		b.maintain_ns = 0;
		received = receive_in_order(&b, received);
	}
	end_close(&b);
}
END_TEST

static void *stream(void *end_arg)
{
	struct end *end = end_arg;
	uint32_t sent = 0;
	uint32_t received = 0;

	/* One side is a dedicated lcore, and the other a plain thread. */
	if (end == &a && end->drv->ops->lcore_enter != NULL)
		end->drv->ops->lcore_enter(end->drv);
	while (sent < STREAM_DATAGRAMS || received < STREAM_DATAGRAMS) {
		const uint32_t before = sent + received;

		if (sent < STREAM_DATAGRAMS)
			sent += end_send(end, sent, sent + 7 <= STREAM_DATAGRAMS ? 7 : 1,
					 STREAM_BYTES);
		received = receive_in_order(end, received);
		if (sent + received == before)
			sched_yield();
	}
	if (end == &a && end->drv->ops->lcore_leave != NULL)
		end->drv->ops->lcore_leave(end->drv);
	return NULL;
}

START_TEST(ends_stream_both_ways_and_move_between_threads)
{
	ends_open(&a, &b, device);
	for (int round = 0; round < 2; round++) {
		pthread_t thread;

		ck_assert_int_eq(pthread_create(&thread, NULL, stream, round ? &b : &a), 0);
		stream(round ? &a : &b);
		ck_assert_int_eq(pthread_join(thread, NULL), 0);
	}
	ends_close(&a, &b);
}
END_TEST

START_TEST(either_end_may_close_and_reopen)
{
	ends_open(&a, &b, device);
	for (int i = 0; i < 20; i++) {
		struct end *end = i % 2 ? &a : &b;

		end_send(&a, 0, DRIVER_BURST, 32);
		end_send(&b, 0, DRIVER_BURST, 32);
		end_close(end);
		end_open(end, device, NULL);
		ends_join(&a, &b);
		expect_one(&a, &b, i, 100);
		expect_one(&b, &a, i, 100);
	}
	ends_close(&a, &b);
}
END_TEST

START_TEST(a_thousand_opens_use_nothing_up)
{
	end_open(&a, device, NULL);
	end_close(&a);
	const unsigned int descriptors = bed_count_descriptors();

	for (int i = 0; i < 1000; i++) {
		end_open(&a, device, NULL);
		end_close(&a);
	}
	ck_assert_uint_eq(bed_count_descriptors(), descriptors);
	ends_open(&a, &b, device);
	ends_close(&a, &b);
}
END_TEST

START_TEST(addresses_are_read_strictly)
{
	static const char *const bad[] = {
		"",	      "10.0.0.1",	"10.0.0.1:",   "10.0.0.1:0",
		"10.0.0.1:x", "10.0.0.1:65536", "10.0.0.1:-1", "10.0.0.256:1",
		"10.1:1",     "10.0.0.1:1:2",	"10.0.0.1: 1"
	};
	struct net_addr addr;
	char text[32];

	end_open(&a, device, NULL);
	for (size_t i = 0; i < sizeof(bad) / sizeof(bad[0]); i++)
		ck_assert_msg(a.drv->ops->addr_parse(a.drv, bad[i], &addr) == -EINVAL, "%s",
			      bad[i]);
	ck_assert_int_eq(a.drv->ops->addr_parse(a.drv, "localhost:65535", &addr), 0);
	ck_assert_int_eq(a.drv->ops->addr_format(&addr, text, sizeof(text)), 15);
	ck_assert_str_eq(text, "127.0.0.1:65535");
	end_close(&a);
}
END_TEST

Suite *test_suite(void)
{
	const char *named = getenv("SLUICE_TEST_DEVICE");

	device = named != NULL ? named : "ring:link";

	Suite *suite = suite_create(device);
	TCase *tcase = bed_case(suite, "conformance");

	tcase_add_test(tcase, every_length_arrives_exactly_at_each_mtu);
	tcase_add_test(tcase, a_datagram_tells_its_source_and_ecn);
	tcase_add_test(tcase, datagrams_for_others_are_counted_and_dropped);
	tcase_add_test(tcase, a_full_queue_gives_a_short_count_and_loses_nothing);
	tcase_add_test(tcase, with_no_peer_transmit_drops_and_leaks_no_buffer);
	tcase_add_test(tcase, what_was_sent_before_a_close_still_arrives);
	tcase_add_test(tcase, ends_stream_both_ways_and_move_between_threads);
	tcase_add_test(tcase, either_end_may_close_and_reopen);
	tcase_add_test(tcase, a_thousand_opens_use_nothing_up);
	tcase_add_test(tcase, addresses_are_read_strictly);
	return suite;
}

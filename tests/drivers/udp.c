/* SPDX-License-Identifier: BSD-3-Clause */
/* What is particular to "udp": GSO batches, errors, path MTU and hosts with several addresses. */
#include <errno.h>
#include <string.h>

#include "tests/drivers/bed.h"
#include "tests/drivers/network.h"

static struct end a, b;

static void hosts_open(void)
{
	network_create();
	network_enter(1);
	end_open(&b, "udp,mtu=9000", ":7000");
	network_enter(0);
	end_open(&a, "udp,mtu=9000", ":7001");
	ends_join(&a, &b);
}

static void hosts_close(void)
{
	ends_close(&a, &b);
}

static struct route route_to(const char *address)
{
	end_aim(&a, address);
	return a.route;
}

static void expect_explanation(const struct route *route, const char *expected)
{
	char text[64];

	ck_assert(route->unreachable);
	a.drv->ops->route_explain(a.drv, route, text, sizeof(text));
	ck_assert_str_eq(text, expected);
}

START_TEST(a_wildcard_bind_has_an_address_that_others_can_use)
{
	ck_assert_str_eq(end_address(&b), "198.18.0.2:7000");
	ck_assert_uint_eq(route_to(":7002").addr.host[0], 127);
	end_aim(&a, ":7001");
	ck_assert_mem_eq(&a.route.addr, &a.drv->addr, sizeof(a.route.addr));
}
END_TEST

START_TEST(an_answer_comes_from_the_address_that_was_called)
{
	struct net_addr from;

	network_run(1, "ip addr add 198.18.0.3/24 dev wire");
	end_aim(&a, "198.18.0.3:7000");
	end_send(&a, 0, 1, 8);
	end_await(&b);
	b.drv->ops->rx_source(b.drv, &b.received[0], &b.route.addr);
	b.drv->ops->route_init(b.drv, &b.route);
	end_send(&b, 0, 1, 8);
	end_await(&a);
	a.drv->ops->rx_source(a.drv, &a.received[0], &from);
	ck_assert_mem_eq(&from, &a.route.addr, sizeof(from));
}
END_TEST

START_TEST(errors_of_one_destination_cost_another_nothing)
{
	struct route routes[] = { a.route, route_to("198.18.0.2:9"), route_to("198.19.0.1:9") };
	struct datagram dgrams[30];

	for (int round = 0; round < 50; round++) {
		ck_assert_uint_eq(a.drv->ops->tx_alloc(a.drv, dgrams, 30), 30);
		for (int i = 0; i < 30; i++) {
			memset(dgrams[i].data, 0, 8);
			dgrams[i].len_bytes = 8;
			dgrams[i].route = &routes[i % 3];
		}
		ck_assert_uint_eq(a.drv->ops->tx_burst(a.drv, dgrams, 30), 30);
		for (unsigned int arrived = 0; arrived < 10;)
			arrived += end_await(&b);
	}
	ck_assert(!routes[0].unreachable);
	expect_explanation(&routes[1], "198.18.0.2 says that nothing listens on port 9");
	expect_explanation(&routes[2], "no route to 198.19.0.1");
}
END_TEST

START_TEST(the_path_mtu_falls_and_rises_again)
{
	network_run(0, "ip route add 198.18.0.2 dev wire mtu 1000");
	ck_assert_uint_eq(end_send(&a, 0, 4, 2000), 4);
	ck_assert_uint_eq(a.drv->drops.tx, 4);
	ck_assert_uint_eq(a.route.datagram_bytes, 972);

	network_run(0, "ip route del 198.18.0.2");
	a.maintain_ns = 0;
	end_poll(&a);
	end_send(&a, 5, 1, 2000);
	ck_assert_uint_eq(a.route.datagram_bytes, 8972);
	ck_assert_uint_eq(end_await(&b), 1);
	datagram_check(&b.received[0], 5, 2000);
}
END_TEST

START_TEST(gso_batches_of_every_shape_arrive_as_their_datagrams)
{
	static const uint16_t lengths[] = { 100,  100,	40,   100,  0,	  0,	200,  8972, 8972,
					    8972, 8972, 8972, 8972, 8972, 8972, 8972, 1 };
	const unsigned int count = sizeof(lengths) / sizeof(lengths[0]);
	struct datagram dgrams[DRIVER_BURST];

	ck_assert_uint_eq(a.drv->ops->tx_alloc(a.drv, dgrams, count), count);
	for (unsigned int i = 0; i < count; i++) {
		datagram_fill(&dgrams[i], i, lengths[i]);
		dgrams[i].route = &a.route;
	}
	ck_assert_uint_eq(a.drv->ops->tx_burst(a.drv, dgrams, count), count);
	for (unsigned int next = 0; next < count;) {
		const unsigned int arrived = end_await(&b);

		for (unsigned int i = 0; i < arrived && next < count; i++, next++)
			datagram_check(&b.received[i], next, lengths[next]);
	}
}
END_TEST

START_TEST(a_failed_bind_names_its_remedy)
{
	bed_expect_refusal("udp", ":7001", -EADDRINUSE, "Choose another port");
	bed_expect_refusal("udp", "198.18.0.9:1", -EADDRNOTAVAIL, "`ip address` shows");
}
END_TEST

START_TEST(a_name_is_refused_and_not_ignored)
{
	bed_expect_refusal("udp:eth0", NULL, -EINVAL, "takes no name");
	bed_expect_refusal("udp:127.0.0.1:7000,mtu=1400", NULL, -EINVAL, "takes no name");
}
END_TEST

Suite *test_suite(void)
{
	network_require();

	Suite *suite = suite_create("udp");
	TCase *tcase = bed_case(suite, "udp");

	tcase_add_checked_fixture(tcase, hosts_open, hosts_close);
	tcase_add_test(tcase, a_wildcard_bind_has_an_address_that_others_can_use);
	tcase_add_test(tcase, an_answer_comes_from_the_address_that_was_called);
	tcase_add_test(tcase, errors_of_one_destination_cost_another_nothing);
	tcase_add_test(tcase, the_path_mtu_falls_and_rises_again);
	tcase_add_test(tcase, gso_batches_of_every_shape_arrive_as_their_datagrams);
	tcase_add_test(tcase, a_failed_bind_names_its_remedy);
	tcase_add_test(tcase, a_name_is_refused_and_not_ignored);
	return suite;
}

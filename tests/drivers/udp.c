/* SPDX-License-Identifier: BSD-3-Clause */
/* What is particular to "udp": GSO batches, errors, path MTU and hosts with several addresses. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "drivers/base.h"
#include "drivers/net/resolver.h"
#include "tests/drivers/bed.h"
#include "tests/drivers/network.h"

static struct end a, b;

/* The hosts' first addresses in each family, a second for host 1, and one that is nobody's. */
static const struct family {
	const char *a, *b, *b_second, *absent;
	const char *second_subnet;
} families[] = {
	{ "198.18.0.1", "198.18.0.2", "198.18.0.3", "198.18.0.4", "198.18.0.3/24" },
	{ "[2001:db8::1]", "[2001:db8::2]", "[2001:db8::3]", "[2001:db8::4]", "2001:db8::3/64" },
};

/* Valid until the next call. */
static const char *at(const char *host, uint16_t port)
{
	static char text[INET_TEXT_BYTES];

	(void)snprintf(text, sizeof(text), "%s:%u", host, port);
	return text;
}

static void hosts_open(void)
{
	network_create();
	network_run(0, "ip addr add 2001:db8::1/64 dev wire nodad && ip addr add fe80::1/64 dev "
		       "wire nodad");
	network_run(1, "ip addr add 2001:db8::2/64 dev wire nodad && ip addr add fe80::2/64 dev "
		       "wire nodad");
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

/* Send one datagram, and return whom it seems to be from. */
static struct net_addr deliver(struct end *from, struct end *to)
{
	struct net_addr source;

	ck_assert_uint_eq(end_send(from, 7, 1, 8), 1);
	ck_assert_uint_eq(end_await(to), 1);
	datagram_check(&to->received[0], 7, 8);
	to->drv->ops->rx_source(to->drv, &to->received[0], &source);
	return source;
}

static void expect_address(struct net_addr addr, const char *expected)
{
	const struct inet_text shown = inet_text(&addr);

	ck_assert_str_eq(shown.text, expected);
}

START_TEST(an_answer_comes_from_the_address_that_was_called_until_that_is_given_up)
{
	const struct family *family = &families[_i];
	char command[128];

	(void)snprintf(command, sizeof(command), "ip addr add %s dev wire %s",
		       family->second_subnet, _i == 1 ? "nodad preferred_lft 0" : "");
	network_run(1, command);
	end_aim(&a, at(family->b_second, 7000));
	expect_address(deliver(&a, &b), at(family->a, 7001));
	end_turn_to_caller(&b);
	expect_address(b.route.from, at(family->b_second, 7000));
	expect_address(deliver(&b, &a), at(family->b_second, 7000));
	ck_assert(b.drv->ops->host_is_local(b.drv, &b.route.from));
	ck_assert(!b.drv->ops->host_is_local(b.drv, &b.route.addr));

	(void)snprintf(command, sizeof(command), "ip addr del %s dev wire", family->second_subnet);
	network_run(1, command);
	expect_address(deliver(&b, &a), at(family->b, 7000));
}
END_TEST

START_TEST(spare_ports_are_opened_at_first_use_and_only_send)
{
	const unsigned int descriptors = bed_count_descriptors();
	uint16_t ports[DRIVER_SPARE_PORTS + 1] = { 7001 };

	for (uint8_t spare = 1; spare <= DRIVER_SPARE_PORTS; spare++) {
		a.route.spare_port = spare;
		end_aim(&a, at(families[_i].b, 7000));
		ck_assert_uint_eq(bed_count_descriptors(), descriptors + spare);
		ports[spare] = deliver(&a, &b).port;
		ck_assert_uint_eq(b.received[0].ecn, ECN_CAPABLE);
		for (int other = 0; other < spare; other++)
			ck_assert_uint_ne(ports[spare], ports[other]);
	}
	end_turn_to_caller(&b);
	end_send(&b, 0, 1, 100);
	end_aim(&b, at(families[_i].a, 7001));
	deliver(&b, &a);
	ck_assert_uint_eq(end_poll(&a), 0);
	for (uint8_t spare = 0; spare < 2; spare++) {
		a.route.spare_port = spare;
		a.drv->ops->route_init(a.drv, &a.route);
		ck_assert_uint_eq(deliver(&a, &b).port, ports[spare]);
	}
	end_close(&a);
	end_open(&a, "udp", NULL);
	ck_assert_uint_eq(bed_count_descriptors(), descriptors);
}
END_TEST

START_TEST(a_spare_port_that_cannot_be_had_is_the_usual_one)
{
	struct end hog;

	network_run(0, "echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range");
	end_open(&hog, "udp", ":40000");
	a.route.spare_port = 1;
	a.drv->ops->route_init(a.drv, &a.route);
	ck_assert_uint_eq(deliver(&a, &b).port, 7001);
	end_close(&hog);
}
END_TEST

START_TEST(a_link_local_peer_is_answered_in_its_zone)
{
	end_aim(&a, "[fe80::2%wire]:7000");
	deliver(&a, &b);
	end_turn_to_caller(&b);
	expect_address(deliver(&b, &a), "[fe80::2%wire]:7000");
}
END_TEST

START_TEST(ipv6_has_its_own_path_mtu_and_errors)
{
	ck_assert_uint_eq(route_to("[2001:db8::2]:7000").datagram_bytes, 8952);
	network_run(0, "ip route add 2001:db8::2 dev wire mtu 1300");
	ck_assert_uint_eq(end_send(&a, 0, 4, 2000), 4);
	ck_assert_uint_eq(a.drv->drops.tx, 4);
	ck_assert_uint_eq(a.route.datagram_bytes, 1252);

	end_aim(&a, "[2001:db9::1]:9");
	expect_explanation(&a.route, "no route to 2001:db9::1");
	network_run(1, "ip addr add 2001:db8::1111:2222:3333:4444/64 dev wire nodad");
	network_run(0, "echo 20 >/proc/sys/net/ipv6/neigh/wire/retrans_time_ms");

	static const char *const cases[][2] = {
		{ "[2001:db8::2]:9", "2001:db8::2 says that nothing listens on port 9" },
		{ "[2001:db8::1111:2222:3333:4444]:9",
		  "port closed, says 2001:db8::1111:2222:3333:4444" },
		{ "[2001:db8::4]:9", "next hop 2001:db8::4 does not answer NDP" },
	};

	for (int i = 0; i < 3; i++) {
		for (end_aim(&a, cases[i][0]); !a.route.unreachable; usleep(1000))
			end_send(&a, 0, 1, 8);
		expect_explanation(&a.route, cases[i][1]);
	}
}
END_TEST

START_TEST(a_resolver_has_the_kernel_find_a_next_hop)
{
	struct resolver resolver;
	struct net_addr present;
	struct net_addr absent;

	network_run(0, "ip neigh flush dev wire");
	ck_assert_int_eq(inet_parse(families[_i].b, &present), 0);
	ck_assert_int_eq(inet_parse(families[_i].absent, &absent), 0);
	ck_assert_int_eq(resolver_open(&resolver, &(struct net_addr){ 0 }, 0, NULL), 0);
	ck_assert_int_eq(resolver_check(&resolver, &absent), NEXT_HOP_PENDING);
	while (resolver_check(&resolver, &present) != NEXT_HOP_READY)
		usleep(1000);
	ck_assert_int_eq(resolver_check(&resolver, &absent), NEXT_HOP_PENDING);
	resolver_close(&resolver);
}
END_TEST

START_TEST(a_wildcard_is_called_by_its_best_address_and_a_bound_end_has_one_family)
{
	struct net_addr addr;
	struct end end;

	network_run(0, "ip addr del 198.18.0.1/24 dev wire");
	end_open(&end, "udp", "[::]:7002");
	ck_assert_str_eq(end_address(&end), "[2001:db8::1]:7002");
	end_close(&end);
	end_open(&end, "udp", "[2001:db8::1]:7002");
	ck_assert_int_eq(end.drv->ops->addr_parse(end.drv, "198.18.0.2:1", &addr), -EAFNOSUPPORT);
	end_close(&end);
	network_run(0, "ip addr del 2001:db8::1/64 dev wire");
	end_open(&end, "udp", ":7002");
	ck_assert_str_eq(end_address(&end), "127.0.0.1:7002");
	end_close(&end);
}
END_TEST

static void expect_name(const char *change, const char *name)
{
	struct end end;

	network_run(0, change);
	end_open(&end, "udp", ":7009");
	ck_assert_str_eq(end_address(&end), name);
	end_close(&end);
}

START_TEST(a_wildcard_goes_by_a_lasting_ipv6_address_if_only_ipv6_has_a_default_route)
{
	expect_name("ip route flush exact 0/0", "198.18.0.1:7009");
	expect_name("ip addr add 2001:db8::7/64 dev wire nodad preferred_lft 0 && "
		    "echo 100 >/proc/sys/net/ipv6/conf/wire/dad_transmits && "
		    "echo 1 >/proc/sys/net/ipv6/conf/wire/accept_dad && "
		    "ip addr add 2001:db8::8/64 dev wire && "
		    "ip -6 route replace default via 2001:db8::2",
		    "[2001:db8::1]:7009");
	expect_name("ip route add default via 198.18.0.2", "198.18.0.1:7009");
}
END_TEST

START_TEST(two_interfaces_share_a_port_and_each_keeps_to_its_own)
{
	struct end wire;
	struct end other;

	network_run(0, "ip link add other type veth peer name end");
	bed_expect_refusal("udp:other", NULL, -EADDRNOTAVAIL, "no IP address");
	network_run(0, "ip addr add 198.19.0.1/24 dev other && ip link set other up");
	end_open(&wire, "udp:wire", ":7002");
	end_open(&other, "udp:other", ":7002");
	ck_assert_str_eq(end_address(&wire), "198.18.0.1:7002");
	ck_assert_str_eq(end_address(&other), "198.19.0.1:7002");
	ends_join(&wire, &b);
	end_aim(&wire, "[fe80::2]:7000");
	deliver(&wire, &b);
	/* The second question shows that the first left the probe on its interface. */
	for (uint16_t port = 1; port <= 2; port++) {
		end_aim(&other, at("[2001:db8::2]", port));
		ck_assert(other.route.unreachable);
	}
	ends_close(&wire, &other);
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

	end_aim(&a, at(families[_i].b, 7000));
	ck_assert_uint_eq(a.drv->ops->tx_alloc(a.drv, dgrams, count), count);
	for (unsigned int i = 0; i < count; i++) {
		datagram_fill(&dgrams[i], i, MIN(lengths[i], a.route.datagram_bytes));
		dgrams[i].route = &a.route;
	}
	ck_assert_uint_eq(a.drv->ops->tx_burst(a.drv, dgrams, count), count);
	for (unsigned int next = 0; next < count;) {
		const unsigned int arrived = end_await(&b);

		for (unsigned int i = 0; i < arrived && next < count; i++, next++)
			datagram_check(&b.received[i], next,
				       MIN(lengths[next], a.route.datagram_bytes));
	}
}
END_TEST

/* One alone, and then a GSO batch in which only some have a gap. */
START_TEST(gathered_datagrams_arrive_whole)
{
	const unsigned int count = _i == 0 ? 1 : 9;
	const struct gap gap = { 40, 3000 };
	static uint8_t sources[9][3000];
	struct datagram dgrams[DRIVER_BURST];

	ck_assert_uint_eq(a.drv->ops->tx_alloc(a.drv, dgrams, count), count);
	for (unsigned int i = 0; i < count; i++) {
		datagram_fill(&dgrams[i], i, 3044);
		dgrams[i].route = &a.route;
		if (i % 3 == 2)
			continue;
		memcpy(sources[i], dgrams[i].data + gap.offset, gap.len_bytes);
		memset(dgrams[i].data + gap.offset, 0, gap.len_bytes);
		datagram_gather(&dgrams[i], gap, sources[i]);
	}
	ck_assert_uint_eq(a.drv->ops->tx_burst(a.drv, dgrams, count), count);
	for (unsigned int next = 0; next < count;) {
		const unsigned int arrived = end_await(&b);

		for (unsigned int i = 0; i < arrived; i++)
			datagram_check(&b.received[i], next++, 3044);
	}
}
END_TEST

START_TEST(a_full_socket_leaves_no_datagram_that_needs_its_source)
{
	static uint8_t source[8000];
	struct datagram dgrams[DRIVER_BURST];
	unsigned int taken = DRIVER_BURST;

	network_run(0, "tc qdisc add dev wire root tbf rate 8kbit burst 20k limit 200m");
	for (int round = 0; round < 1000 && taken == DRIVER_BURST; round++) {
		ck_assert_uint_eq(a.drv->ops->tx_alloc(a.drv, dgrams, DRIVER_BURST), DRIVER_BURST);
		memset(source, round, sizeof(source));
		for (unsigned int i = 0; i < DRIVER_BURST; i++) {
			datagram_fill(&dgrams[i], i, sizeof(source) + 8);
			datagram_gather(&dgrams[i], (struct gap){ 4, sizeof(source) }, source);
			dgrams[i].route = &a.route;
		}
		taken = a.drv->ops->tx_burst(a.drv, dgrams, DRIVER_BURST);
	}
	ck_assert_uint_lt(taken, DRIVER_BURST);
	for (unsigned int i = taken; i < DRIVER_BURST; i++) {
		ck_assert_uint_eq(dgrams[i].gap.len_bytes, 0);
		ck_assert_mem_eq(dgrams[i].data + 4, source, sizeof(source));
	}
	a.drv->ops->tx_free(a.drv, dgrams + taken, DRIVER_BURST - taken);
}
END_TEST

START_TEST(a_failed_bind_names_its_remedy)
{
	bed_expect_refusal("udp", ":7001", -EADDRINUSE, "Choose another port");
	bed_expect_refusal("udp", "198.18.0.9:1", -EADDRNOTAVAIL, "`ip address` shows");
}
END_TEST

START_TEST(a_name_must_be_an_interface)
{
	bed_expect_refusal("udp:absent", NULL, -ENODEV, "no interface called");
	bed_expect_refusal("udp:127.0.0.1:7000,mtu=1400", NULL, -ENODEV, "no interface called");
}
END_TEST

Suite *test_suite(void)
{
	network_require();

	Suite *suite = suite_create("udp");
	TCase *tcase = bed_case(suite, "udp");

	tcase_add_checked_fixture(tcase, hosts_open, hosts_close);
	tcase_add_test(tcase, a_wildcard_bind_has_an_address_that_others_can_use);
	tcase_add_loop_test(tcase,
			    an_answer_comes_from_the_address_that_was_called_until_that_is_given_up,
			    0, 2);
	tcase_add_loop_test(tcase, spare_ports_are_opened_at_first_use_and_only_send, 0, 2);
	tcase_add_loop_test(tcase, a_resolver_has_the_kernel_find_a_next_hop, 0, 2);
	tcase_add_test(tcase, a_spare_port_that_cannot_be_had_is_the_usual_one);
	tcase_add_test(tcase, a_link_local_peer_is_answered_in_its_zone);
	tcase_add_test(tcase, ipv6_has_its_own_path_mtu_and_errors);
	tcase_add_test(tcase,
		       a_wildcard_is_called_by_its_best_address_and_a_bound_end_has_one_family);
	tcase_add_test(tcase,
		       a_wildcard_goes_by_a_lasting_ipv6_address_if_only_ipv6_has_a_default_route);
	tcase_add_test(tcase, two_interfaces_share_a_port_and_each_keeps_to_its_own);
	tcase_add_test(tcase, errors_of_one_destination_cost_another_nothing);
	tcase_add_test(tcase, the_path_mtu_falls_and_rises_again);
	tcase_add_loop_test(tcase, gso_batches_of_every_shape_arrive_as_their_datagrams, 0, 2);
	tcase_add_loop_test(tcase, gathered_datagrams_arrive_whole, 0, 2);
	tcase_add_test(tcase, a_full_socket_leaves_no_datagram_that_needs_its_source);
	tcase_add_test(tcase, a_failed_bind_names_its_remedy);
	tcase_add_test(tcase, a_name_must_be_an_interface);
	return suite;
}

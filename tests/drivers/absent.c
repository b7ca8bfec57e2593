/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Hosts of our own subnet that do not answer ARP, on the devices that send through the kernel.
 * SLUICE_TEST_BED names the kind: udp, xdp or packet.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "drivers/net/addr.h"
#include "tests/drivers/bed.h"
#include "tests/drivers/network.h"

#define DEFAULT_WMEM_MAX 212992

static char device[32];
static int wmem_max;
static struct end near; /* on the device */
static struct end far;	/* on udp */

__typeof__(setsockopt) __real_setsockopt, __wrap_setsockopt;

/* The limit that a user without CAP_NET_ADMIN meets is the whole machine's, so we imitate it. */
int __wrap_setsockopt(int fd, int level, int name, const void *value, socklen_t len)
{
	if (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_SNDBUFFORCE) &&
	    *(const int *)value > wmem_max)
		value = &wmem_max;
	return __real_setsockopt(fd, level, name, value, len);
}

/* The kernel asks for ten minutes, so nothing that it holds is freed within a test. */
static void hosts_open(bool privileged)
{
	wmem_max = privileged ? INT32_MAX : DEFAULT_WMEM_MAX;
	network_create();
	network_run(1, "ip link set wire mtu 1500 && ip addr add 198.18.0.3/24 dev wire");
	end_open(&far, "udp", ":7000");
	network_run(0, "ip link set wire mtu 1500 && ip route add 198.19.0.0/16 dev wire && "
		       "ip ntable change name arp_cache dev wire retrans 200000");
	end_open(&near, device, NULL);
	ends_join(&near, &far);
}

static void hosts_close(void)
{
	ends_close(&near, &far);
	network_run(0, "ip link del wire");
}

static struct route absent_route(uint32_t number)
{
	struct route route = { .addr = inet_address(htonl((198U << 24 | 19 << 16) + 1 + number),
						    7000) };

	near.drv->ops->route_init(near.drv, &route);
	return route;
}

static void route_send(struct route *route, unsigned int count, uint16_t len_bytes)
{
	const struct route healthy = near.route;

	near.route = *route;
	if (end_send(&near, 0, count, len_bytes) != count)
		ck_abort_msg("the device is full");
	*route = near.route;
	near.route = healthy;
	end_poll(&near);
}

static void absent_hosts_dial(uint32_t count, int times)
{
	for (uint32_t i = 0; i < count; i++) {
		struct route route = absent_route(i);

		for (int sent = 0; sent < times; sent++)
			route_send(&route, 1, 100);
	}
}

/* A stale neighbour sends even a netdev's datagrams through the kernel socket. */
static void expect_delivery(void)
{
	network_run(0, "ip neigh change 198.18.0.2 dev wire nud stale");
	usleep(60000);
	end_poll(&near);

	const uint64_t dropped = near.drv->drops.tx;

	for (uint32_t i = 0; i < 200; i++) {
		ck_assert_uint_eq(end_send(&near, i, 1, 1400), 1);
		ck_assert_uint_eq(near.drv->drops.tx, dropped);
		ck_assert_uint_eq(end_await(&far), 1);
		datagram_check(&far.received[0], i, 1400);
	}
}

static void await_arrival(void)
{
	while (end_poll(&far) == 0) {
		end_send(&near, 0, 1, 8);
		usleep(1000);
		end_poll(&near);
	}
}

START_TEST(absent_hosts_hold_up_neither_a_peer_nor_a_newcomer)
{
	hosts_open(_i);
	absent_hosts_dial(500, 30);
	expect_delivery();
	end_aim(&near, "198.18.0.3:7000");
	await_arrival();
	hosts_close();
}
END_TEST

START_TEST(a_newcomer_is_reached_where_a_firewall_forbids_the_resolvers_datagram)
{
	hosts_open(true);
	absent_hosts_dial(500, 1);
	network_run(0, "nft 'table ip wall { chain out { type filter hook output priority 0; "
		       "udp dport 9 drop; }; }'");
	end_aim(&near, "198.18.0.3:7000");
	await_arrival();
	hosts_close();
}
END_TEST

START_TEST(absent_hosts_leave_room_in_the_neighbour_table)
{
	hosts_open(_i);
	absent_hosts_dial(3000, 1);
	network_run(0, "[ $(ip neigh show dev wire | wc -l) -lt 900 ]");
	expect_delivery();
	hosts_close();
}
END_TEST

/* With the socket already crowded or not. */
START_TEST(peers_that_go_off_with_full_windows_hold_up_no_other)
{
	struct route routes[8];

	hosts_open(false);
	absent_hosts_dial(_i ? 200 : 0, 1);
	network_run(0, "for n in $(seq 8); do "
		       "ip neigh add 198.19.1.$n dev wire lladdr 02:00:00:00:00:01; done");
	for (uint32_t i = 0; i < 8; i++) {
		routes[i] = absent_route(256 + i);
		route_send(&routes[i], 1, 1400);
	}
	network_run(0, "for n in $(seq 8); do ip neigh del 198.19.1.$n dev wire; done");
	usleep(60000);
	for (uint32_t i = 0; i < 8 * 20; i++)
		route_send(&routes[i % 8], DRIVER_BURST, 1400);
	expect_delivery();
	hosts_close();
}
END_TEST

START_TEST(a_host_that_a_crowded_socket_turns_away_is_named_and_may_return)
{
	char why[64];

	hosts_open(false);
	absent_hosts_dial(200, 1);
	network_run(0, "ip neigh add 198.18.0.4 dev wire nud failed");
	usleep(60000);
	end_poll(&near);
	end_aim(&near, "198.18.0.4:7000");
	network_run(1, "ip addr add 198.18.0.4/24 dev wire");
	end_send(&near, 0, 1, 8);
	ck_assert(near.route.unreachable);
	near.drv->ops->route_explain(near.drv, &near.route, why, sizeof(why));
	ck_assert_str_eq(why, "next hop 198.18.0.4 does not answer ARP");
	await_arrival();
	hosts_close();
}
END_TEST

Suite *test_suite(void)
{
	const char *kind = getenv("SLUICE_TEST_BED");

	if (kind == NULL || strcmp(kind, "udp") == 0)
		(void)snprintf(device, sizeof(device), "udp");
	else
		(void)snprintf(device, sizeof(device), "%s:wire", kind);
	network_require();

	Suite *suite = suite_create(device);
	TCase *tcase = bed_case(suite, "absent");

	tcase_add_loop_test(tcase, absent_hosts_hold_up_neither_a_peer_nor_a_newcomer, 0, 2);
	tcase_add_test(tcase,
		       a_newcomer_is_reached_where_a_firewall_forbids_the_resolvers_datagram);
	tcase_add_loop_test(tcase, absent_hosts_leave_room_in_the_neighbour_table, 0, 2);
	tcase_add_loop_test(tcase, peers_that_go_off_with_full_windows_hold_up_no_other, 0, 2);
	tcase_add_test(tcase, a_host_that_a_crowded_socket_turns_away_is_named_and_may_return);
	return suite;
}

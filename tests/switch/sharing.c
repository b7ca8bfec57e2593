/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Endpoints that share a device, the clients, and those at its far side, which share that.
 * SLUICE_TEST_BED names the kind of device. Check's timeout ends any wait that hangs.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/sluice.h"
#include "drivers/base.h"
#include "tests/drivers/bed.h"
#include "tests/drivers/network.h"

#define MAX_CLIENTS 16
#define NEAR	    0
#define FAR	    1

static const struct bed {
	const char *name;
	const char *devices[2];
	const char *hosts[2];
	bool veth;
} beds[] = {
	{ "udp", { "udp", "udp" }, { "127.0.0.1:", "127.0.0.2:" }, false },
	{ "ring", { "ring:link", "ring:link" }, { "10.0.0.1:", "10.0.0.2:" }, false },
	{ "memif", { "memif:link", "memif:link" }, { "10.0.0.1:", "10.0.0.2:" }, false },
	{ "packet", { "packet:wire", "packet:wire" }, { "198.18.0.1:", "198.18.0.2:" }, true },
	{ "xdp", { "xdp:wire", "xdp:wire" }, { "198.18.0.1:", "198.18.0.2:" }, true },
	{ "dpdk",
	  { "dpdk:net_af_packet0,iface=wire,ip=198.18.0.11/24",
	    "dpdk:net_af_packet1,iface=wire,ip=198.18.0.12/24" },
	  { NULL, NULL },
	  true },
	{ "pci",
	  { "pci:0000:00:10.0,ip=198.18.0.1/24", "pci:0000:00:11.0,ip=198.18.0.2/24" },
	  { NULL, NULL },
	  false },
};

static const struct bed *bed;

struct node {
	struct sluice_endpoint *ep;
	char address[SLUICE_ADDRESS_MAX];
	uint32_t heard_from; /* a bit for each node */
	unsigned int incoming;
};

/* The clients come first. */
static struct node nodes[2 * MAX_CLIENTS];
static unsigned int node_count;

static void bed_prepare(void)
{
	node_count = 0;
	if (!bed->veth)
		return;
	network_create();
	for (int host = 0; host < 2; host++)
		network_run(host, "ip link set wire mtu 1500");
}

static int side_open(int side, unsigned int endpoints, const char *address,
		     struct sluice_endpoint **ep, struct sluice_error *error)
{
	char device[128];
	const struct sluice_options options = { .size = sizeof(options),
						.device = device,
						.address = address,
						.max_peers = 2 * MAX_CLIENTS,
						.peer_timeout_ns = 60 * S_NS };

	(void)snprintf(device, sizeof(device), "%s,endpoints=%u", bed->devices[side], endpoints);
	if (bed->veth)
		network_enter(side);
	return sluice_open(&options, ep, error);
}

static void nodes_open(int side, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct node *node = &nodes[node_count++];
		struct sluice_error error;

		*node = (struct node){ 0 };
		ck_assert_msg(side_open(side, count, bed->hosts[side], &node->ep, &error) == 0,
			      "%s", error.text);
		ck_assert_int_eq(sluice_address(node->ep, node->address, sizeof(node->address)), 0);
	}
}

static void nodes_close(void)
{
	while (node_count > 0)
		sluice_close(nodes[--node_count].ep, 0);
}

static sluice_peer_t node_connect(const struct node *from, const struct node *to)
{
	sluice_peer_t peer;

	ck_assert_int_eq(sluice_connect(from->ep, to->address, NULL, &peer), 0);
	return peer;
}

/* Each node greets every new peer with its own number. */
static void node_step(struct node *node, uint64_t timeout_ns)
{
	struct sluice_event event;

	if (sluice_wait(node->ep, &event, 1, timeout_ns) != 1)
		return;
	node->incoming += event.type == SLUICE_EVENT_INCOMING;
	if (event.type == SLUICE_EVENT_INCOMING || event.type == SLUICE_EVENT_CONNECTED)
		ck_assert_int_eq(
			sluice_inject(node->ep, event.peer, NULL, 0, (uint64_t)(node - nodes), 0),
			0);
	else if (event.type == SLUICE_EVENT_MESSAGE)
		node->heard_from |= 1U << event.imm;
}

static void nodes_step(void)
{
	for (unsigned int i = 0; i < node_count; i++)
		node_step(&nodes[i], 0);
}

static uint32_t all_but(const struct node *node)
{
	return ((1U << node_count) - 1) & ~(1U << (node - nodes));
}

static void pairs_connect(void)
{
	for (unsigned int i = 0; i < node_count; i++) {
		for (unsigned int j = 0; j < i; j++)
			node_connect(&nodes[(i + j) % 2 ? i : j], &nodes[(i + j) % 2 ? j : i]);
	}
}

static const unsigned int client_counts[] = { MAX_CLIENTS, 2, 5 };

START_TEST(every_pair_connects)
{
	nodes_open(NEAR, client_counts[_i]);
	nodes_open(FAR, 2);
	pairs_connect();
	for (unsigned int i = 0; i < node_count; i++) {
		while (nodes[i].heard_from != all_but(&nodes[i]))
			nodes_step();
	}
}
END_TEST

START_TEST(a_group_spreads_newcomers_over_its_clients)
{
	const unsigned int clients = client_counts[_i];
	const char *addresses[MAX_CLIENTS];

	nodes_open(NEAR, clients);
	nodes_open(FAR, MAX_CLIENTS);
	for (unsigned int i = 0; i < clients; i++)
		addresses[i] = nodes[i].address;
	ck_assert_int_eq(sluice_set_group(nodes[0].ep, addresses, clients), 0);
	for (unsigned int i = clients; i < node_count; i++) {
		node_connect(&nodes[i], &nodes[0]);
		while (nodes[i].heard_from == 0)
			nodes_step();
		ck_assert_uint_lt(nodes[i].heard_from, 1U << clients);
	}

	unsigned int takers = 0;

	/* A handshake that is sent again takes another turn, so some client may be passed over. */
	for (unsigned int i = 0; i < clients; i++)
		takers += nodes[i].incoming > 0;
	ck_assert_uint_ge(takers, 2);
}
END_TEST

/* Sleep between events. Closing lingers until the others have our greetings. */
static void *node_live(void *arg)
{
	struct node *node = arg;

	while (node->heard_from != all_but(node))
		node_step(node, SLUICE_FOREVER);
	sluice_close(node->ep, S_NS);
	return NULL;
}

START_TEST(clients_sleep_and_close_on_threads_of_their_own)
{
	pthread_t threads[2 * MAX_CLIENTS];

	nodes_open(NEAR, client_counts[_i]);
	nodes_open(FAR, 1);
	pairs_connect();

	const unsigned int count = node_count;

	for (unsigned int i = 0; i < count; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, node_live, &nodes[i]), 0);
	for (unsigned int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	node_count = 0;
}
END_TEST

static void *node_await_greeting(void *arg)
{
	struct node *node = arg;

	while (node->heard_from == 0)
		node_step(node, SLUICE_FOREVER);
	return NULL;
}

/* The first client has closed, and the second is never polled. */
START_TEST(a_sleeping_client_needs_no_other)
{
	struct node *sleeper = &nodes[2];
	struct node *caller = &nodes[3];
	pthread_t thread;

	nodes_open(NEAR, 3);
	nodes_open(FAR, 1);
	sluice_close(nodes[0].ep, 0);
	nodes[0].ep = NULL;
	ck_assert_int_eq(pthread_create(&thread, NULL, node_await_greeting, sleeper), 0);
	node_step(caller, 5 * MS_NS);
	node_connect(caller, sleeper);
	while (pthread_tryjoin_np(thread, NULL) != 0)
		node_step(caller, MS_NS);
	ck_assert_uint_eq(sleeper->heard_from, 1U << 3);
}
END_TEST

START_TEST(places_and_ports_are_refused_while_taken_and_given_back)
{
	struct sluice_endpoint *extra;
	struct sluice_error error;
	unsigned int descriptors = 0;

	/* DPDK keeps some descriptors from its first start. */
	for (int round = 0; round < 2; round++) {
		descriptors = bed_count_descriptors();
		nodes_open(NEAR, 3);
		ck_assert_int_eq(side_open(NEAR, 3, bed->hosts[NEAR], &extra, &error), -ENOSPC);
		ck_assert_ptr_nonnull(strstr(error.text, "3 endpoints"));
		sluice_close(nodes[0].ep, 0);
		ck_assert_int_eq(side_open(NEAR, 3, nodes[1].address, &extra, &error), -EADDRINUSE);
		ck_assert_int_eq(side_open(NEAR, 3, nodes[0].address, &nodes[0].ep, &error), 0);
		nodes_close();
	}
	ck_assert_uint_eq(bed_count_descriptors(), descriptors);
}
END_TEST

Suite *test_suite(void)
{
	const char *named = getenv("SLUICE_TEST_BED");

	bed = beds;
	while (named != NULL && strcmp(bed->name, named) != 0) {
		if (++bed == beds + sizeof(beds) / sizeof(*beds))
			network_skip("SLUICE_TEST_BED names no bed");
	}
	if (bed->veth)
		network_require();

	Suite *suite = suite_create(bed->name);
	TCase *tcase = bed_case(suite, "sharing");
	/* Other devices are slower to open, and differ only below the switch. */
	const int sizes = bed == beds ? 3 : 1;

	tcase_add_checked_fixture(tcase, bed_prepare, nodes_close);
	tcase_add_loop_test(tcase, every_pair_connects, 0, sizes);
	tcase_add_loop_test(tcase, a_group_spreads_newcomers_over_its_clients, 0, sizes);
	tcase_add_loop_test(tcase, clients_sleep_and_close_on_threads_of_their_own, 0, sizes);
	tcase_add_test(tcase, a_sleeping_client_needs_no_other);
	tcase_add_test(tcase, places_and_ports_are_refused_while_taken_and_given_back);
	return suite;
}

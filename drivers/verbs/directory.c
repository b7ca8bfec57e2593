/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds the queue pair behind an IPv4:port. A neighbour in use is asked again every so often, so
 * one that restarts with another queue pair is found again.
 *
 * Nothing is sent until the kernel has resolved the next hop. Look-ups would fill the socket while
 * they waited for ARP, and making an address handle would block.
 */
#include <stdlib.h>

#include "drivers/base.h"
#include "drivers/verbs/verbs.h"

#define MAGIC_QUESTION	 0x534c513f
#define MAGIC_ANSWER	 0x534c5121
#define RETRY_NS	 (10 * MS_NS)
#define REFRESH_NS	 (500 * MS_NS)
#define PATIENCE_ASKINGS 4
#define HOP_LIMIT	 64

/* In network byte order. An answer is no longer than its question, so it amplifies nothing. */
struct lookup {
	uint32_t magic;
	uint32_t question;
	uint32_t qp_number;
};

static bool next_hop_is_ready(struct verbs *verbs, const struct net_addr *to)
{
	return resolver_check(&verbs->resolver, inet_host(to)) == NEXT_HOP_READY;
}

static void lookup_send(const struct verbs *verbs, const struct net_addr *to, uint32_t magic,
			uint32_t question)
{
	const struct lookup lookup = { htonl(magic), question, htonl(verbs->qp->qp_num) };
	const struct sockaddr_in peer = socket_address(inet_from_net_addr(to));

	/* If it is lost, it is asked again. */
	(void)sendto(verbs->directory_fd, &lookup, sizeof(lookup), 0,
		     (const struct sockaddr *)&peer, sizeof(peer));
}

static struct ibv_ah *handle_create(const struct verbs *verbs, const struct route *route)
{
	struct ibv_ah_attr attr = {
		.grh = { .dgid.raw = { [10] = 0xff, [11] = 0xff },
			 .sgid_index = verbs->port.gid_index,
			 .hop_limit = HOP_LIMIT,
			 .traffic_class = route_ecn(route) },
		.is_global = 1,
		.port_num = verbs->port.number,
	};

	memcpy(&attr.grh.dgid.raw[12], route->addr.host, sizeof(uint32_t));
	return ibv_create_ah(verbs->domain, &attr);
}

static void handles_destroy(const struct verbs_neighbour *neighbour)
{
	for (int i = 0; i < 2; i++) {
		if (neighbour->handles[i] != NULL)
			ibv_destroy_ah(neighbour->handles[i]);
	}
}

static uint64_t neighbour_ask(struct nexthop_cache *cache, void *entry, uint64_t now_ns)
{
	struct verbs *verbs = container_of(cache, struct verbs, neighbours);
	struct verbs_neighbour *neighbour = entry;

	while (neighbour->question == 0)
		neighbour->question = verbs->next_question++;
	if (next_hop_is_ready(verbs, &neighbour->hop.addr))
		lookup_send(verbs, &neighbour->hop.addr, MAGIC_QUESTION, neighbour->question);
	else
		neighbour->qp_number = 0;
	neighbour->unanswered++;
	return now_ns + (neighbour->qp_number != 0 ? REFRESH_NS : RETRY_NS);
}

static bool neighbour_evict(struct nexthop_cache *cache, void *entry)
{
	const struct verbs_neighbour *neighbour = entry;

	if (neighbour->last_send > container_of(cache, struct verbs, neighbours)->sends_completed)
		return false;
	handles_destroy(neighbour);
	return true;
}

void verbs_directory_init(struct verbs *verbs)
{
	verbs->neighbours =
		(struct nexthop_cache){ NEXTHOP_ENTRIES(verbs->entries), .resolve = neighbour_ask,
					.evict = neighbour_evict };
	verbs->directory_fd = -1;
	verbs->resolver.fd = -1;
	verbs->next_question = arc4random();
}

struct verbs_neighbour *verbs_resolve(struct verbs *verbs, struct route *route)
{
	struct verbs_neighbour *neighbour =
		nexthop_resolve(&verbs->neighbours, &route->addr, verbs->now_ns);

	if (neighbour == NULL)
		return NULL;
	route->unreachable = neighbour->unanswered > PATIENCE_ASKINGS;
	if (neighbour->qp_number == 0)
		return NULL;

	struct ibv_ah **handle = &neighbour->handles[route->without_ecn];

	if (*handle == NULL && next_hop_is_ready(verbs, &route->addr))
		*handle = handle_create(verbs, route);
	if (*handle != NULL)
		return neighbour;
	neighbour->qp_number = 0;
	nexthop_expire_at(&verbs->neighbours, &neighbour->hop, verbs->now_ns + RETRY_NS);
	return NULL;
}

void verbs_learn(struct verbs *verbs, const struct net_addr *addr, uint32_t qp_number)
{
	struct verbs_neighbour *neighbour = nexthop_claim(&verbs->neighbours, addr);

	if (neighbour == NULL)
		return;
	neighbour->qp_number = qp_number;
	neighbour->unanswered = 0;
	nexthop_expire_at(&verbs->neighbours, &neighbour->hop, verbs->now_ns + REFRESH_NS);
}

static void question_answer(struct verbs *verbs, const struct net_addr *from, uint32_t question)
{
	if (ration_take(&verbs->answers, RATION_DRIVER_PERIOD_NS, from, verbs->now_ns) &&
	    next_hop_is_ready(verbs, from))
		lookup_send(verbs, from, MAGIC_ANSWER, question);
}

void verbs_serve_directory(struct verbs *verbs)
{
	for (int i = 0; i < DRIVER_BURST; i++) {
		struct sockaddr_in peer = { 0 };
		socklen_t peer_len = sizeof(peer);
		struct lookup lookup;
		const ssize_t len = recvfrom(verbs->directory_fd, &lookup, sizeof(lookup),
					     MSG_TRUNC, (struct sockaddr *)&peer, &peer_len);

		if (len < 0)
			return;

		const struct net_addr from = socket_peer(&peer);
		const struct verbs_neighbour *asked = nexthop_find(&verbs->neighbours, &from);
		const uint32_t magic = len == sizeof(lookup) ? ntohl(lookup.magic) : 0;

		if (magic == MAGIC_QUESTION)
			question_answer(verbs, &from, lookup.question);
		else if (magic == MAGIC_ANSWER && asked != NULL && lookup.question != 0 &&
			 asked->question == lookup.question)
			verbs_learn(verbs, &from, ntohl(lookup.qp_number));
		else
			verbs->drv.drops.foreign++;
	}
}

void verbs_forget_neighbours(struct verbs *verbs)
{
	for (int i = 0; i < VERBS_NEIGHBOURS; i++)
		handles_destroy(&verbs->entries[i]);
}

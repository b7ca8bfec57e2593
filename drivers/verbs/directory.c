/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds the queue pair behind an IPv4:port. A neighbour in use is asked again every so often, so
 * one that restarts with another queue pair is found again.
 */
#include <netinet/in.h>
#include <string.h>

#include "drivers/verbs/verbs.h"

#define MAGIC_QUESTION	 0x534c513f
#define MAGIC_ANSWER	 0x534c5121
#define RETRY_NS	 10000000
#define REFRESH_NS	 500000000
#define PATIENCE_ASKINGS 4
#define HOP_LIMIT	 64

/* In network byte order. An answer is no longer than its question, so it amplifies nothing. */
struct lookup {
	uint32_t magic;
	uint32_t question;
	uint32_t qp_number;
};

static struct verbs_neighbour *set_of(struct verbs *verbs, struct inet_addr addr)
{
	return verbs->neighbours[socket_slot(addr, VERBS_SET_BITS)];
}

static struct verbs_neighbour *neighbour_find(struct verbs *verbs, struct inet_addr addr)
{
	struct verbs_neighbour *set = set_of(verbs, addr);

	for (int way = 0; way < VERBS_SET_WAYS; way++) {
		if (set[way].addr.host == addr.host && set[way].addr.port == addr.port)
			return &set[way];
	}
	return NULL;
}

/* Null if every handle in the set has a send under way. */
static struct verbs_neighbour *neighbour_claim(struct verbs *verbs, struct inet_addr addr)
{
	struct verbs_neighbour *found = neighbour_find(verbs, addr);

	if (found != NULL)
		return found;

	struct verbs_neighbour *set = set_of(verbs, addr);
	struct verbs_neighbour *oldest = set;

	for (int way = 1; way < VERBS_SET_WAYS && oldest->addr.host != 0; way++) {
		if (set[way].addr.host == 0 || set[way].last_send < oldest->last_send)
			oldest = &set[way];
	}
	if (oldest->last_send > verbs->sends_completed)
		return NULL;
	if (oldest->handle != NULL)
		ibv_destroy_ah(oldest->handle);
	*oldest = (struct verbs_neighbour){ .addr = addr,
					    .question = verbs->next_question++,
					    .last_send = verbs->sends_completed };
	return oldest;
}

static void lookup_send(const struct verbs *verbs, struct inet_addr to, uint32_t magic,
			uint32_t question)
{
	const struct lookup lookup = { htonl(magic), question, htonl(verbs->qp->qp_num) };
	const struct sockaddr_in peer = socket_address(to);

	/* If it is lost, it is asked again. */
	(void)sendto(verbs->directory_fd, &lookup, sizeof(lookup), 0,
		     (const struct sockaddr *)&peer, sizeof(peer));
}

static struct ibv_ah *handle_create(const struct verbs *verbs, uint32_t host)
{
	struct ibv_ah_attr attr = {
		.grh = { .dgid.raw = { [10] = 0xff, [11] = 0xff },
			 .sgid_index = verbs->seat.gid_index,
			 .hop_limit = HOP_LIMIT,
			 .traffic_class = ECN_CAPABLE },
		.is_global = 1,
		.port_num = verbs->seat.port,
	};

	memcpy(&attr.grh.dgid.raw[12], &host, sizeof(host));
	return ibv_create_ah(verbs->domain, &attr);
}

struct verbs_neighbour *verbs_resolve(struct verbs *verbs, struct route *route)
{
	struct verbs_neighbour *neighbour =
		neighbour_claim(verbs, inet_from_net_addr(&route->addr));

	if (neighbour == NULL)
		return NULL;
	if (verbs->now_ns >= neighbour->ask_ns) {
		lookup_send(verbs, neighbour->addr, MAGIC_QUESTION, neighbour->question);
		neighbour->unanswered++;
		neighbour->ask_ns = verbs->now_ns + (neighbour->qp_number ? REFRESH_NS : RETRY_NS);
	}
	route->unreachable = neighbour->unanswered > PATIENCE_ASKINGS;
	if (neighbour->qp_number == 0)
		return NULL;
	/* The kernel has just exchanged a look-up with this host, so need not wait for ARP. */
	if (neighbour->handle == NULL)
		neighbour->handle = handle_create(verbs, neighbour->addr.host);
	if (neighbour->handle != NULL)
		return neighbour;
	neighbour->qp_number = 0;
	return NULL;
}

void verbs_learn(struct verbs *verbs, struct inet_addr addr, uint32_t qp_number)
{
	struct verbs_neighbour *neighbour = neighbour_claim(verbs, addr);

	if (neighbour == NULL)
		return;
	neighbour->qp_number = qp_number;
	neighbour->unanswered = 0;
	neighbour->ask_ns = verbs->now_ns + REFRESH_NS;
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

		const struct inet_addr from = { peer.sin_addr.s_addr, peer.sin_port };
		const struct verbs_neighbour *asked = neighbour_find(verbs, from);
		const uint32_t magic = len == sizeof(lookup) ? ntohl(lookup.magic) : 0;

		if (magic == MAGIC_QUESTION)
			lookup_send(verbs, from, MAGIC_ANSWER, lookup.question);
		else if (magic == MAGIC_ANSWER && asked != NULL &&
			 asked->question == lookup.question)
			verbs_learn(verbs, from, ntohl(lookup.qp_number));
		else
			verbs->drv.drops.foreign++;
	}
}

void verbs_forget_neighbours(struct verbs *verbs)
{
	for (int set = 0; set < 1 << VERBS_SET_BITS; set++) {
		for (int way = 0; way < VERBS_SET_WAYS; way++) {
			if (verbs->neighbours[set][way].handle != NULL)
				ibv_destroy_ah(verbs->neighbours[set][way].handle);
		}
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* A bounded cache of routes. Each client of a switch has its own, so none can evict another's. */
#ifndef SLUICE_DRIVERS_SWITCH_ROUTES_H
#define SLUICE_DRIVERS_SWITCH_ROUTES_H

#include "drivers/base.h"
#include "drivers/net/addr.h"

#define ROUTES_SET_BITS 9
#define ROUTES_WAYS	4

struct routes_entry {
	struct route route;
	uint16_t told_bytes; /* what the client is thought to believe of `route`; zero if unknown */
	bool told_unreachable;
};

/* Starts as zeroes. No destination has port zero, so no key is zero. */
struct routes {
	uint32_t next_victim;
	uint64_t keys[ROUTES_WAYS << ROUTES_SET_BITS];
	struct routes_entry entries[ROUTES_WAYS << ROUTES_SET_BITS];
};

static inline uint64_t routes_key(uint32_t host, uint16_t port)
{
	return (uint64_t)host << 16 | port;
}

static inline unsigned int routes_first_way(uint32_t host, uint16_t port)
{
	return ROUTES_WAYS * socket_slot((struct inet_addr){ host, htons(port) }, ROUTES_SET_BITS);
}

static inline struct routes_entry *routes_find(struct routes *routes, uint32_t host, uint16_t port)
{
	const unsigned int first = routes_first_way(host, port);

	for (unsigned int i = first; i < first + ROUTES_WAYS; i++) {
		if (routes->keys[i] == routes_key(host, port))
			return &routes->entries[i];
	}
	return NULL;
}

/* An entry to fill in for a destination that has none: a free one, or else another's. */
static inline struct routes_entry *routes_claim(struct routes *routes, uint32_t host, uint16_t port)
{
	const unsigned int first = routes_first_way(host, port);
	unsigned int i = first;

	while (i < first + ROUTES_WAYS && routes->keys[i] != 0)
		i++;
	if (i == first + ROUTES_WAYS)
		i = first + routes->next_victim++ % ROUTES_WAYS;
	routes->keys[i] = routes_key(host, port);
	return &routes->entries[i];
}

#endif

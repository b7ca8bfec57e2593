/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/links.h"

#include <search.h>
#include <stdlib.h>

#define MAX_CLAIMS 16384

/* A link starts with its address, so either serves as a key. */
static int link_compare(const void *a, const void *b)
{
	return address_compare(a, b);
}

struct link *links_at(struct links *links, const struct sockaddr_in6 *addr)
{
	struct link *const *found = tfind(addr, &links->by_address, link_compare);

	if (found != NULL)
		return *found;

	struct link *link = malloc(sizeof(*link));

	if (link == NULL)
		return NULL;
	*link = (struct link){ .addr = *addr };
	if (tsearch(link, &links->by_address, link_compare) != NULL)
		return link;
	free(link);
	return NULL;
}

struct link *links_claim(struct links *links, const struct sockaddr_in6 *addr)
{
	if (tfind(addr, &links->by_address, link_compare) == NULL) {
		if (links->claim_count == MAX_CLAIMS)
			return NULL;
		links->claim_count++;
	}
	return links_at(links, addr);
}

struct search {
	sluice_peer_t peer;
	struct link *found;
};

static void link_visit(const void *node, VISIT visit, void *closure)
{
	struct link *link = *(struct link *const *)node;
	struct search *search = closure;

	if (link->peer == search->peer)
		search->found = link;
}

struct link *links_of_peer(const struct links *links, sluice_peer_t peer)
{
	struct search search = { .peer = peer };

	twalk_r(links->by_address, link_visit, &search);
	return search.found;
}

void link_renew(struct link *link, sluice_peer_t peer)
{
	free(link->untold);
	*link = (struct link){ .addr = link->addr, .peer = peer };
}

int link_failure(struct link *link)
{
	if (link->untold != NULL)
		provider_tell("%s", link->untold);
	free(link->untold);
	link->untold = NULL;
	link->is_missed = true;
	return link->err != 0 ? link->err : FI_ESHUTDOWN;
}

bool links_remember(struct links *links, fi_addr_t index, struct link *link)
{
	if (index >= links->capacity) {
		const size_t capacity = 2 * (index + 1);
		struct link **grown =
			reallocarray(links->by_index, capacity, sizeof(struct link *));

		if (grown == NULL)
			return false;
		while (links->capacity < capacity)
			grown[links->capacity++] = NULL;
		links->by_index = grown;
	}
	links->by_index[index] = link;
	return true;
}

void links_forget(struct links *links, fi_addr_t index)
{
	struct link *link = index < links->capacity ? links->by_index[index] : NULL;

	if (link == NULL)
		return;
	if (link->err != 0)
		link_renew(link, 0);
	links->by_index[index] = NULL;
}

static void link_free(void *link)
{
	free(((struct link *)link)->untold);
	free(link);
}

void links_free(struct links *links)
{
	tdestroy(links->by_address, link_free);
	free(links->by_index);
}

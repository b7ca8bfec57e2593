/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/net/nexthop.h"

#include "drivers/base.h"

static bool is_free(const struct nexthop *hop)
{
	return hop->addr.family == 0;
}

/* The first free entry in the set of @addr, or else the least recently used. */
static struct nexthop *victim_choose(const struct nexthop_cache *cache, const struct net_addr *addr)
{
	char *entry = nexthop_set(cache, addr);
	struct nexthop *oldest = (struct nexthop *)entry;

	for (int way = 0; way < NEXTHOP_WAYS; way++, entry += cache->entry_bytes) {
		struct nexthop *hop = (struct nexthop *)entry;

		if (is_free(hop))
			return hop;
		if (hop->used < oldest->used)
			oldest = hop;
	}
	return oldest;
}

OUT_OF_LINE static struct nexthop *entry_make(struct nexthop_cache *cache,
					      const struct net_addr *addr, bool may_evict)
{
	struct nexthop *hop = victim_choose(cache, addr);

	if (!is_free(hop) && (!may_evict || (cache->evict != NULL && !cache->evict(cache, hop))))
		return NULL;
	memset(hop, 0, cache->entry_bytes);
	hop->addr = *addr;
	return hop;
}

void *nexthop_claim(struct nexthop_cache *cache, const struct net_addr *addr)
{
	struct nexthop *hop = nexthop_find(cache, addr);

	if (hop == NULL)
		hop = entry_make(cache, addr, true);
	if (hop != NULL)
		hop->used = ++cache->uses;
	return hop;
}

void *nexthop_claim_free(struct nexthop_cache *cache, const struct net_addr *addr)
{
	struct nexthop *hop = nexthop_find(cache, addr);

	return hop != NULL ? hop : entry_make(cache, addr, false);
}

void *nexthop_resolve(struct nexthop_cache *cache, const struct net_addr *addr, uint64_t now_ns)
{
	struct nexthop *hop = nexthop_claim(cache, addr);

	if (hop != NULL && (now_ns >= hop->expires_ns || hop->epoch != cache->epoch))
		nexthop_expire_at(cache, hop, cache->resolve(cache, hop, now_ns));
	return hop;
}

bool nexthop_expire(struct nexthop_cache *cache, const struct net_addr *addr)
{
	struct nexthop *hop = nexthop_find(cache, addr);

	if (hop != NULL)
		hop->expires_ns = 0;
	return hop != NULL;
}

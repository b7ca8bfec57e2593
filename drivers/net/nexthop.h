/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a driver knows of the way to each address, in a table of fixed size. The cache owns the key,
 * eviction and expiry. The driver owns the rest of each entry, and says how to resolve one.
 *
 * The key is a whole struct net_addr of any family but zero. A driver that resolves hosts, and not
 * ports, leaves the port zero. An address has its place in one set of NEXTHOP_WAYS entries, where
 * the least recently used makes way. Nothing is swept, so an idle cache costs no time. Every call
 * is hot.
 */
#ifndef SLUICE_DRIVERS_NET_NEXTHOP_H
#define SLUICE_DRIVERS_NET_NEXTHOP_H

#include <endian.h>
#include <string.h>

#include "drivers/driver.h"

#define NEXTHOP_WAYS 8

/* The start of a driver's entry. A new entry has expired, and the driver's part is zero. */
struct nexthop {
	struct net_addr addr;
	uint64_t expires_ns;
	uint64_t used;	/* the cache's `uses` at the latest */
	uint32_t epoch; /* the cache's, when `expires_ns` was set */
};

struct nexthop_cache {
	void *entries; /* the driver's array, zeroed; its length is a multiple of NEXTHOP_WAYS */
	uint32_t entry_bytes;
	uint32_t set_count;
	/* For nexthop_resolve(). Fill in @entry, or ask for it, and return when to do so again. */
	uint64_t (*resolve)(struct nexthop_cache *cache, void *entry, uint64_t now_ns);
	/* Optional. Release what @entry holds, which is about to be replaced, or refuse. */
	bool (*evict)(struct nexthop_cache *cache, void *entry);
	uint64_t uses;
	uint32_t epoch;
};

/* The first three fields of a cache on @array. */
#define NEXTHOP_ENTRIES(array)                                                                     \
	.entries = (array), .entry_bytes = sizeof(*(array)),                                       \
	.set_count = sizeof(array) / sizeof(*(array)) / NEXTHOP_WAYS

/*
 * Use the high bits. Each factor is the fraction of a different square root, so a run of hosts or
 * of ports spreads evenly, as in Knuth's hash by the golden ratio.
 */
static inline uint32_t net_addr_hash(const struct net_addr *addr)
{
	uint32_t host[5];

	memcpy(host, addr->host, sizeof(host));
	return be32toh(host[0]) * 0x9e3779b9U + be32toh(host[1]) * 0xbb67ae85U +
	       be32toh(host[2]) * 0xa54ff53aU + be32toh(host[3]) * 0x510e527fU +
	       host[4] * 0x9b05688dU + addr->port * 0x6a09e667U;
}

/* The first entry in the set of @addr. */
static inline char *nexthop_set(const struct nexthop_cache *cache, const struct net_addr *addr)
{
	const size_t set = (uint64_t)net_addr_hash(addr) * cache->set_count >> 32;

	return (char *)cache->entries + set * NEXTHOP_WAYS * cache->entry_bytes;
}

/* The entry of @addr, even if it has expired, or null. This does not count as a use. */
static inline void *nexthop_find(const struct nexthop_cache *cache, const struct net_addr *addr)
{
	char *entry = nexthop_set(cache, addr);

	for (int way = 0; way < NEXTHOP_WAYS; way++, entry += cache->entry_bytes) {
		if (memcmp(entry, addr, sizeof(*addr)) == 0)
			return entry;
	}
	return NULL;
}

/* Use the entry of @addr, which is made if need be. Null only if evict() refuses. */
void *nexthop_claim(struct nexthop_cache *cache, const struct net_addr *addr);

/* The same, but it takes only a free place and is no use, so no flood of these evicts anything. */
void *nexthop_claim_free(struct nexthop_cache *cache, const struct net_addr *addr);

/* nexthop_claim(), and then resolve() if the entry has expired. */
void *nexthop_resolve(struct nexthop_cache *cache, const struct net_addr *addr, uint64_t now_ns);

/* Have @hop resolved again from @expires_ns on. Zero means at its next use. */
static inline void nexthop_expire_at(const struct nexthop_cache *cache, struct nexthop *hop,
				     uint64_t expires_ns)
{
	hop->expires_ns = expires_ns;
	hop->epoch = cache->epoch;
}

/* Expire the entry of @addr, and return whether there is one. What it holds stays. */
bool nexthop_expire(struct nexthop_cache *cache, const struct net_addr *addr);

static inline void nexthop_expire_all(struct nexthop_cache *cache)
{
	cache->epoch++;
}

#endif

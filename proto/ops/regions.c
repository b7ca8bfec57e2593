/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/ops/regions.h"

#include <errno.h>

void regions_init(struct regions *regions, struct arena *arena, uint32_t slot_count, uint64_t seed)
{
	*regions = (struct regions){ .slots = arena_take(arena, slot_count * sizeof(struct region)),
				     .slot_count = slot_count };
	table_init(&regions->table, arena, slot_count, seed);
}

/* The slot that had @key last. Free ones that had it before come ahead of it. */
static struct region *regions_latest(const struct regions *regions, uint64_t key)
{
	struct table_node *first = table_first(&regions->table, (struct table_key){ key, 0 });

	return first != NULL ? container_of(first->alike.prev, struct region, node.alike) : NULL;
}

struct region *regions_find(const struct regions *regions, uint64_t key)
{
	struct region *region = regions_latest(regions, key);

	return region != NULL && region->rights != 0 ? region : NULL;
}

bool regions_remember(const struct regions *regions, uint64_t key)
{
	return regions_latest(regions, key) != NULL;
}

int regions_add(struct regions *regions, struct region region, uint64_t key)
{
	struct region *slot = regions->free;

	if (regions_find(regions, key) != NULL)
		return -EEXIST;
	if (slot != NULL) {
		regions->free = slot->next_free;
		table_remove(&regions->table, &slot->node);
	} else if (regions->used_count < regions->slot_count) {
		slot = &regions->slots[regions->used_count++];
	} else {
		return -ENOBUFS;
	}
	*slot = region;
	slot->serial = ++regions->added_count;
	table_add(&regions->table, &slot->node, (struct table_key){ key, 0 });
	return 0;
}

bool regions_remove(struct regions *regions, uint64_t key)
{
	struct region *region = regions_find(regions, key);

	if (region == NULL)
		return false;
	region->rights = 0;
	region->next_free = regions->free;
	regions->free = region;
	return true;
}

struct region *regions_reach(const struct regions *regions, uint64_t peer,
			     const struct op_hdr *op_hdr, uint64_t len_bytes, uint32_t rights)
{
	struct region *region = regions_find(regions, op_hdr->key);

	if (region == NULL || (region->peer != 0 && region->peer != peer) ||
	    (rights & ~region->rights) || op_hdr->offset > region->len_bytes ||
	    len_bytes > region->len_bytes - op_hdr->offset)
		return NULL;
	return region;
}

void regions_count(struct regions *regions, uint64_t key, uint64_t serial, uint32_t rights)
{
	struct region *region = regions_find(regions, key);

	regions->served.of[rights - 1]++;
	if (region != NULL && region->serial == serial)
		region->served.of[rights - 1]++;
}

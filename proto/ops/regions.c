/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/ops/regions.h"

size_t regions_span(uint32_t slot_count)
{
	return align_up(slot_count * sizeof(struct region), CACHE_LINE_BYTES);
}

void regions_init(struct regions *regions, uint32_t slot_count, void *memory)
{
	*regions = (struct regions){ .slots = memory, .slot_count = slot_count };
	while (regions->index_mask + 1 < slot_count)
		regions->index_mask = 2 * regions->index_mask + 1;
}

uint64_t regions_add(struct regions *regions, struct region region, uint64_t random)
{
	struct region *slot = regions->free;

	if (slot != NULL)
		regions->free = slot->next_free;
	else if (regions->used_count < regions->slot_count)
		slot = &regions->slots[regions->used_count++];
	else
		return 0;
	*slot = region;
	slot->key = (max_u64(random, regions->index_mask + 1) & ~(uint64_t)regions->index_mask) |
		    (uint64_t)(slot - regions->slots);
	return slot->key;
}

static struct region *regions_find(const struct regions *regions, uint64_t key)
{
	const uint32_t index = (uint32_t)key & regions->index_mask;

	if (index >= regions->used_count)
		return NULL;

	struct region *region = &regions->slots[index];

	return region->key == key && region->rights != 0 ? region : NULL;
}

bool regions_remove(struct regions *regions, uint64_t key)
{
	struct region *region = regions_find(regions, key);

	if (region == NULL)
		return false;
	*region = (struct region){ .next_free = regions->free };
	regions->free = region;
	return true;
}

const struct region *regions_reach(const struct regions *regions, const struct op_hdr *op_hdr,
				   uint64_t len_bytes, enum region_right right)
{
	const struct region *region = regions_find(regions, op_hdr->key);

	if (region == NULL || !(region->rights & right) || op_hdr->offset > region->len_bytes ||
	    len_bytes > region->len_bytes - op_hdr->offset)
		return NULL;
	return region;
}

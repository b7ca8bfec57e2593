/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/base/slab.h"

void *arena_take(struct arena *arena, size_t bytes)
{
	void *at = arena->base != NULL ? arena->base + arena->used_bytes : NULL;

	arena->used_bytes += align_up(bytes, CACHE_LINE_BYTES);
	return at;
}

void arena_destroy(struct arena *arena)
{
	for (const struct slab *slab = arena->slabs; slab != NULL; slab = slab->next)
		ASAN_UNPOISON_MEMORY_REGION(slab->base, slab->carved_bytes);
}

size_t slab_span(size_t header_bytes, size_t count, size_t bytes, size_t largest)
{
	size_t span = count * (header_bytes + SLAB_MIN_PAYLOAD_BYTES);

	/* Each class may in its turn hold everything, in blocks that are barely over half full. */
	for (unsigned int size_class = 1; size_class <= slab_class(largest); size_class++) {
		const size_t payload = slab_class_bytes(size_class);

		span += min_u64(count, bytes / (payload / 2)) * (header_bytes + payload);
	}
	return span;
}

void slab_init(struct slab *slab, struct arena *arena, size_t header_bytes, size_t span_bytes)
{
	*slab = (struct slab){ .header_bytes = header_bytes,
			       .base = arena_take(arena, span_bytes),
			       .span_bytes = span_bytes,
			       .next = arena->slabs };
	arena->slabs = slab;
}

void slab_init_fixed(struct slab *slab, struct arena *arena, size_t count, size_t bytes)
{
	slab_init(slab, arena, 0, count * slab_class_bytes(slab_class(bytes)));
}

OUT_OF_LINE void *slab_carve(struct slab *slab, unsigned int size_class)
{
	const size_t block_bytes = slab->header_bytes + slab_class_bytes(size_class);
	uint8_t *block = slab->base + slab->carved_bytes;

	slab->carved_bytes += block_bytes;
	assert(slab->carved_bytes <= slab->span_bytes && "more was allocated than credit allows");
	ASAN_POISON_MEMORY_REGION(block, block_bytes);
	return block;
}

void *slab_find(const struct slab *slab, uint32_t index)
{
	const size_t offset = index * CACHE_LINE_BYTES;

	if (offset + slab->header_bytes > slab->carved_bytes)
		return NULL;
#if defined(SLAB_POISONS)
	if (__asan_region_is_poisoned(slab->base + offset, slab->header_bytes))
		return NULL;
#endif
	return slab->base + offset;
}

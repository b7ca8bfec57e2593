/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/base/slab.h"

/* The most blocks that one refill hands back. */
#define LARGE_RETURNS 16

#define EXTENT_LINES ((uint32_t)(EXTENT_BYTES / CACHE_LINE_BYTES))

void *arena_take(struct arena *arena, size_t bytes)
{
	void *at = arena->base != NULL ? arena->base + arena->used_bytes : NULL;

	arena->used_bytes += align_up(bytes, CACHE_LINE_BYTES);
	return at;
}

/* Each class has an extent that is only begun. */
void arena_finish(struct arena *arena)
{
	size_t bytes = arena->span_bytes + EXTENTS_CUSHION_BYTES;

	for (const struct slab *slab = arena->slabs; slab != NULL; slab = slab->next)
		bytes += SLAB_CLASSES * EXTENT_BYTES;
	arena->span_bytes = min_u64(align_up(bytes, EXTENT_BYTES), ARENA_MAX_SPAN_BYTES);
	arena->extents.table =
		arena_take(arena, arena->span_bytes / EXTENT_BYTES * sizeof(struct extent));
}

void arena_attach(struct arena *arena, uint8_t *base, size_t committed_bytes,
		  const struct extents_owner *owner)
{
	arena->extents.base = base;
	arena->extents.committed_bytes = committed_bytes;
	arena->extents.owner = owner;
	for (struct slab *slab = arena->slabs; slab != NULL; slab = slab->next)
		slab->base = base;
}

void arena_destroy(struct arena *arena)
{
	ASAN_UNPOISON_MEMORY_REGION(arena->extents.base, arena->extents.clean_from * EXTENT_BYTES);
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
			       .extents = &arena->extents,
			       .id = arena->slabs != NULL ? arena->slabs->id + 1 : 1,
			       .next = arena->slabs };
	for (size_t i = 0; i < SLAB_CLASSES; i++)
		list_init(&slab->partial[i]);
	arena->span_bytes += span_bytes;
	arena->slabs = slab;
}

void slab_init_fixed(struct slab *slab, struct arena *arena, size_t count, size_t bytes)
{
	slab_init(slab, arena, 0, count * slab_class_bytes(slab_class(bytes)));
}

static size_t slab_block_bytes(const struct slab *slab, unsigned int size_class)
{
	return slab->header_bytes + slab_class_bytes(size_class);
}

static size_t extents_for(size_t block_bytes)
{
	return align_up(block_bytes, EXTENT_BYTES) / EXTENT_BYTES;
}

/* Make @next follow the free @block, and return what did. */
__attribute__((no_sanitize("address"))) static void *block_link(void *block, void *next)
{
	void *const before = *(void **)block;

	*(void **)block = next;
	return before;
}

/* The free blocks of the first partial extent, or else a new one from it. */
static void *slab_draw(struct slab *slab, unsigned int size_class)
{
	struct extent *extent = list_first(&slab->partial[size_class], struct extent, link);
	const size_t block_bytes = slab_block_bytes(slab, size_class);
	void *blocks = extent->free;

	if (blocks == NULL) {
		blocks =
			extent_memory(slab->extents, extent) + extent->carved_count++ * block_bytes;
		block_link(blocks, NULL);
		ASAN_POISON_MEMORY_REGION(blocks, block_bytes);
		slab->carved_bytes += block_bytes;
	}
	extent->free = NULL;
	extent->free_count = 0;
	if ((extent->carved_count + 1) * block_bytes > EXTENT_BYTES)
		list_leave(&extent->link);
	return blocks;
}

static void slab_adopt(struct slab *slab, unsigned int size_class, struct extent *extent)
{
	extent->slab_id = slab->id;
	extent->block_lines = (uint16_t)(slab_block_bytes(slab, size_class) / CACHE_LINE_BYTES);
	list_join(&slab->partial[size_class], &extent->link);
}

OUT_OF_LINE void *slab_refill(struct slab *slab, unsigned int size_class)
{
	if (list_empty(&slab->partial[size_class]))
		slab_adopt(slab, size_class, extents_take(slab->extents));
	return slab_draw(slab, size_class);
}

/* Hand the free @block back to its extent, and return the one that followed it. */
static void *slab_return(struct slab *slab, unsigned int size_class, void *block)
{
	struct extent *extent = extents_find(slab->extents, block);
	const size_t block_bytes = slab_block_bytes(slab, size_class);
	void *const next = block_link(block, extent->free);

	extent->free = block;
	if (++extent->free_count < extent->carved_count) {
		list_join(&slab->partial[size_class], &extent->link);
		return next;
	}
	list_leave(&extent->link);
	extent->slab_id = 0;
	if (slab->overdraft == extent)
		slab->overdraft = NULL;
	slab->carved_bytes -= extent->carved_count * block_bytes;
	ASAN_UNPOISON_MEMORY_REGION(extent_memory(slab->extents, extent),
				    extents_for(block_bytes) * EXTENT_BYTES);
	extents_give_back(slab->extents, extent, extents_for(block_bytes));
	return next;
}

/* Blocks of whole extents are few, so a change of size need not wait for a sweep to reuse them. */
static void slab_return_large(struct slab *slab)
{
	unsigned int left = LARGE_RETURNS;

	for (unsigned int size_class = slab_class(EXTENT_BYTES); size_class < SLAB_CLASSES;
	     size_class++) {
		for (void **free = &slab->free[size_class]; *free != NULL && left > 0; left--)
			*free = slab_return(slab, size_class, *free);
	}
}

/* One extent at a time is pledged to it, since such a block may be what lets others be freed. */
OUT_OF_LINE void *slab_try_refill(struct slab *slab, unsigned int size_class)
{
	if (!list_empty(&slab->partial[size_class]))
		return slab_draw(slab, size_class);
	slab_return_large(slab);

	const size_t count = extents_for(slab_block_bytes(slab, size_class));
	struct extent *extent = extents_try_take(slab->extents, count);

	if (extent != NULL)
		slab->overdraft = NULL;
	else if (count == 1 && slab->overdraft == NULL)
		extent = slab->overdraft = extents_take(slab->extents);
	else
		return NULL;
	slab_adopt(slab, size_class, extent);
	return slab_draw(slab, size_class);
}

/* It takes a class's whole list at once, so that traffic cannot keep it there. */
static void sweep_enter(struct sweep *sweep, struct slab *slab, unsigned int size_class)
{
	*sweep = (struct sweep){ slab, size_class, slab != NULL ? slab->free[size_class] : NULL };
	if (slab != NULL)
		slab->free[size_class] = NULL;
}

bool arena_sweep(struct arena *arena, size_t count)
{
	struct sweep *sweep = &arena->sweep;

	if (sweep->slab == NULL)
		sweep_enter(sweep, arena->slabs, 0);
	while (sweep->slab != NULL && count > 0) {
		if (sweep->blocks != NULL) {
			sweep->blocks = slab_return(sweep->slab, sweep->size_class, sweep->blocks);
			count--;
		} else if (sweep->size_class + 1 < SLAB_CLASSES) {
			sweep_enter(sweep, sweep->slab, sweep->size_class + 1);
		} else {
			sweep_enter(sweep, sweep->slab->next, 0);
		}
	}
	return sweep->slab == NULL;
}

void *slab_find(const struct slab *slab, uint32_t index)
{
	if (index * CACHE_LINE_BYTES >= slab->extents->committed_bytes)
		return NULL;

	const struct extent *extent = &slab->extents->table[index / EXTENT_LINES];
	const uint32_t line = index % EXTENT_LINES;

	if (extent->slab_id != slab->id || line % extent->block_lines != 0 ||
	    line / extent->block_lines >= extent->carved_count)
		return NULL;
	return slab->base + index * CACHE_LINE_BYTES;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Blocks of a fixed header and a power-of-two payload, carved from extents on first need and then
 * reused, newest first. An extent holds blocks of one size. A sweep hands free blocks back to their
 * extents, and an extent that has all of its own is free for any use.
 */
#ifndef SLUICE_PROTO_BASE_SLAB_H
#define SLUICE_PROTO_BASE_SLAB_H

#include "proto/base/extents.h"

/* gcc and clang each have their own way to tell of AddressSanitizer. */
#if defined(__SANITIZE_ADDRESS__)
#define SLAB_POISONS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SLAB_POISONS
#endif
#endif

#if defined(SLAB_POISONS)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(at, len)   ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(at, len) ((void)0)
#endif

#define SLAB_MIN_PAYLOAD_BYTES ((size_t)64)
#define SLAB_CLASSES	       25 /* up to 1 GiB */

/* Handles number the cache lines of the extents in 32 bits. */
#define ARENA_MAX_SPAN_BYTES (CACHE_LINE_BYTES << 32)

/*
 * An endpoint's memory. Its tables are handed out once at set-up, which runs twice: first with no
 * `base`, to learn their size. So it must not touch what it takes, which starts zeroed.
 */
struct arena {
	uint8_t *base;
	size_t used_bytes;
	struct slab *slabs; /* all that were made from it */
	size_t span_bytes;  /* the address space that their extents could need */
	struct extents extents;
	struct sweep {
		struct slab *slab; /* null between sweeps */
		unsigned int size_class;
		void *blocks; /* of that class, which are still to go back */
	} sweep;
};

struct slab {
	size_t header_bytes;
	size_t blocks; /* in use */
	void *free[SLAB_CLASSES];
	uint8_t *base; /* of the extents */
	struct extents *extents;
	uint8_t id; /* among its arena's, from 1 */
	size_t carved_bytes;
	struct extent *overdraft; /* the one that slab_try_alloc() has had from a pledge */
	struct slab *next;
	struct list partial[SLAB_CLASSES]; /* extents that have a block to give */
};

/* Room for @bytes, aligned to a cache line. */
void *arena_take(struct arena *arena, size_t bytes);

/* The last step of laying out, once every slab is made: take the table of the extents. */
void arena_finish(struct arena *arena);

/* Put the extents at @base, where @committed_bytes may be used so far. */
void arena_attach(struct arena *arena, uint8_t *base, size_t committed_bytes,
		  const struct extents_owner *owner);

/* Start a sweep, or go on with one, for up to @count blocks. True once it is over. */
bool arena_sweep(struct arena *arena, size_t count);

/* Make the memory fit to be unmapped. */
void arena_destroy(struct arena *arena);

/* The address space for up to @count blocks with @bytes of payload in all, and @largest in one. */
size_t slab_span(size_t header_bytes, size_t count, size_t bytes, size_t largest);

/* @header_bytes is a whole number of cache lines, and zero if a block may outgrow an extent. */
void slab_init(struct slab *slab, struct arena *arena, size_t header_bytes, size_t span_bytes);

/* The same for up to @count blocks of @bytes, with no header. */
void slab_init_fixed(struct slab *slab, struct arena *arena, size_t count, size_t bytes);

/* A list of one or more free blocks, for a class that has none. The second may return null. */
void *slab_refill(struct slab *slab, unsigned int size_class);
void *slab_try_refill(struct slab *slab, unsigned int size_class);

static inline unsigned int slab_class(size_t payload_bytes)
{
	if (payload_bytes <= SLAB_MIN_PAYLOAD_BYTES)
		return 0;
	return 64 - (unsigned int)__builtin_clzll((payload_bytes - 1) / SLAB_MIN_PAYLOAD_BYTES);
}

static inline size_t slab_class_bytes(unsigned int size_class)
{
	return SLAB_MIN_PAYLOAD_BYTES << size_class;
}

static inline void *slab_pop(struct slab *slab, void *block, size_t payload_bytes)
{
	ASAN_UNPOISON_MEMORY_REGION(block, slab->header_bytes + payload_bytes);
	memcpy(&slab->free[slab_class(payload_bytes)], block, sizeof(void *));
	__builtin_prefetch(slab->free[slab_class(payload_bytes)]);
	slab->blocks++;
	return block;
}

/* A block that a pledge covers. */
static inline void *slab_alloc(struct slab *slab, size_t payload_bytes)
{
	const unsigned int size_class = slab_class(payload_bytes);
	void *block = slab->free[size_class];

	if (unlikely(block == NULL))
		block = slab_refill(slab, size_class);
	return slab_pop(slab, block, payload_bytes);
}

/* A block that the caller can do without, or null. */
static inline void *slab_try_alloc(struct slab *slab, size_t payload_bytes)
{
	const unsigned int size_class = slab_class(payload_bytes);
	void *block = slab->free[size_class];

	if (unlikely(block == NULL) && (block = slab_try_refill(slab, size_class)) == NULL)
		return NULL;
	return slab_pop(slab, block, payload_bytes);
}

/* Overwrites the block's first word. The rest of the header stays readable, for stale handles. */
static inline void slab_free(struct slab *slab, void *block, size_t payload_bytes)
{
	const unsigned int size_class = slab_class(payload_bytes);

	memcpy(block, &slab->free[size_class], sizeof(void *));
	slab->free[size_class] = block;
	slab->blocks--;
	ASAN_POISON_MEMORY_REGION((uint8_t *)block + slab->header_bytes,
				  slab_class_bytes(size_class));
}

/* A block's number, small enough for a handle. */
static inline uint32_t slab_index(const struct slab *slab, const void *block)
{
	return (uint32_t)((size_t)((const uint8_t *)block - slab->base) / CACHE_LINE_BYTES);
}

/* The reverse, for a number from outside: a block with a header, which may be free; or null. */
void *slab_find(const struct slab *slab, uint32_t index);

/* Names one use of a block, by a @serial that is not zero. slab_find() takes the low half. */
static inline uint64_t slab_handle(const struct slab *slab, const void *block, uint32_t serial)
{
	return (uint64_t)serial << 32 | slab_index(slab, block);
}

static inline bool slab_handle_names(uint64_t handle, uint32_t serial)
{
	return serial != 0 && handle >> 32 == serial;
}

#endif

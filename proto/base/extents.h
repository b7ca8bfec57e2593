/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory under an endpoint's slabs: one range of address space, cut into extents of 64 KiB.
 * Only the start of the range is committed, which means that the kernel has agreed to back it.
 * Extents are taken lowest first, so that part stays short.
 *
 * Whoever gives out credit first pledges the most that it could take. Pledged memory is committed
 * and not taken, so an allocation that credit covers cannot fail, even once the kernel refuses.
 */
#ifndef SLUICE_PROTO_BASE_EXTENTS_H
#define SLUICE_PROTO_BASE_EXTENTS_H

#include <sys/uio.h>

#include "proto/base/base.h"

#define EXTENT_BYTES (64 * KIB)

/* Neither a new pledge nor an optional block may have the last of what is unpledged. */
#define EXTENTS_CUSHION_BYTES (2 * MIB)

enum extent_state {
	EXTENT_CLEAN, /* it has no pages */
	EXTENT_STALE, /* it was given back, and may still have */
	EXTENT_TAKEN,
};

struct extent {
	uint8_t state;
	/* The rest is its slab's. */
	uint8_t slab_id;
	uint16_t block_lines; /* a block's size in cache lines, if it has a header */
	uint16_t carved_count;
	uint16_t free_count;
	void *free;
	struct list link;
};

struct extents;

/* Whoever has the memory from the kernel. */
struct extents_owner {
	/* Raise committed_bytes to at least @bytes. False if that is refused. */
	bool (*commit)(struct extents *extents, size_t bytes);
	/* Something was taken or pledged, or could not be. */
	void (*on_use)(struct extents *extents);
};

struct extents {
	uint8_t *base;
	size_t committed_bytes;
	size_t taken_bytes;
	size_t pledged_bytes;
	struct extent *table;
	const struct extents_owner *owner; /* null if all is committed from the start */
	size_t lowest_free;		   /* all below it are taken */
	size_t clean_from;		   /* all from here up are clean */
	size_t kept_count;		   /* those below it keep their pages */
	bool has_stale;			   /* among the others */
	/* Only the owner clears these two. */
	bool pressed; /* an allocation has met a refusal, so nothing more is lent */
	bool starved; /* and it took of what was pledged, so no credit may be given out */
};

/* What is committed, and neither taken nor pledged. */
static inline size_t extents_spare_bytes(const struct extents *extents)
{
	return excess(extents->committed_bytes, extents->taken_bytes + extents->pledged_bytes);
}

static inline struct extent *extents_find(const struct extents *extents, const void *at)
{
	return &extents->table[(size_t)((const uint8_t *)at - extents->base) / EXTENT_BYTES];
}

static inline uint8_t *extent_memory(const struct extents *extents, const struct extent *extent)
{
	return extents->base + (size_t)(extent - extents->table) * EXTENT_BYTES;
}

/* Pledge @bytes, and ask the owner for them if need be. */
bool extents_secure(struct extents *extents, size_t bytes);

/* Pledge @bytes if they are spare now. This never asks for more, and so makes no system call. */
bool extents_pledge(struct extents *extents, size_t bytes);
void extents_unpledge(struct extents *extents, size_t bytes);

/* Take one extent, which a pledge covers. */
struct extent *extents_take(struct extents *extents);

/* Take @count in a row, from what is not pledged; or return null. */
struct extent *extents_try_take(struct extents *extents, size_t count);

void extents_give_back(struct extents *extents, struct extent *first, size_t count);

/*
 * The highest row of stale extents below the one numbered *@below, up to @max_bytes of it. The
 * owner is to drop its pages. It is empty if there is none. A scan starts from SIZE_MAX.
 */
struct iovec extents_clean(struct extents *extents, size_t *below, size_t max_bytes);

#endif

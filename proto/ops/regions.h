/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory that peers may reach. Every touch looks its key up again, so nothing else refers to a
 * region, and a key dies at once whatever is under way.
 */
#ifndef SLUICE_PROTO_OPS_REGIONS_H
#define SLUICE_PROTO_OPS_REGIONS_H

#include "proto/base/table.h"
#include "proto/wire.h"

enum region_right {
	REGION_READ = 1 << 0,
	REGION_WRITE = 1 << 1,
};

/* Accesses that were served, by the rights that they needed, less one. */
struct access_counts {
	uint64_t of[REGION_READ | REGION_WRITE];
};

struct region {
	struct table_node node; /* by its key, which stays there until the slot is used again */
	uint64_t serial;	/* from 1; tells it from others that have had its key */
	uint8_t *base;
	uint64_t len_bytes;
	uint64_t peer;	 /* the handle of the one stream that may reach it, or zero for all */
	uint32_t rights; /* none in a free slot */
	union {
		void *context;
		struct region *next_free;
	};
	struct access_counts served;
};

struct regions {
	struct region *slots;
	struct region *free;
	struct table table;
	uint32_t used_count; /* slots that have ever been used */
	uint32_t slot_count;
	uint64_t added_count;
	uint64_t refusals;
	struct access_counts served;
};

/* @seed is secret, since peers choose the keys that are looked up. */
void regions_init(struct regions *regions, struct arena *arena, uint32_t slot_count, uint64_t seed);

/* Add a copy of @region. -EEXIST if @key is taken, and -ENOBUFS if there is no room. */
int regions_add(struct regions *regions, struct region region, uint64_t key);

/* False if there is no such key. */
bool regions_remove(struct regions *regions, uint64_t key);

/* Null if there is no such key. */
struct region *regions_find(const struct regions *regions, uint64_t key);

/* Whether @key names a region, or was the last to have a slot that is now free. */
bool regions_remember(const struct regions *regions, uint64_t key);

/* The region of @op_hdr, if it gives @peer all @rights to all of @len_bytes from its offset. */
struct region *regions_reach(const struct regions *regions, uint64_t peer,
			     const struct op_hdr *op_hdr, uint64_t len_bytes, uint32_t rights);

/* Count an access that needed @rights, to the region that had @key and @serial. */
void regions_count(struct regions *regions, uint64_t key, uint64_t serial, uint32_t rights);

#endif

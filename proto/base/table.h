/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An intrusive hash table in which nodes with one key queue up, oldest first. It grows by one
 * bucket at a time (linear hashing), so no call has more than a chain's worth of work.
 */
#ifndef SLUICE_PROTO_BASE_TABLE_H
#define SLUICE_PROTO_BASE_TABLE_H

#include "proto/base/slab.h"

struct table_key {
	uint64_t word;
	uint64_t owner;
};

struct table_node {
	struct list alike; /* a ring of all with this key */
	struct table_key key;
	/* Only the oldest of them is in a bucket's chain. The others have no `previous`. */
	struct table_node *next;
	struct table_node **previous;
};

struct table {
	struct table_node **buckets;
	uint64_t seed; /* secret, where peers choose the keys */
	uint32_t mask;
	uint32_t split; /* the buckets below this go by one more bit */
	uint32_t key_count;
};

/* A table for up to @key_count different keys. */
void table_init(struct table *table, struct arena *arena, size_t key_count, uint64_t seed);

void table_add(struct table *table, struct table_node *node, struct table_key key);
void table_remove(struct table *table, struct table_node *node);

/* The oldest node with @key, or null. */
struct table_node *table_first(const struct table *table, struct table_key key);

/* The next one with the same key, or null. */
static inline struct table_node *table_next(const struct table_node *node)
{
	struct table_node *next = container_of(node->alike.next, struct table_node, alike);

	return next->previous == NULL ? next : NULL;
}

#endif

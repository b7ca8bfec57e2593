/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/base/table.h"

#define FIRST_BUCKETS 64

void table_init(struct table *table, struct arena *arena, size_t key_count, uint64_t seed)
{
	*table = (struct table){
		.buckets = arena_take(arena, (FIRST_BUCKETS + key_count) * sizeof(void *)),
		.seed = seed,
		.mask = FIRST_BUCKETS - 1,
	};
}

static inline uint64_t folded_product(uint64_t a, uint64_t b)
{
	const __uint128_t product = (__uint128_t)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline struct table_node **table_bucket(const struct table *table, struct table_key key)
{
	const uint64_t mixed = folded_product(key.word ^ table->seed, UINT64_C(0x9e3779b97f4a7c15));
	const uint64_t hash = folded_product(mixed ^ key.owner, UINT64_C(0xd1b54a32d192ed03));
	const uint64_t index = hash & table->mask;

	return &table->buckets[index < table->split ? hash & (2 * table->mask + 1) : index];
}

static inline struct table_node *chain_find(struct table_node *node, struct table_key key)
{
	while (node != NULL && (node->key.word != key.word || node->key.owner != key.owner))
		node = node->next;
	return node;
}

static inline void chain_link(struct table_node **at, struct table_node *node)
{
	node->next = *at;
	node->previous = at;
	if (node->next != NULL)
		node->next->previous = &node->next;
	*at = node;
}

OUT_OF_LINE static void table_grow(struct table *table)
{
	struct table_node *node = table->buckets[table->split];

	table->buckets[table->split] = NULL;
	if (table->split++ == table->mask) {
		table->mask = 2 * table->mask + 1;
		table->split = 0;
	}
	while (node != NULL) {
		struct table_node *next = node->next;

		chain_link(table_bucket(table, node->key), node);
		node = next;
	}
}

void table_add(struct table *table, struct table_node *node, struct table_key key)
{
	struct table_node **bucket = table_bucket(table, key);
	struct table_node *first = chain_find(*bucket, key);

	node->key = key;
	if (first != NULL) {
		node->previous = NULL;
		list_insert_before(&first->alike, &node->alike);
		return;
	}
	list_init(&node->alike);
	chain_link(bucket, node);
	if (unlikely(++table->key_count > table->mask + 1 + table->split))
		table_grow(table);
}

void table_remove(struct table *table, struct table_node *node)
{
	if (node->previous != NULL) {
		*node->previous = node->next;
		if (node->next != NULL)
			node->next->previous = node->previous;
		if (list_empty(&node->alike)) {
			table->key_count--;
			return;
		}
		chain_link(node->previous,
			   container_of(node->alike.next, struct table_node, alike));
	}
	list_leave(&node->alike);
}

struct table_node *table_first(const struct table *table, struct table_key key)
{
	return chain_find(*table_bucket(table, key), key);
}

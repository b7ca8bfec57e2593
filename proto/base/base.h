/* SPDX-License-Identifier: BSD-3-Clause */
/* Arithmetic, byte access, lists and compiler hints, which every layer of the engine uses. */
#ifndef SLUICE_PROTO_BASE_BASE_H
#define SLUICE_PROTO_BASE_BASE_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define likely(x)   __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define COLD	    __attribute__((cold))
#define OUT_OF_LINE __attribute__((noinline))
#define FLATTEN	    __attribute__((flatten)) /* inline all that it calls, but what is OUT_OF_LINE */

#define container_of(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define US_NS ((uint64_t)1000)
#define MS_NS (1000 * US_NS)
#define S_NS  (1000 * MS_NS)
#define NEVER UINT64_MAX

#define CACHE_LINE_BYTES ((size_t)64)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint32_t min_u32(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static inline uint32_t max_u32(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

/* How far @a exceeds @b, or zero. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* @at_ns + @wait_ns, where either may be NEVER. */
static inline uint64_t time_after(uint64_t at_ns, uint64_t wait_ns)
{
	return wait_ns > NEVER - at_ns ? NEVER : at_ns + wait_ns;
}

static inline size_t align_up(size_t n, size_t power_of_two)
{
	return (n + power_of_two - 1) & ~(power_of_two - 1);
}

/* The one comparison for counters that wrap. */
static inline bool seq_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire is little-endian");

#define DEFINE_ACCESS(bits)                                                                        \
	static inline uint##bits##_t load##bits(const uint8_t *at)                                 \
	{                                                                                          \
		uint##bits##_t value;                                                              \
		memcpy(&value, at, sizeof(value));                                                 \
		__asm__("" : "+r"(value));                                                         \
		return value;                                                                      \
	}                                                                                          \
	static inline uint8_t *store##bits(uint8_t *at, uint##bits##_t value)                      \
	{                                                                                          \
		memcpy(at, &value, sizeof(value));                                                 \
		return at + sizeof(value);                                                         \
	}

/*
 * load16(), store16() and so on, at any alignment. A store returns the byte after it. A load hides
 * where its value came from, or the compiler might fetch it again from memory that a peer can
 * write.
 */
DEFINE_ACCESS(8)
DEFINE_ACCESS(16)
DEFINE_ACCESS(32)
DEFINE_ACCESS(64)

__attribute__((always_inline)) static inline void prefetch_lines(const void *first, size_t count)
{
#pragma GCC unroll 32
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch((const uint8_t *)first + i * CACHE_LINE_BYTES);
}

#define SHORT_COPY_BYTES 64

/* memcpy() without the call up to SHORT_COPY_BYTES. @from may be null if @len is zero. */
__attribute__((always_inline)) static inline void copy_bytes(uint8_t *to, const void *from,
							     size_t len)
{
	const uint8_t *bytes = from;

	if (len >= 16 && len <= 32) {
		memcpy(to, bytes, 16);
		memcpy(to + len - 16, bytes + len - 16, 16);
	} else if (len > 32 && len <= SHORT_COPY_BYTES) {
		memcpy(to, bytes, 32);
		memcpy(to + len - 32, bytes + len - 32, 32);
	} else if (len > SHORT_COPY_BYTES) {
		memcpy(to, bytes, len);
	} else if (len >= 8) {
		memcpy(to, bytes, 8);
		memcpy(to + len - 8, bytes + len - 8, 8);
	} else if (len >= 4) {
		memcpy(to, bytes, 4);
		memcpy(to + len - 4, bytes + len - 4, 4);
	} else if (len > 0) {
		to[0] = bytes[0];
		to[len / 2] = bytes[len / 2];
		to[len - 1] = bytes[len - 1];
	}
}

/*
 * The head of an intrusive circular list, or a node. Unlike a TAILQ entry, a node knows whether it
 * is on a list. A zeroed node is on none.
 */
struct list {
	struct list *next;
	struct list *prev;
};

#define list_first(head, type, member) container_of((head)->next, type, member)

/* What has @node at @offset, or null if that is the @head. */
static inline void *list_item(const struct list *head, struct list *node, size_t offset)
{
	return node != head ? (char *)node - offset : NULL;
}

/* For each @item on the list @head. The body may take it off only if it then leaves the loop. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIST_EACH(item, head, type, member)                                                        \
	for (type *item = list_item(head, (head)->next, offsetof(type, member)); item != NULL;     \
	     item = list_item(head, item->member.next, offsetof(type, member)))
// NOLINTEND(bugprone-macro-parentheses)

static inline void list_init(struct list *head)
{
	head->next = head;
	head->prev = head;
}

static inline bool list_empty(const struct list *head)
{
	return head->next == head;
}

static inline bool list_linked(const struct list *node)
{
	return node->next != NULL;
}

static inline void list_insert_before(struct list *at, struct list *node)
{
	node->next = at;
	node->prev = at->prev;
	at->prev->next = node;
	at->prev = node;
}

/* Append @node, unless it is on a list already. */
static inline void list_join(struct list *head, struct list *node)
{
	if (!list_linked(node))
		list_insert_before(head, node);
}

/* Take @node off its list, if it is on one. */
static inline void list_leave(struct list *node)
{
	if (!list_linked(node))
		return;
	node->prev->next = node->next;
	node->next->prev = node->prev;
	node->next = NULL;
}

static inline void list_move_last(struct list *head, struct list *node)
{
	list_leave(node);
	list_insert_before(head, node);
}

#endif

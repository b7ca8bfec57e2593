/* SPDX-License-Identifier: BSD-3-Clause */
/* Intrusive circular lists. Unlike a TAILQ entry, a node knows whether it is on a list. */
#ifndef SLUICE_PROTO_BASE_LIST_H
#define SLUICE_PROTO_BASE_LIST_H

#include "proto/base/base.h"

/* A head, or a node. A zeroed node is on no list. */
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

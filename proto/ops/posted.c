/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/ops/posted.h"

/* A handle has no bits here, so a class's number can share its word in a key. */
#define CLASS_SHIFT 24

/* One message may have to hash all of the line. */
#define MAX_IN_LINE 512

static_assert(WIRE_INDEX_BITS <= CLASS_SHIFT, "clear of the peer's index");

void posted_queue_init(struct posted_queue *queue, struct arena *arena, uint32_t max_count,
		       uint64_t seed)
{
	*queue = (struct posted_queue){ .max_count = max_count };
	slab_init(&queue->slab, arena, sizeof(struct posted_recv),
		  slab_span(sizeof(struct posted_recv), max_count,
			    max_count * MESSAGE_MAX_IOV_BYTES, MESSAGE_MAX_IOV_BYTES));
	table_init(&queue->table, arena, max_count, seed);
	list_init(&queue->line);
	list_init(&queue->overflow);
	list_init(&queue->any_peer);
}

struct posted_recv *posted_recv_make(struct posted_queue *queue, const struct iovec *iov,
				     size_t iov_count, uint64_t room_bytes, void *context)
{
	const size_t iov_bytes = iov_count * sizeof(*iov);
	struct posted_recv *posted = slab_try_alloc(&queue->slab, iov_bytes);

	if (unlikely(posted == NULL))
		return NULL;
	copy_bytes((uint8_t *)posted->iov, iov, iov_bytes);
	posted->recv.event.stream = NULL;
	posted->recv.event.kind = EVENT_RECEIVED;
	posted->recv.sink = (struct sink){ posted->iov, room_bytes };
	posted->context = context;
	posted->iov_bytes = (uint16_t)iov_bytes;
	return posted;
}

void posted_recv_free(struct posted_queue *queue, struct posted_recv *posted)
{
	slab_free(&queue->slab, posted, posted->iov_bytes);
}

static inline struct table_key class_key(const struct posted_queue *queue, uint32_t index,
					 uint64_t peer, uint64_t tag)
{
	const struct mask_class *mask_class = &queue->classes[index];

	return (struct table_key){ tag & ~mask_class->ignore,
				   (mask_class->any_peer ? MATCH_ANY_PEER : peer) ^
					   index << CLASS_SHIFT };
}

/* The class of @key, which is made if there is room; or else MASK_CLASSES. */
static inline uint32_t posted_queue_class(struct posted_queue *queue, const struct match_key *key)
{
	const bool any_peer = key->peer == MATCH_ANY_PEER;
	uint32_t vacant = queue->class_count;

	for (uint32_t i = queue->class_count; i-- > 0;) {
		const struct mask_class *mask_class = &queue->classes[i];

		if (mask_class->ignore == key->ignore && mask_class->any_peer == any_peer)
			return i;
		if (mask_class->count == 0)
			vacant = i;
	}
	if (vacant < MASK_CLASSES) {
		queue->classes[vacant] =
			(struct mask_class){ .ignore = key->ignore, .any_peer = any_peer };
		queue->class_count = max_u32(queue->class_count, vacant + 1);
	}
	return vacant;
}

static struct posted_recv *line_first(const struct posted_queue *queue)
{
	return list_first(&queue->line, struct posted_recv, node.alike);
}

OUT_OF_LINE FLATTEN static void posted_queue_hash_first(struct posted_queue *queue)
{
	struct posted_recv *posted = line_first(queue);
	const struct match_key *key = &posted->key;
	const uint32_t mask_class = posted_queue_class(queue, key);

	list_leave(&posted->node.alike);
	queue->line_count--;
	queue->hashed_count++;
	posted->mask_class = (uint8_t)mask_class;
	if (unlikely(mask_class == MASK_CLASSES)) {
		list_insert_before(&queue->overflow, &posted->node.alike);
		return;
	}
	queue->classes[mask_class].count++;
	table_add(&queue->table, &posted->node, class_key(queue, mask_class, key->peer, key->tag));
}

void posted_queue_add(struct posted_queue *queue, struct posted_recv *posted, struct list *list)
{
	posted->order = queue->next_order++;
	posted->mask_class = IN_LINE;
	list_insert_before(list, &posted->recv.link);
	list_insert_before(&queue->line, &posted->node.alike);
	if (unlikely(++queue->line_count > MAX_IN_LINE))
		posted_queue_hash_first(queue);
}

void posted_queue_remove(struct posted_queue *queue, struct posted_recv *posted)
{
	list_leave(&posted->recv.link);
	if (likely(posted->mask_class == IN_LINE)) {
		queue->line_count--;
		list_leave(&posted->node.alike);
		return;
	}
	queue->hashed_count--;
	if (unlikely(posted->mask_class == MASK_CLASSES)) {
		list_leave(&posted->node.alike);
		return;
	}
	queue->classes[posted->mask_class].count--;
	table_remove(&queue->table, &posted->node);
}

OUT_OF_LINE FLATTEN static struct posted_recv *posted_queue_find_hashed(struct posted_queue *queue,
									uint64_t peer, uint64_t tag)
{
	struct posted_recv *oldest = NULL;

	for (uint32_t i = 0; i < queue->class_count; i++) {
		if (queue->classes[i].count == 0)
			continue;

		struct table_node *node =
			table_first(&queue->table, class_key(queue, i, peer, tag));

		queue->steps++;
		if (node != NULL &&
		    (oldest == NULL ||
		     container_of(node, struct posted_recv, node)->order < oldest->order))
			oldest = container_of(node, struct posted_recv, node);
	}
	LIST_EACH(other, &queue->overflow, struct posted_recv, node.alike) {
		queue->steps++;
		if (oldest != NULL && oldest->order < other->order)
			break;
		if (match_key_matches(&other->key, peer, tag))
			return other;
	}
	return oldest;
}

struct posted_recv *posted_queue_find(struct posted_queue *queue, uint64_t peer, uint64_t tag)
{
	struct posted_recv *hashed =
		queue->hashed_count > 0 ? posted_queue_find_hashed(queue, peer, tag) : NULL;

	if (hashed != NULL)
		return hashed;
	for (; queue->line_count > 0; posted_queue_hash_first(queue)) {
		if (likely(match_key_matches(&line_first(queue)->key, peer, tag))) {
			queue->steps++;
			return line_first(queue);
		}
	}
	return NULL;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/posted.h"

/* A handle has no bits here, so a shape's number can share its word in a key. */
#define CLASS_SHIFT 24

static_assert(WIRE_INDEX_BITS <= CLASS_SHIFT, "clear of the peer's index");

static size_t posted_queue_slab_span(uint32_t max_count)
{
	return slab_span(POSTED_RECV_HEADER_BYTES, max_count, max_count * MESSAGE_MAX_IOV_BYTES,
			 MESSAGE_MAX_IOV_BYTES);
}

size_t posted_queue_span(uint32_t max_count)
{
	return posted_queue_slab_span(max_count) + table_span(max_count);
}

void posted_queue_init(struct posted_queue *posted_queue, uint32_t max_count, uint64_t seed,
		       uint8_t *memory)
{
	*posted_queue = (struct posted_queue){ .max_count = max_count };
	memory = slab_init(&posted_queue->slab, memory, posted_queue_slab_span(max_count),
			   POSTED_RECV_HEADER_BYTES);
	table_init(&posted_queue->table, memory, seed);
	list_init(&posted_queue->overflow);
	list_init(&posted_queue->any_peer);
}

struct posted_recv *posted_recv_make(struct posted_queue *posted_queue, const struct iovec *iov,
				     size_t iov_count, uint64_t room_bytes, void *context)
{
	const size_t iov_bytes = iov_count * sizeof(*iov);
	struct posted_recv *posted_recv = slab_alloc(&posted_queue->slab, iov_bytes);
	uint8_t *copy = (uint8_t *)posted_recv + POSTED_RECV_HEADER_BYTES;

	copy_bytes(copy, iov, iov_bytes);
	posted_recv->pull.notice.conn = NULL;
	posted_recv->pull.notice.kind = EVENT_RECEIVED;
	posted_recv->pull.sink = (struct sink){ (const struct iovec *)(void *)copy, room_bytes };
	posted_recv->context = context;
	posted_recv->iov_bytes = (uint16_t)iov_bytes;
	return posted_recv;
}

void posted_recv_free(struct posted_queue *posted_queue, struct posted_recv *posted_recv)
{
	slab_free(&posted_queue->slab, posted_recv, posted_recv->iov_bytes);
}

static inline struct table_key class_key(const struct posted_queue *posted_queue, uint32_t index,
					 sluice_peer_t peer, uint64_t tag)
{
	const struct mask_class *mask_class = &posted_queue->classes[index];

	return (struct table_key){ tag & ~mask_class->ignore,
				   (mask_class->any_peer ? SLUICE_ANY_PEER : peer) ^
					   index << CLASS_SHIFT };
}

/* The shape of @key, which is made if there is room; or else MASK_CLASSES. */
static inline uint32_t posted_queue_class(struct posted_queue *posted_queue,
					  const struct match_key *key)
{
	const bool any_peer = key->peer == SLUICE_ANY_PEER;
	uint32_t vacant = posted_queue->class_count;

	for (uint32_t i = posted_queue->class_count; i-- > 0;) {
		const struct mask_class *mask_class = &posted_queue->classes[i];

		if (mask_class->ignore == key->ignore && mask_class->any_peer == any_peer)
			return i;
		if (mask_class->count == 0)
			vacant = i;
	}
	if (vacant < MASK_CLASSES) {
		posted_queue->classes[vacant] =
			(struct mask_class){ .ignore = key->ignore, .any_peer = any_peer };
		posted_queue->class_count = max_u32(posted_queue->class_count, vacant + 1);
	}
	return vacant;
}

void posted_queue_add(struct posted_queue *posted_queue, struct posted_recv *posted_recv,
		      struct list *list)
{
	const struct match_key *key = &posted_recv->key;
	const uint32_t mask_class = posted_queue_class(posted_queue, key);

	posted_recv->order = posted_queue->next_order++;
	posted_recv->mask_class = (uint8_t)mask_class;
	list_insert_before(list, &posted_recv->pull.link);
	if (unlikely(mask_class == MASK_CLASSES)) {
		list_insert_before(&posted_queue->overflow, &posted_recv->node.alike);
		return;
	}
	posted_queue->classes[mask_class].count++;
	table_add(&posted_queue->table, &posted_recv->node,
		  class_key(posted_queue, mask_class, key->peer, key->tag));
}

void posted_queue_remove(struct posted_queue *posted_queue, struct posted_recv *posted_recv)
{
	list_leave(&posted_recv->pull.link);
	if (unlikely(posted_recv->mask_class == MASK_CLASSES)) {
		list_leave(&posted_recv->node.alike);
		return;
	}
	posted_queue->classes[posted_recv->mask_class].count--;
	table_remove(&posted_queue->table, &posted_recv->node);
}

struct posted_recv *posted_queue_find(struct posted_queue *posted_queue, sluice_peer_t peer,
				      uint64_t tag)
{
	struct posted_recv *oldest = NULL;

	for (uint32_t i = 0; i < posted_queue->class_count; i++) {
		if (posted_queue->classes[i].count == 0)
			continue;

		struct table_node *node =
			table_first(&posted_queue->table, class_key(posted_queue, i, peer, tag));

		posted_queue->steps++;
		if (node != NULL &&
		    (oldest == NULL ||
		     container_of(node, struct posted_recv, node)->order < oldest->order))
			oldest = container_of(node, struct posted_recv, node);
	}
	LIST_EACH(other, &posted_queue->overflow, struct posted_recv, node.alike) {
		posted_queue->steps++;
		if (oldest != NULL && oldest->order < other->order)
			break;
		if (match_key_matches(&other->key, peer, tag))
			return other;
	}
	return oldest;
}

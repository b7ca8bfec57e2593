/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/postings.h"

/* A handle has no bits here, so a shape's number can share its word in a key. */
#define SHAPE_SHIFT 24

static_assert(WIRE_INDEX_BITS <= SHAPE_SHIFT, "clear of the peer's index");

static size_t postings_slab_span(uint32_t max_count)
{
	return slab_span(POSTING_HEADER_BYTES, max_count, max_count * MESSAGE_MAX_IOV_BYTES,
			 MESSAGE_MAX_IOV_BYTES);
}

size_t postings_span(uint32_t max_count)
{
	return postings_slab_span(max_count) + table_span(max_count);
}

void postings_init(struct postings *postings, uint32_t max_count, uint64_t seed, uint8_t *memory)
{
	*postings = (struct postings){ .max_count = max_count };
	memory = slab_init(&postings->slab, memory, postings_slab_span(max_count),
			   POSTING_HEADER_BYTES);
	table_init(&postings->table, memory, seed);
	list_init(&postings->strays);
	list_init(&postings->any_peer);
}

struct posting *posting_make(struct postings *postings, const struct iovec *iov, size_t iov_count,
			     uint64_t room_bytes, void *context)
{
	const size_t iov_bytes = iov_count * sizeof(*iov);
	struct posting *posting = slab_alloc(&postings->slab, iov_bytes);
	uint8_t *copy = (uint8_t *)posting + POSTING_HEADER_BYTES;

	copy_bytes(copy, iov, iov_bytes);
	posting->pull.notice.conn = NULL;
	posting->pull.notice.kind = NOTICE_RECEIVED;
	posting->pull.sink = (struct sink){ (const struct iovec *)(void *)copy, room_bytes };
	posting->context = context;
	posting->iov_bytes = (uint16_t)iov_bytes;
	return posting;
}

void posting_free(struct postings *postings, struct posting *posting)
{
	slab_free(&postings->slab, posting, posting->iov_bytes);
}

static inline struct table_key shape_key(const struct postings *postings, uint32_t index,
					 sluice_peer_t peer, uint64_t tag)
{
	const struct shape *shape = &postings->shapes[index];

	return (struct table_key){ tag & ~shape->ignore,
				   (shape->any_peer ? SLUICE_ANY_PEER : peer) ^
					   index << SHAPE_SHIFT };
}

/* The shape of @wish, which is made if there is room; or else POSTING_SHAPES. */
static inline uint32_t postings_shape(struct postings *postings, const struct wish *wish)
{
	const bool any_peer = wish->peer == SLUICE_ANY_PEER;
	uint32_t vacant = postings->shape_count;

	for (uint32_t i = postings->shape_count; i-- > 0;) {
		const struct shape *shape = &postings->shapes[i];

		if (shape->ignore == wish->ignore && shape->any_peer == any_peer)
			return i;
		if (shape->count == 0)
			vacant = i;
	}
	if (vacant < POSTING_SHAPES) {
		postings->shapes[vacant] =
			(struct shape){ .ignore = wish->ignore, .any_peer = any_peer };
		postings->shape_count = max_u32(postings->shape_count, vacant + 1);
	}
	return vacant;
}

void postings_add(struct postings *postings, struct posting *posting, struct list *list)
{
	const struct wish *wish = &posting->wish;
	const uint32_t shape = postings_shape(postings, wish);

	posting->order = postings->next_order++;
	posting->shape = (uint8_t)shape;
	list_insert_before(list, &posting->pull.link);
	if (unlikely(shape == POSTING_SHAPES)) {
		list_insert_before(&postings->strays, &posting->node.alike);
		return;
	}
	postings->shapes[shape].count++;
	table_add(&postings->table, &posting->node,
		  shape_key(postings, shape, wish->peer, wish->tag));
}

void postings_remove(struct postings *postings, struct posting *posting)
{
	list_leave(&posting->pull.link);
	if (unlikely(posting->shape == POSTING_SHAPES)) {
		list_leave(&posting->node.alike);
		return;
	}
	postings->shapes[posting->shape].count--;
	table_remove(&postings->table, &posting->node);
}

struct posting *postings_find(struct postings *postings, sluice_peer_t peer, uint64_t tag)
{
	struct posting *oldest = NULL;

	for (uint32_t i = 0; i < postings->shape_count; i++) {
		if (postings->shapes[i].count == 0)
			continue;

		struct table_node *node =
			table_first(&postings->table, shape_key(postings, i, peer, tag));

		postings->steps++;
		if (node != NULL &&
		    (oldest == NULL ||
		     container_of(node, struct posting, node)->order < oldest->order))
			oldest = container_of(node, struct posting, node);
	}
	LIST_EACH(stray, &postings->strays, struct posting, node.alike) {
		postings->steps++;
		if (oldest != NULL && oldest->order < stray->order)
			break;
		if (wish_matches(&stray->wish, peer, tag))
			return stray;
	}
	return oldest;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/ops/unexpected.h"

static void unexp_msg_repay(struct unexp_charge *charge)
{
	struct stream *stream = container_of(charge, struct unexp_msg, charge)->stream;

	stream_account(stream)->overdrawn_count--;
	rx_credit_free(&stream->rx, charge->price);
	task_unref(stream->task);
}

void unexp_queue_init(struct unexp_queue *queue, struct streams *streams, struct arena *arena,
		      uint64_t seed)
{
	const struct stream_config *config = &streams->config;
	const struct stream_bounds most = stream_bounds(config);
	const size_t most_count = shares_most(config->max_unmatched) + most.in_sends;
	/*
	 * Once the eager space is spent, every packet says so, and so all new credit comes with
	 * that news. Only the credit that was already out can bring more data, so add room for
	 * that, and for the rest of a message in segments that each peer has begun.
	 */
	const size_t late_bytes =
		most.in_bytes +
		(size_t)config->stream_count * excess(config->eager_bytes, WIRE_EAGER_BYTES);
	const size_t budget_bytes = config->unmatched_bytes + late_bytes;

	*queue = (struct unexp_queue){ .streams = streams };
	list_init(&queue->messages);
	shares_set_size(&streams->shares, SHARED_EAGER, config->unmatched_bytes, 0);
	unexp_budget_init(&queue->budget, &streams->shares, SHARED_UNMATCHED, config->max_unmatched,
			  budget_bytes, unexp_msg_repay);
	/* Beside a hog the others are told later, and their credit is out then. */
	shares_set_size(&streams->shares, SHARED_UNMATCHED + 1, budget_bytes,
			config->unmatched_bytes / PEER_SHARES + late_bytes);
	slab_init(&queue->slab, arena, sizeof(struct unexp_msg),
		  slab_span(sizeof(struct unexp_msg), most_count,
			    shares_most(config->unmatched_bytes) + 2 * late_bytes + most.in_bytes,
			    WIRE_EAGER_BYTES));
	table_init(&queue->table, arena, 2 * most_count, seed);
}

static void unexp_queue_signal(struct unexp_queue *queue)
{
	struct streams *streams = queue->streams;
	const struct share *eager = &streams->shares.of[SHARED_EAGER];

	streams->signals = (eager->used >= eager->size ? SIGNAL_NO_EAGER : 0) |
			   (unexp_budget_overflowing(&queue->budget) ? SIGNAL_UNMATCHED_FULL : 0);
}

static void unexp_msg_index(struct unexp_queue *queue, struct unexp_msg *msg)
{
	const uint64_t word = msg->tag & ~queue->ignore;

	table_add(&queue->table, &msg->by_peer, (struct table_key){ word, msg->peer });
	table_add(&queue->table, &msg->by_tag, (struct table_key){ word, MATCH_ANY_PEER });
}

static void unexp_msg_unindex(struct unexp_queue *queue, struct unexp_msg *msg)
{
	table_remove(&queue->table, &msg->by_peer);
	table_remove(&queue->table, &msg->by_tag);
}

/* A block with a copy of the data of @hdr, if it has any here. */
static inline struct unexp_msg *unexp_block_make(struct unexp_queue *queue, struct stream *stream,
						 const struct msg_hdr *hdr, struct credit price)
{
	const uint32_t bytes = hdr->data == NULL ? 0 : (uint32_t)hdr->len_bytes;
	struct unexp_msg *block = slab_alloc(&queue->slab, bytes);

	block->charge = (struct unexp_charge){ .price = price,
					       .bytes = bytes,
					       .account = stream_account_index(stream) };
	block->stream = stream;
	block->more = NULL;
	if (hdr->data != NULL)
		copy_bytes(block->data, hdr->data, bytes);
	return block;
}

static inline enum intake unexp_block_charge(struct unexp_queue *queue, struct unexp_msg *block)
{
	shares_take(&queue->streams->shares, SHARED_EAGER, block->charge.account,
		    block->charge.bytes);

	const bool fits = unexp_budget_charge(&queue->budget, &block->charge);

	if (!fits) {
		stream_account(block->stream)->overdrawn_count++;
		task_ref(block->stream->task);
	}
	unexp_queue_signal(queue);
	return fits ? INTAKE_DONE : INTAKE_KEEPS_PRICE;
}

static inline struct unexp_msg *unexp_msg_make(struct unexp_queue *queue, struct stream *stream,
					       const struct msg_hdr *hdr, struct credit price)
{
	struct unexp_msg *msg = unexp_block_make(queue, stream, hdr, price);

	msg->rts_link.next = NULL;
	msg->peer = stream->handle;
	msg->tag = hdr->op_hdr.tag;
	msg->imm = hdr->imm;
	msg->len_bytes = hdr->len_bytes;
	msg->seq = hdr->seq;
	msg->serial = 0;
	msg->announced = hdr->data == NULL;
	list_insert_before(&queue->messages, &msg->link);
	unexp_msg_index(queue, msg);
	return msg;
}

static void unexp_msg_await_data(struct unexp_msg *msg)
{
	list_join(&stream_ext(msg->stream)->unexp_rts, &msg->rts_link);
	msg->whole_before = msg->stream->ext->whole_count;
}

OUT_OF_LINE enum intake unexp_queue_add(struct unexp_queue *queue, struct stream *stream,
					const struct msg_hdr *hdr, struct credit price)
{
	struct unexp_msg *msg = unexp_msg_make(queue, stream, hdr, price);

	if (msg->announced)
		unexp_msg_await_data(msg);
	else if (stream->ext != NULL)
		stream->ext->whole_count++;
	return unexp_block_charge(queue, msg);
}

enum intake unexp_queue_begin(struct unexp_queue *queue, struct stream *stream,
			      const struct msg_hdr *hdr, struct credit price)
{
	struct assembly *assembly = &stream->ext->assembly;
	struct unexp_msg *msg = unexp_msg_make(queue, stream, hdr, price);

	msg->len_bytes += assembly->left_bytes;
	msg->last = msg;
	assembly->waiting = msg;
	unexp_msg_await_data(msg);
	return unexp_block_charge(queue, msg);
}

enum intake unexp_queue_extend(struct unexp_queue *queue, struct stream *stream,
			       const struct msg_hdr *hdr, struct credit price)
{
	struct assembly *assembly = &stream->ext->assembly;
	struct unexp_msg *msg = assembly->waiting;
	struct unexp_msg *block = unexp_block_make(queue, stream, hdr, price);

	block->serial = 0;
	msg->last->more = block;
	msg->last = block;
	if (assembly->left_bytes == 0) {
		assembly->waiting = NULL;
		list_leave(&msg->rts_link);
		stream->ext->whole_count++;
	}
	return unexp_block_charge(queue, block);
}

/* Each goes in its turn to the end of its new key's queue, which keeps the order. */
static void unexp_queue_reindex(struct unexp_queue *queue, uint64_t ignore)
{
	queue->ignore = ignore;
	queue->wasted_steps = 0;
	LIST_EACH(msg, &queue->messages, struct unexp_msg, link) {
		unexp_msg_unindex(queue, msg);
		unexp_msg_index(queue, msg);
		queue->steps++;
	}
}

static bool unexp_msg_matches(struct unexp_queue *queue, const struct unexp_msg *msg,
			      const struct match_key *key)
{
	const bool suits = match_key_matches(key, msg->peer, msg->tag);

	queue->steps++;
	queue->wasted_steps += !suits;
	return suits;
}

OUT_OF_LINE static struct unexp_msg *unexp_queue_search(struct unexp_queue *queue,
							const struct match_key *key)
{
	if (key->ignore != queue->ignore && queue->wasted_steps >= queue->slab.blocks)
		unexp_queue_reindex(queue, key->ignore);

	if (key->ignore & ~queue->ignore) {
		LIST_EACH(msg, &queue->messages, struct unexp_msg, link) {
			if (unexp_msg_matches(queue, msg, key))
				return msg;
		}
		return NULL;
	}

	const struct table_key index_key = { key->tag & ~queue->ignore, key->peer };

	for (struct table_node *node = table_first(&queue->table, index_key); node != NULL;
	     node = table_next(node)) {
		struct unexp_msg *msg = key->peer == MATCH_ANY_PEER
						? container_of(node, struct unexp_msg, by_tag)
						: container_of(node, struct unexp_msg, by_peer);

		if (unexp_msg_matches(queue, msg, key))
			return msg;
	}
	return NULL;
}

struct unexp_msg *unexp_queue_find(struct unexp_queue *queue, const struct match_key *key)
{
	if (!list_empty(&queue->messages))
		return unexp_queue_search(queue, key);
	/* With nothing to move, the index follows the latest mask for free. */
	queue->ignore = key->ignore;
	return NULL;
}

static void unexp_msg_withdraw(struct unexp_queue *queue, struct unexp_msg *msg)
{
	list_leave(&msg->link);
	unexp_msg_unindex(queue, msg);
}

uint64_t unexp_queue_claim(struct unexp_queue *queue, struct unexp_msg *msg)
{
	unexp_msg_withdraw(queue, msg);
	msg->serial = streams_next_serial(queue->streams);
	return slab_handle(&queue->slab, msg, msg->serial);
}

struct unexp_msg *unexp_queue_by_claim(struct unexp_queue *queue, uint64_t claim)
{
	struct unexp_msg *msg = slab_find(&queue->slab, (uint32_t)claim);

	return msg != NULL && slab_handle_names(claim, msg->serial) ? msg : NULL;
}

void unexp_queue_remove(struct unexp_queue *queue, struct unexp_msg *msg)
{
	struct shares *shares = &queue->streams->shares;

	if (msg->serial == 0)
		unexp_msg_withdraw(queue, msg);
	msg->serial = 0;
	list_leave(&msg->rts_link);
	for (struct unexp_msg *block = msg, *more; block != NULL; block = more) {
		more = block->more;
		shares_give(shares, SHARED_EAGER, block->charge.account, block->charge.bytes);
		unexp_budget_refund(&queue->budget, &block->charge);
		shares_retire_account(shares, block->charge.account);
		slab_free(&queue->slab, block, block->charge.bytes);
	}
	unexp_queue_signal(queue);
}

void unexp_queue_end(struct unexp_queue *queue, struct stream *stream)
{
	struct list *announcements = &stream->ext->unexp_rts;

	while (!list_empty(announcements)) {
		struct unexp_msg *msg = list_first(announcements, struct unexp_msg, rts_link);

		if (msg->serial != 0 || msg->whole_before != stream->ext->whole_count)
			list_leave(&msg->rts_link);
		else
			unexp_queue_remove(queue, msg);
	}
}

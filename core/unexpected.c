/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/unexpected.h"

#include "proto/conn.h"

/*
 * Once the eager space is spent, every frame says so, and so all new credit comes with that news.
 * Only the credit that was already out can bring more data, and the budget has room for that too.
 */
static size_t budget_bytes(const struct engine_config *config)
{
	return config->unmatched_bytes + engine_most_bytes(config);
}

static size_t most_messages(const struct engine_config *config)
{
	return config->max_unmatched + engine_most_sends(config);
}

static size_t messages_span(const struct engine_config *config)
{
	return slab_span(UNEXP_MSG_HEADER_BYTES, most_messages(config),
			 budget_bytes(config) + engine_most_bytes(config), WIRE_EAGER_BYTES);
}

size_t unexp_queue_span(const struct engine_config *config)
{
	return messages_span(config) + table_span(2 * most_messages(config));
}

void unexp_queue_init(struct unexp_queue *unmatched, struct engine *engine, uint64_t seed,
		      uint8_t *memory)
{
	const struct engine_config *config = &engine->config;

	*unmatched = (struct unexp_queue){ .engine = engine };
	list_init(&unmatched->messages);
	unexp_budget_init(&unmatched->unexp_budget, config->max_unmatched, budget_bytes(config),
			  rx_credit_free);
	memory = slab_init(&unmatched->slab, memory, messages_span(config), UNEXP_MSG_HEADER_BYTES);
	table_init(&unmatched->table, memory, seed);
}

static void unexp_queue_signal(struct unexp_queue *unmatched)
{
	struct engine *engine = unmatched->engine;

	engine->signals =
		(unmatched->bytes >= engine->config.unmatched_bytes ? SIGNAL_NO_EAGER : 0) |
		(unexp_budget_overflowing(&unmatched->unexp_budget) ? SIGNAL_UNMATCHED_FULL : 0);
}

static void unexp_msg_index(struct unexp_queue *unmatched, struct unexp_msg *unexp_msg)
{
	const uint64_t word = unexp_msg->tag & ~unmatched->ignore;

	table_add(&unmatched->table, &unexp_msg->by_peer,
		  (struct table_key){ word, unexp_msg->peer });
	table_add(&unmatched->table, &unexp_msg->by_tag,
		  (struct table_key){ word, SLUICE_ANY_PEER });
}

static void unexp_msg_unindex(struct unexp_queue *unmatched, struct unexp_msg *unexp_msg)
{
	table_remove(&unmatched->table, &unexp_msg->by_peer);
	table_remove(&unmatched->table, &unexp_msg->by_tag);
}

OUT_OF_LINE bool unexp_queue_add(struct unexp_queue *unmatched, struct conn *conn,
				 sluice_peer_t peer, const struct msg_hdr *message,
				 struct credit price)
{
	const bool offered = message->data == NULL;
	const uint32_t bytes = offered ? 0 : (uint32_t)message->len_bytes;
	struct unexp_msg *unexp_msg = slab_alloc(&unmatched->slab, bytes);

	unexp_msg->rts_link.next = NULL;
	unexp_msg->unexp_charge =
		(struct unexp_charge){ .conn = conn, .price = price, .bytes = bytes };
	unexp_msg->peer = peer;
	unexp_msg->tag = message->op_hdr.tag;
	unexp_msg->imm = message->imm;
	unexp_msg->len_bytes = message->len_bytes;
	unexp_msg->seq = message->seq;
	unexp_msg->serial = 0;
	unexp_msg->offered = offered;
	if (offered) {
		list_join(&conn_ext_of(conn)->unexp_rts, &unexp_msg->rts_link);
		unexp_msg->whole_before = conn->conn_ext->whole_count;
	} else {
		copy_bytes(unexp_msg_data(unexp_msg), message->data, bytes);
		if (conn->conn_ext != NULL)
			conn->conn_ext->whole_count++;
	}
	list_insert_before(&unmatched->messages, &unexp_msg->link);
	unexp_msg_index(unmatched, unexp_msg);
	unmatched->bytes += bytes;

	const bool fits = unexp_budget_charge(&unmatched->unexp_budget, &unexp_msg->unexp_charge);

	unexp_queue_signal(unmatched);
	return !fits;
}

/* Each goes in its turn to the end of its new key's queue, which keeps the order. */
static void unexp_queue_reindex(struct unexp_queue *unmatched, uint64_t ignore)
{
	unmatched->ignore = ignore;
	unmatched->wasted_steps = 0;
	LIST_EACH(unexp_msg, &unmatched->messages, struct unexp_msg, link) {
		unexp_msg_unindex(unmatched, unexp_msg);
		unexp_msg_index(unmatched, unexp_msg);
		unmatched->steps++;
	}
}

static bool unexp_msg_matches(struct unexp_queue *unmatched, const struct unexp_msg *unexp_msg,
			      const struct match_key *key)
{
	const bool suits = match_key_matches(key, unexp_msg->peer, unexp_msg->tag);

	unmatched->steps++;
	unmatched->wasted_steps += !suits;
	return suits;
}

OUT_OF_LINE static struct unexp_msg *unexp_queue_search(struct unexp_queue *unmatched,
							const struct match_key *key)
{
	if (key->ignore != unmatched->ignore && unmatched->wasted_steps >= unmatched->slab.blocks)
		unexp_queue_reindex(unmatched, key->ignore);

	if (key->ignore & ~unmatched->ignore) {
		LIST_EACH(unexp_msg, &unmatched->messages, struct unexp_msg, link) {
			if (unexp_msg_matches(unmatched, unexp_msg, key))
				return unexp_msg;
		}
		return NULL;
	}

	const struct table_key index_key = { key->tag & ~unmatched->ignore, key->peer };

	for (struct table_node *node = table_first(&unmatched->table, index_key); node != NULL;
	     node = table_next(node)) {
		struct unexp_msg *unexp_msg =
			key->peer == SLUICE_ANY_PEER
				? container_of(node, struct unexp_msg, by_tag)
				: container_of(node, struct unexp_msg, by_peer);

		if (unexp_msg_matches(unmatched, unexp_msg, key))
			return unexp_msg;
	}
	return NULL;
}

struct unexp_msg *unexp_queue_find(struct unexp_queue *unmatched, const struct match_key *key)
{
	if (!list_empty(&unmatched->messages))
		return unexp_queue_search(unmatched, key);
	/* With nothing to move, the index follows the latest mask for free. */
	unmatched->ignore = key->ignore;
	return NULL;
}

static void unexp_msg_withdraw(struct unexp_queue *unmatched, struct unexp_msg *unexp_msg)
{
	list_leave(&unexp_msg->link);
	unexp_msg_unindex(unmatched, unexp_msg);
}

sluice_message_t unexp_queue_claim(struct unexp_queue *unmatched, struct unexp_msg *unexp_msg)
{
	unexp_msg_withdraw(unmatched, unexp_msg);
	unexp_msg->serial = engine_next_serial(unmatched->engine);
	return slab_handle(&unmatched->slab, unexp_msg, unexp_msg->serial);
}

struct unexp_msg *unexp_queue_by_claim(struct unexp_queue *unmatched, sluice_message_t claim)
{
	struct unexp_msg *unexp_msg = slab_find(&unmatched->slab, (uint32_t)claim);

	return unexp_msg != NULL && slab_handle_names(claim, unexp_msg->serial) ? unexp_msg : NULL;
}

void unexp_queue_remove(struct unexp_queue *unmatched, struct unexp_msg *unexp_msg)
{
	if (unexp_msg->serial == 0)
		unexp_msg_withdraw(unmatched, unexp_msg);
	unexp_msg->serial = 0;
	list_leave(&unexp_msg->rts_link);
	unmatched->bytes -= unexp_msg->unexp_charge.bytes;
	unexp_budget_refund(&unmatched->unexp_budget, &unexp_msg->unexp_charge);
	unexp_queue_signal(unmatched);
	slab_free(&unmatched->slab, unexp_msg, unexp_msg->unexp_charge.bytes);
}

void unexp_queue_end(struct unexp_queue *unmatched, struct conn *conn)
{
	struct list *offers = &conn->conn_ext->unexp_rts;

	while (!list_empty(offers)) {
		struct unexp_msg *unexp_msg = list_first(offers, struct unexp_msg, rts_link);

		if (unexp_msg->serial != 0 ||
		    unexp_msg->whole_before != conn->conn_ext->whole_count)
			list_leave(&unexp_msg->rts_link);
		else
			unexp_queue_remove(unmatched, unexp_msg);
	}
}

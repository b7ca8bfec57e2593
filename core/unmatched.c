/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/unmatched.h"

#include "proto/conn.h"

/*
 * Once the eager space is spent, every frame says so, and so all new credit comes with that news.
 * Only the credit that was already out can bring more data, and the budget has room for that too.
 */
static size_t budget_bytes(const struct commons_config *config)
{
	return config->unmatched_bytes + commons_most_bytes(config);
}

static size_t most_letters(const struct commons_config *config)
{
	return config->max_unmatched + commons_most_sends(config);
}

static size_t letters_span(const struct commons_config *config)
{
	return slab_span(LETTER_HEADER_BYTES, most_letters(config),
			 budget_bytes(config) + commons_most_bytes(config), WIRE_EAGER_BYTES);
}

size_t unmatched_span(const struct commons_config *config)
{
	return letters_span(config) + table_span(2 * most_letters(config));
}

void unmatched_init(struct unmatched *unmatched, struct commons *commons, uint64_t seed,
		    uint8_t *memory)
{
	const struct commons_config *config = &commons->config;

	*unmatched = (struct unmatched){ .commons = commons };
	list_init(&unmatched->letters);
	lodge_init(&unmatched->lodge, config->max_unmatched, budget_bytes(config), window_free);
	memory = slab_init(&unmatched->slab, memory, letters_span(config), LETTER_HEADER_BYTES);
	table_init(&unmatched->table, memory, seed);
}

static void unmatched_signal(struct unmatched *unmatched)
{
	struct commons *commons = unmatched->commons;

	commons->signals =
		(unmatched->bytes >= commons->config.unmatched_bytes ? SIGNAL_NO_EAGER : 0) |
		(lodge_overflowing(&unmatched->lodge) ? SIGNAL_UNMATCHED_FULL : 0);
}

static void letter_index(struct unmatched *unmatched, struct letter *letter)
{
	const uint64_t word = letter->tag & ~unmatched->ignore;

	table_add(&unmatched->table, &letter->by_peer, (struct table_key){ word, letter->peer });
	table_add(&unmatched->table, &letter->by_tag, (struct table_key){ word, SLUICE_ANY_PEER });
}

static void letter_unindex(struct unmatched *unmatched, struct letter *letter)
{
	table_remove(&unmatched->table, &letter->by_peer);
	table_remove(&unmatched->table, &letter->by_tag);
}

OUT_OF_LINE bool unmatched_add(struct unmatched *unmatched, struct conn *conn, sluice_peer_t peer,
			       const struct envelope *message, struct credit price)
{
	const bool offered = message->data == NULL;
	const uint32_t bytes = offered ? 0 : (uint32_t)message->len_bytes;
	struct letter *letter = slab_alloc(&unmatched->slab, bytes);

	letter->offer_link.next = NULL;
	letter->lodger = (struct lodger){ .conn = conn, .price = price, .bytes = bytes };
	letter->peer = peer;
	letter->tag = message->label.tag;
	letter->imm = message->imm;
	letter->len_bytes = message->len_bytes;
	letter->seq = message->seq;
	letter->serial = 0;
	letter->offered = offered;
	if (offered) {
		list_join(&conn_dealings(conn)->unmatched_offers, &letter->offer_link);
		letter->whole_before = conn->dealings->whole_count;
	} else {
		copy_bytes(letter_data(letter), message->data, bytes);
		if (conn->dealings != NULL)
			conn->dealings->whole_count++;
	}
	list_insert_before(&unmatched->letters, &letter->link);
	letter_index(unmatched, letter);
	unmatched->bytes += bytes;

	const bool fits = lodge_enter(&unmatched->lodge, &letter->lodger);

	unmatched_signal(unmatched);
	return !fits;
}

/* Each goes in its turn to the end of its new key's queue, which keeps the order. */
static void unmatched_reindex(struct unmatched *unmatched, uint64_t ignore)
{
	unmatched->ignore = ignore;
	unmatched->wasted_steps = 0;
	LIST_EACH(letter, &unmatched->letters, struct letter, link) {
		letter_unindex(unmatched, letter);
		letter_index(unmatched, letter);
		unmatched->steps++;
	}
}

static bool letter_suits(struct unmatched *unmatched, const struct letter *letter,
			 const struct wish *wish)
{
	const bool suits = wish_matches(wish, letter->peer, letter->tag);

	unmatched->steps++;
	unmatched->wasted_steps += !suits;
	return suits;
}

OUT_OF_LINE static struct letter *unmatched_search(struct unmatched *unmatched,
						   const struct wish *wish)
{
	if (wish->ignore != unmatched->ignore && unmatched->wasted_steps >= unmatched->slab.blocks)
		unmatched_reindex(unmatched, wish->ignore);

	if (wish->ignore & ~unmatched->ignore) {
		LIST_EACH(letter, &unmatched->letters, struct letter, link) {
			if (letter_suits(unmatched, letter, wish))
				return letter;
		}
		return NULL;
	}

	const struct table_key key = { wish->tag & ~unmatched->ignore, wish->peer };

	for (struct table_node *node = table_first(&unmatched->table, key); node != NULL;
	     node = table_next(node)) {
		struct letter *letter = wish->peer == SLUICE_ANY_PEER
						? container_of(node, struct letter, by_tag)
						: container_of(node, struct letter, by_peer);

		if (letter_suits(unmatched, letter, wish))
			return letter;
	}
	return NULL;
}

struct letter *unmatched_find(struct unmatched *unmatched, const struct wish *wish)
{
	if (!list_empty(&unmatched->letters))
		return unmatched_search(unmatched, wish);
	/* With nothing to move, the index follows the latest mask for free. */
	unmatched->ignore = wish->ignore;
	return NULL;
}

static void letter_withdraw(struct unmatched *unmatched, struct letter *letter)
{
	list_leave(&letter->link);
	letter_unindex(unmatched, letter);
}

sluice_message_t unmatched_claim(struct unmatched *unmatched, struct letter *letter)
{
	letter_withdraw(unmatched, letter);
	letter->serial = commons_next_serial(unmatched->commons);
	return slab_handle(&unmatched->slab, letter, letter->serial);
}

struct letter *unmatched_by_claim(struct unmatched *unmatched, sluice_message_t claim)
{
	struct letter *letter = slab_find(&unmatched->slab, (uint32_t)claim);

	return letter != NULL && slab_handle_names(claim, letter->serial) ? letter : NULL;
}

void unmatched_free(struct unmatched *unmatched, struct letter *letter)
{
	if (letter->serial == 0)
		letter_withdraw(unmatched, letter);
	letter->serial = 0;
	list_leave(&letter->offer_link);
	unmatched->bytes -= letter->lodger.bytes;
	lodge_leave(&unmatched->lodge, &letter->lodger);
	unmatched_signal(unmatched);
	slab_free(&unmatched->slab, letter, letter->lodger.bytes);
}

void unmatched_end(struct unmatched *unmatched, struct conn *conn)
{
	struct list *offers = &conn->dealings->unmatched_offers;

	while (!list_empty(offers)) {
		struct letter *letter = list_first(offers, struct letter, offer_link);

		if (letter->serial != 0 || letter->whole_before != conn->dealings->whole_count)
			list_leave(&letter->offer_link);
		else
			unmatched_free(unmatched, letter);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Atomics. Each node has a row of words under a chosen key, which outlives its endpoints. The first
 * is a counter that all add to. Each other is one side's, and so its history has an order.
 */
#include "tests/sim/random/model.h"

#define WORDS_KEY  0x5eed
#define WORD_BYTES sizeof(uint64_t)

void node_register_words(struct node *node)
{
	EXPECT(node,
	       sluice_register_as(node->ep, node->words, sizeof(node->words),
				  SLUICE_REMOTE_READ | SLUICE_REMOTE_WRITE, NULL, WORDS_KEY),
	       0);
}

static bool is_sound(const struct message *message)
{
	return message->op == SLUICE_OP_ATOMIC && message->offset % message->len == 0;
}

static bool is_count(const struct message *message)
{
	return is_sound(message) && message->offset == 0;
}

/* Whether @message changes its side's own word, if it arrives. */
static bool is_own(const struct message *message)
{
	return is_sound(message) && !is_count(message) && !message_is_withdrawn(message) &&
	       !message->never_left;
}

/* The part of @word that @message is aimed at. */
static uint64_t part_of(const struct message *message, uint64_t word)
{
	return message->len == WORD_BYTES ? word
					  : (uint32_t)(word >> 8 * (message->offset % WORD_BYTES));
}

static uint64_t word_after(const struct message *message, uint64_t word)
{
	const struct sluice_atomic *atomic = &message->atomic;
	const uint64_t mask = UINT64_MAX >> 8 * (WORD_BYTES - message->len);
	const uint64_t was = part_of(message, word), operand = atomic->operand;
	const uint64_t outcomes[] = {
		[SLUICE_ATOMIC_ADD] = was + operand,
		[SLUICE_ATOMIC_AND] = was & operand,
		[SLUICE_ATOMIC_OR] = was | operand,
		[SLUICE_ATOMIC_XOR] = was ^ operand,
		[SLUICE_ATOMIC_SWAP] = operand,
		[SLUICE_ATOMIC_COMPARE_SWAP] = was == (atomic->compare & mask) ? operand : was,
		[SLUICE_ATOMIC_LOAD] = was,
	};

	return word ^ ((was ^ outcomes[atomic->op]) & mask) << 8 * (message->offset % WORD_BYTES);
}

/* What its side's word holds when @last has its turn. That may be a draft. */
static uint64_t word_before(const struct message *last)
{
	const struct message *message;
	uint64_t word = 0;

	TAILQ_FOREACH(message, &last->side->sent, next) {
		if (message < last && is_own(message))
			word = word_after(message, word);
	}
	return word;
}

void atomic_aim(struct message *message)
{
	struct model *m = message->side->node->model;
	struct sluice_atomic *atomic = &message->atomic;

	message->op = SLUICE_OP_ATOMIC;
	message->key = WORDS_KEY;
	message->fetches = !one_in(m, 3);
	message->len = WORD_BYTES;
	*atomic = (struct sluice_atomic){ SLUICE_ATOMIC_ADD, WORD_BYTES, 1, 0 };
	if (one_in(m, 3))
		return;
	message->len = atomic->width = PICK(m, 4, 8);
	message->offset =
		message->side->id * WORD_BYTES + message->len * below(m, WORD_BYTES / message->len);
	atomic->op = SLUICE_ATOMIC_ADD + below(m, SLUICE_ATOMIC_LOAD);
	atomic->operand = below(m, UINT64_MAX);
	atomic->compare = part_of(message, word_before(message)) ^
			  (one_in(m, 2) ? UINT64_C(1) << below(m, 64) : 0);
	if (one_in(m, 16))
		message->offset += 1 + below(m, message->len - 1);
}

void side_check_word(const struct side *side)
{
	const uint64_t found = side->other->words[side->id];
	const struct message *message;
	uint64_t word = 0;
	bool is_explained = found == word;

	TAILQ_FOREACH(message, &side->sent, next) {
		if (!is_own(message))
			continue;
		word = word_after(message, word);
		is_explained = found == word || (is_explained && message->arrived_tick == NEVER);
	}
	SIDE_CHECK(side, is_explained, "its word is %" PRIx64 ", which its atomics do not explain",
		   found);
}

/* No two adds find the same count, and one that starts after another has ended finds more. */
static void count_check(const struct message *add)
{
	const struct model *m = add->side->node->model;

	SIDE_CHECK(add->side, add->fetched < add->side->other->words[0],
		   "%" PRIx64 " fetched a count that is yet to come", add->imm);
	for (const struct message *other = m->messages; other < m->messages + m->message_count;
	     other++) {
		if (other == add || !is_count(other) || other->side->other != add->side->other ||
		    !other->fetches || !other->completed || other->failed)
			continue;

		const bool is_behind =
			other->side == add->side || other->arrived_tick < add->accepted_tick;

		SIDE_CHECK(add->side,
			   is_behind ? other->fetched < add->fetched
				     : other->fetched != add->fetched,
			   "%" PRIx64 " fetched %" PRIu64 ", and %" PRIx64 " had fetched %" PRIu64,
			   add->imm, add->fetched, other->imm, other->fetched);
		m->sights[SAW_SHARED_COUNT] += other->side != add->side;
	}
}

void atomic_check_moved(const struct message *message)
{
	SIDE_CHECK(message->side, is_sound(message), "%" PRIx64 " went through, though misaligned",
		   message->imm);
}

void atomic_check_done(struct message *message, const struct sluice_event *event)
{
	const bool has_value = event->status == 0 &&
			       (message->fetches || message->atomic.op == SLUICE_ATOMIC_LOAD);
	struct side *side = message->side;

	message->fetched = event->fetched;
	SIDE_CHECK(side, !message->refused || !is_sound(message),
		   "%" PRIx64 " was refused for no cause", message->imm);
	if (event->status == 0)
		atomic_check_moved(message);
	if (has_value && is_count(message))
		count_check(message);
	else
		SIDE_CHECK(side,
			   event->fetched ==
				   (has_value ? part_of(message, word_before(message)) : 0),
			   "%" PRIx64 " fetched %" PRIx64, message->imm, event->fetched);
	side->node->model->sights[SAW_ATOMIC] += has_value;
}

void atomics_audit(const struct model *m)
{
	uint64_t least[MAX_NODES] = { 0 }, most[MAX_NODES] = { 0 };

	for (const struct message *add = m->messages; add < m->messages + m->message_count; add++) {
		if (!is_count(add) || message_is_withdrawn(add) || add->never_left)
			continue;
		least[add->side->other->host] += add->arrived_tick != NEVER;
		most[add->side->other->host]++;
	}
	for (const struct node *node = m->nodes; node < m->nodes + m->node_count; node++)
		NODE_CHECK(node,
			   node->words[0] >= least[node->host] &&
				   node->words[0] <= most[node->host],
			   "has counted %" PRIu64 ", of %" PRIu64 " to %" PRIu64 " adds",
			   node->words[0], least[node->host], most[node->host]);
	for (unsigned int i = 0; i < m->side_count; i++)
		side_check_word(&m->sides[i]);
}

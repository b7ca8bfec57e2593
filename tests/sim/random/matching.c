/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The promises about matching. A match is reported some time after it is made, so each result is
 * checked alone as it comes, and their order once all are known.
 */
#include "tests/sim/random/model.h"

static bool receive_accepts(const struct receive *receive, const struct message *message)
{
	return ((receive->tag ^ message->tag) & ~receive->ignore) == 0 &&
	       (!receive->side || receive->side == message->side->sink);
}

/* Messages outlast their peers, so this one may have ended. */
static struct side *side_named(struct node *node, sluice_peer_t peer, const void *user)
{
	struct model *m = node->model;

	for (struct side *side = m->sides; side < m->sides + m->side_count; side++) {
		if (side->node != node || side->handle != peer ||
		    side->opened_tick != node->opened_tick)
			continue;
		SIDE_CHECK(side, side->ended || !side->user_certain || user == side->user,
			   "a match has the wrong user");
		return side;
	}
	sim_fail(m->sim, "host %u: a match names no peer that it had", node->host);
}

static struct message *message_named(struct node *node, const struct sluice_match *match)
{
	const uint64_t index = (match->tag & TAG_NAME_MASK) >> TAG_NAME_SHIFT;

	if (match->imm != 0)
		return message_of(node, match->imm);
	NODE_CHECK(node, index < node->model->message_count, "nobody sent tag %" PRIx64,
		   match->tag);
	return &node->model->messages[index];
}

void receive_found(struct receive *receive, const struct sluice_match *match, bool takes)
{
	struct side *side = side_named(receive->node, match->peer, match->user);
	struct message *message = message_named(receive->node, match);

	side_pair(side, message->side);
	SIDE_CHECK(side,
		   message->op == SLUICE_OP_TAGGED && !message_is_withdrawn(message) &&
			   match->tag == message->tag && match->len == message->len &&
			   match->imm == message_sent_imm(message),
		   "a match misdescribes %" PRIx64, message->imm);
	SIDE_CHECK(side, receive_accepts(receive, message), "%" PRIx64 " does not fit its receive",
		   message->imm);
	SIDE_CHECK(side, !message->taken || receive->message == message,
		   "%" PRIx64 " was matched twice", message->imm);
	SIDE_CHECK(side, !receive->foreseen || receive->foreseen == message,
		   "received %" PRIx64 ", which is not what the probe saw", message->imm);
	SIDE_CHECK(side, message->accepted_tick < receive->kept_tick,
		   "could not cancel a receive before %" PRIx64 " was even sent", message->imm);
	message_arrived(message);
	message->taken = takes;
	receive->message = message;
}

static void check_contents(const struct receive *receive, const struct sluice_event *event)
{
	const struct message *message = receive->message;
	const struct buffer *buffer = receive->buffer;
	uint8_t *expected = pattern_new(message->len, message->imm);
	uint8_t *got = buffer_gather(buffer);

	NODE_CHECK(receive->node,
		   event->len == MIN(message->len, buffer->len) &&
			   event->status == (event->len < message->len ? -EMSGSIZE : 0),
		   "%zu bytes into %zu gave %zu and status %d", message->len, buffer->len,
		   event->len, event->status);
	NODE_CHECK(receive->node,
		   memcmp(got, expected, event->len) == 0 &&
			   buffer_is_blank_from(buffer, event->len),
		   "%" PRIx64 " is damaged", message->imm);
	free(got);
	free(expected);
}

static void on_matched(struct receive *receive, const struct sluice_event *event)
{
	const struct sluice_match match = { event->peer, event->user,	     event->tag,
					    event->imm,	 event->message_len, 0 };
	uint64_t *sights = receive->node->model->sights;

	receive_found(receive, &match, true);

	struct message *message = receive->message;
	struct side *side = message->side->sink;

	side->matched_due -= receive->foreseen != NULL;
	SIDE_CHECK(side, side->greeted, "had a tagged message before its first event");
	SIDE_CHECK(side, !side->ended || receive->posted_tick > side->sound_tick,
		   "ended before it reported %" PRIx64, message->imm);
	if (event->status == -ECONNABORTED) {
		SIDE_CHECK(side, message->may_wait && event->len == 0,
			   "%" PRIx64 " cannot have been cut short", message->imm);
		side->going = true;
		sights[SAW_RECEIVE_ABORTED]++;
		return;
	}
	check_contents(receive, event);
	message->delivered = true;
	sights[event->len > side->node->limits.max_eager_bytes ? SAW_LARGE_TAGGED : SAW_TAGGED]++;
	sights[SAW_SEGMENTS_RECEIVED] += message->is_segmented;
	sights[SAW_TRUNCATION] += event->status == -EMSGSIZE;
	sights[SAW_OUTLASTED_PEER] += side->ended;
}

static void on_unmatched(struct receive *receive, const struct sluice_event *event)
{
	struct node *node = receive->node;
	struct side *side = receive->side;

	NODE_CHECK(node, !receive->foreseen, "a receive missed what the probe saw");
	NODE_CHECK(node, event->len == 0 && buffer_is_blank_from(receive->buffer, 0),
		   "a receive that matched nothing has data");
	if (event->status == -ECANCELED) {
		node->model->sights[SAW_RECEIVE_CANCELLED]++;
		return;
	}
	NODE_CHECK(node, side && !side->ended, "a receive gave -EPIPE with no peer to end");
	side->going = true;
	receive->gave_up_tick = NEVER;
	node->model->sights[SAW_RECEIVE_ORPHANED]++;
}

void receive_check_event(struct node *node, const struct sluice_event *event)
{
	struct model *m = node->model;
	struct receive *receive = event->context;

	NODE_CHECK(node,
		   receive >= m->receives && receive < m->receives + m->receive_count &&
			   receive->node == node && receive->buffer,
		   "a receive completed that is not outstanding");
	NODE_CHECK(node, receive->cancelled == (event->status == -ECANCELED),
		   "a receive's status %d belies what cancel said", event->status);
	if (event->status == -ECANCELED || event->status == -EPIPE)
		on_unmatched(receive, event);
	else
		on_matched(receive, event);
	buffer_retire(m, receive->buffer);
	receive->buffer = NULL;
	node->receives_due--;
}

/* Whether @receive may have been done waiting before @message was there to be had. */
static bool may_have_missed(const struct receive *receive, const struct message *message)
{
	const struct message *found = receive->message;

	if (!found)
		return receive->gave_up_tick != NEVER &&
		       receive->gave_up_tick < message->arrived_tick;
	if (found->side == message->side)
		return found <= message;
	return found->accepted_tick < message->arrived_tick;
}

/* A message that a later turn found was left by every earlier one, and each needs a reason. */
void matching_audit(struct model *m)
{
	for (const struct receive *later = m->receives; later < m->receives + m->receive_count;
	     later++) {
		const struct message *message = later->message;

		for (const struct receive *earlier = m->receives; message && earlier < later;
		     earlier++) {
			if (earlier->node != later->node || !receive_accepts(earlier, message) ||
			    earlier->posted_tick < message->side->sink->opened_tick)
				continue;
			NODE_CHECK(later->node, may_have_missed(earlier, message),
				   "%" PRIx64 " was passed over by turn %td, and found by turn %td",
				   message->imm, earlier - m->receives, later - m->receives);
			m->sights[SAW_ORDER_KEPT]++;
		}
	}
}

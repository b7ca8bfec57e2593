/* SPDX-License-Identifier: BSD-3-Clause */
/* What a sender is told of its messages: in their completions, and in its peer's last event. */
#include "tests/sim/random/model.h"

static enum sluice_event_type completion_type(enum sluice_op op)
{
	if (!is_access(op))
		return SLUICE_EVENT_SENT;
	if (op == SLUICE_OP_ATOMIC)
		return SLUICE_EVENT_ATOMIC_DONE;
	return op == SLUICE_OP_PUT ? SLUICE_EVENT_PUT_DONE : SLUICE_EVENT_GET_DONE;
}

static bool status_is_possible(const struct message *message, int status)
{
	if (message->cancelled)
		return status == -ECANCELED;
	if (message->too_long)
		return status == -EMSGSIZE || status == -ECANCELED;
	if (status == -ECANCELED)
		return message->arrived_tick == NEVER;
	if (status == -EACCES)
		return is_access(message->op);
	return status == 0 || (status == -ECONNABORTED && !message->acked);
}

/* A completion speaks for all the sends before it, but those that may still wait here. */
static void mark_acked_up_to(struct message *message)
{
	/* A get's event at the target awaits an ack of its own. */
	message->acked = message->op != SLUICE_OP_GET;
	while ((message = TAILQ_PREV(message, message_list, next))) {
		if (message->may_wait || is_access(message->op) || message_is_withdrawn(message))
			continue;
		if (message->acked)
			return;
		message->acked = true;
	}
}

static void check_order(struct message *message)
{
	struct side *side = message->side;
	const bool overtaken = side->last_completed && side->last_completed > message;
	const bool is_ordered =
		!message_may_need_receive(message) && !message_may_complete_early(message);

	if (message_is_withdrawn(message))
		return;
	SIDE_CHECK(side, !overtaken || !is_ordered, "%" PRIx64 " completed out of order",
		   message->imm);
	if (is_ordered)
		side->last_completed = message;
	side->node->model->sights[SAW_SMALL_WAITED] +=
		overtaken && !message->failed && message->len <= side->node->limits.max_eager_bytes;
}

void completion_check(struct side *side, const struct sluice_event *event)
{
	const struct model *m = side->node->model;
	struct message *message = event->context;

	SIDE_CHECK(side,
		   message >= m->messages && message < m->messages + m->message_count &&
			   message->side == side && message->wants_completion &&
			   event->type == completion_type(message->op),
		   "had a completion that it did not ask for");
	SIDE_CHECK(side, !message->completed, "%" PRIx64 " completed twice", message->imm);
	SIDE_CHECK(side, event->len == (message->op == SLUICE_OP_ATOMIC ? 0 : message->len),
		   "a completion has the wrong length");
	SIDE_CHECK(side, status_is_possible(message, event->status),
		   "%" PRIx64 " cannot have status %d", message->imm, event->status);

	message->completed = true;
	message->refused = event->status == -EACCES;
	message->failed = event->status != 0 && !message->refused;
	message->never_left = event->status == -ECANCELED || event->status == -EMSGSIZE;
	check_order(message);
	if (message->op == SLUICE_OP_ATOMIC)
		atomic_check_done(message, event);
	else if (is_access(message->op))
		access_check_done(message, event->status);
	if (event->status == 0 && message_may_complete_early(message)) {
		m->sights[SAW_SEGMENTS_COPIED] +=
			message->is_segmented && message->arrived_tick == NEVER;
	} else if (event->status == 0) {
		m->sights[SAW_SEGMENTS_UNMATCHED] += message->is_segmented && !message->taken;
		mark_acked_up_to(message);
		message_arrived(message);
	}
	side->going |= message->failed && !message_is_withdrawn(message);
	message_return_buffer(message);
	side->completions_due--;
	side->waiting_due -= message_may_need_receive(message);
}

bool message_is_counted(const struct message *message)
{
	if (message->op == SLUICE_OP_CALL)
		return !message->optional && !message_is_large(message);
	if (message_may_complete_early(message))
		return message->completed && !message->failed;
	return !message->wants_completion;
}

/* The last segment has the completion, unless that is for the copying. */
static unsigned int segments_in_doubt(const struct message *message)
{
	if (message->segment_count == 0 || message->never_left || message->acked)
		return 0;
	return message->segment_count - !message->is_buffered;
}

/* In doubt are the last messages without a completion, and any that waited here. */
void completions_end(struct side *side, const struct sluice_event *event)
{
	uint64_t newer = 0;
	uint64_t in_doubt = 0;
	struct message *message;

	SIDE_CHECK(side, side->completions_due == 0, "ended before %u of its completions",
		   side->completions_due);
	SIDE_CHECK(side, side->calls_due == 0, "ended before %u of its calls", side->calls_due);
	SIDE_CHECK(side, event->status != 0 || event->unacked <= side->posts,
		   "closed in good order, but short");
	TAILQ_FOREACH_REVERSE(message, &side->sent, message_list, next) {
		SIDE_CHECK(side,
			   event->status != 0 || !message->failed || message_is_withdrawn(message),
			   "closed in good order, yet %" PRIx64 " failed", message->imm);
		if (event->status == 0 && message->op == SLUICE_OP_GET)
			message->acked = true;
		in_doubt += segments_in_doubt(message);
		if (message->wants_completion)
			continue;
		in_doubt += !message->acked;
		if (message_is_counted(message) && newer++ >= event->unacked && !message->may_wait)
			message->acked = true;
	}
	SIDE_CHECK(side, event->unacked <= in_doubt || side_has_feed_traffic(side),
		   "counts %" PRIu64 " unacked, with only %" PRIu64 " in doubt", event->unacked,
		   in_doubt);
	side->unacked = event->unacked;
	if (event->status != 0)
		side->node->failed_ns = sim_now(side->node->model->sim);
}

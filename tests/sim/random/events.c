/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds each event against the model. */
#include "tests/sim/random/model.h"

static bool greeting_matches(struct greeting greeting, const struct sluice_event *event)
{
	return greeting.name != 0 && greeting.len == event->len &&
	       sim_matches(event->data, event->len, greeting.name);
}

static bool sent_connect_data(const struct side *side, const struct sluice_event *event)
{
	const struct model *m = side->node->model;

	for (const struct side *from = m->sides; from < m->sides + m->side_count; from++)
		if (from->node == side->other && from->other == side->node &&
		    from->lane == side->lane &&
		    (greeting_matches(from->greeting, event) ||
		     greeting_matches(from->next_greeting, event)))
			return true;
	return false;
}

static bool has_other_lane(const struct side *side)
{
	for (unsigned int i = 0; i < side->node->side_count; i++) {
		const struct side *other = side->node->sides[i];

		if (other->other == side->other && other->lane != side->lane && other->greeted &&
		    !has_hung_up(other->node, other->other, other->lane) &&
		    !has_hung_up(other->other, other->node, other->lane))
			return true;
	}
	return false;
}

static void on_first(struct side *side, const struct sluice_event *event)
{
	const bool incoming = event->type == SLUICE_EVENT_INCOMING;

	SIDE_CHECK(side, !side->greeted, "had a second first event");
	SIDE_CHECK(side, (!incoming && event->len == 0) || sent_connect_data(side, event),
		   "got %zu bytes of connect data that nobody sent", event->len);
	SIDE_CHECK(side, event->lane == side->lane, "is said to be lane %" PRIu64, event->lane);
	if (side->is_lost)
		side_check_return(side, event);
	side->greeted = true;
	side->node->model->sights[SAW_TWO_LANES] += has_other_lane(side);
	/* Our connect found this peer there already, so its options went unused. */
	if (incoming)
		side->send_cap = (struct sluice_cost){ 0 };
}

static void message_pass_over(const struct message *message)
{
	if (message->op == SLUICE_OP_REPLY)
		reply_check_dropped(message);
	else
		message->side->node->model->sights[SAW_CALL_TAKEN_BACK]++;
}

/* Those that are optional are passed over, but for @wanted. */
static struct message *next_to_deliver(struct side *from, const struct message *wanted)
{
	struct message *message = from->last_delivered ? TAILQ_NEXT(from->last_delivered, next)
						       : TAILQ_FIRST(&from->sent);

	for (; message; message = TAILQ_NEXT(message, next)) {
		if (message_is_withdrawn(message) || !is_plain(message->op))
			continue;
		if (!message->optional || message == wanted)
			break;
		message_pass_over(message);
	}
	return message;
}

static struct message *message_in(struct side *side, const struct sluice_event *event)
{
	struct message *message = NULL;

	if (event->imm != 0)
		message = message_of(side->node, event->imm);
	else if (side->source)
		message = next_to_deliver(side->source, NULL);
	SIDE_CHECK(side, message && message->bare == (event->imm == 0),
		   "got a message with the wrong imm, or out of order");
	return message;
}

void message_deliver(struct side *side, struct message *message, const struct sluice_event *event,
		     sluice_message_t handle)
{
	struct node *node = side->node;
	struct side *from = message->side;

	SIDE_CHECK(side, side->greeted, "had a message before its first event");
	side_pair(side, from);
	SIDE_CHECK(side, !message->delivered, "got %" PRIx64 " twice", message->imm);
	SIDE_CHECK(side, !message->never_left, "got %" PRIx64 ", which never left", message->imm);
	SIDE_CHECK(side, message == next_to_deliver(from, message), "got %" PRIx64 " out of order",
		   message->imm);
	SIDE_CHECK(side,
		   event->len == message->len && sim_matches(event->data, event->len, message->imm),
		   "%" PRIx64 " is damaged: %zu bytes of %zu", message->imm, event->len,
		   message->len);
	SIDE_CHECK(side, (uintptr_t)event->data % node->limits.alignment == 0, "is misaligned");

	message_arrived(message);
	from->last_delivered = message;
	from->unconsumed -= !message->optional;
	message->delivered = true;
	node->fresh[node->fresh_count] = *event;
	node->fresh[node->fresh_count].message = handle;
	node->fresh[node->fresh_count++].imm = message->imm;
	node->model->sights[SAW_MESSAGE]++;
	node->model->sights[SAW_BULK_MESSAGE] += event->len > node->limits.max_eager_bytes;
	node->model->sights[SAW_HIGH_PRIORITY] += side->is_high;
}

static void on_message(struct side *side, const struct sluice_event *event)
{
	struct message *message = message_in(side, event);
	const bool is_call = event->type == SLUICE_EVENT_CALL;

	SIDE_CHECK(side, is_call == (message->op == SLUICE_OP_CALL) && !message->request,
		   "got %" PRIx64 " as event %u", message->imm, event->type);
	message_deliver(side, message, event, event->message);
	if (is_call)
		request_keep(message, event->call);
	else if (message->posted)
		side->node->model->sights[SAW_POST]++;
	else if (message->op == SLUICE_OP_COPY)
		side->node->model->sights[message_is_large(message) ? SAW_LARGE_COPY : SAW_COPY]++;
}

/* Two hosts with several addresses may have a connection for each pair of them. */
bool node_may_fill(const struct node *node)
{
	return node->options.max_peers < node->model->node_count * node->model->lane_count *
						 (node->model->has_routes ? 3 : 1);
}

static bool end_has_cause(const struct side *side, int status)
{
	const struct node *node = side->node;
	const struct model *m = node->model;
	const bool they_hung_up = has_hung_up(side->other, node, side->lane);
	const bool cut_off = node->cut_off_from[side->other->host];
	const bool long_healed = m->healed_ns != 0 && sim_now(m->sim) > m->healed_ns + SIM_S;
	/* The world runs on one stack, so stalls within stalls can make any fault last. */
	const uint64_t faulty_ns = m->healed_ns == 0 ? sim_now(m->sim) - SIM_START_NS : 0;
	/* The end of one connection can reset a later one that met what was left of it. */
	const bool upset = they_hung_up || has_hung_up(node, side->other, side->lane) || cut_off;
	/* The other side may have given up on its connect while we left it unanswered. */
	const bool too_late =
		m->short_timeouts && node->has_ignored && !side->source && !side->sink;
	/* We may have refused one copy of its connect for lack of room, and taken the next. */
	const bool had_refused = node_may_fill(node) && !side->source && !side->sink;

	/* A forged RETRY can make a caller start afresh, and so give up what we have answered. */
	const bool started_afresh = m->attacked && !side->source && !side->sink;

	/* Unsigned refusals choose the error of a connect's timeout, and no more. */
	if (m->sealed && !side->greeted &&
	    (status == -ENOKEY || status == -EREMCHG || status == -EKEYREJECTED ||
	     status == -EPROTONOSUPPORT))
		status = -ETIMEDOUT;
	if (side->must_lack_memory && status != -ENOMEM)
		return false;
	switch (status) {
	case -EMSGSIZE:
		return side->has_long_copy;
	case -ENOMEM:
		/* Held messages and reservations keep the slots of ended connections. */
		return side->is_lost && node_may_fill(node);
	case -EKEYREVOKED:
		/* One whose other end has gone will prove no new key. */
		return node->has_revoked || side->other->has_revoked ||
		       (node->key_steps > 0 &&
			(upset || too_late || had_refused || started_afresh));
	case 0:
		return side->disconnected || they_hung_up;
	case -ECONNABORTED:
		return side->disconnected;
	case -ECONNREFUSED:
		return they_hung_up;
	case -ECONNRESET:
		return upset || too_late || had_refused || started_afresh;
	case -ECOMM:
	case -EDQUOT:
		return faulty_ns > (status == -EDQUOT ? 2 : 1) * LONG_TIMEOUT_NS ||
		       (upset && m->short_timeouts && !long_healed);
	case -EUSERS:
		return !side->greeted && (node_may_fill(side->other) || upset);
	case -ETIMEDOUT:
		if (faulty_ns > LONG_TIMEOUT_NS)
			return true;
		if (!side->greeted)
			return upset || (m->short_timeouts && side->other->has_ignored);
		return m->silenced || side_is_stranded(side) ||
		       ((upset || too_late) && !long_healed);
	default:
		return false;
	}
}

static bool reason_was_given(const struct side *side, const struct sluice_event *event)
{
	const struct model *m = side->node->model;

	if (event->reason == 0)
		return event->status != -ECONNABORTED &&
		       (event->status != 0 || side->other->closed_ns != 0 || !side->other->ep);
	if (event->reason > m->side_count)
		return false;

	const struct side *giver = &m->sides[event->reason - 1];

	return giver->disconnected &&
	       (giver == side || (giver->node == side->other && giver->other == side->node &&
				  giver->lane == side->lane));
}

static void on_last(struct side *side, const struct sluice_event *event)
{
	struct node *node = side->node;
	uint64_t *sights = node->model->sights;
	const bool is_loss = event->type == SLUICE_EVENT_LOST;
	unsigned int i = 0;

	SIDE_CHECK(side, end_has_cause(side, event->status), "ended with %d for no cause",
		   event->status);
	SIDE_CHECK(side, reason_was_given(side, event), "ended with %d and reason %u",
		   event->status, event->reason);
	SIDE_CHECK(side, is_loss == side->redials || (side->is_lost && event->status == -ENOMEM),
		   "ended with event %u and status %d", event->type, event->status);
	if (is_loss && side->is_lost) {
		side_check_lost_again(side, event);
		return;
	}
	completions_end(side, event);

	side->ended = true;
	side->ended_poll = node->polls;
	side->redials = is_loss;
	while (node->sides[i] != side)
		i++;
	node->sides[i] = node->sides[--node->side_count];
	if (is_loss)
		side_follow(side, event);
	else
		node->last_ended = side;
	sights[SAW_END_WHILE_LOST] += side->is_lost && side->disconnected;
	sights[SAW_LANE_OUTLIVE_ANOTHER] += side->disconnected && has_other_lane(side);
	sights[SAW_UNACKED] += event->unacked;
	sights[SAW_REVOCATION] += event->status == -EKEYREVOKED;
	sights[SAW_SILENCE] += node->model->silenced;
	sights[SAW_RESET] += event->status == -ECONNRESET;
	sights[SAW_TIMEOUT] += event->status == -ETIMEDOUT;
}

static void on_credits(struct side *side, int status)
{
	SIDE_CHECK(side, side->notify_due, "had a credit event that it did not ask for");
	side->notify_due = false;
	if (status == -EMSGSIZE && !cost_is_assured(side, side->notify))
		return;
	SIDE_CHECK(side, status == 0, "had a credit event with status %d", status);
	side_promise(side, side->notify);
	side->node->model->sights[SAW_NOTIFY]++;
}

static struct side *side_of(struct node *node, const struct sluice_event *event)
{
	struct model *m = node->model;
	struct side *side = side_find(node, event->peer);
	const unsigned int other = sim_host_of(m->sim, node->host, event->peer);

	if (!side) {
		NODE_CHECK(node, event->type == SLUICE_EVENT_INCOMING,
			   "event %u, status %d, is for no peer that it has", event->type,
			   event->status);
		side = side_new(node, &m->nodes[other], event->peer);
		side->lane = (uint16_t)event->lane;
	}
	if (!side->user_certain && !event->user && event->type != SLUICE_EVENT_CONNECTED)
		side->user = NULL;
	side->user_certain = true;
	SIDE_CHECK(side, other == side->other->host, "has the address of host %u", other);
	SIDE_CHECK(side, event->user == side->user, "event %u has the wrong user", event->type);
	return side;
}

static void event_check(struct node *node, const struct sluice_event *event)
{
	switch (event->type) {
	case SLUICE_EVENT_MESSAGE:
	case SLUICE_EVENT_CALL:
		on_message(side_of(node, event), event);
		break;
	case SLUICE_EVENT_REPLY:
		call_check_outcome(side_of(node, event), event);
		break;
	case SLUICE_EVENT_SENT:
	case SLUICE_EVENT_PUT_DONE:
	case SLUICE_EVENT_GET_DONE:
	case SLUICE_EVENT_ATOMIC_DONE:
		completion_check(side_of(node, event), event);
		break;
	case SLUICE_EVENT_RECEIVED:
		receive_check_event(node, event);
		break;
	case SLUICE_EVENT_REMOTE_PUT:
	case SLUICE_EVENT_REMOTE_GET:
	case SLUICE_EVENT_REMOTE_ATOMIC:
		access_check_event(side_of(node, event), event);
		break;
	case SLUICE_EVENT_CONNECTED:
	case SLUICE_EVENT_INCOMING:
		on_first(side_of(node, event), event);
		break;
	case SLUICE_EVENT_DISCONNECTED:
	case SLUICE_EVENT_LOST:
		on_last(side_of(node, event), event);
		break;
	case SLUICE_EVENT_FEED_ITEM:
	case SLUICE_EVENT_FEED_GAP:
	case SLUICE_EVENT_FEED_END:
	case SLUICE_EVENT_FEED_JOINED:
		feed_check_event(side_of(node, event), event);
		break;
	case SLUICE_EVENT_FEED_ROOM:
		feed_check_room(node, event);
		break;
	case SLUICE_EVENT_CREDITS:
		on_credits(side_of(node, event), event->status);
		break;
	default:
		NODE_CHECK(node, event->type == SLUICE_EVENT_WAKE && node->wake_due,
			   "had event %u out of nowhere", event->type);
		node->wake_due = false;
	}
}

void events_check(struct node *node, const struct sluice_event *events, size_t count)
{
	node->polls++;
	if (node->fresh_count > 0)
		node->stale_message = node->fresh[0].message;
	node->fresh_count = 0;
	for (size_t i = 0; i < count; i++)
		event_check(node, &events[i]);
}

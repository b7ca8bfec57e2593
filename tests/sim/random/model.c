/* SPDX-License-Identifier: BSD-3-Clause */
/* The model's books: nodes, sides and messages. */
#include "tests/sim/random/model.h"

/* More than a message that waits at its sender takes beside its data. */
#define PARKING_BYTES 1024

/* What the segments of a message have beside its data. */
#define SEGMENT_EXTRA_BYTES 16

void node_expect(const struct node *node, int result, int expected, const char *call)
{
	NODE_CHECK(node, result == expected, "%s gave %d, not %d", call, result, expected);
}

void node_opened(struct node *node)
{
	node->ep = sim_ep(node->model->sim, node->host);
	node->opened_tick = tick(node->model);
	node->limits.size = sizeof(node->limits);
	EXPECT(node, sluice_limits(node->ep, &node->limits), 0);
	NODE_CHECK(node,
		   node->limits.max_peers == node->options.max_peers &&
			   node->limits.max_message_bytes == node->options.max_message_bytes &&
			   node->limits.max_unmatched == node->options.max_unmatched &&
			   node->limits.max_receives == node->options.max_receives &&
			   node->limits.max_iov >= MAX_PIECES,
		   "the limits do not match the options");
	node_register_words(node);
}

void node_count_recovery(struct node *node)
{
	const struct sluice_stats stats = sim_stats(node->model->sim, node->host);
	uint64_t *sights = node->model->sights;

	NODE_CHECK(node, stats.drop_violation == 0, "saw a violation among honest peers");
	sights[SAW_RETRANSMIT] += stats.traffic.retransmits;
	sights[SAW_PROBE] += stats.traffic.probes_sent;
	sights[SAW_DUPLICATE] += stats.drop_duplicate;
	sights[SAW_BAD_CHECKSUM] += stats.drop_checksum;
	sights[SAW_FORGERY] += stats.drop_forged;
	sights[SAW_STRAY_FRAME] += stats.drop_unknown_peer;
	sights[SAW_STALL] += stats.transmit_stalls;
	sights[SAW_OVERFLOW] += stats.unmatched_overflows;
}

static void side_close(struct side *side, bool all_arrived)
{
	struct message *message;

	TAILQ_FOREACH(message, &side->sent, next) {
		if (all_arrived && !message->failed && !message_is_withdrawn(message)) {
			message->acked = !is_access(message->op);
			message_arrived(message);
		}
		message_return_buffer(message);
	}
	side->ended = true;
	side->unacked = all_arrived ? 0 : UINT64_MAX;
}

void node_restart(struct node *node, bool kill, uint64_t linger_ns)
{
	struct sim *s = node->model->sim;
	const uint64_t start_ns = sim_now(s);
	const uint64_t stalled_before_ns = sim_counters(s)->stalled_ns;
	int result = -EPIPE;

	node_count_recovery(node);
	node_forget_calls(node);
	if (node->feed)
		node->feed->is_open = false;
	node->feed = NULL;
	memset(node->hung_up_on, UINT8_MAX, sizeof(node->hung_up_on));
	node->ep = NULL;
	if (kill)
		sim_kill(s, node->host);
	else
		result = sim_close(s, node->host, linger_ns);
	NODE_CHECK(node, result == 0 || result == -ETIMEDOUT || result == -EPIPE, "close gave %d",
		   result);
	/* The world runs on one stack, so we cannot return before a stall that began meanwhile. */
	NODE_CHECK(node,
		   sim_now(s) - start_ns <= linger_ns + 100 * SIM_US + sim_counters(s)->stalled_ns -
						    stalled_before_ns,
		   "close overstayed");
	NODE_CHECK(node, result != -ETIMEDOUT || sim_now(s) - start_ns >= linger_ns,
		   "close gave up early");
	while (node->side_count > 0)
		side_close(node->sides[--node->side_count], result == 0);
	node_forget_receives(node);
	node_end_regions(node);

	node->closed_ns = sim_now(s);
	node->fresh_count = node->held_count = node->reservation_count = 0;
	node->stale_message = node->stale_reservation = 0;
	node->last_ended = NULL;
	node->wake_due = false;
	sim_restart(s, node->host);
	node_opened(node);
}

static void check_intact(struct node *node, const struct sluice_event *events, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		NODE_CHECK(node, sim_matches(events[i].data, events[i].len, events[i].imm),
			   "message %" PRIx64 " changed while it was ours", events[i].imm);
}

void node_check_memory(struct node *node)
{
	const struct endpoint_usage usage = sim_usage(node->model->sim, node->host);
	const struct sluice_options *options = &node->options;
	/* Each has a spare part, for those whom a hog would shut out. */
	const struct sluice_cost pool = { options->pool.sends + options->pool.sends / 4,
					  options->pool.bytes + options->pool.bytes / 4 };
	const uint64_t spare_bytes = max_u64(options->bulk_bytes / 4, options->max_message_bytes);

	check_intact(node, node->fresh, node->fresh_count);
	NODE_CHECK(node, cost_fits(usage.rx_pool, pool), "receive pool overdrawn");
	NODE_CHECK(node, cost_fits(usage.tx_pool, pool), "send pool overdrawn");
	NODE_CHECK(node, usage.bulk_bytes <= options->bulk_bytes + spare_bytes,
		   "bulk space overdrawn");
}

struct side *side_new(struct node *node, struct node *other, sluice_peer_t handle)
{
	struct model *m = node->model;

	NODE_CHECK(node, handle != 0, "a peer's handle is zero");
	NODE_CHECK(node, m->side_count < MAX_SIDES, "far more peers than connects");

	struct side *side = &m->sides[m->side_count++];

	*side = (struct side){
		.id = m->side_count,
		.node = node,
		.other = other,
		.handle = handle,
		.started_ns = sim_now(m->sim),
		.opened_tick = node->opened_tick,
		.receive_cap = node->options.receive_cap,
	};
	TAILQ_INIT(&side->sent);
	for (const struct side *old = m->sides; old < side; old++)
		SIDE_CHECK(side,
			   old->node != node || old->handle != handle || old->redials ||
				   old->started_ns <= node->closed_ns,
			   "has the handle of side %u", old->id);
	node->sides[node->side_count++] = side;
	return side;
}

struct side *side_find(struct node *node, sluice_peer_t handle)
{
	for (unsigned int i = 0; i < node->side_count; i++)
		if (node->sides[i]->handle == handle)
			return node->sides[i];
	return NULL;
}

struct side *side_pick(struct node *node)
{
	return node->side_count > 0 ? node->sides[below(node->model, node->side_count)] : NULL;
}

bool side_is_going(struct side *side, int result)
{
	/* A handle that can have no other connection stops dialling, and says so at its end. */
	if (side->is_lost && side->redials && result == -EPIPE) {
		side->redials = false;
		side->must_lack_memory = side->going = true;
	}
	SIDE_CHECK(side,
		   result == side_refusal(side) || !(side->going || side->ended || side->is_lost),
		   "is going or lost, yet a call gave %d", result);
	if (side->is_lost) {
		side->node->model->sights[SAW_REFUSAL_WHILE_LOST]++;
		return true;
	}
	side->going = result == side_refusal(side);
	if (!side->going)
		side->sound_tick = tick(side->node->model);
	return side->going;
}

void side_hang_up(struct side *side)
{
	side->node->hung_up_on[side->other->host] |= 1U << side->lane;
}

void side_promise(struct side *side, struct sluice_cost credit)
{
	side->promise = credit;
	side->promise_poll = side->node->polls;
}

void side_pair(struct side *side, struct side *from)
{
	SIDE_CHECK(side,
		   from->node == side->other && from->other == side->node &&
			   from->lane == side->lane &&
			   ((!side->source && !from->sink) || side->source == from),
		   "got something of side %u, from another connection", from->id);
	side->source = from;
	from->sink = side;
}

/* The low half names the message, and the high half shows that all 64 bits travel. */
static uint64_t imm_of(uint32_t index)
{
	return (uint64_t)(~index * 0x9e3779b9U) << 32 | index;
}

/* A seed sends too little to spend an ample budget. */
static bool may_run_short(const struct node *node)
{
	return node->options.max_unmatched < AMPLE_UNMATCHED ||
	       node->options.unmatched_bytes < AMPLE_UNMATCHED_BYTES;
}

struct message *message_draft(struct side *side, enum sluice_op op, size_t len)
{
	struct model *m = side->node->model;

	SIDE_CHECK(side, m->message_count < MAX_MESSAGES, "the model is full");

	struct message *message = &m->messages[m->message_count];

	*message = (struct message){
		.side = side,
		.op = op,
		.imm = imm_of(m->message_count),
		.len = len,
		.arrived_tick = NEVER,
		/* Only once the receiver can tell it by its order. */
		.bare = side->sink && op != SLUICE_OP_CALL && op != SLUICE_OP_REPLY && one_in(m, 3),
		.too_long = is_plain(op) && !is_copied(op) &&
			    op_bytes(op, len) > side->other->options.max_message_bytes,
		.optional = op == SLUICE_OP_REPLY,
	};
	if (op == SLUICE_OP_TAGGED) {
		message->tag = tag_pick(m);
		if (message->bare)
			message->tag |= (uint64_t)m->message_count << TAG_NAME_SHIFT;
		message->may_wait = len > side->node->limits.max_eager_bytes ||
				    may_run_short(side->node) || may_run_short(side->other);
	}
	return message;
}

void message_make_eager(struct message *message)
{
	const struct side *side = message->side;

	message->is_eager = true;
	message->is_buffered = one_in(side->node->model, 2);
	if (!message_is_large(message) || message->len > side->node->options.eager_bytes)
		return;
	message->segment_count =
		howmany(message->len + SEGMENT_EXTRA_BYTES, side->node->limits.max_eager_bytes);
	message->is_segmented = side->other->options.unmatched_bytes == AMPLE_UNMATCHED_BYTES;
}

void message_accept(struct message *message)
{
	struct side *side = message->side;
	struct model *m = side->node->model;

	message->accepted_ns = sim_now(m->sim);
	message->accepted_tick = tick(m);
	TAILQ_INSERT_TAIL(&side->sent, message, next);
	side->backlog_is_vague |= message->too_long;
	side->unconsumed += is_plain(message->op) && !message->too_long && !message->optional;
	side->calls_due += message->op == SLUICE_OP_CALL;
	if (message->may_wait || (is_copied(message->op) && message_is_large(message)))
		side->parked_bytes += message_bytes(message) + PARKING_BYTES;
	if (is_copied(message->op) &&
	    message_bytes(message) > side->other->options.max_message_bytes) {
		side->has_long_copy = true;
		side_hang_up(side);
	}
	side->completions_due += message->wants_completion;
	side->waiting_due += message->wants_completion && message_may_need_receive(message);
	m->message_count++;
	m->bytes_sent += message->len;
	if (message->op == SLUICE_OP_PUT && message->region) {
		message->image = pattern_new(message->len, message->imm);
		message->older_put = message->region->newest_put;
		message->region->newest_put = message;
	}
}

uint64_t message_sent_imm(const struct message *message)
{
	return message->bare ? 0 : message->imm;
}

struct message *message_of(struct node *node, uint64_t imm)
{
	const uint32_t index = (uint32_t)imm;

	NODE_CHECK(node, index < node->model->message_count && imm == imm_of(index),
		   "nobody sent message %" PRIx64, imm);
	return &node->model->messages[index];
}

bool message_is_withdrawn(const struct message *message)
{
	return message->cancelled || message->too_long;
}

void message_arrived(struct message *message)
{
	struct model *m = message->side->node->model;
	const uint64_t now = tick(m);

	for (struct message *earlier = message; earlier && earlier->arrived_tick == NEVER;
	     earlier = TAILQ_PREV(earlier, message_list, next)) {
		if (message_is_withdrawn(earlier))
			continue;
		SIDE_CHECK(earlier->side, !earlier->never_left,
			   "%" PRIx64 " never left, yet had its turn", earlier->imm);
		earlier->arrived_tick = now;
		if (earlier->op == SLUICE_OP_ATOMIC)
			side_check_word(earlier->side);
		if (earlier->image && earlier->region->memory) {
			access_check_landed(earlier);
			m->sights[SAW_PUT_BEFORE_LATER] += earlier != message;
		}
	}
}

void message_return_buffer(struct message *message)
{
	if (message->buffer && message->op == SLUICE_OP_GET)
		buffer_retire(message->side->node->model, message->buffer);
	else if (message->buffer)
		buffer_free(message->buffer);
	message->buffer = NULL;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The model's books: nodes, sides and messages. */
#include "tests/sim/random/model.h"

void node_expect(const struct node *node, int result, int expected, const char *call)
{
	NODE_CHECK(node, result == expected, "%s gave %d, not %d", call, result, expected);
}

void node_opened(struct node *node)
{
	node->ep = sim_ep(node->model->sim, node->host);
	node->limits.size = sizeof(node->limits);
	EXPECT(node, sluice_limits(node->ep, &node->limits), 0);
	NODE_CHECK(node,
		   node->limits.max_peers == node->options.max_peers &&
			   node->limits.max_message_bytes == node->options.max_message_bytes &&
			   node->limits.max_iov >= MAX_PIECES,
		   "the limits do not match the options");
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
	sights[SAW_STRAY_FRAME] += stats.drop_unknown_peer;
	sights[SAW_STALL] += stats.transmit_stalls;
}

static void side_close(struct side *side, bool all_arrived)
{
	struct message *message;

	TAILQ_FOREACH(message, &side->sent, next) {
		if (all_arrived && !message->failed && !message_is_withdrawn(message))
			message->acked = true;
		pieces_free(message->pieces, message->piece_count);
		message->pieces = NULL;
	}
	side->ended = true;
}

void node_restart(struct node *node, bool kill, uint64_t linger_ns)
{
	struct sim *s = node->model->sim;
	const uint64_t start_ns = sim_now(s);
	int result = -EPIPE;

	node_count_recovery(node);
	memset(node->hung_up_on, true, sizeof(node->hung_up_on));
	node->ep = NULL;
	if (kill)
		sim_kill(s, node->host);
	else
		result = sim_close(s, node->host, linger_ns);
	NODE_CHECK(node, result == 0 || result == -ETIMEDOUT || result == -EPIPE, "close gave %d",
		   result);
	NODE_CHECK(node, sim_now(s) - start_ns <= linger_ns + 100 * SIM_US, "close overstayed");
	NODE_CHECK(node, result != -ETIMEDOUT || sim_now(s) - start_ns >= linger_ns,
		   "close gave up early");
	while (node->side_count > 0)
		side_close(node->sides[--node->side_count], result == 0);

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

	check_intact(node, node->fresh, node->fresh_count);
	NODE_CHECK(node, cost_fits(usage.receive_pool, options->pool), "receive pool overdrawn");
	NODE_CHECK(node, cost_fits(usage.send_pool, options->pool), "send pool overdrawn");
	NODE_CHECK(node, usage.bulk_bytes <= options->bulk_bytes, "bulk space overdrawn");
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
		.connect_len = -1,
		.receive_cap = node->options.receive_cap,
	};
	TAILQ_INIT(&side->sent);
	for (const struct side *old = m->sides; old < side; old++)
		SIDE_CHECK(side,
			   old->node != node || old->handle != handle ||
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
	SIDE_CHECK(side, result == -EPIPE || !(side->going || side->ended),
		   "is going, yet a call gave %d", result);
	side->going = result == -EPIPE;
	return side->going;
}

void side_promise(struct side *side, struct sluice_cost credit)
{
	side->promise = credit;
	side->promise_poll = side->node->polls;
}

/* The low half names the message, and the high half shows that all 64 bits travel. */
static uint64_t imm_of(uint32_t index)
{
	return (uint64_t)(~index * 0x9e3779b9U) << 32 | index;
}

uint64_t message_next_imm(const struct model *m)
{
	return imm_of(m->message_count);
}

uint64_t message_pick_imm(struct side *side)
{
	struct model *m = side->node->model;

	return side->sink && one_in(m, 3) ? 0 : message_next_imm(m);
}

struct message *message_accept(struct side *side, size_t len, uint64_t sent_imm)
{
	struct model *m = side->node->model;

	SIDE_CHECK(side, m->message_count < MAX_MESSAGES, "the model is full");

	struct message *message = &m->messages[m->message_count];

	*message = (struct message){
		.side = side,
		.imm = imm_of(m->message_count++),
		.len = len,
		.bare = sent_imm == 0,
		.accepted_ns = sim_now(m->sim),
		.too_long = len > side->other->options.max_message_bytes,
	};
	TAILQ_INSERT_TAIL(&side->sent, message, next);
	side->has_too_long |= message->too_long;
	side->unconsumed += !message->too_long;
	m->bytes_sent += len;
	return message;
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

/* Scribbled first, so that a late read shows even without ASan. */
void pieces_free(struct iovec *pieces, size_t count)
{
	for (size_t i = 0; pieces && i < count; i++) {
		explicit_bzero(pieces[i].iov_base, pieces[i].iov_len);
		free(pieces[i].iov_base);
	}
	free(pieces);
}

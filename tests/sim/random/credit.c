/* SPDX-License-Identifier: BSD-3-Clause */
/* The promises about credit. */
#include "tests/sim/random/model.h"

struct snapshot snapshot_take(struct side *side)
{
	struct sim *s = side->node->model->sim;
	struct snapshot shot = {
		.usage = sim_usage(s, side->node->host),
		.stats.size = sizeof(shot.stats),
		.frames = sim_counters(s)->sent,
	};

	EXPECT(side->node, sluice_peer_stats(side->node->ep, side->handle, &shot.stats), 0);
	return shot;
}

static void check_refusal(struct side *side, const struct snapshot *before, int result)
{
	const struct snapshot now = snapshot_take(side);

	SIDE_CHECK(side,
		   now.frames == before->frames && now.usage.blocks == before->usage.blocks &&
			   now.usage.sent_packets == before->usage.sent_packets &&
			   now.usage.backlog.sends == before->usage.backlog.sends &&
			   now.usage.backlog.bytes == before->usage.backlog.bytes &&
			   now.stats.granted.sends == before->stats.granted.sends &&
			   now.stats.granted.bytes == before->stats.granted.bytes,
		   "a call that gave %d changed something", result);
	SIDE_CHECK(side,
		   now.stats.traffic.refusals ==
			   before->stats.traffic.refusals + (result == -EAGAIN),
		   "miscounted its refusals");
	side->node->model->sights[SAW_REFUSAL]++;
}

static struct sluice_cost cost_of(struct node *node, enum sluice_op op, size_t len)
{
	struct sluice_cost cost;

	EXPECT(node, sluice_cost(node->ep, op, len, &cost), 0);
	NODE_CHECK(node,
		   cost_fits(cost, node->limits.floor) ||
			   (is_copied(op) && op_bytes(op, len) > node->limits.max_eager_bytes),
		   "an operation costs more than the floor");
	return cost;
}

static struct sluice_cost promise_left(const struct side *side)
{
	return side->promise_poll == side->node->polls ? side->promise : (struct sluice_cost){ 0 };
}

bool side_judge(struct side *side, const struct snapshot *before, enum sluice_op op, size_t len,
		int result)
{
	const struct sluice_cost cost = cost_of(side->node, op, len);
	const struct sluice_cost left = promise_left(side);
	const size_t bytes = op_bytes(op, len);
	const bool covered = cost_fits(cost, left);
	/* A copy needs no more than a send, and then takes what there is. */
	const bool promised =
		covered ||
		(is_copied(op) && cost_fits(cost_of(side->node, SLUICE_OP_SEND, bytes), left));
	const bool too_long = is_plain(op) && bytes > side->other->options.max_message_bytes;
	uint64_t *sights = side->node->model->sights;

	if (result != 0)
		check_refusal(side, before, result);
	if ((too_long && result == -EMSGSIZE) || side_is_going(side, result))
		return false;
	if (op == SLUICE_OP_CALL && result == -ENOBUFS &&
	    side->node->calls_due == side->node->options.max_calls) {
		sights[SAW_CALLS_FULL]++;
		return false;
	}
	SIDE_CHECK(side, !too_long || !side->greeted, "%zu bytes, over the limit, gave %d", len,
		   result);
	SIDE_CHECK(side, result == 0 || (result == -EAGAIN && !promised),
		   "operation %d on %zu bytes gave %d, with credit for %u sends and %u bytes", op,
		   len, result, left.sends, left.bytes);
	if (result != 0)
		return false;
	side_promise(side, covered ? (struct sluice_cost){ left.sends - cost.sends,
							   left.bytes - cost.bytes }
				   : (struct sluice_cost){ 0 });
	sights[SAW_PROMISE_KEPT] += promised;
	sights[SAW_CALL_PROMISED] += promised && op == SLUICE_OP_CALL;
	sights[SAW_REPLY_PROMISED] += promised && op == SLUICE_OP_REPLY;
	sights[SAW_LARGE_COPY_PROMISED] +=
		promised && op == SLUICE_OP_COPY && len > side->node->limits.max_eager_bytes;
	return true;
}

/* A lingering close consumes messages that the model never sees. */
static bool may_be_discarded(const struct side *side)
{
	return !side->other->ep || side->other->closed_ns >= side->started_ns;
}

bool side_query(struct side *side, struct sluice_credits *credits)
{
	struct node *node = side->node;
	const uint64_t frames = sim_counters(node->model->sim)->sent;
	const int result = sluice_credits(node->ep, side->handle, credits);

	SIDE_CHECK(side, sim_counters(node->model->sim)->sent == frames, "a query made progress");
	if (side_is_going(side, result))
		return false;

	const struct sluice_cost credit = { credits->sends, credits->bytes };
	const struct sluice_cost left = promise_left(side);

	SIDE_CHECK(side, result == 0 && credits->limit <= SLUICE_LIMIT_UNMATCHED, "a query failed");
	SIDE_CHECK(side, credits->backlog == 0 || (credit.sends == 0 && credit.bytes == 0),
		   "has credit and a backlog");
	SIDE_CHECK(side, left.sends == 0 || cost_fits(left, credit),
		   "its credit shrank from %u/%u to %u/%u", left.sends, left.bytes, credit.sends,
		   credit.bytes);
	SIDE_CHECK(side,
		   side->unconsumed + credit.sends <= side->other->highest_cap + credits->backlog ||
			   may_be_discarded(side),
		   "has %u unconsumed and credit for %u, over the receiver's cap", side->unconsumed,
		   credit.sends);
	side_promise(side, credit);
	node->model->sights[SAW_UNMATCHED_LIMIT] += credits->limit == SLUICE_LIMIT_UNMATCHED;
	return true;
}

/* What ends in the backlog keeps its place until it completes. Peers share four backlogs. */
static bool backlog_may_be_full(struct side *side)
{
	struct node *node = side->node;
	const struct sluice_cost bound = node->options.backlog;
	const struct sluice_cost used = sim_usage(node->model->sim, node->host).backlog;
	const struct message *message;
	uint32_t kept = 0;

	TAILQ_FOREACH(message, &side->sent, next)
		kept += (message_is_withdrawn(message) || message_may_complete_early(message)) &&
			!message->completed;
	return kept >= bound.sends || used.sends >= 4 * bound.sends ||
	       used.bytes + cost_of(node, SLUICE_OP_SEND, 1).bytes > 4 * bound.bytes;
}

void move_query(struct node *node)
{
	struct side *side = side_pick(node);
	struct sluice_credits credits;

	if (!side || !side_query(side, &credits) || !model_may_send(node->model))
		return;

	const bool queue = one_in(node->model, 2);
	const bool accepted = side_send(side, 1, queue ? SLUICE_QUEUE : 0);

	if (!queue)
		SIDE_CHECK(side, !accepted || credits.backlog == 0, "a send overtook the backlog");
	else if (credits.backlog == 0)
		SIDE_CHECK(side, accepted || backlog_may_be_full(side),
			   "an empty backlog was full");
	else if (credits.backlog >= node->options.backlog.sends + MAX_KEPT)
		SIDE_CHECK(side, !accepted, "the backlog is over its bound");
}

bool side_longest_promised(struct side *side, enum sluice_op op, size_t *len)
{
	const struct sluice_cost left = promise_left(side);
	size_t low = 0;

	if (cost_fits(cost_of(side->node, op, *len), left))
		return true;
	for (size_t high = MIN(*len, side->node->limits.max_eager_bytes); low < high;) {
		const size_t middle = (low + high + 1) / 2;

		if (cost_fits(cost_of(side->node, op, middle), left))
			low = middle;
		else
			high = middle - 1;
	}
	*len = low;
	return cost_fits(cost_of(side->node, op, low), left);
}

bool cost_is_assured(const struct side *side, struct sluice_cost cost)
{
	return cost.sends <= 1 && cost_fits(cost, side->node->limits.floor);
}

void side_notify(struct side *side, struct sluice_cost cost)
{
	const int result = sluice_notify_credits(side->node->ep, side->handle, cost);

	if (side_is_going(side, result))
		return;
	if (result == -EMSGSIZE && !cost_is_assured(side, cost))
		return;
	SIDE_CHECK(side, result == 0, "notify gave %d", result);
	side->notify_due = true;
	side->notify = cost;
}

void move_notify(struct node *node)
{
	struct side *side = side_pick(node);

	if (!side)
		return;

	struct sluice_cost cost = cost_of(node, SLUICE_OP_SEND, side_pick_len(side));
	const uint32_t times = PICK(node->model, 1, 1, 2, 10);

	side_notify(side, (struct sluice_cost){ times * cost.sends, times * cost.bytes });
}

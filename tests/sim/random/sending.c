/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves that send, and the promises about credit. */
#include "tests/sim/random/model.h"

/* What one seed may send, which keeps it quick. The rest of the model's room is for settling. */
#define BUDGET_MESSAGES (MAX_MESSAGES / 2)
#define BUDGET_BYTES	(1 << 20)

/* What a refusal must leave alone. */
struct snapshot {
	struct endpoint_usage usage;
	struct sluice_peer_stats stats;
	uint64_t frames;
};

static struct snapshot snapshot_take(struct side *side)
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
			   now.usage.flights == before->usage.flights &&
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
	NODE_CHECK(node, len <= node->limits.max_eager_bytes || cost_fits(cost, node->limits.floor),
		   "an announced message costs more than the floor");
	return cost;
}

static struct sluice_cost promise_left(const struct side *side)
{
	return side->promise_poll == side->node->polls ? side->promise : (struct sluice_cost){ 0 };
}

/* Judge the @result of an operation, and say whether it was accepted. */
static bool judge(struct side *side, const struct snapshot *before, enum sluice_op op, size_t len,
		  int result)
{
	const struct sluice_cost cost = cost_of(side->node, op, len);
	const struct sluice_cost left = promise_left(side);
	const bool promised = cost_fits(cost, left);
	const bool too_long = len > side->other->options.max_message_bytes;

	if (result != 0)
		check_refusal(side, before, result);
	if ((too_long && result == -EMSGSIZE) || side_is_going(side, result))
		return false;
	SIDE_CHECK(side, !too_long || !side->greeted, "%zu bytes, over the limit, gave %d", len,
		   result);
	SIDE_CHECK(side, result == 0 || (result == -EAGAIN && !promised),
		   "operation %d on %zu bytes gave %d, with credit for %u sends and %u bytes", op,
		   len, result, left.sends, left.bytes);
	if (result != 0)
		return false;
	side_promise(side, promised ? (struct sluice_cost){ left.sends - cost.sends,
							    left.bytes - cost.bytes }
				    : (struct sluice_cost){ 0 });
	side->node->model->sights[SAW_PROMISE_KEPT] += promised;
	return true;
}

/* The next message, cut at random into separate heap blocks, some empty or tiny. */
static struct iovec *pieces_make(struct model *m, size_t len, size_t count)
{
	struct iovec *pieces = sim_alloc(count * sizeof(*pieces));
	uint8_t *whole = sim_alloc(len);
	size_t at = 0;

	sim_fill(whole, len, message_next_imm(m));
	for (size_t i = 0; i < count; i++) {
		const size_t left = len - at;
		const size_t most = one_in(m, 2) ? MIN(left, 2) : left;
		const size_t piece_len = i + 1 == count ? left : below(m, most + 1);

		pieces[i] = (struct iovec){ sim_alloc(piece_len), piece_len };
		memcpy(pieces[i].iov_base, whole + at, piece_len);
		at += piece_len;
	}
	free(whole);
	return pieces;
}

static int call_send(struct side *side, const struct iovec *pieces, size_t count, uint64_t imm,
		     uint32_t flags)
{
	struct model *m = side->node->model;
	struct iovec iov[MAX_PIECES];

	memcpy(iov, pieces, count * sizeof(*iov));

	const int result = sluice_send(side->node->ep, side->handle, iov, count, imm,
				       &m->messages[m->message_count], flags);

	explicit_bzero(iov, sizeof(iov));
	return result;
}

static bool side_operate(struct side *side, enum sluice_op op, size_t len, uint32_t flags)
{
	struct node *node = side->node;
	struct model *m = node->model;
	const bool inject = op == SLUICE_OP_INJECT;
	const size_t count = inject ? 1 : PICK(m, len > 0, 1, 2, 1 + below(m, MAX_PIECES));
	struct iovec *pieces = pieces_make(m, len, count);
	const uint64_t imm = message_pick_imm(side);
	const struct snapshot before = snapshot_take(side);

	if (!inject && (len > node->limits.max_eager_bytes || one_in(m, 2)))
		flags |= SLUICE_COMPLETION;

	const int result =
		inject ? sluice_inject(node->ep, side->handle, pieces->iov_base, len, imm, flags)
		       : call_send(side, pieces, count, imm, flags);
	const bool accepted = judge(side, &before, op, len, result);
	struct message *message = accepted ? message_accept(side, len, imm) : NULL;

	if (message && (flags & SLUICE_COMPLETION)) {
		message->wants_completion = true;
		message->pieces = pieces;
		message->piece_count = count;
		side->completions_due++;
	} else {
		pieces_free(pieces, count);
	}
	return accepted;
}

static bool side_reserve(struct side *side, size_t len)
{
	struct node *node = side->node;
	const struct snapshot before = snapshot_take(side);
	struct reservation r = { .side = side, .len = len };

	if (!judge(side, &before, SLUICE_OP_RESERVE, len,
		   sluice_reserve(node->ep, side->handle, len, &r.data, &r.handle)))
		return false;
	SIDE_CHECK(side, (uintptr_t)r.data % node->limits.alignment == 0, "reserved misaligned");
	sim_fill(r.data, len, r.handle);
	node->reservations[node->reservation_count++] = r;
	return true;
}

static enum sluice_op op_pick(struct node *node, size_t len, bool may_reserve)
{
	if (len > node->limits.max_inject_bytes)
		return SLUICE_OP_SEND;
	if (may_reserve && node->reservation_count < MAX_KEPT && one_in(node->model, 8))
		return SLUICE_OP_RESERVE;
	return one_in(node->model, 2) ? SLUICE_OP_INJECT : SLUICE_OP_SEND;
}

bool side_send(struct side *side, size_t len, uint32_t flags)
{
	return side_operate(side, op_pick(side->node, len, false), len, flags);
}

static size_t len_pick(struct side *side)
{
	struct model *m = side->node->model;
	const struct sluice_limits *limits = &side->node->limits;

	if (!one_in(m, 8))
		return below(m, m->usual_len + 1);

	/* On a limit, or just beside it. */
	const size_t edge =
		PICK(m, 1, limits->max_inject_bytes, limits->max_eager_bytes,
		     limits->datagram_bytes - below(m, 80), side->other->options.max_message_bytes,
		     1 + below(m, side->other->options.max_message_bytes));

	return edge - 1 + below(m, 3);
}

static uint32_t flags_pick(struct model *m)
{
	return PICK(m, 0, 0, SLUICE_MORE, SLUICE_MORE, SLUICE_NO_PACK,
		    SLUICE_MORE | SLUICE_NO_PACK);
}

static bool within_budget(const struct model *m)
{
	return m->message_count < BUDGET_MESSAGES && m->bytes_sent < BUDGET_BYTES;
}

static bool side_try(struct side *side, size_t len, uint32_t flags)
{
	const enum sluice_op op = op_pick(side->node, len, !(flags & SLUICE_QUEUE));

	if (!within_budget(side->node->model))
		return false;
	if (op == SLUICE_OP_RESERVE)
		return side_reserve(side, len);
	return side_operate(side, op, len, flags | flags_pick(side->node->model));
}

/* A lingering close consumes messages that the model never sees. */
static bool may_be_discarded(const struct side *side)
{
	return !side->other->ep || side->other->closed_ns >= side->started_ns;
}

/* False if the peer is going. */
static bool side_query(struct side *side, struct sluice_credits *credits)
{
	struct node *node = side->node;
	const uint64_t frames = sim_counters(node->model->sim)->sent;
	const int result = sluice_credits(node->ep, side->handle, credits);

	SIDE_CHECK(side, sim_counters(node->model->sim)->sent == frames, "a query made progress");
	if (side_is_going(side, result))
		return false;

	const struct sluice_cost credit = { credits->sends, credits->bytes };
	const struct sluice_cost left = promise_left(side);

	SIDE_CHECK(side, result == 0 && credits->limit <= SLUICE_LIMIT_HANDSHAKE, "a query failed");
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
	return true;
}

/* Withdrawn sends keep their places until they complete, and all peers share four backlogs. */
static bool backlog_may_be_full(struct side *side)
{
	struct node *node = side->node;
	const struct sluice_cost bound = node->options.backlog;
	const struct sluice_cost used = sim_usage(node->model->sim, node->host).backlog;
	const struct message *message;
	uint32_t kept = 0;

	TAILQ_FOREACH(message, &side->sent, next)
		kept += message_is_withdrawn(message) && !message->completed;
	return kept >= bound.sends || used.sends >= 4 * bound.sends ||
	       used.bytes + cost_of(node, SLUICE_OP_SEND, 1).bytes > 4 * bound.bytes;
}

void move_query(struct node *node)
{
	struct side *side = side_pick(node);
	struct sluice_credits credits;

	if (!side || !side_query(side, &credits) || !within_budget(node->model))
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

static void send_several(struct node *node, unsigned int count)
{
	struct side *side = side_pick(node);
	const uint32_t flags = one_in(node->model, 3) ? SLUICE_QUEUE : 0;

	while (side && count-- > 0 && side_try(side, len_pick(side), flags))
		;
}

void move_send(struct node *node)
{
	send_several(node, 1);
}

void move_burst(struct node *node)
{
	send_several(node, below(node->model, 48));
}

/* The longest message, of up to @len bytes, that the promise covers. False if there is none. */
static bool longest_promised(struct side *side, size_t *len)
{
	const struct sluice_cost left = promise_left(side);
	size_t low = 0;

	if (cost_fits(cost_of(side->node, SLUICE_OP_SEND, *len), left))
		return true;
	for (size_t high = MIN(*len, side->node->limits.max_eager_bytes); low < high;) {
		const size_t middle = (low + high + 1) / 2;

		if (cost_fits(cost_of(side->node, SLUICE_OP_SEND, middle), left))
			low = middle;
		else
			high = middle - 1;
	}
	*len = low;
	return cost_fits(cost_of(side->node, SLUICE_OP_SEND, low), left);
}

/* Ask about every peer first, and then spend the answers to the last byte, in any order. */
void move_spend(struct node *node)
{
	struct sluice_credits credits;

	for (unsigned int i = 0; i < node->side_count; i++)
		side_query(node->sides[i], &credits);
	for (unsigned int tries = 0; tries < 100 && node->side_count > 0; tries++) {
		struct side *side = side_pick(node);
		size_t len = len_pick(side);

		if (!side->going && longest_promised(side, &len))
			side_try(side, len, 0);
	}
}

static struct reservation reservation_take(struct node *node)
{
	const unsigned int i = below(node->model, node->reservation_count);
	const struct reservation r = node->reservations[i];

	SIDE_CHECK(r.side, sim_matches(r.data, r.len, r.handle), "a reservation changed");
	node->reservations[i] = node->reservations[--node->reservation_count];
	node->stale_reservation = r.handle;
	return r;
}

void move_commit(struct node *node)
{
	struct model *m = node->model;

	if (node->reservation_count == 0)
		return;

	const struct reservation r = reservation_take(node);
	const size_t len = one_in(m, 2) ? r.len : below(m, r.len + 1);
	const uint64_t imm = message_pick_imm(r.side);

	if (one_in(m, 8)) {
		const int result = sluice_commit(node->ep, r.handle, r.len + 1, imm, 0);

		if (result == -EPIPE && side_is_going(r.side, result))
			return;
		EXPECT(node, result, -EMSGSIZE);
	}
	sim_fill(r.data, len, message_next_imm(m));

	const int result = sluice_commit(node->ep, r.handle, len, imm, flags_pick(m));

	/* Only failure voids a reservation: a drain waits for it. */
	if (result == -EPIPE && side_is_going(r.side, result))
		return;
	SIDE_CHECK(r.side, result == 0 && !r.side->ended, "commit gave %d", result);
	message_accept(r.side, len, imm);
	m->sights[SAW_COMMIT]++;
}

void move_abandon(struct node *node)
{
	if (node->reservation_count > 0)
		EXPECT(node, sluice_abandon(node->ep, reservation_take(node).handle), 0);
}

/* The backlog is the newest messages, so the model knows which can still be cancelled. */
void move_cancel(struct node *node)
{
	struct side *side = side_pick(node);
	struct sluice_credits credits;
	struct message *message;
	unsigned int newer = 0;

	if (!side || !side_query(side, &credits))
		return;
	TAILQ_FOREACH_REVERSE(message, &side->sent, message_list, next) {
		if (one_in(node->model, 4))
			break;
		newer += !message->cancelled;
	}
	if (!message)
		return;

	const int result = sluice_cancel(node->ep, side->handle, message);
	const bool waits = message->wants_completion && !message->cancelled;

	SIDE_CHECK(side,
		   result == (waits && newer < credits.backlog ? 0 : -ENOENT) ||
			   (waits && side->has_too_long && (result == 0 || result == -ENOENT)),
		   "cancel gave %d, %u from the end of a backlog of %u", result, newer,
		   credits.backlog);
	if (result != 0)
		return;
	message->cancelled = true;
	side->unconsumed -= !message->too_long;
	node->model->sights[SAW_CANCEL]++;
}

void side_notify(struct side *side, struct sluice_cost cost)
{
	const int result = sluice_notify_credits(side->node->ep, side->handle, cost);

	if (side_is_going(side, result))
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

	struct sluice_cost cost = cost_of(node, SLUICE_OP_SEND, len_pick(side));
	const uint32_t times = PICK(node->model, 1, 1, 2, 10);

	side_notify(side, (struct sluice_cost){ times * cost.sends, times * cost.bytes });
}

void move_flush(struct node *node)
{
	EXPECT(node, sluice_flush(node->ep), 0);
}

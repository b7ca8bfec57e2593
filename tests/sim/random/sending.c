/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves that send, put and get. */
#include "tests/sim/random/model.h"

/* What one seed may send, which keeps it quick. The rest of the model's room is for settling. */
#define BUDGET_MESSAGES (MAX_MESSAGES / 2)
#define BUDGET_BYTES	(1 << 20)

static int message_call(struct message *message, const struct iovec *iov, size_t count,
			uint32_t flags)
{
	struct sluice_endpoint *ep = message->side->node->ep;
	const sluice_peer_t peer = message->side->handle;
	const uint64_t imm = message_sent_imm(message);
	const uint32_t access_flags =
		(flags & ~SLUICE_NO_PACK) | (message->notifies ? SLUICE_NOTIFY : 0);

	if (message->op == SLUICE_OP_INJECT)
		return sluice_inject(ep, peer, iov->iov_base, iov->iov_len, imm, flags);
	if (message->op == SLUICE_OP_COPY && count == 1)
		return sluice_inject(ep, peer, iov->iov_base, iov->iov_len, imm,
				     flags | SLUICE_COPY);
	if (message->op == SLUICE_OP_COPY)
		return sluice_send(ep, peer, iov, count, imm, message, flags | SLUICE_COPY);
	if (message->op == SLUICE_OP_CALL)
		return call_start(message, iov, count, flags);
	if (message->op == SLUICE_OP_REPLY)
		return sluice_reply(ep, peer, message->request->call, iov, count, imm, flags);
	if (message->op == SLUICE_OP_ATOMIC)
		return sluice_atomic(ep, peer, &message->atomic, message->key, message->offset, imm,
				     message, access_flags | (message->fetches ? SLUICE_FETCH : 0));
	if (is_access(message->op))
		return (message->op == SLUICE_OP_PUT ? sluice_put : sluice_get)(
			ep, peer, iov, count, message->key, message->offset, imm, message,
			access_flags);
	if (message->wants_completion)
		flags |= SLUICE_COMPLETION;
	if (message->is_eager)
		flags |= SLUICE_EAGER | SLUICE_QUEUE | (message->is_buffered ? SLUICE_BUFFERED : 0);
	if (message->op == SLUICE_OP_TAGGED)
		return sluice_send_tagged(ep, peer, iov, count, message->tag, imm, message, flags);
	return sluice_send(ep, peer, iov, count, imm, message, flags);
}

static struct buffer *message_buffer_new(const struct message *message)
{
	struct model *m = message->side->node->model;
	const size_t len = message->len;
	uint8_t *contents = message->op == SLUICE_OP_GET ? NULL : pattern_new(len, message->imm);
	const size_t count = message->op == SLUICE_OP_INJECT ? 1 : buffer_pick_count(m, len);
	/* A request or a reply takes an entry for itself. */
	const size_t most = message->side->node->limits.max_iov - (message_bytes(message) > len);
	struct buffer *buffer = buffer_new(m, contents, len, MIN(count, most));

	free(contents);
	return buffer;
}

bool message_offer(struct message *message, uint32_t flags)
{
	struct side *side = message->side;
	struct iovec iov[MAX_PIECES];

	message->buffer = message_buffer_new(message);
	memcpy(iov, message->buffer->pieces, message->buffer->count * sizeof(*iov));

	const struct snapshot before = snapshot_take(side);
	const int result = message_call(message, iov, message->buffer->count, flags);
	const bool is_complete = result == 1 && message->is_buffered;

	/* It needs room in the backlog, and so ends any promise. One that is refused ends none. */
	const struct sluice_cost promise = side->promise;

	if (message->segment_count > 0)
		side->promise = (struct sluice_cost){ 0 };

	const bool accepted =
		side_judge(side, &before, message->op, message->len, is_complete ? 0 : result);

	if (!accepted)
		side->promise = promise;
	explicit_bzero(iov, sizeof(iov));
	if (accepted)
		message_accept(message);
	if (is_complete)
		completion_check(side, &(struct sluice_event){ .type = SLUICE_EVENT_SENT,
							       .context = message,
							       .len = message->len });
	if (!accepted || !(message->wants_completion || message->op == SLUICE_OP_CALL)) {
		buffer_free(message->buffer);
		message->buffer = NULL;
	}
	return accepted;
}

static bool side_operate(struct side *side, enum sluice_op op, size_t len, uint32_t flags)
{
	struct model *m = side->node->model;
	struct message *message = message_draft(side, op, len);

	if (is_access(op)) {
		access_aim(message);
		message->wants_completion = true;
	} else if (op == SLUICE_OP_TAGGED && sim_chance(m->sim, m->eager_chance)) {
		message_make_eager(message);
		message->wants_completion = true;
	} else if (op == SLUICE_OP_SEND || op == SLUICE_OP_TAGGED) {
		message->wants_completion = message_is_large(message) || one_in(m, 2);
	}
	return message_offer(message, flags);
}

static bool side_reserve(struct side *side, size_t len)
{
	struct node *node = side->node;
	const struct snapshot before = snapshot_take(side);
	struct reservation r = { .side = side, .len = len };

	if (!side_judge(side, &before, SLUICE_OP_RESERVE, len,
			sluice_reserve(node->ep, side->handle, len, &r.data, &r.handle)))
		return false;
	SIDE_CHECK(side, (uintptr_t)r.data % node->limits.alignment == 0, "reserved misaligned");
	sim_fill(r.data, len, r.handle);
	node->reservations[node->reservation_count++] = r;
	return true;
}

static enum sluice_op plain_op_pick(struct node *node, size_t len, bool may_reserve)
{
	if (sim_chance(node->model->sim, node->model->copy_chance))
		return SLUICE_OP_COPY;
	if (len > node->limits.max_inject_bytes)
		return SLUICE_OP_SEND;
	if (may_reserve && node->reservation_count < MAX_KEPT && one_in(node->model, 8))
		return SLUICE_OP_RESERVE;
	return one_in(node->model, 2) ? SLUICE_OP_INJECT : SLUICE_OP_SEND;
}

bool side_send(struct side *side, size_t len, uint32_t flags)
{
	return side_operate(side, plain_op_pick(side->node, len, false), len, flags);
}

size_t side_pick_len(struct side *side)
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
	const size_t extra = m->call_chance > 0 && edge > CALL_EXTRA_BYTES && one_in(m, 2)
				     ? CALL_EXTRA_BYTES
				     : 0;

	return edge - extra - 1 + below(m, 3);
}

uint32_t flags_pick(struct model *m)
{
	return PICK(m, 0, 0, SLUICE_MORE, SLUICE_MORE, SLUICE_NO_PACK,
		    SLUICE_MORE | SLUICE_NO_PACK);
}

bool model_may_send(const struct model *m)
{
	return m->message_count < BUDGET_MESSAGES && m->bytes_sent < BUDGET_BYTES;
}

/* SLUICE_OP_SEND stands for all the plain operations but a call. */
static enum sluice_op op_pick(struct model *m)
{
	if (sim_chance(m->sim, m->tagged_chance))
		return SLUICE_OP_TAGGED;
	if (sim_chance(m->sim, m->access_chance))
		return one_in(m, 2) ? SLUICE_OP_PUT : SLUICE_OP_GET;
	return sim_chance(m->sim, m->call_chance) ? SLUICE_OP_CALL : SLUICE_OP_SEND;
}

bool side_try(struct side *side, enum sluice_op op, size_t len, uint32_t flags)
{
	if (op == SLUICE_OP_SEND)
		op = plain_op_pick(side->node, len, !(flags & SLUICE_QUEUE));
	if (!model_may_send(side->node->model))
		return false;
	if (op == SLUICE_OP_RESERVE)
		return side_reserve(side, len);
	return side_operate(side, op, len, flags | flags_pick(side->node->model));
}

static void send_several(struct node *node, unsigned int count)
{
	struct side *side = side_pick(node);
	const uint32_t flags = one_in(node->model, 3) ? SLUICE_QUEUE : 0;

	while (side && count-- > 0) {
		const enum sluice_op op = op_pick(node->model);
		const bool large = op != SLUICE_OP_SEND &&
				   sim_chance(node->model->sim, node->model->large_chance);
		const size_t len = large ? node->limits.max_eager_bytes + below(node->model, 12000)
					 : side_pick_len(side);

		if (!side_try(side, op, len, flags))
			return;
	}
}

void move_send(struct node *node)
{
	send_several(node, 1);
}

void move_burst(struct node *node)
{
	send_several(node, below(node->model, 48));
}

/* Start a large put or get, and end a key at its target a few round trips later. */
void move_cut_access(struct node *node)
{
	struct model *m = node->model;
	struct side *side = side_pick(node);

	if (!side || m->access_chance == 0 ||
	    !side_try(side, one_in(m, 2) ? SLUICE_OP_PUT : SLUICE_OP_GET, 60000, 0))
		return;
	sim_run_for(m->sim, below(m, 8 * m->delay_ns));
	move_deregister(side->other);
}

/* The poll sends it, so it takes its place in the order as if it had been sent here. */
void move_post(struct node *node)
{
	struct model *m = node->model;
	struct side *side = side_pick(node);
	struct sluice_credits credits;

	/* A drain would drop the post, and still let a later commit through. */
	if (!side || node->reservation_count > 0 || !model_may_send(m) ||
	    !side_query(side, &credits))
		return;

	struct message *message = message_draft(side, SLUICE_OP_COPY, side_pick_len(side));
	struct buffer *buffer = message_buffer_new(message);
	const int result = sluice_post(node->ep, side->handle, 0, buffer->pieces, buffer->count,
				       message_sent_imm(message), 0);

	buffer_free(buffer);
	SIDE_CHECK(side, result == 0 || (result == -EAGAIN && side->posts > 0), "a post gave %d",
		   result);
	if (result != 0)
		return;
	message->posted = true;
	message_accept(message);
	side->posts++;
	sim_poll(m->sim, node->host);
}

/* Ask about every peer first, and then spend the answers to the last byte, in any order. */
void move_spend(struct node *node)
{
	struct sluice_credits credits;

	for (unsigned int i = 0; i < node->side_count; i++)
		side_query(node->sides[i], &credits);
	for (unsigned int tries = 0; tries < 100 && node->side_count > 0; tries++) {
		struct side *side = side_pick(node);
		const enum sluice_op op = op_pick(node->model);
		size_t len = side_pick_len(side);

		if (!side->going && side_longest_promised(side, op, &len))
			side_try(side, op, len, 0);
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

/* Only failure voids one: a drain waits for it. It is void for good, even if the handle redials. */
static bool reservation_is_void(const struct reservation *r, int result)
{
	r->side->going |= result == -EPIPE;
	return result == -EPIPE;
}

void move_commit(struct node *node)
{
	struct model *m = node->model;

	if (node->reservation_count == 0)
		return;

	const struct reservation r = reservation_take(node);
	const size_t len = one_in(m, 2) ? r.len : below(m, r.len + 1);
	struct message *message = message_draft(r.side, SLUICE_OP_RESERVE, len);
	const uint64_t imm = message_sent_imm(message);

	if (one_in(m, 8)) {
		const int result = sluice_commit(node->ep, r.handle, r.len + 1, imm, 0);

		if (reservation_is_void(&r, result))
			return;
		EXPECT(node, result, -EMSGSIZE);
	}
	sim_fill(r.data, len, message->imm);

	const int result = sluice_commit(node->ep, r.handle, len, imm, flags_pick(m));

	if (reservation_is_void(&r, result))
		return;
	SIDE_CHECK(r.side, result == 0 && !r.side->ended, "commit gave %d", result);
	message_accept(message);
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
	const bool may_have_begun = message->segment_count > 0 && newer + 1 == credits.backlog;

	SIDE_CHECK(side,
		   result == (waits && newer < credits.backlog ? 0 : -ENOENT) ||
			   (waits && (side->backlog_is_vague || may_have_begun) &&
			    (result == 0 || result == -ENOENT)),
		   "cancel gave %d, %u from the end of a backlog of %u", result, newer,
		   credits.backlog);
	if (result != 0)
		return;
	message->cancelled = true;
	side->unconsumed -= is_plain(message->op) && !message->too_long;
	node->model->sights[SAW_CANCEL]++;
}

void move_flush(struct node *node)
{
	EXPECT(node, sluice_flush(node->ep), 0);
}

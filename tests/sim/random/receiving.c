/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves that receive, probe for and claim tagged messages. */
#include "tests/sim/random/model.h"

/* The rest of the model's room is for sweeping up. */
#define BUDGET_RECEIVES (MAX_RECEIVES / 4)

#define TAG_LOW_BITS  UINT64_C(3)
#define TAG_HIGH_BITS (UINT64_C(3) << 62)

/* Few, so that they collide; and at both ends of the word. */
uint64_t tag_pick(struct model *m)
{
	const uint64_t kind = below(m, m->tag_kinds);

	return (kind & TAG_LOW_BITS) | (kind >> 2) << 62;
}

static bool may_receive(const struct model *m)
{
	return m->tagged_chance > 0 && m->receive_count < BUDGET_RECEIVES;
}

/* The next turn, which counts for nothing until the caller raises receive_count. */
static struct receive *receive_draft(struct node *node, struct side *side, uint64_t tag,
				     uint64_t ignore)
{
	struct model *m = node->model;

	NODE_CHECK(node, m->receive_count < MAX_RECEIVES, "the model is full");
	m->receives[m->receive_count] = (struct receive){
		.node = node,
		.side = side,
		.tag = tag,
		.ignore = ignore,
		.posted_tick = tick(m),
		.kept_tick = NEVER,
	};
	return &m->receives[m->receive_count];
}

static struct receive *receive_pick(struct node *node)
{
	struct model *m = node->model;
	struct side *side = one_in(m, 6) ? node->last_ended : side_pick(node);
	const uint64_t ignore = PICK(m, 0, TAG_NAME_MASK, TAG_NAME_MASK, TAG_NAME_MASK | 1,
				     ~TAG_LOW_BITS, ~TAG_HIGH_BITS, UINT64_MAX);
	const bool any = one_in(m, 2);
	const uint64_t noise = below(m, UINT64_MAX) & ignore;

	return receive_draft(node, any ? NULL : side, tag_pick(m) ^ noise, ignore);
}

static sluice_peer_t receive_peer(const struct receive *receive)
{
	return receive->side ? receive->side->handle : SLUICE_ANY_PEER;
}

/* Nothing more can come from the peer, so @receive may have left nothing behind. */
static void receive_found_peer_gone(struct receive *receive)
{
	NODE_CHECK(receive->node, receive->side && !receive->foreseen, "-EPIPE for no cause");
	receive->side->going = true;
	receive->gave_up_tick = NEVER;
}

static size_t room_pick(const struct receive *receive)
{
	struct model *m = receive->node->model;
	const size_t guess = one_in(m, 4) ? below(m, 160000 >> below(m, 5)) : m->usual_len;
	const size_t len = receive->foreseen ? receive->foreseen->len : guess;

	return PICK(m, len, len, len, len + 1 + below(m, 64), below(m, len + 1), len - (len > 0),
		    0);
}

/* False if there are too many. */
static bool receive_post(struct receive *receive)
{
	struct node *node = receive->node;
	struct model *m = node->model;
	const size_t len = room_pick(receive);
	struct buffer *buffer = buffer_new(m, NULL, len, buffer_pick_count(m, len));
	const bool full = node->receives_due == node->options.max_receives;
	struct iovec iov[MAX_PIECES];

	memcpy(iov, buffer->pieces, buffer->count * sizeof(*iov));

	const int result =
		receive->claim
			? sluice_recv_claimed(node->ep, receive->claim, iov, buffer->count, receive)
			: sluice_recv(node->ep, receive_peer(receive), iov, buffer->count,
				      receive->tag, receive->ignore, receive, 0);

	explicit_bzero(iov, sizeof(iov));
	NODE_CHECK(node, result == (full ? -ENOBUFS : 0) || result == -EPIPE,
		   "a receive gave %d with %u outstanding", result, node->receives_due);
	if (result == 0) {
		receive->buffer = buffer;
		node->receives_due++;
		if (receive->foreseen)
			receive->foreseen->side->sink->matched_due++;
	} else {
		buffer_free(buffer);
	}
	if (result == -EPIPE)
		receive_found_peer_gone(receive);
	m->receive_count += !receive->claim && result != -ENOBUFS;
	m->sights[SAW_RECEIVES_FULL] += result == -ENOBUFS;
	return result != -ENOBUFS;
}

void move_receive(struct node *node)
{
	struct model *m = node->model;
	unsigned int count = PICK(m, 1, 1, 1, below(m, 16));

	while (count-- > 0 && may_receive(m) && receive_post(receive_pick(node)))
		;
}

static void probe_found_none(struct receive *probe, int result)
{
	struct node *node = probe->node;

	if (result == -EPIPE) {
		receive_found_peer_gone(probe);
		return;
	}
	NODE_CHECK(node, result == -ENOMSG && !(probe->side && probe->side->ended),
		   "a probe gave %d", result);
	NODE_CHECK(node, host_at(node->model->sim, node->host)->port.rx_waiting == 0,
		   "a probe gave up with frames unread");
	probe->gave_up_tick = probe->posted_tick;
}

void move_probe(struct node *node)
{
	struct model *m = node->model;
	struct sluice_match match;

	if (!may_receive(m))
		return;

	struct receive *probe = receive_pick(node);
	const bool claims = node->claim_count < MAX_KEPT && one_in(m, 2);
	const int result = sluice_probe(node->ep, receive_peer(probe), probe->tag, probe->ignore,
					&match, claims ? SLUICE_CLAIM : 0);

	m->receive_count++;
	if (result != 0) {
		probe_found_none(probe, result);
		return;
	}
	NODE_CHECK(node, claims == (match.claim != 0), "a probe has the wrong claim");
	receive_found(probe, &match, claims);
	m->sights[claims ? SAW_CLAIM : SAW_PEEK]++;
	if (claims) {
		probe->claim = match.claim;
		probe->foreseen = probe->message;
		node->claims[node->claim_count++] = probe;
	} else if (one_in(m, 2)) {
		struct receive *receive =
			receive_draft(node, probe->side, probe->tag, probe->ignore);

		receive->foreseen = probe->message;
		receive_post(receive);
	}
}

void move_receive_claimed(struct node *node)
{
	if (node->claim_count == 0)
		return;

	const unsigned int i = below(node->model, node->claim_count);
	struct receive *receive = node->claims[i];

	receive->posted_tick = tick(node->model);
	if (!receive_post(receive))
		return;
	node->stale_claim = receive->claim;
	node->claims[i] = node->claims[--node->claim_count];
}

static void receive_cancel(struct receive *receive)
{
	struct node *node = receive->node;
	const sluice_peer_t peer = one_in(node->model, 3) ? SLUICE_ANY_PEER : receive_peer(receive);
	const int result = sluice_cancel(node->ep, peer, receive);

	if (result == -EPIPE && peer != SLUICE_ANY_PEER) {
		receive->side->going = true;
		return;
	}
	if (result == -ENOENT) {
		if (receive->kept_tick == NEVER)
			receive->kept_tick = tick(node->model);
		return;
	}
	NODE_CHECK(node,
		   result == 0 && receive->buffer && !receive->cancelled && !receive->foreseen &&
			   receive->kept_tick == NEVER,
		   "cancelling a receive gave %d", result);
	receive->cancelled = true;
	receive->gave_up_tick = tick(node->model);
}

static bool is_of_endpoint(const struct receive *receive, const struct node *node)
{
	return receive->node == node && receive->posted_tick > node->opened_tick;
}

void move_cancel_receive(struct node *node)
{
	struct model *m = node->model;

	for (unsigned int i = m->receive_count; i-- > 0;) {
		if (is_of_endpoint(&m->receives[i], node) &&
		    one_in(m, m->receives[i].buffer ? 3 : 30)) {
			receive_cancel(&m->receives[i]);
			return;
		}
	}
}

void node_cancel_receives(struct node *node)
{
	struct model *m = node->model;

	for (unsigned int i = 0; i < m->receive_count; i++)
		if (m->receives[i].node == node && m->receives[i].buffer)
			receive_cancel(&m->receives[i]);
}

void node_sweep(struct node *node)
{
	while (node->receives_due < MIN(node->options.max_receives, 4)) {
		if (node->claim_count > 0)
			move_receive_claimed(node);
		else
			receive_post(receive_draft(node, NULL, 0, UINT64_MAX));
	}
}

void node_forget_receives(struct node *node)
{
	struct model *m = node->model;

	for (struct receive *receive = m->receives; receive < m->receives + m->receive_count;
	     receive++) {
		if (receive->node == node && receive->buffer) {
			buffer_retire(m, receive->buffer);
			receive->buffer = NULL;
		}
	}
	node->receives_due = node->claim_count = 0;
	node->stale_claim = 0;
}

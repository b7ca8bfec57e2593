/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves that must be refused. The model books nothing, so any effect shows up later. */
#include "tests/sim/random/model.h"

#define UNKNOWN_FLAG (1U << 30)

static void expect_dead(struct node *node, sluice_peer_t peer, int error)
{
	struct sluice_endpoint *ep = node->ep;
	struct sluice_credits credits;
	sluice_reservation_t reservation;
	void *data;

	EXPECT(node, sluice_inject(ep, peer, "x", 1, 0, SLUICE_QUEUE), error);
	EXPECT(node, sluice_send(ep, peer, NULL, 0, 0, NULL, SLUICE_COMPLETION), error);
	EXPECT(node, sluice_send_tagged(ep, peer, NULL, 0, 0, 0, NULL, 0), error);
	EXPECT(node, sluice_put(ep, peer, NULL, 0, 1, 0, 0, NULL, 0), error);
	EXPECT(node, sluice_get(ep, peer, NULL, 0, 1, 0, 0, NULL, SLUICE_QUEUE), error);
	EXPECT(node, sluice_reserve(ep, peer, 1, &data, &reservation), error);
	EXPECT(node, sluice_credits(ep, peer, &credits), error);
	EXPECT(node, sluice_notify_credits(ep, peer, node->limits.floor), error);
	EXPECT(node, sluice_disconnect(ep, peer, 0, SLUICE_ABORT), error);
}

static void expect_forgotten(struct node *node, sluice_peer_t peer, int error)
{
	struct sluice_endpoint *ep = node->ep;
	struct sluice_peer_stats stats = { 0 };
	char text[SLUICE_ADDRESS_MAX];

	expect_dead(node, peer, error);
	EXPECT(node, sluice_cancel(ep, peer, NULL), peer == SLUICE_ANY_PEER ? -ENOENT : error);
	EXPECT(node, sluice_peer_address(ep, peer, text, sizeof(text)), error);
	EXPECT(node, sluice_peer_stats(ep, peer, &stats), error);
	EXPECT(node, sluice_peer_set_user(ep, peer, NULL), error);
	EXPECT(node, sluice_peer_set_timeout(ep, peer, SIM_MS), error);
	EXPECT(node, sluice_peer_set_caps(ep, peer, &node->limits.floor, NULL), error);
}

static uint64_t made_up_handle(struct model *m)
{
	return PICK(m, 0, UINT64_MAX, below(m, UINT64_MAX));
}

void move_bad_peer(struct node *node)
{
	const struct side *ended = node->last_ended;
	const sluice_peer_t made_up = made_up_handle(node->model);
	struct sluice_match match;

	expect_forgotten(node, made_up, -EBADF);
	if (made_up != SLUICE_ANY_PEER) {
		EXPECT(node, sluice_probe(node->ep, made_up, 0, 0, &match, 0), -EBADF);
		if (node->receives_due < node->options.max_receives)
			EXPECT(node, sluice_recv(node->ep, made_up, NULL, 0, 0, 0, NULL, 0),
			       -EBADF);
	}
	if (ended && ended->ended_poll == node->polls)
		expect_dead(node, ended->handle, -EPIPE);
	else if (ended)
		expect_forgotten(node, ended->handle, -EPIPE);
}

void move_bad_handle(struct node *node)
{
	struct sluice_endpoint *ep = node->ep;
	const bool stale = one_in(node->model, 2);
	const uint64_t message = stale ? node->stale_message : made_up_handle(node->model);
	const uint64_t reservation = stale ? node->stale_reservation : made_up_handle(node->model);
	const uint64_t claim = stale ? node->stale_claim : made_up_handle(node->model);

	if (node->receives_due < node->options.max_receives)
		EXPECT(node, sluice_recv_claimed(ep, claim, NULL, 0, NULL), -EBADF);
	EXPECT(node, sluice_deregister(ep, made_up_handle(node->model)), -EBADF);
	EXPECT(node, sluice_hold(ep, message), -EBADF);
	EXPECT(node, sluice_release(ep, message), -EBADF);
	EXPECT(node, sluice_commit(ep, reservation, 0, 0, 0), -EBADF);
	EXPECT(node, sluice_abandon(ep, reservation), -EBADF);
	/* A handle of one kind is no handle of the other. */
	if (node->held_count > 0)
		EXPECT(node, sluice_abandon(ep, node->held[0].message), -EBADF);
	if (node->reservation_count > 0)
		EXPECT(node, sluice_release(ep, node->reservations[0].handle), -EBADF);
	if (node->claim_count > 0)
		EXPECT(node, sluice_release(ep, node->claims[0]->claim), -EBADF);
}

/* Lengths are refused before any byte is read, so none of these buffers is as long as it claims. */
static void misuse_peer(struct node *node, sluice_peer_t peer)
{
	struct sluice_endpoint *ep = node->ep;
	const struct sluice_limits *limits = &node->limits;
	const struct sluice_cost tiny = { 1, limits->floor.bytes - 1 };
	char byte = 0;
	const struct iovec over_eager = { &byte, limits->max_eager_bytes + 1 };
	const struct iovec wrapping[] = { { &byte, SIZE_MAX }, { &byte, 2 } };
	struct iovec *many = sim_zalloc((limits->max_iov + 1) * sizeof(*many));
	sluice_reservation_t reservation;
	void *data;

	EXPECT(node, sluice_inject(ep, peer, &byte, limits->max_inject_bytes + 1, 0, 0), -EMSGSIZE);
	EXPECT(node, sluice_inject(ep, peer, NULL, 1, 0, 0), -EINVAL);
	EXPECT(node, sluice_inject(ep, peer, &byte, 1, 0, UNKNOWN_FLAG), -EINVAL);
	EXPECT(node, sluice_send(ep, peer, &over_eager, 1, 0, NULL, SLUICE_QUEUE), -EMSGSIZE);
	EXPECT(node, sluice_send(ep, peer, wrapping, 2, 0, NULL, SLUICE_COMPLETION), -EMSGSIZE);
	EXPECT(node, sluice_send(ep, peer, many, limits->max_iov + 1, 0, NULL, 0), -E2BIG);
	EXPECT(node, sluice_send(ep, peer, NULL, 1, 0, NULL, 0), -EINVAL);
	EXPECT(node, sluice_send_tagged(ep, peer, &over_eager, 1, 0, 0, NULL, 0), -EMSGSIZE);
	EXPECT(node, sluice_put(ep, peer, wrapping, 2, 1, 0, 0, NULL, 0), -EMSGSIZE);
	EXPECT(node, sluice_get(ep, peer, many, limits->max_iov + 1, 1, 0, 0, NULL, 0), -E2BIG);
	EXPECT(node, sluice_get(ep, peer, NULL, 0, 1, 0, 0, NULL, UNKNOWN_FLAG), -EINVAL);
	EXPECT(node, sluice_recv(ep, peer, many, limits->max_iov + 1, 0, 0, NULL, 0), -E2BIG);
	EXPECT(node, sluice_recv(ep, peer, NULL, 0, 0, 0, NULL, UNKNOWN_FLAG), -EINVAL);
	EXPECT(node, sluice_probe(ep, peer, 0, 0, NULL, SLUICE_CLAIM), -EINVAL);
	EXPECT(node, sluice_reserve(ep, peer, SIZE_MAX, &data, &reservation), -EMSGSIZE);
	EXPECT(node, sluice_reserve(ep, peer, 1, NULL, &reservation), -EINVAL);
	EXPECT(node, sluice_credits(ep, peer, NULL), -EINVAL);
	EXPECT(node, sluice_disconnect(ep, peer, 0, UNKNOWN_FLAG), -EINVAL);
	EXPECT(node, sluice_peer_address(ep, peer, &byte, 1), -ENOSPC);
	EXPECT(node, sluice_peer_set_timeout(ep, peer, SIM_MS - 1), -EINVAL);
	EXPECT(node, sluice_peer_set_caps(ep, peer, NULL, &tiny), -EINVAL);
	free(many);
}

void move_bad_argument(struct node *node)
{
	struct sluice_endpoint *ep = node->ep;
	const char *address = sim_address(node->model->sim, 0);
	const struct sluice_connect_options wordy = {
		.data = "",
		.data_len = node->limits.max_connect_bytes + 1,
	};
	struct side *side = side_pick(node);
	struct sluice_credits credits;
	struct sluice_cost cost;
	sluice_peer_t peer;
	sluice_key_t key;
	char byte = 0;

	EXPECT(node, sluice_connect(ep, address, &wordy, &peer), -EMSGSIZE);
	EXPECT(node, sluice_connect(ep, "nowhere", NULL, &peer), -EINVAL);
	EXPECT(node, sluice_connect(ep, address, NULL, NULL), -EINVAL);
	EXPECT(node, sluice_cost(ep, SLUICE_OP_INJECT, SIZE_MAX, &cost), -EMSGSIZE);
	EXPECT(node, sluice_address(ep, &byte, 1), -ENOSPC);
	EXPECT(node, sluice_register(ep, &byte, 1, UNKNOWN_FLAG, NULL, &key), -EINVAL);
	EXPECT(node, sluice_poll(ep, NULL, 1), -EINVAL);
	EXPECT(node, sluice_stats(ep, NULL), -EINVAL);
	if (side && sluice_credits(ep, side->handle, &credits) == 0)
		misuse_peer(node, side->handle);
}

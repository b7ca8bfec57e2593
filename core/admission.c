/* SPDX-License-Identifier: BSD-3-Clause */
/* How the identities of an endpoint with keys share its peer slots. */
#include "core/endpoint.h"

uint64_t admission_identity(const struct sluice_endpoint *ep, const struct session *session)
{
	return secret_hash(&ep->peers.secret, session->key.name, strlen(session->key.name)) | 1;
}

static uint32_t account_with_most_peers(const struct shares *shares)
{
	uint32_t most = ACCOUNT_COMMON + 1;

	for (uint32_t i = most; i < shares->account_count; i++) {
		if (shares->accounts[i].live_count > shares->accounts[most].live_count)
			most = i;
	}
	return most;
}

/* When it opened, a message last came, or we last sent anything that needed an ack. */
static uint64_t conn_active_ns(const struct conn *conn)
{
	return max_u64(conn->stream.rx.active_ns, conn->path.capacity.sent_ns);
}

/* Of the peers in @account but ourselves, the one that has been idle for longest. */
static struct conn *idlest_conn(struct sluice_endpoint *ep, uint32_t account)
{
	struct conn *idlest = NULL;

	for (uint32_t i = 0; i < ep->peers.used_count; i++) {
		struct conn *conn = &ep->peers.slots[i].conn;

		if (ep->peers.slots[i].in_use && conn->state != CONN_ENDED &&
		    conn->session != NULL && stream_account_index(&conn->stream) == account &&
		    (idlest == NULL || conn_active_ns(conn) < conn_active_ns(idlest)))
			idlest = conn;
	}
	return idlest;
}

/*
 * A peer that has ended keeps its slot while it has messages beyond the budget, which only the
 * application may discard. Its identity then leaves half of the slots beyond max_peers to others.
 */
static bool account_must_wait(const struct sluice_endpoint *ep, const struct account *account)
{
	return rma_bars_account(account, ep->engine.scheduler.now_ns) ||
	       (account->overdrawn_count > 0 &&
		account->stream_count >= (ep->max_peers + ep->peers.slot_count) / 2);
}

bool admission_make_room(struct sluice_endpoint *ep, const struct session *caller)
{
	const struct shares *shares = &ep->engine.streams.shares;
	const struct account *own = shares_find_account(shares, admission_identity(ep, caller));

	if (own != NULL && account_must_wait(ep, own))
		return false;
	if (ep->engine.live_count < ep->max_peers)
		return true;

	const uint32_t most = account_with_most_peers(shares);

	/* The two must not simply change places. */
	if (shares->accounts[most].live_count < (own != NULL ? own->live_count : 0) + 2)
		return true;
	/* The evicted peer keeps its slot until it has been told. */
	if (peers_are_full(&ep->peers))
		return false;

	struct conn *idlest = idlest_conn(ep, most);

	if (idlest != NULL)
		conn_evict(idlest, CLOSE_DISPLACED);
	return true;
}

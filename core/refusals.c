/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Failing fast: when a driver's word that nobody is at an address ends a connection. A driver may
 * speak in the middle of any call, so its word is only noted. The peer's timer acts on it, after
 * reading what had come before.
 *
 * A host refuses only what is sent to it. So an idle connection knocks, with a PING that the path
 * does not track. A peer that is slow to answer therefore causes no resend and no trial of routes.
 */
#include "core/endpoint.h"

#define KNOCK_NS (20 * MS_NS)

/* Knocks pile up at a peer that does not poll, so the wait grows to this part of its silence. */
#define SILENCE_PARTS 8
#define MAX_KNOCK_NS  S_NS

static_assert(WIRE_CID_BYTES + offsetof(struct handshake, to_id) <= REFUSAL_QUOTE_BYTES,
	      "a quote has the sender's identifier");

/* The peer whose secret @refusal quotes, if the quoted packet still matters to it; or null. */
static struct peer *refusal_quoted_peer(struct peers *peers, const struct refusal *refusal)
{
	const uint8_t *hs = refusal->quote + WIRE_CID_BYTES;

	if (refusal->quote_bytes < WIRE_CID_BYTES)
		return NULL;
	if (load64(refusal->quote) != 0)
		return peers_by_cid_out(peers, load64(refusal->quote));
	if (refusal->quote_bytes < REFUSAL_QUOTE_BYTES)
		return NULL;

	struct peer *peer = peers_by_id(peers, load64(hs + offsetof(struct handshake, from_id)));
	const bool connects = peer != NULL && peer->conn.state == CONN_CONNECTING;

	return hs[offsetof(struct handshake, kind)] ==
			       (connects ? HANDSHAKE_HELLO : HANDSHAKE_WELCOME)
		       ? peer
		       : NULL;
}

static bool peer_heeds_refusals(const struct peer *peer, bool is_certain)
{
	if (peer->conn.state == CONN_CONNECTING)
		return peer->fails_fast;
	return is_certain || (peer->fails_fast && !peer->port_may_close);
}

/* Only the present route counts. Probes also go to addresses where the peer may never have been. */
static void peer_note_refusal(struct peer *peer, const struct driver *drv,
			      const struct refusal *refusal)
{
	struct conn *conn = &peer->conn;

	if (peer->link->driver != drv || !net_addr_equal(&peer->route.addr, &refusal->remote))
		return;
	peers_cold(&((struct sluice_endpoint *)drv->owner)->peers, peer)->refused_ns =
		conn->task.scheduler->polled_ns;
	if (!peer_heeds_refusals(peer, drv->private_link) ||
	    (conn->state == CONN_ENDED && conn->close.tries_left == 0))
		return;
	peer->is_refused = true;
	task_wake_by(&conn->task, conn->task.scheduler->now_ns);
}

COLD void refusals_note(struct driver *drv, const struct refusal *refusal)
{
	struct peers *peers = &((struct sluice_endpoint *)drv->owner)->peers;
	struct peer *peer = refusal_quoted_peer(peers, refusal);

	if (peer != NULL)
		peer_note_refusal(peer, drv, refusal);
	if (!drv->private_link || refusal->quote_bytes > 0)
		return;
	/* A connect may yet find the next process at that address. */
	for (peer = peers->slots; peer < peers->slots + peers->used_count; peer++) {
		if (peer->in_use && peer->conn.state != CONN_CONNECTING)
			peer_note_refusal(peer, drv, refusal);
	}
}

static void peer_knock(struct sluice_endpoint *ep, struct peer *peer)
{
	const struct tuple tuple = peer_tuple(peer);
	uint8_t *data = link_buffer(peer->link, NULL, false);

	if (data == NULL)
		return;
	/* Drivers pass on no refusal of what left from a spare port. */
	link_queue(peer->link,
		   peer->route.spare_port == 0 ? &peer->route : tuple_spare_route(&tuple, 0),
		   conn_write_probe(&peer->conn, (struct route_probe){ 0 }, data), false);
	ep->links_busy = true;
}

void refusals_watch(struct sluice_endpoint *ep, struct peer *peer)
{
	struct conn *conn = &peer->conn;

	/* While an ack is awaited, the path's own probes and their timer serve. */
	if (!peer_heeds_refusals(peer, false) || peer->link->params.memory_link ||
	    conn->state == CONN_CONNECTING || conn->state == CONN_ENDED || conn_awaits_ack(conn))
		return;

	const struct scheduler *scheduler = conn->task.scheduler;
	uint64_t *knock_ns = &peers_cold(&ep->peers, peer)->knock_ns;
	const uint64_t silence_ns = excess(*knock_ns, conn->heard_ns);
	const uint64_t wait_ns =
		max_u64(KNOCK_NS, min_u64(silence_ns / SILENCE_PARTS, MAX_KNOCK_NS));
	const uint64_t left_ns =
		excess(max_u64(*knock_ns, conn->heard_ns) + wait_ns, scheduler->polled_ns);

	if (left_ns == 0 && conn_can_probe(conn)) {
		*knock_ns = scheduler->polled_ns;
		peer_knock(ep, peer);
	}
	task_wake_by(&conn->task, scheduler->now_ns + (left_ns > 0 ? left_ns : KNOCK_NS));
}

void refusals_on_timer(struct sluice_endpoint *ep, struct peer *peer)
{
	const bool is_refused = peer->is_refused;

	peer->is_refused = false;
	if (!is_refused) {
		refusals_watch(ep, peer);
	} else if (peer->conn.state != CONN_CONNECTING || !names_move_on(ep, peer)) {
		peer->ended_by_refusal |= peer->conn.state != CONN_ENDED;
		conn_on_close(&peer->conn, CLOSE_ABORTED, 0);
	}
}

const char *refusals_explain(const struct peer *peer)
{
	const int status = peer->conn.close.status;

	if (status != -ECONNREFUSED && status != -ECONNRESET)
		return NULL;
	if (status == -ECONNREFUSED)
		return "Nothing listens at that address. Check the port, and that the peer is "
		       "running.";
	return peer->link->driver->private_link
		       ? "The peer's process has ended, or has closed its endpoint without a word."
		       : "The peer's host says that its port is closed. Its process has ended, or "
			 "a "
			 "firewall rejects our packets.";
}

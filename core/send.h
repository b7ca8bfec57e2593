/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The steps that every way of sending shares. Inline, so that each call is compiled for its form.
 */
#ifndef SLUICE_CORE_SEND_H
#define SLUICE_CORE_SEND_H

#include "core/endpoint.h"

#define COMMIT_FLAGS (SLUICE_MORE | SLUICE_NO_PACK)
#define INJECT_FLAGS (COMMIT_FLAGS | SLUICE_QUEUE)
#define SEND_FLAGS   (INJECT_FLAGS | SLUICE_COMPLETION)

static_assert(SLUICE_COMPLETION == MESSAGE_COMPLETION && SLUICE_NO_PACK == MESSAGE_NO_PACK,
	      "flags pass through");

/* The connection of a peer that still takes sends. */
static inline int sending_conn(const struct sluice_endpoint *ep, sluice_peer_t handle,
			       struct conn **conn)
{
	struct peer *peer;
	const int err = endpoint_live_peer(ep, handle, &peer);

	if (err != 0)
		return err;
	*conn = &peer->conn;
	return peer->conn.draining ? -EPIPE : 0;
}

static inline bool conn_affords(struct conn *conn, struct credit cost)
{
	return likely(credit_covers(tx_credit_left(&conn->tx_credit), cost)) ||
	       tx_credit_request(conn, cost);
}

static inline int conn_refuse(struct conn *conn)
{
	conn->counters->refusals++;
	return -EAGAIN;
}

static inline int sent(struct sluice_endpoint *ep, uint32_t flags)
{
	if (!(flags & SLUICE_MORE))
		endpoint_flush(ep);
	return 0;
}

/* With nothing else waiting to leave, hand the driver the frame first and do the books after. */
static inline bool send_inline(struct sluice_endpoint *ep, struct conn *conn,
			       const struct message *message)
{
	struct peer *peer = conn_peer(conn);

	if (!list_empty(&ep->engine.ready) || peer->local)
		return false;

	uint8_t *claimed = link_should_claim(&ep->link, message->len_bytes)
				   ? link_claim(&ep->link, &peer->route)
				   : NULL;
	uint8_t *data = claimed != NULL ? claimed : link_buffer(&ep->link);

	if (data == NULL)
		return false;
	conn_set_path(conn, peer->route.datagram_bytes);

	/*
	 * Only the ack delay needs the time, and on a link made of memory nothing is steered by
	 * that.
	 */
	const bool timed = ep->link.trailer_bytes != 0;
	const uint64_t now_ns = timed ? clock_now_ns(&ep->clock) : ep->engine.now_ns;
	const size_t len = conn_build_inline(conn, data, message, now_ns);

	if (len == 0)
		return false;
	if (claimed != NULL) {
		link_commit(&ep->link, len);
	} else {
		link_send(&ep->link, &peer->route, len);
		link_flush(&ep->link);
	}
	conn_book_inline(conn, *message, timed ? now_ns : clock_now_ns(&ep->clock));
	bulk_budget_on_call(&ep->bulk_budget, conn, now_ns);
	return true;
}

/* The tx_credit covers @message. */
static inline int send_covered(struct sluice_endpoint *ep, struct conn *conn,
			       const struct message *message)
{
	if (!(message->flags & SLUICE_MORE) && send_inline(ep, conn, message))
		return 0;
	sendq_accept(conn, message);
	return sent(ep, message->flags);
}

static inline uint64_t message_max_bytes(const struct conn *conn, const struct message *message)
{
	if (!(message->flags & SLUICE_COMPLETION))
		return WIRE_EAGER_BYTES;
	return message->opcode == OP_PLAIN ? min_u64(conn->max_message_bytes, WIRE_MAX_PLAIN_BYTES)
					   : WIRE_MAX_TRANSFER_BYTES;
}

static inline int send_message(struct sluice_endpoint *ep, sluice_peer_t peer,
			       const struct message *message)
{
	GUARD(ep);
	struct conn *conn;
	const int err = sending_conn(ep, peer, &conn);

	if (unlikely(err != 0))
		return err;
	if (unlikely(message->len_bytes > WIRE_EAGER_BYTES) &&
	    message->len_bytes > message_max_bytes(conn, message))
		return -EMSGSIZE;
	if (conn_affords(conn, message_price(message)))
		return send_covered(ep, conn, message);

	/* A copy goes out of line, so that the usual message can stay in registers. */
	const struct message copy = *message;

	if (!(message->flags & SLUICE_QUEUE) || !backlog_add(conn, &copy))
		return conn_refuse(conn);
	return sent(ep, message->flags);
}

/* Send the bytes of @iov as @message, of which the rest is filled in. */
static inline int send_gathered(struct sluice_endpoint *ep, sluice_peer_t peer,
				const struct iovec *iov, size_t iov_count, struct message message)
{
	const int err = iov_measure(iov, iov_count, &message.len_bytes);

	message.iov = iov;
	message.iov_count = (uint16_t)iov_count;
	return likely(err == 0) ? send_message(ep, peer, &message) : err;
}

#endif

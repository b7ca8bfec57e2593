/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that ask for credit and spend it. */
#include "core/endpoint.h"

#define COMMIT_FLAGS (SLUICE_MORE | SLUICE_NO_PACK)
#define INJECT_FLAGS (COMMIT_FLAGS | SLUICE_QUEUE)
#define SEND_FLAGS   (INJECT_FLAGS | SLUICE_COMPLETION)

static_assert(SLUICE_QUEUE == MESSAGE_QUEUE && SLUICE_COMPLETION == MESSAGE_COMPLETION &&
		      SLUICE_NO_PACK == MESSAGE_NO_PACK,
	      "flags pass through");
static_assert((int)SLUICE_LIMIT_RECEIVER == SHORT_OF_RECEIVER &&
		      (int)SLUICE_LIMIT_NETWORK == SHORT_OF_NETWORK &&
		      (int)SLUICE_LIMIT_MEMORY == SHORT_OF_MEMORY &&
		      (int)SLUICE_LIMIT_HANDSHAKE == SHORT_OF_HANDSHAKE,
	      "limits pass through");

/* A query that finds less than one largest inject counts as demand. */
#define QUERY_COST ((struct credit){ 1, FLOOR_BYTES })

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
	return likely(credit_covers(allowance_left(&conn->allowance), cost)) ||
	       allowance_request(conn, cost);
}

static int conn_refuse(struct conn *conn)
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

int sluice_credits(struct sluice_endpoint *ep, sluice_peer_t peer, struct sluice_credits *credits)
{
	GUARD(ep);
	struct conn *conn;
	const int err = credits != NULL ? sending_conn(ep, peer, &conn) : -EINVAL;

	if (unlikely(err != 0))
		return err;

	const struct allowance *allowance = &conn->allowance;

	if (unlikely(!allowance->fresh || !credit_covers(allowance_left(allowance), QUERY_COST)))
		allowance_request(conn, QUERY_COST);
	*credits = (struct sluice_credits){
		.sends = allowance_left(allowance).sends,
		.bytes = allowance_left(allowance).bytes,
		.limit = allowance->shortage,
		.backlog = conn->backlog.count,
	};
	return 0;
}

int sluice_cost(const struct sluice_endpoint *ep, enum sluice_op op, size_t len,
		struct sluice_cost *cost)
{
	if (ep == NULL || cost == NULL || (unsigned int)op > SLUICE_OP_RESERVE)
		return -EINVAL;
	if (len > (op == SLUICE_OP_SEND ? GIB : WIRE_EAGER_BYTES))
		return -EMSGSIZE;
	*cost = cost_of(message_cost(len, true));
	return 0;
}

int sluice_notify_credits(struct sluice_endpoint *ep, sluice_peer_t peer, struct sluice_cost cost)
{
	GUARD(ep);
	struct conn *conn;
	const int err = sending_conn(ep, peer, &conn);

	if (err == 0)
		allowance_notify(conn, credit_of(cost));
	return err;
}

/* With nothing else waiting to leave, hand the driver the frame first and do the books after. */
static inline bool send_express(struct sluice_endpoint *ep, struct conn *conn,
				const struct message *message)
{
	struct peer *peer = conn_peer(conn);
	uint8_t *data =
		list_empty(&ep->commons.ready) && !peer->local ? gate_buffer(&ep->gate) : NULL;

	if (data == NULL)
		return false;
	conn_set_path(conn, peer->route.datagram_bytes);

	const uint64_t now_ns = clock_now_ns(&ep->clock);
	const size_t len = conn_build_express(conn, data, message, now_ns);

	if (len == 0)
		return false;
	gate_send(&ep->gate, &peer->route, len);
	gate_flush(&ep->gate);
	conn_book_express(conn, *message, now_ns);
	return true;
}

/* The allowance covers @message. */
static inline int send_covered(struct sluice_endpoint *ep, struct conn *conn,
			       const struct message *message)
{
	if (!(message->flags & SLUICE_MORE) && send_express(ep, conn, message))
		return 0;
	outbox_accept(conn, message);
	return sent(ep, message->flags);
}

OUT_OF_LINE FLATTEN static int send_message(struct sluice_endpoint *ep, sluice_peer_t peer,
					    const struct message *message)
{
	GUARD(ep);
	struct conn *conn;
	const int err = sending_conn(ep, peer, &conn);

	if (unlikely(err != 0))
		return err;
	if (unlikely(message->len_bytes > WIRE_EAGER_BYTES) &&
	    (!(message->flags & SLUICE_COMPLETION) ||
	     message->len_bytes > min_u64(conn->max_message_bytes, GIB)))
		return -EMSGSIZE;

	if (conn_affords(conn, message_cost(message->len_bytes, message->imm != 0)))
		return send_covered(ep, conn, message);
	if (!(message->flags & SLUICE_QUEUE) || !backlog_add(conn, message))
		return conn_refuse(conn);
	return sent(ep, message->flags);
}

OUT_OF_LINE static int inject_slowly(struct sluice_endpoint *ep, sluice_peer_t peer,
				     const void *buf, size_t len, uint64_t imm, uint32_t flags)
{
	const struct iovec iov = { (void *)buf, len };

	if ((flags & ~INJECT_FLAGS) || (buf == NULL && len > 0))
		return -EINVAL;
	return send_message(ep, peer, &(struct message){ &iov, len, imm, NULL, 1, flags });
}

/*
 * The connection, if the promise already covers the inject. A peer that takes no sends has no
 * promise, so that comparison covers its state too.
 */
static inline struct conn *inject_promised(struct sluice_endpoint *ep, sluice_peer_t peer,
					   const void *buf, size_t len, uint64_t imm)
{
	struct peer *found =
		likely(ep != NULL) ? peers_by_handle_unguarded(&ep->peers, peer) : NULL;

	if (unlikely(found == NULL || buf == NULL ||
		     !credit_covers(allowance_left(&found->conn.allowance),
				    message_cost(len, imm != 0))))
		return NULL;
	return &found->conn;
}

OUT_OF_LINE FLATTEN static int inject_any(struct sluice_endpoint *ep, sluice_peer_t peer,
					  const void *buf, size_t len, uint64_t imm, uint32_t flags)
{
	struct conn *conn = len <= WIRE_EAGER_BYTES && !(flags & ~INJECT_FLAGS)
				    ? inject_promised(ep, peer, buf, len, imm)
				    : NULL;

	if (unlikely(conn == NULL))
		return inject_slowly(ep, peer, buf, len, imm, flags);

	const struct iovec iov = { (void *)buf, len };

	return send_covered(ep, conn,
			    &(struct message){ &iov, len, imm, NULL, 1, flags & INJECT_FLAGS });
}

/* A short message that waits in a parcel of its own. The bound tells the compiler so. */
OUT_OF_LINE FLATTEN static int inject_alone(struct conn *conn, const void *buf, size_t len,
					    uint64_t imm)
{
	outbox_inject(conn, buf, (uint32_t)min_u64(len, SHORT_COPY_BYTES), imm, MESSAGE_NO_PACK);
	return 0;
}

/* Packing a short message calls nothing, which saves it two fifths of its instructions. */
FLATTEN int sluice_inject(struct sluice_endpoint *ep, sluice_peer_t peer, const void *buf,
			  size_t len, uint64_t imm, uint32_t flags)
{
	if ((flags & ~(SLUICE_QUEUE | SLUICE_NO_PACK)) == SLUICE_MORE && len <= SHORT_COPY_BYTES) {
		struct conn *conn = inject_promised(ep, peer, buf, len, imm);

		if (conn != NULL && (flags & SLUICE_NO_PACK))
			return inject_alone(conn, buf, len, imm);
		if (likely(conn != NULL && outbox_try_pack(conn, buf, (uint32_t)len, imm)))
			return 0;
	}
	return inject_any(ep, peer, buf, len, imm, flags);
}

int sluice_send(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
		size_t iov_count, uint64_t imm, void *context, uint32_t flags)
{
	struct message message = { iov, 0, imm, context, (uint32_t)iov_count, flags };

	if (unlikely((flags & ~SEND_FLAGS) || (iov == NULL && iov_count > 0)))
		return -EINVAL;
	if (unlikely(iov_count > MESSAGE_MAX_IOV))
		return -E2BIG;
	for (size_t i = 0; i < iov_count; i++) {
		if (unlikely(iov[i].iov_base == NULL && iov[i].iov_len > 0))
			return -EINVAL;
		if (unlikely(__builtin_add_overflow(message.len_bytes, iov[i].iov_len,
						    &message.len_bytes)))
			return -EMSGSIZE;
	}
	return send_message(ep, peer, &message);
}

int sluice_cancel(struct sluice_endpoint *ep, sluice_peer_t peer, void *context)
{
	GUARD(ep);
	struct peer *found;
	const int err = endpoint_live_peer(ep, peer, &found);

	if (err != 0)
		return err;
	return backlog_cancel(&found->conn, context) ? 0 : -ENOENT;
}

int sluice_reserve(struct sluice_endpoint *ep, sluice_peer_t peer, size_t len, void **data,
		   sluice_reservation_t *reservation)
{
	GUARD(ep);
	struct conn *conn;
	const int err =
		data != NULL && reservation != NULL ? sending_conn(ep, peer, &conn) : -EINVAL;

	if (unlikely(err != 0))
		return err;
	if (unlikely(len > WIRE_EAGER_BYTES))
		return -EMSGSIZE;
	if (!conn_affords(conn, message_cost(len, true)))
		return conn_refuse(conn);

	struct parcel *parcel = outbox_reserve(conn, (uint32_t)len);

	*data = parcel_payload(parcel) + PARCEL_DATA_OFFSET;
	*reservation = (uint64_t)parcel->serial << 32 | slab_index(&ep->commons.parcels, parcel);
	return 0;
}

static int find_reservation(struct sluice_endpoint *ep, sluice_reservation_t reservation,
			    struct parcel **parcel)
{
	const uint64_t serial = reservation >> 32;

	if (unlikely(ep == NULL))
		return -EINVAL;
	*parcel = slab_find(&ep->commons.parcels, (uint32_t)reservation);
	if (unlikely(*parcel == NULL || serial == 0 || (*parcel)->serial != serial ||
		     (*parcel)->kind != PARCEL_RESERVED))
		return -EBADF;
	return 0;
}

int sluice_commit(struct sluice_endpoint *ep, sluice_reservation_t reservation, size_t len,
		  uint64_t imm, uint32_t flags)
{
	GUARD(ep);
	struct parcel *parcel;
	const int err =
		flags & ~COMMIT_FLAGS ? -EINVAL : find_reservation(ep, reservation, &parcel);

	if (unlikely(err != 0))
		return err;
	if (unlikely(len > parcel->total_bytes))
		return -EMSGSIZE;
	if (unlikely(parcel->conn->state == CONN_ENDED)) {
		outbox_abandon(parcel);
		return -EPIPE;
	}
	outbox_commit(parcel, (uint32_t)len, imm, flags);
	return sent(ep, flags);
}

int sluice_abandon(struct sluice_endpoint *ep, sluice_reservation_t reservation)
{
	GUARD(ep);
	struct parcel *parcel;
	const int err = find_reservation(ep, reservation, &parcel);

	if (err == 0)
		outbox_abandon(parcel);
	return err;
}

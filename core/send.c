/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that send: messages and reservations. All go through send_admit(). */
#include "core/service/service.h"

#define COMMIT_FLAGS (SLUICE_MORE | SLUICE_NO_PACK)
#define INJECT_FLAGS (COMMIT_FLAGS | SLUICE_QUEUE)
#define SEND_FLAGS   (INJECT_FLAGS | SLUICE_COMPLETION)
/* Those that matter to a message which joins others. */
#define SHORT_FLAGS (SLUICE_COMPLETION | SLUICE_NO_PACK)

static_assert(SLUICE_COMPLETION == MESSAGE_COMPLETION && SLUICE_NO_PACK == MESSAGE_NO_PACK &&
		      !((SEND_FLAGS | SLUICE_NOTIFY) &
			(MESSAGE_COPY | MESSAGE_SERVICE | MESSAGE_INLINE | MESSAGE_FORCED)),
	      "flags pass through");

static inline int send_finish(struct sluice_endpoint *ep, uint32_t flags)
{
	if (!(flags & SLUICE_MORE))
		endpoint_flush(ep);
	return 0;
}

/*
 * A short cut: with nothing else waiting to leave, write the packet and hand it to the driver
 * first, and queue the message while it is on its way. docs/architecture.md has what that saves.
 */
static inline bool send_inline(struct sluice_endpoint *ep, struct peer *peer,
			       const struct message *message)
{
	struct link *link = peer->link;
	struct conn *conn = &peer->conn;
	struct tx_burst burst;

	if (endpoint_has_output(ep))
		return false;

	uint8_t *claimed = peer_prefers_in_place(peer, message->len_bytes)
				   ? link_buffer(link, &peer->route, true)
				   : NULL;
	uint8_t *data = claimed != NULL ? claimed : link_buffer(link, &peer->route, false);
	/* Only the ack delay needs the time, and it steers nothing on a link made of memory. */
	const bool timed = !link->params.memory_link;
	const uint64_t now_ns = timed ? clock_now_ns(&ep->clock) : ep->engine.scheduler.now_ns;

	peer_update_route(peer, true);
	if (data == NULL || !conn_plan_inline(conn, &burst, message, now_ns))
		return false;
	link_queue(link, &peer->route, conn_write(conn, &burst, message, data), claimed != NULL);
	if (claimed != NULL)
		link_notify(link);
	link_flush(link);
	ep->links_busy = link->first != link->built;
	link->lone_sender = peer;
	link->lone_ns = now_ns;
	ep->active_ns = timed ? now_ns : clock_now_ns(&ep->clock);
	conn_on_sent_inline(conn, &burst, *message, ep->active_ns);
	return true;
}

/* The promise covers @message. */
static inline int send_covered(struct sluice_endpoint *ep, struct peer *peer,
			       const struct message *message)
{
	if (!(message->flags & SLUICE_MORE) && send_inline(ep, peer, message))
		return 0;
	sendq_accept(&peer->conn.stream, message);
	return send_finish(ep, message->flags);
}

static inline uint64_t message_max_bytes(const struct stream *stream, const struct message *message)
{
	if (!(message->flags & SLUICE_COMPLETION))
		return WIRE_EAGER_BYTES;
	return message->opcode == OP_PLAIN
		       ? min_u64(stream->max_message_bytes, WIRE_MAX_PLAIN_BYTES)
		       : WIRE_MAX_TRANSFER_BYTES;
}

static inline int send_admit(struct sluice_endpoint *ep, struct peer *peer,
			     const struct message *message)
{
	if (unlikely(message->len_bytes > WIRE_EAGER_BYTES) &&
	    message->len_bytes > message_max_bytes(&peer->conn.stream, message))
		return -EMSGSIZE;
	if (send_is_covered(peer, message_price(message)))
		return send_covered(ep, peer, message);

	/* A copy goes out of line, so that the usual message can stay in registers. */
	const struct message copy = *message;

	if (!(message->flags & SLUICE_QUEUE) || !backlog_add(&peer->conn.stream, &copy))
		return send_refuse(peer);
	return send_finish(ep, message->flags);
}

OUT_OF_LINE FLATTEN int endpoint_send(struct sluice_endpoint *ep, struct peer *peer,
				      const struct message *message)
{
	return send_admit(ep, peer, message);
}

static inline int send_message(struct sluice_endpoint *ep, sluice_peer_t handle,
			       const struct message *message, bool copies)
{
	GUARD(ep);
	struct peer *peer;
	const int err = endpoint_sending_peer(ep, handle, &peer);

	if (unlikely(err != 0))
		return err;
	return copies ? copy_send(ep, peer, *message) : send_admit(ep, peer, message);
}

/* Send the bytes of @iov as @message, of which the rest is filled in. */
static inline int send_iov(struct sluice_endpoint *ep, sluice_peer_t handle,
			   const struct iovec *iov, size_t iov_count, struct message message,
			   bool copies)
{
	const int err = iov_measure(iov, iov_count, &message.len_bytes);

	message.iov = iov;
	message.iov_count = (uint16_t)iov_count;
	return likely(err == 0) ? send_message(ep, handle, &message, copies) : err;
}

/* Only SLUICE_COPY makes a send's other flags right. */
OUT_OF_LINE static int send_copy(struct sluice_endpoint *ep, sluice_peer_t peer,
				 const struct iovec *iov, size_t iov_count, uint64_t imm,
				 uint32_t flags)
{
	if ((flags & ~INJECT_FLAGS) != SLUICE_COPY)
		return -EINVAL;
	return send_iov(ep, peer, iov, iov_count,
			(struct message){ .imm = imm, .flags = flags & INJECT_FLAGS }, true);
}

/*
 * The peer, if its promise already covers @message, which has one buffer. One that takes no sends
 * has no promise, so that comparison covers its state too.
 */
static inline struct peer *send_promised_peer(struct sluice_endpoint *ep, sluice_peer_t handle,
					      const struct message *message)
{
	struct peer *peer =
		likely(ep != NULL) ? peers_by_handle_unguarded(&ep->peers, handle) : NULL;

	if (unlikely(peer == NULL || message->iov->iov_base == NULL ||
		     !send_is_promised(peer, message_price(message))))
		return NULL;
	return peer;
}

/* Whether a send may try the short cut below: it has one short buffer, and need not leave yet. */
static inline bool send_is_short(const struct iovec *iov, size_t iov_count, uint32_t flags)
{
	return (flags & ~(SLUICE_QUEUE | SHORT_FLAGS)) == SLUICE_MORE && iov_count == 1 &&
	       iov != NULL && iov->iov_len <= SHORT_COPY_BYTES;
}

/* A short cut: the first step of sendq_accept() alone. False, with nothing done, if that fails. */
static inline bool send_short(struct sluice_endpoint *ep, sluice_peer_t handle, struct iovec iov,
			      struct message message)
{
	message.iov = &iov;
	message.iov_count = 1;
	message.len_bytes = iov.iov_len;

	struct peer *peer = send_promised_peer(ep, handle, &message);

	return likely(peer != NULL) && sendq_accept_packed(&peer->conn.stream, &message);
}

OUT_OF_LINE FLATTEN static int send_any(struct sluice_endpoint *ep, sluice_peer_t peer,
					const struct iovec *iov, size_t iov_count, uint64_t imm,
					void *context, uint32_t flags)
{
	if (unlikely(flags & ~SEND_FLAGS))
		return send_copy(ep, peer, iov, iov_count, imm, flags);
	return send_iov(
		ep, peer, iov, iov_count,
		(struct message){ .imm = imm, .context = context, .flags = flags & SEND_FLAGS },
		false);
}

FLATTEN int sluice_send(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
			size_t iov_count, uint64_t imm, void *context, uint32_t flags)
{
	const struct message message = { .imm = imm,
					 .context = context,
					 .flags = flags & SHORT_FLAGS };

	if (send_is_short(iov, iov_count, flags) && send_short(ep, peer, *iov, message))
		return 0;
	return send_any(ep, peer, iov, iov_count, imm, context, flags);
}

static int send_in_segments(struct sluice_endpoint *ep, sluice_peer_t handle,
			    const struct message *message)
{
	GUARD(ep);
	struct peer *peer;
	const int err = endpoint_sending_peer(ep, handle, &peer);

	if (err != 0)
		return err;
	if (message->len_bytes <= WIRE_EAGER_BYTES ||
	    message->len_bytes > ep->engine.streams.config.eager_bytes)
		return endpoint_send(ep, peer, message);

	struct message eager = *message;

	eager.flags |= MESSAGE_EAGER;
	if (!backlog_add(&peer->conn.stream, &eager))
		return send_refuse(peer);
	if (backlog_lend(&peer->conn.stream)) {
		send_finish(ep, message->flags);
		return backlog_reclaim(&peer->conn.stream);
	}
	backlog_admit(&peer->conn.stream);
	return send_finish(ep, message->flags);
}

/* Only SLUICE_EAGER makes a tagged send's other flags right. */
OUT_OF_LINE static int send_eager(struct sluice_endpoint *ep, sluice_peer_t peer,
				  const struct iovec *iov, size_t iov_count, uint64_t tag,
				  uint64_t imm, void *context, uint32_t flags)
{
	const struct op_hdr op_hdr = { .tag = tag };
	struct message message = { .opcode = OP_TAGGED,
				   .op_hdr = &op_hdr,
				   .iov = iov,
				   .iov_count = (uint16_t)iov_count,
				   .imm = imm,
				   .context = context,
				   .flags = (flags & SEND_FLAGS) |
					    (flags & SLUICE_BUFFERED ? MESSAGE_BUFFERED : 0) };

	if ((flags & ~(COMMIT_FLAGS | SLUICE_BUFFERED)) !=
	    (SLUICE_EAGER | SLUICE_QUEUE | SLUICE_COMPLETION))
		return -EINVAL;

	const int err = iov_measure(iov, iov_count, &message.len_bytes);

	return err == 0 ? send_in_segments(ep, peer, &message) : err;
}

OUT_OF_LINE FLATTEN static int send_any_tagged(struct sluice_endpoint *ep, sluice_peer_t peer,
					       const struct iovec *iov, size_t iov_count,
					       uint64_t tag, uint64_t imm, void *context,
					       uint32_t flags)
{
	const struct op_hdr op_hdr = { .tag = tag };

	if (unlikely(flags & ~SEND_FLAGS))
		return send_eager(ep, peer, iov, iov_count, tag, imm, context, flags);
	return send_iov(ep, peer, iov, iov_count,
			(struct message){ .opcode = OP_TAGGED,
					  .op_hdr = &op_hdr,
					  .imm = imm,
					  .context = context,
					  .flags = flags & SEND_FLAGS },
			false);
}

FLATTEN int sluice_send_tagged(struct sluice_endpoint *ep, sluice_peer_t peer,
			       const struct iovec *iov, size_t iov_count, uint64_t tag,
			       uint64_t imm, void *context, uint32_t flags)
{
	const struct op_hdr op_hdr = { .tag = tag };
	const struct message message = { .opcode = OP_TAGGED,
					 .op_hdr = &op_hdr,
					 .imm = imm,
					 .context = context,
					 .flags = flags & SHORT_FLAGS };

	if (send_is_short(iov, iov_count, flags) && send_short(ep, peer, *iov, message))
		return 0;
	return send_any_tagged(ep, peer, iov, iov_count, tag, imm, context, flags);
}

/* ---- Injects: the same steps, compiled for one buffer and no completion ---- */

static inline struct message inject_message(const struct iovec *iov, uint64_t imm, uint32_t flags)
{
	return (struct message){ .iov = iov,
				 .iov_count = 1,
				 .len_bytes = iov->iov_len,
				 .imm = imm,
				 .flags = flags & INJECT_FLAGS };
}

OUT_OF_LINE FLATTEN static int inject_any(struct sluice_endpoint *ep, sluice_peer_t handle,
					  const void *buf, size_t len, uint64_t imm, uint32_t flags)
{
	const struct iovec iov = { (void *)buf, len };
	const struct message message = inject_message(&iov, imm, flags);

	if (unlikely(flags & ~INJECT_FLAGS))
		return send_copy(ep, handle, &(struct iovec){ (void *)buf, len }, 1, imm, flags);

	struct peer *peer =
		len <= WIRE_EAGER_BYTES ? send_promised_peer(ep, handle, &message) : NULL;

	if (unlikely(peer == NULL))
		return send_any(ep, handle, &(struct iovec){ (void *)buf, len }, 1, imm, NULL,
				flags);
	return send_covered(ep, peer, &message);
}

/* The promise covers it, and nothing is to leave yet. */
OUT_OF_LINE FLATTEN static int inject_queue(struct peer *peer, const void *buf, size_t len,
					    uint64_t imm, uint32_t flags)
{
	const struct iovec iov = { (void *)buf, len };
	const struct message message = inject_message(&iov, imm, flags);

	if (len > SHORT_COPY_BYTES)
		__builtin_unreachable();
	sendq_start(&peer->conn.stream, &message);
	return 0;
}

/* The same short cut, which for an inject calls nothing. */
static inline int inject_short(struct sluice_endpoint *ep, sluice_peer_t handle, const void *buf,
			       size_t len, uint64_t imm, uint32_t flags)
{
	const struct iovec iov = { (void *)buf, len };
	const struct message message = inject_message(&iov, imm, flags);
	struct peer *peer = send_promised_peer(ep, handle, &message);

	if (unlikely(peer == NULL))
		return inject_any(ep, handle, buf, len, imm, flags);
	return likely(sendq_join(&peer->conn.stream, &message))
		       ? 0
		       : inject_queue(peer, buf, len, imm, flags);
}

FLATTEN int sluice_inject(struct sluice_endpoint *ep, sluice_peer_t peer, const void *buf,
			  size_t len, uint64_t imm, uint32_t flags)
{
	if ((flags & ~(SLUICE_QUEUE | SLUICE_NO_PACK)) != SLUICE_MORE || len > SHORT_COPY_BYTES)
		return inject_any(ep, peer, buf, len, imm, flags);
	if (imm != 0)
		return inject_short(ep, peer, buf, len, imm, flags);
	/* The usual cases are compiled apart. */
	return flags & SLUICE_NO_PACK
		       ? inject_short(ep, peer, buf, len, 0, flags | SLUICE_NO_PACK)
		       : inject_short(ep, peer, buf, len, 0, flags & ~SLUICE_NO_PACK);
}

/* ---- Messages that the application builds in place ---- */

FLATTEN int sluice_reserve(struct sluice_endpoint *ep, sluice_peer_t peer, size_t len, void **data,
			   sluice_reservation_t *reservation)
{
	GUARD(ep);
	struct peer *found;
	const int err = data != NULL && reservation != NULL
				? endpoint_sending_peer(ep, peer, &found)
				: -EINVAL;

	if (unlikely(err != 0))
		return err;
	if (unlikely(len > WIRE_EAGER_BYTES))
		return -EMSGSIZE;
	if (!send_is_covered(found, wire_message_cost(OP_PLAIN, len, true)))
		return send_refuse(found);

	struct tx_desc *desc = sendq_reserve(&found->conn.stream, (uint32_t)len);

	*data = desc->payload + TX_DESC_DATA_OFFSET;
	*reservation = slab_handle(&ep->engine.streams.tx_descs, desc, desc->serial);
	return 0;
}

static int find_reservation(struct sluice_endpoint *ep, sluice_reservation_t reservation,
			    struct tx_desc **desc)
{
	if (unlikely(ep == NULL))
		return -EINVAL;
	*desc = slab_find(&ep->engine.streams.tx_descs, (uint32_t)reservation);
	if (unlikely(*desc == NULL || !slab_handle_names(reservation, (*desc)->serial) ||
		     (*desc)->kind != DESC_RESERVED))
		return -EBADF;
	return 0;
}

static inline int commit(struct sluice_endpoint *ep, sluice_reservation_t reservation, size_t len,
			 uint64_t imm, uint32_t flags)
{
	GUARD(ep);
	struct tx_desc *desc;
	const int err = flags & ~COMMIT_FLAGS ? -EINVAL : find_reservation(ep, reservation, &desc);

	if (unlikely(err != 0))
		return err;
	if (desc->total_bytes > WIRE_EAGER_BYTES)
		__builtin_unreachable();
	if (unlikely(len > desc->total_bytes))
		return -EMSGSIZE;
	if (unlikely(stream_peer(desc->stream)->conn.state == CONN_ENDED)) {
		sendq_abandon(desc);
		return -EPIPE;
	}

	struct peer *peer = stream_peer(desc->stream);
	const struct iovec data = { desc->payload + TX_DESC_DATA_OFFSET, len };
	const struct message message = inject_message(&data, imm, flags & COMMIT_FLAGS);

	if (sendq_commit(desc, &message))
		return send_finish(ep, flags);
	send_covered(ep, peer, &message);
	tx_desc_free(&peer->conn.stream, desc);
	return 0;
}

OUT_OF_LINE FLATTEN static int commit_any(struct sluice_endpoint *ep,
					  sluice_reservation_t reservation, size_t len,
					  uint64_t imm, uint32_t flags)
{
	return commit(ep, reservation, len, imm, flags);
}

/* The same, compiled for a short message that need not leave yet. */
OUT_OF_LINE FLATTEN static int commit_short(struct sluice_endpoint *ep,
					    sluice_reservation_t reservation, size_t len,
					    uint64_t imm, uint32_t flags)
{
	if (len > SHORT_COPY_BYTES)
		__builtin_unreachable();
	return commit(ep, reservation, len, imm, SLUICE_MORE | (flags & SLUICE_NO_PACK));
}

int sluice_commit(struct sluice_endpoint *ep, sluice_reservation_t reservation, size_t len,
		  uint64_t imm, uint32_t flags)
{
	return (flags & ~SLUICE_NO_PACK) == SLUICE_MORE && len <= SHORT_COPY_BYTES
		       ? commit_short(ep, reservation, len, imm, flags)
		       : commit_any(ep, reservation, len, imm, flags);
}

int sluice_abandon(struct sluice_endpoint *ep, sluice_reservation_t reservation)
{
	GUARD(ep);
	struct tx_desc *desc;
	const int err = find_reservation(ep, reservation, &desc);

	if (err == 0)
		sendq_abandon(desc);
	return err;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Where tagged messages and receives meet: the calls on one side, the engine's on the other. */
#include "core/endpoint.h"

static struct sluice_endpoint *conn_endpoint(struct conn *conn)
{
	return container_of(conn->engine, struct sluice_endpoint, engine);
}

static inline void posted_recv_complete(struct sluice_endpoint *ep, struct posted_recv *posted_recv,
					int status)
{
	posted_recv->pull.status = status;
	STAILQ_INSERT_TAIL(&ep->engine.events, &posted_recv->pull.notice, link);
}

/* Complete a receive that nothing has matched. */
static void posted_recv_fail(struct sluice_endpoint *ep, struct posted_recv *posted_recv,
			     int status)
{
	posted_queue_remove(&ep->posted_queue, posted_recv);
	posted_recv->key.tag = 0;
	posted_recv->imm = 0;
	posted_recv->pull.len_bytes = 0;
	posted_recv_complete(ep, posted_recv, status);
}

/* @conn is needed only if the data is still at the sender, and is null if that has ended. */
static inline void posted_recv_match(struct sluice_endpoint *ep, struct posted_recv *posted_recv,
				     sluice_peer_t peer, struct conn *conn,
				     const struct msg_hdr *message)
{
	posted_recv->key.peer = peer;
	posted_recv->key.tag = message->op_hdr.tag;
	posted_recv->imm = message->imm;
	posted_recv->pull.len_bytes = message->len_bytes;
	if (likely(message->data != NULL)) {
		sink_write(posted_recv->pull.sink, 0, message->data, message->len_bytes);
		posted_recv_complete(ep, posted_recv, 0);
	} else if (conn != NULL) {
		posted_recv->pull.seq = message->seq;
		pull_request(conn, &posted_recv->pull);
	} else {
		posted_recv_complete(ep, posted_recv, -ECONNABORTED);
	}
}

FLATTEN static bool match_message(struct conn *conn, const struct msg_hdr *message,
				  struct credit price)
{
	struct sluice_endpoint *ep = conn_endpoint(conn);
	const sluice_peer_t peer = conn_peer(conn)->handle;
	struct posted_recv *posted_recv =
		posted_queue_find(&ep->posted_queue, peer, message->op_hdr.tag);

	if (posted_recv == NULL)
		return unexp_queue_add(&ep->unmatched, conn, peer, message, price);
	posted_queue_remove(&ep->posted_queue, posted_recv);
	posted_recv_match(ep, posted_recv, peer, conn, message);
	return false;
}

static void match_end(struct conn *conn)
{
	struct sluice_endpoint *ep = conn_endpoint(conn);
	struct list *posted_queue = &conn->conn_ext->posted_queue;

	while (!list_empty(posted_queue))
		posted_recv_fail(ep, list_first(posted_queue, struct posted_recv, pull.link),
				 -EPIPE);
	unexp_queue_end(&ep->unmatched, conn);
}

const struct matcher_ops endpoint_matcher = { .on_message = match_message, .on_end = match_end };

OUT_OF_LINE static void match_unexp_msg(struct sluice_endpoint *ep, struct posted_recv *posted_recv,
					struct unexp_msg *unexp_msg)
{
	struct conn *offerer =
		list_linked(&unexp_msg->rts_link) ? unexp_msg->unexp_charge.conn : NULL;
	const struct msg_hdr message = {
		.seq = unexp_msg->seq,
		.op_hdr.tag = unexp_msg->tag,
		.imm = unexp_msg->imm,
		.len_bytes = unexp_msg->len_bytes,
		.data = unexp_msg->offered ? NULL : unexp_msg_data(unexp_msg),
	};

	posted_recv_match(ep, posted_recv, unexp_msg->peer, offerer, &message);
	unexp_queue_remove(&ep->unmatched, unexp_msg);
	if (offerer != NULL)
		endpoint_flush(ep);
}

/* Check a receive's buffers, and that there is room for one more. */
static inline int recv_check(const struct sluice_endpoint *ep, const struct iovec *iov,
			     size_t iov_count, uint64_t *room_bytes)
{
	const int err = likely(ep != NULL) ? iov_measure(iov, iov_count, room_bytes) : -EINVAL;

	return err == 0 && posted_queue_full(&ep->posted_queue) ? -ENOBUFS : err;
}

FLATTEN int sluice_recv(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
			size_t iov_count, uint64_t tag, uint64_t ignore, void *context,
			uint32_t flags)
{
	GUARD(ep);
	const struct match_key key = { peer, tag, ignore };
	struct peer *from = NULL;
	uint64_t room_bytes;
	int err = flags == 0 ? recv_check(ep, iov, iov_count, &room_bytes) : -EINVAL;

	if (unlikely(err != 0))
		return err;

	struct unexp_msg *unexp_msg = unexp_queue_find(&ep->unmatched, &key);

	if (unexp_msg == NULL && peer != SLUICE_ANY_PEER &&
	    (err = endpoint_live_peer(ep, peer, &from)) != 0)
		return err;

	struct posted_recv *posted_recv =
		posted_recv_make(&ep->posted_queue, iov, iov_count, room_bytes, context);

	posted_recv->key = key;
	if (unexp_msg != NULL)
		match_unexp_msg(ep, posted_recv, unexp_msg);
	else
		posted_queue_add(&ep->posted_queue, posted_recv,
				 from != NULL ? &conn_ext_of(&from->conn)->posted_queue
					      : &ep->posted_queue.any_peer);
	return 0;
}

int sluice_recv_claimed(struct sluice_endpoint *ep, sluice_message_t claim, const struct iovec *iov,
			size_t iov_count, void *context)
{
	GUARD(ep);
	uint64_t room_bytes;
	const int err = recv_check(ep, iov, iov_count, &room_bytes);

	if (err != 0)
		return err;

	struct unexp_msg *unexp_msg = unexp_queue_by_claim(&ep->unmatched, claim);

	if (unexp_msg == NULL)
		return -EBADF;
	match_unexp_msg(ep,
			posted_recv_make(&ep->posted_queue, iov, iov_count, room_bytes, context),
			unexp_msg);
	return 0;
}

/* The pointer of a peer, until the application has had its last event. */
static inline void *endpoint_peer_user(const struct sluice_endpoint *ep, sluice_peer_t handle)
{
	const struct peer *peer = peers_by_handle(&ep->peers, handle);

	return peer != NULL && !peer->reported ? peer->user : NULL;
}

int sluice_probe(struct sluice_endpoint *ep, sluice_peer_t peer, uint64_t tag, uint64_t ignore,
		 struct sluice_match *match, uint32_t flags)
{
	GUARD(ep);
	struct peer *from;

	if (ep == NULL || match == NULL || (flags & ~SLUICE_CLAIM))
		return -EINVAL;
	if (peer != SLUICE_ANY_PEER && endpoint_peer(ep, peer, &from) == -EBADF)
		return -EBADF;
	endpoint_catch_up(ep);

	struct unexp_msg *unexp_msg =
		unexp_queue_find(&ep->unmatched, &(struct match_key){ peer, tag, ignore });

	if (unexp_msg == NULL)
		return peer == SLUICE_ANY_PEER || endpoint_live_peer(ep, peer, &from) == 0 ? -ENOMSG
											   : -EPIPE;
	*match = (struct sluice_match){
		.peer = unexp_msg->peer,
		.user = endpoint_peer_user(ep, unexp_msg->peer),
		.tag = unexp_msg->tag,
		.imm = unexp_msg->imm,
		.len = unexp_msg->len_bytes,
		.claim = flags & SLUICE_CLAIM ? unexp_queue_claim(&ep->unmatched, unexp_msg) : 0,
	};
	return 0;
}

/* The older of @oldest and the first of @posted_queue with @context. Either may be null. */
static struct posted_recv *older_with_context(struct posted_recv *oldest, struct list *posted_queue,
					      const void *context)
{
	LIST_EACH(posted_recv, posted_queue, struct posted_recv, pull.link) {
		if (posted_recv->context == context)
			return oldest != NULL && oldest->order < posted_recv->order ? oldest
										    : posted_recv;
	}
	return oldest;
}

static struct posted_recv *older_of_peer(struct posted_recv *oldest, const struct peer *peer,
					 const void *context)
{
	if (!peer->in_use || peer->conn.conn_ext == NULL)
		return oldest;
	return older_with_context(oldest, &peer->conn.conn_ext->posted_queue, context);
}

bool match_cancel(struct sluice_endpoint *ep, const struct peer *peer, const void *context)
{
	struct posted_recv *posted_recv;

	if (peer != NULL) {
		posted_recv = older_of_peer(NULL, peer, context);
	} else {
		posted_recv = older_with_context(NULL, &ep->posted_queue.any_peer, context);
		for (uint32_t i = 0; i < ep->peers.used_count; i++)
			posted_recv = older_of_peer(posted_recv, &ep->peers.slots[i], context);
	}
	if (posted_recv != NULL)
		posted_recv_fail(ep, posted_recv, -ECANCELED);
	return posted_recv != NULL;
}

FLATTEN void match_collect(struct sluice_endpoint *ep, struct event *notice,
			   struct sluice_event *event)
{
	struct posted_recv *posted_recv = container_of(notice, struct posted_recv, pull.notice);
	const struct pull *pull = &posted_recv->pull;
	const bool cut = pull->status == 0 && pull->len_bytes > pull->sink.room_bytes;

	event_start(event, SLUICE_EVENT_RECEIVED, posted_recv->key.peer,
		    endpoint_peer_user(ep, posted_recv->key.peer));
	event->status = cut ? -EMSGSIZE : pull->status;
	event->len = pull->status == 0 ? min_u64(pull->len_bytes, pull->sink.room_bytes) : 0;
	event->imm = posted_recv->imm;
	event->context = posted_recv->context;
	event->tag = posted_recv->key.tag;
	event->message_len = pull->len_bytes;
	posted_recv_free(&ep->posted_queue, posted_recv);
}

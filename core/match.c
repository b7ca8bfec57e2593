/* SPDX-License-Identifier: BSD-3-Clause */
/* Where tagged messages and receives meet: the calls on one side, the engine's on the other. */
#include "core/endpoint.h"

static struct sluice_endpoint *conn_endpoint(struct conn *conn)
{
	return container_of(conn->commons, struct sluice_endpoint, commons);
}

static inline void posting_complete(struct sluice_endpoint *ep, struct posting *posting, int status)
{
	posting->pull.status = status;
	STAILQ_INSERT_TAIL(&ep->commons.notices, &posting->pull.notice, link);
}

/* Complete a receive that nothing has matched. */
static void posting_fail(struct sluice_endpoint *ep, struct posting *posting, int status)
{
	postings_remove(&ep->postings, posting);
	posting->wish.tag = 0;
	posting->imm = 0;
	posting->pull.len_bytes = 0;
	posting_complete(ep, posting, status);
}

/* @conn is needed only if the data is still at the sender, and is null if that has ended. */
static inline void posting_match(struct sluice_endpoint *ep, struct posting *posting,
				 sluice_peer_t peer, struct conn *conn,
				 const struct envelope *message)
{
	posting->wish.peer = peer;
	posting->wish.tag = message->label.tag;
	posting->imm = message->imm;
	posting->pull.len_bytes = message->len_bytes;
	if (likely(message->data != NULL)) {
		sink_write(posting->pull.sink, 0, message->data, message->len_bytes);
		posting_complete(ep, posting, 0);
	} else if (conn != NULL) {
		posting->pull.seq = message->seq;
		pull_request(conn, &posting->pull);
	} else {
		posting_complete(ep, posting, -ECONNABORTED);
	}
}

FLATTEN static bool match_message(struct conn *conn, const struct envelope *message,
				  struct credit price)
{
	struct sluice_endpoint *ep = conn_endpoint(conn);
	const sluice_peer_t peer = conn_peer(conn)->handle;
	struct posting *posting = postings_find(&ep->postings, peer, message->label.tag);

	if (posting == NULL)
		return unmatched_add(&ep->unmatched, conn, peer, message, price);
	postings_remove(&ep->postings, posting);
	posting_match(ep, posting, peer, conn, message);
	return false;
}

static void match_end(struct conn *conn)
{
	struct sluice_endpoint *ep = conn_endpoint(conn);
	struct list *postings = &conn->dealings->postings;

	while (!list_empty(postings))
		posting_fail(ep, list_first(postings, struct posting, pull.link), -EPIPE);
	unmatched_end(&ep->unmatched, conn);
}

const struct matcher_ops endpoint_matcher = { .on_message = match_message, .on_end = match_end };

OUT_OF_LINE static void match_letter(struct sluice_endpoint *ep, struct posting *posting,
				     struct letter *letter)
{
	struct conn *offerer = list_linked(&letter->offer_link) ? letter->lodger.conn : NULL;
	const struct envelope message = {
		.seq = letter->seq,
		.label.tag = letter->tag,
		.imm = letter->imm,
		.len_bytes = letter->len_bytes,
		.data = letter->offered ? NULL : letter_data(letter),
	};

	posting_match(ep, posting, letter->peer, offerer, &message);
	unmatched_free(&ep->unmatched, letter);
	if (offerer != NULL)
		endpoint_flush(ep);
}

/* Check a receive's buffers, and that there is room for one more. */
static inline int recv_check(const struct sluice_endpoint *ep, const struct iovec *iov,
			     size_t iov_count, uint64_t *room_bytes)
{
	const int err = likely(ep != NULL) ? iov_measure(iov, iov_count, room_bytes) : -EINVAL;

	return err == 0 && postings_full(&ep->postings) ? -ENOBUFS : err;
}

FLATTEN int sluice_recv(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
			size_t iov_count, uint64_t tag, uint64_t ignore, void *context,
			uint32_t flags)
{
	GUARD(ep);
	const struct wish wish = { peer, tag, ignore };
	struct peer *from = NULL;
	uint64_t room_bytes;
	int err = flags == 0 ? recv_check(ep, iov, iov_count, &room_bytes) : -EINVAL;

	if (unlikely(err != 0))
		return err;

	struct letter *letter = unmatched_find(&ep->unmatched, &wish);

	if (letter == NULL && peer != SLUICE_ANY_PEER &&
	    (err = endpoint_live_peer(ep, peer, &from)) != 0)
		return err;

	struct posting *posting = posting_make(&ep->postings, iov, iov_count, room_bytes, context);

	posting->wish = wish;
	if (letter != NULL)
		match_letter(ep, posting, letter);
	else
		postings_add(&ep->postings, posting,
			     from != NULL ? &conn_dealings(&from->conn)->postings
					  : &ep->postings.any_peer);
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

	struct letter *letter = unmatched_by_claim(&ep->unmatched, claim);

	if (letter == NULL)
		return -EBADF;
	match_letter(ep, posting_make(&ep->postings, iov, iov_count, room_bytes, context), letter);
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

	struct letter *letter = unmatched_find(&ep->unmatched, &(struct wish){ peer, tag, ignore });

	if (letter == NULL)
		return peer == SLUICE_ANY_PEER || endpoint_live_peer(ep, peer, &from) == 0 ? -ENOMSG
											   : -EPIPE;
	*match = (struct sluice_match){
		.peer = letter->peer,
		.user = endpoint_peer_user(ep, letter->peer),
		.tag = letter->tag,
		.imm = letter->imm,
		.len = letter->len_bytes,
		.claim = flags & SLUICE_CLAIM ? unmatched_claim(&ep->unmatched, letter) : 0,
	};
	return 0;
}

/* The older of @oldest and the first of @postings with @context. Either may be null. */
static struct posting *older_with_context(struct posting *oldest, struct list *postings,
					  const void *context)
{
	LIST_EACH(posting, postings, struct posting, pull.link) {
		if (posting->context == context)
			return oldest != NULL && oldest->order < posting->order ? oldest : posting;
	}
	return oldest;
}

static struct posting *older_of_peer(struct posting *oldest, const struct peer *peer,
				     const void *context)
{
	if (!peer->in_use || peer->conn.dealings == NULL)
		return oldest;
	return older_with_context(oldest, &peer->conn.dealings->postings, context);
}

bool match_cancel(struct sluice_endpoint *ep, const struct peer *peer, const void *context)
{
	struct posting *posting;

	if (peer != NULL) {
		posting = older_of_peer(NULL, peer, context);
	} else {
		posting = older_with_context(NULL, &ep->postings.any_peer, context);
		for (uint32_t i = 0; i < ep->peers.used_count; i++)
			posting = older_of_peer(posting, &ep->peers.slots[i], context);
	}
	if (posting != NULL)
		posting_fail(ep, posting, -ECANCELED);
	return posting != NULL;
}

FLATTEN void match_collect(struct sluice_endpoint *ep, struct notice *notice,
			   struct sluice_event *event)
{
	struct posting *posting = container_of(notice, struct posting, pull.notice);
	const struct pull *pull = &posting->pull;
	const bool cut = pull->status == 0 && pull->len_bytes > pull->sink.room_bytes;

	event_start(event, SLUICE_EVENT_RECEIVED, posting->wish.peer,
		    endpoint_peer_user(ep, posting->wish.peer));
	event->status = cut ? -EMSGSIZE : pull->status;
	event->len = pull->status == 0 ? min_u64(pull->len_bytes, pull->sink.room_bytes) : 0;
	event->imm = posting->imm;
	event->context = posting->context;
	event->tag = posting->wish.tag;
	event->message_len = pull->len_bytes;
	posting_free(&ep->postings, posting);
}

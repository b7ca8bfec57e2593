/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/ops/match.h"

#include <errno.h>

static struct matcher *stream_matcher(const struct stream *stream)
{
	return container_of(stream->shared->matcher, struct matcher, hooks);
}

static void matcher_complete(struct matcher *matcher, struct posted_recv *posted, int status)
{
	posted->recv.status = status;
	scheduler_post(matcher->scheduler, &posted->recv.event);
}

void matcher_fail(struct matcher *matcher, struct posted_recv *posted, int status)
{
	posted_queue_remove(&matcher->posted, posted);
	posted->key.tag = 0;
	posted->imm = 0;
	posted->recv.len_bytes = 0;
	matcher_complete(matcher, posted, status);
}

/* @stream is needed only if the data is still at the sender, and is null if that has ended. */
static inline void matcher_pair(struct matcher *matcher, struct posted_recv *posted, uint64_t peer,
				struct stream *stream, const struct msg_hdr *hdr)
{
	posted->recv.any_peer = posted->key.peer == MATCH_ANY_PEER;
	posted->key.peer = peer;
	posted->key.tag = hdr->op_hdr.tag;
	posted->imm = hdr->imm;
	posted->recv.len_bytes = hdr->len_bytes;
	if (likely(hdr->data != NULL)) {
		iov_scatter(posted->iov, 0, hdr->data,
			    min_u64(hdr->len_bytes, posted->recv.sink.room_bytes));
		matcher_complete(matcher, posted, 0);
	} else if (stream != NULL) {
		posted->recv.seq = hdr->seq;
		rndv_recv_start(stream, &posted->recv);
	} else {
		matcher_complete(matcher, posted, -ECONNABORTED);
	}
}

FLATTEN static bool matcher_on_message(struct stream *stream, const struct msg_hdr *hdr,
				       struct credit price)
{
	struct matcher *matcher = stream_matcher(stream);
	struct posted_recv *posted =
		posted_queue_find(&matcher->posted, stream->handle, hdr->op_hdr.tag);

	if (posted == NULL)
		return unexp_queue_add(&matcher->unexpected, stream, hdr, price);
	posted_queue_remove(&matcher->posted, posted);
	matcher_pair(matcher, posted, stream->handle, stream, hdr);
	return false;
}

static void matcher_on_end(struct stream *stream)
{
	struct matcher *matcher = stream_matcher(stream);
	struct list *posted = &stream->ext->posted;

	while (!list_empty(posted))
		matcher_fail(matcher, list_first(posted, struct posted_recv, recv.link), -EPIPE);
	unexp_queue_end(&matcher->unexpected, stream);
}

void matcher_init(struct matcher *matcher, struct streams *streams, struct arena *arena,
		  uint32_t max_receives, uint64_t seed)
{
	matcher->hooks = (struct stream_matcher){ matcher_on_message, matcher_on_end };
	matcher->scheduler = streams->scheduler;
	streams->matcher = &matcher->hooks;
	posted_queue_init(&matcher->posted, arena, max_receives, seed);
	unexp_queue_init(&matcher->unexpected, streams, arena, seed);
}

OUT_OF_LINE bool matcher_take(struct matcher *matcher, struct posted_recv *posted,
			      struct unexp_msg *msg)
{
	struct stream *sender = list_linked(&msg->rts_link) ? msg->stream : NULL;
	const struct msg_hdr hdr = {
		.seq = msg->seq,
		.op_hdr.tag = msg->tag,
		.imm = msg->imm,
		.len_bytes = msg->len_bytes,
		.data = msg->announced ? NULL : msg->data,
	};

	matcher_pair(matcher, posted, msg->peer, sender, &hdr);
	unexp_queue_remove(&matcher->unexpected, msg);
	return sender != NULL;
}

struct posted_recv *matcher_find_context(struct matcher *matcher, struct stream *stream,
					 const void *context, struct posted_recv *oldest)
{
	if (stream != NULL && stream->ext == NULL)
		return oldest;

	struct list *list = stream != NULL ? &stream->ext->posted : &matcher->posted.any_peer;

	LIST_EACH(posted, list, struct posted_recv, recv.link) {
		if (posted->context == context)
			return oldest != NULL && oldest->order < posted->order ? oldest : posted;
	}
	return oldest;
}

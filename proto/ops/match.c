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

static inline void posted_describe(struct posted_recv *posted, uint64_t peer,
				   const struct msg_hdr *hdr)
{
	posted->recv.any_peer = posted->key.peer == MATCH_ANY_PEER;
	posted->key.peer = peer;
	posted->key.tag = hdr->op_hdr.tag;
	posted->imm = hdr->imm;
	posted->recv.len_bytes = hdr->len_bytes;
}

/* What lies beyond its buffers is dropped. */
OUT_OF_LINE static void posted_fill(struct posted_recv *posted, uint64_t offset,
				    const uint8_t *data, uint64_t len_bytes)
{
	iov_scatter(posted->iov, offset, data,
		    min_u64(len_bytes, excess(posted->recv.sink.room_bytes, offset)));
}

/* @stream is needed only if the data is still at the sender, and is null if that has ended. */
static inline void matcher_pair(struct matcher *matcher, struct posted_recv *posted, uint64_t peer,
				struct stream *stream, const struct msg_hdr *hdr)
{
	posted_describe(posted, peer, hdr);
	if (likely(hdr->data != NULL)) {
		if (likely(posted->iov_bytes > 0 && hdr->len_bytes <= posted->iov->iov_len))
			copy_bytes(posted->iov->iov_base, hdr->data, hdr->len_bytes);
		else
			posted_fill(posted, 0, hdr->data, hdr->len_bytes);
		matcher_complete(matcher, posted, 0);
	} else if (stream != NULL) {
		posted->recv.seq = hdr->seq;
		rndv_recv_start(stream, &posted->recv);
	} else {
		matcher_complete(matcher, posted, -ECONNABORTED);
	}
}

/* ---- Messages that come in segments ---- */

/* The rest of the message that is arriving goes to @posted. */
static void assembly_direct(struct stream_ext *ext, struct posted_recv *posted)
{
	ext->assembly.waiting = NULL;
	ext->assembly.posted = posted;
	ext->any_peer_count += posted->recv.any_peer;
}

static void assembly_complete(struct stream *stream, int status)
{
	struct posted_recv *posted = stream->ext->assembly.posted;

	stream->ext->assembly.posted = NULL;
	stream->ext->any_peer_count -= posted->recv.any_peer;
	matcher_complete(stream_matcher(stream), posted, status);
}

static enum intake assembly_begin(struct stream *stream, struct msg_hdr first, struct credit price)
{
	struct matcher *matcher = stream_matcher(stream);

	if (first.len_bytes != WIRE_EAGER_BYTES)
		return INTAKE_MALFORMED;

	const uint64_t total_bytes = load64(first.data);

	if (total_bytes <= WIRE_EAGER_BYTES || total_bytes > WIRE_MAX_TRANSFER_BYTES)
		return INTAKE_MALFORMED;
	first.imm = load64(first.data + sizeof(total_bytes));
	first.data += SEGMENT_HEAD_BYTES;
	first.len_bytes -= SEGMENT_HEAD_BYTES;
	stream->ext->assembly = (struct assembly){ .got_bytes = first.len_bytes,
						   .left_bytes = total_bytes - first.len_bytes };
	/* Or a receive might match it, and the rest find all credit kept by unmatched messages. */
	rx_credit_hold(&stream->rx, true);

	struct posted_recv *posted =
		posted_queue_find(&matcher->posted, stream->handle, first.op_hdr.tag);

	if (posted == NULL)
		return unexp_queue_begin(&matcher->unexpected, stream, &first, price);
	posted_queue_remove(&matcher->posted, posted);
	posted_describe(posted, stream->handle, &first);
	posted->recv.len_bytes = total_bytes;
	posted_fill(posted, 0, first.data, first.len_bytes);
	assembly_direct(stream->ext, posted);
	return INTAKE_DONE;
}

OUT_OF_LINE static enum intake matcher_on_segment(struct stream *stream, const struct msg_hdr *hdr,
						  struct credit price)
{
	struct assembly *assembly = &stream_ext(stream)->assembly;
	const uint64_t offset = assembly->got_bytes;

	if (hdr->data == NULL)
		return INTAKE_MALFORMED;
	if (assembly->left_bytes == 0)
		return assembly_begin(stream, *hdr, price);
	if (hdr->len_bytes != min_u64(assembly->left_bytes, WIRE_EAGER_BYTES))
		return INTAKE_MALFORMED;
	stream->ext->idle_looks = 0;
	assembly->got_bytes += hdr->len_bytes;
	assembly->left_bytes -= hdr->len_bytes;
	if (assembly->left_bytes == 0)
		rx_credit_hold(&stream->rx, false);
	if (assembly->waiting != NULL)
		return unexp_queue_extend(&stream_matcher(stream)->unexpected, stream, hdr, price);
	posted_fill(assembly->posted, offset, hdr->data, hdr->len_bytes);
	if (assembly->left_bytes == 0)
		assembly_complete(stream, 0);
	return INTAKE_DONE;
}

/* Copy the segments that @msg has. Any that it lacks come from @sender, unless that is null. */
static void matcher_take_segments(struct matcher *matcher, struct posted_recv *posted,
				  const struct unexp_msg *msg, struct stream *sender)
{
	uint64_t offset = 0;

	for (const struct unexp_msg *block = msg; block != NULL; block = block->more) {
		posted_fill(posted, offset, block->data, block->charge.bytes);
		offset += block->charge.bytes;
	}
	if (sender != NULL)
		assembly_direct(sender->ext, posted);
	else
		matcher_complete(matcher, posted, offset == msg->len_bytes ? 0 : -ECONNABORTED);
}

/* ---- Matching ---- */

FLATTEN static enum intake matcher_on_message(struct stream *stream, const struct msg_hdr *hdr,
					      struct credit price)
{
	if (unlikely(hdr->imm == stream->peer_mark) && (stream->features & FEATURE_SEGMENTS))
		return matcher_on_segment(stream, hdr, price);

	struct matcher *matcher = stream_matcher(stream);
	struct posted_recv *posted =
		posted_queue_find(&matcher->posted, stream->handle, hdr->op_hdr.tag);

	if (posted == NULL)
		return unexp_queue_add(&matcher->unexpected, stream, hdr, price);
	posted_queue_remove(&matcher->posted, posted);
	matcher_pair(matcher, posted, stream->handle, stream, hdr);
	return INTAKE_DONE;
}

static void matcher_on_end(struct stream *stream)
{
	struct matcher *matcher = stream_matcher(stream);
	struct list *posted = &stream->ext->posted;

	if (stream->ext->assembly.posted != NULL)
		assembly_complete(stream, -ECONNABORTED);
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

	if (likely(msg->announced || msg->len_bytes <= WIRE_EAGER_BYTES)) {
		matcher_pair(matcher, posted, msg->peer, sender, &hdr);
	} else {
		posted_describe(posted, msg->peer, &hdr);
		matcher_take_segments(matcher, posted, msg, sender);
	}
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

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The receiver's half of a rendezvous: what to grant, and where its data goes. A plain message gets
 * all of its space at once, first come first served, so those that have started can always finish.
 * A put lands in its region, and a tagged message in the receive that it has matched.
 */
#include <errno.h>

#include "proto/stream/internal.h"

/* Grant this far ahead of the data: enough to keep the link busy, and no more to keep in cache. */
#define GRANT_AHEAD_BYTES (2 * MIB)

/* Each chunk fetches the place of a later one, for the length of a usual Ethernet frame. */
#define PREFETCH_AHEAD_BYTES (4 * KIB)
#define PREFETCH_LINES	     23

static_assert((RNDV_CLASSES + 1) * RNDV_CLASS_GRANTS <= WIRE_MAX_GRANTS, "one record holds them");

static void recv_grant(struct stream *stream, struct rndv_recv *recv)
{
	recv->received = ranges_init(slab_alloc(&stream->shared->reasms, REASM_BYTES), REASM_BYTES);
	list_move_last(&stream->ext->granted, &recv->link);
	task_send_control(stream->task, RECORD_GRANT);
}

static void recv_withdraw(struct stream *stream, struct rndv_recv *recv)
{
	if (recv->received != NULL)
		slab_free(&stream->shared->reasms, recv->received, REASM_BYTES);
	recv->received = NULL;
	list_leave(&recv->link);
}

/* The processor's own prefetching loses the thread between short copies. */
static void sink_prefetch(struct sink sink, const struct chunk *chunk)
{
	const uint64_t start = chunk->offset + PREFETCH_AHEAD_BYTES;

	if (chunk->len_bytes <= PREFETCH_LINES * CACHE_LINE_BYTES && sink.room_bytes > 0 &&
	    start + PREFETCH_LINES * CACHE_LINE_BYTES <= sink.iov->iov_len)
		prefetch_lines((const uint8_t *)sink.iov->iov_base + start, PREFETCH_LINES);
}

enum verdict reasm_take(struct ranges *received, uint64_t len_bytes, struct sink sink,
			const struct chunk *chunk)
{
	const uint64_t end = chunk->offset + chunk->len_bytes;

	if (unlikely(end > len_bytes))
		return VERDICT_VIOLATION;
	if (unlikely(!ranges_add(received, chunk->offset, end)))
		return VERDICT_SCATTERED;
	sink_prefetch(sink, chunk);
	iov_scatter(sink.iov, chunk->offset, chunk->data,
		    min_u64(chunk->len_bytes, excess(sink.room_bytes, chunk->offset)));
	return VERDICT_TAKEN;
}

/* ---- Plain messages and puts, in order ---- */

static struct rx_desc *ordered_desc(struct rndv_ordered *rndv)
{
	return container_of(rndv, struct rx_desc, payload);
}

void rndv_ordered_init(struct stream *stream, struct rndv_ordered *rndv)
{
	stream_ext(stream);
	rndv->space = (struct iovec){ NULL, rndv->hdr.len_bytes };
	rndv->recv = (struct rndv_recv){ .sink = { &rndv->space, rndv->hdr.len_bytes },
					 .len_bytes = rndv->hdr.len_bytes,
					 .seq = rndv->hdr.seq,
					 .ordered = true };
}

/* Whether two puts touch no byte in common. Different keys may name the same memory. */
static bool puts_are_apart(struct stream *stream, struct msg_hdr *a, struct msg_hdr *b)
{
	const uintptr_t at_a = (uintptr_t)stream->shared->target->locate_put(stream, a);
	const uintptr_t at_b = (uintptr_t)stream->shared->target->locate_put(stream, b);

	return at_a == 0 || at_b == 0 || at_a + a->len_bytes <= at_b || at_b + b->len_bytes <= at_a;
}

/* A put lands as it comes, so all that is still ahead of it must be large puts to other bytes. */
static bool put_is_clear(struct stream *stream, struct rndv_ordered *put)
{
	uint32_t ahead_count = 0;

	LIST_EACH(ahead, &stream->recvq.blocked, struct rx_desc, link) {
		if (ahead == ordered_desc(put))
			break;
		if (!ahead->ordered || ahead->opcode != OP_PUT ||
		    ++ahead_count == RNDV_CLASS_GRANTS ||
		    !puts_are_apart(stream, &rx_desc_rndv(ahead)->hdr, &put->hdr))
			return false;
	}
	return true;
}

/* The first that waits, if the stream's own limits let it start. */
static struct rndv_ordered *ordered_next(struct stream *stream)
{
	const struct stream_ext *ext = stream->ext;

	if (!stream->rx.open || list_empty(&ext->waiting))
		return NULL;

	struct rndv_ordered *rndv = list_first(&ext->waiting, struct rndv_ordered, recv.link);
	const uint64_t share_bytes = stream->shared->config.bulk_bytes / PEER_SHARES;
	/* On a long path, a round trip's worth of data must be granted before the last is in. */
	const uint64_t ahead_bytes =
		GRANT_AHEAD_BYTES * (1 + stream->rx.network->rtt_ns / (200 * US_NS));

	if (ext->ordered_count == RNDV_CLASS_GRANTS || ext->ordered_bytes >= ahead_bytes)
		return NULL;
	if (rndv->hdr.opcode == OP_PUT)
		return put_is_clear(stream, rndv) ? rndv : NULL;
	return ext->bulk_bytes == 0 || ext->bulk_bytes + rndv->hdr.len_bytes <= share_bytes ? rndv
											    : NULL;
}

static void ordered_grant(struct stream *stream, struct rndv_ordered *rndv)
{
	stream->ext->ordered_bytes += rndv->hdr.len_bytes;
	stream->ext->ordered_count++;
	recv_grant(stream, &rndv->recv);
}

/* Grant the puts that can start, and join the queue for space if a message is next. */
static void ordered_advance(struct stream *stream)
{
	struct rndv_ordered *rndv;

	while ((rndv = ordered_next(stream)) != NULL && rndv->hdr.opcode == OP_PUT)
		ordered_grant(stream, rndv);
	if (rndv != NULL)
		list_join(&stream->shared->bulk_waiters.waiting, &stream->ext->bulk_link);
	else
		list_leave(&stream->ext->bulk_link);
}

/* The memory that a message lacks may be held by those that wait behind it, hence the reserve. */
static void *bulk_alloc(struct streams *shared, size_t len_bytes)
{
	void *space = slab_try_alloc(&shared->bulk, len_bytes);

	if (space != NULL || shared->reserve.base == NULL || shared->reserve.in_use)
		return space;
	shared->reserve.in_use = shared->reserve.has_pages = true;
	return shared->reserve.base;
}

static void bulk_free(struct streams *shared, void *space, size_t len_bytes)
{
	if (space == shared->reserve.base)
		shared->reserve.in_use = false;
	else
		slab_free(&shared->bulk, space, len_bytes);
}

/*
 * The hog keeps its place in line if it waits only for what others hold, or they would starve it.
 */
static struct share_turn bulk_judge(void *shares, struct list *node)
{
	const struct stream_ext *ext = container_of(node, struct stream_ext, bulk_link);
	const struct rndv_ordered *rndv = list_first(&ext->waiting, struct rndv_ordered, recv.link);
	const uint32_t account = stream_account_index(ext->stream);

	return (struct share_turn){
		.account = account,
		.fits = rndv->hdr.len_bytes <= shares_room(shares, SHARED_BULK, account),
		.is_hog = shares_is_hog(shares, SHARED_BULK, account) &&
			  stream_account(ext->stream)->held[SHARED_BULK] + rndv->hdr.len_bytes >
				  ext->stream->shared->config.bulk_bytes,
	};
}

void rndv_serve_bulk(struct streams *shared)
{
	struct list *next;

	while ((next = share_line_next(&shared->bulk_waiters, bulk_judge, &shared->shares))) {
		struct stream_ext *first = container_of(next, struct stream_ext, bulk_link);
		struct rndv_ordered *rndv =
			list_first(&first->waiting, struct rndv_ordered, recv.link);
		const uint64_t len_bytes = rndv->hdr.len_bytes;

		rndv->space.iov_base = bulk_alloc(shared, len_bytes);
		if (rndv->space.iov_base == NULL)
			break;
		shares_take(&shared->shares, SHARED_BULK, stream_account_index(first->stream),
			    len_bytes);
		first->bulk_bytes += len_bytes;
		ordered_grant(first->stream, rndv);
		list_leave(&first->bulk_link);
		ordered_advance(first->stream);
	}
}

void rndv_serve(struct stream *stream)
{
	ordered_advance(stream);
	rndv_serve_bulk(stream->shared);
}

OUT_OF_LINE static enum verdict ordered_finish(struct stream *stream, struct rndv_ordered *rndv)
{
	recv_withdraw(stream, &rndv->recv);
	stream->ext->ordered_count--;
	stream->ext->ordered_bytes -= rndv->hdr.len_bytes;
	ordered_desc(rndv)->whole = true;
	return recvq_unblock(stream) ? VERDICT_TAKEN : VERDICT_VIOLATION;
}

/* One that is still on a list belongs to a stream that has ended. */
OUT_OF_LINE void rndv_ordered_free(struct stream *stream, struct rndv_ordered *rndv)
{
	const uint64_t len_bytes = rndv->hdr.len_bytes;

	recv_withdraw(stream, &rndv->recv);
	if (rndv->hdr.opcode == OP_PLAIN && rndv->space.iov_base != NULL) {
		bulk_free(stream->shared, rndv->space.iov_base, len_bytes);
		shares_give(&stream->shared->shares, SHARED_BULK, stream_account_index(stream),
			    len_bytes);
		stream->ext->bulk_bytes -= len_bytes;
	}
	rndv_serve(stream);
}

/* ---- Tagged messages, as they are matched ---- */

static struct rndv_class *recv_class(struct stream *stream, const struct rndv_recv *recv)
{
	return &stream_ext(stream)->classes[recv->len_bytes <= WIRE_EAGER_BYTES];
}

static void class_serve(struct stream *stream, struct rndv_class *class)
{
	for (; !list_empty(&class->waiting) && class->granted_count < RNDV_CLASS_GRANTS;
	     class->granted_count++)
		recv_grant(stream, list_first(&class->waiting, struct rndv_recv, link));
}

OUT_OF_LINE void rndv_recv_start(struct stream *stream, struct rndv_recv *recv)
{
	stream_ext(stream)->any_peer_count += recv->any_peer;
	struct rndv_class *class = recv_class(stream, recv);

	recv->received = NULL;
	recv->ordered = false;
	list_insert_before(&class->waiting, &recv->link);
	class_serve(stream, class);
}

static void tagged_complete(struct stream *stream, struct rndv_recv *recv, int status)
{
	stream->ext->any_peer_count -= recv->any_peer;
	recv_class(stream, recv)->granted_count -= recv->received != NULL;
	recv_withdraw(stream, recv);
	recv->status = status;
	scheduler_post(stream->shared->scheduler, &recv->event);
}

static void tagged_fail(struct stream *stream, struct list *recvs)
{
	while (!list_empty(recvs))
		tagged_complete(stream, list_first(recvs, struct rndv_recv, link), -ECONNABORTED);
}

void rndv_end_recvs(struct stream *stream)
{
	tagged_fail(stream, &stream->ext->granted);
	for (size_t i = 0; i < RNDV_CLASSES; i++)
		tagged_fail(stream, &stream->ext->classes[i].waiting);
}

/* ---- The data of either ---- */

void rndv_claim_bulk(struct stream *stream)
{
	shares_take(&stream->shared->shares, SHARED_BULK, stream_account_index(stream), 0);
	rndv_serve_bulk(stream->shared);
}

bool rndv_keeps_others_waiting(const struct stream *stream)
{
	const struct streams *shared = stream->shared;
	const struct stream_ext *ext = stream->ext;

	if (ext->ordered_count > 0 && ext->bulk_bytes > 0 &&
	    !share_line_empty(&shared->bulk_waiters))
		return true;
	return ext->any_peer_count > 0 && shared->shares.of[SHARED_UNMATCHED].used >
						  stream_account(stream)->held[SHARED_UNMATCHED];
}

static enum verdict recv_fill(struct stream *stream, struct rndv_recv *recv,
			      const struct chunk *chunk)
{
	struct rndv_ordered *ordered =
		recv->ordered ? container_of(recv, struct rndv_ordered, recv) : NULL;

	stream->ext->idle_looks = 0;
	if (ordered != NULL && ordered->hdr.opcode == OP_PUT) {
		ordered->space.iov_base = stream->shared->target->locate_put(stream, &ordered->hdr);
		/* When its turn comes, it is refused for the same reason. */
		if (unlikely(ordered->space.iov_base == NULL))
			return ordered_finish(stream, ordered);
	}

	const enum verdict verdict =
		unlikely(chunk->type == RECORD_REFERENCE)
			? reference_take(stream, recv, chunk)
			: reasm_take(recv->received, recv->len_bytes, recv->sink, chunk);

	if (!ranges_contain(recv->received, 0, recv->len_bytes))
		return verdict;
	if (ordered != NULL)
		return ordered_finish(stream, ordered);
	tagged_complete(stream, recv, 0);
	class_serve(stream, recv_class(stream, recv));
	return VERDICT_TAKEN;
}

OUT_OF_LINE FLATTEN enum verdict rndv_on_chunk(struct stream *stream, const struct chunk *chunk)
{
	if (stream->ext == NULL)
		return VERDICT_DUPLICATE;
	LIST_EACH(recv, &stream->ext->granted, struct rndv_recv, link) {
		if (recv->seq == chunk->seq)
			return recv_fill(stream, recv, chunk);
	}
	return VERDICT_DUPLICATE;
}

uint8_t rndv_list_grants(const struct stream *stream, uint32_t grants[WIRE_MAX_GRANTS])
{
	uint8_t count = 0;

	LIST_EACH(recv, &stream->ext->granted, struct rndv_recv, link) {
		if (recv->received->count == 0)
			grants[count++] = recv->seq;
	}
	return count;
}

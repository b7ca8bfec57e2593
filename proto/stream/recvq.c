/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The receive queue: parcels are put together and put in order. Plain messages are then kept until
 * the application has consumed them. The others take effect at once, and their credit goes back
 * but for what the effect keeps.
 */
#include <errno.h>

#include "proto/stream/internal.h"

/*
 * Which fragments of a parcel have come, noted behind its body. There is room for every other
 * fragment of a largest parcel on the narrowest path.
 */
#define FRAGMENTS_BYTES RANGES_BYTES(10)

static_assert(ENTRY_ALIGN + FRAGMENTS_BYTES <= RX_DESC_SLACK_BYTES, "the slab has room");

/* A stale handle may point into a message's data, which is unlikely to look like such a number. */
#define SERIAL_STEP 0x9e3776

uint32_t streams_next_serial(struct streams *shared)
{
	shared->serial = (shared->serial + SERIAL_STEP) & ((1u << SERIAL_BITS) - 1);
	return shared->serial | 1;
}

/* ---- Descriptors ---- */

static uint8_t *rx_desc_body(struct rx_desc *desc)
{
	return desc->payload + ENTRY_BODY_OFFSET;
}

/* Null if the sender has no credit for it. */
static inline struct rx_desc *rx_desc_alloc(struct stream *stream, const struct chunk *chunk,
					    uint32_t body_bytes, size_t payload_bytes)
{
	if (!rx_credit_charge(&stream->rx, wire_parcel_cost(chunk->count, body_bytes)))
		return NULL;

	struct rx_desc *desc = slab_alloc(&stream->shared->rx_descs, payload_bytes);

	memset(desc, 0, offsetof(struct rx_desc, held));
	desc->event.stream = stream;
	desc->seq = chunk->seq;
	desc->payload_bytes = (uint16_t)payload_bytes;
	desc->body_bytes = (uint16_t)body_bytes;
	desc->count = chunk->count;
	desc->opcode = chunk->opcode;
	desc->charged = chunk->count;
	return desc;
}

/* Free @desc, and return the credit that it kept. */
static struct credit rx_desc_discard(struct rx_desc *desc)
{
	struct stream *stream = desc->event.stream;
	const struct credit cost = wire_parcel_cost(desc->charged, desc->body_bytes);

	if (unlikely(desc->ordered))
		rndv_ordered_free(stream, rx_desc_rndv(desc));
	desc->serial = 0;
	slab_free(&stream->shared->rx_descs, desc, desc->payload_bytes);
	return cost;
}

OUT_OF_LINE static void rx_desc_free(struct rx_desc *desc)
{
	struct stream *stream = desc->event.stream;

	rx_credit_free(&stream->rx, rx_desc_discard(desc));
}

/* ---- Taking effect ---- */

static void recvq_deliver(struct stream *stream, struct rx_desc *desc)
{
	desc->serial = streams_next_serial(stream->shared);
	stream->traffic->messages_received += desc->count;
	scheduler_post(stream->shared->scheduler, &desc->event);
}

/*
 * Hand a message that is not plain to the layer above, and add what that keeps of its @price to
 * *@kept. False if it is malformed.
 */
static inline bool dispatch(struct stream *stream, const struct msg_hdr *hdr, struct credit price,
			    struct credit *kept)
{
	stream->traffic->messages_received++;
	if (hdr->opcode != OP_TAGGED) {
		stream->shared->target->on_request(stream, hdr);
		*kept = credit_add(*kept, REPLY_CREDIT);
		return true;
	}

	const enum intake intake = stream->shared->matcher->on_message(stream, hdr, price);

	if (likely(intake == INTAKE_DONE))
		return true;
	if (intake == INTAKE_MALFORMED)
		return false;
	*kept = credit_add(*kept, price);
	return true;
}

/* The same for each entry of @parcel. The body may be memory that the sender can still write. */
static inline bool dispatch_parcel(struct stream *stream, const struct chunk *parcel,
				   enum opcode opcode, struct credit *kept)
{
	struct msg_hdr hdr;
	uint32_t at = 0;

	hdr.seq = parcel->seq;

	/* A reply names a parcel, so a put has one to itself. */
	if (opcode == OP_PUT && parcel->count != 1)
		return false;
	for (uint32_t left = parcel->count; left > 0; left--) {
		/* Set each time, so that the compiler still knows it after the matcher's call. */
		hdr.opcode = (uint8_t)opcode;

		const uint32_t size =
			at < parcel->len_bytes
				? wire_parse_entry(parcel->data + at, parcel->len_bytes - at, &hdr)
				: 0;
		const struct credit price = wire_parcel_cost(1, size);

		if (size == 0 || (left == 1 && at + size != parcel->len_bytes) ||
		    !dispatch(stream, &hdr, price, kept))
			return false;
		at += price.bytes;
	}
	return true;
}

/* Dispatch all of @desc, and free it. False if its body is bad. */
static bool dispatch_desc(struct stream *stream, struct rx_desc *desc)
{
	const struct chunk parcel = { .count = desc->count,
				      .seq = desc->seq,
				      .data = rx_desc_body(desc),
				      .len_bytes = desc->body_bytes };
	struct credit kept = CREDIT_NONE;
	bool valid;

	if (desc->announced)
		valid = dispatch(stream, &rx_desc_rndv(desc)->hdr,
				 wire_parcel_cost(1, desc->body_bytes), &kept);
	else
		valid = dispatch_parcel(stream, &parcel, desc->opcode, &kept);
	rx_credit_free(&stream->rx, credit_sub(rx_desc_discard(desc), kept));
	return valid;
}

bool recvq_unblock(struct stream *stream)
{
	struct list *blocked = &stream->recvq.blocked;

	while (!list_empty(blocked)) {
		struct rx_desc *desc = list_first(blocked, struct rx_desc, link);

		if (!desc->whole)
			break;
		list_leave(&desc->link);
		if (desc->opcode == OP_PLAIN)
			recvq_deliver(stream, desc);
		else if (!dispatch_desc(stream, desc))
			return false;
	}
	if (stream->ext != NULL)
		rndv_serve(stream);
	return true;
}

/* ---- Parcels that are early, cut up or announced ---- */

/* Move past the parcels that are now in order. Large ones ask for space only here, so in order. */
static bool recvq_advance(struct stream *stream)
{
	struct recvq *recvq = &stream->recvq;

	while (!list_empty(&recvq->early)) {
		struct rx_desc *desc = list_first(&recvq->early, struct rx_desc, link);

		if (desc->seq != recvq->next_seq || !(desc->whole || desc->ordered))
			break;
		recvq->next_seq++;
		list_move_last(&recvq->blocked, &desc->link);
		if (desc->ordered)
			list_join(&stream->ext->waiting, &rx_desc_rndv(desc)->recv.link);
	}
	return recvq_unblock(stream);
}

static uint32_t early_seq(const struct list *node)
{
	return container_of(node, struct rx_desc, link)->seq;
}

/* The first early parcel numbered @seq or above, or else the head. Starts at the nearer end. */
static struct list *recvq_seek(struct recvq *recvq, uint32_t seq)
{
	struct list *head = &recvq->early;
	struct list *at = head;

	if (list_empty(head) || seq_before(early_seq(head->prev), seq))
		return head;
	if (seq - recvq->next_seq < early_seq(head->prev) - seq) {
		for (at = head->next; seq_before(early_seq(at), seq); at = at->next)
			;
		return at;
	}
	while (at->prev != head && !seq_before(early_seq(at->prev), seq))
		at = at->prev;
	return at;
}

static struct rx_desc *recvq_start_announced(struct stream *stream, const struct chunk *chunk)
{
	const bool ordered = chunk->opcode == OP_PLAIN || chunk->opcode == OP_PUT;
	const struct credit price =
		wire_message_cost(chunk->opcode, chunk->total_bytes, chunk->imm != 0);

	if (chunk->opcode == OP_PLAIN &&
	    chunk->total_bytes > stream->shared->config.max_message_bytes)
		return NULL;

	struct rx_desc *desc =
		rx_desc_alloc(stream, chunk, price.bytes,
			      ordered ? sizeof(struct rndv_ordered) : sizeof(struct msg_hdr));

	if (desc == NULL)
		return NULL;
	rx_desc_rndv(desc)->hdr = wire_parse_rts(chunk);
	desc->announced = true;
	desc->ordered = ordered;
	desc->whole = !ordered;
	if (ordered)
		rndv_ordered_init(stream, rx_desc_rndv(desc));
	return desc;
}

static size_t fragments_offset(size_t body_bytes)
{
	return align_up(ENTRY_BODY_OFFSET + body_bytes, ENTRY_ALIGN);
}

static struct rx_desc *recvq_start_body(struct stream *stream, const struct chunk *chunk)
{
	const size_t offset = fragments_offset(chunk->total_bytes);
	struct rx_desc *desc = rx_desc_alloc(stream, chunk, (uint32_t)chunk->total_bytes,
					     offset + FRAGMENTS_BYTES);

	if (desc != NULL)
		ranges_init(desc->payload + offset, FRAGMENTS_BYTES);
	return desc;
}

/* A resend may be cut anew, so a whole parcel can meet its own fragments, and they can overlap. */
static enum verdict rx_desc_fill(struct rx_desc *desc, const struct chunk *chunk)
{
	const uint64_t offset = chunk->type == RECORD_FRAGMENT ? chunk->offset : 0;

	if (chunk->opcode != desc->opcode || chunk->count != desc->count ||
	    chunk->total_bytes != desc->body_bytes)
		return VERDICT_VIOLATION;

	struct ranges *received = (void *)(desc->payload + fragments_offset(desc->body_bytes));

	if (!ranges_add(received, offset, offset + chunk->len_bytes))
		return VERDICT_SCATTERED;
	memcpy(rx_desc_body(desc) + offset, chunk->data, chunk->len_bytes);
	if (!ranges_contain(received, 0, desc->body_bytes))
		return VERDICT_TAKEN;
	/* A body that is not plain is checked as it is dispatched. */
	desc->whole = desc->opcode != OP_PLAIN ||
		      wire_body_valid(rx_desc_body(desc), desc->body_bytes, desc->count);
	return desc->whole ? VERDICT_TAKEN : VERDICT_VIOLATION;
}

OUT_OF_LINE static enum verdict recvq_on_unordered(struct stream *stream, const struct chunk *chunk)
{
	struct recvq *recvq = &stream->recvq;
	enum verdict verdict = VERDICT_TAKEN;
	struct rx_desc *desc;

	if (seq_before(chunk->seq, recvq->next_seq))
		return VERDICT_DUPLICATE;

	struct list *at = recvq_seek(recvq, chunk->seq);

	if (at != &recvq->early && early_seq(at) == chunk->seq) {
		desc = container_of(at, struct rx_desc, link);
		if (desc->whole || desc->announced || chunk->type == RECORD_ANNOUNCE)
			return VERDICT_DUPLICATE;
	} else {
		desc = chunk->type == RECORD_ANNOUNCE ? recvq_start_announced(stream, chunk)
						      : recvq_start_body(stream, chunk);
		if (desc == NULL)
			return VERDICT_VIOLATION;
		list_insert_before(at, &desc->link);
	}
	if (!desc->announced)
		verdict = rx_desc_fill(desc, chunk);
	return recvq_advance(stream) ? verdict : VERDICT_VIOLATION;
}

/* ---- Whole parcels in order ---- */

bool recvq_expects(const struct recvq *recvq, uint32_t seq)
{
	return seq == recvq->next_seq && list_empty(&recvq->early) && list_empty(&recvq->blocked);
}

/* These need no copy. */
static inline enum verdict recvq_on_ops(struct stream *stream, const struct chunk *chunk,
					enum opcode opcode)
{
	const struct credit cost = wire_parcel_cost(chunk->count, chunk->len_bytes);
	struct credit kept = CREDIT_NONE;

	if (unlikely(!rx_credit_charge(&stream->rx, cost)))
		return VERDICT_VIOLATION;
	stream->recvq.next_seq++;

	const bool valid = dispatch_parcel(stream, chunk, opcode, &kept);

	rx_credit_free(&stream->rx, credit_sub(cost, kept));
	return valid ? VERDICT_TAKEN : VERDICT_VIOLATION;
}

/* We check our copy, which the sender cannot change. */
static inline enum verdict recvq_on_plain(struct stream *stream, const struct chunk *chunk)
{
	const uint32_t body_bytes = (uint32_t)chunk->total_bytes;
	struct rx_desc *desc =
		rx_desc_alloc(stream, chunk, body_bytes, ENTRY_BODY_OFFSET + body_bytes);

	if (unlikely(desc == NULL))
		return VERDICT_VIOLATION;

	const uint32_t more_count = chunk->more_count;
	struct iovec body = { (void *)chunk->data, chunk->len_bytes };
	uint8_t *at = rx_desc_body(desc);

	for (uint32_t i = 0; i < more_count; body = chunk->more[i++]) {
		const size_t stride = align_up(body.iov_len, ENTRY_ALIGN);

		/* A lying entry may reach into the padding, which must not show what was here. */
		store64(at + stride - ENTRY_ALIGN, 0);
		copy_bytes(at, body.iov_base, body.iov_len);
		at += stride;
	}
	copy_bytes(at, body.iov_base, body.iov_len);
	if (unlikely(!wire_body_valid(rx_desc_body(desc), body_bytes, desc->count))) {
		rx_desc_free(desc);
		return VERDICT_VIOLATION;
	}
	stream->recvq.next_seq += 1 + more_count;
	recvq_deliver(stream, desc);
	return VERDICT_TAKEN;
}

enum verdict recvq_on_chunk(struct stream *stream, const struct chunk *chunk)
{
	if (chunk->type != RECORD_PARCEL || !recvq_expects(&stream->recvq, chunk->seq)) {
		/* A copy goes out of line, so that the usual chunk can stay in registers. */
		const struct chunk copy = *chunk;

		return recvq_on_unordered(stream, &copy);
	}
	if (chunk->opcode == OP_PLAIN)
		return recvq_on_plain(stream, chunk);
	/* Each opcode is compiled apart. */
	return chunk->opcode == OP_TAGGED ? recvq_on_ops(stream, chunk, OP_TAGGED)
					  : recvq_on_ops(stream, chunk, OP_PUT);
}

static void rx_descs_drop(struct list *descs)
{
	while (!list_empty(descs)) {
		struct rx_desc *desc = list_first(descs, struct rx_desc, link);

		list_leave(&desc->link);
		rx_desc_free(desc);
	}
}

void recvq_end(struct stream *stream)
{
	rx_descs_drop(&stream->recvq.early);
	rx_descs_drop(&stream->recvq.blocked);
}

/* ---- Consuming: by the next poll, or by a hold and its release ---- */

/* Free @sends of those that @desc keeps. Its bytes go back only with the whole of it. */
static void rx_desc_free_sends(struct rx_desc *desc, uint32_t sends)
{
	desc->charged -= (uint8_t)sends;
	rx_credit_free(&desc->event.stream->rx, (struct credit){ sends, 0 });
}

void rx_desc_expire(struct rx_desc *desc)
{
	const uint32_t kept = desc->count - desc->given + desc->held_count;

	desc->expired = desc->given;
	rx_desc_free_sends(desc, desc->charged - kept);
}

OUT_OF_LINE static void rx_desc_pin(struct rx_desc *desc)
{
	desc->retired = true;
	task_ref(desc->event.stream->task);
	rx_desc_expire(desc);
}

struct event *rx_descs_retire(struct event *event)
{
	struct stream *stream = event->stream;
	struct credit freed = CREDIT_NONE;

	do {
		struct rx_desc *desc = container_of(event, struct rx_desc, event);

		event = STAILQ_NEXT(event, link);
		if (likely(desc->held_count == 0))
			freed = credit_add(freed, rx_desc_discard(desc));
		else
			rx_desc_pin(desc);
	} while (event != NULL && event->stream == stream && event->kind == EVENT_MESSAGES);
	rx_credit_free(&stream->rx, freed);
	return event;
}

static bool rx_desc_holds(const struct rx_desc *desc, uint32_t index)
{
	return desc->held_count > 0 && (desc->held[index / 64] >> (index % 64) & 1);
}

int rx_desc_hold(struct rx_desc *desc, uint32_t index)
{
	if (rx_desc_holds(desc, index))
		return -EALREADY;
	if (index < desc->expired || index >= desc->given)
		return -EBADF;
	if (desc->held_count++ == 0)
		memset(desc->held, 0, sizeof(desc->held));
	desc->held[index / 64] |= UINT64_C(1) << (index % 64);
	return 0;
}

int rx_desc_release(struct rx_desc *desc, uint32_t index)
{
	struct task *task = desc->event.stream->task;

	if (!rx_desc_holds(desc, index))
		return -EBADF;
	desc->held[index / 64] &= ~(UINT64_C(1) << (index % 64));
	desc->held_count--;
	if (desc->retired && desc->held_count == 0) {
		rx_desc_free(desc);
		task_unref(task);
	} else if (index < desc->expired) {
		rx_desc_free_sends(desc, 1);
	}
	return 0;
}

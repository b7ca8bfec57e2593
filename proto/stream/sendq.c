/* SPDX-License-Identifier: BSD-3-Clause */
/* The send queue: messages go in, chunks come out, and acks free them. */
#include <errno.h>

#include "proto/stream/internal.h"

/* The longest entry in a run. It fits any path beside any ACK record, and so is never cut. */
#define RUN_ENTRY_BYTES 384

#define KEY_OPCODE_MASK 3 /* in sendq.tail_key */

/* How many packets of new parcels may pass a long message before it has one. */
#define LONG_RNDV_PASSES 3

static_assert(MESSAGE_MAX_IOV_BYTES <= WIRE_ANNOUNCE_COST_BYTES, "an announcement pays for a list");
static_assert(WIRE_HEADER_BYTES + RECORD_ACK_BYTES + WIRE_MAX_ACK_RANGES * RECORD_ACK_RANGE_BYTES +
			      RECORD_PARCEL_BYTES + RUN_ENTRY_BYTES + WIRE_MAC_BYTES <=
		      WIRE_MIN_DATAGRAM_BYTES,
	      "it fits");

/* ---- Messages and descriptors ---- */

struct credit message_price(const struct message *message)
{
	return wire_message_cost(message->opcode, message->len_bytes, message->imm != 0);
}

uint32_t message_entry_bytes(const struct message *message)
{
	return entry_lead_bytes(message->imm != 0) + op_hdr_bytes(message->opcode) +
	       (uint32_t)message->len_bytes;
}

void message_read(const struct message *message, uint8_t *to)
{
	if (message->iov_count == 1)
		copy_bytes(to, message->iov->iov_base, message->len_bytes);
	else if (message->iov_count > 1)
		iov_gather(to, message->iov, 0, message->len_bytes);
}

void message_put_entry(const struct message *message, uint8_t *to)
{
	const uint32_t len = op_hdr_bytes(message->opcode) + (uint32_t)message->len_bytes;

	to = entry_put_lead(to, len, message->imm);
	message_read(message, op_hdr_put(to, message->opcode, message->op_hdr));
}

void tx_desc_init(struct tx_desc *desc, enum tx_desc_kind kind, size_t payload_bytes)
{
	desc->total_bytes = 0;
	desc->sent_bytes = 0;
	desc->unacked_bytes = 0;
	STAILQ_INIT(&desc->completions);
	desc->payload_bytes = (uint16_t)payload_bytes;
	desc->body_offset = ENTRY_BODY_OFFSET;
	desc->kind = (uint8_t)kind;
	desc->count = 0;
	desc->opcode = OP_PLAIN;
	desc->awaits = AWAIT_DEPARTURE;
	desc->sent_count = 0;
}

struct tx_desc *tx_desc_alloc(struct stream *stream, enum tx_desc_kind kind, size_t payload_bytes)
{
	struct tx_desc *desc = slab_alloc(&stream->shared->tx_descs, payload_bytes);

	tx_desc_init(desc, kind, payload_bytes);
	return desc;
}

struct tx_desc *tx_desc_try_alloc(struct stream *stream, enum tx_desc_kind kind,
				  size_t payload_bytes)
{
	struct tx_desc *desc = slab_try_alloc(&stream->shared->tx_descs, payload_bytes);

	if (likely(desc != NULL))
		tx_desc_init(desc, kind, payload_bytes);
	return desc;
}

void tx_desc_free(struct stream *stream, struct tx_desc *desc)
{
	slab_free(&stream->shared->tx_descs, desc, desc->payload_bytes);
}

void tx_desc_describe(struct tx_desc *desc, const struct message *message)
{
	desc->total_bytes = message->len_bytes;
	desc->message_bytes = message->len_bytes;
	desc->count = 1;
	desc->opcode = message->opcode;
	desc->imm = message->imm;
	desc->iov_count = (uint8_t)message->iov_count;
	desc->flags = (uint8_t)message->flags;
	if (message->opcode != OP_PLAIN)
		desc->op_hdr = *message->op_hdr;
}

static bool tx_desc_is_rndv(const struct tx_desc *desc)
{
	return desc->kind >= DESC_RNDV;
}

static struct credit tx_desc_cost(const struct tx_desc *desc)
{
	if (unlikely(tx_desc_is_rndv(desc)))
		return wire_message_cost(desc->opcode, desc->message_bytes, desc->imm != 0);
	return wire_parcel_cost(desc->count, (uint32_t)desc->total_bytes);
}

void completion_init(struct completion *completion, struct stream *stream,
		     const struct message *message)
{
	*completion = (struct completion){
		.event = { .stream = stream, .kind = EVENT_COMPLETION },
		.context = message->context,
		.len_bytes = message->len_bytes,
		.opcode = message->opcode,
		.flags = (uint8_t)message->flags,
		.atomic = message->opcode == OP_PUT ? message->op_hdr->atomic : 0,
	};
}

void completion_free(struct completion *completion)
{
	struct stream *stream = completion->event.stream;
	const struct credit one_send = { 1, 0 };

	if (likely(completion->account == ACCOUNT_CREDIT)) {
		tx_credit_release(&stream->tx, one_send);
	} else if (completion->account == ACCOUNT_BACKLOG) {
		backlog_uncharge(stream, one_send);
	} else {
		rndv_send_free(container_of(completion, struct rndv_send, completion));
		return;
	}
	slab_free(&stream->shared->completions, completion, sizeof(*completion));
}

/* ---- Accepting ---- */

bool sendq_announces(const struct stream *stream, const struct message *message)
{
	return message->len_bytes > WIRE_EAGER_BYTES || message->opcode == OP_GET ||
	       (message->opcode == OP_TAGGED && (stream->tx.peer_signals & SIGNAL_NO_EAGER) &&
		message->len_bytes > 0 && !(message->flags & MESSAGE_SEGMENT));
}

/* Give @desc its place in the order. */
static void sendq_append(struct stream *stream, struct tx_desc *desc, uint32_t flags)
{
	struct sendq *sendq = &stream->sendq;

	desc->seq = sendq->next_seq++;
	STAILQ_INSERT_TAIL(&sendq->descs, desc, link);
	if (sendq->unsent == NULL)
		sendq->unsent = desc;
	sendq->tail_key = TAIL_CLOSED;
	if (!(flags & MESSAGE_INLINE))
		task_send_soon(stream->task);
}

/* The longest body that fits one packet. */
static uint32_t sendq_body_bytes(const struct stream *stream)
{
	return min_u32(stream->tx.network->packet_bytes - WIRE_HEADER_BYTES - RECORD_PARCEL_BYTES,
		       WIRE_MAX_BODY_BYTES);
}

/* Whether @message is small enough to share a descriptor, and may. */
static bool sendq_shares(const struct stream *stream, const struct message *message)
{
	if ((message->flags & MESSAGE_INLINE) || opcode_is_rma(message->opcode))
		return false;
	if (message->flags & MESSAGE_NO_PACK)
		return message_entry_bytes(message) <= RUN_ENTRY_BYTES;
	return 2 * message_price(message).bytes <= sendq_body_bytes(stream);
}

/* In a run, all entries have completions or none has, so that each can get its own outcome. */
static uint8_t message_key(const struct message *message)
{
	const uint32_t run_flags = message->flags & (MESSAGE_NO_PACK | MESSAGE_COMPLETION);

	return (uint8_t)(message->opcode | (message->flags & MESSAGE_NO_PACK ? run_flags : 0));
}

/* Copy @message to the end of the body of @desc. */
static inline void sendq_put(struct stream *stream, struct tx_desc *desc,
			     const struct message *message)
{
	const uint32_t size = message_entry_bytes(message);
	const struct credit cost = wire_parcel_cost(1, size);
	const size_t at = align_up(desc->total_bytes, ENTRY_ALIGN);
	uint8_t *entry = desc->payload + ENTRY_BODY_OFFSET + at;

	desc->total_bytes = at + size;
	desc->count++;
	tx_credit_spend(&stream->tx, cost);

	/* The padding goes on the wire, and must not carry what was here before. */
	store64(entry + cost.bytes - ENTRY_ALIGN, 0);
	message_put_entry(message, entry);
}

static inline bool sendq_tail_has_room(const struct sendq *sendq, uint32_t entry_bytes)
{
	return sendq->tail->count < WIRE_MAX_ENTRIES &&
	       align_up(sendq->tail->total_bytes, ENTRY_ALIGN) + entry_bytes <= sendq->tail_bytes;
}

bool sendq_join(struct stream *stream, const struct message *message)
{
	struct sendq *sendq = &stream->sendq;
	struct tx_desc *tail = sendq->tail;
	const uint32_t size = message_entry_bytes(message);
	const bool own_parcel = message->flags & MESSAGE_NO_PACK;

	if ((message->flags & MESSAGE_INLINE) || sendq->tail_key != message_key(message) ||
	    !sendq_tail_has_room(sendq, size) || (own_parcel && size > RUN_ENTRY_BYTES))
		return false;
	sendq->next_seq += own_parcel;
	sendq_put(stream, tail, message);
	return true;
}

bool sendq_join_unwritten(struct stream *stream, uint32_t len, uint64_t imm, uint8_t **data)
{
	struct tx_desc *tail = stream->sendq.tail;

	if (!sendq_join(stream, &(struct message){ .len_bytes = len, .imm = imm }))
		return false;
	*data = tail->payload + ENTRY_BODY_OFFSET + tail->total_bytes - len;
	return true;
}

static size_t body_payload_bytes(uint32_t body_bytes)
{
	return ENTRY_BODY_OFFSET + align_up(body_bytes, ENTRY_ALIGN);
}

/* A descriptor with room for a packet's worth. No credit pays for that, so there may be none. */
static inline struct tx_desc *sendq_alloc_wide(struct stream *stream, uint8_t key)
{
	const uint32_t body_bytes = sendq_body_bytes(stream);
	struct tx_desc *desc =
		tx_desc_try_alloc(stream, key & MESSAGE_NO_PACK ? DESC_RUN : DESC_PACK,
				  body_payload_bytes(body_bytes));

	if (likely(desc != NULL)) {
		desc->opcode = key & KEY_OPCODE_MASK;
		stream->sendq.tail = desc;
		stream->sendq.tail_bytes = (uint16_t)body_bytes;
	}
	return desc;
}

/* Move the one message of the tail to a wide descriptor, in the same place in the order. */
static void sendq_widen(struct stream *stream)
{
	struct sendq *sendq = &stream->sendq;
	struct tx_desc *narrow = sendq->tail;
	struct tx_desc *wide = narrow->total_bytes < sendq_body_bytes(stream)
				       ? sendq_alloc_wide(stream, sendq->tail_key)
				       : NULL;

	if (unlikely(wide == NULL))
		return;
	wide->seq = narrow->seq;
	wide->count = 1;
	wide->total_bytes = narrow->total_bytes;
	STAILQ_CONCAT(&wide->completions, &narrow->completions);
	copy_bytes(wide->payload + ENTRY_BODY_OFFSET, narrow->payload + ENTRY_BODY_OFFSET,
		   align_up(narrow->total_bytes, ENTRY_ALIGN));

	if (STAILQ_FIRST(&sendq->descs) == narrow)
		STAILQ_INIT(&sendq->descs);
	else
		sendq->descs.stqh_last = sendq->tail_link;
	STAILQ_INSERT_TAIL(&sendq->descs, wide, link);
	if (sendq->unsent == narrow)
		sendq->unsent = wide;
	tx_desc_free(stream, narrow);
}

/* The tail is of the kind of @message, and has no room. Give it some, or start a wide one. */
OUT_OF_LINE FLATTEN static bool sendq_make_room(struct stream *stream, uint32_t entry_bytes)
{
	struct sendq *sendq = &stream->sendq;
	const uint8_t key = sendq->tail_key;

	if (sendq->tail_bytes == 0) {
		sendq_widen(stream);
		if (sendq_tail_has_room(sendq, entry_bytes)) {
			sendq->next_seq += (key & MESSAGE_NO_PACK) != 0;
			return true;
		}
	}
	if (sendq_alloc_wide(stream, key) == NULL)
		return false;
	sendq_append(stream, sendq->tail, 0);
	sendq->tail_key = key;
	return true;
}

/* Most messages stay alone, so one that follows none of its kind gets a block of its own size. */
struct tx_desc *sendq_start(struct stream *stream, const struct message *message)
{
	struct sendq *sendq = &stream->sendq;
	const uint32_t size = message_entry_bytes(message);
	const bool shares = sendq_shares(stream, message);
	struct tx_desc *desc;

	if (shares && sendq->tail_key == message_key(message) && sendq_make_room(stream, size)) {
		desc = sendq->tail;
		sendq_put(stream, desc, message);
		return desc;
	}

	struct tx_desc **link = sendq->descs.stqh_last;

	desc = tx_desc_alloc(stream, DESC_PACK, body_payload_bytes(size));
	desc->opcode = message->opcode;
	sendq_put(stream, desc, message);
	sendq_append(stream, desc, message->flags);
	if (shares) {
		sendq->tail = desc;
		sendq->tail_link = link;
		sendq->tail_bytes = 0;
		sendq->tail_key = message_key(message);
	}
	return desc;
}

/* A gather list is kept only for a message that costs more than the longest list takes. */
static bool sendq_borrows(const struct stream *stream, const struct message *message)
{
	return (message->flags & MESSAGE_COMPLETION) &&
	       message->len_bytes > MESSAGE_MAX_IOV_BYTES && message->opcode == OP_PLAIN &&
	       !sendq_shares(stream, message);
}

/* Queue @message with no body. It comes by value, so that the usual one needs no address. */
OUT_OF_LINE static struct tx_desc *sendq_refer(struct stream *stream, struct message message)
{
	const size_t iov_bytes = message.iov_count * sizeof(struct iovec);
	struct tx_desc *desc;

	if (sendq_announces(stream, &message)) {
		desc = rndv_make(stream, &message);
	} else {
		desc = tx_desc_alloc(stream, DESC_BORROWED, sizeof(struct iovec) + iov_bytes);
		tx_desc_describe(desc, &message);
		desc->total_bytes = message_entry_bytes(&message);
		entry_put_lead(desc->lead, (uint32_t)message.len_bytes, message.imm);
		*tx_desc_iov(desc) =
			(struct iovec){ desc->lead, entry_lead_bytes(message.imm != 0) };
		memcpy(tx_desc_iov(desc) + 1, message.iov, iov_bytes);
	}
	tx_credit_spend(&stream->tx, tx_desc_cost(desc));
	sendq_append(stream, desc, message.flags);
	return desc;
}

struct tx_desc *sendq_accept_unwritten(struct stream *stream, const struct message *message)
{
	const uint32_t size = message_entry_bytes(message);
	struct tx_desc *desc = tx_desc_alloc(stream, DESC_PACK, body_payload_bytes(size));

	desc->opcode = message->opcode;
	desc->total_bytes = size;
	desc->count = 1;
	tx_credit_spend(&stream->tx, tx_desc_cost(desc));
	sendq_append(stream, desc, message->flags);
	return desc;
}

void sendq_add_completion(struct stream *stream, struct tx_desc *desc,
			  const struct message *message)
{
	struct completion *completion =
		slab_alloc(&stream->shared->completions, sizeof(*completion));

	completion_init(completion, stream, message);
	STAILQ_INSERT_TAIL(&desc->completions, &completion->event, link);
	if (opcode_is_rma(message->opcode))
		desc->awaits |= AWAIT_ANSWER;
}

struct tx_desc *sendq_accept(struct stream *stream, const struct message *message)
{
	struct tx_desc *desc;

	if ((!(message->flags & MESSAGE_INLINE) && sendq_announces(stream, message)) ||
	    sendq_borrows(stream, message))
		desc = sendq_refer(stream, *message);
	else
		desc = sendq_join(stream, message) ? stream->sendq.tail
						   : sendq_start(stream, message);

	if ((message->flags & MESSAGE_COMPLETION) && desc->kind != DESC_RNDV_TAGGED)
		sendq_add_completion(stream, desc, message);
	return desc;
}

bool sendq_accept_packed(struct stream *stream, const struct message *message)
{
	struct tx_desc *tail = stream->sendq.tail;

	if (sendq_announces(stream, message) || !sendq_join(stream, message))
		return false;
	if (message->flags & MESSAGE_COMPLETION)
		sendq_add_completion(stream, tail, message);
	return true;
}

struct tx_desc *sendq_reserve(struct stream *stream, uint32_t len)
{
	struct tx_desc *desc = tx_desc_alloc(stream, DESC_RESERVED, TX_DESC_DATA_OFFSET + len);

	desc->total_bytes = len;
	desc->stream = stream;
	desc->serial = streams_next_serial(stream->shared);
	tx_credit_reserve(&stream->tx, wire_message_cost(OP_PLAIN, len, true));
	stream->reservation_count++;
	task_ref(stream->task);
	return desc;
}

/* Undo what sendq_reserve() charged, but for @kept. The block stays the caller's. */
static void sendq_unreserve(struct stream *stream, struct tx_desc *desc, struct credit kept)
{
	desc->serial = 0;
	tx_credit_unreserve(&stream->tx, wire_message_cost(OP_PLAIN, desc->total_bytes, true),
			    kept);
	stream->reservation_count--;
	task_unref(stream->task);
}

void sendq_abandon(struct tx_desc *reservation)
{
	sendq_unreserve(reservation->stream, reservation, CREDIT_NONE);
	tx_desc_free(reservation->stream, reservation);
}

bool sendq_commit(struct tx_desc *reservation, const struct message *message)
{
	struct stream *stream = reservation->stream;
	const uint32_t len = (uint32_t)message->len_bytes;

	sendq_unreserve(stream, reservation, message_price(message));
	if (unlikely(stream->backlog.count > 0)) {
		backlog_park(stream, reservation, len, message->imm, message->flags);
		return true;
	}
	/* It may be better off among others, or no longer pay for all of its block. */
	if (len <= SHORT_COPY_BYTES || sendq_shares(stream, message) ||
	    slab_class(TX_DESC_DATA_OFFSET + len) != slab_class(reservation->payload_bytes))
		return false;
	reservation->kind = DESC_PACK;
	reservation->body_offset =
		(uint16_t)(TX_DESC_DATA_OFFSET - entry_lead_bytes(message->imm != 0));
	reservation->total_bytes = message_entry_bytes(message);
	reservation->count = 1;
	entry_put_lead(reservation->payload + reservation->body_offset, len, message->imm);
	tx_credit_spend(&stream->tx, message_price(message));
	sendq_append(stream, reservation, 0);
	return true;
}

/* ---- Cutting chunks ---- */

/* Whether granted data goes next. Against new parcels it gets a share, so that neither starves. */
static bool sendq_grant_is_next(const struct sendq *sendq, enum rndv_share share)
{
	const bool is_short = sendq->last_short != NULL;

	if (likely(STAILQ_EMPTY(&sendq->granted)) || share == RNDV_NONE)
		return false;
	if (sendq->unsent != NULL)
		return sendq->rndv_passes >= (is_short ? 1 : LONG_RNDV_PASSES);
	return is_short || share == RNDV_ALL;
}

bool sendq_next(const struct stream *stream, enum rndv_share share, struct piece *piece)
{
	const struct sendq *sendq = &stream->sendq;
	const bool granted = sendq_grant_is_next(sendq, share);
	struct tx_desc *desc = granted ? STAILQ_FIRST(&sendq->granted) : sendq->unsent;

	if (desc == NULL)
		return false;
	*piece = (struct piece){ .desc = desc };
	if (granted || !tx_desc_is_rndv(desc)) {
		piece->offset = desc->sent_bytes;
		piece->len_bytes = desc->total_bytes - desc->sent_bytes;
	}
	return true;
}

struct tx_desc *sendq_next_parcel(const struct stream *stream)
{
	struct tx_desc *desc = stream->sendq.unsent;

	return desc != NULL && desc->kind == DESC_PACK && desc->sent_bytes == 0 &&
			       STAILQ_EMPTY(&stream->sendq.granted)
		       ? desc
		       : NULL;
}

/* How many entries of the run @desc start below @offset. */
static uint32_t run_count_below(const struct tx_desc *desc, uint64_t offset)
{
	uint32_t count = 0;

	for (size_t at = 0; at < offset; count++)
		at += align_up(entry_bytes(load16(desc->payload + ENTRY_BODY_OFFSET + at)),
			       ENTRY_ALIGN);
	return count;
}

/* Each entry is a chunk, and those of one size leave together. */
static uint32_t cut_run(struct piece *piece, struct chunk *chunk)
{
	const struct tx_desc *desc = piece->desc;
	const uint8_t *body = desc->payload + ENTRY_BODY_OFFSET;
	const uint8_t *end = body + piece->offset + piece->len_bytes;
	const uint16_t head = load16(body + piece->offset);
	uint32_t count = 0;

	chunk->count = 1;
	chunk->len_bytes = entry_bytes(head);
	piece->len_bytes = align_up(chunk->len_bytes, ENTRY_ALIGN);
	chunk->seq += likely(piece->offset == desc->sent_bytes)
			      ? desc->sent_count
			      : run_count_below(desc, piece->offset);
	for (body += piece->offset; body < end && load16(body) == head; body += piece->len_bytes)
		count++;
	return count;
}

static uint32_t cut_rndv(const struct stream *stream, struct piece *piece, uint32_t room_bytes,
			 struct chunk *chunk)
{
	struct tx_desc *desc = piece->desc;
	const uint64_t left_bytes = piece->len_bytes;
	const bool is_reply = desc->kind == DESC_REPLY;
	const enum reply_content content =
		is_reply ? stream->shared->target->reply_content(desc) : REPLY_DATA;

	if (unlikely(content != REPLY_DATA)) {
		/* A result ends the reply, or stands in for the whole of a piece that was lost. */
		*chunk = (struct chunk){ RECORD_RESULT, .refused = content == REPLY_REFUSED,
					 .seq = desc->seq };
		if (piece->offset == desc->sent_bytes)
			piece->len_bytes = 0;
		return 1;
	}
	if (left_bytes == 0) {
		chunk->type = RECORD_ANNOUNCE;
		chunk->total_bytes = desc->message_bytes;
		chunk->imm = desc->imm;
		chunk->len_bytes = op_hdr_bytes(desc->opcode);
		return 1;
	}
	if (reference_cut(stream, piece, chunk))
		return 1;
	/* Data finds its message by number alone. A get's is numbered by the peer. */
	chunk->type = RECORD_BULK;
	chunk->opcode = is_reply ? OP_GET : OP_PLAIN;
	piece->len_bytes = min_u64(left_bytes, room_bytes - RECORD_BULK_BYTES);
	chunk->len_bytes = (uint32_t)piece->len_bytes;
	/* The end leaves by itself, since it may need a prompt ack. */
	return (uint32_t)min_u64(max_u64((left_bytes - 1) / piece->len_bytes, 1), UINT32_MAX);
}

uint32_t sendq_cut(const struct stream *stream, struct piece *piece, uint32_t room_bytes,
		   struct chunk *chunk)
{
	const struct tx_desc *desc = piece->desc;
	uint32_t count = 1;

	chunk->type = RECORD_PARCEL;
	chunk->opcode = desc->opcode;
	chunk->count = desc->count;
	chunk->seq = desc->seq;
	chunk->offset = piece->offset;
	if (desc->kind == DESC_RUN) {
		count = cut_run(piece, chunk);
	} else if (tx_desc_is_rndv(desc)) {
		count = cut_rndv(stream, piece, room_bytes, chunk);
	} else {
		if (unlikely(piece->len_bytes != desc->total_bytes ||
			     piece->len_bytes + RECORD_PARCEL_BYTES > room_bytes)) {
			chunk->type = RECORD_FRAGMENT;
			chunk->total_bytes = desc->total_bytes;
			piece->len_bytes =
				min_u64(piece->len_bytes, room_bytes - RECORD_FRAGMENT_BYTES);
		}
		chunk->len_bytes = (uint32_t)piece->len_bytes;
		return 1;
	}
	/* While new parcels and granted data both wait, they take turns by the packet. */
	return stream->sendq.unsent != NULL && !STAILQ_EMPTY(&stream->sendq.granted) ? 1 : count;
}

const uint8_t *sendq_locate(const struct piece *piece, uint64_t len_bytes)
{
	struct tx_desc *desc = piece->desc;

	return desc->kind == DESC_RNDV || desc->kind == DESC_RNDV_TAGGED
		       ? iov_locate(tx_desc_iov(desc), piece->offset, len_bytes)
		       : NULL;
}

void sendq_read(const struct stream *stream, const struct piece *piece, struct chunk *chunk,
		uint8_t *to)
{
	struct tx_desc *desc = piece->desc;
	const uint64_t offset = chunk->offset;

	chunk->offset += piece->len_bytes;
	if (likely(desc->kind <= DESC_RUN)) {
		chunk->seq++;
		copy_bytes(to, desc->payload + desc->body_offset + offset, chunk->len_bytes);
	} else if (chunk->type == RECORD_ANNOUNCE) {
		op_hdr_put(to, desc->opcode, &desc->op_hdr);
	} else if (unlikely(chunk->type == RECORD_REFERENCE)) {
		reference_put(stream, piece, to);
	} else {
		iov_gather(to, tx_desc_iov(desc), offset, chunk->len_bytes);
	}
}

/* The reply to a put or a get acknowledges it too. */
bool sendq_is_awaited(const struct piece *piece, uint32_t count)
{
	const struct tx_desc *desc = piece->desc;

	return (desc->kind == DESC_RNDV_TAGGED ||
		(!STAILQ_EMPTY(&desc->completions) && !opcode_is_rma(desc->opcode))) &&
	       piece->offset + count * piece->len_bytes >= desc->total_bytes;
}

static void sendq_count_departure(struct stream *stream, struct credit cost)
{
	tx_credit_depart(&stream->tx, cost);
	stream->traffic->messages_sent += cost.sends;
}

/* A chunk of @desc, the first that is unsent, has left. */
static inline void sendq_on_new_chunk(struct sendq *sendq, const struct tx_desc *desc)
{
	if (unlikely(!STAILQ_EMPTY(&sendq->granted)))
		sendq->rndv_passes += sendq->rndv_passes < LONG_RNDV_PASSES;
	if (STAILQ_NEXT(desc, link) == NULL)
		sendq->tail_key = TAIL_CLOSED;
}

void sendq_on_parcel_sent(struct stream *stream, struct tx_desc *desc)
{
	desc->sent_bytes = desc->total_bytes;
	desc->unacked_bytes = desc->total_bytes;
	stream->sendq.unsent = STAILQ_NEXT(desc, link);
	sendq_on_new_chunk(&stream->sendq, desc);
	desc->awaits &= (uint8_t)~AWAIT_DEPARTURE;
	sendq_count_departure(stream, wire_parcel_cost(desc->count, (uint32_t)desc->total_bytes));
}

void sendq_on_sent(struct stream *stream, const struct piece *piece, uint32_t count)
{
	struct sendq *sendq = &stream->sendq;
	struct tx_desc *desc = piece->desc;
	const uint32_t len_bytes = count * (uint32_t)piece->len_bytes;

	desc->sent_bytes += len_bytes;
	desc->unacked_bytes += len_bytes;
	if (unlikely(len_bytes == 0))
		desc->awaits |= AWAIT_BARE_ACK;

	if (desc != sendq->unsent) {
		sendq->rndv_passes = 0;
		if (desc->sent_bytes == desc->total_bytes || len_bytes == 0)
			rndv_on_all_sent(stream, desc);
		return;
	}
	sendq_on_new_chunk(sendq, desc);
	if (desc->kind == DESC_RUN) {
		desc->sent_count += count;
		sendq_count_departure(stream, (struct credit){ count, len_bytes });
	}

	if (unlikely(tx_desc_is_rndv(desc)))
		rndv_on_announced(stream, desc);
	else if (desc->sent_bytes >= desc->total_bytes)
		desc->awaits &= (uint8_t)~AWAIT_DEPARTURE;
	else
		return;
	sendq->unsent = STAILQ_NEXT(desc, link);
	if (desc->kind != DESC_RUN)
		sendq_count_departure(stream, tx_desc_cost(desc));
}

/* ---- Completing ---- */

void tx_desc_on_delivered(struct tx_desc *desc, uint32_t len_bytes)
{
	desc->unacked_bytes -= len_bytes;
	if (unlikely(len_bytes == 0))
		desc->awaits &= (uint8_t)~AWAIT_BARE_ACK;
}

bool tx_desc_is_done(const struct tx_desc *desc)
{
	return (desc->unacked_bytes | desc->awaits) == 0;
}

/*
 * Free the first descriptor, queue its completions, and return the credit that this frees. The send
 * of a message with a completion is not in that: it pays for the event until the application has
 * it.
 */
static inline struct credit sendq_complete_first(struct stream *stream)
{
	struct tx_desc *desc = STAILQ_FIRST(&stream->sendq.descs);
	struct credit freed = tx_desc_cost(desc);
	struct event *event;

	STAILQ_REMOVE_HEAD(&stream->sendq.descs, link);
	if (!STAILQ_EMPTY(&desc->completions)) {
		STAILQ_FOREACH(event, &desc->completions, link)
			freed.sends--;
		STAILQ_CONCAT(&stream->shared->scheduler->events, &desc->completions);
	}
	tx_desc_free(stream, desc);
	return freed;
}

void sendq_retire(struct stream *stream)
{
	struct sendq *sendq = &stream->sendq;
	struct credit freed = CREDIT_NONE;
	struct tx_desc *first;

	while ((first = STAILQ_FIRST(&sendq->descs)) != NULL) {
		if (likely(tx_desc_is_done(first))) {
			freed = credit_add(freed, sendq_complete_first(stream));
		} else if (likely(!tx_desc_is_rndv(first)) || (first->awaits & AWAIT_BARE_ACK)) {
			break;
		} else if (first->kind == DESC_RNDV_TAGGED) {
			STAILQ_REMOVE_HEAD(&sendq->descs, link);
			rndv_on_unordered(first);
		} else {
			/* The receiver has all before it, and knows of this one. */
			if (first == STAILQ_FIRST(&stream->ext->announced))
				tx_credit_await_room(&stream->tx, true);
			break;
		}
	}
	tx_credit_release(&stream->tx, freed);
	if (stream->ext != NULL && !STAILQ_EMPTY(&stream->ext->settling))
		rndv_settle(stream);
}

bool sendq_ack_can_wait(const struct stream *stream)
{
	const struct tx_desc *first = STAILQ_FIRST(&stream->sendq.descs);

	return first != NULL && STAILQ_NEXT(first, link) == NULL && first->kind == DESC_PACK &&
	       STAILQ_EMPTY(&first->completions) && stream->sendq.unsent == NULL &&
	       STAILQ_EMPTY(&stream->sendq.granted) && !stream->tx.watched;
}

static const struct tx_desc *sendq_head(const struct stream *stream, enum sendq_line line)
{
	const struct sendq *sendq = &stream->sendq;

	if (line == LINE_ORDERED)
		return STAILQ_FIRST(&sendq->descs);
	if (line == LINE_SETTLING)
		return stream->ext != NULL ? STAILQ_FIRST(&stream->ext->settling) : NULL;
	return sendq->last_short != NULL ? STAILQ_NEXT(sendq->last_short, rndv_link)
					 : STAILQ_FIRST(&sendq->granted);
}

uint32_t sendq_mark(const struct stream *stream, enum sendq_line line)
{
	const struct tx_desc *head = sendq_head(stream, line);

	if (head == NULL || head->unacked_bytes == 0)
		return 0;
	return (head->seq << 16 ^ (uint32_t)(head->sent_bytes - head->unacked_bytes)) | 1u << 31;
}

/* In a run, `sent_bytes` comes down to where the acknowledged entries at its start end. */
void tx_desc_on_abandoned(struct tx_desc *desc, uint64_t offset)
{
	if (desc->kind == DESC_RUN)
		desc->sent_bytes = min_u64(desc->sent_bytes, offset);
}

/* Fail the first descriptor, but for @acked messages at its start. Up to @left may have arrived. */
static void sendq_fail_first(struct stream *stream, uint32_t acked, uint32_t left)
{
	const struct tx_desc *desc = STAILQ_FIRST(&stream->sendq.descs);
	struct event *event;
	uint32_t index = 0;

	STAILQ_FOREACH(event, &desc->completions, link) {
		struct completion *completion = container_of(event, struct completion, event);
		/* Of such a message this is only the last segment, and the others may have left. */
		const bool has_segments =
			!tx_desc_is_rndv(desc) && completion->len_bytes > WIRE_EAGER_BYTES;

		if (index++ >= acked)
			completion->status =
				index <= left || has_segments ? -ECONNABORTED : -ECANCELED;
	}

	const struct credit freed = sendq_complete_first(stream);

	stream->unacked += excess(freed.sends, acked);
	stream->cut_short = true;
	tx_credit_release(&stream->tx, freed);
}

void sendq_end(struct stream *stream)
{
	struct sendq *sendq = &stream->sendq;
	const uint32_t unsent_seq = sendq->unsent != NULL ? sendq->unsent->seq : sendq->next_seq;
	const struct tx_desc *desc;

	for (bool first = true; (desc = STAILQ_FIRST(&sendq->descs)) != NULL; first = false) {
		/* A get has no data, and may have been served once it was announced. */
		const bool left = desc->opcode == OP_GET ? seq_before(desc->seq, unsent_seq)
							 : desc->sent_bytes > 0;

		if (desc->kind == DESC_RNDV_TAGGED)
			STAILQ_REMOVE_HEAD(&sendq->descs, link);
		else if (desc->kind == DESC_RUN)
			sendq_fail_first(stream,
					 first ? run_count_below(desc, desc->sent_bytes) : 0,
					 desc->sent_count);
		else
			sendq_fail_first(stream, 0, left ? desc->count : 0);
	}
	sendq->tail_key = TAIL_CLOSED;
	sendq->unsent = NULL;
}

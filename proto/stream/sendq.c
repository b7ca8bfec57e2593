/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>

#include "proto/conn.h"

static_assert(MESSAGE_MAX_IOV_BYTES <= WIRE_ANNOUNCE_COST_BYTES, "a bulk parcel is paid for");
static_assert(sizeof(struct completion) <= SLAB_MIN_PAYLOAD_BYTES, "one smallest block");

void sendq_init(struct sendq *sendq, uint32_t first_number)
{
	*sendq = (struct sendq){ .next_seq = first_number };
	STAILQ_INIT(&sendq->parcels);
	STAILQ_INIT(&sendq->streaming);
	STAILQ_INIT(&sendq->announced);
}

struct tx_desc *tx_desc_alloc(struct conn *conn, enum tx_desc_kind kind, size_t payload_bytes)
{
	struct tx_desc *parcel = slab_alloc(&conn->engine->parcels, payload_bytes);

	tx_desc_init(parcel, kind, payload_bytes);
	return parcel;
}

void tx_desc_free(struct conn *conn, struct tx_desc *parcel)
{
	slab_free(&conn->engine->parcels, parcel, parcel->payload_bytes);
}

struct completion *completion_alloc(struct conn *conn, const struct message *message)
{
	struct completion *completion = slab_alloc(&conn->engine->completions, sizeof(*completion));

	completion_init(completion, conn, message);
	return completion;
}

void completion_free(struct completion *completion)
{
	struct conn *conn = completion->notice.conn;
	const struct credit one_send = { 1, 0 };

	if (unlikely(completion->account == ACCOUNT_OFFER)) {
		offer_free(completion);
		return;
	}
	if (completion->account == ACCOUNT_BACKLOG)
		backlog_uncharge(conn, one_send);
	else
		tx_credit_release(conn, one_send);
	slab_free(&conn->engine->completions, completion, sizeof(*completion));
}

void sendq_append(struct conn *conn, struct tx_desc *parcel)
{
	struct sendq *sendq = &conn->sendq;

	parcel->seq = sendq->next_seq++;
	STAILQ_INSERT_TAIL(&sendq->parcels, parcel, link);
	if (sendq->unsent == NULL)
		sendq->unsent = parcel;
	sendq->pack = NULL;
	conn_send_soon(conn);
}

/* The longest body that fits one frame. */
static uint32_t sendq_frame_body_bytes(const struct conn *conn)
{
	return min_u32(conn->packet_bytes - WIRE_HEADER_BYTES - RECORD_PARCEL_BYTES,
		       WIRE_MAX_BODY_BYTES);
}

bool sendq_packs(const struct conn *conn, uint32_t stride, uint32_t flags)
{
	return !(flags & MESSAGE_NO_PACK) && 2 * stride <= sendq_frame_body_bytes(conn);
}

/* Start a parcel for an entry of @stride, and leave it open if others could follow. */
static struct tx_desc *sendq_start(struct conn *conn, enum opcode opcode, uint32_t stride,
				   uint32_t flags)
{
	const bool packs = !opcode_is_rma(opcode) && sendq_packs(conn, stride, flags);
	const uint32_t body_bytes = packs ? sendq_frame_body_bytes(conn) : stride;
	struct tx_desc *parcel = tx_desc_alloc(
		conn, DESC_COPIED, ENTRY_BODY_OFFSET + align_up(body_bytes, ENTRY_ALIGN));

	parcel->opcode = (uint8_t)opcode;
	sendq_append(conn, parcel);
	if (packs) {
		conn->sendq.pack = parcel;
		conn->sendq.pack_bytes[opcode] = (uint16_t)body_bytes;
		conn->sendq.pack_bytes[!opcode] = 0;
	}
	return parcel;
}

/* Whether an entry for @len bytes can join the last parcel. */
static inline bool sendq_has_room(const struct sendq *sendq, enum opcode opcode, uint32_t len,
				  uint64_t imm, uint32_t flags)
{
	const struct tx_desc *pack = sendq->pack;

	return pack != NULL && !(flags & MESSAGE_NO_PACK) && !opcode_is_rma(opcode) &&
	       pack->count < WIRE_MAX_ENTRIES &&
	       align_up(pack->total_bytes, ENTRY_ALIGN) + entry_lead_bytes(imm != 0) + len <=
		       sendq->pack_bytes[opcode];
}

/* Add an entry to @parcel, and return where its data goes. */
static inline uint8_t *sendq_put_entry(struct conn *conn, struct tx_desc *parcel, uint32_t len,
				       uint64_t imm)
{
	const struct credit cost = { 1, entry_stride(len, imm != 0) };
	const size_t at = align_up(parcel->total_bytes, ENTRY_ALIGN);
	uint8_t *entry = tx_desc_payload(parcel) + ENTRY_BODY_OFFSET + at;

	parcel->total_bytes = at + entry_lead_bytes(imm != 0) + len;
	parcel->count++;
	conn->tx_credit.accepted = credit_add(conn->tx_credit.accepted, cost);

	/* The padding goes on the wire, and must not carry what was here before. */
	store64(entry + cost.bytes - ENTRY_ALIGN, 0);
	return entry_put_lead(entry, len, imm);
}

static inline uint8_t *sendq_add_entry(struct conn *conn, enum opcode opcode, uint32_t len,
				       uint64_t imm, uint32_t flags)
{
	struct tx_desc *parcel =
		sendq_has_room(&conn->sendq, opcode, len, imm, flags)
			? conn->sendq.pack
			: sendq_start(conn, opcode, entry_stride(len, imm != 0), flags);

	return sendq_put_entry(conn, parcel, len, imm);
}

bool sendq_try_pack(struct conn *conn, const void *data, uint32_t len, uint64_t imm)
{
	if (!sendq_has_room(&conn->sendq, OP_PLAIN, len, imm, 0))
		return false;
	copy_bytes(sendq_put_entry(conn, conn->sendq.pack, len, imm), data, len);
	return true;
}

void sendq_inject(struct conn *conn, const void *data, uint32_t len, uint64_t imm, uint32_t flags)
{
	copy_bytes(sendq_add_entry(conn, OP_PLAIN, len, imm, flags), data, len);
}

static inline void sendq_thread(struct conn *conn, struct tx_desc *string, const void *data,
				uint32_t len, uint64_t imm)
{
	uint8_t *entry = tx_desc_payload(string) + string->total_bytes;

	string->total_bytes += string->entry_bytes;
	string->count++;
	conn->tx_credit.accepted =
		credit_add(conn->tx_credit.accepted, message_cost(len, imm != 0));
	copy_bytes(entry_put_lead(entry, len, imm), data, len);
}

bool sendq_try_string(struct conn *conn, const void *data, uint32_t len, uint64_t imm)
{
	struct tx_desc *string = conn->sendq.pack;

	if (string == NULL || string->kind != DESC_RUN ||
	    string->entry_bytes != entry_lead_bytes(imm != 0) + len ||
	    string->count == STRING_ENTRIES)
		return false;
	conn->sendq.next_seq++;
	sendq_thread(conn, string, data, len, imm);
	return true;
}

void sendq_string(struct conn *conn, const void *data, uint32_t len, uint64_t imm)
{
	const uint32_t entry_bytes = entry_lead_bytes(imm != 0) + len;
	struct tx_desc *string =
		tx_desc_alloc(conn, DESC_RUN, (size_t)STRING_ENTRIES * entry_bytes);

	string->body_offset = 0;
	string->entry_bytes = entry_bytes;
	sendq_append(conn, string);
	conn->sendq.pack = string;
	conn->sendq.pack_bytes[OP_PLAIN] = 0;
	conn->sendq.pack_bytes[OP_TAGGED] = 0;
	sendq_thread(conn, string, data, len, imm);
}

static struct tx_desc *parcel_borrow(struct conn *conn, enum tx_desc_kind kind,
				     const struct message *message)
{
	const size_t iov_bytes = message->iov_count * sizeof(struct iovec);
	struct tx_desc *parcel = tx_desc_alloc(conn, kind, iov_bytes);

	tx_desc_describe(parcel, message);
	memcpy(tx_desc_iov(parcel), message->iov, iov_bytes);
	return parcel;
}

/* Give @message a parcel of its own that is not a plain copy. */
OUT_OF_LINE static void sendq_set_apart(struct conn *conn, struct message message)
{
	struct tx_desc *parcel;

	/* A grant could not tell the two apart. The review comes before any is read. */
	if (unlikely(conn_announces(conn, &message) &&
		     offer_keeps_number(conn, conn->sendq.next_seq))) {
		conn->ending.overrun = true;
		conn_review_soon(conn);
	}
	if (message.opcode == OP_TAGGED) {
		parcel = offer_make(conn, &message);
	} else if (conn_announces(conn, &message)) {
		parcel = message.opcode == OP_GET ? access_make_get(conn, &message)
						  : parcel_borrow(conn, DESC_RNDV, &message);
		tx_desc_await(parcel, 1);
	} else {
		parcel = parcel_borrow(conn, DESC_BORROWED, &message);
		parcel->total_bytes += entry_lead_bytes(message.imm != 0);
	}
	conn->tx_credit.accepted = credit_add(conn->tx_credit.accepted, tx_desc_cost(parcel));
	sendq_append(conn, parcel);
}

/* A gather list is kept only for a message that costs more than the longest list takes. */
static inline bool sendq_borrows(const struct conn *conn, const struct message *message)
{
	return message->opcode == OP_PLAIN && (message->flags & MESSAGE_COMPLETION) &&
	       message->len_bytes > MESSAGE_MAX_IOV_BYTES &&
	       !sendq_packs(conn, message_price(message).bytes, message->flags);
}

void sendq_accept(struct conn *conn, const struct message *message)
{
	if (conn_announces(conn, message) || sendq_borrows(conn, message)) {
		sendq_set_apart(conn, *message);
		/* An offer has its completion within it. */
		if (message->opcode == OP_TAGGED)
			return;
	} else {
		message_put(message,
			    sendq_add_entry(conn, message->opcode, message_entry_bytes(message),
					    message->imm, message->flags));
	}
	if (message->flags & MESSAGE_COMPLETION) {
		/* The queue's tail pointer is the last parcel's first field. */
		struct tx_desc *last =
			container_of(conn->sendq.parcels.stqh_last, struct tx_desc, link);
		struct completion *completion = completion_alloc(conn, message);

		STAILQ_INSERT_TAIL(&last->completions, &completion->notice, link);
		tx_desc_await(last, opcode_is_rma(message->opcode));
	}
}

static inline void sendq_count_departure(struct conn *conn, struct credit cost)
{
	conn->tx_credit.departed = credit_add(conn->tx_credit.departed, cost);
	conn->counters->messages_sent += cost.sends;
}

void sendq_on_departure(struct conn *conn, struct tx_desc *parcel, uint32_t len_bytes)
{
	struct sendq *sendq = &conn->sendq;

	parcel->cut_bytes += len_bytes;
	if (parcel == sendq->pack)
		sendq->pack = NULL;

	if (parcel->kind == DESC_RUN) {
		const uint32_t count = len_bytes / parcel->entry_bytes;

		sendq_count_departure(conn, string_cost(parcel, count));
		if (parcel->cut_bytes == parcel->total_bytes)
			sendq->unsent = STAILQ_NEXT(parcel, link);
		return;
	}
	if (likely(!tx_desc_is_rndv(parcel))) {
		if (parcel->cut_bytes < parcel->total_bytes)
			return;
	} else if (len_bytes > 0) {
		if (parcel->cut_bytes == parcel->total_bytes)
			sendq_end_stream(conn, parcel);
		return;
	} else if (parcel->kind == DESC_RNDV_TAGGED) {
		offer_on_departure(parcel);
	} else if (parcel->opcode != OP_GET) {
		STAILQ_INSERT_TAIL(&sendq->announced, parcel, stream_link);
	}
	sendq->unsent = STAILQ_NEXT(parcel, link);
	sendq_count_departure(conn, tx_desc_cost(parcel));
}

/*
 * Free the first parcel, queue its completions, and return the credit that this frees. The send of
 * a message with a completion is not in that: it pays for the completion until the application has
 * it.
 */
static inline struct credit sendq_complete_first(struct conn *conn, int failure)
{
	struct tx_desc *parcel = STAILQ_FIRST(&conn->sendq.parcels);
	struct credit freed = tx_desc_cost(parcel);
	struct event *notice;

	STAILQ_REMOVE_HEAD(&conn->sendq.parcels, link);
	STAILQ_FOREACH(notice, &parcel->completions, link) {
		if (failure != 0)
			container_of(notice, struct completion, notice)->status = failure;
		freed.sends--;
	}
	STAILQ_CONCAT(&conn->engine->events, &parcel->completions);
	tx_desc_free(conn, parcel);
	return freed;
}

void sendq_retire(struct conn *conn)
{
	struct sendq *sendq = &conn->sendq;
	struct credit freed = CREDIT_NONE;
	struct tx_desc *first;

	while ((first = STAILQ_FIRST(&sendq->parcels)) != NULL) {
		if (likely(tx_desc_acked(first))) {
			freed = credit_add(freed, sendq_complete_first(conn, 0));
		} else if (first->kind == DESC_RNDV_TAGGED && offer_is_known(first)) {
			STAILQ_REMOVE_HEAD(&sendq->parcels, link);
			offer_unexp_budget(first);
		} else {
			break;
		}
	}
	tx_credit_release(conn, freed);
	if (conn->conn_ext != NULL && !STAILQ_EMPTY(&conn->conn_ext->settling))
		conn_ext_settle(conn);
}

void sendq_end(struct conn *conn)
{
	struct sendq *sendq = &conn->sendq;
	const uint32_t unsent_seq = sendq->unsent != NULL ? sendq->unsent->seq : sendq->next_seq;

	while (!sendq_empty(sendq)) {
		const struct tx_desc *first = STAILQ_FIRST(&sendq->parcels);

		if (first->kind == DESC_RNDV_TAGGED) {
			STAILQ_REMOVE_HEAD(&sendq->parcels, link);
			continue;
		}

		/* A get has no data, and may have been served once it was announced. */
		const bool left = first->opcode == OP_GET ? seq_before(first->seq, unsent_seq)
							  : first->cut_bytes > 0;
		const struct credit freed =
			sendq_complete_first(conn, left ? -ECONNABORTED : -ECANCELED);

		conn->ending.unacked += freed.sends;
		conn->ending.cut_short = true;
		tx_credit_release(conn, freed);
	}
	if (conn->conn_ext != NULL)
		offers_end(conn);
	conn->has_short_stream = false;
	sendq->pack = NULL;
	sendq->unsent = NULL;
	STAILQ_INIT(&sendq->streaming);
	STAILQ_INIT(&sendq->announced);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>

#include "proto/conn.h"

static_assert(MESSAGE_MAX_IOV_BYTES <= WIRE_ANNOUNCE_COST_BYTES, "a bulk parcel is paid for");
static_assert(sizeof(struct receipt) <= SLAB_MIN_PAYLOAD_BYTES, "one smallest block");

void outbox_init(struct outbox *outbox, uint32_t first_number)
{
	*outbox = (struct outbox){ .next_seq = first_number };
	STAILQ_INIT(&outbox->parcels);
	STAILQ_INIT(&outbox->streaming);
	STAILQ_INIT(&outbox->announced);
}

struct parcel *parcel_alloc(struct conn *conn, enum parcel_kind kind, size_t payload_bytes)
{
	struct parcel *parcel = slab_alloc(&conn->commons->parcels, payload_bytes);

	parcel_init(parcel, kind, payload_bytes);
	return parcel;
}

void parcel_free(struct conn *conn, struct parcel *parcel)
{
	slab_free(&conn->commons->parcels, parcel, parcel->payload_bytes);
}

struct receipt *receipt_alloc(struct conn *conn, const struct message *message)
{
	struct receipt *receipt = slab_alloc(&conn->commons->receipts, sizeof(*receipt));

	receipt_init(receipt, conn, message);
	return receipt;
}

void receipt_free(struct receipt *receipt)
{
	struct conn *conn = receipt->notice.conn;
	const struct credit one_send = { 1, 0 };

	if (unlikely(receipt->account == ACCOUNT_OFFER)) {
		offer_free(receipt);
		return;
	}
	if (receipt->account == ACCOUNT_BACKLOG)
		backlog_uncharge(conn, one_send);
	else
		allowance_release(conn, one_send);
	slab_free(&conn->commons->receipts, receipt, sizeof(*receipt));
}

void outbox_append(struct conn *conn, struct parcel *parcel)
{
	struct outbox *outbox = &conn->outbox;

	parcel->seq = outbox->next_seq++;
	STAILQ_INSERT_TAIL(&outbox->parcels, parcel, link);
	if (outbox->unsent == NULL)
		outbox->unsent = parcel;
	outbox->pack = NULL;
	conn_send_soon(conn);
}

/* The longest body that fits one frame. */
static uint32_t outbox_frame_body_bytes(const struct conn *conn)
{
	return min_u32(conn->frame_bytes - WIRE_HEADER_BYTES - RECORD_PARCEL_BYTES,
		       WIRE_MAX_BODY_BYTES);
}

bool outbox_packs(const struct conn *conn, uint32_t stride, uint32_t flags)
{
	return !(flags & MESSAGE_NO_PACK) && 2 * stride <= outbox_frame_body_bytes(conn);
}

/* Start a parcel for an entry of @stride, and leave it open if others could follow. */
static struct parcel *outbox_start(struct conn *conn, enum form form, uint32_t stride,
				   uint32_t flags)
{
	const bool packs = !form_is_access(form) && outbox_packs(conn, stride, flags);
	const uint32_t body_bytes = packs ? outbox_frame_body_bytes(conn) : stride;
	struct parcel *parcel = parcel_alloc(conn, PARCEL_COPIED,
					     ENTRY_BODY_OFFSET + align_up(body_bytes, ENTRY_ALIGN));

	parcel->form = (uint8_t)form;
	outbox_append(conn, parcel);
	if (packs) {
		conn->outbox.pack = parcel;
		conn->outbox.pack_bytes[form] = (uint16_t)body_bytes;
		conn->outbox.pack_bytes[!form] = 0;
	}
	return parcel;
}

/* Whether an entry for @len bytes can join the last parcel. */
static inline bool outbox_has_room(const struct outbox *outbox, enum form form, uint32_t len,
				   uint64_t imm, uint32_t flags)
{
	const struct parcel *pack = outbox->pack;

	return pack != NULL && !(flags & MESSAGE_NO_PACK) && !form_is_access(form) &&
	       pack->count < WIRE_MAX_ENTRIES &&
	       align_up(pack->total_bytes, ENTRY_ALIGN) + entry_lead_bytes(imm != 0) + len <=
		       outbox->pack_bytes[form];
}

/* Add an entry to @parcel, and return where its data goes. */
static inline uint8_t *outbox_put_entry(struct conn *conn, struct parcel *parcel, uint32_t len,
					uint64_t imm)
{
	const struct credit cost = { 1, entry_stride(len, imm != 0) };
	const size_t at = align_up(parcel->total_bytes, ENTRY_ALIGN);
	uint8_t *entry = parcel_payload(parcel) + ENTRY_BODY_OFFSET + at;

	parcel->total_bytes = at + entry_lead_bytes(imm != 0) + len;
	parcel->count++;
	conn->allowance.accepted = credit_add(conn->allowance.accepted, cost);

	/* The padding goes on the wire, and must not carry what was here before. */
	store64(entry + cost.bytes - ENTRY_ALIGN, 0);
	return entry_put_lead(entry, len, imm);
}

static inline uint8_t *outbox_add_entry(struct conn *conn, enum form form, uint32_t len,
					uint64_t imm, uint32_t flags)
{
	struct parcel *parcel =
		outbox_has_room(&conn->outbox, form, len, imm, flags)
			? conn->outbox.pack
			: outbox_start(conn, form, entry_stride(len, imm != 0), flags);

	return outbox_put_entry(conn, parcel, len, imm);
}

bool outbox_try_pack(struct conn *conn, const void *data, uint32_t len, uint64_t imm)
{
	if (!outbox_has_room(&conn->outbox, FORM_PLAIN, len, imm, 0))
		return false;
	copy_bytes(outbox_put_entry(conn, conn->outbox.pack, len, imm), data, len);
	return true;
}

void outbox_inject(struct conn *conn, const void *data, uint32_t len, uint64_t imm, uint32_t flags)
{
	copy_bytes(outbox_add_entry(conn, FORM_PLAIN, len, imm, flags), data, len);
}

static inline void outbox_thread(struct conn *conn, struct parcel *string, const void *data,
				 uint32_t len, uint64_t imm)
{
	uint8_t *entry = parcel_payload(string) + string->total_bytes;

	string->total_bytes += string->entry_bytes;
	string->count++;
	conn->allowance.accepted =
		credit_add(conn->allowance.accepted, message_cost(len, imm != 0));
	copy_bytes(entry_put_lead(entry, len, imm), data, len);
}

bool outbox_try_string(struct conn *conn, const void *data, uint32_t len, uint64_t imm)
{
	struct parcel *string = conn->outbox.pack;

	if (string == NULL || string->kind != PARCEL_STRING ||
	    string->entry_bytes != entry_lead_bytes(imm != 0) + len ||
	    string->count == STRING_ENTRIES)
		return false;
	conn->outbox.next_seq++;
	outbox_thread(conn, string, data, len, imm);
	return true;
}

void outbox_string(struct conn *conn, const void *data, uint32_t len, uint64_t imm)
{
	const uint32_t entry_bytes = entry_lead_bytes(imm != 0) + len;
	struct parcel *string =
		parcel_alloc(conn, PARCEL_STRING, (size_t)STRING_ENTRIES * entry_bytes);

	string->body_offset = 0;
	string->entry_bytes = entry_bytes;
	outbox_append(conn, string);
	conn->outbox.pack = string;
	conn->outbox.pack_bytes[FORM_PLAIN] = 0;
	conn->outbox.pack_bytes[FORM_TAGGED] = 0;
	outbox_thread(conn, string, data, len, imm);
}

static struct parcel *parcel_borrow(struct conn *conn, enum parcel_kind kind,
				    const struct message *message)
{
	const size_t iov_bytes = message->iov_count * sizeof(struct iovec);
	struct parcel *parcel = parcel_alloc(conn, kind, iov_bytes);

	parcel_describe(parcel, message);
	memcpy(parcel_iov(parcel), message->iov, iov_bytes);
	return parcel;
}

/* Give @message a parcel of its own that is not a plain copy. */
OUT_OF_LINE static void outbox_set_apart(struct conn *conn, struct message message)
{
	struct parcel *parcel;

	/* A grant could not tell the two apart. The review comes before any is read. */
	if (unlikely(conn_announces(conn, &message) &&
		     offer_keeps_number(conn, conn->outbox.next_seq))) {
		conn->ending.overrun = true;
		conn_review_soon(conn);
	}
	if (message.form == FORM_TAGGED) {
		parcel = offer_make(conn, &message);
	} else if (conn_announces(conn, &message)) {
		parcel = message.form == FORM_GET ? access_make_get(conn, &message)
						  : parcel_borrow(conn, PARCEL_BULK, &message);
		parcel_await(parcel, 1);
	} else {
		parcel = parcel_borrow(conn, PARCEL_BORROWED, &message);
		parcel->total_bytes += entry_lead_bytes(message.imm != 0);
	}
	conn->allowance.accepted = credit_add(conn->allowance.accepted, parcel_cost(parcel));
	outbox_append(conn, parcel);
}

/* A gather list is kept only for a message that costs more than the longest list takes. */
static inline bool outbox_borrows(const struct conn *conn, const struct message *message)
{
	return message->form == FORM_PLAIN && (message->flags & MESSAGE_COMPLETION) &&
	       message->len_bytes > MESSAGE_MAX_IOV_BYTES &&
	       !outbox_packs(conn, message_price(message).bytes, message->flags);
}

void outbox_accept(struct conn *conn, const struct message *message)
{
	if (conn_announces(conn, message) || outbox_borrows(conn, message)) {
		outbox_set_apart(conn, *message);
		/* An offer has its receipt within it. */
		if (message->form == FORM_TAGGED)
			return;
	} else {
		message_put(message,
			    outbox_add_entry(conn, message->form, message_entry_bytes(message),
					     message->imm, message->flags));
	}
	if (message->flags & MESSAGE_COMPLETION) {
		/* The queue's tail pointer is the last parcel's first field. */
		struct parcel *last =
			container_of(conn->outbox.parcels.stqh_last, struct parcel, link);
		struct receipt *receipt = receipt_alloc(conn, message);

		STAILQ_INSERT_TAIL(&last->receipts, &receipt->notice, link);
		parcel_await(last, form_is_access(message->form));
	}
}

static inline void outbox_count_departure(struct conn *conn, struct credit cost)
{
	conn->allowance.departed = credit_add(conn->allowance.departed, cost);
	conn->counters->messages_sent += cost.sends;
}

void outbox_on_departure(struct conn *conn, struct parcel *parcel, uint32_t len_bytes)
{
	struct outbox *outbox = &conn->outbox;

	parcel->cut_bytes += len_bytes;
	if (parcel == outbox->pack)
		outbox->pack = NULL;

	if (parcel->kind == PARCEL_STRING) {
		const uint32_t count = len_bytes / parcel->entry_bytes;

		outbox_count_departure(conn, string_cost(parcel, count));
		if (parcel->cut_bytes == parcel->total_bytes)
			outbox->unsent = STAILQ_NEXT(parcel, link);
		return;
	}
	if (likely(!parcel_streams(parcel))) {
		if (parcel->cut_bytes < parcel->total_bytes)
			return;
	} else if (len_bytes > 0) {
		if (parcel->cut_bytes == parcel->total_bytes)
			outbox_end_stream(conn, parcel);
		return;
	} else if (parcel->kind == PARCEL_OFFER) {
		offer_on_departure(parcel);
	} else if (parcel->form != FORM_GET) {
		STAILQ_INSERT_TAIL(&outbox->announced, parcel, stream_link);
	}
	outbox->unsent = STAILQ_NEXT(parcel, link);
	outbox_count_departure(conn, parcel_cost(parcel));
}

/*
 * Free the first parcel, queue its receipts, and return the credit that this frees. The send of a
 * message with a completion is not in that: it pays for the receipt until the application has it.
 */
static inline struct credit outbox_complete_first(struct conn *conn, int failure)
{
	struct parcel *parcel = STAILQ_FIRST(&conn->outbox.parcels);
	struct credit freed = parcel_cost(parcel);
	struct notice *notice;

	STAILQ_REMOVE_HEAD(&conn->outbox.parcels, link);
	STAILQ_FOREACH(notice, &parcel->receipts, link) {
		if (failure != 0)
			container_of(notice, struct receipt, notice)->status = failure;
		freed.sends--;
	}
	STAILQ_CONCAT(&conn->commons->notices, &parcel->receipts);
	parcel_free(conn, parcel);
	return freed;
}

void outbox_retire(struct conn *conn)
{
	struct outbox *outbox = &conn->outbox;
	struct credit freed = CREDIT_NONE;
	struct parcel *first;

	while ((first = STAILQ_FIRST(&outbox->parcels)) != NULL) {
		if (likely(parcel_acked(first))) {
			freed = credit_add(freed, outbox_complete_first(conn, 0));
		} else if (first->kind == PARCEL_OFFER && offer_is_known(first)) {
			STAILQ_REMOVE_HEAD(&outbox->parcels, link);
			offer_lodge(first);
		} else {
			break;
		}
	}
	allowance_release(conn, freed);
	if (conn->dealings != NULL && !STAILQ_EMPTY(&conn->dealings->settling))
		dealings_settle(conn);
}

void outbox_end(struct conn *conn)
{
	struct outbox *outbox = &conn->outbox;
	const uint32_t unsent_seq = outbox->unsent != NULL ? outbox->unsent->seq : outbox->next_seq;

	while (!outbox_empty(outbox)) {
		const struct parcel *first = STAILQ_FIRST(&outbox->parcels);

		if (first->kind == PARCEL_OFFER) {
			STAILQ_REMOVE_HEAD(&outbox->parcels, link);
			continue;
		}

		/* A get has no data, and may have been served once it was announced. */
		const bool left = first->form == FORM_GET ? seq_before(first->seq, unsent_seq)
							  : first->cut_bytes > 0;
		const struct credit freed =
			outbox_complete_first(conn, left ? -ECONNABORTED : -ECANCELED);

		conn->ending.unacked += freed.sends;
		conn->ending.cut_short = true;
		allowance_release(conn, freed);
	}
	if (conn->dealings != NULL)
		offers_end(conn);
	conn->has_short_stream = false;
	outbox->pack = NULL;
	outbox->unsent = NULL;
	STAILQ_INIT(&outbox->streaming);
	STAILQ_INIT(&outbox->announced);
}

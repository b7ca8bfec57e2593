/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

/* Enough for every other fragment of a largest parcel on the narrowest path. */
#define FRAGMENT_RANGES 10

/* Follows the body of a parcel that comes in fragments. */
struct assembly {
	struct ranges received;
	struct range storage[FRAGMENT_RANGES];
};

static_assert(ENTRY_ALIGN + sizeof(struct assembly) <= ARRIVAL_SLACK_BYTES, "the slab has room");

void inbox_init(struct inbox *inbox)
{
	list_init(&inbox->early);
	list_init(&inbox->blocked);
}

static size_t assembly_offset(size_t body_bytes)
{
	return align_up(ENTRY_BODY_OFFSET + body_bytes, ENTRY_ALIGN);
}

static struct assembly *arrival_assembly(struct arrival *arrival)
{
	return (void *)(arrival_payload(arrival) + assembly_offset(arrival->body_bytes));
}

/* Null if the sender has no credit for it. */
static inline struct arrival *arrival_alloc(struct conn *conn, const struct load *load,
					    uint32_t body_bytes, size_t payload_bytes,
					    uint64_t now_ns)
{
	if (!window_charge(&conn->window, wire_parcel_cost(load->count, body_bytes), now_ns))
		return NULL;

	struct arrival *arrival = slab_alloc(&conn->commons->arrivals, payload_bytes);

	memset(arrival, 0, offsetof(struct arrival, held));
	arrival->notice.conn = conn;
	arrival->seq = load->seq;
	arrival->payload_bytes = (uint16_t)payload_bytes;
	arrival->body_bytes = (uint16_t)body_bytes;
	arrival->count = load->count;
	arrival->form = load->form;
	arrival->charged = load->count;
	return arrival;
}

static void inbox_deliver(struct conn *conn, struct arrival *arrival)
{
	arrival->serial = commons_next_serial(conn->commons);
	conn->counters->messages_received += arrival->count;
	conn_notify(conn, &arrival->notice);
}

/* Let a labelled @arrival take effect, and free it. False if its body is bad. */
static bool inbox_carry_out(struct conn *conn, struct arrival *arrival)
{
	const struct load parcel = {
		.form = arrival->form,
		.count = arrival->count,
		.seq = arrival->seq,
		.data = arrival_body(arrival),
		.len_bytes = arrival->body_bytes,
	};
	struct credit kept = CREDIT_NONE;
	bool valid = true;

	if (arrival->announced)
		kept = labelled_take(conn, arrival_envelope(arrival),
				     wire_parcel_cost(1, arrival->body_bytes));
	else
		valid = labelled_take_parcel(conn, &parcel, &kept);
	window_free(conn, credit_sub(arrival_discard(arrival), kept));
	return valid;
}

bool inbox_unblock(struct conn *conn)
{
	struct list *blocked = &conn->inbox.blocked;

	while (!list_empty(blocked)) {
		struct arrival *arrival = list_first(blocked, struct arrival, link);

		if (!arrival->whole)
			break;
		list_leave(&arrival->link);
		if (arrival->form == FORM_PLAIN)
			inbox_deliver(conn, arrival);
		else if (!inbox_carry_out(conn, arrival))
			return false;
	}
	bulk_serve(conn);
	return true;
}

/* Move past the parcels that are now in order. Bulk ones ask for space only here, so in order. */
static bool inbox_advance(struct conn *conn)
{
	struct inbox *inbox = &conn->inbox;

	while (!list_empty(&inbox->early)) {
		struct arrival *arrival = list_first(&inbox->early, struct arrival, link);

		if (arrival->seq != inbox->next_seq || !(arrival->whole || arrival->bulk))
			break;
		inbox->next_seq++;
		list_move_last(&inbox->blocked, &arrival->link);
		if (arrival->bulk)
			bulk_request(conn, arrival_transfer(arrival));
	}
	return inbox_unblock(conn);
}

static uint32_t early_seq(const struct list *node)
{
	return container_of(node, struct arrival, link)->seq;
}

/* The first early parcel numbered @seq or above, or else the head. Starts at the nearer end. */
static struct list *inbox_seek(struct inbox *inbox, uint32_t seq)
{
	struct list *head = &inbox->early;
	struct list *at = head;

	if (list_empty(head) || seq_before(early_seq(head->prev), seq))
		return head;
	if (seq - inbox->next_seq < early_seq(head->prev) - seq) {
		for (at = head->next; seq_before(early_seq(at), seq); at = at->next)
			;
		return at;
	}
	while (at->prev != head && !seq_before(early_seq(at->prev), seq))
		at = at->prev;
	return at;
}

static struct arrival *inbox_start_announced(struct conn *conn, const struct load *load,
					     uint64_t now_ns)
{
	const bool bulk = load->form == FORM_PLAIN || load->form == FORM_PUT;
	const struct credit price =
		wire_message_cost(load->form, load->total_bytes, load->imm != 0);

	if (load->form == FORM_PLAIN && load->total_bytes > conn->commons->config.max_message_bytes)
		return NULL;

	struct arrival *arrival =
		arrival_alloc(conn, load, price.bytes,
			      bulk ? sizeof(struct transfer) : sizeof(struct envelope), now_ns);

	if (arrival == NULL)
		return NULL;
	*arrival_envelope(arrival) = wire_announcement(load);
	arrival->announced = true;
	arrival->bulk = bulk;
	arrival->whole = !bulk;
	if (bulk)
		transfer_init(arrival_transfer(arrival));
	return arrival;
}

/* Make the arrival that the first load of a parcel starts. */
static struct arrival *inbox_start(struct conn *conn, const struct load *load, uint64_t now_ns)
{
	const uint32_t body_bytes = (uint32_t)load->total_bytes;

	if (load->type == RECORD_ANNOUNCE)
		return inbox_start_announced(conn, load, now_ns);

	struct arrival *arrival =
		arrival_alloc(conn, load, body_bytes,
			      assembly_offset(body_bytes) + sizeof(struct assembly), now_ns);
	if (arrival != NULL) {
		struct assembly *assembly = arrival_assembly(arrival);

		assembly->received = (struct ranges){ assembly->storage, 0, FRAGMENT_RANGES };
	}
	return arrival;
}

/* A resend may be cut anew, so a whole parcel can meet its own fragments, and they can overlap. */
static enum verdict arrival_fill(struct arrival *arrival, const struct load *load)
{
	const uint64_t offset = load->type == RECORD_FRAGMENT ? load->offset : 0;

	if (load->form != arrival->form || load->count != arrival->count ||
	    load->total_bytes != arrival->body_bytes)
		return VERDICT_VIOLATION;

	struct ranges *received = &arrival_assembly(arrival)->received;

	if (!ranges_add(received, offset, offset + load->len_bytes))
		return VERDICT_SCATTERED;
	memcpy(arrival_body(arrival) + offset, load->data, load->len_bytes);
	if (!ranges_contain(received, 0, arrival->body_bytes))
		return VERDICT_TAKEN;
	/* A labelled body is checked as it is carried out. */
	arrival->whole =
		arrival->form != FORM_PLAIN ||
		wire_body_valid(arrival_body(arrival), arrival->body_bytes, arrival->count);
	return arrival->whole ? VERDICT_TAKEN : VERDICT_VIOLATION;
}

OUT_OF_LINE static enum verdict inbox_on_unordered(struct conn *conn, const struct load *load,
						   uint64_t now_ns)
{
	struct inbox *inbox = &conn->inbox;
	enum verdict verdict = VERDICT_TAKEN;
	struct arrival *arrival;

	if (seq_before(load->seq, inbox->next_seq))
		return VERDICT_DUPLICATE;

	struct list *at = inbox_seek(inbox, load->seq);

	if (at != &inbox->early && early_seq(at) == load->seq) {
		arrival = container_of(at, struct arrival, link);
		if (arrival->whole || arrival->announced || load->type == RECORD_ANNOUNCE)
			return VERDICT_DUPLICATE;
	} else {
		arrival = inbox_start(conn, load, now_ns);
		if (arrival == NULL)
			return VERDICT_VIOLATION;
		list_insert_before(at, &arrival->link);
	}
	if (!arrival->announced)
		verdict = arrival_fill(arrival, load);
	return inbox_advance(conn) ? verdict : VERDICT_VIOLATION;
}

enum verdict inbox_on_labelled(struct conn *conn, const struct load *load, uint64_t now_ns)
{
	const struct credit cost = wire_parcel_cost(load->count, load->len_bytes);
	struct credit kept = CREDIT_NONE;

	if (unlikely(!window_charge(&conn->window, cost, now_ns)))
		return VERDICT_VIOLATION;
	conn->inbox.next_seq++;

	const bool valid = labelled_take_parcel(conn, load, &kept);

	window_free(conn, credit_sub(cost, kept));
	return valid ? VERDICT_TAKEN : VERDICT_VIOLATION;
}

/* Deliver a plain @arrival that is in order. We check our copy, which the sender cannot change. */
static inline enum verdict inbox_on_copied(struct conn *conn, struct arrival *arrival,
					   uint32_t parcel_count)
{
	if (unlikely(
		    !wire_body_valid(arrival_body(arrival), arrival->body_bytes, arrival->count))) {
		arrival_free(arrival);
		return VERDICT_VIOLATION;
	}
	conn->inbox.next_seq += parcel_count;
	inbox_deliver(conn, arrival);
	return VERDICT_TAKEN;
}

enum verdict inbox_on_load(struct conn *conn, const struct load *load, uint64_t now_ns)
{
	if (load->type != RECORD_PARCEL || !inbox_expects(&conn->inbox, load->seq))
		return inbox_on_unordered(conn, load, now_ns);
	if (load->form != FORM_PLAIN)
		return inbox_on_labelled(conn, load, now_ns);

	struct arrival *arrival = arrival_alloc(conn, load, load->len_bytes,
						ENTRY_BODY_OFFSET + load->len_bytes, now_ns);

	if (unlikely(arrival == NULL))
		return VERDICT_VIOLATION;
	copy_bytes(arrival_body(arrival), load->data, load->len_bytes);
	return inbox_on_copied(conn, arrival, 1);
}

enum verdict inbox_on_run(struct conn *conn, const struct received *frames, uint32_t count,
			  uint32_t message_count, uint32_t body_bytes, uint64_t now_ns)
{
	const struct load whole = { .count = (uint8_t)message_count };
	struct arrival *arrival =
		arrival_alloc(conn, &whole, body_bytes, ENTRY_BODY_OFFSET + body_bytes, now_ns);

	if (unlikely(arrival == NULL))
		return VERDICT_VIOLATION;

	uint8_t *at = arrival_body(arrival);

	for (uint32_t i = 0; i < count; i++) {
		const size_t len = frames[i].len_bytes - USUAL_HEAD_BYTES;
		const size_t stride = align_up(len, ENTRY_ALIGN);

		/* A lying entry may reach into the padding, which must not show what was here. */
		if (i + 1 < count)
			store64(at + stride - ENTRY_ALIGN, 0);
		copy_bytes(at, frames[i].data + USUAL_HEAD_BYTES, len);
		at += stride;
	}
	return inbox_on_copied(conn, arrival, count);
}

static void arrivals_drop(struct list *arrivals)
{
	while (!list_empty(arrivals)) {
		struct arrival *arrival = list_first(arrivals, struct arrival, link);

		list_leave(&arrival->link);
		arrival_free(arrival);
	}
}

void inbox_end(struct conn *conn)
{
	arrivals_drop(&conn->inbox.early);
	arrivals_drop(&conn->inbox.blocked);
}

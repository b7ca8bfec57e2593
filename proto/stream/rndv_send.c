/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sender's half of a rendezvous. A large message is announced in the order, and its data leaves
 * apart from the order once the receiver grants it. A reply's data leaves the same way, unasked.
 */
#include <errno.h>

#include "proto/stream/internal.h"

static struct rndv_send *desc_rndv_send(struct tx_desc *desc)
{
	return container_of(desc, struct rndv_send, desc);
}

static struct table_key ungranted_key(const struct stream *stream, uint32_t seq)
{
	return (struct table_key){ seq, stream->handle };
}

static struct tx_desc *rndv_make_tagged(struct stream *stream, const struct message *message)
{
	/* What takes no more room than a gather list comes with the header, and is not charged. */
	const bool is_long = message->len_bytes > MESSAGE_MAX_IOV_BYTES;
	const bool borrows = (message->flags & MESSAGE_COMPLETION) && is_long;
	const size_t payload_bytes = borrows ? message->iov_count * sizeof(struct iovec)
					     : sizeof(struct iovec) + message->len_bytes;
	struct rndv_send *send = slab_alloc(&stream->shared->rndv_sends, payload_bytes);
	struct iovec *iov = tx_desc_iov(&send->desc);

	memset(send, 0, offsetof(struct rndv_send, desc));
	completion_init(&send->completion, stream, message);
	send->completion.account = ACCOUNT_RNDV;
	send->charge.price = message_price(message);
	send->charge.account = stream_account_index(stream);
	send->charge.bytes = is_long && !borrows ? (uint32_t)message->len_bytes : 0;
	list_join(&stream->ext->rndv_sends, &send->link);

	tx_desc_init(&send->desc, DESC_RNDV_TAGGED, payload_bytes);
	tx_desc_describe(&send->desc, message);
	send->desc.awaits |= AWAIT_BARE_ACK | AWAIT_UNORDER;
	if (borrows) {
		memcpy(iov, message->iov, payload_bytes);
	} else {
		*iov = (struct iovec){ iov + 1, message->len_bytes };
		message_read(message, iov->iov_base);
	}
	return &send->desc;
}

/* A get's payload is its scatter list, and then as many ranges as its price leaves room for. */
struct ranges *rndv_get_received(struct tx_desc *desc)
{
	return (struct ranges *)(void *)(tx_desc_iov(desc) + desc->iov_count);
}

struct tx_desc *rndv_make(struct stream *stream, const struct message *message)
{
	const size_t iov_bytes = message->iov_count * sizeof(struct iovec);
	const bool is_get = message->opcode == OP_GET;

	/* If one has waited while the numbers came round, no grant could tell the two apart. */
	if (unlikely(!list_empty(&stream_ext(stream)->rndv_sends) &&
		     table_first(&stream->shared->ungranted,
				 ungranted_key(stream, stream->sendq.next_seq)) != NULL)) {
		stream->fault = -EOVERFLOW;
		task_review_soon(stream->task);
	}
	if (message->opcode == OP_TAGGED)
		return rndv_make_tagged(stream, message);

	struct tx_desc *desc =
		tx_desc_alloc(stream, DESC_RNDV, is_get ? WIRE_ANNOUNCE_COST_BYTES : iov_bytes);

	tx_desc_describe(desc, message);
	copy_bytes(desc->payload, message->iov, iov_bytes);
	desc->awaits = AWAIT_BARE_ACK | (is_get ? 0 : AWAIT_DEPARTURE);
	if (is_get) {
		desc->total_bytes = 0;
		ranges_init(rndv_get_received(desc), WIRE_ANNOUNCE_COST_BYTES - iov_bytes);
	}
	return desc;
}

struct tx_desc *rndv_find(struct stream *stream, const void *context)
{
	struct tx_desc *desc;

	STAILQ_FOREACH(desc, &stream->sendq.descs, link) {
		if (desc->kind == DESC_RNDV && (desc->flags & MESSAGE_SERVICE) &&
		    tx_desc_completion(desc)->context == context)
			break;
	}
	return desc;
}

bool rndv_is_committed(const struct tx_desc *desc)
{
	return desc->sent_bytes == desc->total_bytes && desc->unacked_bytes > 0;
}

void rndv_replace_data(struct tx_desc *desc, void *copy)
{
	*tx_desc_iov(desc) = (struct iovec){ copy, desc->total_bytes };
	if (copy == NULL)
		return;
	tx_desc_completion(desc)->flags |= MESSAGE_COPY;
	tx_desc_completion(desc)->context = copy;
}

OUT_OF_LINE void rndv_on_announced(struct stream *stream, struct tx_desc *desc)
{
	if (desc->kind == DESC_RNDV_TAGGED) {
		struct rndv_send *send = desc_rndv_send(desc);

		send->departed = true;
		send->listed = true;
		table_add(&stream->shared->ungranted, &send->node,
			  ungranted_key(stream, desc->seq));
	} else if (desc->opcode != OP_GET) {
		STAILQ_INSERT_TAIL(&stream->ext->announced, desc, rndv_link);
	}
}

static void rndv_unlist(struct stream *stream, struct rndv_send *send)
{
	if (send->listed)
		table_remove(&stream->shared->ungranted, &send->node);
	send->listed = false;
}

/* Queue the data of @desc. Short messages go ahead of long ones. */
static void rndv_queue(struct stream *stream, struct tx_desc *desc)
{
	struct sendq *sendq = &stream->sendq;

	task_send_soon(stream->task);
	if (desc->total_bytes > WIRE_EAGER_BYTES) {
		STAILQ_INSERT_TAIL(&sendq->granted, desc, rndv_link);
		return;
	}
	if (sendq->last_short != NULL)
		STAILQ_INSERT_AFTER(&sendq->granted, sendq->last_short, desc, rndv_link);
	else
		STAILQ_INSERT_HEAD(&sendq->granted, desc, rndv_link);
	sendq->last_short = desc;
}

void rndv_reply(struct stream *stream, struct tx_desc *desc)
{
	stream_ext(stream)->reply_count++;
	rndv_queue(stream, desc);
}

/* Grants are repeated until their data arrives, so one that matches nothing is no fault. */
void rndv_on_grant(struct stream *stream, uint32_t seq)
{
	if (stream->ext == NULL || stream->fault != 0)
		return;

	struct tx_desc *first = STAILQ_FIRST(&stream->ext->announced);
	struct table_node *node;

	/* All but the tagged are granted in order, so a peer cannot make us search. */
	if (first != NULL && first->seq == seq) {
		STAILQ_REMOVE_HEAD(&stream->ext->announced, rndv_link);
		tx_credit_await_room(&stream->tx, false);
		rndv_queue(stream, first);
	} else if ((node = table_first(&stream->shared->ungranted, ungranted_key(stream, seq)))) {
		struct rndv_send *send = container_of(node, struct rndv_send, node);

		rndv_unlist(stream, send);
		rndv_queue(stream, &send->desc);
	}
}

OUT_OF_LINE void rndv_on_all_sent(struct stream *stream, struct tx_desc *desc)
{
	desc->awaits &= (uint8_t)~AWAIT_DEPARTURE;
	STAILQ_REMOVE(&stream->sendq.granted, desc, tx_desc, rndv_link);
	if (desc == stream->sendq.last_short)
		stream->sendq.last_short = NULL;
	if (desc->kind != DESC_RNDV)
		STAILQ_INSERT_TAIL(&stream->ext->settling, desc, rndv_link);
}

OUT_OF_LINE void rndv_on_unordered(struct tx_desc *desc)
{
	struct rndv_send *send = desc_rndv_send(desc);
	struct stream *stream = send->completion.event.stream;

	desc->awaits &= (uint8_t)~AWAIT_UNORDER;
	if (unexp_budget_charge(&stream->shared->rndv_budget, &send->charge)) {
		tx_credit_release(&stream->tx, send->charge.price);
	} else {
		stream->tx.overdrawn_count++;
		task_ref(stream->task);
	}
}

void rndv_send_repay(struct unexp_charge *charge)
{
	struct stream *stream =
		container_of(charge, struct rndv_send, charge)->completion.event.stream;

	stream->tx.overdrawn_count--;
	tx_credit_release(&stream->tx, charge->price);
	task_unref(stream->task);
}

OUT_OF_LINE void rndv_send_free(struct rndv_send *send)
{
	struct stream *stream = send->completion.event.stream;

	if (send->desc.awaits & AWAIT_UNORDER)
		tx_credit_release(&stream->tx, send->charge.price);
	else
		unexp_budget_refund(&stream->shared->rndv_budget, &send->charge);
	slab_free(&stream->shared->rndv_sends, send, send->desc.payload_bytes);
}

static void rndv_send_complete(struct stream *stream, struct rndv_send *send)
{
	list_leave(&send->link);
	if (send->desc.flags & MESSAGE_COMPLETION)
		scheduler_post(stream->shared->scheduler, &send->completion.event);
	else
		rndv_send_free(send);
}

static void rndv_reply_complete(struct stream *stream, struct tx_desc *desc, bool acknowledged)
{
	stream->ext->reply_count--;
	stream->shared->target->on_reply_done(desc, acknowledged);
}

OUT_OF_LINE void rndv_settle(struct stream *stream)
{
	struct tx_desc_queue *settling = &stream->ext->settling;
	struct tx_desc *desc;

	while ((desc = STAILQ_FIRST(settling)) != NULL && tx_desc_is_done(desc)) {
		STAILQ_REMOVE_HEAD(settling, rndv_link);
		if (desc->kind == DESC_REPLY)
			rndv_reply_complete(stream, desc, true);
		else
			rndv_send_complete(stream, desc_rndv_send(desc));
		tx_credit_changed(&stream->tx);
	}
}

void rndv_end_replies(struct stream *stream, bool acknowledged)
{
	struct tx_desc_queue *all = &stream->ext->settling;
	struct tx_desc *desc;

	STAILQ_CONCAT(all, &stream->sendq.granted);
	while ((desc = STAILQ_FIRST(all)) != NULL) {
		STAILQ_REMOVE_HEAD(all, rndv_link);
		if (desc->kind == DESC_REPLY)
			rndv_reply_complete(stream, desc, acknowledged);
	}
	stream->sendq.last_short = NULL;
	STAILQ_INIT(&stream->ext->announced);
}

void rndv_end_sends(struct stream *stream)
{
	struct list *sends = &stream->ext->rndv_sends;

	while (!list_empty(sends)) {
		struct rndv_send *send = list_first(sends, struct rndv_send, link);

		stream->cut_short = true;
		stream->unacked += !(send->desc.flags & MESSAGE_COMPLETION);
		send->completion.status = send->departed ? -ECONNABORTED : -ECANCELED;
		rndv_unlist(stream, send);
		rndv_send_complete(stream, send);
	}
}

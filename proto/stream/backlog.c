/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages sent with SLUICE_QUEUE that wait for credit. */
#include <errno.h>

#include "proto/stream/internal.h"

static struct credit waiting_cost(const struct tx_desc *desc)
{
	return wire_message_cost(desc->opcode, desc->total_bytes, desc->imm != 0);
}

/* A parked message still takes the whole block that was reserved for it. */
static struct credit parked_cost(const struct tx_desc *desc)
{
	return wire_message_cost(OP_PLAIN, desc->payload_bytes - TX_DESC_DATA_OFFSET, true);
}

static void backlog_append(struct stream *stream, struct tx_desc *desc,
			   const struct message *message, bool borrows)
{
	tx_desc_describe(desc, message);
	desc->context = message->context;
	if (!borrows)
		desc->iov_count = 0;
	STAILQ_INSERT_TAIL(&stream->backlog.waiting, desc, link);
	stream->backlog.count++;
	desc->is_forced = message->flags & MESSAGE_FORCED;
	desc->is_eager = message->flags & MESSAGE_EAGER;
	desc->is_buffered = message->flags & MESSAGE_BUFFERED;
	desc->borrower = NULL;
	stream->backlog.forced_count += desc->is_forced;
	tx_credit_set_backlogged(&stream->tx, true);
	task_review_soon(stream->task);
}

bool backlog_has_room(const struct stream *stream, struct credit cost)
{
	const struct streams *shared = stream->shared;
	const struct credit share =
		shares_room_both(&shared->shares, SHARED_BACKLOG, stream_account_index(stream));

	return credit_covers(shared->config.backlog, credit_add(stream->backlog.used, cost)) &&
	       credit_covers(share, cost);
}

OUT_OF_LINE bool backlog_add(struct stream *stream, const struct message *message)
{
	const struct credit cost = message_price(message);

	if (!(message->flags & MESSAGE_FORCED) && !backlog_has_room(stream, cost))
		return false;

	/* Keep the gather list of a send that borrows, unless its data is the shorter. */
	const size_t iov_bytes = message->iov_count * sizeof(struct iovec);
	const bool borrows = (message->flags & MESSAGE_COMPLETION) &&
			     message->len_bytes > (message->opcode == OP_GET ? 0 : iov_bytes);
	struct tx_desc *desc =
		tx_desc_try_alloc(stream, DESC_WAITING,
				  borrows ? iov_bytes : TX_DESC_DATA_OFFSET + message->len_bytes);

	if (desc == NULL)
		return false;
	stream->backlog.used = credit_add(stream->backlog.used, cost);
	shares_take_both(&stream->shared->shares, SHARED_BACKLOG, stream_account_index(stream),
			 cost);
	backlog_append(stream, desc, message, borrows);
	if (borrows)
		memcpy(desc->payload, message->iov, iov_bytes);
	else
		message_read(message, desc->payload + TX_DESC_DATA_OFFSET);
	return true;
}

OUT_OF_LINE void backlog_park(struct stream *stream, struct tx_desc *desc, uint32_t len,
			      uint64_t imm, uint32_t flags)
{
	const struct message message = {
		.iov_count = 1, .len_bytes = len, .imm = imm, .flags = flags
	};

	desc->kind = DESC_PARKED;
	stream->tx.parked = credit_add(stream->tx.parked, parked_cost(desc));
	backlog_append(stream, desc, &message, false);
}

void backlog_uncharge(struct stream *stream, struct credit amount)
{
	stream->backlog.used = credit_sub(stream->backlog.used, amount);
	shares_give_both(&stream->shared->shares, SHARED_BACKLOG, stream_account_index(stream),
			 amount);
}

/* Free @desc and all of its charge but @kept. */
static void backlog_remove(struct stream *stream, struct tx_desc *desc, struct credit kept)
{
	STAILQ_REMOVE(&stream->backlog.waiting, desc, tx_desc, link);
	tx_credit_set_backlogged(&stream->tx, --stream->backlog.count > 0);
	stream->backlog.forced_count -= desc->is_forced;
	if (desc->kind == DESC_PARKED)
		stream->tx.parked = credit_sub(stream->tx.parked, parked_cost(desc));
	else
		backlog_uncharge(stream, credit_sub(waiting_cost(desc), kept));
	tx_desc_free(stream, desc);
}

/* The message that waits in @desc. If it holds a copy, *@copy is made to describe that. */
static struct message waiting_message(struct tx_desc *desc, struct iovec *copy)
{
	const bool borrows = desc->iov_count > 0;

	*copy = (struct iovec){ desc->payload + TX_DESC_DATA_OFFSET, desc->total_bytes };
	return (struct message){
		.iov = borrows ? tx_desc_iov(desc) : copy,
		.iov_count = borrows ? desc->iov_count : 1,
		.len_bytes = desc->total_bytes,
		.imm = desc->imm,
		.context = desc->context,
		.flags = desc->flags,
		.opcode = desc->opcode,
		.op_hdr = &desc->op_hdr,
	};
}

/* Complete a send that has no more to leave. Its completion stays charged to the backlog. */
static void backlog_complete(struct stream *stream, struct tx_desc *desc, int status)
{
	struct completion *completion =
		slab_alloc(&stream->shared->completions, sizeof(*completion));
	struct iovec copy;
	const struct message message = waiting_message(desc, &copy);

	completion_init(completion, stream, &message);
	completion->status = status;
	completion->account = ACCOUNT_BACKLOG;
	scheduler_post(stream->shared->scheduler, &completion->event);
	backlog_remove(stream, desc, (struct credit){ 1, 0 });
}

/*
 * The oldest with @context that has not begun to leave, and whose flags, of those in @mask, are
 * @flags. Ask for a review if found.
 */
static struct tx_desc *backlog_pick(struct stream *stream, const void *context, uint8_t mask,
				    uint8_t flags)
{
	struct tx_desc *desc;

	STAILQ_FOREACH(desc, &stream->backlog.waiting, link) {
		if ((desc->flags & mask) == flags && desc->context == context &&
		    desc->sent_bytes == 0) {
			task_review_soon(stream->task);
			break;
		}
	}
	return desc;
}

bool backlog_cancel(struct stream *stream, void *context)
{
	struct tx_desc *desc = backlog_pick(stream, context, MESSAGE_COMPLETION | MESSAGE_SERVICE,
					    MESSAGE_COMPLETION);

	if (desc != NULL)
		backlog_complete(stream, desc, -ECANCELED);
	return desc != NULL;
}

bool backlog_withdraw(struct stream *stream, void *context)
{
	struct tx_desc *desc =
		backlog_pick(stream, context, MESSAGE_SERVICE | MESSAGE_COPY, MESSAGE_SERVICE);

	if (desc != NULL)
		backlog_remove(stream, desc, CREDIT_NONE);
	return desc != NULL;
}

/* Why the peer, which is connected, cannot take @desc; or zero. */
static int waiting_fault(const struct stream *stream, const struct tx_desc *desc)
{
	if (desc->opcode == OP_PLAIN && desc->total_bytes > stream->max_message_bytes)
		return -EMSGSIZE;
	return desc->opcode == OP_PUT && desc->op_hdr.atomic != 0 && stream->tx.opened &&
			       !(stream->features & FEATURE_ATOMICS)
		       ? -EOPNOTSUPP
		       : 0;
}

static bool backlog_admit_next(struct stream *stream)
{
	struct tx_desc *desc = STAILQ_FIRST(&stream->backlog.waiting);
	struct iovec copy;

	if (desc == NULL)
		return false;

	const int fault = waiting_fault(stream, desc);

	/* Nobody would hear of a copy's failure, so nothing may pass it. */
	if (fault != 0 && (desc->flags & MESSAGE_COPY)) {
		stream->fault = (int16_t)fault;
		return false;
	}
	if (fault != 0) {
		backlog_complete(stream, desc, fault);
		return true;
	}
	if (eager_admit(stream, desc)) {
		if (!eager_buffer(stream, desc))
			return false;
		if (desc->is_buffered)
			backlog_complete(stream, desc, 0);
		else
			backlog_remove(stream, desc, CREDIT_NONE);
		return true;
	}
	if (!tx_credit_admits(&stream->tx, waiting_cost(desc)))
		return false;

	/* Only a list of the caller's own data is long enough to be borrowed in turn. */
	const struct message message = waiting_message(desc, &copy);

	sendq_accept(stream, &message);
	backlog_remove(stream, desc, CREDIT_NONE);
	return true;
}

void backlog_admit(struct stream *stream)
{
	while (backlog_admit_next(stream))
		;
}

bool backlog_lend(struct stream *stream)
{
	struct tx_desc *desc = STAILQ_FIRST(&stream->backlog.waiting);

	return stream->backlog.count == 1 && desc->is_buffered && eager_admit(stream, desc);
}

bool backlog_reclaim(struct stream *stream)
{
	struct tx_desc *desc = STAILQ_FIRST(&stream->backlog.waiting);

	if (!eager_buffer(stream, desc))
		return false;
	backlog_remove(stream, desc, CREDIT_NONE);
	return true;
}

void backlog_end(struct stream *stream)
{
	struct tx_desc *desc;

	while ((desc = STAILQ_FIRST(&stream->backlog.waiting)) != NULL) {
		stream->cut_short = true;
		if (desc->flags & MESSAGE_COMPLETION) {
			backlog_complete(stream, desc,
					 desc->sent_bytes > 0 ? -ECONNABORTED : -ECANCELED);
		} else {
			stream->unacked++;
			backlog_remove(stream, desc, CREDIT_NONE);
		}
	}
}

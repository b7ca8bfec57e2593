/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>

#include "proto/conn.h"

void backlog_init(struct backlog *backlog)
{
	*backlog = (struct backlog){ 0 };
	STAILQ_INIT(&backlog->waiting);
}

static struct credit waiting_cost(const struct tx_desc *parcel)
{
	return wire_message_cost(parcel->opcode, parcel->total_bytes, parcel->imm != 0);
}

/* A parked message still takes the whole block that was reserved for it. */
static struct credit parked_cost(const struct tx_desc *parcel)
{
	return message_cost(parcel->payload_bytes - TX_DESC_DATA_OFFSET, true);
}

static void backlog_append(struct conn *conn, struct tx_desc *parcel, const struct message *message)
{
	tx_desc_describe(parcel, message);
	parcel->context = message->context;
	STAILQ_INSERT_TAIL(&conn->backlog.waiting, parcel, link);
	conn->backlog.count++;
	tx_credit_revoke(&conn->tx_credit);
	conn_review_soon(conn);
}

OUT_OF_LINE bool backlog_add(struct conn *conn, const struct message *message)
{
	struct engine *engine = conn->engine;
	const struct credit cost = message_price(message);
	const struct credit own = credit_add(conn->backlog.used, cost);
	const struct credit all = credit_add(engine->backlog_used, cost);
	const struct credit bound = engine->config.backlog;

	if (!credit_covers(bound, own) ||
	    !credit_covers((struct credit){ bound.sends * PEER_SHARES, bound.bytes * PEER_SHARES },
			   all))
		return false;
	conn->backlog.used = own;
	engine->backlog_used = all;

	/* Keep the gather list of a send that borrows, unless its data is the shorter. */
	const size_t iov_bytes = message->iov_count * sizeof(struct iovec);
	const bool borrows = (message->flags & MESSAGE_COMPLETION) &&
			     message->len_bytes > (message->opcode == OP_GET ? 0 : iov_bytes);
	struct tx_desc *parcel = tx_desc_alloc(
		conn, DESC_WAITING, borrows ? iov_bytes : TX_DESC_DATA_OFFSET + message->len_bytes);

	backlog_append(conn, parcel, message);
	if (borrows) {
		memcpy(tx_desc_iov(parcel), message->iov, iov_bytes);
	} else {
		message_read(message, tx_desc_payload(parcel) + TX_DESC_DATA_OFFSET);
		parcel->iov_count = 0;
	}
	return true;
}

void backlog_park(struct conn *conn, struct tx_desc *parcel, uint32_t len, uint64_t imm,
		  uint32_t flags)
{
	parcel->kind = DESC_PARKED;
	conn->tx_credit.parked = credit_add(conn->tx_credit.parked, parked_cost(parcel));
	backlog_append(conn, parcel,
		       &(struct message){ .len_bytes = len, .imm = imm, .flags = flags });
}

void backlog_uncharge(struct conn *conn, struct credit amount)
{
	conn->backlog.used = credit_sub(conn->backlog.used, amount);
	conn->engine->backlog_used = credit_sub(conn->engine->backlog_used, amount);
}

/* Free @parcel and all of its charge but @kept. */
static void backlog_remove(struct conn *conn, struct tx_desc *parcel, struct credit kept)
{
	STAILQ_REMOVE(&conn->backlog.waiting, parcel, tx_desc, link);
	conn->backlog.count--;
	if (parcel->kind == DESC_PARKED)
		conn->tx_credit.parked = credit_sub(conn->tx_credit.parked, parked_cost(parcel));
	else
		backlog_uncharge(conn, credit_sub(waiting_cost(parcel), kept));
	tx_desc_free(conn, parcel);
}

/* The message that waits in @parcel. If it holds a copy, *@copy is made to describe that. */
static struct message waiting_message(struct tx_desc *parcel, struct iovec *copy)
{
	const bool borrows = parcel->iov_count > 0;

	*copy = (struct iovec){ tx_desc_payload(parcel) + TX_DESC_DATA_OFFSET,
				parcel->total_bytes };
	return (struct message){
		.iov = borrows ? tx_desc_iov(parcel) : copy,
		.iov_count = borrows ? parcel->iov_count : 1,
		.len_bytes = parcel->total_bytes,
		.imm = parcel->imm,
		.context = parcel->context,
		.flags = parcel->flags,
		.opcode = parcel->opcode,
		.op_hdr = &parcel->op_hdr,
	};
}

/* Complete a send that never left. Its completion stays charged to the backlog. */
static void backlog_fail(struct conn *conn, struct tx_desc *parcel, int status)
{
	struct iovec copy;
	const struct message message = waiting_message(parcel, &copy);
	struct completion *completion = completion_alloc(conn, &message);

	completion->status = status;
	completion->account = ACCOUNT_BACKLOG;
	conn_notify(conn, &completion->notice);
	backlog_remove(conn, parcel, (struct credit){ 1, 0 });
}

bool backlog_cancel(struct conn *conn, void *context)
{
	struct tx_desc *parcel;

	STAILQ_FOREACH(parcel, &conn->backlog.waiting, link) {
		if ((parcel->flags & MESSAGE_COMPLETION) && parcel->context == context) {
			backlog_fail(conn, parcel, -ECANCELED);
			conn_review_soon(conn);
			return true;
		}
	}
	return false;
}

static void backlog_accept(struct conn *conn, struct tx_desc *parcel)
{
	struct iovec copy;
	const struct message message = waiting_message(parcel, &copy);

	/* Only a list that points at the caller's data is long enough to be borrowed in turn. */
	sendq_accept(conn, &message);
	tx_credit_revoke(&conn->tx_credit);
	backlog_remove(conn, parcel, CREDIT_NONE);
}

void backlog_admit(struct conn *conn)
{
	while (!backlog_empty(&conn->backlog)) {
		struct tx_desc *parcel = STAILQ_FIRST(&conn->backlog.waiting);

		if (parcel->opcode == OP_PLAIN && parcel->total_bytes > conn->max_message_bytes)
			backlog_fail(conn, parcel, -EMSGSIZE);
		else if (tx_credit_admits(conn, waiting_cost(parcel)))
			backlog_accept(conn, parcel);
		else
			break;
	}
}

void backlog_end(struct conn *conn)
{
	while (!backlog_empty(&conn->backlog)) {
		struct tx_desc *parcel = STAILQ_FIRST(&conn->backlog.waiting);

		conn->ending.cut_short = true;
		if (parcel->flags & MESSAGE_COMPLETION) {
			backlog_fail(conn, parcel, -ECANCELED);
		} else {
			conn->ending.unacked++;
			backlog_remove(conn, parcel, CREDIT_NONE);
		}
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* How a connection ends. */
#include <errno.h>

#include "proto/conn.h"

/* How often a last word is said before we trust to a reset or the peer's timeout. */
#define LINGER_TRIES 5

void conn_finish(struct conn *conn, int status)
{
	recovery_catch_up(conn->engine);
	conn->state = CONN_ENDED;
	conn->handshake_due = 0;
	conn->ack_due = false;
	conn_end_turn(conn);
	timers_cancel(&conn->engine->timers, &conn->timer);

	recovery_end(conn);
	if (conn->conn_ext != NULL)
		conn_ext_end(conn, status == 0);
	sendq_end(conn);
	backlog_end(conn);
	tx_credit_end(conn);
	recvq_end(conn);
	rx_credit_end(conn);
	list_leave(&conn->review);
	list_leave(&conn->bulk_ready);

	/* A peer that closes in good order while we still have messages for it has cut them off. */
	conn->ending.status = status == 0 && conn->ending.cut_short ? -ECONNRESET : status;
	conn->engine->live_count--;
	conn->engine->cut_count += conn->ending.cut_short;
	conn->engine->failed_count +=
		status == -ETIMEDOUT || status == -ECONNRESET || status == -EPROTO;
	conn_notify(conn, &conn->ending.notice);
}

static void conn_say_last_word(struct conn *conn)
{
	if (conn->ending.cause == CLOSE_REFUSED)
		conn->handshake_due = HANDSHAKE_REFUSE;
	else
		conn->ack_due = true;
	conn_send_soon(conn);
	conn_wake_by(conn, conn->engine->now_ns + rtt_probe_wait_ns(&conn->recovery.rtt));
}

void conn_close(struct conn *conn, int status, enum close_cause cause)
{
	const bool established = conn->state != CONN_CONNECTING;

	conn_finish(conn, status);
	if (!established)
		return;
	conn->ending.cause = (uint8_t)cause;
	conn->ending.tries_left = LINGER_TRIES;
	conn->engine->lingering_count++;
	conn_ref(conn);
	conn_say_last_word(conn);
}

static void conn_stop_lingering(struct conn *conn)
{
	if (!conn_lingering(conn))
		return;
	conn->ending.tries_left = 0;
	conn->engine->lingering_count--;
	conn_end_turn(conn);
	timers_cancel(&conn->engine->timers, &conn->timer);
	conn_unref(conn);
}

void conn_abort(struct conn *conn, uint32_t reason)
{
	conn->ending.reason = reason;
	conn_close(conn, -ECONNABORTED,
		   conn->state == CONN_OFFERED ? CLOSE_REFUSED : CLOSE_ABORTED);
}

void conn_drain(struct conn *conn, uint32_t reason)
{
	if (conn->state == CONN_OFFERED && !conn_answered(conn)) {
		conn_abort(conn, reason);
		return;
	}
	conn_accept(conn);
	if (!conn->draining)
		conn->ending.reason = reason;
	conn->draining = true;
	tx_credit_revoke(&conn->tx_credit);
	conn_review_soon(conn);
}

COLD OUT_OF_LINE void conn_on_violation(struct conn *conn)
{
	conn_close(conn, -EPROTO, CLOSE_VIOLATION);
}

static int close_status(enum close_cause cause, bool established)
{
	switch (cause) {
	case CLOSE_VIOLATION:
		return -EPROTO;
	case CLOSE_FULL:
		return -EUSERS;
	case CLOSE_VERSION:
		return -EPROTONOSUPPORT;
	default:
		if (!established)
			return -ECONNREFUSED;
		return cause == CLOSE_DONE ? 0 : -ECONNRESET;
	}
}

void conn_on_close(struct conn *conn, enum close_cause cause, uint32_t reason)
{
	if (conn->state == CONN_ENDED) {
		conn_stop_lingering(conn);
		return;
	}
	if (!conn->draining || (cause != CLOSE_DONE && reason != 0))
		conn->ending.reason = reason;
	conn_finish(conn, close_status(cause, conn->state != CONN_CONNECTING));
}

static bool conn_has_unfinished(const struct conn *conn)
{
	const struct conn_ext *conn_ext = conn->conn_ext;

	return conn_answered(conn) ||
	       (conn_ext != NULL && (!list_empty(&conn_ext->offers) || conn_ext->reply_count > 0));
}

void conn_continue_drain(struct conn *conn)
{
	struct ending *ending = &conn->ending;

	if (conn_has_unfinished(conn) || (conn->sendq.reservation_count > 0 && !ending->hasty))
		return;
	if (ending->peer_drained || ending->hasty || conn->state == CONN_CONNECTING) {
		conn_close(conn, 0, CLOSE_DONE);
	} else if (!ending->said_drained) {
		ending->said_drained = true;
		conn_send_control(conn, RECORD_CLOSE);
	}
}

void conn_expire_ended(struct conn *conn)
{
	if (conn->ending.tries_left > 1) {
		conn->ending.tries_left--;
		conn_say_last_word(conn);
	} else {
		conn_stop_lingering(conn);
	}
}

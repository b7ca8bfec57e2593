/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

#include <errno.h>

/* Ask for a sign of life after a quarter of the timeout, and then each sixteenth. */
#define KEEPALIVE_FIRST_PARTS 4
#define KEEPALIVE_NEXT_PARTS  16

void conn_init(struct conn *conn, struct engine *engine, struct conn_counters *counters,
	       uint64_t id, uint32_t first_number)
{
	*conn = (struct conn){
		.engine = engine,
		.counters = counters,
		.state = CONN_OFFERED,
		.ack_by_ns = NEVER,
		.heard_ns = engine->polled_ns,
		.timer = { .at_ns = NEVER },
		.refs = 1,
		.peer_datagram_bytes = WIRE_MIN_DATAGRAM_BYTES,
		.max_message_bytes = UINT64_MAX,
		.timeout_ns = engine->config.peer_timeout_ns,
		.opening = { .id = id,
			     .first_number = first_number,
			     .notice = { .conn = conn, .kind = EVENT_OPENED } },
		.ending = { .notice = { .conn = conn, .kind = EVENT_ENDED } },
	};
	sendq_init(&conn->sendq, first_number);
	tx_credit_init(conn, first_number);
	recovery_init(&conn->recovery, first_number);
	backlog_init(&conn->backlog);
	recvq_init(&conn->recvq);
	rx_credit_init(conn);
	bulk_init(&conn->bulk);
	engine->live_count++;
}

void conn_set_timeout(struct conn *conn, uint64_t timeout_ns)
{
	conn->timeout_ns = timeout_ns;
	if (conn->state == CONN_CONNECTING)
		return;
	conn->heard_ns = conn->engine->polled_ns;
	if (timeout_ns != NEVER)
		conn_wake_by(conn, conn->engine->now_ns + timeout_ns / KEEPALIVE_FIRST_PARTS);
}

/* Whether there is something to do that may take back credit from the application. */
static bool conn_would_revoke(const struct conn *conn)
{
	return tx_credit_owes(&conn->tx_credit) || (conn->ending.peer_drained && !conn->draining);
}

void conn_review(struct conn *conn)
{
	const bool may_revoke = !conn->engine->promises_stand;

	if (unlikely(conn->ending.overrun) && conn->state != CONN_ENDED)
		conn_close(conn, -EOVERFLOW, CLOSE_ABORTED);
	if (conn->state != CONN_ENDED) {
		if (may_revoke && conn->ending.peer_drained)
			conn_drain(conn, conn->ending.reason);
		if (may_revoke)
			tx_credit_return(conn);
		backlog_admit(conn);
		tx_credit_review(conn);
		if (conn->draining)
			conn_continue_drain(conn);
	}
	list_leave(&conn->review);
	if (!may_revoke && conn->state != CONN_ENDED && conn_would_revoke(conn))
		list_join(&conn->engine->deferred, &conn->review);
}

/* How long the peer may still be silent: zero if it has failed. */
static uint64_t conn_idle_left_ns(const struct conn *conn)
{
	const bool connecting = conn->state == CONN_CONNECTING;
	const uint64_t timeout_ns = connecting ? conn->opening.timeout_ns : conn->timeout_ns;

	if (timeout_ns == NEVER)
		return NEVER;
	return excess(timeout_ns, conn->engine->polled_ns - conn->heard_ns);
}

/* Ask for a sign of life if it is time, and return how long until the next. */
static uint64_t conn_keep_alive(struct conn *conn)
{
	const uint64_t polled_ns = conn->engine->polled_ns;
	const uint64_t period_ns = conn->timeout_ns / KEEPALIVE_NEXT_PARTS;

	if (conn->timeout_ns == NEVER)
		return NEVER;

	const uint64_t due_ns = max_u64(conn->heard_ns + conn->timeout_ns / KEEPALIVE_FIRST_PARTS,
					conn->keepalive_ns + period_ns);

	if (polled_ns < due_ns)
		return due_ns - polled_ns;
	conn->keepalive_ns = polled_ns;
	conn->recovery.probe_due = true;
	conn_send_soon(conn);
	return period_ns;
}

static void conn_expire_open(struct conn *conn, uint64_t now_ns)
{
	if (now_ns >= conn->ack_by_ns) {
		conn->ack_by_ns = NEVER;
		conn_send_ack(conn);
	}
	if (now_ns >= conn->tx_credit.ask_again_ns) {
		conn->tx_credit.ask_again_ns = NEVER;
		conn_review_soon(conn);
	}
	conn_wake_by(conn, min_u64(conn->ack_by_ns, conn->tx_credit.ask_again_ns));
	conn_wake_by(conn, recovery_expire(conn, now_ns));
	conn_wake_by(conn, time_after(now_ns, conn_keep_alive(conn)));
}

void conn_expire(struct conn *conn, uint64_t now_ns)
{
	if (conn->state == CONN_ENDED) {
		conn_expire_ended(conn);
		return;
	}

	const uint64_t idle_left_ns = conn_idle_left_ns(conn);

	if (idle_left_ns == 0) {
		conn_finish(conn, -ETIMEDOUT);
		return;
	}
	if (conn->state == CONN_CONNECTING)
		conn_expire_connecting(conn, now_ns);
	else
		conn_expire_open(conn, now_ns);
	conn_wake_by(conn, time_after(now_ns, idle_left_ns));
}

void conn_unref(struct conn *conn)
{
	if (--conn->refs == 0)
		list_join(&conn->engine->unused, &conn->bulk_ready);
}

void conn_destroy(struct conn *conn)
{
	list_leave(&conn->bulk_ready);
	credit_pool_repay(&conn->engine->tx_pool, &conn->tx_credit.loan, CREDIT_NONE);
	if (conn->conn_ext != NULL)
		conn_ext_destroy(conn);
}

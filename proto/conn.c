/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

#include <errno.h>

#define HELLO_FIRST_WAIT_NS (500 * US_NS)
#define HELLO_MAX_DOUBLINGS 7

/* How often a last word is said before we trust to a reset or the peer's timeout. */
#define LINGER_TRIES 5

/* Ask for a sign of life after a quarter of the timeout, and then each sixteenth. */
#define KEEPALIVE_FIRST_PARTS 4
#define KEEPALIVE_NEXT_PARTS  16

void conn_init(struct conn *conn, struct commons *commons, struct conn_counters *counters,
	       uint64_t id, uint32_t first_number)
{
	*conn = (struct conn){
		.commons = commons,
		.counters = counters,
		.state = CONN_OFFERED,
		.ack_by_ns = NEVER,
		.heard_ns = commons->attended_ns,
		.timer = { .at_ns = NEVER },
		.refs = 1,
		.peer_datagram_bytes = WIRE_MIN_DATAGRAM_BYTES,
		.max_message_bytes = UINT64_MAX,
		.timeout_ns = commons->config.peer_timeout_ns,
		.opening = { .id = id,
			     .first_number = first_number,
			     .notice = { .conn = conn, .kind = NOTICE_OPENED } },
		.ending = { .notice = { .conn = conn, .kind = NOTICE_ENDED } },
	};
	outbox_init(&conn->outbox, first_number);
	allowance_init(conn, first_number);
	recovery_init(&conn->recovery, first_number);
	backlog_init(&conn->backlog);
	inbox_init(&conn->inbox);
	window_init(conn);
	bulk_init(&conn->bulk);
	commons->live_count++;
}

static void conn_send_handshake(struct conn *conn, enum handshake_kind kind)
{
	conn->handshake_due = (uint8_t)kind;
	conn_send_soon(conn);
}

static uint64_t conn_next_hello_ns(const struct conn *conn)
{
	return conn->opening.hello_ns + (HELLO_FIRST_WAIT_NS << conn->opening.tries);
}

static void conn_say_hello(struct conn *conn)
{
	conn->opening.hello_ns = conn->commons->now_ns;
	conn_send_handshake(conn, HANDSHAKE_HELLO);
	conn_wake_by(conn, conn_next_hello_ns(conn));
}

static void greeting_set(struct greeting *greeting, const void *data, size_t len)
{
	greeting->len = (uint8_t)len;
	copy_bytes(greeting->data, data, len);
}

void conn_connect(struct conn *conn, const void *data, size_t len, uint64_t timeout_ns)
{
	conn->state = CONN_CONNECTING;
	conn->opening.timeout_ns = timeout_ns;
	greeting_set(&conn->opening.own, data, len);
	conn_say_hello(conn);
}

void conn_on_retry(struct conn *conn, struct cookie cookie)
{
	if (conn->opening.cookie_ns == 0)
		conn->opening.cookie_ns = conn->commons->now_ns;
	conn->opening.cookie = cookie;
	conn_say_hello(conn);
}

static void conn_learn_path(struct conn *conn, const struct handshake *hs)
{
	const struct commons_config *config = &conn->commons->config;
	/* Whichever copy of the HELLO got through, it left after the cookie was there. */
	const uint64_t since_ns =
		hs->kind == HANDSHAKE_HELLO ? hs->cookie.stamp : conn->opening.cookie_ns;
	const struct congestion_ends ends = {
		.frame_bytes = min_u32(config->datagram_bytes, hs->datagram_bytes),
		.jitter_ns = config->jitter_ns + min_u32(hs->jitter_ns, WIRE_MAX_JITTER_NS),
		.rx_slots = hs->rx_slots,
		.memory_link = config->trailer_bytes == 0,
	};

	rtt_init(&conn->recovery.rtt, excess(conn->commons->now_ns, since_ns));
	congestion_init(&conn->recovery.congestion, &ends);
}

void conn_establish(struct conn *conn, const struct handshake *hs)
{
	struct opening *opening = &conn->opening;
	const bool by_hello = hs->kind == HANDSHAKE_HELLO;

	opening->peer_id = hs->from_id;
	opening->incoming = conn->state == CONN_OFFERED;
	greeting_set(&opening->peer, hs->data, hs->data_len);
	conn->tag_in = wire_tag(opening->id, hs->from_id);
	conn->tag_out = wire_tag(hs->from_id, opening->id);
	conn->peer_datagram_bytes = hs->datagram_bytes;
	conn->max_message_bytes = hs->max_message_bytes;
	conn->allowance.limit = credit_add(conn->allowance.limit, hs->credit);
	conn->inbox.next_seq = hs->first_number;
	acks_init(&conn->acks, hs->first_number);
	window_open(conn, hs->first_number);
	conn_learn_path(conn, hs);

	if (!opening->incoming) {
		conn->state = CONN_OPEN;
		conn->handshake_due = 0;
		if (by_hello)
			conn_send_handshake(conn, HANDSHAKE_WELCOME);
		window_set_cap(conn, conn->window.own_cap);
		conn_review_soon(conn);
	}
	conn_set_timeout(conn, conn->timeout_ns);
	conn_notify(conn, &opening->notice);
}

void conn_on_repeated_hello(struct conn *conn)
{
	conn->heard_ns = conn->commons->attended_ns;
	if (conn->state == CONN_OPEN)
		conn_send_handshake(conn, HANDSHAKE_WELCOME);
	else if (conn_lingering(conn))
		conn_send_handshake(conn, HANDSHAKE_REFUSE);
}

void conn_accept(struct conn *conn)
{
	if (conn->state != CONN_OFFERED)
		return;
	conn->state = CONN_OPEN;
	conn_send_handshake(conn, HANDSHAKE_WELCOME);
}

void conn_set_timeout(struct conn *conn, uint64_t timeout_ns)
{
	conn->timeout_ns = timeout_ns;
	if (conn->state == CONN_CONNECTING)
		return;
	conn->heard_ns = conn->commons->attended_ns;
	if (timeout_ns != NEVER)
		conn_wake_by(conn, conn->commons->now_ns + timeout_ns / KEEPALIVE_FIRST_PARTS);
}

/* Fail all that is outstanding, and queue the last notice. */
static void conn_finish(struct conn *conn, int status)
{
	recovery_catch_up(conn->commons);
	conn->state = CONN_ENDED;
	conn->handshake_due = 0;
	conn->ack_due = false;
	conn_end_turn(conn);
	timers_cancel(&conn->commons->timers, &conn->timer);

	recovery_end(conn);
	if (conn->dealings != NULL)
		dealings_end(conn, status == 0);
	outbox_end(conn);
	backlog_end(conn);
	allowance_end(conn);
	inbox_end(conn);
	window_end(conn);
	list_leave(&conn->review);
	list_leave(&conn->heavy);

	/* A peer that closes in good order while we still have messages for it has cut them off. */
	conn->ending.status = status == 0 && conn->ending.cut_short ? -ECONNRESET : status;
	conn->commons->live_count--;
	conn->commons->cut_count += conn->ending.cut_short;
	conn->commons->failed_count +=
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
	conn_wake_by(conn, conn->commons->now_ns + rtt_probe_wait_ns(&conn->recovery.rtt));
}

/* Finish, and stay a little to tell the peer why. */
static void conn_close(struct conn *conn, int status, enum close_cause cause)
{
	const bool established = conn->state != CONN_CONNECTING;

	conn_finish(conn, status);
	if (!established)
		return;
	conn->ending.cause = (uint8_t)cause;
	conn->ending.tries_left = LINGER_TRIES;
	conn->commons->lingering_count++;
	conn_ref(conn);
	conn_say_last_word(conn);
}

static void conn_stop_lingering(struct conn *conn)
{
	if (!conn_lingering(conn))
		return;
	conn->ending.tries_left = 0;
	conn->commons->lingering_count--;
	conn_end_turn(conn);
	timers_cancel(&conn->commons->timers, &conn->timer);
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
	allowance_revoke(&conn->allowance);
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
	const struct dealings *dealings = conn->dealings;

	return conn_answered(conn) ||
	       (dealings != NULL && (!list_empty(&dealings->offers) || dealings->reply_count > 0));
}

/* Once all of ours is acknowledged: say so, or close if the peer has said the same. */
static void conn_continue_drain(struct conn *conn)
{
	struct ending *ending = &conn->ending;

	if (conn_has_unfinished(conn) || (conn->outbox.reservation_count > 0 && !ending->hasty))
		return;
	if (ending->peer_drained || ending->hasty || conn->state == CONN_CONNECTING) {
		conn_close(conn, 0, CLOSE_DONE);
	} else if (!ending->said_drained) {
		ending->said_drained = true;
		conn_send_control(conn, RECORD_CLOSE);
	}
}

/* Whether there is something to do that may take back credit from the application. */
static bool conn_would_revoke(const struct conn *conn)
{
	return allowance_owes(&conn->allowance) || (conn->ending.peer_drained && !conn->draining);
}

void conn_review(struct conn *conn)
{
	const bool may_revoke = !conn->commons->promises_stand;

	if (conn->state != CONN_ENDED) {
		if (may_revoke && conn->ending.peer_drained)
			conn_drain(conn, conn->ending.reason);
		if (may_revoke)
			allowance_return(conn);
		backlog_admit(conn);
		allowance_review(conn);
		if (conn->draining)
			conn_continue_drain(conn);
	}
	list_leave(&conn->review);
	if (!may_revoke && conn->state != CONN_ENDED && conn_would_revoke(conn))
		list_join(&conn->commons->deferred, &conn->review);
}

/* How long the peer may still be silent: zero if it has failed. */
static uint64_t conn_patience_ns(const struct conn *conn)
{
	const bool connecting = conn->state == CONN_CONNECTING;
	const uint64_t timeout_ns = connecting ? conn->opening.timeout_ns : conn->timeout_ns;

	if (timeout_ns == NEVER)
		return NEVER;
	return excess(timeout_ns, conn->commons->attended_ns - conn->heard_ns);
}

/* Ask for a sign of life if it is time, and return how long until the next. */
static uint64_t conn_keep_alive(struct conn *conn)
{
	const uint64_t attended_ns = conn->commons->attended_ns;
	const uint64_t period_ns = conn->timeout_ns / KEEPALIVE_NEXT_PARTS;

	if (conn->timeout_ns == NEVER)
		return NEVER;

	const uint64_t due_ns = max_u64(conn->heard_ns + conn->timeout_ns / KEEPALIVE_FIRST_PARTS,
					conn->keepalive_ns + period_ns);

	if (attended_ns < due_ns)
		return due_ns - attended_ns;
	conn->keepalive_ns = attended_ns;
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
	if (now_ns >= conn->allowance.ask_again_ns) {
		conn->allowance.ask_again_ns = NEVER;
		conn_review_soon(conn);
	}
	conn_wake_by(conn, min_u64(conn->ack_by_ns, conn->allowance.ask_again_ns));
	conn_wake_by(conn, recovery_expire(conn, now_ns));
	conn_wake_by(conn, time_after(now_ns, conn_keep_alive(conn)));
}

void conn_expire(struct conn *conn, uint64_t now_ns)
{
	if (conn->state == CONN_ENDED) {
		if (conn->ending.tries_left > 1) {
			conn->ending.tries_left--;
			conn_say_last_word(conn);
		} else {
			conn_stop_lingering(conn);
		}
		return;
	}

	const uint64_t patience_ns = conn_patience_ns(conn);

	if (patience_ns == 0) {
		conn_finish(conn, -ETIMEDOUT);
		return;
	}
	if (conn->state != CONN_CONNECTING) {
		conn_expire_open(conn, now_ns);
	} else if (now_ns >= conn_next_hello_ns(conn)) {
		conn->opening.tries += conn->opening.tries < HELLO_MAX_DOUBLINGS;
		conn_say_hello(conn);
	} else {
		conn_wake_by(conn, conn_next_hello_ns(conn));
	}
	conn_wake_by(conn, time_after(now_ns, patience_ns));
}

void conn_unref(struct conn *conn)
{
	if (--conn->refs == 0)
		list_join(&conn->commons->unused, &conn->heavy);
}

void conn_destroy(struct conn *conn)
{
	list_leave(&conn->heavy);
	pool_repay(&conn->commons->send_pool, &conn->allowance.loan, CREDIT_NONE);
	if (conn->dealings != NULL)
		dealings_destroy(conn);
}

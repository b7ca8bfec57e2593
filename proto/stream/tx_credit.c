/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

/* While acks are due, each brings credit anyway, and asking only serves to widen the window. */
#define ASK_WHILE_SENDING_NS (1 * MS_NS)
/* The receiver's pool may have refilled since it last could not help. */
#define ASK_AGAIN_NS (50 * MS_NS)

void tx_credit_init(struct conn *conn, uint32_t first_number)
{
	const struct credit first = { first_number, first_number };

	conn->tx_credit = (struct tx_credit){
		.accepted = first,
		.promised = first,
		.limit = first,
		.departed = first,
		.released = first,
		.shortage = SHORT_OF_HANDSHAKE,
		.cap = CREDIT_UNLIMITED,
		.ask_again_ns = NEVER,
		.notice = { .conn = conn, .kind = EVENT_CREDITS },
	};
}

static struct credit memory_used(const struct tx_credit *tx_credit)
{
	return credit_add(credit_sub(tx_credit->accepted, tx_credit->released), tx_credit->parked);
}

static struct credit memory_size(const struct tx_credit *tx_credit)
{
	return credit_add(CREDIT_FLOOR, tx_credit->loan.amount);
}

/* The open part of the window, and one floor's worth that may wait behind it to be packed. */
static struct credit network_room(const struct conn *conn)
{
	const struct tx_credit *tx_credit = &conn->tx_credit;
	const uint32_t waiting =
		tx_credit->accepted.bytes - tx_credit->departed.bytes - tx_credit->reserved.bytes;
	const uint64_t room = excess(recovery_room_bytes(&conn->recovery) + FLOOR_BYTES, waiting);

	return (struct credit){ CREDIT_UNLIMITED.sends,
				(uint32_t)min_u64(room, CREDIT_UNLIMITED.bytes) };
}

/* Our own room, after borrowing what it takes to have @useful. */
static struct credit memory_room(struct conn *conn, struct credit useful)
{
	struct tx_credit *tx_credit = &conn->tx_credit;
	struct credit_pool *pool = &conn->engine->tx_pool;
	const struct credit used = memory_used(tx_credit);
	const struct credit wanted =
		credit_min(credit_excess(credit_add(used, useful), CREDIT_FLOOR),
			   credit_divide(pool->size, PEER_SHARES));

	if (!credit_covers(tx_credit->loan.amount, wanted)) {
		credit_pool_borrow(pool, &tx_credit->loan, wanted);
		tx_credit->borrowed_ns = conn->engine->now_ns;
	}
	return credit_excess(memory_size(tx_credit), used);
}

/* Fill in the room under each limit, and name the one that @cost runs into, or would first. */
static enum shortage tx_credit_survey(struct conn *conn, struct credit cost, struct credit room[3])
{
	enum shortage tightest = SHORT_OF_RECEIVER;

	room[SHORT_OF_RECEIVER] = tx_credit_granted(&conn->tx_credit);
	room[SHORT_OF_NETWORK] = network_room(conn);
	room[SHORT_OF_MEMORY] =
		memory_room(conn, credit_min(room[SHORT_OF_RECEIVER], room[SHORT_OF_NETWORK]));

	for (enum shortage kind = SHORT_OF_RECEIVER; kind <= SHORT_OF_MEMORY; kind++) {
		if (!credit_covers(room[kind], cost))
			return kind;
		if (room[kind].bytes < room[tightest].bytes)
			tightest = kind;
	}
	return tightest;
}

/* Name the cause behind @shortage, if it is that unmatched messages keep their credit. */
static uint8_t shortage_cause(const struct conn *conn, enum shortage shortage)
{
	if (shortage == SHORT_OF_RECEIVER && (conn->peer_signals & SIGNAL_UNMATCHED_FULL))
		return SHORT_OF_MATCHES;
	if (shortage == SHORT_OF_MEMORY && unexp_budget_overflowing(&conn->engine->offered) &&
	    conn->conn_ext != NULL && !list_empty(&conn->conn_ext->offers))
		return SHORT_OF_MATCHES;
	return (uint8_t)shortage;
}

static bool tx_credit_has_waiter(const struct conn *conn)
{
	return conn->tx_credit.notify_armed || !backlog_empty(&conn->backlog);
}

/* The ack of a request carries the receiver's limit, and any later rise is sent reliably. */
static void tx_credit_ask(struct conn *conn)
{
	struct tx_credit *tx_credit = &conn->tx_credit;
	const uint64_t now_ns = conn->engine->now_ns;
	uint64_t wait_ns = ASK_AGAIN_NS;

	if (!credit_equal(tx_credit->asked_at, tx_credit->limit))
		wait_ns = conn->recovery.in_flight_bytes > 0 ? ASK_WHILE_SENDING_NS : 0;
	if (tx_credit->asked_ns == 0 || now_ns - tx_credit->asked_ns >= wait_ns) {
		tx_credit->asked_at = tx_credit->limit;
		tx_credit->asked_ns = now_ns;
		conn_send_control(conn, RECORD_REQUEST);
	}
	if (tx_credit_has_waiter(conn)) {
		tx_credit->ask_again_ns = tx_credit->asked_ns + ASK_AGAIN_NS;
		conn_wake_by(conn, tx_credit->ask_again_ns);
	}
}

void tx_credit_count_blocked(struct conn *conn)
{
	struct tx_credit *tx_credit = &conn->tx_credit;
	const uint64_t now_ns = conn->engine->now_ns;

	if (credit_any(tx_credit->blocked_cost))
		conn->counters->blocked_ns[tx_credit->blocked_by] += now_ns - tx_credit->blocked_ns;
	tx_credit->blocked_ns = now_ns;
}

/* Record that @cost does or does not fit, and pass that on. */
static bool tx_credit_conclude(struct conn *conn, struct credit cost, bool fits)
{
	struct tx_credit *tx_credit = &conn->tx_credit;

	tx_credit_count_blocked(conn);
	tx_credit->blocked_cost = fits ? CREDIT_NONE : cost;
	if (fits)
		return true;
	tx_credit->blocked_by = tx_credit->shortage;
	tx_credit->watched = true;
	if (conn->state != CONN_CONNECTING && !credit_covers(tx_credit_granted(tx_credit), cost))
		tx_credit_ask(conn);
	return false;
}

OUT_OF_LINE bool tx_credit_request(struct conn *conn, struct credit cost)
{
	struct tx_credit *tx_credit = &conn->tx_credit;
	struct credit room[3];

	/* The backlog's head has recorded its own demand. */
	if (conn->draining || conn->state == CONN_ENDED || !backlog_empty(&conn->backlog))
		return false;
	if (conn->state == CONN_CONNECTING)
		return tx_credit_conclude(conn, cost, false);

	tx_credit->shortage = shortage_cause(conn, tx_credit_survey(conn, cost, room));
	tx_credit->promised = credit_latest(
		tx_credit->promised,
		credit_add(tx_credit->accepted, credit_min(credit_min(room[0], room[1]), room[2])));
	tx_credit->fresh = true;
	return tx_credit_conclude(conn, cost, credit_covers(tx_credit_left(tx_credit), cost));
}

bool tx_credit_admits(struct conn *conn, struct credit cost)
{
	struct tx_credit *tx_credit = &conn->tx_credit;
	struct credit room[3];

	if (conn->state == CONN_CONNECTING)
		return tx_credit_conclude(conn, cost, false);

	const enum shortage shortage = tx_credit_survey(conn, cost, room);
	/* What is parked behind the head may fill our memory, so an idle one may overdraw. */
	const bool idle = credit_equal(credit_sub(tx_credit->accepted, tx_credit->released),
				       tx_credit->reserved);

	tx_credit->shortage = shortage_cause(conn, shortage);
	return tx_credit_conclude(conn, cost,
				  credit_covers(room[shortage], cost) ||
					  (shortage == SHORT_OF_MEMORY && idle));
}

void tx_credit_refund(struct conn *conn, struct credit amount)
{
	struct tx_credit *tx_credit = &conn->tx_credit;

	tx_credit->accepted = credit_sub(tx_credit->accepted, amount);
	tx_credit->promised = credit_sub(tx_credit->promised, amount);
	conn_credit_changed(conn);
	if (unlikely(!credit_equal(tx_credit->recalled, tx_credit->returned)) &&
	    conn->state != CONN_ENDED)
		conn_review_soon(conn);
}

void tx_credit_release(struct conn *conn, struct credit amount)
{
	conn->tx_credit.released = credit_add(conn->tx_credit.released, amount);
	conn_credit_changed(conn);
}

bool tx_credit_tight(const struct conn *conn)
{
	const struct tx_credit *tx_credit = &conn->tx_credit;
	const struct credit sent = credit_sub(tx_credit->departed, tx_credit->released);

	return tx_credit->watched && !credit_covers(credit_divide(memory_size(tx_credit), 2), sent);
}

void tx_credit_set_cap(struct conn *conn, struct credit cap)
{
	conn->tx_credit.cap = cap;
	conn->tx_credit.cap_changed = true;
	conn_review_soon(conn);
}

void tx_credit_on_congestion(struct conn *conn)
{
	conn->tx_credit.congested = true;
	conn_review_soon(conn);
}

void tx_credit_notify(struct conn *conn, struct credit cost)
{
	conn->tx_credit.notify_cost = cost;
	conn->tx_credit.notify_armed = true;
	conn_review_soon(conn);
}

bool tx_credit_event_due(struct conn *conn)
{
	struct tx_credit *tx_credit = &conn->tx_credit;

	tx_credit->notify_queued = false;
	if (!tx_credit->notify_armed || !tx_credit_request(conn, tx_credit->notify_cost))
		return false;
	tx_credit->notify_armed = false;
	return true;
}

/*
 * Follow the window down. Give back what the receiver has recalled, or our cap rules out, as far as
 * it is unspent.
 */
void tx_credit_return(struct conn *conn)
{
	struct tx_credit *tx_credit = &conn->tx_credit;
	const struct credit granted = tx_credit_granted(tx_credit);
	const struct credit recalled = credit_excess(tx_credit->recalled, tx_credit->returned);

	if (tx_credit->congested)
		tx_credit_revoke(tx_credit);
	tx_credit->congested = false;
	if (conn->state == CONN_CONNECTING || (!tx_credit->cap_changed && !credit_any(recalled)))
		return;

	const struct credit given =
		credit_max(credit_min(recalled, granted), credit_excess(granted, tx_credit->cap));

	tx_credit->returned = credit_add(tx_credit->returned, given);
	/* What reservations hold may yet come free, so that much of the recall stands. */
	tx_credit->recalled =
		credit_add(tx_credit->returned,
			   credit_min(credit_excess(recalled, given), tx_credit->reserved));
	/* An empty answer would only draw the same recall again. */
	if (!credit_any(given) && !tx_credit->cap_changed)
		return;
	tx_credit->cap_changed = false;
	tx_credit->asked_ns = 0;
	tx_credit_revoke(tx_credit);
	conn_send_control(conn, RECORD_RETURN);
}

void tx_credit_review(struct conn *conn)
{
	struct tx_credit *tx_credit = &conn->tx_credit;

	if (credit_any(tx_credit->blocked_cost))
		tx_credit_request(conn, tx_credit->blocked_cost);
	if (tx_credit->notify_armed && !tx_credit->notify_queued &&
	    tx_credit_request(conn, tx_credit->notify_cost)) {
		tx_credit->notify_queued = true;
		conn_notify(conn, &tx_credit->notice);
	}
	tx_credit->watched =
		credit_any(tx_credit->blocked_cost) || tx_credit_has_waiter(conn) || conn->draining;
}

/* Keep @kept of the loan, or what is in use if that is more. */
static void tx_credit_repay(struct conn *conn, struct credit kept)
{
	struct tx_credit *tx_credit = &conn->tx_credit;

	kept = credit_max(kept, credit_excess(memory_used(tx_credit), CREDIT_FLOOR));
	if (!credit_covers(kept, tx_credit->loan.amount)) {
		credit_pool_repay(&conn->engine->tx_pool, &tx_credit->loan, kept);
		tx_credit_revoke(tx_credit);
	}
}

void tx_credit_sweep(struct loan *loan)
{
	struct conn *conn = container_of(loan, struct conn, tx_credit.loan);
	struct credit_pool *pool = &conn->engine->tx_pool;
	const uint64_t active_ns = max_u64(conn->recovery.sent_ns, conn->tx_credit.borrowed_ns);
	const bool idle = conn->state == CONN_ENDED ||
			  (conn_idle_since(conn, active_ns) && !tx_credit_has_waiter(conn));

	tx_credit_repay(conn, idle ? CREDIT_NONE : pool->share);
	/* Whoever still wants more says so at its next look. */
	if (loan->wanting) {
		credit_pool_content(pool, loan);
		conn_credit_changed(conn);
	}
}

void tx_credit_end(struct conn *conn)
{
	struct tx_credit *tx_credit = &conn->tx_credit;

	tx_credit_conclude(conn, CREDIT_NONE, true);
	tx_credit_revoke(tx_credit);
	tx_credit->notify_armed = false;
	tx_credit->watched = false;
	credit_pool_content(&conn->engine->tx_pool, &tx_credit->loan);
	tx_credit_repay(conn, CREDIT_NONE);
}

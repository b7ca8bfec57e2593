/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

/* While acks are due, each brings credit anyway, and asking only serves to widen the window. */
#define ASK_WHILE_SENDING_NS (1 * MS_NS)
/* The receiver's pool may have refilled since it last could not help. */
#define ASK_AGAIN_NS (50 * MS_NS)

void allowance_init(struct conn *conn, uint32_t first_number)
{
	const struct credit first = { first_number, first_number };

	conn->allowance = (struct allowance){
		.accepted = first,
		.promised = first,
		.limit = first,
		.departed = first,
		.released = first,
		.shortage = SHORT_OF_HANDSHAKE,
		.cap = CREDIT_UNLIMITED,
		.ask_again_ns = NEVER,
		.notice = { .conn = conn, .kind = NOTICE_CREDITS },
	};
}

static struct credit memory_used(const struct allowance *allowance)
{
	return credit_add(credit_sub(allowance->accepted, allowance->released), allowance->parked);
}

static struct credit memory_size(const struct allowance *allowance)
{
	return credit_add(CREDIT_FLOOR, allowance->loan.amount);
}

/* The open part of the window, and one floor's worth that may wait behind it to be packed. */
static struct credit network_room(const struct conn *conn)
{
	const struct allowance *allowance = &conn->allowance;
	const uint32_t waiting =
		allowance->accepted.bytes - allowance->departed.bytes - allowance->reserved.bytes;
	const uint64_t room = excess(recovery_room_bytes(&conn->recovery) + FLOOR_BYTES, waiting);

	return (struct credit){ CREDIT_UNLIMITED.sends,
				(uint32_t)min_u64(room, CREDIT_UNLIMITED.bytes) };
}

/* Our own room, after borrowing what it takes to have @useful. */
static struct credit memory_room(struct conn *conn, struct credit useful)
{
	struct allowance *allowance = &conn->allowance;
	struct pool *pool = &conn->commons->send_pool;
	const struct credit used = memory_used(allowance);
	const struct credit wanted =
		credit_min(credit_excess(credit_add(used, useful), CREDIT_FLOOR),
			   credit_divide(pool->size, PEER_SHARES));

	if (!credit_covers(allowance->loan.amount, wanted)) {
		pool_borrow(pool, &allowance->loan, wanted);
		allowance->borrowed_ns = conn->commons->now_ns;
	}
	return credit_excess(memory_size(allowance), used);
}

/* Fill in the room under each limit, and name the one that @cost runs into, or would first. */
static enum shortage allowance_survey(struct conn *conn, struct credit cost, struct credit room[3])
{
	enum shortage tightest = SHORT_OF_RECEIVER;

	room[SHORT_OF_RECEIVER] = allowance_granted(&conn->allowance);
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
	if (shortage == SHORT_OF_MEMORY && lodge_overflowing(&conn->commons->offered) &&
	    conn->dealings != NULL && !list_empty(&conn->dealings->offers))
		return SHORT_OF_MATCHES;
	return (uint8_t)shortage;
}

static bool allowance_has_waiter(const struct conn *conn)
{
	return conn->allowance.notify_armed || !backlog_empty(&conn->backlog);
}

/* The ack of a request carries the receiver's limit, and any later rise is sent reliably. */
static void allowance_ask(struct conn *conn)
{
	struct allowance *allowance = &conn->allowance;
	const uint64_t now_ns = conn->commons->now_ns;
	uint64_t wait_ns = ASK_AGAIN_NS;

	if (!credit_equal(allowance->asked_at, allowance->limit))
		wait_ns = conn->recovery.in_flight_bytes > 0 ? ASK_WHILE_SENDING_NS : 0;
	if (allowance->asked_ns == 0 || now_ns - allowance->asked_ns >= wait_ns) {
		allowance->asked_at = allowance->limit;
		allowance->asked_ns = now_ns;
		conn_send_control(conn, RECORD_REQUEST);
	}
	if (allowance_has_waiter(conn)) {
		allowance->ask_again_ns = allowance->asked_ns + ASK_AGAIN_NS;
		conn_wake_by(conn, allowance->ask_again_ns);
	}
}

void allowance_count_blocked(struct conn *conn)
{
	struct allowance *allowance = &conn->allowance;
	const uint64_t now_ns = conn->commons->now_ns;

	if (credit_any(allowance->blocked_cost))
		conn->counters->blocked_ns[allowance->blocked_by] += now_ns - allowance->blocked_ns;
	allowance->blocked_ns = now_ns;
}

/* Record that @cost does or does not fit, and pass that on. */
static bool allowance_conclude(struct conn *conn, struct credit cost, bool fits)
{
	struct allowance *allowance = &conn->allowance;

	allowance_count_blocked(conn);
	allowance->blocked_cost = fits ? CREDIT_NONE : cost;
	if (fits)
		return true;
	allowance->blocked_by = allowance->shortage;
	allowance->watched = true;
	if (conn->state != CONN_CONNECTING && !credit_covers(allowance_granted(allowance), cost))
		allowance_ask(conn);
	return false;
}

OUT_OF_LINE bool allowance_request(struct conn *conn, struct credit cost)
{
	struct allowance *allowance = &conn->allowance;
	struct credit room[3];

	/* The backlog's head has recorded its own demand. */
	if (conn->draining || conn->state == CONN_ENDED || !backlog_empty(&conn->backlog))
		return false;
	if (conn->state == CONN_CONNECTING)
		return allowance_conclude(conn, cost, false);

	allowance->shortage = shortage_cause(conn, allowance_survey(conn, cost, room));
	allowance->promised = credit_latest(
		allowance->promised,
		credit_add(allowance->accepted, credit_min(credit_min(room[0], room[1]), room[2])));
	allowance->fresh = true;
	return allowance_conclude(conn, cost, credit_covers(allowance_left(allowance), cost));
}

bool allowance_admits(struct conn *conn, struct credit cost)
{
	struct allowance *allowance = &conn->allowance;
	struct credit room[3];

	if (conn->state == CONN_CONNECTING)
		return allowance_conclude(conn, cost, false);

	const enum shortage shortage = allowance_survey(conn, cost, room);
	/* What is parked behind the head may fill our memory, so an idle one may overdraw. */
	const bool idle = credit_equal(credit_sub(allowance->accepted, allowance->released),
				       allowance->reserved);

	allowance->shortage = shortage_cause(conn, shortage);
	return allowance_conclude(conn, cost,
				  credit_covers(room[shortage], cost) ||
					  (shortage == SHORT_OF_MEMORY && idle));
}

void allowance_refund(struct conn *conn, struct credit amount)
{
	struct allowance *allowance = &conn->allowance;

	allowance->accepted = credit_sub(allowance->accepted, amount);
	allowance->promised = credit_sub(allowance->promised, amount);
	conn_credit_changed(conn);
	if (unlikely(!credit_equal(allowance->recalled, allowance->returned)) &&
	    conn->state != CONN_ENDED)
		conn_review_soon(conn);
}

void allowance_release(struct conn *conn, struct credit amount)
{
	conn->allowance.released = credit_add(conn->allowance.released, amount);
	conn_credit_changed(conn);
}

bool allowance_tight(const struct conn *conn)
{
	const struct allowance *allowance = &conn->allowance;
	const struct credit sent = credit_sub(allowance->departed, allowance->released);

	return allowance->watched && !credit_covers(credit_divide(memory_size(allowance), 2), sent);
}

void allowance_set_cap(struct conn *conn, struct credit cap)
{
	conn->allowance.cap = cap;
	conn->allowance.cap_changed = true;
	conn_review_soon(conn);
}

void allowance_on_congestion(struct conn *conn)
{
	conn->allowance.congested = true;
	conn_review_soon(conn);
}

void allowance_notify(struct conn *conn, struct credit cost)
{
	conn->allowance.notify_cost = cost;
	conn->allowance.notify_armed = true;
	conn_review_soon(conn);
}

bool allowance_notice_due(struct conn *conn)
{
	struct allowance *allowance = &conn->allowance;

	allowance->notify_queued = false;
	if (!allowance->notify_armed || !allowance_request(conn, allowance->notify_cost))
		return false;
	allowance->notify_armed = false;
	return true;
}

/*
 * Follow the window down. Give back what the receiver has recalled, or our cap rules out, as far as
 * it is unspent.
 */
void allowance_return(struct conn *conn)
{
	struct allowance *allowance = &conn->allowance;
	const struct credit granted = allowance_granted(allowance);
	const struct credit recalled = credit_excess(allowance->recalled, allowance->returned);

	if (allowance->congested)
		allowance_revoke(allowance);
	allowance->congested = false;
	if (conn->state == CONN_CONNECTING || (!allowance->cap_changed && !credit_any(recalled)))
		return;

	const struct credit given =
		credit_max(credit_min(recalled, granted), credit_excess(granted, allowance->cap));

	allowance->returned = credit_add(allowance->returned, given);
	/* What reservations hold may yet come free, so that much of the recall stands. */
	allowance->recalled =
		credit_add(allowance->returned,
			   credit_min(credit_excess(recalled, given), allowance->reserved));
	/* An empty answer would only draw the same recall again. */
	if (!credit_any(given) && !allowance->cap_changed)
		return;
	allowance->cap_changed = false;
	allowance->asked_ns = 0;
	allowance_revoke(allowance);
	conn_send_control(conn, RECORD_RETURN);
}

void allowance_review(struct conn *conn)
{
	struct allowance *allowance = &conn->allowance;

	if (credit_any(allowance->blocked_cost))
		allowance_request(conn, allowance->blocked_cost);
	if (allowance->notify_armed && !allowance->notify_queued &&
	    allowance_request(conn, allowance->notify_cost)) {
		allowance->notify_queued = true;
		conn_notify(conn, &allowance->notice);
	}
	allowance->watched =
		credit_any(allowance->blocked_cost) || allowance_has_waiter(conn) || conn->draining;
}

/* Keep @kept of the loan, or what is in use if that is more. */
static void allowance_repay(struct conn *conn, struct credit kept)
{
	struct allowance *allowance = &conn->allowance;

	kept = credit_max(kept, credit_excess(memory_used(allowance), CREDIT_FLOOR));
	if (!credit_covers(kept, allowance->loan.amount)) {
		pool_repay(&conn->commons->send_pool, &allowance->loan, kept);
		allowance_revoke(allowance);
	}
}

void allowance_sweep(struct loan *loan)
{
	struct conn *conn = container_of(loan, struct conn, allowance.loan);
	struct pool *pool = &conn->commons->send_pool;
	const uint64_t active_ns = max_u64(conn->recovery.sent_ns, conn->allowance.borrowed_ns);
	const bool idle = conn->state == CONN_ENDED ||
			  (conn_idle_since(conn, active_ns) && !allowance_has_waiter(conn));

	allowance_repay(conn, idle ? CREDIT_NONE : pool->share);
	/* Whoever still wants more says so at its next look. */
	if (loan->wanting) {
		pool_content(pool, loan);
		conn_credit_changed(conn);
	}
}

void allowance_end(struct conn *conn)
{
	struct allowance *allowance = &conn->allowance;

	allowance_conclude(conn, CREDIT_NONE, true);
	allowance_revoke(allowance);
	allowance->notify_armed = false;
	allowance->watched = false;
	pool_content(&conn->commons->send_pool, &allowance->loan);
	allowance_repay(conn, CREDIT_NONE);
}

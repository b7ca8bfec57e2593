/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

void rx_credit_init(struct conn *conn)
{
	const struct credit cap = conn->engine->config.receive_cap;

	conn->window = (struct rx_credit){
		.cap = cap,
		.own_cap = cap,
		.sender_cap = CREDIT_UNLIMITED,
		.opening = credit_min(cap, CREDIT_FLOOR),
	};
}

void rx_credit_open(struct conn *conn, uint32_t first_number)
{
	struct rx_credit *window = &conn->window;

	window->used = (struct credit){ first_number, first_number };
	window->freed = window->used;
	window->limit = credit_add(window->used, window->opening);
	window->told = window->limit;
}

/* The size that the window should have. */
static struct credit rx_credit_target(const struct conn *conn)
{
	const struct rx_credit *window = &conn->window;
	const struct credit lent = credit_min(window->loan.amount, conn->engine->rx_pool.share);

	return credit_min(window->cap,
			  credit_add(CREDIT_FLOOR, window->shrinking ? CREDIT_NONE : lent));
}

/* A higher limit rides on the next frame. Decide how long it may wait for one. */
static void rx_credit_advertise(struct conn *conn, struct credit size)
{
	struct rx_credit *window = &conn->window;

	if (unlikely(window->sender_waiting)) {
		window->sender_waiting = false;
		conn_send_control(conn, RECORD_PING);
	} else if (!credit_covers(credit_divide(size, 2),
				  credit_sub(window->limit, window->told))) {
		conn_send_ack(conn);
	} else {
		conn_delay_ack(conn);
	}
}

/* Raise the limit to the target, or let the window shrink towards it and repay the difference. */
static void rx_credit_adjust(struct conn *conn)
{
	struct rx_credit *window = &conn->window;

	if (likely(conn->state != CONN_ENDED))
		window->limit = credit_latest(window->limit,
					      credit_add(window->freed, rx_credit_target(conn)));

	const struct credit size = credit_sub(window->limit, window->freed);
	const struct credit needed = credit_excess(size, CREDIT_FLOOR);

	if (unlikely(!credit_covers(needed, window->loan.amount)))
		credit_pool_repay(&conn->engine->rx_pool, &window->loan, needed);
	if (conn->state != CONN_ENDED && !credit_equal(window->limit, window->told))
		rx_credit_advertise(conn, size);
}

void rx_credit_free(struct conn *conn, struct credit amount)
{
	conn->window.freed = credit_add(conn->window.freed, amount);
	rx_credit_adjust(conn);
}

static void rx_credit_grow(struct conn *conn)
{
	struct rx_credit *window = &conn->window;

	credit_pool_borrow(&conn->engine->rx_pool, &window->loan,
			   credit_excess(window->cap, CREDIT_FLOOR));
	rx_credit_adjust(conn);
}

/* Ask for whatever is granted beyond the target and still unspent. */
static void rx_credit_recall(struct conn *conn)
{
	struct rx_credit *window = &conn->window;
	const struct credit size = credit_sub(window->limit, window->freed);
	const struct credit amount = credit_min(credit_excess(size, rx_credit_target(conn)),
						credit_sub(window->limit, window->used));
	const struct credit recall = credit_add(window->returned, amount);

	if (!credit_any(amount) ||
	    (conn_control_pending(conn, RECORD_RECALL) && credit_equal(recall, window->recall)))
		return;
	window->recall = recall;
	conn_send_control(conn, RECORD_RECALL);
}

void rx_credit_on_request(struct conn *conn)
{
	struct rx_credit *window = &conn->window;

	window->sender_waiting = true;
	window->shrinking = false;
	window->active_ns = conn->engine->now_ns;
	rx_credit_grow(conn);
}

static void rx_credit_apply_caps(struct conn *conn)
{
	struct rx_credit *window = &conn->window;

	window->cap = credit_min(window->own_cap, window->sender_cap);
	if (conn->state == CONN_CONNECTING)
		return;
	rx_credit_adjust(conn);
	rx_credit_recall(conn);
}

bool rx_credit_on_return(struct conn *conn, const struct packet *frame)
{
	struct rx_credit *window = &conn->window;
	const uint64_t number = acks_widen(&conn->acks, frame->header.number);
	const struct credit amount = credit_excess(frame->returned, window->returned);
	const struct credit cap = credit_max(frame->cap, (struct credit){ 1, FLOOR_BYTES });

	if (number < window->return_number)
		return true;
	if (!rx_credit_charge(window, amount, window->active_ns))
		return false;
	window->return_number = number;
	window->returned = credit_add(window->returned, amount);
	window->freed = credit_add(window->freed, amount);
	/* A sender with nothing to give is not asked again, or the two would never stop. */
	if (credit_any(amount) || !credit_equal(window->sender_cap, cap)) {
		window->sender_cap = cap;
		rx_credit_apply_caps(conn);
	}
	return true;
}

void rx_credit_set_cap(struct conn *conn, struct credit cap)
{
	struct rx_credit *window = &conn->window;

	window->own_cap = cap;
	if (conn->state == CONN_OFFERED && !conn_answered(conn)) {
		/* Nothing has been offered yet, so the cap holds from the first message. */
		window->opening = credit_min(cap, CREDIT_FLOOR);
		rx_credit_open(conn, window->used.sends);
	}
	rx_credit_apply_caps(conn);
	if (window->sender_waiting)
		rx_credit_grow(conn);
}

void rx_credit_sweep(struct loan *loan)
{
	struct conn *conn = container_of(loan, struct conn, window.loan);
	struct rx_credit *window = &conn->window;

	if (conn->state == CONN_ENDED)
		return;
	if (conn_idle_since(conn, window->active_ns)) {
		window->shrinking = true;
		credit_pool_content(&conn->engine->rx_pool, loan);
	} else if (loan->wanting) {
		rx_credit_grow(conn);
	}
	rx_credit_recall(conn);
}

/* Failure takes back what was unspent. The rest follows as the last messages are freed. */
void rx_credit_end(struct conn *conn)
{
	conn->window.limit = conn->window.used;
	credit_pool_content(&conn->engine->rx_pool, &conn->window.loan);
	rx_credit_adjust(conn);
}

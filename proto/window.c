/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

void window_init(struct conn *conn)
{
	const struct credit cap = conn->commons->config.receive_cap;

	conn->window = (struct window){
		.cap = cap,
		.own_cap = cap,
		.sender_cap = CREDIT_UNLIMITED,
		.opening = credit_min(cap, CREDIT_FLOOR),
	};
}

void window_open(struct conn *conn, uint32_t first_number)
{
	struct window *window = &conn->window;

	window->used = (struct credit){ first_number, first_number };
	window->freed = window->used;
	window->limit = credit_add(window->used, window->opening);
	window->told = window->limit;
}

/* The size that the window should have. */
static struct credit window_target(const struct conn *conn)
{
	const struct window *window = &conn->window;
	const struct credit lent =
		credit_min(window->loan.amount, conn->commons->receive_pool.share);

	return credit_min(window->cap,
			  credit_add(CREDIT_FLOOR, window->shrinking ? CREDIT_NONE : lent));
}

/* A higher limit rides on the next frame. Decide how long it may wait for one. */
static void window_advertise(struct conn *conn, struct credit size)
{
	struct window *window = &conn->window;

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
static void window_adjust(struct conn *conn)
{
	struct window *window = &conn->window;

	if (likely(conn->state != CONN_ENDED))
		window->limit = credit_latest(window->limit,
					      credit_add(window->freed, window_target(conn)));

	const struct credit size = credit_sub(window->limit, window->freed);
	const struct credit needed = credit_excess(size, CREDIT_FLOOR);

	if (unlikely(!credit_covers(needed, window->loan.amount)))
		pool_repay(&conn->commons->receive_pool, &window->loan, needed);
	if (conn->state != CONN_ENDED && !credit_equal(window->limit, window->told))
		window_advertise(conn, size);
}

void window_free(struct conn *conn, struct credit amount)
{
	conn->window.freed = credit_add(conn->window.freed, amount);
	window_adjust(conn);
}

static void window_grow(struct conn *conn)
{
	struct window *window = &conn->window;

	pool_borrow(&conn->commons->receive_pool, &window->loan,
		    credit_excess(window->cap, CREDIT_FLOOR));
	window_adjust(conn);
}

/* Ask for whatever is granted beyond the target and still unspent. */
static void window_recall(struct conn *conn)
{
	struct window *window = &conn->window;
	const struct credit size = credit_sub(window->limit, window->freed);
	const struct credit amount = credit_min(credit_excess(size, window_target(conn)),
						credit_sub(window->limit, window->used));
	const struct credit recall = credit_add(window->returned, amount);

	if (!credit_any(amount) ||
	    (conn_control_pending(conn, RECORD_RECALL) && credit_equal(recall, window->recall)))
		return;
	window->recall = recall;
	conn_send_control(conn, RECORD_RECALL);
}

void window_on_request(struct conn *conn)
{
	struct window *window = &conn->window;

	window->sender_waiting = true;
	window->shrinking = false;
	window->active_ns = conn->commons->now_ns;
	window_grow(conn);
}

static void window_apply_caps(struct conn *conn)
{
	struct window *window = &conn->window;

	window->cap = credit_min(window->own_cap, window->sender_cap);
	if (conn->state == CONN_CONNECTING)
		return;
	window_adjust(conn);
	window_recall(conn);
}

bool window_on_return(struct conn *conn, const struct frame *frame)
{
	struct window *window = &conn->window;
	const uint64_t number = acks_widen(&conn->acks, frame->header.number);
	const struct credit amount = credit_excess(frame->returned, window->returned);
	const struct credit cap = credit_max(frame->cap, (struct credit){ 1, FLOOR_BYTES });

	if (number < window->return_number)
		return true;
	if (!window_charge(window, amount, window->active_ns))
		return false;
	window->return_number = number;
	window->returned = credit_add(window->returned, amount);
	window->freed = credit_add(window->freed, amount);
	/* A sender with nothing to give is not asked again, or the two would never stop. */
	if (credit_any(amount) || !credit_equal(window->sender_cap, cap)) {
		window->sender_cap = cap;
		window_apply_caps(conn);
	}
	return true;
}

void window_set_cap(struct conn *conn, struct credit cap)
{
	struct window *window = &conn->window;

	window->own_cap = cap;
	if (conn->state == CONN_OFFERED && !conn_answered(conn)) {
		/* Nothing has been offered yet, so the cap holds from the first message. */
		window->opening = credit_min(cap, CREDIT_FLOOR);
		window_open(conn, window->used.sends);
	}
	window_apply_caps(conn);
	if (window->sender_waiting)
		window_grow(conn);
}

void window_sweep(struct loan *loan)
{
	struct conn *conn = container_of(loan, struct conn, window.loan);
	struct window *window = &conn->window;

	if (conn->state == CONN_ENDED)
		return;
	if (conn_idle_since(conn, window->active_ns)) {
		window->shrinking = true;
		pool_content(&conn->commons->receive_pool, loan);
	} else if (loan->wanting) {
		window_grow(conn);
	}
	window_recall(conn);
}

/* Failure takes back what was unspent. The rest follows as the last messages are freed. */
void window_end(struct conn *conn)
{
	conn->window.limit = conn->window.used;
	pool_content(&conn->commons->receive_pool, &conn->window.loan);
	window_adjust(conn);
}

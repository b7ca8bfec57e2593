/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/rx_credit.h"

void rx_credit_init(struct rx_credit *rx, struct credit cap)
{
	rx->own_cap = cap;
	rx->sender_cap = CREDIT_UNLIMITED;
	rx->target = rx->opening = credit_min(cap, CREDIT_FLOOR);
}

void rx_credit_open(struct rx_credit *rx, uint32_t first_number)
{
	rx->active_ns = rx->task->scheduler->now_ns;
	rx->used = rx->freed = (struct credit){ first_number, first_number };
	rx->limit = rx->told = credit_add(rx->used, rx->opening);
	rx->open = true;
}

static struct credit rx_credit_cap(const struct rx_credit *rx)
{
	return credit_min(rx->own_cap, rx->sender_cap);
}

struct credit rx_credit_ceiling(const struct rx_credit *rx)
{
	return credit_min(rx->own_cap, credit_add(CREDIT_FLOOR, rx->pool->size));
}

/* Set the target. Shares fall only while someone wants more, and the sweep then comes here. */
static void rx_credit_aim(struct rx_credit *rx)
{
	const struct credit lent =
		credit_min(rx->loan.amount, credit_pool_allowance(rx->pool, &rx->loan));

	rx->target = credit_min(rx_credit_cap(rx),
				credit_add(CREDIT_FLOOR, rx->shrinking ? CREDIT_NONE : lent));
	rx->target = credit_max(rx->target,
				credit_min(rx->held, credit_add(CREDIT_FLOOR, rx->loan.amount)));
	if (unlikely(rx->pool->extents->starved))
		rx->target = CREDIT_NONE;
}

/*
 * A higher limit rides on the next packet. Decide how long it may wait for one. A sender that has
 * half of its window is in no hurry, and asks if it wants more at once.
 */
static void rx_credit_advertise(struct rx_credit *rx, struct credit size)
{
	if (unlikely(rx->sender_waiting)) {
		rx->sender_waiting = false;
		task_send_control(rx->task, RECORD_PING);
	} else if (!credit_covers(credit_divide(size, 2), credit_sub(rx->limit, rx->told))) {
		task_send_ack(rx->task);
	} else {
		task_delay_ack(rx->task, WIRE_LAZY_ACK_DELAY_NS);
	}
}

/* Raise the limit to the target, or let the window shrink towards it and repay the difference. */
static void rx_credit_adjust(struct rx_credit *rx)
{
	if (likely(rx->open))
		rx->limit = credit_latest(rx->limit, credit_add(rx->freed, rx->target));

	const struct credit size = credit_sub(rx->limit, rx->freed);

	if (credit_any(rx->loan.amount) &&
	    unlikely(!credit_covers(credit_excess(size, CREDIT_FLOOR), rx->loan.amount)))
		credit_pool_repay(rx->pool, &rx->loan, credit_excess(size, CREDIT_FLOOR));
	if (rx->open && !credit_equal(rx->limit, rx->told))
		rx_credit_advertise(rx, size);
}

static bool rx_credit_use(struct rx_credit *rx, struct credit cost)
{
	if (unlikely(!credit_covers(credit_sub(rx->limit, rx->used), cost)))
		return false;
	rx->used = credit_add(rx->used, cost);
	return true;
}

bool rx_credit_charge(struct rx_credit *rx, struct credit cost)
{
	rx->active_ns = rx->task->scheduler->now_ns;
	return rx_credit_use(rx, cost);
}

void rx_credit_free(struct rx_credit *rx, struct credit amount)
{
	rx->freed = credit_add(rx->freed, amount);
	rx_credit_adjust(rx);
}

void rx_credit_on_told(struct rx_credit *rx)
{
	rx->told = rx->limit;
}

static void rx_credit_grow(struct rx_credit *rx)
{
	credit_pool_borrow(rx->pool, &rx->loan,
			   credit_excess(credit_max(rx_credit_cap(rx), rx->held), CREDIT_FLOOR));
	rx_credit_aim(rx);
	rx_credit_adjust(rx);
	/* The limit never falls, and the sender keeps what it waits for. */
	if (credit_any(rx->loan.claim) && credit_covers(rx->loan.amount, rx->loan.claim)) {
		credit_pool_claim(rx->pool, &rx->loan, CREDIT_NONE);
		rx_credit_aim(rx);
	}
}

/* Ask for whatever is granted beyond the target and still unspent. */
static void rx_credit_recall(struct rx_credit *rx)
{
	const struct credit size = credit_sub(rx->limit, rx->freed);
	const struct credit amount =
		credit_min(credit_excess(size, rx->target), credit_sub(rx->limit, rx->used));
	const struct credit recall = credit_add(rx->returned, amount);

	if (!credit_any(amount) ||
	    (task_control_pending(rx->task, RECORD_RECALL) && credit_equal(recall, rx->recall)))
		return;
	rx->recall = recall;
	task_send_control(rx->task, RECORD_RECALL);
}

void rx_credit_hold(struct rx_credit *rx, bool holds)
{
	const struct credit target = rx->target;

	rx->held = holds ? credit_sub(rx->used, rx->freed) : CREDIT_NONE;
	rx_credit_aim(rx);
	if (!credit_covers(rx->target, target))
		rx_credit_recall(rx);
}

void rx_credit_on_request(struct rx_credit *rx)
{
	rx->sender_waiting = true;
	rx->shrinking = false;
	rx->active_ns = rx->task->scheduler->now_ns;
	rx_credit_grow(rx);
}

/* While what is unconsumed leaves no room for it, there is no claim, and the sender asks again. */
void rx_credit_on_demand(struct rx_credit *rx, struct credit demand)
{
	const struct credit window =
		credit_add(credit_sub(rx->used, rx->freed), credit_min(demand, CREDIT_UNLIMITED));
	const bool lacks = !credit_covers(credit_sub(rx->limit, rx->used), demand);
	const bool fits = credit_covers(credit_min(rx_credit_ceiling(rx), rx->sender_cap), window);

	credit_pool_claim(rx->pool, &rx->loan,
			  lacks && fits ? credit_excess(window, CREDIT_FLOOR) : CREDIT_NONE);
}

static void rx_credit_apply_caps(struct rx_credit *rx)
{
	if (!credit_covers(credit_excess(rx_credit_cap(rx), CREDIT_FLOOR), rx->loan.claim))
		credit_pool_claim(rx->pool, &rx->loan, CREDIT_NONE);
	rx_credit_aim(rx);
	if (!rx->open)
		return;
	rx_credit_adjust(rx);
	rx_credit_recall(rx);
}

bool rx_credit_on_return(struct rx_credit *rx, struct credit returned, struct credit cap)
{
	const struct credit amount = credit_excess(returned, rx->returned);

	if (!rx_credit_use(rx, amount))
		return false;
	rx->returned = credit_add(rx->returned, amount);
	rx->freed = credit_add(rx->freed, amount);
	cap = credit_max(cap, (struct credit){ 1, FLOOR_BYTES });
	/* A sender with nothing to give is not asked again, or the two would never stop. */
	if (credit_any(amount) || !credit_equal(rx->sender_cap, cap)) {
		rx->sender_cap = cap;
		rx_credit_apply_caps(rx);
	}
	return true;
}

void rx_credit_set_cap(struct rx_credit *rx, struct credit cap, bool untold)
{
	rx->own_cap = cap;
	if (untold) {
		rx->opening = credit_min(cap, CREDIT_FLOOR);
		rx_credit_open(rx, rx->used.sends);
	}
	rx_credit_apply_caps(rx);
	if (rx->sender_waiting)
		rx_credit_grow(rx);
}

void rx_credit_sweep(struct loan *loan)
{
	struct rx_credit *rx = container_of(loan, struct rx_credit, loan);

	if (!rx->open)
		return;
	rx->shrinking = !loan->has_turn && capacity_idle_since(rx->network, rx->active_ns,
							       rx->task->scheduler->now_ns);
	if (rx->shrinking)
		credit_pool_content(rx->pool, loan);
	else if (loan->wanting)
		rx_credit_grow(rx);
	rx_credit_aim(rx);
	rx_credit_recall(rx);
}

void rx_credit_on_starved(struct rx_credit *rx)
{
	rx_credit_aim(rx);
}

void rx_credit_on_pressure(struct rx_credit *rx, bool pressed)
{
	rx->shrinking = pressed;
	rx_credit_apply_caps(rx);
}

/* Failure takes back what was unspent. The rest follows as the last messages are freed. */
void rx_credit_end(struct rx_credit *rx)
{
	rx->open = false;
	rx->limit = rx->used;
	credit_pool_claim(rx->pool, &rx->loan, CREDIT_NONE);
	credit_pool_content(rx->pool, &rx->loan);
	rx_credit_adjust(rx);
}

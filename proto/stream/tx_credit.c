/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/tx_credit.h"

#include <errno.h>

/* While acks are due, each brings credit anyway, and asking only serves to widen the window. */
#define ASK_WHILE_SENDING_NS (1 * MS_NS)
/* The receiver's pool may have refilled since it last could not help. */
#define ASK_AGAIN_NS (50 * MS_NS)

static uint64_t tx_credit_now_ns(const struct tx_credit *tx)
{
	return tx->task->scheduler->now_ns;
}

void tx_credit_init(struct tx_credit *tx, uint32_t first_number)
{
	tx->accepted = (struct credit){ first_number, first_number };
	tx->promised = tx->limit = tx->departed = tx->released = tx->accepted;
	tx->shortage = SHORT_OF_HANDSHAKE;
	tx->cap = CREDIT_UNLIMITED;
	tx->ask_again_ns = NEVER;
	tx->event.kind = EVENT_CREDITS;
}

void tx_credit_open(struct tx_credit *tx, struct credit granted)
{
	tx->limit = credit_add(tx->limit, granted);
	tx->opened = true;
}

struct credit tx_credit_left(const struct tx_credit *tx)
{
	return credit_sub(tx->promised, tx->accepted);
}

struct credit tx_credit_granted(const struct tx_credit *tx)
{
	return credit_excess(tx->limit, credit_add(tx->accepted, tx->returned));
}

static void tx_credit_revoke(struct tx_credit *tx)
{
	tx->promised = tx->accepted;
	tx->fresh = false;
}

void tx_credit_changed(struct tx_credit *tx)
{
	tx->fresh = false;
	if (unlikely(tx->watched))
		task_review_soon(tx->task);
}

/* Credit that a recall had to leave alone has come free. */
static void tx_credit_resume_recall(struct tx_credit *tx)
{
	if (unlikely(!credit_equal(tx->recalled, tx->returned)) && !tx->ended)
		task_review_soon(tx->task);
}

/* ---- Making the promise ---- */

static struct credit memory_used(const struct tx_credit *tx)
{
	return credit_add(credit_sub(tx->accepted, tx->released), tx->parked);
}

static struct credit memory_size(const struct tx_credit *tx)
{
	return credit_add(CREDIT_FLOOR, tx->loan.amount);
}

/* The most that one peer may borrow. */
static struct credit memory_most_lent(const struct tx_credit *tx)
{
	return credit_divide(tx->pool->size, PEER_SHARES);
}

/*
 * The open part of the window, and what may wait behind it: one floor's worth, to be packed. A
 * window grows only with use, so whoever asks for a larger @cost at once may have that instead.
 */
static struct credit network_room(const struct tx_credit *tx, struct credit cost)
{
	const uint32_t waiting = tx->accepted.bytes - tx->departed.bytes - tx->reserved.bytes;
	const uint64_t room =
		excess(tx->network->room_bytes + max_u32(cost.bytes, FLOOR_BYTES), waiting);

	return (struct credit){ CREDIT_UNLIMITED.sends,
				(uint32_t)min_u64(room, CREDIT_UNLIMITED.bytes) };
}

/* Our own room, after borrowing what it takes to have @useful. */
static struct credit memory_room(struct tx_credit *tx, struct credit useful)
{
	if (unlikely(tx->pool->extents->starved))
		return CREDIT_NONE;

	const struct credit used = memory_used(tx);
	const struct credit wanted = credit_min(
		credit_excess(credit_add(used, useful), CREDIT_FLOOR), memory_most_lent(tx));

	if (!credit_covers(tx->loan.amount, wanted)) {
		credit_pool_borrow(tx->pool, &tx->loan, wanted);
		tx->borrowed_ns = tx_credit_now_ns(tx);
	}
	return credit_excess(memory_size(tx), used);
}

/* Fill in the room under each limit, and return the one that @cost runs into, or would first. */
static enum shortage tx_credit_survey(struct tx_credit *tx, struct credit cost,
				      struct credit room[3])
{
	enum shortage tightest = SHORT_OF_RECEIVER;

	room[SHORT_OF_RECEIVER] = tx_credit_granted(tx);
	room[SHORT_OF_NETWORK] = network_room(tx, cost);
	room[SHORT_OF_MEMORY] =
		memory_room(tx, credit_min(room[SHORT_OF_RECEIVER], room[SHORT_OF_NETWORK]));

	for (enum shortage kind = SHORT_OF_RECEIVER; kind <= SHORT_OF_MEMORY; kind++) {
		if (!credit_covers(room[kind], cost))
			return kind;
		if (room[kind].bytes < room[tightest].bytes)
			tightest = kind;
	}
	return tightest;
}

/* Name the cause behind @shortage, if it is that messages which wait keep their credit. */
static uint8_t shortage_cause(const struct tx_credit *tx, enum shortage shortage)
{
	/* Whatever would run out first, it is the receiver that nothing gets past. */
	if (unlikely(tx->awaits_room))
		return SHORT_OF_RECEIVER;
	if ((shortage == SHORT_OF_RECEIVER && (tx->peer_signals & SIGNAL_UNMATCHED_FULL)) ||
	    (shortage == SHORT_OF_MEMORY && tx->overdrawn_count > 0))
		return SHORT_OF_MATCHES;
	return (uint8_t)shortage;
}

static bool tx_credit_has_waiter(const struct tx_credit *tx)
{
	return tx->notify_armed || tx->backlogged;
}

struct credit tx_credit_demand(const struct tx_credit *tx)
{
	return tx->notify_armed && !tx->closed ? tx->notify_cost : CREDIT_NONE;
}

/* The ack of a request carries the receiver's limit, and any later rise is sent reliably. */
static void tx_credit_ask(struct tx_credit *tx)
{
	const uint64_t now_ns = tx_credit_now_ns(tx);
	uint64_t wait_ns = ASK_AGAIN_NS;

	if (!credit_equal(tx->asked_at, tx->limit))
		wait_ns = tx->network->in_flight_bytes > 0 ? ASK_WHILE_SENDING_NS : 0;
	if (tx->asked_ns == 0 || now_ns - tx->asked_ns >= wait_ns) {
		tx->asked_at = tx->limit;
		tx->asked_ns = now_ns;
		task_send_control(tx->task, RECORD_REQUEST);
		if (credit_any(tx->ceiling) && !credit_covers(CREDIT_FLOOR, tx_credit_demand(tx)))
			task_send_control(tx->task, RECORD_DEMAND);
	}
	if (tx_credit_has_waiter(tx)) {
		tx->ask_again_ns = tx->asked_ns + ASK_AGAIN_NS;
		task_wake_by(tx->task, tx->ask_again_ns);
	}
}

bool tx_credit_is_blocked(const struct tx_credit *tx)
{
	return credit_any(tx->blocked_cost) | tx->awaits_room;
}

void tx_credit_count_blocked(struct tx_credit *tx)
{
	const uint64_t now_ns = tx_credit_now_ns(tx);

	if (tx_credit_is_blocked(tx))
		tx->blocked_totals_ns[tx->blocked_by] += now_ns - tx->blocked_ns;
	tx->blocked_ns = now_ns;
}

OUT_OF_LINE void tx_credit_await_room(struct tx_credit *tx, bool waits)
{
	if (waits == tx->awaits_room)
		return;
	tx_credit_count_blocked(tx);
	tx->awaits_room = waits;
	if (waits)
		tx->shortage = tx->blocked_by = SHORT_OF_RECEIVER;
	tx_credit_changed(tx);
}

/* Record that @cost does or does not fit, and pass that on. */
static bool tx_credit_conclude(struct tx_credit *tx, struct credit cost, bool fits)
{
	tx_credit_count_blocked(tx);
	tx->blocked_cost = fits ? CREDIT_NONE : cost;
	if (fits)
		return true;
	tx->blocked_by = tx->shortage;
	tx->watched = true;
	if (tx->opened && !credit_covers(tx_credit_granted(tx), cost))
		tx_credit_ask(tx);
	return false;
}

OUT_OF_LINE bool tx_credit_request(struct tx_credit *tx, struct credit cost)
{
	struct credit room[3];

	/* The backlog's head has recorded its own demand. */
	if (tx->closed || tx->backlogged)
		return false;
	if (!tx->opened)
		return tx_credit_conclude(tx, cost, false);

	tx->shortage = shortage_cause(tx, tx_credit_survey(tx, cost, room));
	tx->promised = credit_latest(
		tx->promised,
		credit_add(tx->accepted, credit_min(credit_min(room[0], room[1]), room[2])));
	tx->fresh = true;
	return tx_credit_conclude(tx, cost, credit_covers(tx_credit_left(tx), cost));
}

void tx_credit_set_backlogged(struct tx_credit *tx, bool backlogged)
{
	tx->backlogged = backlogged;
	tx_credit_revoke(tx);
}

bool tx_credit_admits(struct tx_credit *tx, struct credit cost)
{
	struct credit room[3];

	if (!tx->opened)
		return tx_credit_conclude(tx, cost, false);

	const enum shortage shortage = tx_credit_survey(tx, cost, room);
	/* What is parked behind the head may fill our memory, so an idle one may overdraw. */
	const bool idle = credit_equal(credit_sub(tx->accepted, tx->released), tx->reserved) &&
			  !tx->pool->extents->starved;

	tx->shortage = shortage_cause(tx, shortage);
	return tx_credit_conclude(tx, cost,
				  credit_covers(room[shortage], cost) ||
					  (shortage == SHORT_OF_MEMORY && idle));
}

/* ---- Spending ---- */

void tx_credit_spend(struct tx_credit *tx, struct credit cost)
{
	tx->accepted = credit_add(tx->accepted, cost);
}

void tx_credit_depart(struct tx_credit *tx, struct credit cost)
{
	tx->departed = credit_add(tx->departed, cost);
}

void tx_credit_release(struct tx_credit *tx, struct credit cost)
{
	tx->released = credit_add(tx->released, cost);
	tx_credit_changed(tx);
}

void tx_credit_reserve(struct tx_credit *tx, struct credit cost)
{
	tx_credit_spend(tx, cost);
	tx->reserved = credit_add(tx->reserved, cost);
}

void tx_credit_unreserve(struct tx_credit *tx, struct credit cost, struct credit kept)
{
	tx->reserved = credit_sub(tx->reserved, cost);
	tx->accepted = credit_sub(tx->accepted, cost);
	tx->promised = credit_sub(tx->promised, credit_sub(cost, kept));
	tx_credit_changed(tx);
	tx_credit_resume_recall(tx);
}

void tx_credit_park(struct tx_credit *tx, uint32_t bytes)
{
	tx->parked.bytes += bytes;
	tx->promised.bytes -= min_u32(bytes, tx_credit_left(tx).bytes);
	tx->fresh = false;
}

void tx_credit_unpark(struct tx_credit *tx, uint32_t bytes)
{
	tx->parked.bytes -= bytes;
	tx_credit_changed(tx);
}

static bool memory_is_half_free(const struct tx_credit *tx)
{
	return credit_covers(credit_divide(memory_size(tx), 2),
			     credit_sub(tx->departed, tx->released));
}

bool tx_credit_is_tight(const struct tx_credit *tx)
{
	return tx->watched && !memory_is_half_free(tx);
}

bool tx_credit_is_ample(const struct tx_credit *tx)
{
	return !tx->watched && memory_is_half_free(tx);
}

/* ---- Waiting for more ---- */

/* The signals come with the limit, so no credit is ever spent under older ones. */
void tx_credit_on_limit(struct tx_credit *tx, struct credit limit, uint16_t signals)
{
	if (credit_equal(tx->limit, limit) && tx->peer_signals == signals)
		return;
	tx->limit = credit_latest(tx->limit, limit);
	tx->peer_signals = signals;
	tx_credit_changed(tx);
}

void tx_credit_on_ceiling(struct tx_credit *tx, struct credit ceiling)
{
	tx->ceiling = ceiling;
	tx_credit_changed(tx);
}

/* Whether the caps and the pools of both sides, as far as we know them, allow @cost at once. */
static bool tx_credit_could_cover(const struct tx_credit *tx, struct credit cost)
{
	return credit_covers(tx->cap, cost) &&
	       credit_covers(credit_add(CREDIT_FLOOR, memory_most_lent(tx)), cost) &&
	       (!credit_any(tx->ceiling) || credit_covers(tx->ceiling, cost));
}

/* The loan that it takes to have room for the demand. */
static struct credit notify_loan(const struct tx_credit *tx)
{
	return credit_excess(credit_add(memory_used(tx), tx->notify_cost), CREDIT_FLOOR);
}

/* Stop seeking what the notice was for. */
static void notify_withdraw(struct tx_credit *tx)
{
	if (tx->notify_armed && credit_equal(tx->blocked_cost, tx->notify_cost))
		tx_credit_conclude(tx, CREDIT_NONE, true);
	credit_pool_claim(tx->pool, &tx->loan, CREDIT_NONE);
}

/*
 * The status that the event would have now, or -EAGAIN. Our own memory is claimed only once nothing
 * else is lacking, so that no two peers each hold what the other waits for.
 */
static int notify_judge(struct tx_credit *tx)
{
	const struct credit cost = tx->notify_cost;

	if (!tx_credit_could_cover(tx, cost)) {
		notify_withdraw(tx);
		return -EMSGSIZE;
	}

	const bool fits = tx_credit_request(tx, cost);
	const bool claims =
		!fits && !tx->closed && !tx->backlogged &&
		credit_covers(credit_min(tx_credit_granted(tx), network_room(tx, cost)), cost) &&
		credit_covers(memory_most_lent(tx), notify_loan(tx));

	credit_pool_claim(tx->pool, &tx->loan, claims ? notify_loan(tx) : CREDIT_NONE);
	return fits ? 0 : -EAGAIN;
}

bool tx_credit_notify(struct tx_credit *tx, struct credit cost)
{
	if (!tx_credit_could_cover(tx, cost))
		return false;
	if (!credit_equal(cost, tx_credit_demand(tx))) {
		notify_withdraw(tx);
		/* The receiver has not heard of this demand. */
		if (!credit_covers(CREDIT_FLOOR, cost))
			tx->asked_ns = 0;
	}
	tx->notify_cost = cost;
	tx->notify_armed = true;
	task_review_soon(tx->task);
	return true;
}

int tx_credit_take_event(struct tx_credit *tx)
{
	const int status = tx->notify_armed ? notify_judge(tx) : -EAGAIN;

	tx->notify_queued = false;
	if (status == -EAGAIN)
		return status;
	tx->notify_armed = false;
	tx_credit_resume_recall(tx);
	return status;
}

void tx_credit_review(struct tx_credit *tx)
{
	if (credit_any(tx->blocked_cost))
		tx_credit_request(tx, tx->blocked_cost);
	if (tx->notify_armed && !tx->notify_queued && notify_judge(tx) != -EAGAIN) {
		tx->notify_queued = true;
		scheduler_post(tx->task->scheduler, &tx->event);
	}
	/* Whoever has closed it waits for the last ack. */
	tx->watched = credit_any(tx->blocked_cost) || tx_credit_has_waiter(tx) || tx->closed;
}

uint64_t tx_credit_expire(struct tx_credit *tx)
{
	if (tx_credit_now_ns(tx) >= tx->ask_again_ns) {
		tx->ask_again_ns = NEVER;
		task_review_soon(tx->task);
	}
	return tx->ask_again_ns;
}

/* ---- Giving back ---- */

void tx_credit_set_cap(struct tx_credit *tx, struct credit cap)
{
	tx->cap = cap;
	tx->cap_changed = true;
	task_review_soon(tx->task);
}

void tx_credit_on_recall(struct tx_credit *tx, struct credit recall)
{
	tx->recalled = credit_latest(tx->recalled, recall);
	task_review_soon(tx->task);
}

void tx_credit_on_congestion(struct tx_credit *tx)
{
	tx->congested = true;
	task_review_soon(tx->task);
}

bool tx_credit_owes(const struct tx_credit *tx)
{
	return tx->congested || tx->cap_changed || !credit_equal(tx->recalled, tx->returned);
}

/*
 * Follow the window down. Give back what the receiver has recalled, or our cap rules out, as far as
 * it is unspent.
 */
void tx_credit_return(struct tx_credit *tx)
{
	const struct credit granted = tx_credit_granted(tx);
	const struct credit recalled = credit_excess(tx->recalled, tx->returned);

	if (tx->congested)
		tx_credit_revoke(tx);
	tx->congested = false;
	if (!tx->opened || (!tx->cap_changed && !credit_any(recalled)))
		return;

	/* A demand that has been met would have to wait for another turn. */
	const struct credit demand = tx_credit_demand(tx);
	const struct credit spare =
		credit_covers(granted, demand) ? credit_sub(granted, demand) : granted;
	const struct credit given =
		credit_max(credit_min(recalled, spare), credit_excess(granted, tx->cap));

	tx->returned = credit_add(tx->returned, given);

	/* The recall stands for what reservations and a demand hold, which may yet come free. */
	const struct credit held = credit_add(tx->reserved, credit_sub(granted, spare));

	tx->recalled = credit_add(tx->returned, credit_min(credit_excess(recalled, given), held));
	/* An empty answer would only draw the same recall again. */
	if (!credit_any(given) && !tx->cap_changed)
		return;
	tx->cap_changed = false;
	tx->asked_ns = 0;
	tx_credit_revoke(tx);
	task_send_control(tx->task, RECORD_RETURN);
}

/* Keep @kept of the loan, or what is in use if that is more. */
static void tx_credit_repay(struct tx_credit *tx, struct credit kept)
{
	kept = credit_max(kept, credit_excess(memory_used(tx), CREDIT_FLOOR));
	if (!credit_covers(kept, tx->loan.amount)) {
		credit_pool_repay(tx->pool, &tx->loan, kept);
		tx_credit_revoke(tx);
	}
}

void tx_credit_sweep(struct loan *loan)
{
	struct tx_credit *tx = container_of(loan, struct tx_credit, loan);
	const uint64_t active_ns = max_u64(tx->network->sent_ns, tx->borrowed_ns);
	const bool idle =
		tx->ended || (capacity_idle_since(tx->network, active_ns, tx_credit_now_ns(tx)) &&
			      !tx_credit_has_waiter(tx));
	const struct credit awaited = tx->notify_queued ? notify_loan(tx) : CREDIT_NONE;

	tx_credit_repay(tx, idle ? CREDIT_NONE
				 : credit_max(credit_pool_allowance(tx->pool, loan), awaited));
	/* Whoever still wants more says so at its next look. */
	if (loan->wanting) {
		credit_pool_content(tx->pool, loan);
		tx_credit_changed(tx);
	}
}

void tx_credit_on_pressure(struct tx_credit *tx, bool pressed)
{
	if (pressed)
		tx_credit_repay(tx, CREDIT_NONE);
	tx_credit_changed(tx);
}

void tx_credit_close(struct tx_credit *tx)
{
	tx->closed = true;
	credit_pool_claim(tx->pool, &tx->loan, CREDIT_NONE);
	tx_credit_revoke(tx);
}

void tx_credit_reopen(struct tx_credit *tx)
{
	tx->closed = false;
}

void tx_credit_end(struct tx_credit *tx)
{
	tx_credit_conclude(tx, CREDIT_NONE, true);
	tx_credit_close(tx);
	tx->ended = true;
	tx->awaits_room = false;
	tx->notify_armed = false;
	tx->watched = false;
	credit_pool_content(tx->pool, &tx->loan);
	tx_credit_repay(tx, CREDIT_NONE);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sender's credit. Three things limit it: the receiver's grant, the network, and our own
 * memory. The least of them becomes a promise, which only a poll may take back. So a send costs one
 * comparison, and what sluice_credits() reports is binding.
 */
#ifndef SLUICE_PROTO_STREAM_TX_CREDIT_H
#define SLUICE_PROTO_STREAM_TX_CREDIT_H

#include "proto/capacity.h"
#include "proto/scheduler.h"
#include "proto/stream/credit_pool.h"

enum shortage {
	SHORT_OF_RECEIVER,
	SHORT_OF_NETWORK,
	SHORT_OF_MEMORY,
	SHORT_OF_HANDSHAKE,
	SHORT_OF_MATCHES,
	SHORTAGE_KINDS,
};

struct tx_credit {
	/* Running totals. */
	struct credit accepted;
	struct credit promised; /* we accept up to here without another look */
	struct credit limit;	/* the receiver's */
	struct credit departed; /* has left at least once */
	struct credit released; /* takes our memory no more */
	uint16_t peer_signals;	/* which came with the limit */
	uint8_t shortage;	/* what holds the promise down */
	bool fresh;		/* nothing has happened that could raise the promise */
	bool watched;		/* something waits: ask for a review after each change */
	bool opened;		/* the receiver has given its first limit */
	bool closed;		/* it promises nothing more */
	bool backlogged;	/* the same, until the backlog is empty */
	struct task *task;
	const struct capacity *network;
	struct loan loan;

	/* The usual message uses none of the rest. */
	struct credit_pool *pool;
	uint64_t *blocked_totals_ns; /* by enum shortage */

	struct credit returned; /* total given back unspent */
	struct credit recalled; /* where the receiver wants that total */
	struct credit reserved; /* accepted, for open reservations */
	struct credit parked;	/* not accepted, but in our memory: DESC_PARKED, and copies */
	struct credit cap;
	struct credit ceiling; /* the receiver's; none if it cannot say, nor hear of a demand */
	uint64_t borrowed_ns;

	struct credit asked_at; /* the limit when we last asked for more */
	uint64_t asked_ns;
	uint64_t ask_again_ns;

	struct credit blocked_cost; /* of the latest thing that did not fit; none once it does */
	uint64_t blocked_ns;
	uint32_t overdrawn_count; /* tagged messages of ours that wait, and keep their credit */
	uint8_t blocked_by;

	bool awaits_room : 1; /* the receiver has none for our oldest message */
	bool ended : 1;
	bool congested : 1; /* the window has shrunk under the promise */
	bool cap_changed : 1;
	bool notify_armed : 1;
	bool notify_queued : 1;
	struct credit notify_cost;
	struct event event;
};

/* The owner has set the four pointers and the event's stream, and zeroed the rest. */
void tx_credit_init(struct tx_credit *tx, uint32_t first_number);
void tx_credit_open(struct tx_credit *tx, struct credit granted);
void tx_credit_close(struct tx_credit *tx);
void tx_credit_reopen(struct tx_credit *tx);
void tx_credit_end(struct tx_credit *tx);

/* What is left of the promise. */
struct credit tx_credit_left(const struct tx_credit *tx);

/* What the receiver has granted and we have not spent. */
struct credit tx_credit_granted(const struct tx_credit *tx);

/* Raise the promise as far as it goes. If it does not cover @cost, record the demand. */
bool tx_credit_request(struct tx_credit *tx, struct credit cost);

/* A message's @cost is spent when it is accepted, departs with it, and is released on its ack. */
void tx_credit_spend(struct tx_credit *tx, struct credit cost);
void tx_credit_depart(struct tx_credit *tx, struct credit cost);
void tx_credit_release(struct tx_credit *tx, struct credit cost);

/* Spend @cost on a reservation. Undoing that leaves @kept of it in the promise. */
void tx_credit_reserve(struct tx_credit *tx, struct credit cost);
void tx_credit_unreserve(struct tx_credit *tx, struct credit cost, struct credit kept);

/* A copy takes so much of our memory, and of the promise as far as that goes; or no longer does. */
void tx_credit_park(struct tx_credit *tx, uint32_t bytes);
void tx_credit_unpark(struct tx_credit *tx, uint32_t bytes);

/* While there is a backlog nothing is promised, and its head asks whether it may go. */
void tx_credit_set_backlogged(struct tx_credit *tx, bool backlogged);
bool tx_credit_admits(struct tx_credit *tx, struct credit cost);

/* Whether so much is unacknowledged that a delayed ack could stall us. */
bool tx_credit_is_tight(const struct tx_credit *tx);

/* Whether so little is that a lazy one could not. */
bool tx_credit_is_ample(const struct tx_credit *tx);

void tx_credit_set_cap(struct tx_credit *tx, struct credit cap);

/* Ask for an event once @cost fits, or can no longer. False, with no change, if it never could. */
bool tx_credit_notify(struct tx_credit *tx, struct credit cost);

/* That event heads the queue. Returns its status, or -EAGAIN if it must wait after all. */
int tx_credit_take_event(struct tx_credit *tx);

/* What it waits to have all at once. */
struct credit tx_credit_demand(const struct tx_credit *tx);

/* Our oldest message has begun, or has ceased, to wait for room at the receiver. */
void tx_credit_await_room(struct tx_credit *tx, bool waits);

/* Whether anything waits for credit or for that room. */
bool tx_credit_is_blocked(const struct tx_credit *tx);

/* Add the current wait, if any, to the totals. */
void tx_credit_count_blocked(struct tx_credit *tx);

void tx_credit_on_limit(struct tx_credit *tx, struct credit limit, uint16_t signals);
void tx_credit_on_ceiling(struct tx_credit *tx, struct credit ceiling);
void tx_credit_on_recall(struct tx_credit *tx, struct credit recall);
void tx_credit_on_congestion(struct tx_credit *tx);

/* Something has happened that may raise the promise. */
void tx_credit_changed(struct tx_credit *tx);

/* Look again for whoever waits. */
void tx_credit_review(struct tx_credit *tx);

/* Act on its timer, and return when that is next due. */
uint64_t tx_credit_expire(struct tx_credit *tx);

/* Whether tx_credit_return() has anything to do. */
bool tx_credit_owes(const struct tx_credit *tx);

/* These two may lower a promise, and so run only inside a poll. */
void tx_credit_return(struct tx_credit *tx);
void tx_credit_sweep(struct loan *loan);

/* Memory is short, so repay the loan, which also needs a poll; or it is so no longer. */
void tx_credit_on_pressure(struct tx_credit *tx, bool pressed);

#endif

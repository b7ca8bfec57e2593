/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sender's credit. Three things limit it: the receiver's grant, the network, and our own
 * memory. The least of them is turned into a promise, which only a poll may take back; so the fast
 * path is one comparison, and what sluice_credits() reports is binding.
 */
#ifndef SLUICE_PROTO_STREAM_TX_CREDIT_H
#define SLUICE_PROTO_STREAM_TX_CREDIT_H

#include "proto/stream/credit_pool.h"
#include "proto/stream/tx_desc.h"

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
	bool fresh;		/* nothing has happened that could raise the promise */
	bool watched;		/* something waits: review the connection after each change */
	uint8_t shortage;	/* what holds the promise down */

	struct credit returned; /* total given back unspent */
	struct credit recalled; /* where the receiver wants that total */
	struct credit reserved; /* accepted, for open reservations */
	struct credit parked;	/* not accepted, but in our memory: see DESC_PARKED */
	struct credit cap;
	struct loan loan;
	uint64_t borrowed_ns;

	struct credit asked_at; /* the limit when we last asked for more */
	uint64_t asked_ns;
	uint64_t ask_again_ns;

	struct credit blocked_cost; /* of the latest thing that did not fit; none once it does */
	uint64_t blocked_ns;
	uint8_t blocked_by;

	bool congested; /* the window has shrunk under the promise */
	bool cap_changed;
	bool notify_armed;
	bool notify_queued;
	struct credit notify_cost;
	struct event notice;
};

void tx_credit_init(struct conn *conn, uint32_t first_number);

static inline struct credit tx_credit_left(const struct tx_credit *tx_credit)
{
	return credit_sub(tx_credit->promised, tx_credit->accepted);
}

static inline void tx_credit_revoke(struct tx_credit *tx_credit)
{
	tx_credit->promised = tx_credit->accepted;
	tx_credit->fresh = false;
}

/* What the receiver has granted and we have not spent. */
static inline struct credit tx_credit_granted(const struct tx_credit *tx_credit)
{
	return credit_excess(tx_credit->limit,
			     credit_add(tx_credit->accepted, tx_credit->returned));
}

/* Raise the promise as far as it goes. If it does not cover @cost, record the demand. */
bool tx_credit_request(struct conn *conn, struct credit cost);

/* Whether the head of the backlog, of @cost, may go now. If not, record the demand. */
bool tx_credit_admits(struct conn *conn, struct credit cost);

/* Take back @amount of what was accepted, which will not be sent after all. */
void tx_credit_refund(struct conn *conn, struct credit amount);

/* @amount of our memory is free again. */
void tx_credit_release(struct conn *conn, struct credit amount);

/* Whether so much is unacknowledged that a delayed ack could stall us. */
bool tx_credit_tight(const struct conn *conn);

void tx_credit_set_cap(struct conn *conn, struct credit cap);
void tx_credit_notify(struct conn *conn, struct credit cost);

/* The notice has reached the head of the queue: whether it still holds. */
bool tx_credit_event_due(struct conn *conn);

/* Add the current wait, if any, to the counters. */
void tx_credit_count_blocked(struct conn *conn);

void tx_credit_on_congestion(struct conn *conn);

/* Whether tx_credit_return() has anything to do. */
static inline bool tx_credit_owes(const struct tx_credit *tx_credit)
{
	return tx_credit->congested || tx_credit->cap_changed ||
	       !credit_equal(tx_credit->recalled, tx_credit->returned);
}

/* These two may lower a promise, and so run only inside a poll. */
void tx_credit_return(struct conn *conn);
void tx_credit_sweep(struct loan *loan);

void tx_credit_review(struct conn *conn);

void tx_credit_end(struct conn *conn);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sender's credit. Three things limit it: the receiver's grant, the network, and our own
 * memory. The least of them is turned into a promise, which only a poll may take back; so the fast
 * path is one comparison, and what sluice_credits() reports is binding.
 */
#ifndef SLUICE_PROTO_ALLOWANCE_H
#define SLUICE_PROTO_ALLOWANCE_H

#include "proto/parcel.h"
#include "proto/pool.h"

enum shortage {
	SHORT_OF_RECEIVER,
	SHORT_OF_NETWORK,
	SHORT_OF_MEMORY,
	SHORT_OF_HANDSHAKE,
	SHORT_OF_MATCHES,
	SHORTAGE_KINDS,
};

struct allowance {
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
	struct credit parked;	/* not accepted, but in our memory: see PARCEL_PARKED */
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
	struct notice notice;
};

void allowance_init(struct conn *conn, uint32_t first_number);

static inline struct credit allowance_left(const struct allowance *allowance)
{
	return credit_sub(allowance->promised, allowance->accepted);
}

static inline void allowance_revoke(struct allowance *allowance)
{
	allowance->promised = allowance->accepted;
	allowance->fresh = false;
}

/* What the receiver has granted and we have not spent. */
static inline struct credit allowance_granted(const struct allowance *allowance)
{
	return credit_excess(allowance->limit,
			     credit_add(allowance->accepted, allowance->returned));
}

/* Raise the promise as far as it goes. If it does not cover @cost, record the demand. */
bool allowance_request(struct conn *conn, struct credit cost);

/* Whether the head of the backlog, of @cost, may go now. If not, record the demand. */
bool allowance_admits(struct conn *conn, struct credit cost);

/* Take back @amount of what was accepted, which will not be sent after all. */
void allowance_refund(struct conn *conn, struct credit amount);

/* @amount of our memory is free again. */
void allowance_release(struct conn *conn, struct credit amount);

/* Whether so much is unacknowledged that a delayed ack could stall us. */
bool allowance_tight(const struct conn *conn);

void allowance_set_cap(struct conn *conn, struct credit cap);
void allowance_notify(struct conn *conn, struct credit cost);

/* The notice has reached the head of the queue: whether it still holds. */
bool allowance_notice_due(struct conn *conn);

/* Add the current wait, if any, to the counters. */
void allowance_count_blocked(struct conn *conn);

void allowance_on_congestion(struct conn *conn);

/* Whether allowance_return() has anything to do. */
static inline bool allowance_owes(const struct allowance *allowance)
{
	return allowance->congested || allowance->cap_changed ||
	       !credit_equal(allowance->recalled, allowance->returned);
}

/* These two may lower a promise, and so run only inside a poll. */
void allowance_return(struct conn *conn);
void allowance_sweep(struct loan *loan);

void allowance_review(struct conn *conn);

void allowance_end(struct conn *conn);

#endif

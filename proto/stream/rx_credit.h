/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The receiver's credit. The limit that we tell the sender runs a window ahead of what the
 * application has consumed. The window is the floor and a loan from the pool, so it is real memory.
 */
#ifndef SLUICE_PROTO_STREAM_RX_CREDIT_H
#define SLUICE_PROTO_STREAM_RX_CREDIT_H

#include "proto/capacity.h"
#include "proto/scheduler.h"
#include "proto/stream/credit_pool.h"

struct rx_credit {
	const struct capacity *network;
	struct credit_pool *pool;
	struct credit own_cap; /* the lower of these two holds */
	struct credit sender_cap;
	struct credit returned;
	struct credit recall;  /* where we want that total */
	struct credit opening; /* the window that the handshake offers */
	struct credit held;    /* the least window, whatever the caps and shares say */

	/* Each message uses the rest. */
	struct loan loan;
	struct task *task;
	uint64_t active_ns;
	struct credit target; /* the size that the window should have */
	bool open;	      /* the sender has its first limit, and has not ended */
	bool sender_waiting;  /* it has asked, so the next rise must not get lost */
	bool shrinking;	      /* it was idle when others wanted credit: back to the floor */
	/* Running totals. Credit that the sender returns counts as used and freed. */
	struct credit limit;
	struct credit used;
	struct credit freed;
	struct credit told; /* the limit in our latest packet */
};

/* The owner has set the three pointers, and zeroed the rest. */
void rx_credit_init(struct rx_credit *rx, struct credit cap);
void rx_credit_open(struct rx_credit *rx, uint32_t first_number);
void rx_credit_end(struct rx_credit *rx);

/* Charge what has arrived. False if the sender has overspent. */
bool rx_credit_charge(struct rx_credit *rx, struct credit cost);

/* The application is done with @amount. */
void rx_credit_free(struct rx_credit *rx, struct credit amount);

/*
 * While it @holds, the window shrinks no further than what is unconsumed now. So there is room
 * again for the latest message's like once that is consumed, even if nothing before it is.
 */
void rx_credit_hold(struct rx_credit *rx, bool holds);

/* A packet with the limit is about to leave. */
void rx_credit_on_told(struct rx_credit *rx);

/* The largest window that it could get, whatever the other peers do. */
struct credit rx_credit_ceiling(const struct rx_credit *rx);

void rx_credit_on_request(struct rx_credit *rx);

/* The sender waits to have @demand unspent, all at once. */
void rx_credit_on_demand(struct rx_credit *rx, struct credit demand);

/* False if the sender returns what it does not have. */
bool rx_credit_on_return(struct rx_credit *rx, struct credit returned, struct credit cap);

/* If @untold, the handshake has offered nothing yet, and @cap holds from the first message. */
void rx_credit_set_cap(struct rx_credit *rx, struct credit cap, bool untold);

void rx_credit_sweep(struct loan *loan);

/* Raise the limit no further. This is safe in the middle of any other call. */
void rx_credit_on_starved(struct rx_credit *rx);

/* Memory is short, so recall the loan; or it is so no longer. */
void rx_credit_on_pressure(struct rx_credit *rx, bool pressed);

#endif

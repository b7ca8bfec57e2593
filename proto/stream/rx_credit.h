/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The receiver's credit. The limit that we tell the sender runs a window ahead of what the
 * application has consumed. The window is the floor and a loan from the pool, so it is real memory.
 */
#ifndef SLUICE_PROTO_STREAM_RX_CREDIT_H
#define SLUICE_PROTO_STREAM_RX_CREDIT_H

#include "proto/stream/credit_pool.h"
#include "proto/stream/tx_desc.h"

struct rx_credit {
	/* Running totals. Credit that the sender returns counts as used and freed. */
	struct credit limit;
	struct credit used;
	struct credit freed;
	struct credit told; /* the limit in our latest frame */
	uint64_t active_ns;
	struct credit cap; /* the lower of the two below */
	struct loan loan;
	bool sender_waiting; /* it has asked, so the next rise must not get lost */
	bool shrinking;	     /* it was idle when others wanted credit: back to the floor */

	struct credit own_cap;
	struct credit sender_cap;
	struct credit returned;
	struct credit recall;	/* where we want that total */
	struct credit opening;	/* the window that the handshake offers */
	uint64_t return_number; /* the packet that brought the sender's cap */
};

void rx_credit_init(struct conn *conn);
void rx_credit_open(struct conn *conn, uint32_t first_number);

/* Charge what has arrived. False if the sender has overspent. */
static inline bool rx_credit_charge(struct rx_credit *window, struct credit cost, uint64_t now_ns)
{
	if (unlikely(!credit_covers(credit_sub(window->limit, window->used), cost)))
		return false;
	window->used = credit_add(window->used, cost);
	window->active_ns = now_ns;
	return true;
}

/* The application is done with @amount. */
void rx_credit_free(struct conn *conn, struct credit amount);

void rx_credit_on_request(struct conn *conn);

/* False if the sender returns what it does not have. */
bool rx_credit_on_return(struct conn *conn, const struct packet *frame);

void rx_credit_set_cap(struct conn *conn, struct credit cap);
void rx_credit_sweep(struct loan *loan);
void rx_credit_end(struct conn *conn);

#endif

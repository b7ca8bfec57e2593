/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that wait, in order, for credit that they did not have when they were sent. */
#ifndef SLUICE_PROTO_STREAM_BACKLOG_H
#define SLUICE_PROTO_STREAM_BACKLOG_H

#include "proto/stream/tx_desc.h"

struct backlog {
	struct tx_desc_queue waiting;
	uint32_t count;
	struct credit used;
};

static inline bool backlog_empty(const struct backlog *backlog)
{
	return backlog->count == 0;
}

void backlog_init(struct backlog *backlog);

/* False if the backlog is full. */
bool backlog_add(struct conn *conn, const struct message *message);

/*
 * Put a committed reservation last. It gives up its claim on the receiver, which those ahead of it
 * may need, and is charged to our own memory, so this cannot fail.
 */
void backlog_park(struct conn *conn, struct tx_desc *parcel, uint32_t len, uint64_t imm,
		  uint32_t flags);

/* False if no send with a completion has @context. */
bool backlog_cancel(struct conn *conn, void *context);

/* Move to the sendq all that credit now covers. */
void backlog_admit(struct conn *conn);

void backlog_uncharge(struct conn *conn, struct credit amount);
void backlog_end(struct conn *conn);

#endif

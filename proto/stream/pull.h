/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The peer's offers that receives have matched: granted a few at a time, straight into the buffers.
 */
#ifndef SLUICE_PROTO_STREAM_PULL_H
#define SLUICE_PROTO_STREAM_PULL_H

#include "proto/base/list.h"
#include "proto/stream/reasm.h"

/* Long messages and short ones each have a lane, so that neither kind waits for the other. */
#define PULL_LANES 2
#define LANE_PULLS 16

struct pull_lane {
	struct list waiting;
	uint32_t granted_count;
};

/* The matcher owns it, and gets it back as a NOTICE_RECEIVED. */
struct pull {
	struct event notice;
	struct list link;
	struct sink sink;
	uint64_t len_bytes;
	struct reasm *reasm; /* once it is granted */
	uint32_t seq;
	int status;
};

/* Fetch the offer numbered pull->seq. */
void pull_request(struct conn *conn, struct pull *pull);

enum verdict pulls_on_data(struct conn *conn, const struct chunk *chunk);

/* Write the numbers of those of which nothing has arrived. */
uint8_t *pulls_put_grants(struct conn *conn, uint8_t *at);

void pulls_end(struct conn *conn);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One connection of the soak test. Both ends work out each operation's bytes from the link's name
 * and the operation's number, so whatever is missing, doubled, misplaced or damaged shows at once.
 * A missing tail does not, so each end also writes its counts to a ledger, for soak.sh to compare.
 */
#ifndef SLUICE_TESTS_SOAK_LINK_H
#define SLUICE_TESTS_SOAK_LINK_H

#include <sluice.h>
#include <stdbool.h>

#define LINK_MAX_BYTES (256 << 10)
#define LINK_BUFFERS   4  /* for each of receives, gets and the peer's puts */
#define LINK_PENDING   64 /* operations that await their completions */

/* Each is numbered by itself. Plain messages and puts keep one order between them. */
enum lane {
	LANE_ORDERED,
	LANE_TAGGED,
	LANE_GET,
	LANE_COUNT
};

/* The connect data. */
struct terms {
	uint64_t name;
	uint64_t timeout_ns;
	uint64_t steady; /* no fault should end it */
};

/* The first message each way. */
struct keys {
	sluice_key_t read;
	sluice_key_t write;
};

/* The context of an operation. */
struct pending {
	struct link *link; /* null while it is free */
	enum lane lane;
	uint32_t number;
	uint64_t since_ns;
};

struct link {
	struct sluice_endpoint *ep; /* null while it is free */
	sluice_peer_t peer;
	struct terms terms;
	bool dialled;
	bool open;
	bool greeted;
	bool closing;
	bool ended;
	int status;
	uint64_t close_ns; /* when we mean to disconnect */
	struct keys ours;
	struct keys theirs;

	uint32_t sent[LANE_COUNT];
	uint32_t received[LANE_COUNT];
	uint32_t in_doubt[LANE_COUNT]; /* of those sent: a failure event has owned up to them */
	uint32_t receives_posted;
	uint32_t puts_sent;
	uint32_t puts_received;
	uint32_t puts_checked_there; /* the peer is done with their buffers */
	uint64_t bytes_checked;

	struct pending sends[LINK_PENDING];
	struct pending receives[LINK_BUFFERS];
	struct pending gets[LINK_BUFFERS];
	struct link_buffers *buffers;
};

struct link_buffers {
	uint8_t receives[LINK_BUFFERS][LINK_MAX_BYTES];
	uint8_t gets[LINK_BUFFERS][LINK_MAX_BYTES];
	uint8_t puts[LINK_BUFFERS][LINK_MAX_BYTES];
};

/* Once, before any link. */
void links_prepare(struct sluice_endpoint *ep, uint64_t seed);

uint64_t soak_random(void);
uint64_t soak_now_ns(void);

/* The connection is made: greet the peer and post receives. */
void link_start(struct link *link);

/* Try up to @count operations of random kinds. */
void link_send_burst(struct link *link, unsigned int count);

/* Any event but the first of a link. Ends the process if it is wrong. */
void link_on_event(const struct sluice_event *event);

/* Ends the process if an operation has had neither its completion nor a failure for too long. */
void link_check_progress(const struct link *link);

/* Spoil what @event says as $SOAK_SABOTAGE asks, if it is set, and then link_on_event(). */
void sabotage_on_event(const struct sluice_event *event);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The random test's model: what each application has been promised, from its calls and events
 * alone. It knows nothing of the wire or of the engine's insides.
 */
#ifndef SLUICE_TESTS_SIM_RANDOM_MODEL_H
#define SLUICE_TESTS_SIM_RANDOM_MODEL_H

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/world.h"

#define MAX_NODES    5
#define MAX_SIDES    256
#define MAX_MESSAGES 4096
#define MAX_KEPT     64 /* held messages, or reservations, at one node */
#define MAX_PIECES   32

/* Longer than any outage, and than any plausible run of losses. */
#define LONG_TIMEOUT_NS (10 * SIM_S)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PICK(m, ...)                                                                               \
	((const uint64_t[]){ __VA_ARGS__ }[below(m, COUNT_OF(((const uint64_t[]){ __VA_ARGS__ })))])

#define SIDE_CHECK(side, condition, format, ...)                                                   \
	SIM_CHECK((side)->node->model->sim, condition, "host %u, side %u to %u: " format,          \
		  (side)->node->host, (side)->id, (side)->other->host, ##__VA_ARGS__)
#define NODE_CHECK(node, condition, format, ...)                                                   \
	SIM_CHECK((node)->model->sim, condition, "host %u: " format, (node)->host, ##__VA_ARGS__)
/* Make @call, and fail unless it gives @expected. */
#define EXPECT(node, call, expected) node_expect(node, call, expected, #call)

/* A message that was accepted. Its address is its context. */
struct message {
	struct side *side;
	TAILQ_ENTRY(message) next; /* in the order accepted */
	uint64_t imm;
	size_t len;
	uint64_t accepted_ns;
	struct iovec *pieces; /* while they are borrowed; each is a heap block of its own */
	size_t piece_count;
	bool bare; /* sent with zero in place of `imm`, which the wire may treat apart */
	bool wants_completion;
	bool completed;
	bool failed;
	bool cancelled;
	bool too_long; /* for the peer, whose limit was unknown when it was queued */
	bool never_left;
	bool acked; /* its sender has been told, one way or another, that it arrived */
	bool delivered;
};

/* One end of a connection: a peer handle, from the first sight of it on. */
struct side {
	unsigned int id; /* from 1; also the reason in its disconnects */
	struct node *node;
	struct node *other;
	sluice_peer_t handle;
	void *user;
	uint64_t started_ns;
	uint64_t ended_poll;
	int connect_len; /* of its connect data, or -1 if it made no connect */

	bool greeted;	   /* had its first event */
	bool user_certain; /* no unseen incoming peer can have taken the connect's place */
	bool going;	   /* a call has shown that its last event must come */
	bool disconnected; /* by our own call */
	bool ended;
	bool has_too_long;

	TAILQ_HEAD(message_list, message) sent;
	struct message *last_delivered; /* of `sent` */
	unsigned int unconsumed;	/* of `sent`: not yet delivered, or held */
	unsigned int completions_due;
	struct side *source; /* whose messages come out here */
	struct side *sink;   /* where ours do */

	struct sluice_cost promise; /* what is left of a binding answer */
	uint64_t promise_poll;
	bool notify_due;
	struct sluice_cost notify;
	struct sluice_cost send_cap; /* now; zero for none */
	struct sluice_cost receive_cap;
};

struct reservation {
	struct side *side;
	sluice_reservation_t handle;
	void *data;
	size_t len;
};

/* One host's application. */
struct node {
	struct model *model;
	unsigned int host;
	struct sluice_endpoint *ep;
	struct sluice_options options;
	struct sluice_limits limits;
	uint64_t polls;
	uint64_t closed_ns;   /* when it last finished closing */
	uint32_t highest_cap; /* of the sends that any peer was ever allowed here */
	bool wake_due;

	struct side *sides[MAX_SIDES]; /* that have not ended */
	unsigned int side_count;
	struct side *last_ended;
	struct sluice_event fresh[SIM_MAX_BATCH]; /* the latest poll's messages, if not held */
	unsigned int fresh_count;
	struct sluice_event held[MAX_KEPT];
	unsigned int held_count;
	struct reservation reservations[MAX_KEPT];
	unsigned int reservation_count;
	sluice_message_t stale_message;
	sluice_reservation_t stale_reservation;

	/* What may excuse the end of a connection to each host. */
	bool hung_up_on[MAX_NODES];
	bool cut_off_from[MAX_NODES];
	bool has_ignored; /* its events, and so left connects unanswered */
};

/* Shows that a run of seeds reached the cases that it is meant to check. */
enum sight {
	SAW_MESSAGE,
	SAW_BULK_MESSAGE,
	SAW_PROMISE_KEPT,
	SAW_REFUSAL,
	SAW_CANCEL,
	SAW_NOTIFY,
	SAW_HOLD,
	SAW_COMMIT,
	SAW_UNACKED,
	SAW_RESET,
	SAW_TIMEOUT,
	SAW_SURVIVOR,
	SAW_RETRANSMIT,
	SAW_PROBE,
	SAW_DUPLICATE,
	SAW_BAD_CHECKSUM,
	SAW_STRAY_FRAME,
	SAW_STALL,
	SIGHTS,
};

#define MAX_MOVES 32

struct model {
	struct sim *sim;
	uint64_t *sights;
	struct node nodes[MAX_NODES];
	unsigned int node_count;
	struct side sides[MAX_SIDES];
	unsigned int side_count;
	struct message messages[MAX_MESSAGES];
	unsigned int message_count;
	size_t bytes_sent;

	/* What the seed chose. */
	unsigned int weights[MAX_MOVES];
	unsigned int weight_sum;
	double reply_chance; /* that a handler makes calls of its own */
	double echo_chance;  /* that a frame turns up again much later */
	uint64_t delay_ns;
	size_t usual_len;
	bool faulty;
	bool short_timeouts;

	uint64_t healed_ns; /* zero until then */
};

static inline uint64_t below(struct model *m, uint64_t bound)
{
	return sim_random(m->sim, bound);
}

static inline bool one_in(struct model *m, uint64_t n)
{
	return below(m, n) == 0;
}

static inline bool cost_fits(struct sluice_cost cost, struct sluice_cost room)
{
	return cost.sends <= room.sends && cost.bytes <= room.bytes;
}

/* model.c */
void node_expect(const struct node *node, int result, int expected, const char *call);
void node_opened(struct node *node);
void node_restart(struct node *node, bool kill, uint64_t linger_ns);
void node_check_memory(struct node *node);
void node_count_recovery(struct node *node);
struct side *side_new(struct node *node, struct node *other, sluice_peer_t handle);
struct side *side_find(struct node *node, sluice_peer_t handle);
/* Null if the node has none. */
struct side *side_pick(struct node *node);
/* Whether a call on @side found it gone or going. Fails if it should have, and did not. */
bool side_is_going(struct side *side, int result);
void side_promise(struct side *side, struct sluice_cost credit);
uint64_t message_next_imm(const struct model *m);
/* What to send the next message with: its imm, or zero once the receiver can tell it by order. */
uint64_t message_pick_imm(struct side *side);
struct message *message_accept(struct side *side, size_t len, uint64_t sent_imm);
struct message *message_of(struct node *node, uint64_t imm);
bool message_is_withdrawn(const struct message *message);
void pieces_free(struct iovec *pieces, size_t count);

/* events.c */
void events_check(struct node *node, const struct sluice_event *events, size_t count);

/* Each move is a call or a few, with the checks on their results. */
typedef void move_fn(struct node *node);

/* sending.c */
move_fn move_send, move_burst, move_spend, move_query, move_cancel, move_notify, move_flush;
move_fn move_commit, move_abandon;
/* Inject or send @len bytes. False if that was refused. */
bool side_send(struct side *side, size_t len, uint32_t flags);
void side_notify(struct side *side, struct sluice_cost cost);

/* peers.c */
move_fn move_connect, move_drain, move_abort, move_tune, move_caps, move_inspect, move_wake;
move_fn move_hold, move_release;
void node_connect(struct node *node, struct node *other);
void side_disconnect(struct side *side, uint32_t flags);
uint64_t timeout_pick(struct model *m);

/* misuse.c */
move_fn move_bad_peer, move_bad_handle, move_bad_argument;

/* settle.c: heal the world, expect it to drain, close it, and audit every message. */
void model_settle(struct model *m);

/* run.c: play one seed, and add to @sights. */
void model_run(uint64_t seed, uint64_t sights[SIGHTS]);

#endif

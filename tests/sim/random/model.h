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

#include "tests/sim/tcp.h"
#include "tests/sim/world.h"

#define MAX_NODES    5
#define MAX_SIDES    256
#define MAX_MESSAGES 4096
#define MAX_RECEIVES 4096
#define MAX_REGIONS  32
#define MAX_KEPT     64 /* held messages, reservations or claims, at one node */
#define MAX_PIECES   32
#define MAX_FEEDS    16
#define MAX_ITEMS    256 /* of one feed */
#define FEED_KEYS    8
#define MAX_LANES    3 /* in one run */

/* What a request or a reply has beside its data. */
#define CALL_EXTRA_BYTES 16

#define AMPLE_UNMATCHED	      (2 * MAX_MESSAGES)
#define AMPLE_UNMATCHED_BYTES (8 << 20)

/* The seeds that this divides are sealed. With $SLUICE_SIM_SEALED, all are. */
#define SEALED_SHARE 3

/* Longer than any outage, and than any plausible run of losses. */
#define LONG_TIMEOUT_NS (10 * SIM_S)

/* Ticks order what the model sees within one instant. This one is later than all. */
#define NEVER UINT64_MAX

/* In a tag: names a message that has no imm. */
#define TAG_NAME_SHIFT 16
#define TAG_NAME_MASK  (UINT64_C(0xffff) << TAG_NAME_SHIFT)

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

/* Memory for the engine to read or write. Each piece is a heap block, so ASan sees an overrun. */
struct buffer {
	SLIST_ENTRY(buffer) next;
	size_t len;
	size_t count;
	struct iovec pieces[];
};

/* A send, a call, a reply or an access that was accepted. Its address is its context. */
struct message {
	struct side *side;
	TAILQ_ENTRY(message) next; /* in the order accepted */
	enum sluice_op op;
	uint64_t imm;
	size_t len;
	uint64_t accepted_ns;
	uint64_t accepted_tick;
	uint64_t arrived_tick; /* when it was first known to have had its turn there; or NEVER */
	struct buffer *buffer; /* while it is borrowed */
	bool bare; /* sent with zero in place of `imm`, which the wire may treat apart */
	bool wants_completion;
	bool completed;
	bool failed;
	bool cancelled;
	bool too_long; /* for the peer, whose limit was unknown when it was queued */
	bool never_left;
	bool acked;	/* its sender has been told, one way or another, that it arrived */
	bool delivered; /* of a put or a get: its target had the event */
	bool posted;
	bool optional; /* its receiver may pass over it: a reply, or a call that timed out */

	uint64_t deadline_ns;	 /* of a call; or NEVER */
	uint64_t earliest_ns;	 /* the same, from the first call that it waited with */
	sluice_call_t call;	 /* as its receiver knows it */
	int status;		 /* of its outcome */
	bool answered;		 /* on its own connection */
	struct message *request; /* of a reply */

	uint64_t tag;
	bool may_wait;		    /* at the sender, until it is matched */
	bool is_eager;		    /* sent with that flag, */
	bool is_buffered;	    /* and with that */
	unsigned int segment_count; /* if it leaves in segments; zero if it cannot */
	bool is_segmented;	    /* it is sure to */
	bool taken;		    /* by a receive or a claim */

	struct region *region; /* null if the access must be refused */
	sluice_key_t key;
	uint64_t offset;
	struct message *older_put; /* to the same region */
	uint8_t *image;		   /* what a put writes */
	bool notifies;
	bool refused;

	struct sluice_atomic atomic;
	bool fetches; /* sent with that flag */
	uint64_t fetched;
};

/* A receive or a probe: one turn at matching. A receive's address is its context. */
struct receive {
	struct node *node;
	struct side *side; /* null for any */
	uint64_t tag;
	uint64_t ignore;
	uint64_t posted_tick;
	uint64_t gave_up_tick;	  /* when it stopped waiting with no message; or zero */
	uint64_t kept_tick;	  /* when a cancel first came too late; or NEVER */
	struct message *message;  /* that it took or saw */
	struct message *foreseen; /* by a probe */
	struct buffer *buffer;	  /* until it is reported */
	sluice_message_t claim;
	bool cancelled;
};

/* Its address is its context. */
struct region {
	struct node *node;
	sluice_key_t key;
	uint32_t rights;
	size_t len;
	struct buffer *memory;	    /* null once the key is dead */
	uint8_t *first;		    /* what it held when it was registered */
	uint8_t *last;		    /* and when the key died */
	uint64_t died_tick;	    /* or NEVER */
	struct message *newest_put; /* all are one side's, and so have an order */
};

/* One life of a node's feed, from its open to its close. */
struct feed {
	uint64_t first_sequence;
	struct sluice_cost history;
	uint32_t max_keys;
	struct item {
		size_t len;
		uint64_t key;
	} items[MAX_ITEMS];
	unsigned int count;
	unsigned int evicted; /* the most that can have left the history */
	size_t bytes;	      /* of the rest */
	bool is_open;
	bool has_awaited;
	bool room_due;
};

struct subscription {
	struct feed *feed; /* once its publisher has had the event */
	uint64_t next;
	uint64_t safe_from; /* it is waited for, and may miss nothing from here on; or NEVER */
	bool is_active;
	bool wants_latest;
	bool has_left;
};

/* Connect data: sim_fill() of its name, which is zero if there was no connect. */
struct greeting {
	uint32_t name;
	uint32_t len;
};

/* One end of a connection: a peer handle, from the first sight of it or from its latest loss on. */
struct side {
	unsigned int id; /* from 1; also the reason in its disconnects */
	struct node *node;
	struct node *other;
	sluice_peer_t handle;
	void *user;
	uint64_t started_ns;
	uint64_t opened_tick; /* of its endpoint */
	uint64_t ended_poll;
	uint64_t sound_tick; /* when a call last showed that it was not going */
	struct greeting greeting;
	uint16_t lane;
	bool is_high; /* we asked for that */

	struct subscription subscription;
	bool has_subscribed;
	bool has_joined; /* its peer has, to our feed */
	unsigned int posts;

	bool redials;
	bool is_lost; /* a loss began it, and it has yet to be greeted */
	int lost_status;
	struct greeting next_greeting;

	bool greeted;	   /* had its first event */
	bool user_certain; /* no unseen incoming peer can have taken the connect's place */
	bool going;	   /* a call has shown that its last event must come */
	bool disconnected; /* by our own call */
	bool ended;
	bool backlog_is_vague; /* something may have left it unseen */
	bool has_long_copy;    /* over the peer's limit, which must end it */
	bool must_lack_memory; /* for its next connection */
	uint64_t parked_bytes; /* the most that copies and waiting messages can take */

	TAILQ_HEAD(message_list, message) sent;
	struct message *last_delivered; /* of `sent` */
	struct message *last_completed; /* of those that keep their order */
	unsigned int unconsumed;	/* plain messages not yet delivered, or held */
	struct message *last_answered;
	unsigned int calls_due;
	unsigned int completions_due;
	unsigned int waiting_due; /* of those, the ones that may wait for a receive */
	unsigned int matched_due; /* receives here that are known to have a message */
	uint64_t unacked;	  /* the most that may be lost, once it has ended */
	uint64_t transferred;	  /* messages of throughput.c, which are not in `sent` */
	struct side *source;	  /* whose messages come out here */
	struct side *sink;	  /* where ours do */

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
	/* The latest row of like calls with SLUICE_MORE, between two polls. */
	struct call_row {
		const struct side *side;
		uint64_t timeout_ns;
		uint64_t polls;
		uint64_t deadline_ns;
	} row;
	uint64_t opened_tick;
	uint64_t closed_ns;   /* when it last finished closing */
	uint64_t failed_ns;   /* when a peer of its last ended, other than in good order */
	uint32_t highest_cap; /* of the sends that any peer was ever allowed here */
	bool wake_due;
	bool has_twin;
	bool behind_nat;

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
	struct receive *claims[MAX_KEPT];
	unsigned int claim_count;
	sluice_message_t stale_claim;
	unsigned int receives_due;
	unsigned int region_count;	    /* with live keys */
	struct message *requests[MAX_KEPT]; /* that it may yet answer */
	struct feed *feed;		    /* its endpoint's latest, or null */
	uint64_t words[1 + MAX_SIDES];	    /* for atomics */
	unsigned int request_count;
	unsigned int calls_due;

	/* What may excuse the end of a connection to each host. */
	uint8_t hung_up_on[MAX_NODES]; /* a bit for each lane */
	bool cut_off_from[MAX_NODES];
	bool has_ignored;   /* its events, and so left connects unanswered */
	bool has_revoked;   /* all its keys */
	bool has_rebound;   /* its NAT has */
	bool lacks_buffers; /* to answer each probe of a trial, and then a query */

	unsigned int key_steps; /* that it has taken, in all rotations */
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
	SAW_CPU_STALL,
	SAW_TAGGED,
	SAW_LARGE_TAGGED,
	SAW_SMALL_WAITED,
	SAW_OVERFLOW,
	SAW_UNMATCHED_LIMIT,
	SAW_TRUNCATION,
	SAW_RECEIVES_FULL,
	SAW_RECEIVE_CANCELLED,
	SAW_RECEIVE_ORPHANED,
	SAW_RECEIVE_ABORTED,
	SAW_OUTLASTED_PEER,
	SAW_PEEK,
	SAW_CLAIM,
	SAW_ORDER_KEPT,
	SAW_PUT,
	SAW_LARGE_PUT,
	SAW_GET,
	SAW_LARGE_GET,
	SAW_REMOTE_PUT,
	SAW_REMOTE_GET,
	SAW_PUT_BEFORE_LATER,
	SAW_ACCESS_REFUSED,
	SAW_REGIONS_FULL,
	SAW_ATOMIC,
	SAW_REMOTE_ATOMIC,
	SAW_SHARED_COUNT,
	SAW_SEGMENTS_COPIED,
	SAW_SEGMENTS_UNMATCHED,
	SAW_SEGMENTS_RECEIVED,
	SAW_COMPETITOR,
	SAW_GATHER,
	SAW_ONE_COPY,
	SAW_FULL_QUEUE,
	SAW_POLICER,
	SAW_RATE_COME_BACK,
	SAW_REROUTE,
	SAW_OTHER_DEVICE,
	SAW_REBINDING,
	SAW_TWO_LANES,
	SAW_LANE_OUTLIVE_ANOTHER,
	SAW_HIGH_PRIORITY,
	SAW_COPY,
	SAW_LARGE_COPY,
	SAW_LARGE_COPY_PROMISED,
	SAW_CALL,
	SAW_LARGE_CALL,
	SAW_CALL_PROMISED,
	SAW_CALLS_FULL,
	SAW_CALL_TIMEOUT,
	SAW_CALL_AFTER_TIMEOUT,
	SAW_CALL_TAKEN_BACK,
	SAW_CALL_ABORTED,
	SAW_REPLY,
	SAW_LARGE_REPLY,
	SAW_REPLY_PROMISED,
	SAW_REPLY_OUT_OF_ORDER,
	SAW_LATE_REPLY,
	SAW_REPEATED_REPLY,
	SAW_LOSS,
	SAW_UNACKED_AT_LOSS,
	SAW_HELD_PAST_LOSS,
	SAW_REFUSAL_WHILE_LOST,
	SAW_END_WHILE_LOST,
	SAW_RETURN,
	SAW_POST,
	SAW_ITEM,
	SAW_ITEM_SUPERSEDED,
	SAW_GAP,
	SAW_FEED_END,
	SAW_FEED_ROOM,
	SAW_CROSSED_RETURN, /* from here on, too rare to be in every batch of seeds */
	SAW_REPLY_ACROSS_LOSS,
	SAW_ACCESS_CUT,
	SAW_FORGERY, /* from here on, only in a sealed seed */
	SAW_REKEY,
	SAW_ROTATION,
	SAW_REVOCATION,
	SAW_SILENCE,
	SAW_FIRST_TRICK, /* each trick, on each kind of frame */
	SIGHTS = SAW_FIRST_TRICK + SIM_TRICKS * SIM_KINDS,
};

#define MAX_MOVES 64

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
	struct receive receives[MAX_RECEIVES];
	unsigned int receive_count;
	struct region regions[MAX_REGIONS];
	unsigned int region_count;
	struct feed feeds[MAX_FEEDS];
	unsigned int feed_count;
	SLIST_HEAD(, buffer) retired;
	struct sim_tcp *competitors[2];
	uint64_t ticks;

	/* What the seed chose. */
	unsigned int weights[MAX_MOVES];
	unsigned int weight_sum;
	double reply_chance; /* that a handler makes calls of its own */
	double echo_chance;  /* that a frame turns up again much later */
	uint64_t delay_ns;
	size_t usual_len;
	double tagged_chance; /* that an operation is a tagged send */
	double access_chance; /* that any other is a put or a get */
	double large_chance;  /* that one of either kind is over the eager limit */
	double atomic_chance; /* that an access is an atomic */
	double eager_chance;  /* that a tagged send has SLUICE_EAGER */
	double call_chance;   /* that a plain operation is a call */
	double copy_chance;   /* that any other has SLUICE_COPY */
	double redial_chance; /* that a connect has SLUICE_RECONNECT */
	bool has_feeds;
	uint16_t lanes[MAX_LANES];
	unsigned int lane_count;
	unsigned int tag_kinds;
	bool faulty;
	bool shared;	 /* faulty, and with a bottleneck, jitter and busy CPUs too */
	bool has_routes; /* more than one between two hosts */
	unsigned int spine_count;
	bool short_timeouts;
	bool sealed;
	bool attacked; /* sealed and faulty, with an attacker too */

	uint64_t healed_ns; /* zero until then */
	bool sweeping;	    /* every node receives whatever comes */
	bool silenced;	    /* only the attacker's frames arrive */
};

static inline uint64_t below(struct model *m, uint64_t bound)
{
	return sim_random(m->sim, bound);
}

static inline bool one_in(struct model *m, uint64_t n)
{
	return below(m, n) == 0;
}

static inline uint64_t tick(struct model *m)
{
	return ++m->ticks;
}

static inline bool is_access(enum sluice_op op)
{
	return op == SLUICE_OP_PUT || op == SLUICE_OP_GET || op == SLUICE_OP_ATOMIC;
}

static inline bool is_plain(enum sluice_op op)
{
	return op != SLUICE_OP_TAGGED && !is_access(op);
}

/* What an operation on @len bytes counts as, against the limits. */
static inline size_t op_bytes(enum sluice_op op, size_t len)
{
	return len + (op == SLUICE_OP_CALL || op == SLUICE_OP_REPLY ? CALL_EXTRA_BYTES : 0);
}

static inline size_t message_bytes(const struct message *message)
{
	return op_bytes(message->op, message->len);
}

static inline bool message_is_large(const struct message *message)
{
	return message_bytes(message) > message->side->node->limits.max_eager_bytes;
}

static inline bool message_may_need_receive(const struct message *message)
{
	return message->may_wait && !message->is_segmented;
}

/* Whether its success may mean only that it has been copied. */
static inline bool message_may_complete_early(const struct message *message)
{
	return message->is_buffered && message->segment_count > 0;
}

static inline bool is_copied(enum sluice_op op)
{
	return op == SLUICE_OP_COPY || op == SLUICE_OP_REPLY;
}

static inline bool has_hung_up(const struct node *node, const struct node *other, uint16_t lane)
{
	return node->hung_up_on[other->host] >> lane & 1;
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
/* Excuse the end of its lane, and of no other. */
void side_hang_up(struct side *side);
void side_promise(struct side *side, struct sluice_cost credit);
/* @side got something of @from's, so they are the two ends of one connection. */
void side_pair(struct side *side, struct side *from);
/* The next message, which counts for nothing until it is accepted. */
struct message *message_draft(struct side *side, enum sluice_op op, size_t len);
/* Have a tagged draft leave with SLUICE_EAGER, and perhaps SLUICE_BUFFERED. */
void message_make_eager(struct message *message);
void message_accept(struct message *message);
/* What it is sent with: its imm, or zero. */
uint64_t message_sent_imm(const struct message *message);
struct message *message_of(struct node *node, uint64_t imm);
bool message_is_withdrawn(const struct message *message);
/* @message has had its turn at the receiver, so all before it have taken effect. */
void message_arrived(struct message *message);
/* The engine has finished with the buffer of @message, if it has one. */
void message_return_buffer(struct message *message);

/* buffers.c */
/* @len bytes in @count pieces, some empty or tiny. Blank if @contents is null. */
struct buffer *buffer_new(struct model *m, const uint8_t *contents, size_t len, size_t count);
size_t buffer_pick_count(struct model *m, size_t len);
/* Its bytes in one block, for the caller to free. */
uint8_t *buffer_gather(const struct buffer *buffer);
bool buffer_is_blank_from(const struct buffer *buffer, size_t offset);
/* For one that the engine only read. */
void buffer_free(struct buffer *buffer);
/* For one that it could write: kept until buffers_audit(), which fails if it was touched. */
void buffer_retire(struct model *m, struct buffer *buffer);
void buffers_audit(struct model *m);
/* A block of sim_fill(), for the caller to free. */
uint8_t *pattern_new(size_t len, uint64_t imm);

/* events.c */
void events_check(struct node *node, const struct sluice_event *events, size_t count);
/* Check that @message is the next for @side and is what @event holds, under that @handle. */
void message_deliver(struct side *side, struct message *message, const struct sluice_event *event,
		     sluice_message_t handle);
bool node_may_fill(const struct node *node);

/* completions.c */
void completion_check(struct side *side, const struct sluice_event *event);
/* Whether `unacked` is sure to count it, if it is lost. */
bool message_is_counted(const struct message *message);
/* What @side's last @event says of its messages. */
void completions_end(struct side *side, const struct sluice_event *event);

/* matching.c */
/* Check what a probe or an event says that @receive found, and book it. */
void receive_found(struct receive *receive, const struct sluice_match *match, bool takes);
void receive_check_event(struct node *node, const struct sluice_event *event);
/* Fail if any message or receive was passed over. */
void matching_audit(struct model *m);

/* Each move is a call or a few, with the checks on their results. */
typedef void move_fn(struct node *node);

/* sending.c */
move_fn move_send, move_burst, move_spend, move_cancel, move_flush, move_commit, move_abandon;
move_fn move_cut_access, move_post;
/* Try @op, with more flags at random. False if that was refused. */
bool side_try(struct side *side, enum sluice_op op, size_t len, uint32_t flags);
uint32_t flags_pick(struct model *m);
/* Make the call that a draft stands for. False if that was refused. */
bool message_offer(struct message *message, uint32_t flags);
bool model_may_send(const struct model *m);
size_t side_pick_len(struct side *side);
/* Inject or send @len bytes. False if that was refused. */
bool side_send(struct side *side, size_t len, uint32_t flags);

/* calls.c */
move_fn move_reply, move_converse;
/* Choose a timeout, and return what sluice_call() does. */
int call_start(struct message *call, const struct iovec *iov, size_t count, uint32_t flags);
/* @request has been delivered as @id. */
void request_keep(struct message *request, sluice_call_t id);
void call_check_outcome(struct side *side, const struct sluice_event *event);
/* Something that was sent after @reply has been delivered, and it has not. */
void reply_check_dropped(const struct message *reply);
/* Whether it has a call whose outcome must come while the peer lives. */
bool side_awaits_outcome(const struct side *side);
/* Its endpoint is about to close, and calls may time out unseen while it lingers. */
void node_forget_calls(struct node *node);

/* feeds.c */
move_fn move_publish, move_subscribe;
void node_close_feed(struct node *node);
void feed_check_event(struct side *side, const struct sluice_event *event);
void feed_check_room(struct node *node, const struct sluice_event *event);
bool side_awaits_feed(const struct side *side);
/* Whether it may have sent messages of feeds, which are not in `sent`. */
bool side_has_feed_traffic(const struct side *side);

/* redial.c */
move_fn move_cut, move_rest;
/* What a call gives while @side is gone or going. */
int side_refusal(const struct side *side);
/* @old has ended with a @loss, and its handle goes on. */
void side_follow(struct side *old, const struct sluice_event *loss);
void side_check_lost_again(struct side *side, const struct sluice_event *loss);
void side_check_return(struct side *side, const struct sluice_event *event);

/* credit.c */
move_fn move_query, move_notify;

/* What a refusal must leave alone. */
struct snapshot {
	struct endpoint_usage usage;
	struct sluice_peer_stats stats;
	uint64_t frames;
};

struct snapshot snapshot_take(struct side *side);
/* Judge the @result of an operation, and say whether it was accepted. */
bool side_judge(struct side *side, const struct snapshot *before, enum sluice_op op, size_t len,
		int result);
/* False if the peer is going. */
bool side_query(struct side *side, struct sluice_credits *credits);
/* Cut *@len down to what the promise covers. False if it covers nothing. */
bool side_longest_promised(struct side *side, enum sluice_op op, size_t *len);
/* Whether no cap or pool can rule @cost out. */
bool cost_is_assured(const struct side *side, struct sluice_cost cost);
void side_notify(struct side *side, struct sluice_cost cost);

/* receiving.c */
move_fn move_receive, move_probe, move_receive_claimed, move_cancel_receive;
uint64_t tag_pick(struct model *m);
/* Receive what is claimed, and keep a receive posted that takes anything. */
void node_sweep(struct node *node);
void node_cancel_receives(struct node *node);
/* Its endpoint has closed. */
void node_forget_receives(struct node *node);

/* regions.c */
move_fn move_register, move_deregister;
/* A region of @node's for a peer to aim at: mostly a live one. Null if it never had any. */
struct region *region_pick(struct node *node);
/* Fail unless @data is what the range of @access could hold once that had had its turn. */
void region_check_range(const struct message *access, const uint8_t *data);
/* End every key of @node's, whose endpoint may have closed. */
void node_end_regions(struct node *node);
void regions_free(struct model *m);

/* accesses.c */
/* Choose where a draft put or get goes. This may shorten it. */
void access_aim(struct message *access);
void access_check_landed(const struct message *put);
void access_check_done(struct message *access, int status);
void access_check_event(struct side *side, const struct sluice_event *event);

/* atomics.c */
void node_register_words(struct node *node);
/* Make a draft access an atomic. */
void atomic_aim(struct message *message);
void atomic_check_moved(const struct message *message);
void atomic_check_done(struct message *message, const struct sluice_event *event);
/* Fail unless its word shows all its atomics that have had their turn, and perhaps the next. */
void side_check_word(const struct side *side);
void atomics_audit(const struct model *m);

/* peers.c */
move_fn move_connect, move_drain, move_abort, move_tune, move_caps, move_inspect, move_wake;
move_fn move_hold, move_release;
void node_connect(struct node *node, struct node *other);
void side_disconnect(struct side *side, uint32_t flags);
uint64_t timeout_pick(struct model *m);

/* misuse.c */
move_fn move_bad_peer, move_bad_handle, move_bad_argument;

/* run.c */
/* Silence fails no peer unless the run has short timeouts. */
void excuse_all_silence(struct node *node);

/* routes.c */
void routes_plan(struct model *m);
void routes_equip(struct node *node, struct sim_port *port);
move_fn move_break_spine, move_break_device, move_rebind;
/* Whether its other end is gone or never opened, and a NAT or a full device may stop the reset. */
bool side_is_stranded(const struct side *side);
void routes_count(struct node *node, const struct sluice_stats *stats);

/* sharing.c */
move_fn move_compete, move_police, move_reroute;
void bottleneck_plan(struct model *m);
/* These add to what has been picked already. */
void link_disturb(struct model *m, struct sim_link *link);
void host_disturb(struct model *m, struct sim_host_config *config);

/* sealing.c */
move_fn move_rekey, move_rotate, move_revoke;
/* Give the world its key, and perhaps an attacker. */
void sealing_plan(struct model *m);
void sealing_heal(struct model *m);
/* Rekey, rotate and bring the attacker back, when no connection has an excuse to end. */
void sealing_try_survivors(struct model *m);
/* Cut every link, and fail unless each connection times out, whatever the attacker sends. */
void sealing_check_silence(struct model *m);
void sealing_count(struct model *m);

/* throughput.c: in a healed and quiet world, fail if a surviving connection stays slow. */
void throughput_check(struct model *m);

/* settle.c: heal the world, expect it to drain, close it, and audit every message. */
void model_settle(struct model *m);

/* run.c: play one seed, and add to @sights. */
void model_run(uint64_t seed, uint64_t sights[SIGHTS]);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One side of one connection in a measurement.
 *
 * Time is cut into slices, each of Sluice's traffic or of raw frames. The client frames a slice
 * with control messages, which travel over Sluice and are told from data by their immediate value:
 *
 *     BEGIN ->   <- READY   ...traffic...   FINISH ->   <- REPORT
 *
 * A session sends, checks and counts messages. When to send them is a test's choice. The first
 * failure sticks in `error`, and every loop ends on it.
 */
#ifndef SLUICE_APPS_PERF_SESSION_H
#define SLUICE_APPS_PERF_SESSION_H

#include <assert.h>

#include "apps/perf/extras.h"
#include "apps/perf/histogram.h"
#include "apps/perf/pattern.h"
#include "apps/perf/ticks.h"

/* A lone client has the listener's endpoint to itself; flows share it, and have no raw slices. */
#define SESSION_SERVICE "sluice perf 2"
#define FLOW_SERVICE	"sluice perf flow 2"

#define PLAN_MAX_BYTES	    (UINT32_C(16) << 20)
#define PLAN_MAX_BULK_BYTES (UINT32_C(1) << 30)
#define PLAN_MAX_WINDOW	    65536

/* Messages until a mix of sizes comes round: too many for a branch predictor to learn. */
#define MIX_PERIOD 32768

#define SESSION_EVENTS 128
/* Empty polls between looks at the clock. */
#define SESSION_IDLE_STRIDE 64

/*
 * The two sides may be of different releases, so the services are fixed, and the next four types
 * only grow at their ends. A control message has this length, unless it is a long report.
 */
#define CONTROL_BYTES 80

enum control_op {
	CONTROL_NONE, /* data */
	CONTROL_BEGIN,
	CONTROL_READY,
	CONTROL_FINISH,
	CONTROL_REPORT,
	CONTROL_ACK,  /* within a slice, for an operation that needs one */
	CONTROL_BULK, /* data of the transfer in `lanes` */
};

/* All that the listener needs to know of a slice. */
struct plan {
	char test[16];
	uint32_t size;	 /* in a mix, the largest */
	uint32_t window; /* zero for as much as credit allows */
	uint32_t no_pack;
	uint32_t op;   /* an enum operation_kind */
	uint32_t rate; /* messages that fall due each second */
	uint32_t peers;
	uint32_t bulk_bytes; /* of each message in a transfer beside the test's own */
	uint32_t slice;
	uint32_t raw_frame_bytes; /* zero in a slice of Sluice's traffic */
	uint32_t raw_payload_bytes;
	uint64_t key; /* of the sender's region, if the operation has one */
	/* The first release sends zeros from here on, and reads none of it. */
	uint32_t size_span;   /* in a mix, the largest size less the smallest */
	uint32_t long_report; /* the client takes a REPORT with all of struct counts */
};

/* What one side did in a slice. */
struct counts {
	uint64_t received;	/* messages that passed the check */
	uint64_t bulk_received; /* the same, of a transfer beside them */
	uint64_t cpu_ns;	/* of the lcore */
	union {
		uint64_t compute_ticks; /* the client's */
		uint64_t missed; /* the listener's: those of `received` that a feed's gaps took */
	};
	uint64_t frames;
	uint64_t frame_bytes;
	uint64_t data_frames;
	uint64_t bare_acks;
	uint64_t retransmits;
	uint64_t dropped;
	/* Only a long report has the rest, which is otherwise taken as zero. */
	uint64_t frames_received;
	uint64_t cut_bytes; /* the sum of session_cut() over `received` */
	uint32_t lcore;	    /* its index among those of its side */
	uint32_t cpu;
};

union control {
	struct plan plan;     /* BEGIN and READY */
	struct counts counts; /* REPORT; in FINISH, what is to have been received */
};

static_assert(sizeof(struct plan) == 72 && sizeof(struct counts) == 104 &&
		      offsetof(struct counts, frames_received) == CONTROL_BYTES,
	      "these travel as they are");

/* How the listener answers each message. */
enum replies {
	REPLIES_NONE,
	REPLIES_EMPTY,
	REPLIES_SAME_SIZE,
};

struct session;

/* How a slice's messages are sent and checked, if not as plain ones. Any member may be left out. */
struct operation {
	const char *name; /* for --op */
	bool one_sided;	  /* no listener's program sees its messages */
	/* On both sides. A slice is closed only before the next, so that this is not timed. */
	void (*open)(struct session *s);
	void (*close)(struct session *s);
	/* As session_send() and session_take(). */
	unsigned int (*send)(struct session *s, uint64_t count);
	void (*take)(struct session *s, const struct sluice_event *events, size_t count);
};

/*
 * Where tagged messages, puts and gets land: a ring of buffers, which the messages take in turn.
 * A sender uses a slot again only when its message has been checked. A reply says so or, one way,
 * an ack does. With calls, the listener's slots hold the IDs that it has yet to answer, and in
 * `fanin` the connections.
 */
struct slots {
	uint8_t *memory; /* kept from slice to slice, so that its pages stay mapped */
	size_t memory_bytes;
	size_t stride;
	uint32_t count;	     /* a power of two; zero after a failure */
	uint32_t depth;	     /* how many may be in use at once */
	uint64_t remote_key; /* of the other side's region */
	uint64_t acked;	     /* messages that the listener has said it checked */
};

/* A message that is held while it is checked. */
struct held {
	sluice_message_t message; /* zero if there is none */
	const uint8_t *data;
	size_t checked_bytes;
};

struct session {
	struct sluice_endpoint *ep;
	sluice_peer_t peer;
	const char *error;
	bool serves;	 /* it is the listener's */
	bool grouped;	 /* with other endpoints, behind one address */
	bool ended;	 /* the peer's last event has come */
	bool ended_well; /* the peer left with LINK_DONE */
	uint32_t lcore;	 /* the index of the worker that polls it */
	uint32_t cpu;

	/* The slice under way. */
	struct plan plan;
	const struct operation *operation; /* null for plain messages */
	uint32_t send_bytes;
	uint32_t receive_bytes;
	struct sluice_cost cost; /* of one send, where credit is asked for */
	bool measuring;
	bool admits_extras;  /* the listener takes extra connections */
	bool counts_replies; /* a message counts when its answer is back, not when it arrives */
	uint64_t sent;
	uint64_t received;
	uint64_t bulk_sent;
	uint64_t bulk_received;
	uint64_t compute_ticks;
	uint64_t missed;
	uint64_t cut_bytes;
	uint32_t send_first; /* where the next message each way starts in the pattern */
	uint32_t receive_first;
	uint32_t borrowed; /* sends that have not completed */
	bool counts_drops; /* they are the endpoint's, so only one of its sessions does */
	struct counts at_start;

	uint64_t idle_polls;
	uint64_t idle_since_ticks;
	uint64_t idle_ticks; /* how long there has been no work, as of the last look */
	uint64_t timeout_ns;
	const atomic_bool *stop;

	enum control_op control_op; /* a control message that waits in `control_in` */
	union control control_in;
	union control control_out;

	struct driver *drv;		       /* null if the endpoint is another session's */
	struct route route;		       /* for raw frames */
	uint64_t loss_ticks;		       /* after which a raw frame counts as lost */
	char peer_address[SLUICE_ADDRESS_MAX]; /* the listener's, for its reports */
	struct sluice_limits limits;
	uint64_t *pattern;
	size_t pattern_words; /* written so far */

	struct slots slots;
	struct held bulk;
	struct extras extras;
	uint64_t compute_steps; /* as many as last for one transfer; zero until that is known */

	struct sluice_event events[SESSION_EVENTS];
	struct histogram round_trips; /* of this slice, in ticks */
	uint32_t cuts[MIX_PERIOD];    /* for session_cut() */
};

/* A session with an endpoint of its own. Null after a report. */
struct session *session_open(const struct link_options *link, const atomic_bool *stop);
void session_close(struct session *s);

/* One for @peer on @owner's endpoint, or null. It never polls, and is given to free(). */
struct session *session_share(const struct session *owner, sluice_peer_t peer);

struct sluice_peer_stats session_peer_stats(struct session *s);

/* Make @why the error of @s, unless it has one. A null @why changes nothing. */
void session_fail(struct session *s, const char *why);

/* Fail @s, unless @err only means that a send must wait. */
void session_refused(struct session *s, int err);

/* Part from the peer, telling it how things went, and be ready for another. */
void session_leave(struct session *s);

/* Start a slice, of plain messages if @operation is null. Ending it gives this side's counts. */
void session_begin(struct session *s, const struct plan *plan, const struct operation *operation,
		   enum replies replies);
struct counts session_end(struct session *s);

/* Send `control_out` as @op. This never polls: short of credit, it waits in the backlog. */
void session_send_control(struct session *s, enum control_op op);

/* Poll until a control message has filled `control_in`. False if @s fails, or it is not @op. */
bool session_expect(struct session *s, enum control_op op);

/* Send up to @count of the slice's messages as one burst, and return how many were accepted. */
unsigned int session_send(struct session *s, uint64_t count);

/* Send with a completion. @data stays untouched until then. */
int session_lend(struct session *s, sluice_peer_t peer, void *data, size_t len, uint64_t imm,
		 uint32_t flags);

/* Poll once, check what arrived, and return the number of events. */
unsigned int session_receive(struct session *s);

/* The same, but sleep for up to @timeout_ns if there is none. This also does the turn's pacing. */
void session_wait(struct session *s, uint64_t timeout_ns);

/* Poll until this slice's counts have reached these. */
void session_await(struct session *s, uint64_t received, uint64_t bulk_received);

/* Check and count @events, which are all this session's. */
void session_take(struct session *s, const struct sluice_event *events, size_t count);

/* Take any event but a good message of the slice. */
void session_other(struct session *s, const struct sluice_event *event);

/* For session_pace(): yield the CPU, and fail @s if it has been idle for too long. */
void session_idle(struct session *s);

/* Every loop calls this once a turn, with how much it got done. */
static inline void session_pace(struct session *s, unsigned int work)
{
	if (work) {
		s->idle_polls = 0;
		s->idle_ticks = 0;
	} else if (++s->idle_polls % SESSION_IDLE_STRIDE == 0) {
		session_idle(s);
	}
}

/* How many borrowed messages of @size to keep in flight, unless the plan has a window. */
static inline uint32_t default_depth(uint32_t size)
{
	/* Large messages cost little credit, so this bounds what a slice waits for at its end. */
	const uint32_t lent_bytes = UINT32_C(4) << 20;

	return RTE_MAX(lent_bytes / RTE_MAX(size, UINT32_C(1)), UINT32_C(2));
}

/* Where message @number starts. Slices differ, so what an earlier one left in a buffer fails. */
static inline uint32_t session_first(const struct session *s, uint64_t number)
{
	return (uint32_t)((s->plan.slice + number) % PATTERN_PERIOD);
}

static inline uint32_t plan_mean_size(const struct plan *plan)
{
	return plan->size - plan->size_span / 2;
}

/* How much shorter than the plan's size message @number is. Only a mix cuts any. */
static inline uint32_t session_cut(const struct session *s, uint64_t number)
{
	return s->plan.size_span ? s->cuts[number % MIX_PERIOD] : 0;
}

static inline bool event_is_data(const struct sluice_event *e, size_t size, uint32_t first)
{
	return e->type == SLUICE_EVENT_MESSAGE && e->imm == CONTROL_NONE && e->len == size &&
	       pattern_matches(e->data, size, first);
}

/* Send @size bytes of the pattern, from its word @first on. */
static inline int session_send_to(struct session *s, sluice_peer_t peer, uint32_t first,
				  size_t size, uint32_t flags)
{
	return size <= s->limits.max_inject_bytes
		       ? sluice_inject(s->ep, peer, s->pattern + first, size, 0, flags)
		       : session_lend(s, peer, s->pattern + first, size, 0, flags);
}

/* Send the next message of an extra connection. Returns 0 or a negative errno. */
static inline int session_send_extra(struct session *s, struct extra *extra, size_t size,
				     uint32_t flags)
{
	const int err = session_send_to(s, extra->peer, session_first(s, extra->sent), size, flags);

	extra->sent += err == 0;
	return err;
}

/* Sends the slice's message @number, which starts at @first. Returns 0 or a negative errno. */
typedef int session_send_fn(struct session *s, uint64_t number, uint32_t first, uint32_t flags);

static inline int session_send_plain(struct session *s, uint64_t number, uint32_t first,
				     uint32_t flags)
{
	return session_send_to(s, s->peer, first, s->send_bytes, flags);
}

/* This and the next are inline, so that each operation runs the same loop around its own calls. */
static __rte_always_inline unsigned int session_burst(struct session *s, uint64_t count,
						      session_send_fn *send)
{
	const uint32_t last_flags = s->plan.no_pack ? SLUICE_NO_PACK : 0;
	uint32_t first = s->send_first;
	unsigned int sent = 0;

	for (; sent < count; sent++) {
		const uint32_t flags = last_flags | (sent + 1 < count ? SLUICE_MORE : 0);
		const int err = send(s, s->sent + sent, first, flags);

		if (unlikely(err)) {
			session_refused(s, err);
			break;
		}
		first = pattern_next(first);
	}
	s->send_first = first;
	s->sent += sent;
	return sent;
}

/* Offer each event to @accept, which checks and counts those that are the operation's. */
static __rte_always_inline void
session_filter(struct session *s, const struct sluice_event *events, size_t count,
	       bool (*accept)(struct session *s, const struct sluice_event *e))
{
	for (const struct sluice_event *e = events; e < events + count; e++) {
		if (unlikely(!accept(s, e)))
			session_other(s, e);
	}
}

/*
 * Times one call at a time: each of them in a window of one, and otherwise one in each window's
 * worth, so that the clock is read once a round trip whatever the rate.
 */
struct stopwatch {
	uint64_t call; /* the number of the one being timed */
	uint64_t start_ticks;
};

/* Time the next call to be sent. */
static inline void stopwatch_start(struct stopwatch *watch, const struct session *s)
{
	watch->call = s->sent;
	watch->start_ticks = ticks_now();
}

/* If the call is among the first @answered, record its round trip and turn to the next. */
static inline void stopwatch_lap(struct stopwatch *watch, struct session *s, uint64_t answered)
{
	const uint64_t start_ticks = watch->start_ticks;

	if (answered <= watch->call)
		return;
	stopwatch_start(watch, s);
	histogram_add(&s->round_trips, watch->start_ticks - start_ticks);
}

#endif

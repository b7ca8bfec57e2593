/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One side of one connection in a measurement.
 *
 * Time is cut into slices, each of Sluice's traffic or of raw frames. The client frames a slice
 * with control messages, which travel over Sluice and are told from data by their immediate value:
 *
 *     BEGIN ->   <- READY   ...traffic...   FINISH ->   <- REPORT
 *
 * The first failure sticks in `error`, and every loop ends on it.
 */
#ifndef SLUICE_APPS_PERF_SESSION_H
#define SLUICE_APPS_PERF_SESSION_H

#include "apps/cli/link.h"
#include "apps/perf/extras.h"
#include "apps/perf/histogram.h"
#include "apps/perf/slots.h"
#include "apps/perf/test.h"
#include "apps/perf/ticks.h"
#include "core/embed.h"

/* A lone client has the listener's endpoint to itself; flows share it, and have no raw slices. */
#define SESSION_SERVICE "sluice perf 2"
#define FLOW_SERVICE	"sluice perf flow 2"

#define SESSION_EVENTS 128
/* Empty polls between looks at the clock. */
#define SESSION_IDLE_STRIDE 64

enum control_op {
	CONTROL_NONE, /* data */
	CONTROL_BEGIN,
	CONTROL_READY,
	CONTROL_FINISH,
	CONTROL_REPORT,
	CONTROL_ACK, /* within a slice, for an operation that needs one */
};

/* What one side did in a slice. */
struct counts {
	uint64_t received;	/* messages that passed the check */
	uint64_t bulk_received; /* the same, of a transfer beside them */
	uint64_t cpu_ns;	/* of the lcore */
	uint64_t compute_ticks;
	uint64_t frames;
	uint64_t frame_bytes;
	uint64_t data_frames;
	uint64_t bare_acks;
	uint64_t retransmits;
	uint64_t dropped;
};

union control {
	struct plan plan;     /* BEGIN and READY */
	struct counts counts; /* REPORT; in FINISH, what is to have been received */
};

struct session {
	struct sluice_endpoint *ep;
	sluice_peer_t peer;
	const char *error;
	bool serves;	 /* it is the listener's */
	bool grouped;	 /* with other endpoints, behind one address */
	bool ended;	 /* the peer's last event has come */
	bool ended_well; /* the peer left with LINK_DONE */

	/* The slice under way. */
	struct plan plan;
	const struct test *test;
	const struct operation *operation; /* null for plain messages */
	uint32_t send_bytes;
	uint32_t receive_bytes;
	struct sluice_cost cost; /* of one send, where credit is asked for */
	bool measuring;
	bool counts_replies; /* a message counts when its answer is back, not when it arrives */
	uint64_t sent;
	uint64_t received;
	uint64_t bulk_sent;
	uint64_t bulk_received;
	uint64_t compute_ticks;
	uint32_t send_first; /* where the next message each way starts in the pattern */
	uint32_t receive_first;
	uint32_t borrowed; /* sends that have not completed */
	bool counts_drops; /* they are the endpoint's, so only one of its sessions does */
	struct counts at_start;

	uint64_t idle_polls;
	uint64_t idle_since_ticks;
	uint64_t idle_ticks; /* how long there has been no work, as of the last look */
	uint64_t timeout_ticks;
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
	struct extras extras;
	uint64_t compute_steps; /* as many as last for one transfer; zero until that is known */

	struct sluice_event events[SESSION_EVENTS];
	struct histogram round_trips; /* of this slice, in ticks */
};

/* A session with an endpoint of its own. Null after a report. */
struct session *session_open(const struct link_options *link, const atomic_bool *stop);
void session_close(struct session *s);

/* One for @peer on @owner's endpoint, or null. It never polls, and is given to free(). */
struct session *session_share(const struct session *owner, sluice_peer_t peer);

struct sluice_peer_stats session_peer_stats(struct session *s);

void session_fail(struct session *s, const char *why);

/* Part from the peer, telling it how things went, and be ready for another. */
void session_leave(struct session *s);

/* Start a slice of @test. Ending it gives this side's counts. */
void session_begin(struct session *s, const struct test *test, const struct plan *plan);
struct counts session_end(struct session *s);

/* Send up to @count of the slice's messages as one burst, and return how many were accepted. */
unsigned int session_send(struct session *s, uint64_t count);

/* Check and count @events, which are all this session's. */
void session_take(struct session *s, const struct sluice_event *events, size_t count);

/* Poll once, check what arrived, and return the number of events. */
unsigned int session_receive(struct session *s);

/* The same, but sleep for up to @timeout_ns if there is none. This also does the turn's pacing. */
void session_wait(struct session *s, uint64_t timeout_ns);

/* Poll until this slice's counts have reached these. */
void session_await(struct session *s, uint64_t received, uint64_t bulk_received);

/* Send `control_out` as @op; wait for @op to fill `control_in`; wait until all that we sent has
 * arrived. */
void session_send_control(struct session *s, enum control_op op);
bool session_expect(struct session *s, enum control_op op);
void session_drain(struct session *s);

/* As session_send_control(), but never polls: short of credit, the message waits in the backlog. */
void session_queue_control(struct session *s, enum control_op op);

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

#endif

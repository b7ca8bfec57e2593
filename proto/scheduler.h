/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What an endpoint has to do, and when: its clocks, its lists of work, its timers and its queue of
 * events. A connection's parts ask for all that through its task, and so need not know of it.
 *
 * Each message sets two deadlines that seldom come to anything: one for its delayed ack, and one
 * for a probe. Those wait on a wheel. A task's timer, which is exact and in a heap, serves all the
 * rest.
 */
#ifndef SLUICE_PROTO_SCHEDULER_H
#define SLUICE_PROTO_SCHEDULER_H

#include <sys/queue.h>

#include "proto/base/wheel.h"
#include "proto/wire.h"

struct stream;

/* Something to tell the application. It is a field of what it tells about. */
struct event {
	STAILQ_ENTRY(event) link;
	struct stream *stream; /* null for a receive or a notice */
	enum event_kind {
		EVENT_MESSAGES,	  /* struct rx_desc */
		EVENT_COMPLETION, /* struct completion */
		EVENT_RECEIVED,	  /* struct posted_recv */
		EVENT_RMA,	  /* struct rma_reply */
		EVENT_OPENED,
		EVENT_ENDED,
		EVENT_CREDITS,
		EVENT_NOTICE, /* the owner's own */
	} kind;
};

STAILQ_HEAD(event_queue, event);

struct timer {
	uint64_t at_ns; /* NEVER while it is not in a heap */
	uint32_t index;
};

/* A binary heap of timers. */
struct timers {
	uint64_t first_ns; /* or NEVER */
	struct timer **heap;
	uint32_t count;
};

struct scheduler {
	uint64_t now_ns;    /* the latest reading */
	uint64_t polled_ns; /* a clock that runs only while the endpoint is being polled */

	struct event_queue events;
	struct list ready;	 /* tasks with a packet to send now */
	struct list ack_pending; /* with an ack that can wait for the application's reply */
	struct list bulk_ready;	 /* with resends or bulk data, which each poll has a budget for */
	struct list held;	 /* with data that waits for the endpoint's window */
	struct list review;	 /* with something that waits for credit or for acks */
	struct list unused;	 /* that nothing refers to any more */

	struct timers timers; /* these two of the tasks */
	struct wheel wheel;
};

/* One connection, as the scheduler sees it. */
struct task {
	struct timer timer;
	uint32_t refs;
	struct list bulk;   /* in `bulk_ready` or `held` */
	struct list review; /* or, after its last reference, in `unused` */

	/* Each message uses the rest. */
	struct scheduler *scheduler;
	struct list work; /* in `ready` or `ack_pending`, or waiting for room on its link */
	bool is_ready;
	bool ack_due; /* send a packet, even an empty one */
	/* Control records state totals, so each control packet repeats all that are unacked. */
	record_set_t controls_due;
	record_set_t controls_unacked;
	uint64_t ack_by_ns;   /* when ack_due comes on by itself, or NEVER */
	uint64_t check_by_ns; /* when its timer fires, unless an ack comes first; or NEVER */
	struct wheel_entry tick;
};

void timers_init(struct timers *timers, struct arena *arena, uint32_t count);

/* Set @timer, or move it, to @at_ns, which is not NEVER. */
void timers_set(struct timers *timers, struct timer *timer, uint64_t at_ns);
void timers_cancel(struct timers *timers, struct timer *timer);

/* A timer that is due at @now_ns, if there is any. It is then off. */
struct timer *timers_pop(struct timers *timers, uint64_t now_ns);

void scheduler_init(struct scheduler *scheduler, struct arena *arena, uint32_t task_count);
void scheduler_post(struct scheduler *scheduler, struct event *event);

/* The application has had its chance. Acks that are due get a turn, and the others their ticks. */
void scheduler_release_acks(struct scheduler *scheduler);

/* When the next tick or timer is due. */
uint64_t scheduler_next_ns(const struct scheduler *scheduler);

/* A task whose tick is due, if there is any. Call task_on_tick() next. */
struct task *scheduler_pop_tick(struct scheduler *scheduler);

/* A task whose timer is due, if there is any. Its timer is then off. */
struct task *scheduler_pop_timer(struct scheduler *scheduler);

/* It starts with one reference. */
void task_init(struct task *task, struct scheduler *scheduler);
void task_ref(struct task *task);
void task_unref(struct task *task);

/* Drop all its work, and its timer. */
void task_cancel(struct task *task);

/*
 * See that its timer fires no later than @at_ns. A timer only ever moves earlier, and whoever is
 * woken too soon sets it again. So a deadline that each packet pushes back costs one comparison.
 */
void task_wake_by(struct task *task, uint64_t at_ns);

/* The same for a deadline that an ack will most likely remove. Setting it again replaces it. */
void task_check_by(struct task *task, uint64_t at_ns);
void task_set_check(struct task *task, uint64_t at_ns);

/* Act on what falls in the present tick, and wait for the rest. True if an ack has come due. */
bool task_on_tick(struct task *task);

/* Give it a turn to transmit in the next flush or poll, and take it out of line after that. */
void task_send_soon(struct task *task);
void task_end_turn(struct task *task);

/* The same for one that is known to owe no ack. */
void task_leave_line(struct task *task);

void task_send_control(struct task *task, enum record type);
bool task_control_pending(const struct task *task, enum record type);

/* Send acks and credit once the application has had its chance to reply; or within @delay_ns. */
void task_send_ack(struct task *task);
void task_delay_ack(struct task *task, uint64_t delay_ns);

void task_review_soon(struct task *task);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/scheduler.h"

/* ---- Timers ---- */

void timers_init(struct timers *timers, struct arena *arena, uint32_t count)
{
	*timers = (struct timers){ .first_ns = NEVER,
				   .heap = arena_take(arena, count * sizeof(void *)) };
}

static void heap_put(struct timer **heap, struct timer *timer, uint32_t index)
{
	heap[index] = timer;
	timer->index = index;
}

/* Place @timer, starting from the hole at @index. */
static void heap_settle(struct timers *timers, struct timer *timer, uint32_t index)
{
	struct timer **heap = timers->heap;
	const uint32_t count = timers->count;

	while (index > 0 && heap[(index - 1) / 2]->at_ns > timer->at_ns) {
		heap_put(heap, heap[(index - 1) / 2], index);
		index = (index - 1) / 2;
	}
	for (uint32_t child = 2 * index + 1; child < count; child = 2 * index + 1) {
		if (child + 1 < count && heap[child + 1]->at_ns < heap[child]->at_ns)
			child++;
		if (heap[child]->at_ns >= timer->at_ns)
			break;
		heap_put(heap, heap[child], index);
		index = child;
	}
	heap_put(heap, timer, index);
}

void timers_set(struct timers *timers, struct timer *timer, uint64_t at_ns)
{
	const uint32_t index = timer->at_ns == NEVER ? timers->count++ : timer->index;

	timer->at_ns = at_ns;
	heap_settle(timers, timer, index);
	timers->first_ns = timers->heap[0]->at_ns;
}

void timers_cancel(struct timers *timers, struct timer *timer)
{
	if (timer->at_ns == NEVER)
		return;

	struct timer *last = timers->heap[--timers->count];

	if (last != timer)
		heap_settle(timers, last, timer->index);
	timer->at_ns = NEVER;
	timers->first_ns = timers->count > 0 ? timers->heap[0]->at_ns : NEVER;
}

struct timer *timers_pop(struct timers *timers, uint64_t now_ns)
{
	if (now_ns < timers->first_ns)
		return NULL;

	struct timer *timer = timers->heap[0];

	timers_cancel(timers, timer);
	return timer;
}

/* ---- The scheduler and its tasks ---- */

void scheduler_init(struct scheduler *scheduler, struct arena *arena, uint32_t task_count)
{
	*scheduler = (struct scheduler){ 0 };
	timers_init(&scheduler->timers, arena, task_count);
	wheel_init(&scheduler->wheel, arena);
	STAILQ_INIT(&scheduler->events);
	list_init(&scheduler->ready);
	list_init(&scheduler->ack_pending);
	list_init(&scheduler->bulk_ready);
	list_init(&scheduler->held);
	list_init(&scheduler->review);
	list_init(&scheduler->unused);
}

void scheduler_post(struct scheduler *scheduler, struct event *event)
{
	STAILQ_INSERT_TAIL(&scheduler->events, event, link);
}

uint64_t scheduler_next_ns(const struct scheduler *scheduler)
{
	return min_u64(scheduler->timers.first_ns, scheduler->wheel.first_ns);
}

struct task *scheduler_pop_tick(struct scheduler *scheduler)
{
	struct wheel_entry *tick = wheel_pop(&scheduler->wheel, scheduler->now_ns);

	return tick != NULL ? container_of(tick, struct task, tick) : NULL;
}

struct task *scheduler_pop_timer(struct scheduler *scheduler)
{
	struct timer *timer = timers_pop(&scheduler->timers, scheduler->now_ns);

	return timer != NULL ? container_of(timer, struct task, timer) : NULL;
}

void task_init(struct task *task, struct scheduler *scheduler)
{
	*task = (struct task){ .scheduler = scheduler,
			       .ack_by_ns = NEVER,
			       .check_by_ns = NEVER,
			       .tick.at_ns = NEVER,
			       .timer.at_ns = NEVER,
			       .refs = 1 };
}

void task_ref(struct task *task)
{
	task->refs++;
}

void task_unref(struct task *task)
{
	if (--task->refs == 0)
		list_move_last(&task->scheduler->unused, &task->review);
}

void task_cancel(struct task *task)
{
	task->ack_due = false;
	task->controls_due = 0;
	task->controls_unacked = 0;
	task->ack_by_ns = NEVER;
	task->check_by_ns = NEVER;
	task_leave_line(task);
	list_leave(&task->bulk);
	list_leave(&task->review);
	wheel_cancel(&task->tick);
	timers_cancel(&task->scheduler->timers, &task->timer);
}

OUT_OF_LINE FLATTEN static void task_advance_timer(struct task *task, uint64_t at_ns)
{
	timers_set(&task->scheduler->timers, &task->timer, at_ns);
}

void task_wake_by(struct task *task, uint64_t at_ns)
{
	if (unlikely(at_ns < task->timer.at_ns))
		task_advance_timer(task, at_ns);
}

/* What the wheel cannot hold falls to the timer, whose work includes that of a tick. */
OUT_OF_LINE FLATTEN static void task_advance_tick(struct task *task, uint64_t at_ns)
{
	struct scheduler *scheduler = task->scheduler;

	if (!wheel_set(&scheduler->wheel, &task->tick, at_ns, scheduler->now_ns))
		task_wake_by(task, at_ns);
}

/* Like the timer, a tick only ever moves earlier. */
static void task_tick_by(struct task *task, uint64_t at_ns)
{
	if (unlikely(at_ns < task->tick.at_ns))
		task_advance_tick(task, at_ns);
}

void task_set_check(struct task *task, uint64_t at_ns)
{
	task->check_by_ns = at_ns;
	task_tick_by(task, at_ns);
}

void task_check_by(struct task *task, uint64_t at_ns)
{
	if (at_ns < task->check_by_ns)
		task_set_check(task, at_ns);
}

bool task_on_tick(struct task *task)
{
	const uint64_t end_ns = wheel_tick_ns(task->scheduler->now_ns) + WHEEL_TICK_NS;
	const bool acks = task->ack_by_ns < end_ns;

	if (acks) {
		task->ack_by_ns = NEVER;
		task_send_ack(task);
	}
	if (task->check_by_ns < end_ns) {
		task_wake_by(task, task->check_by_ns);
		task->check_by_ns = NEVER;
	}
	task_tick_by(task, min_u64(task->ack_by_ns, task->check_by_ns));
	return acks;
}

void task_send_soon(struct task *task)
{
	if (task->is_ready)
		return;
	task->is_ready = true;
	list_move_last(&task->scheduler->ready, &task->work);
}

void task_leave_line(struct task *task)
{
	task->is_ready = false;
	list_leave(&task->work);
}

void task_end_turn(struct task *task)
{
	task_leave_line(task);
	task_tick_by(task, task->ack_by_ns);
}

void task_send_control(struct task *task, enum record type)
{
	task->controls_due |= RECORD_BIT(type);
	task_send_soon(task);
}

bool task_control_pending(const struct task *task, enum record type)
{
	return (task->controls_due | task->controls_unacked) & RECORD_BIT(type);
}

void task_send_ack(struct task *task)
{
	task->ack_due = true;
	list_join(&task->scheduler->ack_pending, &task->work);
}

void task_delay_ack(struct task *task, uint64_t delay_ns)
{
	const uint64_t at_ns = task->scheduler->now_ns + delay_ns;

	if (at_ns >= task->ack_by_ns)
		return;
	task->ack_by_ns = at_ns;
	/* A reply would spare it the tick. */
	if (at_ns < task->tick.at_ns)
		list_join(&task->scheduler->ack_pending, &task->work);
}

void scheduler_release_acks(struct scheduler *scheduler)
{
	do {
		struct task *task = list_first(&scheduler->ack_pending, struct task, work);

		if (task->ack_due)
			task_send_soon(task);
		else
			task_end_turn(task);
	} while (!list_empty(&scheduler->ack_pending));
}

void task_review_soon(struct task *task)
{
	list_join(&task->scheduler->review, &task->review);
}

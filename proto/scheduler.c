/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/scheduler.h"

void scheduler_init(struct scheduler *scheduler, struct arena *arena, uint32_t task_count)
{
	*scheduler = (struct scheduler){ .timer_ns = NEVER,
					 .heap = arena_take(arena, task_count * sizeof(void *)) };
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

static void heap_put(struct task **heap, struct task *task, uint32_t index)
{
	heap[index] = task;
	task->heap_index = index;
}

/* Place @task, starting from the hole at @index. */
static void heap_settle(struct scheduler *scheduler, struct task *task, uint32_t index)
{
	struct task **heap = scheduler->heap;
	const uint32_t count = scheduler->heap_count;

	while (index > 0 && heap[(index - 1) / 2]->timer_ns > task->timer_ns) {
		heap_put(heap, heap[(index - 1) / 2], index);
		index = (index - 1) / 2;
	}
	for (uint32_t child = 2 * index + 1; child < count; child = 2 * index + 1) {
		if (child + 1 < count && heap[child + 1]->timer_ns < heap[child]->timer_ns)
			child++;
		if (heap[child]->timer_ns >= task->timer_ns)
			break;
		heap_put(heap, heap[child], index);
		index = child;
	}
	heap_put(heap, task, index);
}

OUT_OF_LINE static void timer_advance(struct task *task, uint64_t at_ns)
{
	struct scheduler *scheduler = task->scheduler;
	const uint32_t index = task->timer_ns == NEVER ? scheduler->heap_count++ : task->heap_index;

	task->timer_ns = at_ns;
	heap_settle(scheduler, task, index);
	scheduler->timer_ns = scheduler->heap[0]->timer_ns;
}

static void timer_cancel(struct task *task)
{
	struct scheduler *scheduler = task->scheduler;

	if (task->timer_ns == NEVER)
		return;

	struct task *last = scheduler->heap[--scheduler->heap_count];

	if (last != task)
		heap_settle(scheduler, last, task->heap_index);
	task->timer_ns = NEVER;
	scheduler->timer_ns = scheduler->heap_count > 0 ? scheduler->heap[0]->timer_ns : NEVER;
}

struct task *scheduler_pop_timer(struct scheduler *scheduler)
{
	if (scheduler->now_ns < scheduler->timer_ns)
		return NULL;

	struct task *task = scheduler->heap[0];

	timer_cancel(task);
	return task;
}

void task_init(struct task *task, struct scheduler *scheduler)
{
	*task = (struct task){
		.scheduler = scheduler, .ack_by_ns = NEVER, .timer_ns = NEVER, .refs = 1
	};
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
	task_end_turn(task);
	list_leave(&task->bulk);
	list_leave(&task->review);
	timer_cancel(task);
}

void task_wake_by(struct task *task, uint64_t at_ns)
{
	if (unlikely(at_ns < task->timer_ns))
		timer_advance(task, at_ns);
}

void task_send_soon(struct task *task)
{
	if (task->is_ready)
		return;
	task->is_ready = true;
	list_move_last(&task->scheduler->ready, &task->work);
}

void task_end_turn(struct task *task)
{
	task->is_ready = false;
	list_leave(&task->work);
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

void task_delay_ack(struct task *task)
{
	if (task->ack_by_ns != NEVER)
		return;
	task->ack_by_ns = task->scheduler->now_ns + WIRE_MAX_ACK_DELAY_NS;
	task_wake_by(task, task->ack_by_ns);
}

void task_review_soon(struct task *task)
{
	list_join(&task->scheduler->review, &task->review);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The optional thread that keeps an endpoint going while its owner is outside the library. */
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/endpoint.h"

/* How often the thread looks whether the owner is still polling. */
#define WATCH_NS MS_NS

/* How often it yields to an owner that is in a call, before it takes the call for a long one. */
#define CALL_YIELDS 4

/* What it leaves in polls_shown. */
#define NO_CALL_SINCE UINT64_MAX

static bool membarrier(enum membarrier_cmd command)
{
	return syscall(SYS_membarrier, command, 0, 0) == 0;
}

static enum owner_state progress_owner(struct progress *progress)
{
	return atomic_load_explicit(&progress->owner, memory_order_acquire);
}

OUT_OF_LINE void progress_reclaim(struct progress *progress)
{
	atomic_store(&progress->owner, OWNER_WAITING);
	pthread_mutex_lock(&progress->lock);
	atomic_store_explicit(&progress->owner, OWNER_INSIDE, memory_order_relaxed);
	atomic_store_explicit(&progress->biased, progress->may_bias, memory_order_relaxed);
	pthread_mutex_unlock(&progress->lock);
}

/* Whether the owner has neither polled since our last look, nor been in one call all that time. */
static bool progress_is_needed(struct progress *progress, bool away, uint64_t *polls)
{
	const uint64_t shown = atomic_exchange(&progress->polls_shown, NO_CALL_SINCE);
	const uint64_t before = *polls;

	if (shown == NO_CALL_SINCE)
		return away;
	*polls = shown;
	return shown == before;
}

/* With the lock held: whether the owner is outside, and will now wait for the lock to enter. */
static bool progress_shut_out(struct progress *progress)
{
	if (atomic_exchange(&progress->biased, false) &&
	    !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
		/* A sandbox has closed since. Our next pause outlasts any store in flight. */
		progress->may_bias = false;
		return false;
	}
	for (int i = 0; i < CALL_YIELDS && progress_owner(progress) == OWNER_INSIDE; i++)
		sched_yield();
	return progress_owner(progress) != OWNER_INSIDE;
}

/* False once the thread is to end. */
static bool progress_pause(struct progress *progress, uint64_t pause_ns)
{
	const struct timespec until = timespec_of(clock_kernel_ns() + pause_ns);

	pthread_mutex_lock(&progress->stop_lock);
	if (!progress->stop)
		pthread_cond_clockwait(&progress->stopped, &progress->stop_lock, CLOCK_MONOTONIC,
				       &until);

	const bool go_on = !progress->stop;

	pthread_mutex_unlock(&progress->stop_lock);
	return go_on;
}

/* Work for as long as there is traffic and the owner stays away. Returns how long to pause. */
static uint64_t progress_work(struct sluice_endpoint *ep)
{
	const uint64_t active_before_ns = ep->active_ns;
	uint64_t quiet_ns;

	do {
		endpoint_progress(ep);
		quiet_ns = ep->engine.scheduler.now_ns - ep->active_ns;
		/* What we took from the device, or queued, the owner's descriptor has not seen. */
		if (atomic_load(&ep->sleeper.armed) &&
		    (ep->active_ns != active_before_ns || endpoint_has_events(ep)))
			sleeper_kick(&ep->sleeper);
	} while (quiet_ns < DEFAULT_SPIN_NS && progress_owner(&ep->progress) == OWNER_AWAY);

	const struct scheduler *scheduler = &ep->engine.scheduler;

	return min_u64(back_off_ns(quiet_ns),
		       excess(scheduler_next_ns(scheduler), scheduler->now_ns));
}

static void *progress_main(void *arg)
{
	struct sluice_endpoint *ep = arg;
	struct progress *progress = &ep->progress;
	uint64_t pause_ns = WATCH_NS;
	uint64_t polls = 0;

	pthread_setname_np(pthread_self(), "sluice-progress");
	while (progress_pause(progress, pause_ns)) {
		const bool away = progress_owner(progress) == OWNER_AWAY;

		/* The owner may be asleep in the library, and then so should we be. */
		pause_ns = away ? WATCH_NS : max_u64(back_off_ns(16 * pause_ns), WATCH_NS);
		if (!progress_is_needed(progress, away, &polls))
			continue;
		pthread_mutex_lock(&progress->lock);
		if (progress_shut_out(progress))
			pause_ns = progress_work(ep);
		pthread_mutex_unlock(&progress->lock);
	}
	return NULL;
}

int progress_start(struct sluice_endpoint *ep, const struct sluice_options *options,
		   struct driver_error *error)
{
	struct progress *progress = &ep->progress;
	const bool pinned = options->flags & SLUICE_PROGRESS_PINNED;

	if (!(options->flags & (SLUICE_PROGRESS_THREAD | SLUICE_PROGRESS_PINNED)))
		return 0;
	*progress = (struct progress){
		.on = true,
		.may_bias = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED),
		.polls = &ep->counters->stats.polls,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.stop_lock = PTHREAD_MUTEX_INITIALIZER,
		.stopped = PTHREAD_COND_INITIALIZER,
	};
	ep->peers.guarded = true;

	const int err = thread_start(&progress->thread, pinned ? &options->progress_cpu : NULL,
				     OWN_STACK_BYTES, progress_main, ep);

	progress->on = err == 0;
	if (err == -EINVAL)
		return driver_fail(
			error, err,
			"The progress thread may not run on CPU %u. Set progress_cpu to one "
			"that the process is allowed.",
			options->progress_cpu);
	if (err != 0)
		return driver_fail(
			error, err,
			"Cannot start the progress thread: %s. Check the process's limits "
			"(ulimit -u).",
			strerror(-err));
	return 0;
}

void progress_stop(struct sluice_endpoint *ep)
{
	struct progress *progress = &ep->progress;

	if (!progress->on)
		return;
	atomic_store(&progress->owner, OWNER_WAITING);
	pthread_mutex_lock(&progress->stop_lock);
	progress->stop = true;
	pthread_cond_signal(&progress->stopped);
	pthread_mutex_unlock(&progress->stop_lock);
	pthread_join(progress->thread, NULL);
	progress->on = false;
}

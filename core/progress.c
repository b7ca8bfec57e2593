/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/progress.h"

#include "core/endpoint.h"

/* How often the thread looks whether the owner is still polling. */
#define WATCH_NS MS_NS

OUT_OF_LINE void progress_lock(struct progress *progress)
{
	if (pthread_mutex_trylock(&progress->lock) == 0)
		return;
	/* A mutex is not fair, so the thread has to be told to stay away. */
	atomic_store(&progress->owner_waiting, true);
	pthread_mutex_lock(&progress->lock);
	atomic_store(&progress->owner_waiting, false);
}

/* False once the thread is to end. */
static bool progress_pause(struct progress *progress, uint64_t pause_ns)
{
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	pause_ns += (uint64_t)until.tv_nsec;
	until.tv_sec += (time_t)(pause_ns / S_NS);
	until.tv_nsec = (long)(pause_ns % S_NS);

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
	const uint64_t active_before_ns = endpoint_active_ns(ep);
	uint64_t quiet_ns;

	do {
		endpoint_progress(ep);
		quiet_ns = ep->commons.now_ns - endpoint_active_ns(ep);
		/* What we took from the device, or queued, the owner's descriptor has not seen. */
		if (atomic_load(&ep->sleeper.armed) &&
		    (endpoint_active_ns(ep) != active_before_ns || endpoint_has_events(ep)))
			sleeper_kick(&ep->sleeper);
	} while (quiet_ns < DEFAULT_SPIN_NS && !atomic_load(&ep->progress.owner_waiting));

	return min_u64(back_off_ns(quiet_ns),
		       excess(ep->commons.timers.next_ns, ep->commons.now_ns));
}

static void *progress_main(void *arg)
{
	struct sluice_endpoint *ep = arg;
	struct progress *progress = &ep->progress;
	uint64_t pause_ns = WATCH_NS;
	uint64_t polls = 0;

	pthread_setname_np(pthread_self(), "sluice-progress");
	while (progress_pause(progress, pause_ns)) {
		if (atomic_load(&progress->owner_waiting) ||
		    pthread_mutex_trylock(&progress->lock) != 0) {
			/* The owner may be asleep in the library, and then so should we be. */
			pause_ns = max_u64(back_off_ns(16 * pause_ns), WATCH_NS);
			continue;
		}
		pause_ns = ep->counters->stats.polls == polls ? progress_work(ep) : WATCH_NS;
		polls = ep->counters->stats.polls;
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
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.stop_lock = PTHREAD_MUTEX_INITIALIZER,
		.stopped = PTHREAD_COND_INITIALIZER,
	};
	ep->peers.guarded = true;

	const int err = thread_start(&progress->thread, pinned ? &options->progress_cpu : NULL,
				     progress_main, ep);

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
	atomic_store(&progress->owner_waiting, true);
	pthread_mutex_lock(&progress->stop_lock);
	progress->stop = true;
	pthread_cond_signal(&progress->stopped);
	pthread_mutex_unlock(&progress->stop_lock);
	pthread_join(progress->thread, NULL);
	progress->on = false;
}

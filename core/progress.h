/* SPDX-License-Identifier: BSD-3-Clause */
/* The optional thread that keeps an endpoint going while its owner is outside the library. */
#ifndef SLUICE_CORE_PROGRESS_H
#define SLUICE_CORE_PROGRESS_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/sluice.h"
#include "drivers/driver.h"
#include "proto/base/base.h"

enum owner_state {
	OWNER_AWAY,
	OWNER_INSIDE,  /* in a call */
	OWNER_WAITING, /* for the thread to get out */
};

/*
 * The owner enters at every call and the thread seldom, so the lock is biased. The owner writes
 * `owner` and then reads `biased`; the thread clears `biased` and then reads `owner`. For one to
 * see the other, each needs a fence between the two, and the thread's membarrier() is both.
 */
struct progress {
	bool on; /* fixed at open; while it is false nothing below exists */
	bool stop;
	bool may_bias;	    /* the kernel gives us membarrier() */
	atomic_bool biased; /* the owner need not take `lock`; changed only under it */
	_Atomic enum owner_state owner;
	const uint64_t *polls;
	_Atomic uint64_t polls_shown; /* *`polls` after the owner's latest call */
	pthread_mutex_t lock;	      /* the thread's while it works */
	pthread_mutex_t stop_lock;
	pthread_cond_t stopped;
	pthread_t thread;
};

int progress_start(struct sluice_endpoint *ep, const struct sluice_options *options,
		   struct driver_error *error);

/* End the thread, if there is one. The endpoint then needs no guard. */
void progress_stop(struct sluice_endpoint *ep);

/* Wait until the thread is out, and bias the lock again. */
void progress_reclaim(struct progress *progress);

static inline void progress_leave(struct progress *const *guard)
{
	struct progress *progress = *guard;

	if (likely(progress == NULL))
		return;
	atomic_store_explicit(&progress->polls_shown, *progress->polls, memory_order_relaxed);
	/* Pairs with the load in progress_owner(). */
	atomic_store_explicit(&progress->owner, OWNER_AWAY, memory_order_release);
}

static inline struct progress *progress_enter(struct progress *progress)
{
	if (likely(progress == NULL || !progress->on))
		return NULL;
	atomic_store_explicit(&progress->owner, OWNER_INSIDE, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(!atomic_load_explicit(&progress->biased, memory_order_acquire)))
		progress_reclaim(progress);
	return progress;
}

/* Keep the progress thread out of @ep, which may be null, until the block ends. Never nest. */
#define GUARD(ep)                                                                                  \
	struct progress *const guard_ __attribute__((cleanup(progress_leave), unused)) =           \
		progress_enter((ep) != NULL ? (struct progress *)&(ep)->progress : NULL)

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The optional thread that keeps an endpoint going while its owner is outside the library. */
#ifndef SLUICE_CORE_PROGRESS_H
#define SLUICE_CORE_PROGRESS_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/sluice.h"
#include "drivers/driver.h"
#include "proto/base.h"

struct progress {
	bool on; /* fixed at open; while it is false nothing below exists */
	bool stop;
	atomic_bool owner_waiting;
	pthread_mutex_t lock; /* over the whole endpoint */
	pthread_mutex_t stop_lock;
	pthread_cond_t stopped;
	pthread_t thread;
};

int progress_start(struct sluice_endpoint *ep, const struct sluice_options *options,
		   struct driver_error *error);

/* End the thread, if there is one. The endpoint then needs no guard. */
void progress_stop(struct sluice_endpoint *ep);

void progress_lock(struct progress *progress);

static inline void progress_unlock(struct progress *const *progress)
{
	if (unlikely(*progress != NULL))
		pthread_mutex_unlock(&(*progress)->lock);
}

static inline struct progress *progress_enter(struct progress *progress)
{
	if (likely(progress == NULL || !progress->on))
		return NULL;
	progress_lock(progress);
	return progress;
}

/* Keep the progress thread out of @ep, which may be null, until the end of the block. */
#define GUARD(ep)                                                                                  \
	struct progress *const guard_ __attribute__((cleanup(progress_unlock), unused)) =          \
		progress_enter((ep) != NULL ? (struct progress *)&(ep)->progress : NULL)

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A thread that does the blocking reads or writes, so that a stalled descriptor never stops the
 * polling, and its flags, which other processes share, are left alone. Chunks go round a ring:
 * the owner submits them, the thread reads into or writes out each in turn, the owner reaps them.
 */
#ifndef SLUICE_APPS_CAT_PUMP_H
#define SLUICE_APPS_CAT_PUMP_H

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "core/sluice.h"

#define PUMP_CHUNKS 1024

struct chunk {
	void *data;
	size_t len; /* a read sets it to what came: zero at the end of the input */
	int error;  /* an errno; the thread does nothing after one, or after the end */
	sluice_message_t message;
};

struct pump {
	struct sluice_endpoint *owner; /* woken after each chunk */
	struct pollfd file;	       /* POLLIN to read it, POLLOUT to write it */
	pthread_t thread;
	sem_t waiting;
	size_t submitted;
	atomic_size_t done;
	size_t reaped;
	struct chunk chunks[PUMP_CHUNKS];
};

/* Returns 0 or an errno. */
int pump_start(struct pump *pump, struct sluice_endpoint *owner, int fd, short direction);

/* End the thread, even in the middle of a read or write. */
void pump_stop(struct pump *pump);

/* Chunks submitted and not yet reaped. Submitting needs this to be below PUMP_CHUNKS. */
size_t pump_pending(const struct pump *pump);
void pump_submit(struct pump *pump, struct chunk chunk);

/* The oldest chunk that the thread has finished with, or null. It stays so until it is reaped. */
const struct chunk *pump_peek(const struct pump *pump);
void pump_reap(struct pump *pump);

#endif

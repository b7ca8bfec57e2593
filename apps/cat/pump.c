/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/cat/pump.h"

#include <errno.h>
#include <unistd.h>

/* One read or write. Whoever gave us the descriptor may have made it non-blocking. */
static ssize_t transfer(struct pump *pump, char *data, size_t len)
{
	for (;;) {
		const ssize_t moved = pump->file.events == POLLIN ? read(pump->file.fd, data, len)
								  : write(pump->file.fd, data, len);

		if (moved >= 0 || (errno != EAGAIN && errno != EINTR))
			return moved;
		poll(&pump->file, 1, -1);
	}
}

/* Returns whether there may be more to do. */
static bool process(struct pump *pump, struct chunk *chunk)
{
	for (size_t offset = 0; offset < chunk->len;) {
		const ssize_t moved =
			transfer(pump, (char *)chunk->data + offset, chunk->len - offset);

		if (moved < 0) {
			chunk->error = errno;
			return false;
		}
		if (pump->file.events == POLLIN) {
			chunk->len = (size_t)moved;
			return moved > 0;
		}
		offset += (size_t)moved;
	}
	return true;
}

/* Show the first @count chunks to pump_peek(). */
static void publish(struct pump *pump, size_t count)
{
	pump->done = count;
	sluice_wake(pump->owner);
}

static void *pump_thread(void *arg)
{
	struct pump *pump = arg;
	size_t count = 0;

	for (bool more = true; more;) {
		if (sem_wait(&pump->waiting) < 0)
			continue;
		more = process(pump, &pump->chunks[count % PUMP_CHUNKS]);
		publish(pump, ++count);
	}
	return NULL;
}

int pump_start(struct pump *pump, struct sluice_endpoint *owner, int fd, short direction)
{
	*pump = (struct pump){ .owner = owner, .file = { .fd = fd, .events = direction } };
	sem_init(&pump->waiting, 0, 0);
	return pthread_create(&pump->thread, NULL, pump_thread, pump);
}

void pump_stop(struct pump *pump)
{
	pthread_cancel(pump->thread);
	pthread_join(pump->thread, NULL);
	sem_destroy(&pump->waiting);
}

size_t pump_pending(const struct pump *pump)
{
	return pump->submitted - pump->reaped;
}

void pump_submit(struct pump *pump, struct chunk chunk)
{
	pump->chunks[pump->submitted++ % PUMP_CHUNKS] = chunk;
	sem_post(&pump->waiting);
}

const struct chunk *pump_peek(const struct pump *pump)
{
	return pump->reaped == pump->done ? NULL : &pump->chunks[pump->reaped % PUMP_CHUNKS];
}

void pump_reap(struct pump *pump)
{
	pump->reaped++;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/sluiced/closer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "apps/sluiced/log.h"

#define THREADS 16

/* Room for 8192 descriptors at the least: several times what all connections could leave. */
#define QUEUE_BYTES 65536

static int queue[2]; /* a pipe of descriptors' numbers */
static int eased_fd;
static atomic_uint unfinished;

static void *closer_work(void *unused)
{
	for (int fd; TEMP_FAILURE_RETRY(read(queue[0], &fd, sizeof(fd))) == sizeof(fd);) {
		close(fd);
		if (atomic_fetch_sub(&unfinished, 1) == CLOSER_BACKLOG)
			eventfd_write(eased_fd, 1);
	}
	return unused;
}

bool closer_start(void)
{
	pthread_t thread;

	eased_fd = eventfd(0, EFD_CLOEXEC);

	bool started = eased_fd >= 0 && pipe2(queue, O_CLOEXEC) == 0 &&
		       fcntl(queue[1], F_SETPIPE_SZ, QUEUE_BYTES) >= 0 &&
		       fcntl(queue[1], F_SETFL, O_NONBLOCK) == 0;

	for (int i = 0; i < THREADS && started; i++) {
		errno = pthread_create(&thread, NULL, closer_work, NULL);
		started = errno == 0;
	}
	if (!started)
		log_line("Cannot start the threads that close descriptors (see `ulimit -a`): %m");
	return started;
}

void closer_take(int *fd)
{
	if (*fd < 0)
		return;
	atomic_fetch_add(&unfinished, 1);
	if (write(queue[1], fd, sizeof(*fd)) < 0) {
		atomic_fetch_sub(&unfinished, 1);
		log_line("A descriptor stays open: %m");
	}
	*fd = -1;
}

bool closer_is_full(void)
{
	return atomic_load(&unfinished) >= CLOSER_BACKLOG;
}

int closer_eased_fd(void)
{
	return eased_fd;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/waiter.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "apps/provider/engine.h"

#define S_NS (1000 * MS_NS)

void waiter_init(struct waiter *waiter, struct domain *domain, bool (*is_ready)(struct waiter *))
{
	*waiter = (struct waiter){ .domain = domain,
				   .is_ready = is_ready,
				   .epoll_fd = -1,
				   .kick_fd = -1,
				   .timer_fd = -1 };
	LIST_INSERT_HEAD(&domain->waiters, waiter, in_domain);
	domain->users++;
}

static void waiter_close(struct waiter *waiter)
{
	int *const fds[] = { &waiter->timer_fd, &waiter->kick_fd, &waiter->epoll_fd };

	for (size_t i = 0; i < COUNT_OF(fds); i++) {
		if (*fds[i] >= 0)
			close(*fds[i]);
		*fds[i] = -1;
	}
}

void waiter_destroy(struct waiter *waiter)
{
	LIST_REMOVE(waiter, in_domain);
	waiter->domain->users--;
	waiter_close(waiter);
	free(waiter->feeders);
}

static int waiter_watch(struct waiter *waiter, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return fd >= 0 && epoll_ctl(waiter->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ? 0 : -errno;
}

int waiter_open(struct waiter *waiter)
{
	if (waiter->epoll_fd >= 0)
		return 0;
	waiter->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (waiter->epoll_fd < 0)
		return -errno;
	waiter->kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int err = waiter_watch(waiter, waiter->kick_fd);

	if (err == 0) {
		waiter->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
		err = waiter_watch(waiter, waiter->timer_fd);
	}
	for (size_t i = 0; i < waiter->feeder_count && err == 0; i++)
		err = waiter_watch(waiter, sluice_fd(waiter->feeders[i].engine->sluice));
	if (err != 0)
		waiter_close(waiter);
	return err;
}

static struct feeder *waiter_find(const struct waiter *waiter, const struct engine *engine)
{
	for (size_t i = 0; i < waiter->feeder_count; i++) {
		if (waiter->feeders[i].engine == engine)
			return &waiter->feeders[i];
	}
	return NULL;
}

int waiter_add(struct waiter *waiter, struct engine *engine)
{
	struct feeder *found = waiter_find(waiter, engine);

	if (found != NULL) {
		found->uses++;
		return 0;
	}

	struct feeder *grown =
		reallocarray(waiter->feeders, waiter->feeder_count + 1, sizeof(*grown));

	if (grown == NULL)
		return -FI_ENOMEM;
	waiter->feeders = grown;

	const int err = waiter->epoll_fd >= 0 ? waiter_watch(waiter, sluice_fd(engine->sluice)) : 0;

	if (err == 0)
		grown[waiter->feeder_count++] = (struct feeder){ engine, 1 };
	return err;
}

void waiter_remove(struct waiter *waiter, struct engine *engine)
{
	struct feeder *found = waiter_find(waiter, engine);

	if (found == NULL || --found->uses > 0)
		return;
	if (waiter->epoll_fd >= 0)
		epoll_ctl(waiter->epoll_fd, EPOLL_CTL_DEL, sluice_fd(engine->sluice), NULL);
	*found = waiter->feeders[--waiter->feeder_count];
}

int waiter_control(const struct waiter *waiter, int command, void *arg)
{
	switch (command) {
	case FI_GETWAIT:
		*(int *)arg = waiter->epoll_fd;
		return waiter->epoll_fd >= 0 ? 0 : -FI_ENODATA;
	case FI_GETWAITOBJ:
		*(enum fi_wait_obj *)arg = waiter->epoll_fd >= 0 ? FI_WAIT_FD : FI_WAIT_NONE;
		return 0;
	default:
		return -FI_ENOSYS;
	}
}

void waiter_rouse(struct waiter *waiter)
{
	if (waiter->armed)
		eventfd_write(waiter->kick_fd, 1);
	waiter->armed = false;
}

int waiter_signal(struct waiter *waiter)
{
	if (waiter->epoll_fd < 0)
		return -FI_ENOSYS;
	waiter->signalled = true;
	eventfd_write(waiter->kick_fd, 1);
	return 0;
}

/* Have the descriptor turn readable when a read is due. False if one is due now. */
static bool waiter_arm(struct waiter *waiter)
{
	struct itimerspec timer = { 0 };
	uint64_t until_ns = NEVER;
	eventfd_t kicks;

	/*
	 * A signal that comes after this leaves its kick; one that came before, its flag. Another
	 * sleeper may not have seen the kick yet, so it is given again unless we get to sleep.
	 */
	if (eventfd_read(waiter->kick_fd, &kicks) == 0)
		waiter->armed = waiter->domain->armed = true;
	if (waiter->signalled)
		return false;
	for (size_t i = 0; i < waiter->feeder_count; i++) {
		struct engine *engine = waiter->feeders[i].engine;

		if (sluice_arm(engine->sluice) != 0)
			return false;
		report_stalls(engine);
		if (engine->parked.due_ns < until_ns)
			until_ns = engine->parked.due_ns;
	}
	/* This comes last, since a progress thread may count an access until the engine is armed.
	 */
	if (waiter->is_ready(waiter))
		return false;
	if (until_ns != NEVER)
		timer.it_value = (struct timespec){ until_ns / S_NS, until_ns % S_NS };
	timerfd_settime(waiter->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
	waiter->armed = true;
	waiter->domain->armed = true;
	return true;
}

/*
 * Leave the domain in order to sleep. The engines are armed again, so only a waiter that our poll
 * made ready needs its sleeper woken. To wake them all would keep two sleepers waking each other.
 */
static void domain_leave_armed(struct domain *locked)
{
	struct waiter *waiter;

	if (locked == NULL)
		return;
	LIST_FOREACH(waiter, &locked->waiters, in_domain) {
		if (waiter->armed && waiter->is_ready(waiter))
			waiter_rouse(waiter);
	}
	pthread_mutex_unlock(&locked->lock);
}

int waiter_trywait(struct waiter *waiter)
{
	if (waiter->epoll_fd < 0)
		return -FI_EINVAL;

	struct domain *const locked = domain_enter(waiter->domain);

	if (waiter_arm(waiter)) {
		domain_leave_armed(locked);
		return 0;
	}
	waiter->signalled = false;
	domain_leave(&locked);
	return -FI_EAGAIN;
}

ssize_t waiter_wait(struct waiter *waiter, int timeout_ms, ssize_t (*attempt)(void *arg), void *arg)
{
	const uint64_t until_ns = timeout_ms < 0 ? NEVER : provider_now_ns() + timeout_ms * MS_NS;

	for (;;) {
		struct domain *const locked = domain_enter(waiter->domain);
		const ssize_t result = attempt(arg);
		const uint64_t now_ns = provider_now_ns();

		if (result != -FI_EAGAIN || atomic_exchange(&waiter->signalled, false) ||
		    now_ns >= until_ns) {
			domain_leave(&locked);
			return result;
		}

		const int err = waiter_open(waiter);
		struct pollfd fd = { .fd = waiter->epoll_fd, .events = POLLIN };

		if (err != 0 || !waiter_arm(waiter)) {
			domain_leave(&locked);
			if (err != 0)
				return err;
			continue;
		}
		domain_leave_armed(locked);
		poll(&fd, 1, timeout_ms < 0 ? -1 : (int)((until_ns - now_ns + MS_NS - 1) / MS_NS));
	}
}

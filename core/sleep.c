/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/sleep.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "core/endpoint.h"

static bool sleeper_watch(struct sleeper *sleeper, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return fd >= 0 && epoll_ctl(sleeper->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

int sleeper_open(struct sleeper *sleeper, const struct driver *drv, struct driver_error *error)
{
	sleeper->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	sleeper->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	sleeper->kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	sleeper->timer_ns = NEVER;
	if (sleeper->epoll_fd >= 0 && sleeper_watch(sleeper, sleeper->timer_fd) &&
	    sleeper_watch(sleeper, sleeper->kick_fd) &&
	    (drv->wait_fd < 0 || sleeper_watch(sleeper, drv->wait_fd)))
		return 0;

	const int err =
		driver_fail(error, -errno,
			    "Cannot make the descriptor to wait on: %s. Check the process's "
			    "limits (ulimit -n).",
			    strerror(errno));

	sleeper_close(sleeper);
	return err;
}

void sleeper_close(struct sleeper *sleeper)
{
	int *fds[] = { &sleeper->epoll_fd, &sleeper->timer_fd, &sleeper->kick_fd };

	for (size_t i = 0; i < sizeof(fds) / sizeof(*fds); i++) {
		if (*fds[i] >= 0)
			close(*fds[i]);
		*fds[i] = -1;
	}
}

void sleeper_kick(struct sleeper *sleeper)
{
	const int saved = errno;

	if (atomic_exchange(&sleeper->armed, false))
		eventfd_write(sleeper->kick_fd, 1);
	errno = saved;
}

/* Setting the timer also clears it. One that is still to come, and soon enough, can stay. */
static void sleeper_set_timer(struct sleeper *sleeper, uint64_t at_ns, uint64_t now_ns)
{
	const struct itimerspec setting = { .it_value = timespec_of(at_ns == NEVER ? 0 : at_ns) };

	if (sleeper->timer_ns <= at_ns && sleeper->timer_ns > now_ns + back_off_ns(0))
		return;
	timerfd_settime(sleeper->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
	sleeper->timer_ns = at_ns;
}

/* False if there is work to do instead. */
static bool endpoint_arm(struct sluice_endpoint *ep)
{
	struct sleeper *sleeper = &ep->sleeper;
	struct driver *drv = ep->link.driver;
	eventfd_t kicks;

	if (endpoint_deadline(ep) == 0)
		return false;
	eventfd_read(sleeper->kick_fd, &kicks);

	/* Either a waker sees `armed`, or we see what it set before it looked. */
	atomic_store(&sleeper->armed, true);
	atomic_thread_fence(memory_order_seq_cst);

	uint64_t deadline_ns = endpoint_deadline(ep);
	const uint64_t now_ns = ep->engine.now_ns;

	if (deadline_ns <= now_ns || atomic_load(&ep->lcore.stopping) ||
	    (drv->wait_fd >= 0 && !drv->ops->arm(drv))) {
		ep->listening_ns = 0;
		return false;
	}
	if (drv->wait_fd < 0) {
		deadline_ns =
			min_u64(deadline_ns, now_ns + back_off_ns(now_ns - endpoint_active_ns(ep)));
		ep->listening_ns = deadline_ns;
	}
	sleeper_set_timer(sleeper, deadline_ns, now_ns);
	ep->counters->asleep = true;
	return true;
}

int sluice_fd(const struct sluice_endpoint *ep)
{
	return ep != NULL ? ep->sleeper.epoll_fd : -EINVAL;
}

int sluice_arm(struct sluice_endpoint *ep)
{
	if (ep == NULL)
		return -EINVAL;
	GUARD(ep);
	return endpoint_arm(ep) ? 0 : -EAGAIN;
}

int endpoint_sleep(struct sluice_endpoint *ep, uint64_t until_ns)
{
	struct pollfd fd = { .fd = ep->sleeper.epoll_fd, .events = POLLIN };

	if (!endpoint_arm(ep))
		return 0;

	const struct timespec timeout = timespec_of(excess(until_ns, ep->engine.now_ns));
	const int err = ppoll(&fd, 1, until_ns == NEVER ? NULL : &timeout, NULL) < 0 ? -errno : 0;

	/* We were listening until now, and no longer. */
	endpoint_tick(ep);
	ep->listening_ns = ep->engine.now_ns;
	return err;
}

int sluice_wait(struct sluice_endpoint *ep, struct sluice_event *events, size_t max,
		uint64_t timeout_ns)
{
	if (ep == NULL || (events == NULL && max > 0))
		return -EINVAL;
	GUARD(ep);

	const uint64_t start_ns = endpoint_tick(ep);
	const uint64_t until_ns = time_after(start_ns, timeout_ns);

	for (;;) {
		const int count = endpoint_poll(ep, events, max);
		const uint64_t now_ns = ep->engine.now_ns;

		if (count > 0 || now_ns >= until_ns || atomic_load(&ep->lcore.stopping))
			return count;
		/* Only traffic is a reason to spin: an idle caller with a short timeout must not.
		 */
		if (now_ns - endpoint_active_ns(ep) < ep->sleeper.spin_ns)
			continue;

		const int err = endpoint_sleep(ep, until_ns);

		if (err != 0)
			return err;
	}
}

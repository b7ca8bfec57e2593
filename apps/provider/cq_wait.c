/* SPDX-License-Identifier: BSD-3-Clause */
/* Sleeping until a completion queue has something to read. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "apps/provider/ep.h"

#define S_NS (1000 * MS_NS)

int cq_watch(struct cq *cq, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	if (cq->waiter.epoll_fd < 0)
		return 0;
	return fd >= 0 && epoll_ctl(cq->waiter.epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ? 0
											 : -errno;
}

int cq_waiter_open(struct cq *cq)
{
	struct cq_waiter *waiter = &cq->waiter;

	waiter->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (waiter->epoll_fd < 0)
		return -errno;
	waiter->kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	const int err = cq_watch(cq, waiter->kick_fd);

	if (err != 0)
		return err;
	waiter->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	return cq_watch(cq, waiter->timer_fd);
}

void cq_waiter_close(struct cq *cq)
{
	if (cq->waiter.timer_fd >= 0)
		close(cq->waiter.timer_fd);
	if (cq->waiter.kick_fd >= 0)
		close(cq->waiter.kick_fd);
	if (cq->waiter.epoll_fd >= 0)
		close(cq->waiter.epoll_fd);
}

void cq_rouse(struct cq *cq)
{
	if (cq->waiter.armed)
		eventfd_write(cq->waiter.kick_fd, 1);
	cq->waiter.armed = false;
}

int cq_signal(struct fid_cq *fid)
{
	struct cq_waiter *waiter = &((struct cq *)fid)->waiter;

	if (waiter->epoll_fd < 0)
		return -FI_ENOSYS;
	waiter->signalled = true;
	eventfd_write(waiter->kick_fd, 1);
	return 0;
}

static bool cq_readable(const struct cq *cq)
{
	return !STAILQ_EMPTY(&cq->done) || cq->loss != 0;
}

/* Have the descriptor turn readable when a read is due. False if one is due now. */
static bool cq_arm(struct cq *cq)
{
	struct itimerspec timer = { 0 };
	uint64_t until_ns = NEVER;
	eventfd_t kicks;
	struct ep *ep;

	/* A signal that comes after this leaves its kick; one that came before, its flag. */
	eventfd_read(cq->waiter.kick_fd, &kicks);
	if (cq_readable(cq) || cq->waiter.signalled)
		return false;
	LIST_FOREACH(ep, &cq->domain->eps, in_domain) {
		if (!ep_feeds(ep, cq))
			continue;
		if (sluice_arm(ep->sluice) != 0)
			return false;
		report_overflow(ep);
		if (ep->parked.due_ns < until_ns)
			until_ns = ep->parked.due_ns;
	}
	if (until_ns != NEVER)
		timer.it_value = (struct timespec){ until_ns / S_NS, until_ns % S_NS };
	timerfd_settime(cq->waiter.timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
	cq->waiter.armed = true;
	cq->domain->armed = true;
	return true;
}

/*
 * Leave the domain in order to sleep. The endpoints are armed again, so only a queue that our poll
 * filled needs its sleeper woken. To wake them all would keep two sleepers waking each other.
 */
static void cq_leave_armed(struct domain *locked)
{
	struct cq *cq;

	if (locked == NULL)
		return;
	LIST_FOREACH(cq, &locked->cqs, in_domain) {
		if (cq_readable(cq))
			cq_rouse(cq);
	}
	pthread_mutex_unlock(&locked->lock);
}

int cq_trywait(struct cq *cq)
{
	if (cq->waiter.epoll_fd < 0)
		return -FI_EINVAL;

	struct domain *const locked = domain_enter(cq->domain);

	if (cq_arm(cq)) {
		cq_leave_armed(locked);
		return 0;
	}
	cq->waiter.signalled = false;
	domain_leave(&locked);
	return -FI_EAGAIN;
}

ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
		     const void *cond, int timeout_ms)
{
	struct cq *cq = (struct cq *)fid;
	struct pollfd fd = { .fd = cq->waiter.epoll_fd, .events = POLLIN };
	const uint64_t until_ns = timeout_ms < 0 ? NEVER : provider_now_ns() + timeout_ms * MS_NS;

	if (fd.fd < 0)
		return -FI_ENOSYS;
	for (;;) {
		struct domain *const locked = domain_enter(cq->domain);
		const ssize_t taken = cq_take(cq, buf, count, sources);
		const uint64_t now_ns = provider_now_ns();

		if (taken != -FI_EAGAIN || atomic_exchange(&cq->waiter.signalled, false) ||
		    now_ns >= until_ns) {
			domain_leave(&locked);
			return taken;
		}
		if (!cq_arm(cq)) {
			domain_leave(&locked);
			continue;
		}
		cq_leave_armed(locked);
		poll(&fd, 1, timeout_ms < 0 ? -1 : (int)((until_ns - now_ns + MS_NS - 1) / MS_NS));
	}
}

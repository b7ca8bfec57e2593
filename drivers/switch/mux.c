/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A shared switch has no thread. Each member's driver is a spoke, and whichever member sends, or
 * finds its own ring empty, turns the switch for all, unless another is doing so already. A member
 * that sleeps watches the device as well as its own doorbell, so it depends on no other.
 */
#include "drivers/switch/mux.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "drivers/device.h"
#include "drivers/switch/switch.h"

/* Turns that one call makes for the sake of members that sent meanwhile. */
#define MAX_TURNS 4

struct share {
	pthread_mutex_t lock; /* of the switch, and `watched` */
	atomic_uint waiting;  /* for the lock; those that only try it give way to them */
	atomic_bool posted;   /* a member has sent since the latest turn began */
	_Atomic uint64_t due_ns;
	struct datagram_switch *sw;
	bool watched; /* `alarm_fd` is clear, and somebody may be asleep on it */
	int alarm_fd; /* readable while a turn may have left work that nothing else announces */

	/* These are under shares_lock. */
	LIST_ENTRY(share) entry;
	struct driver_ops ops;
	uint32_t host;
	uint32_t member_count;
	char device[DEVICE_MAX_BYTES];
};

struct member {
	struct share *share;
	uint16_t port;
};

static pthread_mutex_t shares_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, share) shares;

static struct share *share_of(const struct driver *drv)
{
	return ((const struct member *)spoke_owner(drv))->share;
}

static void share_lock(struct share *share)
{
	atomic_fetch_add(&share->waiting, 1);
	pthread_mutex_lock(&share->lock);
	atomic_fetch_sub(&share->waiting, 1);
}

static bool share_try_lock(struct share *share)
{
	return atomic_load(&share->waiting) == 0 && pthread_mutex_trylock(&share->lock) == 0;
}

/* One turn, under the lock. Returns how many datagrams it moved. */
static unsigned int share_turn(struct share *share)
{
	const uint64_t was_due_ns = atomic_load_explicit(&share->due_ns, memory_order_relaxed);

	if (atomic_load(&share->posted) && atomic_exchange(&share->posted, false))
		switch_rouse(share->sw);

	const unsigned int count = switch_poll(share->sw);
	const uint64_t due_ns = switch_due_ns(share->sw);

	atomic_store_explicit(&share->due_ns, due_ns, memory_order_relaxed);
	/* Our thread may not be back for a long time, and a full burst can have more behind it. */
	if (share->watched && (count >= DRIVER_BURST || due_ns < was_due_ns)) {
		share->watched = false;
		eventfd_write(share->alarm_fd, 1);
	}
	return count;
}

/* Either a sender gets the lock, or its holder sees `posted` after letting go. */
static bool share_unlock(struct share *share)
{
	pthread_mutex_unlock(&share->lock);
	atomic_thread_fence(memory_order_seq_cst);
	return atomic_load(&share->posted);
}

/* False if nothing moved, as far as we know. */
static bool share_move(struct share *share)
{
	unsigned int count = 0;

	for (int turns = 0; turns < MAX_TURNS && share_try_lock(share); turns++) {
		count += share_turn(share);
		if (!share_unlock(share))
			break;
	}
	return count > 0;
}

static void share_leave_lock(struct share *share)
{
	if (share_unlock(share))
		share_move(share);
}

/* What we cannot take yet is better left in the device, whose queue is the longer. */
static unsigned int member_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	const unsigned int count = spoke_ops.rx_burst(drv, dgrams);

	return count == 0 && share_move(share_of(drv)) ? spoke_ops.rx_burst(drv, dgrams) : count;
}

static unsigned int member_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	const unsigned int done = spoke_ops.tx_burst(drv, dgrams, count);
	struct share *share = share_of(drv);

	atomic_store(&share->posted, true);
	share_move(share);
	return done;
}

static bool member_arm(struct driver *drv)
{
	struct share *share = share_of(drv);
	uint64_t deadline_ns;
	eventfd_t alarms;

	share_lock(share);

	/* The engine's timer covers housekeeping, but not a retry of a full device. */
	const bool quiet = switch_arm(share->sw, &deadline_ns) && !switch_is_stalled(share->sw);

	if (quiet && !share->watched) {
		eventfd_read(share->alarm_fd, &alarms);
		share->watched = true;
	}
	share_leave_lock(share);
	return quiet && spoke_ops.arm(drv);
}

static uint64_t member_maintain(void *owner, uint64_t now_ns)
{
	struct share *share = ((struct member *)owner)->share;

	if (now_ns >= atomic_load_explicit(&share->due_ns, memory_order_relaxed))
		share_move(share);
	return atomic_load_explicit(&share->due_ns, memory_order_relaxed);
}

static void share_destroy_if_unused(struct share *share)
{
	if (share->member_count > 0)
		return;
	LIST_REMOVE(share, entry);
	if (share->sw != NULL)
		switch_close(share->sw);
	if (share->alarm_fd >= 0)
		close(share->alarm_fd);
	pthread_mutex_destroy(&share->lock);
	free(share);
}

static void share_detach(struct share *share, uint16_t port)
{
	share_lock(share);
	switch_detach(share->sw, port);
	share_leave_lock(share);
}

static void member_close(void *owner)
{
	struct member *member = owner;
	struct share *share = member->share;

	pthread_mutex_lock(&shares_lock);
	share_detach(share, member->port);
	share->member_count--;
	share_destroy_if_unused(share);
	pthread_mutex_unlock(&shares_lock);
	free(member);
}

static int fail_resources(int err, struct driver_error *error)
{
	return driver_fail(error, err,
			   "Cannot share the device: %s. Check the process's limits (ulimit -a).",
			   strerror(-err));
}

/* Have @drv wake when the device does. On one with no descriptor, the engine backs off instead. */
static int member_watch(const struct share *share, struct driver *drv, struct driver_error *error)
{
	struct epoll_event readable = { .events = EPOLLIN };
	const int device_fd = switch_fd(share->sw);

	if (device_fd < 0)
		drv->wait_fd = -1;
	else if (epoll_ctl(drv->wait_fd, EPOLL_CTL_ADD, device_fd, &readable) != 0 ||
		 epoll_ctl(drv->wait_fd, EPOLL_CTL_ADD, share->alarm_fd, &readable) != 0)
		return fail_resources(-errno, error);
	return 0;
}

static int share_join(struct share *share, uint16_t port, struct driver **drv,
		      struct driver_error *error)
{
	static const struct spoke_hooks hooks = { member_maintain, member_close };
	struct member *member = malloc(sizeof(*member));
	struct spoke_ticket ticket;

	if (member == NULL)
		return fail_resources(-ENOMEM, error);
	share_lock(share);

	int err = switch_attach(share->sw, port, getpid(), &ticket, error);

	share_leave_lock(share);
	if (err == 0) {
		*member = (struct member){ share, ticket.terms.addr.port };
		err = spoke_open(&ticket, &hooks, member, drv, error);
		if (err != 0)
			share_detach(share, member->port);
	}
	if (err != 0) {
		free(member);
		return err;
	}
	(*drv)->ops = &share->ops;
	share->member_count++;
	return 0;
}

/* The first member has the address that the device is opened at. */
static int share_start(struct share *share, uint32_t endpoints, const char *address,
		       struct driver **drv, struct driver_error *error)
{
	const struct switch_config config = { .device = share->device,
					      .max_clients = endpoints,
					      .self_served = true };
	struct driver *whole;
	int err = driver_open_whole(share->device, address, &whole, error);

	if (err != 0)
		return err;

	const struct inet_addr own = inet_from_net_addr(&whole->addr);

	share->host = own.host;
	err = switch_open(whole, &config, &share->sw, error);
	return err != 0 ? err : share_join(share, ntohs(own.port), drv, error);
}

static int share_found(const char *device, uint32_t endpoints, const char *address,
		       struct driver **drv, struct driver_error *error)
{
	struct share *share = calloc(1, sizeof(*share));

	if (share == NULL)
		return fail_resources(-ENOMEM, error);
	LIST_INSERT_HEAD(&shares, share, entry);
	pthread_mutex_init(&share->lock, NULL);
	(void)snprintf(share->device, sizeof(share->device), "%s", device);
	share->ops = spoke_ops;
	share->ops.rx_burst = member_rx_burst;
	share->ops.tx_burst = member_tx_burst;
	share->ops.arm = member_arm;
	share->alarm_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);

	const int err = share->alarm_fd < 0 ? fail_resources(-errno, error)
					    : share_start(share, endpoints, address, drv, error);

	share_destroy_if_unused(share);
	return err;
}

static struct share *share_find(const char *device, uint32_t host)
{
	struct share *oldest = NULL;

	for (struct share *share = LIST_FIRST(&shares); share != NULL;
	     share = LIST_NEXT(share, entry)) {
		if (strcmp(share->device, device) == 0 && (host == 0 || host == share->host))
			oldest = share;
	}
	return oldest;
}

int mux_open(const char *device, const char *address, struct driver **drv,
	     struct driver_error *error)
{
	const int endpoints = driver_endpoints(device);
	struct inet_addr local = { 0 };

	if (endpoints < 0)
		return driver_fail_shortage(error, endpoints);
	/* driver_open() is the one to explain a bad address. */
	if (endpoints == 1 || (address != NULL && inet_parse(address, &local) != 0))
		return driver_open(device, address, drv, error);

	pthread_mutex_lock(&shares_lock);

	struct share *share = share_find(device, local.host);
	int err = share != NULL ? share_join(share, ntohs(local.port), drv, error)
				: driver_open(device, address, drv, error);
	const bool switched = share != NULL || err == -ENOTSUP;

	if (share == NULL && switched) {
		error->text[0] = '\0';
		err = share_found(device, (uint32_t)endpoints, address, drv, error);
	}
	pthread_mutex_unlock(&shares_lock);
	if (err == 0 && switched) {
		err = member_watch(share_of(*drv), *drv, error);
		if (err != 0)
			(*drv)->ops->close(*drv);
	}
	return err;
}

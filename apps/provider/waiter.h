/* SPDX-License-Identifier: BSD-3-Clause */
/* What completion queues and counters share: polling the engines that feed one, and sleeping. */
#ifndef SLUICE_APPS_PROVIDER_WAITER_H
#define SLUICE_APPS_PROVIDER_WAITER_H

#include "apps/provider/domain.h"

struct waiter {
	struct domain *domain;
	struct feeder {
		struct engine *engine;
		unsigned int uses;
	} * feeders;
	size_t feeder_count;
	bool (*is_ready)(struct waiter *waiter); /* a read would find something new */
	int epoll_fd; /* the other two, and each engine's; negative with no wait object */
	int kick_fd;
	int timer_fd;
	bool armed;
	atomic_bool signalled;
	LIST_ENTRY(waiter) in_domain;
};

/* All calls here need the domain held, unless they say otherwise. */
void waiter_init(struct waiter *waiter, struct domain *domain, bool (*is_ready)(struct waiter *));
void waiter_destroy(struct waiter *waiter);

/* Give it a wait object, if it has none. */
int waiter_open(struct waiter *waiter);

/* An engine that is added several times feeds it until it is removed as often. */
int waiter_add(struct waiter *waiter, struct engine *engine);
void waiter_remove(struct waiter *waiter, struct engine *engine);

/* Wake whoever sleeps on it, to look again. */
void waiter_rouse(struct waiter *waiter);

/* The rest are libfabric's calls, and so are made with the domain free. */
int waiter_control(const struct waiter *waiter, int command, void *arg);
int waiter_signal(struct waiter *waiter);
int waiter_trywait(struct waiter *waiter);

/* Repeat @attempt while it gives -FI_EAGAIN, and sleep between, until a signal or the timeout. */
ssize_t waiter_wait(struct waiter *waiter, int timeout_ms, ssize_t (*attempt)(void *arg),
		    void *arg);

#endif

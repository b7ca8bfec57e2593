/* SPDX-License-Identifier: BSD-3-Clause */
/* The one descriptor that an endpoint's owner can sleep on. */
#ifndef SLUICE_CORE_SLEEP_H
#define SLUICE_CORE_SLEEP_H

#include <stdatomic.h>

#include "drivers/driver.h"

struct sleeper {
	int epoll_fd; /* over the two below, and the driver's if it has one */
	int timer_fd;
	int kick_fd;
	atomic_bool armed; /* and not kicked, or polled, since */
	uint64_t timer_ns; /* what timer_fd is set to */
	uint64_t spin_ns;
};

int sleeper_open(struct sleeper *sleeper, const struct driver *drv, struct driver_error *error);
void sleeper_close(struct sleeper *sleeper);

/* Make the descriptor fire if it is armed. Safe from any thread, and from a signal handler. */
void sleeper_kick(struct sleeper *sleeper);

#endif

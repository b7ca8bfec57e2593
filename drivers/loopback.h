/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver through which an endpoint sends to its own address: a queue in its own memory. */
#ifndef SLUICE_DRIVERS_LOOPBACK_H
#define SLUICE_DRIVERS_LOOPBACK_H

#include "drivers/buffers.h"

struct loopback {
	struct driver drv;
	struct buffers buffers;
	unsigned int lent_count; /* the first of the queue, which the latest burst has */
	unsigned int count;
	struct datagram queue[BUFFERS_COUNT];
};

/* Stand in for @device. @memory has BUFFERS_COUNT of its datagrams. */
void loopback_init(struct loopback *loop, const struct driver *device, uint8_t *memory);

static inline bool loopback_has_input(const struct loopback *loop)
{
	return loop->count > loop->lent_count;
}

#endif

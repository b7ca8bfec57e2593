/* SPDX-License-Identifier: BSD-3-Clause */
/* Transmit buffers for the drivers that have no DPDK pool: a stack, so the warmest goes first. */
#ifndef SLUICE_DRIVERS_BUFFERS_H
#define SLUICE_DRIVERS_BUFFERS_H

#include "drivers/driver.h"

#define BUFFERS_COUNT 256

struct buffers {
	unsigned int free_count;
	uint8_t *free[BUFFERS_COUNT];
};

/* Cut @memory into BUFFERS_COUNT buffers of @stride_bytes, which are lent in their order there. */
static inline void buffers_init(struct buffers *buffers, uint8_t *memory, size_t stride_bytes)
{
	for (size_t i = 0; i < BUFFERS_COUNT; i++)
		buffers->free[i] = memory + (BUFFERS_COUNT - 1 - i) * stride_bytes;
	buffers->free_count = BUFFERS_COUNT;
}

static inline unsigned int buffers_lend(struct buffers *buffers, struct datagram *dgrams,
					unsigned int count)
{
	if (count > buffers->free_count)
		count = buffers->free_count;
	for (unsigned int i = 0; i < count; i++)
		dgrams[i].buffer = dgrams[i].data = buffers->free[--buffers->free_count];
	return count;
}

static inline void buffers_put(struct buffers *buffers, void *buffer)
{
	buffers->free[buffers->free_count++] = buffer;
}

static inline void buffers_take_back(struct buffers *buffers, const struct datagram *dgrams,
				     unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		buffers_put(buffers, dgrams[i].buffer);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Endpoints on virtual time, so that what callgrind sees repeats however busy the machine is. */
#ifndef SLUICE_TESTS_BENCH_TRACED_H
#define SLUICE_TESTS_BENCH_TRACED_H

#include <err.h>
#include <valgrind/callgrind.h>

#include "core/endpoint.h"

/* Its clock is *@now_ns, which is first moved up to the real time. */
static inline struct sluice_endpoint *traced_open(const char *device, const char *address,
						  uint64_t *now_ns)
{
	const struct sluice_options options = { .size = sizeof(options),
						.device = device,
						.address = address };
	struct sluice_endpoint *ep;
	struct sluice_error error;

	if (sluice_open(&options, &ep, &error) != 0)
		errx(1, "%s", error.text);
	*now_ns = max_u64(*now_ns, ep->clock.latest_ns);
	ep->clock = (struct clock){ .virtual_ns = now_ns };
	return ep;
}

#endif

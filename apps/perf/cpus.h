/* SPDX-License-Identifier: BSD-3-Clause */
/* Which CPUs each side of a measurement runs on. */
#ifndef SLUICE_APPS_PERF_CPUS_H
#define SLUICE_APPS_PERF_CPUS_H

#include <stdbool.h>
#include <stddef.h>

/* Most flows of a client, and most CPUs in a list. */
#define PERF_MAX_FLOWS 64

/* In the order given. A CPU may appear more than once. */
struct cpus {
	unsigned int ids[PERF_MAX_FLOWS];
	size_t count;
};

/* Read a list such as "0,2-5,2". False after a usage error has been reported. */
bool cpus_parse(struct cpus *cpus, const char *text);

/* Share out @list: of two CPUs the listener gets the lower, and otherwise the first half. */
void cpus_split(const struct cpus *list, struct cpus *listener, struct cpus *client);

/* Up to @wanted of the process's CPUs for each side, on @node if it has any there. */
void cpus_default(int node, size_t wanted, struct cpus *listener, struct cpus *client);

/* Add @more to @cpus, and keep no more than @most in all. */
void cpus_join(struct cpus *cpus, const struct cpus *more, size_t most);

/* Move the calling thread to @cpu. False after a report. */
bool cpus_pin(unsigned int cpu);

#endif

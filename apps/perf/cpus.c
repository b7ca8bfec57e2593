/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/cpus.h"

#include <numa.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "apps/cli/cli.h"

/* Add the CPUs of one @item, a number or a range. False if it names none, or too many. */
static bool cpus_add(struct cpus *cpus, const char *item)
{
	/* An empty item would give a mask that libnuma keeps. */
	struct bitmask *mask = *item ? numa_parse_cpustring_all(item) : NULL;

	if (!mask)
		return false;

	const size_t count = numa_bitmask_weight(mask);
	const bool fits = count > 0 && cpus->count + count <= PERF_MAX_FLOWS;

	for (unsigned int cpu = 0; fits && cpu < mask->size; cpu++) {
		if (numa_bitmask_isbitset(mask, cpu))
			cpus->ids[cpus->count++] = cpu;
	}
	numa_bitmask_free(mask);
	return fits;
}

bool cpus_parse(struct cpus *cpus, const char *text)
{
	char *copy = strdup(text);
	bool good = copy != NULL;

	cpus->count = 0;
	for (char *rest = copy; good && rest;)
		good = cpus_add(cpus, strsep(&rest, ","));
	free(copy);
	if (!good)
		cli_usage("--cpu takes a list of up to %d of this machine's CPUs, such as 0,1",
			  PERF_MAX_FLOWS);
	return good;
}

static void cpus_set(struct cpus *cpus, const unsigned int *ids, size_t count)
{
	memcpy(cpus->ids, ids, count * sizeof(*ids));
	cpus->count = count;
}

void cpus_split(const struct cpus *list, struct cpus *listener, struct cpus *client)
{
	const size_t half = list->count / 2;

	if (list->count == 2 && list->ids[0] > list->ids[1]) {
		cpus_set(listener, list->ids + 1, 1);
		cpus_set(client, list->ids, 1);
		return;
	}
	cpus_set(listener, list->ids, MAX(half, 1));
	cpus_set(client, list->ids + half, list->count - half);
}

/* List the CPUs that the process may use: those on @node, if it may use any there. */
static size_t usable_cpus(int node, unsigned int ids[CPU_SETSIZE])
{
	struct bitmask *allowed = numa_allocate_cpumask();
	size_t count = 0;

	numa_sched_getaffinity(0, allowed);
	for (unsigned int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (numa_bitmask_isbitset(allowed, cpu) &&
		    (node < 0 || numa_node_of_cpu((int)cpu) == node))
			ids[count++] = cpu;
	}
	numa_bitmask_free(allowed);
	return count > 0 || node < 0 ? count : usable_cpus(-1, ids);
}

void cpus_default(int node, size_t wanted, struct cpus *listener, struct cpus *client)
{
	unsigned int ids[CPU_SETSIZE] = { 0 };
	const size_t usable = usable_cpus(node, ids);
	const size_t each = MAX(MIN(wanted, usable / 2), 1);

	cpus_set(listener, ids, each);
	cpus_set(client, ids + (usable > each ? usable - each : 0), each);
}

void cpus_join(struct cpus *cpus, const struct cpus *more, size_t most)
{
	cpus->count = MIN(cpus->count, most);
	for (size_t i = 0; i < more->count && cpus->count < most; i++)
		cpus->ids[cpus->count++] = more->ids[i];
}

bool cpus_pin(unsigned int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0) {
		cli_fail("cannot run on CPU %u: %m; choose another with --cpu", cpu);
		return false;
	}
	return true;
}

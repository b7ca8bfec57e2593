/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/setup/holdings.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_malloc.h>

#include "tests/drivers/bed.h"

/* A thread that has been joined stays in /proc for a moment. */
#define SETTLE_TRIES 1000
#define SETTLE_US    1000

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);

static size_t heap_bytes(void)
{
	return __sanitizer_get_current_allocated_bytes();
}

/* The sanitizer's own anonymous mappings grow as it pleases. */
static bool mapping_counts(const char *line)
{
	return strchr(line, '/') != NULL;
}
#else
static size_t heap_bytes(void)
{
	const struct mallinfo2 heap = mallinfo2();

	ck_assert_msg(getenv("GLIBC_TUNABLES") != NULL, "set GLIBC_TUNABLES as meson.build does");
	return heap.uordblks + heap.hblkhd;
}

static bool mapping_counts(const char *line)
{
	return strstr(line, "[heap]") == NULL && strstr(line, "[stack]") == NULL;
}
#endif

static size_t mapped_bytes(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t bytes = 0;
	char line[PATH_MAX];

	ck_assert_ptr_nonnull(maps);
	while (fgets(line, sizeof(line), maps) != NULL) {
		char *dash;
		const size_t start = strtoul(line, &dash, 16);

		if (mapping_counts(line))
			bytes += strtoul(dash + 1, NULL, 16) - start;
	}
	fclose(maps);
	return bytes;
}

static size_t thread_count(void)
{
	struct stat tasks;

	ck_assert_int_eq(stat("/proc/self/task", &tasks), 0);
	return tasks.st_nlink - 2;
}

static size_t dpdk_blocks(void)
{
	struct rte_malloc_socket_stats heap;
	size_t count = 0;

	for (unsigned int i = 0; i < rte_socket_count(); i++) {
		if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &heap) == 0)
			count += heap.alloc_count;
	}
	return count;
}

struct holdings holdings_now(void)
{
	return (struct holdings){ {
		[HOLDING_DESCRIPTORS] = bed_count_descriptors(),
		[HOLDING_THREADS] = thread_count(),
		[HOLDING_MAPPED_BYTES] = mapped_bytes(),
		[HOLDING_HEAP_BYTES] = heap_bytes(),
		[HOLDING_DPDK_BLOCKS] = dpdk_blocks(),
		[HOLDING_DPDK_PORTS] = rte_eth_dev_count_total(),
	} };
}

const char *holdings_grown(const struct holdings *before, const struct holdings *spare,
			   size_t opens)
{
	static const char *const names[] = { "descriptors", "threads",	   "mapped bytes",
					     "heap bytes",  "DPDK blocks", "DPDK ports" };
	static char words[64];

	for (int i = 0; i < SETTLE_TRIES && thread_count() > before->of[HOLDING_THREADS]; i++)
		usleep(SETTLE_US);

	const struct holdings now = holdings_now();

	for (int i = 0; i < HOLDING_COUNT; i++) {
		if (now.of[i] > before->of[i] + (spare != NULL ? opens * spare->of[i] : 0)) {
			snprintf(words, sizeof(words), "%zu more %s", now.of[i] - before->of[i],
				 names[i]);
			return words;
		}
	}
	return NULL;
}

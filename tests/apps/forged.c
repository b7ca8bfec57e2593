/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/apps/forged.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void *forge(const char *name, size_t bytes, int *fd)
{
	*fd = memfd_create(name, MFD_CLOEXEC);
	ck_assert_int_eq(ftruncate(*fd, (off_t)bytes), 0);

	void *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);

	ck_assert_ptr_ne(block, MAP_FAILED);
	return block;
}

struct counters *forge_endpoint(int *fd)
{
	struct counters *block =
		forge(COUNTERS_FILE_NAME, sizeof(*block) + sizeof(block->slots[0]), fd);

	block->magic = COUNTERS_MAGIC;
	block->version = COUNTERS_VERSION;
	block->slot_bytes = sizeof(block->slots[0]);
	block->slot_count = 1;
	block->asleep = true;
	block->slots[0].handle = 1;
	return block;
}

struct switch_counters *forge_switch(void)
{
	int fd;
	struct switch_counters *hub =
		forge(SWITCH_FILE_NAME, sizeof(*hub) + sizeof(hub->slots[0]), &fd);

	hub->magic = SWITCH_MAGIC;
	hub->version = SWITCH_VERSION;
	hub->slot_bytes = sizeof(hub->slots[0]);
	hub->slot_count = 1;
	hub->asleep = true;
	hub->slots[0].port = 7000;
	return hub;
}

struct program watch_start(const char *command, pid_t pid, const char *options)
{
	char line[256];

	snprintf(line, sizeof(line), "sluice %s %d %s", command, pid, options);
	return program_start(line);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finding and opening the blocks of counters that other processes publish. A block's owner can
 * write anything to it at any time, so nothing in one is believed until it is copied and checked.
 */
#ifndef SLUICE_APPS_STAT_BLOCK_H
#define SLUICE_APPS_STAT_BLOCK_H

#include <jansson.h>
#include <sys/types.h>

#include "core/counters.h"
#include "drivers/switch/counters.h"

enum block_kind {
	BLOCK_ENDPOINT,
	BLOCK_SWITCH,
};

/* Where a block was seen. */
struct block_place {
	pid_t pid;
	int number; /* of the descriptor, in that process */
	ino_t inode;
	enum block_kind kind;
};

struct block_list {
	struct block_place *places; /* for free() */
	size_t count;
};

/* The blocks of @pid, or with zero of every process that we may look into. Each comes once. */
struct block_list block_find(pid_t pid);

/* Say why @pid has no blocks, and return EXIT_FAILURE. */
int block_explain_none(pid_t pid);

/* Read a process id from the command line, or report a usage error and return false. */
bool block_parse_pid(const char *text, pid_t *pid);

/* Whether its owner lives, and has not closed it. */
bool block_stands(const struct block_place *place);

/* An open block. Its head, which is all that comes before the ring, is a private copy. */
struct block {
	int fd;
	uint32_t slot_count; /* the file was long enough for these */
	size_t slots_offset;
	size_t tap_offset;
	union block_head {
		struct counters endpoint;
		struct switch_counters hub;
	} * head;
};

/* Open with O_RDONLY or O_RDWR. Gives null, or else what is wrong, as a phrase. */
const char *block_open(struct block *block, const struct block_place *place, int mode);
void block_close(struct block *block);

/* Text from a field of @size bytes, which need not end. What is not UTF-8 is escaped. */
json_t *block_text(const void *field, size_t size);
json_t *block_address(const union block_head *head, enum block_kind kind);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/stat/block.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "apps/cli/cli.h"
#include "apps/cli/host.h"
#include "apps/cli/text.h"

/* A frame's tag has room for no more peers, and a switch has fewer ports. */
#define MAX_SLOTS (1u << 20)

#define LINK_OF(name) "/memfd:" name " (deleted)"

static const struct layout {
	const char *link;
	uint64_t magic;
	uint32_t version;
	uint32_t slot_bytes;
	size_t tap_offset;
	size_t slots_offset;
} layouts[] = {
	[BLOCK_ENDPOINT] = { LINK_OF(COUNTERS_FILE_NAME), COUNTERS_MAGIC, COUNTERS_VERSION,
			     sizeof(struct peer_counters), offsetof(struct counters, tap),
			     offsetof(struct counters, slots) },
	[BLOCK_SWITCH] = { LINK_OF(SWITCH_FILE_NAME), SWITCH_MAGIC, SWITCH_VERSION,
			   sizeof(struct switch_client_counters),
			   offsetof(struct switch_counters, tap),
			   offsetof(struct switch_counters, slots) },
};

static_assert(offsetof(struct counters, slot_count) == offsetof(struct switch_counters, slot_count),
	      "both kinds start alike");

struct fd_path {
	char text[48];
};

static struct fd_path fd_path(pid_t pid, int number)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/fd/%d", pid, number);
	return path;
}

static bool link_names(const char *path, enum block_kind kind)
{
	char target[64] = "";

	return readlink(path, target, sizeof(target) - 1) > 0 &&
	       strcmp(target, layouts[kind].link) == 0;
}

/* A link's mode tells how its file is open. Others who only watch have it open for reading. */
static bool place_read(const char *path, struct block_place *place)
{
	struct stat link;
	struct stat file;

	place->kind = link_names(path, BLOCK_ENDPOINT) ? BLOCK_ENDPOINT : BLOCK_SWITCH;
	if (!link_names(path, place->kind) || lstat(path, &link) != 0 ||
	    !(link.st_mode & S_IWUSR) || stat(path, &file) != 0)
		return false;
	place->pid = (pid_t)strtol(path + strlen("/proc/"), NULL, 10);
	place->number = (int)strtol(basename(path), NULL, 10);
	place->inode = file.st_ino;
	return true;
}

static int place_compare(const void *first, const void *second)
{
	const struct block_place *a = first;
	const struct block_place *b = second;

	return a->pid != b->pid ? a->pid - b->pid : a->number - b->number;
}

/* A child of fork() has its parent's descriptors. */
static void list_drop_repeats(struct block_list *list)
{
	size_t kept = 0;

	qsort(list->places, list->count, sizeof(*list->places), place_compare);
	for (size_t i = 0; i < list->count; i++) {
		size_t same = 0;

		while (same < kept && list->places[same].inode != list->places[i].inode)
			same++;
		if (same == kept)
			list->places[kept++] = list->places[i];
	}
	list->count = kept;
}

struct block_list block_find(pid_t pid)
{
	glob_t found = pid ? host_find("/proc/%d/fd/*", pid) : host_find("/proc/[1-9]*/fd/*");
	struct block_list list = { .places = calloc(found.gl_pathc + 1, sizeof(*list.places)) };

	if (list.places) {
		for (size_t i = 0; i < found.gl_pathc; i++)
			list.count += place_read(found.gl_pathv[i], &list.places[list.count]);
		list_drop_repeats(&list);
	}
	globfree(&found);
	return list;
}

int block_explain_none(pid_t pid)
{
	char path[32];
	char target;

	if (!host_has("/proc/%d", pid))
		return cli_fail("there is no process %d", pid);
	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	if (readlink(path, &target, 1) < 0 && errno == EACCES)
		return cli_fail("may not look into process %d. Run this as its user, or as root if "
				"it has capabilities.",
				pid);
	return cli_fail("process %d has no Sluice endpoint open; 'sluice stat' lists those that do",
			pid);
}

bool block_parse_pid(const char *text, pid_t *pid)
{
	char *end;
	const long number = strtol(text, &end, 10);

	if (*end != '\0' || number < 1 || number > INT_MAX) {
		cli_usage("'%s' is not a process id", text);
		return false;
	}
	*pid = (pid_t)number;
	return true;
}

bool block_stands(const struct block_place *place)
{
	struct stat file;

	return stat(fd_path(place->pid, place->number).text, &file) == 0 &&
	       file.st_ino == place->inode;
}

/* The owner may have put a device or a pipe in its place, so hold it and look before opening. */
static int place_open(const struct block_place *place, int mode)
{
	const int handle = open(fd_path(place->pid, place->number).text, O_PATH | O_CLOEXEC);
	char path[32];
	struct stat file;
	int fd = -ENOENT;

	if (handle < 0)
		return -errno;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	if (fstat(handle, &file) == 0 && S_ISREG(file.st_mode) && file.st_ino == place->inode &&
	    link_names(path, place->kind)) {
		fd = open(path, mode | O_CLOEXEC | O_NONBLOCK);
		fd = fd < 0 ? -errno : fd;
	}
	close(handle);
	return fd;
}

static const char *block_check(struct block *block, const struct layout *layout)
{
	const struct counters *head = &block->head->endpoint;
	struct stat file;

	if (pread(block->fd, block->head, block->tap_offset, 0) != (ssize_t)block->tap_offset ||
	    fstat(block->fd, &file) != 0)
		return "its counters are cut short";
	if (head->magic != layout->magic)
		return "its counters are not Sluice's";
	if (head->version != layout->version || head->slot_bytes != layout->slot_bytes)
		return "its counters are of another version; use the sluice command that came with "
		       "it";
	block->slot_count = head->slot_count;
	if (block->slot_count > MAX_SLOTS ||
	    block->slots_offset + (size_t)block->slot_count * layout->slot_bytes >
		    (size_t)file.st_size)
		return "its counters claim more slots than they have";
	return NULL;
}

const char *block_open(struct block *block, const struct block_place *place, int mode)
{
	const struct layout *layout = &layouts[place->kind];

	*block = (struct block){ .fd = place_open(place, mode),
				 .slots_offset = layout->slots_offset,
				 .tap_offset = layout->tap_offset };
	if (block->fd < 0)
		return strerror(-block->fd);

	/* Most of this is the ring's place, which is never touched. */
	block->head = aligned_alloc(alignof(union block_head), sizeof(union block_head));

	const char *fault = block->head ? block_check(block, layout) : strerror(ENOMEM);

	if (fault)
		block_close(block);
	return fault;
}

void block_close(struct block *block)
{
	close(block->fd);
	free(block->head);
}

json_t *block_text(const void *field, size_t size)
{
	char text[256];

	snprintf(text, sizeof(text), "%.*s", (int)size, (const char *)field);

	json_t *valid = json_string(text);

	return valid ? valid : json_string(text_show(text).text);
}

json_t *block_address(const union block_head *head, enum block_kind kind)
{
	return kind == BLOCK_ENDPOINT
		       ? block_text(head->endpoint.address, sizeof(head->endpoint.address))
		       : block_text(head->hub.address, sizeof(head->hub.address));
}

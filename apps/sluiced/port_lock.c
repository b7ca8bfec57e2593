/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/sluiced/port_lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "apps/sluiced/log.h"
#include "drivers/number.h"
#include "drivers/switch/control.h"

struct port_lock_name {
	char text[sizeof("65535")];
};

static struct port_lock_name port_lock_name(uint16_t port)
{
	struct port_lock_name name;

	snprintf(name.text, sizeof(name.text), "%u", port);
	return name;
}

/* Read-only, so that a client cannot fill the daemon's file system through it. */
int port_lock_issue(int folder_fd, uint16_t port)
{
	const int fd = openat(folder_fd, port_lock_name(port).text,
			      O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0400);

	if (fd < 0)
		return -errno;
	if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd;

	const int err = errno == EWOULDBLOCK ? -EADDRINUSE : -errno;

	close(fd);
	return err;
}

/* A stranger's file system may never answer, so only what the kernel knows already is asked. */
bool port_lock_is_good(int folder_fd, uint16_t port, int fd)
{
	struct statx ours;
	struct statx theirs;

	return statx(folder_fd, port_lock_name(port).text, 0, STATX_INO, &ours) == 0 &&
	       statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &theirs) == 0 &&
	       ours.stx_dev_major == theirs.stx_dev_major &&
	       ours.stx_dev_minor == theirs.stx_dev_minor && ours.stx_ino == theirs.stx_ino &&
	       flock(fd, LOCK_EX | LOCK_NB) == 0;
}

bool port_lock_tidy(int folder_fd, uint16_t port)
{
	const int fd = port_lock_issue(folder_fd, port);

	if (fd >= 0) {
		unlinkat(folder_fd, port_lock_name(port).text, 0);
		close(fd);
	}
	return fd != -EADDRINUSE;
}

/* Clients may have ended while no daemon ran. */
static void port_locks_tidy(int folder_fd, const char *path)
{
	DIR *folder = opendir(path);
	uint16_t port;

	if (folder == NULL)
		return;
	for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
		if (number_parse_u16(entry->d_name, &port))
			port_lock_tidy(folder_fd, port);
	}
	closedir(folder);
}

static bool folder_claim(int fd, const char *path, const char *socket_path)
{
	struct stat status;

	if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
		if (errno == EWOULDBLOCK)
			log_line("Another sluiced serves %s. Stop it, or give another --socket.",
				 socket_path);
		else
			log_line("Cannot lock %s: %m. Give --socket a path on a local file system.",
				 path);
		return false;
	}
	if (fstat(fd, &status) != 0 || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
		log_line("Other users can reach %s, and so take ports. Remove it, or make it this "
			 "user's with mode 0700.",
			 path);
		return false;
	}
	return true;
}

int port_locks_open(const char *socket_path)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.ports", socket_path);
	if (strcmp(socket_path, CONTROL_DEFAULT_PATH) == 0)
		mkdir(CONTROL_DEFAULT_FOLDER, 0755);

	const int fd = mkdir(path, 0700) == 0 || errno == EEXIST
			       ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
			       : -1;

	if (fd < 0) {
		log_line("Cannot use the folder %s: %s. Give --socket a path in a folder that this "
			 "user may write.",
			 path, strerror(errno));
		return -1;
	}
	if (!folder_claim(fd, path, socket_path)) {
		close(fd);
		return -1;
	}
	port_locks_tidy(fd, path);
	return fd;
}

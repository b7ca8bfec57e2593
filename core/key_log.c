/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/key_log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <sodium/utils.h>

#include "drivers/fd.h"

#define VARIABLE "SLUICE_KEY_LOG"

int key_log_open(int *fd, struct driver_error *error)
{
	const char *path = secure_getenv(VARIABLE);
	struct stat status;

	if (path == NULL || path[0] == '\0')
		return 0;
	*fd = fd_lift(
		open(path,
		     O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW,
		     S_IRUSR | S_IWUSR));

	const bool is_link = *fd < 0 && errno == ELOOP;

	if (!is_link && (*fd < 0 || fstat(*fd, &status) != 0))
		return driver_fail(
			error, -errno,
			"Cannot write the key log %.256s: %s. Name another file in " VARIABLE
			", or unset that.",
			path, strerror(errno));
	/* In a shared folder, another user may have made the file, or a link to one of ours. */
	if (is_link || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
	    (status.st_mode & (S_IRGRP | S_IROTH)))
		return driver_fail(error, -EPERM,
				   "The key log %.256s must be an ordinary file of this user's "
				   "that no others can read, and no symbolic link. Run `chmod 600` "
				   "on it, name another, or unset " VARIABLE ".",
				   path);
	if (error->text[0] == '\0')
		(void)driver_fail(error, 0,
				  VARIABLE " is set, so whoever reads %.256s can read and forge "
					   "this endpoint's packets.",
				  path);
	return 0;
}

/* One write for each line, so that those of several processes do not mix. */
static void way_write(int fd, uint64_t cid, const struct cipher_way *way)
{
	char hex[2 * NOISE_BYTES + 1];
	char line[sizeof(KEY_LOG_LABEL) + 32 + sizeof(hex)];
	const int len =
		snprintf(line, sizeof(line), KEY_LOG_LABEL " %016" PRIx64 " %08" PRIx32 " %s\n",
			 cid, (uint32_t)way->first_number,
			 sodium_bin2hex(hex, sizeof(hex), way->secret, NOISE_BYTES));

	/* A log that cannot be written must not stop the traffic. */
	(void)!write(fd, line, (size_t)len);
	sodium_memzero(hex, sizeof(hex));
	sodium_memzero(line, sizeof(line));
}

void key_log_write(int fd, const struct path *path)
{
	way_write(fd, path->cid_out, &path->cipher->tx);
	way_write(fd, path->cid_in, &path->cipher->rx);
}

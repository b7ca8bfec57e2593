/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/sluiced/listener.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "apps/sluiced/closer.h"
#include "apps/sluiced/log.h"

/* Remove the socket that a killed daemon left behind, and nothing else. */
static bool path_clear(const struct sockaddr_un *addr)
{
	struct stat status;

	if (lstat(addr->sun_path, &status) != 0)
		return true;

	const int fd = seqpacket_dial(addr);

	if (S_ISSOCK(status.st_mode) && fd == -ECONNREFUSED && unlink(addr->sun_path) == 0)
		return true;
	if (fd >= 0)
		close(fd);
	log_line("%s is another program's file or socket. Remove it, or give another --socket.",
		 addr->sun_path);
	return false;
}

int listener_open(const struct settings *settings)
{
	struct sockaddr_un addr = { .sun_family = AF_UNIX };

	memcpy(addr.sun_path, settings->socket, sizeof(addr.sun_path));
	if (!path_clear(&addr))
		return -1;

	/* Nobody else may dial until the socket has its group. */
	const mode_t old_mask = umask(077);
	const int fd = seqpacket_listen(&addr);

	umask(old_mask);
	if (fd < 0) {
		if (fd != -EADDRINUSE)
			unlink(addr.sun_path); /* it may have been bound */
		log_line("Cannot make the socket %s: %s. Give another --socket.", addr.sun_path,
			 strerror(-fd));
		return -1;
	}
	if (lchown(addr.sun_path, (uid_t)-1, settings->group) != 0)
		log_line("Cannot give %s to group %u: %s. Name a group that this user is in.",
			 addr.sun_path, settings->group, strerror(errno));
	else if (chmod(addr.sun_path, settings->mode) != 0)
		log_line("Cannot set the mode of %s: %m", addr.sun_path);
	else
		return fd;
	listener_close(settings, fd);
	return -1;
}

void listener_close(const struct settings *settings, int fd)
{
	unlink(settings->socket);
	shutdown(fd, SHUT_RDWR);
	closer_take(&fd); /* connections not yet accepted may have descriptors queued */
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/dpdk/memif_seat.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "drivers/dpdk/memif_socket.h"
#include "drivers/dpdk/pair.h"

/* Bytes of the lock file. */
enum {
	BYTE_SERVER,
	BYTE_CLIENT,
	BYTE_DOOR,     /* held for a moment by whoever comes or goes */
	BYTE_ADDRESSES /* from here on, one for each address */
};

static bool byte_lock(int fd, int command, off_t byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };
	int result;

	do
		result = fcntl(fd, command, &lock);
	while (result < 0 && errno == EINTR);
	return result == 0;
}

/* With a @count of zero, all from @byte on. Closing would not do: a child may share the file. */
static void bytes_unlock(int fd, off_t byte, off_t count)
{
	struct flock lock = { .l_type = F_UNLCK, .l_start = byte, .l_len = count };

	(void)fcntl(fd, F_OFD_SETLK, &lock);
}

static bool byte_claim(struct memif_seat *seat, off_t byte)
{
	if (seat->lock_errno != 0)
		return false;
	if (byte_lock(seat->lock_fd, F_OFD_SETLK, byte))
		return true;
	if (errno != EAGAIN && errno != EACCES)
		seat->lock_errno = errno;
	return false;
}

static bool address_claim(void *seat, struct inet_addr addr)
{
	return byte_claim(seat, BYTE_ADDRESSES + ((off_t)addr.host << 16 | addr.port));
}

static int fail_path(const char *path, int err, struct driver_error *error)
{
	if (driver_is_shortage(-err))
		return driver_fail_shortage(error, -err);
	return driver_fail(error, -err,
			   "Cannot use %s for memif: %s. Choose a path in a directory that exists "
			   "and that you may write to.",
			   path, strerror(err));
}

static int paths_init(struct memif_seat *seat, const char *path, struct driver_error *error)
{
	const size_t room = sizeof(seat->socket.sun_path);
	const bool relative = path[0] != '/';
	char dir[PATH_MAX] = "";

	if (relative && getcwd(dir, sizeof(dir)) == NULL)
		return fail_path(".", errno, error);
	if (snprintf(seat->socket.sun_path, room, "%s%s%s", dir, relative ? "/" : "", path) >=
	    (int)room)
		return driver_fail(error, -ENAMETOOLONG,
				   "The memif path is too long for a socket. Choose one of at most "
				   "%zu bytes, counted from the root.",
				   room - 1);
	(void)snprintf(seat->lock_path, sizeof(seat->lock_path), "%s.lock", seat->socket.sun_path);
	return 0;
}

/* Open the lock file and hold its door. The last to leave may remove it while we wait. */
static int door_enter(struct memif_seat *seat, struct driver_error *error)
{
	for (;;) {
		const int fd =
			open(seat->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
		struct stat file;

		if (fd < 0)
			return fail_path(seat->lock_path, errno, error);
		if (!byte_lock(fd, F_OFD_SETLKW, BYTE_DOOR) || fstat(fd, &file) < 0) {
			const int err = errno;

			close(fd);
			return fail_path(seat->lock_path, err, error);
		}
		if (file.st_nlink > 0) {
			seat->lock_fd = fd;
			return 0;
		}
		close(fd);
	}
}

/* Remove the socket of a server that was killed, and nothing else. */
static int stale_socket_remove(const struct memif_seat *seat, struct driver_error *error)
{
	const char *path = seat->socket.sun_path;
	struct stat file;

	if (lstat(path, &file) < 0)
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return driver_fail(error, -EEXIST,
				   "%s exists and is not a socket. Remove it, or choose another "
				   "memif path.",
				   path);

	const int fd = memif_socket_dial(&seat->socket);

	if (fd == -ECONNREFUSED)
		return unlink(path) < 0 ? fail_path(path, errno, error) : 0;
	if (fd == -EACCES || driver_is_shortage(fd))
		return fail_path(path, -fd, error);
	if (fd >= 0)
		close(fd);
	return driver_fail(error, -EADDRINUSE,
			   "Another program listens at %s. Stop it, or choose another memif path.",
			   path);
}

static int seat_choose(struct memif_seat *seat, const struct device_spec *spec,
		       struct driver_error *error)
{
	seat->server = byte_claim(seat, BYTE_SERVER);
	if (!seat->server && !byte_claim(seat, BYTE_CLIENT))
		return pair_fail_full("memif", spec, error);

	int err =
		pair_address_choose(spec, !seat->server, address_claim, seat, &seat->local, error);

	if (err < 0 || !seat->server)
		return err;
	err = stale_socket_remove(seat, error);
	if (err < 0)
		return err;
	seat->listen_fd = memif_socket_listen(&seat->socket);
	if (seat->listen_fd >= 0)
		return 0;
	if (seat->listen_fd != -EADDRINUSE)
		unlink(seat->socket.sun_path); /* it may have been bound */
	return fail_path(seat->socket.sun_path, -seat->listen_fd, error);
}

int memif_seat_take(struct memif_seat *seat, const struct device_spec *spec,
		    struct driver_error *error)
{
	*seat = (struct memif_seat){ .listen_fd = -1, .socket.sun_family = AF_UNIX };

	int err = paths_init(seat, spec->arg, error);

	if (err == 0)
		err = door_enter(seat, error);
	if (err < 0)
		return err;
	err = seat_choose(seat, spec, error);
	if (seat->lock_errno != 0)
		err = fail_path(seat->lock_path, seat->lock_errno, error);
	if (err < 0)
		memif_seat_leave(seat);
	else
		bytes_unlock(seat->lock_fd, BYTE_DOOR, 1);
	return err;
}

int memif_seat_meet(const struct memif_seat *seat)
{
	return seat->server ? seqpacket_accept(seat->listen_fd) : memif_socket_dial(&seat->socket);
}

void memif_seat_leave(struct memif_seat *seat)
{
	const int fd = seat->lock_fd;

	(void)byte_lock(fd, F_OFD_SETLKW, BYTE_DOOR);
	if (seat->listen_fd >= 0) {
		unlink(seat->socket.sun_path);
		memif_socket_close(&seat->listen_fd);
	}
	if (byte_lock(fd, F_OFD_SETLK, BYTE_SERVER) && byte_lock(fd, F_OFD_SETLK, BYTE_CLIENT))
		unlink(seat->lock_path);
	bytes_unlock(fd, 0, 0);
	close(fd);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/dpdk/memif_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define BACKLOG	     8

/* Room for one descriptor. */
union control {
	char bytes[CMSG_SPACE(sizeof(int))];
	struct cmsghdr align;
};

static int socket_abandon(int fd)
{
	const int err = -errno;

	close(fd);
	return err;
}

int memif_socket_listen(const struct sockaddr_un *addr)
{
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);

	if (fd < 0)
		return -errno;
	if (bind(fd, (const struct sockaddr *)addr, sizeof(*addr)) < 0 || listen(fd, BACKLOG) < 0)
		return socket_abandon(fd);
	return fd;
}

int memif_socket_dial(const struct sockaddr_un *addr)
{
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);

	if (fd < 0)
		return -errno;
	return connect(fd, (const struct sockaddr *)addr, sizeof(*addr)) < 0 ? socket_abandon(fd)
									     : fd;
}

int memif_socket_accept(int listen_fd)
{
	const int fd = accept4(listen_fd, NULL, NULL, SOCKET_FLAGS);

	return fd < 0 ? -errno : fd;
}

void memif_socket_close(int *fd)
{
	if (*fd >= 0) {
		shutdown(*fd, SHUT_RDWR);
		close(*fd);
	}
	*fd = -1;
}

int memif_socket_receive(int fd, struct memif_message *message, int *attached)
{
	union control control;
	struct iovec iov = { .iov_base = message, .iov_len = sizeof(*message) };
	/* Without the padding, which would let a second descriptor in. */
	struct msghdr header = { .msg_iov = &iov,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = CMSG_LEN(sizeof(int)) };
	const ssize_t len = recvmsg(fd, &header, MSG_CMSG_CLOEXEC);

	*attached = -1;
	if (len < 0)
		return errno == EAGAIN ? -EAGAIN : -EPIPE;

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);

	if (rights != NULL && rights->cmsg_type == SCM_RIGHTS)
		memcpy(attached, CMSG_DATA(rights), sizeof(*attached));
	if (len == sizeof(*message))
		return 0;
	if (*attached >= 0)
		close(*attached);
	return -EPIPE;
}

int memif_socket_send(int fd, struct memif_message *message, int attached)
{
	union control control = { 0 };
	struct iovec iov = { .iov_base = message, .iov_len = sizeof(*message) };
	struct msghdr header = { .msg_iov = &iov, .msg_iovlen = 1 };

	if (attached >= 0) {
		control.align = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(attached)),
						  .cmsg_level = SOL_SOCKET,
						  .cmsg_type = SCM_RIGHTS };
		memcpy(control.bytes + CMSG_LEN(0), &attached, sizeof(attached));
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
	}
	return sendmsg(fd, &header, MSG_NOSIGNAL) == sizeof(*message) ? 0 : -EPIPE;
}

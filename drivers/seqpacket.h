/* SPDX-License-Identifier: BSD-3-Clause */
/* Unix sockets that carry whole messages, each with at most one descriptor. Nothing blocks. */
#ifndef SLUICE_DRIVERS_SEQPACKET_H
#define SLUICE_DRIVERS_SEQPACKET_H

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Each gives a socket, or a negative errno. A @name that starts with a zero byte is abstract. */
int seqpacket_listen(const struct sockaddr_un *name);
int seqpacket_dial(const struct sockaddr_un *name);
int seqpacket_accept(int listener);

/* Send @message, with a copy of @attached unless that is -1. 0 or a negative errno. */
int seqpacket_send(int fd, const void *message, size_t len, int attached);

/*
 * 0, with *@attached the caller's to close or -1; -EAGAIN; or -EPIPE if the connection is over or
 * the message is shorter than @len.
 */
int seqpacket_receive(int fd, void *message, size_t len, int *attached);

/*
 * The same, but it lets go of no file that the peer sent, since that can block. *@attached is the
 * caller's even on failure. A second descriptor gives -EPIPE, and what fails stays queued.
 */
int seqpacket_receive_wary(int fd, void *message, size_t len, int *attached);

#endif

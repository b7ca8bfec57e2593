/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sockets by which "shm" endpoints meet. Each user has a set of ports in each network
 * namespace. Anyone can bind or dial an abstract name, so both sides check who the other is.
 */
#ifndef SLUICE_DRIVERS_SHM_SOCKETS_H
#define SLUICE_DRIVERS_SHM_SOCKETS_H

#include "drivers/shm/channel.h"

/* Each gives a non-blocking socket or a negative errno: -EACCES if the peer is another user. */
int shm_socket_listen(uint16_t *port); /* zero picks a port */
int shm_socket_dial(uint16_t port);
int shm_socket_accept(int listener);

/* Create @ch, which is the caller's to close in any case, and send it as from @port. */
int shm_socket_offer(int socket, uint16_t port, struct channel *ch);
/* Join the channel on offer. Returns the caller's port, -EAGAIN, or another negative errno. */
int shm_socket_take_offer(int socket, struct channel *ch);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sockets by which "shm" endpoints meet. Each user has a set of ports in each network
 * namespace. Anyone can bind or dial an abstract name, so both sides check who the other is.
 */
#ifndef SLUICE_DRIVERS_SHM_SOCKETS_H
#define SLUICE_DRIVERS_SHM_SOCKETS_H

#include <sys/socket.h>

#include "drivers/driver.h"
#include "drivers/shm/channel.h"

/* The addresses by which the two ends of a channel know each other. */
struct shm_ends {
	struct net_addr remote;
	struct net_addr local;
};

/*
 * Each gives a non-blocking socket or a negative errno: -EACCES if the peer is another user. The
 * @host is null for the device alone. Beside another it is that one's, or zero for all of ours.
 */
int shm_socket_listen(const struct net_addr *host, uint16_t *port); /* zero picks a port */
int shm_socket_dial(const struct net_addr *host, uint16_t port);
int shm_socket_accept(int listener);

/* Who is at the other end of @socket. If the kernel will not say, that is no user and no process.
 */
struct ucred shm_socket_peer(int socket);

/* Create @ch, which is the caller's to close in any case, and send it. */
int shm_socket_offer(int socket, bool beside, const struct shm_ends *ends, struct channel *ch);
/* Join the channel on offer, and fill in what it says of @ends. -EAGAIN if it has not come. */
int shm_socket_take_offer(int socket, bool beside, struct shm_ends *ends, struct channel *ch);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/shm/sockets.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "drivers/clock.h"
#include "drivers/net/addr.h"
#include "drivers/seqpacket.h"

#define DYNAMIC_PORTS (UINT16_MAX + 1 - INET_FIRST_DYNAMIC_PORT)

/* Changes with the layout of an offer or of a channel. */
#define OFFER_VERSION 1

struct offer {
	uint16_t version;
	uint16_t port;
	struct shm_ends
		ends; /* as the listener is to see them; sent only beside a network device */
};

static size_t offer_bytes(bool beside)
{
	return beside ? sizeof(struct offer) : offsetof(struct offer, ends);
}

static const struct sockaddr_un *port_name(const struct net_addr *host, uint16_t port,
					   struct sockaddr_un *name)
{
	char place[INET_TEXT_BYTES];

	if (host != NULL && inet_has_host(host))
		inet_format(host, place, sizeof(place));
	else
		(void)snprintf(place, sizeof(place), "%s%u", host != NULL ? "*:" : "", port);
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	(void)snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "sluice/shm/%u/%s",
		       geteuid(), place);
	return name;
}

int shm_socket_listen(const struct net_addr *host, uint16_t *port)
{
	struct sockaddr_un name;

	if (*port != 0)
		return seqpacket_listen(port_name(host, *port, &name));

	/* The C library's random numbers end the process if a sandbox refuses getrandom(). */
	const uint32_t first = clock_kernel_ns() % DYNAMIC_PORTS;
	int listener = -EADDRINUSE;

	for (uint32_t i = 0; i < DYNAMIC_PORTS && listener == -EADDRINUSE; i++) {
		*port = INET_FIRST_DYNAMIC_PORT + (first + i) % DYNAMIC_PORTS;
		listener = seqpacket_listen(port_name(host, *port, &name));
	}
	return listener;
}

struct ucred shm_socket_peer(int socket)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0
		       ? peer
		       : (struct ucred){ .uid = (uid_t)-1 };
}

/* Passes on an error, or a socket whose other end is our own user's. */
static int socket_vet(int socket)
{
	if (socket < 0 || shm_socket_peer(socket).uid == geteuid())
		return socket;
	close(socket);
	return -EACCES;
}

int shm_socket_dial(const struct net_addr *host, uint16_t port)
{
	struct sockaddr_un name;

	return socket_vet(seqpacket_dial(port_name(host, port, &name)));
}

int shm_socket_accept(int listener)
{
	return socket_vet(seqpacket_accept(listener));
}

int shm_socket_offer(int socket, bool beside, const struct shm_ends *ends, struct channel *ch)
{
	const struct offer offer = { OFFER_VERSION,
				     ends->local.port,
				     { ends->local, ends->remote } };
	const int memfd = channel_create(ch, CHANNEL_BULK_BYTES);

	if (memfd < 0)
		return memfd;

	const int err = seqpacket_send(socket, &offer, offer_bytes(beside), memfd);

	close(memfd);
	return err;
}

int shm_socket_take_offer(int socket, bool beside, struct shm_ends *ends, struct channel *ch)
{
	struct offer offer;
	int memfd;
	int err = seqpacket_receive(socket, &offer, offer_bytes(beside), &memfd);

	if (err < 0)
		return err;
	if (memfd < 0)
		return -EPROTO;
	err = offer.version == OFFER_VERSION && offer.port != 0 ? channel_join(ch, memfd) : -EPROTO;
	close(memfd);
	if (beside)
		ends->local = inet_with_port(&offer.ends.local, ends->local.port);
	ends->remote = inet_with_port(beside ? &offer.ends.remote : &ends->local, offer.port);
	return err;
}

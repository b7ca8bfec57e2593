/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * SLUICE_PATIENT: telling a peer that is stopped from one that is gone. Both are silent, but the
 * host of the first still answers, and does not refuse our packets. So once a peer has been silent
 * for half its timeout, the kernel calls a port of that host where nothing listens. A refusal of
 * that call starts the timeout again.
 *
 * The call is by TCP, since hosts ration their ICMP. But a host that no packet of ours is known to
 * have reached is asked by UDP, so that a firewall is not taken for a debugger.
 */
#include <sys/socket.h>

#include "core/endpoint.h"
#include "drivers/fd.h"
#include "drivers/net/socket.h"

#define DISCARD_PORT 9

/* How often answers are looked for, and the part of the timeout that they may take. */
#define LOOK_NS	     (20 * MS_NS)
#define ANSWER_PARTS 8

static void inquiry_close(struct inquiries *inquiries, struct inquiry *inquiry)
{
	fd_close(&inquiry->fd);
	*inquiry = inquiries->open[--inquiries->count];
}

static bool inquiry_is_open(const struct inquiries *inquiries, sluice_peer_t handle)
{
	for (uint32_t i = 0; i < inquiries->count; i++) {
		if (inquiries->open[i].peer == handle)
			return true;
	}
	return false;
}

static bool host_has_been_reached(const struct peers *peers, const struct peer *peer)
{
	for (const struct peer *any = peers->slots; any < peers->slots + peers->used_count; any++) {
		if (any->in_use && inet_same_host(&any->route.addr, &peer->route.addr) &&
		    (any->conn.state == CONN_OPEN || any->conn.excused_ns != 0))
			return true;
	}
	return false;
}

/* Returns the socket that will hold the answer, or -1. */
static int host_call(const struct net_addr *addr, int type)
{
	const struct net_addr port = inet_with_port(addr, DISCARD_PORT);
	const union socket_name name = socket_address(&port);
	int fd = socket(addr->family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	if (connect(fd, &name.any, sizeof(name)) != 0
		    ? errno != EINPROGRESS
		    : type == SOCK_DGRAM && send(fd, "", 0, 0) != 0)
		fd_close(&fd);
	return fd;
}

static bool host_has_answered(int fd)
{
	int err = 0;

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){ sizeof(err) });
	return err == ECONNREFUSED;
}

static void peer_excuse(struct sluice_endpoint *ep, struct peer *peer)
{
	/* A refusal counts for one timeout, or until the peer is heard again. */
	const uint64_t refused_ns = peers_cold(&ep->peers, peer)->refused_ns;

	if (refused_ns > peer->conn.heard_ns &&
	    ep->engine.scheduler.polled_ns - refused_ns < conn_timeout_ns(&peer->conn))
		return;
	conn_excuse(&peer->conn);
}

static void peer_inquire(struct sluice_endpoint *ep, struct peer *peer)
{
	struct inquiries *inquiries = &ep->inquiries;
	const uint64_t now_ns = ep->engine.scheduler.now_ns;

	if (inquiry_is_open(inquiries, peer->conn.stream.handle))
		return;
	if (inquiries->count == MAX_INQUIRIES) {
		task_wake_by(&peer->conn.task, now_ns + LOOK_NS);
		return;
	}

	const int fd =
		host_call(&peer->route.addr,
			  host_has_been_reached(&ep->peers, peer) ? SOCK_STREAM : SOCK_DGRAM);

	if (fd < 0)
		return;
	inquiries->open[inquiries->count++] = (struct inquiry){
		.peer = peer->conn.stream.handle,
		.until_ns = now_ns + conn_timeout_ns(&peer->conn) / ANSWER_PARTS,
		.fd = fd,
	};
	ep->maintain_ns = 0;
}

COLD void patience_on_timer(struct sluice_endpoint *ep, struct peer *peer)
{
	const struct conn *conn = &peer->conn;

	if (conn->state == CONN_ENDED || peer->unresolved || conn_timeout_ns(conn) == NEVER ||
	    conn_idle_left_ns(conn) > conn_timeout_ns(conn) / 2)
		return;
	/*
	 * On shm the kernel tells of a death. Other links made of memory have no host to ask, and
	 * the hosts of a made-up world are not those that the kernel would call.
	 */
	if (peer->link->driver->private_link)
		peer_excuse(ep, peer);
	else if (!peer->link->params.memory_link && ep->world.clock_ns == NULL)
		peer_inquire(ep, peer);
}

uint64_t patience_maintain(struct sluice_endpoint *ep)
{
	struct inquiries *inquiries = &ep->inquiries;
	const uint64_t now_ns = ep->engine.scheduler.now_ns;

	for (uint32_t i = inquiries->count; i-- > 0;) {
		struct inquiry *inquiry = &inquiries->open[i];
		struct peer *peer = peers_by_handle(&ep->peers, inquiry->peer);
		const bool answered = peer != NULL && host_has_answered(inquiry->fd);

		if (answered)
			peer_excuse(ep, peer);
		if (answered || now_ns >= inquiry->until_ns)
			inquiry_close(inquiries, inquiry);
	}
	return inquiries->count > 0 ? now_ns + LOOK_NS : NEVER;
}

void patience_close(struct sluice_endpoint *ep)
{
	while (ep->inquiries.count > 0)
		inquiry_close(&ep->inquiries, ep->inquiries.open);
}

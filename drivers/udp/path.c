/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps routes true to the kernel's routing table, and to what ICMP says. */
#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include <linux/errqueue.h>

#include "drivers/net/rtnl.h"
#include "drivers/udp/udp.h"

#define EPOCH_NS	 1000000000
#define ICMP_LIFE_EPOCHS 3

static_assert(sizeof(struct udp_route) <= sizeof(((struct route *)0)->cache), "fits a route");

static bool peer_equal(const struct sockaddr_in *a, const struct sockaddr_in *b)
{
	return a->sin_addr.s_addr == b->sin_addr.s_addr && a->sin_port == b->sin_port;
}

static uint16_t peer_slot(const struct sockaddr_in *peer)
{
	return socket_slot((struct inet_addr){ peer->sin_addr.s_addr, peer->sin_port },
			   UDP_PATH_BITS);
}

static struct udp_path *path_claim(struct udp *udp, const struct sockaddr_in *peer)
{
	struct udp_path *path = &udp->paths[peer_slot(peer)];

	if (!peer_equal(&path->peer, peer))
		*path = (struct udp_path){ .peer = *peer, .changes = path->changes };
	return path;
}

static void path_doubt(struct udp_path *path)
{
	path->epoch = 0;
	path->changes++;
}

/* The kernel keeps each path's MTU: it lowers it on ICMP, and lets that expire. */
static void path_ask(struct udp *udp, struct udp_path *path)
{
	static const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
	int mtu = udp->drv.datagram_bytes + INET_HEADERS_BYTES;
	socklen_t len = sizeof(mtu);

	path->route_errno = 0;
	if (connect(udp->probe_fd, (struct sockaddr *)&path->peer, sizeof(path->peer)) != 0 ||
	    getsockopt(udp->probe_fd, SOL_IP, IP_MTU, &mtu, &len) != 0)
		path->route_errno = errno;
	/* Or it would keep this path's source address for the next. */
	(void)connect(udp->probe_fd, &nowhere, sizeof(nowhere));

	const int bytes = (mtu > INET_MIN_MTU ? mtu : INET_MIN_MTU) - INET_HEADERS_BYTES;

	path->datagram_bytes = bytes < udp->drv.datagram_bytes ? bytes : udp->drv.datagram_bytes;
	path->epoch = udp->epoch;
}

const struct udp_path *udp_path_refused(const struct udp *udp, struct inet_addr peer)
{
	const struct sockaddr_in name = socket_address(peer);
	const struct udp_path *path = &udp->paths[peer_slot(&name)];
	const bool recent = udp->epoch - path->icmp_epoch < ICMP_LIFE_EPOCHS;

	return peer_equal(&path->peer, &name) && path->icmp_errno != 0 && recent ? path : NULL;
}

void udp_route_refresh(struct udp *udp, struct route *route)
{
	struct udp_route *cached = udp_route_of(route);
	struct udp_path *path = path_claim(udp, &cached->peer);

	if (path->epoch != udp->epoch)
		path_ask(udp, path);
	if (udp->epoch - path->icmp_epoch >= ICMP_LIFE_EPOCHS)
		path->icmp_errno = 0;
	route->datagram_bytes = path->datagram_bytes;
	route->unreachable = path->route_errno != 0 || path->icmp_errno != 0;
	cached->no_trains = !udp->sends_trains;
	cached->generation = udp_generation(udp, cached);
}

void udp_route_init(struct driver *drv, struct route *route)
{
	struct udp *udp = udp_of(drv);
	struct udp_route *cached = udp_route_of(route);
	const struct inet_addr peer = inet_from_net_addr(&route->addr);

	*cached = (struct udp_route){ .peer = socket_address(peer) };
	cached->slot = peer_slot(&cached->peer);

	const struct udp_caller *caller = &udp->callers[cached->slot];

	/* Answer from the address that was called: a firewall on the way expects no other. */
	if (caller->peer.host == peer.host && caller->peer.port == peer.port)
		cached->source_host = caller->called_host;
	udp_route_refresh(udp, route);
}

void udp_route_from(struct driver *drv, struct route *route, uint16_t port)
{
	udp_route_of(route)->socket = udp_of(drv)->socket_at[port];
}

void udp_route_failed(struct udp *udp, struct route *route, int err)
{
	struct udp_route *cached = udp_route_of(route);
	struct udp_path *path = path_claim(udp, &cached->peer);

	if (path->route_errno == err && route->unreachable)
		return;
	path_doubt(path);
	udp_route_refresh(udp, route);
	/* There is a way, but not from our source: this host has given that address up. */
	if (err == ENETUNREACH && path->route_errno == 0)
		cached->source_host = 0;
}

/* The kernel reports a neighbour of its own that does not answer as if from our own address. */
static bool find_silent_hop(uint32_t reporter, uint32_t to, uint32_t *hop)
{
	struct rtnl_route to_reporter;
	struct rtnl_route route;
	struct rtnl rtnl = { 0 };
	const bool found = rtnl_open(&rtnl) == 0 &&
			   rtnl_route_get(&rtnl, 0, reporter, &to_reporter) == 0 &&
			   !to_reporter.plain && rtnl_route_get(&rtnl, 0, to, &route) == 0;

	rtnl_close(&rtnl);
	if (found)
		*hop = route.next_hop;
	return found;
}

void udp_route_explain(struct driver *drv, const struct route *route, char *text, size_t len)
{
	const struct udp_route *cached = (const struct udp_route *)route->cache;
	const struct udp_path *path = &udp_of(drv)->paths[cached->slot];
	const bool icmp = peer_equal(&path->peer, &cached->peer) && path->icmp_errno != 0;
	char host[INET_ADDRSTRLEN];
	uint32_t hop;

	inet_ntop(AF_INET, icmp ? &path->icmp_host : &cached->peer.sin_addr.s_addr, host,
		  sizeof(host));
	if (!icmp)
		(void)snprintf(text, len, "no route to %s", host);
	else if (path->icmp_errno == ECONNREFUSED)
		(void)snprintf(text, len, "%s says that nothing listens on port %u", host,
			       route->addr.port);
	else if (find_silent_hop(path->icmp_host, cached->peer.sin_addr.s_addr, &hop))
		(void)snprintf(text, len, "next hop %s does not answer ARP",
			       inet_ntop(AF_INET, &hop, host, sizeof(host)));
	else
		(void)snprintf(text, len, "%s says that the host is unreachable", host);
}

/* Whether @report came by ICMP. Our own failed sends are queued too, and need nothing more. */
static bool report_apply(struct udp *udp, const struct sockaddr_in *peer,
			 const struct sock_extended_err *report)
{
	if (report->ee_origin != SO_EE_ORIGIN_ICMP)
		return false;

	struct udp_path *path = path_claim(udp, peer);

	if (report->ee_errno == EMSGSIZE) {
		path_doubt(path);
		return true;
	}
	path->changes += path->icmp_errno == 0;
	path->icmp_errno = (int)report->ee_errno;
	path->icmp_host = ((const struct sockaddr_in *)SO_EE_OFFENDER(report))->sin_addr.s_addr;
	path->icmp_epoch = udp->epoch;
	return true;
}

/* Whatever is left over fails the next call on the socket, which brings us back here. */
unsigned int udp_read_errors(struct udp *udp, int fd)
{
	unsigned int count = 0;

	for (int i = 0; i < 4 * DRIVER_BURST; i++) {
		struct sockaddr_in peer;
		alignas(struct cmsghdr) char control[256];
		struct msghdr header = { .msg_name = &peer,
					 .msg_namelen = sizeof(peer),
					 .msg_control = control,
					 .msg_controllen = sizeof(control) };

		if (recvmsg(fd, &header, MSG_ERRQUEUE) < 0)
			break;
		for (struct cmsghdr *c = CMSG_FIRSTHDR(&header); c; c = CMSG_NXTHDR(&header, c)) {
			if (c->cmsg_level == SOL_IP && c->cmsg_type == IP_RECVERR)
				count += report_apply(udp, &peer, (const void *)CMSG_DATA(c));
		}
	}
	udp->reports += count;
	return count;
}

uint64_t udp_maintain(struct driver *drv, uint64_t now_ns)
{
	struct udp *udp = udp_of(drv);

	udp->epoch++;
	udp_read_errors(udp, udp->sockets[0].fd);
	for (unsigned int i = 0; i < udp->socket_count; i++)
		udp_socket_count_drops(udp, &udp->sockets[i]);
	return now_ns + EPOCH_NS;
}

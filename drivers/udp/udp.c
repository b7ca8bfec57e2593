/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of the "udp" device, and its sockets: one for each port, behind one epoll descriptor. */
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/udp.h>
#include <stdlib.h>

#include <linux/if.h>
#include <linux/sock_diag.h>

#include "drivers/fd.h"
#include "drivers/mapping.h"
#include "drivers/udp/udp.h"

#define SOCKET_BUFFER_BYTES	 (4 << 20)
#define KERNEL_SOCK_BUFFER_BYTES (16 << 20) /* as many jumbo frames as the ring beside it holds */
#define USUAL_BUFFER_BYTES	 212992 /* net.core.rmem_default, where the kernel will not say */
#define MIN_CHARGE_BYTES	 4096	/* NIC drivers cut larger pages into pieces of this size */
#define SKB_OVERHEAD_BYTES	 512

/*
 * The kernel charges a socket for the memory under each datagram, which a NIC may hand out in
 * powers of two. It also refunds up to a quarter of the buffer late.
 */
static uint16_t slots_within(int buffer_bytes, int mtu)
{
	int charge_bytes = MIN_CHARGE_BYTES;

	while (charge_bytes < mtu + SKB_OVERHEAD_BYTES)
		charge_bytes *= 2;

	const int slots = buffer_bytes / 4 * 3 / (charge_bytes + SKB_OVERHEAD_BYTES);

	return slots > 0 ? (uint16_t)slots : 1;
}

/* Only CAP_NET_ADMIN may use the @forcing option, to pass net.core.rmem_max or wmem_max. */
static int buffer_size(int fd, int name, int forcing, int wanted_bytes)
{
	int bytes = USUAL_BUFFER_BYTES;

	if (!fd_set_option(fd, SOL_SOCKET, forcing, wanted_bytes))
		fd_set_option(fd, SOL_SOCKET, name, wanted_bytes);
	(void)getsockopt(fd, SOL_SOCKET, name, &bytes, &(socklen_t){ sizeof(bytes) });
	return bytes;
}

/* A sandbox or an emulator may lack any option. False only if one that was asked for is missing. */
static bool socket_tune(struct udp *udp, int fd)
{
	const int wanted_bytes = udp->kernel_sock ? KERNEL_SOCK_BUFFER_BYTES : SOCKET_BUFFER_BYTES;

	udp->drv.rx_slots = slots_within(buffer_size(fd, SO_RCVBUF, SO_RCVBUFFORCE, wanted_bytes),
					 udp->drv.datagram_bytes + INET_HEADERS_BYTES);
	udp->send_buffer_bytes = buffer_size(fd, SO_SNDBUF, SO_SNDBUFFORCE, wanted_bytes);
	udp->has_gso = fd_set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
	fd_set_option(fd, SOL_UDP, UDP_GRO, 1);
	udp->drv.times_arrivals = fd_set_option(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
	fd_set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
	fd_set_option(fd, SOL_IP, IP_RECVERR, 1);
	fd_set_option(fd, SOL_IP, IP_RECVTOS, 1);
	fd_set_option(fd, SOL_IP, IP_PKTINFO, udp->wildcard);
	udp->has_tos = fd_set_option(fd, SOL_IP, IP_TOS, udp->tos | ECN_CAPABLE);
	return (udp->has_tos || udp->tos == 0) &&
	       (!udp->kernel_sock || fd_set_option(fd, SOL_SOCKET, SO_NO_CHECK, 1));
}

static int fail_socket(struct driver_error *error)
{
	return driver_fail(error, -errno,
			   "Cannot set up a UDP socket: %s. Check `ulimit -n`, and any "
			   "sandbox around the process.",
			   strerror(errno));
}

static int socket_open(struct udp *udp, struct udp_socket *sock, struct inet_addr *local,
		       struct driver_error *error)
{
	int fd = fd_lift(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	const int err = fd >= 0 && socket_tune(udp, fd) ? socket_bind(fd, local, error)
							: fail_socket(error);

	if (err < 0)
		fd_close(&fd);
	*sock = (struct udp_socket){ .fd = fd, .host = local->host, .port = ntohs(local->port) };
	return err;
}

bool udp_sockets_watch(struct udp *udp)
{
	udp->watched = udp->watched || fd_watch(udp->drv.wait_fd, udp->sockets[0].fd, 0);
	return udp->watched;
}

static int sockets_open(struct udp *udp, struct inet_addr *local, struct driver_error *error)
{
	udp->drv.wait_fd = fd_lift(epoll_create1(EPOLL_CLOEXEC));
	udp->resolver.fd = -1;
	if (udp->drv.wait_fd < 0)
		return fail_socket(error);
	udp->socket_count = 1;

	const int err = socket_open(udp, &udp->sockets[0], local, error);

	return err < 0 ? err
		       : resolver_open(&udp->resolver, udp->wildcard ? 0 : local->host, error);
}

void udp_socket_count_drops(struct udp *udp, struct udp_socket *sock)
{
	uint32_t memory[SK_MEMINFO_VARS];
	socklen_t len = sizeof(memory);

	/* Behind a netdev, the count includes what the filter left for the bypass to read. */
	if (udp->kernel_sock || sock->fd < 0 ||
	    getsockopt(sock->fd, SOL_SOCKET, SO_MEMINFO, memory, &len) != 0)
		return;
	udp->drv.drops.rx += memory[SK_MEMINFO_DROPS] - sock->drops;
	sock->drops = memory[SK_MEMINFO_DROPS];
}

static bool port_is_held(const struct udp *udp, uint16_t port)
{
	return udp->socket_at[port] != 0 || port == udp->sockets[0].port;
}

int udp_socket_add(struct udp *udp, struct inet_addr *local, struct driver_error *error)
{
	unsigned int index = udp->socket_count;

	for (unsigned int i = udp->socket_count; i-- > 0;) {
		const struct udp_socket *other = &udp->sockets[i];

		if (other->fd < 0)
			index = i;
		else if (other->host == local->host && other->port == ntohs(local->port))
			return 0;
	}
	if (!port_is_held(udp, ntohs(local->port)) && udp->port_count == DRIVER_MAX_PORTS)
		return inet_fail_no_ports(error);
	if (index == UDP_SOCKETS)
		return driver_fail(error, -ENOSPC,
				   "The device has its limit of %d sockets, one for each port at "
				   "each address. Give the local address a host.",
				   UDP_SOCKETS);

	struct udp_socket *sock = &udp->sockets[index];
	int err = socket_open(udp, sock, local, error);

	if (err == 0 && (!udp_sockets_watch(udp) || !fd_watch(udp->drv.wait_fd, sock->fd, index)))
		err = fail_socket(error);
	if (err < 0) {
		fd_close(&sock->fd);
		return err;
	}
	udp->socket_count += index == udp->socket_count;
	if (!port_is_held(udp, sock->port)) {
		udp->socket_at[sock->port] = (uint16_t)index;
		udp->port_count++;
	}
	return 0;
}

void udp_socket_remove(struct udp *udp, struct udp_socket *sock)
{
	udp_socket_count_drops(udp, sock);
	fd_unwatch(udp->drv.wait_fd, sock->fd);
	fd_close(&sock->fd);
}

static int udp_port_take(struct driver *drv, uint16_t *port, struct driver_error *error)
{
	struct udp *udp = udp_of(drv);
	struct inet_addr local = { udp->sockets[0].host, htons(*port) };
	const int err = port_is_held(udp, *port) ? socket_fail_bind(EADDRINUSE, local, error)
						 : udp_socket_add(udp, &local, error);

	if (err == 0)
		*port = ntohs(local.port);
	return err;
}

void udp_port_give_up(struct driver *drv, uint16_t port)
{
	struct udp *udp = udp_of(drv);

	if (udp->socket_at[port] == 0)
		return;
	for (unsigned int i = 0; i < udp->socket_count; i++) {
		if (udp->sockets[i].fd >= 0 && udp->sockets[i].port == port)
			udp_socket_remove(udp, &udp->sockets[i]);
	}
	udp->socket_at[port] = 0;
	udp->port_count--;
}

static unsigned int udp_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	return buffers_lend(&udp_of(drv)->tx, dgrams, count);
}

static void udp_tx_free(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	buffers_take_back(&udp_of(drv)->tx, dgrams, count);
}

static int udp_addr_parse(struct driver *drv, const char *text, struct net_addr *addr)
{
	return udp_of(drv)->wildcard ? inet_parse_peer_of(drv, text, htonl(INADDR_LOOPBACK), addr)
				     : inet_addr_parse(drv, text, addr);
}

static void udp_close(struct driver *drv)
{
	struct udp *udp = udp_of(drv);

	for (unsigned int i = 0; i < udp->socket_count; i++)
		fd_close(&udp->sockets[i].fd);
	resolver_close(&udp->resolver);
	fd_close(&udp->drv.wait_fd);
	free(udp);
}

static void udp_prefault(struct driver *drv)
{
	mapping_touch((struct mapping){ drv, udp_of(drv)->bytes });
}

static const struct driver_ops udp_ops = {
	.rx_burst = udp_rx_burst,
	.rx_source = udp_rx_source,
	.tx_alloc = udp_tx_alloc,
	.tx_burst = udp_tx_burst,
	.tx_free = udp_tx_free,
	.route_init = udp_route_init,
	.route_explain = udp_route_explain,
	.addr_parse = udp_addr_parse,
	.addr_format = inet_format,
	.host_is_local = inet_host_is_local,
	.maintain = udp_maintain,
	.arm = udp_arm,
	.port_take = udp_port_take,
	.port_give_up = udp_port_give_up,
	.rx_port = udp_rx_port,
	.route_from = udp_route_from,
	.prefault = udp_prefault,
	.disown = udp_close,
	.close = udp_close,
};

/*
 * What to call a wildcard bind: the first address that another host could use, or loopback. This
 * asks for the carrier itself, which IFF_RUNNING follows up to a second late.
 */
static int host_to_advertise(uint32_t *host, struct driver_error *error)
{
	struct ifaddrs *all;

	*host = htonl(INADDR_LOOPBACK);
	/* A sandbox may forbid the question. */
	if (getifaddrs(&all) != 0)
		return driver_is_shortage(-errno) ? driver_fail_shortage(error, -errno) : 0;
	for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next) {
		if (one->ifa_addr != NULL && one->ifa_addr->sa_family == AF_INET &&
		    (one->ifa_flags & (IFF_LOWER_UP | IFF_LOOPBACK)) == IFF_LOWER_UP) {
			*host = ((const struct sockaddr_in *)one->ifa_addr)->sin_addr.s_addr;
			break;
		}
	}
	freeifaddrs(all);
	return 0;
}

static int udp_create(const struct device_spec *spec, bool kernel_sock, uint32_t host,
		      struct driver **drv, struct driver_error *error)
{
	const size_t stride_bytes = (spec->mtu + 63U) & ~63U;
	const size_t bytes = sizeof(struct udp) + BUFFERS_COUNT * stride_bytes;
	struct udp *udp = calloc(1, bytes);

	if (udp == NULL)
		return driver_fail_shortage(error, -ENOMEM);
	udp->drv = (struct driver){
		.ops = &udp_ops,
		.datagram_bytes = spec->mtu - INET_HEADERS_BYTES,
		.jitter_ns = DRIVER_KERNEL_JITTER_NS,
		.numa_node = -1,
	};
	udp->wildcard = spec->local.host == 0;
	udp->bytes = bytes;
	udp->tos = (uint8_t)(spec->dscp << 2);
	udp->kernel_sock = kernel_sock;
	udp_paths_init(udp);
	buffers_init(&udp->tx, udp->tx_memory, stride_bytes);

	struct inet_addr local = { host, spec->local.port };
	int err = sockets_open(udp, &local, error);

	if (err == 0 && host == 0)
		err = host_to_advertise(&local.host, error);
	if (err < 0) {
		udp_close(&udp->drv);
		return err;
	}
	udp->drv.addr = inet_to_net_addr(local);
	udp_rx_init(udp);
	*drv = &udp->drv;
	return 0;
}

int udp_open(const struct device_spec *spec, struct driver **drv, struct driver_error *error)
{
	return udp_create(spec, false, spec->local.host, drv, error);
}

int udp_open_behind(const struct device_spec *spec, uint32_t host, struct driver **drv,
		    struct driver_error *error)
{
	return udp_create(spec, true, host, drv, error);
}

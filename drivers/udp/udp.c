/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of the "udp" device, and its sockets: one for each port, behind one epoll descriptor. */
#include <assert.h>
#include <errno.h>
#include <netinet/udp.h>
#include <stdlib.h>

#include <linux/sock_diag.h>

#include "drivers/fd.h"
#include "drivers/mapping.h"
#include "drivers/net/advertise.h"
#include "drivers/udp/udp.h"

#define SOCKET_BUFFER_BYTES	 (4 << 20)
#define KERNEL_SOCK_BUFFER_BYTES (16 << 20) /* as many jumbo frames as the ring beside it holds */
#define SPARE_BUFFER_BYTES	 (64 << 10)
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

static int buffer_wanted_bytes(const struct udp *udp)
{
	return udp->kernel_sock ? KERNEL_SOCK_BUFFER_BYTES : SOCKET_BUFFER_BYTES;
}

/* Set an option that each family has its own name for. IPv4's rules a dual-stack socket's IPv4. */
static bool ip_option_set(int fd, int family, int ipv4_name, int ipv6_name, int value)
{
	const bool set = fd_set_option(fd, SOL_IP, ipv4_name, value);

	return (family == AF_INET || fd_set_option(fd, SOL_IPV6, ipv6_name, value)) && set;
}

static_assert(IP_PMTUDISC_DO == IPV6_PMTUDISC_DO, "one value serves both");

/* A sandbox or an emulator may lack any option. False only if one that was asked for is missing. */
static bool socket_tune_transmit(struct udp *udp, int fd, int family)
{
	udp->send_buffer_bytes =
		buffer_size(fd, SO_SNDBUF, SO_SNDBUFFORCE, buffer_wanted_bytes(udp));
	udp->has_gso = fd_set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
	ip_option_set(fd, family, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_DO);
	udp->has_tos = ip_option_set(fd, family, IP_TOS, IPV6_TCLASS, udp->tos | ECN_CAPABLE);
	return (udp->has_tos || udp->tos == 0) &&
	       (!udp->kernel_sock || fd_set_option(fd, SOL_SOCKET, SO_NO_CHECK, 1)) &&
	       socket_confine(fd, udp->ifindex);
}

static void socket_tune_receive(struct udp *udp, int fd, int family)
{
	udp->drv.rx_slots =
		slots_within(buffer_size(fd, SO_RCVBUF, SO_RCVBUFFORCE, buffer_wanted_bytes(udp)),
			     udp->drv.datagram_bytes + INET_HEADERS_BYTES);
	fd_set_option(fd, SOL_UDP, UDP_GRO, 1);
	/* Once it has been on, GRO looks for the socket and never takes its flows for forwarded. */
	if (family == AF_INET6 && !udp->gro_ipv6)
		fd_set_option(fd, SOL_UDP, UDP_GRO, 0);
	udp->drv.times_arrivals = fd_set_option(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1);
	ip_option_set(fd, family, IP_RECVERR, IPV6_RECVERR, 1);
	ip_option_set(fd, family, IP_RECVTOS, IPV6_RECVTCLASS, 1);
	ip_option_set(fd, family, IP_PKTINFO, IPV6_RECVPKTINFO, udp->wildcard);
}

/* Nobody reads what comes to it. But only its error queue tells a bypass that a path is narrow. */
static void socket_tune_spare(const struct udp *udp, int fd, int family)
{
	fd_set_option(fd, SOL_SOCKET, SO_RCVBUF, udp->kernel_sock ? SPARE_BUFFER_BYTES : 0);
	if (udp->kernel_sock)
		ip_option_set(fd, family, IP_RECVERR, IPV6_RECVERR, 1);
}

static int fail_socket(struct driver_error *error)
{
	if (errno == EAFNOSUPPORT)
		return driver_fail(
			error, -errno,
			"This kernel, or a sandbox, allows no IPv6 sockets. Give an IPv4 "
			"address, or leave the host out.");
	return driver_fail(error, -errno,
			   "Cannot set up a UDP socket: %s. Check `ulimit -n`, and any "
			   "sandbox around the process.",
			   strerror(errno));
}

static int socket_open(struct udp *udp, struct udp_socket *sock, struct net_addr *local,
		       struct driver_error *error)
{
	int family = inet_has_host(local) ? local->family : AF_UNSPEC;
	int fd = socket_create(&family);
	int err = fd >= 0 && socket_tune_transmit(udp, fd, family) ? 0 : fail_socket(error);

	if (err == 0 && sock < &udp->sockets[UDP_SOCKETS])
		socket_tune_receive(udp, fd, family);
	else if (err == 0)
		socket_tune_spare(udp, fd, family);
	if (err == 0)
		err = socket_bind(fd, family, local, error);
	if (err < 0)
		fd_close(&fd);
	if (sock == udp->sockets)
		udp->family = family;
	*sock = (struct udp_socket){ .fd = fd, .local = *local };
	return err;
}

uint16_t udp_spare_port(struct udp *udp, unsigned int spare)
{
	if (spare < 1 || spare > DRIVER_SPARE_PORTS)
		return 0;

	const unsigned int index = UDP_SOCKETS + spare - 1;
	struct udp_socket *sock = &udp->sockets[index];
	struct net_addr local =
		udp->wildcard ? (struct net_addr){ 0 } : inet_with_port(&udp->drv.addr, 0);

	if (sock->fd < 0 && socket_open(udp, sock, &local, NULL) == 0)
		udp->socket_at[local.port] = (uint16_t)index;
	return sock->local.port;
}

bool udp_sockets_watch(struct udp *udp)
{
	udp->watched = udp->watched || fd_watch(udp->drv.wait_fd, udp->sockets[0].fd, 0);
	return udp->watched;
}

static int sockets_open(struct udp *udp, struct net_addr *local, struct driver_error *error)
{
	udp->drv.wait_fd = fd_lift(epoll_create1(EPOLL_CLOEXEC));
	if (udp->drv.wait_fd < 0)
		return fail_socket(error);
	udp->socket_count = 1;

	const int err = socket_open(udp, &udp->sockets[0], local, error);

	return err < 0 ? err
		       : resolver_open(&udp->resolver,
				       udp->wildcard ? &(struct net_addr){ 0 } : local,
				       udp->ifindex, error);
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
	return udp->socket_at[port] != 0 || port == udp->sockets[0].local.port;
}

static bool port_is_spare(const struct udp *udp, uint16_t port)
{
	return udp->socket_at[port] >= UDP_SOCKETS;
}

/* One that is bound at a link-local address can send only by that link. */
struct udp_socket *udp_socket_near(struct udp *udp, const struct net_addr *local)
{
	struct udp_socket *found = NULL;
	unsigned int index = udp->socket_at[local->port];

	do {
		struct udp_socket *sock = &udp->sockets[index];

		if (net_addr_equal(&sock->local, local) || !inet_has_host(&sock->local))
			return sock;
		if (sock->local.family == local->family &&
		    (found == NULL || !inet_is_link_local(&sock->local)))
			found = sock;
		index = sock->next;
	} while (index != 0);
	return found;
}

int udp_socket_add(struct udp *udp, struct net_addr *local, struct driver_error *error)
{
	const struct udp_socket *near = udp_socket_near(udp, local);
	unsigned int index = 0;

	if (near != NULL && net_addr_equal(&near->local, local))
		return 0;
	while (index < udp->socket_count && udp->sockets[index].fd >= 0)
		index++;
	if (port_is_spare(udp, local->port))
		return socket_fail_bind(EADDRINUSE, local, error);
	if (!port_is_held(udp, local->port) && udp->port_count == DRIVER_MAX_PORTS)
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
	if (port_is_held(udp, local->port)) {
		struct udp_socket *first = &udp->sockets[udp->socket_at[local->port]];

		sock->next = first->next;
		first->next = (uint16_t)index;
	} else {
		udp->socket_at[local->port] = (uint16_t)index;
		udp->port_count++;
	}
	return 0;
}

void udp_socket_remove(struct udp *udp, struct udp_socket *sock)
{
	struct udp_socket *before = &udp->sockets[udp->socket_at[sock->local.port]];

	while (before != sock && &udp->sockets[before->next] != sock)
		before = &udp->sockets[before->next];
	before->next = sock->next;
	udp_socket_count_drops(udp, sock);
	fd_unwatch(udp->drv.wait_fd, sock->fd);
	fd_close(&sock->fd);
}

static int udp_port_take(struct driver *drv, uint16_t *port, struct driver_error *error)
{
	struct udp *udp = udp_of(drv);
	struct net_addr local = inet_with_port(&udp->sockets[0].local, *port);
	const int err = port_is_held(udp, *port) ? socket_fail_bind(EADDRINUSE, &local, error)
						 : udp_socket_add(udp, &local, error);

	if (err == 0)
		*port = local.port;
	return err;
}

void udp_port_give_up(struct driver *drv, uint16_t port)
{
	struct udp *udp = udp_of(drv);

	if (udp->socket_at[port] == 0 || port_is_spare(udp, port))
		return;
	for (unsigned int i = 0; i < udp->socket_count; i++) {
		if (udp->sockets[i].fd >= 0 && udp->sockets[i].local.port == port)
			udp_socket_remove(udp, &udp->sockets[i]);
	}
	udp->socket_at[port] = 0;
	udp->port_count--;
}

static unsigned int udp_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct udp *udp = udp_of(drv);

	/* Full datagrams in a row then lie end to end, and the kernel copies them as one. */
	if (udp->tx.free_count == BUFFERS_COUNT)
		buffers_init(&udp->tx, udp->tx_memory, udp->stride_bytes);
	count = buffers_lend(&udp->tx, dgrams, count);
	for (unsigned int i = 0; i < count; i++)
		dgrams[i].gap.len_bytes = 0;
	return count;
}

static void udp_tx_free(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	buffers_take_back(&udp_of(drv)->tx, dgrams, count);
}

static int udp_addr_parse(struct driver *drv, const char *text, struct net_addr *addr)
{
	const struct udp *udp = udp_of(drv);
	struct inet_reach reach = inet_reach_from(drv->addr);

	if (udp->wildcard && udp->family == AF_INET6)
		reach.family = AF_UNSPEC;
	if (udp->ifindex != 0)
		reach.zone = udp->ifindex;
	else if (udp->wildcard)
		reach.default_host = inet_address(htonl(INADDR_LOOPBACK), 0);
	return inet_parse_peer_of(drv, text, reach, addr);
}

static void udp_close(struct driver *drv)
{
	struct udp *udp = udp_of(drv);

	for (unsigned int i = 0; i < udp->socket_count; i++)
		fd_close(&udp->sockets[i].fd);
	for (unsigned int i = 0; i < DRIVER_SPARE_PORTS; i++)
		fd_close(&udp->sockets[UDP_SOCKETS + i].fd);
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
	.rx_destination = udp_rx_destination,
	.tx_alloc = udp_tx_alloc,
	.tx_burst = udp_tx_burst,
	.tx_free = udp_tx_free,
	.route_init = udp_route_init,
	.route_explain = udp_route_explain,
	.addr_parse = udp_addr_parse,
	.addr_format = inet_format,
	.host_is_local = socket_host_is_local,
	.maintain = udp_maintain,
	.arm = udp_arm,
	.port_take = udp_port_take,
	.port_give_up = udp_port_give_up,
	.prefault = udp_prefault,
	.disown = udp_close,
	.close = udp_close,
};

/* What to call a wildcard bind. The last resort is loopback, unless it is on one @interface. */
static int host_advertise(struct udp *udp, const char *interface, struct driver_error *error)
{
	struct sockaddr_storage best;
	const int err = advertise_choose(udp->family == AF_INET ? AF_INET : AF_UNSPEC,
					 udp->ifindex != 0 ? interface : NULL, &best);
	/* A sandbox may forbid the question. */
	const struct net_addr host = err == 0 ? socket_peer((const struct sockaddr *)&best)
					      : inet_address(htonl(INADDR_LOOPBACK), 0);

	if (driver_is_shortage(err))
		return driver_fail_shortage(error, err);
	if (err < 0 && udp->ifindex != 0)
		return driver_fail(
			error, -EADDRNOTAVAIL,
			"%s has no IP address. Run `ip address add ADDRESS/PREFIX dev %s`.",
			interface, interface);
	udp->drv.addr = inet_with_port(&host, udp->drv.addr.port);
	return 0;
}

/* Find the interface called @name, unless that is empty, and make it the zone of drv.addr. */
static int interface_choose(struct udp *udp, const char *name, struct driver_error *error)
{
	const int index = name[0] != '\0' ? inet_interface_index(name) : 0;

	if (driver_is_shortage(index))
		return driver_fail_shortage(error, index);
	if (index < 0)
		return driver_fail(
			error, index,
			"There is no interface called \"%.64s\". Choose one that `ip link` "
			"shows, and give any local address separately.",
			name);
	udp->ifindex = (uint32_t)index;
	if (inet_zone_settle(&udp->drv.addr, udp->ifindex) < 0)
		return driver_fail(error, -ENODEV, "%s is %s.", inet_text(&udp->drv.addr).text,
				   inet_fault(-ENODEV));
	return 0;
}

static int udp_create(const struct device_spec *spec, bool kernel_sock, bool gro_ipv6,
		      const struct net_addr *host, struct driver **drv, struct driver_error *error)
{
	const size_t stride_bytes = (spec->mtu - INET_HEADERS_BYTES + 3U) & ~3U;
	const size_t bytes = sizeof(struct udp) + BUFFERS_COUNT * stride_bytes;
	struct udp *udp = calloc(1, bytes);

	if (udp == NULL)
		return driver_fail_shortage(error, -ENOMEM);
	udp->drv = (struct driver){
		.ops = &udp_ops,
		.addr = inet_with_port(host, spec->local.port),
		.datagram_bytes = spec->mtu - INET_HEADERS_BYTES,
		.jitter_ns = DRIVER_KERNEL_JITTER_NS,
		.polls_kernel = true,
		.takes_long_bursts = true,
		.gathers = true,
		.has_spare_ports = true,
		.numa_node = -1,
		.wait_fd = -1,
	};
	udp->resolver.fd = -1;
	for (unsigned int i = 0; i < DRIVER_SPARE_PORTS; i++)
		udp->sockets[UDP_SOCKETS + i].fd = -1;
	udp->wildcard = !inet_has_host(&spec->local);
	udp->bytes = bytes;
	udp->stride_bytes = stride_bytes;
	udp->tos = (uint8_t)(spec->dscp << 2);
	udp->kernel_sock = kernel_sock;
	udp->gro_ipv6 = gro_ipv6;
	udp_paths_init(udp);
	buffers_init(&udp->tx, udp->tx_memory, stride_bytes);

	int err = interface_choose(udp, spec->arg, error);

	if (err == 0)
		err = sockets_open(udp, &udp->drv.addr, error);
	if (err == 0 && !inet_has_host(host))
		err = host_advertise(udp, spec->arg, error);
	if (err < 0) {
		udp_close(&udp->drv);
		return err;
	}
	udp_rx_init(udp);
	*drv = &udp->drv;
	return 0;
}

int udp_open(const struct device_spec *spec, struct driver **drv, struct driver_error *error)
{
	return udp_create(spec, false, true, &spec->local, drv, error);
}

int udp_open_behind(const struct device_spec *spec, const struct net_addr *host, bool gro_ipv6,
		    struct driver **drv, struct driver_error *error)
{
	return udp_create(spec, true, gro_ipv6, host, drv, error);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The sockets of the "udp" device: one for each port, all behind one epoll descriptor. */
#include <errno.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <linux/sock_diag.h>

#include "drivers/udp/udp.h"

#define SOCKET_BUFFER_BYTES	 (4 << 20)
#define KERNEL_SOCK_BUFFER_BYTES (16 << 20) /* as many jumbo frames as the ring beside it holds */
#define PAGE_BYTES		 4096
#define SKB_OVERHEAD_BYTES	 512

static bool option_set(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

/*
 * The kernel charges a socket for the memory under each datagram, which a NIC may hand out by the
 * page or by powers of two. It also refunds up to a quarter of the buffer late.
 */
static uint16_t slots_within(int buffer_bytes, int mtu)
{
	int charge_bytes = PAGE_BYTES;

	while (charge_bytes < mtu + SKB_OVERHEAD_BYTES)
		charge_bytes *= 2;

	const int slots = buffer_bytes / 4 * 3 / (charge_bytes + SKB_OVERHEAD_BYTES);

	return slots > 0 ? (uint16_t)slots : 1;
}

static bool socket_tune(struct udp *udp, int fd)
{
	const int wanted_bytes = udp->kernel_sock ? KERNEL_SOCK_BUFFER_BYTES : SOCKET_BUFFER_BYTES;
	int granted_bytes;
	socklen_t len = sizeof(granted_bytes);

	/* Only CAP_NET_ADMIN may pass net.core.rmem_max and wmem_max. */
	if (!option_set(fd, SOL_SOCKET, SO_RCVBUFFORCE, wanted_bytes))
		option_set(fd, SOL_SOCKET, SO_RCVBUF, wanted_bytes);
	if (!option_set(fd, SOL_SOCKET, SO_SNDBUFFORCE, wanted_bytes))
		option_set(fd, SOL_SOCKET, SO_SNDBUF, wanted_bytes);
	if (getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &granted_bytes, &len) != 0)
		return false;
	udp->drv.rx_slots =
		slots_within(granted_bytes, udp->drv.datagram_bytes + INET_HEADERS_BYTES);
	udp->has_gso = option_set(fd, SOL_UDP, UDP_SEGMENT, 0);
	option_set(fd, SOL_UDP, UDP_GRO, 1);
	return option_set(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) &&
	       option_set(fd, SOL_IP, IP_RECVERR, 1) &&
	       option_set(fd, SOL_IP, IP_TOS, ECN_CAPABLE) &&
	       option_set(fd, SOL_SOCKET, SO_NO_CHECK, udp->kernel_sock) &&
	       option_set(fd, SOL_IP, IP_RECVTOS, 1) &&
	       option_set(fd, SOL_IP, IP_PKTINFO, udp->wildcard);
}

static int fail_socket(struct driver_error *error)
{
	return driver_fail(error, -errno,
			   "Cannot set up a UDP socket: %s. Check `ulimit -n`, and any "
			   "sandbox around the process.",
			   strerror(errno));
}

static void fd_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static int socket_open(struct udp *udp, struct udp_socket *sock, struct inet_addr *local,
		       struct driver_error *error)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const int err = fd >= 0 && socket_tune(udp, fd) ? socket_bind(fd, local, error)
							: fail_socket(error);

	if (err < 0)
		fd_close(&fd);
	*sock = (struct udp_socket){ .fd = fd, .port = ntohs(local->port) };
	return err;
}

static bool socket_watch(struct udp *udp, unsigned int index)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = index };

	return epoll_ctl(udp->drv.wait_fd, EPOLL_CTL_ADD, udp->sockets[index].fd, &event) == 0;
}

bool udp_sockets_watch(struct udp *udp)
{
	udp->watched = udp->watched || socket_watch(udp, 0);
	return udp->watched;
}

int udp_sockets_open(struct udp *udp, struct inet_addr *local, struct driver_error *error)
{
	udp->drv.wait_fd = epoll_create1(EPOLL_CLOEXEC);
	udp->probe_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (udp->drv.wait_fd < 0 || udp->probe_fd < 0)
		return fail_socket(error);
	udp->socket_count = 1;

	const int err = socket_open(udp, &udp->sockets[0], local, error);

	if (err < 0 || udp->wildcard)
		return err;
	/* Routing rules may depend on the source. */
	return socket_bind(udp->probe_fd, &(struct inet_addr){ .host = local->host }, error);
}

void udp_sockets_close(struct udp *udp)
{
	for (unsigned int i = 0; i < udp->socket_count; i++)
		fd_close(&udp->sockets[i].fd);
	fd_close(&udp->probe_fd);
	fd_close(&udp->drv.wait_fd);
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

int udp_port_take(struct driver *drv, uint16_t *port, struct driver_error *error)
{
	struct udp *udp = udp_of(drv);
	struct inet_addr local = { udp->wildcard ? 0 : inet_from_net_addr(&drv->addr).host,
				   htons(*port) };
	unsigned int index = 1;

	while (index < udp->socket_count && udp->sockets[index].fd >= 0)
		index++;
	if (index > DRIVER_MAX_PORTS)
		return inet_fail_no_ports(error);

	struct udp_socket *sock = &udp->sockets[index];
	int err = socket_open(udp, sock, &local, error);

	if (err == 0 && (!udp_sockets_watch(udp) || !socket_watch(udp, index)))
		err = fail_socket(error);
	if (err < 0) {
		fd_close(&sock->fd);
		return err;
	}
	udp->socket_count += index == udp->socket_count;
	udp->socket_at[sock->port] = (uint16_t)index;
	*port = sock->port;
	return 0;
}

void udp_port_give_up(struct driver *drv, uint16_t port)
{
	struct udp *udp = udp_of(drv);
	struct udp_socket *sock = &udp->sockets[udp->socket_at[port]];

	if (sock == &udp->sockets[0])
		return;
	udp_socket_count_drops(udp, sock);
	/* Closing is not enough while a forked child has a copy. */
	(void)epoll_ctl(drv->wait_fd, EPOLL_CTL_DEL, sock->fd, NULL);
	fd_close(&sock->fd);
	udp->socket_at[port] = 0;
}

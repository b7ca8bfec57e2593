/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes the "udp" device. */
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "drivers/udp/udp.h"

#define SOCKET_BUFFER_BYTES (4 << 20)
#define PAGE_BYTES	    4096
#define SKB_OVERHEAD_BYTES  512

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
	const uint32_t loopback = htonl(INADDR_LOOPBACK);

	if (!udp_of(drv)->wildcard)
		return inet_parse_peer(text, inet_from_net_addr(&drv->addr).host, addr);

	const int err = inet_parse_peer(text, loopback, addr);

	/* The engine knows itself by one address. */
	if (err == 0 && addr->port == drv->addr.port && inet_from_net_addr(addr).host == loopback)
		*addr = drv->addr;
	return err;
}

static void udp_close(struct driver *drv)
{
	struct udp *udp = udp_of(drv);

	if (udp->fd >= 0)
		close(udp->fd);
	if (udp->probe_fd >= 0)
		close(udp->probe_fd);
	free(udp);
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
	.maintain = udp_maintain,
	.arm = udp_arm,
	.close = udp_close,
};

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

static bool socket_tune(struct udp *udp, int mtu)
{
	const int fd = udp->fd;
	int granted_bytes;
	socklen_t len = sizeof(granted_bytes);

	/* Only CAP_NET_ADMIN may pass net.core.rmem_max and wmem_max. */
	if (!option_set(fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER_BYTES))
		option_set(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
	if (!option_set(fd, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER_BYTES))
		option_set(fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_BYTES);
	if (getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &granted_bytes, &len) != 0)
		return false;
	udp->drv.rx_slots = slots_within(granted_bytes, mtu);
	udp->sends_trains = option_set(fd, SOL_UDP, UDP_SEGMENT, 0);
	option_set(fd, SOL_UDP, UDP_GRO, 1);
	return option_set(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) &&
	       option_set(fd, SOL_IP, IP_RECVERR, 1) &&
	       option_set(fd, SOL_IP, IP_TOS, ECN_CAPABLE) &&
	       option_set(fd, SOL_IP, IP_RECVTOS, 1) &&
	       option_set(fd, SOL_IP, IP_PKTINFO, udp->wildcard);
}

/* What to call a wildcard bind: the first address that another host could use, or loopback. */
static uint32_t host_to_advertise(void)
{
	uint32_t host = htonl(INADDR_LOOPBACK);
	struct ifaddrs *all;

	if (getifaddrs(&all) != 0)
		return host;
	for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next) {
		if (one->ifa_addr != NULL && one->ifa_addr->sa_family == AF_INET &&
		    (one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING) {
			host = ((const struct sockaddr_in *)one->ifa_addr)->sin_addr.s_addr;
			break;
		}
	}
	freeifaddrs(all);
	return host;
}

static int sockets_open(struct udp *udp, const struct device_spec *spec, struct driver_error *error)
{
	struct inet_addr local = spec->local;

	udp->fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	udp->probe_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (udp->fd < 0 || udp->probe_fd < 0 || !socket_tune(udp, spec->mtu))
		return driver_fail(error, -errno,
				   "Cannot set up a UDP socket: %s. Check `ulimit -n`, and any "
				   "sandbox around the process.",
				   strerror(errno));

	int err = socket_bind(udp->fd, &local, error);

	/* Routing rules may depend on the source. */
	if (err == 0 && !udp->wildcard)
		err = socket_bind(udp->probe_fd, &(struct inet_addr){ .host = local.host }, error);
	if (err < 0)
		return err;
	if (udp->wildcard)
		local.host = host_to_advertise();
	udp->drv.addr = inet_to_net_addr(local);
	udp->drv.wait_fd = udp->fd;
	return 0;
}

int udp_open(const struct device_spec *spec, struct driver **drv, struct driver_error *error)
{
	const size_t stride_bytes = (spec->mtu + 63U) & ~63U;
	struct udp *udp = calloc(1, sizeof(*udp) + BUFFERS_COUNT * stride_bytes);

	if (udp == NULL)
		return driver_fail(error, -ENOMEM,
				   "There is no memory for the socket's buffers. Free some, or "
				   "raise `ulimit -v`.");
	udp->drv = (struct driver){
		.ops = &udp_ops,
		.datagram_bytes = spec->mtu - UDP_HEADERS_BYTES,
		.jitter_ns = DRIVER_KERNEL_JITTER_NS,
		.numa_node = -1,
	};
	udp->wildcard = spec->local.host == 0;
	udp->epoch = 1;
	buffers_init(&udp->tx, udp->tx_memory, stride_bytes);
	udp_rx_init(udp);

	const int err = sockets_open(udp, spec, error);

	if (err < 0)
		udp_close(&udp->drv);
	else
		*drv = &udp->drv;
	return err;
}

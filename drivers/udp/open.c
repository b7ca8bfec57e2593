/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes the "udp" device. */
#include <errno.h>
#include <ifaddrs.h>
#include <linux/if.h>
#include <stdlib.h>

#include "drivers/udp/udp.h"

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
	udp_sockets_close(udp_of(drv));
	free(udp_of(drv));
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
	.port_take = udp_port_take,
	.port_give_up = udp_port_give_up,
	.rx_port = udp_rx_port,
	.route_from = udp_route_from,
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

static int udp_create(const struct device_spec *spec, bool kernel_sock, struct driver **drv,
		      struct driver_error *error)
{
	const size_t stride_bytes = (spec->mtu + 63U) & ~63U;
	struct udp *udp = calloc(1, sizeof(*udp) + BUFFERS_COUNT * stride_bytes);

	if (udp == NULL)
		return driver_fail(error, -ENOMEM,
				   "There is no memory for the socket's buffers. Free some, or "
				   "raise `ulimit -v`.");
	udp->drv = (struct driver){
		.ops = &udp_ops,
		.datagram_bytes = spec->mtu - INET_HEADERS_BYTES,
		.jitter_ns = DRIVER_KERNEL_JITTER_NS,
		.numa_node = -1,
	};
	udp->wildcard = spec->local.host == 0;
	udp->kernel_sock = kernel_sock;
	udp_paths_init(udp);
	buffers_init(&udp->tx, udp->tx_memory, stride_bytes);

	struct inet_addr local = spec->local;
	int err = udp_sockets_open(udp, &local, error);

	if (err == 0 && udp->wildcard)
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
	return udp_create(spec, false, drv, error);
}

int udp_open_kernel_sock(const struct device_spec *spec, struct driver **drv,
			 struct driver_error *error)
{
	return udp_create(spec, true, drv, error);
}

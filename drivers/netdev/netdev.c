/* SPDX-License-Identifier: BSD-3-Clause */
/* A netdev's life, and the ports that it holds. */
#include "drivers/netdev/netdev.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "drivers/dpdk/eal.h"
#include "drivers/fd.h"
#include "drivers/mapping.h"

/* Not if_nametoindex(), which opens a socket and reports a lack of descriptors as ENOENT. */
static int name_resolve(struct netdev *netdev, const char *name)
{
	const int fd = rtnl_events_fd(&netdev->rtnl);
	struct ifreq request = { 0 };

	if (snprintf(request.ifr_name, IFNAMSIZ, "%s", name) >= IFNAMSIZ)
		return -ENODEV;
	if (ioctl(fd, SIOCGIFINDEX, &request) < 0 || ioctl(fd, SIOCGIFNAME, &request) < 0)
		return -errno;
	netdev->ifindex = request.ifr_ifindex;
	memcpy(netdev->name, request.ifr_name, sizeof(netdev->name));
	return 0;
}

static int link_find(struct netdev *netdev, const char *name, struct driver_error *error)
{
	const struct rtnl_link *link = &netdev->link;
	int err = rtnl_open(&netdev->rtnl, true);

	if (err < 0)
		return driver_fail(
			error, err,
			"Cannot ask the kernel about its interfaces: %s. Check the limit "
			"on open files, and that netlink sockets are allowed.",
			strerror(-err));
	err = name_resolve(netdev, name);
	if (err == 0)
		err = rtnl_link_get(&netdev->rtnl, netdev->ifindex, &netdev->link);
	if (driver_is_shortage(err))
		return driver_fail_shortage(error, err);
	if (err < 0)
		return driver_fail(
			error, -ENODEV,
			"There is no interface called \"%.64s\". Choose one that `ip link` shows.",
			name);
	if (!link->ethernet)
		return driver_fail(error, -EPROTONOSUPPORT,
				   "%s is not an Ethernet interface. Use the udp device for "
				   "loopback and tunnels.",
				   name);
	if (!link->up)
		return driver_fail(error, -ENETDOWN, "%s is down. Run `ip link set %s up`.", name,
				   name);
	if (!link->carrier)
		return driver_fail(error, -ENETDOWN,
				   "%s has no carrier. Check its cable, or bring up the other end.",
				   name);
	return 0;
}

static int mtu_choose(struct netdev *netdev, const struct netdev_kind *kind, uint16_t wanted,
		      struct driver_error *error)
{
	const uint32_t link_mtu = netdev->link.mtu;

	if (wanted > kind->max_mtu)
		return driver_fail(error, -EINVAL,
				   "%s: carries an MTU of at most %u. Lower mtu=, or use packet: "
				   "or pci: for jumbo frames.",
				   kind->name, kind->max_mtu);
	if (link_mtu < INET_MIN_MTU || wanted > link_mtu)
		return driver_fail(error, -EINVAL,
				   "%s has an MTU of only %u. Run `ip link set %s mtu %u`.",
				   netdev->name, link_mtu, netdev->name,
				   wanted != 0 ? wanted : DEVICE_DEFAULT_MTU);
	netdev->mtu = wanted != 0 ? wanted : RTE_MIN(link_mtu, kind->max_mtu);
	return 0;
}

/* The interface's primary address. */
static int address_find(const struct netdev *netdev, uint32_t *host)
{
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };
	struct sockaddr_in addr;

	if (fd < 0)
		return -errno;
	memcpy(request.ifr_name, netdev->name, sizeof(request.ifr_name));

	const int err = ioctl(fd, SIOCGIFADDR, &request) < 0 ? -errno : 0;

	close(fd);
	memcpy(&addr, &request.ifr_addr, sizeof(addr));
	*host = addr.sin_addr.s_addr;
	return err;
}

static int address_take(struct netdev *netdev, struct inet_addr local, struct driver_error *error)
{
	int err = local.host == 0 ? address_find(netdev, &local.host) : 0;

	if (driver_is_shortage(err))
		return driver_fail_shortage(error, err);
	if (err < 0)
		return driver_fail(
			error, -EADDRNOTAVAIL,
			"%s has no IPv4 address. Run `ip address add ADDRESS/PREFIX dev %s`.",
			netdev->name, netdev->name);

	const struct device_spec spec = { .mtu = netdev->mtu, .local = local };
	struct driver *kernel_sock;

	err = udp_create(&spec, true, &kernel_sock, error);
	if (err == 0)
		netdev->kernel_sock = udp_of(kernel_sock);
	return err;
}

bool netdev_watch(struct netdev *netdev, int fd)
{
	return fd_watch(netdev->ethq.drv.wait_fd, fd, (uint32_t)fd) || errno == EEXIST;
}

static int wait_fd_create(struct netdev *netdev, struct driver_error *error)
{
	netdev->ethq.drv.wait_fd = epoll_create1(EPOLL_CLOEXEC);
	if (netdev->ethq.drv.wait_fd < 0 || !udp_sockets_watch(netdev->kernel_sock) ||
	    !netdev_watch(netdev, netdev->kernel_sock->drv.wait_fd) ||
	    !netdev_watch(netdev, rtnl_events_fd(&netdev->rtnl)))
		return driver_fail(error, -errno,
				   "Cannot watch the sockets of %s: %s. Check `ulimit -n`.",
				   netdev->name, strerror(errno));
	return 0;
}

static void netdev_port_give_up(struct driver *drv, uint16_t number)
{
	struct netdev *netdev = netdev_of(drv);

	if (!portset_has(&netdev->ethq.further, number))
		return;
	ethq_further_give_up(drv, number);
	/* If this fails, the frames still come and are dropped as foreign. */
	(void)netdev->kind->steer(netdev, number);
	udp_port_give_up(&netdev->kernel_sock->drv, number);
}

/* The kernel socket holds each further port, and the kind steers its frames to the queues. */
static int netdev_port_take(struct driver *drv, uint16_t *number, struct driver_error *error)
{
	struct netdev *netdev = netdev_of(drv);
	int err = udp_port_take(&netdev->kernel_sock->drv, number, error);

	if (err < 0)
		return err;
	err = ethq_further_take(drv, number, error);
	if (err == 0 && !netdev->kind->steer(netdev, *number))
		err = driver_fail(error, -errno,
				  "The kernel will not steer port %u of %s: %s. Raise `ulimit -l` "
				  "and net.core.optmem_max.",
				  *number, netdev->name, strerror(errno));
	if (err < 0)
		netdev_port_give_up(drv, *number);
	return err;
}

/* Also undoes an open that failed part of the way. */
static void netdev_close(struct driver *drv)
{
	struct netdev *netdev = netdev_of(drv);

	if (drv->ops != NULL) {
		eal_lock();
		netdev->kind->detach(netdev);
		rte_mempool_free(netdev->ethq.pool);
		eal_unlock();
		fd_close(&drv->wait_fd);
	}
	if (netdev->kernel_sock != NULL)
		netdev->kernel_sock->drv.ops->close(&netdev->kernel_sock->drv);
	rtnl_close(&netdev->rtnl);
	free(netdev);
}

static const struct driver_ops netdev_ops = {
	ETHQ_OPS,
	.rx_burst = netdev_rx_burst,
	.rx_source = netdev_rx_source,
	.tx_burst = netdev_tx_burst,
	.route_init = netdev_route_init,
	.route_explain = netdev_route_explain,
	.addr_parse = inet_addr_parse,
	.maintain = netdev_maintain,
	.arm = netdev_arm,
	.port_take = netdev_port_take,
	.port_give_up = netdev_port_give_up,
	.rx_port = netdev_rx_port,
	.route_from = ethq_route_from,
	.close = netdev_close,
};

static int queues_attach(struct netdev *netdev, struct driver_error *error)
{
	const struct driver *sock = &netdev->kernel_sock->drv;
	struct ethq *ethq = &netdev->ethq;
	char path[64];

	ethq_init(ethq, &netdev_ops, 0, NULL, netdev->mtu, inet_from_net_addr(&sock->addr));
	ethq->drv.rx_slots = RTE_MIN(ETHQ_RING_SLOTS, sock->rx_slots);
	ethq->drv.times_arrivals = true;
	ethq->drv.jitter_ns = DRIVER_KERNEL_JITTER_NS;
	(void)snprintf(path, sizeof(path), "/sys/class/net/%s/device/numa_node", netdev->name);
	(void)numa_node_read(path, &ethq->drv.numa_node);

	eal_lock();
	const int err = netdev->kind->attach(netdev, error);

	eal_unlock();
	ethq->id = netdev->queues[0].id;
	ethq->receiving = true;
	netdev_routes_init(netdev);
	return err < 0 ? err : wait_fd_create(netdev, error);
}

int netdev_open(const struct netdev_kind *kind, const struct device_spec *spec, struct driver **drv,
		struct driver_error *error)
{
	struct netdev *netdev = aligned_alloc(alignof(struct netdev), kind->bytes);

	if (netdev == NULL)
		return driver_fail_shortage(error, -ENOMEM);
	memset(netdev, 0, kind->bytes);
	netdev->kind = kind;

	int err = link_find(netdev, spec->arg, error);

	if (err == 0)
		err = mtu_choose(netdev, kind, spec->mtu, error);
	if (err == 0)
		err = address_take(netdev, spec->local, error);
	if (err == 0)
		err = eal_start(EAL_PLAIN, error);
	if (err == 0)
		err = queues_attach(netdev, error);
	if (err < 0)
		netdev_close(&netdev->ethq.drv);
	else
		*drv = &netdev->ethq.drv;
	return err;
}

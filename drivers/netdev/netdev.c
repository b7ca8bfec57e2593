/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing a netdev. */
#include "drivers/netdev/netdev.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "drivers/dpdk/eal.h"
#include "drivers/placement.h"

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
	int err = rtnl_open(&netdev->rtnl);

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

	err = udp_open_kernel_sock(&spec, &kernel_sock, error);
	if (err == 0)
		netdev->kernel_sock = udp_of(kernel_sock);
	return err;
}

/* The NUMA node of the NIC behind the interface, or -1. */
static int node_find(const char *name)
{
	char path[64];
	int node;

	(void)snprintf(path, sizeof(path), "/sys/class/net/%s/device/numa_node", name);
	(void)placement_read_node(path, &node);
	return node;
}

void netdev_queue_add(struct netdev *netdev, uint16_t id, int fd)
{
	netdev->queue_fds[netdev->queue_count] = fd;
	netdev->queues[netdev->queue_count++] = id;
}

bool netdev_watch(struct netdev *netdev, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	return epoll_ctl(netdev->ethq.drv.wait_fd, EPOLL_CTL_ADD, fd, &event) == 0 ||
	       errno == EEXIST;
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

static int port_attach(struct netdev *netdev, const struct netdev_kind *kind,
		       struct driver_error *error)
{
	struct ethq *ethq = &netdev->ethq;

	ethq_init(ethq, kind->ops, 0, NULL, netdev->mtu,
		  inet_from_net_addr(&netdev->kernel_sock->drv.addr));
	ethq->drv.rx_slots = RTE_MIN(ETHQ_RING_SLOTS, netdev->kernel_sock->drv.rx_slots);
	ethq->drv.jitter_ns = DRIVER_KERNEL_JITTER_NS;
	ethq->drv.numa_node = node_find(netdev->name);

	eal_lock();
	int err = kind->attach(netdev, error);

	eal_unlock();
	if (err == 0)
		err = wait_fd_create(netdev, error);
	if (err < 0) {
		kind->ops->close(&ethq->drv);
		return err;
	}
	ethq->id = netdev->queues[0];
	ethq->receiving = true;
	netdev_routes_init(netdev);
	return 0;
}

int netdev_open(const struct netdev_kind *kind, const struct device_spec *spec, struct driver **drv,
		struct driver_error *error)
{
	struct netdev *netdev = aligned_alloc(alignof(struct netdev), kind->bytes);

	if (netdev == NULL)
		return driver_fail(error, -ENOMEM, "There is no memory for the device. Free some.");
	memset(netdev, 0, kind->bytes);
	netdev->kind = kind;
	netdev->ethq.drv.wait_fd = -1;

	int err = link_find(netdev, spec->arg, error);

	if (err == 0)
		err = mtu_choose(netdev, kind, spec->mtu, error);
	if (err == 0)
		err = address_take(netdev, spec->local, error);
	if (err == 0)
		err = eal_start(error);
	if (err < 0) {
		netdev_free(netdev);
		return err;
	}
	err = port_attach(netdev, kind, error);
	if (err == 0)
		*drv = &netdev->ethq.drv;
	return err;
}

void netdev_free(struct netdev *netdev)
{
	if (netdev->ethq.pool != NULL) {
		eal_lock();
		rte_mempool_free(netdev->ethq.pool);
		eal_unlock();
	}
	if (netdev->ethq.drv.wait_fd >= 0)
		close(netdev->ethq.drv.wait_fd);
	if (netdev->kernel_sock != NULL)
		netdev->kernel_sock->drv.ops->close(&netdev->kernel_sock->drv);
	rtnl_close(&netdev->rtnl);
	free(netdev);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing a tenant. */
#include "drivers/kernel/tenant.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "drivers/dpdk/eal.h"
#include "drivers/placement.h"

/* Not if_nametoindex(), which opens a socket and reports a lack of descriptors as ENOENT. */
static int name_resolve(struct tenant *tenant, const char *name)
{
	const int fd = rtnl_events_fd(&tenant->rtnl);
	struct ifreq request = { 0 };

	if (snprintf(request.ifr_name, IFNAMSIZ, "%s", name) >= IFNAMSIZ)
		return -ENODEV;
	if (ioctl(fd, SIOCGIFINDEX, &request) < 0 || ioctl(fd, SIOCGIFNAME, &request) < 0)
		return -errno;
	tenant->ifindex = request.ifr_ifindex;
	memcpy(tenant->name, request.ifr_name, sizeof(tenant->name));
	return 0;
}

static int link_find(struct tenant *tenant, const char *name, struct driver_error *error)
{
	const struct rtnl_link *link = &tenant->link;
	int err = rtnl_open(&tenant->rtnl);

	if (err < 0)
		return driver_fail(
			error, err,
			"Cannot ask the kernel about its interfaces: %s. Check the limit "
			"on open files, and that netlink sockets are allowed.",
			strerror(-err));
	err = name_resolve(tenant, name);
	if (err == 0)
		err = rtnl_link_get(&tenant->rtnl, tenant->ifindex, &tenant->link);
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

static int mtu_choose(struct tenant *tenant, const struct tenant_kind *kind, uint16_t wanted,
		      struct driver_error *error)
{
	const uint32_t link_mtu = tenant->link.mtu;

	if (wanted > kind->max_mtu)
		return driver_fail(error, -EINVAL,
				   "%s: carries an MTU of at most %u. Lower mtu=, or use packet: "
				   "or pci: for jumbo frames.",
				   kind->name, kind->max_mtu);
	if (link_mtu < INET_MIN_MTU || wanted > link_mtu)
		return driver_fail(error, -EINVAL,
				   "%s has an MTU of only %u. Run `ip link set %s mtu %u`.",
				   tenant->name, link_mtu, tenant->name,
				   wanted != 0 ? wanted : DEVICE_DEFAULT_MTU);
	tenant->mtu = wanted != 0 ? wanted : RTE_MIN(link_mtu, kind->max_mtu);
	return 0;
}

/* The interface's primary address. */
static int address_find(const struct tenant *tenant, uint32_t *host)
{
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };
	struct sockaddr_in addr;

	if (fd < 0)
		return -errno;
	memcpy(request.ifr_name, tenant->name, sizeof(request.ifr_name));

	const int err = ioctl(fd, SIOCGIFADDR, &request) < 0 ? -errno : 0;

	close(fd);
	memcpy(&addr, &request.ifr_addr, sizeof(addr));
	*host = addr.sin_addr.s_addr;
	return err;
}

static int address_take(struct tenant *tenant, struct inet_addr local, struct driver_error *error)
{
	int err = local.host == 0 ? address_find(tenant, &local.host) : 0;

	if (driver_is_shortage(err))
		return driver_fail_shortage(error, err);
	if (err < 0)
		return driver_fail(
			error, -EADDRNOTAVAIL,
			"%s has no IPv4 address. Run `ip address add ADDRESS/PREFIX dev %s`.",
			tenant->name, tenant->name);

	const struct device_spec spec = { .mtu = tenant->mtu, .local = local };
	struct driver *anchor;

	err = udp_open_anchor(&spec, &anchor, error);
	if (err == 0)
		tenant->anchor = udp_of(anchor);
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

void tenant_queue_add(struct tenant *tenant, uint16_t id, int fd)
{
	tenant->queue_fds[tenant->queue_count] = fd;
	tenant->queues[tenant->queue_count++] = id;
}

bool tenant_watch(struct tenant *tenant, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	return epoll_ctl(tenant->port.drv.wait_fd, EPOLL_CTL_ADD, fd, &event) == 0 ||
	       errno == EEXIST;
}

static int wait_fd_create(struct tenant *tenant, struct driver_error *error)
{
	tenant->port.drv.wait_fd = epoll_create1(EPOLL_CLOEXEC);
	if (tenant->port.drv.wait_fd < 0 || !udp_sockets_watch(tenant->anchor) ||
	    !tenant_watch(tenant, tenant->anchor->drv.wait_fd) ||
	    !tenant_watch(tenant, rtnl_events_fd(&tenant->rtnl)))
		return driver_fail(error, -errno,
				   "Cannot watch the sockets of %s: %s. Check `ulimit -n`.",
				   tenant->name, strerror(errno));
	return 0;
}

static int port_attach(struct tenant *tenant, const struct tenant_kind *kind,
		       struct driver_error *error)
{
	struct port *port = &tenant->port;

	port_init(port, kind->ops, 0, NULL, tenant->mtu,
		  inet_from_net_addr(&tenant->anchor->drv.addr));
	port->drv.rx_slots = RTE_MIN(PORT_RING_SLOTS, tenant->anchor->drv.rx_slots);
	port->drv.jitter_ns = DRIVER_KERNEL_JITTER_NS;
	port->drv.numa_node = node_find(tenant->name);

	eal_lock();
	int err = kind->attach(tenant, error);

	eal_unlock();
	if (err == 0)
		err = wait_fd_create(tenant, error);
	if (err < 0) {
		kind->ops->close(&port->drv);
		return err;
	}
	port->id = tenant->queues[0];
	port->receiving = true;
	tenant_routes_init(tenant);
	return 0;
}

int tenant_open(const struct tenant_kind *kind, const struct device_spec *spec, struct driver **drv,
		struct driver_error *error)
{
	struct tenant *tenant = aligned_alloc(alignof(struct tenant), kind->bytes);

	if (tenant == NULL)
		return driver_fail(error, -ENOMEM, "There is no memory for the device. Free some.");
	memset(tenant, 0, kind->bytes);
	tenant->kind = kind;
	tenant->port.drv.wait_fd = -1;

	int err = link_find(tenant, spec->arg, error);

	if (err == 0)
		err = mtu_choose(tenant, kind, spec->mtu, error);
	if (err == 0)
		err = address_take(tenant, spec->local, error);
	if (err == 0)
		err = eal_start(error);
	if (err < 0) {
		tenant_free(tenant);
		return err;
	}
	err = port_attach(tenant, kind, error);
	if (err == 0)
		*drv = &tenant->port.drv;
	return err;
}

void tenant_free(struct tenant *tenant)
{
	if (tenant->port.pool != NULL) {
		eal_lock();
		rte_mempool_free(tenant->port.pool);
		eal_unlock();
	}
	if (tenant->port.drv.wait_fd >= 0)
		close(tenant->port.drv.wait_fd);
	if (tenant->anchor != NULL)
		tenant->anchor->drv.ops->close(&tenant->anchor->drv);
	rtnl_close(&tenant->rtnl);
	free(tenant);
}

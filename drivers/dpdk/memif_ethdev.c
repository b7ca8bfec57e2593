/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/dpdk/memif_ethdev.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_bus_vdev.h>
#include <rte_ethdev.h>

#include "drivers/device.h"
#include "drivers/dpdk/eal.h"
#include "drivers/dpdk/memif_socket.h"
#include "drivers/dpdk/port.h"

/* memif copies both ways, so only buffers lent to the engine are out of the pool. */
#define MEMIF_POOL_MBUFS 512

/* Guarded by eal_lock(). */
static struct memif_ethdev ethdevs[RTE_MAX_ETHPORTS];

/* An odd number of cache lines, so that the starts of the slots spread over every cache set. */
static uint16_t slot_bytes_for(uint16_t mtu)
{
	return RTE_CACHE_LINE_ROUNDUP(RTE_ETHER_HDR_LEN + mtu) | RTE_CACHE_LINE_SIZE;
}

static int vdev_create(struct memif_ethdev *ethdev, struct driver_error *error)
{
	char name[RTE_ETH_NAME_MAX_LEN];
	char args[256];

	(void)snprintf(name, sizeof(name), "net_memif_sluice%u", eal_unique_number());
	(void)snprintf(args, sizeof(args), "role=%s,id=%" PRIu32 ",socket=%s,bsize=%u,rsize=%d",
		       ethdev->server ? "server" : "client", ethdev->password,
		       ethdev->socket.sun_path + 1, ethdev->slot_bytes, PORT_RING_SLOTS_LOG2);
	if (rte_vdev_init(name, args) != 0 || rte_eth_dev_get_port_by_name(name, &ethdev->id) < 0)
		return port_fail_create("memif", error);

	const int err = port_configure(ethdev->id, ethdev->pool, error);

	if (err < 0)
		(void)rte_vdev_uninit(name);
	return err;
}

static int ethdev_create(struct memif_ethdev *ethdev, bool server, uint16_t mtu,
			 struct driver_error *error)
{
	*ethdev = (struct memif_ethdev){ .mtu = mtu,
					 .slot_bytes = slot_bytes_for(mtu),
					 .server = server,
					 .password = server ? arc4random() : 0,
					 .listen_fd = -1,
					 .socket.sun_family = AF_UNIX };
	(void)snprintf(ethdev->socket.sun_path + 1, sizeof(ethdev->socket.sun_path) - 1,
		       "sluice-memif-%08x%08x", arc4random(), arc4random());
	if (!server) {
		ethdev->listen_fd = memif_socket_listen(&ethdev->socket);
		if (ethdev->listen_fd < 0)
			return driver_fail(error, ethdev->listen_fd,
					   "Cannot make a socket for memif: %s. Check ulimit -n.",
					   strerror(-ethdev->listen_fd));
	}

	int err = pool_create(POOL_PRIVATE, MEMIF_POOL_MBUFS, mtu, &ethdev->pool, error);

	if (err == 0)
		err = vdev_create(ethdev, error);
	if (err < 0) {
		rte_mempool_free(ethdev->pool);
		ethdev->pool = NULL;
		memif_socket_close(&ethdev->listen_fd);
	}
	return err;
}

static int get_locked(bool server, uint16_t mtu, struct memif_ethdev **found,
		      struct driver_error *error)
{
	for (size_t i = 0; i < RTE_DIM(ethdevs); i++) {
		struct memif_ethdev *ethdev = &ethdevs[i];

		*found = ethdev;
		if (ethdev->pool == NULL)
			return ethdev_create(ethdev, server, mtu, error);
		if (!ethdev->in_use && ethdev->server == server && ethdev->mtu == mtu) {
			pool_move_here(ethdev->pool);
			return 0;
		}
	}
	return port_fail_create("memif", error);
}

int memif_ethdev_get(bool server, uint16_t mtu, struct memif_ethdev **ethdev,
		     struct driver_error *error)
{
	/* Two sizes, so that few ports wait unused. */
	const uint16_t size = mtu <= DEVICE_DEFAULT_MTU ? DEVICE_DEFAULT_MTU : DEVICE_MAX_MTU;

	eal_lock();
	const int err = get_locked(server, size, ethdev, error);

	if (err == 0)
		(*ethdev)->in_use = true;
	eal_unlock();
	return err;
}

void memif_ethdev_put(struct memif_ethdev *ethdev)
{
	eal_lock();
	ethdev->in_use = false;
	eal_unlock();
}

/* Hang up on whoever waits at @listen_fd, until the caller is this process. */
static int accept_own(int listen_fd)
{
	for (;;) {
		int fd = memif_socket_accept(listen_fd);
		struct ucred caller;
		socklen_t len = sizeof(caller);

		if (fd < 0 || (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &len) == 0 &&
			       caller.pid == getpid()))
			return fd;
		memif_socket_close(&fd);
	}
}

/* The driver handles its channel on the interrupt thread with no lock, so these two join it. */
int memif_ethdev_start(struct memif_ethdev *ethdev)
{
	if (eal_call_between_interrupts(rte_eth_dev_start, ethdev->id) < 0)
		return -EIO;
	return ethdev->server ? memif_socket_dial(&ethdev->socket) : accept_own(ethdev->listen_fd);
}

void memif_ethdev_stop(struct memif_ethdev *ethdev)
{
	(void)eal_call_between_interrupts(rte_eth_dev_stop, ethdev->id);
}

bool memif_ethdev_is_up(const struct memif_ethdev *ethdev)
{
	struct rte_eth_link link;

	return rte_eth_link_get_nowait(ethdev->id, &link) == 0 &&
	       link.link_status == RTE_ETH_LINK_UP;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/dpdk/memif_ethdev.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_bus_vdev.h>
#include <rte_ethdev.h>

#include "drivers/device.h"
#include "drivers/dpdk/eal.h"
#include "drivers/dpdk/ethq.h"
#include "drivers/fd.h"
#include "drivers/seqpacket.h"

/* memif copies both ways, so only buffers lent to the engine are out of the pool. */
#define MEMIF_POOL_MBUFS 512

#define GREETING_WAIT_MS 1000

/* Guarded by eal_lock(). */
static struct memif_ethdev ethdevs[RTE_MAX_ETHPORTS];

/* An odd number of cache lines, so that the starts of the slots spread over every cache set. */
static uint16_t slot_bytes_for(uint16_t mtu)
{
	return RTE_CACHE_LINE_ROUNDUP(RTE_ETHER_HDR_LEN + mtu) | RTE_CACHE_LINE_SIZE;
}

/* The address of what @fd is open on, followed by @suffix. */
static struct sockaddr_un address_by_fd(int fd, const char *suffix)
{
	struct sockaddr_un addr = { .sun_family = AF_UNIX };

	(void)snprintf(addr.sun_path, sizeof(addr.sun_path), "/proc/self/fd/%d%s", fd, suffix);
	return addr;
}

/* A server binds @socket now; a client dials it at each start. */
static int vdev_create(struct memif_ethdev *ethdev, const struct sockaddr_un *socket,
		       struct driver_error *error)
{
	const struct eal_name name = eal_name("net_memif_");
	char args[256];

	(void)snprintf(args, sizeof(args), "role=%s,socket=%s,socket-abstract=no,bsize=%u,rsize=%d",
		       ethdev->server ? "server" : "client", socket->sun_path, ethdev->slot_bytes,
		       ETHQ_RING_SLOTS_LOG2);

	const int err = rte_vdev_init(name.text, args);

	if (err != 0 || rte_eth_dev_get_port_by_name(name.text, &ethdev->id) < 0)
		return ethq_fail_create("memif", err, error);
	/* On failure too the device stays, since removing it would leave a live handler behind. */
	return ethq_configure(ethdev->id, ethdev->pool, error);
}

static int fail_socket(int err, struct driver_error *error)
{
	return driver_fail(
		error, -err,
		"Cannot make a private socket beside the memif path: %s. Check that /proc is "
		"mounted, and the limit on open files.",
		strerror(err));
}

static int sockets_create(struct memif_ethdev *ethdev, const struct sockaddr_un *socket,
			  struct driver_error *error)
{
	if (ethdev->server) {
		const int err = vdev_create(ethdev, socket, error);

		if (err < 0)
			return err;
	} else {
		ethdev->listen_fd = seqpacket_listen(socket);
		if (ethdev->listen_fd < 0)
			return fail_socket(-ethdev->listen_fd, error);
	}
	ethdev->path_fd = open(socket->sun_path, O_PATH | O_CLOEXEC);
	if (ethdev->path_fd < 0)
		return fail_socket(errno, error);

	const struct sockaddr_un kept = address_by_fd(ethdev->path_fd, "");

	return ethdev->server ? 0 : vdev_create(ethdev, &kept, error);
}

/*
 * A caller that hangs up before it is greeted makes DPDK's server abort the process. So the socket
 * is bound in a private directory and at once unlinked: only our descriptor leads to it.
 */
static int sockets_create_hidden(struct memif_ethdev *ethdev, const struct memif_role *role,
				 struct driver_error *error)
{
	char dir[sizeof(role->lock_path) + sizeof(".XXXXXX")];

	(void)snprintf(dir, sizeof(dir), "%s.XXXXXX", role->lock_path);
	if (mkdtemp(dir) == NULL)
		return fail_socket(errno, error);

	const int dir_fd = open(dir, O_PATH | O_CLOEXEC);
	const struct sockaddr_un socket = address_by_fd(dir_fd, eal_name("/").text);
	const int err =
		dir_fd < 0 ? fail_socket(errno, error) : sockets_create(ethdev, &socket, error);

	if (dir_fd >= 0) {
		unlink(socket.sun_path);
		close(dir_fd);
	}
	rmdir(dir);
	return err;
}

static int ethdev_create(struct memif_ethdev *ethdev, const struct memif_role *role, uint16_t mtu,
			 struct driver_error *error)
{
	*ethdev = (struct memif_ethdev){ .mtu = mtu,
					 .slot_bytes = slot_bytes_for(mtu),
					 .server = role->server,
					 .listen_fd = -1,
					 .path_fd = -1 };

	int err = pool_create(POOL_PRIVATE, MEMIF_POOL_MBUFS, mtu, &ethdev->pool, error);

	if (err == 0)
		err = sockets_create_hidden(ethdev, role, error);
	if (err < 0) {
		rte_mempool_free(ethdev->pool);
		ethdev->pool = NULL;
		fd_close(&ethdev->listen_fd);
		fd_close(&ethdev->path_fd);
	}
	return err;
}

static int get_locked(const struct memif_role *role, uint16_t mtu, struct memif_ethdev **found,
		      struct driver_error *error)
{
	for (size_t i = 0; i < RTE_DIM(ethdevs); i++) {
		struct memif_ethdev *ethdev = &ethdevs[i];

		*found = ethdev;
		if (ethdev->pool == NULL)
			return ethdev_create(ethdev, role, mtu, error);
		if (!ethdev->in_use && ethdev->server == role->server && ethdev->mtu == mtu) {
			pool_move_here(ethdev->pool);
			return 0;
		}
	}
	return ethq_fail_create("memif", 0, error);
}

int memif_ethdev_get(const struct memif_role *role, uint16_t mtu, struct memif_ethdev **ethdev,
		     struct driver_error *error)
{
	/* Two sizes, so that few ethdevs wait unused. */
	const uint16_t size = mtu <= DEVICE_DEFAULT_MTU ? DEVICE_DEFAULT_MTU : DEVICE_MAX_MTU;

	eal_lock();
	const int err = get_locked(role, size, ethdev, error);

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

/* Wait for the greeting, after which it is safe to hang up. */
static int server_dial(const struct memif_ethdev *ethdev)
{
	const struct sockaddr_un socket = address_by_fd(ethdev->path_fd, "");
	struct pollfd watch = { .fd = seqpacket_dial(&socket), .events = POLLIN };

	while (watch.fd >= 0 && poll(&watch, 1, GREETING_WAIT_MS) < 0 && errno == EINTR)
		continue;
	return watch.fd;
}

/* The driver handles its channel on the interrupt thread with no lock, so these two join it. */
int memif_ethdev_start(struct memif_ethdev *ethdev)
{
	if (eal_call_between_interrupts(rte_eth_dev_start, ethdev->id) < 0)
		return -EIO;
	return ethdev->server ? server_dial(ethdev) : seqpacket_accept(ethdev->listen_fd);
}

void memif_ethdev_stop(struct memif_ethdev *ethdev)
{
	(void)eal_call_between_interrupts(rte_eth_dev_stop, ethdev->id);
}

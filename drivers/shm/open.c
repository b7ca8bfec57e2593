/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes the "shm" device. */
#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drivers/shm/shm.h"

static_assert(DEVICE_MAX_MTU - INET_HEADERS_BYTES <= SHM_BUFFER_BYTES,
	      "a buffer holds any datagram");

static void shm_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	*from = shm_address(*(const uint16_t *)dgram->buffer);
}

static unsigned int shm_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	return buffers_lend(&shm_of(drv)->tx, dgrams, count);
}

static void shm_tx_free(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	buffers_take_back(&shm_of(drv)->tx, dgrams, count);
}

static void shm_close(struct driver *drv)
{
	struct shm *shm = shm_of(drv);

	if (shm->listener >= 0)
		close(shm->listener);
	while (shm->pipe_count > 0)
		shm_pipe_free(shm, shm->pipes[0]);
	if (drv->wait_fd >= 0)
		close(drv->wait_fd);
	munmap(shm, sizeof(*shm));
}

static const struct driver_ops shm_ops = {
	.rx_burst = shm_rx_burst,
	.rx_source = shm_rx_source,
	.tx_alloc = shm_tx_alloc,
	.tx_burst = shm_tx_burst,
	.tx_free = shm_tx_free,
	.tx_claim = shm_tx_claim,
	.tx_commit = shm_tx_commit,
	.route_init = shm_route_init,
	.route_explain = shm_route_explain,
	.addr_parse = inet_addr_parse,
	.addr_format = inet_format,
	.maintain = shm_maintain,
	.arm = shm_arm,
	.close = shm_close,
};

static int open_explain(int err, uint16_t port, struct driver_error *error)
{
	if (err == -EADDRINUSE)
		return driver_fail(error, err,
				   "The shm port %u is in use. Choose another, or stop its owner, "
				   "which `ss -xlp | grep sluice/shm` names.",
				   port);
	return driver_fail(error, err,
			   "Cannot set up the shm device: %s. Check `ulimit -n` and `ulimit -v`, "
			   "and any sandbox around the process.",
			   strerror(-err));
}

int shm_device_open(const struct device_spec *spec, struct driver **drv, struct driver_error *error)
{
	const uint16_t datagram_bytes =
		(spec->mtu != 0 ? spec->mtu : DEVICE_MAX_MTU) - INET_HEADERS_BYTES;
	const uint16_t wanted = ntohs(spec->local.port);

	if (spec->local.host != 0 && spec->local.host != htonl(INADDR_LOOPBACK))
		return driver_fail(error, -EADDRNOTAVAIL,
				   "Every shm endpoint is on 127.0.0.1. Give only a port, as in "
				   ":7000.");

	/* Mapped, so that the tables cost only the pages that are used. */
	struct shm *shm = mmap(NULL, sizeof(*shm), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (shm == MAP_FAILED)
		return open_explain(-errno, wanted, error);
	shm->listener = -1;
	buffers_init(&shm->tx, shm->tx_memory, SHM_BUFFER_BYTES);
	shm->drv = (struct driver){
		.ops = &shm_ops,
		.datagram_bytes = datagram_bytes,
		.rx_slots = channel_rx_slots(CHANNEL_BULK_BYTES, SHM_BURST_BYTES + SHM_BUFFER_BYTES,
					     datagram_bytes),
		.jitter_ns = DRIVER_KERNEL_JITTER_NS,
		.memory_link = true,
		.numa_node = -1,
		.wait_fd = epoll_create1(EPOLL_CLOEXEC),
	};

	const int port = shm->drv.wait_fd < 0 ? -errno : shm_listen(shm, wanted);

	if (port < 0) {
		shm_close(&shm->drv);
		return open_explain(port, wanted, error);
	}
	shm->drv.addr = shm_address(port);
	*drv = &shm->drv;
	return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Setting a port up. Its bursts are in port_burst.c. */
#include "drivers/dpdk/port.h"

#include <errno.h>

#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>

int port_configure(uint16_t id, struct rte_mempool *pool, struct driver_error *error)
{
	const struct rte_eth_conf conf = { 0 };
	const unsigned int node = (unsigned int)rte_eth_dev_socket_id(id);
	int err = rte_eth_dev_configure(id, 1, 1, &conf);

	if (err == 0)
		err = rte_eth_tx_queue_setup(id, 0, PORT_RING_SLOTS, node, NULL);
	/* Last, since this is what takes an AF_XDP queue from the kernel. */
	if (err == 0)
		err = rte_eth_rx_queue_setup(id, 0, PORT_RING_SLOTS, node, NULL, pool);
	if (err < 0)
		return driver_fail(error, err,
				   "DPDK could not set up the port's queues: %s. Set "
				   "SLUICE_DPDK_LOG=1 to see why.",
				   rte_strerror(-err));
	return 0;
}

int port_fail_create(const char *kind, int err, struct driver_error *error)
{
	if (rte_eth_dev_count_total() >= RTE_MAX_ETHPORTS)
		return driver_fail(error, -EMFILE,
				   "This process has all %d ports that DPDK allows. Close some "
				   "endpoints, or use more processes.",
				   RTE_MAX_ETHPORTS);
	if (driver_is_shortage(err))
		return driver_fail_shortage(error, err);
	return driver_fail(error, -ENODEV,
			   "DPDK could not make a %s port. Check that its net_%s driver is "
			   "installed, or set SLUICE_DPDK_LOG=1 to see why.",
			   kind, kind);
}

void port_init(struct port *port, const struct driver_ops *ops, uint16_t id,
	       struct rte_mempool *pool, uint16_t mtu, struct inet_addr local)
{
	*port = (struct port){ .pool = pool, .local = local, .id = id };
	port->drv = (struct driver){
		.ops = ops,
		.addr = inet_to_net_addr(local),
		.datagram_bytes = mtu - FRAME_IP_UDP_BYTES,
		.rx_slots = PORT_RING_SLOTS,
		.numa_node = -1,
		.wait_fd = -1,
	};
}

void port_set_link(struct port *port, size_t frame_bytes)
{
	const size_t most_bytes = port->drv.datagram_bytes + FRAME_HEADER_BYTES;

	/* Relaxed: a frame that crosses the change is lost or late, as on a cable. */
	atomic_store_explicit(&port->tx_frame_bytes, RTE_MIN(frame_bytes, most_bytes),
			      memory_order_relaxed);
}

int port_further_take(struct driver *drv, uint16_t *number, struct driver_error *error)
{
	return portset_take(&port_of(drv)->further, drv->addr.port, number, error);
}

void port_further_give_up(struct driver *drv, uint16_t number)
{
	portset_give_up(&port_of(drv)->further, number);
}

void port_lcore_enter(struct driver *drv)
{
	struct port *port = port_of(drv);

	/* If DPDK has no lcore left to give, the port runs just as well without. */
	port->made_lcore = rte_lcore_id() == LCORE_ID_ANY && rte_thread_register() == 0;
	if (drv->memory_link)
		pool_move_here(port->pool);
}

void port_lcore_leave(struct driver *drv)
{
	struct port *port = port_of(drv);

	if (port->made_lcore)
		rte_thread_unregister();
	port->made_lcore = false;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/dpdk/nic_ethdev.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_kvargs.h>

#include "drivers/dpdk/eal.h"
#include "drivers/dpdk/ethq.h"
#include "drivers/number.h"

#define TX_CHECKSUMS (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM)

#define SPARE_MBUFS	512 /* beyond the rings: lent to the engine, or staged by the driver */
#define RX_REFILL_SLOTS 64  /* a NIC's driver refills its ring in batches of up to this */
#define KERNEL_RX_SLOTS 512 /* af_packet's default ring, and less than a tap's queue */

#define LINK_WAIT_MS 10000 /* 10GBASE-T can take most of this to negotiate */
#define LINK_LOOK_MS 10
#define DRAIN_MS     10

static bool goes_through_kernel(const char *driver)
{
	static const char *const drivers[] = { "net_af_packet", "net_af_xdp", "net_pcap", "net_tap",
					       "net_virtio_user" };

	for (size_t i = 0; i < RTE_DIM(drivers); i++) {
		if (strcmp(driver, drivers[i]) == 0)
			return true;
	}
	return false;
}

/* These drivers ignore the number of descriptors that they are given. */
static uint16_t kernel_rx_slots(const char *devargs)
{
	struct rte_kvargs *list = rte_kvargs_parse(devargs, NULL);
	const char *text = rte_kvargs_get(list, "framecnt");
	uint16_t slots;

	if (text == NULL || !number_parse_u16(text, &slots))
		slots = KERNEL_RX_SLOTS;
	rte_kvargs_free(list);
	return slots;
}

/* The first ethdev of the device @name, which need not be named after it. */
static bool port_find(const char *name, uint16_t *id, struct rte_eth_dev_info *info)
{
	RTE_ETH_FOREACH_DEV(*id) {
		if (rte_eth_dev_info_get(*id, info) == 0 && info->device != NULL &&
		    strcmp(rte_dev_name(info->device), name) == 0)
			return true;
	}
	return false;
}

static int device_probe(const char *name, const char *devargs, uint16_t *id,
			struct rte_eth_dev_info *info)
{
	char text[DEVICE_MAX_BYTES];

	if (port_find(name, id, info))
		return 0; /* a program that starts the EAL itself commonly probes everything */
	(void)snprintf(text, sizeof(text), "%s%s", name, devargs);

	const int err = rte_dev_probe(text);

	return err != 0 || port_find(name, id, info) ? err : -ENODEV;
}

static int fail_probe(const char *name, const char *devargs, int err, struct driver_error *error)
{
	if (driver_is_shortage(err))
		return driver_fail_shortage(error, err);
	return driver_fail(
		error, -ENODEV,
		"DPDK could not take \"%.64s%.128s\" as a network port. Check its settings, that "
		"its DPDK driver is installed, that no other process has it and that you "
		"have the privilege; SLUICE_DPDK_LOG=1 shows the driver's reason.",
		name, devargs);
}

/* The queues go before their pools. */
static void device_release(struct nic_ethdev *ethdev)
{
	(void)rte_eth_dev_close(ethdev->id);
	(void)rte_dev_remove(ethdev->device);
	for (unsigned int i = 0; i < ethdev->queue_count; i++)
		rte_mempool_free(ethdev->pools[i]);
}

static uint16_t default_mtu(const struct rte_eth_dev_info *info)
{
	return RTE_MIN(info->max_mtu, DEVICE_DEFAULT_MTU);
}

/* The ethdev takes full-sized frames even if we send none. */
static uint16_t wire_mtu(const struct nic_ethdev *ethdev, const struct rte_eth_dev_info *info)
{
	return RTE_MAX(ethdev->mtu, default_mtu(info));
}

static int device_configure(struct nic_ethdev *ethdev, const char *name,
			    const struct rte_eth_dev_info *info, struct driver_error *error)
{
	ethdev->tx_checksums = (info->tx_offload_capa & TX_CHECKSUMS) == TX_CHECKSUMS;

	const struct rte_eth_conf conf = {
		.rxmode.mtu = wire_mtu(ethdev, info),
		.rxmode.offloads = info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM,
		.txmode.offloads = ethdev->tx_checksums ? TX_CHECKSUMS : 0,
	};
	const uint16_t most = RTE_MIN(info->max_rx_queues, info->max_tx_queues);
	const uint16_t count = ethdev->queue_count <= most ? ethdev->queue_count : 1;
	int err = rte_eth_dev_configure(ethdev->id, count, count, &conf);

	if (err == -EBUSY)
		return driver_fail(
			error, err,
			"%.64s is already in use in this process. Close its endpoint, or "
			"name another device.",
			name);
	if (count < ethdev->queue_count)
		return driver_fail(error, -ENOTSUP,
				   "%.64s has %u of the %u queues needed. Lower endpoints=.", name,
				   most, ethdev->queue_count);
	/* Some drivers tell the device only on this call, and others lack it. */
	if (err == 0 && conf.rxmode.mtu > DEVICE_DEFAULT_MTU) {
		err = rte_eth_dev_set_mtu(ethdev->id, conf.rxmode.mtu);
		err = err == -ENOTSUP ? 0 : err;
	}
	if (err == -EINVAL && ethdev->mtu > DEVICE_DEFAULT_MTU)
		return driver_fail(error, err,
				   "%.64s does not take frames of %u bytes. Lower mtu=.", name,
				   ethdev->mtu);
	return err != 0 ? ethdev_fail(name, "configure", err, error) : 0;
}

static int queues_create(struct nic_ethdev *ethdev, uint16_t queue, const char *name,
			 const struct rte_eth_dev_info *info, struct driver_error *error)
{
	uint16_t rx_slots = ETHQ_RING_SLOTS;
	uint16_t tx_slots = ETHQ_RING_SLOTS;
	int err = rte_eth_dev_adjust_nb_rx_tx_desc(ethdev->id, &rx_slots, &tx_slots);

	if (err != 0)
		return ethdev_fail(name, "size the queues of", err, error);
	err = pool_create_for_nic(rx_slots + tx_slots + SPARE_MBUFS, wire_mtu(ethdev, info),
				  ethdev->numa_node, &ethdev->pools[queue], error);
	if (err < 0)
		return err;

	struct rte_mempool *pool = ethdev->pools[queue];
	const unsigned int node = (unsigned int)pool->socket_id;

	ethdev->rx_slots = rx_slots - RTE_MIN(RX_REFILL_SLOTS, rx_slots / 2);
	err = rte_eth_rx_queue_setup(ethdev->id, queue, rx_slots, node, NULL, pool);
	if (err == 0)
		err = rte_eth_tx_queue_setup(ethdev->id, queue, tx_slots, node, NULL);
	return err != 0 ? ethdev_fail(name, "set up the queues of", err, error) : 0;
}

static int open_locked(struct nic_ethdev *ethdev, const char *name, const struct device_spec *spec,
		       struct driver_error *error)
{
	struct rte_eth_dev_info info;
	const int probed = device_probe(name, spec->devargs, &ethdev->id, &info);

	if (probed != 0)
		return fail_probe(name, spec->devargs, probed, error);
	ethdev->device = info.device;
	ethdev->queue_count = spec->endpoints > 1 ? spec->endpoints + 1 : 1;
	ethdev->mtu = spec->mtu != 0 ? spec->mtu : default_mtu(&info);
	ethdev->through_kernel = goes_through_kernel(info.driver_name);
	ethdev->numa_node = ethdev->through_kernel ? -1 : rte_eth_dev_socket_id(ethdev->id);

	int err = device_configure(ethdev, name, &info, error);

	if (err == -EBUSY)
		return err; /* it is somebody else's to release */
	for (uint16_t queue = 0; queue < ethdev->queue_count && err == 0; queue++)
		err = queues_create(ethdev, queue, name, &info, error);
	if (err == 0 && (err = rte_eth_dev_start(ethdev->id)) != 0)
		err = ethdev_fail(name, "start", err, error);
	if (err < 0) {
		device_release(ethdev);
		return err;
	}
	if (ethdev->through_kernel)
		ethdev->rx_slots = kernel_rx_slots(spec->devargs);
	(void)rte_eth_macaddr_get(ethdev->id, &ethdev->mac);
	return 0;
}

static bool link_await(const struct nic_ethdev *ethdev)
{
	for (unsigned int ms = 0; ms < LINK_WAIT_MS; ms += LINK_LOOK_MS) {
		if (ethdev_is_up(ethdev->id))
			return true;
		rte_delay_us_sleep(LINK_LOOK_MS * 1000);
	}
	return false;
}

static void numa_warn(const struct nic_ethdev *ethdev, const char *name, struct driver_error *error)
{
	const int node = ethdev->numa_node;
	unsigned int here;

	if (node >= 0 && ethdev->pools[0]->socket_id != node)
		(void)driver_fail(
			error, 0,
			"%.64s is on NUMA node %d, which has too few free hugepages, so its "
			"buffers are far from it. Reserve some on that node.",
			name, node);
	else if (node >= 0 && getcpu(NULL, &here) == 0 && here != (unsigned int)node)
		(void)driver_fail(
			error, 0,
			"%.64s is on NUMA node %d, but this thread is on node %u, which is "
			"slower. Run it under `numactl -N %d`.",
			name, node, here, node);
}

int nic_ethdev_open(struct nic_ethdev *ethdev, const char *name, const struct device_spec *spec,
		    struct driver_error *error)
{
	*ethdev = (struct nic_ethdev){ 0 };
	eal_lock();
	const int err = open_locked(ethdev, name, spec, error);

	eal_unlock();
	if (err < 0)
		return err;
	if (!link_await(ethdev)) {
		nic_ethdev_close(ethdev);
		return driver_fail(error, -ENETDOWN,
				   "The link of %.64s is still down after %d seconds. Check the "
				   "cable and the switch's port.",
				   name, LINK_WAIT_MS / 1000);
	}
	numa_warn(ethdev, name, error);
	return 0;
}

void nic_ethdev_close(struct nic_ethdev *ethdev)
{
	/* Stopping discards the transmit ring, and few drivers can say when it is empty. */
	if (!ethdev->through_kernel)
		rte_delay_us_sleep(DRAIN_MS * 1000);
	eal_lock();
	(void)rte_eth_dev_stop(ethdev->id);
	device_release(ethdev);
	eal_unlock();
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the RDMA device, and on it an active port with a RoCE v2 GID for an IPv4 address. */
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "drivers/placement.h"
#include "drivers/verbs/verbs.h"

/* IPv4, UDP, the base and datagram transport headers, immediate data and the invariant CRC. */
#define ROCE_HEADERS_BYTES (20 + 8 + 12 + 8 + 4 + 4)

static int context_open(struct verbs *verbs, const char *name, struct driver_error *error)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int err = ENODEV;

	for (int i = 0; devices != NULL && devices[i] != NULL; i++) {
		if (strcmp(ibv_get_device_name(devices[i]), name) == 0) {
			verbs->context = ibv_open_device(devices[i]);
			err = verbs->context != NULL ? 0 : errno;
			break;
		}
	}
	if (devices != NULL)
		ibv_free_device_list(devices);
	if (err == ENODEV)
		return driver_fail(
			error, -err,
			"There is no RDMA device called \"%.64s\". Choose one that `rdma "
			"link` lists, and install its provider (ibverbs-providers).",
			name);
	if (err != 0)
		return driver_fail(error, -err,
				   "Cannot open the RDMA device %s: %s. Give this user read and "
				   "write access to /dev/infiniband/uverbs*.",
				   name, strerror(err));
	return 0;
}

static bool gid_find(struct verbs *verbs, uint8_t port, int gid_count, uint32_t wanted_host)
{
	for (int index = 0; index < gid_count && index <= UINT8_MAX; index++) {
		struct ibv_gid_entry entry;
		struct in6_addr gid;

		if (ibv_query_gid_ex(verbs->context, port, index, &entry, 0) != 0 ||
		    entry.gid_type != IBV_GID_TYPE_ROCE_V2)
			continue;
		memcpy(&gid, &entry.gid, sizeof(gid));
		if (IN6_IS_ADDR_V4MAPPED(&gid) &&
		    (wanted_host == 0 || wanted_host == gid.s6_addr32[3])) {
			verbs->port = (struct verbs_port){ .host = gid.s6_addr32[3],
							   .number = port,
							   .gid_index = (uint8_t)index };
			return true;
		}
	}
	return false;
}

static int sizes_choose(struct verbs *verbs, const struct ibv_port_attr *port,
			const struct device_spec *spec, struct driver_error *error)
{
	const int port_bytes = 128 << port->active_mtu;
	int bytes = spec->mtu != 0 ? spec->mtu - ROCE_HEADERS_BYTES : port_bytes;

	if (port_bytes < DRIVER_MIN_DATAGRAM_BYTES)
		return driver_fail(error, -EMSGSIZE,
				   "%s carries only %d bytes in a datagram. Raise its interface's "
				   "MTU to 1500.",
				   spec->arg, port_bytes);
	if (bytes < DRIVER_MIN_DATAGRAM_BYTES)
		bytes = DRIVER_MIN_DATAGRAM_BYTES;
	verbs->drv.datagram_bytes = bytes < port_bytes ? bytes : port_bytes;
	/* A receive that overflows breaks the queue pair, so there is room for the largest. */
	verbs->stride_bytes = (VERBS_GRH_BYTES + (128U << port->max_mtu) + 63) & ~63U;
	return 0;
}

/* Only a device with hardware behind it has a node; Soft-RoCE runs in the kernel. */
static void node_find(struct verbs *verbs)
{
	char path[IBV_SYSFS_PATH_MAX + 32];

	(void)snprintf(path, sizeof(path), "%s/device/numa_node",
		       verbs->context->device->ibdev_path);
	if (!placement_read_node(path, &verbs->drv.numa_node))
		verbs->drv.jitter_ns = DRIVER_KERNEL_JITTER_NS;
}

int verbs_port_find(struct verbs *verbs, const struct device_spec *spec, struct driver_error *error)
{
	const int err = context_open(verbs, spec->arg, error);
	struct ibv_port_attr port;
	bool any_active = false;

	if (err < 0)
		return err;
	node_find(verbs);
	for (uint8_t number = 1; ibv_query_port(verbs->context, number, &port) == 0; number++) {
		if (port.state != IBV_PORT_ACTIVE)
			continue;
		any_active = true;
		if (gid_find(verbs, number, port.gid_tbl_len, spec->local.host))
			return sizes_choose(verbs, &port, spec, error);
	}
	if (!any_active)
		return driver_fail(error, -ENETDOWN,
				   "Every port of %s is down. Check the cable, and bring its "
				   "interface up with `ip link set`.",
				   spec->arg);
	return driver_fail(error, -EADDRNOTAVAIL,
			   "%s has no RoCE v2 GID for %s IPv4 address. Give its Ethernet interface "
			   "one with `ip addr add`; native InfiniBand is not supported.",
			   spec->arg, spec->local.host != 0 ? "that" : "any");
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks of one interface, PCI function or RDMA device. */
#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <string.h>

#include "apps/doctor/doctor.h"

static void judge_interface(struct exam *exam, const char *name)
{
	const long flags = host_number("/sys/class/net/%s/flags", name);

	if (flags < 0 || !(flags & IFF_UP)) {
		exam_find(exam, VERDICT_FAIL, "%s is down", name);
		exam_mend(exam, "ip link set %s up", name);
	} else if (host_number("/sys/class/net/%s/carrier", name) != 1) {
		exam_find(exam, VERDICT_FAIL, "%s has no carrier; check the cable and the switch",
			  name);
		exam_mend(exam, "ethtool --negotiate %s", name);
	} else {
		exam_find(exam, VERDICT_OK, "%s is up, with MTU %ld", name,
			  host_number("/sys/class/net/%s/mtu", name));
	}
}

static void judge_node(struct exam *exam, const char *folder, const char *name)
{
	if (host_may_write("%s/%s", folder, name)) {
		exam_find(exam, VERDICT_OK, "this user may open %s/%s", folder, name);
		return;
	}
	exam_find(exam, VERDICT_FAIL, "this user may not open %s/%s", folder, name);
	exam_mend(exam, "chown USER %s/%s", folder, name);
}

void check_interface_link(struct exam *exam)
{
	if (host_number("%s/type", exam->device.folder) != ARPHRD_ETHER)
		exam_find(exam, VERDICT_FAIL, "%s is not Ethernet; use the device udp",
			  exam->device.name);
	else
		judge_interface(exam, exam->device.name);
}

static struct host_text pci_driver(const struct host_device *device)
{
	return host_link("%s/driver", device->folder);
}

bool pci_is_bifurcated(const struct host_device *device)
{
	return device->folder[0] && strncmp(pci_driver(device).text, "mlx", strlen("mlx")) == 0;
}

bool pci_is_on_uio(const struct host_device *device)
{
	const struct host_text driver = pci_driver(device);

	return device->folder[0] &&
	       (strcmp(driver.text, "uio_pci_generic") == 0 || strcmp(driver.text, "igb_uio") == 0);
}

static bool pci_is_on_vfio(const struct host_device *device)
{
	return strcmp(pci_driver(device).text, "vfio-pci") == 0;
}

void check_pci_binding(struct exam *exam)
{
	const struct host_device *device = &exam->device;
	const struct host_text driver = pci_driver(device);

	if (pci_is_on_vfio(device) || pci_is_bifurcated(device)) {
		exam_find(exam, VERDICT_OK, "bound to %s", driver.text);
		return;
	}
	if (pci_is_on_uio(device))
		exam_find(exam, VERDICT_WARN, "bound to %s, so the NIC can write to any memory",
			  driver.text);
	else if (driver.text[0])
		exam_find(exam, VERDICT_FAIL,
			  "bound to %s; moving it to vfio-pci ends all the kernel's traffic on it",
			  driver.text);
	else
		exam_find(exam, VERDICT_FAIL, "bound to no driver");
	exam_mend(exam, "modprobe vfio-pci && dpdk-devbind.py --bind=vfio-pci %s", device->name);
}

/* Judge the character device of the RDMA device called @name. */
static void judge_uverbs(struct exam *exam, const char *name)
{
	glob_t nodes = host_find("/sys/class/infiniband_verbs/uverbs*");
	const size_t before = exam->count;

	for (size_t i = 0; i < nodes.gl_pathc; i++) {
		const char *node = basename(nodes.gl_pathv[i]);

		if (strcmp(host_read("/sys/class/infiniband_verbs/%s/ibdev", node).text, name) == 0)
			judge_node(exam, "/dev/infiniband", node);
	}
	globfree(&nodes);
	if (exam->count == before) {
		exam_find(exam, VERDICT_FAIL, "the kernel offers programs no way to %s", name);
		exam_mend(exam, "modprobe ib_uverbs");
	}
}

/* The name of the first entry of the device's sub-folder @class. */
static struct host_text first_child(const struct host_device *device, const char *class)
{
	glob_t children = host_find("%s/%s/*", device->folder, class);
	struct host_text name = { "" };

	if (children.gl_pathc > 0)
		snprintf(name.text, sizeof(name.text), "%s", basename(children.gl_pathv[0]));
	globfree(&children);
	return name;
}

void check_pci_privileges(struct exam *exam)
{
	const struct host_device *device = &exam->device;
	const struct host_text group = host_link("%s/iommu_group", device->folder);
	char unsafe[64];

	snprintf(unsafe, sizeof(unsafe), "noiommu-%.32s", group.text);
	if (pci_is_bifurcated(device))
		judge_uverbs(exam, first_child(device, "infiniband").text);
	else if (pci_is_on_vfio(device))
		judge_node(exam, "/dev/vfio",
			   host_has("/dev/vfio/%s", unsafe) ? unsafe : group.text);
}

void check_pci_link(struct exam *exam)
{
	const struct host_text interface = first_child(&exam->device, "net");

	if (interface.text[0])
		judge_interface(exam, interface.text);
	else
		exam_find(exam, VERDICT_WARN, "unknown until the device is opened");
}

void check_verbs_privileges(struct exam *exam)
{
	judge_uverbs(exam, exam->device.name);
}

void check_verbs_link(struct exam *exam)
{
	const char *folder = exam->device.folder;
	const struct host_text interface = host_read("%s/ports/1/gid_attrs/ndevs/0", folder);
	const struct host_text state = host_read("%s/ports/1/state", folder);

	if (strstr(state.text, "ACTIVE")) {
		exam_find(exam, VERDICT_OK, "port 1 is active");
		return;
	}
	exam_find(exam, VERDICT_FAIL, "port 1 is not active (%s)", state.text);
	if (interface.text[0])
		exam_mend(exam, "ip link set %s up", interface.text);
}

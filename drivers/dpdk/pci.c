/* SPDX-License-Identifier: BSD-3-Clause */
/* What must be true of a PCI device before DPDK can take it. DPDK says only that it failed. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "drivers/dpdk/nic_ethdev.h"

#define DEVICES "/sys/bus/pci/devices/"

/* The last part of the device's symbolic link @entry, or an empty string. */
static void link_read(const char *name, const char *entry, char last[NAME_MAX + 1])
{
	char path[PATH_MAX];
	char target[PATH_MAX];

	(void)snprintf(path, sizeof(path), DEVICES "%s/%s", name, entry);
	const ssize_t len = readlink(path, target, sizeof(target) - 1);

	target[len > 0 ? len : 0] = '\0';
	(void)snprintf(last, NAME_MAX + 1, "%.*s", NAME_MAX, basename(target));
}

static int physical_check(const char *name, enum eal_memory *memory, struct driver_error *error)
{
	*memory = EAL_HUGE_PHYSICAL;
	if (geteuid() != 0)
		return driver_fail(
			error, -EPERM,
			"Without an IOMMU, only root can use pci:%s. Run as root, or use "
			"vfio-pci with the IOMMU turned on.",
			name);
	return 0;
}

static int vfio_check(const char *name, const char *group, enum eal_memory *memory,
		      struct driver_error *error)
{
	char path[64];

	(void)snprintf(path, sizeof(path), "/dev/vfio/noiommu-%.16s", group);
	if (access(path, F_OK) == 0)
		return physical_check(name, memory, error);
	(void)snprintf(path, sizeof(path), "/dev/vfio/%.16s", group);
	if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) < 0) {
		const int err = errno;

		return driver_fail(error, -err,
				   "Cannot use %s, which leads to pci:%s: %s. Run as root, or have "
				   "root give you that file and raise `ulimit -l`.",
				   path, name, strerror(err));
	}
	return 0;
}

static int fail_unbound(const char *name, const char *driver, bool has_iommu,
			struct driver_error *error)
{
	if (!has_iommu)
		return driver_fail(
			error, -ENODEV,
			"pci:%s is not bound to vfio-pci, and there is no IOMMU for it. Boot with "
			"intel_iommu=on (in a VM without one, load vfio with "
			"enable_unsafe_noiommu_mode=1), then run `dpdk-devbind.py -b vfio-pci %s`.",
			name, name);
	return driver_fail(
		error, -ENODEV,
		"pci:%s is bound to %s, not to vfio-pci. Run `dpdk-devbind.py -b vfio-pci "
		"%s`, or use xdp: to share it with the kernel.",
		name, driver[0] != '\0' ? driver : "no driver", name);
}

int pci_check(const char *name, enum eal_memory *memory, struct driver_error *error)
{
	char bus[NAME_MAX + 1];
	char driver[NAME_MAX + 1];
	char group[NAME_MAX + 1];

	link_read(name, "subsystem", bus);
	link_read(name, "driver", driver);
	link_read(name, "iommu_group", group);
	if (bus[0] == '\0')
		return driver_fail(
			error, -ENODEV,
			"There is no PCI device at %s. `sluice doctor` lists the devices "
			"that there are.",
			name);
	*memory = EAL_HUGE;
	if (strcmp(driver, "vfio-pci") == 0)
		return vfio_check(name, group, memory, error);
	if (strcmp(driver, "uio_pci_generic") == 0 || strcmp(driver, "igb_uio") == 0)
		return physical_check(name, memory, error);
	/* These NICs stay with the kernel's driver, and DPDK reaches them through it. */
	if (strcmp(driver, "mlx5_core") == 0 || strcmp(driver, "mlx4_core") == 0)
		return 0;
	return fail_unbound(name, driver, group[0] != '\0', error);
}

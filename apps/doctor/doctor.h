/* SPDX-License-Identifier: BSD-3-Clause */
/* A check reads the host or tries the device, and adds what it finds to an exam. */
#ifndef SLUICE_APPS_DOCTOR_DOCTOR_H
#define SLUICE_APPS_DOCTOR_DOCTOR_H

#include "apps/cli/cli.h"
#include "apps/cli/host.h"

#define EXAM_MAX_FINDINGS 16

enum verdict {
	VERDICT_OK,
	VERDICT_WARN, /* it works, at a cost */
	VERDICT_FAIL,
};

struct finding {
	enum verdict verdict;
	const char *topic;
	char text[512];
	char remedy[256]; /* a command for root, or empty */
};

struct exam {
	struct host_device device;
	const char *string; /* the device as it was named, with its settings */
	const char *topic;  /* of the check under way */
	bool may_open;	    /* a check that sees harm in opening the device clears this */
	bool opened;	    /* it did open, which outweighs what the host's files suggest */
	bool warned;	    /* and the library had a warning */
	size_t count;
	struct finding findings[EXAM_MAX_FINDINGS];
};

/* Add the check's one finding, and then perhaps its remedy. */
void exam_find(struct exam *exam, enum verdict verdict, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void exam_mend(struct exam *exam, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* By trying. They leave a host under --root alone. */
void check_driver(struct exam *exam);
void check_open(struct exam *exam);

/* Of the key file that the exam's string or the environment names, if any, and of the cipher. */
void check_keys(struct exam *exam);

/* Of the cloud, if the host or the device belongs to one. */
void check_cloud(struct exam *exam);
void check_cloud_function(struct exam *exam);
void check_cloud_xdp(struct exam *exam);
void check_cloud_pci(struct exam *exam);

/* Of the host, as it bears on the device if there is one. */
void check_xdp_privileges(struct exam *exam);
void check_packet_privileges(struct exam *exam);
void check_uio_privileges(struct exam *exam);
void check_container(struct exam *exam);
void check_socket_buffers(struct exam *exam);
void check_hugepages(struct exam *exam);
void check_iommu(struct exam *exam);
void check_numa(struct exam *exam);
void check_isolation(struct exam *exam);

/* Of a device that is there. */
void check_interface_link(struct exam *exam);
void check_interface_stack(struct exam *exam);
void check_pci_holder(struct exam *exam);
void check_pci_binding(struct exam *exam);
void check_pci_privileges(struct exam *exam);
void check_pci_link(struct exam *exam);
void check_verbs_privileges(struct exam *exam);
void check_verbs_link(struct exam *exam);

/* Whether the firmware's tables are those of a cloud's VM. */
bool cloud_is_vm(void);

/* The kernel's driver of the interface @name, or of the device under it. */
struct host_text interface_driver(const char *name);

/* The interface that the kernel has on a PCI device, if any. */
struct host_text pci_interface(const struct host_device *device);

/* Whether DPDK drives this PCI device through its kernel driver, and so needs no VFIO. */
bool pci_is_bifurcated(const struct host_device *device);

/* Whether it is bound to a UIO driver, which needs root and no IOMMU. */
bool pci_is_on_uio(const struct host_device *device);

#endif

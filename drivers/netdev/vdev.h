/* SPDX-License-Identifier: BSD-3-Clause */
/* Ethdevs made of one socket. DPDK keeps its descriptor private, so we look for it. */
#ifndef SLUICE_DRIVERS_NETDEV_VDEV_H
#define SLUICE_DRIVERS_NETDEV_VDEV_H

#include <dirent.h>
#include <sys/types.h>

#include <rte_ethdev.h>

#include "drivers/driver.h"

struct vdev {
	char name[RTE_ETH_NAME_MAX_LEN]; /* empty until the ethdev is made */
	uint16_t id;
	int fd;
	ino_t inode; /* of the socket; zero until it is found */
};

/* The sockets of one family that this process had at some moment. */
struct vdev_census {
	DIR *fds; /* kept open, so that a shortage cannot hide the socket once it is made */
	int family;
	size_t count;
	ino_t inodes[256];
};

/* All of these need eal_lock(). */
int vdev_census_take(struct vdev_census *census, int family, struct driver_error *error);
void vdev_census_end(struct vdev_census *census);

/* Make an ethdev of DPDK's net_@driver. */
int vdev_create(struct vdev *vdev, const char *driver, const char *args,
		struct driver_error *error);

/* Find the socket that the ethdev has made since @before, and start the ethdev. */
int vdev_start(struct vdev *vdev, const struct vdev_census *before, bool promiscuous,
	       struct driver_error *error);

/* Close the socket that an ethdev which could not be set up has made since @before. */
void vdev_census_close_new(const struct vdev_census *before);

/* Remove the ethdev, if it was made, and close its socket if DPDK did not. */
void vdev_destroy(struct vdev *vdev);

#endif

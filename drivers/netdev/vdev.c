/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/netdev/vdev.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_bus_vdev.h>

#include "drivers/dpdk/eal.h"
#include "drivers/dpdk/ethq.h"

static ino_t inode_of(int fd)
{
	struct stat file;

	return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

/* The next socket of @family in a listing of our descriptors, or -1. */
static int socket_next(DIR *fds, int family)
{
	const struct dirent *entry;

	while ((entry = readdir(fds)) != NULL) {
		const int fd = (int)strtol(entry->d_name, NULL, 10);
		int found = AF_UNSPEC;
		socklen_t len = sizeof(found);

		if (entry->d_name[0] != '.' &&
		    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &found, &len) == 0 && found == family)
			return fd;
	}
	return -1;
}

static int fail_unfound(struct driver_error *error)
{
	return driver_fail(
		error, -EIO,
		"Cannot find the socket that DPDK made. Check that /proc is mounted, and "
		"try again.");
}

int vdev_census_take(struct vdev_census *census, int family, struct driver_error *error)
{
	int fd;

	census->fds = opendir("/proc/self/fd");
	if (census->fds == NULL)
		return driver_is_shortage(-errno) ? driver_fail_shortage(error, -errno)
						  : fail_unfound(error);
	census->family = family;
	census->count = 0;
	while (census->count < RTE_DIM(census->inodes) &&
	       (fd = socket_next(census->fds, family)) >= 0)
		census->inodes[census->count++] = inode_of(fd);
	return 0;
}

void vdev_census_end(struct vdev_census *census)
{
	closedir(census->fds);
}

static bool census_has(const struct vdev_census *census, ino_t inode)
{
	for (size_t i = 0; i < census->count; i++) {
		if (census->inodes[i] == inode)
			return true;
	}
	return false;
}

/* The only socket that is new since @before, or -1: with two, one may be another thread's. */
static int socket_find(const struct vdev_census *before)
{
	unsigned int count = 0;
	int found = -1;
	int fd;

	rewinddir(before->fds);
	while ((fd = socket_next(before->fds, before->family)) >= 0) {
		if (!census_has(before, inode_of(fd))) {
			found = fd;
			count++;
		}
	}
	return count == 1 ? found : -1;
}

void vdev_census_close_new(const struct vdev_census *before)
{
	const int fd = socket_find(before);

	if (fd >= 0)
		close(fd);
}

int vdev_create(struct vdev *vdev, const char *driver, const char *args, struct driver_error *error)
{
	(void)snprintf(vdev->name, sizeof(vdev->name), "net_%s%s", driver, eal_name("_").text);

	const int err = rte_vdev_init(vdev->name, args);

	if (err == 0 && rte_eth_dev_get_port_by_name(vdev->name, &vdev->id) == 0)
		return 0;
	vdev->name[0] = '\0';
	return ethq_fail_create(driver, err, error);
}

int vdev_start(struct vdev *vdev, const struct vdev_census *before, bool promiscuous,
	       struct driver_error *error)
{
	vdev->fd = socket_find(before);
	if (vdev->fd < 0)
		return fail_unfound(error);
	vdev->inode = inode_of(vdev->fd);
	/* A program that we start must not keep the queue. */
	(void)fcntl(vdev->fd, F_SETFD, FD_CLOEXEC);

	/* Starting gives the interface the ethdev's mode, so that must be its own. */
	int err = promiscuous ? rte_eth_promiscuous_enable(vdev->id) : 0;

	if (err == 0)
		err = rte_eth_dev_start(vdev->id);
	return err < 0 ? ethdev_fail("the port", "start", err, error) : 0;
}

void vdev_destroy(struct vdev *vdev)
{
	if (vdev->name[0] == '\0')
		return;
	(void)rte_eth_dev_stop(vdev->id);
	(void)rte_eth_dev_close(vdev->id);
	(void)rte_vdev_uninit(vdev->name);
	vdev->name[0] = '\0';
	/* net_af_xdp leaves its socket open, and so its queue taken. */
	if (vdev->inode != 0 && inode_of(vdev->fd) == vdev->inode)
		close(vdev->fd);
}

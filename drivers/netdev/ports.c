/* SPDX-License-Identifier: BSD-3-Clause */
/* Further ports: the kernel socket holds each, and the kind steers its frames to the queues. */
#include "drivers/netdev/netdev.h"

#include <errno.h>

int netdev_port_take(struct driver *drv, uint16_t *number, struct driver_error *error)
{
	struct netdev *netdev = netdev_of(drv);
	int err = udp_port_take(&netdev->kernel_sock->drv, number, error);

	if (err < 0)
		return err;
	err = ethq_further_take(drv, number, error);
	if (err == 0 && !netdev->kind->steer(netdev, *number))
		err = driver_fail(error, -errno,
				  "The kernel will not steer port %u of %s: %s. Raise `ulimit -l` "
				  "and net.core.optmem_max.",
				  *number, netdev->name, strerror(errno));
	if (err < 0)
		netdev_port_give_up(drv, *number);
	return err;
}

void netdev_port_give_up(struct driver *drv, uint16_t number)
{
	struct netdev *netdev = netdev_of(drv);

	if (!portset_has(&netdev->ethq.further, number))
		return;
	ethq_further_give_up(drv, number);
	/* If this fails, the frames still come and are dropped as foreign. */
	(void)netdev->kind->steer(netdev, number);
	udp_port_give_up(&netdev->kernel_sock->drv, number);
}

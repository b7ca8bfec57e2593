/* SPDX-License-Identifier: BSD-3-Clause */
/* A tenant's further ports: the anchor holds each, and the kind steers its frames to the queues. */
#include "drivers/kernel/tenant.h"

#include <errno.h>

int tenant_port_take(struct driver *drv, uint16_t *number, struct driver_error *error)
{
	struct tenant *tenant = tenant_of(drv);
	int err = udp_port_take(&tenant->anchor->drv, number, error);

	if (err < 0)
		return err;
	err = port_further_take(drv, number, error);
	if (err == 0 && !tenant->kind->steer(tenant, *number))
		err = driver_fail(error, -errno,
				  "The kernel will not steer port %u of %s: %s. Raise `ulimit -l` "
				  "and net.core.optmem_max.",
				  *number, tenant->name, strerror(errno));
	if (err < 0)
		tenant_port_give_up(drv, *number);
	return err;
}

void tenant_port_give_up(struct driver *drv, uint16_t number)
{
	struct tenant *tenant = tenant_of(drv);

	if (!portset_has(&tenant->port.further, number))
		return;
	port_further_give_up(drv, number);
	/* If this fails, the frames still come and are dropped as foreign. */
	(void)tenant->kind->steer(tenant, number);
	udp_port_give_up(&tenant->anchor->drv, number);
}

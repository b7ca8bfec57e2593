/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A module is a shared object with code that needs large libraries: DPDK's drivers, say, or the
 * cipher. It is loaded at the first open that needs it, so that other programs load none of them.
 * It belongs to one version of Sluice, which is in its name.
 */
#ifndef SLUICE_DRIVERS_MODULE_H
#define SLUICE_DRIVERS_MODULE_H

#include "drivers/driver.h"

/*
 * A handle for dlsym(), which stays good. Null, with the reason, if it cannot be loaded. The names
 * of a @driver module and its libraries become global, as they are when DPDK is linked in.
 */
void *module_load(const char *name, bool driver, struct driver_error *error);

#endif

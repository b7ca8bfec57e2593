/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Lets one endpoint be many peers of another. Two endpoints have only one connection between them,
 * so the client takes further ports on its driver, and connects once from each. The listener sees
 * ordinary peers. To our own engine each connection leads to the listener's host at the port that
 * it leaves from. Only routes and handshakes are translated, and no frame of data.
 */
#ifndef SLUICE_APPS_PERF_ALIAS_H
#define SLUICE_APPS_PERF_ALIAS_H

#include "core/sluice.h"
#include "drivers/driver.h"

struct aliases;

/* Start translating on @drv for the listener at @address. Null after writing @error. */
struct aliases *aliases_open(struct driver *drv, const char *address, struct driver_error *error);

/* Take a port, and write the @address that reaches the listener from it. False as above. */
bool aliases_add(struct aliases *aliases, char address[SLUICE_ADDRESS_MAX],
		 struct driver_error *error);

/* After the driver has been closed. Takes null too. */
void aliases_free(struct aliases *aliases);

#endif

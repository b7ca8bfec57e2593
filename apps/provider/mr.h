/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Registered memory. Sluice sends from any memory and receives into any, so only a region that
 * peers may reach means anything. Each engine of its domain that is a target has it.
 */
#ifndef SLUICE_APPS_PROVIDER_MR_H
#define SLUICE_APPS_PROVIDER_MR_H

#include "apps/provider/engine.h"

extern struct fi_ops_mr mr_ops;

/* Give a new @engine the domain's regions; and take them from one that is about to end. */
int mr_expose_all(struct engine *engine);
void mr_withdraw_all(struct engine *engine);

#endif

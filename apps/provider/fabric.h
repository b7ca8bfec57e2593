/* SPDX-License-Identifier: BSD-3-Clause */
/* The fabric, and its event queues. */
#ifndef SLUICE_APPS_PROVIDER_FABRIC_H
#define SLUICE_APPS_PROVIDER_FABRIC_H

#include <stdatomic.h>

#include "apps/provider/provider.h"

/* Each of our objects starts with its fid, so a cast leads from one to the other. */
struct fabric {
	struct fid_fabric fid;
	atomic_uint users;
};

int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context);

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **result,
	    void *context);

#endif

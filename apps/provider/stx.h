/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A shared transmit context. An endpoint that sends or receives messages, or is a target, needs an
 * address of its own, and so keeps its own engine. Those that only reach into remote memory, as
 * MPICH's windows do, share one.
 */
#ifndef SLUICE_APPS_PROVIDER_STX_H
#define SLUICE_APPS_PROVIDER_STX_H

#include "apps/provider/ep.h"

struct stx {
	struct fid_stx fid;
	struct domain *domain;
	struct engine *engine; /* once it has been needed, and until the context closes */
	unsigned int sharers;
	unsigned int users;
};

int stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **result,
	     void *context);

/* Whether @ep has a context, whose engine could serve it. */
bool stx_can_serve(const struct ep *ep);

/* Give @ep that engine; and take it away, once none of its operations is left there. */
int stx_join(struct ep *ep);
void stx_leave(struct ep *ep);

#endif

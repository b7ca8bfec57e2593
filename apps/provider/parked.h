/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives that name a peer which has ended. They fail at once if the peer did. If it closed in
 * good order they first wait a while, since a program that is winding up expects to cancel them.
 */
#ifndef SLUICE_APPS_PROVIDER_PARKED_H
#define SLUICE_APPS_PROVIDER_PARKED_H

#include "apps/provider/op.h"

struct parked {
	struct op_list ops;
	uint64_t due_ns; /* none fails before this */
};

/* Fail @op with @err at @due_ns, which is NEVER until its peer's last event. */
void parked_add(struct parked *parked, struct op *op, int err, uint64_t due_ns);

/* Say when and how the receives from @peer fail. */
void parked_schedule(struct parked *parked, sluice_peer_t peer, int err, uint64_t due_ns);

void parked_expire(struct parked *parked);
void parked_cancel(struct parked *parked, struct op *op);

#endif

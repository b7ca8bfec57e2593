/* SPDX-License-Identifier: BSD-3-Clause */
/* Collectives, which we do not offer. */
#include <rdma/fi_collective.h>

#include "apps/provider/ep.h"

struct fi_ops_collective refused_collective = {
	.size = sizeof(refused_collective),
	.barrier = REFUSED,
	.broadcast = REFUSED,
	.alltoall = REFUSED,
	.allreduce = REFUSED,
	.allgather = REFUSED,
	.reduce_scatter = REFUSED,
	.reduce = REFUSED,
	.scatter = REFUSED,
	.gather = REFUSED,
	.msg = REFUSED,
	.barrier2 = REFUSED,
};

/* SPDX-License-Identifier: BSD-3-Clause */
/* The kinds of transfer that we do not offer. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>

#include "apps/provider/ep.h"

struct fi_ops_rma refused_rma = {
	.size = sizeof(refused_rma),
	.read = REFUSED,
	.readv = REFUSED,
	.readmsg = REFUSED,
	.write = REFUSED,
	.writev = REFUSED,
	.writemsg = REFUSED,
	.inject = REFUSED,
	.writedata = REFUSED,
	.injectdata = REFUSED,
};

struct fi_ops_atomic refused_atomic = {
	.size = sizeof(refused_atomic),
	.write = REFUSED,
	.writev = REFUSED,
	.writemsg = REFUSED,
	.inject = REFUSED,
	.readwrite = REFUSED,
	.readwritev = REFUSED,
	.readwritemsg = REFUSED,
	.compwrite = REFUSED,
	.compwritev = REFUSED,
	.compwritemsg = REFUSED,
	.writevalid = REFUSED,
	.readwritevalid = REFUSED,
	.compwritevalid = REFUSED,
};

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

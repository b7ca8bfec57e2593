/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/parked.h"

#include "apps/provider/cq.h"

static void parked_set(struct parked *parked, struct op *op, int err, uint64_t due_ns)
{
	op->err = err;
	op->due_ns = due_ns;
	if (due_ns < parked->due_ns)
		parked->due_ns = due_ns;
}

void parked_add(struct parked *parked, struct op *op, int err, uint64_t due_ns)
{
	op->state = OP_PARKED;
	STAILQ_INSERT_TAIL(&parked->ops, op, next);
	parked_set(parked, op, err, due_ns);
}

void parked_schedule(struct parked *parked, sluice_peer_t peer, int err, uint64_t due_ns)
{
	struct op *op;

	STAILQ_FOREACH(op, &parked->ops, next) {
		if (op->peer == peer)
			parked_set(parked, op, err, due_ns);
	}
}

void parked_expire(struct parked *parked)
{
	const uint64_t now_ns = provider_now_ns();
	struct op *op = STAILQ_FIRST(&parked->ops);

	if (now_ns < parked->due_ns)
		return;
	STAILQ_INIT(&parked->ops);
	parked->due_ns = NEVER;
	while (op != NULL) {
		struct op *following = STAILQ_NEXT(op, next);

		if (op->due_ns <= now_ns)
			cq_complete(op, op->err);
		else
			parked_add(parked, op, op->err, op->due_ns);
		op = following;
	}
}

void parked_cancel(struct parked *parked, struct op *op)
{
	STAILQ_REMOVE(&parked->ops, op, op, next);
	cq_complete(op, FI_ECANCELED);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/cntr.h"

#include "apps/provider/engine.h"
#include "apps/provider/idle.h"

struct cntr_goal {
	struct cntr *cntr;
	uint64_t threshold;
	uint64_t errors; /* that it had at first */
	LIST_ENTRY(cntr_goal) in_cntr;
};

void tally_bind(struct tally *tally, struct cntr *cntr, uint64_t (*total)(const struct tally *))
{
	*tally = (struct tally){ .cntr = cntr, .total = total };
	tally_restart(tally);
	LIST_INSERT_HEAD(&cntr->tallies, tally, in_cntr);
	cntr->users++;
}

void tally_unbind(struct tally *tally)
{
	if (tally->cntr == NULL)
		return;
	tally_collect(tally);
	LIST_REMOVE(tally, in_cntr);
	tally->cntr->users--;
	tally->cntr = NULL;
}

void tally_collect(struct tally *tally)
{
	const uint64_t before = tally->counted;

	tally_restart(tally);
	if (tally->cntr != NULL)
		tally->cntr->value += tally->counted - before;
}

void tally_restart(struct tally *tally)
{
	if (tally->cntr != NULL)
		tally->counted = tally->total(tally);
}

static void cntr_collect(struct cntr *cntr)
{
	struct tally *tally;

	LIST_FOREACH(tally, &cntr->tallies, in_cntr)
		tally_collect(tally);
}

/* What a wait for @goal ends with, or -FI_EAGAIN. */
static int goal_outcome(const struct cntr_goal *goal)
{
	if (goal->cntr->value >= goal->threshold)
		return 0;
	return goal->cntr->errors != goal->errors ? -FI_EAVAIL : -FI_EAGAIN;
}

/* A change that one thread has seen may still be owed to another that waits. */
static bool cntr_is_ready(struct waiter *waiter)
{
	struct cntr *cntr = CONTAINER_OF(waiter, struct cntr, waiter);
	const struct cntr_goal *goal;

	cntr_collect(cntr);
	LIST_FOREACH(goal, &cntr->goals, in_cntr) {
		if (goal_outcome(goal) != -FI_EAGAIN)
			return true;
	}
	return cntr->value + cntr->errors != cntr->seen;
}

/* Bring it up to date for the caller, and say whether it has moved. */
static bool cntr_refresh(struct cntr *cntr)
{
	engines_poll(&cntr->waiter);

	const bool moved = cntr_is_ready(&cntr->waiter);

	cntr->seen = cntr->value + cntr->errors;
	return moved;
}

static uint64_t cntr_report(struct cntr *cntr, const uint64_t *field)
{
	struct domain *const locked = domain_enter(cntr->waiter.domain);
	const bool moved = cntr_refresh(cntr);
	const uint64_t value = *field;

	domain_leave(&locked);
	if (cntr->waiter.domain->yields)
		idle_note(moved);
	return value;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	return cntr_report((struct cntr *)fid, &((struct cntr *)fid)->value);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	return cntr_report((struct cntr *)fid, &((struct cntr *)fid)->errors);
}

static int cntr_change(struct cntr *cntr, uint64_t *field, uint64_t value, bool adds)
{
	DOMAIN_GUARD(cntr->waiter.domain);

	cntr_collect(cntr);
	*field = adds ? *field + value : value;
	waiter_rouse(&cntr->waiter);
	return 0;
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	return cntr_change((struct cntr *)fid, &((struct cntr *)fid)->value, value, true);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	return cntr_change((struct cntr *)fid, &((struct cntr *)fid)->value, value, false);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	return cntr_change((struct cntr *)fid, &((struct cntr *)fid)->errors, value, true);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	return cntr_change((struct cntr *)fid, &((struct cntr *)fid)->errors, value, false);
}

static ssize_t cntr_attempt(void *arg)
{
	const struct cntr_goal *goal = arg;

	cntr_refresh(goal->cntr);
	return goal_outcome(goal);
}

static void goal_add(struct cntr_goal *goal)
{
	DOMAIN_GUARD(goal->cntr->waiter.domain);

	goal->errors = goal->cntr->errors;
	LIST_INSERT_HEAD(&goal->cntr->goals, goal, in_cntr);
}

static void goal_remove(struct cntr_goal *goal)
{
	DOMAIN_GUARD(goal->cntr->waiter.domain);

	LIST_REMOVE(goal, in_cntr);
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct cntr_goal goal = { .cntr = (struct cntr *)fid, .threshold = threshold };

	goal_add(&goal);

	const ssize_t err = waiter_wait(&goal.cntr->waiter, timeout_ms, cntr_attempt, &goal);

	goal_remove(&goal);
	return err == -FI_EAGAIN ? -FI_ETIMEDOUT : (int)err;
}

static int cntr_control(struct fid *fid, int command, void *arg)
{
	return waiter_control(&((struct cntr *)fid)->waiter, command, arg);
}

static void cntr_free(struct cntr *cntr)
{
	LIST_REMOVE(cntr, in_domain);
	waiter_destroy(&cntr->waiter);
	free(cntr);
}

static int cntr_close(struct fid *fid)
{
	struct cntr *cntr = (struct cntr *)fid;
	DOMAIN_GUARD(cntr->waiter.domain);

	if (cntr->users > 0)
		return -FI_EBUSY;
	cntr_free(cntr);
	return 0;
}

static struct fi_ops cntr_fid_ops = FID_OPS(cntr_close, REFUSED, cntr_control);

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(cntr_ops),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

/* MPICH has a counter for each window, so descriptors are made only once a caller needs them. */
int cntr_open(struct fid_domain *fid, struct fi_cntr_attr *attr, struct fid_cntr **result,
	      void *context)
{
	struct domain *domain = (struct domain *)fid;
	DOMAIN_GUARD(domain);
	struct engine *engine;

	if (attr == NULL || attr->flags != 0)
		return -FI_EINVAL;
	if (attr->events != FI_CNTR_EVENTS_COMP || attr->wait_obj == FI_WAIT_SET ||
	    attr->wait_obj == FI_WAIT_MUTEX_COND || attr->wait_obj == FI_WAIT_POLLFD)
		return -FI_ENOSYS;

	struct cntr *cntr = malloc(sizeof(*cntr));

	if (cntr == NULL)
		return -FI_ENOMEM;
	*cntr = (struct cntr){ .fid = { { FI_CLASS_CNTR, context, &cntr_fid_ops }, &cntr_ops } };
	waiter_init(&cntr->waiter, domain, cntr_is_ready);
	LIST_INSERT_HEAD(&domain->cntrs, cntr, in_domain);

	int err = attr->wait_obj == FI_WAIT_FD ? waiter_open(&cntr->waiter) : 0;

	LIST_FOREACH(engine, &domain->engines, in_domain)
		err = err != 0 ? err : waiter_add(&cntr->waiter, engine);
	if (err != 0)
		cntr_free(cntr);
	else
		*result = &cntr->fid;
	return err;
}

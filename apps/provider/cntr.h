/* SPDX-License-Identifier: BSD-3-Clause */
/* A counter of completions. Reading it polls every engine of its domain. */
#ifndef SLUICE_APPS_PROVIDER_CNTR_H
#define SLUICE_APPS_PROVIDER_CNTR_H

#include "apps/provider/waiter.h"

struct cntr {
	struct fid_cntr fid;
	uint64_t value;
	uint64_t errors;
	uint64_t seen; /* the sum of those, when the caller last had either */
	unsigned int users;
	/* Peers' accesses raise no event, so that a target need not poll. They are asked for. */
	LIST_HEAD(, tally) tallies;
	LIST_HEAD(, cntr_goal) goals; /* of the threads that are in fi_cntr_wait() */
	struct waiter waiter;
	LIST_ENTRY(cntr) in_domain;
};

/* A total that Sluice keeps, whose rises a counter is to count. */
struct tally {
	struct cntr *cntr; /* or null */
	uint64_t (*total)(const struct tally *tally);
	uint64_t counted;
	LIST_ENTRY(tally) in_cntr;
};

int cntr_open(struct fid_domain *fid, struct fi_cntr_attr *attr, struct fid_cntr **result,
	      void *context);

/* Count a completion, with zero or a fabric errno. @cntr may be null. */
static inline void cntr_count(struct cntr *cntr, int err)
{
	if (likely(cntr == NULL))
		return;
	cntr->value += err == 0;
	cntr->errors += err != 0;
}

/* All of these but the first do nothing to a tally that has no counter. */
void tally_bind(struct tally *tally, struct cntr *cntr, uint64_t (*total)(const struct tally *));
void tally_unbind(struct tally *tally);

/* Count what has come; and take note of a total that has fallen, since part of it is gone. */
void tally_collect(struct tally *tally);
void tally_restart(struct tally *tally);

#endif

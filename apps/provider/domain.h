/* SPDX-License-Identifier: BSD-3-Clause */
/* A domain holds the one lock over all that is opened in it. */
#ifndef SLUICE_APPS_PROVIDER_DOMAIN_H
#define SLUICE_APPS_PROVIDER_DOMAIN_H

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <sys/queue.h>

#include "apps/provider/fabric.h"

struct domain {
	struct fid_domain fid;
	int family;	   /* whose form its callers' addresses have */
	bool threaded;	   /* calls may overlap, so each takes the lock */
	bool armed;	   /* a thread may be asleep on one of the waiters */
	bool yields;	   /* a thread that keeps finding nothing gives its CPU away */
	bool is_one_sided; /* it was opened for RMA or atomics */
	bool makes_keys;   /* of regions, whatever the caller asks for */
	char *device;
	LIST_HEAD(, engine) engines;
	LIST_HEAD(, waiter) waiters;
	LIST_HEAD(, cntr) cntrs;
	LIST_HEAD(, mr) mrs; /* those that peers may reach */
	void *mrs_by_key;    /* the same, as a tree */
	uint32_t mr_count;
	pthread_mutex_t lock;
	struct fabric *fabric;
	atomic_uint users;
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
		void *context);

/* Wakes the threads that sleep on a waiter: what we did may change what they should wait for. */
void domain_unlock(struct domain *domain);

static inline struct domain *domain_enter(struct domain *domain)
{
	if (likely(!domain->threaded))
		return NULL;
	pthread_mutex_lock(&domain->lock);
	return domain;
}

static inline void domain_leave(struct domain *const *locked)
{
	if (unlikely(*locked != NULL))
		domain_unlock(*locked);
}

/* Keep other threads out of a domain until the end of the block. */
#define DOMAIN_GUARD(which)                                                                        \
	struct domain *const guard_ __attribute__((cleanup(domain_leave), unused)) =               \
		domain_enter(which)

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One of Sluice's endpoints, and its peers. Each of libfabric's endpoints has its own, but for
 * those that only reach into remote memory and share a transmit context.
 */
#ifndef SLUICE_APPS_PROVIDER_ENGINE_H
#define SLUICE_APPS_PROVIDER_ENGINE_H

#include "apps/provider/av.h"
#include "apps/provider/links.h"
#include "apps/provider/parked.h"
#include "apps/provider/waiter.h"

struct engine {
	struct sluice_endpoint *sluice;
	struct links links;
	struct ep *owner; /* that gets what peers send; null if it is a transmit context's */
	struct parked parked;
	uint16_t idle_polls;
	bool is_failing; /* the latest poll was full, and had failures */
	bool overflow_reported;
	uint32_t rights; /* those of a region that peers may use here */
	struct domain *domain;
	struct av *av;
	const char *device;
	struct sockaddr_in6 name;
	uint64_t patience_ns; /* how long closing lingers, and parked receives wait */
	uint64_t silence_ns;  /* after which a peer that is waited for is reported, or NEVER */
	uint64_t surveyed_ns; /* when that was last looked for */
	LIST_ENTRY(engine) in_domain;
};

/* Sluice's rights for libfabric's @access, or for its capabilities. */
static inline uint32_t rights_of(uint64_t access)
{
	return (access & FI_REMOTE_READ ? SLUICE_REMOTE_READ : 0) |
	       (access & FI_REMOTE_WRITE ? SLUICE_REMOTE_WRITE : 0);
}

/* ---- engine.c ---- */

/* Open one at @name, or wherever is best as far as that is empty, and add it to @domain. */
int engine_open(struct domain *domain, const struct sockaddr_in6 *name, uint32_t rights,
		struct engine **result);

/* Take it out of its domain, which is held. */
void engine_detach(struct engine *engine);

/* Then end it. It lingers, so free the domain first, whose other endpoints may have to answer. */
void engine_close(struct engine *engine);

int engine_connect(struct engine *engine, fi_addr_t index, struct link **link);

/* The link for @index. Its first use starts to connect. */
static inline int engine_link(struct engine *engine, fi_addr_t index, struct link **link)
{
	*link = likely(index < engine->links.capacity) ? engine->links.by_index[index] : NULL;
	return likely(*link != NULL && (*link)->peer != 0) ? 0
							   : engine_connect(engine, index, link);
}

/* ---- callers.c ---- */

/*
 * Find the link of the peer that has called. Its address may change, so the link is the `user` of
 * its later events, of which some may be here already, up to @end.
 */
void callers_admit(struct engine *engine, struct sluice_event *event,
		   const struct sluice_event *end);

/* ---- events.c ---- */

/* Poll Sluice once. True if more events may be waiting. */
bool events_poll(struct engine *engine);

static inline void engines_poll(const struct waiter *waiter)
{
	for (size_t i = 0; i < waiter->feeder_count; i++) {
		struct engine *engine = waiter->feeders[i].engine;

		/* MPI ends at the first error that it reads, and the cause is in the peer's last
		 * event. */
		while (events_poll(engine) && engine->is_failing)
			;
	}
}

/* ---- report.c ---- */

void report_counters(struct engine *engine);

/* A peer has failed. If nothing has missed it, its @link, which may be null, keeps the words. */
void report_ending(struct engine *engine, const struct sluice_event *event, struct link *link);

/* Say, once for each, that too many messages are unmatched or that a peer is silent. */
void report_stalls(struct engine *engine);

/* The first of those, if it now holds @peer back. */
void report_refusal(struct engine *engine, sluice_peer_t peer);

#endif

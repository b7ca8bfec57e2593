/* SPDX-License-Identifier: BSD-3-Clause */
/* An endpoint: one address, one driver, one engine. */
#ifndef SLUICE_CORE_ENDPOINT_H
#define SLUICE_CORE_ENDPOINT_H

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "core/bulk_budget.h"
#include "core/embed.h"
#include "core/link.h"
#include "core/peers.h"
#include "core/progress.h"
#include "core/sleep.h"
#include "core/unexpected.h"
#include "drivers/clock.h"
#include "drivers/mapping.h"

#define MIN_TIMEOUT_NS	  MS_NS
#define DEFAULT_SPIN_NS	  (50 * US_NS)
#define MAX_GROUP_MEMBERS 256

/* The thread that sluice_launch() starts. */
struct lcore {
	pthread_mutex_t lock; /* orders launching and stopping; the loop never takes it */
	pthread_t thread;
	bool joinable;
	atomic_bool stop;
	atomic_bool stopping; /* from the request until the loop has ended */
	sluice_handler_fn *handler;
	void *arg;
	uint32_t flags;
};

struct sluice_endpoint {
	struct peers peers;
	struct clock clock;
	struct counters *counters;
	struct event_queue given; /* what the latest poll reported, to retire in the next */
	struct rx_desc *partly_given;
	uint64_t maintain_ns;
	uint64_t listening_ns;	 /* the caller has undertaken to poll by then */
	uint64_t grace_ns;	 /* a gap between polls counts as attended up to this long */
	uint64_t received_ns;	 /* when we last asked the driver */
	uint32_t stalled_frames; /* still to come, that engine.rx_wait_ns is true of */
	uint64_t active_ns;
	uint64_t refresh_ns; /* when the gauges of all peers are next renewed */
	uint64_t peer_visits;
	struct bulk_budget bulk_budget;
	bool declining; /* the latest poll had room for no events */
	bool closing;
	atomic_bool woken;
	struct progress progress;
	struct engine engine;
	struct link link;
	struct posted_queue posted_queue;
	struct unexp_queue unmatched;

	uint32_t max_peers;
	bool accepts_all;
	struct endpoint_world world;
	struct lcore lcore;
	struct sleeper sleeper;
	struct group {
		uint32_t count;
		uint32_t next;
		uint16_t ports[MAX_GROUP_MEMBERS];
	} group;
	struct mapping memory; /* starts with this struct */
	struct mapping counters_memory;
	int counters_fd;
};

static inline struct credit credit_of(struct sluice_cost cost)
{
	return (struct credit){ cost.sends, cost.bytes };
}

static inline struct sluice_cost cost_of(struct credit credit)
{
	return (struct sluice_cost){ credit.sends, credit.bytes };
}

/* Keep the gaps that count as attended small beside @timeout_ns. */
static inline void endpoint_fit_grace(struct sluice_endpoint *ep, uint64_t timeout_ns)
{
	ep->grace_ns = min_u64(ep->grace_ns, timeout_ns / 16);
}

static inline bool endpoint_has_events(const struct sluice_endpoint *ep)
{
	return !STAILQ_EMPTY(&ep->engine.events) ||
	       atomic_load_explicit(&ep->woken, memory_order_relaxed);
}

/* When a frame last came or went, roughly. Never after the latest tick. */
static inline uint64_t endpoint_active_ns(struct sluice_endpoint *ep)
{
	if (ep->link.has_sent)
		ep->active_ns = ep->engine.now_ns;
	ep->link.has_sent = false;
	return ep->active_ns;
}

/* Find the peer of @handle, ended or not. */
static inline int endpoint_peer(const struct sluice_endpoint *ep, sluice_peer_t handle,
				struct peer **peer)
{
	if (unlikely(ep == NULL))
		return -EINVAL;
	*peer = peers_by_handle(&ep->peers, handle);
	if (likely(*peer != NULL))
		return 0;
	return peers_handle_error(&ep->peers, handle) == -EPIPE ? -EPIPE : -EBADF;
}

static inline int endpoint_live_peer(const struct sluice_endpoint *ep, sluice_peer_t handle,
				     struct peer **peer)
{
	const int err = endpoint_peer(ep, handle, peer);

	return err == 0 && (*peer)->conn.state == CONN_ENDED ? -EPIPE : err;
}

/* Check a caller's gather or scatter list, and add up its lengths. */
static inline int iov_measure(const struct iovec *iov, size_t iov_count, uint64_t *len_bytes)
{
	*len_bytes = 0;
	if (unlikely(iov == NULL && iov_count > 0))
		return -EINVAL;
	if (unlikely(iov_count > MESSAGE_MAX_IOV))
		return -E2BIG;
	for (size_t i = 0; i < iov_count; i++) {
		if (unlikely(iov[i].iov_base == NULL && iov[i].iov_len > 0))
			return -EINVAL;
		if (unlikely(__builtin_add_overflow(*len_bytes, iov[i].iov_len, len_bytes)))
			return -EMSGSIZE;
	}
	return 0;
}

/* Events are written in place: one built on the stack and copied stalls on its own stores. */
static inline void event_start(struct sluice_event *event, enum sluice_event_type type,
			       sluice_peer_t peer, void *user)
{
	memset(event, 0, sizeof(*event));
	event->type = type;
	event->peer = peer;
	event->user = user;
}

/* options.c */

/* Copy a caller's struct that starts with its size over the zeroed @to. Null reads as empty. */
int sized_read(void *to, size_t size, size_t first_size, const void *from);

/* The reverse. What the caller has beyond our fields is zeroed. */
int sized_write(void *to, const void *from, size_t size, size_t first_size);

/* Check @options and fill in the defaults. */
int options_resolve(const struct sluice_options *given, struct sluice_options *options,
		    struct driver_error *error);

/* A cap, with zero fields taken from @fallback. -EINVAL if it is below the floor's bytes. */
int cap_resolve(struct sluice_cost given, struct credit fallback, struct credit *cap);

/* endpoint.c */

/* Move the endpoint's memory to the device's NUMA node, or else to that of the calling thread. */
void endpoint_place(struct sluice_endpoint *ep);

void endpoint_destroy(struct sluice_endpoint *ep);

/* loop.c */

/* Read the clock, and count the time since the last reading as attended or not. */
uint64_t endpoint_tick(struct sluice_endpoint *ep);

/* sluice_poll(), with the arguments checked and the guard held. */
int endpoint_poll(struct sluice_endpoint *ep, struct sluice_event *events, size_t max);

/* endpoint_progress(), reading all that has arrived whatever events wait. */
void endpoint_catch_up(struct sluice_endpoint *ep);

/* Transmit what is ready, outside a poll. */
void endpoint_flush(struct sluice_endpoint *ep);

/* transmit.c */

/* Give each ready connection a turn, and then those with rationed work. */
void endpoint_transmit(struct sluice_endpoint *ep, struct tx_ctx *turn);

/* receive.c */

/* Take in one burst, and return its size. */
unsigned int endpoint_receive(struct sluice_endpoint *ep, uint64_t now_ns);

/* listen.c */

/* A new peer at @addr, or null if every slot is taken. */
struct peer *endpoint_add_peer(struct sluice_endpoint *ep, const struct net_addr *addr);

/* Free the slots that nothing refers to any more. */
void endpoint_reap_peers(struct sluice_endpoint *ep);

void endpoint_on_handshake(struct sluice_endpoint *ep, const uint8_t *data, size_t len,
			   const struct net_addr *from);

/* Tell @to that we have no connection with @tag. */
void endpoint_send_reset(struct sluice_endpoint *ep, const struct net_addr *to, uint64_t tag);

/* events.c */

size_t events_collect(struct sluice_endpoint *ep, struct sluice_event *events, size_t max);

/* End the life of what the last poll reported. */
void events_retire(struct sluice_endpoint *ep);

/* match.c */

extern const struct matcher_ops endpoint_matcher;

/* Cancel the oldest waiting receive with @context: from @peer, or if that is null, from anyone. */
bool match_cancel(struct sluice_endpoint *ep, const struct peer *peer, const void *context);

/* Report and free the receive of @notice. */
void match_collect(struct sluice_endpoint *ep, struct event *notice, struct sluice_event *event);

/* sleep.c */

/* Sleep until a poll is due, or @until_ns. 0 or -EINTR. */
int endpoint_sleep(struct sluice_endpoint *ep, uint64_t until_ns);

/* stats.c */

/* Bring the shared counters up to date with @peer, and with the endpoint's own. */
void stats_publish_peer(struct sluice_endpoint *ep, struct peer *peer);
void stats_publish(struct sluice_endpoint *ep);

/* The same for a peer whose timer has fired, unless that was done a moment ago. */
void stats_on_timer(struct sluice_endpoint *ep, struct peer *peer);

/* Move the counts of a peer that is gone to the endpoint's. */
void stats_retire_peer(struct sluice_endpoint *ep, struct peer *peer);

/* lcore.c */

/* Start a thread with every signal blocked, on @cpu unless that is null. */
int thread_start(pthread_t *thread, const unsigned int *cpu, void *(*run)(void *), void *arg);

bool lcore_is_current(const struct sluice_endpoint *ep);

#endif

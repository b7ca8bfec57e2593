/* SPDX-License-Identifier: BSD-3-Clause */
/* An endpoint: one address, one engine, and the links that it runs on. */
#ifndef SLUICE_CORE_ENDPOINT_H
#define SLUICE_CORE_ENDPOINT_H

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "core/counters.h"
#include "core/embed.h"
#include "core/sealing.h"
#include "drivers/devices.h"
#include "drivers/loopback.h"
#include "drivers/mapping.h"
#include "drivers/ration.h"
#include "drivers/sleeper.h"
#include "drivers/thread.h"

#define MIN_TIMEOUT_NS	  MS_NS
#define DEFAULT_SPIN_NS	  (50 * US_NS)
#define MAX_GROUP_MEMBERS 256
#define RECENT_HAND_OVERS 64

/* For a thread that runs none of the program's code. mlockall() makes all of it resident. */
#define OWN_STACK_BYTES MIB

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

/* What a child of fork() needs in order to take an endpoint over. */
struct inheritance {
	bool allowed;	/* it is whole, with no thread and no device that stayed behind */
	uint64_t polls; /* these two as the counters stood at the fork */
	uint64_t activity;
	pid_t parent; /* or zero, if that is in another namespace */
	uint32_t unguarded_count;
};

enum owner_state {
	OWNER_AWAY,
	OWNER_INSIDE,  /* in a call */
	OWNER_WAITING, /* for the thread to get out */
};

/*
 * The owner enters at every call and the thread seldom, so the lock is biased. The owner writes
 * `owner` and then reads `biased`; the thread clears `biased` and then reads `owner`. For one to
 * see the other, each needs a fence between the two, and the thread's membarrier() is both.
 */
struct progress {
	bool on;	/* while it is false nothing below exists */
	bool inherited; /* through fork(): the guard is on, and refuses every call */
	bool stop;
	bool may_bias;	    /* the kernel gives us membarrier() */
	atomic_bool biased; /* the owner need not take `lock`; changed only under it */
	_Atomic enum owner_state owner;
	const uint64_t *polls;
	_Atomic uint64_t polls_shown; /* *`polls` after the owner's latest call */
	pthread_mutex_t lock;	      /* the thread's while it works */
	pthread_mutex_t stop_lock;
	pthread_cond_t stopped;
	pthread_t thread;
};

/* The link to our own address. It joins the endpoint's when it is first needed. */
struct loopback_link {
	struct link link;
	struct loopback driver;
	uint8_t memory[];
};

struct memory {
	struct mapping tables;	/* the arena's, which start with the endpoint */
	struct mapping span;	/* under its extents */
	struct mapping reserve; /* the streams', for one largest message */
	size_t margin_bytes;
	size_t clean_below; /* where this round goes on dropping pages */
	uint64_t round_ns;  /* when the next step of a round is due */
	uint64_t top_up_ns; /* the kernel is not asked for the margin before then */
	uint64_t drop_ns;   /* nor to drop pages that were never used */
	bool is_low;	    /* half of the margin is gone */
	bool is_paused;	    /* every peer knows that the extents are starved */
};

/* The look-ups of the peers that were connected to by name. */
struct names {
	struct list awaited; /* the peer has no address yet, or is trying several */
	struct list settled;
};

/* Each takes a descriptor. */
#define MAX_INQUIRIES 64

/* The calls that are out to the hosts of silent peers. */
struct inquiries {
	uint32_t count;
	struct inquiry {
		sluice_peer_t peer;
		uint64_t until_ns;
		int fd;
	} open[MAX_INQUIRIES];
};

/* What a poll must see to, beside the engine's queue of events. */
enum attention {
	ATTENTION_WAKE = 1 << 0,
	ATTENTION_POSTS = 1 << 1,
	ATTENTION_SORTED = 1 << 2, /* some events wait in the struct below */
	ATTENTION_DUE = ATTENTION_WAKE | ATTENTION_POSTS | ATTENTION_SORTED,
	ATTENTION_PRIORITY = 1 << 3, /* there has been a peer of high priority */
	ATTENTION_LATEST = 1 << 4,   /* or a subscription with SLUICE_LATEST */
};

struct sorted_events {
	struct event_queue high;
	struct event_queue normal;
	uint64_t lead; /* how many of the first have been given beyond their share */
};

/* The application's array of events, as a poll fills it. */
struct event_batch {
	struct sluice_event *events;
	size_t count;
	size_t max;
};

struct sluice_endpoint {
	struct peers peers;
	struct clock clock;
	struct counters *counters;
	struct event_queue given; /* what the latest poll reported, to retire in the next */
	struct rx_desc *partly_given;
	uint64_t maintain_ns;  /* when the driver, memory, a look-up or a handshake is next due */
	uint64_t listening_ns; /* the caller has undertaken to poll by then */
	uint64_t grace_ns;     /* a gap between polls counts as polled up to this long */
	uint64_t active_ns;    /* when a packet last came or went */
	uint64_t refresh_ns;   /* when the gauges of all peers are next renewed */
	uint64_t peer_visits;
	bool declining;	 /* the latest poll had room for no events */
	bool links_busy; /* one of them has output that its driver has not taken */
	bool closing;
	atomic_uchar attention; /* enum attention; any thread may set the first two */
	struct progress progress;
	struct engine engine;
	struct link link; /* the first: that of the device whose address is the endpoint's */

	struct devices devices;
	struct link *shm_link; /* to peers on this host, beside that; or null */
	struct loopback_link *loopback;
	struct sealing *sealing; /* or null, if it has no keys */
	struct list put_off;	 /* tasks whose review would have had to take back a promise */
	uint32_t max_peers;
	bool accepts_all;
	bool fails_fast;
	bool is_patient;
	struct sorted_events sorted;
	struct services services;
	struct endpoint_world world;
	struct lcore lcore;
	uint64_t spin_ns;
	struct sleeper sleeper;
	struct group {
		uint32_t count;
		uint32_t next;
		uint16_t ports[MAX_GROUP_MEMBERS];
		/* Whom the latest newcomers went to, by a hash of their addresses. */
		struct hand_over {
			uint64_t addr_hash;
			uint64_t at_ns;
			uint16_t port;
			uint8_t lanes; /* a bit for each that has asked */
		} recent[RECENT_HAND_OVERS];
	} group;
	/* Of answers to those with no connection. */
	struct ration resets;
	struct ration retries;
	struct arena arena; /* starts with this struct */
	struct memory memory;
	struct names names;
	struct inquiries inquiries;
	struct list in_process;
	struct inheritance inheritance;
	struct mapping counters_memory;
	int counters_fd;
};

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define EACH_LINK(link, ep) for (struct link *link = &(ep)->link; link != NULL; link = link->next)

static inline struct credit credit_of(struct sluice_cost cost)
{
	return (struct credit){ cost.sends, cost.bytes };
}

static inline struct sluice_cost cost_of(struct credit credit)
{
	return (struct sluice_cost){ credit.sends, credit.bytes };
}

/* Keep the gaps that count as polled small beside @timeout_ns. */
static inline void endpoint_fit_grace(struct sluice_endpoint *ep, uint64_t timeout_ns)
{
	ep->grace_ns = min_u64(ep->grace_ns, timeout_ns / 16);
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
	return peers_had_handle(&ep->peers, handle) ? -EPIPE : -EBADF;
}

/* What a call gives for a peer whose connection is gone or going. */
static inline int peer_refusal(const struct peer *peer)
{
	return peer->redials ? -ENOTCONN : -EPIPE;
}

static inline int endpoint_live_peer(const struct sluice_endpoint *ep, sluice_peer_t handle,
				     struct peer **peer)
{
	const int err = endpoint_peer(ep, handle, peer);

	return err == 0 && (*peer)->conn.state == CONN_ENDED ? peer_refusal(*peer) : err;
}

/* The same for one that still takes sends. */
static inline int endpoint_sending_peer(const struct sluice_endpoint *ep, sluice_peer_t handle,
					struct peer **peer)
{
	const int err = endpoint_peer(ep, handle, peer);

	return err == 0 && unlikely((*peer)->conn.stream.tx.closed) ? peer_refusal(*peer) : err;
}

/* Accept, queue or refuse @message for @peer, which takes sends. */
int endpoint_send(struct sluice_endpoint *ep, struct peer *peer, const struct message *message);

/* The pointer of a peer, until the application has had its last event. */
static inline void *endpoint_peer_user(const struct sluice_endpoint *ep, sluice_peer_t handle)
{
	const struct peer *peer = peers_by_handle(&ep->peers, handle);

	return peer != NULL && !peer->reported ? peer->conn.stream.user : NULL;
}

/* Check a caller's gather or scatter list, and add up its lengths. */
static inline int iov_measure(const struct iovec *iov, size_t iov_count, uint64_t *len_bytes)
{
	*len_bytes = 0;
	if (likely(iov_count == 1 && iov != NULL && iov->iov_base != NULL)) {
		*len_bytes = iov->iov_len;
		return 0;
	}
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

/* options.c */

#define FIRST_OPTIONS_BYTES offsetof(struct sluice_options, key_file)
#define FIRST_CONNECT_BYTES offsetof(struct sluice_connect_options, identity)

/* Copy a caller's struct that starts with its size over the zeroed @to. Null reads as empty. */
int sized_read(void *to, size_t size, size_t first_size, const void *from);

/* The reverse. What the caller has beyond our fields is zeroed. */
int sized_write(void *to, const void *from, size_t size, size_t first_size);

/* Check @options and fill in the defaults. */
int options_resolve(const struct sluice_options *given, struct sluice_options *options,
		    struct driver_error *error);

/* A cap, with zero fields taken from @fallback. -EINVAL if it is below the floor's bytes. */
int cap_resolve(struct sluice_cost given, struct credit fallback, struct credit *cap);

/* links.c */

/* Take the arena's share for the links beside the first; and then give each device its link. */
void links_lay_out(struct sluice_endpoint *ep);
void links_open(struct sluice_endpoint *ep);

/* The link on which to call @addr. This may make system calls. */
struct link *links_choose(struct sluice_endpoint *ep, const struct net_addr *addr);

/* Whether @link is the one to our own address. */
bool link_is_loopback(const struct sluice_endpoint *ep, const struct link *link);

/* Do the drivers' housekeeping that is due, and return when more is. */
uint64_t links_maintain(struct sluice_endpoint *ep);

/* connect.c */

/* Which of the peers at an address a connect means. */
struct callee {
	const struct key *key; /* or null, if there are none */
	uint8_t lane;
};

/* The peer that a connect to @addr would give, or null. */
struct peer *endpoint_peer_at(struct sluice_endpoint *ep, const struct net_addr *addr,
			      struct callee callee);

/* memory.c */

/* Explain that the kernel refuses @bytes, and return -ENOMEM. */
int memory_fail(size_t bytes, struct driver_error *error);

/* Give the arena, which is laid out, its extents. */
int memory_open(struct sluice_endpoint *ep, const struct sluice_options *options,
		struct driver_error *error);

/* Unmap all, with @ep itself. */
void memory_close(struct sluice_endpoint *ep);

/* Move the endpoint's memory to the device's NUMA node, or else to that of the calling thread. */
void memory_place(struct sluice_endpoint *ep);

/* Do a bounded part of what is due, and return when more will be. */
uint64_t memory_maintain(struct sluice_endpoint *ep, bool may_revoke);

/* patience.c */

/* Find out whether @peer, if it has long been silent, is only stopped. */
void patience_on_timer(struct sluice_endpoint *ep, struct peer *peer);

/* Act on what hosts have answered, and return when to look again. */
uint64_t patience_maintain(struct sluice_endpoint *ep);

void patience_close(struct sluice_endpoint *ep);

/* fork.c */

/* Call this before any device opens. */
int fork_watch(struct driver_error *error);

/* Have @ep shut off in every child, until it is unlisted. */
void fork_list(struct sluice_endpoint *ep);
void fork_unlist(struct sluice_endpoint *ep);

/* Make the inherited @ep this process's own, if its parent can have no use for it. */
bool fork_adopt(struct sluice_endpoint *ep);

/* names.c */

struct lookup;

/* Whether the address @text has a host's name. */
bool names_apply(const struct sluice_endpoint *ep, const char *text);

/* Check such a @text, and read its port alone. */
int names_parse_port(const struct sluice_endpoint *ep, const char *text, struct net_addr *addr);

/* The live peer that was connected to as @text, among those whose address is or is not @awaited. */
struct peer *names_find(struct sluice_endpoint *ep, const char *text, uint8_t lane, bool awaited);

/* Serve the peers while @lookup has a moment to answer, and return whether it has. */
bool names_await(struct sluice_endpoint *ep, struct lookup *lookup);

/* Of the addresses that @lookup found, give one that has that @callee, or else the first. */
int names_choose(struct sluice_endpoint *ep, struct lookup *lookup, struct callee callee,
		 struct net_addr *addr);

/* Take over @lookup, which has led to the peer @handle. */
void names_keep(struct sluice_endpoint *ep, struct lookup *lookup, sluice_peer_t handle);

/* Act on the answers that have come, and return when to look again. */
uint64_t names_maintain(struct sluice_endpoint *ep);

/* If @peer is trying several addresses, it stops: @at one of them, or else where it is. */
void names_settle(struct sluice_endpoint *ep, struct peer *peer, const struct net_addr *at);

/* If the name of @peer has an address that is still untried, go on to that soon, and say so. */
bool names_move_on(struct sluice_endpoint *ep, const struct peer *peer);

/* A HELLO has proved the address @from. Connects that have it on their list go there, to cross. */
void names_on_caller(struct sluice_endpoint *ep, const struct net_addr *from);

/*
 * @peer has taken over a handle. Its name, if it has one, does nothing until it is looked up again.
 */
void names_rest(struct sluice_endpoint *ep, const struct peer *peer);

/* Do that, and have @peer dial the answer. False if it has no name, or there is no memory. */
bool names_look_again(struct sluice_endpoint *ep, struct peer *peer);

/* Complete the @last event of a peer that never had an address. */
void names_explain(struct sluice_endpoint *ep, struct sluice_event *last);

void names_close(struct sluice_endpoint *ep);

/* loop.c */

/* Read the clock, and count the time since the last reading as polled or not. */
uint64_t endpoint_tick(struct sluice_endpoint *ep);

bool endpoint_has_events(const struct sluice_endpoint *ep);

/* sluice_poll(), with the arguments checked and the guard held. */
int endpoint_poll(struct sluice_endpoint *ep, struct sluice_event *events, size_t max);

/* A step that keeps every promise. If @thorough, waiting events do not end its reading. */
void endpoint_step_aside(struct sluice_endpoint *ep, bool thorough);

/* Whether anything but bulk work waits to leave. */
bool endpoint_has_output(struct sluice_endpoint *ep);

/* Transmit what is ready, outside a poll. */
void endpoint_flush(struct sluice_endpoint *ep);

/* slots.c */

/* A new peer on @tuple, or with no address yet if that is null. Null if it can have no memory. */
struct peer *endpoint_add_peer(struct sluice_endpoint *ep, const struct tuple *tuple, uint8_t lane);

/*
 * A new peer with the handle, the address and the settings of @old, whose last event is over. Null,
 * with nothing changed, if there is no room.
 */
struct peer *endpoint_renew_peer(struct sluice_endpoint *ep, struct peer *old);

/* Have the handshake of @peer take @tuple. If that has our own address, the choice is settled. */
void endpoint_aim_peer(struct sluice_endpoint *ep, struct peer *peer, const struct tuple *tuple);

/* From now on @peer is known by @addr. This does not change its route. */
void endpoint_list_peer(struct sluice_endpoint *ep, struct peer *peer, const struct net_addr *addr);

/* The handshake of @peer is done, by the HELLO or the WELCOME @hs. */
void endpoint_establish(struct sluice_endpoint *ep, struct peer *peer, const struct handshake *hs);

/* Free the slots that nothing refers to any more. */
void endpoint_reap_peers(struct sluice_endpoint *ep);

/* listen.c */

/* A handshake as it came. */
struct arrival {
	struct handshake hs;
	struct tuple tuple;
	const uint8_t *data;
	size_t len;
	const struct session *caller; /* once a HELLO has proved a key */
};

static inline uint8_t hello_lane(const struct arrival *hello)
{
	return hello->hs.traits & TRAIT_LANE_MASK;
}

/* Take in a handshake, or a packet of a connection that we do not have. */
void endpoint_on_unknown_cid(struct sluice_endpoint *ep, struct link *link,
			     const struct datagram *dgram);

/* False if the answer could not be sent. */
bool endpoint_refuse(struct sluice_endpoint *ep, const struct arrival *hello,
		     enum close_cause cause);

/* Send @hs with no state kept, if its ration allows. What is dropped here is asked for again. */
bool endpoint_answer(struct sluice_endpoint *ep, const struct tuple *tuple, struct handshake hs);

/* Queue @hs in the buffer @data that @link has just given. */
void endpoint_queue_handshake(struct sluice_endpoint *ep, struct link *link, struct route *route,
			      uint8_t *data, struct handshake hs);

/* dial.c */

/* A peer that is open at @addr on another lane than @lane, or null. */
struct peer *endpoint_other_lane(struct sluice_endpoint *ep, const struct net_addr *addr,
				 uint8_t lane);

/* Have @peer, which is connecting, call @addr, and be known by that. */
void dial_address(struct sluice_endpoint *ep, struct peer *peer, const struct net_addr *addr);

/* Have it call the member of its group at @port instead. */
void dial_sibling(struct sluice_endpoint *ep, struct peer *peer, uint16_t port);

/* Its timer has fired. */
void dial_on_timer(struct sluice_endpoint *ep, struct peer *peer);

/* Take in a RETRY, a WELCOME or a REFUSE. */
void dial_on_answer(struct sluice_endpoint *ep, const struct arrival *answer);

/* @peer is connecting, and @welcome is to be believed. */
void dial_on_welcome(struct sluice_endpoint *ep, struct peer *peer,
		     const struct handshake *welcome);

/* keyed.c */

/* Whether @hello is our own, and so has been dealt with. */
bool keyed_catch_reflection(struct sluice_endpoint *ep, const struct arrival *hello);

/* Whether @hello proves a key of ours, and is meant for us. It then says what it had sealed. */
bool keyed_authenticate(struct sluice_endpoint *ep, struct arrival *hello);

/* Whether @hello, which has proved a key, is from the same holder of it as @peer. */
bool keyed_is_same_holder(const struct sluice_endpoint *ep, const struct peer *peer,
			  const struct arrival *hello);

/* Whether @peer has @identity, and is known to be at its address. */
bool keyed_is_at_address(const struct sluice_endpoint *ep, const struct peer *peer,
			 const char *identity);

/* Take in a RETRY, a WELCOME or a REFUSE for @peer, which is connecting and has a session. */
void keyed_on_answer(struct sluice_endpoint *ep, struct peer *peer, const struct arrival *answer);

/* admission.c */

/* What names the account of those who prove the key of @session. Never zero. */
uint64_t admission_identity(const struct sluice_endpoint *ep, const struct session *session);

/* If the endpoint is full, evict a peer that should yield to @caller. False if that must wait. */
bool admission_make_room(struct sluice_endpoint *ep, const struct session *caller);

/* refusals.c */

/* The on_refusal of an endpoint's drivers. */
void refusals_note(struct driver *drv, const struct refusal *refusal);

/* If @peer fails fast, knock when that is due, and set its timer for the next. */
void refusals_watch(struct sluice_endpoint *ep, struct peer *peer);

/* Its timer has fired. If it `is_refused`, its link has been read since. */
void refusals_on_timer(struct sluice_endpoint *ep, struct peer *peer);

/* A sentence for the last event of a peer that is `ended_by_refusal`, or null if all was well. */
const char *refusals_explain(const struct peer *peer);

/* resets.c */

/* Say on @tuple that we have no connection with @cid, unless we are about to have one. */
void endpoint_send_reset(struct sluice_endpoint *ep, const struct tuple *tuple, uint64_t cid);

/* Tell @peer, with a reset, that we know that its connection is over. */
void endpoint_confirm_close(struct sluice_endpoint *ep, struct peer *peer);

void endpoint_on_reset(struct sluice_endpoint *ep, const struct arrival *arrival);
void endpoint_on_query(struct sluice_endpoint *ep, const struct arrival *arrival);

/* events.c */

size_t events_collect(struct sluice_endpoint *ep, struct sluice_event *events, size_t max);

/* Move events from @queue to @batch. Returns whether the batch may take others after them. */
bool events_drain(struct sluice_endpoint *ep, struct event_queue *queue, struct event_batch *batch);

/* End the life of what the last poll reported. */
void events_retire(struct sluice_endpoint *ep);

/* Hold or release @message. */
int events_with_message(struct sluice_endpoint *ep, sluice_message_t message,
			int (*action)(struct rx_desc *desc, uint32_t index));

/* Set the bit of an enum attention, and wake the owner; safe from any thread. */
void endpoint_alert(struct sluice_endpoint *ep, enum attention attention);

/* priority.c */

void priority_raise(struct sluice_endpoint *ep, struct peer *peer);

/* Put the @node of @peer in @line: last, or first if its priority and its share allow. */
void priority_queue_up(struct peer *peer, struct list *line, struct list *node);

void priority_collect(struct sluice_endpoint *ep, struct event_batch *batch);

/* progress.c */

int progress_start(struct sluice_endpoint *ep, const struct sluice_options *options,
		   struct driver_error *error);

/* End the thread, if there is one. The endpoint then needs no guard. */
void progress_stop(struct sluice_endpoint *ep);

/* Wait until the thread is out, and bias the lock again. */
void progress_reclaim(struct progress *progress);

static inline void progress_leave(struct progress *const *guard)
{
	struct progress *progress = *guard;

	if (likely(progress == NULL))
		return;
	atomic_store_explicit(&progress->polls_shown, *progress->polls, memory_order_relaxed);
	/* Pairs with the load in progress_owner(). */
	atomic_store_explicit(&progress->owner, OWNER_AWAY, memory_order_release);
}

static inline struct progress *progress_enter(struct progress *progress)
{
	if (likely(progress == NULL || !progress->on))
		return NULL;
	atomic_store_explicit(&progress->owner, OWNER_INSIDE, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	if (unlikely(!atomic_load_explicit(&progress->biased, memory_order_acquire)))
		progress_reclaim(progress);
	return progress;
}

/*
 * Keep the progress thread out of @ep, which may be null, until the block ends. Never nest. In a
 * child of fork(), return -EBADF from the calling function unless the child may adopt @ep.
 */
#define GUARD(ep)                                                                                  \
	struct progress *const guard_ __attribute__((cleanup(progress_leave))) =                   \
		progress_enter((ep) != NULL ? (struct progress *)&(ep)->progress : NULL);          \
	if (unlikely(guard_ != NULL && guard_->inherited) &&                                       \
	    !fork_adopt((struct sluice_endpoint *)(ep)))                                           \
	return -EBADF

/* wait.c */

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

bool lcore_is_current(const struct sluice_endpoint *ep);

#endif

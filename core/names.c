/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Peers that are connected to by name. A quick answer is waited for, and the connect then goes as
 * one to an address does. After that moment the peer is made with no address, and a poll gives it
 * one.
 */
#include <stdio.h>

#include "core/endpoint.h"
#include "core/lookup.h"

#define QUICK_NS      (20 * MS_NS)
#define QUICK_STEP_NS (100 * US_NS)

bool names_apply(const struct sluice_endpoint *ep, const char *text)
{
	return ep->world.clock_ns == NULL && inet_has_name(text);
}

static int address_parse(const struct sluice_endpoint *ep, const char *text, struct net_addr *addr)
{
	return ep->link.driver->ops->addr_parse(ep->link.driver, text, addr);
}

int names_parse_port(const struct sluice_endpoint *ep, const char *text, struct net_addr *addr)
{
	const size_t name_len = strcspn(text, ":");

	if (name_len >= INET_HOST_BYTES || text[name_len] != ':' ||
	    strlen(text) >= LOOKUP_TEXT_BYTES)
		return -EINVAL;
	return address_parse(ep, text + name_len, addr);
}

static struct peer *lookup_live_peer(struct sluice_endpoint *ep, const struct lookup *lookup)
{
	struct peer *peer;

	return endpoint_live_peer(ep, lookup->peer, &peer) == 0 ? peer : NULL;
}

struct peer *names_find(struct sluice_endpoint *ep, const char *text, bool awaited)
{
	LIST_EACH(lookup, awaited ? &ep->names.awaited : &ep->names.settled, struct lookup, link) {
		struct peer *peer = lookup_live_peer(ep, lookup);

		if (peer != NULL && strcmp(lookup->text, text) == 0)
			return peer;
	}
	return NULL;
}

/* Whether the name server has been slow for a look-up that it has still not answered. */
static bool names_are_slow(struct sluice_endpoint *ep)
{
	LIST_EACH(lookup, &ep->names.awaited, struct lookup, link) {
		if (!lookup_is_done(lookup))
			return true;
	}
	return false;
}

int names_await(struct sluice_endpoint *ep, struct lookup *lookup, struct net_addr *addr)
{
	const struct timespec step = timespec_of(QUICK_STEP_NS);

	lookup->asked_ns = endpoint_tick(ep);
	while (!lookup_is_done(lookup) && !names_are_slow(ep) &&
	       ep->engine.scheduler.now_ns - lookup->asked_ns < QUICK_NS) {
		nanosleep(&step, NULL);
		endpoint_step_aside(ep, true);
	}
	if (!lookup_is_done(lookup))
		return -EINPROGRESS;
	return lookup->fault == NULL ? address_parse(ep, lookup->address, addr) : -ENXIO;
}

/* A poll may not use the heap, so what it has finished with waits here until the next connect. */
static void names_prune(struct sluice_endpoint *ep, const struct lookup *newest)
{
	struct list *settled = &ep->names.settled;

	for (struct list *at = settled->next; at != settled;) {
		struct lookup *lookup = container_of(at, struct lookup, link);

		at = at->next;
		if (peers_by_handle(&ep->peers, lookup->peer) == NULL ||
		    (lookup->peer == newest->peer && strcmp(lookup->text, newest->text) == 0)) {
			list_leave(&lookup->link);
			lookup_drop(lookup);
		}
	}
}

void names_keep(struct sluice_endpoint *ep, struct lookup *lookup, sluice_peer_t handle)
{
	const struct peer *peer = peers_by_handle(&ep->peers, handle);

	lookup->peer = handle;
	names_prune(ep, lookup);
	list_join(peer->unresolved ? &ep->names.awaited : &ep->names.settled, &lookup->link);
	ep->maintain_ns = 0;
}

static void lookup_blame(struct lookup *lookup, const char *fault)
{
	(void)snprintf(lookup->sentence, sizeof(lookup->sentence),
		       "The host in \"%s\" did not resolve: %.80s. Check the name, or give an IPv4 "
		       "address.",
		       lookup->text, fault);
}

/* Give @peer the address that was found, or end it with the reason. */
static void peer_resolve(struct sluice_endpoint *ep, struct peer *peer, struct lookup *lookup)
{
	struct net_addr addr;
	int err = lookup->fault == NULL ? address_parse(ep, lookup->address, &addr) : -ENXIO;
	const struct session *session = peer->conn.session;

	if (err == 0 && endpoint_peer_at(ep, &addr, session != NULL ? &session->key : NULL) != NULL)
		err = -EISCONN;
	if (err == 0) {
		endpoint_address_peer(ep, peer, &addr);
		conn_say_hello(&peer->conn);
		return;
	}
	if (err == -ENXIO)
		lookup_blame(lookup, lookup->fault);
	else
		(void)snprintf(lookup->sentence, sizeof(lookup->sentence), "\"%s\" is %s, %s.",
			       lookup->text, lookup->address,
			       err == -EISCONN ? "which is a peer already" : INET_GROUP_REASON);
	conn_finish(&peer->conn, err);
}

uint64_t names_maintain(struct sluice_endpoint *ep)
{
	struct list *awaited = &ep->names.awaited;
	const uint64_t now_ns = ep->engine.scheduler.now_ns;
	uint64_t due_ns = NEVER;

	for (struct list *at = awaited->next; at != awaited;) {
		struct lookup *lookup = container_of(at, struct lookup, link);
		struct peer *peer = lookup_live_peer(ep, lookup);

		at = at->next;
		if (peer != NULL && !lookup_is_done(lookup)) {
			due_ns = min_u64(due_ns, now_ns + back_off_ns(now_ns - lookup->asked_ns));
			continue;
		}
		list_move_last(&ep->names.settled, &lookup->link);
		if (peer != NULL)
			peer_resolve(ep, peer, lookup);
	}
	return due_ns;
}

static struct lookup *lookup_of(struct list *lookups, sluice_peer_t peer)
{
	LIST_EACH(lookup, lookups, struct lookup, link) {
		if (lookup->peer == peer)
			return lookup;
	}
	return NULL;
}

void names_explain(struct sluice_endpoint *ep, struct sluice_event *last)
{
	struct lookup *lookup = lookup_of(&ep->names.awaited, last->peer);

	if (lookup == NULL)
		lookup = lookup_of(&ep->names.settled, last->peer);
	assert(lookup != NULL && "it is kept for as long as the handle is good");
	if (last->status == -ETIMEDOUT) {
		last->status = -ENXIO;
		lookup_blame(lookup, "No name server answered in time");
	}
	last->len = strlen(lookup->sentence);
	last->data = last->len > 0 ? lookup->sentence : NULL;
}

static void lookups_drop(struct list *lookups)
{
	for (struct list *at = lookups->next; at != lookups;) {
		struct lookup *lookup = container_of(at, struct lookup, link);

		at = at->next;
		lookup_drop(lookup);
	}
}

void names_close(struct sluice_endpoint *ep)
{
	lookups_drop(&ep->names.awaited);
	lookups_drop(&ep->names.settled);
}

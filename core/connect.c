/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that make, end and adjust peers. */
#include "core/lookup.h"
#include "core/service/service.h"

static_assert(SLUICE_LANES == TRAIT_LANE_MASK + 1, "a handshake can name each lane");

/* What a connect asks for, once it is checked. */
struct request {
	struct sluice_connect_options options;
	struct credit send_cap;
};

static void request_set_flags(struct sluice_endpoint *ep, const struct request *request,
			      struct peer *peer)
{
	if (request->options.flags & SLUICE_FAIL_FAST) {
		peer->fails_fast = true;
		refusals_watch(ep, peer);
	}
	if (request->options.flags & SLUICE_RECONNECT)
		redial_start(ep, peer, &request->options);
}

static int connect_again(struct sluice_endpoint *ep, const struct request *request,
			 struct peer *peer, sluice_peer_t *handle)
{
	if (peer->conn.draining && !peer->redials)
		return -EBUSY;
	conn_accept(&peer->conn);
	request_set_flags(ep, request, peer);
	*handle = peer->conn.stream.handle;
	return 0;
}

static int request_callee(const struct sluice_endpoint *ep, const struct request *request,
			  struct callee *callee)
{
	const char *identity = request->options.identity;

	callee->key = ep->sealing != NULL ? sealing_key_to_dial(ep, identity) : NULL;
	callee->lane = (uint8_t)request->options.lane;
	return callee->key == NULL && identity != NULL ? -ENOKEY : 0;
}

/*
 * If there are several, the oldest stays the answer for as long as it lives. One that redials keeps
 * that place in each new connection, since two that dialled one address would end each other's.
 */
struct peer *endpoint_peer_at(struct sluice_endpoint *ep, const struct net_addr *addr,
			      struct callee callee)
{
	struct peer *oldest = NULL;

	for (struct peer *peer = peers_by_addr(&ep->peers, addr, callee.lane); peer != NULL;
	     peer = peers_older(peer)) {
		if (!peer_stands(peer) || peer->unresolved ||
		    (callee.key != NULL && !keyed_is_at_address(ep, peer, callee.key->name)))
			continue;
		if (peer->redials)
			return peer;
		oldest = peer;
	}
	return oldest;
}

/* names_find(), of a peer with the lane and the identity that @request asks for. */
static struct peer *request_find(struct sluice_endpoint *ep, const struct request *request,
				 const char *text, bool awaited)
{
	struct callee callee;
	struct peer *peer = request_callee(ep, request, &callee) == 0
				    ? names_find(ep, text, callee.lane, awaited)
				    : NULL;

	if (peer == NULL || callee.key == NULL)
		return peer;
	return strcmp(sealing_session(ep, peer)->key.name, callee.key->name) == 0 ? peer : NULL;
}

/* A null @addr is one that a look-up has still to give. */
static int connect_to(struct sluice_endpoint *ep, const struct net_addr *addr,
		      const struct request *request, sluice_peer_t *handle)
{
	const struct sluice_connect_options *options = &request->options;
	struct callee callee;
	const int err = request_callee(ep, request, &callee);

	if (err != 0)
		return err;

	struct peer *peer = addr != NULL ? endpoint_peer_at(ep, addr, callee) : NULL;

	if (peer != NULL) {
		names_settle(ep, peer, addr);
		return connect_again(ep, request, peer, handle);
	}
	if (ep->engine.live_count >= ep->max_peers)
		return -EMFILE;
	endpoint_tick(ep);
	endpoint_reap_peers(ep);

	peer = endpoint_add_peer(ep, NULL, callee.lane);
	if (peer == NULL)
		return peers_are_full(&ep->peers) ? -EAGAIN : -ENOMEM;
	if (addr != NULL)
		dial_address(ep, peer, addr);
	if (callee.key != NULL)
		session_dial(sealing_session(ep, peer), ep->sealing->aes, callee.key);
	if (options->priority == SLUICE_PRIORITY_HIGH)
		peer->conn.traits |= TRAIT_HIGH_PRIORITY;
	peer->conn.stream.user = options->user;
	conn_connect(&peer->conn, options->data, options->data_len,
		     options->timeout_ns != 0 ? options->timeout_ns : peer->conn.timeout_ns);
	request_set_flags(ep, request, peer);
	if (addr != NULL)
		conn_say_hello(&peer->conn);
	if (!credit_equal(request->send_cap, CREDIT_UNLIMITED))
		tx_credit_set_cap(&peer->conn.stream.tx, request->send_cap);
	*handle = peer->conn.stream.handle;
	return 0;
}

/* All that needs no new look-up; or else -EINPROGRESS. */
static int connect_at_once(struct sluice_endpoint *ep, const char *text,
			   const struct request *request, sluice_peer_t *handle)
{
	GUARD(ep);
	const bool named = names_apply(ep, text);
	struct net_addr addr;
	const int err = named ? names_parse_port(ep, text, &addr)
			      : ep->link.driver->ops->addr_parse(ep->link.driver, text, &addr);

	if (err != 0)
		return err;
	if (!named)
		return connect_to(ep, &addr, request, handle);

	struct peer *peer = request_find(ep, request, text, true);

	return peer != NULL ? connect_again(ep, request, peer, handle) : -EINPROGRESS;
}

/* On success the endpoint has taken over @lookup. */
static int connect_by_name(struct sluice_endpoint *ep, struct lookup *lookup,
			   const struct request *request, sluice_peer_t *handle)
{
	GUARD(ep);
	struct net_addr addr;
	const bool answered = names_await(ep, lookup);
	struct callee callee;
	int err = request_callee(ep, request, &callee);

	if (err == 0)
		err = answered ? names_choose(ep, lookup, callee, &addr) : -EINPROGRESS;

	/* While the answer is slow, the name is taken to mean what it did before. */
	struct peer *known =
		err == -EINPROGRESS ? request_find(ep, request, lookup->text, false) : NULL;

	if (known != NULL)
		err = connect_again(ep, request, known, handle);
	else if (err == 0 || err == -EINPROGRESS || err == -ENXIO)
		err = connect_to(ep, err == 0 ? &addr : NULL, request, handle);
	if (err == 0)
		names_keep(ep, lookup, *handle);
	return err;
}

int sluice_connect(struct sluice_endpoint *ep, const char *address,
		   const struct sluice_connect_options *options, sluice_peer_t *peer)
{
	struct request request;
	struct sluice_connect_options *own = &request.options;

	if (ep == NULL || address == NULL || peer == NULL ||
	    sized_read(own, sizeof(*own), FIRST_CONNECT_BYTES, options) != 0 ||
	    (own->data == NULL && own->data_len > 0) ||
	    (own->flags & ~(SLUICE_FAIL_FAST | SLUICE_RECONNECT)) || own->lane >= SLUICE_LANES ||
	    own->priority > SLUICE_PRIORITY_HIGH ||
	    cap_resolve(own->send_cap, CREDIT_UNLIMITED, &request.send_cap) != 0)
		return -EINVAL;
	if (own->data_len > HANDSHAKE_MAX_DATA_BYTES)
		return -EMSGSIZE;

	int err = connect_at_once(ep, address, &request, peer);

	if (err != -EINPROGRESS)
		return err;

	/* This is outside the guard, since it blocks if it can have no thread. */
	struct lookup *lookup = lookup_start(address);

	if (lookup == NULL)
		return -ENOMEM;
	err = connect_by_name(ep, lookup, &request, peer);
	if (err != 0)
		lookup_drop(lookup);
	return err;
}

/* Only a member's port is read, so its name needs no look-up. */
static int member_parse(struct sluice_endpoint *ep, const char *text, struct net_addr *addr)
{
	if (text == NULL)
		return -EINVAL;
	return names_apply(ep, text)
		       ? names_parse_port(ep, text, addr)
		       : ep->link.driver->ops->addr_parse(ep->link.driver, text, addr);
}

int sluice_set_group(struct sluice_endpoint *ep, const char *const *addresses, size_t count)
{
	struct group group = { .count = (uint32_t)count };

	if (ep == NULL || (addresses == NULL && count > 0))
		return -EINVAL;
	if (count > MAX_GROUP_MEMBERS)
		return -E2BIG;
	for (size_t i = 0; i < count; i++) {
		struct net_addr member;
		const int err = member_parse(ep, addresses[i], &member);

		if (err != 0)
			return err;
		group.ports[i] = member.port;
	}

	GUARD(ep);
	ep->group = group;
	return 0;
}

int sluice_disconnect(struct sluice_endpoint *ep, sluice_peer_t peer, uint32_t reason,
		      uint32_t flags)
{
	GUARD(ep);
	struct peer *found;
	const int err = flags & ~SLUICE_ABORT ? -EINVAL : endpoint_live_peer(ep, peer, &found);

	if (err == -ENOTCONN || (err == 0 && found->redials))
		redial_stop(ep, found, reason, flags & SLUICE_ABORT);
	if (err != 0)
		return err != -ENOTCONN ? err : 0;
	endpoint_tick(ep);
	if (flags & SLUICE_ABORT)
		conn_abort(&found->conn, reason);
	else
		conn_drain(&found->conn, reason, false);
	return 0;
}

static int address_text(const struct sluice_endpoint *ep, const struct net_addr *addr, char *text,
			size_t len)
{
	char whole[SLUICE_ADDRESS_MAX];

	if (text == NULL)
		return -EINVAL;

	const size_t needed =
		(size_t)ep->link.driver->ops->addr_format(addr, whole, sizeof(whole)) + 1;

	if (needed > min_u64(len, sizeof(whole)))
		return -ENOSPC;
	memcpy(text, whole, needed);
	return 0;
}

int sluice_address(const struct sluice_endpoint *ep, char *text, size_t len)
{
	return ep != NULL ? address_text(ep, &ep->link.driver->addr, text, len) : -EINVAL;
}

int sluice_peer_address(const struct sluice_endpoint *ep, sluice_peer_t peer, char *text,
			size_t len)
{
	GUARD(ep);
	struct peer *found;
	const int err = endpoint_peer(ep, peer, &found);

	return err != 0 ? err : address_text(ep, &found->addr, text, len);
}

int sluice_peer_set_user(struct sluice_endpoint *ep, sluice_peer_t peer, void *user)
{
	GUARD(ep);
	struct peer *found;
	const int err = endpoint_peer(ep, peer, &found);

	if (err == 0)
		found->conn.stream.user = user;
	return err;
}

int sluice_peer_set_timeout(struct sluice_endpoint *ep, sluice_peer_t peer, uint64_t timeout_ns)
{
	GUARD(ep);
	struct peer *found;
	const int err =
		timeout_ns < MIN_TIMEOUT_NS ? -EINVAL : endpoint_live_peer(ep, peer, &found);

	if (err != 0)
		return err;
	endpoint_tick(ep);
	endpoint_fit_grace(ep, timeout_ns);
	conn_set_timeout(&found->conn, timeout_ns);
	return 0;
}

int sluice_peer_set_caps(struct sluice_endpoint *ep, sluice_peer_t peer,
			 const struct sluice_cost *send, const struct sluice_cost *receive)
{
	GUARD(ep);
	struct credit send_cap;
	struct credit receive_cap;
	struct peer *found;
	int err = endpoint_live_peer(ep, peer, &found);

	if (err == 0 && send != NULL)
		err = cap_resolve(*send, CREDIT_UNLIMITED, &send_cap);
	if (err == 0 && receive != NULL)
		err = cap_resolve(*receive, ep->engine.streams.config.receive_cap, &receive_cap);
	if (err != 0)
		return err;
	if (send != NULL)
		tx_credit_set_cap(&found->conn.stream.tx, send_cap);
	if (receive != NULL)
		conn_set_receive_cap(&found->conn, receive_cap);
	return 0;
}

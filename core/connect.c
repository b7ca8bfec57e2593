/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that make, end and adjust peers. */
#include "core/endpoint.h"

#define FIRST_CONNECT_BYTES                                                                        \
	(offsetof(struct sluice_connect_options, send_cap) + sizeof(struct sluice_cost))

static int connect_to(struct sluice_endpoint *ep, const struct net_addr *addr,
		      const struct sluice_connect_options *options, struct credit send_cap,
		      sluice_peer_t *handle)
{
	GUARD(ep);
	struct peer *peer = peers_by_addr(&ep->peers, addr);

	if (peer != NULL && peer->conn.state != CONN_ENDED) {
		if (peer->conn.draining)
			return -EBUSY;
		conn_accept(&peer->conn);
		*handle = peer->conn.stream.handle;
		return 0;
	}
	if (ep->engine.live_count >= ep->max_peers)
		return -EMFILE;
	endpoint_tick(ep);
	endpoint_reap_peers(ep);

	peer = endpoint_add_peer(ep, addr);
	if (peer == NULL)
		return -EAGAIN;
	peer->conn.stream.user = options->user;
	conn_connect(&peer->conn, options->data, options->data_len,
		     options->timeout_ns != 0 ? options->timeout_ns : peer->conn.timeout_ns);
	if (!credit_equal(send_cap, CREDIT_UNLIMITED))
		tx_credit_set_cap(&peer->conn.stream.tx, send_cap);
	*handle = peer->conn.stream.handle;
	return 0;
}

/* A name may be slow to resolve, so that is done outside the guard, while the peers are served. */
static int address_resolve(struct sluice_endpoint *ep, const char *text, struct net_addr *addr)
{
	return text != NULL ? ep->link.driver->ops->addr_parse(ep->link.driver, text, addr)
			    : -EINVAL;
}

int sluice_connect(struct sluice_endpoint *ep, const char *address,
		   const struct sluice_connect_options *options, sluice_peer_t *peer)
{
	struct sluice_connect_options own;
	struct credit send_cap;
	struct net_addr addr;

	if (ep == NULL || address == NULL || peer == NULL ||
	    sized_read(&own, sizeof(own), FIRST_CONNECT_BYTES, options) != 0 ||
	    (own.data == NULL && own.data_len > 0) ||
	    cap_resolve(own.send_cap, CREDIT_UNLIMITED, &send_cap) != 0)
		return -EINVAL;
	if (own.data_len > HANDSHAKE_MAX_DATA_BYTES)
		return -EMSGSIZE;

	const int err = address_resolve(ep, address, &addr);

	return err != 0 ? err : connect_to(ep, &addr, &own, send_cap, peer);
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
		const int err = address_resolve(ep, addresses[i], &member);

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

	if (err != 0)
		return err;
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

/* SPDX-License-Identifier: BSD-3-Clause */
/* Which rank an incoming peer is. */
#include "apps/provider/engine.h"

static bool peer_is_live(struct engine *engine, sluice_peer_t peer)
{
	struct sluice_credits credits;

	return peer != 0 && sluice_credits(engine->sluice, peer, &credits) == 0;
}

/*
 * A rank is known by its address, which anyone on the path can change. With keys, a connect to that
 * address gives a caller's handle only if the caller has vouched for it.
 */
static bool caller_may_take(struct engine *engine, sluice_peer_t caller, const char *address,
			    const struct link *link)
{
	char identity[SLUICE_IDENTITY_MAX];
	const struct sluice_connect_options options = { .size = sizeof(options),
							.identity = identity };
	sluice_peer_t found = 0;

	if (sluice_peer_identity(engine->sluice, caller, identity, sizeof(identity)) != 0)
		return true;
	if (peer_is_live(engine, caller))
		sluice_connect(engine->sluice, address, &options, &found);
	if (found == caller)
		return true;
	/* One that has sent and gone cannot be asked. It counts, if it displaces nobody. */
	if (!peer_is_live(engine, caller))
		return !peer_is_live(engine, link->peer);
	provider_tell(
		"The caller from %s does not have that address. If a NAT stands before it, add the "
		"word nat to its key's line.",
		address);
	sluice_disconnect(engine->sluice, caller, 0, SLUICE_ABORT);
	return false;
}

/*
 * The link of the address that the caller says it has published, or else of the one that it is
 * @seen at. Only a caller that is seen there takes the place of a live peer. With keys the claim
 * counts for nothing, since a caller vouches only for where it is seen.
 */
static struct link *caller_link(struct engine *engine, const struct sluice_event *event,
				struct link *seen)
{
	struct sockaddr_in6 published;
	char identity[SLUICE_IDENTITY_MAX];
	char texts[2][SLUICE_ADDRESS_MAX];

	if (!address_read(event->data, event->len, &published) ||
	    published.sin6_port != seen->addr.sin6_port ||
	    sluice_peer_identity(engine->sluice, event->peer, identity, sizeof(identity)) == 0)
		return seen;

	struct link *link = links_claim(&engine->links, &published);

	if (link == NULL || link == seen)
		return seen;
	if (link->peer == event->peer || !peer_is_live(engine, link->peer))
		return link;
	provider_tell(
		"The peer %s has a second connection, from %s, whose messages match no directed "
		"receive. Have it publish the address that it calls from.",
		address_format(&published, texts[0]), address_format(&seen->addr, texts[1]));
	return seen;
}

/* A peer that has started again takes the place of the one before it. */
void callers_admit(struct engine *engine, struct sluice_event *event,
		   const struct sluice_event *end)
{
	char address[SLUICE_ADDRESS_MAX];

	if (sluice_peer_address(engine->sluice, event->peer, address, sizeof(address)) != 0)
		return;

	const struct sockaddr_in6 addr = address_parse(address);
	struct link *link = links_at(&engine->links, &addr);

	if (link == NULL || !caller_may_take(engine, event->peer, address, link))
		return;
	link = caller_link(engine, event, link);
	link_renew(link, event->peer);
	sluice_peer_set_user(engine->sluice, link->peer, link);
	for (; event < end; event++) {
		if (event->peer == link->peer)
			event->user = link;
	}
}

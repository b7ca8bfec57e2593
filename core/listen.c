/* SPDX-License-Identifier: BSD-3-Clause */
/* How peers come and go: the handshake's decisions, which need the table of peers. */
#include "core/endpoint.h"

/*
 * Anyone can draw an answer, and in another's name, so each kind has a ration. Newcomers share
 * theirs with a flood of HELLOs from many forged addresses, so its rate is far the higher.
 */
#define RESET_PERIOD_NS (100 * US_NS)
#define RETRY_PERIOD_NS (4 * US_NS)

/* Identities that share an address are peers apart. A stranger's HELLO is compared with so many. */
#define PEERS_AT_ONE_ADDRESS 8

static void peer_aim(struct sluice_endpoint *ep, struct peer *peer, const struct net_addr *addr)
{
	struct link *link = peer->unresolved ? &ep->link : endpoint_link_to(ep, addr);

	if (peer->link != NULL)
		link_forget_route(peer->link, &peer->route);
	peer->link = link;
	peer->conn.features = (uint16_t)(ep->engine.features | link->features);
	peer->conn.session = link_has_keys(link) ? sealing_session(ep, peer) : NULL;
	peer->route = (struct route){ .addr = *addr };
	if (peer->unresolved)
		peer->route.datagram_bytes = link->driver->datagram_bytes;
	else
		link->driver->ops->route_init(link->driver, &peer->route);
	link->params.wall_offset_ns = (uint32_t)clock_wall_offset_ns(link->clock);
	path_bind(&peer->conn.path, &link->params);
	path_set_route(&peer->conn.path, peer->route.datagram_bytes);
}

static void peer_place(struct sluice_endpoint *ep, struct peer *peer)
{
	struct peer_counters *slot = &ep->counters->slots[peers_index(&ep->peers, peer)];

	peer_aim(ep, peer, &peer->addr);
	ep->link.driver->ops->addr_format(&peer->addr, slot->address, sizeof(slot->address));
}

void endpoint_address_peer(struct sluice_endpoint *ep, struct peer *peer,
			   const struct net_addr *addr)
{
	peer->unresolved = false;
	peers_move(&ep->peers, peer, addr);
	peer_place(ep, peer);
}

struct peer *endpoint_add_peer(struct sluice_endpoint *ep, const struct net_addr *addr)
{
	struct peers *peers = &ep->peers;
	sluice_peer_t handle;

	if (peers_are_full(peers) || !extents_secure(&ep->arena.extents, stream_pledge_bytes()))
		return NULL;

	struct peer *peer =
		peers_take(peers, addr != NULL ? addr : &(struct net_addr){ 0 }, &handle);
	const uint32_t index = peers_index(peers, peer);
	struct peer_counters *slot = &ep->counters->slots[index];
	const uint32_t first_number = ep->world.first_number != 0
					      ? ep->world.first_number
					      : (uint32_t)secret_draw(&peers->secret);

	conn_init(&peer->conn, &ep->engine, (struct traffic *)(void *)&slot->traffic,
		  &peers->cold[index].private_data, peers_draw_id(peers, peer), first_number);
	peer->conn.stream.handle = handle;
	peer->unresolved = addr == NULL;
	if (ep->sealing != NULL)
		session_dial(sealing_session(ep, peer), ep->sealing->aes,
			     sealing_key_to_dial(ep, NULL));
	peer_place(ep, peer);
	slot->handle = handle;
	ep->counters->slot_count = peers->used_count;
	return peer;
}

OUT_OF_LINE void endpoint_reap_peers(struct sluice_endpoint *ep)
{
	struct list *unused = &ep->engine.scheduler.unused;

	while (!list_empty(unused)) {
		struct peer *peer = task_peer(list_first(unused, struct task, review));

		stats_retire_peer(ep, peer);
		if (ep->sealing != NULL)
			sealing_release(ep, peer);
		conn_destroy(&peer->conn);
		extents_unpledge(&ep->arena.extents, stream_pledge_bytes());
		peers_give_back(&ep->peers, peer);
	}
}

/* ---- Answers to those who have no connection ---- */

void endpoint_queue_handshake(struct sluice_endpoint *ep, struct link *link, struct route *route,
			      uint8_t *data, struct handshake hs)
{
	hs.version = WIRE_VERSION;
	ep->links_busy = true;
	link_queue(link, route,
		   wire_add_crc(link->params.protection, data, handshake_write(data, &hs)), false);
}

bool endpoint_answer(struct sluice_endpoint *ep, const struct net_addr *to, struct handshake hs)
{
	const bool resets = hs.kind == HANDSHAKE_RESET || hs.kind == HANDSHAKE_QUERY;
	struct link *link = endpoint_link_to(ep, to);
	uint8_t *data = link_buffer(link, NULL, false);

	if (data == NULL || !ration_take(resets ? &ep->resets : &ep->retries,
					 resets ? RESET_PERIOD_NS : RETRY_PERIOD_NS, to,
					 ep->engine.scheduler.now_ns))
		return false;
	endpoint_queue_handshake(ep, link, link_spare_route(link, to), data, hs);
	return true;
}

/* Answer @hello. If that has proved a key, sign the answer. */
static bool hello_answer(struct sluice_endpoint *ep, const struct arrival *hello,
			 struct handshake answer)
{
	answer.to_id = hello->hs.from_id;
	if (answer.kind == HANDSHAKE_RETRY)
		answer.features = hello->link->features & FEATURE_KEYS;
	if (hello->caller != NULL)
		session_sign_answer(hello->caller, &answer);
	return endpoint_answer(ep, &hello->from, answer);
}

bool endpoint_refuse(struct sluice_endpoint *ep, const struct arrival *hello,
		     enum close_cause cause)
{
	ep->counters->stats.drop_handshake++;
	return hello_answer(
		ep, hello, (struct handshake){ .kind = HANDSHAKE_REFUSE, .cause = (uint8_t)cause });
}

/* ---- A HELLO ---- */

static void endpoint_establish(struct sluice_endpoint *ep, struct peer *peer,
			       const struct handshake *hs)
{
	stream_set_identity(&peer->conn.stream,
			    ep->sealing != NULL ? admission_identity(ep, sealing_session(ep, peer))
						: 0);
	conn_establish(&peer->conn, hs);
	if (ep->accepts_all)
		conn_accept(&peer->conn);
	peers_establish(&ep->peers, peer);
	if (ep->sealing != NULL)
		sealing_on_established(ep, peer);
	ep->counters->stats.peers_opened++;
	stats_publish_peer(ep, peer);
	stats_publish(ep);
}

/*
 * Whether @hello shows that its sender is where it came from, and was there after our latest
 * dealings with that address. If not, give it the chance to.
 */
static bool validate_address(struct sluice_endpoint *ep, const struct arrival *hello)
{
	struct peers *peers = &ep->peers;
	const uint64_t addr_hash = peers_hash_addr(peers, &hello->from);
	const uint64_t now_ns = ep->engine.scheduler.now_ns;
	const uint64_t id = hello->hs.from_id;

	if (cookie_valid(&peers->secret, hello->hs.cookie, addr_hash, id,
			 *peers_barrier(peers, &hello->from), now_ns)) {
		names_on_caller(ep, &hello->from);
		return true;
	}
	ep->counters->stats.drop_handshake += hello->hs.cookie.stamp != 0;

	struct handshake retry = { .kind = HANDSHAKE_RETRY,
				   .cookie = cookie_issue(&peers->secret, addr_hash, id, now_ns) };

	if (link_has_keys(hello->link)) {
		const struct site seen = site_of(&hello->from);

		retry.stale_stamp = hello->hs.cookie.stamp;
		retry.data_len = sizeof(seen);
		memcpy(retry.data, &seen, sizeof(seen));
	}
	hello_answer(ep, hello, retry);
	return false;
}

/* Whether it is another member's turn to take a newcomer, who has then been told so. */
static bool endpoint_hand_over(struct sluice_endpoint *ep, const struct arrival *hello)
{
	struct group *group = &ep->group;

	if (group->count == 0)
		return false;

	const uint16_t port = group->ports[group->next++ % group->count];

	if (port == ep->link.driver->addr.port)
		return false;
	hello_answer(ep, hello, (struct handshake){ .kind = HANDSHAKE_RETRY, .port = port });
	return true;
}

/*
 * Whether @hello is of the connection with @peer, or with one of the few before it at its address.
 * If it shows that our answer was lost, answer again.
 */
static bool peer_catch_repeat(struct peer *peer, const struct arrival *hello)
{
	for (int left = link_has_keys(hello->link) ? PEERS_AT_ONE_ADDRESS : 1;
	     peer != NULL &&
	     (peer->conn.path.cid_in == 0 || peer->conn.handshake.peer_id != hello->hs.from_id);)
		peer = --left > 0 ? peers_older(peer) : NULL;
	if (peer == NULL)
		return false;

	struct conn *conn = &peer->conn;

	if (conn->session == NULL || session_has_answered(conn->session, hello->data, hello->len)) {
		conn_on_repeated_hello(conn);
		return true;
	}
	/* Our answer is no good for another Noise message, which therefore starts afresh. */
	return hello->hs.cookie.stamp == 0;
}

static void endpoint_take_caller(struct sluice_endpoint *ep, struct peer *peer,
				 const struct arrival *hello)
{
	if (hello->caller != NULL)
		sealing_adopt_caller(ep, peer);
	endpoint_establish(ep, peer, &hello->hs);
}

/* Give @hello a connection, if there is room. @peer is the latest with its sender, or null. */
static void endpoint_admit(struct sluice_endpoint *ep, struct peer *peer,
			   const struct arrival *hello)
{
	/*
	 * Connects that cross make one connection. Under Noise only one side may answer, so if both
	 * have a HELLO on its way, that of the lower identifier stands.
	 */
	if (peer != NULL && peer->conn.state == CONN_CONNECTING) {
		if (hello->caller == NULL || !session_has_called(peer->conn.session) ||
		    peer->conn.handshake.id > hello->hs.from_id)
			endpoint_take_caller(ep, peer, hello);
		return;
	}
	/* Whoever was at this address has started again. */
	if (peer != NULL && peer->conn.state != CONN_ENDED)
		conn_on_close(&peer->conn, CLOSE_ABORTED, 0);

	if (hello->caller != NULL && !ep->closing && !admission_make_room(ep, hello->caller)) {
		ep->counters->stats.drop_handshake++;
		return;
	}
	if (ep->closing || ep->engine.live_count >= ep->max_peers) {
		/* Once told, the sender is gone, and a late copy of its HELLO must open nothing. */
		if (endpoint_refuse(ep, hello, ep->closing ? CLOSE_REFUSED : CLOSE_FULL))
			peers_raise_barrier(&ep->peers, &hello->from);
	} else if ((peer = endpoint_add_peer(ep, &hello->from)) != NULL) {
		endpoint_take_caller(ep, peer, hello);
	} else {
		ep->counters->stats.drop_handshake++;
	}
}

/* A hand-over must be signed, so it waits for the HELLO that proves a key. */
static void endpoint_on_keyed_hello(struct sluice_endpoint *ep, struct arrival *hello)
{
	if (validate_address(ep, hello) && keyed_authenticate(ep, hello)) {
		struct peer *peer = keyed_forerunner(ep, hello);

		/* A copy of a HELLO that was handed over must not be taken here too. */
		if (peer == NULL && endpoint_hand_over(ep, hello))
			peers_raise_barrier(&ep->peers, &hello->from);
		else
			endpoint_admit(ep, peer, hello);
	}
	sealing_forget_caller(ep);
}

/* Why a HELLO with @features is no good, where just one side has keys. */
static enum close_cause keys_mismatch(uint64_t features)
{
	if (features & FEATURE_KEYS)
		return CLOSE_NO_KEYS;
	/* The first release offers no features, and knows no nearer cause. */
	return features != 0 ? CLOSE_KEY_NEEDED : CLOSE_VERSION;
}

static void endpoint_on_hello(struct sluice_endpoint *ep, struct arrival *hello)
{
	struct peer *peer = peers_by_addr(&ep->peers, &hello->from);
	const bool keyed = link_has_keys(hello->link);

	if (hello->hs.version < WIRE_VERSION) {
		endpoint_refuse(ep, hello, CLOSE_VERSION);
		return;
	}
	if ((hello->hs.features ^ hello->link->features) & FEATURE_KEYS) {
		ep->counters->stats.drop_key++;
		endpoint_refuse(ep, hello, keys_mismatch(hello->hs.features));
		return;
	}
	if (keyed && (hello->len < SESSION_FIRST_HELLO_BYTES || keyed_catch_reflection(ep, hello)))
		return;
	/* Only a forgery comes to the device from our own address. */
	if (keyed && endpoint_link_to(ep, &hello->from) != hello->link)
		return;
	if (peer_catch_repeat(peer, hello)) {
		ep->counters->stats.drop_duplicate++;
		return;
	}
	if (keyed) {
		endpoint_on_keyed_hello(ep, hello);
		return;
	}
	if ((peer == NULL || peer->conn.state == CONN_ENDED) && hello->hs.cookie.stamp == 0 &&
	    endpoint_hand_over(ep, hello))
		return;
	if (validate_address(ep, hello))
		endpoint_admit(ep, peers_by_addr(&ep->peers, &hello->from), hello);
}

/* ---- Answers to our own HELLO ---- */

void endpoint_redirect(struct sluice_endpoint *ep, struct peer *peer, uint16_t port)
{
	struct net_addr sibling = peer->route.addr;

	sibling.port = port;
	peer_aim(ep, peer, &sibling);
	peer->redirected = true;
}

static void endpoint_on_retry(struct sluice_endpoint *ep, struct peer *peer,
			      const struct handshake *retry)
{
	/* Copies of a HELLO may draw different answers. The first decides, so only one accepts. */
	if (retry->port != 0 && peer->redirected)
		return;
	if (retry->port != 0)
		endpoint_redirect(ep, peer, retry->port);
	peer->redirected = true;
	conn_on_retry(&peer->conn, retry->cookie);
}

void endpoint_on_welcome(struct sluice_endpoint *ep, struct peer *peer,
			 const struct handshake *welcome)
{
	if (welcome->version != WIRE_VERSION ||
	    (welcome->features & ~(uint64_t)peer->conn.features))
		conn_on_close(&peer->conn, CLOSE_VERSION, 0);
	else
		endpoint_establish(ep, peer, welcome);
}

/* Only someone who saw our HELLO knows the identifier that an answer must name. */
static void endpoint_on_answer(struct sluice_endpoint *ep, const struct arrival *answer)
{
	const struct handshake *hs = &answer->hs;
	struct peer *peer = peers_by_id(&ep->peers, hs->to_id);

	/* A cookie is good at one address only, so no other can make a connection after this. */
	if (peer != NULL && peer->conn.state == CONN_CONNECTING && hs->kind == HANDSHAKE_RETRY)
		names_settle(ep, peer, &answer->from);
	if (peer == NULL || peer->conn.state != CONN_CONNECTING) {
		ep->counters->stats.drop_handshake++;
		/* It has made a connection that we have given up on, or made with another. */
		if (hs->kind == HANDSHAKE_WELCOME &&
		    (peer == NULL || peer->conn.handshake.peer_id != hs->from_id))
			endpoint_send_reset(ep, &answer->from, wire_cid(hs->to_id, hs->from_id));
	} else if (peer->conn.session != NULL) {
		keyed_on_answer(ep, peer, answer);
	} else if (link_has_keys(answer->link)) {
		/* A connection to ourselves has no key to check answers with, and needs no device.
		 */
		ep->counters->stats.drop_forged++;
	} else if (hs->kind == HANDSHAKE_REFUSE) {
		conn_on_close(&peer->conn, hs->cause, hs->reason);
	} else if (hs->kind == HANDSHAKE_RETRY) {
		endpoint_on_retry(ep, peer, hs);
	} else {
		endpoint_on_welcome(ep, peer, hs);
	}
}

/* ---- Whatever has no connection ---- */

static void endpoint_on_handshake(struct sluice_endpoint *ep, struct arrival *arrival)
{
	const struct handshake *hs = &arrival->hs;

	if (!handshake_parse(arrival->data, arrival->len, &arrival->hs) ||
	    (hs->kind == HANDSHAKE_QUERY && !link_has_keys(arrival->link)))
		ep->counters->stats.drop_malformed++;
	else if (hs->kind == HANDSHAKE_HELLO)
		endpoint_on_hello(ep, arrival);
	else if (hs->kind == HANDSHAKE_RESET)
		endpoint_on_reset(ep, hs);
	else if (hs->kind == HANDSHAKE_QUERY)
		endpoint_on_query(ep, hs, &arrival->from);
	else
		endpoint_on_answer(ep, arrival);
}

OUT_OF_LINE void endpoint_on_unknown_cid(struct sluice_endpoint *ep, struct link *link,
					 const struct datagram *dgram)
{
	struct sluice_stats *stats = &ep->counters->stats;

	if (dgram->len_bytes < WIRE_CID_BYTES + wire_trailer_bytes(link->params.protection)) {
		stats->drop_malformed++;
		return;
	}

	const uint64_t cid = load64(dgram->data);
	/* A sealed packet has no CRC, and without its connection nothing else can check it. */
	const enum protection protection =
		cid != 0 && link_has_keys(link) ? PROTECT_NONE : link->params.protection;
	struct arrival arrival = {
		.link = link,
		.data = dgram->data,
		.len = wire_check_crc(protection, dgram->data, dgram->len_bytes),
	};

	link->driver->ops->rx_source(link->driver, dgram, &arrival.from);
	if (arrival.len == 0) {
		stats->drop_checksum++;
	} else if (cid == 0) {
		endpoint_on_handshake(ep, &arrival);
	} else if (arrival.len < WIRE_HEADER_BYTES) {
		stats->drop_malformed++;
	} else {
		stats->drop_unknown_peer++;
		endpoint_send_reset(ep, &arrival.from, cid);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* How peers come and go: the handshake's decisions, which need the table of peers. */
#include "core/endpoint.h"

/*
 * Anyone can draw an answer, and in another's name, so each kind has a ration. Newcomers share
 * theirs with a flood of HELLOs from many forged addresses, so its rate is far the higher.
 */
#define RESET_PERIOD_NS (100 * US_NS)
#define RETRY_PERIOD_NS (4 * US_NS)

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
	const bool resets = hs.kind >= HANDSHAKE_RESET;
	struct link *link = endpoint_link_to(ep, to);
	uint8_t *data = link_buffer(link, NULL, false);

	if (data == NULL || !ration_take(resets ? &ep->resets : &ep->retries,
					 resets ? RESET_PERIOD_NS : RETRY_PERIOD_NS, to,
					 ep->engine.scheduler.now_ns))
		return false;
	endpoint_queue_handshake(ep, link, link_spare_route(link, to), data, hs);
	return true;
}

/* A handshake as it came. */
struct arrival {
	struct handshake hs;
	struct net_addr from;
	struct link *link;
	const uint8_t *data;
	size_t len;
	const struct session *caller; /* once a HELLO has proved a key */
};

static bool endpoint_refuse(struct sluice_endpoint *ep, const struct arrival *hello,
			    enum close_cause cause)
{
	struct handshake refuse = { .kind = HANDSHAKE_REFUSE,
				    .version = WIRE_VERSION,
				    .to_id = hello->hs.from_id,
				    .cause = (uint8_t)cause };

	ep->counters->stats.drop_handshake++;
	if (hello->caller != NULL)
		session_sign_refusal(hello->caller, &refuse);
	return endpoint_answer(ep, &hello->from, refuse);
}

static void endpoint_retry(struct sluice_endpoint *ep, const struct arrival *hello,
			   struct handshake retry)
{
	retry.kind = HANDSHAKE_RETRY;
	retry.to_id = hello->hs.from_id;
	if (link_has_keys(hello->link)) {
		retry.features = FEATURE_KEYS;
		retry.stale_stamp = hello->hs.cookie.stamp;
	}
	endpoint_answer(ep, &hello->from, retry);
}

/* ---- A HELLO ---- */

static void endpoint_establish(struct sluice_endpoint *ep, struct peer *peer,
			       const struct handshake *hs)
{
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
			 *peers_barrier(peers, &hello->from), now_ns))
		return true;
	ep->counters->stats.drop_handshake += hello->hs.cookie.stamp != 0;
	endpoint_retry(ep, hello,
		       (struct handshake){
			       .cookie = cookie_issue(&peers->secret, addr_hash, id, now_ns) });
	return false;
}

/* Whether it is another member's turn to take a newcomer, who has then been told so. */
static bool endpoint_hand_over(struct sluice_endpoint *ep, const struct arrival *hello)
{
	struct group *group = &ep->group;

	if (group->count == 0 || hello->hs.cookie.stamp != 0)
		return false;

	const uint16_t port = group->ports[group->next++ % group->count];

	if (port == ep->link.driver->addr.port)
		return false;
	endpoint_retry(ep, hello, (struct handshake){ .port = port });
	return true;
}

/* The peer, ended or not, to which we gave the identifier @id. */
static struct peer *peer_by_id(const struct sluice_endpoint *ep, uint64_t id)
{
	struct peer *peer = peers_by_index(&ep->peers, id);

	return peer != NULL && peer->in_use && peer->conn.handshake.id == id ? peer : NULL;
}

static bool host_is_ours(const struct sluice_endpoint *ep, const uint8_t host[DIALLED_HOST_BYTES])
{
	const struct driver *drv = ep->link.driver;
	struct net_addr addr = drv->addr;

	if (memcmp(addr.host, host, DIALLED_HOST_BYTES) == 0)
		return true;
	memcpy(addr.host, host, DIALLED_HOST_BYTES);
	return drv->ops->host_is_local != NULL && drv->ops->host_is_local(&addr);
}

/*
 * Whether @hello is our own. It would prove our key, so whoever turned it round could have us talk
 * to ourselves in a peer's place. If we did dial ourselves, at another address, we need no network.
 */
static bool hello_is_reflected(struct sluice_endpoint *ep, const struct handshake *hello)
{
	const struct net_addr *own = &ep->link.driver->addr;
	struct peer *peer = peer_by_id(ep, hello->from_id);

	if (peer == NULL)
		return false;
	if (peer->conn.state == CONN_CONNECTING && peer->conn.session != NULL &&
	    peer->conn.dial.cookie_ns == 0 && peer->addr.port == own->port &&
	    host_is_ours(ep, peer->addr.host)) {
		endpoint_address_peer(ep, peer, own);
		conn_say_hello(&peer->conn);
	} else {
		ep->counters->stats.drop_forged++;
	}
	return true;
}

/* Whether @hello is of the connection @conn. If it shows that our answer was lost, answer again. */
static bool hello_is_repeated(struct conn *conn, const struct arrival *hello)
{
	if (conn->path.cid_in == 0 || conn->handshake.peer_id != hello->hs.from_id)
		return false;
	if (conn->session == NULL || session_has_answered(conn->session, hello->data, hello->len)) {
		conn_on_repeated_hello(conn);
		return true;
	}
	/* Our answer is no good for another Noise message, which therefore starts afresh. */
	return hello->hs.cookie.stamp == 0;
}

/* Whether @hello proves one of our keys, and is meant for us. It then says what was sealed in it.
 */
static bool hello_authenticate(struct sluice_endpoint *ep, struct arrival *hello)
{
	struct sealing *sealing = ep->sealing;
	struct sluice_stats *stats = &ep->counters->stats;
	const struct key *key = NULL;
	bool busy = false;
	uint64_t key_id;

	if (session_peek_key(hello->data, hello->len, &key_id))
		key = sealing_key_to_check(ep, key_id, &hello->from, &busy);
	if (busy) {
		stats->drop_handshake++;
		return false;
	}
	if (key == NULL) {
		stats->drop_key++;
		endpoint_refuse(ep, hello, CLOSE_KEY_UNKNOWN);
		return false;
	}

	const struct handshake outer = hello->hs;

	/* The frame was read twice, and its sender may have changed it in between. */
	if (!session_answer(&sealing->caller, &sealing->host, key, hello->data, hello->len,
			    &hello->hs) ||
	    hello->hs.from_id != outer.from_id ||
	    memcmp(&hello->hs.cookie, &outer.cookie, sizeof(outer.cookie)) != 0) {
		stats->drop_forged++;
		return false;
	}
	hello->caller = &sealing->caller;
	if (key->allows_nat || host_is_ours(ep, sealing->caller.dialled_host))
		return true;
	endpoint_refuse(ep, hello, CLOSE_NOT_DIALLED);
	return false;
}

static void endpoint_take_caller(struct sluice_endpoint *ep, struct peer *peer,
				 const struct arrival *hello)
{
	if (hello->caller != NULL)
		sealing_adopt_caller(ep, peer);
	endpoint_establish(ep, peer, &hello->hs);
}

/*
 * Whether @hello and our own connect to @peer make one connection. Under Noise only one side may
 * answer, so if both have a HELLO on its way, that of the lower identifier stands.
 */
static bool endpoint_cross(struct sluice_endpoint *ep, struct peer *peer,
			   const struct arrival *hello)
{
	const struct session *ours = peer->conn.session;

	if (hello->caller != NULL && ours->insists && !session_same_identity(ours, hello->caller))
		return false;
	if (hello->caller == NULL || !session_has_called(ours) ||
	    peer->conn.handshake.id > hello->hs.from_id)
		endpoint_take_caller(ep, peer, hello);
	return true;
}

/* Give @hello a connection, if there is room. @peer is the newest at its address, or null. */
static void endpoint_admit(struct sluice_endpoint *ep, struct peer *peer,
			   const struct arrival *hello)
{
	if (peer != NULL && peer->conn.state == CONN_CONNECTING) {
		if (endpoint_cross(ep, peer, hello))
			return;
	} else if (peer != NULL && peer->conn.state != CONN_ENDED &&
		   (hello->caller == NULL ||
		    session_same_peer(peer->conn.session, hello->caller))) {
		/* Whoever was at this address has started again. */
		conn_on_close(&peer->conn, CLOSE_ABORTED, 0);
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
	if (keyed && hello_is_reflected(ep, &hello->hs))
		return;
	/* Only a forgery comes to the device from our own address, or the reverse. */
	if (ep->sealing != NULL && endpoint_link_to(ep, &hello->from) != hello->link)
		return;
	if (peer != NULL && hello_is_repeated(&peer->conn, hello)) {
		ep->counters->stats.drop_duplicate++;
		return;
	}
	if ((peer == NULL || peer->conn.state == CONN_ENDED) && endpoint_hand_over(ep, hello))
		return;
	if (!validate_address(ep, hello))
		return;
	if (!keyed || hello_authenticate(ep, hello))
		endpoint_admit(ep, peer, hello);
	if (keyed)
		sealing_forget_caller(ep);
}

/* ---- Answers to our own HELLO ---- */

static void endpoint_on_retry(struct sluice_endpoint *ep, struct peer *peer,
			      const struct handshake *retry)
{
	struct conn *conn = &peer->conn;
	struct net_addr sibling = peer->route.addr;

	if (conn->session != NULL && !(retry->features & FEATURE_KEYS)) {
		conn_on_hearsay(conn, CLOSE_VERSION);
		return;
	}
	/* A new cookie voids our Noise message, so we keep the first until that is turned down. */
	if (conn->session != NULL && retry->stale_stamp != conn->dial.cookie.stamp)
		return;
	/* Copies of a HELLO may draw different answers. The first decides, so only one accepts. */
	if (retry->port != 0 && peer->redirected)
		return;
	if (retry->port != 0) {
		sibling.port = retry->port;
		peer_aim(ep, peer, &sibling);
	}
	peer->redirected = true;
	conn_on_retry(conn, retry->cookie);
	if (conn->session != NULL && retry->cookie.stamp != 0) {
		session_on_cookie(conn->session, peer->addr.host);
		sealing_serve(ep, peer);
	}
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
	struct peer *peer = peer_by_id(ep, hs->to_id);
	struct session *session = peer != NULL ? peer->conn.session : NULL;

	if (peer == NULL || peer->conn.state != CONN_CONNECTING) {
		ep->counters->stats.drop_handshake++;
		/* It has made a connection that we have given up on, or made with another. */
		if (hs->kind == HANDSHAKE_WELCOME &&
		    (peer == NULL || peer->conn.handshake.peer_id != hs->from_id))
			endpoint_send_reset(ep, &answer->from, wire_cid(hs->to_id, hs->from_id));
	} else if (hs->kind == HANDSHAKE_RETRY) {
		endpoint_on_retry(ep, peer, hs);
	} else if (hs->kind == HANDSHAKE_REFUSE) {
		if (session == NULL || session_trusts_refusal(session, hs))
			conn_on_close(&peer->conn, hs->cause, hs->reason);
		else
			conn_on_hearsay(&peer->conn, hs->cause);
	} else if (session == NULL) {
		endpoint_on_welcome(ep, peer, hs);
	} else if (session_on_welcome(session, answer->data, answer->len)) {
		sealing_serve(ep, peer);
	} else {
		ep->counters->stats.drop_handshake++;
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

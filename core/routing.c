/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/endpoint.h"
#include "drivers/net/addr.h"

/* If one path in eight is dead, two trials leave one connection in 4,096 on it. */
#define TRIAL_SPARE_PORTS 2

/* A connection that is away tries home this often. That also keeps a NAT's mapping of it alive. */
#define HOMING_NS S_NS

#define FULL_LINK_NS	 (10 * US_NS)
#define MAX_RACE_WAIT_NS (4 * S_NS)

/* Addresses that have never answered get this many challenges, and one for each packet received. */
#define UNPROVED_CHALLENGES 16

static const struct choice home = { END_HOME, END_HOME, 0 };

static uint64_t now_of(const struct peer *peer)
{
	return peer->conn.task.scheduler->now_ns;
}

static uint64_t probe_wait_ns(const struct peer *peer)
{
	return rtt_probe_wait_ns(&peer->conn.path.rtt);
}

/* Until this is first called, a peer is at home. Most never leave, and take no memory for it. */
static struct routing *routing_of(struct sluice_endpoint *ep, struct peer *peer)
{
	struct routing *routing = &peers_cold(&ep->peers, peer)->routing;

	if (!peer->has_routing)
		*routing = (struct routing){ .links = { peer->link, peer->link->twin },
					     .locals = { peer->route.from },
					     .remotes = { peer->route.addr },
					     .trial.decide_ns = NEVER };
	peer->has_routing = true;
	return routing;
}

/* ---- Routes ---- */

static struct tuple choice_tuple(const struct routing *routing, struct choice choice)
{
	return (struct tuple){ routing->links[choice.near], routing->remotes[choice.far],
			       routing->locals[choice.near] };
}

static bool choices_share_ends(struct choice a, struct choice b)
{
	return a.near == b.near && a.far == b.far;
}

static bool choices_equal(struct choice a, struct choice b)
{
	return choices_share_ends(a, b) && a.spare_port == b.spare_port;
}

static unsigned int choice_distance(struct choice choice)
{
	return choice.near + 2U * (choice.far == END_CLAIMED) + choice.far;
}

static bool choice_is_proved(const struct routing *routing, struct choice choice)
{
	return choice.far == END_HOME || (choice.far == END_OTHER && routing->other_is_proved);
}

static bool routing_affords(const struct peer *peer, const struct routing *routing,
			    struct choice choice)
{
	return choice_is_proved(routing, choice) ||
	       routing->unproved_count <
		       UNPROVED_CHALLENGES + peer->conn.stream.traffic->frames_received;
}

/* The route that it will take, as things stand. */
static struct choice routing_best(const struct routing *routing)
{
	const struct trial *trial = &routing->trial;

	return trial->decide_ns != NEVER ? trial->routes[trial->best] : routing->present;
}

/* The claimed address has answered, and none that we knew has. */
static void routing_accept_claim(struct sluice_endpoint *ep, struct peer *peer,
				 struct routing *routing)
{
	const struct net_addr addr = routing->remotes[END_CLAIMED];

	/* Whoever relays its packets can claim to be it, so we keep the way back. */
	routing->remotes[END_CLAIMED] = routing->remotes[routing->claimed_end];
	routing->remotes[routing->claimed_end] = addr;
	routing->claim_is_open = false;
	if (routing->claimed_end == END_OTHER) {
		routing->other_is_proved = true;
		return;
	}
	/* Its old address may now be given to another, whose HELLO must not end this connection. */
	endpoint_list_peer(ep, peer, &addr);
	if (peer->conn.session != NULL)
		peer->conn.session->at_address = false;
}

static void routing_take(struct sluice_endpoint *ep, struct peer *peer, struct routing *routing,
			 struct choice choice, uint64_t rtt_ns)
{
	const struct tuple tuple = choice_tuple(routing, choice);

	if (choices_equal(choice, routing->present))
		return;
	if (choices_share_ends(choice, routing->present))
		ep->counters->stats.reroutes++;
	else
		ep->counters->stats.moves++;
	/* Paths that differ only in a port are taken to be alike, as in RFC 9000, section 9.4. */
	if (tuple.link != peer->link || !inet_same_host(&tuple.remote, &peer->route.addr))
		path_move(&peer->conn.path, &tuple.link->params, rtt_ns);
	if (choice.far == END_CLAIMED) {
		routing_accept_claim(ep, peer, routing);
		choice.far = routing->claimed_end;
	}
	routing->present = choice;
	routing->homing_ns = now_of(peer) + HOMING_NS;
	peer_route(peer, &tuple, choice.spare_port);
	conn_on_rerouted(&peer->conn);
}

/* False if its link is full. */
static bool probe_send(struct sluice_endpoint *ep, struct peer *peer, const struct routing *routing,
		       struct choice choice, struct route_probe probe)
{
	const struct tuple tuple = choice_tuple(routing, choice);
	uint8_t *data = link_buffer(tuple.link, NULL, false);

	if (data == NULL)
		return false;
	probe.flags |= (choice.spare_port != 0 ? CHALLENGE_SPARE_PORT : 0) |
		       (choice.near == END_OTHER ? CHALLENGE_OTHER_LINK : 0);
	link_queue(tuple.link, tuple_spare_route(&tuple, choice.spare_port),
		   conn_write_probe(&peer->conn, probe, data), false);
	ep->links_busy = true;
	return true;
}

/* Our own challenges may have filled the link, and would do so again in each round. */
static void response_send(struct sluice_endpoint *ep, struct peer *peer, struct routing *routing)
{
	if (now_of(peer) >= routing->respond_until_ns)
		return;
	if (probe_send(ep, peer, routing, routing_best(routing),
		       (struct route_probe){ .response = routing->response }))
		routing->respond_until_ns = 0;
	else
		task_wake_by(&peer->conn.task, now_of(peer) + FULL_LINK_NS);
}

static void routing_respond(struct sluice_endpoint *ep, struct peer *peer, struct routing *routing,
			    uint64_t token)
{
	routing->response = token;
	routing->respond_until_ns = now_of(peer) + probe_wait_ns(peer);
	response_send(ep, peer, routing);
}

/* ---- Starting a trial ---- */

static void trial_add(struct sluice_endpoint *ep, struct trial *trial, struct choice choice)
{
	for (unsigned int i = 0; i < trial->count; i++) {
		if (choices_equal(trial->routes[i], choice))
			return;
	}
	assert(trial->count < TRIAL_ROUTES);
	trial->routes[trial->count] = choice;
	trial->due[trial->count] = true;
	trial->tokens[trial->count++] = secret_draw(&ep->peers.secret) | 1;
}

static void trial_add_spare_ports(struct sluice_endpoint *ep, struct routing *routing)
{
	struct choice choice = routing->present;

	/* A firewall may pass only the usual port, and a restarted peer's reset comes there. */
	choice.spare_port = 0;
	trial_add(ep, &routing->trial, choice);
	for (int i = 0;
	     i < TRIAL_SPARE_PORTS && routing->links[choice.near]->driver->has_spare_ports; i++) {
		routing->last_spare_port = routing->last_spare_port % DRIVER_SPARE_PORTS + 1;
		choice.spare_port = routing->last_spare_port;
		trial_add(ep, &routing->trial, choice);
	}
}

static void trial_add_other_ends(struct sluice_endpoint *ep, struct routing *routing)
{
	for (uint8_t far = END_HOME; far <= END_OTHER && routing->remotes[far].port != 0; far++) {
		for (uint8_t near = END_HOME; near <= END_OTHER && routing->links[near] != NULL;
		     near++)
			trial_add(ep, &routing->trial, (struct choice){ near, far, 0 });
	}
}

/* Choose the routes that answer @doubt. With none, the question is whether home works again. */
static void trial_plan(struct sluice_endpoint *ep, struct peer *peer, struct routing *routing,
		       enum doubt doubt)
{
	struct trial *trial = &routing->trial;

	*trial = (struct trial){ .start_ns = now_of(peer),
				 .decide_ns = NEVER,
				 .is_thorough = doubt == DOUBT_UNANSWERED };
	if (doubt == DOUBT_NONE)
		trial_add(ep, trial, home);
	trial_add(ep, trial, routing->present);
	if (doubt != DOUBT_NONE)
		trial_add_spare_ports(ep, routing);
	if (doubt == DOUBT_UNANSWERED)
		trial_add_other_ends(ep, routing);
	/* A peer that has had our answer at its new address does not claim that again. */
	if (doubt == DOUBT_UNANSWERED && routing->claim_is_open)
		trial_add(ep, trial, (struct choice){ routing->claimed_near, END_CLAIMED, 0 });
}

/* Whether its responses are still to come, or one of them waits to be acted on. */
static bool trial_is_running(const struct peer *peer, const struct trial *trial)
{
	return trial->decide_ns != NEVER || (!trial->is_over && trial->count > 0 &&
					     now_of(peer) < trial->start_ns + probe_wait_ns(peer));
}

/* Send the challenges that are due. A full link must not starve the last routes of every trial. */
static void trial_send(struct sluice_endpoint *ep, struct peer *peer, struct routing *routing)
{
	struct trial *trial = &routing->trial;

	for (unsigned int i = 0; i < trial->count; i++) {
		if (!trial->due[i] || !routing_affords(peer, routing, trial->routes[i]))
			continue;
		trial->probe.challenge = trial->tokens[i];
		trial->due[i] = !probe_send(ep, peer, routing, trial->routes[i], trial->probe);
		if (trial->due[i])
			task_wake_by(&peer->conn.task, now_of(peer) + FULL_LINK_NS);
		else
			routing->unproved_count += !choice_is_proved(routing, trial->routes[i]);
	}
}

/*
 * Most congestion is on every route, so races come ever more seldom for as long as it lasts. But a
 * window that has halved is news.
 */
static bool routing_may_race(const struct peer *peer, struct routing *routing)
{
	const uint32_t window_bytes = peer->conn.path.congestion.window_bytes;
	const uint64_t wait_ns = min_u64(probe_wait_ns(peer) << routing->races, MAX_RACE_WAIT_NS);

	routing->peak_bytes = max_u32(routing->peak_bytes, window_bytes);
	if (window_bytes < routing->peak_bytes / 2)
		routing->races = 0;
	else if (now_of(peer) < routing->race_ns + wait_ns)
		return false;
	routing->races += wait_ns < MAX_RACE_WAIT_NS;
	routing->race_ns = now_of(peer);
	routing->peak_bytes = window_bytes;
	return true;
}

static bool routing_needs_trial(const struct peer *peer, struct routing *routing, enum doubt doubt)
{
	const struct trial *trial = &routing->trial;

	if (doubt == DOUBT_UNANSWERED)
		return trial->decide_ns == NEVER;
	if (trial_is_running(peer, trial))
		return false;
	return doubt == DOUBT_CONGESTED
		       ? peer->link->driver->has_spare_ports && routing_may_race(peer, routing)
		       : !choices_equal(routing->present, home) &&
				 now_of(peer) >= routing->homing_ns;
}

static OUT_OF_LINE void routing_expire(struct sluice_endpoint *ep, struct peer *peer,
				       enum doubt doubt)
{
	struct routing *routing = routing_of(ep, peer);
	struct trial *trial = &routing->trial;

	response_send(ep, peer, routing);
	if (now_of(peer) >= trial->decide_ns) {
		trial->decide_ns = NEVER;
		trial->is_over = true;
		routing_take(ep, peer, routing, trial->routes[trial->best], trial->best_rtt_ns);
	} else if (routing_needs_trial(peer, routing, doubt)) {
		if (doubt == DOUBT_NONE)
			routing->homing_ns = now_of(peer) + HOMING_NS;
		trial_plan(ep, peer, routing, doubt);
		trial->probe.flags = doubt == DOUBT_UNANSWERED ? CHALLENGE_UNANSWERED : 0;
	}
	if (trial_is_running(peer, trial))
		trial_send(ep, peer, routing);
	task_wake_by(&peer->conn.task, trial->decide_ns);
}

/* A device that has stopped taking packets lets no probe leave, so none goes unanswered. */
static bool peer_is_jammed(struct sluice_endpoint *ep, struct peer *peer)
{
	const struct conn *conn = &peer->conn;
	const uint64_t silence_ns = conn->task.scheduler->polled_ns - conn->heard_ns;

	return unlikely(peer->link->twin != NULL) && !list_empty(&peer->link->waiters) &&
	       conn->task.is_ready && silence_ns >= JAM_NS + probe_wait_ns(peer) &&
	       now_of(peer) - routing_of(ep, peer)->trial.start_ns >= silence_ns / 2;
}

/*
 * A connection that has ended runs no trial, so its last word takes each link and address in turn.
 * It takes the usual port too, since only there can a reset from a peer that has forgotten us come.
 */
static void routing_rotate(struct sluice_endpoint *ep, struct peer *peer)
{
	struct routing *routing = routing_of(ep, peer);
	struct trial *trial = &routing->trial;

	trial->count = 0;
	trial_add(ep, trial, routing->present);
	trial_add_other_ends(ep, routing);

	struct choice choice = trial->routes[++routing->last_words % trial->count];

	if (trial->count == 1)
		return;
	if (!routing_affords(peer, routing, choice))
		choice = routing->present;

	const struct tuple tuple = choice_tuple(routing, choice);

	routing->unproved_count += !choice_is_proved(routing, choice);
	peer_route(peer, &tuple, choice.spare_port);
	task_end_turn(&peer->conn.task);
	task_send_soon(&peer->conn.task);
}

void routing_on_timer(struct sluice_endpoint *ep, struct peer *peer, enum doubt doubt)
{
	if (peer->conn.close.tries_left > 0 && (peer->conn.features & FEATURE_ROUTES))
		routing_rotate(ep, peer);
	if (!conn_can_probe(&peer->conn))
		return;
	if (peer_is_jammed(ep, peer))
		doubt = DOUBT_UNANSWERED;
	if (doubt != DOUBT_NONE || peer->has_routing)
		routing_expire(ep, peer, doubt);
}

bool routing_doubts_source(struct sluice_endpoint *ep, struct peer *peer,
			   const struct net_addr *from)
{
	if (!peer->has_routing || peer->conn.state == CONN_ENDED ||
	    net_addr_equal(from, &peer->route.addr))
		return false;

	const struct routing *routing = routing_of(ep, peer);

	return net_addr_equal(from, &routing->remotes[END_CLAIMED]) ||
	       (!routing->other_is_proved && net_addr_equal(from, &routing->remotes[END_OTHER]));
}

/* ---- Probes that arrive ---- */

/*
 * Of ports, the first to answer wins, since the others are dead or slower. So does a link that is
 * nearer home. Any other change is costly or could be a trick, and waits for the present route.
 */
static void trial_on_response(struct sluice_endpoint *ep, struct peer *peer,
			      struct routing *routing, uint8_t index)
{
	struct trial *trial = &routing->trial;
	const struct choice choice = trial->routes[index];
	const uint64_t rtt_ns = now_of(peer) - trial->start_ns;

	routing->other_is_proved |= choice.far == END_OTHER;
	if (choice_distance(choice) < choice_distance(routing->present) ||
	    (!trial->is_over && choices_share_ends(choice, routing->present))) {
		trial->decide_ns = NEVER;
		trial->is_over = true;
		routing->claim_is_open = false;
		/* A peer that was merely slow then costs the device only the first ports. */
		if (trial->is_thorough)
			routing->last_spare_port = 0;
		routing_take(ep, peer, routing, choice, rtt_ns);
	} else if (!trial->is_over && (trial->decide_ns == NEVER || index < trial->best)) {
		trial->best = index;
		trial->best_rtt_ns = rtt_ns;
		trial->decide_ns = min_u64(trial->decide_ns, now_of(peer) + probe_wait_ns(peer));
		path_excuse_losses(&peer->conn.path, trial->decide_ns);
		task_wake_by(&peer->conn.task, trial->decide_ns);
	}
}

/* Whether a challenge with @flags on @tuple shows the peer at an unproved address. */
static bool routing_sees_claim(const struct routing *routing, uint8_t flags,
			       const struct tuple *tuple)
{
	const struct choice known = { .far = flags & CHALLENGE_OTHER_LINK ? END_OTHER : END_HOME };

	return !(flags & CHALLENGE_SPARE_PORT) &&
	       !(choice_is_proved(routing, known) &&
		 net_addr_equal(&tuple->remote, &routing->remotes[known.far]));
}

/* Give the trial a last route, back along @tuple, in place of any earlier claim. */
static void trial_add_claim(struct sluice_endpoint *ep, struct routing *routing, uint8_t flags,
			    const struct tuple *tuple)
{
	struct trial *trial = &routing->trial;
	const uint8_t near = tuple->link == routing->links[END_HOME] ? END_HOME : END_OTHER;

	if (!net_addr_equal(&tuple->remote, &routing->remotes[END_CLAIMED]) ||
	    near != routing->claimed_near)
		trial->count -= trial->routes[trial->count - 1].far == END_CLAIMED;
	routing->claim_is_open = true;
	routing->claimed_near = near;
	routing->remotes[END_CLAIMED] = tuple->remote;
	routing->claimed_end = flags & CHALLENGE_OTHER_LINK ? END_OTHER : END_HOME;
	trial_add(ep, trial, (struct choice){ near, END_CLAIMED, 0 });
}

/* The peer hears nothing, and our route may be why. So the response takes all that there are. */
static void routing_on_unanswered(struct sluice_endpoint *ep, struct peer *peer,
				  struct routing *routing, struct route_probe probe,
				  const struct tuple *tuple)
{
	struct trial *trial = &routing->trial;

	if (now_of(peer) >= trial->relay_ns + probe_wait_ns(peer)) {
		/* If the last trial found nothing, it may be back at an address that it had. */
		routing->claim_is_open |= trial->is_thorough && !trial->is_over &&
					  routing->remotes[END_CLAIMED].port != 0;
		if (!trial->is_thorough || !trial_is_running(peer, trial))
			trial_plan(ep, peer, routing, DOUBT_UNANSWERED);
		trial->relay_ns = now_of(peer);
		trial->probe = (struct route_probe){ .response = probe.challenge };
		memset(trial->due, true, sizeof(trial->due));
	} else {
		routing_respond(ep, peer, routing, probe.challenge);
	}
	if (!trial->is_over && trial->decide_ns == NEVER &&
	    routing_sees_claim(routing, probe.flags, tuple))
		trial_add_claim(ep, routing, probe.flags, tuple);
	trial_send(ep, peer, routing);
}

void routing_on_probe(struct sluice_endpoint *ep, struct peer *peer, struct route_probe probe,
		      const struct tuple *tuple)
{
	if (!conn_can_probe(&peer->conn))
		return;

	struct routing *routing = routing_of(ep, peer);

	for (uint8_t i = 0; i < routing->trial.count; i++) {
		if (probe.response == routing->trial.tokens[i])
			trial_on_response(ep, peer, routing, i);
	}
	if (probe.challenge != 0 && (probe.flags & CHALLENGE_UNANSWERED))
		routing_on_unanswered(ep, peer, routing, probe, tuple);
	else if (probe.challenge != 0)
		routing_respond(ep, peer, routing, probe.challenge);
}

/* ---- The handshake ---- */

/* The driver reads it as it would a user's text, and so refuses what names no single host. */
static bool address_read(struct link *link, const struct wire_address *wire, struct net_addr *addr)
{
	struct driver *drv = link->driver;
	char text[SLUICE_ADDRESS_MAX];

	*addr = inet_address_of(wire->ip_version == 6 ? AF_INET6 : AF_INET, wire->host, 0,
				wire->port);
	drv->ops->addr_format(addr, text, sizeof(text));
	return drv->ops->addr_parse(drv, text, addr) == 0;
}

static bool address_is_here(const struct link *link, const struct net_addr *addr)
{
	const struct driver *drv = link->driver;

	return inet_is_loopback(addr) ||
	       (drv->ops->host_is_local != NULL && drv->ops->host_is_local(drv, addr));
}

void routing_on_handshake(struct sluice_endpoint *ep, struct peer *peer,
			  const struct wire_address *other)
{
	struct link *link = peer->link->twin != NULL ? peer->link->twin : peer->link;
	struct net_addr addr;

	/* A stranger may not aim our challenges at services that only this host can reach. */
	if ((peer->conn.features & FEATURE_ROUTES) && other->port != 0 &&
	    address_read(link, other, &addr) &&
	    (!address_is_here(link, &addr) || address_is_here(peer->link, &peer->route.addr)))
		routing_of(ep, peer)->remotes[END_OTHER] = addr;
}

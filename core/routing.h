/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The choice among the routes to one peer. A route is one of our links, one of the peer's addresses
 * and one of our ports. Home is the route that the handshake took.
 *
 * A trial sends a challenge on each of several routes, while data stays where it is. A connection
 * changes only to a route whose token the peer has echoed. So no guess loses data, and no lie can
 * turn it on a third party. Each side chooses for its own packets.
 */
#ifndef SLUICE_CORE_ROUTING_H
#define SLUICE_CORE_ROUTING_H

#include "core/link.h"
#include "proto/conn.h"

/* The present one, its usual port, two spare ports, three other pairs of ends, and a claim. */
#define TRIAL_ROUTES 8

/* A connection that has waited this long for a full link, and heard nothing, tries the other. */
#define JAM_NS MS_NS

struct peer;
struct sluice_endpoint;

/* Which of one side's links a route uses. */
enum end {
	END_HOME,
	END_OTHER,
	END_CLAIMED, /* of the peer's: an address that its packets have come from, or once did */
};

struct choice {
	uint8_t near; /* enum end: ours */
	uint8_t far;  /* and the peer's */
	uint8_t spare_port;
};

struct trial {
	uint64_t start_ns;
	uint64_t relay_ns;  /* when it last carried a response on all its routes */
	uint64_t decide_ns; /* when `best` is taken, unless the present route answers; or NEVER */
	uint64_t best_rtt_ns;
	uint8_t count;
	uint8_t best;
	bool is_thorough;		    /* it tries all links and addresses */
	bool is_over;			    /* no response changes the route any more */
	struct choice routes[TRIAL_ROUTES]; /* the better ones first */
	bool due[TRIAL_ROUTES];
	uint64_t tokens[TRIAL_ROUTES];
	struct route_probe probe; /* what each challenge goes with */
};

struct routing {
	struct link *links[END_OTHER + 1]; /* the other may be null */
	struct net_addr locals[END_OTHER + 1];
	struct net_addr remotes[END_CLAIMED + 1]; /* zero where there is none */
	uint8_t claimed_end;			  /* which of the two the claim would replace */
	uint8_t claimed_near;			  /* the link of ours that it came to */
	bool claim_is_open;			  /* no route has answered since */
	bool other_is_proved;
	uint8_t last_words;
	struct choice present;
	uint8_t last_spare_port;
	uint8_t races;		 /* trials in a row that congestion has caused */
	uint32_t peak_bytes;	 /* of the window, since the latest of those */
	uint64_t race_ns;	 /* when that began */
	uint64_t homing_ns;	 /* when to try home next, while it is away */
	uint64_t unproved_count; /* challenges to addresses that had never answered */
	uint64_t response;	 /* the peer's latest token, which may wait for room on the link */
	uint64_t respond_until_ns;
	struct trial trial;
};

/* The handshake of @peer is done, and has named its @other address or none. */
void routing_on_handshake(struct sluice_endpoint *ep, struct peer *peer,
			  const struct wire_address *other);

/* Its timer has fired, and its connection has dealt with that and has this @doubt. */
void routing_on_timer(struct sluice_endpoint *ep, struct peer *peer, enum doubt doubt);

/* Whether @from is an address that we have only probed, and where another endpoint may be. */
bool routing_doubts_source(struct sluice_endpoint *ep, struct peer *peer,
			   const struct net_addr *from);

/* It has sent @probe, which came on @tuple. */
void routing_on_probe(struct sluice_endpoint *ep, struct peer *peer, struct route_probe probe,
		      const struct tuple *tuple);

#endif

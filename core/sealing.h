/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What an endpoint with keys has beside the rest: the keys, a session for each peer, and the bounds
 * on what handshakes may cost a poll. All of it is out of core files.
 */
#ifndef SLUICE_CORE_SEALING_H
#define SLUICE_CORE_SEALING_H

#include "core/key_file.h"
#include "core/peers.h"
#include "drivers/ration.h"

struct sluice_endpoint;

struct sealing {
	struct session_host host;
	struct keyring *ring;
	int key_log_fd; /* or -1 */
	char path[PATH_MAX];

	struct list waiting;   /* sessions that need X25519, in turn */
	uint64_t waiting_ns;   /* when a poll last left some there, or zero */
	uint32_t works_left;   /* of those, in this poll */
	uint32_t checks_left;  /* of strangers' frames against a key, likewise */
	struct ration checks;  /* which a flood cannot take from others */
	struct session caller; /* of the latest HELLO, until that is given a peer */

	struct sealing_slot {
		struct session session;
		struct list waiting;
	} slots[];
};

/* Take its share of the arena. The rest of these are only for an endpoint that has had that. */
void sealing_lay_out(struct sluice_endpoint *ep);

int sealing_open(struct sluice_endpoint *ep, const char *key_file, struct driver_error *error);
void sealing_close(struct sluice_endpoint *ep);

/* Every peer has one. A connection to ourselves uses it only for its key's name. */
struct session *sealing_session(const struct sluice_endpoint *ep, const struct peer *peer);

/* The key that a connect is to prove: the first with @name or, if that is null, the first. */
const struct key *sealing_key_to_dial(const struct sluice_endpoint *ep, const char *name);

/* The key @id, if there is one. Sets *@busy instead if a frame from @from may not be checked now.
 */
const struct key *sealing_key_to_check(struct sluice_endpoint *ep, uint64_t id,
				       const struct net_addr *from, bool *busy);

/* Make the caller's session that of @peer. In any case, wipe it once the HELLO is dealt with. */
void sealing_adopt_caller(struct sluice_endpoint *ep, struct peer *peer);
void sealing_forget_caller(struct sluice_endpoint *ep);

/* Do what the session of @peer needs done: now, or else in its turn. */
void sealing_serve(struct sluice_endpoint *ep, struct peer *peer);

/* Its handshake is done. */
void sealing_on_established(struct sluice_endpoint *ep, struct peer *peer);

/* Wipe the session of a @peer that is gone. */
void sealing_release(struct sluice_endpoint *ep, struct peer *peer);

/* End this poll's share of the work, and return when more is due. */
uint64_t sealing_maintain(struct sluice_endpoint *ep);

/* This is a child of fork(), and its parent may have sealed packets that it had not yet counted. */
void sealing_on_adopted(struct sluice_endpoint *ep);

#endif

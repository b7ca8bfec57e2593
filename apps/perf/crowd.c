/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/crowd.h"

#include "apps/perf/operation.h"

#define CROWD_SERVICE "sluice perf crowd 2"

/* Handshakes at once: few enough for any device's ring. */
#define CONNECT_BATCH 32

static void crowd_add(struct session *s, sluice_peer_t peer)
{
	struct member *member = &s->crowd.members[s->crowd.count++];

	*member = (struct member){ .peer = peer };
	sluice_peer_set_user(s->ep, peer, member);
}

void crowd_connect(struct session *s, const char *address)
{
	const sluice_peer_t peer = link_connect(s->ep, address, CROWD_SERVICE);

	if (peer)
		crowd_add(s, peer);
	else
		session_fail(s, "not every peer could connect");
}

static void crowd_connect_alias(struct session *s)
{
	struct crowd *crowd = &s->crowd;
	char address[SLUICE_ADDRESS_MAX] = "";

	if (!crowd->aliases) {
		sluice_peer_address(s->ep, s->peer, address, sizeof(address));
		crowd->aliases = aliases_open(s->drv, address, &crowd->error);
	}
	if (crowd->aliases && aliases_add(crowd->aliases, address, &crowd->error))
		crowd_connect(s, address);
	else
		session_fail(s, crowd->error.text);
}

void crowd_gather(struct session *s, uint32_t count)
{
	const struct crowd *crowd = &s->crowd;

	while (!s->error && crowd->connected < count) {
		if (crowd->count < RTE_MIN(count, crowd->connected + CONNECT_BATCH))
			crowd_connect_alias(s);
		else
			session_pace(s, session_receive(s));
	}
}

bool crowd_admit(struct session *s, const struct sluice_event *incoming)
{
	if (!s->serves || !s->measuring || !s->test->crowded || s->crowd.count == TEST_MAX_PEERS ||
	    !link_asks_for(incoming, CROWD_SERVICE))
		return false;
	crowd_add(s, incoming->peer);
	return true;
}

void crowd_dismiss(struct session *s, enum link_reason reason)
{
	struct crowd *crowd = &s->crowd;

	while (crowd->count > 0) {
		struct member *member = &crowd->members[--crowd->count];

		sluice_disconnect(s->ep, member->peer, reason, SLUICE_ABORT);
		member->peer = 0;
	}
	crowd->connected = 0;
	crowd->turn = 0;
}

void crowd_free(struct crowd *crowd)
{
	aliases_free(crowd->aliases);
}

int crowd_send(struct session *s, struct member *member, size_t size, uint32_t flags)
{
	const int err =
		operation_send_to(s, member->peer, session_first(s, member->sent), size, flags);

	member->sent += err == 0;
	return err;
}

bool crowd_check(const struct session *s, const struct sluice_event *e, size_t size)
{
	struct member *member = crowd_member(e);

	if (!member || !operation_is_data(e, size, session_first(s, member->received)))
		return false;
	member->received++;
	return true;
}

void crowd_open(struct session *s)
{
	for (struct member *m = s->crowd.members; m < s->crowd.members + s->crowd.count; m++)
		*m = (struct member){ .peer = m->peer };
}

static bool crowd_accept(struct session *s, const struct sluice_event *e)
{
	const bool good = crowd_check(s, e, s->plan.size);

	s->received += good;
	return good;
}

void crowd_take(struct session *s, const struct sluice_event *events, size_t count)
{
	operation_sift(s, events, count, crowd_accept);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/extras.h"

#include "apps/perf/operation.h"

#define EXTRA_SERVICE "sluice perf crowd 2"

/* Handshakes at once: few enough for any device's ring. */
#define CONNECT_BATCH 32

static void extras_add(struct session *s, sluice_peer_t peer)
{
	struct extra *extra = &s->extras.list[s->extras.count++];

	*extra = (struct extra){ .peer = peer };
	sluice_peer_set_user(s->ep, peer, extra);
}

void extras_connect(struct session *s, const char *address)
{
	const sluice_peer_t peer = link_connect(s->ep, address, EXTRA_SERVICE);

	if (peer)
		extras_add(s, peer);
	else
		session_fail(s, "not every peer could connect");
}

static void extras_connect_alias(struct session *s)
{
	struct extras *extras = &s->extras;
	char address[SLUICE_ADDRESS_MAX] = "";

	if (!extras->aliases) {
		sluice_peer_address(s->ep, s->peer, address, sizeof(address));
		extras->aliases = aliases_open(s->drv, address, &extras->error);
	}
	if (extras->aliases && aliases_add(extras->aliases, address, &extras->error))
		extras_connect(s, address);
	else
		session_fail(s, extras->error.text);
}

void extras_gather(struct session *s, uint32_t count)
{
	const struct extras *extras = &s->extras;

	while (!s->error && extras->connected < count) {
		if (extras->count < RTE_MIN(count, extras->connected + CONNECT_BATCH))
			extras_connect_alias(s);
		else
			session_pace(s, session_receive(s));
	}
}

bool extras_admit(struct session *s, const struct sluice_event *incoming)
{
	if (!s->serves || !s->measuring || !s->test->has_extras ||
	    s->extras.count == TEST_MAX_PEERS || !link_asks_for(incoming, EXTRA_SERVICE))
		return false;
	extras_add(s, incoming->peer);
	return true;
}

void extras_close(struct session *s, enum link_reason reason)
{
	struct extras *extras = &s->extras;

	while (extras->count > 0) {
		struct extra *extra = &extras->list[--extras->count];

		sluice_disconnect(s->ep, extra->peer, reason, SLUICE_ABORT);
		extra->peer = 0;
	}
	extras->connected = 0;
	extras->turn = 0;
}

void extras_free(struct extras *extras)
{
	aliases_free(extras->aliases);
}

int extras_send(struct session *s, struct extra *extra, size_t size, uint32_t flags)
{
	const int err =
		operation_send_to(s, extra->peer, session_first(s, extra->sent), size, flags);

	extra->sent += err == 0;
	return err;
}

bool extras_check(const struct session *s, const struct sluice_event *e, size_t size)
{
	struct extra *extra = extra_of(e);

	if (!extra || !operation_is_data(e, size, session_first(s, extra->received)))
		return false;
	extra->received++;
	return true;
}

void extras_open(struct session *s)
{
	for (struct extra *m = s->extras.list; m < s->extras.list + s->extras.count; m++)
		*m = (struct extra){ .peer = m->peer };
}

static bool extras_accept(struct session *s, const struct sluice_event *e)
{
	const bool good = extras_check(s, e, s->plan.size);

	s->received += good;
	return good;
}

void extras_take(struct session *s, const struct sluice_event *events, size_t count)
{
	operation_filter(s, events, count, extras_accept);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/guests.h"

#include <stdlib.h>

static void guests_admit(struct guests *guests, const struct sluice_event *incoming)
{
	struct session *host = guests->host;
	const bool flow = link_asks_for(incoming, FLOW_SERVICE);

	if (!flow && (guests->count == 0 || !link_asks_for(incoming, SESSION_SERVICE))) {
		session_take(host, incoming, 1);
		return;
	}

	const bool room = flow && !host->peer && guests->count < PERF_MAX_FLOWS;
	struct session *s = room ? session_beside(host, incoming->peer) : NULL;

	if (!s) {
		sluice_disconnect(host->ep, incoming->peer, LINK_BUSY, 0);
		return;
	}
	s->counts_drops = guests->count == 0;
	sluice_peer_address(s->ep, s->peer, s->peer_address, sizeof(s->peer_address));
	guests->list[guests->count++] = (struct guest){ .session = s };
	listener_greet(guests->listener);
}

static struct session *session_of(const struct guests *guests, sluice_peer_t peer)
{
	for (size_t i = 0; i < guests->count; i++) {
		if (guests->list[i].session->peer == peer)
			return guests->list[i].session;
	}
	return guests->host;
}

/* Poll, and hand each run of one peer's events to its session. */
static unsigned int guests_receive(struct guests *guests)
{
	struct sluice_event *events = guests->host->events;
	const int count = sluice_poll(guests->host->ep, events, SESSION_EVENTS);

	for (int first = 0, end = 1; first < count; first = end++) {
		if (events[first].type == SLUICE_EVENT_INCOMING) {
			guests_admit(guests, &events[first]);
			continue;
		}
		while (end < count && events[end].peer == events[first].peer)
			end++;
		session_take(session_of(guests, events[first].peer), &events[first],
			     (size_t)(end - first));
	}
	return count > 0 ? (unsigned int)count : 0;
}

static void guest_obey(struct guest *guest)
{
	struct session *s = guest->session;

	if (!session_expect(s, guest->test ? CONTROL_FINISH : CONTROL_BEGIN))
		return;
	if (guest->test) {
		guest->test = NULL;
		s->outbox.tally = session_end(s);
		session_post(s, CONTROL_REPORT);
		return;
	}
	guest->test = listener_test(s, &s->inbox.plan);
	if (guest->test) {
		session_begin(s, guest->test, &s->inbox.plan);
		session_post(s, CONTROL_READY);
	}
}

static unsigned int guest_turn(struct guest *guest)
{
	struct session *s = guest->session;

	if (s->heard)
		guest_obey(guest);
	if (s->error) {
		/* Its memory stays lent until its last event. */
		sluice_disconnect(s->ep, s->peer, LINK_FAILED, SLUICE_ABORT);
		return 0;
	}
	return guest->test && guest->test->answer ? guest->test->answer(s) : 0;
}

static void guests_remove(struct guests *guests, size_t index)
{
	listener_part(guests->listener, guests->list[index].session);
	free(guests->list[index].session);
	guests->list[index] = guests->list[--guests->count];
}

unsigned int guests_serve(struct guests *guests)
{
	struct session *host = guests->host;
	unsigned int work = guests_receive(guests);

	if (guests->count == 0)
		return work;
	for (size_t i = guests->count; i-- > 0;) {
		if (guests->list[i].session->ended)
			guests_remove(guests, i);
		else
			work += guest_turn(&guests->list[i]);
	}
	/* The host keeps the time for all: if it gives up, none has made progress. */
	session_pace(host, work);
	if (host->error && !host->peer) {
		for (size_t i = 0; i < guests->count; i++)
			session_fail(guests->list[i].session, host->error);
		session_leave(host);
	}
	return work;
}

void guests_dismiss(struct guests *guests)
{
	while (guests->count > 0) {
		const struct session *s = guests->list[guests->count - 1].session;

		link_leave(s->ep, s->peer, LINK_INTERRUPTED);
		guests_remove(guests, guests->count - 1);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/server_flows.h"

#include <stdlib.h>

static void server_flows_admit(struct server_flows *server_flows,
			       const struct sluice_event *incoming)
{
	struct session *owner = server_flows->owner;
	const bool flow = link_asks_for(incoming, FLOW_SERVICE);

	if (!flow && (server_flows->count == 0 || !link_asks_for(incoming, SESSION_SERVICE))) {
		session_take(owner, incoming, 1);
		return;
	}

	const bool room = flow && !owner->peer && server_flows->count < PERF_MAX_FLOWS;
	struct session *s = room ? session_share(owner, incoming->peer) : NULL;

	if (!s) {
		sluice_disconnect(owner->ep, incoming->peer, LINK_BUSY, 0);
		return;
	}
	s->counts_drops = server_flows->count == 0;
	sluice_peer_address(s->ep, s->peer, s->peer_address, sizeof(s->peer_address));
	server_flows->list[server_flows->count++] = (struct server_flow){ .session = s };
	listener_on_connect(server_flows->listener);
}

static struct session *session_of(const struct server_flows *server_flows, sluice_peer_t peer)
{
	for (size_t i = 0; i < server_flows->count; i++) {
		if (server_flows->list[i].session->peer == peer)
			return server_flows->list[i].session;
	}
	return server_flows->owner;
}

/* Poll, and hand each run of one peer's events to its session. */
static unsigned int server_flows_receive(struct server_flows *server_flows)
{
	struct sluice_event *events = server_flows->owner->events;
	const int count = sluice_poll(server_flows->owner->ep, events, SESSION_EVENTS);

	for (int first = 0, end = 1; first < count; first = end++) {
		if (events[first].type == SLUICE_EVENT_INCOMING) {
			server_flows_admit(server_flows, &events[first]);
			continue;
		}
		while (end < count && events[end].peer == events[first].peer)
			end++;
		session_take(session_of(server_flows, events[first].peer), &events[first],
			     (size_t)(end - first));
	}
	return count > 0 ? (unsigned int)count : 0;
}

static void server_flow_on_control(struct server_flow *server_flow)
{
	struct session *s = server_flow->session;

	if (!session_expect(s, server_flow->test ? CONTROL_FINISH : CONTROL_BEGIN))
		return;
	if (server_flow->test) {
		server_flow->test = NULL;
		s->control_out.counts = session_end(s);
		session_queue_control(s, CONTROL_REPORT);
		return;
	}
	server_flow->test = listener_test(s, &s->control_in.plan);
	if (server_flow->test) {
		session_begin(s, server_flow->test, &s->control_in.plan);
		session_queue_control(s, CONTROL_READY);
	}
}

static unsigned int server_flow_turn(struct server_flow *server_flow)
{
	struct session *s = server_flow->session;

	if (s->control_op)
		server_flow_on_control(server_flow);
	if (s->error) {
		/* Its memory stays lent until its last event. */
		sluice_disconnect(s->ep, s->peer, LINK_FAILED, SLUICE_ABORT);
		return 0;
	}
	return server_flow->test && server_flow->test->answer ? server_flow->test->answer(s) : 0;
}

static void server_flows_remove(struct server_flows *server_flows, size_t index)
{
	listener_on_disconnect(server_flows->listener, server_flows->list[index].session);
	free(server_flows->list[index].session);
	server_flows->list[index] = server_flows->list[--server_flows->count];
}

unsigned int server_flows_serve(struct server_flows *server_flows)
{
	struct session *owner = server_flows->owner;
	unsigned int work = server_flows_receive(server_flows);

	if (server_flows->count == 0)
		return work;
	for (size_t i = server_flows->count; i-- > 0;) {
		if (server_flows->list[i].session->ended)
			server_flows_remove(server_flows, i);
		else
			work += server_flow_turn(&server_flows->list[i]);
	}
	/* The owner keeps the time for all: if it gives up, none has made progress. */
	session_pace(owner, work);
	if (owner->error && !owner->peer) {
		for (size_t i = 0; i < server_flows->count; i++)
			session_fail(server_flows->list[i].session, owner->error);
		session_leave(owner);
	}
	return work;
}

void server_flows_close(struct server_flows *server_flows)
{
	while (server_flows->count > 0) {
		const struct session *s = server_flows->list[server_flows->count - 1].session;

		link_leave(s->ep, s->peer, LINK_INTERRUPTED);
		server_flows_remove(server_flows, server_flows->count - 1);
	}
}

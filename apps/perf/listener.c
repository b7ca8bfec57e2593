/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each worker has one endpoint. A lone client gets it to itself, and is served by the test's own
 * loop. The flows of a client that has several share it, and are served a turn at a time.
 */
#include "apps/perf/listener.h"

#include <stdlib.h>
#include <string.h>

#include "apps/perf/operation.h"
#include "apps/perf/raw.h"
#include "apps/perf/test.h"

/* The flows on one worker's endpoint. */
struct server_flows {
	struct listener *listener;
	struct session *owner; /* owns the endpoint, and takes a lone client if there is no flow */
	struct session *list[PERF_MAX_FLOWS];
	size_t count;
};

/* The test that @plan asks for. If it is one that we cannot serve, fail @s and give null. */
static const struct test *plan_test(struct session *s, const struct plan *plan)
{
	const bool frames_fit =
		s->drv && plan->raw_frame_bytes <= s->drv->datagram_bytes &&
		(uint64_t)plan->raw_payload_bytes + RAW_HEADER_BYTES <= plan->raw_frame_bytes;
	const bool mix_fits =
		!plan->op && plan->size_span <= plan->size &&
		(!plan->raw_frame_bytes || plan->size_span <= plan->raw_payload_bytes);
	const bool possible =
		memchr(plan->test, '\0', sizeof(plan->test)) && plan->size <= PLAN_MAX_BYTES &&
		plan->window <= PLAN_MAX_WINDOW && plan->op < OPERATION_COUNT &&
		(!plan->raw_frame_bytes || frames_fit) && (!plan->size_span || mix_fits);
	const struct test *test = possible ? test_find(plan->test, plan->size_span != 0) : NULL;

	/* Only a lone client's session has the driver. */
	if (!test || !test->serve || (!s->drv && (!test->offer || plan->op)))
		session_fail(s, "it asks for a test or a size that this listener does not have");
	else if (plan->bulk_bytes > s->limits.max_message_bytes)
		session_fail(s, "its --bulk is above this listener's; give the listener the same");
	else if (test->has_extras && s->grouped)
		session_fail(s, "its test needs a listener with one CPU");
	return s->error ? NULL : test;
}

/* Answer a BEGIN. Gives the slice's test, or null after failing @s. */
static const struct test *slice_accept(struct session *s)
{
	const struct plan *plan = &s->control_in.plan;
	const struct test *test = plan_test(s, plan);

	if (!test)
		return NULL;
	s->slots.remote_key = plan->key;
	test_begin(test, s, plan);
	s->control_out.plan = s->plan;
	session_send_control(s, CONTROL_READY);
	return test;
}

/* Answer a FINISH. */
static void slice_report(struct session *s)
{
	s->control_out.counts = session_end(s);
	session_send_control(s, CONTROL_REPORT);
}

static void listener_on_connect(struct listener *l, struct session *s)
{
	sluice_peer_address(s->ep, s->peer, s->peer_address, sizeof(s->peer_address));
	l->connections++;
}

/* A client that did not leave in good order is reported, unless we are stopping. */
static void listener_on_disconnect(struct listener *l, struct session *s)
{
	if (!s->ended_well && !*s->stop) {
		cli_fail("client %s: %s", s->peer_address, s->error);
		l->failed = true;
	}
	if (--l->connections == 0 && l->once) {
		l->done = true;
		listener_wake(l);
	}
}

static void serve_slice(struct session *s)
{
	const struct test *test = slice_accept(s);

	if (!test)
		return;
	if (s->plan.raw_frame_bytes)
		raw_serve(s);
	else
		test->serve(s);
	if (!session_expect(s, CONTROL_FINISH))
		return;
	/* FINISH may overtake tagged messages, and those of other connections. */
	session_await(s, s->control_in.counts.received, s->control_in.counts.bulk_received);
	slice_report(s);
}

static void serve_lone_client(struct listener *l, struct session *s)
{
	listener_on_connect(l, s);
	while (session_expect(s, CONTROL_BEGIN)) {
		if (*s->stop)
			session_fail(s, "interrupted");
		else
			serve_slice(s);
	}
	listener_on_disconnect(l, s);
	session_leave(s);
}

static void server_flows_admit(struct server_flows *flows, const struct sluice_event *incoming)
{
	struct session *owner = flows->owner;
	const bool flow = link_asks_for(incoming, FLOW_SERVICE);

	if (!flow && (flows->count == 0 || !link_asks_for(incoming, SESSION_SERVICE))) {
		session_take(owner, incoming, 1);
		return;
	}

	const bool room = flow && !owner->peer && flows->count < PERF_MAX_FLOWS;
	struct session *s = room ? session_share(owner, incoming->peer) : NULL;

	if (!s) {
		sluice_disconnect(owner->ep, incoming->peer, LINK_BUSY, 0);
		return;
	}
	s->counts_drops = flows->count == 0;
	flows->list[flows->count++] = s;
	listener_on_connect(flows->listener, s);
}

static struct session *session_of(const struct server_flows *flows, sluice_peer_t peer)
{
	for (size_t i = 0; i < flows->count; i++) {
		if (flows->list[i]->peer == peer)
			return flows->list[i];
	}
	return flows->owner;
}

/* Poll, and hand each run of one peer's events to its session. */
static unsigned int server_flows_receive(struct server_flows *flows)
{
	struct sluice_event *events = flows->owner->events;
	const int count = sluice_poll(flows->owner->ep, events, SESSION_EVENTS);

	for (int first = 0, end = 1; first < count; first = end++) {
		if (events[first].type == SLUICE_EVENT_INCOMING) {
			server_flows_admit(flows, &events[first]);
			continue;
		}
		while (end < count && events[end].peer == events[first].peer)
			end++;
		session_take(session_of(flows, events[first].peer), &events[first],
			     (size_t)(end - first));
	}
	return count > 0 ? (unsigned int)count : 0;
}

static unsigned int server_flow_turn(struct session *s)
{
	if (s->control_op && session_expect(s, s->measuring ? CONTROL_FINISH : CONTROL_BEGIN)) {
		if (s->measuring)
			slice_report(s);
		else
			slice_accept(s);
	}
	if (s->error) {
		/* Its memory stays lent until its last event. */
		sluice_disconnect(s->ep, s->peer, LINK_FAILED, SLUICE_ABORT);
		return 0;
	}
	return s->measuring && s->counts_replies ? test_answer(s) : 0;
}

static void server_flows_remove(struct server_flows *flows, size_t index)
{
	listener_on_disconnect(flows->listener, flows->list[index]);
	free(flows->list[index]);
	flows->list[index] = flows->list[--flows->count];
}

/* Poll once, admit newcomers and give each flow its turn. Returns how much was done. */
static unsigned int server_flows_serve(struct server_flows *flows)
{
	struct session *owner = flows->owner;
	unsigned int work = server_flows_receive(flows);

	if (flows->count == 0)
		return work;
	for (size_t i = flows->count; i-- > 0;) {
		if (flows->list[i]->ended)
			server_flows_remove(flows, i);
		else
			work += server_flow_turn(flows->list[i]);
	}
	/* The owner keeps the time for all: if it gives up, none has made progress. */
	session_pace(owner, work);
	if (owner->error && !owner->peer) {
		for (size_t i = 0; i < flows->count; i++)
			session_fail(flows->list[i], owner->error);
		session_leave(owner);
	}
	return work;
}

static void server_flows_close(struct server_flows *flows)
{
	while (flows->count > 0) {
		const struct session *s = flows->list[flows->count - 1];

		link_leave(s->ep, s->peer, LINK_INTERRUPTED);
		server_flows_remove(flows, flows->count - 1);
	}
}

static void serve_worker(const struct worker *worker, void *arg)
{
	struct listener *l = arg;
	struct session *owner = worker->sessions[0];
	struct server_flows flows = { .listener = l, .owner = owner };

	while (!*owner->stop && !l->done) {
		const unsigned int work = server_flows_serve(&flows);

		if (owner->peer)
			serve_lone_client(l, owner);
		else if (!work && !flows.count && sluice_arm(owner->ep) == 0 && !*owner->stop &&
			 !l->done)
			link_sleep(owner->ep, SLUICE_FOREVER);
	}
	server_flows_close(&flows);
}

bool listener_open(struct listener *l, const struct link_options *link, const struct cpus *cpus,
		   const atomic_bool *stop)
{
	char addresses[PERF_MAX_FLOWS][SLUICE_ADDRESS_MAX] = { "" };
	const char *members[PERF_MAX_FLOWS];

	*l = (struct listener){ 0 };
	if (!workers_open(&l->workers, link, cpus, cpus->count, stop))
		return false;
	for (size_t i = 0; i < cpus->count; i++) {
		sluice_address(l->workers.sessions[i]->ep, addresses[i], sizeof(addresses[i]));
		members[i] = addresses[i];
		l->workers.sessions[i]->serves = true;
		l->workers.sessions[i]->grouped = cpus->count > 1;
	}
	memcpy(l->address, addresses[0], sizeof(l->address));

	const int err = cpus->count > 1
				? sluice_set_group(l->workers.sessions[0]->ep, members, cpus->count)
				: 0;

	if (err < 0) {
		cli_fail("cannot listen as a group: %s", strerror(-err));
		workers_close(&l->workers);
	}
	return err == 0;
}

int listener_run(struct listener *l, bool once)
{
	l->once = once;
	return workers_run(&l->workers, serve_worker, l) && !(once && l->failed) ? EXIT_SUCCESS
										 : EXIT_FAILURE;
}

void listener_wake(struct listener *l)
{
	for (size_t i = 0; i < l->workers.count; i++)
		sluice_wake(l->workers.sessions[i]->ep);
}

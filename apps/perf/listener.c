/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/listener.h"

#include <stdlib.h>
#include <string.h>

#include "apps/perf/operation.h"
#include "apps/perf/raw.h"
#include "apps/perf/server_flows.h"

const struct test *listener_test(struct session *s, const struct plan *plan)
{
	const bool frames_fit =
		s->drv && plan->raw_frame_bytes <= s->drv->datagram_bytes &&
		(uint64_t)plan->raw_payload_bytes + RAW_HEADER_BYTES <= plan->raw_frame_bytes;
	const bool possible = memchr(plan->test, '\0', sizeof(plan->test)) &&
			      plan->size <= TEST_MAX_BYTES && plan->bulk_bytes <= TEST_MAX_BYTES &&
			      plan->window <= TEST_MAX_WINDOW && plan->op < OPERATION_COUNT &&
			      (!plan->raw_frame_bytes || frames_fit);
	const struct test *test = possible ? test_find(plan->test) : NULL;

	/* Only a lone client's session has the driver. */
	if (!test || !test->serve || (!s->drv && (!test->offer || plan->op)))
		session_fail(s, "it asks for a test or a size that this listener does not have");
	else if (test->has_extras && s->grouped)
		session_fail(s, "its test needs a listener with one CPU");
	return s->error ? NULL : test;
}

static void serve_slice(struct session *s)
{
	const struct plan plan = s->control_in.plan;
	const struct test *test = listener_test(s, &plan);

	if (!test)
		return;
	s->slots.remote_key = plan.key;
	session_begin(s, test, &plan);
	s->control_out.plan = s->plan;
	session_send_control(s, CONTROL_READY);
	if (plan.raw_frame_bytes) {
		session_drain(s);
		raw_serve(s);
	} else {
		test->serve(s);
	}
	if (!session_expect(s, CONTROL_FINISH))
		return;
	/* FINISH may overtake tagged messages, and those of other connections. */
	session_await(s, s->control_in.counts.received, s->control_in.counts.bulk_received);
	s->control_out.counts = session_end(s);
	session_send_control(s, CONTROL_REPORT);
}

void listener_on_connect(struct listener *l)
{
	l->connections++;
}

void listener_on_disconnect(struct listener *l, struct session *s)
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

static void serve_lone_client(struct listener *l, struct session *s)
{
	sluice_peer_address(s->ep, s->peer, s->peer_address, sizeof(s->peer_address));
	listener_on_connect(l);
	while (session_expect(s, CONTROL_BEGIN)) {
		if (*s->stop)
			session_fail(s, "interrupted");
		else
			serve_slice(s);
	}
	listener_on_disconnect(l, s);
	session_leave(s);
}

static void serve_worker(const struct worker *worker, void *arg)
{
	struct listener *l = arg;
	struct session *owner = worker->sessions[0];
	struct server_flows server_flows = { .listener = l, .owner = owner };

	while (!*owner->stop && !l->done) {
		const unsigned int work = server_flows_serve(&server_flows);

		if (owner->peer)
			serve_lone_client(l, owner);
		else if (!work && !server_flows.count && sluice_arm(owner->ep) == 0 &&
			 !*owner->stop && !l->done)
			link_sleep(owner->ep, SLUICE_FOREVER);
	}
	server_flows_close(&server_flows);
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

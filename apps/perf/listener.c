/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/listener.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "apps/perf/raw.h"

#define NAP_US 200

/* The test that @plan asks for, or null if it is one that we cannot serve. */
static const struct test *plan_test(const struct session *s, const struct plan *plan)
{
	const bool frames_fit =
		plan->raw_frame_bytes <= s->drv->datagram_bytes &&
		(uint64_t)plan->raw_payload_bytes + RAW_HEADER_BYTES <= plan->raw_frame_bytes;

	if (!memchr(plan->test, '\0', sizeof(plan->test)) || plan->size > TEST_MAX_BYTES ||
	    (plan->raw_frame_bytes && !frames_fit))
		return NULL;
	return test_find(plan->test);
}

static void serve_slice(struct session *s)
{
	const struct plan plan = s->inbox.plan;
	const struct test *test = plan_test(s, &plan);

	if (!test) {
		session_fail(s, "it asks for a test or a size that this listener does not have");
		return;
	}
	session_begin(s, &plan);
	session_say(s, CONTROL_READY);
	if (plan.raw_frame_bytes) {
		session_drain(s);
		raw_serve(s);
	} else {
		test->serve(s);
	}
	if (!session_expect(s, CONTROL_FINISH))
		return;
	s->outbox.tally = session_end(s);
	session_say(s, CONTROL_REPORT);
}

/* Returns whether the client, or a signal, ended things in good order. */
static bool serve_client(struct session *s)
{
	char address[SLUICE_ADDRESS_MAX] = "";

	sluice_peer_address(s->ep, s->peer, address, sizeof(address));
	while (session_expect(s, CONTROL_BEGIN)) {
		if (*s->stop)
			session_fail(s, "interrupted");
		else
			serve_slice(s);
	}

	const bool good = s->ended_well || *s->stop;

	if (!good)
		cli_fail("client %s: %s", address, s->error);
	session_leave(s);
	return good;
}

int listener_run(struct session *s, bool once)
{
	while (!*s->stop) {
		if (!session_receive(s))
			usleep(NAP_US);
		if (!s->peer)
			continue;

		const bool good = serve_client(s);

		if (once)
			return good ? EXIT_SUCCESS : EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

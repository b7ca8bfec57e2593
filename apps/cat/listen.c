/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * From the peer to stdout. Each message is held until it is written, and so keeps its credit: a
 * stalled stdout stops the sender, and memory stays within the endpoint's caps.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "apps/cat/cat.h"

static void on_message(struct cat *cat, const struct sluice_event *event)
{
	if (event->imm != cat->offset || cat->end_seen) {
		cat_finish(cat, cli_fail("the sender broke the order of the stream"));
	} else if (event->len == 0) {
		cat->end_seen = true;
	} else if (sluice_hold(cat->ep, event->message) < 0) {
		cat_finish(cat, cli_fail("cannot hold a message"));
	} else {
		cat->offset += event->len;
		pump_submit(&cat->pump, (struct chunk){ .data = (void *)event->data,
							.len = event->len,
							.message = event->message });
	}
}

static void on_event(struct cat *cat, const struct sluice_event *event)
{
	if (event->type == SLUICE_EVENT_INCOMING)
		link_admit(cat->ep, event, CAT_SERVICE, &cat->peer);
	else if (event->type == SLUICE_EVENT_MESSAGE && event->peer == cat->peer)
		on_message(cat, event);
	else if (event->type == SLUICE_EVENT_DISCONNECTED && event->peer == cat->peer)
		cat->lost = link_explain(event);
}

static unsigned int release_written(struct cat *cat)
{
	const struct chunk *chunk;
	unsigned int released = 0;

	for (; (chunk = pump_peek(&cat->pump)); released++) {
		if (chunk->error)
			cat_finish(cat,
				   cli_fail("cannot write to stdout: %s", strerror(chunk->error)));
		sluice_release(cat->ep, chunk->message);
		pump_reap(&cat->pump);
	}
	return released;
}

unsigned int cat_listen_step(struct cat *cat)
{
	struct sluice_event events[CAT_EVENTS];
	const size_t room = PUMP_CHUNKS - pump_pending(&cat->pump);
	const int count = sluice_poll(cat->ep, events, MIN(room, CAT_EVENTS));

	for (int i = 0; i < count && !cat->finished; i++)
		on_event(cat, &events[i]);

	const unsigned int work = (count > 0) + release_written(cat);

	/* Even of a broken stream, all that arrived is written first. */
	if (cat->finished || pump_pending(&cat->pump))
		return work;
	if (cat->end_seen)
		cat_finish(cat, EXIT_SUCCESS);
	else if (cat->lost)
		cat_finish(cat, cli_fail("the stream was cut short: %s", cat->lost));
	return work;
}

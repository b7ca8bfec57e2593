/* SPDX-License-Identifier: BSD-3-Clause */
/* From stdin to the peer. A buffer is filled, lent to Sluice, and on completion filled again. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "apps/cat/cat.h"

static unsigned int send_chunks(struct cat *cat)
{
	const struct chunk *chunk;
	unsigned int sent = 0;

	for (; !cat->finished && (chunk = pump_peek(&cat->pump)); sent++) {
		const struct iovec iov = { chunk->data, chunk->len };

		if (chunk->error) {
			cat_finish(cat, cli_fail("cannot read stdin: %s", strerror(chunk->error)));
			break;
		}

		const int err = sluice_send(cat->ep, cat->peer, &iov, 1, cat->offset, chunk->data,
					    SLUICE_COMPLETION);

		/* A peer that is going explains itself in its last event. */
		if (err == -EAGAIN || err == -EPIPE)
			break;
		if (err < 0)
			cat_finish(cat, cli_fail("cannot send: %s", strerror(-err)));
		cat->offset += chunk->len;
		pump_reap(&cat->pump);
	}
	return sent;
}

static void on_event(struct cat *cat, const struct sluice_event *event)
{
	if (event->type == SLUICE_EVENT_INCOMING) {
		sluice_disconnect(cat->ep, event->peer, LINK_WRONG_SERVICE, 0);
	} else if (event->type == SLUICE_EVENT_SENT) {
		pump_submit(&cat->pump,
			    (struct chunk){ .data = event->context, .len = CAT_CHUNK_BYTES });
	} else if (event->type == SLUICE_EVENT_DISCONNECTED && event->peer == cat->peer) {
		cat_finish(cat, event->reason == LINK_DONE
					? EXIT_SUCCESS
					: cli_fail("the stream is not known to have arrived: %s",
						   link_explain(event)));
	}
}

unsigned int cat_send_step(struct cat *cat)
{
	struct sluice_event events[CAT_EVENTS];
	const int count = sluice_poll(cat->ep, events, CAT_EVENTS);

	for (int i = 0; i < count; i++)
		on_event(cat, &events[i]);
	return (count > 0) + send_chunks(cat);
}

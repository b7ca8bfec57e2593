/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends every message back to whoever sent it, until killed.
 *
 *     SLUICE_DEV=memif:/tmp/echo echo_server :7000
 */
#include <err.h>
#include <sluice.h>
#include <string.h>

static void echo(struct sluice_endpoint *ep, const struct sluice_event *message)
{
	/* MORE lets a batch of replies share frames. QUEUE rides out a moment without credit. */
	const int err = sluice_inject(ep, message->peer, message->data, message->len, message->imm,
				      SLUICE_MORE | SLUICE_QUEUE);

	/* Too long to inject, or the client has let a whole backlog go unread. */
	if (err < 0) {
		warnx("dropping a client: %s", strerror(-err));
		sluice_disconnect(ep, message->peer, 0, SLUICE_ABORT);
	}
}

int main(int argc, char **argv)
{
	struct sluice_endpoint *ep;
	struct sluice_error error;
	struct sluice_event events[32];

	if (argc != 2)
		errx(2, "usage: echo_server ADDRESS");
	if (sluice_open(&(struct sluice_options){ .address = argv[1] }, &ep, &error) < 0)
		errx(1, "%s", error.text);

	/* There is nothing to accept and no buffer to post: clients and messages just turn up. */
	for (;;) {
		const int count = sluice_wait(ep, events, 32, SLUICE_FOREVER);

		for (int i = 0; i < count; i++) {
			if (events[i].type == SLUICE_EVENT_MESSAGE)
				echo(ep, &events[i]);
		}
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends each argument to an echo server, and prints what comes back.
 *
 *     SLUICE_DEV=memif:/tmp/echo echo_client :7000 hello world
 */
#include <err.h>
#include <sluice.h>
#include <stdio.h>
#include <string.h>

#define LINGER_NS 1000000000

int main(int argc, char **argv)
{
	struct sluice_endpoint *ep;
	struct sluice_error error;
	struct sluice_event event;
	sluice_peer_t server;

	if (argc < 3)
		errx(2, "usage: echo_client ADDRESS TEXT...");
	if (sluice_open(NULL, &ep, &error) < 0)
		errx(1, "%s", error.text);

	int err = sluice_connect(ep, argv[1], NULL, &server);

	/* There is no credit until the handshake ends, so these wait in the backlog. */
	for (int i = 2; i < argc && err == 0; i++)
		err = sluice_inject(ep, server, argv[i], strlen(argv[i]), 0, SLUICE_QUEUE);

	for (int replies = 0; replies < argc - 2 && err == 0;) {
		if (sluice_wait(ep, &event, 1, SLUICE_FOREVER) < 1)
			continue;
		if (event.type == SLUICE_EVENT_DISCONNECTED)
			errx(1, "the server has gone: %s", strerror(-event.status));
		if (event.type == SLUICE_EVENT_MESSAGE) {
			/* The data is ours until the next poll. */
			printf("%.*s\n", (int)event.len, (const char *)event.data);
			replies++;
		}
	}
	sluice_close(ep, LINGER_NS);
	if (err < 0)
		errx(1, "cannot send to %s: %s", argv[1], strerror(-err));
	return 0;
}

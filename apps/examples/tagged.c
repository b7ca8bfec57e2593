/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends each argument to itself with its position as the tag, and receives them last first.
 *
 *     tagged one two three
 */
#include <err.h>
#include <sluice.h>
#include <stdio.h>
#include <string.h>

static void check(int err, const char *what)
{
	if (err < 0)
		errx(1, "cannot %s: %s", what, strerror(-err));
}

int main(int argc, char **argv)
{
	char address[SLUICE_ADDRESS_MAX];
	struct sluice_endpoint *ep;
	struct sluice_error error;
	sluice_peer_t self;

	if (sluice_open(NULL, &ep, &error) < 0)
		errx(1, "%s", error.text);
	sluice_address(ep, address, sizeof(address));
	check(sluice_connect(ep, address, NULL, &self), "connect");

	for (int tag = 1; tag < argc; tag++) {
		const struct iovec text = { argv[tag], strlen(argv[tag]) };
		const uint32_t flags = SLUICE_QUEUE | SLUICE_COMPLETION;

		check(sluice_send_tagged(ep, self, &text, 1, tag, 0, NULL, flags), "send");
	}

	/* The earlier messages wait unmatched, and do not stand in the way of the wanted one. */
	for (int tag = argc - 1; tag > 0; tag--) {
		char line[4096];
		const struct iovec room = { line, sizeof(line) };
		struct sluice_event event = { 0 };

		check(sluice_recv(ep, self, &room, 1, tag, 0, NULL, 0), "post a receive");
		while (event.type != SLUICE_EVENT_RECEIVED)
			sluice_wait(ep, &event, 1, SLUICE_FOREVER);
		/* -EMSGSIZE would say that the message was longer than the room. */
		check(event.status, "receive");
		printf("%d: %.*s\n", (int)event.tag, (int)event.len, line);
	}
	sluice_close(ep, 0);
	return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * It runs as built with the release's sluice.h. Its options have a size of zero, and rubbish lies
 * after them, where a later header has more fields.
 *
 *     sizeless ADDRESS    call it, and say a word
 */
#include <err.h>
#include <sluice.h>
#include <string.h>

#define TIMEOUT_NS UINT64_C(20000000000)

int main(int argc, char **argv)
{
	struct {
		struct sluice_options options;
		uint8_t after_options[64];
		struct sluice_connect_options hello;
		uint8_t after_hello[64];
	} given = { .options = { .address = "127.0.0.1:" },
		    .hello = { .data = "old", .data_len = 3 } };
	struct sluice_endpoint *ep;
	struct sluice_error error;
	struct sluice_event event;
	sluice_peer_t peer;

	memset(given.after_options, 0xa5, sizeof(given.after_options));
	memset(given.after_hello, 0xa5, sizeof(given.after_hello));
	if (sluice_open(&given.options, &ep, &error) != 0)
		errx(1, "%s", error.text);
	if (argc != 2 || sluice_connect(ep, argv[1], &given.hello, &peer) != 0 ||
	    sluice_wait(ep, &event, 1, TIMEOUT_NS) != 1 || event.type != SLUICE_EVENT_CONNECTED)
		errx(1, "cannot connect");
	return sluice_inject(ep, peer, "word", 4, 0, 0) != 0 || sluice_close(ep, TIMEOUT_NS) != 0;
}

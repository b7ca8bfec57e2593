/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One short message, from sluice_inject() to its ack, for callgrind to trace. Earlier messages have
 * opened the windows. The message draws no reply, so its ack waits for the timer.
 */
#include "tests/bench/traced.h"

#define WARM_MESSAGES 100
#define TURNS	      20
#define TURN_NS	      2000

static uint64_t now_ns;

/* Returns how many messages arrived. */
static unsigned int run(struct sluice_endpoint *sender, struct sluice_endpoint *receiver)
{
	unsigned int count = 0;
	struct sluice_event event;

	for (unsigned int i = 0; i < TURNS; i++, now_ns += TURN_NS) {
		count +=
			sluice_poll(receiver, &event, 1) == 1 && event.type == SLUICE_EVENT_MESSAGE;
		sluice_poll(sender, &event, 1);
	}
	return count;
}

int main(void)
{
	struct sluice_endpoint *sender = traced_open("udp", "127.0.0.1:", &now_ns);
	struct sluice_endpoint *receiver = traced_open("udp", "127.0.0.1:", &now_ns);
	struct sluice_peer_stats stats = { .size = sizeof(stats) };
	char address[SLUICE_ADDRESS_MAX];
	const char message[32] = "";
	sluice_peer_t peer;

	if (sluice_address(receiver, address, sizeof(address)) != 0 ||
	    sluice_connect(sender, address, NULL, &peer) != 0)
		errx(1, "cannot connect");
	run(sender, receiver);
	for (unsigned int i = 0; i <= WARM_MESSAGES; i++) {
		if (i == WARM_MESSAGES)
			CALLGRIND_TOGGLE_COLLECT;
		if (sluice_inject(sender, peer, message, sizeof(message), 0, 0) != 0 ||
		    run(sender, receiver) != 1)
			errx(1, "message %u did not arrive", i);
	}
	CALLGRIND_TOGGLE_COLLECT;
	if (sluice_peer_stats(sender, peer, &stats) != 0 || stats.in_flight_bytes != 0)
		errx(1, "the message was not acknowledged");
	return 0;
}

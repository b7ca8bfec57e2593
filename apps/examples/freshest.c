/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A feed in which only the latest value matters. Nothing is queued: each message is built when
 * there is credit for it, so a slow reader gets fewer values, not older ones. The reader is this
 * same endpoint, connected to itself.
 *
 *     SLUICE_DEV=ring:feed freshest
 */
#include <err.h>
#include <inttypes.h>
#include <sluice.h>
#include <stdio.h>

#define CHANGES	     100000
#define READER_PAUSE 10000 /* changes between the reader's turns */

static void publish(struct sluice_endpoint *ep, sluice_peer_t reader, uint64_t latest)
{
	struct sluice_credits have;
	struct sluice_cost need;
	sluice_reservation_t reservation;
	void *space;

	sluice_cost(ep, SLUICE_OP_RESERVE, sizeof(latest), &need);
	if (sluice_credits(ep, reader, &have) < 0 || have.sends < need.sends ||
	    have.bytes < need.bytes)
		return;
	/* The answer binds, so there is no refusal to unwind. Build the message in place. */
	if (sluice_reserve(ep, reader, sizeof(latest), &space, &reservation) == 0) {
		*(uint64_t *)space = latest;
		sluice_commit(ep, reservation, sizeof(latest), 0, 0);
	}
}

int main(void)
{
	/* At most one message is ever unread. */
	const struct sluice_connect_options shallow = { .send_cap.sends = 1 };
	char address[SLUICE_ADDRESS_MAX];
	struct sluice_endpoint *ep;
	struct sluice_error error;
	struct sluice_event events[8];
	sluice_peer_t reader;

	if (sluice_open(NULL, &ep, &error) < 0)
		errx(1, "%s", error.text);
	sluice_address(ep, address, sizeof(address));
	if (sluice_connect(ep, address, &shallow, &reader) < 0)
		errx(1, "cannot connect to %s", address);

	for (uint64_t value = 1; value <= CHANGES; value++) {
		publish(ep, reader, value);

		/* A poll for no events keeps the engine going, and consumes nothing. */
		const int count = sluice_poll(ep, events, value % READER_PAUSE ? 0 : 8);

		for (int i = 0; i < count; i++) {
			if (events[i].type == SLUICE_EVENT_MESSAGE)
				printf("read %" PRIu64 "\n", *(const uint64_t *)events[i].data);
		}
	}
	sluice_close(ep, 0);
	return 0;
}

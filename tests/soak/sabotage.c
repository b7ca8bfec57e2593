/* SPDX-License-Identifier: BSD-3-Clause */
/* Plays a faulty library, to show that the soak test would notice one. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/soak/link.h"

#define GOOD_MESSAGES 10
#define LEAK_BYTES    (256 << 10)

static bool asked(const char *fault)
{
	const char *wish = getenv("SOAK_SABOTAGE");

	return wish != NULL && strcmp(wish, fault) == 0;
}

/* Returns how often to deliver @event. */
static int message_spoil(struct sluice_event *event)
{
	static uint8_t copy[LINK_MAX_BYTES];
	static bool lost;

	if (asked("damage") && event->len > 0) {
		event->data = memcpy(copy, event->data, event->len);
		copy[event->len - 1] ^= 1;
	} else if (asked("descriptors")) {
		return dup(STDERR_FILENO) >= 0;
	} else if (asked("memory")) {
		(void)mmap(NULL, LEAK_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
			   -1, 0);
	} else if (asked("loss") && !lost) {
		lost = true;
		return 0;
	}
	return asked("double") ? 2 : 1;
}

void sabotage_on_event(const struct sluice_event *event)
{
	const bool message = event->type == SLUICE_EVENT_MESSAGE;
	const struct link *link = event->user;
	struct sluice_event spoilt = *event;
	int count = 1;

	if ((message || event->type == SLUICE_EVENT_REMOTE_PUT) &&
	    link->received[LANE_ORDERED] >= GOOD_MESSAGES) {
		if (asked("tail"))
			return;
		if (message)
			count = message_spoil(&spoilt);
	}
	if (event->type == SLUICE_EVENT_DISCONNECTED && asked("failure"))
		spoilt.status = -ETIMEDOUT;
	while (count-- > 0)
		link_on_event(&spoilt);
}

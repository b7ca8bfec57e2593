/* SPDX-License-Identifier: BSD-3-Clause */
/* A session's extra connections. They carry data only, each with its own place in the pattern. */
#ifndef SLUICE_APPS_PERF_EXTRAS_H
#define SLUICE_APPS_PERF_EXTRAS_H

#include "apps/cli/link.h"
#include "apps/perf/alias.h"
#include "apps/perf/test.h"

/* An extra connection is the `user` of its peer's events. */
struct extra {
	sluice_peer_t peer;
	uint64_t sent; /* in this slice */
	uint64_t received;
};

struct extras {
	uint32_t count;
	uint32_t connected;
	uint32_t turn; /* the connection to send to next */
	struct aliases *aliases;
	struct driver_error error;
	struct extra list[TEST_MAX_PEERS];
};

/* Start connecting one more peer to @address. A failure fails @s, here and below. */
void extras_connect(struct session *s, const char *address);

/* The client's part: see that @count extra connections are connected to the listener. */
void extras_gather(struct session *s, uint32_t count);

/* The listener's: take @incoming, and return true, if the slice expects it. */
bool extras_admit(struct session *s, const struct sluice_event *incoming);

void extras_close(struct session *s, enum link_reason reason);
void extras_free(struct extras *extras);

/* Send @extra its next message. Returns 0 or a negative errno. */
int extras_send(struct session *s, struct extra *extra, size_t size, uint32_t flags);

/* Whether @e is the next message on an extra connection, which then counts it. */
bool extras_check(const struct session *s, const struct sluice_event *e, size_t size);

/* For an operation: start each connection's counts afresh; take messages from them all. */
void extras_open(struct session *s);
void extras_take(struct session *s, const struct sluice_event *events, size_t count);

/* Null if @e is about no extra connection, or one that has been dismissed. */
static inline struct extra *extra_of(const struct sluice_event *e)
{
	struct extra *extra = e->user;

	return extra && extra->peer == e->peer ? extra : NULL;
}

#endif

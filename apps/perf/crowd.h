/* SPDX-License-Identifier: BSD-3-Clause */
/* A session's further connections. They carry data only, each with its own place in the pattern. */
#ifndef SLUICE_APPS_PERF_CROWD_H
#define SLUICE_APPS_PERF_CROWD_H

#include "apps/cli/link.h"
#include "apps/perf/alias.h"
#include "apps/perf/test.h"

/* A member is the `user` of its peer's events. */
struct member {
	sluice_peer_t peer;
	uint64_t sent; /* in this slice */
	uint64_t received;
};

struct crowd {
	uint32_t count;
	uint32_t connected;
	uint32_t turn; /* the member to send to next */
	struct aliases *aliases;
	struct driver_error error;
	struct member members[TEST_MAX_PEERS];
};

/* Start connecting one more member to @address. A failure fails @s, here and below. */
void crowd_connect(struct session *s, const char *address);

/* The client's part: see that @count members are connected to the listener. */
void crowd_gather(struct session *s, uint32_t count);

/* The listener's: take @incoming, and return true, if it is of the crowd that the slice expects. */
bool crowd_admit(struct session *s, const struct sluice_event *incoming);

void crowd_dismiss(struct session *s, enum link_reason reason);
void crowd_free(struct crowd *crowd);

/* Send @member its next message. Returns 0 or a negative errno. */
int crowd_send(struct session *s, struct member *member, size_t size, uint32_t flags);

/* Whether @e is the next message from a member, which then counts it. */
bool crowd_check(const struct session *s, const struct sluice_event *e, size_t size);

/* For an operation: start each member's counts afresh; take the slice's messages from them all. */
void crowd_open(struct session *s);
void crowd_take(struct session *s, const struct sluice_event *events, size_t count);

/* Null if @e is about no member, or one that has been dismissed. */
static inline struct member *crowd_member(const struct sluice_event *e)
{
	struct member *member = e->user;

	return member && member->peer == e->peer ? member : NULL;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a slice's messages are sent and checked, if not as plain ones. The loops here are inline, so
 * that each operation runs the very same loop around its own calls.
 */
#ifndef SLUICE_APPS_PERF_OPERATION_H
#define SLUICE_APPS_PERF_OPERATION_H

#include "apps/perf/pattern.h"
#include "apps/perf/session.h"

#define OPERATION_COUNT 4

/* Any member may be left out. */
struct operation {
	bool one_sided; /* the listener's program sees nothing of it */
	/* On both sides. A slice is closed only before the next, so that this is not timed. */
	void (*open)(struct session *s);
	void (*close)(struct session *s);
	/* As session_send() and session_take(). */
	unsigned int (*send)(struct session *s, uint64_t count);
	void (*take)(struct session *s, const struct sluice_event *events, size_t count);
};

extern const struct operation operation_tagged, operation_put, operation_get;

/* Those that --op names. The first is plain messages. */
extern const struct named_operation {
	const char *name;
	const struct operation *operation;
} operations[OPERATION_COUNT];

/* The index of @name there, or OPERATION_COUNT. */
uint32_t operation_find(const char *name);

/* Send with a completion. @data stays untouched until then. */
int session_lend(struct session *s, sluice_peer_t peer, void *data, size_t len, uint64_t imm,
		 uint32_t flags);

/* Fail @s, unless @err only means that a send must wait. */
void session_refused(struct session *s, int err);

/* Take any event but a good message of the slice. */
void session_other(struct session *s, const struct sluice_event *event);

/* Where message @number starts. Slices differ, so what an earlier one left in a buffer fails. */
static inline uint32_t session_first(const struct session *s, uint64_t number)
{
	return (uint32_t)((s->plan.slice + number) % PATTERN_PERIOD);
}

static inline bool operation_is_data(const struct sluice_event *e, size_t size, uint32_t first)
{
	return e->type == SLUICE_EVENT_MESSAGE && e->imm == CONTROL_NONE && e->len == size &&
	       pattern_matches(e->data, size, first);
}

/* Send @size bytes of the pattern, from its word @first on. */
static inline int operation_send_to(struct session *s, sluice_peer_t peer, uint32_t first,
				    size_t size, uint32_t flags)
{
	return size <= s->limits.max_inject_bytes
		       ? sluice_inject(s->ep, peer, s->pattern + first, size, 0, flags)
		       : session_lend(s, peer, s->pattern + first, size, 0, flags);
}

/* Sends the slice's message @number, which starts at @first. Returns 0 or a negative errno. */
typedef int operation_send_fn(struct session *s, uint64_t number, uint32_t first, uint32_t flags);

static inline int operation_send_plain(struct session *s, uint64_t number, uint32_t first,
				       uint32_t flags)
{
	return operation_send_to(s, s->peer, first, s->send_bytes, flags);
}

static __rte_always_inline unsigned int operation_burst(struct session *s, uint64_t count,
							operation_send_fn *send)
{
	const uint32_t last_flags = s->plan.no_pack ? SLUICE_NO_PACK : 0;
	uint32_t first = s->send_first;
	unsigned int sent = 0;

	for (; sent < count; sent++) {
		const uint32_t flags = last_flags | (sent + 1 < count ? SLUICE_MORE : 0);
		const int err = send(s, s->sent + sent, first, flags);

		if (unlikely(err)) {
			session_refused(s, err);
			break;
		}
		first = pattern_next(first);
	}
	s->send_first = first;
	s->sent += sent;
	return sent;
}

/* Offer each event to @accept, which checks and counts those that are the operation's. */
static __rte_always_inline void
operation_filter(struct session *s, const struct sluice_event *events, size_t count,
		 bool (*accept)(struct session *s, const struct sluice_event *e))
{
	for (const struct sluice_event *e = events; e < events + count; e++) {
		if (unlikely(!accept(s, e)))
			session_other(s, e);
	}
}

#endif

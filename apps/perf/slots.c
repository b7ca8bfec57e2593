/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/slots.h"

#include <rte_bitops.h>
#include <stdlib.h>

#include "apps/perf/operation.h"
#include "apps/perf/stream.h"

#define DEFAULT_MAX_DEPTH UINT32_C(1024)
#define ACKS_PER_WINDOW	  4
#define MAX_MEMORY_BYTES  ((size_t)1 << 30)

bool slots_prepare(struct session *s)
{
	struct slots *slots = &s->slots;
	const struct plan *plan = &s->plan;

	slots->depth =
		plan->window ? plan->window : RTE_MIN(stream_depth(plan->size), DEFAULT_MAX_DEPTH);
	slots->count = rte_align32pow2(slots->depth);
	slots->stride = RTE_CACHE_LINE_ROUNDUP(RTE_MAX(plan->size, UINT32_C(1)));
	slots->acked = 0;

	const size_t bytes = slots->count * slots->stride;

	if (bytes <= slots->memory_bytes)
		return true;
	slots_free(slots);
	if (bytes <= MAX_MEMORY_BYTES)
		slots->memory = aligned_alloc(RTE_CACHE_LINE_SIZE, bytes);
	if (!slots->memory) {
		slots->count = 0;
		session_fail(
			s,
			"no room for the window's buffers, which may take 1 GiB; lower --window");
		return false;
	}
	slots->memory_bytes = bytes;
	return true;
}

void slots_free(struct slots *slots)
{
	free(slots->memory);
	slots->memory = NULL;
	slots->memory_bytes = 0;
}

bool slots_check(const struct session *s, uint64_t number, size_t len)
{
	return len == s->plan.size &&
	       pattern_matches(slots_at(&s->slots, number), len, session_first(s, number));
}

uint64_t slots_room(const struct session *s, uint64_t count)
{
	/* The listener only answers, and each request shows that a slot of the client's is free. */
	if (s->serves)
		return count;

	const uint64_t settled = s->counts_replies ? s->received : s->slots.acked;

	return RTE_MIN(count, s->slots.depth - (s->sent - settled));
}

void slots_send_ack(struct session *s)
{
	if (!s->serves || s->test->answer ||
	    (s->received - s->slots.acked) * ACKS_PER_WINDOW < s->slots.depth)
		return;

	const int err = sluice_inject(s->ep, s->peer, &s->received, sizeof(s->received),
				      CONTROL_ACK, SLUICE_QUEUE);

	if (err < 0)
		session_refused(s, err);
	else
		s->slots.acked = s->received;
}

bool slots_take_ack(struct session *s, const struct sluice_event *e)
{
	if (e->type != SLUICE_EVENT_MESSAGE || e->imm != CONTROL_ACK ||
	    e->len != sizeof(s->slots.acked))
		return false;
	memcpy(&s->slots.acked, e->data, e->len);
	return true;
}

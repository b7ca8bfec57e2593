/* SPDX-License-Identifier: BSD-3-Clause */
/* The end of an arrival: consumed by the next poll, or held and released. */
#include <errno.h>

#include "proto/conn.h"

struct credit arrival_discard(struct arrival *arrival)
{
	struct conn *conn = arrival->notice.conn;
	const struct credit cost = wire_parcel_cost(arrival->charged, arrival->body_bytes);

	if (unlikely(arrival->bulk))
		bulk_free(conn, arrival_transfer(arrival));
	arrival->serial = 0;
	slab_free(&conn->commons->arrivals, arrival, arrival->payload_bytes);
	return cost;
}

OUT_OF_LINE void arrival_free(struct arrival *arrival)
{
	struct conn *conn = arrival->notice.conn;

	window_free(conn, arrival_discard(arrival));
}

/* Free @sends of those that @arrival keeps. Its bytes go back only with the whole of it. */
static void arrival_free_sends(struct arrival *arrival, uint32_t sends)
{
	arrival->charged -= (uint8_t)sends;
	window_free(arrival->notice.conn, (struct credit){ sends, 0 });
}

void arrival_expire(struct arrival *arrival)
{
	const uint32_t kept = arrival->count - arrival->given + arrival->held_count;

	arrival->expired = arrival->given;
	arrival_free_sends(arrival, arrival->charged - kept);
}

OUT_OF_LINE static void arrival_pin(struct arrival *arrival)
{
	arrival->retired = true;
	conn_ref(arrival->notice.conn);
	arrival_expire(arrival);
}

struct notice *arrivals_retire(struct notice *notice)
{
	struct conn *conn = notice->conn;
	struct credit freed = CREDIT_NONE;

	do {
		struct arrival *arrival = container_of(notice, struct arrival, notice);

		notice = STAILQ_NEXT(notice, link);
		if (likely(arrival->held_count == 0))
			freed = credit_add(freed, arrival_discard(arrival));
		else
			arrival_pin(arrival);
	} while (notice != NULL && notice->conn == conn && notice->kind == NOTICE_ARRIVAL);
	window_free(conn, freed);
	return notice;
}

static bool arrival_holds(const struct arrival *arrival, uint32_t index)
{
	return arrival->held_count > 0 && (arrival->held[index / 64] >> (index % 64) & 1);
}

int arrival_hold(struct arrival *arrival, uint32_t index)
{
	if (arrival_holds(arrival, index))
		return -EALREADY;
	if (index < arrival->expired || index >= arrival->given)
		return -EBADF;
	if (arrival->held_count++ == 0)
		memset(arrival->held, 0, sizeof(arrival->held));
	arrival->held[index / 64] |= UINT64_C(1) << (index % 64);
	return 0;
}

int arrival_release(struct arrival *arrival, uint32_t index)
{
	struct conn *conn = arrival->notice.conn;

	if (!arrival_holds(arrival, index))
		return -EBADF;
	arrival->held[index / 64] &= ~(UINT64_C(1) << (index % 64));
	arrival->held_count--;
	if (arrival->retired && arrival->held_count == 0) {
		arrival_free(arrival);
		conn_unref(conn);
	} else if (index < arrival->expired) {
		arrival_free_sends(arrival, 1);
	}
	return 0;
}

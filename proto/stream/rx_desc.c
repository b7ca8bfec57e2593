/* SPDX-License-Identifier: BSD-3-Clause */
/* The end of an arrival: consumed by the next poll, or held and released. */
#include <errno.h>

#include "proto/conn.h"

struct credit rx_desc_discard(struct rx_desc *rx_desc)
{
	struct conn *conn = rx_desc->notice.conn;
	const struct credit cost = wire_parcel_cost(rx_desc->charged, rx_desc->body_bytes);

	if (unlikely(rx_desc->bulk))
		bulk_free(conn, rx_desc_transfer(rx_desc));
	rx_desc->serial = 0;
	slab_free(&conn->engine->rx_descs, rx_desc, rx_desc->payload_bytes);
	return cost;
}

OUT_OF_LINE void rx_desc_free(struct rx_desc *rx_desc)
{
	struct conn *conn = rx_desc->notice.conn;

	rx_credit_free(conn, rx_desc_discard(rx_desc));
}

/* Free @sends of those that @rx_desc keeps. Its bytes go back only with the whole of it. */
static void rx_desc_free_sends(struct rx_desc *rx_desc, uint32_t sends)
{
	rx_desc->charged -= (uint8_t)sends;
	rx_credit_free(rx_desc->notice.conn, (struct credit){ sends, 0 });
}

void rx_desc_expire(struct rx_desc *rx_desc)
{
	const uint32_t kept = rx_desc->count - rx_desc->given + rx_desc->held_count;

	rx_desc->expired = rx_desc->given;
	rx_desc_free_sends(rx_desc, rx_desc->charged - kept);
}

OUT_OF_LINE static void rx_desc_pin(struct rx_desc *rx_desc)
{
	rx_desc->retired = true;
	conn_ref(rx_desc->notice.conn);
	rx_desc_expire(rx_desc);
}

struct event *rx_descs_retire(struct event *notice)
{
	struct conn *conn = notice->conn;
	struct credit freed = CREDIT_NONE;

	do {
		struct rx_desc *rx_desc = container_of(notice, struct rx_desc, notice);

		notice = STAILQ_NEXT(notice, link);
		if (likely(rx_desc->held_count == 0))
			freed = credit_add(freed, rx_desc_discard(rx_desc));
		else
			rx_desc_pin(rx_desc);
	} while (notice != NULL && notice->conn == conn && notice->kind == EVENT_RX_DESC);
	rx_credit_free(conn, freed);
	return notice;
}

static bool rx_desc_holds(const struct rx_desc *rx_desc, uint32_t index)
{
	return rx_desc->held_count > 0 && (rx_desc->held[index / 64] >> (index % 64) & 1);
}

int rx_desc_hold(struct rx_desc *rx_desc, uint32_t index)
{
	if (rx_desc_holds(rx_desc, index))
		return -EALREADY;
	if (index < rx_desc->expired || index >= rx_desc->given)
		return -EBADF;
	if (rx_desc->held_count++ == 0)
		memset(rx_desc->held, 0, sizeof(rx_desc->held));
	rx_desc->held[index / 64] |= UINT64_C(1) << (index % 64);
	return 0;
}

int rx_desc_release(struct rx_desc *rx_desc, uint32_t index)
{
	struct conn *conn = rx_desc->notice.conn;

	if (!rx_desc_holds(rx_desc, index))
		return -EBADF;
	rx_desc->held[index / 64] &= ~(UINT64_C(1) << (index % 64));
	rx_desc->held_count--;
	if (rx_desc->retired && rx_desc->held_count == 0) {
		rx_desc_free(rx_desc);
		conn_unref(conn);
	} else if (index < rx_desc->expired) {
		rx_desc_free_sends(rx_desc, 1);
	}
	return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives connections their turns at the link. */
#include "core/endpoint.h"
#include "proto/tx_burst.h"

/* The most rationed frames in one turn, so that connections with much to send take turns. */
#define BULK_READY_TURN_FRAMES DRIVER_BURST

/* False if there was no tx_burst to send. */
static inline bool transmit_tx_burst(struct link *link, struct peer *peer, struct tx_ctx *turn)
{
	uint8_t *data = peer->local ? NULL : link_buffer(link);
	struct conn *conn = &peer->conn;
	struct tx_burst tx_burst;

	if (data == NULL || !tx_burst_start(conn, &tx_burst, turn))
		return false;
	do {
		do {
			link_send(link, &peer->route, tx_burst_build(&tx_burst, data));
			data = link_buffer(link);
		} while (data != NULL && tx_burst_has_more(&tx_burst));
		tx_burst_book(conn, &tx_burst, turn);
	} while (data != NULL && tx_burst_advance(conn, &tx_burst, turn));
	return true;
}

/* Roughly how much data waits for the next frame of @conn. */
static inline uint64_t conn_next_bytes(const struct conn *conn)
{
	const struct sendq *sendq = &conn->sendq;
	const struct tx_desc *next =
		sendq->unsent != NULL ? sendq->unsent : STAILQ_FIRST(&sendq->streaming);

	if (next == NULL)
		return 0;
	return next->kind == DESC_RUN ? next->entry_bytes : next->total_bytes;
}

/* Each frame leaves as soon as it is built, so the receiver copies one while we copy the next. */
OUT_OF_LINE static void transmit_in_place(struct link *link, struct peer *peer, struct tx_ctx *turn)
{
	uint8_t *data;
	size_t len;

	while (link_should_claim(link, conn_next_bytes(&peer->conn)) &&
	       (data = link_claim(link, &peer->route)) != NULL &&
	       (len = conn_build(&peer->conn, data, turn)) != 0)
		link_commit(link, len);
}

/* Queue the frames of @conn for this turn. False if the link could not take them all. */
static inline bool transmit_turn(struct sluice_endpoint *ep, struct conn *conn, struct tx_ctx *turn)
{
	struct peer *peer = conn_peer(conn);
	struct link *link = &ep->link;

	ep->peer_visits++;
	conn_set_path(conn, peer->route.datagram_bytes);
	if (link_should_claim(link, conn_next_bytes(conn)) && !peer->local)
		transmit_in_place(link, peer, turn);
	if (transmit_tx_burst(link, peer, turn) && !conn_may_have_more(conn))
		return true;
	do {
		uint8_t *data = link_buffer(link);

		if (unlikely(data == NULL || (peer->local && link_loop_full(link))))
			return false;

		const size_t len = conn_build(conn, data, turn);

		if (len == 0)
			break;
		link_send(link, &peer->route, len);
		if (unlikely(peer->local))
			link_loop_back(link);
	} while (conn_may_have_more(conn));
	return true;
}

/* False if the link is full. Whoever found it so goes last, so that no one keeps it to itself. */
static bool transmit_ready(struct sluice_endpoint *ep, struct tx_ctx *turn)
{
	struct engine *engine = &ep->engine;
	struct conn *looping = NULL;

	while (!list_empty(&engine->ready)) {
		struct conn *conn = list_first(&engine->ready, struct conn, work);

		if (unlikely(conn == looping))
			break;
		if (unlikely(!transmit_turn(ep, conn, turn))) {
			list_move_last(&engine->ready, &conn->work);
			if (ep->link.stalled)
				return false;
			/* Only the loop to ourselves is full, which need not hold up the others. */
			looping = looping != NULL ? looping : conn;
			continue;
		}
		conn_end_turn(conn);
		if (unlikely(conn_has_bulk_work(conn, turn->now_ns)))
			list_join(&engine->bulk_ready, &conn->bulk_ready);
	}
	return true;
}

/* Returns the count of frames sent. */
OUT_OF_LINE static uint32_t transmit_bulk(struct sluice_endpoint *ep, struct tx_ctx *turn)
{
	struct list *bulk_ready = &ep->engine.bulk_ready;
	uint32_t count = 0;
	bool room = true;

	while (room && turn->budget > 0 && !list_empty(bulk_ready)) {
		struct conn *conn = list_first(bulk_ready, struct conn, bulk_ready);

		turn->budget = min_u32(turn->budget,
				       bulk_budget_packets(&ep->bulk_budget, conn, turn->now_ns));

		const uint32_t budget = min_u32(turn->budget, BULK_READY_TURN_FRAMES);
		struct tx_ctx own = { .now_ns = turn->now_ns, .budget = budget, .bulk = true };

		room = transmit_turn(ep, conn, &own);
		turn->budget -= budget - own.budget;
		count += budget - own.budget;
		list_leave(&conn->bulk_ready);
		if (conn_has_bulk_work(conn, turn->now_ns))
			list_join(bulk_ready, &conn->bulk_ready);
	}
	return count;
}

/* Frames are stamped as the turn starts, and a device that makes system calls sends them later. */
static void transmit_time(struct sluice_endpoint *ep, const struct tx_ctx *turn,
			  uint32_t bulk_ready_count)
{
	const uint64_t elapsed_ns = clock_now_ns(&ep->clock) - turn->now_ns;
	uint64_t *wait_ns = &ep->engine.tx_wait_ns;

	*wait_ns = max_u64(elapsed_ns, *wait_ns - *wait_ns / 16);
	if (bulk_ready_count > 0)
		bulk_budget_on_sent(&ep->bulk_budget, bulk_ready_count, elapsed_ns);
}

OUT_OF_LINE FLATTEN void endpoint_transmit(struct sluice_endpoint *ep, struct tx_ctx *turn)
{
	const bool bulk_ready = transmit_ready(ep, turn) && !list_empty(&ep->engine.bulk_ready);
	const uint32_t bulk_ready_count = bulk_ready ? transmit_bulk(ep, turn) : 0;

	link_flush(&ep->link);
	if (!ep->link.driver->memory_link)
		transmit_time(ep, turn, bulk_ready_count);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives connections their turns at the gate. */
#include "core/endpoint.h"
#include "proto/convoy.h"

/* The most rationed frames in one turn, so that connections with much to send take turns. */
#define HEAVY_TURN_FRAMES DRIVER_BURST

/* False if there was no convoy to send. */
static inline bool transmit_convoy(struct gate *gate, struct peer *peer, struct turn *turn)
{
	uint8_t *data = peer->local ? NULL : gate_buffer(gate);
	struct conn *conn = &peer->conn;
	struct convoy convoy;

	if (data == NULL || !convoy_start(conn, &convoy, turn))
		return false;
	do {
		do {
			gate_send(gate, &peer->route, convoy_build(&convoy, data));
			data = gate_buffer(gate);
		} while (data != NULL && convoy_has_more(&convoy));
		convoy_book(conn, &convoy, turn);
	} while (data != NULL && convoy_advance(conn, &convoy, turn));
	return true;
}

/* Roughly how much data waits for the next frame of @conn. */
static inline uint64_t conn_next_bytes(const struct conn *conn)
{
	const struct outbox *outbox = &conn->outbox;
	const struct parcel *next =
		outbox->unsent != NULL ? outbox->unsent : STAILQ_FIRST(&outbox->streaming);

	if (next == NULL)
		return 0;
	return next->kind == PARCEL_STRING ? next->entry_bytes : next->total_bytes;
}

/* Each frame leaves as soon as it is built, so the receiver copies one while we copy the next. */
OUT_OF_LINE static void transmit_in_place(struct gate *gate, struct peer *peer, struct turn *turn)
{
	uint8_t *data;
	size_t len;

	while (gate_should_claim(gate, conn_next_bytes(&peer->conn)) &&
	       (data = gate_claim(gate, &peer->route)) != NULL &&
	       (len = conn_build(&peer->conn, data, turn)) != 0)
		gate_commit(gate, len);
}

/* Queue the frames of @conn for this turn. False if the gate could not take them all. */
static inline bool transmit_turn(struct sluice_endpoint *ep, struct conn *conn, struct turn *turn)
{
	struct peer *peer = conn_peer(conn);
	struct gate *gate = &ep->gate;

	ep->peer_visits++;
	conn_set_path(conn, peer->route.datagram_bytes);
	if (gate_should_claim(gate, conn_next_bytes(conn)) && !peer->local)
		transmit_in_place(gate, peer, turn);
	if (transmit_convoy(gate, peer, turn) && !conn_may_have_more(conn))
		return true;
	do {
		uint8_t *data = gate_buffer(gate);

		if (unlikely(data == NULL || (peer->local && gate_loop_full(gate))))
			return false;

		const size_t len = conn_build(conn, data, turn);

		if (len == 0)
			break;
		gate_send(gate, &peer->route, len);
		if (unlikely(peer->local))
			gate_loop_back(gate);
	} while (conn_may_have_more(conn));
	return true;
}

/* False if the gate is full. Whoever found it so goes last, so that no one keeps it to itself. */
static bool transmit_ready(struct sluice_endpoint *ep, struct turn *turn)
{
	struct commons *commons = &ep->commons;
	struct conn *looping = NULL;

	while (!list_empty(&commons->ready)) {
		struct conn *conn = list_first(&commons->ready, struct conn, work);

		if (unlikely(conn == looping))
			break;
		if (unlikely(!transmit_turn(ep, conn, turn))) {
			list_move_last(&commons->ready, &conn->work);
			if (ep->gate.stalled)
				return false;
			/* Only the loop to ourselves is full, which need not hold up the others. */
			looping = looping != NULL ? looping : conn;
			continue;
		}
		conn_end_turn(conn);
		if (unlikely(conn_has_heavy_work(conn, turn->now_ns)))
			list_join(&commons->heavy, &conn->heavy);
	}
	return true;
}

/* Returns the count of frames sent. */
OUT_OF_LINE static uint32_t transmit_heavy(struct sluice_endpoint *ep, struct turn *turn)
{
	struct list *heavy = &ep->commons.heavy;
	uint32_t count = 0;
	bool room = true;

	while (room && turn->ration > 0 && !list_empty(heavy)) {
		struct conn *conn = list_first(heavy, struct conn, heavy);

		turn->ration =
			min_u32(turn->ration, slicer_ration(&ep->slicer, conn, turn->now_ns));

		const uint32_t ration = min_u32(turn->ration, HEAVY_TURN_FRAMES);
		struct turn own = { .now_ns = turn->now_ns, .ration = ration, .bulk = true };

		room = transmit_turn(ep, conn, &own);
		turn->ration -= ration - own.ration;
		count += ration - own.ration;
		list_leave(&conn->heavy);
		if (conn_has_heavy_work(conn, turn->now_ns))
			list_join(heavy, &conn->heavy);
	}
	return count;
}

/* Frames are stamped as the turn starts, and a device that makes system calls sends them later. */
static void transmit_time(struct sluice_endpoint *ep, const struct turn *turn, uint32_t heavy_count)
{
	const uint64_t elapsed_ns = clock_now_ns(&ep->clock) - turn->now_ns;
	uint64_t *wait_ns = &ep->commons.tx_wait_ns;

	*wait_ns = max_u64(elapsed_ns, *wait_ns - *wait_ns / 16);
	if (heavy_count > 0)
		slicer_on_sent(&ep->slicer, heavy_count, elapsed_ns);
}

OUT_OF_LINE FLATTEN void endpoint_transmit(struct sluice_endpoint *ep, struct turn *turn)
{
	const bool heavy = transmit_ready(ep, turn) && !list_empty(&ep->commons.heavy);
	const uint32_t heavy_count = heavy ? transmit_heavy(ep, turn) : 0;

	gate_flush(&ep->gate);
	if (!ep->gate.driver->memory_link)
		transmit_time(ep, turn, heavy_count);
}

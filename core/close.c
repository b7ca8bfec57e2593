/* SPDX-License-Identifier: BSD-3-Clause */
/* Closing an endpoint: end every peer, linger, and say whether all arrived. */
#include "core/endpoint.h"

/* Call @step on each peer whose last event the application has not had. Whether any said true. */
static bool endpoint_any_peer(struct sluice_endpoint *ep, bool (*step)(struct conn *conn))
{
	bool any = false;

	for (uint32_t i = 0; i < ep->peers.used_count; i++) {
		struct peer *peer = &ep->peers.slots[i];

		if (peer->in_use && !peer->reported)
			any |= step(&peer->conn);
	}
	return any;
}

/* Start to close @conn. True if it had already ended short. */
static bool close_begin(struct conn *conn)
{
	if (conn->state != CONN_ENDED) {
		conn->ending.hasty = true;
		conn_drain(conn, 0);
	}
	return conn->ending.cut_short;
}

/* Give up on @conn. True if that cuts something short. */
static bool close_force(struct conn *conn)
{
	if (conn->state == CONN_ENDED)
		return false;
	conn_abort(conn, conn->ending.reason);
	return conn->ending.cut_short;
}

/* Poll until every peer has ended and been told, or @linger_ns has passed. */
static void endpoint_linger(struct sluice_endpoint *ep, uint64_t linger_ns)
{
	const uint64_t deadline_ns = time_after(endpoint_tick(ep), linger_ns);
	struct sluice_event events[DRIVER_BURST];

	for (;;) {
		endpoint_poll(ep, events, DRIVER_BURST);
		if (ep->engine.now_ns >= deadline_ns ||
		    (ep->engine.live_count == 0 && ep->engine.lingering_count == 0))
			return;
		if (ep->world.idle != NULL)
			ep->world.idle(ep->world.idle_arg);
		else
			endpoint_sleep(ep, deadline_ns);
	}
}

int sluice_close(struct sluice_endpoint *ep, uint64_t linger_ns)
{
	if (ep == NULL)
		return -EINVAL;
	if (lcore_is_current(ep))
		return -EDEADLK;
	sluice_stop(ep);
	progress_stop(ep);
	ep->closing = true;

	const uint64_t cut_before = ep->engine.cut_count;
	int err = endpoint_any_peer(ep, close_begin) ? -EPIPE : 0;

	endpoint_linger(ep, linger_ns);
	if (ep->engine.cut_count != cut_before)
		err = -EPIPE;
	if (endpoint_any_peer(ep, close_force))
		err = -ETIMEDOUT;
	endpoint_flush(ep);
	endpoint_destroy(ep);
	return err;
}

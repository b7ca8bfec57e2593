/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>

#include "proto/conn.h"

static struct pull_lane *pull_lane(struct conn *conn, const struct pull *pull)
{
	return &conn_ext_of(conn)->lanes[pull->len_bytes <= WIRE_EAGER_BYTES];
}

static void lane_serve(struct conn *conn, struct pull_lane *lane)
{
	while (!list_empty(&lane->waiting) && lane->granted_count < LANE_PULLS) {
		struct pull *pull = list_first(&lane->waiting, struct pull, link);

		pull->reasm = slab_alloc(&conn->engine->reasms, sizeof(*pull->reasm));
		reasm_init(pull->reasm);
		list_move_last(&conn->conn_ext->pulling, &pull->link);
		lane->granted_count++;
		conn_send_control(conn, RECORD_GRANT);
	}
}

void pull_request(struct conn *conn, struct pull *pull)
{
	struct pull_lane *lane = pull_lane(conn, pull);

	pull->reasm = NULL;
	list_insert_before(&lane->waiting, &pull->link);
	lane_serve(conn, lane);
}

static void pull_complete(struct conn *conn, struct pull *pull, int status)
{
	if (pull->reasm != NULL) {
		slab_free(&conn->engine->reasms, pull->reasm, sizeof(*pull->reasm));
		pull_lane(conn, pull)->granted_count--;
	}
	list_leave(&pull->link);
	pull->status = status;
	conn_notify(conn, &pull->notice);
}

enum verdict pulls_on_data(struct conn *conn, const struct chunk *chunk)
{
	LIST_EACH(pull, &conn->conn_ext->pulling, struct pull, link) {
		if (pull->seq != chunk->seq)
			continue;

		struct ranges *received = &pull->reasm->received;
		const enum verdict verdict =
			reasm_take(received, pull->len_bytes, pull->sink, chunk);

		if (ranges_contain(received, 0, pull->len_bytes)) {
			pull_complete(conn, pull, 0);
			lane_serve(conn, pull_lane(conn, pull));
		}
		return verdict;
	}
	return VERDICT_DUPLICATE;
}

uint8_t *pulls_put_grants(struct conn *conn, uint8_t *at)
{
	LIST_EACH(pull, &conn->conn_ext->pulling, struct pull, link) {
		if (pull->reasm->received.count == 0)
			at = store32(at, pull->seq);
	}
	return at;
}

static void pulls_fail(struct conn *conn, struct list *pulls)
{
	while (!list_empty(pulls))
		pull_complete(conn, list_first(pulls, struct pull, link), -ECONNABORTED);
}

void pulls_end(struct conn *conn)
{
	pulls_fail(conn, &conn->conn_ext->pulling);
	pulls_fail(conn, &conn->conn_ext->lanes[0].waiting);
	pulls_fail(conn, &conn->conn_ext->lanes[1].waiting);
}

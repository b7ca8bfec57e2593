/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

OUT_OF_LINE void conn_ext_open(struct conn *conn)
{
	struct conn_ext *conn_ext = slab_alloc(&conn->engine->conn_ext, sizeof(*conn_ext));

	*conn_ext = (struct conn_ext){ 0 };
	list_init(&conn_ext->offers);
	STAILQ_INIT(&conn_ext->settling);
	list_init(&conn_ext->pulling);
	list_init(&conn_ext->lanes[0].waiting);
	list_init(&conn_ext->lanes[1].waiting);
	list_init(&conn_ext->posted_queue);
	list_init(&conn_ext->unexp_rts);
	conn->conn_ext = conn_ext;
}

OUT_OF_LINE void conn_ext_settle(struct conn *conn)
{
	struct tx_desc_queue *settling = &conn->conn_ext->settling;
	struct tx_desc *parcel;

	while ((parcel = STAILQ_FIRST(settling)) != NULL && tx_desc_acked(parcel)) {
		STAILQ_REMOVE_HEAD(settling, stream_link);
		if (parcel->kind == DESC_RNDV_TAGGED)
			offer_complete(parcel);
		else
			reply_complete(parcel, true);
		conn_credit_changed(conn);
	}
}

void conn_ext_end(struct conn *conn, bool in_good_order)
{
	struct tx_desc_queue *streams = &conn->conn_ext->settling;

	STAILQ_CONCAT(streams, &conn->sendq.streaming);
	while (!STAILQ_EMPTY(streams)) {
		struct tx_desc *parcel = STAILQ_FIRST(streams);

		STAILQ_REMOVE_HEAD(streams, stream_link);
		if (parcel->kind == DESC_REPLY)
			reply_complete(parcel, in_good_order);
	}
	pulls_end(conn);
	conn->engine->matcher->on_end(conn);
}

void conn_ext_destroy(struct conn *conn)
{
	slab_free(&conn->engine->conn_ext, conn->conn_ext, sizeof(*conn->conn_ext));
}

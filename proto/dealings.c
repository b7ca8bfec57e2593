/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

OUT_OF_LINE void dealings_open(struct conn *conn)
{
	struct dealings *dealings = slab_alloc(&conn->commons->dealings, sizeof(*dealings));

	*dealings = (struct dealings){ 0 };
	list_init(&dealings->offers);
	STAILQ_INIT(&dealings->settling);
	list_init(&dealings->pulling);
	list_init(&dealings->lanes[0].waiting);
	list_init(&dealings->lanes[1].waiting);
	list_init(&dealings->postings);
	list_init(&dealings->unmatched_offers);
	conn->dealings = dealings;
}

OUT_OF_LINE void dealings_settle(struct conn *conn)
{
	struct parcel_queue *settling = &conn->dealings->settling;
	struct parcel *parcel;

	while ((parcel = STAILQ_FIRST(settling)) != NULL && parcel_acked(parcel)) {
		STAILQ_REMOVE_HEAD(settling, stream_link);
		if (parcel->kind == PARCEL_OFFER)
			offer_complete(parcel);
		else
			reply_complete(parcel, true);
		conn_credit_changed(conn);
	}
}

void dealings_end(struct conn *conn, bool in_good_order)
{
	struct parcel_queue *streams = &conn->dealings->settling;

	STAILQ_CONCAT(streams, &conn->outbox.streaming);
	while (!STAILQ_EMPTY(streams)) {
		struct parcel *parcel = STAILQ_FIRST(streams);

		STAILQ_REMOVE_HEAD(streams, stream_link);
		if (parcel->kind == PARCEL_REPLY)
			reply_complete(parcel, in_good_order);
	}
	pulls_end(conn);
	conn->commons->matcher->on_end(conn);
}

void dealings_destroy(struct conn *conn)
{
	slab_free(&conn->commons->dealings, conn->dealings, sizeof(*conn->dealings));
}

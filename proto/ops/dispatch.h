/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tagged messages, puts and gets take effect as soon as they are in order, with no word from the
 * application. Their credit then goes back, but for what the effect keeps.
 */
#ifndef SLUICE_PROTO_OPS_DISPATCH_H
#define SLUICE_PROTO_OPS_DISPATCH_H

#include "proto/stream/tx_desc.h"

/* Whoever holds the receives. It is core/, which proto/ does not include. */
struct matcher_ops {
	/* Take a tagged message. True if it keeps @price, which it then frees itself. */
	bool (*on_message)(struct conn *conn, const struct msg_hdr *message, struct credit price);
	void (*on_end)(struct conn *conn);
};

/* Returns the credit that @msg_hdr keeps, of its @price. */
struct credit labelled_take(struct conn *conn, const struct msg_hdr *msg_hdr, struct credit price);

/*
 * The same for each entry of @parcel, adding to *@kept. False at one that is malformed. The body
 * may be memory that the sender can still write.
 */
bool labelled_take_parcel(struct conn *conn, const struct chunk *parcel, struct credit *kept);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Our puts and gets. Each keeps its place in the sendq until the target has answered. */
#ifndef SLUICE_PROTO_OPS_RMA_INITIATOR_H
#define SLUICE_PROTO_OPS_RMA_INITIATOR_H

#include "proto/stream/tx_desc.h"

/* The parcel of a get, for the sendq to append. */
struct tx_desc *access_make_get(struct conn *conn, const struct message *message);

/* Take in a RESULT, or a piece of what a get asked for. */
enum verdict access_on_answer(struct conn *conn, const struct chunk *chunk);

#endif

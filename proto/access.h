/* SPDX-License-Identifier: BSD-3-Clause */
/* Our puts and gets. Each keeps its place in the outbox until the target has answered. */
#ifndef SLUICE_PROTO_ACCESS_H
#define SLUICE_PROTO_ACCESS_H

#include "proto/parcel.h"

/* The parcel of a get, for the outbox to append. */
struct parcel *access_make_get(struct conn *conn, const struct message *message);

/* Take in a RESULT, or a piece of what a get asked for. */
enum verdict access_on_answer(struct conn *conn, const struct load *load);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* What each cause of a connection's end means to the application: a status, and a sentence. */
#ifndef SLUICE_PROTO_CAUSE_H
#define SLUICE_PROTO_CAUSE_H

#include "proto/wire.h"

/* The status for a peer's @cause, which may be any byte. */
int cause_status(enum close_cause cause, bool established);

/* Whether a peer that cannot prove a key may still be right to say it. */
bool cause_is_hearsay(enum close_cause cause);

/*
 * Why a connection ended with @status, if the peer said @cause; or if we did. Null if the status
 * says all that is known, or does not come from that cause.
 */
const char *cause_heard(enum close_cause cause, int status);
const char *cause_said(enum close_cause cause, int status);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How far the path reorders packets. Some of those that were taken for lost are watched. If one
 * arrives after all, the wait before the next loss doubles, much as in RACK (RFC 8985).
 */
#ifndef SLUICE_PROTO_PATH_REORDERING_H
#define SLUICE_PROTO_PATH_REORDERING_H

#include "proto/base/base.h"

struct reordering {
	uint64_t watched;   /* a bit for each number from `first` */
	uint64_t until_ns;  /* when those are lost for good */
	uint32_t first;	    /* the low half of its number, as for all here */
	uint8_t doublings;  /* of the wait */
	uint8_t true_count; /* watches in a row that saw nothing arrive */
	bool saw_arrival;   /* in this watch */
};

/* Packet @number is taken for lost. If it starts a watch, that lasts until @until_ns. */
void reordering_on_loss(struct reordering *reordering, uint32_t number, uint64_t until_ns);

/* The watched packet @number has arrived. */
void reordering_on_arrival(struct reordering *reordering, uint32_t number);

/* End the watch, if its time is up. */
void reordering_expire(struct reordering *reordering, uint64_t now_ns);

#endif

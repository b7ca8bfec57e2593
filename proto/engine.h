/* SPDX-License-Identifier: BSD-3-Clause */
/* What the connections of one endpoint share. */
#ifndef SLUICE_PROTO_ENGINE_H
#define SLUICE_PROTO_ENGINE_H

#include "proto/ops/match.h"
#include "proto/ops/rma.h"
#include "proto/path/path.h"

struct conn;

struct engine_config {
	struct stream_config streams;
	uint64_t peer_timeout_ns;
	uint64_t features; /* that we offer */
	uint64_t hash_seed;
	uint32_t max_receives;
	uint32_t max_regions;
};

struct engine {
	struct scheduler scheduler;

	/* An ack that is put off until the application has had its chance to reply. */
	struct unread_ack {
		struct conn *conn; /* null if there is none */
		uint64_t at_ns;
		uint32_t waited_ns;
		struct header_ack {
			uint32_t number;
			uint16_t run;
			uint16_t delay;
		} ack;
	} unread_ack;

	/*
	 * Incast shows as two senders that both say, close together, that their windows are low. If
	 * they have one account, only that account is told.
	 */
	struct incast {
		const struct conn *sender; /* the latest; only ever compared */
		uint64_t heard_ns;
		uint64_t until_ns;
		uint64_t for_all_until_ns;
		uint32_t account; /* the sender's */
	} incast;

	struct route_probe probe; /* of the latest packet that had VERDICT_PROBE */

	struct sent_pool sent;
	struct streams streams;
	struct matcher matcher;
	struct rma rma;

	uint64_t peer_timeout_ns;
	uint64_t features;
	uint32_t live_count;	  /* connections that have not ended, or keep their places */
	uint32_t lingering_count; /* ended ones that are still telling their peers */
	uint64_t failed_count;
	uint64_t cut_count; /* connections that ended with something unacknowledged */
};

void engine_init(struct engine *engine, const struct engine_config *config, struct arena *arena);

#endif

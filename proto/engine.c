/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/engine.h"

/* The shortest piece that a resend on the narrowest path is cut into. */
#define MIN_PIECE_BYTES 256

/* The size classes of all slabs but the one for large messages, and an overdraft for some. */
#define BEGUN_EXTENTS 48

/* Credit bounds what is in flight of all but bulk data, and SHARED_SENT_PACKETS bounds that. */
static size_t most_sent_packets(const struct stream_config *config)
{
	const struct stream_bounds most = stream_bounds(config);
	const size_t bulk_packets =
		shares_most(SHARED_SENT_PACKETS) + 2 * (size_t)config->stream_count;

	return 2 * most.out_sends + most.out_bytes / MIN_PIECE_BYTES +
	       bulk_packets * (config->datagram_bytes / MIN_PIECE_BYTES + 1);
}

/* What no credit pays for: the notes on bulk packets, and the completions of a failed backlog. */
static size_t engine_pledge_bytes(const struct stream_config *config)
{
	return BEGUN_EXTENTS * EXTENT_BYTES +
	       shares_most(SHARED_SENT_PACKETS) *
		       slab_class_bytes(slab_class(sizeof(struct sent_packet))) +
	       (size_t)config->backlog.sends * (PEER_SHARES + 1) *
		       slab_class_bytes(slab_class(sizeof(struct completion)));
}

void engine_init(struct engine *engine, const struct engine_config *config, struct arena *arena)
{
	*engine = (struct engine){ .peer_timeout_ns = config->peer_timeout_ns,
				   .features = config->features };
	scheduler_init(&engine->scheduler, arena, config->streams.stream_count);
	slab_init_fixed(&engine->sent.slab, arena, most_sent_packets(&config->streams),
			sizeof(struct sent_packet));
	endpoint_window_init(&engine->sent.window);
	streams_init(&engine->streams, &config->streams, &engine->scheduler, arena);
	shares_set_size(&engine->streams.shares, SHARED_PACKETS, SHARED_SENT_PACKETS, 0);
	matcher_init(&engine->matcher, &engine->streams, arena, config->max_receives,
		     config->hash_seed);
	rma_init(&engine->rma, &engine->streams, arena, config->max_regions, config->hash_seed);
	arena->extents.pledged_bytes = engine_pledge_bytes(&config->streams);
	arena->span_bytes += arena->extents.pledged_bytes;
}

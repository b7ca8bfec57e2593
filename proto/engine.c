/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/engine.h"

/* The shortest piece that a resend on the narrowest path is cut into. */
#define MIN_PIECE_BYTES 256

/* Credit bounds what is in flight of all but bulk data, and SHARED_SENT_PACKETS bounds that. */
static size_t most_sent_packets(const struct stream_config *config)
{
	const struct stream_bounds most = stream_bounds(config);
	const size_t bulk_packets = SHARED_SENT_PACKETS + 2 * (size_t)config->stream_count;

	return 2 * most.out_sends + most.out_bytes / MIN_PIECE_BYTES +
	       bulk_packets * (config->datagram_bytes / MIN_PIECE_BYTES + 1);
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
	matcher_init(&engine->matcher, &engine->streams, arena, config->max_receives,
		     config->hash_seed);
	rma_init(&engine->rma, &engine->streams, arena, config->max_regions);
}

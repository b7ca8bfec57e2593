/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes every slab for the worst that credit allows, which is why no allocation can fail. */
#include "proto/engine.h"

#include "proto/conn.h"

/* The shortest piece that a resend on the narrowest path is cut into. */
#define MIN_PIECE_BYTES 256

struct spans {
	size_t timers;
	size_t parcels;
	size_t flights;
	size_t rx_descs;
	size_t completions;
	size_t bulk;
	size_t conn_ext;
	size_t offers;
	size_t reasms;
	size_t replies;
	size_t ungranted;
	size_t regions;
};

static struct spans spans_of(const struct engine_config *config)
{
	const size_t conns = config->conn_count;
	const size_t sends = engine_most_sends(config);
	const size_t bytes = engine_most_bytes(config);
	/* A backlog's head may overdraw its connection by one message, and is copied as it goes. */
	const size_t out_sends = sends + conns + (size_t)config->backlog.sends * PEER_SHARES + 1;
	const size_t out_bytes =
		bytes + (conns + 1) * FLOOR_BYTES + (size_t)config->backlog.bytes * PEER_SHARES;
	const size_t pack_bytes = slab_class_bytes(slab_class(config->datagram_bytes));
	const size_t bulk_pieces =
		(SHARED_SENT_PACKETS + 2 * conns) * (config->datagram_bytes / MIN_PIECE_BYTES + 1);

	const size_t offers = config->max_unmatched + out_sends;

	return (struct spans){
		.timers = align_up(conns * sizeof(struct timer *), CACHE_LINE_BYTES),
		.parcels = slab_span(TX_DESC_HEADER_BYTES, out_sends,
				     out_bytes + out_sends * TX_DESC_DATA_OFFSET, FLOOR_BYTES) +
			   out_sends * (TX_DESC_HEADER_BYTES + pack_bytes) +
			   slab_span(TX_DESC_HEADER_BYTES, out_sends, out_sends * STRING_MAX_BYTES,
				     STRING_MAX_BYTES),
		.flights = slab_span(0, 2 * out_sends + out_bytes / MIN_PIECE_BYTES + bulk_pieces,
				     0, 0),
		.rx_descs = slab_span(RX_DESC_HEADER_BYTES, sends,
				      bytes + sends * RX_DESC_SLACK_BYTES, FLOOR_BYTES),
		.completions = slab_span(0, out_sends, 0, 0),
		.bulk = slab_span(0, config->bulk_bytes / WIRE_EAGER_BYTES, config->bulk_bytes,
				  config->max_message_bytes),
		.conn_ext = slab_span_of_one_size(0, conns, sizeof(struct conn_ext)),
		/* Those that take about a gather list's room, and those with longer copies. */
		.offers = slab_span(OFFER_HEADER_BYTES, offers, offers * MESSAGE_MAX_IOV_BYTES,
				    MESSAGE_MAX_IOV_BYTES + sizeof(struct iovec)) +
			  slab_span(OFFER_HEADER_BYTES, offers,
				    config->unmatched_bytes + out_bytes +
					    offers * sizeof(struct iovec),
				    FLOOR_BYTES),
		.reasms = slab_span_of_one_size(0, conns * PULL_LANES * LANE_PULLS,
						sizeof(struct reasm)),
		.replies = slab_span(REPLY_HEADER_BYTES, sends, 0, 0),
		.ungranted = table_span(offers),
		.regions = regions_span(config->max_regions),
	};
}

size_t engine_span(const struct engine_config *config)
{
	const struct spans spans = spans_of(config);

	return spans.timers + spans.parcels + spans.flights + spans.rx_descs + spans.completions +
	       spans.bulk + spans.conn_ext + spans.offers + spans.reasms + spans.replies +
	       spans.ungranted + spans.regions;
}

void engine_init(struct engine *engine, const struct engine_config *config,
		 const struct matcher_ops *matcher, void *memory)
{
	const struct spans spans = spans_of(config);
	uint8_t *at = (uint8_t *)memory + spans.timers;

	*engine = (struct engine){
		.timers = { .next_ns = NEVER, .heap = memory },
		.config = *config,
		.matcher = matcher,
	};
	STAILQ_INIT(&engine->events);
	list_init(&engine->ready);
	list_init(&engine->ack_pending);
	list_init(&engine->review);
	list_init(&engine->deferred);
	list_init(&engine->bulk_ready);
	list_init(&engine->unused);
	list_init(&engine->granting);
	credit_pool_init(&engine->tx_pool, config->pool);
	credit_pool_init(&engine->rx_pool, config->pool);

	at = slab_init(&engine->parcels, at, spans.parcels, TX_DESC_HEADER_BYTES);
	at = slab_init(&engine->flights, at, spans.flights, 0);
	at = slab_init(&engine->rx_descs, at, spans.rx_descs, RX_DESC_HEADER_BYTES);
	at = slab_init(&engine->completions, at, spans.completions, 0);
	at = slab_init(&engine->bulk, at, spans.bulk, 0);
	at = slab_init(&engine->conn_ext, at, spans.conn_ext, 0);
	at = slab_init(&engine->offers, at, spans.offers, OFFER_HEADER_BYTES);
	at = slab_init(&engine->reasms, at, spans.reasms, 0);
	at = slab_init(&engine->replies, at, spans.replies, REPLY_HEADER_BYTES);
	table_init(&engine->ungranted, at, 0);
	regions_init(&engine->regions, config->max_regions, at + spans.ungranted);
	unexp_budget_init(&engine->offered, config->max_unmatched, config->unmatched_bytes,
			  tx_credit_release);
}

void engine_destroy(struct engine *engine)
{
	slab_destroy(&engine->parcels);
	slab_destroy(&engine->flights);
	slab_destroy(&engine->rx_descs);
	slab_destroy(&engine->completions);
	slab_destroy(&engine->bulk);
	slab_destroy(&engine->conn_ext);
	slab_destroy(&engine->offers);
	slab_destroy(&engine->reasms);
	slab_destroy(&engine->replies);
}

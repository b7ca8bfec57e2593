/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes every slab for the worst that credit allows, which is why no allocation can fail. */
#include "proto/commons.h"

#include "proto/conn.h"

/* The shortest piece that a resend on the narrowest path is cut into. */
#define MIN_PIECE_BYTES 256

struct spans {
	size_t timers;
	size_t parcels;
	size_t flights;
	size_t arrivals;
	size_t receipts;
	size_t bulk;
	size_t dealings;
	size_t offers;
	size_t landings;
	size_t replies;
	size_t ungranted;
	size_t regions;
};

static struct spans spans_of(const struct commons_config *config)
{
	const size_t conns = config->conn_count;
	const size_t sends = commons_most_sends(config);
	const size_t bytes = commons_most_bytes(config);
	/* A backlog's head may overdraw its connection by one message, and is copied as it goes. */
	const size_t out_sends = sends + conns + (size_t)config->backlog.sends * PEER_SHARES + 1;
	const size_t out_bytes =
		bytes + (conns + 1) * FLOOR_BYTES + (size_t)config->backlog.bytes * PEER_SHARES;
	const size_t pack_bytes = slab_class_bytes(slab_class(config->datagram_bytes));
	const size_t bulk_pieces =
		(SHARED_FLIGHTS + 2 * conns) * (config->datagram_bytes / MIN_PIECE_BYTES + 1);

	const size_t offers = config->max_unmatched + out_sends;

	return (struct spans){
		.timers = align_up(conns * sizeof(struct timer *), CACHE_LINE_BYTES),
		.parcels = slab_span(PARCEL_HEADER_BYTES, out_sends,
				     out_bytes + out_sends * PARCEL_DATA_OFFSET, FLOOR_BYTES) +
			   out_sends * (PARCEL_HEADER_BYTES + pack_bytes) +
			   slab_span(PARCEL_HEADER_BYTES, out_sends, out_sends * STRING_MAX_BYTES,
				     STRING_MAX_BYTES),
		.flights = slab_span(0, 2 * out_sends + out_bytes / MIN_PIECE_BYTES + bulk_pieces,
				     0, 0),
		.arrivals = slab_span(ARRIVAL_HEADER_BYTES, sends,
				      bytes + sends * ARRIVAL_SLACK_BYTES, FLOOR_BYTES),
		.receipts = slab_span(0, out_sends, 0, 0),
		.bulk = slab_span(0, config->bulk_bytes / WIRE_EAGER_BYTES, config->bulk_bytes,
				  config->max_message_bytes),
		.dealings = slab_span_of_one_size(0, conns, sizeof(struct dealings)),
		/* Those that take about a gather list's room, and those with longer copies. */
		.offers = slab_span(OFFER_HEADER_BYTES, offers, offers * MESSAGE_MAX_IOV_BYTES,
				    MESSAGE_MAX_IOV_BYTES + sizeof(struct iovec)) +
			  slab_span(OFFER_HEADER_BYTES, offers,
				    config->unmatched_bytes + out_bytes +
					    offers * sizeof(struct iovec),
				    FLOOR_BYTES),
		.landings = slab_span_of_one_size(0, conns * PULL_LANES * LANE_PULLS,
						  sizeof(struct landing)),
		.replies = slab_span(REPLY_HEADER_BYTES, sends, 0, 0),
		.ungranted = table_span(offers),
		.regions = regions_span(config->max_regions),
	};
}

size_t commons_span(const struct commons_config *config)
{
	const struct spans spans = spans_of(config);

	return spans.timers + spans.parcels + spans.flights + spans.arrivals + spans.receipts +
	       spans.bulk + spans.dealings + spans.offers + spans.landings + spans.replies +
	       spans.ungranted + spans.regions;
}

void commons_init(struct commons *commons, const struct commons_config *config,
		  const struct matcher_ops *matcher, void *memory)
{
	const struct spans spans = spans_of(config);
	uint8_t *at = (uint8_t *)memory + spans.timers;

	*commons = (struct commons){
		.timers = { .next_ns = NEVER, .heap = memory },
		.config = *config,
		.matcher = matcher,
	};
	STAILQ_INIT(&commons->notices);
	list_init(&commons->ready);
	list_init(&commons->later);
	list_init(&commons->review);
	list_init(&commons->deferred);
	list_init(&commons->heavy);
	list_init(&commons->unused);
	list_init(&commons->granting);
	pool_init(&commons->send_pool, config->pool);
	pool_init(&commons->receive_pool, config->pool);

	at = slab_init(&commons->parcels, at, spans.parcels, PARCEL_HEADER_BYTES);
	at = slab_init(&commons->flights, at, spans.flights, 0);
	at = slab_init(&commons->arrivals, at, spans.arrivals, ARRIVAL_HEADER_BYTES);
	at = slab_init(&commons->receipts, at, spans.receipts, 0);
	at = slab_init(&commons->bulk, at, spans.bulk, 0);
	at = slab_init(&commons->dealings, at, spans.dealings, 0);
	at = slab_init(&commons->offers, at, spans.offers, OFFER_HEADER_BYTES);
	at = slab_init(&commons->landings, at, spans.landings, 0);
	at = slab_init(&commons->replies, at, spans.replies, REPLY_HEADER_BYTES);
	table_init(&commons->ungranted, at, 0);
	regions_init(&commons->regions, config->max_regions, at + spans.ungranted);
	lodge_init(&commons->offered, config->max_unmatched, config->unmatched_bytes,
		   allowance_release);
}

void commons_destroy(struct commons *commons)
{
	slab_destroy(&commons->parcels);
	slab_destroy(&commons->flights);
	slab_destroy(&commons->arrivals);
	slab_destroy(&commons->receipts);
	slab_destroy(&commons->bulk);
	slab_destroy(&commons->dealings);
	slab_destroy(&commons->offers);
	slab_destroy(&commons->landings);
	slab_destroy(&commons->replies);
}

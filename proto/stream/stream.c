/* SPDX-License-Identifier: BSD-3-Clause */
/* A stream's life, and the memory that streams share. */
#include "proto/stream/internal.h"

struct stream_bounds stream_bounds(const struct stream_config *config)
{
	const size_t count = config->stream_count;
	const size_t sends = shares_most(config->pool.sends) + count * FLOOR_SENDS;
	const size_t bytes = shares_most(config->pool.bytes) + count * FLOOR_BYTES;

	/* A backlog's head may overdraw its stream by one message, and is copied as it goes. */
	return (struct stream_bounds){
		.in_sends = sends,
		.in_bytes = bytes,
		.out_sends =
			sends + (count + 1) + (size_t)config->backlog.sends * (PEER_SHARES + 1),
		.out_bytes = bytes + (count + 1) * FLOOR_BYTES +
			     (size_t)config->backlog.bytes * (PEER_SHARES + 1),
	};
}

size_t stream_pledge_bytes(void)
{
	return 2 * credit_pledge_bytes(CREDIT_FLOOR) +
	       slab_class_bytes(slab_class(sizeof(struct stream_ext))) +
	       WIRE_MAX_GRANTS * slab_class_bytes(slab_class(REASM_BYTES));
}

void streams_init(struct streams *shared, const struct stream_config *config,
		  struct scheduler *scheduler, struct arena *arena)
{
	const struct stream_bounds most = stream_bounds(config);
	const size_t pack_bytes = slab_class_bytes(slab_class(config->datagram_bytes));
	const size_t rndv_count = shares_most(config->max_unmatched) + most.out_sends;
	struct shares *shares = &shared->shares;

	*shared = (struct streams){ .scheduler = scheduler, .config = *config };
	shares_init(shares, arena, config->stream_count);
	shares_set_size(shares, SHARED_BACKLOG, (size_t)config->backlog.sends * PEER_SHARES, 0);
	shares_set_size(shares, SHARED_BACKLOG + 1, (size_t)config->backlog.bytes * PEER_SHARES, 0);
	shares_set_size(shares, SHARED_BULK, config->bulk_bytes, config->max_message_bytes);
	credit_pool_init(&shared->tx_pool, config->pool, shares, SHARED_TX_POOL, &arena->extents);
	credit_pool_init(&shared->rx_pool, config->pool, shares, SHARED_RX_POOL, &arena->extents);
	share_line_init(&shared->bulk_waiters);
	unexp_budget_init(&shared->rndv_budget, shares, SHARED_OFFERS, config->max_unmatched,
			  config->unmatched_bytes, rndv_send_repay);

	/* Each send may have a block of its own size, or open one for others to join. */
	slab_init(&shared->tx_descs, arena, sizeof(struct tx_desc),
		  slab_span(sizeof(struct tx_desc), most.out_sends,
			    most.out_bytes + most.out_sends * TX_DESC_DATA_OFFSET, FLOOR_BYTES) +
			  most.out_sends * (sizeof(struct tx_desc) + pack_bytes));
	slab_init(&shared->rx_descs, arena, sizeof(struct rx_desc),
		  slab_span(sizeof(struct rx_desc), most.in_sends,
			    most.in_bytes + most.in_sends * RX_DESC_SLACK_BYTES, FLOOR_BYTES));
	slab_init_fixed(&shared->completions, arena, most.out_sends, sizeof(struct completion));
	slab_init_fixed(&shared->exts, arena, config->stream_count, sizeof(struct stream_ext));
	/* Those that take about a gather list's room, and those with longer copies. */
	slab_init(&shared->rndv_sends, arena, sizeof(struct rndv_send),
		  slab_span(sizeof(struct rndv_send), rndv_count,
			    rndv_count * MESSAGE_MAX_IOV_BYTES,
			    MESSAGE_MAX_IOV_BYTES + sizeof(struct iovec)) +
			  slab_span(sizeof(struct rndv_send), rndv_count,
				    shares_most(config->unmatched_bytes) + most.out_bytes +
					    rndv_count * sizeof(struct iovec),
				    FLOOR_BYTES));
	table_init(&shared->ungranted, arena, rndv_count, 0);
	slab_init_fixed(&shared->reasms, arena, (size_t)config->stream_count * WIRE_MAX_GRANTS,
			REASM_BYTES);

	const size_t bulk_bytes = config->bulk_bytes + shares->of[SHARED_BULK].spare;

	slab_init(
		&shared->bulk, arena, 0,
		slab_span(0, bulk_bytes / WIRE_EAGER_BYTES, bulk_bytes, config->max_message_bytes));
	arena->span_bytes += 2 * shares_most(credit_pledge_bytes(config->pool)) +
			     config->stream_count * stream_pledge_bytes();
}

void stream_init(struct stream *stream, struct streams *shared, struct task *task,
		 const struct capacity *network, struct traffic *traffic, uint32_t first_number)
{
	*stream = (struct stream){
		.shared = shared,
		.task = task,
		.traffic = traffic,
		.sendq = { .tail_key = TAIL_CLOSED, .next_seq = first_number },
		.tx = { .task = task,
			.pool = &shared->tx_pool,
			.network = network,
			.blocked_totals_ns = traffic->blocked_ns,
			.event.stream = stream },
		.rx = { .task = task, .pool = &shared->rx_pool, .network = network },
		.max_message_bytes = UINT64_MAX,
	};
	STAILQ_INIT(&stream->sendq.descs);
	STAILQ_INIT(&stream->sendq.granted);
	STAILQ_INIT(&stream->backlog.waiting);
	list_init(&stream->recvq.early);
	list_init(&stream->recvq.blocked);
	tx_credit_init(&stream->tx, first_number);
	rx_credit_init(&stream->rx, shared->config.receive_cap);
	stream_account(stream)->stream_count++;
	stream_account(stream)->live_count++;
}

void stream_set_identity(struct stream *stream, uint64_t identity)
{
	struct shares *shares = &stream->shared->shares;

	/* Until it opens, it can hold nothing but a backlog. */
	shares_give_both(shares, SHARED_BACKLOG, ACCOUNT_COMMON, stream->backlog.used);
	stream_account(stream)->stream_count--;
	stream_account(stream)->live_count--;
	stream->tx.loan.account = stream->rx.loan.account = shares_open_account(shares, identity);
	stream_account(stream)->stream_count++;
	stream_account(stream)->live_count++;
	shares_take_both(shares, SHARED_BACKLOG, stream_account_index(stream),
			 stream->backlog.used);
}

void stream_open(struct stream *stream, uint32_t first_number, struct credit granted,
		 uint64_t max_message_bytes)
{
	stream->max_message_bytes = max_message_bytes;
	stream->recvq.next_seq = first_number;
	tx_credit_open(&stream->tx, granted);
	rx_credit_open(&stream->rx, first_number);
}

struct stream_ext *stream_ext(struct stream *stream)
{
	if (likely(stream->ext != NULL))
		return stream->ext;

	struct stream_ext *ext = slab_alloc(&stream->shared->exts, sizeof(*ext));

	*ext = (struct stream_ext){ .stream = stream };
	STAILQ_INIT(&ext->announced);
	STAILQ_INIT(&ext->settling);
	list_init(&ext->rndv_sends);
	list_init(&ext->waiting);
	list_init(&ext->granted);
	for (size_t i = 0; i < RNDV_CLASSES; i++)
		list_init(&ext->classes[i].waiting);
	list_init(&ext->posted);
	list_init(&ext->unexp_rts);
	stream->ext = ext;
	return ext;
}

OUT_OF_LINE uint16_t stream_signals(const struct stream *stream)
{
	const uint64_t eager_room =
		shares_room(&stream->shared->shares, SHARED_EAGER, stream_account_index(stream));

	return (eager_room == 0 ? SIGNAL_NO_EAGER : 0) |
	       (stream_account(stream)->overdrawn_count > 0 ? SIGNAL_UNMATCHED_FULL : 0);
}

OUT_OF_LINE void stream_count_packets(struct stream *stream, uint32_t count)
{
	struct shares *shares = &stream->shared->shares;

	shares_give(shares, SHARED_PACKETS, stream_account_index(stream),
		    stream->ext->shared_packets);
	shares_take(shares, SHARED_PACKETS, stream_account_index(stream), count);
	stream->ext->shared_packets = count;
}

bool stream_has_sends(const struct stream *stream)
{
	return !STAILQ_EMPTY(&stream->sendq.descs) || stream->backlog.count > 0;
}

bool stream_is_drained(const struct stream *stream)
{
	const struct stream_ext *ext = stream->ext;

	return !stream_has_sends(stream) &&
	       (ext == NULL || (list_empty(&ext->rndv_sends) && ext->reply_count == 0));
}

void stream_end(struct stream *stream, bool in_good_order)
{
	stream_account(stream)->live_count--;
	rx_credit_end(&stream->rx);
	recvq_end(stream);
	if (stream->ext != NULL) {
		reference_revoke(stream);
		stream_count_packets(stream, 0);
		rx_credit_free(&stream->rx, (struct credit){ stream->ext->withheld_sends, 0 });
		rndv_end_replies(stream, in_good_order);
		rndv_end_recvs(stream);
		stream->shared->matcher->on_end(stream);
	}
	sendq_end(stream);
	if (stream->ext != NULL)
		rndv_end_sends(stream);
	backlog_end(stream);
	tx_credit_end(&stream->tx);
}

void stream_destroy(struct stream *stream)
{
	credit_pool_repay(&stream->shared->tx_pool, &stream->tx.loan, CREDIT_NONE);
	if (stream->ext != NULL)
		slab_free(&stream->shared->exts, stream->ext, sizeof(*stream->ext));
	stream_account(stream)->stream_count--;
	shares_retire_account(&stream->shared->shares, stream_account_index(stream));
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a connection's path and stream meet: the one writer of packets, and the one reader.
 *
 * Whatever is sent is planned, written and booked, a burst at a time, and every packet carries acks
 * and credit. Of what is received, the acks go to the path, and the credit and the chunk go to the
 * stream. Packets in a row that share a header are booked together.
 */
#include "proto/conn.h"

/* Chunks are acknowledged at least this often. On a link made of memory, no window needs news. */
#define ACK_EVERY_PACKETS	16
#define ACK_EVERY_PACKETS_FIXED 128

/*
 * The kernel charges for each piece that it gathers. That pays for long chunks, and for usual ones
 * of a message that is too large to be in the cache. docs/drivers.md has the figures.
 */
#define GATHER_BYTES	   (3 * KIB)
#define GATHER_COLD_BYTES  KIB
#define COLD_MESSAGE_BYTES (4 * MIB)

#define INCAST_MEMORY_NS MS_NS

#define RECORDS_NEEDING_ACK                                                                        \
	(~(RECORD_BIT(RECORD_ACK) | RECORD_BIT(RECORD_PAD) | RECORD_BIT(RECORD_CROWD)))

#define RECORDS_OF_PROBES (RECORD_BIT(RECORD_CHALLENGE) | RECORD_BIT(RECORD_RESPONSE))

/* ---- Planning ---- */

bool conn_has_chunks(const struct conn *conn)
{
	const struct sendq *sendq = &conn->stream.sendq;

	return sendq->unsent != NULL || !STAILQ_EMPTY(&sendq->granted) ||
	       !STAILQ_EMPTY(&conn->path.lost);
}

uint64_t conn_next_bytes(const struct conn *conn)
{
	const struct sendq *sendq = &conn->stream.sendq;
	const struct tx_desc *next =
		sendq->unsent != NULL ? sendq->unsent : STAILQ_FIRST(&sendq->granted);

	return next != NULL && next->kind != DESC_RUN ? next->total_bytes : 0;
}

/* Whether a packet with no chunk is due before any that has one. */
static bool conn_has_controls(const struct conn *conn)
{
	static_assert(CONN_OPEN == 0, "the usual values test as one");
	return (conn->state | conn->handshake_due | conn->task.controls_due | conn->path.probe_due |
		conn->path.pmtud.probe_due) != 0;
}

bool conn_has_output(const struct conn *conn)
{
	return conn_has_chunks(conn) || conn_has_controls(conn) || conn->task.ack_due;
}

static uint16_t conn_signals(const struct conn *conn)
{
	return unlikely(conn->engine->streams.signals != 0) ? stream_signals(&conn->stream) : 0;
}

/* Begin a burst of one packet that has only its header. */
static void burst_init(struct conn *conn, struct tx_burst *burst, enum tx_kind kind,
		       uint64_t now_ns)
{
	burst->kind = kind;
	burst->count = 0;
	burst->max_count = 1;
	burst->len_bytes = 0;
	burst->packet.records = 0;
	burst->packet.chunk.type = RECORD_PAD;
	burst->packet.header.signals = conn_signals(conn);
	burst->packet.header.limit = conn->stream.rx.limit;
	acks_fill_header(&conn->path.acks, &burst->packet.header, now_ns);
}

/* The packet that is being planned pays whatever ack we owe. */
static void conn_pay_ack(struct conn *conn)
{
	rx_credit_on_told(&conn->stream.rx);
	conn->task.ack_due = false;
	conn->task.ack_by_ns = NEVER;
	conn->unacked_packets = 0;
}

/* Both of those. Returns the size of the ACK record, if there is news of holes to add. */
static uint32_t burst_begin(struct conn *conn, struct tx_burst *burst, enum tx_kind kind,
			    uint64_t now_ns)
{
	burst_init(conn, burst, kind, now_ns);
	conn_pay_ack(conn);
	return acks_fill_record(&conn->path.acks, &burst->packet);
}

/* Add @records, each of which says how things stand now. */
static void burst_add_controls(const struct conn *conn, struct packet *packet, record_set_t records)
{
	packet->records |= records;
	packet->returned = conn->stream.tx.returned;
	packet->cap = conn->stream.tx.cap;
	packet->recall = conn->stream.rx.recall;
	packet->demand = tx_credit_demand(&conn->stream.tx);
	packet->ceiling = rx_credit_ceiling(&conn->stream.rx);
	packet->close_cause = conn->state == CONN_ENDED ? conn->close.cause : CLOSE_DRAINED;
	packet->close_reason = conn->close.reason;
	if (records & RECORD_BIT(RECORD_GRANT))
		packet->grant_count = rndv_list_grants(&conn->stream, packet->grants);
	if (records & RECORD_BIT(RECORD_PROOF))
		packet->proof = session_prove(conn->session);
}

OUT_OF_LINE static bool conn_plan_controls(struct conn *conn, struct tx_burst *burst,
					   uint64_t now_ns)
{
	struct task *task = &conn->task;
	struct packet *packet = &burst->packet;

	if (conn->state == CONN_OFFERED && stream_has_sends(&conn->stream))
		conn_accept(conn);
	if (conn->session != NULL && conn->session->state != SESSION_OPEN &&
	    (conn->handshake_due == 0 || !session_may_write(conn->session, conn->handshake_due)))
		return false;

	if (conn->handshake_due != 0) {
		/* It has no packet number, and so does not count. */
		burst_init(conn, burst, TX_HANDSHAKE, now_ns);
		burst->max_count = 0;
	} else if (conn->state == CONN_ENDED && task->ack_due) {
		burst_begin(conn, burst, TX_CLOSE, now_ns);
		burst_add_controls(conn, packet, RECORD_BIT(RECORD_CLOSE));
	} else if (conn->state != CONN_OPEN) {
		return false;
	} else if (task->controls_due != 0 || conn->path.probe_due) {
		burst_begin(conn, burst, TX_CONTROLS, now_ns);
		burst_add_controls(conn, packet,
				   RECORD_BIT(RECORD_PING) | task->controls_due |
					   task->controls_unacked);
	} else {
		/* It may well be lost, so it pays no ack that we owe. */
		burst_init(conn, burst, TX_MTU_PROBE, now_ns);
		packet->records = RECORD_BIT(RECORD_PING) | RECORD_BIT(RECORD_PAD);
		packet->pad_bytes =
			path_start_mtu_probe(&conn->path, now_ns) - WIRE_HEADER_BYTES - 1;
	}
	return true;
}

static void burst_make_bare(const struct conn *conn, struct tx_burst *burst, uint64_t now_ns)
{
	const struct incast *incast = &conn->engine->incast;

	burst->kind = TX_ACK;
	burst->packet.chunk.type = RECORD_PAD;
	if (unlikely(now_ns < incast->until_ns) &&
	    (now_ns < incast->for_all_until_ns ||
	     incast->account == stream_account_index(&conn->stream)))
		burst->packet.records |= RECORD_BIT(RECORD_CROWD);
}

/* Whether a chunk may leave now. An ack ends a wait for the window, a timer one for the pace. */
static bool conn_may_send(struct conn *conn, uint64_t now_ns)
{
	if (likely(path_may_send(&conn->path, now_ns)))
		return true;
	if (conn->path.congestion.resume_ns > now_ns)
		task_wake_by(&conn->task, conn->path.congestion.resume_ns);
	return false;
}

/* Whether the endpoint's window, or the line of those who wait for it, keeps a chunk back. */
static bool conn_is_held(const struct conn *conn, const struct tx_ctx *ctx)
{
	return path_shares_window(&conn->path) && !ctx->window_turn &&
	       (sent_pool_is_full(&conn->engine->sent) ||
		!list_empty(&conn->engine->scheduler.held));
}

/* Whether there are records for more bulk data. Accounts count roughly, so the pool decides. */
static bool conn_takes_bulk(const struct conn *conn)
{
	const struct engine *engine = conn->engine;

	return likely(path_takes_bulk(&conn->path)) ||
	       (engine->sent.packet_count < shares_most(SHARED_SENT_PACKETS) &&
		shares_room(&engine->streams.shares, SHARED_PACKETS,
			    stream_account_index(&conn->stream)) > 0 &&
		!shares_is_hog(&engine->streams.shares, SHARED_PACKETS,
			       stream_account_index(&conn->stream)));
}

/* Find the next piece to send, and say if it is TX_NEW or a TX_RESEND. TX_ACK if there is none. */
static enum tx_kind conn_choose(struct conn *conn, struct tx_ctx *ctx, struct piece *piece)
{
	const struct sent_packet *lost = STAILQ_FIRST(&conn->path.lost);
	enum rndv_share share = RNDV_NONE;

	if (!conn_has_chunks(conn) || !conn_may_send(conn, ctx->now_ns))
		return TX_ACK;
	if (conn_is_held(conn, ctx)) {
		ctx->held = true;
		return TX_ACK;
	}
	if (unlikely(lost != NULL)) {
		*piece = (struct piece){ lost->desc, lost->offset, lost->len_bytes };
		if (ctx->budget > 0)
			return TX_RESEND;
	} else if (!STAILQ_EMPTY(&conn->stream.sendq.granted) && conn_takes_bulk(conn)) {
		share = ctx->bulk && ctx->budget > 0 ? RNDV_ALL : RNDV_FAIR;
	}
	if (sendq_next(&conn->stream, share, piece))
		return TX_NEW;
	ctx->over_budget = lost != NULL || share == RNDV_FAIR;
	return TX_ACK;
}

/* Resends come out of the poll's budget, and so does the data of all but short messages. */
static bool burst_is_budgeted(const struct conn *conn, const struct tx_burst *burst)
{
	return burst->kind == TX_RESEND ||
	       (burst->packet.chunk.type == RECORD_BULK && conn->stream.sendq.last_short == NULL);
}

/* Whether the ack of @burst, which nobody awaits, may come late. docs/architecture.md says why. */
static bool conn_may_be_lazy(const struct conn *conn, const struct tx_burst *burst, uint64_t now_ns)
{
	const struct chunk *chunk = &burst->packet.chunk;

	return unlikely(sent_pool_is_busy(conn->path.pool)) && chunk->type == RECORD_PARCEL &&
	       !opcode_is_rma(chunk->opcode) && (conn->features & FEATURE_LAZY_ACKS) &&
	       !(conn->traits & TRAIT_HIGH_PRIORITY) && tx_credit_is_ample(&conn->stream.tx) &&
	       path_may_be_lazy(&conn->path, burst->max_count * chunk->len_bytes, now_ns);
}

/* Ask for a prompt ack if it is @awaited, or if a delayed one could stall us. */
static void burst_set_marks(const struct conn *conn, struct tx_burst *burst, bool awaited,
			    uint64_t now_ns)
{
	struct chunk *chunk = &burst->packet.chunk;

	chunk->marks = conn->path.congestion.cwnd_low ? RECORD_SQUEEZED : 0;
	if (awaited ||
	    path_needs_acks(&conn->path, burst->max_count, burst->max_count * chunk->len_bytes) ||
	    tx_credit_is_tight(&conn->stream.tx))
		chunk->marks |= RECORD_URGENT;
	else if (conn_may_be_lazy(conn, burst, now_ns))
		chunk->marks |= RECORD_LAZY;
}

/* Whether @piece would be cut in two only because @news_bytes of its packet's room are taken. */
OUT_OF_LINE static bool news_would_split(const struct stream *stream, struct piece piece,
					 uint32_t room_bytes, uint32_t news_bytes)
{
	struct piece beside = piece;
	struct piece alone = piece;
	struct chunk chunk;

	sendq_cut(stream, &beside, room_bytes - news_bytes, &chunk);
	sendq_cut(stream, &alone, room_bytes, &chunk);
	return beside.len_bytes < piece.len_bytes && alone.len_bytes == piece.len_bytes;
}

static void conn_plan_chunks(struct conn *conn, struct tx_burst *burst, const struct tx_ctx *ctx,
			     uint32_t news_bytes)
{
	const uint32_t room_bytes = conn->path.capacity.packet_bytes - WIRE_HEADER_BYTES;
	struct piece *piece = &burst->piece;

	if (unlikely(news_bytes > 0) &&
	    news_would_split(&conn->stream, *piece, room_bytes, news_bytes)) {
		burst_make_bare(conn, burst, ctx->now_ns);
		return;
	}

	uint32_t count =
		sendq_cut(&conn->stream, piece, room_bytes - news_bytes, &burst->packet.chunk);

	if (count > 1 && news_bytes == 0) {
		if (burst_is_budgeted(conn, burst))
			count = min_u32(count, max_u32(ctx->budget, 1));
		burst->max_count = min_u32(
			count, path_admit(&conn->path, (uint32_t)piece->len_bytes, ctx->now_ns));
	}
	burst_set_marks(conn, burst,
			burst->kind == TX_RESEND || sendq_is_awaited(piece, burst->max_count),
			ctx->now_ns);
}

bool conn_plan(struct conn *conn, struct tx_burst *burst, struct tx_ctx *ctx)
{
	ctx->over_budget = false;
	ctx->held = false;
	if (unlikely(conn_has_controls(conn)))
		return conn_plan_controls(conn, burst, ctx->now_ns);

	const enum tx_kind kind = conn_choose(conn, ctx, &burst->piece);

	if (kind != TX_ACK) {
		conn_plan_chunks(conn, burst, ctx, burst_begin(conn, burst, kind, ctx->now_ns));
		return true;
	}
	/* If its turn for bulk data comes next, the ack rides on that. */
	if (!conn->task.ack_due ||
	    (ctx->over_budget && ctx->budget > 0 && !list_linked(&conn->task.bulk) &&
	     list_empty(&conn->engine->scheduler.bulk_ready)))
		return false;
	burst_begin(conn, burst, TX_ACK, ctx->now_ns);
	burst_make_bare(conn, burst, ctx->now_ns);
	return true;
}

/* Whether a packet would have nothing but its header and a new chunk, if any. */
static bool conn_is_plain(const struct conn *conn)
{
	return !conn_has_controls(conn) && conn->path.acks.repeats == 0 &&
	       STAILQ_EMPTY(&conn->path.lost);
}

/* Plan one packet with the whole of @parcel, if that fits and may leave. */
static inline bool conn_plan_whole(struct conn *conn, struct tx_burst *burst,
				   const struct tx_ctx *ctx, struct chunk parcel, bool awaited)
{
	if (!conn_is_plain(conn) ||
	    WIRE_HEADER_BYTES + RECORD_PARCEL_BYTES + parcel.len_bytes >
		    conn->path.capacity.packet_bytes ||
	    !path_may_send(&conn->path, ctx->now_ns) || conn_is_held(conn, ctx))
		return false;
	burst_init(conn, burst, TX_PARCEL, ctx->now_ns);
	conn_pay_ack(conn);
	burst->packet.chunk = parcel;
	burst_set_marks(conn, burst, awaited, ctx->now_ns);
	return true;
}

bool conn_plan_parcel(struct conn *conn, struct tx_burst *burst, struct tx_ctx *ctx)
{
	struct tx_desc *desc = sendq_next_parcel(&conn->stream);

	if (desc == NULL)
		return false;
	burst->piece = (struct piece){ .desc = desc, .len_bytes = desc->total_bytes };
	return conn_plan_whole(conn, burst, ctx,
			       (struct chunk){ RECORD_PARCEL, desc->opcode, .count = desc->count,
					       .seq = desc->seq,
					       .len_bytes = (uint32_t)desc->total_bytes },
			       sendq_is_awaited(&burst->piece, 1));
}

bool conn_plan_ack(struct conn *conn, struct tx_burst *burst, struct tx_ctx *ctx)
{
	if (conn_has_chunks(conn) || !conn_is_plain(conn) || !conn->task.ack_due)
		return false;
	burst_init(conn, burst, TX_ACK, ctx->now_ns);
	conn_pay_ack(conn);
	burst_make_bare(conn, burst, ctx->now_ns);
	return true;
}

bool conn_plan_inline(struct conn *conn, struct tx_burst *burst, const struct message *message,
		      uint64_t now_ns)
{
	const struct stream *stream = &conn->stream;

	return stream->sendq.unsent == NULL && stream->sendq.last_short == NULL &&
	       !sendq_announces(stream, message) &&
	       conn_plan_whole(conn, burst, &(struct tx_ctx){ .now_ns = now_ns },
			       (struct chunk){ RECORD_PARCEL, message->opcode, .count = 1,
					       .seq = stream->sendq.next_seq,
					       .len_bytes = message_entry_bytes(message) },
			       (message->flags & MESSAGE_COMPLETION) &&
				       !opcode_is_rma(message->opcode));
}

/* ---- Writing ---- */

size_t conn_write(struct conn *conn, struct tx_burst *burst, const struct message *message,
		  uint8_t *data)
{
	struct chunk *chunk = &burst->packet.chunk;

	if (unlikely(burst->kind == TX_HANDSHAKE))
		return conn_write_handshake(conn, data);
	burst->packet.header.number = (uint32_t)conn->path.next_number;

	uint8_t *at = wire_write(data, conn->path.cid_out, &burst->packet);

	if (chunk->type != RECORD_PAD) {
		if (message != NULL)
			message_put_entry(message, at);
		else
			sendq_read(&conn->stream, &burst->piece, chunk, at);
		at += chunk->len_bytes;
	}
	burst->count++;
	burst->len_bytes = path_seal(&conn->path, data, (size_t)(at - data));
	return burst->len_bytes;
}

/* A resend is copied, so that even data which changes under us gets through its CRC in the end. */
const uint8_t *conn_gather_source(const struct conn *conn, const struct tx_burst *burst)
{
	const struct piece *piece = &burst->piece;

	if (burst->packet.chunk.type != RECORD_BULK || burst->kind != TX_NEW ||
	    conn->path.protection != PROTECT_CRC)
		return NULL;

	const bool is_cold = piece->desc->total_bytes >= COLD_MESSAGE_BYTES;

	return piece->len_bytes >= (is_cold ? GATHER_COLD_BYTES : GATHER_BYTES)
		       ? sendq_locate(piece, burst->max_count * piece->len_bytes)
		       : NULL;
}

size_t conn_write_around(struct conn *conn, struct tx_burst *burst, const uint8_t *source,
			 uint8_t *data)
{
	struct chunk *chunk = &burst->packet.chunk;

	burst->packet.header.number = (uint32_t)conn->path.next_number++;

	const size_t head_bytes =
		(size_t)(wire_write(data, conn->path.cid_out, &burst->packet) - data);

	chunk->offset += chunk->len_bytes;
	burst->count++;
	burst->len_bytes = wire_add_gathered_crc(data, head_bytes, source, chunk->len_bytes);
	return head_bytes;
}

/* ---- Booking ---- */

static void conn_on_chunks_sent(struct conn *conn, const struct tx_burst *burst, struct tx_ctx *ctx)
{
	const struct piece *piece = &burst->piece;
	const uint32_t len_bytes = burst->count * (uint32_t)piece->len_bytes;
	const struct departure departure = { piece->desc, piece->offset, len_bytes, burst->count,
					     burst->packet.chunk.marks & RECORD_LAZY };
	/* A later packet has a later probe, unless the wait has become shorter. */
	const bool needs_check =
		conn->task.check_by_ns == NEVER || conn->path.is_lazy > departure.is_lazy;

	path_on_sent(&conn->path, &departure, ctx->now_ns);
	if (needs_check)
		task_check_by(&conn->task, path_probe_ns(&conn->path));
	ctx->window_turn = false;
	if (burst_is_budgeted(conn, burst))
		ctx->budget -= min_u32(ctx->budget, burst->count);
	if (burst->kind == TX_PARCEL) {
		sendq_on_parcel_sent(&conn->stream, piece->desc);
		conn->stream.traffic->data_frames_sent++;
	} else if (unlikely(burst->kind == TX_RESEND)) {
		reference_on_loss(&conn->stream, STAILQ_FIRST(&conn->path.lost)->len_bytes);
		path_on_resent(&conn->path, len_bytes);
		conn->stream.traffic->retransmits += burst->count;
	} else {
		if (burst->packet.chunk.type == RECORD_BULK)
			stream_count_packets(&conn->stream, conn->path.in_flight_packets);
		sendq_on_sent(&conn->stream, piece, burst->count);
		conn->stream.traffic->data_frames_sent += burst->count;
	}
}

void conn_on_sent(struct conn *conn, const struct tx_burst *burst, struct tx_ctx *ctx)
{
	struct traffic *traffic = conn->stream.traffic;
	struct task *task = &conn->task;

	if (likely(burst->kind <= TX_RESEND)) {
		conn_on_chunks_sent(conn, burst, ctx);
	} else if (burst->kind == TX_ACK) {
		traffic->bare_acks_sent++;
	} else if (burst->kind == TX_CONTROLS) {
		traffic->probes_sent += conn->path.probe_due;
		path_on_ping_sent(&conn->path, task->controls_due != 0, ctx->now_ns);
		task_wake_by(task, path_probe_ns(&conn->path));
		task->controls_unacked |= task->controls_due;
		task->controls_due = 0;
	} else if (burst->kind == TX_MTU_PROBE) {
		traffic->probes_sent++;
		task_wake_by(task, path_deadline_ns(&conn->path));
	} else if (burst->kind == TX_ROUTE_PROBE) {
		traffic->probes_sent += burst->packet.probe.challenge != 0;
	}
	traffic->frames_sent += burst->count;
	traffic->bytes_sent += burst->count * burst->len_bytes;
}

void conn_on_sent_inline(struct conn *conn, struct tx_burst *burst, struct message message,
			 uint64_t now_ns)
{
	message.flags |= MESSAGE_INLINE;
	burst->piece = (struct piece){ .desc = sendq_accept(&conn->stream, &message),
				       .len_bytes = burst->packet.chunk.len_bytes };
	conn_on_sent(conn, burst, &(struct tx_ctx){ .now_ns = now_ns });
	task_leave_line(&conn->task);
}

/* It may well be lost, so it pays no ack that we owe. */
size_t conn_write_probe(struct conn *conn, struct route_probe probe, uint8_t *data)
{
	struct tx_ctx ctx = { .now_ns = conn->task.scheduler->now_ns };
	struct tx_burst burst;

	burst_init(conn, &burst, TX_ROUTE_PROBE, ctx.now_ns);
	burst.packet.probe = probe;
	burst.packet.records = (probe.challenge != 0 ? RECORD_BIT(RECORD_CHALLENGE) : 0) |
			       (probe.response != 0 ? RECORD_BIT(RECORD_RESPONSE) : 0);
	if (burst.packet.records == 0)
		burst.packet.records = RECORD_BIT(RECORD_PING);
	acks_describe(&conn->path.acks, &burst.packet);
	conn_write(conn, &burst, NULL, data);
	conn_on_sent(conn, &burst, &ctx);
	return burst.len_bytes;
}

/* ---- Reading acks ---- */

static bool packet_has(const struct packet *packet, enum record type)
{
	return packet->records & RECORD_BIT(type);
}

static bool packet_is_final(const struct packet *packet)
{
	return packet_has(packet, RECORD_CLOSE) && packet->close_cause != CLOSE_DRAINED;
}

void conn_on_path_news(struct conn *conn, unsigned int news)
{
	struct task *task = &conn->task;

	if (news & PATH_DELIVERED)
		sendq_retire(&conn->stream);
	if (news & (PATH_DELIVERED | PATH_TIMER))
		task_set_check(task, path_silence_ns(&conn->path));
	if ((news & (PATH_DELIVERED | PATH_LOST)) && conn_has_chunks(conn))
		task_send_soon(task);
	if (likely((news & ~PATH_DELIVERED) == 0))
		return;

	if (news & PATH_CWND_CUT)
		conn_on_window_cut(conn);
	if (news & PATH_LOST)
		tx_credit_changed(&conn->stream.tx);
	if (news & PATH_CONTROLS_DELIVERED)
		task->controls_unacked = 0;
	if (news & PATH_CONTROLS_LOST)
		task->controls_due |= task->controls_unacked;
	if ((news & PATH_CONTROLS_LOST) || conn->path.probe_due || conn->path.pmtud.probe_due)
		task_send_soon(task);
	if (news & PATH_TIMER)
		task_wake_by(task, path_deadline_ns(&conn->path));
}

OUT_OF_LINE FLATTEN static void conn_read_acks(struct conn *conn, const struct packet *packet,
					       uint32_t waited_ns, uint64_t now_ns)
{
	conn_on_path_news(
		conn, path_on_ack(&conn->path, packet, waited_ns, now_ns, tx_desc_on_delivered));
}

/* The same, compiled for a packet with no ACK record. */
OUT_OF_LINE FLATTEN static void conn_read_header_acks(struct conn *conn, struct header_ack ack,
						      uint32_t waited_ns, uint64_t now_ns)
{
	struct packet packet;

	packet.header = (struct packet_header){ .ack = ack.number,
						.ack_run = ack.run,
						.ack_delay = ack.delay };
	packet.records = 0;
	conn_on_path_news(
		conn, path_on_ack(&conn->path, &packet, waited_ns, now_ns, tx_desc_on_delivered));
}

void conn_catch_up(struct engine *engine)
{
	struct unread_ack *unread = &engine->unread_ack;
	struct conn *conn = unread->conn;

	if (conn == NULL)
		return;
	unread->conn = NULL;
	conn_read_header_acks(conn, unread->ack, unread->waited_ns, unread->at_ns);
}

/*
 * Whether an ack could only free our last message, for which nobody waits. If it came with a lone
 * message, it is read at the next poll, so that the application's reply leaves sooner.
 */
static bool conn_ack_can_wait(const struct conn *conn)
{
	const struct path *path = &conn->path;

	return path->in_flight_packets == 1 && STAILQ_EMPTY(&path->lost) &&
	       !path->congestion.cwnd_low && path->capacity.room_bytes > 0 &&
	       sendq_ack_can_wait(&conn->stream);
}

/* Take in the valid acks of a packet that has no ACK record. */
static inline void conn_on_header_acks(struct conn *conn, const struct packet_header *header,
				       uint32_t waited_ns, bool may_wait)
{
	struct engine *engine = conn->engine;

	if (!path_ack_is_new(&conn->path, header))
		return;

	const struct header_ack ack = { header->ack, header->ack_run, header->ack_delay };

	if (path_awaits_no_ack(&conn->path))
		path_on_idle_ack(&conn->path, header);
	else if (may_wait && conn_ack_can_wait(conn))
		engine->unread_ack =
			(struct unread_ack){ conn, engine->scheduler.now_ns, waited_ns, ack };
	else
		conn_read_header_acks(conn, ack, waited_ns, engine->scheduler.now_ns);
}

/* ---- Reading records ---- */

static enum verdict conn_on_probe(struct conn *conn, const struct packet *packet)
{
	if (!(conn->features & FEATURE_ROUTES) || packet->chunk.type != RECORD_PAD ||
	    (packet->records & RECORDS_NEEDING_ACK & ~RECORDS_OF_PROBES))
		return VERDICT_MALFORMED;
	conn->engine->probe = packet->probe;
	if (!packet_has(packet, RECORD_CHALLENGE))
		conn->engine->probe.challenge = 0;
	if (!packet_has(packet, RECORD_RESPONSE))
		conn->engine->probe.response = 0;
	return VERDICT_PROBE;
}

OUT_OF_LINE static enum verdict conn_on_controls(struct conn *conn, const struct packet *packet,
						 uint64_t number)
{
	struct stream *stream = &conn->stream;

	if (packet->records & RECORDS_OF_PROBES)
		return conn_on_probe(conn, packet);
	if (packet_is_final(packet)) {
		conn_on_close(conn, packet->close_cause, packet->close_reason);
		return VERDICT_CLOSED;
	}
	/* Its cap is not a total, so only the latest counts. */
	if (packet_has(packet, RECORD_RETURN) && number >= conn->return_number) {
		conn->return_number = number;
		if (!rx_credit_on_return(&stream->rx, packet->returned, packet->cap))
			return VERDICT_VIOLATION;
	}
	if (packet_has(packet, RECORD_REQUEST))
		rx_credit_on_request(&stream->rx);
	if (packet_has(packet, RECORD_DEMAND))
		rx_credit_on_demand(&stream->rx, packet->demand);
	if (packet_has(packet, RECORD_CEILING) && number >= conn->return_number) {
		conn->return_number = number;
		tx_credit_on_ceiling(&stream->tx, packet->ceiling);
	}
	if (packet_has(packet, RECORD_RECALL))
		tx_credit_on_recall(&stream->tx, packet->recall);
	for (size_t i = 0; packet_has(packet, RECORD_GRANT) && i < packet->grant_count; i++)
		rndv_on_grant(stream, packet->grants[i]);
	if (packet_has(packet, RECORD_PROOF) && conn->session != NULL)
		session_on_proof(conn->session, &packet->proof, number);
	if (packet_has(packet, RECORD_CLOSE))
		conn_on_close(conn, CLOSE_DRAINED, packet->close_reason);
	task_send_ack(&conn->task);
	return VERDICT_TAKEN;
}

static void incast_on_low_window(struct incast *incast, const struct conn *sender, uint64_t now_ns)
{
	const uint32_t account = stream_account_index(&sender->stream);

	if (incast->sender != sender && now_ns < incast->heard_ns + INCAST_MEMORY_NS) {
		incast->until_ns = now_ns + INCAST_MEMORY_NS;
		if (incast->account != account)
			incast->for_all_until_ns = incast->until_ns;
	}
	incast->account = account;
	incast->sender = sender;
	incast->heard_ns = now_ns;
}

/* Take in the chunk of @packet. Plain parcels in order take those that follow along with them. */
static enum verdict conn_on_chunk(struct conn *conn, struct rx_burst *burst, struct packet *packet)
{
	const struct chunk *chunk = &packet->chunk;
	struct stream *stream = &conn->stream;
	struct iovec bodies[RX_BURST_PACKETS];

	if (chunk->type >= RECORD_BULK) {
		if (chunk->type == RECORD_REFERENCE && !(conn->features & FEATURE_ONE_COPY))
			return VERDICT_MALFORMED;
		return chunk->type == RECORD_RESULT || chunk->opcode == OP_GET
			       ? rma_on_reply(stream, chunk)
			       : rndv_on_chunk(stream, chunk);
	}
	if (burst->count < burst->max_count && chunk->type == RECORD_PARCEL &&
	    chunk->opcode == OP_PLAIN && recvq_expects(&stream->recvq, chunk->seq))
		wire_coalesce(burst, packet, bodies);
	return recvq_on_chunk(stream, chunk);
}

/* @count packets had chunks. Any of them had @marks, and all were lazy if @is_lazy. */
static void conn_owe_ack(struct conn *conn, uint32_t count, uint8_t marks, bool is_lazy)
{
	const uint32_t ack_every =
		conn->path.congestion.fixed ? ACK_EVERY_PACKETS_FIXED : ACK_EVERY_PACKETS;

	conn->unacked_packets += (uint16_t)count;
	if (unlikely(marks & RECORD_SQUEEZED))
		incast_on_low_window(&conn->engine->incast, conn, conn->engine->scheduler.now_ns);
	if ((marks & RECORD_URGENT) || conn->unacked_packets >= ack_every) {
		task_send_ack(&conn->task);
		conn_on_flow(conn);
	} else {
		task_delay_ack(&conn->task,
			       is_lazy ? WIRE_LAZY_ACK_DELAY_NS : WIRE_MAX_ACK_DELAY_NS);
	}
}

static enum verdict conn_on_chunks(struct conn *conn, struct rx_burst *burst, struct packet *packet,
				   bool in_order)
{
	uint8_t any_marks = in_order ? 0 : RECORD_URGENT;
	uint8_t all_marks = RECORD_LAZY;
	enum verdict verdict;

	do {
		any_marks |= packet->chunk.marks;
		all_marks &= packet->chunk.marks;
		verdict = conn_on_chunk(conn, burst, packet);
	} while (verdict == VERDICT_TAKEN && wire_parse_next(burst, packet));
	conn_owe_ack(conn, burst->count, any_marks, all_marks != 0);
	return verdict;
}

/* ---- Reading packets ---- */

static enum verdict conn_on_packet(struct conn *conn, struct rx_burst *burst, struct packet *packet,
				   uint64_t number, enum packet_age age)
{
	const uint64_t now_ns = conn->engine->scheduler.now_ns;

	if (unlikely(packet_has(packet, RECORD_CROWD)))
		congestion_on_incast(&conn->path.congestion, now_ns);
	if (unlikely(!path_ack_is_valid(&conn->path, &packet->header)))
		return VERDICT_VIOLATION;
	if (unlikely(packet_has(packet, RECORD_ACK)))
		conn_read_acks(conn, packet, burst->packets->waited_ns, now_ns);
	else
		conn_on_header_acks(conn, &packet->header, burst->packets->waited_ns, false);
	/* A late packet brings no credit, and its followers may be duplicates. */
	if (likely(age != PACKET_LATE))
		tx_credit_on_limit(&conn->stream.tx, packet->header.limit, packet->header.signals);
	else
		burst->max_count = 1;
	if (unlikely(packet->records & RECORDS_NEEDING_ACK)) {
		const enum verdict verdict = conn_on_controls(conn, packet, number);

		if (verdict != VERDICT_TAKEN)
			return verdict;
	}
	if (packet->chunk.type == RECORD_PAD)
		return VERDICT_TAKEN;
	return conn_on_chunks(conn, burst, packet, age == PACKET_NEXT);
}

/* The peer has not heard our last word, or has had one of its own. */
COLD static enum verdict conn_receive_ended(struct conn *conn, const struct packet *packet)
{
	if (conn->close.tries_left > 0 && !packet_is_final(packet)) {
		conn->task.ack_due = true;
		task_send_soon(&conn->task);
		return VERDICT_DUPLICATE;
	}
	conn_on_close(conn, CLOSE_DONE, 0);
	return VERDICT_ENDED;
}

/* Book the packets of @burst that were read, which start at @number and ended in @verdict. */
static inline void conn_on_received(struct conn *conn, const struct rx_burst *burst,
				    uint64_t number, enum verdict verdict)
{
	const struct scheduler *scheduler = &conn->engine->scheduler;
	const uint32_t taken = burst->count - (verdict > VERDICT_PROBE);
	struct traffic *traffic = conn->stream.traffic;
	struct path *path = &conn->path;

	traffic->frames_received += burst->count;
	traffic->bytes_received +=
		burst->len_bytes + burst->count * wire_trailer_bytes(path->protection);
	path->peer_without_ecn = burst->packets->ecn == WIRE_ECN_NONE;
	if (unlikely(burst->packets->ecn == WIRE_ECN_CONGESTED))
		acks_record_congested(&path->acks, burst->count);
	/* What the replay window does not remember could come again, and so is no sign of life. */
	if (likely(taken > 0)) {
		conn->heard_ns = scheduler->polled_ns;
		acks_record(&path->acks, number, taken,
			    scheduler->now_ns - burst->packets[taken - 1].waited_ns);
	}
	if (unlikely(verdict == VERDICT_VIOLATION))
		conn_on_violation(conn);
}

enum verdict conn_receive(struct conn *conn, struct rx_burst *burst)
{
	struct packet packet;

	burst->count = 1;
	burst->len_bytes = burst->packets->len_bytes;
	if (unlikely(!wire_parse(burst->packets->data, burst->len_bytes, &packet)))
		return VERDICT_MALFORMED;
	if (unlikely(conn->state == CONN_ENDED))
		return conn_receive_ended(conn, &packet);

	const uint64_t number = acks_widen(&conn->path.acks, packet.header.number);
	const enum packet_age age = acks_classify(&conn->path.acks, number);

	if (unlikely(age == PACKET_DUPLICATE))
		return VERDICT_DUPLICATE;
	conn_catch_up(conn->engine);

	const enum verdict verdict = conn_on_packet(conn, burst, &packet, number, age);

	conn_on_received(conn, burst, number, verdict);
	return verdict;
}

bool conn_receive_predicted(struct conn *conn, struct received received, bool is_last,
			    enum verdict *verdict)
{
	struct packet_header header;
	struct chunk chunk;

	if (!wire_parse_plain(received.data, received.len_bytes, &header, &chunk) ||
	    conn->state == CONN_ENDED || header.number != (uint32_t)conn->path.acks.next ||
	    !path_ack_is_valid(&conn->path, &header))
		return false;

	const bool has_parcel = received.len_bytes > WIRE_HEADER_BYTES;

	conn_catch_up(conn->engine);
	conn_on_header_acks(conn, &header, received.waited_ns, has_parcel && is_last);
	tx_credit_on_limit(&conn->stream.tx, header.limit, header.signals);
	*verdict = VERDICT_TAKEN;
	if (has_parcel) {
		*verdict = recvq_on_chunk(&conn->stream, &chunk);
		conn_owe_ack(conn, 1, chunk.marks, chunk.marks & RECORD_LAZY);
	}
	conn_on_received(conn, &(struct rx_burst){ &received, 1, 1, received.len_bytes },
			 conn->path.acks.next, *verdict);
	return true;
}

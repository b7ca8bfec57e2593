/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A connection's life: how it opens, stays alive and closes. docs/architecture.md draws its states.
 * It has one timer, and conn_expire() lists all that it serves.
 */
#include "proto/conn.h"

#include <errno.h>

#include "proto/cause.h"

#define HELLO_FIRST_WAIT_NS (500 * US_NS)
#define HELLO_MAX_DOUBLINGS 7

/* Ask for a sign of life after a quarter of the timeout, and then each sixteenth. */
#define KEEPALIVE_FIRST_PARTS 4
#define KEEPALIVE_NEXT_PARTS  16

/* How often a last word is said before we trust to a reset or the peer's timeout. */
#define LINGER_TRIES 5

/* Once all is delivered, the peer may be gone for good. So an infinite timeout becomes this. */
#define PARTING_TIMEOUT_NS (10 * S_NS)

/* A connect with no timeout that is told of a wrong key gives a true answer this long to come. */
#define HEARSAY_TIMEOUT_NS (10 * S_NS)

/* A message that so many rounds of resends get no further is stuck, whatever else arrives. */
#define STALL_ROUNDS 16
/* Until so many resends have failed, a wait for the pace is only a slow path. */
#define STALL_TRIES 2

/*
 * A caller that only receives would not notice that a NAT has lost its port. So when a flow that
 * drew this many acks has stopped for this long, it asks for a sign of life.
 */
#define BUSY_ACKS     4
#define BUSY_PAUSE_NS (25 * MS_NS)

/* After so many cuts of the window, another route is worth a try. PLB waits as many rounds. */
#define CONGESTED_CUTS 3

/* Two timeouts, so that a sender whose data gets nowhere is the first to say so. */
#define WITHHOLDING_LOOKS (2 * KEEPALIVE_FIRST_PARTS)

void conn_init(struct conn *conn, struct engine *engine, struct traffic *traffic,
	       struct private_data *data, uint64_t id, uint32_t first_number)
{
	*conn = (struct conn){
		.engine = engine,
		.state = CONN_OFFERED,
		.heard_ns = engine->scheduler.polled_ns,
		.features = (uint16_t)engine->features,
		.timeout_ns = engine->peer_timeout_ns,
		.handshake = { .id = id,
			       .data = data,
			       .first_number = first_number,
			       .event = { .stream = &conn->stream, .kind = EVENT_OPENED } },
		.close.event = { .stream = &conn->stream, .kind = EVENT_ENDED },
	};
	task_init(&conn->task, &engine->scheduler);
	path_init(&conn->path, &engine->sent, first_number);
	stream_init(&conn->stream, &engine->streams, &conn->task, &conn->path.capacity, traffic,
		    first_number);
	engine->live_count++;
}

void conn_destroy(struct conn *conn)
{
	list_leave(&conn->task.review);
	stream_destroy(&conn->stream);
}

/* ---- Opening ---- */

static void conn_send_handshake(struct conn *conn, enum handshake_kind kind)
{
	conn->handshake_due = (uint8_t)kind;
	task_send_soon(&conn->task);
}

COLD OUT_OF_LINE size_t conn_write_handshake(struct conn *conn, uint8_t *data)
{
	const struct conn_handshake *own = &conn->handshake;
	const struct path_link *link = conn->path.link;
	struct handshake hs = {
		.kind = conn->handshake_due,
		.version = WIRE_VERSION,
		.from_id = own->id,
		.to_id = own->peer_id,
	};

	if (hs.kind == HANDSHAKE_REFUSE) {
		hs.cause = conn->close.cause;
		hs.reason = conn->close.reason;
	} else {
		hs.datagram_bytes = (uint16_t)link->datagram_bytes;
		hs.first_number = own->first_number;
		hs.features = conn->features;
		hs.traits = conn->traits;
		hs.max_message_bytes = conn->engine->streams.config.max_message_bytes;
		hs.credit = conn->stream.rx.opening;
		hs.ceiling = rx_credit_ceiling(&conn->stream.rx);
		hs.other_address = link->other_address;
		hs.jitter_ns = link->jitter_ns;
		hs.rx_slots = (uint16_t)link->rx_slots;
		hs.data_len = own->own_len;
		memcpy(hs.data, own->data->own, own->own_len);
	}
	if (hs.kind == HANDSHAKE_HELLO)
		hs.cookie = conn->dial.cookie;
	conn->handshake_due = 0;
	return wire_add_crc(link->protection, data,
			    conn->session != NULL ? session_write(conn->session, &hs, data)
						  : handshake_write(data, &hs));
}

static uint64_t conn_next_hello_ns(const struct conn *conn)
{
	return conn->dial.hello_ns + (HELLO_FIRST_WAIT_NS << conn->handshake.tries);
}

void conn_say_hello(struct conn *conn)
{
	conn->dial.hello_ns = conn->task.scheduler->now_ns;
	conn_send_handshake(conn, HANDSHAKE_HELLO);
	task_wake_by(&conn->task, conn_next_hello_ns(conn));
}

void conn_connect(struct conn *conn, const void *data, size_t len, uint64_t timeout_ns)
{
	conn->state = CONN_CONNECTING;
	conn->dial.timeout_ns = timeout_ns;
	conn->handshake.own_len = (uint8_t)len;
	copy_bytes(conn->handshake.data->own, data, len);
	task_wake_by(&conn->task, time_after(conn->task.scheduler->now_ns, timeout_ns));
}

void conn_on_retry(struct conn *conn, struct cookie cookie)
{
	if (conn->dial.cookie_ns == 0)
		conn->dial.cookie_ns = conn->task.scheduler->now_ns;
	conn->dial.cookie = cookie;
	conn_say_hello(conn);
}

void conn_on_hearsay(struct conn *conn, enum close_cause cause)
{
	if (!cause_is_hearsay(cause))
		return;
	conn->close.peer_cause = (uint8_t)cause;
	if (conn->dial.timeout_ns == NEVER)
		conn->dial.timeout_ns =
			conn->task.scheduler->polled_ns - conn->heard_ns + HEARSAY_TIMEOUT_NS;
}

void conn_establish(struct conn *conn, const struct handshake *hs)
{
	struct conn_handshake *own = &conn->handshake;
	const bool by_hello = hs->kind == HANDSHAKE_HELLO;
	/* Whichever copy of the HELLO got through, it left after the cookie was there. */
	const uint64_t since_ns = by_hello ? hs->cookie.stamp : conn->dial.cookie_ns;
	const bool seals =
		conn->session != NULL && !(conn->features & hs->features & FEATURE_PRIVATE);
	const struct path_params params = {
		.cid_in = wire_cid(own->id, hs->from_id),
		.cid_out = wire_cid(hs->from_id, own->id),
		.handshake_ns = excess(conn->task.scheduler->now_ns, since_ns),
		.cipher = seals ? &conn->session->cipher : NULL,
		.first_number = hs->first_number,
		.jitter_ns = hs->jitter_ns,
		.datagram_bytes = hs->datagram_bytes,
		.rx_slots = hs->rx_slots,
	};

	conn->close.peer_cause = 0;
	conn->return_number = 0;
	conn->stall = (struct conn_stall){ 0 };
	own->peer_id = hs->from_id;
	own->incoming = conn->state == CONN_OFFERED;
	own->peer_len = hs->data_len;
	copy_bytes(own->data->peer, hs->data, hs->data_len);
	conn->features &= hs->features;
	conn->traits |= hs->traits & TRAIT_HIGH_PRIORITY;
	conn->stream.features = (uint8_t)conn->features;
	conn->stream.peer_mark = hs->from_id;
	conn->stream.own_mark = own->id;
	conn->doubts.acks_left =
		(conn->features & FEATURE_ROUTES) && !own->incoming ? BUSY_ACKS : 0;
	path_establish(&conn->path, &params);
	stream_open(&conn->stream, hs->first_number, hs->credit, hs->max_message_bytes);
	if (conn->features & FEATURE_ONE_COPY)
		reference_allow(&conn->stream);
	if (conn->features & FEATURE_DEMAND)
		tx_credit_on_ceiling(&conn->stream.tx, hs->ceiling);
	else
		conn->task.controls_due &= (record_set_t)~RECORD_BIT(RECORD_CEILING);

	if (!own->incoming) {
		conn->state = CONN_OPEN;
		conn->handshake_due = 0;
		if (by_hello)
			conn_send_handshake(conn, HANDSHAKE_WELCOME);
		conn_set_receive_cap(conn, conn->stream.rx.own_cap);
		task_review_soon(&conn->task);
		/* A ceiling that changed during the handshake has had no turn. */
		if (conn->task.controls_due != 0)
			task_send_soon(&conn->task);
	}
	conn_set_timeout(conn, conn->timeout_ns);
	scheduler_post(conn->task.scheduler, &own->event);
}

void conn_on_repeated_hello(struct conn *conn)
{
	/* Anyone can replay it, so where there are keys it is no sign of life. */
	if (conn->session == NULL)
		conn->heard_ns = conn->task.scheduler->polled_ns;
	if (conn->state == CONN_OPEN)
		conn_send_handshake(conn, HANDSHAKE_WELCOME);
	else if (conn->close.tries_left > 0)
		conn_send_handshake(conn, HANDSHAKE_REFUSE);
}

void conn_accept(struct conn *conn)
{
	if (conn->state != CONN_OFFERED)
		return;
	conn->state = CONN_OPEN;
	conn_send_handshake(conn, HANDSHAKE_WELCOME);
}

/* Whether the application may still refuse it. To send to it is to accept it. */
static bool conn_is_undecided(const struct conn *conn)
{
	return conn->state == CONN_OFFERED && !stream_has_sends(&conn->stream);
}

void conn_set_receive_cap(struct conn *conn, struct credit cap)
{
	struct rx_credit *rx = &conn->stream.rx;
	const struct credit ceiling = rx_credit_ceiling(rx);

	rx_credit_set_cap(rx, cap, conn_is_undecided(conn));
	if ((conn->features & FEATURE_DEMAND) && !credit_equal(ceiling, rx_credit_ceiling(rx)))
		task_send_control(&conn->task, RECORD_CEILING);
}

/* ---- Closing ---- */

/* Whether each side has all that the other sent. However it then ends, that is in good order. */
static bool conn_is_settled(const struct conn *conn)
{
	return conn->close.said_drained && conn->close.peer_drained;
}

/* Whether the peer knows that too, and so needs no more from us. */
static bool conn_peer_is_settled(const struct conn *conn)
{
	return conn_is_settled(conn) && !task_control_pending(&conn->task, RECORD_CLOSE);
}

static void conn_limit_parting(struct conn *conn)
{
	if (conn->timeout_ns == NEVER)
		conn_set_timeout(conn, PARTING_TIMEOUT_NS);
}

void conn_finish(struct conn *conn, int status)
{
	struct engine *engine = conn->engine;

	if (conn_is_settled(conn))
		status = 0;
	conn_catch_up(engine);
	conn->state = CONN_ENDED;
	conn->handshake_due = 0;
	path_end(&conn->path, tx_desc_on_abandoned);
	stream_end(&conn->stream, status == 0);
	task_cancel(&conn->task);

	/* A peer that closes in good order while we still have messages for it has cut them off. */
	conn->close.status = status == 0 && conn->stream.cut_short ? -ECONNRESET : status;
	engine->live_count -= !conn->close.keeps_place;
	engine->cut_count += conn->stream.cut_short;
	engine->failed_count += status == -ETIMEDOUT || status == -ECONNRESET ||
				status == -EPROTO || status == -ECOMM || status == -EDQUOT;
	scheduler_post(&engine->scheduler, &conn->close.event);
}

static void conn_say_last_word(struct conn *conn)
{
	const struct scheduler *scheduler = conn->task.scheduler;
	uint64_t wait_ns = rtt_probe_wait_ns(&conn->path.rtt);

	/* Past the usual tries, the wait grows with the silence. */
	if (conn->close.insists && conn->close.tries_left == 1)
		wait_ns = max_u64(wait_ns, min_u64((scheduler->polled_ns - conn->heard_ns) /
							   KEEPALIVE_NEXT_PARTS,
						   RTT_MAX_PROBE_WAIT_NS));
	if (conn->close.cause == CLOSE_REFUSED)
		conn->handshake_due = HANDSHAKE_REFUSE;
	else
		conn->task.ack_due = true;
	task_send_soon(&conn->task);
	task_wake_by(&conn->task, scheduler->now_ns + wait_ns);
}

/* Finish, and stay a little to tell the peer why. */
static void conn_close(struct conn *conn, int status, enum close_cause cause)
{
	const bool established = conn->state != CONN_CONNECTING;

	conn_finish(conn, status);
	conn->close.cause = (uint8_t)cause;
	if (!established)
		return;
	conn->close.tries_left = LINGER_TRIES;
	conn->engine->lingering_count++;
	task_ref(&conn->task);
	conn_say_last_word(conn);
}

static void conn_stop_lingering(struct conn *conn)
{
	if (conn->close.tries_left == 0)
		return;
	conn->close.tries_left = 0;
	conn->engine->lingering_count--;
	task_cancel(&conn->task);
	task_unref(&conn->task);
}

void conn_abort(struct conn *conn, uint32_t reason)
{
	if (conn_is_settled(conn)) {
		conn_close(conn, 0, CLOSE_DONE);
		return;
	}
	conn->close.reason = reason;
	conn_close(conn, -ECONNABORTED,
		   conn->state == CONN_OFFERED ? CLOSE_REFUSED : CLOSE_ABORTED);
}

void conn_drain(struct conn *conn, uint32_t reason, bool hasty)
{
	if (conn_is_undecided(conn)) {
		conn_abort(conn, reason);
		return;
	}
	conn_accept(conn);
	if (!conn->draining)
		conn->close.reason = reason;
	conn->draining = true;
	conn->close.hasty |= hasty;
	tx_credit_close(&conn->stream.tx);
	task_review_soon(&conn->task);
}

/*
 * Once all of ours is acknowledged, say so. Close when the peer has said the same and has heard us:
 * the application may then exit or connect again, and no loss can make that look like a failure.
 */
static void conn_continue_drain(struct conn *conn)
{
	struct conn_close *close = &conn->close;

	if (!stream_is_drained(&conn->stream) ||
	    (conn->stream.reservation_count > 0 && !close->hasty))
		return;
	if (conn_peer_is_settled(conn) || conn->state == CONN_CONNECTING ||
	    (close->peer_drained && !(conn->features & FEATURE_CLOSING) && !close->hasty)) {
		conn_close(conn, 0, CLOSE_DONE);
	} else if (close->hasty) {
		/* A link made of memory loses nothing, and the word will wait there. */
		close->insists = !conn->path.link->memory_link;
		conn_limit_parting(conn);
		conn_close(conn, 0, CLOSE_DONE);
	} else {
		if (!close->said_drained)
			task_send_control(&conn->task, RECORD_CLOSE);
		close->said_drained = true;
		if (close->peer_drained)
			conn_limit_parting(conn);
	}
}

COLD OUT_OF_LINE void conn_on_violation(struct conn *conn)
{
	conn_close(conn, -EPROTO, CLOSE_VIOLATION);
}

void conn_keep_place(struct conn *conn, bool keeps)
{
	if (conn->state == CONN_ENDED)
		conn->engine->live_count += keeps - conn->close.keeps_place;
	conn->close.keeps_place = keeps;
}

void conn_fail(struct conn *conn, int status)
{
	conn_close(conn, status, CLOSE_ABORTED);
}

void conn_evict(struct conn *conn, enum close_cause cause)
{
	conn_close(conn, cause_status(cause, true), cause);
}

OUT_OF_LINE void conn_on_close(struct conn *conn, enum close_cause cause, uint32_t reason)
{
	const bool established = conn->state != CONN_CONNECTING;

	if (conn->state == CONN_ENDED) {
		conn_stop_lingering(conn);
		return;
	}
	if (!conn->draining || (cause > CLOSE_DONE && reason != 0))
		conn->close.reason = reason;
	if (cause == CLOSE_DRAINED && established) {
		conn->close.peer_drained = true;
		task_review_soon(&conn->task);
	} else {
		conn->close.peer_cause = (uint8_t)cause;
		conn_finish(conn, cause_status(cause, established));
	}
}

#define STALL_REMEDY                                                                               \
	"The path drops packets that carry data, or cannot carry the least MTU of 576 bytes. "     \
	"Check its filters and its MTU."

const char *conn_explain_end(const struct conn *conn)
{
	const struct conn_close *close = &conn->close;
	const char *said = cause_said(close->cause, close->status);

	/* With no keys, another version is all that this cause can mean. */
	if (close->peer_cause == CLOSE_VERSION && conn->session == NULL)
		return conn->traits & TRAIT_LANE_MASK ? "The peer runs a release of Sluice that "
							"has only lane 0. Upgrade it."
						      : NULL;
	if (close->status != -ECOMM)
		return said != NULL ? said : cause_heard(close->peer_cause, close->status);
	/* Only the side that gave up has a cause. A resend shows that a probe was answered. */
	if (conn->close.cause != CLOSE_DRAINED && conn->stall.tries == 0)
		return "The peer sends, but has acknowledged none of our data for the peer "
		       "timeout. "
		       "It does not poll, or the path to it drops all that we send.";
	if (conn->close.cause != CLOSE_DRAINED)
		return "The peer is alive, but our data has not reached it for the peer "
		       "timeout. " STALL_REMEDY;
	return "The peer is alive, but its data has not reached us for its peer "
	       "timeout. " STALL_REMEDY;
}

/* ---- Stalls ---- */

/*
 * Whether data has arrived since the last look. A path may pass small messages and drop a large
 * one, so we also watch the oldest of each line in turn, and stay with one that does not move.
 */
static bool conn_has_progressed(struct conn *conn)
{
	struct conn_stall *stall = &conn->stall;
	const uint32_t retransmits = (uint32_t)conn->stream.traffic->retransmits;
	const bool delivered = stall->delivered_packets != conn->path.delivered_packets;
	const bool resent = stall->retransmits != retransmits;

	stall->delivered_packets = conn->path.delivered_packets;
	stall->retransmits = retransmits;
	stall->tries += resent && stall->tries < STALL_TRIES;
	if (stall->mark == 0 || stall->mark != sendq_mark(&conn->stream, stall->line)) {
		stall->line = (stall->line + 1) % SENDQ_LINES;
		stall->mark = sendq_mark(&conn->stream, stall->line);
		stall->rounds = 0;
	} else if (resent && STAILQ_EMPTY(&conn->path.lost)) {
		stall->rounds += stall->rounds < STALL_ROUNDS;
	}
	return delivered && stall->rounds < STALL_ROUNDS;
}

/*
 * Whether data has got nowhere for the timeout while the peer was heard. Back-pressure keeps data
 * from leaving, and so never counts. Silence has the timeout to itself: an outage that ends just
 * within it counts for half, which leaves the resends their time.
 */
static bool conn_is_stalled(struct conn *conn)
{
	struct conn_stall *stall = &conn->stall;
	const bool in_flight = conn->path.capacity.in_flight_bytes > 0;

	if (!in_flight && STAILQ_EMPTY(&conn->path.lost)) {
		stall->counted_ns = 0;
		return false;
	}
	if (conn_has_progressed(conn) || stall->counted_ns == 0) {
		stall->counted_ns = conn->task.scheduler->polled_ns;
		stall->stalled_ns = 0;
		stall->tries = 0;
		return false;
	}
	if (in_flight || stall->tries == STALL_TRIES)
		stall->stalled_ns +=
			min_u64(excess(conn->heard_ns, stall->counted_ns), conn->timeout_ns / 2);
	stall->counted_ns = max_u64(stall->counted_ns, conn->heard_ns);
	return stall->stalled_ns >= conn->timeout_ns;
}

/*
 * Whether it is alive, and keeps others waiting with grants that it does not use. A look counts
 * only if the peer was heard since the last, and any data that is sent apart starts the count
 * again.
 */
static bool conn_is_withholding(struct conn *conn)
{
	struct stream_ext *ext = conn->stream.ext;
	const uint64_t polled_ns = conn->task.scheduler->polled_ns;

	if (ext == NULL)
		return false;
	if (!rndv_keeps_others_waiting(&conn->stream)) {
		ext->idle_looks = 0;
	} else if (conn->heard_ns > ext->look_ns &&
		   polled_ns - ext->look_ns >= conn->timeout_ns / KEEPALIVE_FIRST_PARTS) {
		ext->look_ns = polled_ns;
		ext->idle_looks++;
	}
	return ext->idle_looks > WITHHOLDING_LOOKS;
}

/* ---- Doubts about the route ---- */

bool conn_can_probe(const struct conn *conn)
{
	return conn->state == CONN_OPEN && (conn->features & FEATURE_ROUTES) &&
	       (conn->session == NULL || conn->session->state == SESSION_OPEN);
}

bool conn_awaits_ack(const struct conn *conn)
{
	return conn->path.in_flight_packets > 0 || conn->path.controls_in_flight ||
	       conn->keepalive_ns > conn->heard_ns;
}

/* The first probe starts the wait, and the second ends it. New packets do not put that off. */
static bool conn_is_unanswered(struct conn *conn)
{
	const uint64_t polled_ns = conn->task.scheduler->polled_ns;
	const uint32_t largest_acked = (uint32_t)conn->path.largest_acked;
	struct conn_doubts *doubts = &conn->doubts;
	const bool waits = doubts->waiting_ns != 0 && doubts->largest_acked == largest_acked;

	if (!conn_awaits_ack(conn)) {
		doubts->waiting_ns = 0;
		return false;
	}
	if (waits && polled_ns - doubts->waiting_ns < 2 * path_probe_wait_ns(&conn->path))
		return false;
	doubts->waiting_ns = polled_ns;
	doubts->largest_acked = largest_acked;
	return waits;
}

enum doubt conn_take_doubt(struct conn *conn)
{
	if (!(conn->features & FEATURE_ROUTES))
		return DOUBT_NONE;
	if (conn_is_unanswered(conn))
		return DOUBT_UNANSWERED;
	if (conn->doubts.cuts < CONGESTED_CUTS)
		return DOUBT_NONE;
	conn->doubts.cuts = 0;
	return DOUBT_CONGESTED;
}

/* Once it is busy, conn_watch_pause() keeps the timer set. */
COLD OUT_OF_LINE static void conn_count_ack(struct conn *conn)
{
	conn->doubts.is_busy = --conn->doubts.acks_left == 0;
	if (conn->doubts.is_busy)
		task_wake_by(&conn->task, conn->task.scheduler->now_ns + BUSY_PAUSE_NS);
}

void conn_on_flow(struct conn *conn)
{
	if (unlikely(conn->doubts.acks_left != 0))
		conn_count_ack(conn);
}

/* Ask for a sign of life if a busy flow has paused, or else return how long until it has. */
static uint64_t conn_watch_pause(struct conn *conn)
{
	const uint64_t left_ns =
		excess(BUSY_PAUSE_NS, conn->task.scheduler->polled_ns - conn->heard_ns);

	if (!conn->doubts.is_busy)
		return NEVER;
	if (left_ns > 0)
		return left_ns;
	conn->doubts.is_busy = false;
	conn->doubts.acks_left = BUSY_ACKS;
	task_send_control(&conn->task, RECORD_PING);
	return NEVER;
}

COLD OUT_OF_LINE void conn_on_window_cut(struct conn *conn)
{
	tx_credit_on_congestion(&conn->stream.tx);
	conn->doubts.cuts += conn->doubts.cuts < UINT8_MAX;
	if (conn->doubts.cuts == CONGESTED_CUTS)
		task_wake_by(&conn->task, conn->task.scheduler->now_ns);
}

void conn_on_rerouted(struct conn *conn)
{
	tx_credit_changed(&conn->stream.tx);
	task_end_turn(&conn->task);
	task_send_control(&conn->task, RECORD_PING);
}

/* ---- Reviews and timers ---- */

bool conn_review(struct conn *conn, bool may_revoke)
{
	struct stream *stream = &conn->stream;

	if (may_revoke && conn->close.peer_drained)
		conn_drain(conn, conn->close.reason, false);
	/* That refuses a connection which was still undecided. */
	if (conn->state != CONN_ENDED) {
		if (may_revoke)
			tx_credit_return(&stream->tx);
		backlog_admit(stream);
		tx_credit_review(&stream->tx);
		if (unlikely(stream->fault != 0))
			conn_fail(conn, stream->fault);
		else if (conn->draining)
			conn_continue_drain(conn);
	}
	list_leave(&conn->task.review);
	return !may_revoke && conn->state != CONN_ENDED &&
	       (tx_credit_owes(&stream->tx) || (conn->close.peer_drained && !conn->draining));
}

void conn_set_timeout(struct conn *conn, uint64_t timeout_ns)
{
	conn->timeout_ns = timeout_ns;
	if (conn->state == CONN_CONNECTING)
		return;
	conn->heard_ns = conn->task.scheduler->polled_ns;
	conn->stall.counted_ns = 0;
	if (timeout_ns != NEVER)
		task_wake_by(&conn->task,
			     conn->task.scheduler->now_ns + timeout_ns / KEEPALIVE_FIRST_PARTS);
}

uint64_t conn_timeout_ns(const struct conn *conn)
{
	return conn->state == CONN_CONNECTING ? conn->dial.timeout_ns : conn->timeout_ns;
}

uint64_t conn_idle_left_ns(const struct conn *conn)
{
	const uint64_t timeout_ns = conn_timeout_ns(conn);

	if (timeout_ns == NEVER)
		return NEVER;
	return excess(timeout_ns,
		      conn->task.scheduler->polled_ns - max_u64(conn->heard_ns, conn->excused_ns));
}

void conn_excuse(struct conn *conn)
{
	if (conn->state == CONN_ENDED ||
	    (conn->state == CONN_CONNECTING && conn->close.peer_cause != 0))
		return;
	conn->excused_ns = conn->task.scheduler->polled_ns;
	/* What it could not take while it was stopped is no stall. */
	if (conn->state != CONN_CONNECTING)
		conn->stall.counted_ns = 0;
}

/* Ask for a sign of life if it is time, and return how long until the next. */
static uint64_t conn_keep_alive(struct conn *conn)
{
	const uint64_t polled_ns = conn->task.scheduler->polled_ns;
	const uint64_t period_ns = conn->timeout_ns / KEEPALIVE_NEXT_PARTS;

	if (conn->timeout_ns == NEVER)
		return NEVER;

	const uint64_t due_ns = max_u64(conn->heard_ns + conn->timeout_ns / KEEPALIVE_FIRST_PARTS,
					conn->keepalive_ns + period_ns);

	if (polled_ns < due_ns)
		return due_ns - polled_ns;
	conn->keepalive_ns = polled_ns;
	conn->path.probe_due = true;
	task_send_soon(&conn->task);
	return period_ns;
}

static void conn_expire_connecting(struct conn *conn, uint64_t now_ns)
{
	if (conn->dial.hello_ns == 0)
		return;
	if (now_ns < conn_next_hello_ns(conn)) {
		task_wake_by(&conn->task, conn_next_hello_ns(conn));
		return;
	}
	conn->handshake.tries += conn->handshake.tries < HELLO_MAX_DOUBLINGS;
	conn_say_hello(conn);
}

void conn_on_tick(struct conn *conn)
{
	if (task_on_tick(&conn->task))
		conn_on_flow(conn);
}

/* With no timeout it has no timer of its own, so its traffic must bring its gauges up to date. */
bool conn_has_watch(const struct conn *conn)
{
	const struct stream_ext *ext = conn->stream.ext;

	return conn->timeout_ns == NEVER || conn->draining ||
	       (ext != NULL && (ext->bulk_bytes > 0 || ext->shared_packets > 0));
}

static void conn_expire_open(struct conn *conn, uint64_t now_ns)
{
	struct task *task = &conn->task;

	/* The next request for credit. */
	task_wake_by(task, tx_credit_expire(&conn->stream.tx));

	/* Loss, probes after silence, and probes of the MTU. */
	conn_on_path_news(conn, path_expire(&conn->path, now_ns));

	/* The delayed ack, if the wheel could not hold it. */
	conn_on_tick(conn);

	/* Pacing. If it still holds a chunk back, the turn sets the timer again. */
	if (conn_has_chunks(conn) && conn->path.congestion.resume_ns != 0)
		task_send_soon(task);

	/* Its account's bulk space and packets, and credit that was kept back for wrong keys. */
	if (conn->stream.ext != NULL) {
		if (conn->stream.ext->bulk_bytes > 0)
			rndv_claim_bulk(&conn->stream);
		if (conn->stream.ext->shared_packets > 0 && STAILQ_EMPTY(&conn->path.lost))
			stream_count_packets(&conn->stream, conn->path.in_flight_packets);
		if (unlikely(conn->stream.ext->withheld_sends > 0))
			rma_expire(&conn->stream);
	}

	/* The ack of our CLOSE may have come alone, and nothing else looks for that. */
	if (unlikely(conn->close.peer_drained))
		task_review_soon(task);

	task_wake_by(task,
		     time_after(now_ns, min_u64(conn_keep_alive(conn), conn_watch_pause(conn))));
}

static void conn_expire_ended(struct conn *conn, uint64_t idle_left_ns)
{
	struct conn_close *close = &conn->close;

	if (close->tries_left > 1 ||
	    (close->tries_left == 1 && close->insists && idle_left_ns > 0)) {
		close->tries_left -= close->tries_left > 1;
		conn_say_last_word(conn);
	} else {
		conn_stop_lingering(conn);
	}
}

void conn_expire(struct conn *conn)
{
	const uint64_t now_ns = conn->task.scheduler->now_ns;
	const uint64_t idle_left_ns = conn_idle_left_ns(conn);

	if (conn->state == CONN_ENDED) {
		conn_expire_ended(conn, idle_left_ns);
	} else if (idle_left_ns == 0) {
		conn_finish(conn, conn->close.peer_cause != 0
					  ? cause_status(conn->close.peer_cause, false)
					  : -ETIMEDOUT);
	} else if (conn->state != CONN_CONNECTING && conn_is_stalled(conn)) {
		conn_close(conn, -ECOMM,
			   conn->features & FEATURE_CLOSING ? CLOSE_STALLED : CLOSE_ABORTED);
	} else if (conn_is_withholding(conn)) {
		conn_evict(conn, CLOSE_WITHHOLDING);
	} else {
		if (conn->state == CONN_CONNECTING)
			conn_expire_connecting(conn, now_ns);
		else
			conn_expire_open(conn, now_ns);
		task_wake_by(&conn->task, time_after(now_ns, idle_left_ns));
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One connection. Frames and the time come in; frames, notices and a deadline go out. Each part
 * keeps its own state in its own file. This one holds them together.
 */
#ifndef SLUICE_PROTO_CONN_H
#define SLUICE_PROTO_CONN_H

#include <stdalign.h>

#include "proto/conn_ext.h"
#include "proto/engine.h"
#include "proto/handshake.h"
#include "proto/ops/rma_initiator.h"
#include "proto/ops/rma_target.h"
#include "proto/path/acks.h"
#include "proto/path/recovery.h"
#include "proto/stream/backlog.h"
#include "proto/stream/rndv_recv.h"
#include "proto/stream/rndv_send.h"
#include "proto/stream/rx_credit.h"
#include "proto/stream/sendq.h"
#include "proto/stream/tx_credit.h"

enum conn_state {
	CONN_OPEN,
	CONN_CONNECTING, /* we have said HELLO */
	CONN_OFFERED,	 /* the peer has, and the application may still refuse */
	CONN_ENDED,
};

/* Laid out as struct sluice_traffic, which says what each counts. */
struct conn_counters {
	uint64_t messages_sent;
	uint64_t messages_received;
	uint64_t bytes_sent;
	uint64_t bytes_received;
	uint64_t frames_sent;
	uint64_t frames_received;
	uint64_t data_frames_sent;
	uint64_t bare_acks_sent;
	uint64_t retransmits;
	uint64_t probes_sent;
	uint64_t refusals;
	uint64_t blocked_ns[SHORTAGE_KINDS];
};

struct private_data {
	alignas(ENTRY_ALIGN) uint8_t data[HANDSHAKE_MAX_DATA_BYTES];
	uint8_t len;
};

struct opening {
	uint64_t id;
	uint64_t peer_id;
	uint32_t first_number;
	bool incoming;
	uint8_t tries;
	uint64_t hello_ns;
	uint64_t cookie_ns; /* when we first had one to show */
	uint64_t timeout_ns;
	struct cookie cookie;
	struct private_data own;
	struct private_data peer;
	struct event notice;
};

struct ending {
	int status;
	uint32_t reason;
	uint64_t unacked;
	bool cut_short; /* something that we had accepted was not acknowledged */
	bool hasty;	/* do not wait for the peer to drain */
	bool overrun;	/* two announcements have one number */
	bool said_drained;
	bool peer_drained;
	uint8_t cause;	    /* enum close_cause, for the peer */
	uint8_t tries_left; /* not zero while we linger to tell it */
	struct event notice;
};

struct conn {
	struct engine *engine;
	struct conn_counters *counters;
	struct list work; /* in engine->ready or engine->later */
	uint64_t cid_in;
	uint64_t cid_out;
	uint32_t packet_bytes; /* the most that we may build, the checksum aside */
	uint8_t state;
	bool draining;
	bool is_ready;
	bool ack_due;	       /* send a frame, even an empty one */
	uint8_t handshake_due; /* enum handshake_kind, or zero */
	bool has_short_stream; /* at the head of sendq.streaming */
	uint16_t peer_signals;
	uint16_t unacked_packets;
	uint8_t streams_passed; /* frames of new parcels that have left while a stream waited */
	uint64_t ack_by_ns;	/* when ack_due comes on by itself, or NEVER */
	uint64_t heard_ns;	/* on the attended clock */
	struct timer timer;
	struct conn_ext *conn_ext; /* null until conn_ext_of() */

	struct sendq sendq;
	struct tx_credit tx_credit;
	struct recovery recovery;
	struct recvq recvq;
	struct rx_credit window;
	struct acks acks;
	struct backlog backlog;
	struct bulk bulk;

	struct list review;
	struct list bulk_ready; /* or, at the very end, in engine->unused */
	uint32_t refs;
	uint32_t peer_datagram_bytes;
	uint64_t max_message_bytes; /* the peer's */
	uint64_t timeout_ns;
	uint64_t keepalive_ns; /* on the attended clock: when we last asked for a sign of life */
	struct opening opening;
	struct ending ending;
};

/* ---- conn.c: its making, its timers and its reviews ---- */

/* The caller's reference lasts until the application has had the last notice. */
void conn_init(struct conn *conn, struct engine *engine, struct conn_counters *counters,
	       uint64_t id, uint32_t first_number);

void conn_set_timeout(struct conn *conn, uint64_t timeout_ns);

/* These two run only inside a poll, a probe or the progress thread. */
void conn_review(struct conn *conn);
void conn_expire(struct conn *conn, uint64_t now_ns);

void conn_unref(struct conn *conn);

/* Give the last of its credit back to the pools. It is in engine->unused. */
void conn_destroy(struct conn *conn);

/* ---- opening.c ---- */

void conn_connect(struct conn *conn, const void *data, size_t len, uint64_t timeout_ns);
void conn_on_retry(struct conn *conn, struct cookie cookie);

/* The peer's HELLO or WELCOME is good. A new connection is offered; a connecting one opens. */
void conn_establish(struct conn *conn, const struct handshake *hs);

/* The same HELLO again: our answer was lost. */
void conn_on_repeated_hello(struct conn *conn);

void conn_accept(struct conn *conn);
void conn_expire_connecting(struct conn *conn, uint64_t now_ns);

/* ---- ending.c ---- */

void conn_drain(struct conn *conn, uint32_t reason);
void conn_abort(struct conn *conn, uint32_t reason);

/* The peer has ended the connection, and needs no word from us. */
void conn_on_close(struct conn *conn, enum close_cause cause, uint32_t reason);
void conn_on_violation(struct conn *conn);

/* Fail all that is outstanding, and queue the last notice. */
void conn_finish(struct conn *conn, int status);

/* The same, and stay a little to tell the peer why. */
void conn_close(struct conn *conn, int status, enum close_cause cause);

/* Once all of ours is acknowledged: say so, or close if the peer has said the same. */
void conn_continue_drain(struct conn *conn);

void conn_expire_ended(struct conn *conn);

/* ---- run.c, output.c and express.c ---- */

/*
 * Take in the first of @count frames, which carries conn->cid_in, and maybe some that follow it.
 * Sets *@used to how many that was. The verdict is of the last; any others were taken.
 */
enum verdict conn_receive(struct conn *conn, const struct received *frames, unsigned int count,
			  unsigned int *used, uint64_t now_ns);

/* What one turn to transmit may include beside controls, acks and new parcels. */
struct tx_ctx {
	uint64_t now_ns;
	uint32_t budget; /* resends and bulk frames; each one sent counts it down */
	bool bulk;
};

/* Build the next frame at @data and return its length, or zero if there is none for this turn. */
size_t conn_build(struct conn *conn, uint8_t *data, struct tx_ctx *turn);

/*
 * For the least delay, a message that the tx_credit covers can be framed first and accepted after
 * it has left. Zero, and nothing changed, if it cannot leave now in one frame of its own.
 */
size_t conn_build_inline(struct conn *conn, uint8_t *data, const struct message *message,
			 uint64_t now_ns);
void conn_book_inline(struct conn *conn, struct message message, uint64_t now_ns);

/* Whether only the ration keeps a frame from leaving. */
bool conn_has_bulk_work(struct conn *conn, uint64_t now_ns);

/* ---- For the parts ---- */

static inline void conn_ref(struct conn *conn)
{
	conn->refs++;
}

static inline struct conn_ext *conn_ext_of(struct conn *conn)
{
	if (unlikely(conn->conn_ext == NULL))
		conn_ext_open(conn);
	return conn->conn_ext;
}

/* Whether @message is to be announced, and its data sent apart. */
static inline bool conn_announces(const struct conn *conn, const struct message *message)
{
	return message->len_bytes > WIRE_EAGER_BYTES || message->opcode == OP_GET ||
	       (message->opcode == OP_TAGGED && (conn->peer_signals & SIGNAL_NO_EAGER) &&
		message->len_bytes > 0);
}

static inline void conn_set_path(struct conn *conn, uint32_t datagram_bytes)
{
	struct pmtud *path = &conn->recovery.path;

	path->route_bytes = (uint16_t)min_u32(datagram_bytes, conn->peer_datagram_bytes);
	conn->packet_bytes = min_u32(path->route_bytes, path->datagram_bytes) -
			     conn->engine->config.trailer_bytes;
}

static inline bool conn_lingering(const struct conn *conn)
{
	return conn->ending.tries_left > 0;
}

/* Whether the application has sent to it, which accepts an offered connection. */
static inline bool conn_answered(const struct conn *conn)
{
	return !sendq_empty(&conn->sendq) || !backlog_empty(&conn->backlog);
}

static inline bool conn_has_loads(const struct conn *conn)
{
	return conn->sendq.unsent != NULL || !STAILQ_EMPTY(&conn->sendq.streaming) ||
	       !STAILQ_EMPTY(&conn->recovery.lost);
}

/* After one frame: whether it is worth asking conn_build() for another. */
static inline bool conn_may_have_more(const struct conn *conn)
{
	return conn_has_loads(conn) || conn->ack_due || conn->recovery.controls.due != 0 ||
	       conn->recovery.probe_due || conn->recovery.path.probe_due;
}

static inline bool conn_idle_since(const struct conn *conn, uint64_t active_ns)
{
	return conn->engine->now_ns > active_ns + MS_NS + 4 * conn->recovery.rtt.smoothed_ns;
}

static inline void conn_notify(struct conn *conn, struct event *notice)
{
	STAILQ_INSERT_TAIL(&conn->engine->events, notice, link);
}

static inline void conn_wake_by(struct conn *conn, uint64_t at_ns)
{
	timers_set_by(&conn->engine->timers, &conn->timer, at_ns);
}

/* Give it a turn in the next flush or poll. */
static inline void conn_send_soon(struct conn *conn)
{
	if (conn->is_ready)
		return;
	conn->is_ready = true;
	list_move_last(&conn->engine->ready, &conn->work);
}

static inline void conn_end_turn(struct conn *conn)
{
	conn->is_ready = false;
	list_leave(&conn->work);
}

static inline void conn_send_control(struct conn *conn, enum record type)
{
	conn->recovery.controls.due |= (uint8_t)RECORD_BIT(type);
	conn_send_soon(conn);
}

static inline bool conn_control_pending(const struct conn *conn, enum record type)
{
	const struct controls *controls = &conn->recovery.controls;

	return (controls->due | controls->unacked) & RECORD_BIT(type);
}

/* Send acks and credit as soon as the application has had its chance to reply. */
static inline void conn_send_ack(struct conn *conn)
{
	conn->ack_due = true;
	list_join(&conn->engine->ack_pending, &conn->work);
}

/* Send them within the ack delay. */
static inline void conn_delay_ack(struct conn *conn)
{
	if (conn->ack_by_ns != NEVER)
		return;
	conn->ack_by_ns = conn->engine->now_ns + WIRE_MAX_ACK_DELAY_NS;
	conn_wake_by(conn, conn->ack_by_ns);
}

static inline void conn_review_soon(struct conn *conn)
{
	list_join(&conn->engine->review, &conn->review);
}

static inline void conn_credit_changed(struct conn *conn)
{
	conn->tx_credit.fresh = false;
	if (unlikely(conn->tx_credit.watched))
		conn_review_soon(conn);
}

#endif

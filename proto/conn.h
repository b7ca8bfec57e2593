/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One connection joins a stream to a path, which know nothing of each other. It also has the
 * handshake, liveness and the close. Packets and the time come in; packets and events go out.
 */
#ifndef SLUICE_PROTO_CONN_H
#define SLUICE_PROTO_CONN_H

#include "proto/engine.h"
#include "proto/seal/session.h"

enum conn_state {
	CONN_OPEN,
	CONN_CONNECTING, /* we have said HELLO */
	CONN_OFFERED,	 /* the peer has, and the application may still refuse */
	CONN_ENDED,
};

/* The application's bytes in each side's handshake. Most connections never touch this. */
struct private_data {
	alignas(ENTRY_ALIGN) uint8_t own[HANDSHAKE_MAX_DATA_BYTES];
	uint8_t peer[HANDSHAKE_MAX_DATA_BYTES];
};

/* Our attempts to connect. */
struct conn_dial {
	uint64_t hello_ns;  /* zero until the first */
	uint64_t cookie_ns; /* when we first had one to show */
	uint64_t timeout_ns;
	struct cookie cookie;
};

struct conn_handshake {
	uint64_t id;
	uint64_t peer_id;
	struct private_data *data;
	uint32_t first_number;
	uint8_t own_len;
	uint8_t peer_len;
	uint8_t tries;
	bool incoming;
	struct event event;
};

struct conn_close {
	int status;
	uint32_t reason;
	bool hasty;   /* do not wait for the peer to drain */
	bool insists; /* only our last word can tell the peer that all is well */
	bool said_drained;
	bool peer_drained;
	bool keeps_place;
	uint8_t cause;	    /* enum close_cause, for the peer */
	uint8_t peer_cause; /* the peer's; while connecting, it may be only hearsay */
	uint8_t tries_left; /* not zero while we linger to tell it */
	struct event event;
};

/* How long our data has got nowhere. The timer keeps this, from what it sees each time. */
struct conn_stall {
	uint64_t stalled_ns;
	uint64_t counted_ns; /* up to when, on the polled clock; zero if nothing is outstanding */
	uint32_t delivered_packets;
	uint32_t retransmits;
	uint32_t mark;	/* of the message that is watched */
	uint8_t line;	/* enum sendq_line, which it heads */
	uint8_t rounds; /* in which all that was lost has been resent, and it has got no further */
	uint8_t tries;	/* resends since the last progress */
};

/* Why another route to the peer may be better. Its owner has the routes, and tries them. */
enum doubt {
	DOUBT_NONE,
	DOUBT_CONGESTED,
	DOUBT_UNANSWERED,
};

struct conn_doubts {
	uint64_t waiting_ns; /* on the polled clock: since when no ack has come; zero if none is
				owed */
	uint32_t largest_acked;
	uint8_t cuts;	   /* of the congestion window */
	uint8_t acks_left; /* to send, until the flow counts as busy; zero if that is not watched */
	bool is_busy;
};

struct conn {
	struct stream stream;
	uint64_t timeout_ns;
	uint64_t keepalive_ns; /* on the polled clock: when we last asked for a sign of life */
	uint64_t excused_ns;   /* and when its silence was last excused, or zero */
	struct conn_doubts doubts;
	struct path path;
	struct session *session; /* or null, if it has no key */
	union {
		struct conn_dial dial; /* while it is connecting */
		struct {
			uint64_t
				return_number; /* of the packet with the latest RETURN or CEILING */
			struct conn_stall stall;
		};
	};
	struct conn_handshake handshake;
	struct conn_close close;

	/* Each message uses these too. */
	struct task task;
	struct engine *engine;
	uint8_t state;
	uint8_t handshake_due; /* enum handshake_kind, or zero */
	bool draining;
	uint8_t traits;		  /* enum trait; either side may raise the priority */
	uint16_t unacked_packets; /* of the peer's, with chunks */
	uint16_t features; /* that we offer; once the handshake is done, that both sides have */
	uint64_t heard_ns; /* on the polled clock */
};

/* ---- conn.c: its life ---- */

/*
 * The caller's reference lasts until the application has had the last event. The path is still to
 * be bound to a link.
 */
void conn_init(struct conn *conn, struct engine *engine, struct traffic *traffic,
	       struct private_data *data, uint64_t id, uint32_t first_number);

/* Its task is among the unused. */
void conn_destroy(struct conn *conn);

/* The timeout runs from now, but nothing leaves until the path has its route and says hello. */
void conn_connect(struct conn *conn, const void *data, size_t len, uint64_t timeout_ns);
void conn_say_hello(struct conn *conn);

/* Fail all that is outstanding, and queue the last event. The peer is not told. */
void conn_finish(struct conn *conn, int status);

void conn_on_retry(struct conn *conn, struct cookie cookie);

/* Someone says, with no proof, why the connect cannot succeed. Its timeout will report that. */
void conn_on_hearsay(struct conn *conn, enum close_cause cause);

/* The peer's HELLO or WELCOME is good. A new connection is offered; a connecting one opens. */
void conn_establish(struct conn *conn, const struct handshake *hs);

/* The same HELLO again: our answer was lost. */
void conn_on_repeated_hello(struct conn *conn);

void conn_accept(struct conn *conn);

/* Write the handshake that is due, and return its length. */
size_t conn_write_handshake(struct conn *conn, uint8_t *data);

void conn_set_timeout(struct conn *conn, uint64_t timeout_ns);

/* How long the peer may be silent; and how much of that is left, which is zero if it has failed. */
uint64_t conn_timeout_ns(const struct conn *conn);
uint64_t conn_idle_left_ns(const struct conn *conn);

/* Count its silence from now, as it is only stopped. That is no use to a connect it has refused. */
void conn_excuse(struct conn *conn);
void conn_set_receive_cap(struct conn *conn, struct credit cap);

/* Take no new sends, and close once all is delivered: both ways, or if @hasty only ours. */
void conn_drain(struct conn *conn, uint32_t reason, bool hasty);
void conn_abort(struct conn *conn, uint32_t reason);

/* The peer has drained; or has ended the connection, and needs no word from us. */
void conn_on_close(struct conn *conn, enum close_cause cause, uint32_t reason);
void conn_on_violation(struct conn *conn);

/* Whether it still counts as live after its end, so that there is room for its successor. */
void conn_keep_place(struct conn *conn, bool keeps);

/* Abort it for a fault of our own, which its last event gives as @status. */
void conn_fail(struct conn *conn, int status);

/* End it since its key is gone, or for the sake of others. @cause says which. */
void conn_evict(struct conn *conn, enum close_cause cause);

/* A sentence on why it has ended, or null if its status says all that it knows. */
const char *conn_explain_end(const struct conn *conn);

/* Act on its tick; and whether something waits for its timer to fire after each of those. */
void conn_on_tick(struct conn *conn);
bool conn_has_watch(const struct conn *conn);

/* Act on its timer. */
void conn_expire(struct conn *conn);

/* Whether it may send route probes. */
bool conn_can_probe(const struct conn *conn);

/* Whether data, a control record or a keep-alive is unacknowledged. */
bool conn_awaits_ack(const struct conn *conn);

/* What has come up since the last call. Ask after each conn_expire(). */
enum doubt conn_take_doubt(struct conn *conn);

/* Data has come, and is about to be acknowledged. */
void conn_on_flow(struct conn *conn);

/* Congestion has cut its window. */
void conn_on_window_cut(struct conn *conn);

/* Its packets now take another route. Find out what the old one lost. */
void conn_on_rerouted(struct conn *conn);

/*
 * Serve whatever waits for credit or for acks, and leave the list of reviews. Unless @may_revoke,
 * promises of credit stand. Returns whether something has had to wait because of that.
 */
bool conn_review(struct conn *conn, bool may_revoke);

/* ---- packet.c: the one writer ---- */

/* What one turn to transmit may include, beside controls, acks and new parcels. */
struct tx_ctx {
	uint64_t now_ns;
	uint32_t budget;  /* resends and bulk data, in packets; each one sent counts it down */
	bool bulk;	  /* this turn is for those */
	bool has_sent;	  /* in this step */
	bool over_budget; /* set by the latest plan, if only those two kept a packet back */
	bool held;	  /* the same, if the endpoint's window did */
	bool window_turn; /* it is first in line for that window, and may send one packet */
};

/* Packets in a row that differ only in their numbers and their data. */
struct tx_burst {
	uint32_t count; /* written so far */
	uint32_t max_count;
	size_t len_bytes; /* of each datagram */
	enum tx_kind {
		TX_PARCEL, /* new, and whole in one packet */
		TX_NEW,
		TX_RESEND,
		TX_ACK,
		TX_CONTROLS,
		TX_MTU_PROBE,
		TX_ROUTE_PROBE,
		TX_CLOSE,
		TX_HANDSHAKE,
	} kind;
	struct piece piece;   /* what the first one carries */
	struct packet packet; /* the next one */
};

/*
 * Decide what leaves next. False if nothing does in this turn. Otherwise at least one packet must
 * be written, and then conn_on_sent() called.
 */
bool conn_plan(struct conn *conn, struct tx_burst *burst, struct tx_ctx *ctx);

/* Short cuts for it, which are false unless what leaves next is one whole parcel, or a bare ack. */
bool conn_plan_parcel(struct conn *conn, struct tx_burst *burst, struct tx_ctx *ctx);
bool conn_plan_ack(struct conn *conn, struct tx_burst *burst, struct tx_ctx *ctx);

/*
 * Write and seal the next packet of @burst at @data, and return the datagram's length. Its data
 * comes from the send queue, unless there is an inline @message.
 */
size_t conn_write(struct conn *conn, struct tx_burst *burst, const struct message *message,
		  uint8_t *data);

/* Where the data of all of @burst lies, if a device may gather it from there; or else null. */
const uint8_t *conn_gather_source(const struct conn *conn, const struct tx_burst *burst);

/* conn_write(), but it leaves a gap for the data, which is at @source. Returns where that starts.
 */
size_t conn_write_around(struct conn *conn, struct tx_burst *burst, const uint8_t *source,
			 uint8_t *data);

void conn_on_sent(struct conn *conn, const struct tx_burst *burst, struct tx_ctx *ctx);

/*
 * The first and last steps for an inline @message, which the promise covers but is not queued yet.
 * The first is false unless it can leave at once in a packet of its own. The last queues it.
 */
bool conn_plan_inline(struct conn *conn, struct tx_burst *burst, const struct message *message,
		      uint64_t now_ns);
void conn_on_sent_inline(struct conn *conn, struct tx_burst *burst, struct message message,
			 uint64_t now_ns);

/*
 * All three steps for @probe, which may take any route and needs no turn. An empty one is a PING.
 */
size_t conn_write_probe(struct conn *conn, struct route_probe probe, uint8_t *data);

/* Roughly how much data the next packet would have. */
uint64_t conn_next_bytes(const struct conn *conn);

/* Whether any data waits to leave; or anything at all. */
bool conn_has_chunks(const struct conn *conn);
bool conn_has_output(const struct conn *conn);

/* ---- packet.c: the one reader ---- */

#define RX_BURST_PACKETS 32

/*
 * Take in the first packet of @burst, and those after it that share its header. The verdict is of
 * the last one read; any others were taken.
 */
enum verdict conn_receive(struct conn *conn, struct rx_burst *burst);

/*
 * A short cut, as TCP's header prediction: the same steps for a packet that is the next in order,
 * and has a parcel or nothing. False, with nothing done, for any other. It @is_last if the driver
 * gave none after it.
 */
bool conn_receive_predicted(struct conn *conn, struct received received, bool is_last,
			    enum verdict *verdict);

/* Read the ack that was put off. This comes before anything else judges what is in flight. */
void conn_catch_up(struct engine *engine);

/* Act on some enum path_news. */
void conn_on_path_news(struct conn *conn, unsigned int news);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* How a connection opens. */
#include "proto/conn.h"

#define HELLO_FIRST_WAIT_NS (500 * US_NS)
#define HELLO_MAX_DOUBLINGS 7

static void conn_send_handshake(struct conn *conn, enum handshake_kind kind)
{
	conn->handshake_due = (uint8_t)kind;
	conn_send_soon(conn);
}

static uint64_t conn_next_hello_ns(const struct conn *conn)
{
	return conn->opening.hello_ns + (HELLO_FIRST_WAIT_NS << conn->opening.tries);
}

static void conn_say_hello(struct conn *conn)
{
	conn->opening.hello_ns = conn->engine->now_ns;
	conn_send_handshake(conn, HANDSHAKE_HELLO);
	conn_wake_by(conn, conn_next_hello_ns(conn));
}

static void private_data_set(struct private_data *private_data, const void *data, size_t len)
{
	private_data->len = (uint8_t)len;
	copy_bytes(private_data->data, data, len);
}

void conn_connect(struct conn *conn, const void *data, size_t len, uint64_t timeout_ns)
{
	conn->state = CONN_CONNECTING;
	conn->opening.timeout_ns = timeout_ns;
	private_data_set(&conn->opening.own, data, len);
	conn_say_hello(conn);
}

void conn_on_retry(struct conn *conn, struct cookie cookie)
{
	if (conn->opening.cookie_ns == 0)
		conn->opening.cookie_ns = conn->engine->now_ns;
	conn->opening.cookie = cookie;
	conn_say_hello(conn);
}

static void conn_learn_path(struct conn *conn, const struct handshake *hs)
{
	const struct engine_config *config = &conn->engine->config;
	/* Whichever copy of the HELLO got through, it left after the cookie was there. */
	const uint64_t since_ns =
		hs->kind == HANDSHAKE_HELLO ? hs->cookie.stamp : conn->opening.cookie_ns;
	const struct congestion_ends ends = {
		.packet_bytes = min_u32(config->datagram_bytes, hs->datagram_bytes),
		.jitter_ns = config->jitter_ns + min_u32(hs->jitter_ns, WIRE_MAX_JITTER_NS),
		.rx_slots = hs->rx_slots,
		.memory_link = config->trailer_bytes == 0,
	};

	rtt_init(&conn->recovery.rtt, excess(conn->engine->now_ns, since_ns));
	congestion_init(&conn->recovery.congestion, &ends);
}

void conn_establish(struct conn *conn, const struct handshake *hs)
{
	struct opening *opening = &conn->opening;
	const bool by_hello = hs->kind == HANDSHAKE_HELLO;

	opening->peer_id = hs->from_id;
	opening->incoming = conn->state == CONN_OFFERED;
	private_data_set(&opening->peer, hs->data, hs->data_len);
	conn->cid_in = wire_cid(opening->id, hs->from_id);
	conn->cid_out = wire_cid(hs->from_id, opening->id);
	conn->peer_datagram_bytes = hs->datagram_bytes;
	conn->max_message_bytes = hs->max_message_bytes;
	conn->tx_credit.limit = credit_add(conn->tx_credit.limit, hs->credit);
	conn->recvq.next_seq = hs->first_number;
	acks_init(&conn->acks, hs->first_number);
	rx_credit_open(conn, hs->first_number);
	conn_learn_path(conn, hs);

	if (!opening->incoming) {
		conn->state = CONN_OPEN;
		conn->handshake_due = 0;
		if (by_hello)
			conn_send_handshake(conn, HANDSHAKE_WELCOME);
		rx_credit_set_cap(conn, conn->window.own_cap);
		conn_review_soon(conn);
	}
	conn_set_timeout(conn, conn->timeout_ns);
	conn_notify(conn, &opening->notice);
}

void conn_on_repeated_hello(struct conn *conn)
{
	conn->heard_ns = conn->engine->polled_ns;
	if (conn->state == CONN_OPEN)
		conn_send_handshake(conn, HANDSHAKE_WELCOME);
	else if (conn_lingering(conn))
		conn_send_handshake(conn, HANDSHAKE_REFUSE);
}

void conn_accept(struct conn *conn)
{
	if (conn->state != CONN_OFFERED)
		return;
	conn->state = CONN_OPEN;
	conn_send_handshake(conn, HANDSHAKE_WELCOME);
}

void conn_expire_connecting(struct conn *conn, uint64_t now_ns)
{
	if (now_ns < conn_next_hello_ns(conn)) {
		conn_wake_by(conn, conn_next_hello_ns(conn));
		return;
	}
	conn->opening.tries += conn->opening.tries < HELLO_MAX_DOUBLINGS;
	conn_say_hello(conn);
}

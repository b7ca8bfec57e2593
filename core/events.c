/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns the engine's notices into the application's events, and takes them back afterwards. */
#include "core/endpoint.h"

/* A message's handle: its arrival's serial, its place in the arrival, and the arrival's block. */
#define MESSAGE_SERIAL_SHIFT (64 - SERIAL_BITS)
#define MESSAGE_INDEX_SHIFT  32

static_assert(sizeof(struct sluice_event) == 80, "its size is fixed");

static inline void peer_event(struct sluice_event *event, enum sluice_event_type type,
			      struct conn *conn)
{
	event_start(event, type, conn_peer(conn)->handle, conn_peer(conn)->user);
}

/* The handle of the first message that @rx_desc has left. */
static inline sluice_message_t next_message(const struct sluice_endpoint *ep,
					    const struct rx_desc *rx_desc)
{
	return (uint64_t)rx_desc->serial << MESSAGE_SERIAL_SHIFT |
	       (uint64_t)rx_desc->given << MESSAGE_INDEX_SHIFT |
	       slab_index(&ep->engine.rx_descs, rx_desc);
}

static inline void event_set_entry(struct sluice_event *event, const uint8_t *entry, uint16_t head)
{
	const bool has_imm = head & ENTRY_HAS_IMM;

	event->data = entry + entry_lead_bytes(has_imm);
	event->len = head & ENTRY_LEN_MASK;
	event->imm = has_imm ? load64(entry + ENTRY_HEAD_BYTES) : 0;
}

/* Report an arrival that has just one message. */
static inline void collect_lone(struct sluice_endpoint *ep, struct rx_desc *rx_desc,
				struct sluice_event *event)
{
	peer_event(event, SLUICE_EVENT_MESSAGE, rx_desc->notice.conn);
	event->message = next_message(ep, rx_desc);
	rx_desc->given = 1;
	if (likely(!rx_desc->bulk)) {
		event_set_entry(event, rx_desc_body(rx_desc), load16(rx_desc_body(rx_desc)));
		return;
	}
	event->data = rx_desc_transfer(rx_desc)->data;
	event->len = rx_desc_msg_hdr(rx_desc)->len_bytes;
	event->imm = rx_desc_msg_hdr(rx_desc)->imm;
}

/* Report up to @max of the messages that a packed @rx_desc has left. */
OUT_OF_LINE static size_t collect_pack(struct sluice_endpoint *ep, struct rx_desc *rx_desc,
				       struct sluice_event *event, size_t max)
{
	const size_t count = min_u64(max, rx_desc->count - rx_desc->given);
	const struct sluice_event *const end = event + count;
	const sluice_peer_t peer = conn_peer(rx_desc->notice.conn)->handle;
	void *const user = conn_peer(rx_desc->notice.conn)->user;
	const uint8_t *entry = rx_desc_body(rx_desc) + rx_desc->read_offset;
	sluice_message_t message = next_message(ep, rx_desc);

	rx_desc->given += (uint8_t)count;
	while (event != end) {
		const uint16_t head = load16(entry);
		const uint32_t stride = entry_stride(head & ENTRY_LEN_MASK, head & ENTRY_HAS_IMM);

		/* Like entries come in runs, where the next load need not wait for this one. */
		do {
			event_start(event, SLUICE_EVENT_MESSAGE, peer, user);
			event_set_entry(event, entry, head);
			event->message = message;
			message += UINT64_C(1) << MESSAGE_INDEX_SHIFT;
			entry += stride;
		} while (++event != end && load16(entry) == head);
	}
	rx_desc->read_offset = (uint16_t)(entry - rx_desc_body(rx_desc));
	return count;
}

static void collect_completion(struct completion *completion, struct sluice_event *event)
{
	static const uint8_t types[] = {
		[OP_PLAIN] = SLUICE_EVENT_SENT,
		[OP_TAGGED] = SLUICE_EVENT_SENT,
		[OP_PUT] = SLUICE_EVENT_PUT_DONE,
		[OP_GET] = SLUICE_EVENT_GET_DONE,
	};

	peer_event(event, types[completion->opcode], completion->notice.conn);
	event->status = completion->status;
	event->len = completion->len_bytes;
	event->context = completion->context;
	completion_free(completion);
}

static void collect_access(struct reply *reply, struct sluice_event *event)
{
	const struct tx_desc *request = &reply->parcel;

	peer_event(event,
		   request->opcode == OP_PUT ? SLUICE_EVENT_REMOTE_PUT : SLUICE_EVENT_REMOTE_GET,
		   reply->notice.conn);
	event->len = request->message_bytes;
	event->imm = request->imm;
	event->context = reply->context;
	event->offset = request->op_hdr.offset;
	reply_unref(reply);
}

static void collect_opened(struct conn *conn, struct sluice_event *event)
{
	const struct opening *opening = &conn->opening;

	peer_event(event, opening->incoming ? SLUICE_EVENT_INCOMING : SLUICE_EVENT_CONNECTED, conn);
	event->data = opening->peer.data;
	event->len = opening->peer.len;
}

static void collect_ended(struct sluice_endpoint *ep, struct conn *conn, struct sluice_event *event)
{
	struct peer *peer = conn_peer(conn);
	struct driver *drv = ep->link.driver;

	peer_event(event, SLUICE_EVENT_DISCONNECTED, conn);
	event->status = conn->ending.status;
	event->reason = conn->ending.reason;
	event->unacked = conn->ending.unacked;
	peer->reported = true;
	stats_publish_peer(ep, peer);
	if (event->status != -ETIMEDOUT || !peer->route.unreachable)
		return;

	/* Our private_data will not be sent again, so its room is free. */
	char *text = (char *)conn->opening.own.data;

	text[0] = '\0';
	if (drv->ops->route_explain != NULL)
		drv->ops->route_explain(drv, &peer->route, text, sizeof(conn->opening.own.data));
	event->status = -EHOSTUNREACH;
	event->data = text;
	event->len = strlen(text);
}

/* Report a notice that is not an arrival, and has left the queue. Returns the count of events. */
OUT_OF_LINE static size_t collect_event(struct sluice_endpoint *ep, struct event *notice,
					struct sluice_event *event)
{
	switch (notice->kind) {
	case EVENT_COMPLETION:
		collect_completion(container_of(notice, struct completion, notice), event);
		return 1;
	case EVENT_RECEIVED:
		match_collect(ep, notice, event);
		return 1;
	case EVENT_ACCESS:
		collect_access(container_of(notice, struct reply, notice), event);
		return 1;
	case EVENT_CREDITS:
		if (!tx_credit_event_due(notice->conn))
			return 0;
		peer_event(event, SLUICE_EVENT_CREDITS, notice->conn);
		return 1;
	case EVENT_OPENED:
		collect_opened(notice->conn, event);
		break;
	default:
		collect_ended(ep, notice->conn, event);
		break;
	}
	STAILQ_INSERT_TAIL(&ep->given, notice, link);
	return 1;
}

OUT_OF_LINE size_t events_collect(struct sluice_endpoint *ep, struct sluice_event *events,
				  size_t max)
{
	struct event_queue *queue = &ep->engine.events;
	size_t count = 0;

	if (unlikely(atomic_load_explicit(&ep->woken, memory_order_relaxed)) && max > 0) {
		/* Pairs with the exchange in sluice_wake(). */
		atomic_exchange_explicit(&ep->woken, false, memory_order_acquire);
		events[count++] = (struct sluice_event){ .type = SLUICE_EVENT_WAKE };
	}
	while (count < max && !STAILQ_EMPTY(queue)) {
		struct event *notice = STAILQ_FIRST(queue);

		if (notice->kind != EVENT_RX_DESC) {
			STAILQ_REMOVE_HEAD(queue, link);
			count += collect_event(ep, notice, &events[count]);
			continue;
		}

		struct rx_desc *rx_desc = container_of(notice, struct rx_desc, notice);

		if (rx_desc->count == 1)
			collect_lone(ep, rx_desc, &events[count++]);
		else
			count += collect_pack(ep, rx_desc, &events[count], max - count);
		if (rx_desc->given < rx_desc->count) {
			ep->partly_given = rx_desc;
			break;
		}
		STAILQ_REMOVE_HEAD(queue, link);
		STAILQ_INSERT_TAIL(&ep->given, notice, link);
	}
	return count;
}

OUT_OF_LINE static void retire_peer_event(struct event *notice)
{
	if (notice->kind == EVENT_OPENED) {
		conn_accept(notice->conn);
		return;
	}
	conn_peer(notice->conn)->handle = 0;
	conn_unref(notice->conn);
}

OUT_OF_LINE void events_retire(struct sluice_endpoint *ep)
{
	if (ep->partly_given != NULL) {
		rx_desc_expire(ep->partly_given);
		ep->partly_given = NULL;
	}
	for (struct event *notice = STAILQ_FIRST(&ep->given); notice != NULL;) {
		if (likely(notice->kind == EVENT_RX_DESC)) {
			notice = rx_descs_retire(notice);
		} else {
			retire_peer_event(notice);
			notice = STAILQ_NEXT(notice, link);
		}
	}
	STAILQ_INIT(&ep->given);
}

static int with_message(struct sluice_endpoint *ep, sluice_message_t message,
			int (*action)(struct rx_desc *rx_desc, uint32_t index))
{
	GUARD(ep);
	if (ep == NULL)
		return -EINVAL;

	struct rx_desc *rx_desc = slab_find(&ep->engine.rx_descs, (uint32_t)message);
	const uint64_t serial = message >> MESSAGE_SERIAL_SHIFT;

	if (rx_desc == NULL || serial == 0 || rx_desc->serial != serial)
		return -EBADF;
	return action(rx_desc, (uint8_t)(message >> MESSAGE_INDEX_SHIFT));
}

int sluice_hold(struct sluice_endpoint *ep, sluice_message_t message)
{
	return with_message(ep, message, rx_desc_hold);
}

int sluice_release(struct sluice_endpoint *ep, sluice_message_t message)
{
	return with_message(ep, message, rx_desc_release);
}

int sluice_wake(struct sluice_endpoint *ep)
{
	if (ep == NULL)
		return -EINVAL;
	atomic_exchange(&ep->woken, true);
	sleeper_kick(&ep->sleeper);
	return 0;
}

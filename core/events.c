/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns the engine's events into the application's, and takes them back afterwards. */
#include "core/service/service.h"

/* A message's handle: its descriptor's serial, its place in that, and the descriptor's block. */
#define MESSAGE_SERIAL_SHIFT (64 - SERIAL_BITS)
#define MESSAGE_INDEX_SHIFT  32

/* The most posts that one poll takes. */
#define POLL_POSTS 256

static_assert(sizeof(struct sluice_event) == 80, "its size is fixed");

/* Events are written in place: one built on the stack and copied stalls on its own stores. */
static inline void out_start(struct sluice_event *out, enum sluice_event_type type,
			     sluice_peer_t peer, void *user)
{
	memset(out, 0, sizeof(*out));
	out->type = type;
	out->peer = peer;
	out->user = user;
}

static inline void out_start_peer(struct sluice_event *out, enum sluice_event_type type,
				  const struct event *event)
{
	out_start(out, type, event->stream->handle, event->stream->user);
}

/* Returns whether the entry is a service's, which its immediate value tells by being @mark. */
static inline bool out_set_entry(struct sluice_event *out, const uint8_t *entry, uint16_t head,
				 const uint64_t *mark)
{
	const bool has_imm = head & ENTRY_HAS_IMM;

	out->data = entry + entry_lead_bytes(has_imm);
	out->len = head & ENTRY_LEN_MASK;
	out->imm = has_imm ? load64(entry + ENTRY_HEAD_BYTES) : 0;
	return has_imm && out->imm == *mark;
}

/* The handle of the first message that @desc has left. */
static inline sluice_message_t next_message(const struct sluice_endpoint *ep,
					    const struct rx_desc *desc)
{
	return (uint64_t)desc->serial << MESSAGE_SERIAL_SHIFT |
	       (uint64_t)desc->given << MESSAGE_INDEX_SHIFT |
	       slab_index(&ep->engine.streams.rx_descs, desc);
}

/* Report a descriptor that has just one message. Returns how many events that made. */
static inline size_t collect_lone(struct sluice_endpoint *ep, struct rx_desc *desc,
				  struct sluice_event *out, size_t max)
{
	const uint8_t *entry = desc->payload + ENTRY_BODY_OFFSET;
	struct stream *stream = desc->event.stream;
	bool is_marked;

	out_start_peer(out, SLUICE_EVENT_MESSAGE, &desc->event);
	out->message = next_message(ep, desc);
	desc->given = 1;
	if (likely(!desc->ordered)) {
		is_marked = out_set_entry(out, entry, load16(entry), &stream->peer_mark);
	} else {
		out->data = rx_desc_rndv(desc)->space.iov_base;
		out->len = rx_desc_rndv(desc)->hdr.len_bytes;
		out->imm = rx_desc_rndv(desc)->hdr.imm;
		is_marked = out->imm == stream->peer_mark;
	}
	return unlikely(is_marked) ? services_sift(ep, stream_peer(stream), out, 1, max) : 1;
}

/* The same for up to @room of the messages that @desc has left. */
OUT_OF_LINE FLATTEN static size_t collect_pack(struct sluice_endpoint *ep, struct rx_desc *desc,
					       struct sluice_event *out, size_t room, size_t max)
{
	const size_t count = min_u64(room, desc->count - desc->given);
	struct sluice_event *const end = out + count;
	const uint64_t mark = desc->event.stream->peer_mark;
	const sluice_peer_t peer = desc->event.stream->handle;
	void *const user = desc->event.stream->user;
	const uint8_t *const body = desc->payload + ENTRY_BODY_OFFSET;
	const uint8_t *entry = body + desc->read_offset;
	sluice_message_t message = next_message(ep, desc);
	bool is_marked = false;

	desc->given += (uint8_t)count;
	while (out != end) {
		const uint16_t head = load16(entry);
		const size_t stride = align_up(entry_bytes(head), ENTRY_ALIGN);

		/* Like entries come in runs, where the next load need not wait for this one. */
		do {
			out_start(out, SLUICE_EVENT_MESSAGE, peer, user);
			if (unlikely(out_set_entry(out, entry, head, &mark)))
				is_marked = true;
			out->message = message;
			message += UINT64_C(1) << MESSAGE_INDEX_SHIFT;
			entry += stride;
		} while (++out != end && load16(entry) == head);
	}
	desc->read_offset = (uint16_t)(entry - body);
	return unlikely(is_marked)
		       ? services_sift(ep, stream_peer(desc->event.stream), end - count, count, max)
		       : count;
}

static void collect_atomic(const struct completion *completion, struct sluice_event *out)
{
	out_start_peer(out, SLUICE_EVENT_ATOMIC_DONE, &completion->event);
	out->status = completion->status;
	out->context = completion->context;
	if (completion->status == 0 && (completion->atomic & ATOMIC_FETCH))
		out->fetched = completion->fetched;
}

static size_t collect_completion(struct sluice_endpoint *ep, struct completion *completion,
				 struct sluice_event *out)
{
	static const uint8_t types[] = {
		[OP_PLAIN] = SLUICE_EVENT_SENT,
		[OP_TAGGED] = SLUICE_EVENT_SENT,
		[OP_PUT] = SLUICE_EVENT_PUT_DONE,
		[OP_GET] = SLUICE_EVENT_GET_DONE,
	};
	size_t count = 1;

	if (likely(((completion->flags & MESSAGE_SERVICE) | completion->atomic) == 0)) {
		out_start_peer(out, types[completion->opcode], &completion->event);
		out->status = completion->status;
		out->len = completion->len_bytes;
		out->context = completion->context;
	} else if (completion->flags & MESSAGE_SERVICE) {
		count = services_on_completion(ep, completion, out);
	} else {
		collect_atomic(completion, out);
	}
	completion_free(completion);
	return count;
}

static void collect_received(struct sluice_endpoint *ep, struct posted_recv *posted,
			     struct sluice_event *out)
{
	const struct rndv_recv *recv = &posted->recv;
	const bool cut = recv->status == 0 && recv->len_bytes > recv->sink.room_bytes;

	out_start(out, SLUICE_EVENT_RECEIVED, posted->key.peer,
		  endpoint_peer_user(ep, posted->key.peer));
	out->status = cut ? -EMSGSIZE : recv->status;
	out->len = recv->status == 0 ? min_u64(recv->len_bytes, recv->sink.room_bytes) : 0;
	out->imm = posted->imm;
	out->context = posted->context;
	out->tag = posted->key.tag;
	out->message_len = recv->len_bytes;
	posted_recv_free(&ep->engine.matcher.posted, posted);
}

OUT_OF_LINE static void collect_rma(struct rma_reply *reply, struct sluice_event *out)
{
	const struct tx_desc *request = &reply->desc;
	const enum sluice_event_type type =
		request->opcode == OP_PUT ? SLUICE_EVENT_REMOTE_PUT : SLUICE_EVENT_REMOTE_GET;

	out_start_peer(out, request->op_hdr.atomic != 0 ? SLUICE_EVENT_REMOTE_ATOMIC : type,
		       &reply->event);
	out->len = request->message_bytes;
	out->imm = request->imm;
	out->context = reply->context;
	out->offset = request->op_hdr.offset;
	rma_reply_unref(reply);
}

static size_t collect_credits(const struct event *event, struct sluice_event *out)
{
	const int status = tx_credit_take_event(&event->stream->tx);

	if (status == -EAGAIN)
		return 0;
	out_start_peer(out, SLUICE_EVENT_CREDITS, event);
	out->status = status;
	return 1;
}

static void collect_opened(struct sluice_endpoint *ep, struct peer *peer, struct sluice_event *out)
{
	struct conn_handshake *handshake = &peer->conn.handshake;

	out_start_peer(out, handshake->incoming ? SLUICE_EVENT_INCOMING : SLUICE_EVENT_CONNECTED,
		       &handshake->event);
	out->data = handshake->data->peer;
	out->len = handshake->peer_len;
	out->lane = peer->lane;
	STAILQ_INSERT_TAIL(&ep->given, &handshake->event, link);
	if (peer->redials)
		redial_on_opened(ep, peer);
}

static void out_set_end(struct sluice_endpoint *ep, struct peer *peer, struct sluice_event *out)
{
	struct peer_cold *cold = peers_cold(&ep->peers, peer);
	struct driver *drv = peer->link->driver;

	out_start_peer(out, SLUICE_EVENT_DISCONNECTED, &peer->conn.close.event);
	out->status = peer->conn.close.status;
	out->reason = peer->conn.close.reason;
	out->unacked = peer->conn.stream.unacked;
	peer->reported = true;
	stats_publish_peer(ep, peer);
	out->data = peer->ended_by_refusal ? refusals_explain(peer) : conn_explain_end(&peer->conn);
	out->len = out->data != NULL ? strlen(out->data) : 0;
	if (peer->unresolved)
		names_explain(ep, out);
	if (out->status != -ETIMEDOUT || !peer->route.unreachable)
		return;

	cold->why_unreachable[0] = '\0';
	if (drv->ops->route_explain != NULL)
		drv->ops->route_explain(drv, &peer->route, cold->why_unreachable,
					sizeof(cold->why_unreachable));
	out->status = -EHOSTUNREACH;
	out->data = cold->why_unreachable;
	out->len = strlen(cold->why_unreachable);
}

/* Its last event goes back to the head of @queue for as long as the services have others. */
static size_t collect_ended(struct sluice_endpoint *ep, struct event_queue *queue,
			    struct peer *peer, struct sluice_event *out)
{
	if (services_collect_rest(ep, peer, out)) {
		STAILQ_INSERT_HEAD(queue, &peer->conn.close.event, link);
		return 1;
	}
	out_set_end(ep, peer, out);
	STAILQ_INSERT_TAIL(&ep->given, &peer->conn.close.event, link);
	return services_on_end(ep, peer, out);
}

static size_t collect_notice(struct sluice_endpoint *ep, struct notice *notice,
			     struct sluice_event *out, size_t room)
{
	notice->is_queued = false;
	return notice->collect(ep, out, room);
}

static bool event_is_outcome(const struct event *event)
{
	return event->kind >= EVENT_COMPLETION && event->kind <= EVENT_RMA;
}

/* Report the outcome of an operation that has left its queue. Returns the count of events. */
static inline size_t collect_outcome(struct sluice_endpoint *ep, struct event *event,
				     struct sluice_event *out)
{
	if (event->kind == EVENT_COMPLETION)
		return collect_completion(ep, container_of(event, struct completion, event), out);
	if (event->kind == EVENT_RECEIVED)
		collect_received(ep, container_of(event, struct posted_recv, recv.event), out);
	else
		collect_rma(container_of(event, struct rma_reply, event), out);
	return 1;
}

/* The same for the outcomes that head @queue, with @room for so many. */
OUT_OF_LINE FLATTEN static size_t collect_outcomes(struct sluice_endpoint *ep,
						   struct event_queue *queue,
						   struct sluice_event *out, size_t room)
{
	struct event *event = STAILQ_FIRST(queue);
	size_t count = 0;

	do {
		STAILQ_REMOVE_HEAD(queue, link);
		count += collect_outcome(ep, event, out + count);
		event = STAILQ_FIRST(queue);
	} while (event != NULL && event_is_outcome(event) && count < room);
	return count;
}

/* The same for any other event that has no messages, with @room for so many. */
OUT_OF_LINE static size_t collect_other(struct sluice_endpoint *ep, struct event_queue *queue,
					struct event *event, struct sluice_event *out, size_t room)
{
	switch (event->kind) {
	case EVENT_CREDITS:
		return collect_credits(event, out);
	case EVENT_NOTICE:
		return collect_notice(ep, container_of(event, struct notice, event), out, room);
	case EVENT_OPENED:
		collect_opened(ep, stream_peer(event->stream), out);
		return 1;
	default:
		return collect_ended(ep, queue, stream_peer(event->stream), out);
	}
}

bool events_drain(struct sluice_endpoint *ep, struct event_queue *queue, struct event_batch *batch)
{
	while (batch->count < batch->max && !STAILQ_EMPTY(queue)) {
		struct sluice_event *out = &batch->events[batch->count];
		struct event *event = STAILQ_FIRST(queue);

		if (event->kind != EVENT_MESSAGES) {
			if (likely(event_is_outcome(event))) {
				batch->count +=
					collect_outcomes(ep, queue, out, batch->max - batch->count);
				continue;
			}
			STAILQ_REMOVE_HEAD(queue, link);
			batch->count +=
				collect_other(ep, queue, event, out, batch->max - batch->count);
			/* A service might spend the credit that this has reported. */
			if (event->kind == EVENT_CREDITS &&
			    stream_peer(event->stream)->has_services)
				return false;
			continue;
		}

		struct rx_desc *desc = container_of(event, struct rx_desc, event);

		if (desc->count == 1) {
			batch->count += collect_lone(ep, desc, out, batch->max);
		} else {
			batch->count +=
				collect_pack(ep, desc, out, batch->max - batch->count, batch->max);
			if (desc->given < desc->count) {
				ep->partly_given = desc;
				return false;
			}
		}
		STAILQ_REMOVE_HEAD(queue, link);
		STAILQ_INSERT_TAIL(&ep->given, event, link);
	}
	return true;
}

/* Posts come first, since they spend credit that an event may then report. */
OUT_OF_LINE static size_t collect_with_attention(struct sluice_endpoint *ep,
						 struct sluice_event *events, size_t max)
{
	const uint8_t attention = ep->attention;
	struct event_batch batch = { events, 0, max };

	if (attention & ATTENTION_POSTS)
		workers_take_posts(ep, POLL_POSTS);
	/* What a slow reader left in the device would be a whole pause older at its next poll. */
	if (attention & ATTENTION_LATEST)
		endpoint_step_aside(ep, true);
	if ((attention & ATTENTION_WAKE) && max > 0) {
		/* Pairs with endpoint_alert(). */
		atomic_fetch_and(&ep->attention, ~ATTENTION_WAKE);
		events[batch.count++] = (struct sluice_event){ .type = SLUICE_EVENT_WAKE };
	}
	if (attention & ATTENTION_PRIORITY)
		priority_collect(ep, &batch);
	else
		events_drain(ep, &ep->engine.scheduler.events, &batch);
	return batch.count;
}

OUT_OF_LINE FLATTEN size_t events_collect(struct sluice_endpoint *ep, struct sluice_event *events,
					  size_t max)
{
	struct event_batch batch = { events, 0, max };

	if (unlikely(atomic_load_explicit(&ep->attention, memory_order_relaxed) != 0))
		return collect_with_attention(ep, events, max);
	events_drain(ep, &ep->engine.scheduler.events, &batch);
	return batch.count;
}

/* Returns the event after it. */
OUT_OF_LINE static struct event *retire_peer_event(struct sluice_endpoint *ep, struct event *event)
{
	struct event *next = STAILQ_NEXT(event, link);
	struct peer *peer = stream_peer(event->stream);

	if (event->kind == EVENT_OPENED) {
		conn_accept(&peer->conn);
	} else if (!peer->has_services || !redial_on_retire(ep, peer)) {
		event->stream->handle = 0;
		task_unref(event->stream->task);
	}
	return next;
}

OUT_OF_LINE FLATTEN void events_retire(struct sluice_endpoint *ep)
{
	if (ep->partly_given != NULL) {
		rx_desc_expire(ep->partly_given);
		ep->partly_given = NULL;
	}
	for (struct event *event = STAILQ_FIRST(&ep->given); event != NULL;)
		event = likely(event->kind == EVENT_MESSAGES) ? rx_descs_retire(event)
							      : retire_peer_event(ep, event);
	STAILQ_INIT(&ep->given);
}

int events_with_message(struct sluice_endpoint *ep, sluice_message_t message,
			int (*action)(struct rx_desc *desc, uint32_t index))
{
	struct rx_desc *desc = slab_find(&ep->engine.streams.rx_descs, (uint32_t)message);
	const uint64_t serial = message >> MESSAGE_SERIAL_SHIFT;

	if (desc == NULL || serial == 0 || desc->serial != serial)
		return -EBADF;
	return action(desc, (uint8_t)(message >> MESSAGE_INDEX_SHIFT));
}

int sluice_hold(struct sluice_endpoint *ep, sluice_message_t message)
{
	GUARD(ep);
	return ep != NULL ? events_with_message(ep, message, rx_desc_hold) : -EINVAL;
}

int sluice_release(struct sluice_endpoint *ep, sluice_message_t message)
{
	GUARD(ep);
	return ep != NULL ? events_with_message(ep, message, rx_desc_release) : -EINVAL;
}

void endpoint_alert(struct sluice_endpoint *ep, enum attention attention)
{
	atomic_fetch_or(&ep->attention, attention);
	sleeper_kick(&ep->sleeper);
}

int sluice_wake(struct sluice_endpoint *ep)
{
	if (ep == NULL)
		return -EINVAL;
	if (ep->progress.inherited)
		return -EBADF;
	endpoint_alert(ep, ATTENTION_WAKE);
	return 0;
}

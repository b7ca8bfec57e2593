/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files of a stream call in each other, and nobody else does. */
#ifndef SLUICE_PROTO_STREAM_INTERNAL_H
#define SLUICE_PROTO_STREAM_INTERNAL_H

#include "proto/stream/stream.h"

/* sendq.c */

#define TAIL_CLOSED UINT8_MAX /* for sendq.tail_key */

void message_read(const struct message *message, uint8_t *to);
/* Queue @message in a descriptor of its own, whose body the caller is to provide. */
struct tx_desc *sendq_accept_unwritten(struct stream *stream, const struct message *message);
/* Have the outcome of @desc reported as that of @message. */
void sendq_add_completion(struct stream *stream, struct tx_desc *desc,
			  const struct message *message);
struct tx_desc *tx_desc_alloc(struct stream *stream, enum tx_desc_kind kind, size_t payload_bytes);
/* The same for one that no credit covers. Null if there is no memory. */
struct tx_desc *tx_desc_try_alloc(struct stream *stream, enum tx_desc_kind kind,
				  size_t payload_bytes);
bool tx_desc_is_done(const struct tx_desc *desc);

/* Copy all but the data of the one @message that @desc is to hold. */
void tx_desc_describe(struct tx_desc *desc, const struct message *message);

void completion_init(struct completion *completion, struct stream *stream,
		     const struct message *message);
void sendq_end(struct stream *stream);

/* backlog.c */

/*
 * Put a committed reservation last. It gives up its claim on the receiver, which those ahead of it
 * may need, and is charged to our own memory, so this cannot fail.
 */
void backlog_park(struct stream *stream, struct tx_desc *desc, uint32_t len, uint64_t imm,
		  uint32_t flags);

void backlog_uncharge(struct stream *stream, struct credit amount);
void backlog_end(struct stream *stream);

/* eager.c */

/* Queue the segments of @whole, the backlog's head, that credit covers. False if it has none. */
bool eager_admit(struct stream *stream, struct tx_desc *whole);

/* If it is buffered, copy those, before any ack is read. True if it has no more to queue. */
bool eager_buffer(struct stream *stream, struct tx_desc *whole);

/* recvq.c */

/* Pass on what a large message, now whole, was blocking. False if any of it is bad. */
bool recvq_unblock(struct stream *stream);
void recvq_end(struct stream *stream);

/* reference.c */

void reference_revoke(struct stream *stream);

/* Make @chunk refer to the start of @piece, and cut that down to match. False if it may not. */
bool reference_cut(const struct stream *stream, struct piece *piece, struct chunk *chunk);

/* Write the data of that chunk. */
void reference_put(const struct stream *stream, const struct piece *piece, uint8_t *to);

/* Read what @chunk refers to into its place in @recv. */
enum verdict reference_take(struct stream *stream, struct rndv_recv *recv,
			    const struct chunk *chunk);

/* rndv_send.c */

/* The descriptor of a @message that is to be announced. */
struct tx_desc *rndv_make(struct stream *stream, const struct message *message);

/* Its announcement has left. */
void rndv_on_announced(struct stream *stream, struct tx_desc *desc);

/* A DESC_RNDV_TAGGED has stepped out of the order. */
void rndv_on_unordered(struct tx_desc *desc);

/* Complete and free what is done, of all that is out of the order. */
void rndv_settle(struct stream *stream);

void rndv_send_repay(struct unexp_charge *charge);
void rndv_send_free(struct rndv_send *send);

/* Fail the replies; and, once none is in the order any more, the tagged messages. */
void rndv_end_replies(struct stream *stream, bool acknowledged);
void rndv_end_sends(struct stream *stream);

/* rndv_recv.c */

void rndv_ordered_init(struct stream *stream, struct rndv_ordered *rndv);
void rndv_ordered_free(struct stream *stream, struct rndv_ordered *rndv);

/* Something changed for @stream: grant whatever can start now, of its messages and of others'. */
void rndv_serve(struct stream *stream);

/* Fail the tagged ones, once the ordered are freed. */
void rndv_end_recvs(struct stream *stream);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Parcels on the receiving side: put together, put in order, and kept until they are consumed. */
#ifndef SLUICE_PROTO_STREAM_RECVQ_H
#define SLUICE_PROTO_STREAM_RECVQ_H

#include "proto/base/list.h"
#include "proto/base/ranges.h"
#include "proto/stream/tx_desc.h"

#define RX_DESC_HEADER_BYTES (2 * CACHE_LINE_BYTES)
/* The most that a payload takes beyond its price. */
#define RX_DESC_SLACK_BYTES 192

/* The payload is the parcel's body, or else a struct transfer if it is bulk, or an msg_hdr. */
struct rx_desc {
	struct event notice;
	struct list link;
	uint32_t seq;
	uint32_t serial; /* not zero while the application may name its messages */
	uint16_t payload_bytes;
	uint16_t body_bytes;
	uint16_t read_offset; /* of the first entry that the application has not had */
	uint8_t count;
	uint8_t given;	 /* messages that it has had */
	uint8_t expired; /* of those, the ones from polls before the latest */
	uint8_t held_count;
	uint8_t opcode;
	bool announced;
	bool bulk; /* announced, and its data comes here before it takes effect */
	bool whole;
	uint8_t charged; /* sends that it still keeps from the sender */
	bool retired;	 /* only holds keep it */

	uint64_t held[(WIRE_MAX_ENTRIES + 1) / 64]; /* a bit for each message, if held_count > 0 */
};

static_assert(offsetof(struct rx_desc, held) <= CACHE_LINE_BYTES, "one line is hot");
static_assert(sizeof(struct rx_desc) <= RX_DESC_HEADER_BYTES, "the payload follows");

static inline uint8_t *rx_desc_payload(struct rx_desc *rx_desc)
{
	return (uint8_t *)rx_desc + RX_DESC_HEADER_BYTES;
}

static inline uint8_t *rx_desc_body(struct rx_desc *rx_desc)
{
	return rx_desc_payload(rx_desc) + ENTRY_BODY_OFFSET;
}

static inline struct msg_hdr *rx_desc_msg_hdr(struct rx_desc *rx_desc)
{
	return (struct msg_hdr *)(void *)rx_desc_payload(rx_desc);
}

struct recvq {
	uint32_t next_seq;
	struct list early;   /* from next_seq up, by number: beyond a hole, or still in fragments */
	struct list blocked; /* below it, from the first bulk message that is not whole */
};

void recvq_init(struct recvq *recvq);

/* Take in a PARCEL, a FRAGMENT or an ANNOUNCE. */
enum verdict recvq_on_load(struct conn *conn, const struct chunk *chunk, uint64_t now_ns);

/* Whether the parcel numbered @seq would be delivered at once. */
static inline bool recvq_expects(const struct recvq *recvq, uint32_t seq)
{
	return seq == recvq->next_seq && list_empty(&recvq->early) && list_empty(&recvq->blocked);
}

/* Take in the parcel that it expects, which is labelled and so needs no copy. */
enum verdict recvq_on_labelled(struct conn *conn, const struct chunk *chunk, uint64_t now_ns);

/*
 * Take in @count frames with the plain parcels that it expects next, as if they were one parcel of
 * @message_count messages and @body_bytes. That saves each but the first an arrival of its own.
 */
enum verdict recvq_on_run(struct conn *conn, const struct received *frames, uint32_t count,
			  uint32_t message_count, uint32_t body_bytes, uint64_t now_ns);

/* Pass on to the application what a bulk message, now whole, was blocking. False if any is bad. */
bool recvq_unblock(struct conn *conn);

/* Drop what can never be delivered. */
void recvq_end(struct conn *conn);

/* ---- arrival.c ---- */

/* Free @rx_desc. The first returns the credit that it kept; the second frees that too. */
struct credit rx_desc_discard(struct rx_desc *rx_desc);
void rx_desc_free(struct rx_desc *rx_desc);

/* The poll that gave out some of its messages is over. */
void rx_desc_expire(struct rx_desc *rx_desc);

/*
 * The poll that gave out the last messages of the arrival @notice is over. Those of the same
 * connection that follow it go too; returns the first notice after them.
 */
struct event *rx_descs_retire(struct event *notice);

/* Both return 0 or a negative errno. */
int rx_desc_hold(struct rx_desc *rx_desc, uint32_t index);
int rx_desc_release(struct rx_desc *rx_desc, uint32_t index);

#endif

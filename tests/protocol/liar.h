/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A host with no engine behind it: the test makes up its frames, and it says nothing otherwise. It
 * talks to SIM_B, whose healthy peer is SIM_A. Liars take the world's filter, and its key if it
 * has one.
 */
#ifndef SLUICE_TESTS_PROTOCOL_LIAR_H
#define SLUICE_TESTS_PROTOCOL_LIAR_H

#include "proto/handshake.h"
#include "tests/protocol/ops.h"
#include "tests/sim/member.h"

struct liar {
	struct sim *sim;
	unsigned int host;
	uint64_t id; /* and so its mark */
	uint64_t tag;
	struct packet_header header; /* of its next frame */
	uint32_t seq;		     /* of its next parcel */
	struct credit spent;
	struct member member; /* in a sealed world */

	/* What SIM_B has sent to it. */
	uint64_t heard_frames;
	uint64_t heard_bytes;
	struct handshake handshake; /* the latest */
	uint32_t number;	    /* the latest */
	uint32_t first_seq;
	struct credit limit;
	uint16_t signals;
	uint64_t grants;
	uint64_t incast_reports;
	uint64_t refusals;
	uint64_t bulk_frames;
};

/* ops_pair_with() these options for SIM_B, which may be null. Its counters all start alike. */
struct sim *liars_world(const struct sluice_options *options);
/* One that has said nothing, and one that is connected. */
struct liar *liar_new(struct sim *s);
struct liar *liar_connect(struct sim *s);
/* The same, but it offers these feature bits. */
struct liar *liar_connect_with(struct sim *s, uint64_t features);

/* Have SIM_B take in these bytes and their CRC, as if from the address of @from. */
void forge(struct sim *s, unsigned int from, const uint8_t *data, size_t len);
void forge_handshake(struct sim *s, unsigned int from, struct handshake hs);
struct handshake hello_from(uint64_t id);

void liar_say(struct liar *liar, const uint8_t *records, size_t len);
/* Null data stands for zeros. @label goes with an ANNOUNCE, and may be null too. */
void liar_load(struct liar *liar, struct chunk chunk, const struct op_hdr *op_hdr);
/* These two make its next parcel, whatever the credit. */
void liar_announce(struct liar *liar, enum opcode opcode, struct op_hdr op_hdr, uint64_t len);
void liar_send(struct liar *liar, enum opcode opcode, struct op_hdr op_hdr, uint32_t len);
/* The same with an immediate value and data of the test's, in fragments if it is long. */
void liar_send_data(struct liar *liar, enum opcode opcode, struct op_hdr op_hdr, uint64_t imm,
		    const void *data, uint32_t len);
/* Acknowledge all that it has heard. */
void liar_ack(struct liar *liar);
void liar_grant(struct liar *liar, uint32_t seq);
/* Whether it has the credit, once it has asked for more if it must. */
bool liar_affords(struct liar *liar, struct credit cost);

/* SIM_B's record of it. */
const struct sim_peer *liar_peer(const struct liar *liar);
/* Have SIM_B abort it. */
void liar_evict(struct liar *liar);

/* Start a plain message from SIM_A that needs bulk space. */
struct op *send_large_plain(struct sim *s);
/* Every kind of traffic passes between SIM_A and SIM_B, well within a keep-alive period. */
void expect_others_flow(struct sim *s);

#endif

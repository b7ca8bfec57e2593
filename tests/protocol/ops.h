/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tagged sends, receives, puts and gets, each of which keeps its completion. SIM_B is always the
 * receiver or the target, and SIM_A the sender unless another is named.
 */
#ifndef SLUICE_TESTS_PROTOCOL_OPS_H
#define SLUICE_TESTS_PROTOCOL_OPS_H

#include <sys/param.h>

#include "tests/protocol/scenario.h"

#define ANY_TAG UINT64_MAX /* as the bits to ignore */

#define BOTH_RIGHTS (SLUICE_REMOTE_READ | SLUICE_REMOTE_WRITE)

#define SMALL_BYTES 100
#define LARGE_BYTES (100 * KIB)
#define HUGE_BYTES  (4 * MIB) /* the most for a source; it is many round trips under way */

/* One of each way to travel: empty, packed, in fragments, and either side of the eager limit. */
#define LENGTH_COUNT 6
extern const size_t lengths[LENGTH_COUNT];

extern const struct sim_config lossy_world;

/* An operation's context. It lives until ops_destroy(). */
struct op {
	struct iovec iov;
	uint64_t tag;
	uint64_t imm;		   /* unlike any other's */
	uint64_t turn;		   /* of its event among all; zero until that comes */
	struct sluice_event event; /* a second one fails the test */
	bool owns_buffer;
	struct op *next;
};

/* A connected pair whose handler is ops_record(). Any of the pointers may be null. */
struct sim *ops_pair_with(const struct sim_config *config, const struct sluice_options *a,
			  const struct sluice_options *b);
struct sim *ops_pair(void);
/* One more host, connected to SIM_B. */
unsigned int ops_add_sender(struct sim *s);
void ops_destroy(struct sim *s);

/* Gives each event that has a context to that op, and the rest to sim_record(). */
sim_handler_fn ops_record;

/* Bytes to send, unlike their neighbours'. They are shared, so they may not be written. */
struct op *op_source(uint64_t tag, size_t len);
/* A buffer of zeroes. */
struct op *op_sink(size_t len);
void op_free_buffer(struct op *op);
bool is_zero(const void *data, size_t len);

/* Run until @op completes, which must be with @status. */
void await_op(struct sim *s, const struct op *op, int status);
/* @op has not completed by the time that the link is quiet. */
void expect_pending(struct sim *s, const struct op *op);

/* What sluice_send_tagged() gives. */
int try_send(struct sim *s, unsigned int from, struct op *send, uint32_t flags);
/* These ask for a completion, and let time pass only if they are short of credit. */
struct op *send_from(struct sim *s, unsigned int from, uint64_t tag, size_t len);
struct op *send_tag(struct sim *s, uint64_t tag, size_t len);
/* send_tag(), and time for it to arrive. */
struct op *send_ahead(struct sim *s, uint64_t tag, size_t len);

/* SIM_B's handle for SIM_A. */
sluice_peer_t sender_of(struct sim *s);
/* What sluice_recv() gives. */
int try_post(struct sim *s, sluice_peer_t peer, uint64_t tag, uint64_t ignore, struct op *receive);
struct op *post(struct sim *s, sluice_peer_t peer, uint64_t tag, uint64_t ignore, size_t len);
/* From SIM_A, with no mask. */
struct op *post_tag(struct sim *s, uint64_t tag, size_t len);

/* Run until @receive completes, which must be with the whole of @send. */
void expect_delivery(struct sim *s, const struct op *receive, const struct op *send);
/* Post a receive for @send, and expect_delivery(). */
void collect(struct sim *s, const struct op *send);

/* Zeroed memory of SIM_B's, registered. Its tag is its key, and it keeps one event. */
struct op *region_new(struct sim *s, size_t len, uint32_t rights);
/* What sluice_put() or sluice_get() gives. */
int try_access(struct sim *s, enum sluice_op kind, struct op *op, sluice_key_t key, uint64_t offset,
	       uint32_t flags);
/* A put or a get, which joins the backlog if it must. */
struct op *start_access(struct sim *s, enum sluice_op kind, sluice_key_t key, uint64_t offset,
			size_t len, uint32_t flags);

#endif

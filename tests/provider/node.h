/* SPDX-License-Identifier: BSD-3-Clause */
/* An endpoint with all that it needs, made through libfabric alone and kept to loopback. */
#ifndef SLUICE_TESTS_PROVIDER_NODE_H
#define SLUICE_TESTS_PROVIDER_NODE_H

#include <netinet/in.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/suite.h"

#define API	   FI_VERSION(1, 17)
#define LONG_BYTES (1 << 20)
#define PATIENT_MS 20000

#define ANY	  FI_ADDR_UNSPEC
#define ONE_SIDED (FI_RMA | FI_ATOMIC)
#define REMOTE	  (FI_REMOTE_READ | FI_REMOTE_WRITE)

#define OK(call)	ck_assert_int_eq(call, 0)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

struct node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq; /* for receives, and for sends unless they have their own */
	struct fid_cq *tx_cq;
	struct fid_ep *ep;
	struct fid_cntr *cntr; /* if the recipe has it count anything */
	struct fid_mr *mr;     /* once node_expose() has run */
	struct sockaddr_in name;
};

/* How to make one. Zero gives one queue for all completions, and no lock. */
struct recipe {
	enum fi_threading threading;
	uint64_t caps; /* beside those for messages */
	int mr_mode;
	uint64_t bind_flags;
	uint64_t counted; /* the flags that a counter is bound with */
	bool two_queues;
	const struct sockaddr_in *name;
};

/* Two nodes, each first in the other's address vector, once pair_open() has run. */
extern struct node a, b;
#define OTHER ((fi_addr_t)0)

/* Hints that choose the provider and ask nothing else. */
struct fi_info *hints_new(void);

/* All but fi_enable(). */
void node_prepare(struct node *node, struct recipe recipe);
void node_open(struct node *node, struct recipe recipe);
void node_close(struct node *node);
fi_addr_t node_meet(struct node *node, const struct sockaddr_in *name);

/* Register the node's one region, in place of any earlier one. Returns its key. */
uint64_t node_expose(struct node *node, void *base, size_t len, uint64_t access);

void pair_open_with(struct recipe recipe);
void pair_open(void);
void pair_close(void);

/* A case for tests that make their own nodes, or with @paired, for those that use the pair. */
TCase *case_add(Suite *suite, const char *name, bool paired);

/* A case whose tests make their own nodes, and are run on shared memory as well. */
TCase *case_add_shm(Suite *suite, const char *name);

/* Wait for the next entry, which must have @context and @err. */
struct fi_cq_err_entry expect_on(struct fid_cq *cq, const void *context, int err);
#define expect(node, context, err) expect_on((node)->cq, context, err)

/* Wait for the next entry, which must be a success. Returns its source. */
fi_addr_t expect_source(struct node *node);

/* No entry comes for a little while. */
void expect_nothing(struct node *node);

/* fi_trecvmsg() into one buffer. */
ssize_t receive_with(struct node *node, void *buf, size_t len, fi_addr_t from, uint64_t tag,
		     void *context, uint64_t flags);

/* fi_tsendmsg() of one buffer to OTHER. */
ssize_t send_with(struct node *node, const void *buf, size_t len, uint64_t tag, void *context,
		  uint64_t flags);

/* Send a short message to OTHER, and wait until it has arrived. */
void deliver(struct node *node, const char *text, uint64_t tag);

/* @len bytes on the heap, no two neighbours alike. */
uint8_t *pattern_new(size_t len);

uint64_t now_ms(void);

/* Catch what the provider logs from now on. */
void log_catch(void);
bool log_has(const char *text);

void add_setup_cases(Suite *suite);
void add_transfer_cases(Suite *suite);
void add_peer_cases(Suite *suite);
void add_move_cases(Suite *suite);
void add_waiting_cases(Suite *suite);
void add_rma_cases(Suite *suite);
void add_atomic_cases(Suite *suite);
void add_counter_cases(Suite *suite);
void add_multi_cases(Suite *suite);
void add_source_cases(Suite *suite);
void add_delivery_cases(Suite *suite);
void add_eager_cases(Suite *suite);
void add_shared_cases(Suite *suite);

#endif

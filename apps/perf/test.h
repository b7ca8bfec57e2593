/* SPDX-License-Identifier: BSD-3-Clause */
/* A test: a kind of traffic, its defaults, its figure of merit and what it is held against. */
#ifndef SLUICE_APPS_PERF_TEST_H
#define SLUICE_APPS_PERF_TEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TEST_MAX_BYTES	   (UINT32_C(16) << 20)
#define TEST_MAX_WINDOW	   65536
#define TEST_MAX_PEERS	   1000
#define TEST_MAX_BASELINES 2

struct operation;
struct session;

enum figure {
	FIGURE_ROUND_TRIP, /* the median, in microseconds */
	FIGURE_MESSAGES,   /* a second */
	FIGURE_GIGABITS,   /* of payload, a second */
	FIGURE_CPU,	   /* microseconds of both sides, for each message */
};

/* All that the listener needs to know of a slice. */
struct plan {
	char test[16];
	uint32_t size;
	uint32_t window; /* zero for as much as credit allows */
	uint32_t no_pack;
	uint32_t op;   /* an index into `operations` */
	uint32_t rate; /* messages that fall due each second */
	uint32_t peers;
	uint32_t bulk_bytes; /* of each message in a transfer beside the test's own */
	uint32_t slice;
	uint32_t raw_frame_bytes; /* zero in a slice of Sluice's traffic */
	uint32_t raw_payload_bytes;
	uint64_t key; /* of the sender's region, if the operation has one */
};

/* Traffic that alternates with a test's own: raw frames with --floor, or always another @test. */
struct baseline {
	const char *key;   /* in the JSON */
	const char *label; /* in the text */
	bool full_frames;  /* the path's largest, and not the size of Sluice's for one message */
	void (*drive)(struct session *s, uint64_t end_ticks); /* of raw frames */
	const struct test *test;
};

struct test {
	const char *name; /* by which the listener finds its part */
	const char *summary;
	const char *noun;  /* what it counts, in the plural */
	const char *timed; /* what it times, if not a round trip */
	enum figure figure;
	struct plan defaults; /* with no rate, peers or bulk_bytes here, it takes no such option */
	uint32_t default_flows;
	bool takes_window;
	bool takes_op;
	bool bare_replies; /* they are empty, and not as long as the request */
	bool in_rounds;	   /* an lcore's flows each make one call, and then wait for each other */
	bool has_extras; /* the client connects more than once, so the listener cannot be a group */
	const struct operation *operation; /* its own way to send and check, if it has one */
	/* The client's side of a slice: make traffic until @end_ticks. */
	void (*drive)(struct session *s, uint64_t end_ticks);
	/* The listener's side: take it until the next control message. Null if there is none. */
	void (*serve)(struct session *s);
	/* For several flows on an lcore, one turn of each side: send what is due, and count it. */
	unsigned int (*offer)(struct session *s);  /* null if there can be only one flow */
	unsigned int (*answer)(struct session *s); /* null if messages get no reply */
	struct baseline baselines[TEST_MAX_BASELINES];
};

extern const struct test test_latency, test_rate, test_rpc, test_bandwidth, test_credits,
	test_peers, test_load, test_cpu, test_wake, test_mixed, test_overlap, test_incast,
	test_alltoall;

/* Every test, and then null. */
extern const struct test *const tests[];

const struct test *test_find(const char *name);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* A test: a kind of traffic, its defaults, its figure of merit and what it is held against. */
#ifndef SLUICE_APPS_PERF_TEST_H
#define SLUICE_APPS_PERF_TEST_H

#include "apps/perf/session.h"

#define TEST_MAX_BASELINES 2

enum figure {
	FIGURE_ROUND_TRIP, /* the median, in microseconds */
	FIGURE_MESSAGES,   /* a second */
	FIGURE_GIGABITS,   /* of payload, a second */
	FIGURE_CPU,	   /* microseconds of both sides, for each message */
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
	/* The same with a mix of sizes, so that a listener with no mixes refuses; or null. */
	const char *mix_name;
	const char *summary;
	const char *noun;  /* what it counts, in the plural */
	const char *timed; /* what it times, if not a round trip */
	enum figure figure;
	struct plan defaults; /* with no rate, peers or bulk_bytes here, it takes no such option */
	uint32_t default_flows;
	enum replies replies;
	enum sluice_priority priority; /* of the first connection */
	bool takes_window;
	bool takes_op;
	bool in_rounds;	 /* an lcore's flows each make one call, and then wait for each other */
	bool has_extras; /* the client connects more than once, so the listener cannot be a group */
	bool has_lanes;	 /* its first extra connections are lanes */
	bool even_gaps;	 /* calls fall due at `rate` evenly, and not at random */
	bool client_sleeps;		   /* until the next is due */
	bool in_turn;			   /* it computes after a transfer, and not during it */
	const struct operation *operation; /* its own way to send and check, if it has one */
	/* The client's side of a slice: make traffic until @end_ticks. */
	void (*drive)(const struct test *test, struct session *s, uint64_t end_ticks);
	/* The listener's side: take it until the next control message. Null if there is none. */
	void (*serve)(struct session *s);
	/* One turn of one of several flows: send what is due. Null if there can be only one. */
	unsigned int (*offer)(struct session *s);
	struct baseline baselines[TEST_MAX_BASELINES];
};

extern const struct test test_latency, test_rate, test_bandwidth, test_incast, test_alltoall,
	test_feed, test_rpc, test_fanin;

/* Every test, and then null. */
extern const struct test *const tests[];

/* The test that has @name, or with @mix has it as its `mix_name`; or null. */
const struct test *test_find(const char *name, bool mix);

/* On either side: start a slice of @test on @s, as @plan says. */
void test_begin(const struct test *test, struct session *s, const struct plan *plan);

/* The listener's turn in a test with replies: send those that are owed, and count them. */
unsigned int test_answer(struct session *s);

#endif

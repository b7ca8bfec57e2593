/* SPDX-License-Identifier: BSD-3-Clause */
/* A test is a kind of traffic, with its defaults, its figure of merit and its raw floors. */
#ifndef SLUICE_APPS_PERF_TEST_H
#define SLUICE_APPS_PERF_TEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TEST_MAX_BYTES	(UINT32_C(16) << 20)
#define TEST_MAX_WINDOW 65536
#define TEST_MAX_FLOORS 2

struct session;

enum figure {
	FIGURE_ROUND_TRIP, /* the median, in microseconds */
	FIGURE_MESSAGES,   /* a second */
	FIGURE_GIGABITS,   /* of payload, a second */
};

/* Traffic with no protocol, straight on the driver. */
struct floor {
	const char *key;   /* in the JSON */
	const char *label; /* in the text */
	bool full_frames;  /* the path's largest, and not the size of Sluice's for one message */
	void (*drive)(struct session *s, uint64_t end_ticks);
};

struct test {
	const char *name;
	const char *summary;
	const char *noun; /* what it counts, in the plural */
	enum figure figure;
	uint32_t default_size;
	uint32_t default_window; /* zero for as much as credit allows */
	bool fixed_window;
	/* The client's side of a slice: make traffic until @end_ticks. */
	void (*drive)(struct session *s, uint64_t end_ticks);
	/* The listener's side: take it until the next control message. */
	void (*serve)(struct session *s);
	/* For several flows on an lcore, one turn of each side: send what is due, and count it. */
	unsigned int (*offer)(struct session *s);
	unsigned int (*answer)(struct session *s); /* null if messages get no reply */
	struct floor floors[TEST_MAX_FLOORS];
};

extern const struct test test_latency, test_rate, test_rpc, test_bandwidth;

/* Every test, and then null. */
extern const struct test *const tests[];

const struct test *test_find(const char *name);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * trip CPU CPU: print the nanoseconds that a cache line takes there and back. A host that moves
 * its guest's CPUs changes this severalfold, and with it any figure for shared memory.
 */
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "drivers/number.h"

#define BATCHES 20
#define TRIPS	1000

static alignas(128) atomic_uint ball;

static void pin(const char *text)
{
	cpu_set_t set = { 0 };
	uint16_t cpu;

	if (number_parse_u16(text, &cpu))
		CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) != 0) {
		(void)fprintf(stderr, "trip: cannot run on CPU \"%s\"\n", text);
		exit(EXIT_FAILURE);
	}
}

static void rally(unsigned int parity, unsigned int trips)
{
	while (trips-- > 0) {
		unsigned int hits;

		while ((hits = atomic_load_explicit(&ball, memory_order_acquire)) % 2 != parity)
			continue;
		atomic_store_explicit(&ball, hits + 1, memory_order_release);
	}
}

static void *partner(void *cpu)
{
	pin(cpu);
	rally(1, BATCHES * TRIPS);
	return NULL;
}

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
	long best_ns = INT32_MAX;
	pthread_t thread;

	if (argc != 3 || pthread_create(&thread, NULL, partner, argv[2]) != 0)
		return EXIT_FAILURE;
	pin(argv[1]);
	for (int i = 0; i < BATCHES; i++) {
		const long start_ns = now_ns();

		rally(0, TRIPS);

		const long took_ns = now_ns() - start_ns;

		best_ns = took_ns < best_ns ? took_ns : best_ns;
	}
	pthread_join(thread, NULL);
	printf("%ld\n", best_ns / TRIPS);
	return EXIT_SUCCESS;
}

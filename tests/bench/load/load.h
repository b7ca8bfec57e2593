/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef SLUICE_TESTS_BENCH_LOAD_LOAD_H
#define SLUICE_TESTS_BENCH_LOAD_LOAD_H

#include <netinet/in.h>

#include "tests/bench/load/meter.h"

#define MAX_CALL_BYTES (1u << 20)
#define REPLY_BYTES    8

struct job {
	const char *transport;
	struct sockaddr_in address; /* the listener's */
	uint64_t call_bytes;	    /* zero for a stream */
	uint64_t absent_hosts;
};

/* Each starts the meter once it is set up, and returns when the run is over. */
void over_sluice_listen(const struct job *job, struct meter *meter);
void over_sluice_connect(const struct job *job, struct meter *meter);
void over_tcp_listen(const struct job *job, struct meter *meter);
void over_tcp_connect(const struct job *job, struct meter *meter);

#endif

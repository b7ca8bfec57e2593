/* SPDX-License-Identifier: BSD-3-Clause */
/* Fails one of the calls that our code makes to the C library, the kernel, DPDK or libbpf. */
#ifndef SLUICE_TESTS_SETUP_FAULTS_H
#define SLUICE_TESTS_SETUP_FAULTS_H

#include <stdbool.h>

struct fault {
	const char *call; /* null if fewer calls were made */
	int err;	  /* the errno that it gave */
};

/* Fail this thread's @nth call from now, counting from 1; with @lasting, all after it too. */
void fault_arm(unsigned int nth, bool lasting);

/* Let calls succeed again, and return the first that was failed. */
struct fault fault_disarm(void);

#endif

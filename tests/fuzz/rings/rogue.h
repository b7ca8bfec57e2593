/* SPDX-License-Identifier: BSD-3-Clause */
/* The far end of a channel, which keeps to its rules only as far as the tape likes. */
#ifndef SLUICE_TESTS_FUZZ_RINGS_ROGUE_H
#define SLUICE_TESTS_FUZZ_RINGS_ROGUE_H

#include "drivers/shm/channel.h"
#include "tests/fuzz/fuzz.h"

#define MAX_STEPS 64

/* Put some datagrams to @host, take some, arm, or write over the shared memory. */
void rogue_act(struct tape *tape, struct channel *rogue, uint32_t host);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocks of counters with no engine behind them, which a test fills as it likes. */
#ifndef SLUICE_TESTS_APPS_FORGED_H
#define SLUICE_TESTS_APPS_FORGED_H

#include "core/counters.h"
#include "drivers/switch/counters.h"
#include "tests/apps/program.h"

/* Each is sound and asleep, and has one slot in use. */
struct counters *forge_endpoint(int *fd);
struct switch_counters *forge_switch(void);

/* Start `sluice COMMAND PID OPTIONS`. */
struct program watch_start(const char *command, pid_t pid, const char *options);

#endif

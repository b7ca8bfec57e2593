/* SPDX-License-Identifier: BSD-3-Clause */
/* Running sluice perf, and reading its JSON. */
#ifndef SLUICE_TESTS_APPS_PERF_RUNS_H
#define SLUICE_TESTS_APPS_PERF_RUNS_H

#include <jansson.h>
#include <stdbool.h>

#include "tests/apps/program.h"

#define BRIEFLY " --seconds 0.05 --json"
#define TO	" --to " ADDRESS MEMIF

/* One that TO reaches, with @more options. */
struct program listener_start(const char *more);

/* Start @command with a terminal for stderr, and return once its live line shows progress. */
struct program start_measuring(const char *command);

/* Wait for @program to succeed, and give what it printed. */
json_t *result_of(struct program program);
double number(const json_t *object, const char *key);

/* Require figures that agree with each other, and round trips only of @calls. */
void check_totals(const json_t *totals, bool calls);

/* The same of the ratios in a floor or a baseline. */
void check_comparison(const json_t *other, bool timed);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* One frame of `sluice stat`. It is made as JSON, and the table is drawn from that. */
#ifndef SLUICE_APPS_STAT_FRAME_H
#define SLUICE_APPS_STAT_FRAME_H

#include <stdio.h>

#include "apps/stat/sample.h"

/* The keys are in docs/watching.md. Null if memory ran out. */
json_t *stat_describe(const struct survey *now, const struct survey *before);

void stat_draw(FILE *out, const json_t *frame);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The daemon's socket in the file system, whose permissions decide who may attach. */
#ifndef SLUICE_APPS_SLUICED_LISTENER_H
#define SLUICE_APPS_SLUICED_LISTENER_H

#include "apps/sluiced/settings.h"

/* Return the listening socket, or report the failure and return -1. */
int listener_open(const struct settings *settings);

void listener_close(const struct settings *settings, int fd);

#endif

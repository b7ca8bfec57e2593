/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef SLUICE_APPS_SLUICED_SERVE_H
#define SLUICE_APPS_SLUICED_SERVE_H

#include "apps/sluiced/settings.h"

/* Be the daemon until SIGINT or SIGTERM. False if it could not start, which it has reported. */
bool serve(const struct settings *settings);

#endif

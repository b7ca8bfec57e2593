/* SPDX-License-Identifier: BSD-3-Clause */
/* The key log, with which sealed packets can be read. docs/watching.md has its lines. */
#ifndef SLUICE_CORE_KEY_LOG_H
#define SLUICE_CORE_KEY_LOG_H

#include "drivers/driver.h"
#include "proto/path/path.h"

#define KEY_LOG_LABEL "SLUICE_PACKET_KEY"

/* Open the file that $SLUICE_KEY_LOG names, if any, and leave a warning in @error. */
int key_log_open(int *fd, struct driver_error *error);

/* Add the first key of each direction of @path. */
void key_log_write(int fd, const struct path *path);

#endif

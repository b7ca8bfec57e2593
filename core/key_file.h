/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding and reading an endpoint's key file, and making a line for one. */
#ifndef SLUICE_CORE_KEY_FILE_H
#define SLUICE_CORE_KEY_FILE_H

#include <limits.h>

#include "drivers/mapping.h"
#include "proto/seal/keys.h"

/* If *@path is null, take it from the environment. It stays null if there are to be no keys. */
int key_file_choose(const char **path, struct driver_error *error);

/* Write a name for @given that outlasts a change of folder. Symbolic links stay, to be moved. */
int key_file_anchor(const char *given, char path[PATH_MAX], struct driver_error *error);

/* The ring is in memory of its own, which no core file shows. */
int key_file_read(const char *path, struct keyring **ring, struct driver_error *error);

/* Wipe and free @ring, which may be null. */
void key_file_drop(struct keyring *ring);

/* Write the line for a new key, which the caller is to wipe. -EINVAL if @name is no name. */
int key_file_make_line(const char *name, char line[KEY_LINE_BYTES]);

/* Wipe what calls that have returned may have left of a key on the stack. */
void key_wipe_stack(void);

#endif

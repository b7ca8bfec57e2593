/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who owns each port. A deed is an open, locked file named for its port, in a folder that only the
 * daemon can enter. The client holds the only descriptor, so the kernel keeps the lock for exactly
 * as long as the client lives, whatever becomes of the daemon.
 */
#ifndef SLUICE_APPS_SLUICED_DEEDS_H
#define SLUICE_APPS_SLUICED_DEEDS_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Open the folder beside @socket_path, as its only daemon, and return its descriptor, which holds
 * that claim. On failure, report it and return -1.
 */
int deeds_open(const char *socket_path);

/* A new deed to @port; -EADDRINUSE while someone holds one; or another negative errno. */
int deed_issue(int folder_fd, uint16_t port);

/* Whether @fd, which came from a client, is the deed to @port. */
bool deed_is_good(int folder_fd, uint16_t port, int fd);

/* Remove the file of @port. False, and it stays, if its deed is still held. */
bool deed_tidy(int folder_fd, uint16_t port);

#endif

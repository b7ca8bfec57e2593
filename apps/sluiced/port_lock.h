/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who owns each port. A port lock is an open, locked file named for its port, in a folder that only
 * the daemon can enter. The client holds the only descriptor, so the kernel keeps the lock for
 * exactly as long as the client lives, whatever becomes of the daemon.
 */
#ifndef SLUICE_APPS_SLUICED_PORT_LOCK_H
#define SLUICE_APPS_SLUICED_PORT_LOCK_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Open the folder beside @socket_path, as its only daemon, and return its descriptor, which holds
 * that claim. On failure, report it and return -1.
 */
int port_locks_open(const char *socket_path);

/* A new lock on @port; -EADDRINUSE while someone holds one; or another negative errno. */
int port_lock_issue(int folder_fd, uint16_t port);

/* Whether @fd, which came from a client, is the lock on @port. */
bool port_lock_is_good(int folder_fd, uint16_t port, int fd);

/* Remove the file of @port. False, and it stays, if its lock is still held. */
bool port_lock_tidy(int folder_fd, uint16_t port);

#endif

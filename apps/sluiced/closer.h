/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Threads that close descriptors for the loop. A client can make a close wait without end: of a
 * descriptor that it sent, such as a lingering TCP socket, or of a socket that has one queued.
 * Such a thread cannot be joined, so they all last as long as the process.
 */
#ifndef SLUICE_APPS_SLUICED_CLOSER_H
#define SLUICE_APPS_SLUICED_CLOSER_H

#include <stdbool.h>

#define CLOSER_BACKLOG 64

/* Once. On failure, report it and return false. */
bool closer_start(void);

/* Have *@fd closed, unless it is -1, and set it to that. Never waits. */
void closer_take(int *fd);

/* Whether CLOSER_BACKLOG closes are unfinished, so that no more work should be invited. */
bool closer_is_full(void);

/* To be watched with EPOLLET, and not read: it fires each time that a full backlog eases. */
int closer_eased_fd(void);

#endif

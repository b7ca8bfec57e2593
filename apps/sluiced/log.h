/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef SLUICE_APPS_SLUICED_LOG_H
#define SLUICE_APPS_SLUICED_LOG_H

/* Write one line to stderr, whatever bytes the arguments hold. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif

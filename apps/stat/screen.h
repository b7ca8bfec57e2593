/* SPDX-License-Identifier: BSD-3-Clause */
/* The whole terminal, for the live view. */
#ifndef SLUICE_APPS_STAT_SCREEN_H
#define SLUICE_APPS_STAT_SCREEN_H

#include <stdbool.h>

/* False if stdin and stdout are not a terminal that can do it. */
bool screen_open(void);
void screen_close(void);

/* Show @text, which is lines of printable ASCII from malloc(). The screen frees it. */
void screen_show(char *text);

/* Wait up to @ms for a key, and act on it. False if the user has quit. */
bool screen_attend(int ms);

#endif

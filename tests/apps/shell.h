/* SPDX-License-Identifier: BSD-3-Clause */
/* Other people's programs, with which the tests look at what ours made. */
#ifndef SLUICE_TESTS_APPS_SHELL_H
#define SLUICE_TESTS_APPS_SHELL_H

/* Reads a file with our dissector, and with none of the user's settings. */
#define TSHARK "HOME=. XDG_CONFIG_HOME=. tshark -n -X lua_script:'" DISSECTOR "'"

/* Run a shell line, require that it succeeds, and give its output until the next call. */
const char *shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif

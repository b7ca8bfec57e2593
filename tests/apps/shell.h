/* SPDX-License-Identifier: BSD-3-Clause */
/* Other people's programs, with which the tests look at what ours made. */
#ifndef SLUICE_TESTS_APPS_SHELL_H
#define SLUICE_TESTS_APPS_SHELL_H

/*
 * Reads a file of the scratch folder with our dissector, and with none of the user's settings.
 * Wireshark 4.4 loads no script for root, so root runs it as nobody.
 */
#define TSHARK                                                                                     \
	"cp -f '" DISSECTOR "' sluice.lua && chmod -R a+rX . && HOME=. XDG_CONFIG_HOME=. "         \
	"$([ $(id -u) != 0 ] || echo setpriv --reuid 65534 --regid 65534 --clear-groups) "         \
	"tshark -n -X lua_script:sluice.lua"

/* Run a shell line, require that it succeeds, and give its output until the next call. */
const char *shell(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif

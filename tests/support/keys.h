/* SPDX-License-Identifier: BSD-3-Clause */
/* A key file for a test that has a folder of its own. */
#ifndef SLUICE_TESTS_SUPPORT_KEYS_H
#define SLUICE_TESTS_SUPPORT_KEYS_H

#include <check.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OLD_KEY_LINE "fleet 00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff\n"
#define NEW_KEY_LINE "fleet ffeeddccbbaa99887766554433221100ffeeddccbbaa99887766554433221100\n"

/* Seal every endpoint from here on, with the keys of @lines. */
static inline void keys_use(const char *lines)
{
	const int fd = open("keys", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);

	ck_assert_int_eq(write(fd, lines, strlen(lines)), strlen(lines));
	ck_assert_int_eq(close(fd), 0);
	ck_assert_int_eq(setenv("SLUICE_KEY_FILE", "keys", 1), 0);
}

#endif

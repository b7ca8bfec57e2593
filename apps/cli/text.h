/* SPDX-License-Identifier: BSD-3-Clause */
/* Text that is not ours, on its way to a terminal or a log. */
#ifndef SLUICE_APPS_CLI_TEXT_H
#define SLUICE_APPS_CLI_TEXT_H

/* The header wants one of its two strnvis() chosen, though we call neither. */
#define LIBBSD_NETBSD_VIS 1

#include <bsd/vis.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define TEXT_MAX_BYTES 1024

struct text_shown {
	char text[4 * TEXT_MAX_BYTES + 1];
};

/* The start of @text as one line of printable ASCII, with every other byte as a C escape. */
static inline struct text_shown text_show(const char *text)
{
	struct text_shown shown;

	strvisx(shown.text, text, strnlen(text, TEXT_MAX_BYTES),
		VIS_CSTYLE | VIS_OCTAL | VIS_TAB | VIS_NL | VIS_NOLOCALE);
	return shown;
}

static inline __attribute__((format(printf, 1, 0))) struct text_shown
text_format(const char *format, va_list args)
{
	char text[TEXT_MAX_BYTES];

	vsnprintf(text, sizeof(text), format, args);
	return text_show(text);
}

#endif

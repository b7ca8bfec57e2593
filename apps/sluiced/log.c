/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/sluiced/log.h"

#include <err.h>

#include "apps/cli/text.h"

void log_line(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	warnx("%s", text_format(format, args).text);
	va_end(args);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/apps/shell.h"

#include <stdarg.h>
#include <stdio.h>

#include "tests/support/suite.h"

const char *shell(const char *format, ...)
{
	static char output[1 << 20];
	char line[4096];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);

	FILE *pipe = popen(line, "r");

	ck_assert_ptr_nonnull(pipe);
	output[fread(output, 1, sizeof(output) - 1, pipe)] = '\0';
	ck_assert_msg(pclose(pipe) == 0, "'%.500s' failed: %.1000s", line, output);
	return output;
}

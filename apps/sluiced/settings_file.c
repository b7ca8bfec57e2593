/* SPDX-License-Identifier: BSD-3-Clause */
/* The config file. inih parses it; we feed it the lines, so that each fault can name its own. */
#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "apps/sluiced/log.h"
#include "apps/sluiced/settings.h"

#define MAX_LINES 10000

struct reading {
	struct settings *settings;
	FILE *file;
	int line;
	int room;			/* for a line */
	int set_at[SETTINGS_KEY_COUNT]; /* the line that set each key, or zero */
	char fault[512];		/* reading stops at the first */
};

/* Returns what tells inih that a line is bad. */
static __attribute__((format(printf, 2, 3))) int reading_fail(struct reading *reading,
							      const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(reading->fault, sizeof(reading->fault), format, args);
	va_end(args);
	return 0;
}

/* inih would cut a long line in two, and take an indented one as more of the value above. */
static char *line_read(char *text, int room, void *arg)
{
	struct reading *reading = arg;
	int len = 0;

	/* After a line that fills its room, inih 59 asks for the rest of it, with less room. */
	if (reading->fault[0] != '\0' || feof(reading->file) || room < reading->room)
		return NULL;
	reading->room = room;
	if (++reading->line > MAX_LINES)
		reading_fail(reading, "the file has over %d lines", MAX_LINES);
	for (int c, last = 0;
	     reading->fault[0] == '\0' && (c = getc(reading->file)) != '\n' && c != EOF; last = c) {
		if (c == '\0' || last == '\r')
			reading_fail(reading, "this is not UTF-8 text with LF or CRLF line ends");
		else if (isspace(c) && (len == 0 || len == room - 1))
			continue; /* white space at either end takes no room */
		else if (len == room - 1)
			reading_fail(reading, "the line is longer than %d bytes", room - 1);
		else
			text[len++] = (char)c;
	}
	if (ferror(reading->file))
		reading_fail(reading, "%s", strerror(errno));
	text[len] = '\0';
	return reading->fault[0] == '\0' ? text : NULL;
}

static int pair_take(void *arg, const char *section, const char *name, const char *value)
{
	struct reading *reading = arg;
	size_t i = 0;

	while (i < SETTINGS_KEY_COUNT && strcmp(settings_keys[i].name, name) != 0)
		i++;
	if (section[0] != '\0')
		return reading_fail(reading, "the file has no sections; remove [%s]", section);
	if (i == SETTINGS_KEY_COUNT)
		return reading_fail(reading, "unknown key '%s'; `sluiced --help` lists them", name);
	if (reading->set_at[i] != 0)
		return reading_fail(reading, "%s is already set on line %d", name,
				    reading->set_at[i]);
	if (strpbrk(value, "#\"'") != NULL)
		return reading_fail(reading, "write the value with no quotes and no # comment");
	reading->set_at[i] = reading->line;
	if (!settings_keys[i].parse(reading->settings, value))
		return reading_fail(reading, "%s takes %s, not '%s'", name, settings_keys[i].takes,
				    value);
	return 1;
}

bool settings_read(struct settings *settings, const char *path)
{
	struct reading reading = { .settings = settings, .file = fopen(path, "re") };

	if (reading.file == NULL) {
		log_line("cannot read %s: %s", path, strerror(errno));
		return false;
	}

	const int bad_line = ini_parse_stream(line_read, &reading, pair_take, &reading);

	fclose(reading.file);
	if (bad_line != 0 && (bad_line < reading.line || reading.fault[0] == '\0'))
		log_line("%s:%d: expected 'key = value'", path, bad_line);
	else if (reading.fault[0] != '\0')
		log_line("%s:%d: %s", path, reading.line, reading.fault);
	return bad_line == 0 && reading.fault[0] == '\0';
}

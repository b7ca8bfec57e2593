/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "apps/cli/text.h"

#define MIN_SECONDS 0.001
#define MAX_SECONDS 86400.0
#define JSON_DIGITS 6

atomic_bool cli_interrupted;

static char program[32] = "sluice";

static atomic_int interrupt_fd = -1;

static void on_signal(int number)
{
	const int saved = errno;

	cli_interrupted = true;
	eventfd_write(interrupt_fd, 1);
	errno = saved;
}

int cli_interrupt_fd(void)
{
	if (interrupt_fd < 0)
		interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return interrupt_fd;
}

void cli_start(const char *command)
{
	const struct sigaction stop = { .sa_handler = on_signal,
					.sa_flags = SA_RESTART | SA_RESETHAND };

	snprintf(program, sizeof(program), "sluice %s", command);
	sigaction(SIGINT, &stop, NULL);
	sigaction(SIGTERM, &stop, NULL);
	/* A closed pipe is then a failed write, and there is time to tell the peer. */
	signal(SIGPIPE, SIG_IGN);
}

static __attribute__((format(printf, 1, 0))) void complain(const char *format, va_list args)
{
	fprintf(stderr, "%s: %s\n", program, text_format(format, args).text);
}

int cli_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	return EXIT_FAILURE;
}

int cli_usage(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	fprintf(stderr, "Try '%s --help'.\n", program);
	return EXIT_USAGE;
}

void cli_warn(const char *text)
{
	fprintf(stderr, "%s: warning: %s\n", program, text_show(text).text);
}

bool cli_print_json(json_t *object)
{
	if (!object) {
		cli_fail("cannot make JSON; are the arguments UTF-8?");
		return false;
	}
	/* main() finds a failed write. */
	json_dumpf(object, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(JSON_DIGITS));
	putchar('\n');
	json_decref(object);
	return true;
}

int cli_next_option(int argc, char **argv, const struct option *options)
{
	argv[0] = program; /* getopt starts its own messages with this */

	const int option = getopt_long(argc, argv, "h", options, NULL);

	if (option == '?')
		fprintf(stderr, "Try '%s --help'.\n", program);
	return option;
}

bool cli_size(const char *option, const char *text, uint64_t min, uint64_t max, uint64_t *value)
{
	static const char units[] = "kmg";
	char *end;
	const uint64_t number = strtoull(text, &end, 10);
	const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
	const unsigned int shift = unit ? 10 * (unsigned int)(unit - units + 1) : 0;

	if (!isdigit((unsigned char)text[0]) || end[unit ? 1 : 0] != '\0' ||
	    number > max >> shift || number << shift < min) {
		cli_usage("%s takes a number from %" PRIu64 " to %" PRIu64
			  ", with k or M if you like, not '%s'",
			  option, min, max, text);
		return false;
	}
	*value = number << shift;
	return true;
}

bool cli_seconds(const char *option, const char *text, uint64_t *value_ns)
{
	char *end;
	const double seconds = strtod(text, &end);

	if (*end != '\0' || !(seconds >= MIN_SECONDS && seconds <= MAX_SECONDS)) {
		cli_usage("%s takes seconds from %g to %g, not '%s'", option, MIN_SECONDS,
			  MAX_SECONDS, text);
		return false;
	}
	*value_ns = (uint64_t)(seconds * (double)SECOND_NS);
	return true;
}

bool cli_make_private(int fd)
{
	struct stat file;

	return fstat(fd, &file) == 0 &&
	       (!S_ISREG(file.st_mode) || !(file.st_mode & (S_IRWXG | S_IRWXO)) ||
		fchmod(fd, file.st_mode & S_IRWXU) == 0);
}

uint64_t cli_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What the sub-commands share: messages, option values and signals. */
#ifndef SLUICE_APPS_CLI_CLI_H
#define SLUICE_APPS_CLI_CLI_H

#include <getopt.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define MICROSECOND_NS UINT64_C(1000)
#define MILLISECOND_NS UINT64_C(1000000)
#define SECOND_NS      UINT64_C(1000000000)

#define EXIT_USAGE 2

/* The sub-commands. Each gets its own name as argv[0], and returns the exit status. */
int perf_main(int argc, char **argv);
int cat_main(int argc, char **argv);
int ping_main(int argc, char **argv);
int stat_main(int argc, char **argv);
int capture_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int keygen_main(int argc, char **argv);
int unseal_main(int argc, char **argv);

/* Set by SIGINT and SIGTERM. A second signal of the same kind ends the process. */
extern atomic_bool cli_interrupted;

/*
 * A descriptor that such a signal leaves readable, whichever thread it reaches. The first call
 * makes it, or gives -1; after that, look at cli_interrupted before each sleep on it and none is
 * missed.
 */
int cli_interrupt_fd(void);

/* Put @command in all messages from now on, and catch the signals. */
void cli_start(const char *command);

/* Print a line on stderr, and return EXIT_FAILURE or EXIT_USAGE. */
int cli_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int cli_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

void cli_warn(const char *text);

/* Print @object on stdout and free it. If it is null, report that and return false. */
bool cli_print_json(json_t *object);

/* As getopt_long(), with -h. Gives '?' after it has reported a usage error. */
int cli_next_option(int argc, char **argv, const struct option *options);

/* Read the value of @option, or report a usage error and return false. */
bool cli_size(const char *option, const char *text, uint64_t min, uint64_t max, uint64_t *value);
bool cli_seconds(const char *option, const char *text, uint64_t *value_ns);

/* If @fd is an ordinary file, leave it to its owner alone. False, with errno set, on failure. */
bool cli_make_private(int fd);

/* What goes before "as NAME", of a peer that has proved that key. */
static inline const char *cli_sealed_words(bool sealed)
{
	return sealed ? "sealed" : "not sealed but proved";
}

uint64_t cli_clock_ns(clockid_t clock);

static inline uint64_t cli_now_ns(void)
{
	return cli_clock_ns(CLOCK_MONOTONIC);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the real programs as a user would, in a scratch folder. One that hangs times out. */
#ifndef SLUICE_TESTS_APPS_PROGRAM_H
#define SLUICE_TESTS_APPS_PROGRAM_H

#include <sys/types.h>

#include "tests/support/suite.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define MEMIF	" --dev memif:link"
#define ADDRESS "198.18.0.1:7000"

struct program {
	pid_t pid;
	int out; /* files that capture its output */
	int err;
};

/* Zero leaves the default: empty input, and captured output. */
struct streams {
	int in;
	int out;
	int err;
};

/* A test case whose tests each run in a folder of their own. */
TCase *program_case(Suite *suite, const char *name);

/* Start @command, a shell line whose first word is a program of the build. */
struct program program_start(const char *command);
struct program program_start_with(const char *command, struct streams streams);

/* Wait for the end, and require @status. */
void program_expect(struct program program, int status);
struct program program_run(const char *command, int status);

/* End it with SIGKILL. */
void program_kill(struct program program);

/* What has been written to a capture so far. Valid until the next call. */
const char *captured(int fd);
void assert_captured(int fd, const char *part);
void await_captured(int fd, const char *part);

/* Wait until it hardly runs. One that spins times out. */
void await_asleep(struct program program);

void sleep_ms(unsigned int ms);

#endif

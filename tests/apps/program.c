/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/apps/program.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TIMEOUT_S 60

/* A twentieth of a core: this tells sleep from polling, and is no target. */
#define WATCH_MS      50
#define ASLEEP_CPU_NS 2500000

static char scratch[] = "/tmp/sluice-apps-XXXXXX";

static void scratch_enter(void)
{
	ck_assert_ptr_nonnull(mkdtemp(scratch));
	ck_assert_int_eq(chdir(scratch), 0);
	unsetenv("SLUICE_DEV");
	unsetenv("SLUICE_KEY_FILE");
	unsetenv("SLUICE_KEY_LOG");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static void scratch_leave(void)
{
	ck_assert_int_eq(nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

TCase *program_case(Suite *suite, const char *name)
{
	TCase *tcase = tcase_create(name);

	tcase_add_checked_fixture(tcase, scratch_enter, scratch_leave);
	tcase_set_timeout(tcase, TIMEOUT_S);
	suite_add_tcase(suite, tcase);
	return tcase;
}

static int capture_open(void)
{
	const int fd = memfd_create("capture", MFD_CLOEXEC);

	ck_assert_int_ge(fd, 0);
	return fd;
}

struct program program_start_with(const char *command, struct streams streams)
{
	struct program program = { .out = capture_open(), .err = capture_open() };
	char line[512];

	snprintf(line, sizeof(line), "exec \"$0\"/%s", command);
	program.pid = fork();
	if (program.pid == 0) {
		dup2(streams.in ? streams.in : capture_open(), STDIN_FILENO);
		dup2(streams.out ? streams.out : program.out, STDOUT_FILENO);
		dup2(streams.err ? streams.err : program.err, STDERR_FILENO);
		execl("/bin/sh", "sh", "-c", line, APPS_DIR, NULL);
		_exit(127);
	}
	ck_assert_int_gt(program.pid, 0);
	return program;
}

struct program program_start(const char *command)
{
	return program_start_with(command, (struct streams){ 0 });
}

void program_expect(struct program program, int status)
{
	int got;

	ck_assert_int_eq(waitpid(program.pid, &got, 0), program.pid);
	ck_assert_msg(WIFEXITED(got) && WEXITSTATUS(got) == status,
		      "wanted exit %d, got wait status %#x: %.2000s", status, got,
		      captured(program.err));
	/* The sanitizers also exit 1. */
	ck_assert_msg(!strstr(captured(program.err), "Sanitizer"), "%.2000s",
		      captured(program.err));
}

struct program program_run(const char *command, int status)
{
	const struct program program = program_start(command);

	program_expect(program, status);
	return program;
}

void program_kill(struct program program)
{
	int status;

	kill(program.pid, SIGKILL);
	ck_assert_int_eq(waitpid(program.pid, &status, 0), program.pid);
	ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL,
		      "it had ended already: %.2000s", captured(program.err));
}

const char *captured(int fd)
{
	static char text[16384];
	const ssize_t len = pread(fd, text, sizeof(text) - 1, 0);

	text[len > 0 ? len : 0] = '\0';
	return text;
}

void assert_captured(int fd, const char *part)
{
	ck_assert_msg(strstr(captured(fd), part), "no '%s' in: %.2000s", part, captured(fd));
}

void await_captured(int fd, const char *part)
{
	while (!strstr(captured(fd), part))
		sleep_ms(2);
}

static int64_t cpu_ns(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	ck_assert_int_eq(clock_getcpuclockid(pid, &clock), 0);
	ck_assert_int_eq(clock_gettime(clock, &used), 0);
	return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

void await_asleep(struct program program)
{
	int64_t before_ns;

	do {
		before_ns = cpu_ns(program.pid);
		sleep_ms(WATCH_MS);
	} while (cpu_ns(program.pid) - before_ns > ASLEEP_CPU_NS);
}

void sleep_ms(unsigned int ms)
{
	usleep(ms * 1000);
}

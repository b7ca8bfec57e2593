/* SPDX-License-Identifier: BSD-3-Clause */
/* Whichever call of the daemon's start fails, it says so and leaves the way clear for the next. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "apps/sluiced/serve.h"
#include "tests/apps/program.h"
#include "tests/setup/faults.h"

static struct fault *fault; /* shared with the daemon */

/* The start is over when the daemon says that it is ready. */
__typeof__(sd_notify) __wrap_sd_notify;

int __wrap_sd_notify(int unset, const char *state)
{
	*fault = fault_disarm();
	return raise(SIGTERM);
}

static _Noreturn void daemon_live(unsigned int nth, int log)
{
	struct settings settings = settings_defaults;

	snprintf(settings.device, sizeof(settings.device), "udp");
	snprintf(settings.address, sizeof(settings.address), "127.0.0.1");
	snprintf(settings.socket, sizeof(settings.socket), "sock");
	settings.max_clients = 4;
	settings.sleeps = false;
	dup2(log, STDERR_FILENO);
	fault_arm(nth, false);

	const bool served = serve(&settings);

	*fault = fault_disarm();
	exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
}

static bool names_cause(const char *words, int err)
{
	if (err == EPERM)
		return strstr(words, "may not use CPU") != NULL || strstr(words, "ulimit") != NULL;
	return strstr(words, strerror(err)) != NULL ||
	       (err == ENOMEM && strstr(words, "no memory") != NULL);
}

/* False if there is no @nth call. */
static bool start_with_fault(unsigned int nth)
{
	const int log = memfd_create("log", MFD_CLOEXEC);
	const pid_t pid = fork();
	int status;

	if (pid == 0)
		daemon_live(nth, log);
	ck_assert_int_eq(waitpid(pid, &status, 0), pid);

	const char *words = captured(log);
	const bool ready = strstr(words, "ready at") != NULL;
	const bool explained = fault->call != NULL && names_cause(words, fault->err);

	ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == !ready && (ready || explained) &&
			      strstr(words, "Sanitizer") == NULL && access("sock", F_OK) != 0,
		      "call %u, %s: status %#x and '%.2000s'", nth, fault->call, status, words);
	close(log);
	return fault->call != NULL;
}

START_TEST(any_one_call_of_the_start_may_fail)
{
	unsigned int nth = 1;

	fault = mmap(NULL, sizeof(*fault), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	while (start_with_fault(nth))
		nth++;
	ck_assert_uint_gt(nth, 30);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("daemon's start");

	tcase_add_test(program_case(suite, "faults"), any_one_call_of_the_start_may_fail);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* A real daemon on loopback, with its socket in the test's scratch folder. */
#ifndef SLUICE_TESTS_DAEMON_SLUICED_H
#define SLUICE_TESTS_DAEMON_SLUICED_H

#include <signal.h>

#include "tests/apps/program.h"
#include "tests/drivers/bed.h"

#define SLUICED "sluiced/sluiced"
#define SERVE	SLUICED " --dev udp --addr 127.0.0.1 --socket sock "
#define DAEMON	"daemon:sock"

/* Start @command, and wait until it is ready. */
static inline struct program sluiced_start(const char *command)
{
	const struct program daemon = program_start(command);

	await_captured(daemon.err, "\n");
	assert_captured(daemon.err, "sluiced: ready");
	return daemon;
}

/* End it with @signal, which it must take well. */
static inline void sluiced_stop(struct program daemon, int signal)
{
	kill(daemon.pid, signal);
	program_expect(daemon, 0);
}

#endif

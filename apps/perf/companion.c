/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "apps/cli/host.h"
#include "apps/perf/listener.h"

/* Open, pass our address up the pipe, and serve until stopped. A closed pipe tells of failure. */
static int companion_serve(struct companion *c, const atomic_bool *stop)
{
	struct session *s = session_open(&c->link, c->cpu, stop);
	char address[SLUICE_ADDRESS_MAX] = "";
	const bool announced = s && sluice_address(s->ep, address, sizeof(address)) >= 0 &&
			       write(c->address_pipe[1], address, sizeof(address)) > 0;

	close(c->address_pipe[1]);

	const int status = announced ? listener_run(s, false) : EXIT_FAILURE;

	if (s)
		session_close(s);
	return status;
}

static void *companion_thread(void *arg)
{
	struct companion *c = arg;

	c->status = companion_serve(c, &c->stop);
	return NULL;
}

static int companion_fork(struct companion *c)
{
	const pid_t parent = getpid();

	c->pid = fork();
	if (c->pid < 0)
		return errno;
	if (c->pid > 0)
		return close(c->address_pipe[1]) < 0 ? errno : 0;

	/* A signal to the whole job is the parent's to handle: it finishes its slice first. */
	setpgid(0, 0);
	signal(SIGTTOU, SIG_IGN);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	exit(getppid() == parent ? companion_serve(c, &cli_interrupted) : EXIT_FAILURE);
}

bool companion_start(struct companion *c, const struct link_options *link, unsigned int cpu)
{
	const struct host_device device = host_device(link->device);
	const bool in_process = strcmp(device.kind, "ring") == 0;

	*c = (struct companion){ .link = *link, .cpu = cpu };
	/* Sockets would otherwise listen on every interface. */
	c->link.local = strcmp(device.kind, "udp") == 0 ? "127.0.0.1:" : NULL;
	if (pipe(c->address_pipe) < 0) {
		cli_fail("cannot make a pipe: %m");
		return false;
	}

	const int err = in_process ? pthread_create(&c->thread, NULL, companion_thread, c)
				   : companion_fork(c);

	if (err) {
		cli_fail("cannot start the listening side: %s", strerror(err));
		return false;
	}

	const bool started = read(c->address_pipe[0], c->address, sizeof(c->address)) > 0;

	close(c->address_pipe[0]);
	if (!started)
		companion_stop(c);
	return started;
}

int companion_stop(struct companion *c)
{
	int status = 0;

	if (!c->pid) {
		c->stop = true;
		pthread_join(c->thread, NULL);
		return c->status;
	}
	kill(c->pid, SIGTERM);
	waitpid(c->pid, &status, 0);
	if (WIFSIGNALED(status))
		return cli_fail("the listening side died: %s", strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/local_server.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "apps/cli/host.h"

static void *local_server_thread(void *arg)
{
	struct local_server *c = arg;

	c->status = listener_run(&c->listener, false);
	return NULL;
}

static bool start_thread(struct local_server *c, const struct link_options *link,
			 const struct cpus *cpus)
{
	if (!listener_open(&c->listener, link, cpus, &c->stop))
		return false;

	const int err = pthread_create(&c->thread, NULL, local_server_thread, c);

	if (err) {
		cli_fail("cannot start the listening side: %s", strerror(err));
		workers_close(&c->listener.workers);
	}
	return !err;
}

/* Open, pass our address up @pipe, and serve until stopped. A closed pipe tells of failure. */
static int child_serve(struct listener *l, const struct link_options *link, const struct cpus *cpus,
		       int pipe)
{
	if (!listener_open(l, link, cpus, &cli_interrupted))
		return EXIT_FAILURE;

	const bool announced = write(pipe, l->address, sizeof(l->address)) > 0;

	close(pipe);

	const int status = announced ? listener_run(l, false) : EXIT_FAILURE;

	workers_close(&l->workers);
	return status;
}

static bool start_process(struct local_server *c, const struct link_options *link,
			  const struct cpus *cpus)
{
	const pid_t parent = getpid();
	int ends[2];

	if (pipe(ends) < 0) {
		cli_fail("cannot make a pipe: %m");
		return false;
	}
	c->pid = fork();
	if (c->pid < 0)
		cli_fail("cannot start the listening side: %m");
	if (c->pid == 0) {
		/* A signal to the whole job is for the parent, which finishes its slice first. */
		setpgid(0, 0);
		signal(SIGTTOU, SIG_IGN);
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		exit(getppid() == parent ? child_serve(&c->listener, link, cpus, ends[1])
					 : EXIT_FAILURE);
	}
	close(ends[1]);

	const bool started = read(ends[0], c->listener.address, sizeof(c->listener.address)) > 0;

	close(ends[0]);
	if (!started && c->pid > 0)
		local_server_stop(c);
	return started;
}

static bool is_kind(const char *device, const char *kind)
{
	return strcmp(host_device(device).kind, kind) == 0;
}

const char *local_server_address(const char *device)
{
	/* With no hosts of their own, both sides would share one end of the ring. */
	if (is_kind(device, "ring"))
		return "198.18.0.1:";
	/* Sockets would otherwise listen on every interface. */
	return is_kind(device, "udp") ? "127.0.0.1:" : NULL;
}

bool local_server_start(struct local_server *c, const struct link_options *link,
			const struct cpus *cpus)
{
	struct link_options own = *link;

	own.local = local_server_address(link->device);
	own.progress = false;
	*c = (struct local_server){ .client_link = *link };
	if (!is_kind(link->device, "ring"))
		return start_process(c, &own, cpus);
	if (!link->local)
		c->client_link.local = "198.18.0.2:";
	return start_thread(c, &own, cpus);
}

int local_server_stop(struct local_server *c)
{
	int status = 0;

	if (!c->pid) {
		c->stop = true;
		listener_wake(&c->listener);
		pthread_join(c->thread, NULL);
		workers_close(&c->listener.workers);
		return c->status;
	}
	kill(c->pid, SIGTERM);
	waitpid(c->pid, &status, 0);
	if (WIFSIGNALED(status))
		return cli_fail("the listening side died: %s", strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status);
}

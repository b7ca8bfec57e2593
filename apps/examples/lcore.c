/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An echo server on a dedicated lcore. The main thread sleeps, and on SIGINT or SIGTERM takes the
 * endpoint back and closes it in good order.
 *
 *     SLUICE_DEV=memif:/tmp/echo lcore :7000
 */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <sluice.h>
#include <stdio.h>

#define LINGER_NS 1000000000

/* Runs on the lcore, which owns the endpoint and the counter, so neither needs a lock. */
static void on_events(struct sluice_endpoint *ep, const struct sluice_event *events, size_t count,
		      void *arg)
{
	unsigned long *answered = arg;

	for (const struct sluice_event *e = events; e < events + count; e++) {
		if (e->type != SLUICE_EVENT_MESSAGE)
			continue;
		if (sluice_inject(ep, e->peer, e->data, e->len, e->imm, SLUICE_QUEUE) == 0)
			++*answered;
		else
			sluice_disconnect(ep, e->peer, 0, SLUICE_ABORT);
	}
}

int main(int argc, char **argv)
{
	struct sluice_endpoint *ep;
	struct sluice_error error;
	unsigned long answered = 0;
	sigset_t stop;
	int caught;

	if (argc != 2)
		errx(2, "usage: lcore ADDRESS");
	/* Block the signals before any thread exists, so that only sigwait() gets them. */
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stop, NULL);

	if (sluice_open(&(struct sluice_options){ .address = argv[1] }, &ep, &error) < 0)
		errx(1, "%s", error.text);
	/* A real server names a CPU that it has set aside. */
	if (sluice_launch(ep, (unsigned int)sched_getcpu(), on_events, &answered, 0) < 0)
		errx(1, "cannot launch the lcore");

	sigwait(&stop, &caught);
	sluice_stop(ep);
	printf("answered %lu\n", answered);
	return sluice_close(ep, LINGER_NS) < 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/workers.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "apps/cli/host.h"

/* What the lcores of one workers_run() share. */
struct launch {
	struct workers *workers;
	void (*work)(const struct worker *worker, void *arg);
	void *arg;
	pthread_mutex_t start; /* held until all threads exist, or one could not be made */
	int error;
	atomic_size_t next_index;
};

bool device_is(const char *device, const char *kind)
{
	return strcmp(host_device(device).kind, kind) == 0;
}

/* Whether endpoints must be told that they share @device. On these kinds each has its own. */
static bool needs_sharing(const char *device)
{
	return !device_is(device, "udp") && !device_is(device, "shm") &&
	       !device_is(device, "daemon") && !device_is(device, "verbs") &&
	       !strstr(device, ",endpoints=");
}

/* Write @s's address without its port. */
static void sibling_address(const struct session *s, char address[SLUICE_ADDRESS_MAX])
{
	sluice_address(s->ep, address, SLUICE_ADDRESS_MAX);

	char *colon = strrchr(address, ':');

	if (colon)
		colon[1] = '\0';
}

static bool open_sessions(struct workers *workers, struct link_options link, size_t count,
			  const atomic_bool *stop)
{
	char sibling[SLUICE_ADDRESS_MAX] = "";

	for (; workers->count < count; workers->count++) {
		/* Pin first, so that all memory is first touched on the lcore's node. */
		if (!cpus_pin(workers->cpus.ids[workers->count % workers->cpus.count]))
			return false;
		workers->sessions[workers->count] = session_open(&link, stop);
		if (!workers->sessions[workers->count])
			return false;
		sibling_address(workers->sessions[0], sibling);
		link.listen = NULL;
		link.local = sibling;
	}
	return true;
}

bool workers_open(struct workers *workers, const struct link_options *link, const struct cpus *cpus,
		  size_t count, const atomic_bool *stop)
{
	struct link_options own = *link;
	char *shared = NULL;

	*workers = (struct workers){ .cpus = *cpus };
	if (count > 1 && link->device && needs_sharing(link->device)) {
		if (asprintf(&shared, "%s,endpoints=%zu", link->device, count) < 0) {
			cli_fail("out of memory");
			return false;
		}
		own.device = shared;
	}

	const bool opened = open_sessions(workers, own, count, stop);

	free(shared);
	if (!opened)
		workers_close(workers);
	return opened;
}

void workers_close(struct workers *workers)
{
	while (workers->count > 0)
		session_close(workers->sessions[--workers->count]);
}

static void worker_run(const struct launch *launch, size_t index)
{
	struct workers *workers = launch->workers;
	struct worker worker = { .all = workers, .index = index };

	/* workers_open() has shown that this CPU is ours. */
	cpus_pin(workers->cpus.ids[index]);
	for (size_t i = index; i < workers->count; i += workers->cpus.count) {
		struct driver *drv = workers->sessions[i]->drv;

		workers->sessions[i]->lcore = (uint32_t)index;
		workers->sessions[i]->cpu = workers->cpus.ids[index];
		worker.sessions[worker.count++] = workers->sessions[i];
		if (drv->ops->lcore_enter)
			drv->ops->lcore_enter(drv);
	}
	launch->work(&worker, launch->arg);
	while (worker.count > 0) {
		struct driver *drv = worker.sessions[--worker.count]->drv;

		if (drv->ops->lcore_leave)
			drv->ops->lcore_leave(drv);
	}
}

static void *worker_thread(void *arg)
{
	struct launch *launch = arg;

	pthread_mutex_lock(&launch->start);
	pthread_mutex_unlock(&launch->start);
	if (!launch->error)
		worker_run(launch, launch->next_index++);
	return NULL;
}

bool workers_run(struct workers *workers, void (*work)(const struct worker *worker, void *arg),
		 void *arg)
{
	struct launch launch = { workers, work, arg, PTHREAD_MUTEX_INITIALIZER, .next_index = 1 };
	pthread_t threads[PERF_MAX_FLOWS];
	size_t started = 0;

	pthread_mutex_lock(&launch.start);
	while (started + 1 < workers->cpus.count && !launch.error) {
		launch.error = pthread_create(&threads[started], NULL, worker_thread, &launch);
		started += !launch.error;
	}
	pthread_mutex_unlock(&launch.start);
	if (launch.error)
		cli_fail("cannot start an lcore: %s", strerror(launch.error));
	else
		worker_run(&launch, 0);
	while (started > 0)
		pthread_join(threads[--started], NULL);
	return !launch.error;
}

void workers_leave(struct workers *workers)
{
	for (size_t i = 0; i < workers->count; i++) {
		if (workers->failed)
			session_fail(workers->sessions[i], "another flow failed");
		session_leave(workers->sessions[i]);
	}
}

unsigned int worker_receive(const struct worker *worker)
{
	unsigned int work = 0;

	for (size_t i = 0; i < worker->count; i++)
		work += session_receive(worker->sessions[i]);
	return work;
}

bool worker_pace(const struct worker *worker, unsigned int work)
{
	struct workers *all = worker->all;

	session_pace(worker->sessions[0], work);
	for (size_t i = 0; i < worker->count; i++) {
		const char *error = worker->sessions[i]->error;

		if (unlikely(error) && !atomic_exchange(&all->failed, true))
			snprintf(all->error, sizeof(all->error), "%s", error);
	}
	return !all->failed;
}

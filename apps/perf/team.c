/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/team.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "apps/cli/host.h"

/* What the lcores of one team_run() share. */
struct launch {
	struct team *team;
	void (*work)(const struct lane *lane, void *arg);
	void *arg;
	pthread_mutex_t start; /* held until all threads exist, or one could not be made */
	int error;
	atomic_size_t next_index;
};

/* Whether endpoints must be told that they share @device. On these kinds each has its own. */
static bool needs_sharing(const char *device)
{
	static const char *const separate[] = { "udp", "shm", "daemon", "verbs" };
	const struct host_device parts = host_device(device);

	for (size_t i = 0; i < COUNT_OF(separate); i++) {
		if (strcmp(parts.kind, separate[i]) == 0)
			return false;
	}
	return !strstr(device, ",endpoints=");
}

/* Write @s's address without its port. */
static void sibling_address(const struct session *s, char address[SLUICE_ADDRESS_MAX])
{
	sluice_address(s->ep, address, SLUICE_ADDRESS_MAX);

	char *colon = strrchr(address, ':');

	if (colon)
		colon[1] = '\0';
}

static bool open_sessions(struct team *team, struct link_options link, size_t count,
			  const atomic_bool *stop)
{
	char sibling[SLUICE_ADDRESS_MAX] = "";

	for (; team->count < count; team->count++) {
		/* Pin first, so that all memory is first touched on the lcore's node. */
		if (!cpus_pin(team->cpus.ids[team->count % team->cpus.count]))
			return false;
		team->sessions[team->count] = session_open(&link, stop);
		if (!team->sessions[team->count])
			return false;
		sibling_address(team->sessions[0], sibling);
		link.listen = NULL;
		link.local = sibling;
	}
	return true;
}

bool team_open(struct team *team, const struct link_options *link, const struct cpus *cpus,
	       size_t count, const atomic_bool *stop)
{
	struct link_options own = *link;
	char *shared = NULL;

	*team = (struct team){ .cpus = *cpus };
	if (count > 1 && link->device && needs_sharing(link->device)) {
		if (asprintf(&shared, "%s,endpoints=%zu", link->device, count) < 0) {
			cli_fail("out of memory");
			return false;
		}
		own.device = shared;
	}

	const bool opened = open_sessions(team, own, count, stop);

	free(shared);
	if (!opened)
		team_close(team);
	return opened;
}

void team_close(struct team *team)
{
	while (team->count > 0)
		session_close(team->sessions[--team->count]);
}

static void lane_run(const struct launch *launch, size_t index)
{
	const struct team *team = launch->team;
	struct lane lane = { .index = index };

	/* team_open() has shown that this CPU is ours. */
	cpus_pin(team->cpus.ids[index]);
	for (size_t i = index; i < team->count; i += team->cpus.count) {
		struct driver *drv = team->sessions[i]->drv;

		lane.sessions[lane.count++] = team->sessions[i];
		if (drv->ops->lcore_enter)
			drv->ops->lcore_enter(drv);
	}
	launch->work(&lane, launch->arg);
	while (lane.count > 0) {
		struct driver *drv = lane.sessions[--lane.count]->drv;

		if (drv->ops->lcore_leave)
			drv->ops->lcore_leave(drv);
	}
}

static void *lane_thread(void *arg)
{
	struct launch *launch = arg;

	pthread_mutex_lock(&launch->start);
	pthread_mutex_unlock(&launch->start);
	if (!launch->error)
		lane_run(launch, launch->next_index++);
	return NULL;
}

bool team_run(struct team *team, void (*work)(const struct lane *lane, void *arg), void *arg)
{
	struct launch launch = { team, work, arg, PTHREAD_MUTEX_INITIALIZER, .next_index = 1 };
	pthread_t threads[PERF_MAX_FLOWS];
	size_t started = 0;

	pthread_mutex_lock(&launch.start);
	while (started + 1 < team->cpus.count && !launch.error) {
		launch.error = pthread_create(&threads[started], NULL, lane_thread, &launch);
		started += !launch.error;
	}
	pthread_mutex_unlock(&launch.start);
	if (launch.error)
		cli_fail("cannot start an lcore: %s", strerror(launch.error));
	else
		lane_run(&launch, 0);
	while (started > 0)
		pthread_join(threads[--started], NULL);
	return !launch.error;
}

unsigned int lane_receive(const struct lane *lane)
{
	unsigned int work = 0;

	for (size_t i = 0; i < lane->count; i++)
		work += session_receive(lane->sessions[i]);
	return work;
}

bool lane_pace(const struct lane *lane, struct fate *fate, unsigned int work)
{
	session_pace(lane->sessions[0], work);
	for (size_t i = 0; i < lane->count; i++) {
		const char *error = lane->sessions[i]->error;

		if (unlikely(error) && !atomic_exchange(&fate->failed, true))
			snprintf(fate->error, sizeof(fate->error), "%s", error);
	}
	return !fate->failed;
}

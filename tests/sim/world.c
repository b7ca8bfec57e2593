/* SPDX-License-Identifier: BSD-3-Clause */
/* The world's life, its clock and its luck. */
#include "tests/sim/world.h"

#include <check.h>
#include <inttypes.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void sim_fail(const struct sim *s, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (s->on_failure != NULL)
		s->on_failure(text);
	ck_abort_msg("at %" PRIu64 " ns: %s\n%s", s->now_ns, text,
		     s->config.replay ? s->config.replay : "");
	abort();
}

static void *or_abort(void *memory)
{
	if (!memory) {
		ck_abort_msg("out of memory");
		abort();
	}
	return memory;
}

void *sim_alloc(size_t bytes)
{
	return or_abort(malloc(bytes));
}

void *sim_zalloc(size_t bytes)
{
	return or_abort(calloc(1, bytes));
}

void *sim_grow(void *array, size_t *capacity, size_t index, size_t element_bytes)
{
	if (index < *capacity)
		return array;
	*capacity = 2 * index + 16;
	return or_abort(reallocarray(array, *capacity, element_bytes));
}

static int compare_keys(const void *a, const void *b)
{
	const uint64_t x = *(const uint64_t *)a;
	const uint64_t y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

void *pair_entry(struct pairs *pairs, unsigned int a, unsigned int b, size_t bytes, bool *is_new)
{
	const uint64_t key = (uint64_t)a << 32 | b;
	void **tree = &pairs->trees[key % (sizeof(pairs->trees) / sizeof(void *))];
	void **found = tfind(&key, tree, compare_keys);

	*is_new = !found;
	if (found)
		return *found;

	uint64_t *entry = sim_zalloc(bytes);

	*entry = key;
	or_abort(tsearch(entry, tree, compare_keys));
	return entry;
}

void pairs_destroy(struct pairs *pairs)
{
	for (size_t i = 0; i < sizeof(pairs->trees) / sizeof(void *); i++)
		tdestroy(pairs->trees[i], free);
}

struct sim *sim_create(const struct sim_config *config)
{
	struct sim *s = sim_zalloc(sizeof(*s));

	if (config)
		s->config = *config;
	if (s->config.keys == NULL && getenv("SLUICE_SIM_SEALED") != NULL)
		s->config.keys = SIM_KEY("all", "a");
	s->now_ns = SIM_START_NS;
	s->random = s->config.seed;
	network_init(&s->network, &s->config.link);
	return s;
}

void sim_destroy(struct sim *s)
{
	for (unsigned int i = 0; i < s->host_count; i++)
		host_retire(s, i);
	keys_destroy(s);
	for (struct sim_packet *packet = LIST_FIRST(&s->packets), *next; packet; packet = next) {
		next = LIST_NEXT(packet, alive);
		sim_frame_free(s, &packet->frame);
	}
	for (unsigned int i = 0; i < s->host_count; i++)
		free(s->hosts[i]);
	network_destroy(&s->network);
	pairs_destroy(&s->tallies_by_pair);
	free(s->agenda.heap);
	free(s->hosts);
	free(s);
}

uint64_t sim_now(const struct sim *s)
{
	return s->now_ns;
}

const struct sim_counters *sim_counters(const struct sim *s)
{
	return &s->counters;
}

static void touch_watched(struct sim *s)
{
	struct host *host;

	SLIST_FOREACH(host, &s->watched, next_watched)
	host_touch(s, host);
}

static bool ring_next(struct sim *s, uint64_t limit_ns)
{
	hosts_schedule(s);

	struct alarm *alarm = agenda_take(&s->agenda, limit_ns);

	s->now_ns = MAX(s->now_ns, alarm ? alarm->at_ns : limit_ns);
	if (alarm)
		alarm->ring(s, alarm->arg);
	return alarm != NULL;
}

bool sim_step(struct sim *s, uint64_t limit_ns)
{
	touch_watched(s);
	return ring_next(s, limit_ns);
}

void sim_run_for(struct sim *s, uint64_t duration_ns)
{
	const uint64_t limit_ns = s->now_ns + duration_ns;

	touch_watched(s);
	while (ring_next(s, limit_ns))
		;
}

/* SplitMix64: neighbouring seeds give unrelated streams. */
uint64_t sim_random(struct sim *s, uint64_t bound)
{
	uint64_t x = s->random += 0x9e3779b97f4a7c15;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return (x ^ x >> 31) % bound;
}

bool sim_chance(struct sim *s, double chance)
{
	return chance > 0 && (double)sim_random(s, UINT32_MAX) < chance * UINT32_MAX;
}

static void port_heal(struct sim_port *port)
{
	port->short_transmit = 0;
	port->stalled = port->mute = port->deaf = false;
	port->daemon.away_ns = 0;
}

void sim_heal(struct sim *s)
{
	network_heal(&s->network);
	for (unsigned int i = 0; i < s->host_count; i++) {
		port_heal(sim_port(s, i));
		port_heal(sim_twin(s, i));
		sim_cpu(s, i)->stall_chance = 0;
		sim_cpu(s, i)->slices.away_ns = 0;
		sim_cpu(s, i)->wake_ns = 0;
		sim_stall(s, i, 0, 0);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Checked messages, and a tally of what each host has seen of each other. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/world.h"

/* The data of a send that awaits its completion. */
struct loan {
	TAILQ_ENTRY(loan) next;
	uint8_t data[];
};

struct held {
	SLIST_ENTRY(held) next;
	struct sluice_event event;
};

struct tally {
	uint64_t key;
	LIST_ENTRY(tally) next;
	unsigned int other;
	struct sim_peer peer;
	TAILQ_HEAD(, loan) loans;
	SLIST_HEAD(, held) held;
};

/* No two offsets or messages look alike, so misplaced data shows. */
static uint64_t pattern_word(size_t offset, size_t len, uint64_t imm)
{
	const uint64_t x = (imm * 0x2545f4914f6cdd1d + (len << 32) + offset) * 0x9e3779b97f4a7c15;

	return x ^ x >> 32;
}

void sim_fill(void *data, size_t len, uint64_t imm)
{
	uint8_t *bytes = data;
	size_t at = 0;
	uint64_t word = pattern_word(at, len, imm);

	for (; len - at >= sizeof(word); at += sizeof(word), word = pattern_word(at, len, imm))
		memcpy(bytes + at, &word, sizeof(word));
	for (; at < len; at++, word >>= 8)
		bytes[at] = (uint8_t)word;
}

bool sim_matches(const void *data, size_t len, uint64_t imm)
{
	void *expected = sim_alloc(len);

	sim_fill(expected, len, imm);

	const bool matches = len == 0 || memcmp(data, expected, len) == 0;

	free(expected);
	return matches;
}

static struct tally *tally_of(struct sim *s, unsigned int host, unsigned int other)
{
	bool is_new;
	struct tally *tally = pair_entry(&s->tallies_by_pair, host, other, sizeof(*tally), &is_new);

	if (is_new) {
		tally->other = other;
		TAILQ_INIT(&tally->loans);
		LIST_INSERT_HEAD(&host_at(s, host)->tallies, tally, next);
	}
	return tally;
}

struct sim_peer *sim_peer(struct sim *s, unsigned int host, unsigned int other)
{
	return &tally_of(s, host, other)->peer;
}

static void peer_adopt(struct sim_peer *peer, sluice_peer_t handle)
{
	if (peer->handle != handle)
		*peer = (struct sim_peer){ .handle = handle, .hold = peer->hold };
}

int sim_start_connect(struct sim *s, unsigned int from, unsigned int to,
		      const struct sluice_connect_options *options)
{
	sluice_peer_t handle;
	const int err = sluice_connect(host_ep(s, from), sim_address(s, to), options, &handle);

	if (err == 0)
		peer_adopt(sim_peer(s, from, to), handle);
	return err;
}

static bool is_up(const struct sim_peer *peer)
{
	return peer->connected && !peer->ended;
}

void sim_connect(struct sim *s, unsigned int from, unsigned int to)
{
	const int err = sim_start_connect(s, from, to, NULL);

	SIM_CHECK(s, err == 0, "host %u: connect gave %d", from, err);
	SIM_RUN_UNTIL(s, is_up(sim_peer(s, from, to)) && is_up(sim_peer(s, to, from)), 10 * SIM_S);
}

struct sim *sim_connected_pair_with(const struct sim_config *config,
				    const struct sim_host_config *both)
{
	struct sim *s = sim_create(config);

	sim_add_host(s, both);
	sim_add_host(s, both);
	sim_connect(s, SIM_A, SIM_B);
	sim_run_for(s, SIM_MS);
	return s;
}

struct sim *sim_connected_pair(void)
{
	return sim_connected_pair_with(NULL, NULL);
}

int sim_send(struct sim *s, unsigned int from, unsigned int to, size_t len, uint32_t flags)
{
	struct sluice_endpoint *ep = host_ep(s, from);
	struct tally *tally = tally_of(s, from, to);
	struct loan *loan = sim_alloc(sizeof(*loan) + len);
	const struct iovec iov = { loan->data, len };
	struct sluice_limits limits = { .size = sizeof(limits) };

	SIM_CHECK(s, sluice_limits(ep, &limits) == 0, "host %u is closed", from);
	if (len > limits.max_eager_bytes)
		flags |= SLUICE_COMPLETION;
	sim_fill(loan->data, len, tally->peer.sent);

	const int err = sluice_send(ep, tally->peer.handle, &iov, 1, tally->peer.sent, loan, flags);

	tally->peer.sent += err == 0;
	if (err == 0 && (flags & SLUICE_COMPLETION))
		TAILQ_INSERT_TAIL(&tally->loans, loan, next);
	else
		free(loan);
	return err;
}

static void record_message(struct sim *s, unsigned int host, struct tally *tally,
			   const struct sluice_event *event)
{
	SIM_CHECK(s, event->imm == tally->peer.delivered,
		  "host %u: message %" PRIu64 " from %u came in place of %" PRIu64, host,
		  event->imm, tally->other, tally->peer.delivered);
	SIM_CHECK(s, sim_matches(event->data, event->len, event->imm),
		  "host %u: message %" PRIu64 " is damaged", host, event->imm);
	tally->peer.delivered++;
	tally->peer.delivered_bytes += event->len;
	s->hosts[host]->delivered++;
	if (!tally->peer.hold)
		return;

	struct held *held = sim_alloc(sizeof(*held));

	SIM_CHECK(s, sluice_hold(host_ep(s, host), event->message) == 0, "a hold failed");
	held->event = *event;
	SLIST_INSERT_HEAD(&tally->held, held, next);
}

static void record_completion(struct tally *tally, const struct sluice_event *event)
{
	struct loan *loan;

	tally->peer.completed += event->status == 0;
	tally->peer.failed += event->status != 0;
	TAILQ_FOREACH(loan, &tally->loans, next) {
		if (loan == event->context) {
			TAILQ_REMOVE(&tally->loans, loan, next);
			free(loan);
			return;
		}
	}
}

static void record_event(struct sim *s, unsigned int host, const struct sluice_event *event)
{
	struct tally *tally = tally_of(s, host, sim_host_of(s, host, event->peer));
	struct sim_peer *peer = &tally->peer;

	if (event->type == SLUICE_EVENT_CONNECTED || event->type == SLUICE_EVENT_INCOMING)
		peer_adopt(peer, event->peer);
	if (event->type == SLUICE_EVENT_DISCONNECTED && (peer->handle == 0 || peer->ended))
		peer_adopt(peer, event->peer);
	/* What is left of an earlier connection may come after the start of the next. */
	if (event->peer != peer->handle)
		return;
	SIM_CHECK(s, !peer->ended, "host %u: event %u came after the last", host, event->type);

	switch (event->type) {
	case SLUICE_EVENT_MESSAGE:
		record_message(s, host, tally, event);
		break;
	case SLUICE_EVENT_SENT:
		record_completion(tally, event);
		break;
	case SLUICE_EVENT_DISCONNECTED:
		peer->ended = true;
		peer->last = *event;
		break;
	case SLUICE_EVENT_CREDITS:
		peer->credit_events++;
		break;
	default:
		SIM_CHECK(s, !peer->connected, "host %u: a second first event", host);
		peer->connected = true;
	}
}

void sim_record(struct sim *s, unsigned int host, const struct sluice_event *events, size_t count,
		void *arg)
{
	for (size_t i = 0; i < count; i++)
		if (events[i].type != SLUICE_EVENT_WAKE)
			record_event(s, host, &events[i]);
}

uint64_t sim_delivered(const struct sim *s, unsigned int host)
{
	return host_at(s, host)->delivered;
}

static bool take_held(struct tally *tally, struct sluice_event *event)
{
	struct held *held = SLIST_FIRST(&tally->held);

	if (!held)
		return false;
	*event = held->event;
	SLIST_REMOVE_HEAD(&tally->held, next);
	free(held);
	return true;
}

size_t sim_release_held(struct sim *s, unsigned int host)
{
	struct sluice_event event;
	struct tally *tally;
	size_t count = 0;

	LIST_FOREACH(tally, &host_at(s, host)->tallies, next) {
		for (; take_held(tally, &event); count++) {
			SIM_CHECK(s, sim_matches(event.data, event.len, event.imm),
				  "host %u: held message %" PRIu64 " changed", host, event.imm);
			SIM_CHECK(s, sluice_release(host_ep(s, host), event.message) == 0,
				  "a release failed");
		}
	}
	return count;
}

void traffic_abort_peers(struct sim *s, unsigned int host)
{
	struct sluice_endpoint *ep = host_ep(s, host);
	struct tally *tally;
	sluice_peer_t peer;

	LIST_FOREACH(tally, &s->hosts[host]->tallies, next) {
		if (sluice_disconnect(ep, tally->peer.handle, 0, SLUICE_ABORT) == 0)
			continue;
		/* Connecting again is the way to a handle that the tally never saw. */
		if (sluice_connect(ep, sim_address(s, tally->other), NULL, &peer) == 0)
			sluice_disconnect(ep, peer, 0, SLUICE_ABORT);
	}
}

void traffic_forget(struct host *host)
{
	struct sluice_event event;
	struct tally *tally;

	LIST_FOREACH(tally, &host->tallies, next) {
		for (struct loan *loan = TAILQ_FIRST(&tally->loans), *next; loan; loan = next) {
			next = TAILQ_NEXT(loan, next);
			free(loan);
		}
		TAILQ_INIT(&tally->loans);
		while (take_held(tally, &event))
			;
		tally->peer = (struct sim_peer){ 0 };
	}
}

struct sluice_stats sim_stats(struct sim *s, unsigned int host)
{
	struct sluice_stats stats = { .size = sizeof(stats) };

	SIM_CHECK(s, sluice_stats(host_at(s, host)->ep, &stats) == 0, "host %u has no stats", host);
	return stats;
}

struct sluice_peer_stats sim_peer_stats(struct sim *s, unsigned int host, unsigned int other)
{
	struct sluice_peer_stats stats = { .size = sizeof(stats) };
	const sluice_peer_t peer = sim_peer(s, host, other)->handle;
	const int err = sluice_peer_stats(s->hosts[host]->ep, peer, &stats);

	SIM_CHECK(s, err == 0, "host %u has no stats for %u: %d", host, other, err);
	return stats;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What an engine tells the log, and the user. */
#include <inttypes.h>
#include <stdio.h>

#include "apps/provider/engine.h"

#define SURVEY_NS (1000 * MS_NS)

static struct sluice_stats stats_of(struct engine *engine)
{
	struct sluice_stats stats = { .size = sizeof(stats) };

	sluice_stats(engine->sluice, &stats);
	return stats;
}

void report_counters(struct engine *engine)
{
	const struct sluice_stats stats = stats_of(engine);
	const struct sluice_traffic *traffic = &stats.traffic;
	struct sluice_accesses served = { 0 };
	char address[SLUICE_ADDRESS_MAX];

	sluice_accesses(engine->sluice, NULL, &served);
	FI_INFO(&provider, FI_LOG_EP_CTRL,
		"counters: address=%s device=%s messages_sent=%" PRIu64
		" messages_received=%" PRIu64 " bytes_sent=%" PRIu64 " bytes_received=%" PRIu64
		" retransmits=%" PRIu64 " peers_opened=%" PRIu64 " peers_failed=%" PRIu64
		" unmatched_overflows=%" PRIu64 " drop_forged=%" PRIu64 " drop_key=%" PRIu64
		" reroutes=%" PRIu64 " moves=%" PRIu64 " remote_reads=%" PRIu64
		" remote_writes=%" PRIu64 " remote_updates=%" PRIu64 "\n",
		address_format(&engine->name, address), engine->device, traffic->messages_sent,
		traffic->messages_received, traffic->bytes_sent, traffic->bytes_received,
		traffic->retransmits, stats.peers_opened, stats.peers_failed,
		stats.unmatched_overflows, stats.drop_forged, stats.drop_key, stats.reroutes,
		stats.moves, served.reads, served.writes, served.updates);
}

void report_ending(struct engine *engine, const struct sluice_event *event, struct link *link)
{
	const char *words = event->len > 0 ? event->data : "";
	/* Some causes are phrases, and some whole sentences. */
	const int len = (int)event->len - (event->len > 0 && words[event->len - 1] == '.');
	const bool is_unheard = event->status == -ETIMEDOUT || event->status == -EHOSTUNREACH;
	char address[SLUICE_ADDRESS_MAX] = "";
	char own[SLUICE_ADDRESS_MAX];
	char *text;

	sluice_peer_address(engine->sluice, event->peer, address, sizeof(address));
	if (asprintf(&text,
		     "The peer %s has failed, with %" PRIu64
		     " completed sends unacknowledged: %s%s%.*s.%s%s%s",
		     address, event->unacked, fi_strerror(-event->status),
		     event->len > 0 ? "; " : "", len, words,
		     is_unheard ? " If it lives, let UDP pass between it and " : "",
		     is_unheard ? address_format(&engine->name, own) : "",
		     is_unheard ? ", or set FI_SLUICE_IFACE to an interface that joins the hosts."
				: "") < 0)
		return;
	/* A program may well exit without closing, once it has done its part. */
	if (event->unacked > 0 || (link != NULL && link->is_missed) ||
	    event->status != -ECONNRESET) {
		provider_tell("%s", text);
	} else {
		FI_WARN(&provider, FI_LOG_EP_CTRL, "%s\n", text);
		if (link != NULL && !fi_log_enabled(&provider, FI_LOG_WARN, FI_LOG_EP_CTRL)) {
			link->untold = text;
			return;
		}
	}
	free(text);
}

static void report_limit(struct engine *engine)
{
	engine->overflow_reported = true;
	provider_tell(
		"SLUICE_LIMIT_UNMATCHED: too many messages wait for a receive, and later ones wait "
		"behind them. Post receives sooner, or raise FI_SLUICE_MAX_UNMATCHED.");
}

static void report_silence(struct engine *engine, struct link *link)
{
	struct sluice_peer_stats stats = { .size = sizeof(stats) };
	char address[SLUICE_ADDRESS_MAX];

	if (link->err != 0 || sluice_peer_stats(engine->sluice, link->peer, &stats) != 0)
		return;
	if (stats.silent_ns >= engine->silence_ns && !link->is_silent)
		provider_tell("The peer %s has been silent for %" PRIu64
			      " s, but its host answers. It may be stopped, so we wait for it. "
			      "FI_SLUICE_PEER_TIMEOUT would set a limit.",
			      address_format(&link->addr, address),
			      stats.silent_ns / (1000 * MS_NS));
	link->is_silent = stats.silent_ns >= engine->silence_ns;
}

void report_stalls(struct engine *engine)
{
	const uint64_t now_ns = provider_now_ns();

	if (!engine->overflow_reported && stats_of(engine).unmatched_overflows > 0)
		report_limit(engine);
	if (engine->silence_ns == NEVER || now_ns - engine->surveyed_ns < SURVEY_NS)
		return;
	engine->surveyed_ns = now_ns;
	for (size_t i = 0; i < engine->links.capacity; i++) {
		if (engine->links.by_index[i] != NULL)
			report_silence(engine, engine->links.by_index[i]);
	}
}

void report_refusal(struct engine *engine, sluice_peer_t peer)
{
	struct sluice_credits credits;

	if (!engine->overflow_reported && sluice_credits(engine->sluice, peer, &credits) == 0 &&
	    credits.limit == SLUICE_LIMIT_UNMATCHED)
		report_limit(engine);
}

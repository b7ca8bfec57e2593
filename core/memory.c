/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An endpoint's dealings with the kernel over the memory of its messages: committing it ahead of
 * need, giving it back when idle, and living within a refusal. docs/architecture.md has the whole.
 */
#include "core/endpoint.h"

/* Committed beyond what is pledged, so that most loans of credit need not wait for a poll. */
#define MARGIN_BYTES (8 * MIB)

/* An endpoint that uses no more than this has no rounds, and keeps its pages. */
#define IDLE_BYTES MIB

/* What is free at one round, and still so at the next, goes back. */
#define ROUND_NS S_NS

/* Beyond this much, pages that only mlockall() has filled do not stay. */
#define FILLED_BYTES (64 * MIB)

/* After a refusal, rounds and further requests come this often. */
#define RETRY_NS (10 * MS_NS)

/* One poll's share of a round. A poll that comes late does as much for each millisecond. */
#define STEP_BLOCKS    128
#define STEP_BYTES     MIB
#define STEP_DROPS     4
#define MAX_STEP_SCALE 256

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_LIVE_PEER(peer, ep)                                                                   \
	for (struct peer *peer = (ep)->peers.slots;                                                \
	     peer < (ep)->peers.slots + (ep)->peers.used_count; peer++)                            \
		if (peer->in_use && peer->conn.state != CONN_ENDED)
// NOLINTEND(bugprone-macro-parentheses)

static struct sluice_endpoint *extents_endpoint(struct extents *extents)
{
	return container_of(extents, struct sluice_endpoint, arena.extents);
}

static struct mapping span_part(const struct memory *memory, size_t from, size_t to)
{
	return (struct mapping){ (uint8_t *)memory->span.base + from, to - from };
}

static size_t whole_extents(size_t bytes)
{
	return align_up(bytes, max_u64(EXTENT_BYTES, mapping_page_bytes()));
}

/* ---- Committing ---- */

static size_t memory_margin_bytes(const struct sluice_endpoint *ep)
{
	return max_u64(ep->memory.margin_bytes, ep->arena.extents.pledged_bytes / 4);
}

/* How much would be committed, with the whole margin to spare. */
static size_t memory_wanted_bytes(const struct sluice_endpoint *ep)
{
	const struct extents *extents = &ep->arena.extents;

	return min_u64(extents->taken_bytes + extents->pledged_bytes + EXTENTS_CUSHION_BYTES +
			       memory_margin_bytes(ep),
		       ep->memory.span.bytes);
}

static bool memory_commit(struct extents *extents, size_t bytes)
{
	const struct memory *memory = &extents_endpoint(extents)->memory;

	bytes = whole_extents(bytes);
	if (bytes <= extents->committed_bytes)
		return true;
	if (bytes > memory->span.bytes ||
	    !mapping_commit(span_part(memory, extents->committed_bytes, bytes)))
		return false;
	extents->committed_bytes = bytes;
	return true;
}

static void memory_decommit(struct sluice_endpoint *ep)
{
	struct extents *extents = &ep->arena.extents;
	const size_t bytes = whole_extents(
		max_u64(memory_wanted_bytes(ep),
			max_u64(extents->clean_from, extents->kept_count) * EXTENT_BYTES));

	if (bytes >= extents->committed_bytes)
		return;

	const struct mapping tail = span_part(&ep->memory, bytes, extents->committed_bytes);

	if (!mapping_decommit(tail))
		return;
	extents->committed_bytes = bytes;
	mapping_place(tail, ep->link.driver->numa_node);
}

/* Restore the margin, or as much of it as the kernel gives. */
static void memory_top_up(struct sluice_endpoint *ep, uint64_t now_ns)
{
	struct extents *extents = &ep->arena.extents;
	size_t more = excess(memory_wanted_bytes(ep), extents->committed_bytes);

	ep->memory.is_low = false;
	while (more > 0 && !memory_commit(extents, extents->committed_bytes + more)) {
		ep->memory.top_up_ns = now_ns + RETRY_NS;
		more = more > MIB ? more / 2 : 0;
	}
}

static uint64_t memory_due_ns(const struct memory *memory)
{
	return min_u64(memory->round_ns, memory->is_low ? memory->top_up_ns : NEVER);
}

static void memory_plan_round(struct sluice_endpoint *ep)
{
	const struct extents *extents = &ep->arena.extents;
	struct memory *memory = &ep->memory;
	const uint64_t now_ns = ep->engine.scheduler.now_ns;

	if (extents->pressed)
		memory->round_ns = min_u64(memory->round_ns, now_ns + RETRY_NS);
	else if (extents->taken_bytes > IDLE_BYTES || extents->has_stale ||
		 ep->engine.streams.reserve.has_pages)
		memory->round_ns = min_u64(memory->round_ns, now_ns + ROUND_NS);
}

/* This may come in the middle of any call, so all that can wait is left to the timer. */
static void memory_on_use(struct extents *extents)
{
	struct sluice_endpoint *ep = extents_endpoint(extents);
	struct memory *memory = &ep->memory;

	if (extents->pressed && ep->engine.streams.reserve.base == NULL &&
	    mapping_commit(memory->reserve))
		ep->engine.streams.reserve.base = memory->reserve.base;
	if (extents->starved && !memory->is_paused) {
		memory->is_paused = true;
		EACH_LIVE_PEER(peer, ep)
		rx_credit_on_starved(&peer->conn.stream.rx);
	}
	memory->is_low =
		extents->committed_bytes + memory_margin_bytes(ep) / 2 < memory_wanted_bytes(ep);
	memory_plan_round(ep);
	ep->maintain_ns = min_u64(ep->maintain_ns, memory_due_ns(memory));
}

/* ---- Rounds ---- */

/* Drop the pages that have lain unused since the last round. True once none is left. */
static bool memory_clean(struct sluice_endpoint *ep, size_t scale)
{
	size_t bytes = STEP_BYTES * scale;

	for (size_t drops = STEP_DROPS * scale; drops > 0 && bytes > 0; drops--) {
		const struct iovec row =
			extents_clean(&ep->arena.extents, &ep->memory.clean_below, bytes);

		if (row.iov_len == 0)
			return true;
		mapping_drop((struct mapping){ row.iov_base, row.iov_len });
		bytes -= row.iov_len;
	}
	return false;
}

static void memory_clean_reserve(struct sluice_endpoint *ep)
{
	struct streams *streams = &ep->engine.streams;

	if (streams->reserve.has_pages && !streams->reserve.in_use) {
		mapping_punch(ep->memory.reserve, ep->memory.reserve);
		streams->reserve.has_pages = false;
	}
}

/* Take back the loans of credit, whose pledges then come free; or let them grow again. */
static void memory_tell_peers(struct sluice_endpoint *ep, bool pressed, bool may_revoke)
{
	EACH_LIVE_PEER(peer, ep)
	{
		rx_credit_on_pressure(&peer->conn.stream.rx, pressed);
		tx_credit_on_pressure(&peer->conn.stream.tx, pressed && may_revoke);
	}
}

/* A sweep has freed what it could. Whoever is refused again brings on the next round. */
static void memory_relieve(struct sluice_endpoint *ep, bool may_revoke)
{
	struct extents *extents = &ep->arena.extents;

	extents->starved = !memory_commit(extents, extents->taken_bytes + extents->pledged_bytes);
	extents->pressed = extents->starved;
	ep->memory.is_paused = extents->starved;
	rndv_serve_bulk(&ep->engine.streams);
	memory_tell_peers(ep, extents->pressed, may_revoke);
}

/* One poll's share of a round. True once that is over. */
static bool memory_step(struct sluice_endpoint *ep, size_t scale, bool may_revoke)
{
	struct extents *extents = &ep->arena.extents;

	if (ep->arena.sweep.slab == NULL) {
		if (!memory_clean(ep, scale))
			return false;
		ep->memory.clean_below = SIZE_MAX;
		if (extents->pressed)
			memory_tell_peers(ep, true, may_revoke);
		else
			memory_decommit(ep);
		memory_clean_reserve(ep);
	}
	if (!arena_sweep(&ep->arena, STEP_BLOCKS * scale))
		return false;
	if (extents->pressed)
		memory_relieve(ep, may_revoke);
	return true;
}

/*
 * A late mlockall() fills all that is committed, of which busy peers' pledges are the most. Nothing
 * tells us of it, so this looks when the device has its own housekeeping, and sets no timer.
 */
static void memory_drop_unused(struct sluice_endpoint *ep, uint64_t now_ns)
{
	const struct extents *extents = &ep->arena.extents;
	const size_t from = max_u64(
		max_u64(extents->clean_from, extents->kept_count) * EXTENT_BYTES, FILLED_BYTES);

	if (now_ns < ep->memory.drop_ns || from >= extents->committed_bytes)
		return;
	ep->memory.drop_ns = now_ns + ROUND_NS / 2;
	mapping_drop(span_part(&ep->memory, from, extents->committed_bytes));
}

uint64_t memory_maintain(struct sluice_endpoint *ep, bool may_revoke)
{
	struct memory *memory = &ep->memory;
	const uint64_t now_ns = ep->engine.scheduler.now_ns;

	if (memory->is_low && now_ns >= memory->top_up_ns)
		memory_top_up(ep, now_ns);
	if (now_ns >= memory->round_ns) {
		const size_t scale =
			min_u64(1 + (now_ns - memory->round_ns) / MS_NS, MAX_STEP_SCALE);

		memory->round_ns = memory_step(ep, scale, may_revoke) ? NEVER : now_ns;
		memory_plan_round(ep);
	}
	memory_drop_unused(ep, now_ns);
	return memory_due_ns(memory);
}

/* ---- Set-up ---- */

/* Under a limit on address space, take under half of what is left, and no less than @least. */
static int span_reserve(struct mapping *span, size_t bytes, size_t least)
{
	if (mapping_reserve(span, bytes) == 0)
		return 0;
	for (bytes = whole_extents(bytes / 2); bytes > 2 * least;
	     bytes = whole_extents(bytes / 2)) {
		struct mapping trial;

		if (mapping_reserve(&trial, bytes) == 0) {
			mapping_close(trial);
			break;
		}
	}
	return mapping_reserve(span, whole_extents(max_u64(bytes / 2, least)));
}

int memory_fail(size_t bytes, struct driver_error *error)
{
	return driver_fail(
		error, -ENOMEM,
		"Cannot have %zu MiB of memory. Raise the limit (ulimit -v, -d or -l, or "
		"vm.overcommit_ratio), or lower max_peers, max_message_bytes, "
		"max_unmatched, max_receives or eager_bytes.",
		(bytes >> 20) + 1);
}

static void memory_prefault(struct sluice_endpoint *ep, size_t kept_bytes)
{
	mapping_touch(ep->memory.tables);
	mapping_touch(span_part(&ep->memory, 0, kept_bytes));
	mapping_touch((struct mapping){ ep->counters->slots,
					ep->peers.slot_count * sizeof(struct peer_counters) });
	EACH_LINK(link, ep) {
		if (link->driver->ops->prefault != NULL)
			link->driver->ops->prefault(link->driver);
	}
}

int memory_open(struct sluice_endpoint *ep, const struct sluice_options *options,
		struct driver_error *error)
{
	static const struct extents_owner owner = { memory_commit, memory_on_use };
	struct extents *extents = &ep->arena.extents;
	struct memory *memory = &ep->memory;
	const bool prefaults = options->flags & SLUICE_PREFAULT;
	const size_t span_bytes = whole_extents(
		ep->world.memory_bytes != 0 ? min_u64(ep->world.memory_bytes, ep->arena.span_bytes)
					    : ep->arena.span_bytes);
	const size_t kept_bytes = whole_extents(
		prefaults ? options->bulk_bytes + 2 * (size_t)options->pool.bytes : IDLE_BYTES);
	const size_t reserve_bytes = whole_extents(options->max_message_bytes);
	const size_t least_bytes = max_u64(
		kept_bytes, extents->pledged_bytes + EXTENTS_CUSHION_BYTES + 2 * IDLE_BYTES);

	/* A made-up world with no limit has all from the start, so that no loan ever waits. */
	memory->margin_bytes = ep->world.clock_ns != NULL && ep->world.memory_bytes == 0
				       ? span_bytes
				       : MARGIN_BYTES;
	memory->round_ns = NEVER;
	memory->clean_below = SIZE_MAX;
	if (mapping_set_aside(&memory->reserve, reserve_bytes) != 0 ||
	    span_reserve(&memory->span, span_bytes, least_bytes) != 0)
		return memory_fail(reserve_bytes + least_bytes, error);
	arena_attach(&ep->arena, memory->span.base, 0, &owner);
	if (!memory_commit(extents, least_bytes))
		return memory_fail(reserve_bytes + least_bytes, error);
	extents->kept_count = kept_bytes / EXTENT_BYTES;
	memory_top_up(ep, 0);
	memory_decommit(ep);
	if (ep->world.clock_ns == NULL)
		memory_place(ep);
	if (prefaults)
		memory_prefault(ep, kept_bytes);
	return 0;
}

void memory_place(struct sluice_endpoint *ep)
{
	mapping_place(ep->memory.tables, ep->link.driver->numa_node);
	mapping_place(ep->memory.span, ep->link.driver->numa_node);
	mapping_place(ep->counters_memory, ep->link.driver->numa_node);
}

void memory_close(struct sluice_endpoint *ep)
{
	arena_destroy(&ep->arena);
	mapping_close(ep->memory.reserve);
	mapping_close(ep->memory.span);
	mapping_close(ep->memory.tables);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames into a live connection: the tape chooses the options, and then each step. */
#include <stdlib.h>

#include "tests/fuzz/connection/connection.h"

#define FIRST_LOOP_STEP	    112 /* from here, an even step starts a loop and an odd one ends it */
#define MAX_STEPS	    200
#define MAX_STEP_HAPPENINGS 200

enum {
	SETUP_MEMORY_LINK = 1 << 0,
	SETUP_SMALL_POOL = 1 << 1,
	SETUP_FEW_UNMATCHED = 1 << 2,
	SETUP_FEW_PEERS = 1 << 3,
	SETUP_SMALL_FRAMES = 1 << 4,
	SETUP_SHORT_TRANSMITS = 1 << 5,
	SETUP_SMALL_BATCH = 1 << 6,
	SETUP_ACCEPT_ALL = 1 << 7,
};

static struct sim_host_config host_config(uint8_t setup)
{
	const bool small = setup & SETUP_SMALL_POOL;
	const bool few = setup & SETUP_FEW_UNMATCHED;

	return (struct sim_host_config){
		.options = {
			.max_peers = setup & SETUP_FEW_PEERS ? LIARS : LIARS + 1,
			.max_message_bytes = MESSAGE_BYTES,
			.pool = { small ? 8 : 1024, small ? 16 * KIB : MIB },
			.backlog = { small ? 4 : 64, small ? 16 * KIB : 256 * KIB },
			.max_unmatched = few ? 2 : 256,
			.unmatched_bytes = few ? 256 : 256 * KIB,
			.max_receives = MAX_STEPS + KEPT,
			.max_regions = REGIONS,
			.max_calls = KEPT,
			.eager_bytes = MESSAGE_BYTES / 2,
			.flags = setup & SETUP_ACCEPT_ALL ? SLUICE_ACCEPT_ALL : 0,
		},
		.port = { .datagram_bytes = setup & SETUP_SMALL_FRAMES ? 1472 : 8972,
			  .short_transmit = setup & SETUP_SHORT_TRANSMITS ? 0.3 : 0 },
		.batch = setup & SETUP_SMALL_BATCH ? 3 : 0,
	};
}

static void run_for(struct stage *stage, uint64_t duration_ns)
{
	const uint64_t limit_ns = sim_now(stage->sim) + duration_ns;

	for (unsigned int left = MAX_STEP_HAPPENINGS; left > 0 && sim_step(stage->sim, limit_ns);)
		left--;
}

static void pass_moment(struct stage *stage)
{
	run_for(stage, 2 * SIM_POLL_NS);
}

static void pass_time(struct stage *stage)
{
	run_for(stage, US_NS << tape_below(stage->tape, 25));
}

static void change_liar(struct stage *stage)
{
	stage->liar = &stage->liars[(stage->liar - stage->liars + 1) % LIARS];
}

static void change_pace(struct stage *stage)
{
	const unsigned int choice = tape_below(stage->tape, 3);

	if (choice < 2)
		sim_set_mode(stage->sim, VICTIM, choice == 0 ? SIM_AUTO : SIM_PROGRESS);
	else
		endpoint_progress(stage->ep);
}

static void honest_send(struct stage *stage)
{
	const bool inward = tape_below(stage->tape, 2);

	sim_send(stage->sim, inward ? HONEST : VICTIM, inward ? VICTIM : HONEST,
		 tape_size(stage->tape), SLUICE_QUEUE);
}

static step_fn *const steps[] = {
	pass_moment, pass_time,	  liar_controls,  liar_parcels, liar_fragments, liar_announce,
	liar_bulk,   liar_answer, liar_handshake, liar_noise,	liar_connect,	change_liar,
	change_pace, honest_send, app_inject,	  app_send,	app_access,	app_receive,
	app_probe,   app_reserve, app_register,	  app_hold,	app_adjust,	app_connect,
	liar_proof,  keys_reload, keys_rekey,	  keys_spoil,	keys_replay,
};

/* The last ones need keys. */
#define KEYED_STEPS 5

/* Where there are services, the odd steps are these. */
static step_fn *const service_steps[] = {
	liar_service, liar_service,  liar_service, liar_change_traits, app_call,   app_reply,
	app_copy,     app_open_feed, app_publish,  app_tend_feed,      app_redial,
};

static step_fn *step_choose(const struct stage *stage, unsigned int step)
{
	const size_t step_count = COUNT_OF(steps) - (stage->cast == CAST_CLEAR ? KEYED_STEPS : 0);

	if (!stage->has_services)
		return steps[step % step_count];
	return step % 2 == 1 ? service_steps[step / 2 % COUNT_OF(service_steps)]
			     : steps[step / 2 % step_count];
}

/*
 * Most steps are followed by a poll. Some choices wind the tape back, so that a few bytes go far.
 */
static void take_steps(struct stage *stage)
{
	struct tape *tape = stage->tape;
	struct tape loop = *tape;
	unsigned int laps = 0;

	for (unsigned int left = MAX_STEPS; left > 0 && tape->left > 0; left--) {
		const uint8_t choice = tape_u8(tape);
		const unsigned int step = choice & 0x7f;

		if (step < FIRST_LOOP_STEP) {
			step_choose(stage, step)(stage);
		} else if (step % 2 == 0) {
			loop = *tape;
			laps = 0;
		} else if (laps++ < 2 * (step - FIRST_LOOP_STEP)) {
			*tape = loop;
		}
		if (!(choice & 0x80))
			pass_moment(stage);
	}
}

static void stage_open(struct stage *stage)
{
	const uint8_t setup = tape_u8(stage->tape);
	const struct sim_config config = { .memory_link = setup & SETUP_MEMORY_LINK,
					   .first_number = UINT32_MAX - 10,
					   .keys = stage->cast != CAST_CLEAR ? key_files[0] : "" };
	struct sim_host_config both = host_config(setup);

	both.port.has_twin = !config.memory_link;
	both.port.reads_peers = config.memory_link;
	stage->sim = sim_create(&config);
	sim_add_host(stage->sim, &both);
	sim_add_host(stage->sim, &both);
	stage->ep = sim_ep(stage->sim, VICTIM);
	/* The honest peer's messages are all too short to be referred to. */
	stage->ep->engine.streams.read_peer = liar_read;
	if (stage->cast != CAST_CLEAR) {
		keys_open(stage);
		sim_set_filter(stage->sim, keys_overhear, stage);
	}
	sim_connect(stage->sim, VICTIM, HONEST);
	sim_run_for(stage->sim, SIM_MS);
	sim_set_handler(stage->sim, VICTIM, app_on_events, stage);
	for (unsigned int i = 0; i < LIARS; i++)
		stage->liars[i].host = FIRST_LIAR + i;
	stage->liar = stage->liars;
	app_register(stage);
	if (stage->has_services)
		app_open_feed(stage);
	liar_connect(stage);
	run_for(stage, SIM_RTT_NS);
	FUZZ_CHECK((liar_peer(stage) == NULL) == (stage->cast == CAST_OUTSIDERS));
}

static bool honest_is_level(struct sim *s)
{
	const struct sim_peer *here = sim_peer(s, VICTIM, HONEST);
	const struct sim_peer *there = sim_peer(s, HONEST, VICTIM);

	FUZZ_CHECK(!here->ended && !there->ended);
	return here->sent == there->delivered && there->sent == here->delivered;
}

/* With the liars still connected, and still owing whatever they have promised. */
static void check_honest(struct sim *s)
{
	const size_t lens[] = { 32, WIRE_EAGER_BYTES + 1 };

	for (size_t i = 0; i < COUNT_OF(lens); i++) {
		SIM_RUN_UNTIL(s, sim_send(s, VICTIM, HONEST, lens[i], 0) == 0, SIM_S);
		SIM_RUN_UNTIL(s, sim_send(s, HONEST, VICTIM, lens[i], 0) == 0, SIM_S);
	}
	SIM_RUN_UNTIL(s, honest_is_level(s), SIM_S);
}

static void drop_liars(struct stage *stage)
{
	const sluice_peer_t honest = sim_peer(stage->sim, VICTIM, HONEST)->handle;
	struct sluice_match match;

	for (uint32_t i = 0; i < stage->ep->peers.used_count; i++) {
		const sluice_peer_t handle = stage->ep->peers.slots[i].conn.stream.handle;

		if (handle != honest)
			sluice_disconnect(stage->ep, handle, 0, SLUICE_ABORT);
	}
	/* Whole tagged messages outlast their senders. */
	do {
		while (sim_poll(stage->sim, VICTIM) > 0 || endpoint_has_events(stage->ep))
			;
		match.claim = 0;
		sluice_probe(stage->ep, SLUICE_ANY_PEER, 0, UINT64_MAX, &match, SLUICE_CLAIM);
		stage->app.claims[0] = match.claim;
		app_let_go(stage);
	} while (match.claim != 0);
}

static void play(struct tape *tape, enum cast cast, bool has_services)
{
	struct stage *stage = fuzz_alloc(sizeof(*stage));

	stage->tape = tape;
	stage->cast = cast;
	stage->has_services = has_services;
	stage_open(stage);
	take_steps(stage);
	tape->left = 0;
	sim_set_mode(stage->sim, VICTIM, SIM_AUTO);
	sim_run_for(stage->sim, SIM_RTT_NS);
	app_let_go(stage);
	check_honest(stage->sim);
	FUZZ_CHECK(cast != CAST_OUTSIDERS || sim_stats(stage->sim, VICTIM).peers_opened == 1);
	app_close_feeds(stage);
	drop_liars(stage);
	FUZZ_CHECK(LIST_EMPTY(&stage->app.loans));
	/* This fails if anything is left in endpoint_usage(). */
	sim_destroy(stage->sim);
	free(stage);
}

static void in_the_clear(struct tape *tape)
{
	play(tape, CAST_CLEAR, false);
}

static void among_members(struct tape *tape)
{
	play(tape, CAST_MEMBERS, false);
}

static void among_outsiders(struct tape *tape)
{
	play(tape, CAST_OUTSIDERS, false);
}

static void serving_in_the_clear(struct tape *tape)
{
	play(tape, CAST_CLEAR, true);
}

static void serving_members(struct tape *tape)
{
	play(tape, CAST_MEMBERS, true);
}

scene_fn *const fuzz_scenes[] = { in_the_clear,		among_members,	 among_outsiders,
				  serving_in_the_clear, serving_members, NULL };

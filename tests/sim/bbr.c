/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * BBR version 1, with the states and constants of Linux's tcp_bbr.c. It leaves out the estimates
 * of a policer's rate and of bunched acknowledgements, and only a timeout cuts its window.
 */
#include "tests/sim/tcp_control.h"
#include "tests/sim/world.h"

#define STARTUP_GAIN	2.885
#define RATE_ROUNDS	10
#define PHASES		8
#define MIN_WINDOW	4
#define MIN_RTT_LIFE_NS (10 * SIM_S)
#define PROBE_RTT_NS	(200 * SIM_MS)

enum bbr_state {
	STARTUP,
	DRAIN,
	PROBE_BANDWIDTH,
	PROBE_RTT,
};

struct bbr {
	struct tcp_control control; /* first, so that each converts to the other */
	enum bbr_state state;
	uint64_t round;
	double rates[RATE_ROUNDS]; /* the highest of each recent round */
	double rate;		   /* the highest of those */
	uint64_t min_rtt_ns;
	uint64_t min_rtt_seen_ns;

	double startup_rate;	  /* when it last grew by a quarter */
	unsigned int flat_rounds; /* since then */
	unsigned int phase;
	uint64_t phase_start_ns;
	double saved_window;
	uint64_t probe_end_ns;	/* zero until the flight has shrunk */
	uint64_t probe_round;	/* in which it had */
	uint64_t trusted_round; /* the first whose rate no probe of the round trip has held down */
};

static bool has_filled_pipe(const struct bbr *bbr)
{
	return bbr->flat_rounds >= 3;
}

static double pace_gain(const struct bbr *bbr)
{
	static const double cycle[PHASES] = { 1.25, 0.75, 1, 1, 1, 1, 1, 1 };

	if (bbr->state == STARTUP)
		return STARTUP_GAIN;
	if (bbr->state == DRAIN)
		return 1 / STARTUP_GAIN;
	return bbr->state == PROBE_BANDWIDTH ? cycle[bbr->phase] : 1;
}

/* Linux adds three offload bursts. */
static double flight_for(const struct bbr *bbr, double gain)
{
	return gain * bbr->rate * (double)bbr->min_rtt_ns + 3 * tcp_burst_segments(&bbr->control);
}

static void update_rate(struct bbr *bbr, const struct tcp_ack *ack)
{
	if (bbr->state == PROBE_RTT)
		bbr->trusted_round = bbr->round + 2;
	bbr->round += ack->starts_round;
	if (bbr->round < bbr->trusted_round)
		return;

	double *latest = &bbr->rates[bbr->round % RATE_ROUNDS];

	*latest = ack->starts_round ? ack->rate : MAX(*latest, ack->rate);
	bbr->rate = 0;
	for (unsigned int i = 0; i < RATE_ROUNDS; i++)
		bbr->rate = MAX(bbr->rate, bbr->rates[i]);
}

/* At any phase but the one that drains. */
static void start_cycle(struct bbr *bbr, struct sim *s)
{
	bbr->state = PROBE_BANDWIDTH;
	bbr->phase = (2 + sim_random(s, PHASES - 1)) % PHASES;
	bbr->phase_start_ns = s->now_ns;
}

static void step_startup(struct bbr *bbr)
{
	if (bbr->rate >= 1.25 * bbr->startup_rate) {
		bbr->startup_rate = bbr->rate;
		bbr->flat_rounds = 0;
	} else {
		bbr->flat_rounds++;
	}
	if (has_filled_pipe(bbr))
		bbr->state = DRAIN;
}

static void step_cycle(struct bbr *bbr, uint64_t now_ns, const struct tcp_ack *ack)
{
	const double gain = pace_gain(bbr);
	const double flight = ack->in_flight + ack->delivered + ack->lost;
	bool is_over = now_ns - bbr->phase_start_ns > bbr->min_rtt_ns;

	if (gain > 1)
		is_over &= ack->lost > 0 || flight >= flight_for(bbr, gain);
	if (gain < 1)
		is_over |= flight <= flight_for(bbr, 1);
	if (is_over) {
		bbr->phase = (bbr->phase + 1) % PHASES;
		bbr->phase_start_ns = now_ns;
	}
}

static void step_probe_rtt(struct bbr *bbr, struct sim *s, const struct tcp_ack *ack)
{
	if (bbr->probe_end_ns == 0 && ack->in_flight <= MIN_WINDOW) {
		bbr->probe_end_ns = s->now_ns + PROBE_RTT_NS;
		bbr->probe_round = bbr->round;
	}
	if (bbr->probe_end_ns == 0 || s->now_ns < bbr->probe_end_ns ||
	    bbr->round == bbr->probe_round)
		return;
	bbr->min_rtt_seen_ns = s->now_ns;
	bbr->control.window = bbr->saved_window;
	bbr->state = STARTUP;
	if (has_filled_pipe(bbr))
		start_cycle(bbr, s);
}

static void update_min_rtt(struct bbr *bbr, uint64_t now_ns, uint64_t rtt_ns)
{
	const bool is_stale = now_ns - bbr->min_rtt_seen_ns > MIN_RTT_LIFE_NS;

	if (rtt_ns < bbr->min_rtt_ns || is_stale) {
		bbr->min_rtt_ns = rtt_ns;
		bbr->min_rtt_seen_ns = now_ns;
	}
	if (is_stale && bbr->state != PROBE_RTT) {
		bbr->state = PROBE_RTT;
		bbr->saved_window = bbr->control.window;
		bbr->probe_end_ns = 0;
	}
}

static void set_pace_and_window(struct bbr *bbr, unsigned int delivered)
{
	struct tcp_control *control = &bbr->control;
	const double pace = 0.99 * pace_gain(bbr) * bbr->rate;
	const double target = flight_for(bbr, bbr->state == PROBE_BANDWIDTH ? 2 : STARTUP_GAIN);

	if (has_filled_pipe(bbr)) {
		control->pace = pace;
		control->window = MIN(control->window + delivered, target);
	} else {
		control->pace = MAX(control->pace, pace);
		control->window += control->window < target ? delivered : 0;
	}
	if (bbr->state == PROBE_RTT || control->window < MIN_WINDOW)
		control->window = MIN_WINDOW;
}

static void on_ack(struct tcp_control *control, struct sim *s, const struct tcp_ack *ack)
{
	struct bbr *bbr = (struct bbr *)control;

	update_rate(bbr, ack);
	if (bbr->state == PROBE_BANDWIDTH)
		step_cycle(bbr, s->now_ns, ack);
	if (bbr->state == STARTUP && ack->starts_round)
		step_startup(bbr);
	if (bbr->state == DRAIN && ack->in_flight <= flight_for(bbr, 1))
		start_cycle(bbr, s);
	update_min_rtt(bbr, s->now_ns, ack->rtt_ns);
	if (bbr->state == PROBE_RTT)
		step_probe_rtt(bbr, s, ack);
	set_pace_and_window(bbr, ack->delivered);
}

static void on_timeout(struct tcp_control *control, bool repeated)
{
	control->window = 1;
}

struct tcp_control *bbr_create(const struct sim *s, uint64_t rtt_ns)
{
	struct bbr *bbr = sim_alloc(sizeof(*bbr));

	*bbr = (struct bbr){
		.control = { .window = TCP_FIRST_WINDOW,
			     .pace = STARTUP_GAIN * TCP_FIRST_WINDOW / (double)rtt_ns,
			     .on_ack = on_ack,
			     .on_timeout = on_timeout },
		.min_rtt_ns = UINT64_MAX,
		.min_rtt_seen_ns = s->now_ns,
	};
	return &bbr->control;
}

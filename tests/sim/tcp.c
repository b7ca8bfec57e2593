/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Both ends of a competing flow. Its path keeps order and each segment is acknowledged, so an
 * acknowledgement settles every earlier segment, as SACK would. A resend is then just one more
 * segment, and the data needs no numbers.
 */
#include "tests/sim/tcp.h"

#include <stdlib.h>

#include "tests/sim/tcp_control.h"
#include "tests/sim/world.h"

/* What TCP's header, with timestamps, has over UDP's. */
#define HEADER_BYTES   24
#define MIN_TIMEOUT_NS (200 * SIM_MS)
#define MAX_BACKOFF    8

/* How far delivery had come at some time. Two of these give a rate. */
struct progress {
	uint64_t delivered;
	uint64_t acked_ns; /* of the latest segment to be delivered */
	uint64_t sent_ns;  /* of the same */
};

struct segment {
	STAILQ_ENTRY(segment) next;
	struct sim_tcp *tcp;
	struct alarm alarm; /* its arrival, and then that of its acknowledgement */
	uint64_t number;
	uint64_t sent_ns;
	struct progress before;
	bool arrived;
};

struct sim_tcp {
	SLIST_ENTRY(sim_tcp) next;
	struct sim *sim;
	struct sim_tcp_config config;
	struct sim_tcp_counters counters;
	struct tcp_control *control;
	uint64_t last_arrival_ns[2]; /* by the side that it came from */

	STAILQ_HEAD(, segment) flight;
	unsigned int in_flight;
	struct progress progress;
	uint64_t round_delivered; /* when this round started */
	uint64_t recovery_end;	  /* the first segment to be sent after the latest cut */

	struct alarm pacer;
	double next_send_ns;
	unsigned int burst_left; /* segments that need not wait for the pace */
	struct alarm timer;
	unsigned int silences; /* times that it has rung since an acknowledgement */
	uint64_t smoothed_rtt_ns;
	uint64_t rtt_variation_ns;
};

/*
 * A flow that acks alone clock would always reach a full queue just as a frame left it, or never.
 * So its acks are late by up to the time that a segment takes.
 */
static uint64_t noise_ns(const struct sim_tcp *tcp)
{
	const double mbit_per_s = sim_bottleneck(tcp->sim, tcp->config.from)->mbit_per_s;

	return tcp->control->pace > 0 ? 0 : (uint64_t)(SIM_SEGMENT_BYTES * 8000 / mbit_per_s);
}

/* Take @segment, or its acknowledgement, across from @from, and call @then unless it is dropped. */
static void travel(struct segment *segment, enum sim_side from, size_t payload_bytes,
		   void (*then)(struct sim *s, void *arg))
{
	struct sim_tcp *tcp = segment->tcp;
	struct sim *s = tcp->sim;
	const uint64_t jitter_ns =
		MAX(tcp->config.jitter_ns, payload_bytes == 0 ? noise_ns(tcp) : 0);
	uint64_t takes_ns;

	if (!bottleneck_cross(s, from, payload_bytes + HEADER_BYTES, &takes_ns))
		return;
	takes_ns += tcp->config.rtt_ns / 2 + sim_random(s, jitter_ns + 1);
	tcp->last_arrival_ns[from] = MAX(tcp->last_arrival_ns[from], s->now_ns + takes_ns);
	segment->alarm.ring = then;
	agenda_set(&s->agenda, &segment->alarm, tcp->last_arrival_ns[from]);
}

static void ack_arrives(struct sim *s, void *arg);

static void segment_arrives(struct sim *s, void *arg)
{
	struct segment *segment = arg;

	segment->arrived = true;
	travel(segment, segment->tcp->config.from == SIM_LEFT ? SIM_RIGHT : SIM_LEFT, 0,
	       ack_arrives);
}

static void send_segment(struct sim_tcp *tcp)
{
	struct segment *segment = sim_alloc(sizeof(*segment));

	*segment = (struct segment){ .tcp = tcp,
				     .alarm.arg = segment,
				     .number = tcp->counters.sent++,
				     .sent_ns = tcp->sim->now_ns,
				     .before = tcp->progress };
	STAILQ_INSERT_TAIL(&tcp->flight, segment, next);
	tcp->in_flight++;
	travel(segment, tcp->config.from, SIM_SEGMENT_BYTES, segment_arrives);
}

/* Send what the window and the pace allow, up to @most. */
static void send_segments(struct sim_tcp *tcp, unsigned int most)
{
	const struct tcp_control *control = tcp->control;
	struct sim *s = tcp->sim;

	for (; most > 0 && tcp->in_flight + 1 <= control->window; most--) {
		if (tcp->burst_left == 0 && (uint64_t)tcp->next_send_ns > s->now_ns) {
			agenda_set(&s->agenda, &tcp->pacer, (uint64_t)tcp->next_send_ns);
			return;
		}
		if (tcp->burst_left == 0)
			tcp->burst_left = (unsigned int)tcp_burst_segments(control);
		tcp->burst_left--;
		if (control->pace > 0)
			tcp->next_send_ns =
				MAX(tcp->next_send_ns, (double)s->now_ns) + 1 / control->pace;
		send_segment(tcp);
	}
}

static void pacer_rings(struct sim *s, void *arg)
{
	send_segments(arg, UINT_MAX);
}

/* Take the oldest segment out of flight, and say whether it had arrived. */
static bool retire_segment(struct sim_tcp *tcp)
{
	struct segment *segment = STAILQ_FIRST(&tcp->flight);
	const bool arrived = segment->arrived;

	STAILQ_REMOVE_HEAD(&tcp->flight, next);
	agenda_cancel(&tcp->sim->agenda, &segment->alarm);
	free(segment);
	tcp->in_flight--;
	tcp->counters.delivered_bytes += arrived ? SIM_SEGMENT_BYTES : 0;
	tcp->counters.lost += !arrived;
	return arrived;
}

/* First a tail loss probe (RFC 8985), and then timeouts that double (RFC 6298). */
static void set_timer(struct sim_tcp *tcp)
{
	uint64_t wait_ns = 2 * tcp->smoothed_rtt_ns + 2 * SIM_MS;

	if (tcp->silences > 0)
		wait_ns = (tcp->smoothed_rtt_ns + MAX(4 * tcp->rtt_variation_ns, MIN_TIMEOUT_NS))
			  << MIN(tcp->silences - 1, MAX_BACKOFF);
	agenda_set(&tcp->sim->agenda, &tcp->timer, tcp->sim->now_ns + wait_ns);
}

static void timer_rings(struct sim *s, void *arg)
{
	struct sim_tcp *tcp = arg;

	if (tcp->silences++ > 0) {
		while (tcp->in_flight > 0)
			retire_segment(tcp);
		if (tcp->control->on_timeout)
			tcp->control->on_timeout(tcp->control, tcp->silences > 2);
		tcp->recovery_end = tcp->counters.sent;
		tcp->counters.timeouts++;
	}
	send_segment(tcp);
	set_timer(tcp);
}

static void measure_rtt(struct sim_tcp *tcp, uint64_t rtt_ns)
{
	const uint64_t error_ns =
		MAX(rtt_ns, tcp->smoothed_rtt_ns) - MIN(rtt_ns, tcp->smoothed_rtt_ns);

	tcp->rtt_variation_ns = (3 * tcp->rtt_variation_ns + error_ns) / 4;
	tcp->smoothed_rtt_ns = (7 * tcp->smoothed_rtt_ns + rtt_ns) / 8;
}

/* Over the longer of the times to send and to acknowledge, so that bunched acks add nothing. */
static double rate_between(const struct progress *before, const struct progress *after)
{
	return (double)(after->delivered - before->delivered) /
	       (double)MAX(after->acked_ns - before->acked_ns, after->sent_ns - before->sent_ns);
}

/* Settle @acked and all before it. */
static struct tcp_ack take_ack(struct sim_tcp *tcp, struct segment acked)
{
	const uint64_t now_ns = tcp->sim->now_ns;
	struct tcp_ack ack = { .rtt_ns = now_ns - acked.sent_ns,
			       .starts_round = acked.before.delivered >= tcp->round_delivered };

	while (tcp->counters.sent - tcp->in_flight <= acked.number) {
		const bool is_news = tcp->counters.sent - tcp->in_flight >= tcp->recovery_end;
		const bool arrived = retire_segment(tcp);

		ack.delivered += arrived;
		ack.lost += !arrived;
		if (!arrived && is_news) {
			tcp->recovery_end = tcp->counters.sent;
			if (tcp->control->on_loss)
				tcp->control->on_loss(tcp->control);
		}
	}
	tcp->progress =
		(struct progress){ tcp->progress.delivered + ack.delivered, now_ns, acked.sent_ns };
	if (ack.starts_round)
		tcp->round_delivered = tcp->progress.delivered;
	measure_rtt(tcp, ack.rtt_ns);
	ack.smoothed_rtt_ns = tcp->smoothed_rtt_ns;
	ack.rate = rate_between(&acked.before, &tcp->progress);
	ack.in_flight = tcp->in_flight;
	ack.recovering = acked.number < tcp->recovery_end;
	return ack;
}

static void ack_arrives(struct sim *s, void *arg)
{
	const struct segment *segment = arg;
	struct sim_tcp *tcp = segment->tcp;
	const struct tcp_ack ack = take_ack(tcp, *segment);

	if (tcp->control->on_ack)
		tcp->control->on_ack(tcp->control, s, &ack);
	/* A heavy loss empties the window, but it refills no faster than slow start (RFC 6937). */
	send_segments(tcp, ack.recovering ? ack.delivered + 1 : UINT_MAX);
	tcp->silences = 0;
	set_timer(tcp);
}

static struct tcp_control *control_create(const struct sim *s, const struct sim_tcp_config *config)
{
	if (config->kind == SIM_CUBIC)
		return cubic_create();
	if (config->kind == SIM_BBR)
		return bbr_create(s, config->rtt_ns);

	struct tcp_control *constant = sim_zalloc(sizeof(*constant));

	constant->window = config->window_segments;
	return constant;
}

struct sim_tcp *sim_tcp_start(struct sim *s, const struct sim_tcp_config *config)
{
	SIM_CHECK(s, sim_bottleneck(s, config->from)->mbit_per_s > 0, "nothing limits the flow");

	struct sim_tcp *tcp = sim_alloc(sizeof(*tcp));
	const uint64_t rtt_ns = config->rtt_ns ? config->rtt_ns : SIM_RTT_NS;

	*tcp = (struct sim_tcp){
		.sim = s,
		.config = *config,
		.progress = { .acked_ns = s->now_ns, .sent_ns = s->now_ns },
		.pacer = { .ring = pacer_rings, .arg = tcp },
		.timer = { .ring = timer_rings, .arg = tcp },
		.smoothed_rtt_ns = rtt_ns,
		.rtt_variation_ns = rtt_ns / 2,
	};
	tcp->config.rtt_ns = rtt_ns;
	tcp->control = control_create(s, &tcp->config);
	STAILQ_INIT(&tcp->flight);
	SLIST_INSERT_HEAD(&s->network.competitors, tcp, next);
	send_segments(tcp, UINT_MAX);
	set_timer(tcp);
	return tcp;
}

void sim_tcp_stop(struct sim_tcp *tcp)
{
	const struct sim_tcp_counters counters = tcp->counters;

	while (tcp->in_flight > 0)
		retire_segment(tcp);
	tcp->counters = counters;
	agenda_cancel(&tcp->sim->agenda, &tcp->pacer);
	agenda_cancel(&tcp->sim->agenda, &tcp->timer);
}

struct sim_tcp_counters sim_tcp_counters(const struct sim_tcp *tcp)
{
	return tcp->counters;
}

void competitors_stop(struct network *network)
{
	struct sim_tcp *tcp;

	SLIST_FOREACH(tcp, &network->competitors, next)
	sim_tcp_stop(tcp);
}

void competitors_destroy(struct network *network)
{
	competitors_stop(network);
	for (struct sim_tcp *tcp = SLIST_FIRST(&network->competitors), *next; tcp; tcp = next) {
		next = SLIST_NEXT(tcp, next);
		free(tcp->control);
		free(tcp);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/congestion.h"

#include <math.h>

/* Windows, in packets of the path's largest size. */
#define FIRST_PACKETS	 8.0F
#define LEAST_PACKETS	 (1.0F / 32)
#define PACED_PACKETS	 4.0F  /* under this, every packet is spaced */
#define LOSSY_PACKETS	 2.0F  /* heavy loss with no delay cuts no lower */
#define OVERFLOW_PACKETS 32.0F /* nor does light loss beside a short queue */

/* Links made of memory push back by themselves, and keep this window. */
#define SHORT_PATH_BYTES (512 * KIB)
/* On a path this short, all that is in flight may land in the receiver's ring at once. */
#define SHORT_PATH_NS (40 * US_NS)
/* 200 Gb/s, which bounds the window on longer ones. */
#define MOST_BYTES_PER_NS 25
#define MOST_WINDOW_BYTES (256 * MIB)

/*
 * Paths within a data centre share one target, so that a flow that has only ever seen a queue gains
 * little by it. Longer paths add an eighth to their own round trip.
 */
#define FABRIC_TARGET_NS (22 * US_NS)
#define TARGET_MARGIN_NS (3 * US_NS)

#define PACE_SHIFT 10

#define GROWTH	       0.0625F
#define DELAY_GAIN     0.4F
#define DRAIN_TO_BASE  0.9F
#define DEEPEST_CUT    0.5F
#define MARK_GAIN      0.125F
#define PACED_MARK_CUT 0.1875F

#define CALM_ROUNDS	8
#define DOUBT_ROUNDS	512
#define JUDGED_PACKETS	32
#define HEAVY_LOSS	0.25F
#define LIGHT_LOSS	0.02F
#define WINDOW_BURST_NS (200 * US_NS)

/*
 * In incast, many small windows never empty the queue, so a newcomer cannot see past it; if each
 * added its own allowance on top, the queue would grow until it overflowed.
 */
enum base_trust {
	BASE_ASSUMED,
	BASE_DOUBTED, /* there is incast: take the path to be a data centre's */
	BASE_PROVEN,  /* we tried that, and it is longer */
};

#define FABRIC_BASE_NS (16 * US_NS)
#define MAX_DOUBTED_NS MS_NS
#define DOUBT_LIFE_NS  S_NS /* after the latest report */

/* What a round showed. */
struct round {
	float delay_ns;
	float base_ns;
	float target_ns;
	float marked; /* the share of its packets */
	float loss;   /* zero until enough packets have been judged */
	bool limited; /* the window, not the application, set the pace */
};

static void congestion_limit_packets(struct congestion *cc, uint64_t base_ns)
{
	const uint32_t ring_packets = max_u32(cc->rx_slots - cc->rx_slots / 8, 1);

	cc->window_packets =
		base_ns < SHORT_PATH_NS + cc->jitter_ns ? ring_packets : UINT32_MAX / 2;
}

void congestion_init(struct congestion *cc, const struct congestion_ends *ends)
{
	*cc = (struct congestion){
		.least_delay_ns = UINT32_MAX,
		.marked_share = 1,
		.jitter_ns = ends->jitter_ns,
		.packet_bytes =
			(uint16_t)min_u32(ends->packet_bytes + PACKET_OVERHEAD_BYTES, UINT16_MAX),
		.rx_slots = (uint16_t)ends->rx_slots,
		.starting = true,
		.fixed = ends->memory_link,
	};
	cc->window_bytes =
		cc->fixed ? SHORT_PATH_BYTES : (uint32_t)FIRST_PACKETS * cc->packet_bytes;
	congestion_limit_packets(cc, 0);
}

static struct round round_sum_up(struct congestion *cc, uint64_t least_ns)
{
	const bool doubted = cc->trust == BASE_DOUBTED && least_ns < MAX_DOUBTED_NS;
	const uint64_t base_ns =
		(doubted ? min_u64(least_ns, FABRIC_BASE_NS) : least_ns) + cc->tolerance_ns;
	const uint64_t path_ns =
		max_u64(base_ns + base_ns / 8 + TARGET_MARGIN_NS, FABRIC_TARGET_NS);
	/* The mean, since the least would favour flows with more samples; but not a few spikes'. */
	const float mean_ns =
		fminf(cc->delay_sum_ns / (float)cc->delay_count, 2 * (float)cc->least_delay_ns);
	struct round round = {
		.delay_ns = fmaxf(mean_ns, (float)least_ns),
		.base_ns = (float)base_ns,
		.target_ns = (float)(path_ns + cc->jitter_ns),
		.marked = fminf((float)cc->marked_packets / (float)cc->acked_packets, 1),
		.limited = 2 * (uint64_t)cc->peak_bytes >= cc->window_bytes,
	};

	if (cc->judged_packets >= JUDGED_PACKETS) {
		round.loss = (float)cc->lost_packets / (float)cc->judged_packets;
		cc->judged_packets = 0;
		cc->lost_packets = 0;
	}
	cc->marked_share += MARK_GAIN * (round.marked - cc->marked_share);
	return round;
}

/*
 * The share of the window that delay takes off. Small windows, of which there are many, yield in
 * proportion to the excess. A large one empties the whole queue, which shows the flows that came
 * later, and took that queue for part of the path, what the path's round trip really is.
 */
static float round_delay_cut(struct congestion *cc, const struct round *round, float packets)
{
	const bool over = round->delay_ns > round->target_ns && !cc->draining;
	const float empty_ns = DRAIN_TO_BASE * round->base_ns + (float)cc->jitter_ns;

	cc->draining = over && packets >= PACED_PACKETS;
	if (!over)
		return 0;
	if (cc->draining)
		return 1 - empty_ns / round->delay_ns;
	return DELAY_GAIN * (1 - round->target_ns / round->delay_ns);
}

/* The window after the strongest of the signs of congestion, if there is any. */
static float round_cut(struct congestion *cc, const struct round *round, float packets)
{
	/* A small window sees too few marks to average, and its luck would feed on itself. */
	const float marks = packets < PACED_PACKETS ? PACED_MARK_CUT * round->marked
			    : round->marked > 0	    ? cc->marked_share / 2
						    : 0;
	const float cut =
		packets * fmaxf(1 - fmaxf(round_delay_cut(cc, round, packets), marks), DEEPEST_CUT);

	if (round->loss > HEAVY_LOSS)
		return fminf(cut, fmaxf(packets * (1 - round->loss), LOSSY_PACKETS));
	/* A buffer may be too small to reach the target. To give up a queue costs no speed. */
	if (round->loss > LIGHT_LOSS && round->delay_ns > 1.25F * round->base_ns + TARGET_MARGIN_NS)
		return fminf(cut, fmaxf(packets * 0.85F, OVERFLOW_PACKETS));
	return cut;
}

/*
 * Growth is slower than in proportion, and cuts are in proportion, so flows that see the same queue
 * come to the same window. Only a path with next to no queue allows faster growth.
 */
static float round_growth(struct congestion *cc, const struct round *round, float packets, bool cut)
{
	const bool calm = !cut && 2 * round->delay_ns < round->base_ns + round->target_ns;

	cc->starting &= calm;
	cc->calm_rounds = calm ? (uint8_t)min_u32(cc->calm_rounds + 1, CALM_ROUNDS) : 0;
	if (!round->limited)
		return 0;
	if (cc->starting)
		return packets;
	if (cc->calm_rounds == CALM_ROUNDS)
		return packets / 4;
	return fminf(GROWTH * sqrtf(packets), packets / 8);
}

/*
 * Delay that stays when we send next to nothing comes from a longer route, a noisy host, or traffic
 * that fills buffers: count it as part of the path, until it goes. A route that is only a little
 * longer looks just like incast, so it is believed once, late, and only with no report of that.
 */
static void round_tolerate(struct congestion *cc, const struct round *round, float packets)
{
	const bool over = round->delay_ns > round->target_ns;
	float change_ns = fminf(1.5F * round->delay_ns - round->base_ns, 0) / 256;

	cc->small_rounds =
		packets < PACED_PACKETS && cc->marked_packets == 0 ? cc->small_rounds + 1 : 0;
	if (over && packets <= LEAST_PACKETS && cc->trust == BASE_DOUBTED)
		cc->trust = BASE_PROVEN;
	else if (over && packets <= LEAST_PACKETS)
		change_ns = 1.5F * round->delay_ns - round->base_ns;
	else if (over && cc->small_rounds >= DOUBT_ROUNDS && cc->tolerance_ns == 0)
		change_ns = round->delay_ns - round->base_ns;
	cc->starting |= over && packets <= LEAST_PACKETS;
	cc->tolerance_ns =
		(uint32_t)fminf(fmaxf((float)cc->tolerance_ns + change_ns, 0), (float)S_NS);
}

static void congestion_set_window(struct congestion *cc, const struct round *round, float packets,
				  uint64_t now_ns)
{
	const float most_bytes = fminf(fmaxf(SHORT_PATH_BYTES, round->delay_ns * MOST_BYTES_PER_NS),
				       MOST_WINDOW_BYTES);
	const float bytes =
		fminf(fmaxf(packets, LEAST_PACKETS) * (float)cc->packet_bytes, most_bytes);
	const bool paced = packets < PACED_PACKETS;
	/*
	 * A larger window is clocked by its acks, and paced only to spread it over a long path. A
	 * small one is dithered, or flows would fall into step and meet at the switch every time.
	 */
	const float dither =
		(float)((now_ns ^ cc->window_bytes) * UINT64_C(0x9e3779b97f4a7c15) >> 56) / 256;
	const float gain = paced ? 1 / (0.75F + dither / 2) : cc->starting ? 2 : 1.25F;

	cc->window_bytes = (uint32_t)ceilf(bytes);
	cc->cwnd_low = paced;
	cc->burst_ns = paced ? 0 : WINDOW_BURST_NS;
	cc->pace = (uint32_t)fminf(round->delay_ns * (1 << PACE_SHIFT) / (gain * bytes),
				   (float)INT32_MAX);
}

OUT_OF_LINE static void congestion_end_round(struct congestion *cc, uint64_t base_ns,
					     uint64_t now_ns)
{
	const struct round round = round_sum_up(cc, base_ns);
	const float before = (float)cc->window_bytes / (float)cc->packet_bytes;
	float packets = round_cut(cc, &round, before);

	/* A window that is not in use has caused nothing. */
	if (!round.limited)
		packets = fmaxf(packets, fminf(before, FIRST_PACKETS));
	packets += round_growth(cc, &round, packets, packets < before);
	round_tolerate(cc, &round, packets);
	congestion_set_window(cc, &round, packets, now_ns);
	congestion_limit_packets(cc, base_ns);

	cc->round_ns = now_ns;
	cc->least_delay_ns = UINT32_MAX;
	cc->delay_sum_ns = 0;
	cc->delay_count = 0;
	cc->peak_bytes = 0;
	cc->acked_packets = 0;
	cc->marked_packets = 0;
}

void congestion_on_ack(struct congestion *cc, const struct congestion_signal *signal,
		       uint64_t now_ns)
{
	if (cc->fixed)
		return;
	if (signal->delay_ns != NEVER) {
		cc->least_delay_ns = (uint32_t)min_u64(cc->least_delay_ns, signal->delay_ns);
		cc->delay_sum_ns += (float)signal->delay_ns;
		cc->delay_count++;
	}
	cc->acked_packets += signal->acked_packets;
	cc->judged_packets += signal->acked_packets;
	cc->marked_packets += signal->marked_packets;
	if (signal->sent_ns < cc->round_ns || cc->delay_count == 0)
		return;

	const uint64_t old_pace = cc->pace;

	if (cc->trust == BASE_DOUBTED && now_ns - cc->incast_ns > DOUBT_LIFE_NS)
		cc->trust = BASE_ASSUMED;
	congestion_end_round(cc, signal->base_ns, now_ns);
	/* The next packet's wait was set a round ago. Acting on news that old would oscillate. */
	if (cc->cwnd_low && old_pace != 0 && cc->resume_ns > signal->sent_ns)
		cc->resume_ns = min_u64(
			signal->sent_ns + (cc->resume_ns - signal->sent_ns) * cc->pace / old_pace,
			now_ns + ((uint64_t)cc->packet_bytes * cc->pace >> PACE_SHIFT));
}

void congestion_on_loss(struct congestion *cc, uint32_t lost_packets)
{
	cc->judged_packets += lost_packets;
	cc->lost_packets += lost_packets;
}

void congestion_on_incast(struct congestion *cc, uint64_t now_ns)
{
	cc->incast_ns = now_ns;
	cc->small_rounds = 0;
	if (cc->trust == BASE_ASSUMED)
		cc->trust = BASE_DOUBTED;
}

uint32_t congestion_paced_packets(const struct congestion *cc, uint64_t bytes, uint64_t now_ns)
{
	const uint64_t step_ns = bytes * cc->pace >> PACE_SHIFT;

	if (step_ns == 0)
		return UINT32_MAX;
	return 1 + (uint32_t)(min_u64(now_ns - cc->resume_ns, cc->burst_ns) / step_ns);
}

void congestion_on_sent(struct congestion *cc, uint64_t bytes, uint64_t in_flight_bytes,
			uint64_t now_ns)
{
	if (cc->fixed)
		return;
	cc->peak_bytes = max_u32(cc->peak_bytes, (uint32_t)in_flight_bytes);
	cc->resume_ns = max_u64(cc->resume_ns, excess(now_ns, cc->burst_ns)) +
			(bytes * cc->pace >> PACE_SHIFT);
}

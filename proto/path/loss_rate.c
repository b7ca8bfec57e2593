/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/loss_rate.h"

#include <math.h>

#define TRIAL_PACKETS 256

/*
 * A new path is given this much, until a run without loss shows better. One trial can show no more,
 * since flows that cut in turn would each blame the others. More takes VAIN_CUTS in a row.
 */
#define USUAL_BACKGROUND 0.05F
#define MOST_BACKGROUND	 0.35F
#define VAIN_CUTS	 4
/* Chance makes a run without loss this many times the mean once in some thousands of losses. */
#define RARE_RUN 8.0F

/* With no queue, a debt must be this much above what chance can run up. */
#define LEAST_DEBT 2.5F
#define LEAST_KEPT 0.25F

/* No loss is declared this many packets late. */
#define MAX_LATE_PACKETS (1U << 24)

void loss_rate_init(struct loss_rate *rate, uint32_t first_number)
{
	*rate = (struct loss_rate){ .background = USUAL_BACKGROUND, .latest = first_number - 1 };
}

bool loss_rate_predates_cut(const struct loss_rate *rate, uint32_t number)
{
	return rate->trial_left > 0 && rate->latest - number < MAX_LATE_PACKETS;
}

bool loss_rate_on_trial(const struct loss_rate *rate, uint32_t number)
{
	return loss_rate_predates_cut(rate, number) || number - rate->latest < rate->trial_left;
}

/* Let @count packets pass, of which only the last is lost. */
static void loss_rate_learn(struct loss_rate *rate, uint32_t count)
{
	if (rate->trial_left > 0 && rate->trial_left <= count) {
		const float remaining = (float)rate->trial_lost / TRIAL_PACKETS;

		rate->background = fminf((rate->background + remaining) / 2,
					 fmaxf(rate->background, USUAL_BACKGROUND));
	}
	rate->trial_left = (uint16_t)excess(rate->trial_left, count);
	rate->background = fminf(rate->background, RARE_RUN / (float)count);
}

/* Run up the debt for packet @number. Returns how far it exceeds what chance can run up. */
static float loss_rate_charge(struct loss_rate *rate, uint32_t number)
{
	const uint32_t count = number - rate->latest;

	loss_rate_learn(rate, count);

	/* The background is only an estimate, so a little more is let off. */
	const float excused = rate->background + fminf(rate->background / 2, 0.04F) + 0.01F;

	rate->latest = number;
	rate->debt = fmaxf(rate->debt - excused * (float)count, 0) + 1;
	return rate->debt - fminf(150 * rate->background, 16);
}

bool loss_rate_exceeds_chance(struct loss_rate *rate, uint32_t number)
{
	const float over = loss_rate_charge(rate, number);

	rate->debt -= fminf(fmaxf(over, 0), 1);
	return over > 0;
}

static float loss_rate_cut(struct loss_rate *rate, uint32_t next_number)
{
	const bool again = rate->trial_left > 0;
	const float lost =
		again ? (float)rate->trial_lost / (float)(TRIAL_PACKETS - rate->trial_left)
		      : rate->background;
	const uint8_t vain_cuts = again && lost < MOST_BACKGROUND ? rate->vain_cuts + 1 : 0;

	/* Each of those went well below what arrived. No policer would still drop as much. */
	if (vain_cuts == VAIN_CUTS) {
		*rate = (struct loss_rate){ .background = lost, .latest = rate->latest };
		return 1;
	}
	*rate = (struct loss_rate){ .background = rate->background,
				    .latest = next_number - 1,
				    .trial_left = TRIAL_PACKETS,
				    .vain_cuts = vain_cuts };
	/* A large background may be what others made at a policer. Go low enough to find out. */
	return fmaxf(LOSS_RATE_KEPT * (1 - lost) *
			     (rate->background > USUAL_BACKGROUND ? LOSS_RATE_KEPT : 1),
		     LEAST_KEPT);
}

float loss_rate_on_loss(struct loss_rate *rate, uint32_t number, uint32_t next_number)
{
	const float over = loss_rate_charge(rate, number);

	rate->trial_lost += rate->trial_lost < UINT8_MAX;
	return over > LEAST_DEBT ? loss_rate_cut(rate, next_number) : 1;
}

void loss_rate_on_false_loss(struct loss_rate *rate)
{
	rate->debt = fmaxf(rate->debt - 1, 0);
}

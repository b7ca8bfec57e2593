/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tells loss that no speed would avoid from loss that a policer or a queue makes. The first kind is
 * the background: the share that remains in the trial, which is the packets that follow a cut. Loss
 * above that runs up a debt, as in a CUSUM test, and too much debt calls for another cut.
 *
 * Packets are known by the low half of their numbers.
 */
#ifndef SLUICE_PROTO_PATH_LOSS_RATE_H
#define SLUICE_PROTO_PATH_LOSS_RATE_H

#include "proto/base/base.h"

/* A cut keeps this share of what arrived, as in CUBIC and BBR. */
#define LOSS_RATE_KEPT 0.7F

struct loss_rate {
	float background;
	float debt;	     /* in packets */
	uint32_t latest;     /* the latest packet that has been judged */
	uint16_t trial_left; /* packets after that one */
	uint8_t trial_lost;
	uint8_t vain_cuts; /* in a row, that left a share which could be chance */
};

void loss_rate_init(struct loss_rate *rate, uint32_t first_number);

/* Whether packet @number left before the latest cut. The next two calls take no such packet. */
bool loss_rate_predates_cut(const struct loss_rate *rate, uint32_t number);

/* Packet @number is lost beside a queue. Whether that is more than chance accounts for. */
bool loss_rate_exceeds_chance(struct loss_rate *rate, uint32_t number);

/*
 * It is lost with no queue, and @next_number is the next to be sent. Returns the share of the
 * window to keep, which is 1 unless this calls for a cut.
 */
float loss_rate_on_loss(struct loss_rate *rate, uint32_t number, uint32_t next_number);

/* A packet that was taken for lost has arrived. */
void loss_rate_on_false_loss(struct loss_rate *rate);

/* Whether a trial goes on past packet @number. */
bool loss_rate_on_trial(const struct loss_rate *rate, uint32_t number);

#endif

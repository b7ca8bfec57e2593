/* SPDX-License-Identifier: BSD-3-Clause */
/* The UDP ports that a driver holds beside its own, in host byte order. Zeroed, it is empty. */
#ifndef SLUICE_DRIVERS_NET_PORTSET_H
#define SLUICE_DRIVERS_NET_PORTSET_H

#include "drivers/net/addr.h"

struct portset {
	uint16_t count;
	uint16_t chosen; /* the latest that was chosen for a caller, or zero */
	uint64_t bits[(UINT16_MAX + 1) / 64];
};

static inline bool portset_has(const struct portset *set, uint16_t port)
{
	return set->bits[port / 64] >> port % 64 & 1;
}

/* As a driver's port_take(), for one whose own port is @own. */
int portset_take(struct portset *set, uint16_t own, uint16_t *port, struct driver_error *error);
void portset_give_up(struct portset *set, uint16_t port);

/* Widen the range from *@lowest to *@highest until it covers the set. */
void portset_span(const struct portset *set, uint16_t *lowest, uint16_t *highest);

/* Any dynamic port: at random, so that a restarted program does not get its predecessor's mail. */
uint16_t portset_random(void);

#endif

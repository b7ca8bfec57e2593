/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A limit on answers to strangers, which a flood cannot take from those who ask little.
 *
 * It is one token bucket, with two reserves at its bottom. The first is open to an address that
 * keeps to a small share of the rate. Both are open to a host that does so over all its ports. So a
 * flood gets the whole rate while it is alone, and only what is left over otherwise. Sources share
 * their records by hash, and one that collides with a flood fares as the flood does.
 */
#ifndef SLUICE_DRIVERS_RATION_H
#define SLUICE_DRIVERS_RATION_H

#include "drivers/driver.h"

#define RATION_BURST   1024
#define RATION_RESERVE 512
#define RATION_RECORDS 256

/* For the answers that a driver gives by itself. */
#define RATION_DRIVER_PERIOD_NS 50000

/* It starts zeroed. Each is the time at which what has been asked would have left, at its rate. */
struct ration {
	uint64_t paid_ns;
	uint64_t addresses[RATION_RECORDS];
	uint64_t hosts[RATION_RECORDS];
};

/* Hot. Whether to answer @from, if answers are to leave once in each @period_ns. */
bool ration_take(struct ration *ration, uint64_t period_ns, const struct net_addr *from,
		 uint64_t now_ns);

#endif

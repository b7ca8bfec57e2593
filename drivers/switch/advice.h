/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a switch tells a client what its device knows of a path. Advice travels as a datagram from
 * the path's host and ADVICE_PORT, which no real one may have.
 *
 * Either side may forget advice, and any may be lost. So in place of ECN bits, each datagram from a
 * client says whether it takes its path to be impaired, and a switch that disagrees advises again.
 */
#ifndef SLUICE_DRIVERS_SWITCH_ADVICE_H
#define SLUICE_DRIVERS_SWITCH_ADVICE_H

#include <stdint.h>

#define ADVICE_PORT 0

struct advice {
	uint16_t port;
	uint16_t datagram_bytes; /* these three as in struct route and route_explain() */
	uint16_t unreachable;
	char why[64];
};

#endif

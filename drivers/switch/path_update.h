/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a switch tells a client what its device knows of a path. An update travels as a datagram from
 * the path's host and PATH_UPDATE_PORT, which no real one may have.
 *
 * Either side may forget an update, and any may be lost. So in place of ECN bits, each datagram
 * from a client says whether it takes its path to be impaired, and a switch that disagrees sends
 * the update again.
 */
#ifndef SLUICE_DRIVERS_SWITCH_PATH_UPDATE_H
#define SLUICE_DRIVERS_SWITCH_PATH_UPDATE_H

#include <stdint.h>

#define PATH_UPDATE_PORT 0

struct path_update {
	uint16_t port;
	uint16_t datagram_bytes; /* these three as in struct route and route_explain() */
	uint16_t unreachable;
	char why[64];
};

#endif

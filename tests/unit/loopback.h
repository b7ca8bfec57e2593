/* SPDX-License-Identifier: BSD-3-Clause */
/* Real endpoints on loopback. Check's timeout ends any wait that hangs. */
#ifndef SLUICE_TESTS_UNIT_LOOPBACK_H
#define SLUICE_TESTS_UNIT_LOOPBACK_H

#include <errno.h>
#include <poll.h>

#include "core/sluice.h"
#include "proto/base/base.h"
#include "tests/support/suite.h"

struct endpoint_pair {
	struct sluice_endpoint *client;
	struct sluice_endpoint *server;
	sluice_peer_t to_server;
	sluice_peer_t to_client;
};

/* On udp, unless @options names a device. */
struct sluice_endpoint *loopback_open(struct sluice_options options);
sluice_peer_t loopback_connect(struct sluice_endpoint *from, struct sluice_endpoint *to);

/* Connected, and quiet. */
struct endpoint_pair endpoint_pair_open(struct sluice_options client, struct sluice_options server);
void endpoint_pair_close(struct endpoint_pair pair);

/* Poll @ep, and let @other, which may be null, progress, until @ep has an event of @type. */
struct sluice_event await_event(struct sluice_endpoint *ep, struct sluice_endpoint *other,
				enum sluice_event_type type);

#endif

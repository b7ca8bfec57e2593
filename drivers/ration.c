/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/ration.h"

#include "drivers/base.h"
#include "drivers/net/nexthop.h"

/* A small share is this fraction of the rate, after a burst. */
#define SHARES	    64
#define SHARE_BURST 32

/* Count a request, answered or not, and return whether its source is within a small share. */
static bool source_is_modest(uint64_t *records, const struct net_addr *source, uint64_t period_ns,
			     uint64_t now_ns)
{
	uint64_t *paid_ns = &records[(uint64_t)net_addr_hash(source) * RATION_RECORDS >> 32];
	const uint64_t share_ns = SHARES * period_ns;
	const uint64_t full_ns = now_ns + SHARE_BURST * share_ns;
	const uint64_t due_ns = MAX(*paid_ns, now_ns) + share_ns;

	*paid_ns = MIN(due_ns, full_ns);
	return due_ns <= full_ns;
}

bool ration_take(struct ration *ration, uint64_t period_ns, const struct net_addr *from,
		 uint64_t now_ns)
{
	struct net_addr host = *from;

	host.port = 0;

	const bool modest = source_is_modest(ration->addresses, from, period_ns, now_ns);
	const uint64_t reserves =
		source_is_modest(ration->hosts, &host, period_ns, now_ns) ? 2 : modest;

	if (ration->paid_ns >= now_ns + (RATION_BURST + reserves * RATION_RESERVE) * period_ns)
		return false;
	ration->paid_ns = MAX(ration->paid_ns, now_ns) + period_ns;
	return true;
}

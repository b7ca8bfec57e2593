/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stream is a run of messages, each with its offset as the immediate value, and an empty one
 * marks the end. Once the listener has written all of it, it disconnects with LINK_DONE. That
 * alone lets the sender exit 0.
 */
#ifndef SLUICE_APPS_CAT_CAT_H
#define SLUICE_APPS_CAT_CAT_H

#include "apps/cat/pump.h"
#include "apps/cli/link.h"

#define CAT_SERVICE	"sluice cat 1"
#define CAT_CHUNK_BYTES ((size_t)128 << 10)
#define CAT_CHUNKS	32
#define CAT_EVENTS	64

struct cat {
	struct sluice_endpoint *ep;
	sluice_peer_t peer;
	uint64_t offset;
	bool end_seen;	  /* the listener's: the mark has come */
	const char *lost; /* the listener's: why the sender went before that */
	bool finished;
	int status;
	struct pump pump;
};

/* One turn of either side's loop. Returns how much it did. */
unsigned int cat_send_step(struct cat *cat);
unsigned int cat_listen_step(struct cat *cat);

/* End the loop with @status, unless it has ended already. */
static inline void cat_finish(struct cat *cat, int status)
{
	if (!cat->finished)
		cat->status = status;
	cat->finished = true;
}

#endif

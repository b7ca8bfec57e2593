/* SPDX-License-Identifier: BSD-3-Clause */
/* Where tagged messages and receives meet. A receive ends as an EVENT_RECEIVED. */
#ifndef SLUICE_PROTO_OPS_MATCH_H
#define SLUICE_PROTO_OPS_MATCH_H

#include "proto/ops/unexpected.h"

struct matcher {
	struct stream_matcher hooks;
	struct scheduler *scheduler;
	struct posted_queue posted;
	struct unexp_queue unexpected;
};

/* Take the tagged messages that @streams receive. @seed is secret, since peers choose the tags. */
void matcher_init(struct matcher *matcher, struct streams *streams, struct arena *arena,
		  uint32_t max_receives, uint64_t seed);

/* Receive @msg into @posted. True if that has granted data which waits at its sender. */
bool matcher_take(struct matcher *matcher, struct posted_recv *posted, struct unexp_msg *msg);

/*
 * The older of @oldest, which may be null, and the first receive with @context that waits for
 * @stream, or for anyone if that is null.
 */
struct posted_recv *matcher_find_context(struct matcher *matcher, struct stream *stream,
					 const void *context, struct posted_recv *oldest);

/* Complete a receive that nothing has matched. */
void matcher_fail(struct matcher *matcher, struct posted_recv *posted, int status);

#endif

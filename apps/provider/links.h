/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which of Sluice's peers stands for each published address. A link is made when either side first
 * calls the other, in the address vector or not, and outlasts its peer, as that peer's messages do.
 */
#ifndef SLUICE_APPS_PROVIDER_LINKS_H
#define SLUICE_APPS_PROVIDER_LINKS_H

#include "apps/provider/address.h"
#include "apps/provider/provider.h"

struct link {
	struct sockaddr_in6 addr;
	sluice_peer_t peer; /* zero if the next use is to connect */
	int err;	    /* once the peer has ended, what operations on it fail with */
	uint64_t due_ns;    /* and from when receives do */
	char *untold;	    /* why it has failed, until the user has to know; or null */
	bool is_missed;	    /* an operation has failed for want of it */
	bool is_silent;	    /* and the user has been told */
	/* Its place in the address vector, as of that version of the vector. */
	fi_addr_t index;
	uint64_t av_version;
};

struct links {
	struct link **by_index; /* of the address vector, for those that have been used */
	size_t capacity;
	size_t claim_count; /* of links that were made on a caller's word alone */
	void *by_address;   /* a tree that owns them all */
};

/* The link to @addr, which is made if need be. Null if there is no memory. */
struct link *links_at(struct links *links, const struct sockaddr_in6 *addr);

/* The same for an address that a caller only says it has. Also null if too many were made so. */
struct link *links_claim(struct links *links, const struct sockaddr_in6 *addr);

/* The link that had @peer last, or null. It searches them all. */
struct link *links_of_peer(const struct links *links, sluice_peer_t peer);

/* Have @link stand for @peer, with no past. */
void link_renew(struct link *link, sluice_peer_t peer);

/* Why an operation on @link fails. Until its peer's last event, it only seems to be closing. */
int link_failure(struct link *link);

/* False if there is no memory. */
bool links_remember(struct links *links, fi_addr_t index, struct link *link);

/* @index has left the vector. If its peer has ended, a later use of the address starts afresh. */
void links_forget(struct links *links, fi_addr_t index);

void links_free(struct links *links);

#endif

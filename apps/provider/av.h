/* SPDX-License-Identifier: BSD-3-Clause */
/* An address vector. Of either type, an fi_addr_t is an index. Inserting connects to nothing. */
#ifndef SLUICE_APPS_PROVIDER_AV_H
#define SLUICE_APPS_PROVIDER_AV_H

#include "apps/provider/domain.h"
#include "apps/provider/links.h"

struct av {
	struct fid_av fid;
	struct domain *domain;
	struct sockaddr_in6 *entries; /* a free one is zero */
	size_t capacity;
	size_t lowest_free; /* none below this is free */
	uint64_t version;   /* rises with each change, from 1 */
	unsigned int users;
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **result,
	    void *context);

/* An index of the address of @link, or FI_ADDR_NOTAVAIL. @link remembers it. */
fi_addr_t av_index_of(const struct av *av, struct link *link);

/* Null if there is no such entry. */
static inline const struct sockaddr_in6 *av_entry(const struct av *av, fi_addr_t index)
{
	return index < av->capacity && av->entries[index].sin6_family != 0 ? &av->entries[index]
									   : NULL;
}

#endif

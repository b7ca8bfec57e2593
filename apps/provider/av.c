/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/av.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "apps/provider/engine.h"

#define FIRST_CAPACITY 64

static bool av_grow(struct av *av)
{
	const size_t capacity = av->capacity > 0 ? 2 * av->capacity : FIRST_CAPACITY;
	struct sockaddr_in6 *entries = reallocarray(av->entries, capacity, sizeof(*entries));

	if (entries == NULL)
		return false;
	memset(entries + av->capacity, 0, (capacity - av->capacity) * sizeof(*entries));
	av->entries = entries;
	av->capacity = capacity;
	return true;
}

/* Add the address at *@given, and step over it. One of IPv4 may have its own, shorter form. */
static int av_add(struct av *av, const char **given, fi_addr_t *index)
{
	const size_t room = address_bytes(av->domain->family);
	struct sockaddr_in6 addr;
	const size_t len = address_read(*given, room, &addr);

	*given += len != 0 ? len : room;
	if (len == 0 || addr.sin6_port == 0)
		return -FI_EINVAL;
	while (av_entry(av, av->lowest_free) != NULL)
		av->lowest_free++;
	if (av->lowest_free == av->capacity && !av_grow(av))
		return -FI_ENOMEM;
	*index = av->lowest_free;
	av->entries[*index] = addr;
	av->version++;
	return 0;
}

static int av_insert(struct fid_av *fid, const void *addrs, size_t count, fi_addr_t *indices,
		     uint64_t flags, void *context)
{
	struct av *av = (struct av *)fid;
	DOMAIN_GUARD(av->domain);
	const char *next = addrs;
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	if ((addrs == NULL && count > 0) || ((flags & FI_SYNC_ERR) && context == NULL))
		return -FI_EINVAL;
	for (size_t i = 0; i < count; i++) {
		fi_addr_t index = FI_ADDR_NOTAVAIL;
		const int err = av_add(av, &next, &index);

		inserted += err == 0;
		if (indices != NULL)
			indices[i] = index;
		if (flags & FI_SYNC_ERR)
			((int *)context)[i] = -err;
	}
	return inserted;
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index,
			uint64_t flags, void *context)
{
	const int family = ((struct av *)fid)->domain->family;
	struct sockaddr_in6 found = ADDRESS_ANY;
	struct sockaddr_in6 addr = { 0 };

	/* A name with no such address leaves one that fails as any bad one does. */
	address_resolve(node, service, false, family, &found);
	if (family == AF_INET6 || address_family(&found) != AF_INET6)
		address_write(&found, family, &addr, &(size_t){ sizeof(addr) });
	return av_insert(fid, &addr, 1, index, flags, context);
}

static int av_remove(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
	struct av *av = (struct av *)fid;
	DOMAIN_GUARD(av->domain);
	struct engine *engine;

	if (flags != 0)
		return -FI_EBADFLAGS;
	for (size_t i = 0; i < count; i++) {
		if (av_entry(av, indices[i]) == NULL)
			return -FI_EINVAL;
	}
	for (size_t i = 0; i < count; i++) {
		LIST_FOREACH(engine, &av->domain->engines, in_domain) {
			if (engine->av == av)
				links_forget(&engine->links, indices[i]);
		}
		av->version++;
		av->entries[indices[i]] = (struct sockaddr_in6){ 0 };
		if (indices[i] < av->lowest_free)
			av->lowest_free = indices[i];
	}
	return 0;
}

static bool av_holds(const struct av *av, fi_addr_t index, const struct sockaddr_in6 *addr)
{
	return av_entry(av, index) != NULL && address_compare(&av->entries[index], addr) == 0;
}

fi_addr_t av_index_of(const struct av *av, struct link *link)
{
	if (link->av_version != av->version && !av_holds(av, link->index, &link->addr)) {
		for (link->index = 0;
		     link->index < av->capacity && !av_holds(av, link->index, &link->addr);)
			link->index++;
		if (link->index == av->capacity)
			link->index = FI_ADDR_NOTAVAIL;
	}
	link->av_version = av->version;
	return link->index;
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *addr, size_t *len)
{
	struct av *av = (struct av *)fid;
	DOMAIN_GUARD(av->domain);
	const struct sockaddr_in6 *entry = av_entry(av, index);

	if (entry == NULL)
		return -FI_EINVAL;
	address_write(entry, av->domain->family, addr, len);
	return 0;
}

static const char *av_straddr(struct fid_av *fid, const void *given, char *buf, size_t *len)
{
	char text[SLUICE_ADDRESS_MAX];
	struct sockaddr_in6 addr;

	if (!address_read(given, address_bytes(((struct av *)fid)->domain->family), &addr))
		return NULL;
	*len = (size_t)snprintf(buf, *len, "fi_sockaddr_in%s://%s",
				address_family(&addr) == AF_INET6 ? "6" : "",
				address_format(&addr, text)) +
	       1;
	return buf;
}

static int av_close(struct fid *fid)
{
	struct av *av = (struct av *)fid;
	DOMAIN_GUARD(av->domain);

	if (av->users > 0)
		return -FI_EBUSY;
	av->domain->users--;
	free(av->entries);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = FID_OPS(av_close, REFUSED, REFUSED);

static struct fi_ops_av av_ops = {
	.size = sizeof(av_ops),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = REFUSED,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = REFUSED,
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **result,
	    void *context)
{
	if (attr == NULL || attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->name != NULL || attr->rx_ctx_bits != 0 || (attr->flags & ~FI_SYMMETRIC))
		return -FI_ENOSYS;

	struct av *av = malloc(sizeof(*av));

	if (av == NULL)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	*av = (struct av){ .fid = { { FI_CLASS_AV, context, &av_fid_ops }, &av_ops },
			   .domain = (struct domain *)domain,
			   .version = 1 };
	av->domain->users++;
	*result = &av->fid;
	return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Which of this host's addresses a rank publishes. */
#ifndef SLUICE_APPS_PROVIDER_HOST_H
#define SLUICE_APPS_PROVIDER_HOST_H

#include "apps/provider/address.h"

/* AF_INET, unless only IPv6 leads off this host, or its @interface if that is not null. */
int host_usual_family(const char *interface);

/* Give @addr a host in @family, of the @interface unless that is null. */
int host_choose(struct sockaddr_in6 *addr, int family, const char *interface,
		struct sluice_error *error);

#endif

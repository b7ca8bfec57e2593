/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/domain.h"

#include <stdlib.h>
#include <string.h>

#include "apps/provider/device.h"
#include "apps/provider/info.h"
#include "apps/provider/mr.h"
#include "apps/provider/stx.h"

void domain_unlock(struct domain *domain)
{
	struct waiter *waiter;

	if (domain->armed) {
		domain->armed = false;
		LIST_FOREACH(waiter, &domain->waiters, in_domain)
			waiter_rouse(waiter);
	}
	pthread_mutex_unlock(&domain->lock);
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	if (domain->users > 0)
		return -FI_EBUSY;
	domain->fabric->users--;
	free(domain->device);
	free(domain);
	return 0;
}

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, REFUSED, REFUSED);

static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = av_open,
	.cq_open = cq_open,
	.endpoint = ep_open,
	.scalable_ep = REFUSED,
	.cntr_open = cntr_open,
	.poll_open = REFUSED,
	.stx_ctx = stx_open,
	.srx_ctx = REFUSED,
	.query_atomic = atomic_query,
	.query_collective = REFUSED,
	.endpoint2 = REFUSED,
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
		void *context)
{
	struct provider_settings settings;

	if (info == NULL || info->domain_attr == NULL || !info_acceptable(info) ||
	    provider_settings(&settings) != 0)
		return -FI_EINVAL;

	const bool is_one_sided = info->caps & (FI_RMA | FI_ATOMIC);
	struct domain *domain = malloc(sizeof(*domain));

	if (domain == NULL)
		return -FI_ENOMEM;
	*domain = (struct domain){
		.fid = { { FI_CLASS_DOMAIN, context, &domain_fid_ops }, &domain_ops, &mr_ops },
		.family = info->addr_format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_INET,
		.threaded = info->domain_attr->threading != FI_THREAD_DOMAIN,
		.yields = settings.yields,
		.is_one_sided = is_one_sided,
		/* Open MPI opens one for messages, and then uses it for windows too. */
		.makes_keys = !is_one_sided || (info->domain_attr->mr_mode & FI_MR_PROV_KEY),
		.device = strdup(device_named(info->domain_attr->name)),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.fabric = (struct fabric *)fabric,
	};
	if (domain->device == NULL) {
		free(domain);
		return -FI_ENOMEM;
	}
	domain->fabric->users++;
	*result = &domain->fid;
	return 0;
}

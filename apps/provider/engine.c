/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/engine.h"

#include <sys/param.h>

#include "apps/provider/cntr.h"
#include "apps/provider/device.h"
#include "apps/provider/mr.h"

#define MAX_PATIENCE_NS (10000 * MS_NS)

static int engine_check_family(const struct engine *engine)
{
	char address[SLUICE_ADDRESS_MAX];

	if (engine->domain->family == AF_INET6 || address_family(&engine->name) != AF_INET6)
		return 0;
	provider_tell(
		"The endpoint is at %s, which FI_SOCKADDR_IN cannot hold. Set FI_SLUICE_IPV6=yes.",
		address_format(&engine->name, address));
	return -FI_EADDRNOTAVAIL;
}

static int engine_check_limits(const struct engine *engine)
{
	struct sluice_limits limits = { .size = sizeof(limits) };

	if (sluice_limits(engine->sluice, &limits) == 0 &&
	    limits.max_inject_bytes >= PROVIDER_INJECT_BYTES &&
	    limits.max_transfer_bytes >= PROVIDER_MESSAGE_BYTES &&
	    limits.max_iov >= PROVIDER_IOV_COUNT)
		return 0;
	provider_tell("Sluice %s has lower limits than this provider states. Install the two from "
		      "one build.",
		      sluice_version());
	return -FI_EOPNOTSUPP;
}

static int engine_attach(struct engine *engine)
{
	struct cntr *cntr;
	int err = mr_expose_all(engine);

	LIST_INSERT_HEAD(&engine->domain->engines, engine, in_domain);
	LIST_FOREACH(cntr, &engine->domain->cntrs, in_domain)
		err = err != 0 ? err : waiter_add(&cntr->waiter, engine);
	if (err != 0)
		engine_detach(engine);
	return err;
}

void engine_detach(struct engine *engine)
{
	struct cntr *cntr;

	mr_withdraw_all(engine);
	LIST_FOREACH(cntr, &engine->domain->cntrs, in_domain)
		waiter_remove(&cntr->waiter, engine);
	LIST_REMOVE(engine, in_domain);
}

static int engine_start(struct engine *engine, const struct provider_settings *settings)
{
	const bool is_target = engine->rights != 0;
	const struct sluice_options options = {
		.size = sizeof(options),
		/* Each rank may call a target from a shared transmit context too. */
		.max_peers = MIN(settings->max_peers * (is_target ? 2 : 1), PROVIDER_MAX_PEERS),
		.peer_timeout_ns = settings->timeout_ns,
		.flags = SLUICE_ACCEPT_ALL | (settings->is_patient ? SLUICE_PATIENT : 0) |
			 (settings->progress_thread ? SLUICE_PROGRESS_THREAD : 0),
		.max_unmatched = settings->max_unmatched,
		.max_receives = PROVIDER_QUEUE_SIZE,
		.max_regions = is_target ? PROVIDER_REGION_COUNT : 1,
		.eager_bytes = settings->eager_bytes,
	};
	struct device device = { .string = engine->domain->device,
				 .family = engine->domain->family,
				 .name = engine->name };
	int err = device_open(&device, &options, settings);

	if (err != 0)
		return err;
	engine->sluice = device.sluice;
	engine->device = device.string;
	engine->name = device.name;
	engine->patience_ns = MIN(settings->timeout_ns, MAX_PATIENCE_NS);
	engine->silence_ns = settings->is_patient ? 2 * settings->timeout_ns : NEVER;
	err = engine_check_limits(engine);
	if (err == 0)
		err = engine_check_family(engine);
	if (err == 0)
		err = engine_attach(engine);
	if (err != 0)
		sluice_close(engine->sluice, 0);
	return err;
}

int engine_open(struct domain *domain, const struct sockaddr_in6 *name, uint32_t rights,
		struct engine **result)
{
	struct provider_settings settings;
	int err = provider_settings(&settings);

	if (err != 0)
		return err;

	struct engine *engine = malloc(sizeof(*engine));

	if (engine == NULL)
		return -FI_ENOMEM;
	*engine = (struct engine){ .parked = { STAILQ_HEAD_INITIALIZER(engine->parked.ops), NEVER },
				   .rights = rights,
				   .domain = domain,
				   .name = *name };
	err = engine_start(engine, &settings);
	if (err != 0)
		free(engine);
	else
		*result = engine;
	return err;
}

void engine_close(struct engine *engine)
{
	report_stalls(engine);
	report_counters(engine);

	const int err = sluice_close(engine->sluice, engine->patience_ns);

	if (err != 0)
		FI_WARN(&provider, FI_LOG_EP_CTRL,
			"The endpoint closed with messages that may not have arrived: %s.\n",
			fi_strerror(-err));
	links_free(&engine->links);
	free(engine);
}

/* The connect data is the address that we have published. */
static int engine_call(struct engine *engine, struct link *link)
{
	const struct sluice_connect_options options = { .size = sizeof(options),
							.data = &engine->name,
							.data_len = sizeof(engine->name) };
	struct sockaddr_in6 addr = link->addr;
	char address[SLUICE_ADDRESS_MAX];

	/* The zone in a published address is an interface of the other host. */
	if (engine->name.sin6_scope_id != 0)
		addr.sin6_scope_id = engine->name.sin6_scope_id;

	const int err = sluice_connect(engine->sluice, address_format(&addr, address), &options,
				       &link->peer);

	if (err == 0)
		sluice_peer_set_user(engine->sluice, link->peer, link);
	else if (err == -EMFILE)
		provider_tell("There is no room for %s as a peer. Raise FI_SLUICE_MAX_PEERS.",
			      address);
	else if (err == -EAFNOSUPPORT)
		provider_tell(
			"%s is of another IP version than we are. Give all ranks one value of "
			"FI_SLUICE_IPV6.",
			address);
	else if (err != -EBUSY && err != -EAGAIN)
		provider_tell("Cannot call %s: %s.", address, fi_strerror(-err));
	return err == -EBUSY ? -FI_EAGAIN : err;
}

int engine_connect(struct engine *engine, fi_addr_t index, struct link **link)
{
	const struct sockaddr_in6 *addr = av_entry(engine->av, index);

	if (addr == NULL)
		return -FI_EINVAL;
	/* It may have called, sent and closed, and then only its events can tell us its handle. */
	while (events_poll(engine))
		;
	*link = links_at(&engine->links, addr);
	if (*link == NULL || !links_remember(&engine->links, index, *link))
		return -FI_ENOMEM;
	return (*link)->peer != 0 ? 0 : engine_call(engine, *link);
}

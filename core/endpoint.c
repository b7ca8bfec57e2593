/* SPDX-License-Identifier: BSD-3-Clause */
/* Making and destroying an endpoint. */
#include "core/endpoint.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "drivers/switch/mux.h"

#define FIRST_LIMITS_BYTES (offsetof(struct sluice_limits, max_receives) + sizeof(uint32_t))

#define MAX_GRACE_NS (50 * MS_NS)

static_assert(sizeof(struct sluice_error) == sizeof(struct driver_error), "one sentence fits both");

const char *sluice_version(void)
{
	return SLUICE_VERSION;
}

/* A peer that has ended keeps its slot for a while, and must not keep out its successor. */
static uint32_t slots_for(uint32_t max_peers)
{
	return max_peers + max_peers / 8 + 8;
}

static struct engine_config config_of(const struct sluice_options *options,
				      const struct driver *drv)
{
	return (struct engine_config){
		.conn_count = slots_for(options->max_peers),
		.datagram_bytes = drv->datagram_bytes,
		.trailer_bytes = link_trailer_bytes(drv),
		.jitter_ns = drv->jitter_ns,
		.rx_slots = drv->rx_slots,
		.pool = credit_of(options->pool),
		.receive_cap = credit_of(options->receive_cap),
		.backlog = credit_of(options->backlog),
		.max_message_bytes = options->max_message_bytes,
		.bulk_bytes = options->bulk_bytes,
		.peer_timeout_ns = options->peer_timeout_ns,
		.max_unmatched = options->max_unmatched,
		.unmatched_bytes = options->unmatched_bytes,
		.max_regions = options->max_regions,
	};
}

void endpoint_place(struct sluice_endpoint *ep)
{
	mapping_place(ep->memory, ep->link.driver->numa_node);
	mapping_place(ep->counters_memory, ep->link.driver->numa_node);
}

static int counters_open(struct sluice_endpoint *ep, bool shared, struct driver_error *error)
{
	const size_t bytes =
		sizeof(struct counters) + ep->peers.slot_count * sizeof(struct peer_counters);
	int err = 0;

	ep->counters_fd = shared ? memfd_create(COUNTERS_FILE_NAME, MFD_CLOEXEC) : -1;
	if (shared && (ep->counters_fd < 0 || ftruncate(ep->counters_fd, (off_t)bytes) != 0))
		err = driver_fail(error, -errno,
				  "Cannot make the file for the endpoint's counters: %s. Check the "
				  "process's limits (ulimit -a).",
				  strerror(errno));
	if (err == 0)
		err = mapping_open(&ep->counters_memory, bytes, ep->counters_fd, error);
	if (err != 0) {
		if (ep->counters_fd >= 0)
			close(ep->counters_fd);
		return err;
	}
	ep->counters = ep->counters_memory.base;
	ep->counters->magic = COUNTERS_MAGIC;
	ep->counters->version = COUNTERS_VERSION;
	ep->counters->slot_bytes = sizeof(struct peer_counters);
	return 0;
}

static int endpoint_choose_key(struct sluice_endpoint *ep, const struct endpoint_world *world,
			       struct driver_error *error)
{
	uint8_t *key = ep->peers.secret.key;

	if (world != NULL)
		store64(key, world->seed);
	else if (getrandom(key, SECRET_BYTES, 0) != SECRET_BYTES)
		return driver_fail(error, -errno,
				   "The kernel gives no random numbers: %s. Allow getrandom().",
				   strerror(errno));
	return 0;
}

static void counters_describe(struct sluice_endpoint *ep, const char *device)
{
	struct counters *counters = ep->counters;

	(void)snprintf(counters->device, sizeof(counters->device), "%s", device);
	sluice_address(ep, counters->address, sizeof(counters->address));
	counters->checksummed = ep->link.trailer_bytes != 0;
}

void endpoint_destroy(struct sluice_endpoint *ep)
{
	sleeper_close(&ep->sleeper);
	link_close(&ep->link);
	mapping_close(ep->counters_memory);
	if (ep->counters_fd >= 0)
		close(ep->counters_fd);
	pthread_mutex_destroy(&ep->lcore.lock);
	engine_destroy(&ep->engine);
	slab_destroy(&ep->posted_queue.slab);
	slab_destroy(&ep->unmatched.slab);
	mapping_close(ep->memory);
}

static int endpoint_create(struct driver *drv, const struct sluice_options *options,
			   const struct endpoint_world *world, struct sluice_endpoint **out,
			   struct driver_error *error)
{
	const struct engine_config config = config_of(options, drv);
	const size_t peers_at = align_up(sizeof(struct sluice_endpoint), CACHE_LINE_BYTES);
	const size_t engine_at = peers_at + peers_span(config.conn_count);
	const size_t posted_queue_at = engine_at + engine_span(&config);
	const size_t unmatched_at = posted_queue_at + posted_queue_span(options->max_receives);
	struct mapping memory;
	int err = mapping_open(&memory, unmatched_at + unexp_queue_span(&config), -1, error);

	if (err != 0)
		goto close_driver;

	struct sluice_endpoint *ep = memory.base;
	uint8_t *base = memory.base;

	ep->memory = memory;
	ep->max_peers = options->max_peers;
	ep->accepts_all = options->flags & SLUICE_ACCEPT_ALL;
	ep->grace_ns = MAX_GRACE_NS;
	endpoint_fit_grace(ep, options->peer_timeout_ns);
	ep->maintain_ns = drv->ops->maintain != NULL ? 0 : NEVER;
	ep->lcore.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	STAILQ_INIT(&ep->given);
	ep->sleeper = (struct sleeper){ -1, -1, -1, .spin_ns = options->spin_ns };
	peers_init(&ep->peers, config.conn_count, base + peers_at);
	engine_init(&ep->engine, &config, &endpoint_matcher, base + engine_at);

	err = endpoint_choose_key(ep, world, error);
	if (err == 0)
		err = counters_open(ep, world == NULL, error);
	if (err != 0)
		goto unmap;

	const uint64_t hash_seed = secret_draw(&ep->peers.secret);

	posted_queue_init(&ep->posted_queue, options->max_receives, hash_seed,
			  base + posted_queue_at);
	unexp_queue_init(&ep->unmatched, &ep->engine, hash_seed, base + unmatched_at);
	link_init(&ep->link, drv, &ep->clock, &ep->counters->tap);
	counters_describe(ep, options->device);
	if (world != NULL) {
		ep->world = *world;
		ep->clock.virtual_ns = world->clock_ns;
	} else {
		endpoint_place(ep);
		err = sleeper_open(&ep->sleeper, drv, error);
	}
	ep->engine.now_ns = clock_now_ns(&ep->clock);
	if (err == 0)
		err = progress_start(ep, options, error);
	if (err != 0)
		endpoint_destroy(ep);
	else
		*out = ep;
	return err;

unmap:
	mapping_close(memory);
close_driver:
	drv->ops->close(drv);
	return err;
}

static int explain(int err, const struct driver_error *why, struct sluice_error *error)
{
	if (error != NULL)
		memcpy(error->text, why->text, sizeof(error->text));
	return err;
}

int endpoint_open(struct driver *drv, const struct sluice_options *options,
		  const struct endpoint_world *world, struct sluice_endpoint **ep,
		  struct sluice_error *error)
{
	struct driver_error why = { "" };
	struct sluice_options resolved;
	int err = options_resolve(options, &resolved, &why);

	if (err == 0)
		err = endpoint_create(drv, &resolved, world, ep, &why);
	else
		drv->ops->close(drv);
	return explain(err, &why, error);
}

int sluice_open(const struct sluice_options *options, struct sluice_endpoint **ep,
		struct sluice_error *error)
{
	struct driver_error why = { "" };
	struct sluice_options resolved;
	struct driver *drv;

	if (ep == NULL)
		return explain(driver_fail(&why, -EINVAL,
					   "sluice_open() needs a place to put the endpoint."),
			       &why, error);

	int err = options_resolve(options, &resolved, &why);

	if (err == 0)
		err = mux_open(resolved.device, resolved.address, &drv, &why);
	if (err == 0)
		err = endpoint_create(drv, &resolved, NULL, ep, &why);
	return explain(err, &why, error);
}

int sluice_limits(const struct sluice_endpoint *ep, struct sluice_limits *limits)
{
	if (ep == NULL)
		return -EINVAL;

	const struct sluice_limits ours = {
		.max_peers = ep->max_peers,
		.max_iov = MESSAGE_MAX_IOV,
		.max_connect_bytes = HANDSHAKE_MAX_DATA_BYTES,
		.max_inject_bytes = WIRE_EAGER_BYTES,
		.max_eager_bytes = WIRE_EAGER_BYTES,
		.max_message_bytes = ep->engine.config.max_message_bytes,
		.floor = cost_of(CREDIT_FLOOR),
		.datagram_bytes = ep->link.driver->datagram_bytes,
		.alignment = ENTRY_ALIGN,
		.max_transfer_bytes = WIRE_MAX_TRANSFER_BYTES,
		.max_unmatched = ep->engine.config.max_unmatched,
		.max_receives = ep->posted_queue.max_count,
	};

	return sized_write(limits, &ours, sizeof(ours), FIRST_LIMITS_BYTES);
}

struct driver *endpoint_driver(struct sluice_endpoint *ep)
{
	return ep->link.driver;
}

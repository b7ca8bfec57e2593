/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing an endpoint. */
#include "core/endpoint.h"

#include <stdio.h>
#include <sys/random.h>

#include "core/service/service.h"
#include "drivers/fd.h"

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

/* Give each part its share of the arena, which starts with @ep. */
static void endpoint_lay_out(struct sluice_endpoint *ep, const struct sluice_options *options)
{
	const struct engine_config config = {
		.streams = {
			.stream_count = slots_for(options->max_peers),
			.datagram_bytes = devices_datagram_bytes(&ep->devices),
			.pool = credit_of(options->pool),
			.receive_cap = credit_of(options->receive_cap),
			.backlog = credit_of(options->backlog),
			.max_message_bytes = options->max_message_bytes,
			.bulk_bytes = options->bulk_bytes,
			.max_unmatched = options->max_unmatched,
			.unmatched_bytes = options->unmatched_bytes,
			.eager_bytes = options->eager_bytes,
		},
		.peer_timeout_ns = options->peer_timeout_ns,
		.features = WIRE_FEATURES | ep->world.features,
		.hash_seed = secret_draw(&ep->peers.secret),
		.max_receives = options->max_receives,
		.max_regions = options->max_regions,
	};

	arena_take(&ep->arena, sizeof(*ep));
	peers_init(&ep->peers, &ep->arena, config.streams.stream_count);
	engine_init(&ep->engine, &config, &ep->arena);
	links_lay_out(ep);
	services_lay_out(ep, options);
	if (options->key_file != NULL)
		sealing_lay_out(ep);
	arena_finish(&ep->arena);
}

static size_t endpoint_tables_bytes(const struct sluice_options *options,
				    const struct devices *devices)
{
	struct sluice_endpoint trial = { .devices = *devices };

	endpoint_lay_out(&trial, options);
	return trial.arena.used_bytes;
}

/* Only those who watch need a file, and in a made-up world nobody does. */
static int counters_make_file(struct sluice_endpoint *ep, size_t bytes, struct driver_error *error)
{
	if (ep->world.clock_ns != NULL)
		return 0;

	const int fd = memory_file_create(COUNTERS_FILE_NAME, bytes, 0);

	if (driver_is_shortage(fd))
		return driver_fail_shortage(error, fd);
	if (fd >= 0)
		ep->counters_fd = fd;
	else if (error->text[0] == '\0')
		(void)driver_fail(
			error, fd,
			"sluice stat and sluice capture will not see this endpoint, since "
			"its counters can have no memory file: %s. Check `ulimit -f`, and "
			"any sandbox around the process.",
			strerror(-fd));
	return 0;
}

static int counters_open(struct sluice_endpoint *ep, const char *device, struct driver_error *error)
{
	const size_t slots_end =
		sizeof(struct counters) + ep->peers.slot_count * sizeof(struct peer_counters);
	const size_t bytes =
		slots_end + (ep->sealing != NULL ? ep->peers.slot_count * SLUICE_IDENTITY_MAX : 0);
	const int err = counters_make_file(ep, bytes, error);

	if (err != 0)
		return err;
	if (mapping_open(&ep->counters_memory, bytes, ep->counters_fd) != 0)
		return memory_fail(bytes, error);
	ep->counters = ep->counters_memory.base;
	ep->counters->magic = COUNTERS_MAGIC;
	ep->counters->version = COUNTERS_VERSION;
	ep->counters->slot_bytes = sizeof(struct peer_counters);
	ep->counters->checksummed = ep->link.params.protection == PROTECT_CRC;
	ep->counters->identities_at = ep->sealing != NULL ? slots_end : 0;
	(void)snprintf(ep->counters->device, sizeof(ep->counters->device), "%s", device);
	sluice_address(ep, ep->counters->address, sizeof(ep->counters->address));
	EACH_LINK(link, ep)
		link->tap = &ep->counters->tap;
	return 0;
}

static int secret_seed(uint8_t key[SECRET_BYTES], struct driver_error *error)
{
	if (getrandom(key, SECRET_BYTES, 0) == SECRET_BYTES)
		return 0;

	const int err = -errno;
	int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
	const bool seeded = fd >= 0 && read(fd, key, SECRET_BYTES) == SECRET_BYTES;

	fd_close(&fd);
	return seeded ? 0
		      : driver_fail(error, err,
				    "The kernel gives no random numbers: %s. Allow getrandom(), or "
				    "provide /dev/urandom.",
				    strerror(-err));
}

/* All of set-up that can fail. */
static int endpoint_start(struct sluice_endpoint *ep, const struct sluice_options *options,
			  struct driver_error *error)
{
	const bool real = ep->world.clock_ns == NULL;

	store64(ep->peers.secret.key, ep->world.seed);

	int err = real ? secret_seed(ep->peers.secret.key, error) : 0;

	if (err != 0)
		return err;
	endpoint_lay_out(ep, options);
	links_open(ep);
	ep->engine.scheduler.now_ns = clock_now_ns(&ep->clock);
	/* A core file shows the endpoint and its peers, and none of the messages. */
	mapping_dump((struct mapping){ ep, (size_t)((char *)ep->peers.cold - (char *)ep) });

	if (ep->sealing != NULL)
		err = sealing_open(ep, options->key_file, error);
	if (err == 0)
		err = counters_open(ep, options->device, error);
	if (err == 0)
		err = memory_open(ep, options, error);
	if (err == 0 && real)
		err = sleeper_open(&ep->sleeper, ep->link.driver, error);
	for (struct link *link = ep->link.next; link != NULL && err == 0 && real; link = link->next)
		err = sleeper_add(&ep->sleeper, link->driver, error);
	return err != 0 ? err : progress_start(ep, options, error);
}

/* All but the devices, however far endpoint_start() got. No other process can notice. */
static void endpoint_free(struct sluice_endpoint *ep)
{
	if (ep->sealing != NULL)
		sealing_close(ep);
	services_close(ep);
	names_close(ep);
	patience_close(ep);
	sleeper_close(&ep->sleeper);
	mapping_close(ep->counters_memory);
	fd_close(&ep->counters_fd);
	memory_close(ep);
}

static void endpoint_destroy(struct sluice_endpoint *ep)
{
	fork_unlist(ep);
	EACH_LINK(link, ep)
		link_free_buffers(link);
	devices_close(&ep->devices);
	pthread_mutex_destroy(&ep->lcore.lock);
	endpoint_free(ep);
}

/* In a child of fork(), the connections are the parent's. */
static void endpoint_disown(struct sluice_endpoint *ep)
{
	EACH_LINK(link, ep) {
		if (link->driver->ops->disown != NULL)
			link->driver->ops->disown(link->driver);
	}
	endpoint_free(ep);
}

/* It takes over @devices, and closes them if it fails. */
static int endpoint_create(const struct devices *devices, const struct sluice_options *options,
			   const struct endpoint_world *world, struct sluice_endpoint **out,
			   struct driver_error *error)
{
	const size_t bytes = endpoint_tables_bytes(options, devices);
	struct mapping memory;

	if (mapping_open(&memory, bytes, -1) != 0) {
		devices_close(devices);
		return memory_fail(bytes, error);
	}

	struct sluice_endpoint *ep = memory.base;

	ep->memory.tables = memory;
	ep->arena.base = memory.base;
	ep->world = world != NULL ? *world : (struct endpoint_world){ 0 };
	ep->clock.virtual_ns = ep->world.clock_ns;
	ep->max_peers = options->max_peers;
	ep->accepts_all = options->flags & SLUICE_ACCEPT_ALL;
	ep->fails_fast = options->flags & SLUICE_FAIL_FAST;
	ep->is_patient = options->flags & SLUICE_PATIENT;
	ep->grace_ns = MAX_GRACE_NS;
	endpoint_fit_grace(ep, options->peer_timeout_ns);
	ep->devices = *devices;
	ep->lcore.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	ep->sleeper = (struct sleeper){ .epoll_fd = -1, .timer_fd = -1, .kick_fd = -1 };
	ep->spin_ns = options->spin_ns;
	ep->counters_fd = -1;
	STAILQ_INIT(&ep->given);
	STAILQ_INIT(&ep->sorted.high);
	STAILQ_INIT(&ep->sorted.normal);
	list_init(&ep->names.awaited);
	list_init(&ep->names.settled);

	const int err = endpoint_start(ep, options, error);

	if (err != 0) {
		endpoint_destroy(ep);
		return err;
	}
	/* A made-up world shares nothing with the parent, and so goes on in a child. */
	if (ep->world.clock_ns == NULL)
		fork_list(ep);
	*out = ep;
	return 0;
}

int endpoint_open(struct driver *drv, const struct sluice_options *options,
		  const struct endpoint_world *world, struct sluice_endpoint **ep,
		  struct sluice_error *error)
{
	struct driver_error why = { "sluice_open() needs a place to put the endpoint." };
	struct devices devices = { .first = drv, .second = world != NULL ? world->second : NULL };
	struct sluice_options own;
	int err = -EINVAL;

	if (ep != NULL) {
		why.text[0] = '\0';
		err = options_resolve(options, &own, &why);
	}
	if (err == 0)
		err = fork_watch(&why);
	if (drv == NULL && err == 0)
		err = devices_open(own.device, own.address, &devices, &why);
	else if (err != 0)
		devices_close(&devices);
	if (err == 0)
		err = endpoint_create(&devices, &own, world, ep, &why);
	if (error != NULL)
		memcpy(error->text, why.text, sizeof(error->text));
	return err;
}

int sluice_open(const struct sluice_options *options, struct sluice_endpoint **ep,
		struct sluice_error *error)
{
	return endpoint_open(NULL, options, NULL, ep, error);
}

/*
 * Start to close each peer whose last event the application has not had or, if @force, give up on
 * it. Returns whether any had ended short before.
 */
static bool endpoint_end_peers(struct sluice_endpoint *ep, bool force)
{
	bool cut_short = false;

	for (struct peer *peer = ep->peers.slots; peer < ep->peers.slots + ep->peers.used_count;
	     peer++) {
		peer_set_redials(peer, false);
		if (!peer->in_use || peer->reported)
			continue;
		if (peer->conn.state == CONN_ENDED)
			cut_short |= peer->conn.stream.cut_short;
		else if (force)
			conn_abort(&peer->conn, peer->conn.close.reason);
		else if (!services_delay_close(ep, peer))
			conn_drain(&peer->conn, 0, true);
	}
	return cut_short;
}

/* Poll until every peer has ended and been told, or @linger_ns has passed. */
static void endpoint_linger(struct sluice_endpoint *ep, uint64_t linger_ns)
{
	const uint64_t deadline_ns = time_after(endpoint_tick(ep), linger_ns);
	struct sluice_event events[DRIVER_BURST];

	for (;;) {
		endpoint_poll(ep, events, DRIVER_BURST);
		if (ep->engine.scheduler.now_ns >= deadline_ns ||
		    (ep->engine.live_count == 0 && ep->engine.lingering_count == 0))
			return;
		if (ep->world.idle != NULL)
			ep->world.idle(ep->world.idle_arg);
		else
			endpoint_sleep(ep, deadline_ns);
	}
}

int sluice_close(struct sluice_endpoint *ep, uint64_t linger_ns)
{
	if (ep == NULL)
		return -EINVAL;
	if (ep->progress.inherited) {
		endpoint_disown(ep);
		return 0;
	}
	if (lcore_is_current(ep))
		return -EDEADLK;
	sluice_stop(ep);
	progress_stop(ep);
	ep->closing = true;
	services_wind_down(ep);

	const uint64_t cut_before = ep->engine.cut_count;
	int err = endpoint_end_peers(ep, false) ? -EPIPE : 0;

	endpoint_linger(ep, linger_ns);

	const uint64_t cut_lingering = ep->engine.cut_count;

	endpoint_end_peers(ep, true);
	if (ep->engine.cut_count != cut_before)
		err = ep->engine.cut_count != cut_lingering ? -ETIMEDOUT : -EPIPE;
	endpoint_flush(ep);
	endpoint_destroy(ep);
	return err;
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
		.max_message_bytes = ep->engine.streams.config.max_message_bytes,
		.floor = cost_of(CREDIT_FLOOR),
		.datagram_bytes = ep->link.params.datagram_bytes,
		.alignment = ENTRY_ALIGN,
		.max_transfer_bytes = WIRE_MAX_TRANSFER_BYTES,
		.max_unmatched = ep->engine.streams.config.max_unmatched,
		.max_receives = ep->engine.matcher.posted.max_count,
	};

	return sized_write(limits, &ours, sizeof(ours), FIRST_LIMITS_BYTES);
}

struct driver *endpoint_driver(struct sluice_endpoint *ep)
{
	return ep->link.driver;
}

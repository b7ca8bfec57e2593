/* SPDX-License-Identifier: BSD-3-Clause */
/* Hosts: an endpoint on a port, polled whenever a frame or its deadline calls for it. */
#include <string.h>

#include "core/endpoint.h"
#include "tests/sim/world.h"

/* The time between the polls of a lingering close. */
#define LINGER_STEP_NS (4 * SIM_US)

struct host *host_at(const struct sim *s, unsigned int host)
{
	SIM_CHECK(s, host < s->host_count, "there is no host %u", host);
	return s->hosts[host];
}

void host_touch(struct sim *s, struct host *host)
{
	if (!host->touched)
		SLIST_INSERT_HEAD(&s->touched, host, next_touched);
	host->touched = true;
}

struct sluice_endpoint *host_ep(struct sim *s, unsigned int host)
{
	host_touch(s, host_at(s, host));
	return s->hosts[host]->ep;
}

struct sluice_endpoint *sim_ep(struct sim *s, unsigned int host)
{
	struct host *h = host_at(s, host);

	if (!h->watched)
		SLIST_INSERT_HEAD(&s->watched, h, next_watched);
	h->watched = true;
	return host_ep(s, host);
}

static void host_schedule(struct sim *s, struct host *host)
{
	uint64_t at_ns = UINT64_MAX;

	if (host->ep && !host->in_poll && host->config.mode != SIM_MANUAL) {
		at_ns = endpoint_deadline(host->ep);
		if (host->port.rx_waiting + host->twin.rx_waiting > 0 || host->resumed)
			at_ns = 0;
	}
	at_ns = MAX(at_ns, MAX(s->now_ns, host->next_poll_ns));
	if (at_ns == UINT64_MAX)
		agenda_cancel(&s->agenda, &host->poll);
	else if (host->poll.slot == 0 || host->poll.at_ns != at_ns)
		agenda_set(&s->agenda, &host->poll, at_ns);
}

void hosts_schedule(struct sim *s)
{
	while (!SLIST_EMPTY(&s->touched)) {
		struct host *host = SLIST_FIRST(&s->touched);

		SLIST_REMOVE_HEAD(&s->touched, next_touched);
		host->touched = false;
		host_schedule(s, host);
	}
}

static size_t host_poll(struct sim *s, unsigned int id, size_t max)
{
	struct host *host = s->hosts[id];
	struct sluice_event events[SIM_MAX_BATCH];

	host->in_poll = true;

	const int count = sluice_poll(host_ep(s, id), events, max);

	host->in_poll = false;
	host_touch(s, host);
	SIM_CHECK(s, count >= 0 && (size_t)count <= max, "host %u: poll gave %d", id, count);
	host->resumed = false;
	host->next_poll_ns = s->now_ns + SIM_POLL_NS;
	host->config.handler(s, id, events, count, host->config.arg);
	return count;
}

size_t sim_poll(struct sim *s, unsigned int host)
{
	return host_poll(s, host, host_at(s, host)->config.batch);
}

static void poll_is_due(struct sim *s, void *arg)
{
	struct host *host = arg;
	const uint64_t wait_ns = cpu_wait_ns(s, host);

	if (wait_ns > 0) {
		host->next_poll_ns = s->now_ns + wait_ns;
		host_touch(s, host);
		return;
	}
	host_poll(s, host->port.host, host->config.mode == SIM_PROGRESS ? 0 : host->config.batch);
}

static void linger(void *arg)
{
	sim_run_for(arg, LINGER_STEP_NS);
}

static void host_open(struct sim *s, struct host *host)
{
	const struct endpoint_world world = {
		.clock_ns = &s->now_ns,
		.seed = sim_random(s, UINT64_MAX),
		.first_number = s->config.first_number,
		.features = host->config.features,
		.memory_bytes = host->config.memory_bytes,
		.aes = host->config.options.key_file ? keys_cipher(s, host->port.host) : NULL,
		.second = host->config.port.has_twin ? &host->twin.drv : NULL,
		.idle = linger,
		.idle_arg = s,
	};
	struct sluice_error error;

	sim_port_open(&host->port);
	sim_port_open(&host->twin);

	const int err =
		endpoint_open(&host->port.drv, &host->config.options, &world, &host->ep, &error);

	SIM_CHECK(s, err == 0, "host %u did not open: %s", host->port.host, error.text);
	host->port.drv.ops->addr_format(&host->port.drv.addr, host->address, sizeof(host->address));
	host->ep->engine.sent.busy_count = host->config.seems_busy ? LAZY_PATHS : 0;
	host->delivered = 0;
	host_touch(s, host);
}

unsigned int sim_add_host(struct sim *s, const struct sim_host_config *config)
{
	const unsigned int id = s->host_count++;
	struct host *host = sim_zalloc(sizeof(*host));
	struct sluice_options *options = &host->config.options;

	s->hosts = sim_grow(s->hosts, &s->host_capacity, id, sizeof(struct host *));
	s->hosts[id] = host;
	if (config)
		host->config = *config;
	if (options->max_peers == 0)
		options->max_peers = 16;
	if (options->max_message_bytes == 0)
		options->max_message_bytes = 1 << 20;
	if (host->config.batch == 0 || host->config.batch > SIM_MAX_BATCH)
		host->config.batch = SIM_MAX_BATCH;
	sim_set_handler(s, id, host->config.handler, host->config.arg);
	host->poll = (struct alarm){ .ring = poll_is_due, .arg = host };
	host->port = (struct port){ .sim = s, .host = id, .config = host->config.port };
	host->twin = host->port;
	host->twin.face = SIM_SECOND_NIC;
	host->public.face = SIM_NAT;

	const char *keys = host->config.keys ? host->config.keys : s->config.keys;

	if (keys && keys[0] != '\0')
		keys_write(s, host, keys);
	host_open(s, host);
	return id;
}

const char *sim_address(const struct sim *s, unsigned int host)
{
	return host_at(s, host)->address;
}

unsigned int sim_host_of(struct sim *s, unsigned int host, sluice_peer_t peer)
{
	char text[SLUICE_ADDRESS_MAX];
	const int err = sluice_peer_address(host_at(s, host)->ep, peer, text, sizeof(text));

	SIM_CHECK(s, err >= 0, "host %u: a peer has no address: %d", host, err);
	return address_host(s, text);
}

void sim_set_mode(struct sim *s, unsigned int host, enum sim_mode mode)
{
	host_at(s, host)->resumed |= host_at(s, host)->config.mode != mode;
	s->hosts[host]->config.mode = mode;
	host_touch(s, s->hosts[host]);
}

void sim_set_handler(struct sim *s, unsigned int host, sim_handler_fn *handler, void *arg)
{
	host_at(s, host)->config.handler = handler ? handler : sim_record;
	s->hosts[host]->config.arg = arg;
}

int sim_close(struct sim *s, unsigned int host, uint64_t linger_ns)
{
	struct sluice_endpoint *ep = host_ep(s, host);
	struct host *h = s->hosts[host];

	/* From here on the endpoint polls itself. */
	h->ep = NULL;

	const int result = sluice_close(ep, linger_ns);

	SIM_CHECK(s, h->port.unplugged, "host %u left its driver open", host);
	traffic_forget(h);
	return result;
}

void sim_kill(struct sim *s, unsigned int host)
{
	host_at(s, host)->port.unplugged = s->hosts[host]->twin.unplugged = true;
	sim_close(s, host, 0);
}

void sim_restart(struct sim *s, unsigned int host)
{
	if (host_at(s, host)->ep)
		sim_kill(s, host);
	host_open(s, s->hosts[host]);
}

static struct sluice_cost cost_in_use(const struct share units[2])
{
	return (struct sluice_cost){ (uint32_t)units[0].used, (uint32_t)units[1].used };
}

struct endpoint_usage sim_usage(struct sim *s, unsigned int host)
{
	const struct sluice_endpoint *ep = host_at(s, host)->ep;
	const struct streams *streams = &ep->engine.streams;
	const struct share *shared = streams->shares.of;
	struct endpoint_usage usage = {
		.peer_slots = ep->peers.taken_count,
		.sent_packets = ep->engine.sent.slab.blocks,
		.bulk_bytes = shared[SHARED_BULK].used,
		.tx_pool = cost_in_use(&shared[SHARED_TX_POOL]),
		.rx_pool = cost_in_use(&shared[SHARED_RX_POOL]),
		.backlog = cost_in_use(&shared[SHARED_BACKLOG]),
		/* A slot also has two buckets, up to two barriers and a place in the heap. */
		.peer_state_bytes = sizeof(struct peer) + sizeof(struct peer_counters) +
				    5 * sizeof(uint64_t) + sizeof(struct account),
		.peer_visits = ep->peer_visits,
	};

	for (const struct slab *slab = ep->arena.slabs; slab != NULL; slab = slab->next) {
		if (slab != &ep->engine.sent.slab && slab != &streams->exts)
			usage.blocks += slab->blocks;
		if (slab != &streams->exts)
			usage.touched_bytes += slab->carved_bytes;
	}
	return usage;
}

static bool is_unused(struct endpoint_usage usage)
{
	static const struct endpoint_usage zero;

	return memcmp(&usage, &zero, offsetof(struct endpoint_usage, touched_bytes)) == 0;
}

/* Refuse newcomers, and give ended peers the time that they need to be forgotten. */
static void host_wind_down(struct sim *s, unsigned int host)
{
	struct sluice_endpoint *ep = s->hosts[host]->ep;
	struct sluice_event events[SIM_MAX_BATCH];

	for (unsigned int waits = 0; waits < 1000 && !is_unused(sim_usage(s, host));) {
		const int count = sluice_poll(ep, events, SIM_MAX_BATCH);

		for (int i = 0; i < count; i++)
			sluice_disconnect(ep, events[i].peer, 0, SLUICE_ABORT);
		if (count > 0)
			continue;

		const uint64_t deadline_ns = endpoint_deadline(ep);

		if (deadline_ns != UINT64_MAX)
			s->now_ns = MAX(deadline_ns, s->now_ns + SIM_POLL_NS);
		waits++;
	}
}

void host_retire(struct sim *s, unsigned int host)
{
	struct host *h = s->hosts[host];

	if (h->ep) {
		h->port.unplugged = h->twin.unplugged = true;
		sim_release_held(s, host);
		traffic_abort_peers(s, host);
		host_wind_down(s, host);

		const struct endpoint_usage u = sim_usage(s, host);

		SIM_CHECK(
			s, is_unused(u),
			"host %u leaked: %zu peers, %zu blocks, %zu sent packets, %zu bulk bytes, "
			"send pool %u/%u, receive pool %u/%u, backlog %u/%u",
			host, u.peer_slots, u.blocks, u.sent_packets, u.bulk_bytes, u.tx_pool.sends,
			u.tx_pool.bytes, u.rx_pool.sends, u.rx_pool.bytes, u.backlog.sends,
			u.backlog.bytes);
		sim_kill(s, host);
	}
}

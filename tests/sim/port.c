/* SPDX-License-Identifier: BSD-3-Clause */
/* The simulated driver. It also holds the engine to its side of the burst interface. */
#include <stdio.h>
#include <stdlib.h>

#include "core/endpoint.h"
#include "tests/sim/world.h"

static struct port *port_of(struct driver *drv)
{
	return (struct port *)drv;
}

static void route_init(struct driver *drv, struct route *route)
{
	const struct port *port = port_of(drv);
	struct sim_end end;
	unsigned int to;

	route->datagram_bytes = drv->datagram_bytes;
	route->without_ecn = false;
	route->unreachable = !address_find(port->sim, &route->addr, &to, &end);
	/* So that the leak check knows of peers that the test made by hand. */
	if (!route->unreachable)
		sim_peer(port->sim, port->host, to);
}

static void route_explain(struct driver *drv, const struct route *route, char *text, size_t len)
{
	char address[SLUICE_ADDRESS_MAX / 2];

	address_format(&route->addr, address, sizeof(address));
	(void)snprintf(text, len, "no host is at %s", address);
}

bool sim_port_receive(struct port *port, struct sim_packet *packet)
{
	const bool full = port->rx_waiting == port->drv.rx_slots;

	if (port->unplugged || full || packet->frame.len_bytes > port->drv.datagram_bytes) {
		port->drv.drops.rx += !port->unplugged;
		port->sim->counters.overflowed += full;
		sim_frame_free(port->sim, &packet->frame);
		return false;
	}
	packet->waits_since_ns = port->sim->now_ns;
	STAILQ_INSERT_TAIL(&port->rx_ring, packet, waiting);
	port->rx_waiting++;
	return true;
}

static uint32_t waited_ns(const struct sim *s, const struct sim_packet *packet)
{
	return (uint32_t)MIN(s->now_ns - packet->waits_since_ns, UINT32_MAX);
}

static void start_burst(struct port *port)
{
	cpu_spend(port->sim, port->host);
	port->drv.tx_waited_ns = MAX(port->drv.tx_waited_ns, port->tx_waited_ns);
	port->tx_waited_ns = 0;
}

static unsigned int rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct port *port = port_of(drv);

	start_burst(port);
	while (port->rx_lent_count > 0)
		sim_frame_free(port->sim, &port->rx_lent[--port->rx_lent_count]->frame);
	for (; port->rx_waiting > 0 && port->rx_lent_count < DRIVER_BURST; port->rx_waiting--) {
		struct sim_packet *packet = STAILQ_FIRST(&port->rx_ring);

		STAILQ_REMOVE_HEAD(&port->rx_ring, waiting);
		dgrams[port->rx_lent_count] = (struct datagram){
			.data = packet->frame.data,
			.buffer = packet,
			.len_bytes = packet->frame.len_bytes,
			.ecn = packet->frame.ecn,
			.waited_ns = drv->times_arrivals ? waited_ns(port->sim, packet) : 0,
		};
		port->rx_lent[port->rx_lent_count++] = packet;
	}
	cpu_spend(port->sim, port->host);
	return port->rx_lent_count;
}

static void rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	const struct sim_packet *packet = dgram->buffer;

	*from = address_of(port_of(drv)->sim, packet->frame.from, packet->frame.source);
}

static void rx_destination(struct driver *drv, const struct datagram *dgram, struct net_addr *to)
{
	const struct sim_packet *packet = dgram->buffer;

	*to = address_of(port_of(drv)->sim, packet->frame.to, packet->frame.destination);
}

/* Like a NIC, the port frees what it has sent in batches. */
static void tx_reclaim(struct port *port)
{
	if (port->sim->now_ns > port->tx_free_ns)
		port->tx_unfreed = 0;
}

static unsigned int clamp_to_room(unsigned int count, unsigned int limit, unsigned int used)
{
	return limit == 0 ? count : MIN(count, limit - MIN(limit, used));
}

static unsigned int tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct port *port = port_of(drv);

	SIM_CHECK(port->sim, count <= DRIVER_BURST, "asked for %u buffers at once", count);
	tx_reclaim(port);
	count = clamp_to_room(count, port->config.tx_buffers, port->tx_lent + port->tx_unfreed);
	for (unsigned int i = 0; i < count; i++) {
		dgrams[i].data = sim_alloc(drv->datagram_bytes);
		dgrams[i].buffer = dgrams[i].data;
		dgrams[i].gap.len_bytes = 0;
	}
	port->tx_lent += count;
	return count;
}

static void tx_free(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct port *port = port_of(drv);

	SIM_CHECK(port->sim, count <= port->tx_lent, "gave back buffers that were not lent");
	for (unsigned int i = 0; i < count; i++)
		free(dgrams[i].buffer);
	port->tx_lent -= count;
}

static unsigned int tx_room(struct port *port, unsigned int count)
{
	if (port->unplugged)
		return count;
	if (port->config.stalled || count == 0 || !fabric_has_room(port->sim, port->host))
		return 0;
	if (sim_chance(port->sim, port->config.short_transmit))
		count = (unsigned int)sim_random(port->sim, count);
	return clamp_to_room(count, port->config.tx_slots, port->tx_unfreed);
}

static void daemon_sends(struct sim *s, void *arg)
{
	struct sim_packet *packet = arg;
	struct host *host = s->hosts[packet->frame.from];
	struct port *port = packet->frame.source.face == SIM_SECOND_NIC ? &host->twin : &host->port;

	port->tx_held--;
	port->tx_waited_ns = MAX(port->tx_waited_ns, waited_ns(s, packet));
	network_carry(s, &packet->frame);
}

/* Takes @frame if the daemon is away, or has yet to send those that came while it was. */
static bool daemon_holds(struct port *port, struct sim_frame *frame)
{
	struct sim_packet *packet = (struct sim_packet *)frame;
	struct sim *s = port->sim;

	if (port->tx_held == 0 && turn_wait_ns(s, &port->daemon_turn, &port->config.daemon) == 0)
		return false;
	port->tx_held++;
	packet->waits_since_ns = s->now_ns;
	packet->alarm.ring = daemon_sends;
	agenda_set(&s->agenda, &packet->alarm, port->daemon_turn.start_ns);
	return true;
}

static struct sim_end route_source(const struct port *port, const struct route *route)
{
	struct sim_end end = { port->face, 0 };
	unsigned int host;

	if (route->from.port != 0)
		SIM_CHECK(port->sim,
			  address_find(port->sim, &route->from, &host, &end) &&
				  host == port->host &&
				  (end.face == SIM_SECOND_NIC) == (port->face == SIM_SECOND_NIC),
			  "host %u sent from an address that the device does not have", port->host);
	SIM_CHECK(port->sim, route->spare_port <= port->drv.has_spare_ports * DRIVER_SPARE_PORTS,
		  "host %u has no spare port %u", port->host, route->spare_port);
	end.shift = route->spare_port;
	return end;
}

static void transmit(struct port *port, const struct datagram *dgram)
{
	struct sim *s = port->sim;
	struct sim_end destination;
	unsigned int to;

	SIM_CHECK(s, dgram->len_bytes <= port->drv.datagram_bytes, "sent a frame of %u bytes",
		  dgram->len_bytes);
	if (port->unplugged || !address_find(s, &dgram->route->addr, &to, &destination)) {
		port->drv.drops.tx++;
		return;
	}
	s->counters.sent++;
	if (port->config.mute) {
		s->counters.lost++;
		return;
	}

	struct sim_frame *frame = sim_frame_new(s, port->host, to, dgram->data, dgram->len_bytes);

	frame->source = route_source(port, dgram->route);
	frame->destination = destination;
	frame_leave_host(s, frame);
	if (dgram->route->without_ecn)
		frame->ecn = ECN_NONE;

	const uint16_t path_bytes = daemon_holds(port, frame) ? 0 : network_carry(s, frame);

	if (path_bytes != 0)
		dgram->route->datagram_bytes = path_bytes;
}

static unsigned int tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct port *port = port_of(drv);

	SIM_CHECK(port->sim, count <= DRIVER_BURST, "offered %u frames at once", count);
	start_burst(port);
	tx_reclaim(port);

	const unsigned int taken = tx_room(port, count);

	for (unsigned int i = 0; i < count; i++) {
		port->sim->counters.gathered += dgrams[i].gap.len_bytes > 0;
		datagram_close_gap(&dgrams[i]);
	}
	for (unsigned int i = 0; i < taken; i++)
		transmit(port, &dgrams[i]);
	tx_free(drv, dgrams, taken);
	if (port->tx_unfreed == 0)
		port->tx_free_ns = port->sim->now_ns + port->config.free_delay_ns;
	port->tx_unfreed += taken;
	port->sim->counters.short_transmits += taken < count;
	cpu_spend(port->sim, port->host);
	return taken;
}

__attribute__((no_sanitize("address"))) static uint64_t lease_at(const struct host *host,
								 const void *at)
{
	const struct extents *extents = host->ep != NULL ? &host->ep->arena.extents : NULL;

	return extents != NULL &&
			       (uintptr_t)at - (uintptr_t)extents->base < extents->committed_bytes
		       ? *(const uint64_t *)at
		       : 0;
}

/*
 * The sender's buffer may be freed once its lease has ended, so junk stands in for it. The lease
 * may also be another connection's by now, and the engine's own check must catch both.
 */
static ssize_t read_peer(struct driver *drv, struct route *route, const struct iovec *to,
			 size_t to_count, const struct iovec *from, size_t from_count)
{
	struct sim *s = port_of(drv)->sim;
	const struct peer *peer = container_of(route, struct peer, route);
	struct sim_end end;
	unsigned int host;

	if (port_of(drv)->config.may_not_read || !address_find(s, &route->addr, &host, &end))
		return -1;

	const uint64_t lease = lease_at(host_at(s, host), from[1].iov_base);

	if (lease == peer->conn.stream.peer_mark) {
		iov_scatter(to, 0, from->iov_base, from->iov_len);
	} else {
		for (size_t i = 0; i < to_count; i++)
			memset(to[i].iov_base, 0xdb, to[i].iov_len);
	}
	memcpy(to[to_count - 1].iov_base, &lease, sizeof(lease));
	s->counters.read_bytes += from->iov_len;
	return (ssize_t)(from->iov_len + sizeof(lease));
}

static void port_close(struct driver *drv)
{
	struct port *port = port_of(drv);
	struct datagram unread[DRIVER_BURST];

	SIM_CHECK(port->sim, port->tx_lent == 0, "host %u leaked %u transmit buffers", port->host,
		  port->tx_lent);
	port->unplugged = true;
	while (rx_burst(drv, unread) > 0)
		;
}

static const struct driver_ops port_ops = {
	.rx_burst = rx_burst,
	.rx_source = rx_source,
	.rx_destination = rx_destination,
	.tx_alloc = tx_alloc,
	.tx_burst = tx_burst,
	.tx_free = tx_free,
	.read_peer = read_peer,
	.route_init = route_init,
	.route_explain = route_explain,
	.addr_parse = address_parse,
	.addr_format = address_format,
	.close = port_close,
};

void sim_port_open(struct port *port)
{
	port->drv = (struct driver){
		.ops = &port_ops,
		.addr = address_of(port->sim, port->host, (struct sim_end){ port->face, 0 }),
		.datagram_bytes = port->config.datagram_bytes ? port->config.datagram_bytes : 1472,
		.rx_slots = port->config.rx_slots ? port->config.rx_slots : 1024,
		.memory_link = port->sim->config.memory_link,
		.private_link = port->sim->config.private_link,
		.jitter_ns = port->config.jitter_ns,
		.times_arrivals = port->config.times_arrivals,
		.gathers = true,
		.reads_peers = port->config.reads_peers,
		.has_spare_ports = !port->config.lacks_spare_ports,
		.port_may_close = port->config.port_may_close,
		.numa_node = -1,
		.wait_fd = -1,
	};
	port->unplugged = false;
	port->tx_unfreed = 0;
	STAILQ_INIT(&port->rx_ring);
}

struct sim_port *sim_port(struct sim *s, unsigned int host)
{
	return &host_at(s, host)->port.config;
}

struct sim_port *sim_twin(struct sim *s, unsigned int host)
{
	return &host_at(s, host)->twin.config;
}

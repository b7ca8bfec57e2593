/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A port's hot path. Every mbuf here is direct, has one segment and one reference, and comes from
 * the port's pool; so it goes back there as it is, in bulk.
 */
#include "drivers/dpdk/port.h"

#include <rte_ethdev.h>

static inline void mbufs_put(struct port *port, struct rte_mbuf **mbufs, unsigned int count)
{
	rte_mempool_generic_put(port->pool, (void **)mbufs, count, port->cache);
}

__rte_noinline void port_reclaim(struct port *port)
{
	mbufs_put(port, port->lent, port->lent_count);
	port->lent_count = 0;
}

/* The mbuf stays lent with the rest of its burst, so it must be left as one segment. */
__rte_noinline void port_rx_drop(struct port *port, struct rte_mbuf *mbuf,
				 enum frame_verdict verdict)
{
	if (verdict == FRAME_FOREIGN)
		port->drv.drops.foreign++;
	else
		port->drv.drops.rx++;
	rte_pktmbuf_free(mbuf->next);
	mbuf->next = NULL;
	mbuf->nb_segs = 1;
}

static __rte_always_inline unsigned int rx_unframe(struct port *port, struct datagram *dgrams,
						   bool many)
{
	const struct inet_addr own = port->local;
	const unsigned int count = port->lent_count;
	const uint16_t most_bytes = port->drv.datagram_bytes;
	const bool memory_link = port->drv.memory_link;
	struct datagram *dgram = dgrams;

	/* A shared pool's mbufs were last written on another core: start all misses at once. */
	for (unsigned int i = 0; port->cache != NULL && i < count; i++) {
		rte_prefetch0(port->lent[i]);
		rte_prefetch0(pool_frame(port->lent[i]));
	}
	for (unsigned int i = 0; i < count; i++) {
		struct rte_mbuf *mbuf = port->lent[i];
		uint8_t *frame = rte_pktmbuf_mtod(mbuf, uint8_t *);
		const struct inet_addr local = many ? port_local_for(port, frame) : own;
		const enum frame_verdict verdict =
			likely(memory_link)
				? frame_read(frame, mbuf->data_len, local, dgram)
				: frame_read_checked(frame, mbuf->data_len, local, dgram);

		if (unlikely(verdict != FRAME_OURS || dgram->len_bytes > most_bytes ||
			     mbuf->nb_segs != 1)) {
			port_rx_drop(port, mbuf, verdict);
			continue;
		}
		dgram->buffer = mbuf;
		dgram++;
	}
	return (unsigned int)(dgram - dgrams);
}

/*
 * Out of line, like port_reclaim(), so that an empty poll saves no registers for it. The loop is
 * compiled twice, so that one port does not pay for many.
 */
static __rte_noinline unsigned int rx_lend_own(struct port *port, struct datagram *dgrams)
{
	return rx_unframe(port, dgrams, false);
}

static __rte_noinline unsigned int rx_lend_many(struct port *port, struct datagram *dgrams)
{
	return rx_unframe(port, dgrams, true);
}

unsigned int port_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct port *port = port_of(drv);

	if (port->lent_count > 0)
		port_reclaim(port);
	if (unlikely(!port->receiving))
		return 0;
	port->lent_count = rte_eth_rx_burst(port->id, 0, port->lent, DRIVER_BURST);
	if (port->lent_count == 0) {
		port->ran_dry = true;
		return 0;
	}
	return port->further.count == 0 ? rx_lend_own(port, dgrams) : rx_lend_many(port, dgrams);
}

void port_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	const struct rte_mbuf *mbuf = dgram->buffer;

	*from = inet_to_net_addr(frame_source(rte_pktmbuf_mtod(mbuf, const uint8_t *)));
}

uint16_t port_rx_port(struct driver *drv, const struct datagram *dgram)
{
	return rte_be_to_cpu_16(((const struct rte_udp_hdr *)dgram->data - 1)->dst_port);
}

void port_route_from(struct driver *drv, struct route *route, uint16_t number)
{
	frame_template_from((struct frame_template *)route->cache, number);
}

unsigned int port_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct port *port = port_of(drv);
	struct rte_mbuf *mbufs[DRIVER_BURST];

	/* A pool gives all that is asked or nothing. */
	count = RTE_MIN(count, (unsigned int)DRIVER_BURST);
	while (unlikely(rte_mempool_generic_get(port->pool, (void **)mbufs, count, port->cache) <
			0)) {
		if (count <= 1)
			return 0;
		count /= 2;
	}
	for (unsigned int i = 0; i < count; i++) {
		dgrams[i].buffer = mbufs[i];
		dgrams[i].data = pool_frame(mbufs[i]) + FRAME_HEADER_BYTES;
	}
	return count;
}

void port_tx_free(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct rte_mbuf *mbuf = dgrams[i].buffer;

		mbufs_put(port_of(drv), &mbuf, 1);
	}
}

/* Frame datagrams up to the first that is over @link_bytes, and return how many that was. */
static inline unsigned int tx_frame(const struct datagram *dgrams, unsigned int count,
				    size_t link_bytes, struct rte_mbuf **mbufs)
{
	for (unsigned int i = 0; i < count; i++) {
		struct rte_mbuf *mbuf = dgrams[i].buffer;
		const uint16_t len_bytes = dgrams[i].len_bytes;
		const size_t frame_bytes = len_bytes + FRAME_HEADER_BYTES;

		if (unlikely(frame_bytes > link_bytes))
			return i;
		frame_write(pool_frame(mbuf), (const struct frame_template *)dgrams[i].route->cache,
			    len_bytes);
		port_mbuf_fill(mbuf, frame_bytes);
		mbufs[i] = mbuf;
	}
	return count;
}

/* Send one by one, dropping what the link cannot take because it is down or too narrow. */
static __rte_noinline unsigned int tx_drop_misfits(struct port *port, struct datagram *dgrams,
						   unsigned int count, size_t link_bytes)
{
	for (unsigned int i = 0; i < count; i++) {
		struct rte_mbuf *mbuf;

		if (tx_frame(&dgrams[i], 1, link_bytes, &mbuf) == 1) {
			if (rte_eth_tx_burst(port->id, 0, &mbuf, 1) == 0)
				return i;
			continue;
		}
		if (link_bytes >= FRAME_HEADER_BYTES + DRIVER_MIN_DATAGRAM_BYTES)
			dgrams[i].route->datagram_bytes = link_bytes - FRAME_HEADER_BYTES;
		port_tx_free(&port->drv, &dgrams[i], 1);
		port->drv.drops.tx++;
	}
	return count;
}

unsigned int port_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct port *port = port_of(drv);
	const size_t link_bytes = atomic_load_explicit(&port->tx_frame_bytes, memory_order_relaxed);
	struct rte_mbuf *mbufs[DRIVER_BURST];

	assert(count <= DRIVER_BURST);
	if (unlikely(count == 0 || tx_frame(dgrams, count, link_bytes, mbufs) < count))
		return tx_drop_misfits(port, dgrams, count, link_bytes);
	return rte_eth_tx_burst(port->id, 0, mbufs, count);
}

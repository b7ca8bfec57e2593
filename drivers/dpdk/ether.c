/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/dpdk/ether.h"

#include <rte_ethdev.h>

void ether_init(struct ether *ether, const struct rte_ether_addr *mac, router_resolve_fn *resolve)
{
	struct port *port = &ether->port;
	const struct frame_end self = { *mac, port->local };

	ether->queue = 0;
	ether->tx_checksums = false;
	ether->input = NULL;
	router_init(&ether->router, &self, port->drv.datagram_bytes + FRAME_IP_UDP_BYTES, resolve);
	ether->router.further = &port->further;
	port_set_link(port, UINT16_MAX);
	port->receiving = true;
}

static bool link_takes(const struct port *port, size_t frame_bytes)
{
	return frame_bytes <= atomic_load_explicit(&port->tx_frame_bytes, memory_order_relaxed);
}

void ether_send(struct ether *ether, const void *frame, size_t frame_bytes)
{
	struct port *port = &ether->port;
	struct rte_mbuf *mbuf =
		link_takes(port, frame_bytes) ? rte_pktmbuf_alloc(port->pool) : NULL;

	if (mbuf == NULL)
		return;
	memcpy(pool_frame(mbuf), frame, frame_bytes);
	port_mbuf_fill(mbuf, frame_bytes);
	if (rte_eth_tx_burst(port->id, ether->queue, &mbuf, 1) == 0)
		rte_pktmbuf_free(mbuf);
}

static enum frame_verdict rx_read(const struct port *port, struct rte_mbuf *mbuf,
				  struct datagram *dgram)
{
	uint8_t *frame = rte_pktmbuf_mtod(mbuf, uint8_t *);
	const bool checked =
		(mbuf->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD;

	if (unlikely(mbuf->nb_segs != 1))
		return FRAME_DAMAGED;

	const struct inet_addr local =
		port->further.count == 0 ? port->local : port_local_for(port, frame);
	const enum frame_verdict verdict =
		checked ? frame_read(frame, mbuf->data_len, local, dgram)
			: frame_read_checked(frame, mbuf->data_len, local, dgram);

	return verdict == FRAME_OURS && dgram->len_bytes > port->drv.datagram_bytes ? FRAME_DAMAGED
										    : verdict;
}

bool ether_input(struct ether *ether, const uint8_t *frame, size_t frame_bytes)
{
	return router_input(&ether->router, frame, frame_bytes) ||
	       (ether->input != NULL && ether->input(ether, frame, frame_bytes));
}

static __rte_noinline void rx_other(struct ether *ether, struct rte_mbuf *mbuf,
				    enum frame_verdict verdict)
{
	if (verdict != FRAME_FOREIGN ||
	    !ether_input(ether, rte_pktmbuf_mtod(mbuf, const uint8_t *), mbuf->data_len))
		port_rx_drop(&ether->port, mbuf, verdict);
}

unsigned int ether_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct ether *ether = ether_of(drv);
	struct port *port = &ether->port;
	unsigned int count = 0;

	if (port->lent_count > 0)
		port_reclaim(port);
	if (unlikely(!port->receiving))
		return 0;
	port->lent_count = rte_eth_rx_burst(port->id, ether->queue, port->lent, DRIVER_BURST);
	for (unsigned int i = 0; i < port->lent_count; i++)
		rte_prefetch0(rte_pktmbuf_mtod(port->lent[i], void *));
	for (unsigned int i = 0; i < port->lent_count; i++) {
		const enum frame_verdict verdict = rx_read(port, port->lent[i], &dgrams[count]);

		if (likely(verdict == FRAME_OURS))
			dgrams[count++].buffer = port->lent[i];
		else
			rx_other(ether, port->lent[i], verdict);
	}
	return count;
}

void ether_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	const struct rte_mbuf *mbuf = dgram->buffer;

	*from = inet_to_net_addr(
		router_source(&ether_of(drv)->router, rte_pktmbuf_mtod(mbuf, const uint8_t *)));
}

/* False if the port will not take the frame. */
static bool tx_offload(const struct ether *ether, struct rte_mbuf *mbuf)
{
	((struct frame_header *)pool_frame(mbuf))->ip.hdr_checksum = 0;
	mbuf->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_UDP_CKSUM;
	mbuf->tx_offload = rte_mbuf_tx_offload(sizeof(struct rte_ether_hdr),
					       sizeof(struct rte_ipv4_hdr), 0, 0, 0, 0, 0);
	return rte_eth_tx_prepare(ether->port.id, ether->queue, &mbuf, 1) == 1;
}

/* Frame datagrams up to the first that cannot be sent, and return how many that was. */
static unsigned int tx_frame(struct ether *ether, const struct datagram *dgrams, unsigned int count,
			     struct rte_mbuf **mbufs)
{
	for (unsigned int i = 0; i < count; i++) {
		const struct frame_template *template = router_template(&ether->router, &dgrams[i]);
		const size_t frame_bytes = dgrams[i].len_bytes + FRAME_HEADER_BYTES;

		if (unlikely(template == NULL || !link_takes(&ether->port, frame_bytes)))
			return i;
		mbufs[i] = dgrams[i].buffer;
		frame_write(pool_frame(mbufs[i]), template, dgrams[i].len_bytes);
		port_mbuf_fill(mbufs[i], frame_bytes);
		if (ether->tx_checksums && unlikely(!tx_offload(ether, mbufs[i])))
			return i;
	}
	return count;
}

unsigned int ether_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct ether *ether = ether_of(drv);
	struct rte_mbuf *mbufs[DRIVER_BURST];
	unsigned int done = 0;

	assert(count <= DRIVER_BURST);
	while (done < count) {
		const unsigned int framed = tx_frame(ether, dgrams + done, count - done, mbufs);
		const unsigned int sent =
			framed > 0 ? rte_eth_tx_burst(ether->port.id, ether->queue, mbufs, framed)
				   : 0;

		done += sent;
		if (likely(done == count) || sent < framed)
			break;
		port_tx_free(drv, &dgrams[done++], 1);
		drv->drops.tx++;
	}
	return done;
}

void ether_route_init(struct driver *drv, struct route *route)
{
	((struct router_cache *)route->cache)->from_port = 0;
	(void)router_refresh(&ether_of(drv)->router, route);
}

void ether_route_from(struct driver *drv, struct route *route, uint16_t number)
{
	((struct router_cache *)route->cache)->from_port = number;
	port_route_from(drv, route, number);
}

void ether_route_explain(struct driver *drv, const struct route *route, char *text, size_t len)
{
	router_explain(&ether_of(drv)->router, route, text, len);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What arrives: frames on the queues, datagrams on the kernel socket, and the kernel's news. */
#include "drivers/netdev/netdev.h"

#include <sys/epoll.h>

#include "drivers/clock.h"

/* How often a caller that polls looks for the kernel's news. One that sleeps is woken by it. */
#define LOOK_NS MS_NS
#define DOZE_NS S_NS
/* How long after its last datagram the kernel socket is still worth a system call in every poll. */
#define KERNEL_SOCK_BUSY_NS (250 * MS_NS)

/* Take turns among the queues, so that none can starve another. */
static unsigned int queues_receive(struct netdev *netdev, struct datagram *dgrams)
{
	struct ethq *ethq = &netdev->ethq;
	unsigned int count = 0;

	for (unsigned int i = 0; i < netdev->queue_count && count == 0; i++) {
		ethq->id = netdev->queues[netdev->next_queue].id;
		if (++netdev->next_queue == netdev->queue_count)
			netdev->next_queue = 0;
		count = ethq_rx_wire(&ethq->drv, dgrams);
		if (ethq->lent_count > 0)
			netdev->kind->time(netdev, dgrams, count);
	}
	ethq->id = netdev->queues[0].id;
	return count;
}

static unsigned int both_receive(struct netdev *netdev, struct datagram *dgrams)
{
	unsigned int count = 0;

	for (int i = 0; i < 2 && count == 0; i++) {
		netdev->from_sock = netdev->sock_turn;
		netdev->sock_turn = !netdev->sock_turn;
		count = netdev->from_sock ? udp_rx_burst(&netdev->kernel_sock->drv, dgrams)
					  : queues_receive(netdev, dgrams);
	}
	if (count > 0 && netdev->from_sock)
		netdev->sock_heard_ns = netdev->now_ns;
	return count;
}

static void sock_tend(struct netdev *netdev, bool readable)
{
	struct udp *kernel_sock = netdev->kernel_sock;
	const uint64_t now_ns = netdev->now_ns;

	if (readable)
		netdev->sock_heard_ns = now_ns;
	netdev->sock_busy =
		netdev->sock_heard_ns != 0 && now_ns < netdev->sock_heard_ns + KERNEL_SOCK_BUSY_NS;
	if (now_ns >= netdev->sock_due_ns)
		netdev->sock_due_ns = udp_maintain(&kernel_sock->drv, now_ns);
	netdev->ethq.drv.drops.rx += kernel_sock->drv.drops.rx;
	kernel_sock->drv.drops.rx = 0;
}

/* A link that goes down leaves an error on its sockets, which keeps them readable until read. */
static void error_clear(int fd)
{
	int err;

	(void)getsockopt(fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){ sizeof(err) });
}

/* Attend to all that is behind wait_fd, and return whether a datagram may be waiting. */
static bool news_read(struct netdev *netdev, uint64_t now_ns)
{
	struct epoll_event events[NETDEV_MAX_QUEUES + 2];
	const int ready = epoll_wait(netdev->ethq.drv.wait_fd, events, RTE_DIM(events), 0);
	bool on_sock = netdev->kernel_sock->rx_next < netdev->kernel_sock->rx_count;
	bool on_queue = false;

	netdev->now_ns = RTE_MAX(netdev->now_ns, now_ns);
	for (int i = 0; i < ready; i++) {
		const int fd = (int)events[i].data.u32;

		if (fd == rtnl_events_fd(&netdev->rtnl))
			netdev_changes_read(netdev);
		else if (fd == netdev->kernel_sock->drv.wait_fd)
			on_sock = true;
		else if (events[i].events & EPOLLERR)
			error_clear(fd);
		else
			on_queue = true;
	}
	sock_tend(netdev, on_sock);
	netdev_routes_maintain(netdev);
	return on_sock || on_queue;
}

static __rte_noinline unsigned int watchful_receive(struct netdev *netdev, struct datagram *dgrams)
{
	const uint64_t now_ns = netdev->dozing ? clock_kernel_ns() : 0;

	if (netdev->dozing && now_ns >= netdev->look_ns) {
		netdev->look_ns = now_ns + LOOK_NS;
		news_read(netdev, now_ns);
	}
	netdev->from_sock = false;
	return netdev->sock_busy ? both_receive(netdev, dgrams) : queues_receive(netdev, dgrams);
}

unsigned int netdev_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct netdev *netdev = netdev_of(drv);

	if (unlikely(netdev->sock_busy || netdev->dozing))
		return watchful_receive(netdev, dgrams);
	netdev->from_sock = false;
	return queues_receive(netdev, dgrams);
}

void netdev_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	struct netdev *netdev = netdev_of(drv);

	if (netdev->from_sock)
		udp_rx_source(&netdev->kernel_sock->drv, dgram, from);
	else
		ethq_rx_source(drv, dgram, from);
}

uint16_t netdev_rx_port(struct driver *drv, const struct datagram *dgram)
{
	struct netdev *netdev = netdev_of(drv);

	return netdev->from_sock ? udp_rx_port(&netdev->kernel_sock->drv, dgram)
				 : ethq_rx_port(drv, dgram);
}

/* Watching a queue taxes each arrival on it, so that waits until the caller first sleeps. */
static bool queues_watch(struct netdev *netdev)
{
	for (unsigned int i = 0; !netdev->watched && i < netdev->queue_count; i++) {
		if (!netdev_watch(netdev, netdev->queues[i].fd))
			return false;
	}
	netdev->watched = true;
	return true;
}

bool netdev_arm(struct driver *drv)
{
	struct netdev *netdev = netdev_of(drv);

	netdev->armed = true;
	netdev->dozing = true;
	netdev->look_ns = 0;
	return queues_watch(netdev) && !news_read(netdev, clock_kernel_ns());
}

uint64_t netdev_maintain(struct driver *drv, uint64_t now_ns)
{
	struct netdev *netdev = netdev_of(drv);

	netdev->dozing = netdev->armed;
	netdev->armed = false;
	news_read(netdev, now_ns);
	return now_ns + (netdev->dozing ? DOZE_NS : LOOK_NS);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads GSO batches from the sockets, and lends their datagrams in place. */
#include <errno.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/epoll.h>

#include "drivers/clock.h"
#include "drivers/udp/udp.h"

/* One call reads about this much at the most, so that it is still in the cache when it is used. */
#define READ_BYTES (96U << 10)

void udp_rx_init(struct udp *udp)
{
	wall_clock_init(&udp->clock);
	for (unsigned int i = 0; i < UDP_RX_BATCHES; i++) {
		struct gso_batch *batch = &udp->rx_batches[i];

		batch->local = udp->sockets[0].local;
		batch->iov = (struct iovec){ udp->rx_memory[i], sizeof(udp->rx_memory[i]) };
		udp->rx_messages[i].msg_hdr = (struct msghdr){
			.msg_name = &batch->peer,
			.msg_namelen = sizeof(batch->peer),
			.msg_iov = &batch->iov,
			.msg_iovlen = 1,
			.msg_control = batch->control,
			.msg_controllen = sizeof(batch->control),
		};
	}
}

static void batch_describe(struct gso_batch *batch, struct mmsghdr *message)
{
	struct msghdr *header = &message->msg_hdr;

	batch->segment_bytes = (uint16_t)message->msg_len;
	batch->stamp_ns = 0;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(header); c != NULL; c = CMSG_NXTHDR(header, c)) {
		const void *value = CMSG_DATA(c);
		const struct in_pktinfo *to4 = value;
		const struct in6_pktinfo *to6 = value;

		if (control_is(c, SOL_UDP, UDP_GRO))
			batch->segment_bytes = (uint16_t)(*(const int *)value);
		else if (control_is(c, SOL_IP, IP_TOS))
			batch->ecn = IPTOS_ECN(*(const uint8_t *)value);
		else if (control_is(c, SOL_IPV6, IPV6_TCLASS))
			batch->ecn = IPTOS_ECN(*(const int *)value);
		else if (control_is(c, SOL_IP, IP_PKTINFO))
			batch->local = inet_address(to4->ipi_spec_dst.s_addr, batch->local.port);
		else if (control_is(c, SOL_IPV6, IPV6_PKTINFO))
			batch->local = inet_address_of(AF_INET6, &to6->ipi6_addr, to6->ipi6_ifindex,
						       batch->local.port);
		else if (control_is(c, SOL_SOCKET, SCM_TIMESTAMPNS))
			batch->stamp_ns = timespec_ns(*(const struct timespec *)value);
	}
	header->msg_namelen = sizeof(batch->peer);
	header->msg_controllen = sizeof(batch->control);
}

/* Read up to @most GSO batches into the places from @first on. */
static inline int batches_receive(struct udp *udp, int fd, unsigned int first, unsigned int most)
{
	struct mmsghdr *messages = &udp->rx_messages[first];

	if (most > 1 && !udp->no_recvmmsg) {
		const int count = recvmmsg(fd, messages, most, 0, NULL);

		/* An ICMP error may come in the same words, but only once. */
		if (count >= 0 || !udp_call_is_refused(errno))
			return count;
		udp->no_recvmmsg = recvmmsg(fd, messages, 0, 0, NULL) < 0;
	}

	const ssize_t len = recvmsg(fd, &messages->msg_hdr, 0);

	messages->msg_len = (unsigned int)len;
	return len < 0 ? -1 : 1;
}

static inline unsigned int socket_receive(struct udp *udp, const struct udp_socket *sock,
					  unsigned int first, unsigned int most)
{
	int count = batches_receive(udp, sock->fd, first, most);

	/* An ICMP error fails one call, whatever is waiting behind it. */
	if (count < 0 && errno != EAGAIN) {
		udp_read_errors(udp, sock);
		count = batches_receive(udp, sock->fd, first, most);
	}
	return count > 0 ? (unsigned int)count : 0;
}

/* Sockets that are ready share the room equally, and epoll names them in turn. */
__attribute__((noinline)) static unsigned int sockets_receive(struct udp *udp)
{
	struct epoll_event events[UDP_RX_BATCHES];
	const int ready = epoll_wait(udp->drv.wait_fd, events, UDP_RX_BATCHES, 0);
	unsigned int count = 0;

	for (int i = 0; i < ready; i++) {
		const struct udp_socket *sock = &udp->sockets[events[i].data.u32];
		const unsigned int share = (UDP_RX_BATCHES - count) / (unsigned int)(ready - i);

		if (events[i].events & EPOLLERR)
			udp_read_errors(udp, sock);
		for (unsigned int n = socket_receive(udp, sock, count, share); n > 0; n--)
			udp->rx_batches[count++].local = sock->local;
	}
	return count;
}

/* What ends a silence is usually alone, and recvmmsg() would delay it to look for more. */
static unsigned int batches_wanted(const struct udp *udp)
{
	if (udp->rx_count == 0)
		return 1;

	const unsigned int last_bytes = udp->rx_messages[udp->rx_count - 1].msg_len;

	return last_bytes > READ_BYTES / UDP_RX_BATCHES ? READ_BYTES / last_bytes : UDP_RX_BATCHES;
}

static void batches_refill(struct udp *udp)
{
	if (udp->rx_next < udp->rx_count)
		return;

	const unsigned int count =
		udp->socket_count > 1 ? sockets_receive(udp)
				      : socket_receive(udp, udp->sockets, 0, batches_wanted(udp));

	udp->rx_next = 0;
	udp->rx_count = count;
	for (unsigned int i = 0; i < udp->rx_count; i++)
		batch_describe(&udp->rx_batches[i], &udp->rx_messages[i]);
}

unsigned int udp_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct udp *udp = udp_of(drv);
	unsigned int count = 0;

	batches_refill(udp);
	if (udp->rx_count > 0)
		wall_clock_read(&udp->clock);
	while (count < DRIVER_BURST && udp->rx_next < udp->rx_count) {
		struct gso_batch *batch = &udp->rx_batches[udp->rx_next];
		const unsigned int left = udp->rx_messages[udp->rx_next].msg_len - udp->rx_offset;
		const uint16_t len = left < batch->segment_bytes ? left : batch->segment_bytes;

		if (len > drv->datagram_bytes)
			drv->drops.rx++;
		else
			dgrams[count++] = (struct datagram){
				.data = udp->rx_memory[udp->rx_next] + udp->rx_offset,
				.buffer = batch,
				.len_bytes = len,
				.ecn = batch->ecn,
				.waited_ns = wall_clock_since(&udp->clock, batch->stamp_ns),
			};
		udp->rx_offset = len < left ? udp->rx_offset + len : 0;
		udp->rx_next += len == left;
	}
	return count;
}

void udp_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	*from = socket_peer(&((const struct gso_batch *)dgram->buffer)->peer.any);
}

void udp_rx_destination(struct driver *drv, const struct datagram *dgram, struct net_addr *to)
{
	*to = ((const struct gso_batch *)dgram->buffer)->local;
}

/* wait_fd stays readable while any socket holds a datagram or an error. */
bool udp_arm(struct driver *drv)
{
	struct udp *udp = udp_of(drv);
	struct epoll_event events[UDP_RX_BATCHES];

	if (udp->rx_next < udp->rx_count || !udp_sockets_watch(udp))
		return false;

	const int ready = epoll_wait(drv->wait_fd, events, UDP_RX_BATCHES, 0);

	for (int i = 0; i < ready; i++) {
		if (events[i].events & EPOLLERR)
			udp_read_errors(udp, &udp->sockets[events[i].data.u32]);
	}
	return ready <= 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads trains from the socket, and lends their datagrams in place. */
#include <errno.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "drivers/udp/udp.h"

void udp_rx_init(struct udp *udp)
{
	for (unsigned int i = 0; i < UDP_RX_TRAINS; i++) {
		struct udp_train *train = &udp->rx_trains[i];

		train->iov = (struct iovec){ udp->rx_memory[i], sizeof(udp->rx_memory[i]) };
		udp->rx_messages[i].msg_hdr = (struct msghdr){
			.msg_name = &train->peer,
			.msg_namelen = sizeof(train->peer),
			.msg_iov = &train->iov,
			.msg_iovlen = 1,
			.msg_control = train->control,
			.msg_controllen = sizeof(train->control),
		};
	}
}

static void train_describe(struct udp_train *train, struct mmsghdr *message)
{
	struct msghdr *header = &message->msg_hdr;

	train->segment_bytes = (uint16_t)message->msg_len;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(header); c != NULL; c = CMSG_NXTHDR(header, c)) {
		const void *value = CMSG_DATA(c);

		if (c->cmsg_level == SOL_UDP && c->cmsg_type == UDP_GRO)
			train->segment_bytes = (uint16_t)(*(const int *)value);
		else if (c->cmsg_level == SOL_IP && c->cmsg_type == IP_TOS)
			train->ecn = IPTOS_ECN(*(const uint8_t *)value);
		else if (c->cmsg_level == SOL_IP && c->cmsg_type == IP_PKTINFO)
			train->local_host = ((const struct in_pktinfo *)value)->ipi_spec_dst.s_addr;
	}
	header->msg_controllen = sizeof(train->control);
}

/* What ends a silence is usually alone, and recvmmsg() would delay it to look for a second. */
static int trains_receive(struct udp *udp)
{
	if (udp->rx_count > 0)
		return recvmmsg(udp->fd, udp->rx_messages, UDP_RX_TRAINS, 0, NULL);

	const ssize_t len = recvmsg(udp->fd, &udp->rx_messages[0].msg_hdr, 0);

	udp->rx_messages[0].msg_len = (unsigned int)len;
	return len < 0 ? -1 : 1;
}

/* Whether a datagram is ready to lend. */
static bool trains_refill(struct udp *udp)
{
	if (udp->rx_next < udp->rx_count)
		return true;

	int count = trains_receive(udp);

	/* An ICMP error fails one call, whatever is waiting behind it. */
	if (count < 0 && errno != EAGAIN) {
		udp_read_errors(udp);
		count = trains_receive(udp);
	}
	udp->rx_next = 0;
	udp->rx_count = count > 0 ? (unsigned int)count : 0;
	for (unsigned int i = 0; i < udp->rx_count; i++)
		train_describe(&udp->rx_trains[i], &udp->rx_messages[i]);
	return count > 0;
}

unsigned int udp_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct udp *udp = udp_of(drv);
	unsigned int count = 0;

	trains_refill(udp);
	while (count < DRIVER_BURST && udp->rx_next < udp->rx_count) {
		struct udp_train *train = &udp->rx_trains[udp->rx_next];
		const unsigned int left = udp->rx_messages[udp->rx_next].msg_len - udp->rx_offset;
		const uint16_t len = left < train->segment_bytes ? left : train->segment_bytes;

		if (len > drv->datagram_bytes)
			drv->drops.rx++;
		else
			dgrams[count++] = (struct datagram){
				.data = udp->rx_memory[udp->rx_next] + udp->rx_offset,
				.buffer = train,
				.len_bytes = len,
				.ecn = train->ecn,
			};
		udp->rx_offset = len < left ? udp->rx_offset + len : 0;
		udp->rx_next += len == left;
	}
	return count;
}

void udp_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	struct udp *udp = udp_of(drv);
	const struct udp_train *train = dgram->buffer;

	udp->caller = train->peer;
	udp->called_host = train->local_host;
	*from = inet_to_net_addr(
		(struct inet_addr){ train->peer.sin_addr.s_addr, train->peer.sin_port });
}

/* The socket is its own wait_fd, and stays readable while it holds anything. */
bool udp_arm(struct driver *drv)
{
	const struct udp *udp = udp_of(drv);

	return udp->rx_next == udp->rx_count && recv(udp->fd, NULL, 0, MSG_PEEK) < 0 &&
	       (errno == EAGAIN || udp_read_errors(udp_of(drv)) == 0);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Gathers a burst into GSO batches, and sends them with one system call. */
#include <errno.h>
#include <netinet/udp.h>
#include <string.h>

#include "drivers/udp/udp.h"

/* How often a send is tried while errors that belong to other destinations keep failing it. */
#define SEND_ATTEMPTS 8

/* Room for a source address, the ECN bits and a segment's length. */
#define CONTROL_BYTES (CMSG_SPACE(sizeof(struct in6_pktinfo)) + 2 * CMSG_SPACE(sizeof(int)))

/* What lies before a gap, in it, and after it. */
#define DATAGRAM_IOVS 3

struct outgoing {
	unsigned int count;
	struct mmsghdr messages[DRIVER_LONG_BURST];
	uint8_t segments[DRIVER_LONG_BURST]; /* the datagrams in each */
	struct iovec iovs[DRIVER_LONG_BURST * DATAGRAM_IOVS];
	alignas(struct cmsghdr) char controls[DRIVER_LONG_BURST][CONTROL_BYTES];
};

static bool datagram_fits(struct udp *udp, const struct datagram *dgram)
{
	if (udp_route_of(dgram->route)->generation != udp->generation)
		udp_route_refresh(udp, dgram->route);
	return dgram->len_bytes <= dgram->route->datagram_bytes;
}

static unsigned int gso_batch_length(const struct datagram *dgrams, unsigned int count)
{
	const unsigned int segment_bytes = dgrams[0].len_bytes;
	unsigned int n = 1;

	if (udp_route_of(dgrams[0].route)->no_gso)
		return 1;
	while (n < count && dgrams[n].route == dgrams[0].route &&
	       dgrams[n - 1].len_bytes == segment_bytes && dgrams[n].len_bytes <= segment_bytes &&
	       dgrams[n].len_bytes > 0 && (n + 1) * segment_bytes <= UDP_GSO_BYTES)
		n++;
	return n;
}

static void control_add(struct msghdr *header, int level, int type, const void *value, size_t len)
{
	struct cmsghdr *c = (void *)((char *)header->msg_control + header->msg_controllen);

	memset(c, 0, CMSG_SPACE(len));
	*c = (struct cmsghdr){ .cmsg_len = CMSG_LEN(len), .cmsg_level = level, .cmsg_type = type };
	memcpy(CMSG_DATA(c), value, len);
	header->msg_controllen += CMSG_SPACE(len);
}

/* The socket's own setting is ECN_CAPABLE, and this replaces its DSCP too. */
static void control_add_ecn(const struct udp *udp, struct msghdr *header, const struct route *route)
{
	const bool ipv6 = route->addr.family == AF_INET6;

	if (route->without_ecn && udp->has_tos)
		control_add(header, ipv6 ? SOL_IPV6 : SOL_IP, ipv6 ? IPV6_TCLASS : IP_TOS,
			    &(int){ udp->tos | ECN_NONE }, sizeof(int));
}

static void control_add_source(struct msghdr *header, const struct net_addr *source)
{
	if (source->family == AF_INET6) {
		struct in6_pktinfo info = { .ipi6_ifindex = inet_zone(source) };

		memcpy(&info.ipi6_addr, source->host, sizeof(info.ipi6_addr));
		control_add(header, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
	} else {
		const struct in_pktinfo info = { .ipi_spec_dst = { inet_host(source) } };

		control_add(header, SOL_IP, IP_PKTINFO, &info, sizeof(info));
	}
}

/* Whether @dgram may be the next on @sock. Finding out more must wait until it is the @first. */
static bool datagram_joins(struct udp *udp, struct udp_socket *sock, const struct datagram *dgram,
			   bool first)
{
	return sock == &udp->sockets[udp_route_of(dgram->route)->socket] &&
	       datagram_fits(udp, dgram) &&
	       (first ? udp_socket_admit(udp, sock, dgram->route)
		      : udp_socket_takes(udp, sock, dgram->route));
}

/* Add some bytes to a list that ends with @last, and return its new end. */
static struct iovec *iov_append(struct iovec *last, const uint8_t *data, size_t len)
{
	if (data != (uint8_t *)last->iov_base + last->iov_len)
		*++last = (struct iovec){ (void *)data, 0 };
	last->iov_len += len;
	return last;
}

/* Describe @count datagrams, with one entry for bytes that lie end to end. Returns how many. */
static size_t iovs_join(struct iovec *iovs, const struct datagram *dgrams, unsigned int count)
{
	struct iovec *last = iovs;

	*last = (struct iovec){ dgrams->data, 0 };
	for (const struct datagram *dgram = dgrams; dgram < dgrams + count; dgram++) {
		size_t done_bytes = 0;

		if (dgram->gap.len_bytes > 0) {
			last = iov_append(last, dgram->data, dgram->gap.offset);
			last = iov_append(last, datagram_source(dgram), dgram->gap.len_bytes);
			done_bytes = (size_t)dgram->gap.offset + dgram->gap.len_bytes;
		}
		last = iov_append(last, dgram->data + done_bytes, dgram->len_bytes - done_bytes);
	}
	return (size_t)(last - iovs) + 1;
}

/* Takes none of @dgrams if the first must be dropped. */
static void outgoing_build(struct udp *udp, struct outgoing *outgoing,
			   const struct datagram *dgrams, unsigned int count)
{
	struct udp_socket *sock = &udp->sockets[udp_route_of(dgrams->route)->socket];

	outgoing->count = 0;
	for (unsigned int i = 0; i < count && datagram_joins(udp, sock, &dgrams[i], i == 0);) {
		struct udp_route *cached = udp_route_of(dgrams[i].route);
		struct msghdr *header = &outgoing->messages[outgoing->count].msg_hdr;
		struct iovec *iovs = &outgoing->iovs[(size_t)i * DATAGRAM_IOVS];
		const unsigned int segments = gso_batch_length(&dgrams[i], count - i);

		*header = (struct msghdr){
			.msg_name = &cached->peer,
			.msg_namelen = sizeof(cached->peer),
			.msg_iov = iovs,
			.msg_iovlen = iovs_join(iovs, &dgrams[i], segments),
			.msg_control = outgoing->controls[outgoing->count],
		};
		outgoing->segments[outgoing->count++] = (uint8_t)segments;
		if (cached->source.family != AF_UNSPEC)
			control_add_source(header, &cached->source);
		control_add_ecn(udp, header, dgrams[i].route);
		if (segments > 1)
			control_add(header, SOL_UDP, UDP_SEGMENT, &dgrams[i].len_bytes,
				    sizeof(uint16_t));
		udp_socket_charge(sock, (size_t)segments * dgrams[i].len_bytes);
		i += segments;
	}
}

/* Uses the cheapest call that will do. Returns how many datagrams left, or a negative errno. */
static int outgoing_send_first(int fd, const struct outgoing *outgoing)
{
	const struct msghdr *header = &outgoing->messages[0].msg_hdr;
	const ssize_t result =
		header->msg_controllen > 0 || header->msg_iovlen > 1
			? sendmsg(fd, header, 0)
			: sendto(fd, header->msg_iov->iov_base, header->msg_iov->iov_len, 0,
				 (const struct sockaddr *)header->msg_name, header->msg_namelen);

	return result < 0 ? -errno : outgoing->segments[0];
}

/* The same for as much of @outgoing as one call takes. */
static int outgoing_send(struct udp *udp, int fd, struct outgoing *outgoing)
{
	if (outgoing->count == 1 || udp->no_sendmmsg)
		return outgoing_send_first(fd, outgoing);

	const int messages = sendmmsg(fd, outgoing->messages, outgoing->count, 0);
	int sent = messages < 0 ? -errno : 0;

	/* A firewall refuses in the same words, but lets an empty call by. */
	if (udp_call_is_refused(-sent) && sendmmsg(fd, outgoing->messages, 0, 0) < 0) {
		udp->no_sendmmsg = true;
		return outgoing_send_first(fd, outgoing);
	}
	for (int i = 0; i < messages; i++)
		sent += outgoing->segments[i];
	return sent;
}

/*
 * After @err on a path that exists: leave the source to the kernel if it may be what was refused,
 * because this host has given that address up. IPv4 says ENETUNREACH to that, and IPv6 EINVAL.
 */
static bool source_abandon(struct udp_route *cached, int err)
{
	if (cached->source.family == AF_UNSPEC ||
	    (err != ENETUNREACH && err != EINVAL && err != ENODEV))
		return false;
	cached->source = (struct net_addr){ 0 };
	return true;
}

/* Send or drop a prefix of @dgrams, and return its length: zero only if the socket is full. */
static unsigned int prefix_send(struct udp *udp, struct datagram *dgrams, unsigned int count)
{
	const struct udp_socket *sock = &udp->sockets[udp_route_of(dgrams->route)->socket];
	struct outgoing outgoing;

	for (int attempt = 1;; attempt++) {
		outgoing_build(udp, &outgoing, dgrams, count);
		if (outgoing.count == 0)
			break;

		const int sent = outgoing_send(udp, sock->fd, &outgoing);
		const unsigned int segments = outgoing.segments[0];

		if (sent > 0 || sent == -EAGAIN)
			return sent > 0 ? (unsigned int)sent : 0;
		if (sent == -ENOBUFS || sent == -EPERM) {
			/* The interface's queue or a filter dropped it, as a router might. */
			udp->drv.drops.tx += segments;
			return segments;
		}
		/*
		 * The kernel reports an ICMP error to whichever call comes next, and has no room to
		 * queue its details when the socket is full. So one failure proves nothing.
		 */
		if ((udp_read_errors(udp, sock) > 0 || attempt == 1) && attempt < SEND_ATTEMPTS)
			continue;

		const bool has_path = udp_route_failed(udp, dgrams->route, -sent);

		if (segments > 1)
			udp_route_of(dgrams->route)->no_gso = true;
		else if (!has_path || !source_abandon(udp_route_of(dgrams->route), -sent))
			break;
	}
	udp->drv.drops.tx++;
	return 1;
}

bool udp_send_foreign(struct udp *udp, const struct datagram *dgram, const struct net_addr *from)
{
	union socket_name to = socket_address(&dgram->route->addr);
	struct udp_socket *sock = udp_socket_near(udp, from);
	alignas(struct cmsghdr) char control[CONTROL_BYTES];
	struct msghdr header = { .msg_name = &to,
				 .msg_namelen = sizeof(to),
				 .msg_iov = &(struct iovec){ dgram->data, dgram->len_bytes },
				 .msg_iovlen = 1,
				 .msg_control = control };

	if (sock == NULL || !udp_socket_admit(udp, sock, dgram->route))
		return false;
	udp_socket_charge(sock, dgram->len_bytes);
	/* Even zero, which on IPv4 overrides the address that the socket is bound to. */
	control_add_source(&header, from);
	control_add_ecn(udp, &header, dgram->route);
	/* An ICMP error about any earlier datagram fails the next call, once. */
	for (int attempt = 0; attempt < 2; attempt++) {
		if (sendmsg(sock->fd, &header, 0) >= 0)
			return true;
		udp_read_errors(udp, sock);
	}
	return false;
}

unsigned int udp_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct udp *udp = udp_of(drv);
	unsigned int done = 0;

	for (unsigned int more = 1; done < count && more > 0; done += more)
		more = prefix_send(udp, dgrams + done, count - done);
	buffers_take_back(&udp->tx, dgrams, done);
	for (unsigned int i = done; i < count; i++)
		datagram_close_gap(&dgrams[i]);
	return done;
}

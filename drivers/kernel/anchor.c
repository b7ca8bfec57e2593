/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/kernel/anchor.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <time.h>

#include <linux/errqueue.h>

#include <rte_common.h>

#define BUFFER_BYTES (16 << 20)
/* Routers limit their errors to about one a second. */
#define REFUSAL_LIFE_NS 3000000000ULL
/* The kernel charges a datagram its buffer, a power of two, and this much besides. */
#define DATAGRAM_OVERHEAD_BYTES 512

static struct sockaddr_in to_sockaddr(struct inet_addr addr)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_addr.s_addr = addr.host,
				     .sin_port = addr.port };
}

static struct inet_addr from_sockaddr(const struct sockaddr_in *addr)
{
	return (struct inet_addr){ .host = addr->sin_addr.s_addr, .port = addr->sin_port };
}

static int options_set(int fd)
{
	static const struct {
		int level, name, value;
	} options[] = {
		/* Make the frames that we would have made. */
		{ IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO },
		{ IPPROTO_IP, IP_TOS, ECN_CAPABLE },
		{ SOL_SOCKET, SO_NO_CHECK, 1 },
		{ IPPROTO_IP, IP_RECVTOS, 1 },
		{ IPPROTO_IP, IP_RECVERR, 1 },
		{ SOL_SOCKET, SO_RCVBUF, BUFFER_BYTES },
		{ SOL_SOCKET, SO_SNDBUF, BUFFER_BYTES },
	};
	const int buffer_bytes = BUFFER_BYTES;

	for (size_t i = 0; i < RTE_DIM(options); i++) {
		if (setsockopt(fd, options[i].level, options[i].name, &options[i].value,
			       sizeof(int)) < 0)
			return -1;
	}
	/* Only the privileged may pass net.core.rmem_max. */
	(void)setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &buffer_bytes, sizeof(buffer_bytes));
	return 0;
}

static int fail_bind(int err, struct inet_addr local, struct driver_error *error)
{
	const struct net_addr addr = inet_to_net_addr(local);
	const char *remedy = "Check the limit on open files.";
	char text[32];

	if (err == EADDRINUSE)
		remedy = "Choose another port, or stop the program that `ss -ulpn` shows on it.";
	else if (err == EADDRNOTAVAIL)
		remedy = "Give an address that `ip address` shows, or only a port.";
	else if (err == EACCES)
		remedy = "Choose a port above 1023.";
	(void)inet_format(&addr, text, sizeof(text));
	return driver_fail(error, -err, "Cannot take the UDP address %s: %s. %s", text,
			   strerror(err), remedy);
}

int anchor_open(struct anchor *anchor, struct inet_addr local, struct driver_error *error)
{
	struct sockaddr_in addr = to_sockaddr(local);
	socklen_t addr_bytes = sizeof(addr);

	anchor->fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (anchor->fd < 0 || options_set(anchor->fd) < 0 ||
	    bind(anchor->fd, (struct sockaddr *)&addr, sizeof(addr)) < 0 ||
	    getsockname(anchor->fd, (struct sockaddr *)&addr, &addr_bytes) < 0)
		return fail_bind(errno, local, error);
	anchor->local = from_sockaddr(&addr);
	return 0;
}

unsigned int anchor_slots(const struct anchor *anchor, uint16_t mtu)
{
	unsigned int buffer_bytes = 0;
	socklen_t len = sizeof(buffer_bytes);

	(void)getsockopt(anchor->fd, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, &len);
	return buffer_bytes /
	       (rte_align32pow2(mtu + DATAGRAM_OVERHEAD_BYTES) + DATAGRAM_OVERHEAD_BYTES);
}

static const void *control_find(struct msghdr *message, int type)
{
	for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control != NULL;
	     control = CMSG_NXTHDR(message, control)) {
		if (control->cmsg_level == IPPROTO_IP && control->cmsg_type == type)
			return CMSG_DATA(control);
	}
	return NULL;
}

unsigned int anchor_receive(struct anchor *anchor, struct driver *drv, struct datagram *dgrams)
{
	alignas(struct cmsghdr) char controls[DRIVER_BURST][CMSG_SPACE(sizeof(int))];
	struct mmsghdr messages[DRIVER_BURST];
	struct iovec buffers[DRIVER_BURST];
	unsigned int kept = 0;

	for (int i = 0; i < DRIVER_BURST; i++) {
		buffers[i] = (struct iovec){ anchor->data[i], drv->datagram_bytes };
		messages[i].msg_hdr = (struct msghdr){
			.msg_name = &anchor->sources[i],
			.msg_namelen = sizeof(anchor->sources[i]),
			.msg_iov = &buffers[i],
			.msg_iovlen = 1,
			.msg_control = controls[i],
			.msg_controllen = sizeof(controls[i]),
		};
	}

	const int count = recvmmsg(anchor->fd, messages, DRIVER_BURST, 0, NULL);

	for (int i = 0; i < count; i++) {
		const uint8_t *tos = control_find(&messages[i].msg_hdr, IP_TOS);

		if (messages[i].msg_hdr.msg_flags & MSG_TRUNC) {
			drv->drops.rx++;
			continue;
		}
		dgrams[kept++] = (struct datagram){
			.data = anchor->data[i],
			.buffer = &anchor->sources[i],
			.len_bytes = (uint16_t)messages[i].msg_len,
			.ecn = tos != NULL ? *tos & ECN_CONGESTED : ECN_NONE,
		};
	}
	return kept;
}

struct inet_addr anchor_source(const struct datagram *dgram)
{
	return from_sockaddr(dgram->buffer);
}

bool anchor_send(struct anchor *anchor, const struct datagram *dgram)
{
	const struct sockaddr_in to = to_sockaddr(inet_from_net_addr(&dgram->route->addr));

	/* An ICMP error about any earlier datagram fails the next call, once. */
	for (int attempt = 0; attempt < 2; attempt++) {
		if (sendto(anchor->fd, dgram->data, dgram->len_bytes, 0,
			   (const struct sockaddr *)&to, sizeof(to)) >= 0)
			return true;
	}
	return false;
}

static bool error_read(struct anchor *anchor, uint64_t now_ns)
{
	alignas(struct cmsghdr) char control[256];
	struct sockaddr_in to = { 0 };
	struct msghdr message = { .msg_name = &to,
				  .msg_namelen = sizeof(to),
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };

	if (recvmsg(anchor->fd, &message, MSG_ERRQUEUE) < 0)
		return false;

	const struct sock_extended_err *report = control_find(&message, IP_RECVERR);

	/* The kernel keeps a smaller MTU in its routes, and lets it expire. */
	if (report == NULL || report->ee_errno == EMSGSIZE)
		return true;
	anchor->refusals[anchor->next_refusal++ % ANCHOR_REFUSALS] = (struct anchor_refusal){
		.to = from_sockaddr(&to),
		.reporter = from_sockaddr((const struct sockaddr_in *)(report + 1)).host,
		.err = (int)report->ee_errno,
		.until_ns = now_ns + REFUSAL_LIFE_NS,
	};
	return true;
}

void anchor_read_errors(struct anchor *anchor, uint64_t now_ns)
{
	for (int i = 0; i < DRIVER_BURST && error_read(anchor, now_ns); i++)
		continue;
}

const struct anchor_refusal *anchor_refusal(const struct anchor *anchor, struct inet_addr to,
					    uint64_t now_ns)
{
	for (int i = 0; i < ANCHOR_REFUSALS; i++) {
		const struct anchor_refusal *refusal = &anchor->refusals[i];

		if (refusal->until_ns > now_ns && refusal->to.host == to.host &&
		    refusal->to.port == to.port)
			return refusal;
	}
	return NULL;
}

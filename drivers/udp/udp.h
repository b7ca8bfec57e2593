/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The "udp" device: an unconnected kernel socket for each port. It needs no privilege or EAL. A
 * wildcard's sockets are dual-stack, and treat each datagram by the options of its own family.
 */
#ifndef SLUICE_DRIVERS_UDP_UDP_H
#define SLUICE_DRIVERS_UDP_UDP_H

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "drivers/buffers.h"
#include "drivers/device.h"
#include "drivers/net/nexthop.h"
#include "drivers/net/resolver.h"
#include "drivers/wall_clock.h"

#define UDP_GSO_BYTES  (UINT16_MAX - INET6_HEADERS_BYTES)
#define UDP_RX_BATCHES 16
#define UDP_SOCKETS    8192 /* a netdev has one for each port at each address */
#define UDP_PATHS      8192

/*
 * A GSO batch is what the kernel passes as one message: datagrams between one pair of addresses,
 * all of one length, except that the last may be shorter.
 */
struct gso_batch {
	union socket_name peer;
	struct iovec iov;
	uint64_t stamp_ns;     /* of its arrival */
	struct net_addr local; /* that it came to; with no host if a sandbox will not say */
	uint16_t segment_bytes;
	uint8_t ecn;
	/* A dual-stack socket tells where an IPv4 datagram came to in both forms. */
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo)) +
					     CMSG_SPACE(sizeof(struct in6_pktinfo)) +
					     CMSG_SPACE(sizeof(struct timespec)) +
					     2 * CMSG_SPACE(sizeof(int))];
};

/* What the kernel last said about one address and port. */
struct udp_path {
	struct nexthop hop;
	uint64_t unready_ns;	   /* since when its next hop has been found unresolved, or zero */
	uint64_t check_ns;	   /* and when to look again */
	uint64_t refused_until_ns; /* by ICMP */
	int icmp_errno;
	struct net_addr icmp_host;
	int route_errno;
	uint32_t ready_round; /* the latest in which its next hop was found to be resolved */
	uint16_t datagram_bytes;
};

/* What a route's cache holds. */
struct __attribute__((may_alias)) udp_route {
	union socket_name peer;
	struct net_addr source; /* or none for the kernel's choice */
	uint32_t generation;
	uint16_t socket; /* the index of the one that it leaves from */
	bool no_gso;	 /* the path refused one */
};

struct udp_socket {
	int fd;		       /* or -1 */
	uint32_t drops;	       /* the kernel's count, when last read */
	int allowed_bytes;     /* that it may be charged before its backlog is measured again */
	int peak_bytes;	       /* of its backlog, since maintain() */
	struct net_addr local; /* that it is bound to */
	uint16_t next;	       /* the index of another with its port, or zero */
	bool crowded;
};

struct udp {
	struct driver drv;
	size_t bytes; /* of all this */
	struct resolver resolver;
	int family;	       /* of the first socket */
	uint32_t ifindex;      /* that all are confined to, or zero */
	int send_buffer_bytes; /* of each socket */
	uint32_t check_round;  /* next hops that were checked in an earlier one are in doubt */
	bool wildcard;
	uint8_t tos;  /* the DSCP, in its place above the ECN bits */
	bool has_tos; /* the sockets can mark what they send */
	bool has_gso;
	bool no_sendmmsg; /* a sandbox refuses it */
	bool no_recvmmsg;
	bool kernel_sock;	   /* it stands behind a device that bypasses the kernel */
	bool gro_ipv6;		   /* its IPv6 sockets take batches, as all others do */
	bool watched;		   /* the first socket is in wait_fd */
	uint32_t generation;	   /* of routes that are up to date */
	uint64_t now_ns;	   /* as of maintain() */
	unsigned int port_count;   /* beside its own */
	unsigned int socket_count; /* no index from here up has ever been used */

	unsigned int rx_count;	/* GSO batches from the latest system call */
	unsigned int rx_next;	/* the first that is not wholly lent */
	unsigned int rx_offset; /* how many of its bytes are */
	struct wall_clock clock;
	struct mmsghdr rx_messages[UDP_RX_BATCHES];
	struct gso_batch rx_batches[UDP_RX_BATCHES];

	/* Optional. An ICMP error has told something new about @host. It gets drv.owner. */
	void (*on_icmp)(void *owner, const struct net_addr *host);

	struct buffers tx;
	size_t stride_bytes; /* of those */
	/* The first has the driver's own port. Those from UDP_SOCKETS on have the spare ports. */
	struct udp_socket sockets[UDP_SOCKETS + DRIVER_SPARE_PORTS];
	uint16_t socket_at[UINT16_MAX + 1]; /* the first of each port */
	struct nexthop_cache paths;
	struct udp_path path_entries[UDP_PATHS];
	uint8_t rx_memory[UDP_RX_BATCHES][UINT16_MAX + 1];
	uint8_t tx_memory[];
};

static inline struct udp *udp_of(struct driver *drv)
{
	return (struct udp *)drv;
}

static inline struct udp_route *udp_route_of(struct route *route)
{
	return (struct udp_route *)route->cache;
}

static inline bool control_is(const struct cmsghdr *c, int level, int type)
{
	return c->cmsg_level == level && c->cmsg_type == type;
}

/* Whether @err is how a sandbox may refuse a system call. */
static inline bool udp_call_is_refused(int err)
{
	return err == ENOSYS || err == EPERM || err == EACCES || err == EOPNOTSUPP;
}

/*
 * udp_open() for a netdev's kernel socket, whose sockets are deeper and send as the bypass would.
 * Even a wildcard binds only at @host, and gets its other addresses from udp_socket_add().
 */
int udp_open_behind(const struct device_spec *spec, const struct net_addr *host, bool gro_ipv6,
		    struct driver **drv, struct driver_error *error);

/* Have a socket at @local, unless there is one. A port of zero becomes the kernel's choice. */
int udp_socket_add(struct udp *udp, struct net_addr *local, struct driver_error *error);
void udp_socket_remove(struct udp *udp, struct udp_socket *sock);
/* The socket that is bound at @local, or else one of its port and family, or null. */
struct udp_socket *udp_socket_near(struct udp *udp, const struct net_addr *local);

/*
 * The number of the spare port @spare, counting from 1, or zero if it cannot be had. The first call
 * opens its socket, which udp_send_foreign() then finds by that number.
 */
uint16_t udp_spare_port(struct udp *udp, unsigned int spare);

static inline bool udp_socket_is_first(const struct udp *udp, unsigned int index)
{
	return udp->sockets[index].fd >= 0 &&
	       udp->socket_at[udp->sockets[index].local.port] == index;
}

/* Put the first socket behind wait_fd. That taxes each arrival, so it waits until it is needed. */
bool udp_sockets_watch(struct udp *udp);
/* Count what the kernel has dropped at @sock since the last call. */
void udp_socket_count_drops(struct udp *udp, struct udp_socket *sock);
void udp_port_give_up(struct driver *drv, uint16_t port);

void udp_rx_init(struct udp *udp);
unsigned int udp_rx_burst(struct driver *drv, struct datagram *dgrams);
void udp_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from);
void udp_rx_destination(struct driver *drv, const struct datagram *dgram, struct net_addr *to);
bool udp_arm(struct driver *drv);

/* Whether @sock is known to have room for a datagram on @route. Makes no system call. */
bool udp_socket_takes(const struct udp *udp, const struct udp_socket *sock,
		      const struct route *route);
/* The same, but it finds out. All that was charged to @sock must have been sent. */
bool udp_socket_admit(struct udp *udp, struct udp_socket *sock, struct route *route);

/* The kernel rounds a datagram's memory up to a power of two, and adds its own records. */
static inline void udp_socket_charge(struct udp_socket *sock, size_t len_bytes)
{
	sock->allowed_bytes -= 2 * (int)len_bytes + 1024;
}

unsigned int udp_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count);
/*
 * Whether the kernel took @dgram, which is in a buffer of the caller's and on another's route.
 * @from has the route's family. If its host is zero, the kernel chooses one.
 */
bool udp_send_foreign(struct udp *udp, const struct datagram *dgram, const struct net_addr *from);

void udp_paths_init(struct udp *udp);
void udp_route_init(struct driver *drv, struct route *route);
const struct udp_path *udp_route_refresh(struct udp *udp, struct route *route);
void udp_route_explain(struct driver *drv, const struct route *route, char *text, size_t len);
/* A send on @route failed with @err: ask the kernel again, and return whether it has a path. */
bool udp_route_failed(struct udp *udp, struct route *route, int err);
/* Take the word of @reporter, for a few seconds, that @path fails with @err. */
void udp_path_refuse(const struct udp *udp, struct udp_path *path, int err,
		     const struct net_addr *reporter);
/* The path to @peer if ICMP has lately refused it, or null. */
const struct udp_path *udp_path_refused(const struct udp *udp, const struct net_addr *peer);
/* Read a socket's error queue, and return how much of it was ICMP. */
unsigned int udp_read_errors(struct udp *udp, const struct udp_socket *sock);
uint64_t udp_maintain(struct driver *drv, uint64_t now_ns);

#endif

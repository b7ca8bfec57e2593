/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The burst interface: a driver moves unreliable datagrams, and knows nothing of what they hold.
 * One thread at a time calls a driver.
 *
 * Calls marked "hot" never log. On a route that the driver has resolved, they neither block nor use
 * the heap. Resolving happens within route_init() or a transmit, and may make system calls: on
 * verbs: it makes an address handle, which allocates. It never waits for a peer or a next hop.
 */
#ifndef SLUICE_DRIVERS_DRIVER_H
#define SLUICE_DRIVERS_DRIVER_H

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/uio.h>

/* The most datagrams in one call, and what every receive asks for. */
#define DRIVER_BURST 32
/* A driver that `takes_long_bursts` transmits this many: one GSO batch of Ethernet's usual size. */
#define DRIVER_LONG_BURST 44

/* Every path carries datagrams of this size: what is left of IPv4's 576 bytes. */
#define DRIVER_MIN_DATAGRAM_BYTES 548

/* The most ports that a driver holds beside its own. */
#define DRIVER_MAX_PORTS 1024

/*
 * Switches choose among equal paths by a hash of the ports. So a driver keeps this many spare
 * ports, from which it only sends. It takes each at its first use, and reads nothing that comes to
 * one.
 */
#define DRIVER_SPARE_PORTS 16

/* For jitter_ns, where datagrams pass through the kernel. */
#define DRIVER_KERNEL_JITTER_NS 150000

/*
 * Where an endpoint is. Only its driver can read `host` and `family`. Unused bytes are zero, so
 * addresses compare and hash as memory. Sibling endpoints differ in `port` alone.
 */
struct net_addr {
	uint8_t host[20];
	uint16_t port; /* host byte order */
	uint16_t family;
};

static inline bool net_addr_equal(const struct net_addr *a, const struct net_addr *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

/* How to reach one address. Plain data: it may be copied, and needs no closing. */
struct route {
	/* The driver may change these two whenever it transmits on the route. */
	uint16_t datagram_bytes; /* the largest that may fit the path */
	bool unreachable;	 /* advice only: no next hop answers, or ICMP said so */
	/* The owner may change this at any time after route_init(), which clears it. */
	bool without_ecn;	       /* send ECN_NONE, since the path drops what is ECN_CAPABLE */
	alignas(8) uint8_t cache[100]; /* the driver's, such as a header template */
	struct net_addr addr;
	/*
	 * The owner may set these two before route_init(). Zero leaves the source to the driver,
	 * and so does a source that it cannot have.
	 */
	struct net_addr from; /* as rx_destination() gives it; host and port may each be zero */
	uint8_t spare_port;   /* which one to leave from in place of that port, counting from 1 */
};

/* The two ECN bits of the IP header. */
enum ecn {
	ECN_NONE = 0,
	ECN_CAPABLE = 2,
	ECN_CONGESTED = 3,
};

static inline enum ecn route_ecn(const struct route *route)
{
	return route->without_ecn ? ECN_NONE : ECN_CAPABLE;
}

struct datagram {
	uint8_t *data;
	void *buffer;	     /* the driver's handle on it */
	struct route *route; /* transmit only */
	uint16_t len_bytes;
	uint8_t ecn; /* receive only; drivers that can read the bits send route_ecn() */
	union {
		/*
		 * Receive only, and only if the driver `times_arrivals`: how long before rx_burst()
		 * it reached this host, at the least. Zero if that is not known.
		 */
		uint32_t waited_ns;
		/* Transmit only, and only if the driver `gathers`. tx_alloc() leaves it empty. */
		struct gap {
			uint16_t offset;
			uint16_t len_bytes;
		} gap;
	};
};

/*
 * Leave the @gap of @dgram unwritten, and have the driver read those bytes at @source. They must
 * last until the next tx_burst() returns. Meanwhile the gap holds their address.
 */
static inline void datagram_gather(struct datagram *dgram, struct gap gap, const uint8_t *source)
{
	dgram->gap = gap;
	memcpy(dgram->data + gap.offset, (const void *)&source, sizeof(source));
}

static inline const uint8_t *datagram_source(const struct datagram *dgram)
{
	const uint8_t *source;

	memcpy((void *)&source, dgram->data + dgram->gap.offset, sizeof(source));
	return source;
}

/* Copy those bytes in after all, if it has a gap. */
static inline void datagram_close_gap(struct datagram *dgram)
{
	if (dgram->gap.len_bytes > 0)
		memcpy(dgram->data + dgram->gap.offset, datagram_source(dgram),
		       dgram->gap.len_bytes);
	dgram->gap.len_bytes = 0;
}

/* What a driver dropped. */
struct driver_drops {
	uint64_t foreign; /* not UDP to our address and port */
	uint64_t rx;	  /* damaged, or no room to receive */
	uint64_t tx;	  /* no link or no route */
};

#define REFUSAL_QUOTE_BYTES 24

/*
 * Word that nobody is at `remote`, such as ICMP's "port unreachable". Anyone can forge that, so it
 * quotes the start of the datagram that drew it. On a private_link it is certain, and comes after
 * all that `remote` had sent. There it has no quote if it tells of a death.
 */
struct refusal {
	struct net_addr remote;
	uint16_t local_port; /* that the datagram left from, which is never a spare one */
	uint16_t quote_bytes;
	uint8_t quote[REFUSAL_QUOTE_BYTES];
};

struct driver;
struct driver_error;

struct driver_ops {
	/*
	 * Hot. Lend up to DRIVER_BURST datagrams, until the next rx_burst() or close(). The caller
	 * may decrypt them in place, so only on a private_link may their sender still reach them.
	 */
	unsigned int (*rx_burst)(struct driver *drv, struct datagram *dgrams);
	/* Hot. Who sent a datagram of the latest burst. Few datagrams need it. */
	void (*rx_source)(struct driver *drv, const struct datagram *dgram, struct net_addr *from);
	/*
	 * Optional, and hot. Which of our addresses it came to. Without this, all come to `addr`.
	 */
	void (*rx_destination)(struct driver *drv, const struct datagram *dgram,
			       struct net_addr *to);

	/* Hot. Lend up to @count empty buffers of datagram_bytes: sets `data` and `buffer`. */
	unsigned int (*tx_alloc)(struct driver *drv, struct datagram *dgrams, unsigned int count);
	/*
	 * Hot. Send or drop a prefix of @dgrams, and return its length. Those buffers are the
	 * driver's again; the rest stay lent, and may be offered again. Only a full queue gives a
	 * short count: what cannot reach its destination is dropped, so that it delays no other.
	 */
	unsigned int (*tx_burst)(struct driver *drv, struct datagram *dgrams, unsigned int count);
	/* Take back buffers that will not be sent. */
	void (*tx_free)(struct driver *drv, struct datagram *dgrams, unsigned int count);

	/*
	 * Optional, all three or none: a way to save the copy that tx_burst() would make.
	 *
	 * Hot. Room for a datagram on @route, in the link's own memory, or null if there is none
	 * now. It lapses at the next call of any kind. The receiver can write there, so never read.
	 */
	uint8_t *(*tx_claim)(struct driver *drv, struct route *route);
	/* Hot. Send the first @len_bytes of the room just claimed. */
	void (*tx_commit)(struct driver *drv, uint16_t len_bytes);
	/* Hot. Wake the receiver of the latest commits, if it sleeps. It costs a fence. */
	void (*tx_notify)(struct driver *drv);

	/* Hot, and only if it `reads_peers`. process_vm_readv() from the process at @route. */
	ssize_t (*read_peer)(struct driver *drv, struct route *route, const struct iovec *to,
			     size_t to_count, const struct iovec *from, size_t from_count);

	/* Hot. Fill in the rest of @route. An address with no way to it is `unreachable`. */
	void (*route_init)(struct driver *drv, struct route *route);
	/* Optional. Say in under 64 bytes why @route is `unreachable`, naming the next hop. */
	void (*route_explain)(struct driver *drv, const struct route *route, char *text,
			      size_t len);
	/*
	 * Read a peer's address; 0 or a negative errno. A host name makes it block. It may run
	 * beside any other call, so it reads only what was fixed at open.
	 */
	int (*addr_parse)(struct driver *drv, const char *text, struct net_addr *addr);
	/* Write an address, and return what snprintf() would. */
	int (*addr_format)(const struct net_addr *addr, char *text, size_t len);

	/* Optional. Whether a host that is not that of its own address is this machine too. */
	bool (*host_is_local)(const struct driver *drv, const struct net_addr *addr);
	/*
	 * Only for a device with an IP stack of its own, on which addresses have no zone. Its one
	 * host beside that of `addr`, or none.
	 */
	struct net_addr (*second_host)(const struct driver *drv);

	/*
	 * Optional. Housekeeping that may make system calls, such as watching the link. Called
	 * between bursts, at the first poll and then no sooner than the time that it returns.
	 */
	uint64_t (*maintain)(struct driver *drv, uint64_t now_ns);
	/* With wait_fd. Make it fire on the next arrival; false if a receive must come first. */
	bool (*arm)(struct driver *drv);
	/* Optional. The calling thread becomes, or stops being, the driver's dedicated lcore. */
	void (*lcore_enter)(struct driver *drv);
	void (*lcore_leave)(struct driver *drv);

	/*
	 * Optional, both or neither: further ports at the driver's own host, for a switch. Their
	 * datagrams share the bursts, the buffers and wait_fd with those of addr.port. A driver
	 * that has them has rx_destination(), and heeds the port in route.from.
	 *
	 * Take *@port or, if that is zero, store a free one there. Fails with -EADDRINUSE if anyone
	 * has it, this driver included, and with -ENOSPC past DRIVER_MAX_PORTS.
	 */
	int (*port_take)(struct driver *drv, uint16_t *port, struct driver_error *error);
	/*
	 * Give up a port that was taken, as close() does for all. Send on its routes no more.
	 * Datagrams that had already arrived for it may still be received.
	 */
	void (*port_give_up)(struct driver *drv, uint16_t port);

	/* Optional. Take the page faults of its buffers now, and keep those pages. */
	void (*prefault)(struct driver *drv);
	/*
	 * Optional. In a child of fork(), close the copies of its descriptors and free its memory,
	 * in a way that the parent's peers cannot notice. Without it they stay until exec or exit,
	 * and no child may adopt the driver.
	 */
	void (*disown)(struct driver *drv);

	/* Every transmit buffer must have been given back. */
	void (*close)(struct driver *drv);
};

struct driver {
	const struct driver_ops *ops;
	struct net_addr addr;
	uint16_t datagram_bytes; /* the largest on any path */
	uint16_t rx_slots;	 /* datagrams that can wait to be received */
	uint32_t jitter_ns;	 /* delay that the kernel, or a wake-up, commonly adds on the way */
	bool memory_link;	 /* nothing on the way can damage a datagram */
	bool private_link;	 /* only this user's processes can read or write one */
	bool times_arrivals;	 /* it sets waited_ns; this may change when a daemon restarts */
	bool polls_kernel;	 /* even an empty rx_burst() makes a system call */
	bool takes_long_bursts;	 /* in tx_alloc() and tx_burst() */
	bool gathers;		 /* it heeds datagram_gather() */
	bool reads_peers;	 /* the user has asked it to use read_peer() */
	bool has_spare_ports;	 /* it heeds route.spare_port; this too may change at a restart */
	bool port_may_close;	 /* while the driver lives, as when a daemon restarts */
	/*
	 * For a driver whose datagrams wait for another thread after tx_burst(): the longest that
	 * one did, since the owner last cleared this. The news comes with the next datagram that is
	 * received, from any peer, and so no later than the answer to the one that waited.
	 */
	uint32_t tx_waited_ns;
	int numa_node; /* the device's, or -1 */
	int wait_fd;   /* readable after arm() when something arrives, or -1 */
	struct driver_drops drops;
	/*
	 * The owner may set these two. The function runs inside any other call, and must not call
	 * the driver. Datagrams that came before the refusal may still wait to be received.
	 */
	void (*on_refusal)(struct driver *drv, const struct refusal *refusal);
	void *owner;
};

/* Tell the owner of @drv that @remote has refused a datagram, which began with these bytes. */
void driver_report_refusal(struct driver *drv, const struct net_addr *remote, uint16_t local_port,
			   const void *quote, size_t quote_bytes);

/* Where set-up leaves its sentence: why it failed or, if it did not, a warning. */
struct driver_error {
	char text[512];
};

/* Write the sentence to @error and return @err, a negative errno. */
int driver_fail(struct driver_error *error, int err, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* Whether @err means a lack of memory or descriptors, and so says nothing about the device. */
bool driver_is_shortage(int err);

/* driver_fail() with the sentence for a shortage. */
int driver_fail_shortage(struct driver_error *error, int err);

/* Open the device that the string @device names, at the local @address, which may be null. */
int driver_open(const char *device, const char *address, struct driver **drv,
		struct driver_error *error);

/* Whether the string @device is well formed. Nothing is opened or looked up. */
int driver_check(const char *device, struct driver_error *error);

/* The same, and load the module that its kind is in, if any. No device is touched. */
int driver_load(const char *device, struct driver_error *error);

/*
 * With the setting endpoints=N, above 1, driver_open() gives each caller a hardware queue of its
 * own. Where the device cannot do that it gives -ENOTSUP, and leaves nothing open.
 *
 * This gives N: 1 if it is not set, or if @device cannot be read.
 */
int driver_endpoints(const char *device);

/* driver_open() with endpoints= ignored, for a switch that shares the device out itself. */
int driver_open_whole(const char *device, const char *address, struct driver **drv,
		      struct driver_error *error);

#endif

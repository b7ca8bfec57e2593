/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sluice: reliable messaging on kernel bypass. Start at docs/guide.md; this is the reference.
 *
 * Threads. An endpoint belongs to one thread at a time, and every call that takes one is made on
 * that thread, unless its comment says "any thread". Other endpoints may be on other threads.
 * It also belongs to the process that opened it. In a child of fork(), sluice_close() frees the
 * child's copy and tells no peer, and every call that could act on it gives -EBADF. But a child's
 * first poll, send or connect may take it over from a parent that has exited or has never used it.
 *
 * Errors. A call that fails returns a negative errno and has changed nothing. Any call may give:
 *   -EINVAL    a null pointer, an unknown flag, or a non-zero field that this version does not know
 *   -EBADF     a handle that this endpoint never gave out
 *   -EPIPE     the peer is gone or going; retrying cannot help
 *   -ENOTCONN  the same of a peer with SLUICE_RECONNECT, until its next SLUICE_EVENT_CONNECTED
 *
 * Structs that start with `size` may grow at their end. Set it to sizeof the struct. Zero stands
 * for that in an option struct, and for the size in the first release in one that we fill in. In
 * option structs a zero field means the default, and a null pointer means all defaults.
 */
#ifndef SLUICE_H
#define SLUICE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
/* Some functions have the name of the struct that they fill in, as stat() does. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
#endif

/** Room for any address as text, with its terminator. */
#define SLUICE_ADDRESS_MAX 80

/** Room for the name of any key, with its terminator. */
#define SLUICE_IDENTITY_MAX 64

/** A timeout that never expires. */
#define SLUICE_FOREVER UINT64_MAX

/*
 * The symbol of a call whose options have grown. It tells the library what a `size` of zero means,
 * and keeps a program that names a key file from starting with a library that would ignore it.
 */
#define SLUICE_SYMBOL(name) __asm__(#name "_2")

struct sluice_endpoint;

/* Handles carry a generation, so a stale one gives an error. Zero is never valid. */
typedef uint64_t sluice_peer_t;
typedef uint64_t sluice_message_t;
typedef uint64_t sluice_reservation_t;
typedef uint64_t sluice_call_t;

/** In place of a peer: whichever a tagged message comes from. */
#define SLUICE_ANY_PEER UINT64_MAX

/** An amount of credit: what an operation costs, or a cap. */
struct sluice_cost {
	uint32_t sends;
	uint32_t bytes;
};

/** The library's version, as "major.minor.patch". */
const char *sluice_version(void);

/* ---- Endpoints ---- */

struct sluice_options {
	uint32_t size;
	/** Most peers at once. Default 1024, at most 500,000. */
	uint32_t max_peers;
	/**
	 * Such as "memif:/tmp/link,mtu=9000". Default $SLUICE_DEV, or else "udp". A plus sign joins
	 * devices: "shm+udp" reaches peers on this host through shared memory, and the connections
	 * of "xdp:eth0+xdp:eth1" move to one interface when the other fails.
	 */
	const char *device;
	/**
	 * Local "IPv4:port" or "[IPv6]:port". Either half may be empty, and the device then chooses
	 * it. With no host, it takes calls at all of its addresses, of both families.
	 */
	const char *address;
	/**
	 * How long a peer may be silent, or data that has left may get nowhere, before it fails.
	 * Default 10 s, at least 1 ms; or SLUICE_FOREVER.
	 */
	uint64_t peer_timeout_ns;
	/** Largest message accepted from peers. Default 16 MiB, from 8 KiB to 1 GiB. */
	uint64_t max_message_bytes;
	/**
	 * Room for incoming messages above the eager limit. Default 4 largest messages, at least
	 * one. A peer may fill a quarter of it, or send one message of any size.
	 *
	 * One identity, or one peer where there are no keys, may fill this, the pool, the backlogs
	 * or the room for unmatched messages. The others then still get a quarter of that amount,
	 * or one largest message, beyond it.
	 */
	uint64_t bulk_bytes;
	/** Credit shared above the peers' floors, each way. Default 32,768 sends and 32 MiB. */
	struct sluice_cost pool;
	/** Most that a peer may have unconsumed here. Default 4096 sends and 4 MiB. */
	struct sluice_cost receive_cap;
	/**
	 * Bound on each peer's SLUICE_QUEUE backlog; all peers together get four times as much. A
	 * send that fails there keeps its place until it completes. Default 4096 sends and 4 MiB.
	 */
	struct sluice_cost backlog;
	/**
	 * How long sluice_wait() spins after traffic before it sleeps. Default 50 us; or
	 * SLUICE_FOREVER.
	 */
	uint64_t spin_ns;
	/**
	 * SLUICE_PROGRESS_THREAD or SLUICE_PROGRESS_PINNED, SLUICE_ACCEPT_ALL, SLUICE_PREFAULT,
	 * SLUICE_PATIENT; and SLUICE_FAIL_FAST, which then holds for every peer, incoming ones too.
	 */
	uint32_t flags;
	uint32_t progress_cpu;
	/**
	 * Most tagged messages that wait for a receive without taking credit: as many from all
	 * peers, and as many to them. Default 262,144, at most 2^24.
	 */
	uint32_t max_unmatched;
	/** The eager space: room for their data, each way. Default 32 MiB, at most 1 GiB. */
	uint32_t unmatched_bytes;
	/** Most receives that are posted and not yet reported. Default 262,144, at most 2^24. */
	uint32_t max_receives;
	/** Most regions registered at once. Default 1024, at most 65,536. */
	uint32_t max_regions;
	/**
	 * A file of lines from `sluice keygen`, which only its owner may read. Each peer must then
	 * prove one of its keys, and packets are encrypted on every device but shm. Default
	 * $SLUICE_KEY_FILE, or else no keys.
	 */
	const char *key_file;
	/** Most calls of ours that await their outcome. Default 65,536, at most 2^24. */
	uint32_t max_calls;
	/**
	 * The longest message that SLUICE_EAGER applies to. Give peers the same value, since each
	 * allows for one such from every peer beyond its eager space. Default 8 KiB, at most 4 MiB.
	 */
	uint32_t eager_bytes;
};

/**
 * For a program that computes for long between polls: start a thread that acks, resends and moves
 * large messages while the owner is outside the library. It takes no event, and leaves credits and
 * received messages valid. Each call on the endpoint then passes a light lock.
 */
#define SLUICE_PROGRESS_THREAD (1u << 10)
/** The same, on the CPU progress_cpu. */
#define SLUICE_PROGRESS_PINNED (1u << 11)
/** Accept each incoming peer before its event is polled, so it need not wait for a busy owner. */
#define SLUICE_ACCEPT_ALL (1u << 13)
/**
 * Touch memory at open and keep it, so that steady traffic takes no page fault: the tables, the
 * device's buffers, and for messages bulk_bytes and twice pool.bytes. About 150 MiB by default.
 */
#define SLUICE_PREFAULT (1u << 14)

/**
 * Wait for a peer that is stopped, as by a debugger, for as long as it takes. A silent peer, or a
 * connect, then fails at its timeout only if its host is silent too, or says that its port is
 * closed. To find that out, the kernel calls port 9 of that host, where nothing should listen.
 */
#define SLUICE_PATIENT (1u << 20)

/** Why set-up failed: a sentence or two with the cause and the remedy. */
struct sluice_error {
	char text[512];
};

/**
 * Open an endpoint. On failure @error, which may be null, explains the errno. On success it is
 * empty, or warns of something that will cost speed or hide the endpoint from sluice stat.
 */
int sluice_open(const struct sluice_options *options, struct sluice_endpoint **ep,
		struct sluice_error *error) SLUICE_SYMBOL(sluice_open);

/**
 * End every peer and free @ep, with all its messages, reservations and feeds. Waits up to
 * @linger_ns for what was sent, posted or published to be acknowledged and for the peers to hear of
 * the end, discarding events meanwhile. Stops a launched loop first, so it may not be called from
 * the handler (-EDEADLK, and @ep stays open). No other thread may still be using @ep.
 *
 * Returns 0 if all that was outstanding arrived. @ep is also freed on:
 *   -ETIMEDOUT  something was still unacknowledged after @linger_ns
 *   -EPIPE      a peer ended short of its messages, and its last event had not been polled
 */
int sluice_close(struct sluice_endpoint *ep, uint64_t linger_ns);

/** Write the endpoint's address to @text. -ENOSPC if @len is too small. */
int sluice_address(const struct sluice_endpoint *ep, char *text, size_t len);

/**
 * Listen as a group: hand each new incoming peer, in turn, to the endpoint at one of these @count
 * addresses. They share our IP address, so only their ports are read. Name @ep's own address for it
 * to take a share. The members need no setting, and may be in other processes. At most 256; with
 * none, @ep takes all again.
 */
int sluice_set_group(struct sluice_endpoint *ep, const char *const *addresses, size_t count);

/**
 * Read the key file again. To rotate a key with no outage, take each step on all hosts, and reload
 * after each: add a new key of the same name, put it before the old one, and remove the old one.
 * Connections move to the new key at the second step. A peer that has proved no key that is left
 * ends with -EKEYREVOKED.
 *
 * On failure the old keys stay, and @error, which may be null, explains the errno. -ENOKEY if @ep
 * was opened with no key file.
 */
int sluice_reload_keys(struct sluice_endpoint *ep, struct sluice_error *error);

struct sluice_limits {
	uint32_t size;
	uint32_t max_peers;
	uint32_t max_iov;	     /**< entries in a gather list */
	uint32_t max_connect_bytes;  /**< the caller's data in a connect */
	uint32_t max_inject_bytes;   /**< an inject or a reservation */
	uint32_t max_eager_bytes;    /**< above this a send is announced, and needs a completion */
	uint64_t max_message_bytes;  /**< what this endpoint accepts; each peer states its own */
	struct sluice_cost floor;    /**< credit that every peer has, whatever the others do */
	uint32_t datagram_bytes;     /**< the device's largest UDP payload */
	uint32_t alignment;	     /**< of received messages and of reservations */
	uint64_t max_transfer_bytes; /**< a tagged message, a put or a get */
	uint32_t max_unmatched;
	uint32_t max_receives;
};

int sluice_limits(const struct sluice_endpoint *ep, struct sluice_limits *limits);

/* ---- Peers ---- */

struct sluice_connect_options {
	uint32_t size;
	uint32_t data_len;
	/**
	 * Copied, and shown in the other side's first event. With keys it is encrypted, but unlike
	 * messages it can be read by someone who learns the key later.
	 */
	const void *data;
	/** Comes back in each of the peer's events. */
	void *user;
	/** How long to keep trying. Default: the endpoint's peer timeout. */
	uint64_t timeout_ns;
	/** Most that we may have unconsumed there. Default: whatever the receiver allows. */
	struct sluice_cost send_cap;
	/**
	 * The name of the key that both sides are to prove. Default: the first in the key file. A
	 * peer at that address with another identity is another peer.
	 */
	const char *identity;
	/** SLUICE_FAIL_FAST, SLUICE_RECONNECT. */
	uint32_t flags;
	/**
	 * Below SLUICE_LANES. Each lane to an address is a peer of its own at both ends, with its
	 * own handle, order and credit. So a large message or a stalled reader in one holds up no
	 * other.
	 */
	uint16_t lane;
	/** An enum sluice_priority. It holds at both ends. */
	uint16_t priority;
};

#define SLUICE_LANES 8

enum sluice_priority {
	SLUICE_PRIORITY_NORMAL,
	/** Its packets and its events pass those of normal peers, but leave them a share. */
	SLUICE_PRIORITY_HIGH,
};

/**
 * End the connection, or the connect, as soon as the peer's host answers a packet of ours by saying
 * that the port is closed. An idle connection sends a packet every 20 ms to find that out.
 */
#define SLUICE_FAIL_FAST (1u << 16)
/**
 * The handle outlives its connections. When one ends or cannot be made, SLUICE_EVENT_LOST comes in
 * place of the last event, and Sluice dials again, with back-off, until SLUICE_EVENT_CONNECTED.
 * Sends give -ENOTCONN between the two, and nothing is ever sent again. sluice_disconnect() ends
 * it.
 */
#define SLUICE_RECONNECT (1u << 17)

/**
 * Start connecting to @address. SLUICE_EVENT_CONNECTED or SLUICE_EVENT_DISCONNECTED follows. If
 * that lane of the address is a peer already, *@peer is that peer and no new event follows. It
 * gains the flags of @options, whose data and timeout serve if it reconnects. The rest is unused.
 *
 * A host name is looked up on a thread of its own. The call waits up to 20 ms for the answer, and
 * serves the other peers meanwhile. A slower answer, or a failure, is taken up by a later poll.
 * If the name has several addresses, they are tried in turn until one answers.
 *
 *   -EADDRNOTAVAIL  it is a multicast or broadcast address, and a connection joins just two hosts
 *   -EAFNOSUPPORT   the endpoint has no address of its family
 *   -ENODEV    it is link-local, and names no interface of the endpoint's as its zone
 *   -ENOMEM    the kernel refuses the memory for another peer
 *   -EMSGSIZE  too much connect data
 *   -EMFILE    the endpoint has max_peers peers
 *   -EBUSY     the peer at that address is still draining
 *   -EAGAIN    ended peers hold every slot; poll, and release their messages
 *   -ENOKEY    we have no key with the name in `identity`
 */
int sluice_connect(struct sluice_endpoint *ep, const char *address,
		   const struct sluice_connect_options *options, sluice_peer_t *peer)
	SLUICE_SYMBOL(sluice_connect);

/** For sluice_disconnect(): end now, and fail whatever is outstanding. */
#define SLUICE_ABORT (1u << 8)

/**
 * End @peer. Both sides stop taking new sends, deliver what they had accepted, and get a last event
 * that carries @reason. An abort may follow a drain that takes too long. Posts that no poll has
 * taken, and items of feeds that the peer has not been sent, are not yet accepted.
 *
 * This also refuses an incoming peer, if called before any send to it and before the next poll.
 */
int sluice_disconnect(struct sluice_endpoint *ep, sluice_peer_t peer, uint32_t reason,
		      uint32_t flags);

/**
 * Write @peer's address to @text. Works until the poll after its last event. The address changes
 * if the peer proves that it has moved, as it does when a NAT gives it another port.
 */
int sluice_peer_address(const struct sluice_endpoint *ep, sluice_peer_t peer, char *text,
			size_t len);

/**
 * Write the name that our key file gives to the key that @peer has proved. It never changes. This
 * works from the peer's first event, and so in time to refuse it, until the poll after its last.
 *
 *   -ENOKEY    @ep has no keys
 *   -ENOTCONN  the peer has proved nothing yet
 *   -ENOSPC    @len is too small; SLUICE_IDENTITY_MAX is enough
 */
int sluice_peer_identity(const struct sluice_endpoint *ep, sluice_peer_t peer, char *name,
			 size_t len);

/** Set the pointer that events polled from now on carry for @peer. */
int sluice_peer_set_user(struct sluice_endpoint *ep, sluice_peer_t peer, void *user);

/** Set how long @peer may be silent or stalled: at least 1 ms, or SLUICE_FOREVER. */
int sluice_peer_set_timeout(struct sluice_endpoint *ep, sluice_peer_t peer, uint64_t timeout_ns);

/**
 * Cap what we may have unconsumed at @peer (@send), and what it may have here (@receive). A null
 * pointer leaves that cap alone, and a zero field restores its default. Bytes may not be below the
 * floor's. Credit already given stays good, so a lower cap takes hold within a round trip or two.
 */
int sluice_peer_set_caps(struct sluice_endpoint *ep, sluice_peer_t peer,
			 const struct sluice_cost *send, const struct sluice_cost *receive);

/* ---- Credits ---- */

/** What holds a peer's credit down: what has run out, or else what has the fewest bytes left. */
enum sluice_limit {
	SLUICE_LIMIT_RECEIVER,	/**< the peer grants no more credit, or no more room */
	SLUICE_LIMIT_NETWORK,	/**< the congestion window, or the device */
	SLUICE_LIMIT_MEMORY,	/**< our own room for unacknowledged messages */
	SLUICE_LIMIT_HANDSHAKE, /**< not connected yet */
	SLUICE_LIMIT_UNMATCHED, /**< unmatched tagged messages are over either side's budget */
};

struct sluice_credits {
	uint32_t sends;
	uint32_t bytes;
	uint32_t limit;	  /**< enum sluice_limit */
	uint32_t backlog; /**< messages waiting under SLUICE_QUEUE; credit is zero while any do */
};

/**
 * Ask what @peer can take now. The answer is binding until the next poll or wait: operations whose
 * costs add up to no more are all accepted, whatever is sent to other peers in between. Makes no
 * progress and no system call.
 */
int sluice_credits(struct sluice_endpoint *ep, sluice_peer_t peer, struct sluice_credits *credits);

enum sluice_op {
	SLUICE_OP_INJECT,
	SLUICE_OP_SEND,
	SLUICE_OP_RESERVE,
	SLUICE_OP_TAGGED,
	SLUICE_OP_PUT,
	SLUICE_OP_GET,
	SLUICE_OP_COPY, /**< a send with SLUICE_COPY */
	SLUICE_OP_CALL,
	SLUICE_OP_REPLY,
	SLUICE_OP_ATOMIC, /**< whose length is its width */
};

/** The most that an operation on @len bytes takes from the credits. -EMSGSIZE if it is too long. */
int sluice_cost(const struct sluice_endpoint *ep, enum sluice_op op, size_t len,
		struct sluice_cost *cost);

/**
 * Ask for one SLUICE_EVENT_CREDITS when @peer can take @cost: from the next poll, if it already
 * can. The credit is there when the event is returned. A new request replaces an earlier one.
 * It comes once the peers consume, however small the congestion window is.
 *
 *   -EMSGSIZE  it never could: @cost is over either side's cap, over the floor and the peer's pool,
 *              or over the floor and a quarter of ours. An earlier request stands.
 */
int sluice_notify_credits(struct sluice_endpoint *ep, sluice_peer_t peer, struct sluice_cost cost);

/* ---- Sending ---- */

/** The message may wait until a flush, a poll, or a send to any peer without this flag. */
#define SLUICE_MORE (1u << 0)
/** Short of credit, join the peer's backlog. -EAGAIN then means that the backlog is full. */
#define SLUICE_QUEUE (1u << 1)
/** For sluice_send(): borrow the data, and report SLUICE_EVENT_SENT. */
#define SLUICE_COMPLETION (1u << 2)
/** Share a frame with no other message. */
#define SLUICE_NO_PACK (1u << 3)
/**
 * For sluice_inject() and sluice_send(): send a copy of any size, with no completion. Above the
 * eager limit, the copy takes its whole length from the credit until the peer has it. It is
 * accepted whenever SLUICE_OP_SEND would be, and then takes what credit there is. With
 * SLUICE_QUEUE, a peer's copies may fill bulk_bytes. Gives -ENOMEM if the kernel refuses the
 * memory.
 */
#define SLUICE_COPY (1u << 15)

/**
 * Send a copy of @buf and the value @imm to @peer.
 *
 * Returns 0, and @buf is the caller's again at once. Otherwise nothing changed:
 *   -EAGAIN    too little credit; poll, then try again
 *   -EMSGSIZE  @len is over the inject limit
 */
int sluice_inject(struct sluice_endpoint *ep, sluice_peer_t peer, const void *buf, size_t len,
		  uint64_t imm, uint32_t flags);

/**
 * Send the bytes of @iov as one message. The array itself is always copied. With SLUICE_COMPLETION
 * the data is borrowed until the one SLUICE_EVENT_SENT that carries @context; without, it is
 * copied.
 *
 *   -EAGAIN    too little credit; poll, then try again
 *   -E2BIG     @iov_count is over max_iov
 *   -EMSGSIZE  over the peer's message limit, or over the eager limit with no completion
 */
int sluice_send(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
		size_t iov_count, uint64_t imm, void *context, uint32_t flags);

/**
 * Withdraw an operation with @context, which then completes with -ECANCELED: the oldest in @peer's
 * backlog, or else the oldest receive from @peer that nothing has matched. With SLUICE_ANY_PEER,
 * any such receive. Gives -ENOENT if there is none: whatever has got further runs its course, and
 * so does any call.
 */
int sluice_cancel(struct sluice_endpoint *ep, sluice_peer_t peer, void *context);

/**
 * Take credit for a message of up to @len bytes, to be built at *@data. The space stays valid, even
 * if the peer fails, until it is committed or abandoned. Fails as sluice_inject() does.
 */
int sluice_reserve(struct sluice_endpoint *ep, sluice_peer_t peer, size_t len, void **data,
		   sluice_reservation_t *reservation);

/**
 * Send the first @len bytes of @reservation; the message takes its place in the order now. Never
 * short of room. Success and -EPIPE end the reservation; -EMSGSIZE (more than reserved) does not.
 * It belongs to one connection, so it gives -EPIPE after SLUICE_EVENT_LOST too.
 */
int sluice_commit(struct sluice_endpoint *ep, sluice_reservation_t reservation, size_t len,
		  uint64_t imm, uint32_t flags);

/** Give @reservation back unsent. */
int sluice_abandon(struct sluice_endpoint *ep, sluice_reservation_t reservation);

/**
 * Transmit what SLUICE_MORE held, for all peers. Keeps credits and received messages valid, and so
 * leaves the items of feeds for a poll.
 */
int sluice_flush(struct sluice_endpoint *ep);

/* ---- Calls ---- */

/**
 * Send the bytes of @iov and the value @imm as a request, which @peer gets as SLUICE_EVENT_CALL, in
 * order among our messages. Exactly one SLUICE_EVENT_REPLY with @context follows: the reply, the
 * end of @timeout_ns, or the peer's end. The data is borrowed until then, and no longer.
 *
 * @timeout_ns is above zero, and may be SLUICE_FOREVER. For calls that wait together under
 * SLUICE_MORE, it may count from the first of them. A request or a reply is up to 16 bytes longer
 * than its data, and takes one more entry of the gather list. Takes SLUICE_MORE, SLUICE_QUEUE and
 * SLUICE_NO_PACK, and fails as sluice_send() does, or:
 *   -ENOBUFS     max_calls are outstanding, or the kernel refuses the memory for their table
 *   -EOPNOTSUPP  the peer runs the first release, which has no calls
 */
int sluice_call(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
		size_t iov_count, uint64_t imm, uint64_t timeout_ns, void *context, uint32_t flags);

/**
 * Answer @call of @peer with a copy of @iov, of any size, at any time and in any order. The caller
 * drops a reply that is late or repeated. Takes the flags of sluice_call(), and fails as a send
 * with SLUICE_COPY does.
 */
int sluice_reply(struct sluice_endpoint *ep, sluice_peer_t peer, sluice_call_t call,
		 const struct iovec *iov, size_t iov_count, uint64_t imm, uint32_t flags);

/* ---- Feeds ---- */

/** A feed is named by a number below this, which its publisher chooses. */
#define SLUICE_FEEDS 1024

/** The longest item of a feed. */
#define SLUICE_ITEM_MAX 8168

struct sluice_feed_options {
	uint32_t size;
	/** Most keys whose latest items SLUICE_LATEST can give. Default 65,536; to 2^24. */
	uint32_t max_keys;
	/** The most that the history holds. Default 65,536 items and 16 MiB; to 2^24 and 1 GiB. */
	struct sluice_cost history;
	/** The number of the first item. Default 1. */
	uint64_t first_sequence;
};

/**
 * Start to publish @feed. Any peer may subscribe. Each subscriber is served from the feed's
 * history, as its credit allows, within sluice_feed_publish() and polls.
 *
 *   -EEXIST  it is open
 *   -EBUSY   it is closed, but some subscribers have yet to be sent the rest
 *   -ENOMEM  the kernel refuses the memory for its tables
 */
int sluice_feed_open(struct sluice_endpoint *ep, uint32_t feed,
		     const struct sluice_feed_options *options);

/** Publish no more. Each subscriber still gets what the history has for it, and then the end. */
int sluice_feed_close(struct sluice_endpoint *ep, uint32_t feed);

/**
 * Add a copy of @buf to @feed, as the latest item of @key, and send it to the subscribers that have
 * kept up. That spends their credit. With SLUICE_MORE it waits for a poll, or for an item without
 * the flag. The oldest items leave the history to make room.
 *
 *   -EAGAIN    a subscriber that we wait for has yet to be sent the oldest item;
 *              SLUICE_EVENT_FEED_ROOM says when to try again
 *   -EMSGSIZE  @len is over SLUICE_ITEM_MAX
 *   -ENOENT    @feed is not open
 *   -ENOMEM    the kernel refuses the memory
 */
int sluice_feed_publish(struct sluice_endpoint *ep, uint32_t feed, const void *buf, size_t len,
			uint64_t key, uint32_t flags);

/**
 * From now on, and for as long as it subscribes, let @peer miss nothing of @feed. -ENOENT if it
 * does not subscribe, or does so with SLUICE_LATEST.
 */
int sluice_feed_wait_for(struct sluice_endpoint *ep, uint32_t feed, sluice_peer_t peer);

/** In place of a sequence number: whichever is published next. */
#define SLUICE_FEED_PRESENT 0

/**
 * For sluice_feed_subscribe(): skip each item whose key has a newer one. Items are sent only as we
 * read them, and no more at a time than one poll has room for, so they are fresh however seldom we
 * poll. From the sequence number 1, the latest item of every key comes first.
 */
#define SLUICE_LATEST (1u << 18)

/**
 * Have @peer send us its @feed, from the item numbered @sequence. This replaces an earlier
 * subscription to it, and lasts as long as the connection. It is a small send with SLUICE_QUEUE,
 * and fails as sluice_call() does. With SLUICE_LATEST, polls make more such sends.
 */
int sluice_feed_subscribe(struct sluice_endpoint *ep, sluice_peer_t peer, uint32_t feed,
			  uint64_t sequence, uint32_t flags);

/** Ask for no more. Items that are on their way still come, and then SLUICE_EVENT_FEED_END. */
int sluice_feed_unsubscribe(struct sluice_endpoint *ep, sluice_peer_t peer, uint32_t feed);

/* ---- Tagged messages ---- */

/**
 * For sluice_send_tagged(), with SLUICE_QUEUE and SLUICE_COMPLETION. A message that is above the
 * eager limit, and no longer than eager_bytes, does not wait to be matched. It joins the backlog,
 * and leaves from there in segments of 8 KiB as credit allows. So it needs room in the backlog
 * whatever sluice_credits() has said, and it ends that answer. It completes once the peer has it
 * all. Each segment but the last counts as a message without a completion.
 *
 * It waits to be matched after all if the peer last said that its eager space is spent, or runs the
 * first release. The flag does nothing for other lengths.
 */
#define SLUICE_EAGER (1u << 21)
/**
 * With SLUICE_EAGER: a message that leaves in segments completes once the last is copied. If that
 * is within the call, the call returns 1, and no event follows.
 */
#define SLUICE_BUFFERED (1u << 22)

/**
 * sluice_send() to a receive that matches @tag, of up to max_transfer_bytes.
 *
 * A message above the eager limit waits here until it is matched, and so does a small one while the
 * peer last said that its eager space is spent. It holds up nothing behind it, and so completes out
 * of order.
 */
int sluice_send_tagged(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
		       size_t iov_count, uint64_t tag, uint64_t imm, void *context, uint32_t flags);

/**
 * Receive into @iov the first message from @peer, or SLUICE_ANY_PEER, whose tag equals @tag in each
 * bit that is clear in @ignore. A message goes to the oldest receive that it matches, and a receive
 * takes the oldest message. The buffers are ours until the one SLUICE_EVENT_RECEIVED with @context;
 * the array is copied. No @flags are defined.
 *
 *   -ENOBUFS  max_receives are outstanding, or the kernel refuses the memory for more
 *   -E2BIG    @iov_count is over max_iov
 *   -EPIPE    @peer has ended, and left no such message. Those that came whole outlast it,
 *             and keep their room until they are received, if only into no buffers.
 */
int sluice_recv(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
		size_t iov_count, uint64_t tag, uint64_t ignore, void *context, uint32_t flags);

/** For sluice_probe(): take the message out of matching, for sluice_recv_claimed() alone. */
#define SLUICE_CLAIM (1u << 4)

struct sluice_match {
	sluice_peer_t peer;
	void *user;
	uint64_t tag;
	uint64_t imm;
	uint64_t len;
	sluice_message_t claim; /**< zero without SLUICE_CLAIM */
};

/**
 * Read all that has arrived, and describe the message that sluice_recv() would take now. Takes no
 * event, and keeps credits and received messages valid. -ENOMSG if there is none; -EPIPE if, too,
 * @peer has ended.
 */
int sluice_probe(struct sluice_endpoint *ep, sluice_peer_t peer, uint64_t tag, uint64_t ignore,
		 struct sluice_match *match, uint32_t flags);

/** sluice_recv() of a claimed message. To discard it, give no buffers. Success ends the claim. */
int sluice_recv_claimed(struct sluice_endpoint *ep, sluice_message_t claim, const struct iovec *iov,
			size_t iov_count, void *context);

/* ---- Remote memory ---- */

/** Names a region, to its owner and to each peer that is told it. It cannot be guessed. */
typedef uint64_t sluice_key_t;

#define SLUICE_REMOTE_READ  (1u << 0)
#define SLUICE_REMOTE_WRITE (1u << 1)

/**
 * Let any peer that has *@key reach the @len bytes at @base, with one or both of those @rights. The
 * memory is touched only within calls on @ep, or by its progress thread. @context comes back in
 * events about the region. -ENOBUFS if there are max_regions.
 */
int sluice_register(struct sluice_endpoint *ep, void *base, size_t len, uint32_t rights,
		    void *context, sluice_key_t *key);

/**
 * sluice_register() for @peer alone. Any other gets -EACCES even if it has the key, and so does a
 * later connection from the same address. The region outlasts the peer, until it is deregistered.
 * -EPIPE if @peer has ended.
 */
int sluice_register_for(struct sluice_endpoint *ep, sluice_peer_t peer, void *base, size_t len,
			uint32_t rights, void *context, sluice_key_t *key);

/**
 * sluice_register() under a @key of the caller's choosing, which is only as hard to guess as the
 * caller makes it. @base may be null, and offsets are then addresses: a peer that names one which
 * is not mapped ends the process. -EEXIST if @key is in use.
 */
int sluice_register_as(struct sluice_endpoint *ep, void *base, size_t len, uint32_t rights,
		       void *context, sluice_key_t key);

/** End @key. The memory is never touched again, and any access under way is refused. */
int sluice_deregister(struct sluice_endpoint *ep, sluice_key_t key);

/** How often peers have reached registered memory. A get counts once its data is acknowledged. */
struct sluice_accesses {
	uint64_t reads;	  /**< gets, and atomic loads */
	uint64_t writes;  /**< puts, and atomics that fetch nothing */
	uint64_t updates; /**< the other atomics */
};

/** Count them for the region *@key, or for all that @ep has ever had if @key is null. */
int sluice_accesses(struct sluice_endpoint *ep, const sluice_key_t *key,
		    struct sluice_accesses *accesses);

/** For a put, a get or an atomic that succeeds: raise an event with @imm at the target. */
#define SLUICE_NOTIFY (1u << 5)

/**
 * Write the bytes of @iov at @offset in @peer's region @key. They are there before anything that we
 * send later is delivered or takes effect. The data is borrowed until the one SLUICE_EVENT_PUT_DONE
 * with @context. Takes SLUICE_MORE, SLUICE_QUEUE and SLUICE_NOTIFY, and fails as sluice_send()
 * does.
 */
int sluice_put(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
	       size_t iov_count, sluice_key_t key, uint64_t offset, uint64_t imm, void *context,
	       uint32_t flags);

/**
 * The same, but read from the region into @iov, until SLUICE_EVENT_GET_DONE. It sees all our
 * earlier puts, and may see whatever is written before it completes. A get of up to 8 bytes sees
 * nothing that we send later.
 */
int sluice_get(struct sluice_endpoint *ep, sluice_peer_t peer, const struct iovec *iov,
	       size_t iov_count, sluice_key_t key, uint64_t offset, uint64_t imm, void *context,
	       uint32_t flags);

enum sluice_atomic_op {
	SLUICE_ATOMIC_ADD = 1, /**< which wraps round */
	SLUICE_ATOMIC_AND,
	SLUICE_ATOMIC_OR,
	SLUICE_ATOMIC_XOR,
	SLUICE_ATOMIC_SWAP,
	SLUICE_ATOMIC_COMPARE_SWAP, /**< a swap, if the word equals `compare` */
	SLUICE_ATOMIC_LOAD,	    /**< changes nothing, and always fetches */
	SLUICE_ATOMIC_MIN,
	SLUICE_ATOMIC_MAX,
	SLUICE_ATOMIC_SIGNED_MIN,
	SLUICE_ATOMIC_SIGNED_MAX,
	SLUICE_ATOMIC_LOGICAL_AND, /**< each of these three leaves 0 or 1 */
	SLUICE_ATOMIC_LOGICAL_OR,
	SLUICE_ATOMIC_LOGICAL_XOR,
};

/** With a width of 4, only the low half of each value counts. */
struct sluice_atomic {
	uint32_t op;	/**< enum sluice_atomic_op */
	uint32_t width; /**< of the word: 4 or 8 bytes */
	uint64_t operand;
	uint64_t compare;
};

/** For sluice_atomic(): report what the word was before. That needs SLUICE_REMOTE_READ too. */
#define SLUICE_FETCH (1u << 19)

/**
 * Apply a copy of @atomic to the word at @offset in @peer's region @key, whose address there must
 * be a multiple of the width. It takes effect once, whatever is lost, in order among our puts. It
 * is atomic with those of any peer through any endpoint, and with the atomics of the target's own
 * threads. One SLUICE_EVENT_ATOMIC_DONE with @context follows.
 *
 * Takes SLUICE_FETCH and the flags of sluice_put(), and fails as that does, or:
 *   -EOPNOTSUPP  the peer runs the first release, which has no atomics
 */
int sluice_atomic(struct sluice_endpoint *ep, sluice_peer_t peer,
		  const struct sluice_atomic *atomic, sluice_key_t key, uint64_t offset,
		  uint64_t imm, void *context, uint32_t flags);

/* ---- Events ---- */

enum sluice_event_type {
	/** A message: data, len, imm and message. Valid until the next poll, unless held. */
	SLUICE_EVENT_MESSAGE = 1,
	/**
	 * A send completed: context, len and status.
	 *   0              the peer's engine has it, and all that was sent before it but tagged
	 *                  messages that still wait here
	 *   -ECANCELED     it never left
	 *   -EMSGSIZE      it never left: queued during the handshake, it is over the peer's limit
	 *   -ECONNABORTED  the peer ended first; it may have arrived
	 */
	SLUICE_EVENT_SENT,
	/**
	 * Our connect succeeded: lane. If connects crossed, data and len hold the other's bytes.
	 */
	SLUICE_EVENT_CONNECTED,
	/** Someone connected: lane. Until the next poll, data and len hold their bytes. */
	SLUICE_EVENT_INCOMING,
	/**
	 * The peer's last event, after its messages and completions: status, reason and unacked.
	 *   0                 closed in good order
	 *   -ECONNABORTED     we aborted or refused it
	 *   -ECONNRESET       it aborted or restarted, or its host says that it has died
	 *   -ECONNREFUSED     it refused us; or, with SLUICE_FAIL_FAST, its port was closed
	 *   -EUSERS           it has no room for another peer
	 *   -EPROTONOSUPPORT  it speaks no version of ours, or has no lanes
	 *   -ETIMEDOUT        it fell silent, or never answered
	 *   -EHOSTUNREACH     the same, and the device knows why: data and len hold its words
	 *   -ECOMM            it was alive, but one side's data got nowhere for that side's peer
	 *                     timeout: data and len hold the cause and the remedy in words
	 *   -ENXIO            its name did not resolve: data and len hold why, in words
	 *   -EADDRNOTAVAIL    its name was slow to resolve, and gave a multicast or broadcast
	 *                     address: data and len hold those words
	 *   -EAFNOSUPPORT     the same, but it gave only addresses of a family that we lack
	 *   -EISCONN          the same, but it gave the address of another peer, which carries on
	 *   -EPROTO           one side broke the protocol
	 *   -EOVERFLOW        a tagged message of ours waited unmatched while 2^32 others passed
	 *   -EMSGSIZE         a copy or a post, which has no completion, was over its limit
	 *   -ENOMEM           there was no memory for a post, for a request that timed out on its
	 *                     way, or for a connection in place of a lost one
	 *   -ENOBUFS          a poll had to ask it for more of a feed, and had no room to
	 *   -EDQUOT           one side evicted the other, and data and len say why in words. Either
	 *                     it was heard for two peer timeouts but sent none of the data that it
	 *                     had been granted, while others waited; or its identity had the most
	 *                     peers of a full endpoint, and one with at least two fewer connected.
	 *
	 * With the next, data and len hold the cause and the remedy in words. A connect cannot
	 * trust what a peer without our key says, so it goes on trying, and reports that at its
	 * timeout; or after 10 s, if it has none.
	 *
	 *   -ENOKEY           one side has keys, and the other has none
	 *   -EKEYREJECTED     it does not have our key
	 *   -EPROTONOSUPPORT  we have keys, and its release has no encryption
	 *   -EREMCHG          it does not have the address that we dialled
	 *   -EKEYREVOKED      one side removed the key
	 */
	SLUICE_EVENT_DISCONNECTED,
	/**
	 * The answer to sluice_notify_credits(), in status:
	 *   0          the credit is there
	 *   -EMSGSIZE  it never will be, by a limit that we have since learnt of or lowered
	 */
	SLUICE_EVENT_CREDITS,
	/** sluice_wake() was called, once or more. There is no peer. */
	SLUICE_EVENT_WAKE,
	/**
	 * A receive completed: context and status. If a message matched: its peer, tag, imm and
	 * message_len, and in len how much of it is in the buffers.
	 *   0              all of it
	 *   -EMSGSIZE      as much as they hold; the rest is gone
	 *   -ECONNABORTED  its peer ended before it was whole, and len is zero
	 *   -EPIPE         none matched before the peer ended
	 *   -ECANCELED     none matched before sluice_cancel()
	 */
	SLUICE_EVENT_RECEIVED,
	/**
	 * A put or a get completed, in order among our sends: context, len and status, which is as
	 * for a send, or:
	 *   -EACCES  the key is unknown, dead or another peer's, lacks the right, or the bytes are
	 *            not all inside its region. Nothing moved, unless the key died in mid-transfer.
	 */
	SLUICE_EVENT_PUT_DONE,
	SLUICE_EVENT_GET_DONE,
	/**
	 * The peer has written to a region, with SLUICE_NOTIFY: its context; offset, len and imm.
	 */
	SLUICE_EVENT_REMOTE_PUT,
	/**
	 * The same of a read, once the peer has acknowledged the bytes, which may then change. If
	 * the key dies before that, the event may not come.
	 */
	SLUICE_EVENT_REMOTE_GET,
	/** A request: what a message has, and the call to give to sluice_reply(). */
	SLUICE_EVENT_CALL,
	/**
	 * The one outcome of a call: context and status.
	 *   0              data, len and imm are the reply, and `reply` names it to sluice_hold()
	 *   -ETIMEDOUT     the peer may have had the request, or may yet have it
	 *   -ECONNABORTED  the peer ended first; it may have had the request
	 *   -ECANCELED     the connect failed, so it never left
	 *   -EMSGSIZE      it never left: queued during the handshake, it is over the peer's limit
	 */
	SLUICE_EVENT_REPLY,
	/**
	 * A peer with SLUICE_RECONNECT has no connection now. The fields are those of
	 * SLUICE_EVENT_DISCONNECTED, and all that was outstanding has had its event. While it dials
	 * again, this comes once more for each new cause that waiting will not mend, such as a key.
	 */
	SLUICE_EVENT_LOST,
	/** An item: what a message has, with its key in imm; and its feed and sequence. */
	SLUICE_EVENT_FEED_ITEM,
	/** So many items of a feed, from sequence on, left its history before our turn: missed. */
	SLUICE_EVENT_FEED_GAP,
	/**
	 * The last event of a subscription whose connection goes on: feed and status.
	 *   0        the feed was closed, or we unsubscribed
	 *   -ENOENT  the peer has no such feed open
	 *   -ERANGE  it has not reached the sequence number that we asked for, as after a restart
	 */
	SLUICE_EVENT_FEED_END,
	/**
	 * The peer has subscribed to a feed of ours, from sequence on. Nothing has left for it
	 * yet.
	 */
	SLUICE_EVENT_FEED_JOINED,
	/** A feed of ours that refused an item has room again. There is no peer. */
	SLUICE_EVENT_FEED_ROOM,
	/**
	 * An atomic completed: context, fetched if it asked for that, and status, which is as for a
	 * put, or:
	 *   -EACCES      also if the word is not aligned
	 *   -EOPNOTSUPP  it was queued during the handshake, and the peer has no atomics
	 */
	SLUICE_EVENT_ATOMIC_DONE,
	/** As SLUICE_EVENT_REMOTE_PUT, of an atomic. Its width is in len. */
	SLUICE_EVENT_REMOTE_ATOMIC,
};

/** Its size is fixed, and a type's unused fields are zero. Skip unknown types. */
struct sluice_event {
	uint32_t type; /**< enum sluice_event_type */
	int32_t status;
	sluice_peer_t peer;
	void *user;
	const void *data;
	size_t len;
	uint64_t imm;
	union {
		sluice_message_t message;
		void *context;
		/**
		 * Messages without a completion that were accepted and never acknowledged. Copies,
		 * posts, replies, small requests and a feed's items count too.
		 */
		uint64_t unacked;
		uint64_t missed;
	};
	union {
		uint32_t reason; /**< what either side gave to sluice_disconnect() */
		uint32_t feed;
	};
	uint32_t reserved;
	union {
		uint64_t tag;
		uint64_t offset;
		uint64_t lane;
		uint64_t sequence;
		uint64_t fetched;
		sluice_call_t call;
		sluice_message_t reply;
	};
	uint64_t message_len;
};

/**
 * Make progress, then fill in up to @max events and return their count. Never blocks. Ends the life
 * of the messages that the last poll returned, and of the last answers about credit. With @max zero
 * it only makes progress, which keeps peers alive while their messages wait.
 */
int sluice_poll(struct sluice_endpoint *ep, struct sluice_event *events, size_t max);

/**
 * Keep a message from the latest poll, where it is, until sluice_release(), even past the end of
 * its peer. It keeps its send, and the bytes of the frame that brought it, or of up to 1400 that
 * came in a burst with it, out of the peer's credit. -EALREADY if it is held.
 */
int sluice_hold(struct sluice_endpoint *ep, sluice_message_t message);

int sluice_release(struct sluice_endpoint *ep, sluice_message_t message);

/* ---- Worker threads ---- */

/*
 * The owner hands events to workers, who post what they have to send. It takes no lock for either.
 * The first of these calls makes the queues, and gives -ENOMEM if it cannot. A @timeout_ns says how
 * long to wait before giving -EAGAIN, and may be zero or SLUICE_FOREVER.
 */

/**
 * Queue a copy of @event, from the latest poll, for sluice_take(). If it has a message, that is
 * held until sluice_post_release(). Any other data is left out, so an event of the caller's own
 * making can tell a worker to stop. The queue has room for all messages that credit allows, up to
 * 2^20.
 */
int sluice_dispatch(struct sluice_endpoint *ep, const struct sluice_event *event);

/** Take the oldest event that was dispatched; safe from any thread. */
int sluice_take(struct sluice_endpoint *ep, struct sluice_event *event, uint64_t timeout_ns);

/**
 * Have the owner's next poll send a copy of @iov to @peer: as the reply to @call, or as a message
 * if that is zero. Safe from any thread, and one thread's posts keep their order.
 *
 * It waits while the queue holds as much as a backlog may, or @peer's backlog is full. Posts to
 * other peers pass it meanwhile. The timeout counts from when that backlog first held up a post, so
 * a stalled peer costs it only once. Posts to a peer that has ended are lost, as a send might be,
 * until a poll has seen that; they then give -EPIPE or -ENOTCONN.
 */
int sluice_post(struct sluice_endpoint *ep, sluice_peer_t peer, sluice_call_t call,
		const struct iovec *iov, size_t iov_count, uint64_t imm, uint64_t timeout_ns);

/** Have the owner's next poll release @message, if it is held; safe from any thread. */
int sluice_post_release(struct sluice_endpoint *ep, sluice_message_t message);

/* ---- Sleeping ---- */

/**
 * sluice_poll() until there is an event or @timeout_ns has passed, which gives 0. Spins while there
 * is traffic, and then sleeps. -EINTR if a signal handler ran during the sleep.
 */
int sluice_wait(struct sluice_endpoint *ep, struct sluice_event *events, size_t max,
		uint64_t timeout_ns);

/** A descriptor for poll, epoll or io_uring. It never changes; do not read or close it. */
int sluice_fd(const struct sluice_endpoint *ep);

/**
 * Call last before sleeping on the descriptor, which then becomes readable when a poll is due: for
 * an arrival, a wake, or one of the engine's timers. -EAGAIN if one is due now: poll, and arm
 * again. Keeps credits and received messages valid.
 */
int sluice_arm(struct sluice_endpoint *ep);

/* ---- A dedicated lcore ---- */

/** Gets each batch of events on the lcore, which owns @ep meanwhile. Must not poll. */
typedef void sluice_handler_fn(struct sluice_endpoint *ep, const struct sluice_event *events,
			       size_t count, void *arg);

/** For sluice_launch(): also call the handler, with no events, after each empty poll. */
#define SLUICE_CALL_IDLE (1u << 9)
/** For sluice_launch(), instead: sleep when idle, as sluice_wait() does. */
#define SLUICE_SLEEP_IDLE (1u << 12)

/**
 * Hand @ep to a new thread pinned to @cpu, move its memory to that CPU's node, and poll there until
 * sluice_stop(). -EINVAL if the process may not use @cpu; -EBUSY if @ep is launched already.
 */
int sluice_launch(struct sluice_endpoint *ep, unsigned int cpu, sluice_handler_fn *handler,
		  void *arg, uint32_t flags);

/**
 * End the launched loop; safe from any thread. From the handler it returns at once, and the loop
 * ends with that batch. From elsewhere it waits for the loop, and the caller then owns @ep.
 * Does nothing if no loop was launched.
 */
int sluice_stop(struct sluice_endpoint *ep);

/**
 * Raise SLUICE_EVENT_WAKE; safe from any thread and from a signal handler. What the caller wrote
 * before is visible to whoever gets the event.
 */
int sluice_wake(struct sluice_endpoint *ep);

/* ---- Counters ---- */

/** Counted for each peer, and in sum for the endpoint. Its size is fixed. */
struct sluice_traffic {
	uint64_t messages_sent;	    /**< when they first leave */
	uint64_t messages_received; /**< when they are whole and in order */
	uint64_t bytes_sent;	    /**< UDP payload of all frames */
	uint64_t bytes_received;
	uint64_t frames_sent; /**< of every kind, handshakes aside */
	uint64_t frames_received;
	uint64_t data_frames_sent; /**< with message data that leaves for the first time */
	uint64_t bare_acks_sent;   /**< with nothing but acks and credit */
	uint64_t retransmits;	   /**< with message data that had left before */
	uint64_t probes_sent;	   /**< tail probes and keep-alives */
	uint64_t refusals;	   /**< calls that gave -EAGAIN */
	/**
	 * Time from running short of credit to having it again, by enum sluice_limit. The
	 * receiver's includes the time for which it has had no room for a large message.
	 */
	uint64_t blocked_ns[5];
};

struct sluice_stats {
	uint32_t size;
	uint32_t peers; /**< now */
	struct sluice_traffic traffic;
	uint64_t polls;
	uint64_t peers_opened;
	uint64_t peers_failed; /**< ended by silence, a stall, reset or a broken protocol */
	uint64_t resets_sent;
	uint64_t transmit_stalls; /**< times that the device took less than we offered */
	/* Frames dropped, by reason. */
	uint64_t drop_checksum;
	uint64_t drop_malformed;
	uint64_t drop_unknown_peer;   /**< of no connection that we have now */
	uint64_t drop_duplicate;      /**< seen before, or too old to tell */
	uint64_t drop_handshake;      /**< a stale cookie, another version, or no room */
	uint64_t drop_violation;      /**< broke the protocol, and so ended its connection */
	uint64_t drop_scattered;      /**< one hole too many, or not readable; it is sent again */
	uint64_t drop_foreign;	      /**< the device's: not UDP to our address and port */
	uint64_t drop_device_rx;      /**< the device's: damaged, or no room to receive */
	uint64_t drop_device_tx;      /**< the device's: no link or no route */
	uint64_t unmatched;	      /**< tagged messages from peers that wait for a receive now */
	uint64_t unmatched_bytes;     /**< of their data, here */
	uint64_t unmatched_overflows; /**< messages, either way, that found the budget spent */
	uint64_t match_steps;	      /**< messages and receives that matching has looked at */
	uint64_t accesses_refused;    /**< peers' puts, gets and atomics */
	uint64_t drop_forged;	      /**< frames that a key was to vouch for, damaged or false */
	uint64_t drop_key;	      /**< connects with a missing, unknown or unwanted key */
	uint64_t reroutes;	      /**< times that a connection took another source port */
	uint64_t moves;		      /**< times that one took another link or address */
};

struct sluice_peer_stats {
	uint32_t size;
	uint32_t datagram_bytes; /**< the largest UDP payload on this path now */
	struct sluice_traffic traffic;
	uint64_t rtt_ns; /**< smoothed */
	uint64_t min_rtt_ns;
	uint64_t window_bytes; /**< the congestion window */
	uint64_t in_flight_bytes;
	uint64_t max_message_bytes;    /**< what the peer accepts */
	struct sluice_cost granted;    /**< the peer's credit to us, unspent */
	struct sluice_cost window;     /**< the most that it may have unconsumed here now */
	struct sluice_cost unconsumed; /**< what it does have */
	/** Since it was last heard or first called, less the time that we spent not polling. */
	uint64_t silent_ns;
};

int sluice_stats(struct sluice_endpoint *ep, struct sluice_stats *stats);

/** Works until the poll after @peer's last event. */
int sluice_peer_stats(struct sluice_endpoint *ep, sluice_peer_t peer,
		      struct sluice_peer_stats *stats);

#ifdef __cplusplus
#pragma GCC diagnostic pop
}
#endif

#endif

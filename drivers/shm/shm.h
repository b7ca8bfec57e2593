/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The "shm" device: a channel to each endpoint that we talk to, on this host.
 *
 * A port is a listening Unix socket with an abstract name, so it ends with its owner. The first
 * datagram for a port dials it and hands over a new channel, which is usable at once. The
 * connection stays, as the doorbell and to tell of the peer's death. Two endpoints that dial each
 * other at once get two pipes; each route keeps to one, and both are read.
 *
 * Alone, the device has ports of its own on 127.0.0.1. Beside a network device it has that one's
 * address, and reaches only endpoints that do the same.
 */
#ifndef SLUICE_DRIVERS_SHM_SHM_H
#define SLUICE_DRIVERS_SHM_SHM_H

#include "drivers/buffers.h"
#include "drivers/device.h"
#include "drivers/shm/sockets.h"

#define SHM_MAX_PIPES	 8192
#define SHM_BUFFER_BYTES 9024 /* the largest datagram, in whole cache lines */

/* A burst ends once it has borrowed this much, so that acks and room flow back to the sender. */
#define SHM_BURST_BYTES (64U << 10)

/* A connection to one peer. */
struct shm_pipe {
	struct channel channel;
	int socket;	 /* -1 once the peer has gone; what it had sent is still delivered */
	pid_t pid;	 /* of the peer, or zero if that is in a namespace which we cannot see */
	uint32_t serial; /* by which a route knows it; zero unless it can send */
	struct shm_ends
		ends;	/* zero, and there is no channel, until a caller has introduced itself */
	uint16_t place; /* in shm.pipes */
	bool used;	/* since the last maintain() */
	bool rung;	/* its doorbell needs clearing */
};

struct shm {
	struct driver drv;
	int listener;
	bool beside;	 /* a network device */
	bool everywhere; /* which is at all of this host's addresses */
	uint32_t last_serial;
	bool deaf;	/* we could not accept, and ignore the listener until maintain() */
	bool slept;	/* since the last maintain() */
	bool prefaults; /* each channel has all its pages from the start, and keeps them */
	uint32_t polls; /* left before the sockets are looked at */
	uint32_t epoch; /* counts those looks */

	/* `pipes` holds the busy ones, then the quiet ones, then free ones, then nulls. */
	unsigned int busy_count;
	unsigned int pipe_count;
	unsigned int hung_count; /* of those, the ones with no socket */
	unsigned int next_busy;
	unsigned int next_quiet;

	uint64_t trim_ns;	/* when the next round of channel_trim() is due */
	unsigned int trim_left; /* the places that this round has still to visit */

	struct shm_pipe *claimed; /* by the latest tx_claim() */
	uint8_t *claim;
	struct shm_pipe *cold; /* it took the latest commit, and idle polls warm it for the next */

	/* The pipes in whose rings the latest burst lies. None is freed before the next. */
	unsigned int lender_count;
	struct shm_pipe *lenders[DRIVER_BURST];

	struct buffers tx;
	struct shm_pipe *pipes[SHM_MAX_PIPES];
	struct shm_pipe pipe_memory[SHM_MAX_PIPES];
	alignas(64) uint8_t rx_memory[DRIVER_BURST][CHANNEL_INLINE_BYTES];
	alignas(64) uint8_t tx_memory[BUFFERS_COUNT * SHM_BUFFER_BYTES];
};

static inline struct shm *shm_of(struct driver *drv)
{
	return (struct shm *)drv;
}

/* Alone, every endpoint is on 127.0.0.1. */
static inline struct net_addr shm_address(uint16_t port)
{
	return inet_address(htonl(INADDR_LOOPBACK), port);
}

static inline bool pipe_has_channel(const struct shm_pipe *pipe)
{
	return pipe->ends.remote.port != 0;
}

/* Open it beside a network device that is at @addr. */
int shm_open_beside(const struct net_addr *addr, bool everywhere, struct shm_settings settings,
		    struct driver **drv, struct driver_error *error);
/* Whether it has a pipe to @addr, or can make one. */
bool shm_reaches(struct driver *drv, const struct net_addr *addr);

/* Find or dial a pipe between @ends, of which ours may be zero. 0 or a negative errno. */
int shm_reach(struct shm *shm, struct shm_ends ends, struct shm_pipe **pipe);
/* Look at the sockets, for callers, doorbells and deaths. */
void shm_attend(struct shm *shm);

/* Have every poll look at @pipe, until it has been unused for a while. */
void shm_pipe_use(struct shm *shm, struct shm_pipe *pipe);
/* The same, if a datagram waits in it. */
void shm_pipe_check(struct shm *shm, struct shm_pipe *pipe);

unsigned int shm_rx_burst(struct driver *drv, struct datagram *dgrams);
unsigned int shm_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count);
uint8_t *shm_tx_claim(struct driver *drv, struct route *route);
void shm_tx_commit(struct driver *drv, uint16_t len_bytes);
void shm_tx_notify(struct driver *drv);
ssize_t shm_read_peer(struct driver *drv, struct route *route, const struct iovec *to,
		      size_t to_count, const struct iovec *from, size_t from_count);
void shm_route_init(struct driver *drv, struct route *route);
void shm_route_explain(struct driver *drv, const struct route *route, char *text, size_t len);

#endif

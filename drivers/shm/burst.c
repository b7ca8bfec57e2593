/* SPDX-License-Identifier: BSD-3-Clause */
/* Datagrams in and out of the "shm" device. Large ones are written and read in the rings. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "drivers/shm/shm.h"

/* A poll looks at every busy pipe, and at this many of the others in turn. */
#define QUIET_PER_POLL 4

/* What a route's cache holds. */
struct __attribute__((may_alias)) shm_route {
	struct shm_pipe *pipe; /* still the one, if it has the `serial`; or null */
	uint32_t serial;
	uint32_t failed_epoch; /* no second attempt is made within it */
	int err;	       /* why the latest attempt to reach the peer failed, or zero */
};

struct rx_batch {
	struct datagram *dgrams;
	unsigned int count;
	uint32_t borrowed_bytes;
};

static uint8_t *pipe_take(struct shm *shm, struct shm_pipe *pipe, const struct channel_meta *meta,
			  struct rx_batch *batch)
{
	if (meta->len_bytes <= CHANNEL_INLINE_BYTES) {
		channel_take(&pipe->channel, meta, shm->rx_memory[batch->count]);
		return shm->rx_memory[batch->count];
	}
	if (!pipe->channel.borrowed)
		shm->lenders[shm->lender_count++] = pipe;
	batch->borrowed_bytes += meta->len_bytes;
	return channel_borrow(&pipe->channel, meta);
}

static bool batch_has_room(const struct rx_batch *batch)
{
	return batch->count < DRIVER_BURST && batch->borrowed_bytes < SHM_BURST_BYTES;
}

static void pipe_receive(struct shm *shm, struct shm_pipe *pipe, struct rx_batch *batch)
{
	struct channel_meta meta;

	/* What is dropped counts too, or a peer could keep us here. */
	for (unsigned int left = DRIVER_BURST - batch->count;
	     left > 0 && batch_has_room(batch) && channel_peek(&pipe->channel, &meta); left--) {
		pipe->used = true;
		if (meta.len_bytes > shm->drv.datagram_bytes) {
			channel_take(&pipe->channel, &meta, NULL);
			shm->drv.drops.rx++;
			continue;
		}
		batch->dgrams[batch->count] = (struct datagram){
			.data = pipe_take(shm, pipe, &meta, batch),
			.buffer = pipe,
			.len_bytes = meta.len_bytes,
			.ecn = ECN_CAPABLE,
		};
		batch->count++;
	}
}

static void quiet_pipes_check(struct shm *shm)
{
	for (int i = 0; i < QUIET_PER_POLL && shm->busy_count < shm->pipe_count; i++) {
		if (++shm->next_quiet < shm->busy_count || shm->next_quiet >= shm->pipe_count)
			shm->next_quiet = shm->busy_count;
		shm_pipe_check(shm, shm->pipes[shm->next_quiet]);
	}
}

unsigned int shm_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct shm *shm = shm_of(drv);
	struct rx_batch batch = { .dgrams = dgrams };

	while (shm->lender_count > 0)
		channel_release(&shm->lenders[--shm->lender_count]->channel);
	if (shm->polls-- == 0)
		shm_attend(shm);
	quiet_pipes_check(shm);
	/* The pipe that fills a burst goes last in the next. */
	for (unsigned int left = shm->busy_count; left > 0 && batch_has_room(&batch); left--) {
		if (++shm->next_busy >= shm->busy_count)
			shm->next_busy = 0;
		pipe_receive(shm, shm->pipes[shm->next_busy], &batch);
	}
	if (batch.count == 0 && shm->cold != NULL && !channel_warm(&shm->cold->channel))
		shm->cold = NULL;
	return batch.count;
}

static bool route_is_possible(const struct shm *shm, const struct route *route)
{
	const struct net_addr here = shm_address(route->addr.port);

	return shm->beside || net_addr_equal(&route->addr, &here);
}

__attribute__((cold, noinline)) static void route_reach(struct shm *shm, struct route *route)
{
	struct shm_route *cached = (struct shm_route *)route->cache;

	cached->pipe = NULL;
	if (route_is_possible(shm, route) &&
	    (cached->err == 0 || cached->failed_epoch != shm->epoch)) {
		cached->err = shm_reach(shm, (struct shm_ends){ route->addr, route->from },
					&cached->pipe);
		cached->failed_epoch = shm->epoch;
	}
	route->unreachable = cached->pipe == NULL;
	if (cached->pipe != NULL)
		cached->serial = cached->pipe->serial;
}

static struct shm_pipe *route_pipe(struct shm *shm, struct route *route)
{
	const struct shm_route *cached = (const struct shm_route *)route->cache;

	if (cached->pipe == NULL || cached->pipe->serial != cached->serial)
		route_reach(shm, route);
	return cached->pipe;
}

static void pipe_flush(struct shm *shm, struct shm_pipe *pipe)
{
	if (pipe == NULL)
		return;
	/* An answer is likely. */
	shm_pipe_use(shm, pipe);
	if (channel_wake_due(&pipe->channel))
		channel_doorbell_ring(pipe->socket);
}

/* While a dead peer's pipe is still being read, no refusal may overtake that. */
__attribute__((cold, noinline)) static void datagram_drop(struct shm *shm,
							  const struct datagram *dgram)
{
	const struct shm_route *cached = (const struct shm_route *)dgram->route->cache;

	shm->drv.drops.tx++;
	if (cached->err == -ECONNREFUSED && shm->hung_count == 0 && dgram->len_bytes > 0)
		driver_report_refusal(&shm->drv, &dgram->route->addr, shm->drv.addr.port,
				      dgram->data, dgram->len_bytes);
}

/* A full ring drops, since a short count would hold up what follows for other peers. */
unsigned int shm_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct shm *shm = shm_of(drv);
	struct shm_pipe *last = NULL;

	for (unsigned int i = 0; i < count; i++) {
		const struct channel_meta meta = { .len_bytes = dgrams[i].len_bytes };
		struct shm_pipe *pipe = route_pipe(shm, dgrams[i].route);

		if (pipe != last)
			pipe_flush(shm, last);
		last = pipe;
		if (pipe == NULL || !channel_put(&pipe->channel, &meta, dgrams[i].data))
			datagram_drop(shm, &dgrams[i]);
	}
	buffers_take_back(&shm->tx, dgrams, count);
	pipe_flush(shm, last);
	return count;
}

uint8_t *shm_tx_claim(struct driver *drv, struct route *route)
{
	struct shm *shm = shm_of(drv);

	shm->claimed = route_pipe(shm, route);
	if (shm->claimed == NULL)
		return NULL;
	shm->claim = channel_claim(&shm->claimed->channel, drv->datagram_bytes);
	return shm->claim;
}

void shm_tx_commit(struct driver *drv, uint16_t len_bytes)
{
	struct shm *shm = shm_of(drv);

	channel_put(&shm->claimed->channel, &(struct channel_meta){ .len_bytes = len_bytes },
		    shm->claim);
	shm->cold = shm->claimed;
}

void shm_tx_notify(struct driver *drv)
{
	pipe_flush(shm_of(drv), shm_of(drv)->cold);
}

/* The process is the kernel's word, so a peer can have only its own memory read. */
ssize_t shm_read_peer(struct driver *drv, struct route *route, const struct iovec *to,
		      size_t to_count, const struct iovec *from, size_t from_count)
{
	const struct shm_pipe *pipe = route_pipe(shm_of(drv), route);

	return pipe != NULL ? process_vm_readv(pipe->pid, to, to_count, from, from_count, 0) : -1;
}

void shm_route_init(struct driver *drv, struct route *route)
{
	route->datagram_bytes = drv->datagram_bytes;
	route->unreachable = !route_is_possible(shm_of(drv), route);
	route->without_ecn = false;
	*(struct shm_route *)route->cache = (struct shm_route){ 0 };
}

void shm_route_explain(struct driver *drv, const struct route *route, char *text, size_t len)
{
	const struct shm_route *cached = (const struct shm_route *)route->cache;
	const uint16_t port = route->addr.port;

	if (!route_is_possible(shm_of(drv), route))
		(void)snprintf(text, len, "shm reaches only 127.0.0.1");
	else if (cached->err == -ECONNREFUSED)
		(void)snprintf(text, len, "no shm endpoint of this user has port %u", port);
	else
		(void)snprintf(text, len, "shm port %u: %s", port, strerror(-cached->err));
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Every buffer that a spoke lends is its own, so a channel can be replaced at any time. */
#include "drivers/switch/client.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "drivers/buffers.h"
#include "drivers/net/addr.h"
#include "drivers/net/nexthop.h"
#include "drivers/shm/channel.h"
#include "drivers/switch/advice.h"

#define PATHS	   256
#define LINE_BYTES 64

struct spoke_path {
	struct nexthop hop;
	struct advice advice;
};

/* What a route's cache holds. */
struct __attribute__((may_alias)) spoke_route {
	uint32_t generation;
	bool impaired;
};

struct spoke {
	struct driver drv;
	struct channel channel;
	int bell_fd; /* -1 once the switch has hung up */
	int call_fd; /* open for as long as `bell_fd` is */
	int epoll_fd;
	uint32_t generation; /* of `paths` */
	uint32_t default_host;
	size_t stride_bytes;
	const struct spoke_hooks *hooks;
	void *owner;
	struct channel_meta received[DRIVER_BURST];
	struct buffers tx;
	struct nexthop_cache paths;
	struct spoke_path entries[PATHS];
	alignas(LINE_BYTES) uint8_t memory[]; /* a burst to receive, and then tx's buffers */
};

static struct spoke *spoke_of(const struct driver *drv)
{
	return (struct spoke *)drv;
}

void *spoke_owner(const struct driver *drv)
{
	return spoke_of(drv)->owner;
}

/* Consume what is no datagram for the engine. */
static __attribute__((noinline)) void rx_other(struct spoke *spoke, const struct channel_meta *meta)
{
	struct advice advice;

	if (meta->port != ADVICE_PORT || meta->len_bytes != sizeof(advice)) {
		channel_take(&spoke->channel, meta, NULL);
		spoke->drv.drops.rx++;
		return;
	}
	channel_take(&spoke->channel, meta, &advice);
	advice.why[sizeof(advice.why) - 1] = '\0';
	if (advice.datagram_bytes < DRIVER_MIN_DATAGRAM_BYTES ||
	    advice.datagram_bytes > spoke->drv.datagram_bytes)
		advice.datagram_bytes = spoke->drv.datagram_bytes;

	const struct net_addr addr =
		inet_to_net_addr((struct inet_addr){ meta->ip, htons(advice.port) });
	struct spoke_path *path = nexthop_claim(&spoke->paths, &addr);

	path->advice = advice;
	spoke->generation++;
}

static unsigned int spoke_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct spoke *spoke = spoke_of(drv);
	unsigned int count = 0;

	for (unsigned int i = 0; i < DRIVER_BURST; i++) {
		struct channel_meta *meta = &spoke->received[count];
		uint8_t *data = spoke->memory + count * spoke->stride_bytes;

		if (!channel_peek(&spoke->channel, meta))
			break;
		if (meta->port == ADVICE_PORT || meta->len_bytes > drv->datagram_bytes) {
			rx_other(spoke, meta);
			continue;
		}
		channel_take(&spoke->channel, meta, data);
		dgrams[count++] = (struct datagram){
			.data = data, .buffer = meta, .len_bytes = meta->len_bytes, .ecn = meta->ecn
		};
	}
	return count;
}

static void spoke_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	const struct channel_meta *meta = dgram->buffer;

	*from = inet_to_net_addr((struct inet_addr){ meta->ip, htons(meta->port) });
}

static unsigned int spoke_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	return buffers_lend(&spoke_of(drv)->tx, dgrams, count);
}

static void spoke_tx_free(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	buffers_take_back(&spoke_of(drv)->tx, dgrams, count);
}

static __attribute__((noinline)) void route_refresh(struct spoke *spoke, struct route *route)
{
	const struct spoke_path *path = nexthop_find(&spoke->paths, &route->addr);

	if (path != NULL) {
		route->datagram_bytes = path->advice.datagram_bytes;
		route->unreachable = path->advice.unreachable != 0;
	}
	*(struct spoke_route *)route->cache = (struct spoke_route){
		.generation = spoke->generation,
		.impaired = route->unreachable || route->datagram_bytes < spoke->drv.datagram_bytes,
	};
}

static bool spoke_put(struct spoke *spoke, const struct datagram *dgram)
{
	const struct spoke_route *cached = (const struct spoke_route *)dgram->route->cache;
	struct channel_meta meta = { .port = dgram->route->addr.port,
				     .len_bytes = dgram->len_bytes };

	if (cached->generation != spoke->generation)
		route_refresh(spoke, dgram->route);
	memcpy(&meta.ip, dgram->route->addr.host, sizeof(meta.ip));
	meta.ecn = cached->impaired;
	return channel_put(&spoke->channel, &meta, dgram->data);
}

static unsigned int spoke_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct spoke *spoke = spoke_of(drv);
	unsigned int done = 0;

	if (spoke->bell_fd < 0) {
		drv->drops.tx += count;
		spoke_tx_free(drv, dgrams, count);
		return count;
	}
	while (done < count && spoke_put(spoke, &dgrams[done]))
		done++;
	if (channel_wake_due(&spoke->channel))
		eventfd_write(spoke->call_fd, 1);
	spoke_tx_free(drv, dgrams, done);
	return done;
}

static void spoke_route_init(struct driver *drv, struct route *route)
{
	route->datagram_bytes = drv->datagram_bytes;
	route->unreachable = false;
	route_refresh(spoke_of(drv), route);
}

static void spoke_route_explain(struct driver *drv, const struct route *route, char *text,
				size_t len)
{
	const struct spoke_path *path = nexthop_find(&spoke_of(drv)->paths, &route->addr);

	(void)snprintf(text, len, "%s", path != NULL ? path->advice.why : "");
}

static int spoke_addr_parse(struct driver *drv, const char *text, struct net_addr *addr)
{
	return inet_parse_peer_of(drv, text, spoke_of(drv)->default_host, addr);
}

static uint64_t spoke_maintain(struct driver *drv, uint64_t now_ns)
{
	const struct spoke *spoke = spoke_of(drv);

	return spoke->hooks->maintain != NULL ? spoke->hooks->maintain(spoke->owner, now_ns)
					      : UINT64_MAX;
}

static void bell_close(struct spoke *spoke)
{
	if (spoke->bell_fd < 0)
		return;
	/* Closing is not enough if a child process has a copy. */
	epoll_ctl(spoke->epoll_fd, EPOLL_CTL_DEL, spoke->bell_fd, NULL);
	close(spoke->bell_fd);
	close(spoke->call_fd);
	spoke->bell_fd = -1;
}

bool spoke_is_cut(struct driver *drv)
{
	struct spoke *spoke = spoke_of(drv);
	struct pollfd bell = { .fd = spoke->bell_fd };

	/* With no events asked for, only a hang-up counts. A ring is left for whoever sleeps. */
	if (poll(&bell, 1, 0) > 0)
		bell_close(spoke);
	return spoke->bell_fd < 0;
}

static bool spoke_arm(struct driver *drv)
{
	struct spoke *spoke = spoke_of(drv);

	if (spoke->bell_fd >= 0 && !channel_bell_clear(spoke->bell_fd))
		bell_close(spoke);
	return channel_arm(&spoke->channel);
}

static void spoke_destroy(struct spoke *spoke)
{
	bell_close(spoke);
	channel_close(&spoke->channel);
	if (spoke->epoll_fd >= 0)
		close(spoke->epoll_fd);
	free(spoke);
}

static void spoke_close(struct driver *drv)
{
	const struct spoke_hooks *hooks = spoke_of(drv)->hooks;
	void *owner = spoke_owner(drv);

	spoke_destroy(spoke_of(drv));
	if (hooks->close != NULL)
		hooks->close(owner);
}

const struct driver_ops spoke_ops = {
	.rx_burst = spoke_rx_burst,
	.rx_source = spoke_rx_source,
	.tx_alloc = spoke_tx_alloc,
	.tx_burst = spoke_tx_burst,
	.tx_free = spoke_tx_free,
	.route_init = spoke_route_init,
	.route_explain = spoke_route_explain,
	.addr_parse = spoke_addr_parse,
	.addr_format = inet_format,
	.maintain = spoke_maintain,
	.arm = spoke_arm,
	.close = spoke_close,
};

static int ticket_refuse(const struct spoke_ticket *ticket, int err)
{
	close(ticket->memory_fd);
	close(ticket->bell_fd);
	close(ticket->call_fd);
	return err;
}

static int fail_resources(int err, struct driver_error *error)
{
	return driver_fail(error, err,
			   "Cannot take up the rings to the switch: %s. Check the process's limits "
			   "(ulimit -a).",
			   strerror(-err));
}

static bool terms_suit(const struct spoke_terms *terms, const struct driver *drv)
{
	return memcmp(&terms->addr, &drv->addr, sizeof(drv->addr)) == 0 &&
	       (terms->memory_link != 0) == drv->memory_link &&
	       terms->datagram_bytes >= drv->datagram_bytes;
}

int spoke_join(struct driver *drv, const struct spoke_ticket *ticket, struct driver_error *error)
{
	struct spoke *spoke = spoke_of(drv);
	struct epoll_event readable = { .events = EPOLLIN };
	struct channel channel = { 0 };

	if (!terms_suit(&ticket->terms, drv))
		return ticket_refuse(
			ticket, driver_fail(error, -EPROTO,
					    "The switch now has another address, kind of device "
					    "or MTU. Open the endpoint again."));

	int err = channel_join(&channel, ticket->memory_fd);

	if (err == 0 && epoll_ctl(spoke->epoll_fd, EPOLL_CTL_ADD, ticket->bell_fd, &readable) != 0)
		err = -errno;
	if (err != 0) {
		channel_close(&channel);
		return ticket_refuse(ticket, fail_resources(err, error));
	}
	close(ticket->memory_fd);
	bell_close(spoke);
	channel_close(&spoke->channel);
	spoke->channel = channel;
	spoke->bell_fd = ticket->bell_fd;
	spoke->call_fd = ticket->call_fd;
	return 0;
}

int spoke_open(const struct spoke_ticket *ticket, const struct spoke_hooks *hooks, void *owner,
	       struct driver **drv, struct driver_error *error)
{
	const struct spoke_terms *terms = &ticket->terms;

	if (terms->datagram_bytes < DRIVER_MIN_DATAGRAM_BYTES ||
	    terms->datagram_bytes > CHANNEL_MAX_DATAGRAM_BYTES || terms->rx_slots == 0)
		return ticket_refuse(ticket,
				     driver_fail(error, -EPROTO,
						 "The switch offers terms that make no sense. "
						 "Use one from the same release of Sluice."));

	const size_t stride_bytes = (terms->datagram_bytes + LINE_BYTES - 1) & -LINE_BYTES;
	struct spoke *spoke = aligned_alloc(
		LINE_BYTES, sizeof(*spoke) + (DRIVER_BURST + BUFFERS_COUNT) * stride_bytes);

	if (spoke == NULL)
		return ticket_refuse(ticket, fail_resources(-ENOMEM, error));
	*spoke = (struct spoke){ .bell_fd = -1,
				 .default_host = terms->default_host,
				 .stride_bytes = stride_bytes,
				 .hooks = hooks,
				 .owner = owner,
				 .paths = { NEXTHOP_ENTRIES(spoke->entries) } };
	buffers_init(&spoke->tx, spoke->memory + DRIVER_BURST * stride_bytes, stride_bytes);
	spoke->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	spoke->drv = (struct driver){ .ops = &spoke_ops,
				      .addr = terms->addr,
				      .datagram_bytes = terms->datagram_bytes,
				      .rx_slots = terms->rx_slots,
				      .jitter_ns = terms->jitter_ns,
				      .memory_link = terms->memory_link != 0,
				      .numa_node = terms->numa_node,
				      .wait_fd = spoke->epoll_fd };

	const int err = spoke->epoll_fd < 0 ? ticket_refuse(ticket, fail_resources(-errno, error))
					    : spoke_join(&spoke->drv, ticket, error);

	if (err != 0)
		spoke_destroy(spoke);
	else
		*drv = &spoke->drv;
	return err;
}

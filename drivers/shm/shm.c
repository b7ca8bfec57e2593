/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of the "shm" device, and how its pipes begin, fall quiet, sleep and end. */
#include <assert.h>
#include <errno.h>

#include "drivers/fd.h"
#include "drivers/mapping.h"
#include "drivers/net/socket.h"
#include "drivers/shm/shm.h"

#define EVENTS_PER_LOOK	 64
#define CALLERS_PER_LOOK 32

/*
 * An endpoint that polls learns of callers and deaths only by looking. One that sleeps is woken by
 * them, and if it turns to polling, the count of polls serves until the next maintain().
 * That must come soon enough to report a death within 50 ms.
 */
#define POLLING_PERIOD_NS  1000000
#define SLEEPING_PERIOD_NS 40000000
#define POLLS_PER_LOOK	   65536

/* Idle channels give back their pages within three rounds, and only a few in one poll. */
#define TRIM_PERIOD_NS 500000000
#define TRIMS_PER_LOOK 4

static void pipe_move(struct shm *shm, struct shm_pipe *pipe, unsigned int place)
{
	struct shm_pipe *other = shm->pipes[place];

	other->place = pipe->place;
	shm->pipes[other->place] = other;
	pipe->place = place;
	shm->pipes[place] = pipe;
}

void shm_pipe_use(struct shm *shm, struct shm_pipe *pipe)
{
	pipe->used = true;
	if (pipe->place >= shm->busy_count)
		pipe_move(shm, pipe, shm->busy_count++);
}

static bool pipe_has_datagram(struct shm_pipe *pipe)
{
	struct channel_meta meta;

	return pipe_has_channel(pipe) && channel_peek(&pipe->channel, &meta);
}

void shm_pipe_check(struct shm *shm, struct shm_pipe *pipe)
{
	if (pipe_has_datagram(pipe))
		shm_pipe_use(shm, pipe);
}

static void pipe_quieten(struct shm *shm, struct shm_pipe *pipe)
{
	if (pipe->place < shm->busy_count)
		pipe_move(shm, pipe, --shm->busy_count);
}

/* Takes @socket, even if it fails. */
static int pipe_add(struct shm *shm, int socket, struct shm_pipe **added)
{
	const unsigned int place = shm->pipe_count;

	if (place == SHM_MAX_PIPES) {
		close(socket);
		return -ENOSPC;
	}
	if (shm->pipes[place] == NULL)
		shm->pipes[place] = &shm->pipe_memory[place];

	struct shm_pipe *pipe = shm->pipes[place];
	struct epoll_event event = { .events = EPOLLIN | EPOLLRDHUP, .data.ptr = pipe };

	if (epoll_ctl(shm->drv.wait_fd, EPOLL_CTL_ADD, socket, &event) < 0) {
		close(socket);
		return -ENOMEM;
	}
	*pipe = (struct shm_pipe){ .socket = socket, .place = place };
	shm->pipe_count++;
	*added = pipe;
	return 0;
}

static void pipe_hang_up(struct shm *shm, struct shm_pipe *pipe)
{
	pipe->serial = 0;
	if (pipe->socket < 0)
		return;
	fd_unwatch(shm->drv.wait_fd, pipe->socket);
	fd_hang_up(&pipe->socket);
	pipe->rung = false;
	shm->hung_count++;
}

static void pipe_free(struct shm *shm, struct shm_pipe *pipe)
{
	pipe_hang_up(shm, pipe);
	shm->hung_count--;
	channel_close(&pipe->channel);
	pipe_quieten(shm, pipe);
	pipe_move(shm, pipe, --shm->pipe_count);
	if (shm->cold == pipe)
		shm->cold = NULL;
}

/* @pipe has its channel, which joins @ends. */
static void pipe_open(struct shm *shm, struct shm_pipe *pipe, const struct shm_ends *ends)
{
	pipe->ends = *ends;
	pipe->pid = shm_socket_peer(pipe->socket).pid;
	pipe->serial = shm->last_serial = shm->last_serial % UINT32_MAX + 1;
	if (shm->prefaults)
		channel_prefault(&pipe->channel);
}

/* A socket to the listener at ends->remote. It also settles our own end, as the kernel would. */
static int ends_dial(const struct shm *shm, struct shm_ends *ends)
{
	const struct net_addr *remote = &ends->remote;
	const bool is_here = shm->beside && inet_host_is_local(remote);
	const int socket = shm_socket_dial(shm->beside ? remote : NULL, remote->port);

	if (ends->local.port == 0)
		ends->local = is_here && shm->everywhere
				      ? inet_with_port(remote, shm->drv.addr.port)
				      : shm->drv.addr;
	return socket == -ECONNREFUSED && is_here
		       ? shm_socket_dial(&(struct net_addr){ 0 }, remote->port)
		       : socket;
}

static int pipe_dial(struct shm *shm, struct shm_ends ends, struct shm_pipe **dialled)
{
	const int socket = ends_dial(shm, &ends);
	struct shm_pipe *pipe;
	int err = socket < 0 ? socket : pipe_add(shm, socket, &pipe);

	if (err < 0)
		return err;
	err = shm_socket_offer(socket, shm->beside, &ends, &pipe->channel);
	if (err < 0) {
		pipe_free(shm, pipe);
		return err;
	}
	pipe_open(shm, pipe, &ends);
	*dialled = pipe;
	return 0;
}

int shm_reach(struct shm *shm, struct shm_ends ends, struct shm_pipe **pipe)
{
	for (unsigned int i = 0; i < shm->pipe_count; i++) {
		const struct shm_ends *has = &shm->pipes[i]->ends;

		if (shm->pipes[i]->serial != 0 && net_addr_equal(&has->remote, &ends.remote) &&
		    (ends.local.port == 0 || net_addr_equal(&has->local, &ends.local))) {
			*pipe = shm->pipes[i];
			return 0;
		}
	}
	return pipe_dial(shm, ends, pipe);
}

bool shm_reaches(struct driver *drv, const struct net_addr *addr)
{
	struct shm_pipe *pipe;

	return shm_reach(shm_of(drv), (struct shm_ends){ .remote = *addr }, &pipe) == 0;
}

static void pipe_greet(struct shm *shm, struct shm_pipe *pipe)
{
	struct shm_ends ends = { .local = shm->drv.addr };
	const int err = shm_socket_take_offer(pipe->socket, shm->beside, &ends, &pipe->channel);

	if (err == 0) {
		pipe_open(shm, pipe, &ends);
		shm_pipe_use(shm, pipe);
	} else if (err != -EAGAIN) {
		shm->drv.drops.rx++;
		pipe_free(shm, pipe);
	}
}

static void pipe_on_event(struct shm *shm, struct shm_pipe *pipe, uint32_t events)
{
	if (!pipe_has_channel(pipe)) {
		pipe_greet(shm, pipe);
		return;
	}
	pipe->rung = true;
	if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
		pipe_hang_up(shm, pipe);
	shm_pipe_check(shm, pipe);
}

static int listener_watch(struct shm *shm, int operation, bool deaf)
{
	struct epoll_event event = { .events = deaf ? 0 : EPOLLIN };

	shm->deaf = deaf;
	return epoll_ctl(shm->drv.wait_fd, operation, shm->listener, &event) < 0 ? -errno : 0;
}

/* Take the driver's address. Alone, a port of zero becomes any free one. */
static int listener_open(struct shm *shm)
{
	const struct net_addr host = shm->everywhere ? (struct net_addr){ 0 } : shm->drv.addr;

	shm->listener = shm_socket_listen(shm->beside ? &host : NULL, &shm->drv.addr.port);
	return shm->listener < 0 ? shm->listener : listener_watch(shm, EPOLL_CTL_ADD, false);
}

static void listener_accept(struct shm *shm)
{
	for (int i = 0; i < CALLERS_PER_LOOK; i++) {
		const int socket = shm_socket_accept(shm->listener);
		struct shm_pipe *pipe;

		if (socket == -EAGAIN)
			return;
		if (socket == -EACCES) {
			shm->drv.drops.foreign++;
		} else if (socket < 0) {
			/* The caller stays queued, and would keep a sleeper awake. */
			listener_watch(shm, EPOLL_CTL_MOD, true);
			return;
		} else if (pipe_add(shm, socket, &pipe) == 0) {
			pipe_greet(shm, pipe);
		} else {
			shm->drv.drops.rx++;
		}
	}
}

static bool shm_has_pipe_to(const struct shm *shm, const struct net_addr *remote)
{
	for (unsigned int i = 0; i < shm->pipe_count; i++) {
		if (net_addr_equal(&shm->pipes[i]->ends.remote, remote))
			return true;
	}
	return false;
}

/*
 * Free the pipes of those who have gone, once they are read out, and tell of each death. Another
 * pipe to that address is either still to be read, or leads to the next process there.
 */
static void pipes_bury(struct shm *shm)
{
	for (unsigned int i = shm->pipe_count; shm->hung_count > 0 && i-- > 0;) {
		struct shm_pipe *pipe = shm->pipes[i];
		const struct net_addr remote = pipe->ends.remote;

		if (pipe->socket >= 0 || pipe->channel.borrowed || pipe_has_datagram(pipe))
			continue;
		pipe_free(shm, pipe);
		if (!shm_has_pipe_to(shm, &remote))
			driver_report_refusal(&shm->drv, &remote, shm->drv.addr.port, "", 0);
	}
}

void shm_attend(struct shm *shm)
{
	struct epoll_event events[EVENTS_PER_LOOK];
	const int count = epoll_wait(shm->drv.wait_fd, events, EVENTS_PER_LOOK, 0);

	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr != NULL)
			pipe_on_event(shm, events[i].data.ptr, events[i].events);
		else
			listener_accept(shm);
	}
	pipes_bury(shm);
	shm->polls = POLLS_PER_LOOK;
	shm->epoch++;
}

static void pipe_review(struct shm *shm, struct shm_pipe *pipe)
{
	if (pipe->channel.borrowed || pipe_has_datagram(pipe))
		return;
	if (!pipe->used)
		pipe_quieten(shm, pipe);
	pipe->used = false;
}

/* True if the round is over. A pipe that moves meanwhile may wait for the next. */
static bool pipes_trim(struct shm *shm, uint64_t now_ns)
{
	if (shm->trim_left == 0 && now_ns >= shm->trim_ns && !shm->prefaults)
		shm->trim_left = shm->pipe_count;
	for (int trims = 0; shm->trim_left > 0 && trims < TRIMS_PER_LOOK;) {
		struct shm_pipe *pipe = shm->pipes[--shm->trim_left];

		if (pipe->place < shm->pipe_count && pipe_has_channel(pipe))
			trims += channel_trim(&pipe->channel);
		shm->trim_ns = now_ns + TRIM_PERIOD_NS;
	}
	return shm->trim_left == 0;
}

static uint64_t shm_maintain(struct driver *drv, uint64_t now_ns)
{
	struct shm *shm = shm_of(drv);
	const bool slept = shm->slept;

	if (shm->deaf)
		listener_watch(shm, EPOLL_CTL_MOD, false);
	shm_attend(shm);
	/* A review moves pipes only among the places that this order has passed. */
	for (unsigned int i = shm->pipe_count; i-- > 0;)
		pipe_review(shm, shm->pipes[i]);
	for (unsigned int i = shm->busy_count; i < shm->pipe_count; i++)
		shm_pipe_check(shm, shm->pipes[i]);
	shm->slept = false;
	return now_ns + (pipes_trim(shm, now_ns) && slept && shm->hung_count == 0
				 ? SLEEPING_PERIOD_NS
				 : POLLING_PERIOD_NS);
}

static bool shm_arm(struct driver *drv)
{
	struct shm *shm = shm_of(drv);

	for (unsigned int i = 0; i < shm->pipe_count; i++) {
		struct shm_pipe *pipe = shm->pipes[i];

		if (pipe->rung && !channel_doorbell_clear(pipe->socket))
			pipe_hang_up(shm, pipe);
		pipe->rung = false;
		if (pipe_has_channel(pipe) && !channel_arm(&pipe->channel)) {
			shm_pipe_use(shm, pipe);
			return false;
		}
	}
	/* The next poll asks what woke us. */
	shm->polls = 0;
	shm->slept = true;
	return shm->hung_count == 0;
}

static_assert(DEVICE_MAX_MTU - INET_HEADERS_BYTES <= SHM_BUFFER_BYTES,
	      "a buffer holds any datagram");

static void shm_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	*from = ((const struct shm_pipe *)dgram->buffer)->ends.remote;
}

static void shm_rx_destination(struct driver *drv, const struct datagram *dgram,
			       struct net_addr *to)
{
	*to = ((const struct shm_pipe *)dgram->buffer)->ends.local;
}

static unsigned int shm_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	return buffers_lend(&shm_of(drv)->tx, dgrams, count);
}

static void shm_tx_free(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	buffers_take_back(&shm_of(drv)->tx, dgrams, count);
}

static void shm_close(struct driver *drv)
{
	struct shm *shm = shm_of(drv);

	fd_close(&shm->listener);
	while (shm->pipe_count > 0)
		pipe_free(shm, shm->pipes[0]);
	fd_close(&drv->wait_fd);
	mapping_close((struct mapping){ shm, sizeof(*shm) });
}

static void shm_prefault(struct driver *drv)
{
	shm_of(drv)->prefaults = true;
	mapping_touch((struct mapping){ drv, sizeof(struct shm) });
}

/* A pipe with no socket is freed without a word to its peer, or to the parent's epoll. */
static void shm_disown(struct driver *drv)
{
	struct shm *shm = shm_of(drv);

	for (unsigned int i = 0; i < shm->pipe_count; i++)
		fd_close(&shm->pipes[i]->socket);
	shm->hung_count = shm->pipe_count;
	shm_close(drv);
}

static const struct driver_ops shm_ops = {
	.rx_burst = shm_rx_burst,
	.rx_source = shm_rx_source,
	.rx_destination = shm_rx_destination,
	.tx_alloc = shm_tx_alloc,
	.tx_burst = shm_tx_burst,
	.tx_free = shm_tx_free,
	.tx_claim = shm_tx_claim,
	.tx_commit = shm_tx_commit,
	.tx_notify = shm_tx_notify,
	.read_peer = shm_read_peer,
	.route_init = shm_route_init,
	.route_explain = shm_route_explain,
	.addr_parse = inet_addr_parse,
	.addr_format = inet_format,
	.maintain = shm_maintain,
	.arm = shm_arm,
	.prefault = shm_prefault,
	.disown = shm_disown,
	.close = shm_close,
};

static int open_explain(int err, uint16_t port, struct driver_error *error)
{
	if (err == -EADDRINUSE)
		return driver_fail(error, err,
				   "The shm port %u is in use. Choose another, or stop its owner, "
				   "which `ss -xlp | grep sluice/shm` names.",
				   port);
	return driver_fail(error, err,
			   "Cannot set up the shm device: %s. Check `ulimit -n` and `ulimit -v`, "
			   "and any sandbox around the process.",
			   strerror(-err));
}

/* Channels are made as peers come, which is too late to say that none can be. */
static int channels_check(struct driver_error *error)
{
	const size_t bytes = channel_bytes(CHANNEL_BULK_BYTES);

	if (!memory_file_fits(bytes))
		return driver_fail(error, -EFBIG,
				   "The shm device needs a memory file of %zu KiB for each peer. "
				   "Raise the limit on a file's size (ulimit -f), or use udp.",
				   (bytes >> 10) + 1);

	const int fd = memory_file_create("sluice-channel", 0, 0);

	if (fd >= 0) {
		close(fd);
		return 0;
	}
	if (driver_is_shortage(fd))
		return driver_fail_shortage(error, fd);
	return driver_fail(error, fd,
			   "The shm device cannot make a memory file: %s. Allow memfd_create() in "
			   "the sandbox around the process, or use udp.",
			   strerror(-fd));
}

static int shm_create(struct net_addr addr, bool beside, bool everywhere,
		      struct shm_settings settings, struct driver **drv, struct driver_error *error)
{
	const uint16_t datagram_bytes =
		(settings.mtu != 0 ? settings.mtu : DEVICE_MAX_MTU) - INET_HEADERS_BYTES;
	struct mapping memory;
	int err = channels_check(error);

	if (err != 0)
		return err;
	/* Mapped, so that the tables cost only the pages that are used. */
	err = mapping_open(&memory, sizeof(struct shm), -1);
	if (err != 0)
		return open_explain(err, addr.port, error);

	struct shm *shm = memory.base;

	shm->listener = -1;
	shm->beside = beside;
	shm->everywhere = everywhere;
	buffers_init(&shm->tx, shm->tx_memory, SHM_BUFFER_BYTES);
	shm->drv = (struct driver){
		.ops = &shm_ops,
		.addr = addr,
		.datagram_bytes = datagram_bytes,
		.rx_slots = channel_rx_slots(CHANNEL_BULK_BYTES, SHM_BURST_BYTES + SHM_BUFFER_BYTES,
					     datagram_bytes),
		.jitter_ns = DRIVER_KERNEL_JITTER_NS,
		.memory_link = true,
		.private_link = true,
		.reads_peers = settings.one_copy,
		.numa_node = -1,
		.wait_fd = fd_lift(epoll_create1(EPOLL_CLOEXEC)),
	};
	err = shm->drv.wait_fd < 0 ? -errno : listener_open(shm);
	if (err < 0) {
		shm_close(&shm->drv);
		return open_explain(err, addr.port, error);
	}
	*drv = &shm->drv;
	return 0;
}

int shm_device_open(const struct device_spec *spec, struct driver **drv, struct driver_error *error)
{
	const struct net_addr addr = shm_address(spec->local.port);

	if (inet_has_host(&spec->local) && !inet_same_host(&spec->local, &addr))
		return driver_fail(error, -EADDRNOTAVAIL,
				   "Every shm endpoint is on 127.0.0.1. Give only a port, as in "
				   ":7000.");
	return shm_create(addr, false, false, device_shm_settings(spec), drv, error);
}

int shm_open_beside(const struct net_addr *addr, bool everywhere, struct shm_settings settings,
		    struct driver **drv, struct driver_error *error)
{
	return shm_create(*addr, true, everywhere, settings, drv, error);
}

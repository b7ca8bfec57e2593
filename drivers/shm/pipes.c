/* SPDX-License-Identifier: BSD-3-Clause */
/* How the pipes of an "shm" device begin, fall quiet, sleep and end. */
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "drivers/shm/shm.h"
#include "drivers/shm/sockets.h"

#define EVENTS_PER_LOOK	 64
#define CALLERS_PER_LOOK 32

/*
 * An endpoint that polls learns of callers and deaths only by looking. One that sleeps is woken by
 * them, and if it turns to polling, the count of polls serves until the next maintain().
 */
#define POLLING_PERIOD_NS  1000000
#define SLEEPING_PERIOD_NS 100000000
#define POLLS_PER_LOOK	   65536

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

	return pipe->port != 0 && channel_peek(&pipe->channel, &meta);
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
	if (shm->by_port[pipe->port] == pipe)
		shm->by_port[pipe->port] = NULL;
	if (pipe->socket < 0)
		return;
	/* Closing alone would do neither while a child process has a copy. */
	epoll_ctl(shm->drv.wait_fd, EPOLL_CTL_DEL, pipe->socket, NULL);
	shutdown(pipe->socket, SHUT_RDWR);
	close(pipe->socket);
	pipe->socket = -1;
	pipe->rung = false;
}

void shm_pipe_free(struct shm *shm, struct shm_pipe *pipe)
{
	if (shm->cold == pipe)
		shm->cold = NULL;
	pipe_hang_up(shm, pipe);
	channel_close(&pipe->channel);
	pipe_quieten(shm, pipe);
	pipe_move(shm, pipe, --shm->pipe_count);
}

static int pipe_dial(struct shm *shm, uint16_t port)
{
	const int socket = shm_socket_dial(port);
	struct shm_pipe *pipe;
	int err = socket < 0 ? socket : pipe_add(shm, socket, &pipe);

	if (err < 0)
		return err;
	err = shm_socket_offer(socket, shm->drv.addr.port, &pipe->channel);
	if (err < 0) {
		shm_pipe_free(shm, pipe);
		return err;
	}
	pipe->port = port;
	shm->by_port[port] = pipe;
	return 0;
}

int shm_reach(struct shm *shm, uint16_t port)
{
	for (unsigned int i = 0; i < shm->pipe_count; i++) {
		if (shm->pipes[i]->port == port && shm->pipes[i]->socket >= 0) {
			shm->by_port[port] = shm->pipes[i];
			return 0;
		}
	}
	return pipe_dial(shm, port);
}

static void pipe_greet(struct shm *shm, struct shm_pipe *pipe)
{
	const int port = shm_socket_take_offer(pipe->socket, &pipe->channel);

	if (port > 0) {
		pipe->port = port;
		if (shm->by_port[port] == NULL)
			shm->by_port[port] = pipe;
		shm_pipe_use(shm, pipe);
	} else if (port != -EAGAIN) {
		shm->drv.drops.rx++;
		shm_pipe_free(shm, pipe);
	}
}

static void pipe_on_event(struct shm *shm, struct shm_pipe *pipe, uint32_t events)
{
	if (pipe->port == 0) {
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

int shm_listen(struct shm *shm, uint16_t port)
{
	shm->listener = shm_socket_listen(&port);

	const int err =
		shm->listener < 0 ? shm->listener : listener_watch(shm, EPOLL_CTL_ADD, false);

	return err < 0 ? err : port;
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
	shm->polls = POLLS_PER_LOOK;
	shm->epoch++;
}

static void pipe_review(struct shm *shm, struct shm_pipe *pipe)
{
	if (pipe->channel.borrowed || pipe_has_datagram(pipe))
		return;
	if (pipe->socket < 0)
		shm_pipe_free(shm, pipe);
	else if (!pipe->used)
		pipe_quieten(shm, pipe);
	pipe->used = false;
}

uint64_t shm_maintain(struct driver *drv, uint64_t now_ns)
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
	return now_ns + (slept ? SLEEPING_PERIOD_NS : POLLING_PERIOD_NS);
}

bool shm_arm(struct driver *drv)
{
	struct shm *shm = shm_of(drv);

	for (unsigned int i = 0; i < shm->pipe_count; i++) {
		struct shm_pipe *pipe = shm->pipes[i];

		if (pipe->rung && !channel_doorbell_clear(pipe->socket))
			pipe_hang_up(shm, pipe);
		pipe->rung = false;
		if (pipe->port != 0 && !channel_arm(&pipe->channel)) {
			shm_pipe_use(shm, pipe);
			return false;
		}
	}
	/* The next poll asks what woke us. */
	shm->polls = 0;
	shm->slept = true;
	return true;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The load over kernel TCP, sleeping in poll(). */
#include <err.h>
#include <errno.h>
#include <linux/tcp.h>
#include <poll.h>
#include <string.h>

#include "tests/bench/load/load.h"

#define MAX_CLIENTS 8

static char buffer[MAX_CALL_BYTES];

static int socket_open(const struct job *job)
{
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	const char *name = job->transport;

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ job->call_bytes > 0 },
				 sizeof(int)) < 0)
		err(1, "socket");
	if (setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, strlen(name)) < 0)
		err(1, "%s is not available (modprobe tcp_%s)", name, name);
	return fd;
}

/* False once the run is over. */
static bool await(struct pollfd *fds, size_t count, const struct meter *meter)
{
	const struct timespec timeout = { .tv_nsec = meter_patience_ns(meter) };

	if (ppoll(fds, count, &timeout, NULL) < 0)
		err(1, "ppoll");
	return meter_patience_ns(meter) > 0;
}

/* The bytes that a call on @p moved. A connection that has ended is polled no more. */
static size_t moved(struct pollfd *p, ssize_t result, struct meter *meter)
{
	if (result > 0)
		return result;
	if (result == 0 || errno != EAGAIN) {
		if (meter_patience_ns(meter) > 0)
			meter->error = strerror(result == 0 ? EPIPE : errno);
		p->fd = -1;
	}
	return 0;
}

static size_t give(struct pollfd *p, size_t len, struct meter *meter)
{
	return moved(p, send(p->fd, buffer, len, MSG_DONTWAIT | MSG_NOSIGNAL), meter);
}

static size_t take(struct pollfd *p, struct meter *meter)
{
	return moved(p, recv(p->fd, buffer, sizeof(buffer), MSG_DONTWAIT), meter);
}

void over_tcp_listen(const struct job *job, struct meter *meter)
{
	struct pollfd fds[1 + MAX_CLIENTS] = { { .fd = socket_open(job), .events = POLLIN } };
	uint64_t received[COUNT_OF(fds)] = { 0 };
	size_t count = 1;

	if (bind(fds[0].fd, (const struct sockaddr *)&job->address, sizeof(job->address)) < 0 ||
	    listen(fds[0].fd, MAX_CLIENTS) < 0)
		err(1, "listen");
	for (meter_start(meter); await(fds, count, meter);) {
		for (size_t i = 1; i < count; i++) {
			const size_t len = fds[i].revents ? take(&fds[i], meter) : 0;

			if (len == 0)
				continue;
			meter_add(meter, len);
			received[i] += len;
			if (job->call_bytes > 0 && received[i] % job->call_bytes == 0)
				give(&fds[i], REPLY_BYTES, meter);
		}
		if (fds[0].revents && count < COUNT_OF(fds))
			fds[count++] = (struct pollfd){ accept(fds[0].fd, NULL, NULL), POLLIN, 0 };
	}
}

static void sample(int fd, struct meter *meter)
{
	struct tcp_info info;
	socklen_t len = sizeof(info);

	if (!meter_wants_sample(meter) || getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len) < 0)
		return;
	meter_sample(meter, (struct sample){ .window_bytes = info.tcpi_snd_cwnd * info.tcpi_snd_mss,
					     .rtt_ns = info.tcpi_rtt * MICROSECOND_NS,
					     .frames = info.tcpi_data_segs_out,
					     .resent = info.tcpi_total_retrans });
}

void over_tcp_connect(const struct job *job, struct meter *meter)
{
	struct pollfd p = { .fd = socket_open(job), .events = POLLOUT };
	size_t unsent = job->call_bytes;

	meter_start(meter);
	if (connect(p.fd, (const struct sockaddr *)&job->address, sizeof(job->address)) < 0 &&
	    errno != EINPROGRESS)
		err(1, "connect");
	while (await(&p, 1, meter)) {
		sample(p.fd, meter);
		if (!p.revents)
			continue;
		if (job->call_bytes == 0) {
			give(&p, 64 << 10, meter);
			continue;
		}
		if (unsent > 0) {
			unsent -= give(&p, unsent, meter);
		} else if (take(&p, meter) > 0) {
			meter_add(meter, job->call_bytes);
			unsent = job->call_bytes;
		}
		p.events = unsent > 0 ? POLLOUT : POLLIN;
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Kernel TCP at its best, as a baseline: no Nagle, BBR, and both ends spinning on non-blocking
 * calls. The client prints the keys that `sluice perf --json` has for the same test.
 *
 *     tcp serve|latency|bandwidth IPv4 SECONDS
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "apps/cli/cli.h"
#include "apps/perf/histogram.h"

#define PORT	      7001
#define MESSAGE_BYTES 32
#define WARM_UP_NS    (100 * MILLISECOND_NS)

static char buffer[1 << 20];

static int socket_open(void)
{
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	const int on = 1;

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0)
		err(1, "socket");
	if (setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "bbr", strlen("bbr")) < 0)
		err(1, "BBR is not available (modprobe tcp_bbr)");
	return fd;
}

/* Move exactly @len bytes. False once the peer has gone. */
static bool spin(int fd, size_t len, bool sending)
{
	while (len > 0) {
		const ssize_t moved = sending ? send(fd, buffer, len, MSG_DONTWAIT | MSG_NOSIGNAL)
					      : recv(fd, buffer, len, MSG_DONTWAIT);

		if (moved > 0)
			len -= (size_t)moved;
		else if (moved == 0 || errno != EAGAIN)
			return false;
	}
	return true;
}

/* Serve one client, whose first byte is the initial of its test. */
static void serve(int listener, const struct sockaddr_in *addr)
{
	if (bind(listener, (const struct sockaddr *)addr, sizeof(*addr)) < 0 ||
	    listen(listener, 1) < 0)
		err(1, "listen");
	warnx("listening");

	const int fd = accept(listener, NULL, NULL);

	if (fd < 0 || !spin(fd, 1, false))
		err(1, "accept");
	if (buffer[0] == 'b') {
		while (spin(fd, sizeof(buffer), true))
			continue;
	} else {
		while (spin(fd, MESSAGE_BYTES, false) && spin(fd, MESSAGE_BYTES, true))
			continue;
	}
}

static void latency(int fd, uint64_t start_ns, uint64_t end_ns)
{
	static struct histogram trips;

	for (uint64_t sent_ns = cli_now_ns(); sent_ns < end_ns;) {
		if (!spin(fd, MESSAGE_BYTES, true) || !spin(fd, MESSAGE_BYTES, false))
			errx(1, "the server has gone");

		const uint64_t now_ns = cli_now_ns();

		if (now_ns >= start_ns)
			histogram_add(&trips, now_ns - sent_ns);
		sent_ns = now_ns;
	}
	printf("{\"rtt_p50_us\": %f, \"rtt_p99_us\": %f}\n", histogram_quantile(&trips, 0.5) / 1e3,
	       histogram_quantile(&trips, 0.99) / 1e3);
}

/* Counted at the receiver in mid-stream, so TCP pays for neither its start nor a lost tail. */
static void bandwidth(int fd, uint64_t start_ns, uint64_t end_ns)
{
	uint64_t bytes = 0;

	for (uint64_t now_ns; (now_ns = cli_now_ns()) < end_ns;) {
		const ssize_t got = recv(fd, buffer, sizeof(buffer), MSG_DONTWAIT);

		if (got == 0 || (got < 0 && errno != EAGAIN))
			errx(1, "the server has gone");
		if (got > 0 && now_ns >= start_ns)
			bytes += (uint64_t)got;
	}
	printf("{\"gbit_per_s\": %f}\n", 8.0 * (double)bytes / (double)(end_ns - start_ns));
}

int main(int argc, char **argv)
{
	struct sockaddr_in addr = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	uint64_t duration_ns;

	if (argc != 4 || inet_pton(AF_INET, argv[2], &addr.sin_addr) != 1 ||
	    !cli_seconds("SECONDS", argv[3], &duration_ns))
		errx(EXIT_USAGE, "usage: tcp serve|latency|bandwidth IPv4 SECONDS");

	const int fd = socket_open();

	if (strcmp(argv[1], "serve") == 0) {
		serve(fd, &addr);
		return 0;
	}
	if (connect(fd, (const struct sockaddr *)&addr, sizeof(addr)) < 0 ||
	    write(fd, argv[1], 1) != 1)
		err(1, "connect");

	const uint64_t start_ns = cli_now_ns() + WARM_UP_NS;

	(strcmp(argv[1], "bandwidth") == 0 ? bandwidth : latency)(fd, start_ns,
								  start_ns + duration_ns);
	return 0;
}

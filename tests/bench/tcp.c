/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Kernel TCP at its best, as a baseline: both ends spin on non-blocking calls, and Nagle joins
 * small writes of a stream but delays no call. The client prints the keys that `sluice perf --json`
 * has for the same test.
 *
 *     tcp listen|connect TEST IPv4 SECONDS WRITE_BYTES CONGESTION_CONTROL
 *
 *   latency  calls of 32 bytes, one at a time
 *   rpc      64 of those in flight; all that are due share a write, up to WRITE_BYTES
 *   stream   bytes one way, WRITE_BYTES at a time; each is checked
 *   mixed    both at once, on two connections between the same two threads
 *
 * With tls- before a test's name, its calls go through TLS 1.3.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "apps/cli/cli.h"
#include "apps/perf/histogram.h"
#include "tests/bench/tls.h"

#define PORT	      7001
#define CALL_BYTES    32
#define RPC_CALLS     64
#define PATTERN_BYTES (1u << 20)
#define WARM_UP_NS    (100 * MILLISECOND_NS)

/* A connection, and how far its stream has come each way. Its descriptor is zero if unused. */
struct flow {
	int fd;
	SSL *tls; /* or null */
	uint64_t sent;
	uint64_t received;
};

/* Every stream repeats the first half, so any stretch up to that long lies here in one piece. */
static uint32_t pattern[2 * PATTERN_BYTES / sizeof(uint32_t)];
static struct flow calls, bulk;
static struct histogram trips;
static size_t window_bytes = CALL_BYTES; /* of the calls in flight */
static bool ended;

static const char *pattern_at(uint64_t offset)
{
	return (const char *)pattern + offset % PATTERN_BYTES;
}

static size_t moved(ssize_t result)
{
	ended |= result == 0 || (result < 0 && errno != EAGAIN);
	return result > 0 ? (size_t)result : 0;
}

static void flow_send(struct flow *f, size_t len)
{
	const char *data = pattern_at(f->sent);

	if (f->fd && len > 0)
		f->sent += moved(f->tls ? tls_result(f->tls, SSL_write(f->tls, data, (int)len))
					: send(f->fd, data, len, MSG_DONTWAIT));
}

static void flow_receive(struct flow *f, size_t room)
{
	static char buffer[PATTERN_BYTES];

	if (!f->fd)
		return;

	const size_t len = moved(f->tls ? tls_result(f->tls, SSL_read(f->tls, buffer, (int)room))
					: recv(f->fd, buffer, room, MSG_DONTWAIT));

	if (memcmp(buffer, pattern_at(f->received), len) != 0)
		errx(1, "wrong bytes arrived");
	f->received += len;
}

/* Read in mid-stream, so that TCP pays for neither its start nor a lost tail. */
static uint64_t flow_acknowledged(const struct flow *f)
{
	int waiting = 0;

	if (f->fd && ioctl(f->fd, SIOCOUTQ, &waiting) < 0)
		err(1, "SIOCOUTQ");
	return f->sent - (uint64_t)waiting;
}

static int socket_open(const char *congestion)
{
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	const int on = 1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0)
		err(1, "socket");
	if (setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, congestion, strlen(congestion)) < 0)
		err(1, "%s is not available (modprobe tcp_%s)", congestion, congestion);
	return fd;
}

static int listener_open(const struct sockaddr *addr, const char *congestion)
{
	const int fd = socket_open(congestion);

	if (bind(fd, addr, sizeof(struct sockaddr_in)) < 0 || listen(fd, 2) < 0)
		err(1, "listen");
	return fd;
}

static void flow_open(struct flow *f, int listener, const struct sockaddr *addr,
		      const char *congestion)
{
	f->fd = listener ? accept(listener, NULL, NULL) : socket_open(congestion);
	if (f->fd < 0 || (!listener && connect(f->fd, addr, sizeof(struct sockaddr_in)) < 0))
		err(1, "connect");
	if (f == &calls &&
	    setsockopt(f->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
		err(1, "TCP_NODELAY");
}

/* Beside calls, bulk is read in the steps in which it is written, which bound a call's wait. */
static void serve(size_t write_bytes)
{
	while (!ended) {
		flow_receive(&calls, window_bytes);
		flow_send(&calls, calls.received - calls.sent);
		flow_receive(&bulk, calls.fd ? write_bytes : PATTERN_BYTES);
	}
}

/*
 * As in `sluice perf mixed`, bulk goes first, and a call is timed from the answer before it.
 * Returns the seconds that it took.
 */
static double drive(size_t write_bytes, uint64_t duration_ns)
{
	const uint64_t start_ns = cli_now_ns();
	uint64_t now_ns = start_ns;

	/* The last call is waited for, or else the slowest could go uncounted. */
	for (uint64_t called_ns = 0;
	     now_ns - start_ns < duration_ns || calls.received < calls.sent;) {
		flow_send(&bulk, write_bytes);
		if (calls.fd && calls.received == calls.sent) {
			called_ns = now_ns;
			flow_send(&calls, CALL_BYTES);
		}
		flow_receive(&calls, CALL_BYTES);
		now_ns = cli_now_ns();
		if (calls.fd && calls.received == calls.sent)
			histogram_add(&trips, now_ns - called_ns);
		if (ended)
			errx(1, "the listener has gone");
	}
	return (double)(now_ns - start_ns) / SECOND_NS;
}

/* Keep the window of calls full, and return how many were answered in each second. */
static double drive_window(size_t write_bytes, uint64_t duration_ns)
{
	const uint64_t start_ns = cli_now_ns();
	const uint64_t before = calls.received;
	uint64_t elapsed_ns;

	do {
		flow_send(&calls, MIN(calls.received + window_bytes - calls.sent, write_bytes));
		flow_receive(&calls, window_bytes);
		if (ended)
			errx(1, "the listener has gone");
	} while ((elapsed_ns = cli_now_ns() - start_ns) < duration_ns);
	return (double)(calls.received - before) / CALL_BYTES * SECOND_NS / (double)elapsed_ns;
}

static bool measure_window(size_t write_bytes, uint64_t duration_ns)
{
	drive_window(write_bytes, WARM_UP_NS);
	return cli_print_json(
		json_pack("{sf}", "msgs_per_s", drive_window(write_bytes, duration_ns)));
}

static double trip_us(double percentile)
{
	return histogram_quantile(&trips, percentile / 100) / MICROSECOND_NS;
}

static bool measure(size_t write_bytes, uint64_t duration_ns)
{
	static const double percentiles[] = { 50, 75, 90, 95, 99, 99.5, 99.9, 99.95, 99.99 };
	json_t *list = json_array();

	drive(write_bytes, WARM_UP_NS);
	memset(&trips, 0, sizeof(trips));

	const uint64_t before = flow_acknowledged(&bulk);
	const double seconds = drive(write_bytes, duration_ns);
	const double gigabits = (double)(flow_acknowledged(&bulk) - before) * 8 / 1e9;

	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		json_array_append_new(list, json_pack("{sf sf}", "percentile", percentiles[i], "us",
						      trip_us(percentiles[i])));
	return cli_print_json(json_pack("{sf sf so sf}", "rtt_p50_us", trip_us(50), "rtt_p99_us",
					trip_us(99), "rtt_percentiles", list,
					calls.fd ? "bulk_gbit_per_s" : "gbit_per_s",
					gigabits / seconds));
}

int main(int argc, char **argv)
{
	struct sockaddr_in in = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	const struct sockaddr *addr = (const struct sockaddr *)&in;
	uint64_t duration_ns, write_bytes;

	if (argc != 7 || inet_pton(AF_INET, argv[3], &in.sin_addr) != 1 ||
	    !cli_seconds("SECONDS", argv[4], &duration_ns) ||
	    !cli_size("WRITE_BYTES", argv[5], 1, PATTERN_BYTES, &write_bytes))
		errx(EXIT_USAGE,
		     "usage: tcp listen|connect [tls-]latency|rpc|stream|mixed IPv4 SECONDS "
		     "WRITE_BYTES CONGESTION_CONTROL");
	for (size_t i = 0; i < COUNT_OF(pattern); i++)
		pattern[i] = i % (COUNT_OF(pattern) / 2);

	const int listener = strcmp(argv[1], "listen") == 0 ? listener_open(addr, argv[6]) : 0;
	const bool tls = strncmp(argv[2], "tls-", strlen("tls-")) == 0;
	const char *test = argv[2] + (tls ? strlen("tls-") : 0);
	const bool rpc = strcmp(test, "rpc") == 0;

	signal(SIGPIPE, SIG_IGN);
	window_bytes *= rpc ? RPC_CALLS : 1;
	if (strcmp(test, "stream") != 0)
		flow_open(&calls, listener, addr, argv[6]);
	if (strcmp(test, "latency") != 0 && !rpc)
		flow_open(&bulk, listener, addr, argv[6]);
	if (tls)
		calls.tls = tls_start(calls.fd, listener);
	if (!listener)
		return !(rpc ? measure_window : measure)(write_bytes, duration_ns);
	serve(write_bytes);
	return 0;
}

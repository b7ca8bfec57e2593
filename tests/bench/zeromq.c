/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ZeroMQ as a baseline. Both ends block, since each shares its CPU with the library's own thread.
 * The client prints the keys that `sluice perf --json` has for the same test.
 *
 *     zeromq listen|connect TEST ENDPOINT SECONDS
 *
 *   latency  calls of 32 bytes, one at a time, from a DEALER to a ROUTER
 *   rpc      64 of those in flight
 *   feed     the listener publishes to the client's 100 subscribers, and waits for the slowest
 */
#include <err.h>
#include <string.h>
#include <zmq.h>

#include "apps/cli/cli.h"
#include "apps/perf/histogram.h"

#define RPC_CALLS   64
#define SUBSCRIBERS 100
#define WARM_UP_NS  (100 * MILLISECOND_NS)

/* A subscriber reads so many items before the next has its turn. */
#define FEED_BATCH 64

/* Each word is the message's number. */
struct message {
	uint64_t words[4];
};

static void *context;
static struct histogram trips;

static int check(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", zmq_strerror(zmq_errno()));
	return result;
}

static void *socket_open(int type)
{
	void *socket = zmq_socket(context, type);

	check(socket != NULL ? 0 : -1);
	return socket;
}

static void number_send(void *socket, uint64_t n)
{
	check(zmq_send(socket, &(struct message){ { n, n, n, n } }, sizeof(struct message), 0));
}

static void number_expect(void *socket, uint64_t n)
{
	struct message got;

	if (check(zmq_recv(socket, &got, sizeof(got), 0)) != sizeof(got) ||
	    memcmp(&got, &(struct message){ { n, n, n, n } }, sizeof(got)) != 0)
		errx(EXIT_FAILURE, "a message is wrong, or out of place");
}

static _Noreturn void answer(void *router)
{
	for (uint64_t n = 0;; n++) {
		char caller[256];
		const int len = check(zmq_recv(router, caller, sizeof(caller), 0));

		number_expect(router, n);
		check(zmq_send(router, caller, len, ZMQ_SNDMORE));
		number_send(router, n);
	}
}

static _Noreturn void publish(void *publisher)
{
	for (int i = 0; i < SUBSCRIBERS; i++)
		check(zmq_recv(publisher, &(char){ 0 }, 1, 0));
	for (uint64_t n = 0;; n++)
		number_send(publisher, n);
}

static _Noreturn void serve(bool is_feed, const char *endpoint)
{
	void *socket = socket_open(is_feed ? ZMQ_XPUB : ZMQ_ROUTER);

	if (is_feed) {
		check(zmq_setsockopt(socket, ZMQ_XPUB_NODROP, &(int){ 1 }, sizeof(int)));
		check(zmq_setsockopt(socket, ZMQ_XPUB_VERBOSE, &(int){ 1 }, sizeof(int)));
	}
	check(zmq_bind(socket, endpoint));
	warnx("listening");
	if (is_feed)
		publish(socket);
	answer(socket);
}

/* What a client has done, from when it was warm. */
struct tally {
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t now_ns;
	uint64_t count;
};

/* Count @more, and return whether to go on. */
static bool tally_add(struct tally *tally, uint64_t more)
{
	const bool was_warm = tally->now_ns >= tally->start_ns;

	tally->now_ns = cli_now_ns();
	if (was_warm)
		tally->count += more;
	else if (tally->now_ns >= tally->start_ns)
		tally->start_ns = tally->now_ns;
	return tally->now_ns < tally->end_ns || tally->count == 0;
}

static void call(const char *endpoint, uint64_t window, struct tally *tally)
{
	void *dealer = socket_open(ZMQ_DEALER);
	uint64_t sent = 0, answered = 0;

	check(zmq_connect(dealer, endpoint));
	while (sent < window)
		number_send(dealer, sent++);
	for (bool more = true; more;) {
		const uint64_t before_ns = tally->now_ns;

		for (uint64_t i = 0; i < window; i++) {
			number_expect(dealer, answered++);
			number_send(dealer, sent++);
		}
		more = tally_add(tally, window);
		if (tally->count > 0)
			histogram_add(&trips, tally->now_ns - before_ns);
	}
}

static void subscribe(const char *endpoint, struct tally *tally)
{
	void *subscribers[SUBSCRIBERS];
	uint64_t next = 0;

	for (int i = 0; i < SUBSCRIBERS; i++) {
		subscribers[i] = socket_open(ZMQ_SUB);
		check(zmq_setsockopt(subscribers[i], ZMQ_SUBSCRIBE, "", 0));
		check(zmq_connect(subscribers[i], endpoint));
	}
	do {
		for (int i = 0; i < SUBSCRIBERS * FEED_BATCH; i++)
			number_expect(subscribers[i / FEED_BATCH], next + i % FEED_BATCH);
		next += FEED_BATCH;
	} while (tally_add(tally, (uint64_t)SUBSCRIBERS * FEED_BATCH));
}

int main(int argc, char **argv)
{
	uint64_t duration_ns;

	if (argc != 5 || !cli_seconds("SECONDS", argv[4], &duration_ns))
		errx(EXIT_USAGE, "usage: zeromq listen|connect latency|rpc|feed ENDPOINT SECONDS");

	const bool is_feed = strcmp(argv[2], "feed") == 0;
	const uint64_t start_ns = cli_now_ns() + WARM_UP_NS;
	struct tally tally = { .start_ns = start_ns, .end_ns = start_ns + duration_ns };

	context = zmq_ctx_new();
	if (strcmp(argv[1], "listen") == 0)
		serve(is_feed, argv[3]);
	if (is_feed)
		subscribe(argv[3], &tally);
	else
		call(argv[3], strcmp(argv[2], "rpc") == 0 ? RPC_CALLS : 1, &tally);
	return !cli_print_json(json_pack(
		"{sf sf}", "rtt_p50_us", histogram_quantile(&trips, 0.5) / 1e3, "msgs_per_s",
		(double)tally.count * 1e9 / (double)(tally.now_ns - tally.start_ns)));
}

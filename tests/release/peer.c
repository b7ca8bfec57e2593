/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of a conversation in which each side sends the other tagged messages, puts and gets of
 * every shape, and checks each byte. It is also built with the release's sluice.h, so it uses
 * nothing newer.
 *
 *     peer            print an address, and wait for a call
 *     peer ADDRESS    call it
 */
#include <err.h>
#include <sluice.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define MAX_BYTES  300000
#define TIMEOUT_NS UINT64_C(20000000000)
#define REASON	   42
#define GUARD	   0xa5

#define REQUIRE(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

/* Empty, in one frame, in fragments, on either side of the eager limit, and in bulk. */
static const size_t lengths[] = { 0, 1, 1000, 3000, 8192, 8193, MAX_BYTES };

enum {
	COUNT = sizeof(lengths) / sizeof(lengths[0]),
	TAG_BASE = 100,
	PUT_BASE = 200,
};

static struct sluice_endpoint *ep;
static sluice_peer_t peer;
static bool is_caller;
static sluice_key_t far_key;
static unsigned int seen[SLUICE_EVENT_REMOTE_GET + 1];

/* Each has a row for each length. */
static uint8_t sent[COUNT][MAX_BYTES];
static uint8_t received[COUNT][MAX_BYTES];
static uint8_t region[COUNT][MAX_BYTES];
static uint8_t fetched[COUNT][MAX_BYTES];

static uint8_t byte_of(bool caller, size_t row, size_t at)
{
	return (uint8_t)(1 + (at + 7 * row + (caller ? 100 : 0)) % 251);
}

/* @data holds what one side sent in @row, and nothing was written after it. */
static bool holds(const uint8_t *data, bool caller, size_t row)
{
	for (size_t at = 0; at < MAX_BYTES; at++)
		if (data[at] != (at < lengths[row] ? byte_of(caller, row, at) : 0))
			return false;
	return true;
}

static size_t row_of(uint64_t value, uint64_t base)
{
	REQUIRE(value - base < COUNT);
	return value - base;
}

static void take(const struct sluice_event *event)
{
	size_t row;

	if (event->status != 0)
		errx(1, "event %u: %s", event->type, strerror(-event->status));
	switch (event->type) {
	case SLUICE_EVENT_INCOMING:
		REQUIRE(event->len == 5 && memcmp(event->data, "hello", 5) == 0);
		peer = event->peer;
		break;
	case SLUICE_EVENT_MESSAGE:
		far_key = event->imm;
		break;
	case SLUICE_EVENT_RECEIVED:
		row = row_of(event->tag, TAG_BASE);
		REQUIRE(event->context == received[row] && event->imm == row);
		REQUIRE(event->len == lengths[row] && event->message_len == lengths[row]);
		REQUIRE(holds(received[row], !is_caller, row));
		break;
	case SLUICE_EVENT_REMOTE_PUT:
		row = row_of(event->imm, PUT_BASE);
		REQUIRE(event->offset == row * MAX_BYTES && event->len == lengths[row]);
		REQUIRE(holds(region[row], !is_caller, row));
		break;
	case SLUICE_EVENT_GET_DONE:
		row = seen[SLUICE_EVENT_GET_DONE];
		REQUIRE(row < COUNT && event->context == fetched[row]);
		REQUIRE(holds(fetched[row], is_caller, row));
		break;
	case SLUICE_EVENT_DISCONNECTED:
		REQUIRE(event->reason == REASON);
		break;
	default:
		break;
	}
	if (event->type <= SLUICE_EVENT_REMOTE_GET)
		seen[event->type]++;
}

/* Run until there have been @count events of @type in all. */
static void await(enum sluice_event_type type, unsigned int count)
{
	while (seen[type] < count) {
		struct sluice_event event;

		if (sluice_wait(ep, &event, 1, TIMEOUT_NS) != 1)
			errx(1, "only %u of %u events of type %d came", seen[type], count, type);
		take(&event);
	}
}

static void meet(const char *address)
{
	const struct sluice_options options = { .size = sizeof(options), .address = "127.0.0.1:" };
	const struct sluice_connect_options hello = { .size = sizeof(hello),
						      .data = "hello",
						      .data_len = 5 };
	char text[SLUICE_ADDRESS_MAX];
	struct sluice_error error;

	if (sluice_open(&options, &ep, &error) < 0)
		errx(1, "%s", error.text);
	if (is_caller) {
		REQUIRE(sluice_connect(ep, address, &hello, &peer) == 0);
		await(SLUICE_EVENT_CONNECTED, 1);
	} else {
		REQUIRE(sluice_address(ep, text, sizeof(text)) == 0);
		REQUIRE(puts(text) >= 0 && fflush(stdout) == 0);
		await(SLUICE_EVENT_INCOMING, 1);
	}
}

/* The receives come last first, and only after the key, so the messages have to wait for them. */
static void exchange_tagged_and_keys(void)
{
	sluice_key_t key;

	for (size_t row = 0; row < COUNT; row++) {
		const struct iovec iov = { sent[row], lengths[row] };

		REQUIRE(sluice_send_tagged(ep, peer, &iov, 1, TAG_BASE + row, row, NULL,
					   SLUICE_QUEUE | SLUICE_COMPLETION) == 0);
	}
	REQUIRE(sluice_register(ep, region, sizeof(region),
				SLUICE_REMOTE_READ | SLUICE_REMOTE_WRITE, NULL, &key) == 0);
	REQUIRE(sluice_inject(ep, peer, NULL, 0, key, SLUICE_QUEUE) == 0);
	await(SLUICE_EVENT_MESSAGE, 1);

	for (size_t row = COUNT; row-- > 0;) {
		const struct iovec iov = { received[row], MAX_BYTES };

		REQUIRE(sluice_recv(ep, peer, &iov, 1, TAG_BASE + row, 0, received[row], 0) == 0);
	}
	await(SLUICE_EVENT_RECEIVED, COUNT);
	await(SLUICE_EVENT_SENT, COUNT);
}

static void put_and_get_back(void)
{
	for (size_t row = 0; row < COUNT; row++) {
		const struct iovec from = { sent[row], lengths[row] };
		const struct iovec to = { fetched[row], lengths[row] };

		REQUIRE(sluice_put(ep, peer, &from, 1, far_key, row * MAX_BYTES, PUT_BASE + row,
				   NULL, SLUICE_QUEUE | SLUICE_NOTIFY) == 0);
		REQUIRE(sluice_get(ep, peer, &to, 1, far_key, row * MAX_BYTES, 0, fetched[row],
				   SLUICE_QUEUE | SLUICE_NOTIFY) == 0);
	}
	await(SLUICE_EVENT_PUT_DONE, COUNT);
	await(SLUICE_EVENT_GET_DONE, COUNT);
	await(SLUICE_EVENT_REMOTE_PUT, COUNT);
}

/* A library whose structs have grown must still write no more than this header declares. */
static void read_counters(void)
{
	struct {
		struct sluice_limits limits;
		uint8_t after_limits;
		struct sluice_stats stats;
		uint8_t after_stats;
	} got = { { .size = sizeof(got.limits) }, GUARD, { .size = sizeof(got.stats) }, GUARD };

	REQUIRE(sluice_limits(ep, &got.limits) == 0 && sluice_stats(ep, &got.stats) == 0);
	REQUIRE(got.after_limits == GUARD && got.after_stats == GUARD);
	REQUIRE(got.limits.max_eager_bytes == 8192 && got.stats.peers_opened == 1);
	REQUIRE(got.stats.traffic.messages_received > COUNT);
	REQUIRE(got.stats.drop_malformed == 0 && got.stats.drop_checksum == 0);
}

int main(int argc, char **argv)
{
	is_caller = argc > 1;
	for (size_t row = 0; row < COUNT; row++)
		for (size_t at = 0; at < lengths[row]; at++)
			sent[row][at] = byte_of(is_caller, row, at);

	meet(argv[1]);
	exchange_tagged_and_keys();
	put_and_get_back();
	await(SLUICE_EVENT_REMOTE_GET, COUNT);
	read_counters();
	if (is_caller)
		REQUIRE(sluice_disconnect(ep, peer, REASON, 0) == 0);
	await(SLUICE_EVENT_DISCONNECTED, 1);
	REQUIRE(sluice_close(ep, TIMEOUT_NS) == 0);
	return 0;
}

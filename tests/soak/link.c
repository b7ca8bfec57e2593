/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/soak/link.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define STALL_NS    UINT64_C(30000000000)
#define EAGER_BYTES 8192

#define EXPECT(link, holds, format, ...)                                                           \
	do {                                                                                       \
		if (!(holds))                                                                      \
			errx(EXIT_FAILURE, "link %" PRIx64 ": " format, (link)->terms.name,        \
			     ##__VA_ARGS__);                                                       \
	} while (0)

/* The same in every process. Each payload is a piece of it, and gets read it. */
static uint64_t noise[2 * LINK_MAX_BYTES / sizeof(uint64_t)];
static sluice_key_t noise_key;
static uint64_t random_state;

/* SplitMix64's finalizer. */
static uint64_t mix(uint64_t x)
{
	x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
	return x ^ x >> 31;
}

uint64_t soak_random(void)
{
	return mix(++random_state);
}

uint64_t soak_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

void links_prepare(struct sluice_endpoint *ep, uint64_t seed)
{
	random_state = mix(seed);
	for (size_t i = 0; i < sizeof(noise) / sizeof(*noise); i++)
		noise[i] = mix(i + 1);
	if (sluice_register(ep, noise, sizeof(noise), SLUICE_REMOTE_READ, NULL, &noise_key) != 0)
		errx(EXIT_FAILURE, "cannot register the noise");
}

/* Of 64 payloads, 44 are tiny, 15 eager, 4 large and one very large. */
static struct iovec payload_of(const struct link *link, bool ours, enum lane lane, uint32_t number)
{
	const uint64_t stream = 2 * lane + (ours == link->dialled);
	const uint64_t draw = mix(link->terms.name + (stream << 32) + number);
	const unsigned int rank = draw % 64;
	const size_t most = rank < 44	? 128
			    : rank < 59 ? EAGER_BYTES
			    : rank < 63 ? LINK_MAX_BYTES / 8
					: LINK_MAX_BYTES;

	return (struct iovec){ (uint8_t *)noise + (draw >> 40) % LINK_MAX_BYTES,
			       (draw >> 8 & UINT32_MAX) % (most + 1) };
}

static void payload_check(struct link *link, enum lane lane, uint32_t number, const void *data,
			  size_t len)
{
	const struct iovec wanted = payload_of(link, lane == LANE_GET, lane, number);

	EXPECT(link, len == wanted.iov_len && (len == 0 || memcmp(data, wanted.iov_base, len) == 0),
	       "number %u of lane %d is damaged", number, lane);
	link->received[lane]++;
	link->bytes_checked += len;
}

static void arrival_check(struct link *link, enum lane lane, uint32_t due,
			  const struct sluice_event *event, const void *data)
{
	const uint32_t number = (uint32_t)event->imm;
	const uint32_t puts_checked = event->imm >> 32;

	EXPECT(link, number <= due, "lost or overtaken: %u came when %u was due", number, due);
	EXPECT(link, number >= due, "doubled: %u came when %u was due", number, due);
	payload_check(link, lane, number, data, event->len);
	if (puts_checked > link->puts_checked_there)
		link->puts_checked_there = puts_checked;
}

static struct pending *pending_find(struct pending *all, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (all[i].link == NULL)
			return &all[i];
	}
	return NULL;
}

/* With any tag, so that the order of matching is the order of sending. */
static void receives_post(struct link *link)
{
	for (struct pending *op; (op = pending_find(link->receives, LINK_BUFFERS)) != NULL;) {
		const struct iovec to = { link->buffers->receives[op - link->receives],
					  LINK_MAX_BYTES };
		const int err = sluice_recv(link->ep, link->peer, &to, 1, 0, UINT64_MAX, op, 0);

		if (err == -EPIPE)
			return;
		EXPECT(link, err == 0, "a receive was refused: %s", strerror(-err));
		*op = (struct pending){ link, LANE_TAGGED, link->receives_posted++, 0 };
	}
}

void link_start(struct link *link)
{
	struct sluice_endpoint *ep = link->ep;

	link->open = true;
	link->ours.read = noise_key;

	int err = sluice_register(ep, link->buffers->puts, sizeof(link->buffers->puts),
				  SLUICE_REMOTE_WRITE, NULL, &link->ours.write);

	if (err == 0)
		err = sluice_peer_set_timeout(ep, link->peer, link->terms.timeout_ns);
	if (err == 0)
		err = sluice_inject(ep, link->peer, &link->ours, sizeof(link->ours), 0,
				    SLUICE_QUEUE);
	EXPECT(link, err == 0 || err == -EPIPE, "cannot greet: %s", strerror(-err));
	receives_post(link);
}

static int ordered_send(struct link *link, struct iovec data, uint64_t imm, struct pending **op,
			uint32_t flags)
{
	const unsigned int way = soak_random() % 4;

	if (way == 0 && link->puts_sent - link->puts_checked_there < LINK_BUFFERS) {
		const int err = sluice_put(link->ep, link->peer, &data, 1, link->theirs.write,
					   link->puts_sent % LINK_BUFFERS * LINK_MAX_BYTES, imm,
					   *op, flags | SLUICE_NOTIFY);

		link->puts_sent += err == 0;
		return err;
	}
	if (way == 1 || data.iov_len > EAGER_BYTES)
		return sluice_send(link->ep, link->peer, &data, 1, imm, *op,
				   flags | SLUICE_COMPLETION);
	*op = NULL;
	return sluice_inject(link->ep, link->peer, data.iov_base, data.iov_len, imm, flags);
}

static int get_send(struct link *link, struct iovec data, struct pending *op, uint32_t flags)
{
	const struct iovec to = { link->buffers->gets[op - link->gets], data.iov_len };

	return sluice_get(link->ep, link->peer, &to, 1, link->theirs.read,
			  (uint8_t *)data.iov_base - (uint8_t *)noise, 0, op, flags);
}

static void lane_send(struct link *link, enum lane lane, uint32_t flags)
{
	const uint32_t number = link->sent[lane];
	const uint64_t imm = (uint64_t)link->puts_received << 32 | number;
	const struct iovec data = payload_of(link, true, lane, number);
	struct pending *op = lane == LANE_GET ? pending_find(link->gets, LINK_BUFFERS)
					      : pending_find(link->sends, LINK_PENDING);
	int err;

	if (op == NULL)
		return;
	if (lane == LANE_ORDERED)
		err = ordered_send(link, data, imm, &op, flags);
	else if (lane == LANE_TAGGED)
		err = sluice_send_tagged(link->ep, link->peer, &data, 1, mix(number), imm, op,
					 flags | SLUICE_COMPLETION);
	else
		err = get_send(link, data, op, flags);
	EXPECT(link, err == 0 || err == -EAGAIN || err == -EPIPE, "a send was refused: %s",
	       strerror(-err));
	link->sent[lane] += err == 0;
	if (err == 0 && op != NULL)
		*op = (struct pending){ link, lane, number, soak_now_ns() };
}

void link_send_burst(struct link *link, unsigned int count)
{
	static const enum lane lanes[] = { LANE_ORDERED, LANE_ORDERED, LANE_ORDERED, LANE_ORDERED,
					   LANE_ORDERED, LANE_TAGGED,  LANE_TAGGED,  LANE_GET };

	while (link->greeted && !link->ended && count-- > 0)
		lane_send(link, lanes[soak_random() % 8],
			  soak_random() & (SLUICE_MORE | SLUICE_QUEUE));
}

static void on_message(struct link *link, const struct sluice_event *event)
{
	if (link->greeted) {
		arrival_check(link, LANE_ORDERED, link->received[LANE_ORDERED], event, event->data);
		return;
	}
	EXPECT(link, event->len == sizeof(link->theirs), "the greeting is damaged");
	memcpy(&link->theirs, event->data, sizeof(link->theirs));
	link->greeted = true;
}

static void on_put(struct link *link, const struct sluice_event *event)
{
	const uint32_t buffer = link->puts_received++ % LINK_BUFFERS;

	arrival_check(link, LANE_ORDERED, link->received[LANE_ORDERED], event,
		      link->buffers->puts[buffer]);
	EXPECT(link, event->offset == buffer * LINK_MAX_BYTES, "a put's offset is damaged");
}

static struct link *on_completion(const struct sluice_event *event)
{
	struct pending *op = event->context;
	struct link *link = op->link;
	const int status = event->status;

	if (link == NULL)
		errx(EXIT_FAILURE, "doubled: an operation completed twice");
	op->link = NULL;
	EXPECT(link,
	       status == 0 || status == -ECONNABORTED || status == -ECANCELED || status == -EPIPE,
	       "an operation failed: %s", strerror(-status));
	if (event->type == SLUICE_EVENT_RECEIVED) {
		if (status == 0) {
			arrival_check(link, LANE_TAGGED, op->number, event,
				      link->buffers->receives[op - link->receives]);
			EXPECT(link, event->tag == mix(op->number), "a tag is damaged");
		}
		receives_post(link);
	} else if (status != 0) {
		link->in_doubt[op->lane]++;
	} else if (op->lane == LANE_GET) {
		payload_check(link, LANE_GET, op->number, link->buffers->gets[op - link->gets],
			      event->len);
	}
	return link;
}

static uint64_t oldest_ns(const struct pending *all, size_t count, uint64_t oldest)
{
	for (size_t i = 0; i < count; i++) {
		if (all[i].link != NULL && all[i].since_ns < oldest)
			oldest = all[i].since_ns;
	}
	return oldest;
}

static uint64_t link_oldest_ns(const struct link *link)
{
	return oldest_ns(link->sends, LINK_PENDING,
			 oldest_ns(link->gets, LINK_BUFFERS, UINT64_MAX));
}

void link_check_progress(const struct link *link)
{
	const uint64_t now_ns = soak_now_ns();
	const uint64_t since_ns = link_oldest_ns(link);

	EXPECT(link, since_ns > now_ns || now_ns - since_ns < STALL_NS, "an operation has stalled");
	EXPECT(link, link->close_ns > now_ns || now_ns - link->close_ns < STALL_NS,
	       "its end has stalled");
}

/*
 * If the peer's last word is lost and it dials again at once, that looks like a restart. All of
 * ours is acknowledged by then, and the ledger shows whether all of its own came.
 */
static bool end_was_overtaken(const struct link *link, const struct sluice_event *event)
{
	return event->status == -ECONNRESET && link->closing && !link->dialled &&
	       event->unacked == 0 && link->in_doubt[LANE_ORDERED] == 0;
}

static void on_end(struct link *link, const struct sluice_event *event)
{
	const bool excused =
		link->terms.steady ? end_was_overtaken(link, event) : event->status != -EPROTO;

	EXPECT(link, event->status == 0 || excused, "it failed without cause: %s",
	       strerror(-event->status));
	EXPECT(link, event->status != 0 || event->unacked == 0, "a good end left messages behind");
	EXPECT(link, link_oldest_ns(link) == UINT64_MAX, "an operation never completed");
	link->in_doubt[LANE_ORDERED] += event->unacked;
	link->status = event->status;
	link->ended = true;
}

/* Tagged messages outlast their peer, so a link is over only when no receive is out. */
static void link_retire_if_over(struct link *link)
{
	if (!link->ended || oldest_ns(link->receives, LINK_BUFFERS, UINT64_MAX) != UINT64_MAX)
		return;
	if (link->open) {
		printf("link %" PRIx64 " %d %s", link->terms.name, link->dialled,
		       link->status == 0 ? "good" : strerrorname_np(-link->status));
		for (int lane = 0; lane < LANE_COUNT; lane++)
			printf(" %u %u %u", link->sent[lane], link->in_doubt[lane],
			       link->received[lane]);
		printf(" %u %" PRIu64 "\n", link->puts_received, link->bytes_checked);
		EXPECT(link, sluice_deregister(link->ep, link->ours.write) == 0, "its key is gone");
	}
	link->ep = NULL;
}

void link_on_event(const struct sluice_event *event)
{
	struct link *link = event->user;

	if (event->type == SLUICE_EVENT_MESSAGE)
		on_message(link, event);
	else if (event->type == SLUICE_EVENT_REMOTE_PUT)
		on_put(link, event);
	else if (event->type == SLUICE_EVENT_DISCONNECTED)
		on_end(link, event);
	else
		link = on_completion(event);
	link_retire_if_over(link);
}

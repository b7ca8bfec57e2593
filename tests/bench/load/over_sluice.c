/* SPDX-License-Identifier: BSD-3-Clause */
/* The load over Sluice, sleeping in sluice_wait(). */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <sluice.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "tests/bench/load/load.h"

/* Short enough that a slow stream delivers many in each step of the log. */
#define MESSAGE_BYTES (8u << 10)
/* Beside absent hosts the calls are spaced out, and the first ones run undisturbed. */
#define CALL_PAUSE_NS (2 * MILLISECOND_NS)
#define DIAL_AFTER_NS (500 * MILLISECOND_NS)

struct side {
	const struct job *job;
	struct meter *meter;
	struct sluice_endpoint *ep;
	sluice_peer_t peer; /* of the side that connects */
};

static char payload[MAX_CALL_BYTES];

/* The address @offset hosts after the listener's. Valid until the next call. */
static const char *address_text(const struct job *job, uint32_t offset)
{
	static char text[SLUICE_ADDRESS_MAX];
	const struct in_addr host = { htonl(ntohl(job->address.sin_addr.s_addr) + offset) };

	(void)snprintf(text, sizeof(text), "%s:%u", inet_ntoa(host), ntohs(job->address.sin_port));
	return text;
}

static struct side side_start(const struct job *job, struct meter *meter, const char *address)
{
	/* Streams share their CPUs with the cable and with each other, so they do not spin. */
	const struct sluice_options options = { .device = job->transport,
						.address = address,
						.spin_ns = job->call_bytes == 0 ? 1 : 0 };
	struct side side = { .job = job, .meter = meter };
	struct sluice_error error;

	if (sluice_open(&options, &side.ep, &error) < 0)
		errx(1, "%s", error.text);
	meter_start(meter);
	return side;
}

/* Wait for events, until the next step at most. Returns the count of messages among them. */
static size_t side_wait(struct side *side, uint64_t timeout_ns)
{
	const uint64_t patience_ns = meter_patience_ns(side->meter);
	const uint64_t call_bytes = side->job->call_bytes;
	struct sluice_event events[64];
	const int count =
		sluice_wait(side->ep, events, COUNT_OF(events), MIN(timeout_ns, patience_ns));
	size_t messages = 0;

	for (int i = 0; i < count; i++) {
		const struct sluice_event *e = &events[i];

		if (e->type == SLUICE_EVENT_DISCONNECTED && e->peer == side->peer &&
		    meter_patience_ns(side->meter) > 0)
			side->meter->error = strerror(-e->status);
		if (e->type != SLUICE_EVENT_MESSAGE)
			continue;
		messages++;
		meter_add(side->meter, side->peer ? call_bytes : e->len);
		if (!side->peer && call_bytes > 0)
			sluice_inject(side->ep, e->peer, payload, REPLY_BYTES, 0, SLUICE_QUEUE);
	}
	return messages;
}

void over_sluice_listen(const struct job *job, struct meter *meter)
{
	struct side side = side_start(job, meter, address_text(job, 0));

	while (meter_patience_ns(meter) > 0)
		side_wait(&side, SLUICE_FOREVER);
	sluice_close(side.ep, 0);
}

static sluice_peer_t dial(struct side *side, uint32_t offset)
{
	sluice_peer_t peer;
	const int status = sluice_connect(side->ep, address_text(side->job, offset), NULL, &peer);

	if (status < 0)
		errx(1, "connect: %s", strerror(-status));
	return peer;
}

/* False if the backlog is full, or the peer has gone. */
static bool submit(struct side *side, size_t len, uint32_t flags)
{
	const int status = sluice_send(side->ep, side->peer, &(struct iovec){ payload, len }, 1, 0,
				       NULL, SLUICE_COMPLETION | SLUICE_QUEUE | flags);

	if (status < 0 && status != -EAGAIN && status != -EPIPE)
		errx(1, "send: %s", strerror(-status));
	return status == 0;
}

/* Sample the path if that is due. False once the run is over. */
static bool running(struct side *side)
{
	struct sluice_peer_stats stats = { .size = sizeof(stats) };
	const struct sluice_traffic *t = &stats.traffic;

	if (meter_wants_sample(side->meter) && sluice_peer_stats(side->ep, side->peer, &stats) == 0)
		meter_sample(side->meter,
			     (struct sample){ .window_bytes = stats.window_bytes,
					      .rtt_ns = stats.rtt_ns,
					      .frames = t->data_frames_sent + t->retransmits,
					      .resent = t->retransmits });
	return meter_patience_ns(side->meter) > 0;
}

static void stream(struct side *side)
{
	while (running(side)) {
		while (submit(side, MESSAGE_BYTES, SLUICE_MORE))
			continue;
		side_wait(side, SLUICE_FOREVER);
	}
}

static void idle(struct side *side, uint64_t duration_ns)
{
	const uint64_t end_ns = cli_now_ns() + duration_ns;

	for (uint64_t now_ns; (now_ns = cli_now_ns()) < end_ns;)
		side_wait(side, end_ns - now_ns);
	/* A wait that overran has delayed the next call. */
	meter_resume(side->meter, end_ns);
}

static void call(struct side *side)
{
	for (uint32_t dialled = 0; running(side);) {
		while (dialled < side->job->absent_hosts &&
		       cli_now_ns() > side->meter->start_ns + DIAL_AFTER_NS)
			dial(side, ++dialled);
		submit(side, side->job->call_bytes, 0);
		while (side_wait(side, SLUICE_FOREVER) == 0)
			if (!running(side))
				return;
		if (side->job->absent_hosts > 0)
			idle(side, CALL_PAUSE_NS);
	}
}

void over_sluice_connect(const struct job *job, struct meter *meter)
{
	struct side side = side_start(job, meter, NULL);

	side.peer = dial(&side, 0);
	if (job->call_bytes == 0)
		stream(&side);
	else
		call(&side);
	sluice_close(side.ep, 0);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One process of the soak test. It keeps a link to each PEER, takes any that come, and sends on all
 * at a gentle pace. Links end in mid-flow and are made again. SIGTERM ends them all in good order.
 *
 *   node DEVICE ADDRESS SEED lasting|mortal polled|threaded [PEER...]
 *
 * SIGHUP has it reload its keys.
 * A lasting node dials only others that last, so none of the links that it dials may fail.
 */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/soak/link.h"

#define MS_NS UINT64_C(1000000)

#define MAX_LINKS	  8
#define MAX_BURST	  24
#define BATCH		  32
#define TICK_NS		  (25 * MS_NS)
#define STEADY_TIMEOUT_NS (20000 * MS_NS)
#define MORTAL_TIMEOUT_NS (1000 * MS_NS)
#define FIRST_PEER	  6

static struct sluice_endpoint *ep;
static struct link links[MAX_LINKS];
static struct link_buffers buffers[MAX_LINKS];
static const char *dialled[MAX_LINKS]; /* whom each link is to, if we made it */
static volatile sig_atomic_t ending;
static volatile sig_atomic_t reloading;

static void on_signal(int number)
{
	*(number == SIGHUP ? &reloading : &ending) = true;
}

static void keys_reload(void)
{
	struct sluice_error error;

	reloading = false;
	if (sluice_reload_keys(ep, &error) != 0)
		errx(EXIT_FAILURE, "%s", error.text);
	puts("reloaded");
}

/* From an eighth of a second to four minutes, and mostly short. */
static uint64_t lifetime_ns(void)
{
	const unsigned int doublings = soak_random() % 8 == 0 ? 12 : 6;

	return 125 * MS_NS << soak_random() % doublings;
}

static struct link *link_take(struct terms terms, const char *address)
{
	for (int i = 0; i < MAX_LINKS; i++) {
		if (links[i].ep != NULL)
			continue;
		dialled[i] = address;
		links[i] = (struct link){
			.ep = ep,
			.terms = terms,
			.dialled = address != NULL,
			.close_ns = soak_now_ns() + lifetime_ns(),
			.buffers = &buffers[i],
		};
		return &links[i];
	}
	errx(EXIT_FAILURE, "more links are open than there are peers");
}

static void dial(const char *address, bool lasting)
{
	for (int i = 0; i < MAX_LINKS; i++) {
		if (links[i].ep != NULL && dialled[i] == address)
			return;
	}

	const struct terms terms = { soak_random(), lasting ? STEADY_TIMEOUT_NS : MORTAL_TIMEOUT_NS,
				     lasting };
	struct link *link = link_take(terms, address);
	const struct sluice_connect_options options = { .data = &terms,
							.data_len = sizeof(terms),
							.user = link,
							.timeout_ns = terms.timeout_ns };
	const int err = sluice_connect(ep, address, &options, &link->peer);

	if (err != 0)
		errx(EXIT_FAILURE, "cannot connect to %s: %s", address, strerror(-err));
}

static void on_incoming(const struct sluice_event *event)
{
	struct terms terms;

	if (event->len != sizeof(terms))
		errx(EXIT_FAILURE, "the connect data is damaged");
	memcpy(&terms, event->data, sizeof(terms));

	struct link *link = link_take(terms, NULL);

	link->peer = event->peer;
	sluice_peer_set_user(ep, link->peer, link);
	link_start(link);
}

/* An incoming peer's first batch of events was filled in before it had a user pointer. */
static void on_event(struct sluice_event *event)
{
	for (int i = 0; i < MAX_LINKS && event->user == NULL; i++) {
		if (links[i].ep != NULL && links[i].peer == event->peer)
			event->user = &links[i];
	}
	if (event->type == SLUICE_EVENT_INCOMING)
		on_incoming(event);
	else if (event->type == SLUICE_EVENT_CONNECTED)
		link_start(event->user);
	else
		sabotage_on_event(event);
}

static void events_take_until(uint64_t until_ns)
{
	struct sluice_event events[BATCH];

	for (uint64_t now_ns; (now_ns = soak_now_ns()) < until_ns;) {
		const int count = sluice_wait(ep, events, BATCH, until_ns - now_ns);

		if (count < 0 && count != -EINTR)
			errx(EXIT_FAILURE, "cannot wait: %s", strerror(-count));
		for (int i = 0; i < count; i++)
			on_event(&events[i]);
	}
}

/* Returns how many links there are. */
static int links_tend(void)
{
	const uint64_t now_ns = soak_now_ns();
	int count = 0;

	for (struct link *link = links; link < links + MAX_LINKS; link++) {
		if (link->ep == NULL)
			continue;
		count++;
		link_check_progress(link);
		if (soak_random() % 4 == 0)
			link_send_burst(link, 1 + soak_random() % MAX_BURST);
		if (ending && link->close_ns > now_ns)
			link->close_ns = now_ns;
		if (link->open && !link->closing && now_ns >= link->close_ns)
			link->closing = sluice_disconnect(ep, link->peer, 0, 0) == 0;
	}
	return count;
}

static void node_close(void)
{
	struct sluice_stats stats = { .size = sizeof(stats) };

	if (sluice_stats(ep, &stats) != 0 || stats.peers != 0 || stats.unmatched != 0)
		errx(EXIT_FAILURE, "%u peers and %" PRIu64 " tagged messages are left over",
		     stats.peers, stats.unmatched);
	printf("node %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", stats.traffic.retransmits,
	       stats.drop_duplicate,
	       stats.drop_checksum + stats.drop_forged + stats.drop_device_rx);
	if (sluice_close(ep, 0) != 0)
		errx(EXIT_FAILURE, "the close failed");
}

int main(int argc, char **argv)
{
	if (argc < FIRST_PEER)
		errx(2, "give DEVICE ADDRESS SEED lasting|mortal polled|threaded [PEER...]");

	const bool lasting = strcmp(argv[4], "lasting") == 0;
	const struct sluice_options options = {
		.device = argv[1],
		.address = argv[2],
		.spin_ns = 1,
		.flags = strcmp(argv[5], "threaded") == 0 ? SLUICE_PROGRESS_THREAD : 0,
	};
	struct sluice_error error;

	setlinebuf(stdout);
	signal(SIGTERM, on_signal);
	signal(SIGHUP, on_signal);
	if (sluice_open(&options, &ep, &error) != 0)
		errx(EXIT_FAILURE, "%s", error.text);
	/* So that our own memory is flat from the start. */
	memset(buffers, 1, sizeof(buffers));
	links_prepare(ep, strtoull(argv[3], NULL, 10));
	puts("ready");

	while (links_tend() > 0 || !ending) {
		for (int i = FIRST_PEER; i < argc && !ending; i++)
			dial(argv[i], lasting);
		if (reloading)
			keys_reload();
		events_take_until(soak_now_ns() + TICK_NS);
	}
	node_close();
	return EXIT_SUCCESS;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* A thousand endpoints on one switch, each sending to every other. */
#include "tests/protocol/scenario.h"
#include "tests/sim/switch.h"

#define HOSTS	      1000
#define MESSAGE_BYTES (8 * KIB)
#define OUTSTANDING   48

/* Each host takes the others in an order of its own, so that they collide by chance. */
struct sender {
	unsigned int others[HOSTS - 1];
	unsigned int sent;
	unsigned int completed;
	uint64_t done_ns;
};

static void send_more(struct sim *s, unsigned int host, struct sender *sender)
{
	for (; sender->sent < HOSTS - 1 && sender->sent - sender->completed < OUTSTANDING;
	     sender->sent++)
		SIM_CHECK(s,
			  sim_send(s, host, sender->others[sender->sent], MESSAGE_BYTES,
				   SLUICE_COMPLETION) == 0,
			  "the floor did not cover a send");
}

static void on_events(struct sim *s, unsigned int host, const struct sluice_event *events,
		      size_t count, void *arg)
{
	struct sender *sender = arg;

	sim_record(s, host, events, count, NULL);
	for (size_t i = 0; i < count; i++) {
		if (events[i].type == SLUICE_EVENT_SENT && ++sender->completed == HOSTS - 1)
			sender->done_ns = sim_now(s);
	}
	send_more(s, host, sender);
}

static void shuffle_others(struct sim *s, unsigned int host, struct sender *sender)
{
	for (unsigned int i = 0; i < HOSTS - 1; i++) {
		const uint64_t at = sim_random(s, i + 1);

		sender->others[i] = sender->others[at];
		sender->others[at] = i < host ? i : i + 1;
	}
}

START_TEST(a_thousand_endpoints_exchange_all_to_all)
{
	static struct sender senders[HOSTS];
	const struct sim_host_config config = { .options = { .max_peers = HOSTS,
							     .peer_timeout_ns = SLUICE_FOREVER } };
	struct sim *s = sim_create(NULL);
	uint64_t done_ns = 0;
	uint64_t resends = 0;

	for (unsigned int host = 0; host < HOSTS; host++)
		sim_add_host(s, &config);
	/* That is under three frames of buffer for each port. */
	sim_set_switch(s, &(struct sim_switch){ .gbit_per_s = 100, .buffer_bytes = 4 * MIB });
	for (unsigned int host = 1; host < HOSTS; host++) {
		for (unsigned int other = 0; other < host; other++)
			ck_assert_int_eq(sim_start_connect(s, host, other, NULL), 0);
		sim_run_for(s, 200 * SIM_US);
	}
	sim_run_for(s, SETTLE_NS);

	const uint64_t start_ns = sim_now(s);
	const struct sim_switch_counters before = sim_switch_counters(s);

	for (unsigned int host = 0; host < HOSTS; host++) {
		shuffle_others(s, host, &senders[host]);
		sim_set_handler(s, host, on_events, &senders[host]);
		send_more(s, host, &senders[host]);
	}
	sim_run_for(s, SETTLE_NS);
	for (unsigned int host = 0; host < HOSTS; host++) {
		ck_assert_uint_eq(sim_delivered(s, host), HOSTS - 1);
		ck_assert_uint_eq(senders[host].completed, HOSTS - 1);
		done_ns = max_u64(done_ns, senders[host].done_ns);
		resends += sim_stats(s, host).traffic.retransmits;
	}

	const uint64_t dropped = sim_switch_counters(s).dropped - before.dropped;
	const uint64_t forwarded = sim_switch_counters(s).forwarded - before.forwarded;
	const double goodput_gbit =
		(double)((HOSTS - 1) * MESSAGE_BYTES * 8) / (double)(done_ns - start_ns);

	printf("%d endpoints: done in %" PRIu64 " us, %.1f Gb/s each; %" PRIu64
	       " frames dropped and %" PRIu64 " resent, of %" PRIu64 "\n",
	       HOSTS, (done_ns - start_ns) / SIM_US, goodput_gbit, dropped, resends, forwarded);
	ck_assert_double_ge(goodput_gbit, 50);
	ck_assert_uint_le(resends, dropped);
	ck_assert_uint_le(dropped, forwarded / 100);
	sim_destroy(s);
}
END_TEST

void add_all_to_all_tests(TCase *tc)
{
	tcase_set_timeout(tc, 1200);
	tcase_add_test(tc, a_thousand_endpoints_exchange_all_to_all);
}

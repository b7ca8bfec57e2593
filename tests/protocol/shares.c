/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One peer, or one identity with every other slot, takes all that it can of something shared. SIM_A
 * then does just what that would have cost it. The liars of a gang are put in one account by hand;
 * the tests with real keys show that an identity's peers get there by themselves.
 */
#include "tests/protocol/liar.h"

#include "core/endpoint.h"

#define GANG	   8
#define TIMEOUT_NS (100 * SIM_MS)
#define LIAR_TAG   ((struct op_hdr){ .tag = 0xbad })
#define POOL	   ((struct sluice_cost){ 1024, 512 * KIB })
#define UNMATCHED  400

#define GOOD_KEY SIM_KEY("good", "1")
#define EVIL_KEY SIM_KEY("evil", "2")

/* The loop index of most tests. */
enum hostile {
	ONE_PEER,
	ONE_IDENTITY,
	HOSTILE_KINDS,
};

struct gang {
	struct sim *sim;
	struct liar *liars[GANG];
	unsigned int count;
};

static struct conn *conn_at_b(struct sim *s, unsigned int host)
{
	return &peers_by_handle(&sim_ep(s, SIM_B)->peers, handle_of(s, SIM_B, host))->conn;
}

static struct gang gang_of(unsigned int count, bool one_identity, struct sluice_options options)
{
	options.max_peers = GANG + 1;

	struct gang gang = { .sim = liars_world(&options), .count = count };

	for (unsigned int i = 0; i < count; i++) {
		gang.liars[i] = liar_connect(gang.sim);
		if (one_identity)
			stream_set_identity(&conn_at_b(gang.sim, gang.liars[i]->host)->stream, 1);
	}
	return gang;
}

static struct gang gang_new(enum hostile kind, struct sluice_options options)
{
	return gang_of(kind == ONE_PEER ? 1 : GANG, kind == ONE_IDENTITY, options);
}

/* Each sends, or only announces, until no more credit comes. */
static void gang_spend(const struct gang *gang, bool eager, enum opcode opcode, uint32_t len)
{
	for (unsigned int i = 0; i < gang->count; i++) {
		while (liar_affords(gang->liars[i], wire_message_cost(opcode, len, false))) {
			if (eager)
				liar_send(gang->liars[i], opcode, LIAR_TAG, len);
			else
				liar_announce(gang->liars[i], opcode, LIAR_TAG, len);
		}
	}
}

/* Let a tenth of the timeout pass, in which each shows that it is alive. */
static void gang_idle(const struct gang *gang)
{
	for (unsigned int i = 0; i < gang->count; i++)
		liar_ack(gang->liars[i]);
	sim_run_for(gang->sim, TIMEOUT_NS / 10);
}

static unsigned int gang_ended(const struct gang *gang)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < gang->count; i++)
		count += liar_peer(gang->liars[i])->ended;
	return count;
}

static uint64_t in_use(struct sim *s, enum resource resource)
{
	return sim_ep(s, SIM_B)->engine.streams.shares.of[resource].used;
}

static void expect_evicted(struct sim *s, unsigned int host, unsigned int other, const char *words)
{
	const struct sluice_event last = expect_end(s, host, other, -EDQUOT);

	ck_assert_ptr_nonnull(last.data);
	ck_assert_ptr_nonnull(strstr(last.data, words));
}

/* ---- Bulk space ---- */

START_TEST(a_hog_of_the_bulk_space_delays_no_large_message)
{
	const uint64_t bulk_bytes = _i == ONE_PEER ? MIB : 4 * MIB;
	const struct gang gang = gang_new(
		_i, (struct sluice_options){ .bulk_bytes = bulk_bytes, .receive_cap.sends = 16 });
	struct sim *s = gang.sim;
	const uint64_t start_ns = sim_now(s);

	gang_spend(&gang, false, OP_PLAIN, MIB);
	ck_assert_uint_eq(sim_usage(s, SIM_B).bulk_bytes, bulk_bytes);
	for (unsigned int i = 0; i < 20; i++)
		await_op(s, send_large_plain(s), 0);
	ck_assert_uint_lt(sim_now(s) - start_ns, SETTLE_NS);
	ck_assert_uint_eq(gang_ended(&gang), 0);
	ops_destroy(s);
}
END_TEST

/* No one of them is a hog, so there is no spare part to be had. */
START_TEST(peers_that_never_fill_their_bulk_space_are_evicted_once_another_waits)
{
	const struct gang gang = gang_of(PEER_SHARES, false,
					 (struct sluice_options){ .peer_timeout_ns = TIMEOUT_NS });
	struct sim *s = gang.sim;

	for (unsigned int i = 0; i < gang.count; i++)
		liar_announce(gang.liars[i], OP_PLAIN, LIAR_TAG, MIB);
	for (unsigned int i = 0; i < 100; i++)
		gang_idle(&gang);
	ck_assert_uint_eq(gang_ended(&gang), 0);

	const struct op *large = send_large_plain(s);
	const uint64_t start_ns = sim_now(s);

	while (large->turn == 0 && sim_now(s) - start_ns < 4 * TIMEOUT_NS)
		gang_idle(&gang);
	ck_assert_uint_ne(large->turn, 0);
	ck_assert_uint_ge(sim_now(s) - start_ns, 2 * TIMEOUT_NS);
	ck_assert_uint_eq(gang_ended(&gang), 1);
	ops_destroy(s);
}
END_TEST

/* Have SIM_B hold the next message of @host's, of @len bytes. */
static void hold_one(struct sim *s, unsigned int host, size_t len)
{
	sim_peer(s, SIM_B, host)->hold = true;
	transfer(s, host, SIM_B, len, 1);
	sim_peer(s, SIM_B, host)->hold = false;
}

/* With room for just one largest message, whoever holds anything is the hog. */
static struct sim *narrow_star(unsigned int count)
{
	struct sim *s = two_hosts(&(struct sim_config){ .keys = "" },
				  &(struct sim_host_config){ .options.bulk_bytes = MIB });

	sim_connect(s, SIM_A, SIM_B);
	for (unsigned int i = 0; i < count; i++)
		sim_connect(s, sim_add_host(s, NULL), SIM_B);
	return s;
}

START_TEST(a_hog_that_waits_only_for_others_keeps_its_place_in_line)
{
	struct sim *s = narrow_star(GANG);

	hold_one(s, SIM_A, 16 * KIB);
	for (unsigned int turn = 0; sim_peer(s, SIM_B, SIM_A)->delivered < 2; turn++) {
		ck_assert_uint_lt(turn, 300);
		for (unsigned int i = 0; i < GANG; i++)
			send_until_refused(s, SIM_C + i, SIM_B, 32 * KIB);
		if (turn == 100)
			ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 200 * KIB, 0), 0);
		sim_run_for(s, 10 * SIM_US);
	}
	sim_destroy(s);
}
END_TEST

/* ---- Receives from any peer ---- */

/* It computes, and only sends a little now and then, so it is heard but hears no grant. */
START_TEST(a_sender_that_holds_only_its_own_receive_is_not_evicted)
{
	struct sim *s = ops_pair_with(&(struct sim_config){ .keys = "" }, NULL,
				      &(struct sluice_options){ .peer_timeout_ns = TIMEOUT_NS });

	send_from(s, ops_add_sender(s), 2, SMALL_BYTES);
	send_ahead(s, 1, LARGE_BYTES);
	sim_set_mode(s, SIM_A, SIM_MANUAL);

	const struct op *receive = post_tag(s, 1, LARGE_BYTES);

	for (unsigned int i = 0; i < 14; i++) {
		ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, 8, 0), 0);
		sim_run_for(s, TIMEOUT_NS / 3);
	}
	resume(s, SIM_A);
	await_op(s, receive, 0);
	ops_destroy(s);
}
END_TEST

/* The application posts its one receive again each time that it fails. */
START_TEST(offers_never_honoured_give_up_the_receives_that_others_need)
{
	const struct gang gang =
		gang_new(_i, (struct sluice_options){ .peer_timeout_ns = TIMEOUT_NS });
	struct sim *s = gang.sim;

	for (unsigned int i = 0; i < 4 * gang.count; i++)
		liar_announce(gang.liars[i % gang.count], OP_TAGGED, LIAR_TAG, LARGE_BYTES);

	const struct op *send = send_tag(s, 1, SMALL_BYTES);

	for (unsigned int i = 0; i < gang.count; i++) {
		const struct op *receive = post(s, SLUICE_ANY_PEER, 0, ANY_TAG, LARGE_BYTES);
		const uint64_t limit_ns = sim_now(s) + 4 * TIMEOUT_NS;

		while (receive->turn == 0 && sim_now(s) < limit_ns)
			gang_idle(&gang);
		ck_assert_int_eq(receive->event.status, -ECONNABORTED);
		expect_evicted(s, SIM_B, gang.liars[i]->host, "sent none of the data");
	}
	expect_delivery(s, post(s, SLUICE_ANY_PEER, 0, ANY_TAG, LARGE_BYTES), send);
	ops_destroy(s);
}
END_TEST

/* A real sender has a receive for @len bytes, and a message of SIM_A's waits unmatched. */
static struct op *hold_a_receive(struct sim *s, unsigned int sender, size_t len)
{
	send_from(s, sender, 1, len);
	SIM_RUN_UNTIL(s, sim_stats(s, SIM_B).unmatched == 1, SIM_S);
	send_ahead(s, 2, SMALL_BYTES);
	return post(s, SLUICE_ANY_PEER, 0, ANY_TAG, len);
}

static enum sim_verdict drop_large_frames(struct sim *s, struct sim_frame *frame, void *arg)
{
	return frame->from == SIM_C && frame->len_bytes > 200 ? SIM_DROP : SIM_PASS;
}

static struct sim *impatient_pair(uint64_t timeout_ns)
{
	return ops_pair_with(&(struct sim_config){ .keys = "" }, NULL,
			     &(struct sluice_options){ .peer_timeout_ns = timeout_ns });
}

START_TEST(an_evicted_peer_is_told_why)
{
	struct sim *s = impatient_pair(TIMEOUT_NS);
	const unsigned int sender = ops_add_sender(s);

	sim_set_filter(s, drop_large_frames, NULL);
	await_op(s, hold_a_receive(s, sender, LARGE_BYTES), -ECONNABORTED);
	expect_evicted(s, SIM_B, sender, "We have evicted the peer");
	expect_evicted(s, sender, SIM_B, "none of the data that it had granted");
	ops_destroy(s);
}
END_TEST

START_TEST(a_sender_on_a_slow_and_lossy_link_is_not_evicted)
{
	struct sim *s = impatient_pair(TIMEOUT_NS);
	const unsigned int sender = ops_add_sender(s);

	*sim_link(s, sender, SIM_B) = (struct sim_link){ .delay_ns = 16 * SIM_MS, .loss = 0.2 };

	const struct op *receive = hold_a_receive(s, sender, MIB);

	sim_run_for(s, 5 * TIMEOUT_NS);
	ck_assert_uint_eq(receive->turn, 0);
	SIM_RUN_UNTIL(s, receive->turn != 0, 60 * SIM_S);
	ck_assert_int_eq(receive->event.status, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(a_sender_that_computes_for_minutes_with_no_timeout_is_not_evicted)
{
	struct sim *s = impatient_pair(SLUICE_FOREVER);
	const unsigned int sender = ops_add_sender(s);
	const struct op *receive = hold_a_receive(s, sender, LARGE_BYTES);

	sim_set_mode(s, sender, SIM_MANUAL);
	sim_run_for(s, 300 * SIM_S);
	ck_assert_uint_eq(receive->turn, 0);
	resume(s, sender);
	await_op(s, receive, 0);
	ops_destroy(s);
}
END_TEST

/* ---- The budgets for unmatched messages ---- */

static const struct sluice_options few_unmatched = {
	.max_unmatched = UNMATCHED,
	.unmatched_bytes = 64 * KIB,
	.receive_cap = { FLOOR_SENDS, 16 * KIB },
};

/* Far more than its credit covers come whole and unasked, and the last is the one awaited. */
static void expect_unmatched_room(struct sim *s)
{
	const struct op *sends[UNMATCHED / PEER_SHARES];

	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		sends[i] = send_tag(s, i, SMALL_BYTES);
		await_op(s, sends[i], 0);
	}
	for (size_t i = COUNT_OF(sends); i-- > 0;)
		collect(s, sends[i]);
}

START_TEST(a_hog_of_the_unmatched_budget_leaves_others_eager_and_unstalled)
{
	const struct gang gang = gang_new(_i, few_unmatched);

	gang_spend(&gang, true, OP_TAGGED, KIB);
	ck_assert_uint_eq(in_use(gang.sim, SHARED_UNMATCHED), UNMATCHED);
	ck_assert_uint_eq(gang.liars[0]->signals, SIGNAL_NO_EAGER | SIGNAL_UNMATCHED_FULL);
	expect_unmatched_room(gang.sim);
	ops_destroy(gang.sim);
}
END_TEST

/* It is told to stop later than the hog was, and has all its credit out by then. */
START_TEST(a_sender_beside_a_hog_that_obeys_the_signal_overdraws_nothing)
{
	const struct sluice_options options = { .unmatched_bytes = 4 * MIB,
						.pool = { 4096, MIB },
						.receive_cap = { 4096, MIB } };
	struct sim *s = ops_pair_with(&(struct sim_config){ .keys = "" }, NULL, &options);
	const unsigned int hog = ops_add_sender(s);

	for (unsigned int i = 0; i < 1100; i++)
		send_from(s, hog, 0, 4 * KIB);
	sim_run_for(s, SETTLE_NS);
	sim_link(s, SIM_A, SIM_B)->delay_ns = SIM_MS;
	transfer(s, SIM_A, SIM_B, 4 * KIB, 5000);
	for (unsigned int i = 0; i < 1000; i++)
		send_tag(s, 1, 4 * KIB);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched, 2100);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_overflows, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(offers_that_a_hog_never_grants_leave_ours_to_others_their_credit)
{
	const struct gang gang = gang_new(
		_i, (struct sluice_options){ .max_unmatched = UNMATCHED, .pool = { 4, 4 * KIB } });
	struct sim *s = gang.sim;
	struct sluice_endpoint *ep = sim_ep(s, SIM_B);

	for (unsigned int i = 0; i < 2 * UNMATCHED; i++) {
		struct liar *liar = gang.liars[i % gang.count];
		struct op *offer = op_source(0, LARGE_BYTES);
		const int err = sluice_send_tagged(ep, liar_peer(liar)->handle, &offer->iov, 1, 0,
						   0, offer, SLUICE_COMPLETION);

		ck_assert(err == 0 || err == -EAGAIN);
		liar_ack(liar);
	}
	ck_assert_uint_eq(in_use(s, SHARED_OFFERS), UNMATCHED);
	for (unsigned int i = 0; i < UNMATCHED / PEER_SHARES; i++) {
		struct op *offer = op_source(0, LARGE_BYTES);

		ck_assert_int_eq(sluice_send_tagged(ep, sender_of(s), &offer->iov, 1, 0, 0, offer,
						    SLUICE_COMPLETION),
				 0);
		sim_run_for(s, 10 * SIM_RTT_NS);
	}
	ck_assert_uint_eq(sim_stats(s, SIM_A).unmatched, UNMATCHED / PEER_SHARES);
	ops_destroy(s);
}
END_TEST

START_TEST(an_account_is_used_again_once_its_peer_and_its_messages_are_gone)
{
	struct sim *s = impatient_pair(TIMEOUT_NS);
	const struct shares *shares = &sim_ep(s, SIM_B)->engine.streams.shares;
	const uint32_t before = shares->account_count;

	for (unsigned int i = 0; i < 10; i++) {
		const struct op *send = send_ahead(s, i, SMALL_BYTES);

		disconnect(s, SIM_A, SIM_B, 0, 0);
		sim_run_for(s, SETTLE_NS);
		sim_connect(s, SIM_A, SIM_B);
		ck_assert_uint_eq(stream_account(&conn_at_b(s, SIM_A)->stream)->held[SHARED_EAGER],
				  0);
		ck_assert_uint_eq(shares->account_count, before + 1);
		expect_delivery(s, post(s, SLUICE_ANY_PEER, i, 0, SMALL_BYTES), send);
	}
	ops_destroy(s);
}
END_TEST

/* ---- Credit pools and backlogs ---- */

static void expect_a_quarter_of_the_pool(struct sim *s, unsigned int from, unsigned int to)
{
	struct sluice_endpoint *ep = sim_ep(s, from);
	const struct sluice_cost wanted = { POOL.sends / PEER_SHARES, POOL.bytes / PEER_SHARES };

	ck_assert_int_eq(sluice_notify_credits(ep, handle_of(s, from, to), wanted), 0);
	SIM_RUN_UNTIL(s, sim_peer(s, from, to)->credit_events > 0, SETTLE_NS);
	ck_assert_uint_ge(credits_of(s, from, to).sends, wanted.sends);
}

START_TEST(credit_that_a_hog_never_returns_holds_nobody_to_the_floor)
{
	const struct gang gang = gang_new(
		_i, (struct sluice_options){ .pool = POOL, .receive_cap = { 4096, 4 * MIB } });

	for (unsigned int i = 0; i < gang.count; i++)
		liar_say(gang.liars[i], &(uint8_t){ RECORD_REQUEST }, 1);
	ck_assert_uint_eq(in_use(gang.sim, SHARED_RX_POOL), POOL.sends);
	expect_a_quarter_of_the_pool(gang.sim, SIM_A, SIM_B);
	ops_destroy(gang.sim);
}
END_TEST

/* A lone peer may borrow only a quarter, and have a quarter of the backlogs. */
START_TEST(a_hog_that_never_acknowledges_leaves_others_send_credit_and_a_backlog)
{
	const struct sluice_cost backlog = { 32, 16 * KIB };
	const struct gang gang =
		gang_new(_i, (struct sluice_options){ .pool = POOL, .backlog = backlog });
	struct sim *s = gang.sim;
	const uint64_t takers = _i == ONE_PEER ? 1 : PEER_SHARES;

	for (unsigned int i = 0; i < gang.count; i++) {
		while (sluice_inject(sim_ep(s, SIM_B), liar_peer(gang.liars[i])->handle, NULL, 0, 0,
				     SLUICE_QUEUE) == 0)
			;
	}
	ck_assert_uint_eq(in_use(s, SHARED_TX_POOL), takers * POOL.sends / PEER_SHARES);
	ck_assert_uint_eq(in_use(s, SHARED_BACKLOG), takers * backlog.sends);

	/* Give SIM_B the receiver's credit, so that only its own memory is in question. */
	expect_a_quarter_of_the_pool(s, SIM_B, SIM_A);
	while (inject_checked(s, SIM_B, SIM_A, 0, SLUICE_QUEUE) == 0)
		;
	ck_assert_uint_eq(credits_of(s, SIM_B, SIM_A).backlog, backlog.sends);
	ops_destroy(s);
}
END_TEST

/* ---- The table of packets in flight ---- */

/* The time that SIM_A takes to get a region. */
static uint64_t get_ns(struct sim *s, const struct op *region)
{
	const uint64_t start_ns = sim_now(s);

	await_op(s, start_access(s, SLUICE_OP_GET, region->tag, 0, MIB, 0), 0);
	return sim_now(s) - start_ns;
}

/* Acks of what never came would open their windows this far. */
START_TEST(a_hog_of_the_packets_in_flight_slows_no_bulk_data)
{
	const struct gang gang = gang_new(_i, (struct sluice_options){ 0 });
	struct sim *s = gang.sim;
	const struct op *region = region_new(s, HUGE_BYTES, BOTH_RIGHTS);
	const uint64_t alone_ns = get_ns(s, region);

	for (unsigned int i = 0; i < gang.count; i++) {
		struct path *path = &conn_at_b(s, gang.liars[i]->host)->path;

		path->congestion.fixed = true;
		path->congestion.window_packets = (SHARED_SENT_PACKETS + 1000) / gang.count;
		path->congestion.window_bytes = GIB;
		for (unsigned int gets = 0; gets < 32 / gang.count; gets++) {
			ck_assert(liar_affords(gang.liars[i], WIRE_ANNOUNCE_COST));
			liar_announce(gang.liars[i], OP_GET, (struct op_hdr){ .key = region->tag },
				      HUGE_BYTES);
		}
	}
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_ep(s, SIM_B)->engine.sent.packet_count, SHARED_SENT_PACKETS);
	ck_assert_uint_le(get_ns(s, region), 2 * alone_ns);
	ops_destroy(s);
}
END_TEST

/* ---- Incast ---- */

static void claim_a_low_window(struct liar *liar)
{
	liar_load(liar,
		  (struct chunk){ .type = RECORD_RESULT, .marks = RECORD_URGENT | RECORD_SQUEEZED },
		  NULL);
}

START_TEST(incast_within_one_identity_is_reported_to_it_alone)
{
	const bool one_identity = _i;
	const struct gang gang = gang_of(2, one_identity, (struct sluice_options){ 0 });
	struct sim *s = gang.sim;
	struct liar *bystander = liar_connect(s);

	for (unsigned int i = 0; i < 4; i++)
		claim_a_low_window(gang.liars[i % 2]);
	liar_say(bystander, &(uint8_t){ RECORD_PING }, 1);
	sim_run_for(s, 2 * WIRE_MAX_ACK_DELAY_NS);
	ck_assert_uint_gt(gang.liars[0]->incast_reports, 0);
	ck_assert_uint_eq(bystander->incast_reports > 0, !one_identity);
	ops_destroy(s);
}
END_TEST

/* ---- Endpoints with keys ---- */

static unsigned int add_keyed(struct sim *s, const char *keys, struct sluice_options options)
{
	return sim_add_host(s, &(struct sim_host_config){
				       .keys = keys, .options = options, .handler = ops_record });
}

static unsigned int add_evil(struct sim *s)
{
	return add_keyed(s, EVIL_KEY, (struct sluice_options){ .max_peers = 1 });
}

/* SIM_A is good, and has not connected. SIM_B has both keys, and SIM_C is evil. */
static struct sim *keyed_world(struct sluice_options options)
{
	struct sim *s = sim_create(NULL);

	add_keyed(s, GOOD_KEY, (struct sluice_options){ 0 });
	add_keyed(s, GOOD_KEY EVIL_KEY, options);
	add_evil(s);
	return s;
}

static void expect_full(struct sim *s, unsigned int host)
{
	ck_assert_int_eq(sim_start_connect(s, host, SIM_B, NULL), 0);
	expect_end(s, host, SIM_B, -EUSERS);
}

START_TEST(the_identity_with_most_peers_yields_slots_down_to_an_equal_share)
{
	struct sim *s = keyed_world((struct sluice_options){ .max_peers = 4 });
	unsigned int evil[4];

	for (size_t i = 0; i < COUNT_OF(evil); i++) {
		sim_connect(s, evil[i] = add_evil(s), SIM_B);
		transfer(s, evil[i], SIM_B, 0, 1);
	}
	expect_full(s, SIM_C);
	transfer(s, evil[0], SIM_B, 0, 1);

	sim_connect(s, SIM_A, SIM_B);
	expect_evicted(s, SIM_B, evil[1], "its identity had the most");
	expect_evicted(s, evil[1], SIM_B, "our identity had the most");
	expect_full(s, add_evil(s));
	sim_connect(s, add_keyed(s, GOOD_KEY, (struct sluice_options){ 0 }), SIM_B);
	expect_evicted(s, evil[2], SIM_B, "our identity had the most");
	expect_full(s, add_keyed(s, GOOD_KEY, (struct sluice_options){ 0 }));
	transfer(s, evil[0], SIM_B, 0, 1);
	transfer(s, SIM_A, SIM_B, 0, 1);
	ops_destroy(s);
}
END_TEST

START_TEST(a_peer_that_only_receives_is_not_taken_for_idle)
{
	struct sim *s = keyed_world((struct sluice_options){ .max_peers = 2 });
	const unsigned int reader = add_evil(s);

	sim_connect(s, reader, SIM_B);
	sim_connect(s, SIM_C, SIM_B);
	transfer(s, SIM_C, SIM_B, 0, 1);
	sim_run_for(s, SIM_S);
	transfer(s, SIM_B, reader, 0, 1);
	sim_connect(s, SIM_A, SIM_B);
	expect_evicted(s, SIM_B, SIM_C, "its identity had the most");
	ops_destroy(s);
}
END_TEST

/* Connect, send more than the budget has room for, and vanish. False if it is not let in. */
static bool leave_messages(struct sim *s, unsigned int host)
{
	const struct sluice_connect_options brief = { .timeout_ns = SETTLE_NS };
	const struct sim_peer *peer = sim_peer(s, host, SIM_B);

	ck_assert_int_eq(sim_start_connect(s, host, SIM_B, &brief), 0);
	SIM_RUN_UNTIL(s, peer->connected || peer->ended, SIM_S);
	if (peer->ended)
		return false;
	for (unsigned int i = 0; i < UNMATCHED; i++) {
		while (try_send(s, host, op_source(LIAR_TAG.tag, 8), 0) == 0)
			;
		sim_run_for(s, 10 * SIM_RTT_NS);
	}
	disconnect(s, host, SIM_B, 0, SLUICE_ABORT);
	sim_run_for(s, SETTLE_NS);
	return true;
}

START_TEST(messages_that_outlast_their_senders_count_against_their_identity)
{
	struct sluice_options options = few_unmatched;

	options.max_peers = 2;

	struct sim *s = keyed_world(options);
	const uint32_t slot_count = sim_ep(s, SIM_B)->peers.slot_count;

	while (leave_messages(s, add_evil(s)))
		ck_assert_uint_lt(sim_usage(s, SIM_B).peer_slots, slot_count);
	ck_assert_uint_eq(in_use(s, SHARED_UNMATCHED), UNMATCHED);
	ck_assert_uint_gt(sim_usage(s, SIM_B).peer_slots, options.max_peers);
	sim_connect(s, SIM_A, SIM_B);
	expect_unmatched_room(s);

	while (try_post(s, SLUICE_ANY_PEER, LIAR_TAG.tag, 0, op_sink(8)) == 0 &&
	       sim_stats(s, SIM_B).unmatched > 0)
		;
	sim_poll(s, SIM_B);
	sim_connect(s, SIM_C, SIM_B);
	ops_destroy(s);
}
END_TEST

/* Have SIM_C put with a new key each time, or with one dead key, as fast as it may. */
static void guess_for(struct sim *s, uint64_t duration_ns, bool one_key)
{
	const uint64_t end_ns = sim_now(s) + duration_ns;

	do {
		while (sluice_put(sim_ep(s, SIM_C), handle_of(s, SIM_C, SIM_B), NULL, 0,
				  one_key ? 1 : sim_random(s, UINT64_MAX), 0, 0, NULL, 0) == 0)
			;
	} while (sim_step(s, end_ns) && (!one_key || sim_stats(s, SIM_B).accesses_refused < 80000));
}

static void ignore_puts(struct sim *s, unsigned int host, const struct sluice_event *events,
			size_t count, void *arg)
{
	for (size_t i = 0; i < count; i++) {
		if (events[i].type != SLUICE_EVENT_PUT_DONE)
			sim_record(s, host, &events[i], 1, arg);
	}
}

static struct sim *guessers_world(void)
{
	struct sim *s = keyed_world((struct sluice_options){ 0 });

	sim_set_handler(s, SIM_C, ignore_puts, NULL);
	sim_connect(s, SIM_A, SIM_B);
	sim_connect(s, SIM_C, SIM_B);
	return s;
}

START_TEST(an_identity_guesses_ten_thousand_keys_a_second_however_often_it_connects)
{
	struct sim *s = guessers_world();
	const struct sim_peer *guesser = sim_peer(s, SIM_C, SIM_B);
	const struct sluice_connect_options brief = { .timeout_ns = SETTLE_NS };

	guess_for(s, SIM_S, false);
	ck_assert_uint_gt(sim_stats(s, SIM_B).accesses_refused, 65536 + 5000);
	ck_assert_uint_le(sim_stats(s, SIM_B).accesses_refused, 65536 + 10000 + 4096);
	ck_assert(!guesser->ended);
	await_op(s, start_access(s, SLUICE_OP_PUT, 1, 0, 8, 0), -EACCES);

	/* Each connection brings new credit, until the identity is made to wait. */
	for (unsigned int i = 0; !guesser->ended; i++) {
		ck_assert_uint_lt(i, 30);
		guess_for(s, 5 * SIM_MS, false);
		sim_restart(s, SIM_C);
		sim_set_handler(s, SIM_C, ignore_puts, NULL);
		ck_assert_int_eq(sim_start_connect(s, SIM_C, SIM_B, &brief), 0);
		SIM_RUN_UNTIL(s, guesser->connected || guesser->ended, SIM_S);
	}
	ck_assert_uint_le(sim_stats(s, SIM_B).accesses_refused, 2 * 65536 + 15000 + 4096);
	sim_run_for(s, SIM_S);
	sim_connect(s, SIM_C, SIM_B);
	ops_destroy(s);
}
END_TEST

START_TEST(to_repeat_a_dead_key_is_no_guess)
{
	struct sim *s = guessers_world();

	guess_for(s, 200 * SIM_MS, true);
	ck_assert_uint_ge(sim_stats(s, SIM_B).accesses_refused, 80000);
	ops_destroy(s);
}
END_TEST

START_TEST(keys_that_were_lately_good_are_no_guesses)
{
	struct sim *s = guessers_world();
	sluice_key_t keys[2];

	for (size_t i = 0; i < COUNT_OF(keys); i++)
		keys[i] = region_new(s, 8, BOTH_RIGHTS)->tag;
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		ck_assert_int_eq(sluice_deregister(sim_ep(s, SIM_B), keys[i]), 0);
	for (size_t i = 0; i < 10; i++)
		await_op(s, start_access(s, SLUICE_OP_PUT, keys[i % 2], 0, 8, 0), -EACCES);
	ck_assert_uint_eq(stream_account(&conn_at_b(s, SIM_A)->stream)->guesses_paid_ns, 0);
	ops_destroy(s);
}
END_TEST

/* ---- A region for one peer ---- */

START_TEST(a_region_for_one_peer_refuses_every_other)
{
	struct sim *s = ops_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_B);
	const size_t len = _i == 0 ? SMALL_BYTES : LARGE_BYTES;
	const unsigned int other = ops_add_sender(s);
	const sluice_peer_t owner = sender_of(s);
	struct op *region = op_sink(len);
	void *base = region->iov.iov_base;
	sluice_key_t key;

	ck_assert_int_eq(sluice_register_for(ep, 0, base, len, BOTH_RIGHTS, NULL, &key), -EBADF);
	ck_assert_int_eq(sluice_register_for(NULL, owner, base, len, BOTH_RIGHTS, NULL, &key),
			 -EINVAL);
	ck_assert_int_eq(sluice_register_for(ep, owner, base, len, 0, NULL, &key), -EINVAL);
	ck_assert_int_eq(sluice_register_for(ep, handle_of(s, SIM_B, other), base, len, BOTH_RIGHTS,
					     NULL, &key),
			 0);
	await_op(s, start_access(s, SLUICE_OP_PUT, key, 0, len, 0), -EACCES);
	await_op(s, start_access(s, SLUICE_OP_GET, key, 0, len, 0), -EACCES);
	ck_assert(is_zero(base, len));

	ck_assert_int_eq(sluice_register_for(ep, owner, base, len, BOTH_RIGHTS, NULL, &key), 0);

	const struct op *put = start_access(s, SLUICE_OP_PUT, key, 0, len, 0);
	const struct op *get = start_access(s, SLUICE_OP_GET, key, 0, len, 0);

	await_op(s, get, 0);
	ck_assert_mem_eq(get->iov.iov_base, put->iov.iov_base, len);

	/* The same host comes back, and gets the same slot. */
	disconnect(s, SIM_A, SIM_B, 0, 0);
	sim_run_for(s, SETTLE_NS);
	sim_connect(s, SIM_A, SIM_B);
	ck_assert_uint_eq((uint32_t)sender_of(s), (uint32_t)owner);
	await_op(s, start_access(s, SLUICE_OP_PUT, key, 0, len, 0), -EACCES);
	await_op(s, start_access(s, SLUICE_OP_GET, key, 0, len, 0), -EACCES);
	ck_assert_mem_eq(base, put->iov.iov_base, len);
	ck_assert_int_eq(sluice_deregister(ep, key), 0);
	ck_assert_int_eq(sluice_register_for(ep, owner, base, len, BOTH_RIGHTS, NULL, &key),
			 -EPIPE);
	ops_destroy(s);
}
END_TEST

void add_shares_tests(TCase *tc)
{
	tcase_add_loop_test(tc, a_hog_of_the_bulk_space_delays_no_large_message, 0, HOSTILE_KINDS);
	tcase_add_test(tc, peers_that_never_fill_their_bulk_space_are_evicted_once_another_waits);
	tcase_add_loop_test(tc, offers_never_honoured_give_up_the_receives_that_others_need, 0,
			    HOSTILE_KINDS);
	tcase_add_test(tc, a_hog_that_waits_only_for_others_keeps_its_place_in_line);
	tcase_add_test(tc, a_sender_that_holds_only_its_own_receive_is_not_evicted);
	tcase_add_test(tc, a_sender_beside_a_hog_that_obeys_the_signal_overdraws_nothing);
	tcase_add_test(tc, a_peer_that_only_receives_is_not_taken_for_idle);
	tcase_add_test(tc, keys_that_were_lately_good_are_no_guesses);
	tcase_add_test(tc, an_evicted_peer_is_told_why);
	tcase_add_test(tc, a_sender_on_a_slow_and_lossy_link_is_not_evicted);
	tcase_add_test(tc, a_sender_that_computes_for_minutes_with_no_timeout_is_not_evicted);
	tcase_add_loop_test(tc, a_hog_of_the_unmatched_budget_leaves_others_eager_and_unstalled, 0,
			    HOSTILE_KINDS);
	tcase_add_loop_test(tc, offers_that_a_hog_never_grants_leave_ours_to_others_their_credit, 0,
			    HOSTILE_KINDS);
	tcase_add_test(tc, an_account_is_used_again_once_its_peer_and_its_messages_are_gone);
	tcase_add_loop_test(tc, credit_that_a_hog_never_returns_holds_nobody_to_the_floor, 0,
			    HOSTILE_KINDS);
	tcase_add_loop_test(tc,
			    a_hog_that_never_acknowledges_leaves_others_send_credit_and_a_backlog,
			    0, HOSTILE_KINDS);
	tcase_add_loop_test(tc, a_hog_of_the_packets_in_flight_slows_no_bulk_data, 0,
			    HOSTILE_KINDS);
	tcase_add_loop_test(tc, incast_within_one_identity_is_reported_to_it_alone, 0, 2);
	tcase_add_test(tc, the_identity_with_most_peers_yields_slots_down_to_an_equal_share);
	tcase_add_test(tc, messages_that_outlast_their_senders_count_against_their_identity);
	tcase_add_test(tc,
		       an_identity_guesses_ten_thousand_keys_a_second_however_often_it_connects);
	tcase_add_test(tc, to_repeat_a_dead_key_is_no_guess);
	tcase_add_loop_test(tc, a_region_for_one_peer_refuses_every_other, 0, 2);
}

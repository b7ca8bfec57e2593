/* SPDX-License-Identifier: BSD-3-Clause */
/* A peer is not its address: hosts that have several, NATs that change their minds, and liars. */
#include "core/endpoint.h"
#include "drivers/base.h"
#include "drivers/net/addr.h"
#include "tests/protocol/scenario.h"

/* ---- Several addresses ---- */

struct counts {
	unsigned int opened;
	unsigned int ended;
	unsigned int messages;
};

/* The checked traffic knows one connection between two hosts, so these only count. */
static void count_events(struct sim *s, unsigned int host, const struct sluice_event *events,
			 size_t count, void *arg)
{
	struct counts *counts = (struct counts *)arg + host;

	for (size_t i = 0; i < count; i++) {
		counts->opened += events[i].type == SLUICE_EVENT_CONNECTED ||
				  events[i].type == SLUICE_EVENT_INCOMING;
		counts->ended += events[i].type == SLUICE_EVENT_DISCONNECTED;
		counts->messages += events[i].type == SLUICE_EVENT_MESSAGE;
	}
}

static struct sim *hosts_that_count(struct counts counts[2])
{
	/* The simulated device cannot vouch for its second address, which a key would ask it to. */
	const char *keys =
		getenv("SLUICE_SIM_SEALED") ? "all " SIM_8_TIMES(SIM_8_TIMES("1")) " nat\n" : NULL;

	return two_hosts(&(struct sim_config){ .keys = keys },
			 &(struct sim_host_config){ .handler = count_events, .arg = counts });
}

static sluice_peer_t call(struct sim *s, unsigned int from, unsigned int to, enum sim_face face)
{
	sluice_peer_t handle;

	ck_assert_int_eq(
		sluice_connect(sim_ep(s, from), sim_address_at(s, to, face), NULL, &handle), 0);
	return handle;
}

static void greet(struct sim *s, unsigned int host, sluice_peer_t peer)
{
	ck_assert_int_eq(sluice_inject(sim_ep(s, host), peer, "x", 1, 0, 0), 0);
	sim_run_for(s, SETTLE_NS);
}

static void hang_up(struct sim *s)
{
	sim_close(s, SIM_A, SETTLE_NS);
	sim_close(s, SIM_B, SETTLE_NS);
	sim_destroy(s);
}

static enum sim_verdict count_from_alias(struct sim *s, struct sim_frame *frame, void *arg)
{
	*(unsigned int *)arg += frame->from == SIM_B && frame->source.face == SIM_ALIAS;
	return SIM_PASS;
}

START_TEST(two_addresses_of_one_listener_make_two_connections)
{
	struct counts counts[2] = { 0 };
	struct sim *s = hosts_that_count(counts);
	const sluice_peer_t first = call(s, SIM_A, SIM_B, SIM_FIRST_NIC);
	unsigned int from_alias = 0;

	sim_run_for(s, (uint64_t)_i * SIM_DELAY_NS);

	const sluice_peer_t second = call(s, SIM_A, SIM_B, SIM_ALIAS);

	sim_run_for(s, SETTLE_NS);
	sim_set_filter(s, count_from_alias, &from_alias);
	greet(s, SIM_A, first);
	ck_assert_uint_eq(from_alias, 0);
	greet(s, SIM_A, second);
	ck_assert_uint_eq(from_alias, 1);
	ck_assert_mem_eq(counts, ((struct counts[]){ { 2, 0, 0 }, { 2, 0, 2 } }), sizeof(counts));
	ck_assert_uint_eq(call(s, SIM_A, SIM_B, SIM_FIRST_NIC), first);
	ck_assert_uint_eq(call(s, SIM_A, SIM_B, SIM_ALIAS), second);

	/* A restart is still seen, at the address that it calls. */
	sim_restart(s, SIM_A);
	call(s, SIM_A, SIM_B, SIM_ALIAS);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(counts[SIM_B].ended, 1);
	hang_up(s);
}
END_TEST

/* Its next connection is the younger of the two, and a second such handle would fight with it. */
START_TEST(of_two_connections_to_one_address_only_one_redials)
{
	const struct sluice_connect_options lasting = { .size = sizeof(lasting),
							.flags = SLUICE_RECONNECT };
	struct counts counts[2] = { 0 };
	struct sim *s = hosts_that_count(counts);
	const sluice_peer_t first = call(s, SIM_A, SIM_B, SIM_FIRST_NIC);
	sluice_peer_t handles[2];

	sim_run_for(s, SETTLE_NS);
	call(s, SIM_A, SIM_B, SIM_ALIAS);
	sim_run_for(s, SETTLE_NS);
	for (size_t i = 0; i < COUNT_OF(handles); i++) {
		ck_assert_int_eq(sluice_connect(sim_ep(s, SIM_B),
						sim_address_at(s, SIM_A, SIM_FIRST_NIC), &lasting,
						&handles[i]),
				 0);
		if (i == 0)
			ck_assert_int_eq(sluice_disconnect(sim_ep(s, SIM_A), first, 0, 0), 0);
		sim_run_for(s, 5 * SIM_S);
	}
	ck_assert_uint_eq(handles[1], handles[0]);
	ck_assert_uint_eq(counts[SIM_B].opened, 3);
	hang_up(s);
}
END_TEST

#define MESH_DELAYS 12

START_TEST(a_mesh_that_is_published_at_second_addresses_resets_nothing)
{
	struct counts counts[2] = { 0 };
	struct sim *s = hosts_that_count(counts);
	const enum sim_face faces[2] = { _i & 1 ? SIM_ALIAS : SIM_FIRST_NIC,
					 _i & 2 ? SIM_ALIAS : SIM_FIRST_NIC };
	const sluice_peer_t from_a = call(s, SIM_A, SIM_B, faces[SIM_B]);

	sim_run_for(s, (uint64_t)_i / 4 * SIM_DELAY_NS / 2);

	const sluice_peer_t from_b = call(s, SIM_B, SIM_A, faces[SIM_A]);

	sim_run_for(s, SETTLE_NS);
	greet(s, SIM_A, from_a);
	greet(s, SIM_B, from_b);
	ck_assert_mem_eq(&counts[SIM_A], &counts[SIM_B], sizeof(*counts));
	ck_assert_uint_eq(counts[SIM_A].ended, 0);
	ck_assert_uint_eq(counts[SIM_A].messages, 1);
	ck_assert_uint_eq(call(s, SIM_A, SIM_B, faces[SIM_B]), from_a);
	ck_assert_uint_eq(call(s, SIM_B, SIM_A, faces[SIM_A]), from_b);
	hang_up(s);
}
END_TEST

/* ---- NATs ---- */

/* SIM_A is behind one. */
static struct sim *client_and_server(const struct sim_config *config)
{
	struct sim *s = sim_create(config);

	sim_add_host(s, &(struct sim_host_config){ .port.behind_nat = true });
	sim_add_host(s, NULL);
	sim_connect(s, SIM_A, SIM_B);
	return s;
}

static void expect_known_at_its_nat(struct sim *s)
{
	char text[SLUICE_ADDRESS_MAX];

	ck_assert_int_eq(sluice_peer_address(sim_ep(s, SIM_B), handle_of(s, SIM_B, SIM_A), text,
					     sizeof(text)),
			 0);
	ck_assert_str_eq(text, sim_address_at(s, SIM_A, SIM_NAT));
}

/* Bits of @_i: the server has the data, the address changes too, and the path is long. */
START_TEST(a_busy_connection_follows_its_nat_within_100_ms)
{
	struct sim *s =
		client_and_server(&(struct sim_config){ .link.delay_ns = _i & 4 ? 2 * SIM_MS : 0 });
	const unsigned int from = _i & 1;

	for (uint64_t round = 1; round <= 3; round++) {
		transfer(s, from, !from, 1000, 300);
		send_until_refused(s, from, !from, 1000);
		sim_rebind(s, SIM_A, _i & 2);
		run_flows(s, &(struct flow){ from, !from, 1000, 20, SLUICE_COMPLETION }, 1,
			  100 * SIM_MS);
		SIM_RUN_UNTIL(s, sim_stats(s, SIM_B).moves == round, 100 * SIM_MS);
		expect_known_at_its_nat(s);
	}
	transfer_both_ways(s);
	sim_destroy(s);
}
END_TEST

START_TEST(a_subscriber_that_only_acknowledges_follows_within_100_ms)
{
	struct sim *s = client_and_server(NULL);

	for (int i = 0; i < 40; i++) {
		if (i % 10 == 9)
			sim_rebind(s, SIM_A, false);
		run_flows(s, &(struct flow){ SIM_B, SIM_A, 32, 1, _i ? SLUICE_COMPLETION : 0 }, 1,
			  100 * SIM_MS);
		sim_run_for(s, 20 * SIM_MS);
	}
	ck_assert_uint_eq(sim_stats(s, SIM_B).moves, 4);
	sim_destroy(s);
}
END_TEST

struct first_answer {
	bool challenged;
	bool dropped;
};

static enum sim_verdict lose_first_answer(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct first_answer *answer = arg;

	answer->challenged |= frame->to == SIM_A && frame->destination.shift != 0;
	if (frame->from != SIM_A || !answer->challenged || answer->dropped)
		return SIM_PASS;
	answer->dropped = true;
	return SIM_DROP;
}

/* The packet that has the challenge also answers the client, which then stops claiming. */
START_TEST(a_claim_outlasts_the_loss_of_the_response_that_proves_it)
{
	struct sim *s = client_and_server(NULL);
	struct first_answer heard = { 0 };

	transfer(s, SIM_B, SIM_A, 1000, 300);
	sim_rebind(s, SIM_A, false);
	ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, 32, 0), 0);
	sim_set_filter(s, lose_first_answer, &heard);
	SIM_RUN_UNTIL(s, heard.dropped, 100 * SIM_MS);
	SIM_RUN_UNTIL(s, sim_stats(s, SIM_B).moves == 1, 100 * SIM_MS);
	sim_destroy(s);
}
END_TEST

/* Each round of the client's own challenges leaves it no buffer when the server's comes. */
START_TEST(a_response_that_finds_the_link_full_leaves_once_there_is_room)
{
	struct sim *s = client_and_server(NULL);

	sim_port(s, SIM_A)->tx_buffers = 2;
	sim_port(s, SIM_A)->free_delay_ns = (uint64_t)_i * SIM_DELAY_NS;
	transfer(s, SIM_A, SIM_B, 1000, 300);
	sim_run_for(s, SETTLE_NS);
	sim_rebind(s, SIM_A, false);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, 0), 0);
	SIM_RUN_UNTIL(s, sim_stats(s, SIM_B).moves == 1, SIM_MS);
	transfer_both_ways(s);
	sim_destroy(s);
}
END_TEST

START_TEST(an_idle_connection_follows_before_its_timeout)
{
	struct sim *s = client_and_server(NULL);

	sim_run_for(s, SIM_S);
	sim_rebind(s, SIM_A, true);
	sim_run_for(s, 30 * SIM_S);
	expect_known_at_its_nat(s);
	transfer_both_ways(s);
	sim_destroy(s);
}
END_TEST

START_TEST(the_old_address_is_left_alone_and_is_free_for_another)
{
	struct sim *s = client_and_server(NULL);
	char old[SLUICE_ADDRESS_MAX];
	sluice_peer_t other;

	(void)snprintf(old, sizeof(old), "%s", sim_address_at(s, SIM_A, SIM_NAT));
	sim_rebind(s, SIM_A, true);
	transfer_both_ways(s);
	sim_run_for(s, SETTLE_NS);

	const uint64_t misdirected = sim_counters(s)->misdirected;

	sim_run_for(s, 30 * SIM_S);
	ck_assert_uint_eq(sim_counters(s)->misdirected, misdirected);
	ck_assert_int_eq(sluice_connect(sim_ep(s, SIM_B), old, NULL, &other), 0);
	ck_assert_uint_ne(other, handle_of(s, SIM_B, SIM_A));
	sim_kill(s, SIM_B);
	sim_destroy(s);
}
END_TEST

/* ---- Liars ---- */

/* SIM_C is the third party. It never polls, and these count what reaches it. */
struct scene {
	uint64_t lie_bytes;
	uint64_t victim_bytes;
	uint16_t longest_bytes;
	bool relays; /* it passes on to SIM_A what it gets */
};

static bool scene_count(struct sim *s, struct scene *scene, struct sim_frame *frame)
{
	if (frame->to != SIM_C)
		return false;
	scene->victim_bytes += frame->len_bytes + INET_HEADERS_BYTES;
	scene->longest_bytes = MAX(scene->longest_bytes, frame->len_bytes);
	if (scene->relays)
		sim_release(s, sim_frame_new(s, SIM_B, SIM_A, frame->data, frame->len_bytes), 0);
	return true;
}

static struct sim *scene_open(struct scene *scene, sim_filter_fn *filter)
{
	struct sim *s = sim_connected_pair();

	sim_add_host(s, &(struct sim_host_config){ .mode = SIM_MANUAL });
	sim_set_filter(s, filter, scene);
	return s;
}

static enum sim_verdict spoof_all(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct scene *scene = arg;

	if (frame->from == SIM_A) {
		frame->from = SIM_C;
		scene->lie_bytes += frame->len_bytes + INET_HEADERS_BYTES;
		return SIM_PASS;
	}
	scene_count(s, scene, frame);
	return SIM_DROP;
}

/* The peer itself lies, so keys make no difference. It even acknowledges, but it has no token. */
START_TEST(a_forged_source_draws_no_data_and_no_flood)
{
	struct scene scene = { 0 };
	struct sim *s = scene_open(&scene, spoof_all);

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, 0), 0);
	send_until_refused(s, SIM_B, SIM_A, 1000);
	sim_run_for(s, 9 * SIM_S);
	ck_assert_uint_gt(scene.victim_bytes, 0);
	ck_assert_uint_lt(scene.victim_bytes, scene.lie_bytes);
	ck_assert_uint_lt(scene.longest_bytes, 150);
	ck_assert_uint_eq(sim_stats(s, SIM_B).moves, 0);
	sim_destroy(s);
}
END_TEST

static enum sim_verdict outrun_all(struct sim *s, struct sim_frame *frame, void *arg)
{
	if (frame->from == SIM_A)
		sim_release(s, sim_frame_new(s, SIM_C, SIM_B, frame->data, frame->len_bytes), 0);
	return scene_count(s, arg, frame) ? SIM_DROP : SIM_PASS;
}

/* It copies each packet, gets there first, and relays the challenge; but the true path lives. */
START_TEST(an_observer_with_a_faster_path_does_not_get_the_connection)
{
	struct scene scene = { .relays = true };
	struct sim *s = scene_open(&scene, outrun_all);

	for (uint64_t pause_ns = 100 * SIM_US; pause_ns < SIM_S; pause_ns *= 2) {
		sim_set_mode(s, SIM_B, SIM_MANUAL);
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, 0), 0);
		sim_run_for(s, pause_ns);
		sim_set_mode(s, SIM_B, SIM_AUTO);
		transfer_both_ways(s);
	}
	ck_assert_uint_gt(scene.victim_bytes, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).moves, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(one_who_relayed_through_an_outage_loses_the_connection_when_it_stops)
{
	struct scene scene = { .relays = true };
	struct sim *s = scene_open(&scene, outrun_all);

	sim_link(s, SIM_B, SIM_A)->down = true;
	transfer_both_ways(s);
	ck_assert_uint_eq(sim_stats(s, SIM_B).moves, 1);
	sim_heal(s);
	scene.relays = false;
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, 0), 0);
	SIM_RUN_UNTIL(s, sim_host_of(s, SIM_B, handle_of(s, SIM_B, SIM_A)) == SIM_A, SETTLE_NS);
	transfer(s, SIM_B, SIM_A, 1000, 100);
	sim_destroy(s);
}
END_TEST

static enum sim_verdict count_victim(struct sim *s, struct sim_frame *frame, void *arg)
{
	return scene_count(s, arg, frame) ? SIM_DROP : SIM_PASS;
}

/* Have SIM_A's handshakes say that. */
static void name_as_other_address(struct sim *s, unsigned int host)
{
	const struct site site = sim_site(s, host);
	struct wire_address *other = &sim_ep(s, SIM_A)->link.params.other_address;

	*other = (struct wire_address){ .port = site.port, .ip_version = 4 };
	memcpy(other->host, site.host, sizeof(other->host));
}

START_TEST(a_false_second_address_gets_a_few_challenges_and_then_none)
{
	struct sim *s = two_hosts(
		NULL, &(struct sim_host_config){ .options.peer_timeout_ns = SLUICE_FOREVER });
	struct scene scene = { 0 };

	sim_add_host(s, &(struct sim_host_config){ .mode = SIM_MANUAL });
	sim_set_filter(s, count_victim, &scene);
	name_as_other_address(s, SIM_C);
	sim_connect(s, SIM_A, SIM_B);
	sim_kill(s, SIM_A);
	send_until_refused(s, SIM_B, SIM_A, 1000);
	sim_run_for(s, 600 * SIM_S);
	ck_assert_uint_gt(scene.victim_bytes, 0);
	ck_assert_uint_le(scene.victim_bytes, 20 * 100);
	sim_destroy(s);
}
END_TEST

/* Private addresses repeat, so a peer's second one may be a stranger's on our side. */
START_TEST(a_reset_from_an_address_that_was_only_probed_ends_nothing)
{
	struct sim *s = two_hosts(NULL, NULL);

	sim_add_host(s, NULL);
	name_as_other_address(s, SIM_C);
	sim_connect(s, SIM_A, SIM_B);
	sim_set_mode(s, SIM_A, SIM_MANUAL);
	ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, 32, 0), 0);
	sim_run_for(s, SETTLE_NS);
	sim_set_mode(s, SIM_A, SIM_AUTO);
	ck_assert_uint_gt(sim_stats(s, SIM_C).resets_sent, 0);
	transfer_both_ways(s);
	sim_destroy(s);
}
END_TEST

void add_moving_tests(TCase *tc)
{
	tcase_add_loop_test(tc, two_addresses_of_one_listener_make_two_connections, 0, 6);
	tcase_add_test(tc, of_two_connections_to_one_address_only_one_redials);
	tcase_add_loop_test(tc, a_mesh_that_is_published_at_second_addresses_resets_nothing, 0,
			    4 * MESH_DELAYS);
	tcase_add_loop_test(tc, a_busy_connection_follows_its_nat_within_100_ms, 0, 8);
	tcase_add_loop_test(tc, a_subscriber_that_only_acknowledges_follows_within_100_ms, 0, 2);
	tcase_add_test(tc, a_claim_outlasts_the_loss_of_the_response_that_proves_it);
	tcase_add_loop_test(tc, a_response_that_finds_the_link_full_leaves_once_there_is_room, 1,
			    9);
	tcase_add_test(tc, a_reset_from_an_address_that_was_only_probed_ends_nothing);
	tcase_add_test(tc, an_idle_connection_follows_before_its_timeout);
	tcase_add_test(tc, the_old_address_is_left_alone_and_is_free_for_another);
	tcase_add_test(tc, a_forged_source_draws_no_data_and_no_flood);
	tcase_add_test(tc, an_observer_with_a_faster_path_does_not_get_the_connection);
	tcase_add_test(tc, one_who_relayed_through_an_outage_loses_the_connection_when_it_stops);
	tcase_add_test(tc, a_false_second_address_gets_a_few_challenges_and_then_none);
}

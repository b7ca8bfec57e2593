/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Plays the two recorded conversations to today's engine: conversation-v1.txt to it as the
 * listener, and caller-v1.txt to it as the caller. Each file says how it is read.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "proto/wire.h"
#include "tests/compat/fixture.h"
#include "tests/sim/sim.h"
#include "tests/support/suite.h"

#define FIRST_NUMBER  1000
#define ECHO_BYTES    16
#define RECEIVE_TAG   7
#define MESSAGE_BYTES 9216
#define STEP_NS	      (50 * SIM_US) /* twice the longest that an ack may wait */

/* The few fields that the player must read, where docs/wire.md puts them. */
enum {
	AT_NUMBER = 8,
	AT_KIND = 8,
	AT_FROM = 16,
	AT_COOKIE = 56,
	KIND_HELLO = 1,
	KIND_RETRY = 2,
	KIND_WELCOME = 3,
};

/* SIM_B, which is the engine under test, and all that it has done since the last expectation. */
static struct {
	FILE *log;
	char *text;
	size_t text_len;
	uint8_t region[MESSAGE_BYTES];
	uint8_t received[MESSAGE_BYTES];
	uint8_t sent[MESSAGE_BYTES];
	sluice_peer_t peer;

	uint64_t id;
	uint64_t recorded_id;
	uint8_t ack[sizeof(uint32_t) + sizeof(uint16_t)];
	uint8_t cookie[16];
	sluice_key_t key;
} tested;

static uint64_t tag_of(uint64_t from_id, uint64_t to_id)
{
	return to_id + (from_id << 20);
}

static void log_restart(void)
{
	if (tested.log != NULL)
		ck_assert_int_eq(fclose(tested.log), 0);
	free(tested.text);
	tested.log = open_memstream(&tested.text, &tested.text_len);
}

static void log_event(const struct sluice_event *event)
{
	const void *data = event->data;

	if (event->type == SLUICE_EVENT_REMOTE_PUT || event->type == SLUICE_EVENT_REMOTE_GET)
		data = tested.region + event->offset;
	if (event->type == SLUICE_EVENT_RECEIVED ||
	    (event->type == SLUICE_EVENT_GET_DONE && event->status == 0))
		data = tested.received;
	fprintf(tested.log, " event=%u status=%d imm=%" PRIu64 " reason=%u", event->type,
		event->status, event->imm, event->reason);
	if (data != NULL)
		fixture_describe_data(tested.log, data, event->len);
	else if (event->len > 0)
		fprintf(tested.log, " length=%zu", event->len);
	fputs(" \n", tested.log);
}

static void post_receive(struct sluice_endpoint *ep)
{
	const struct iovec iov = { tested.received, sizeof(tested.received) };

	ck_assert_int_eq(sluice_recv(ep, SLUICE_ANY_PEER, &iov, 1, RECEIVE_TAG, 0, NULL, 0), 0);
}

static void serve(struct sim *s, unsigned int host, const struct sluice_event *events, size_t count,
		  void *arg)
{
	for (const struct sluice_event *event = events; event < events + count; event++) {
		if (event->type == SLUICE_EVENT_MESSAGE && event->len <= ECHO_BYTES)
			ck_assert_int_eq(sluice_inject(sim_ep(s, host), event->peer, event->data,
						       event->len, event->imm, SLUICE_NO_PACK),
					 0);
		log_event(event);
		if (event->type == SLUICE_EVENT_RECEIVED)
			post_receive(sim_ep(s, host));
	}
}

static void watch(struct sim *s, unsigned int host, const struct sluice_event *events, size_t count,
		  void *arg)
{
	for (size_t i = 0; i < count; i++)
		log_event(&events[i]);
}

static void ack_up_to(uint32_t number)
{
	store16(store32(tested.ack, number), (uint16_t)(number + 1 - FIRST_NUMBER));
}

static enum sim_verdict hear(struct sim *s, struct sim_frame *frame, void *arg)
{
	const uint8_t *data = frame->data;

	fixture_describe(tested.log, data, frame->len_bytes);
	fputs(" \n", tested.log);
	if (load64(data) != 0) {
		ck_assert_uint_eq(load64(data), tag_of(tested.id, tested.recorded_id));
		ack_up_to(load32(data + AT_NUMBER));
	} else if (data[AT_KIND] == KIND_RETRY) {
		memcpy(tested.cookie, data + AT_COOKIE, sizeof(tested.cookie));
	} else if (data[AT_KIND] == KIND_HELLO || data[AT_KIND] == KIND_WELCOME) {
		tested.id = load64(data + AT_FROM);
		ack_up_to(FIRST_NUMBER - 1);
	}
	return SIM_DROP;
}

/* SIM_A is never polled. It only lends its address to the recorded side. */
static struct sim *start(sim_handler_fn *handler)
{
	struct sim *s = sim_create(&(struct sim_config){ .first_number = FIRST_NUMBER });

	sim_add_host(s, &(struct sim_host_config){ .mode = SIM_MANUAL });
	sim_add_host(s, &(struct sim_host_config){ .handler = handler });
	sim_set_filter(s, hear, NULL);
	return s;
}

static void play(struct sim *s, struct fixture *fixture)
{
	const uint64_t tag = tag_of(tested.recorded_id, tested.id);
	const struct blank blanks[] = {
		{ "TAG", &tag, sizeof(tag) },
		{ "ACK", tested.ack, sizeof(tested.ack) },
		{ "COOKIE", tested.cookie, sizeof(tested.cookie) },
		{ "KEY", &tested.key, sizeof(tested.key) },
		{ "CALLER", &tested.id, sizeof(tested.id) },
		{ .name = NULL },
	};
	uint8_t frame[FIXTURE_FRAME_BYTES + WIRE_CRC_BYTES];
	const size_t len = fixture_bytes(fixture, blanks, frame);

	if (load64(frame) == 0 && (frame[AT_KIND] == KIND_HELLO || frame[AT_KIND] == KIND_WELCOME))
		tested.recorded_id = load64(frame + AT_FROM);
	store32(frame + len, wire_crc(frame, len));
	sim_release(s, sim_frame_new(s, SIM_A, SIM_B, frame, len + WIRE_CRC_BYTES), 0);
	sim_run_for(s, STEP_NS);
}

/* A line's next number, or zero if it has no more. */
static uint64_t next_number(struct fixture *fixture)
{
	return strtoull(fixture->text, &fixture->text, 0);
}

static int make_call(struct sim *s, struct fixture *fixture, const char *name)
{
	struct sluice_endpoint *ep = sim_ep(s, SIM_B);
	const sluice_peer_t peer = tested.peer;
	const size_t len = next_number(fixture);
	const uint64_t imm = next_number(fixture);
	const uint64_t op_hdr = next_number(fixture);
	const uint64_t offset = next_number(fixture);
	const struct iovec from = { tested.sent, len }, to = { tested.received, len };
	const struct sluice_connect_options options = { .data = tested.sent,
							.data_len = (uint32_t)len };

	ck_assert_uint_le(len, MESSAGE_BYTES);
	if (strcmp(name, "connect") == 0)
		return sluice_connect(ep, sim_address(s, SIM_A), &options, &tested.peer);
	if (strcmp(name, "inject") == 0)
		return sluice_inject(ep, peer, tested.sent, len, imm, 0);
	if (strcmp(name, "more") == 0)
		return sluice_inject(ep, peer, tested.sent, len, imm, SLUICE_MORE);
	if (strcmp(name, "send") == 0)
		return sluice_send(ep, peer, &from, 1, imm, NULL, SLUICE_COMPLETION);
	if (strcmp(name, "tagged") == 0)
		return sluice_send_tagged(ep, peer, &from, 1, op_hdr, imm, NULL, SLUICE_COMPLETION);
	if (strcmp(name, "put") == 0)
		return sluice_put(ep, peer, &from, 1, op_hdr, offset, imm, NULL, SLUICE_NOTIFY);
	if (strcmp(name, "get") == 0)
		return sluice_get(ep, peer, &to, 1, op_hdr, offset, imm, NULL, SLUICE_NOTIFY);
	ck_assert_str_eq(name, "disconnect");
	return sluice_disconnect(ep, peer, (uint32_t)imm, 0);
}

static void call(struct sim *s, struct fixture *fixture)
{
	const char *name = strtok_r(NULL, " ", &fixture->text);
	const int err = make_call(s, fixture, name);

	ck_assert_msg(err == 0, "line %u: %s gave %d", fixture->number, name, err);
	if (strcmp(name, "more") != 0)
		sim_run_for(s, STEP_NS);
}

static void expect(const struct fixture *fixture)
{
	char words[FIXTURE_LINE_BYTES + 1];

	snprintf(words, sizeof(words), "%s ", fixture->text);
	ck_assert_int_eq(fflush(tested.log), 0);
	ck_assert_msg(strstr(tested.text, words) != NULL, "line %u: no%sin:\n%s", fixture->number,
		      words, tested.text);
}

/* Returns the count of expectations, which shows that the whole file was read. */
static unsigned int converse(struct sim *s, const char *path)
{
	struct fixture fixture = fixture_open(path);
	unsigned int met_count = 0;

	for (char mark, last = '<'; (mark = fixture_next(&fixture)) != '\0'; last = mark) {
		if (mark == '<') {
			expect(&fixture);
			met_count++;
			continue;
		}
		if (last == '<')
			log_restart();
		if (mark == '!')
			call(s, &fixture);
		else
			play(s, &fixture);
	}
	return met_count;
}

START_TEST(a_client_of_version_1_is_answered)
{
	struct sim *s = start(serve);

	ck_assert_int_eq(sluice_register(sim_ep(s, SIM_B), tested.region, sizeof(tested.region),
					 SLUICE_REMOTE_READ | SLUICE_REMOTE_WRITE, NULL,
					 &tested.key),
			 0);
	post_receive(sim_ep(s, SIM_B));
	ck_assert_uint_eq(converse(s, FIXTURES "/conversation-v1.txt"), 28);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_B), SLUICE_ANY_PEER, NULL), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(a_listener_of_version_1_is_called)
{
	struct sim *s = start(watch);

	for (size_t i = 0; i < sizeof(tested.sent); i++)
		tested.sent[i] = (uint8_t)(1 + i % 251);
	ck_assert_uint_eq(converse(s, FIXTURES "/caller-v1.txt"), 66);
	sim_destroy(s);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("conversation");
	TCase *tc = tcase_create("conversation");

	tcase_add_test(tc, a_client_of_version_1_is_answered);
	tcase_add_test(tc, a_listener_of_version_1_is_called);
	suite_add_tcase(suite, tc);
	return suite;
}

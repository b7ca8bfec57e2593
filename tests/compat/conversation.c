/* SPDX-License-Identifier: BSD-3-Clause */
/* Plays conversation-v1.txt, which says how it is read, to today's engine. */
#include <inttypes.h>
#include <stdlib.h>

#include "core/gate.h"
#include "tests/compat/fixture.h"
#include "tests/sim/sim.h"
#include "tests/support/suite.h"

#define FIRST_NUMBER  1000
#define ECHO_BYTES    16
#define RECEIVE_TAG   7
#define RECEIVE_BYTES (9 * KIB)
#define EXPECTATIONS  28

/* SIM_B, which is the engine under test, and all that it has done since the last frames came. */
static struct {
	FILE *log;
	char *text;
	size_t text_len;
	uint8_t region[9 * KIB];
	uint8_t received[RECEIVE_BYTES];

	uint64_t tag;
	uint8_t ack[sizeof(uint32_t) + sizeof(uint16_t)];
	struct cookie cookie;
	sluice_key_t key;
} server;

static void log_restart(void)
{
	if (server.log != NULL)
		ck_assert_int_eq(fclose(server.log), 0);
	free(server.text);
	server.log = open_memstream(&server.text, &server.text_len);
}

static void post_receive(struct sim *s)
{
	const struct iovec iov = { server.received, sizeof(server.received) };

	ck_assert_int_eq(
		sluice_recv(sim_ep(s, SIM_B), SLUICE_ANY_PEER, &iov, 1, RECEIVE_TAG, 0, NULL, 0),
		0);
}

static void serve(struct sim *s, unsigned int host, const struct sluice_event *events, size_t count,
		  void *arg)
{
	for (const struct sluice_event *event = events; event < events + count; event++) {
		const void *data = event->data;

		if (event->type == SLUICE_EVENT_MESSAGE && event->len <= ECHO_BYTES)
			ck_assert_int_eq(sluice_inject(sim_ep(s, host), event->peer, data,
						       event->len, event->imm, SLUICE_NO_PACK),
					 0);
		if (event->type == SLUICE_EVENT_REMOTE_PUT ||
		    event->type == SLUICE_EVENT_REMOTE_GET)
			data = server.region + event->offset;
		if (event->type == SLUICE_EVENT_RECEIVED)
			data = server.received;
		fprintf(server.log, " event=%u status=%d imm=%" PRIu64 " reason=%u", event->type,
			event->status, event->imm, event->reason);
		fixture_describe_data(server.log, data, event->len);
		fputs(" \n", server.log);
		if (event->type == SLUICE_EVENT_RECEIVED)
			post_receive(s);
	}
}

static enum sim_verdict hear(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct handshake hs;

	fixture_describe(server.log, frame->data, frame->len_bytes);
	fputs(" \n", server.log);
	if (load64(frame->data) != 0) {
		const uint32_t number = load32(frame->data + WIRE_TAG_BYTES);

		store16(store32(server.ack, number), (uint16_t)(number + 1 - FIRST_NUMBER));
	} else if (handshake_parse(frame->data, frame->len_bytes - WIRE_CRC_BYTES, &hs)) {
		server.cookie = hs.cookie;
		if (hs.kind == HANDSHAKE_WELCOME)
			server.tag = wire_tag(hs.from_id, hs.to_id);
	}
	return SIM_DROP;
}

static struct sim *server_start(void)
{
	struct sim *s = sim_create(&(struct sim_config){ .first_number = FIRST_NUMBER });

	sim_add_host(s, &(struct sim_host_config){ .mode = SIM_MANUAL });
	sim_add_host(s, &(struct sim_host_config){ .handler = serve });
	sim_set_filter(s, hear, NULL);
	ck_assert_int_eq(sluice_register(sim_ep(s, SIM_B), server.region, sizeof(server.region),
					 SLUICE_REMOTE_READ | SLUICE_REMOTE_WRITE, NULL,
					 &server.key),
			 0);
	post_receive(s);
	store32(server.ack, FIRST_NUMBER - 1);
	return s;
}

static void play(struct sim *s, struct fixture *fixture)
{
	const struct blank blanks[] = {
		{ "TAG", &server.tag, sizeof(server.tag) },
		{ "ACK", server.ack, sizeof(server.ack) },
		{ "COOKIE", &server.cookie, sizeof(server.cookie) },
		{ "KEY", &server.key, sizeof(server.key) },
		{ .name = NULL },
	};
	uint8_t frame[FIXTURE_FRAME_BYTES + WIRE_CRC_BYTES];
	const size_t len = fixture_bytes(fixture, blanks, frame);

	store32(frame + len, gate_crc(frame, len));
	sim_release(s, sim_frame_new(s, SIM_A, SIM_B, frame, len + WIRE_CRC_BYTES), 0);
	sim_run_for(s, 2 * WIRE_MAX_ACK_DELAY_NS);
}

static void expect(const struct fixture *fixture)
{
	char words[FIXTURE_LINE_BYTES + 1];

	snprintf(words, sizeof(words), "%s ", fixture->text);
	ck_assert_int_eq(fflush(server.log), 0);
	ck_assert_msg(strstr(server.text, words) != NULL, "line %u: no%sin:\n%s", fixture->number,
		      words, server.text);
}

START_TEST(a_client_of_version_1_is_answered)
{
	struct fixture fixture = fixture_open(FIXTURES "/conversation-v1.txt");
	struct sim *s = server_start();
	unsigned int met_count = 0;

	for (char mark, last = '<'; (mark = fixture_next(&fixture)) != '\0'; last = mark) {
		if (mark == '<') {
			expect(&fixture);
			met_count++;
			continue;
		}
		if (last == '<')
			log_restart();
		play(s, &fixture);
	}
	ck_assert_uint_eq(met_count, EXPECTATIONS);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_B), SLUICE_ANY_PEER, NULL), 0);
	sim_destroy(s);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("conversation");
	TCase *tc = tcase_create("conversation");

	tcase_add_test(tc, a_client_of_version_1_is_answered);
	suite_add_tcase(suite, tc);
	return suite;
}

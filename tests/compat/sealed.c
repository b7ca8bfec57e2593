/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Plays both sides of sealed.txt. Each must write its own frames to the byte, and accept the
 * other's. A HELLO is bound to identifiers and a cookie that an endpoint draws, so these are bare
 * sessions.
 */
#include "proto/seal/session.h"
#include "tests/compat/fixture.h"
#include "tests/sim/sim.h"
#include "tests/support/aes.h"
#include "tests/support/suite.h"

#define CALLER_ID   0x1122334455667788
#define LISTENER_ID 0xf123456789abcdef

enum {
	CALLER,
	LISTENER
};

static const struct handshake said[] = {
	[CALLER] = { .kind = HANDSHAKE_HELLO,
		     .version = 1,
		     .datagram_bytes = 1472,
		     .first_number = 1000,
		     .from_id = CALLER_ID,
		     .features = 7,
		     .max_message_bytes = MIB,
		     .credit = { 16, 8224 },
		     .cookie = { 0x0102030405060708, 0xa1a2a3a4a5a6a7a8 },
		     .rx_slots = 1024,
		     .data_len = 5,
		     .data = "hello",
		     .ceiling = { 64, 65536 } },
	[LISTENER] = { .kind = HANDSHAKE_WELCOME,
		       .version = 1,
		       .datagram_bytes = 1472,
		       .first_number = 2000,
		       .from_id = LISTENER_ID,
		       .to_id = CALLER_ID,
		       .features = 7,
		       .max_message_bytes = MIB,
		       .credit = { 16, 8224 },
		       .rx_slots = 1024,
		       .ceiling = { 64, 65536 } },
};

static const struct site sites[] = { { { 10, 0, 0, 1 }, 7000 }, { { 10, 0, 0, 2 }, 7001 } };

static struct fixture fixture;
static struct keyring both_keys, next_key;
static struct aes *aes;
static struct session sessions[2];
static uint8_t recorded[FIXTURE_FRAME_BYTES];
static uint8_t written[FIXTURE_FRAME_BYTES];

/* The next frame must be of @side, and be the @len bytes that were written. */
static size_t expect_written(int side, size_t len)
{
	ck_assert_int_eq(fixture_next(&fixture), "><"[side]);
	ck_assert_uint_eq(fixture_bytes(&fixture, NULL, recorded), len);
	ck_assert_msg(memcmp(written, recorded, len) == 0, "line %u differs", fixture.number);
	return len;
}

static void work(int side, struct handshake *welcome)
{
	uint8_t random[NOISE_BYTES];

	ck_assert(session_work(&sessions[side], memset(random, 0x11 << side, sizeof(random)),
			       welcome));
}

static void expect_heard(const struct handshake *heard, int side)
{
	const size_t len = offsetof(struct handshake, data) + said[side].data_len;

	ck_assert(memcmp(heard, &said[side], len) == 0);
	ck_assert(credit_equal(heard->ceiling, said[side].ceiling));
}

static void play_handshake(void)
{
	const struct key *key = &both_keys.keys[1];
	const struct handshake refuse = { .kind = HANDSHAKE_REFUSE,
					  .version = 1,
					  .to_id = CALLER_ID,
					  .reason = 403,
					  .cause = CLOSE_REFUSED };
	struct handshake hand_over = {
		.kind = HANDSHAKE_RETRY, .to_id = CALLER_ID, .features = FEATURE_KEYS, .port = 7002
	};
	struct handshake first = said[CALLER];
	struct handshake heard = { 0 };

	first.cookie = (struct cookie){ 0 };
	session_dial(&sessions[CALLER], aes, key);
	expect_written(CALLER, session_write(&sessions[CALLER], &first, written));
	session_on_cookie(&sessions[CALLER],
			  (struct call){ .to = sites[LISTENER], .from = sites[CALLER] });
	sessions[CALLER].own_site = sites[CALLER];
	work(CALLER, NULL);

	size_t len =
		expect_written(CALLER, session_write(&sessions[CALLER], &said[CALLER], written));

	ck_assert(session_answer(&sessions[LISTENER], aes, key, recorded, len, &heard));
	expect_heard(&heard, CALLER);

	len = expect_written(LISTENER, session_write(&sessions[LISTENER], &refuse, written));
	ck_assert(session_trusts_answer(&sessions[CALLER], recorded, len));
	session_sign_answer(&sessions[LISTENER], &hand_over);
	len = expect_written(LISTENER, handshake_write(written, &hand_over));
	ck_assert(session_trusts_answer(&sessions[CALLER], recorded, len));

	sessions[LISTENER].own_site = sites[LISTENER];
	work(LISTENER, NULL);
	for (int side = CALLER; side <= LISTENER; side++)
		cipher_init(&sessions[side].cipher, said[side].first_number,
			    said[!side].first_number);
	session_start_cipher(&sessions[LISTENER]);
	len = expect_written(LISTENER,
			     session_write(&sessions[LISTENER], &said[LISTENER], written));
	ck_assert(session_trusts_answer(&sessions[CALLER], recorded, len));
	ck_assert(session_on_welcome(&sessions[CALLER], recorded, len));
	work(CALLER, &heard);
	expect_heard(&heard, LISTENER);
	session_start_cipher(&sessions[CALLER]);
}

static struct packet play_packet(int side)
{
	struct packet packet = { 0 };

	ck_assert_int_eq(fixture_next(&fixture), "><"[side]);

	const size_t sealed_len = fixture_bytes(&fixture, NULL, recorded);
	const uint32_t number = load32(recorded + WIRE_CID_BYTES);
	uint8_t plain[FIXTURE_FRAME_BYTES];

	ck_assert_int_eq(fixture_next(&fixture), '=');

	const size_t len = fixture_bytes(&fixture, NULL, plain);

	ck_assert_uint_eq(
		cipher_seal(&sessions[side].cipher, number, memcpy(written, plain, len), len),
		sealed_len);
	ck_assert_mem_eq(written, recorded, sealed_len);
	ck_assert_uint_eq(cipher_open(&sessions[!side].cipher, number, recorded, sealed_len), len);
	ck_assert_mem_eq(recorded, plain, len);
	ck_assert(wire_parse(recorded, len, &packet));
	return packet;
}

static void play_proof(int side)
{
	const struct packet packet = play_packet(side);

	session_prefer(&sessions[side], &both_keys);

	const struct key_proof proof = session_prove(&sessions[side]);

	ck_assert_mem_eq(&proof, &packet.proof, sizeof(proof));
	session_on_proof(&sessions[!side], &packet.proof, packet.header.number);
	ck_assert(session_keep_key(&sessions[!side], &next_key));
}

static void play_reset(void)
{
	struct handshake reset = { .kind = HANDSHAKE_RESET,
				   .version = 1,
				   .from_id = wire_cid(LISTENER_ID, CALLER_ID) };

	session_sign_reset(&next_key.keys[0], sites[LISTENER], &reset);
	ck_assert(handshake_parse(
		recorded, expect_written(LISTENER, handshake_write(written, &reset)), &reset));
	ck_assert(session_trusts_reset(&sessions[CALLER], &reset));
}

static void ring_read(struct keyring *ring, const char *text)
{
	unsigned int line;

	memset(ring, 0, sizeof(*ring));
	ck_assert_ptr_null(keyring_parse(ring, text, strlen(text), &line));
}

START_TEST(a_sealed_conversation_is_written_and_read_the_same)
{
	const char *why = "";

	aes = aes_back_ends[_i]->open(&why);

	ck_assert_msg(aes != NULL, "%s", why);
	ring_read(&both_keys, SIM_KEY("all", "b") SIM_KEY("all", "a"));
	ring_read(&next_key, SIM_KEY("all", "b"));
	fixture = fixture_open(FIXTURES "/sealed.txt");
	play_handshake();
	play_packet(CALLER);
	play_packet(LISTENER);
	play_proof(CALLER);
	play_proof(LISTENER);
	play_reset();
	ck_assert_int_eq(fixture_next(&fixture), '\0');
	aes->ops->close(aes);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("sealed");
	TCase *tc = tcase_create("sealed");

	tcase_add_loop_test(tc, a_sealed_conversation_is_written_and_read_the_same, 0,
			    AES_BACK_END_COUNT);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* AES-GCM, Noise and the sealing of packets. Each test runs on every back end. */
#include <signal.h>
#include <sys/prctl.h>

#include <sodium/utils.h>

#include "proto/seal/cipher.h"
#include "tests/support/aes.h"
#include "tests/support/suite.h"

#define PACKET_BYTES 64
#define FIRST_NUMBER 1000

static struct aes *opened[AES_BACK_END_COUNT];

static void open_all(void)
{
	const char *why = "";

	for (int i = 0; i < AES_BACK_END_COUNT; i++)
		ck_assert_msg((opened[i] = aes_back_ends[i]->open(&why)) != NULL, "%s", why);
}

static void close_all(void)
{
	for (int i = 0; i < AES_BACK_END_COUNT; i++)
		opened[i]->ops->close(opened[i]);
}

/* The other back end, if there are two. */
static struct aes *other_than(int i)
{
	return opened[(i + 1) % AES_BACK_END_COUNT];
}

static size_t unhex(uint8_t *to, const char *hex)
{
	ck_assert_int_eq(sodium_hex2bin(to, strlen(hex) / 2, hex, strlen(hex), NULL, NULL, NULL),
			 0);
	return strlen(hex) / 2;
}

static bool run(struct aes *aes, const uint8_t *secret, const struct aes_text *text, bool encrypts)
{
	struct aes_key key;

	aes->ops->prepare(aes, &key, secret);
	if (encrypts)
		aes->ops->encrypt(aes, &key, text);
	return encrypts || aes->ops->decrypt(aes, &key, text);
}

/* Test case 16 of McGrew and Viega, "The Galois/Counter Mode of Operation (GCM)". */
START_TEST(aes_gives_the_published_vector)
{
	uint8_t secret[AES_KEY_BYTES], associated[20], plain[60];
	uint8_t sealed[sizeof(plain) + AES_TAG_BYTES], data[sizeof(sealed)];
	struct aes_text text = { .associated = associated, .data = data, .len = sizeof(plain) };

	unhex(secret, "feffe9928665731c6d6a8f9467308308feffe9928665731c6d6a8f9467308308");
	unhex(text.nonce, "cafebabefacedbaddecaf888");
	text.associated_len = unhex(associated, "feedfacedeadbeeffeedfacedeadbeefabaddad2");
	unhex(plain, "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
		     "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39");
	unhex(sealed, "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
		      "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662"
		      "76fc6ece0f4e1768cddf8853bb2d551b");
	memcpy(data, plain, sizeof(plain));
	run(opened[_i], secret, &text, true);
	ck_assert_mem_eq(data, sealed, sizeof(sealed));
	ck_assert(run(opened[_i], secret, &text, false));
	ck_assert_mem_eq(data, plain, sizeof(plain));

	memcpy(data, sealed, sizeof(sealed));
	associated[0] ^= 1;
	ck_assert(!run(opened[_i], secret, &text, false));
}
END_TEST

START_TEST(back_ends_agree_at_every_length_and_alignment)
{
	static uint8_t plain[9000], room[sizeof(plain) + 64];
	uint8_t secret[AES_KEY_BYTES] = { 0 };

	for (size_t i = 0; i < sizeof(plain); i++)
		plain[i] = (uint8_t)(i % 251);
	for (size_t len = 0; len <= sizeof(plain); len += len < 1600 ? 1 : 37) {
		const struct aes_text text =
			noise_text(len, memcpy(room + len % 17, plain, len), len);

		secret[0] = (uint8_t)len;
		text.data[len + AES_TAG_BYTES] = 0x5a;
		run(opened[_i], secret, &text, true);
		ck_assert(run(other_than(_i), secret, &text, false) &&
			  memcmp(text.data, plain, len) == 0 &&
			  text.data[len + AES_TAG_BYTES] == 0x5a);
	}
}
END_TEST

START_TEST(a_key_still_works_once_the_library_has_forgotten_it)
{
	struct aes *aes = opened[_i];
	const uint8_t secret[AES_KEY_BYTES] = { 1 };
	uint8_t data[AES_TAG_BYTES];
	const struct aes_text text = noise_text(0, data, 0);
	struct aes_key key;

	aes->ops->prepare(aes, &key, secret);
	for (int round = 0; round < 2; round++) {
		aes->ops->encrypt(aes, &key, &text);
		ck_assert(aes->ops->decrypt(aes, &key, &text));
		if (aes->ops->forget != NULL)
			aes->ops->forget(aes);
	}
	ck_assert(run(other_than(_i), secret, &text, false));
}
END_TEST

START_TEST(rekey_encrypts_zeroes_with_the_last_nonce)
{
	uint8_t key[NOISE_BYTES] = { 7 };
	uint8_t zeroes[NOISE_BYTES + AES_TAG_BYTES] = { 0 };
	struct aes_text text = { .data = zeroes, .len = NOISE_BYTES };

	unhex(text.nonce, "00000000ffffffffffffffff");
	run(other_than(_i), key, &text, true);
	noise_rekey(opened[_i], key);
	ck_assert_mem_eq(key, zeroes, NOISE_BYTES);
}
END_TEST

static void noise_start(struct noise *noise, uint8_t random, const char *prologue, uint8_t psk)
{
	noise_generate_keypair(noise, (uint8_t[NOISE_BYTES]){ [1] = random });
	noise_initialize(noise, (const uint8_t *)prologue, strlen(prologue));
	noise_psk(noise, (uint8_t[NOISE_BYTES]){ psk });
}

/* Pass a message from @writer to @reader. */
static bool noise_pass(struct noise *writer, struct noise *reader, int back_end, bool with_ee)
{
	uint8_t data[4 + AES_TAG_BYTES] = "abc";

	noise_write_e(writer);
	noise_read_e(reader, writer->e);
	ck_assert(!with_ee || (noise_ee(writer) && noise_ee(reader)));
	noise_encrypt_and_hash(writer, opened[back_end], data, 4);
	ck_assert_mem_ne(data, "abc", 4);
	return noise_decrypt_and_hash(reader, other_than(back_end), data, 4) &&
	       memcmp(data, "abc", 4) == 0;
}

START_TEST(both_sides_of_a_handshake_split_into_the_same_keys)
{
	uint8_t keys[3][2][NOISE_BYTES];
	struct noise a, b;

	for (uint8_t round = 0; round < 2; round++) {
		memcpy(keys[2], keys[0], sizeof(keys[0]) * round);
		noise_start(&a, 1, "prologue", 9);
		noise_start(&b, 2 + round, "prologue", 9);
		ck_assert(noise_pass(&a, &b, _i, false) && noise_pass(&b, &a, _i, true));
		noise_split(&a, keys[0]);
		noise_split(&b, keys[1]);
		ck_assert_mem_eq(keys[0], keys[1], sizeof(keys[0]));
		ck_assert_mem_eq(a.h, b.h, NOISE_BYTES);
		ck_assert_mem_ne(keys[0][0], keys[0][1], NOISE_BYTES);
	}
	/* The same first message, with another answer. */
	ck_assert_mem_ne(keys[0][0], keys[2][0], NOISE_BYTES);
}
END_TEST

START_TEST(another_key_or_prologue_fails_the_first_message)
{
	struct noise a, b;

	for (uint8_t wrong_key = 0; wrong_key < 2; wrong_key++) {
		noise_start(&a, 1, "prologue", 9);
		noise_start(&b, 2, wrong_key ? "prologue" : "epilogue", 9 + wrong_key);
		ck_assert(!noise_pass(&a, &b, _i, false));
	}
}
END_TEST

START_TEST(a_point_of_small_order_is_refused)
{
	struct noise noise;

	for (uint8_t point = 0; point < 2; point++) {
		noise_start(&noise, 1, "", 9);
		noise_read_e(&noise, (uint8_t[NOISE_BYTES]){ point });
		ck_assert(!noise_ee(&noise));
		ck_assert(sodium_is_zero(noise.e_private, NOISE_BYTES));
	}
}
END_TEST

static struct cipher sender, receiver;

static void ciphers_start(int back_end)
{
	const uint8_t there[NOISE_BYTES] = { 1 }, back[NOISE_BYTES] = { 2 };

	cipher_init(&sender, FIRST_NUMBER, 0);
	cipher_init(&receiver, 0, FIRST_NUMBER);
	cipher_set_keys(&sender, opened[back_end], there, back);
	cipher_set_keys(&receiver, other_than(back_end), back, there);
}

struct sealed {
	uint64_t number;
	uint8_t data[PACKET_BYTES + AES_TAG_BYTES];
};

static struct sealed seal(uint64_t epoch, int64_t offset)
{
	struct sealed packet = { .number = FIRST_NUMBER + epoch * CIPHER_EPOCH_PACKETS + offset };

	ck_assert_uint_eq(cipher_seal(&sender, packet.number, packet.data, PACKET_BYTES),
			  sizeof(packet.data));
	ck_assert(sodium_is_zero(packet.data, CIPHER_CLEAR_BYTES));
	return packet;
}

static bool opens(struct sealed packet)
{
	return cipher_open(&receiver, packet.number, packet.data, sizeof(packet.data)) ==
		       PACKET_BYTES &&
	       sodium_is_zero(packet.data, PACKET_BYTES);
}

START_TEST(a_receiver_keeps_one_epoch_behind_and_tries_two_ahead)
{
	struct sealed last_of[5];

	ciphers_start(_i);
	for (uint64_t epoch = 0; epoch < 5; epoch++) {
		last_of[epoch] = seal(epoch + 1, -1);
		ck_assert_uint_eq(sender.tx.epoch, epoch);
	}
	ck_assert(!opens(last_of[3]) && opens(last_of[0]));
	ck_assert(opens(last_of[2]) && opens(last_of[1]) && !opens(last_of[0]));
	ck_assert_uint_eq(receiver.rx.epoch, 2);
	ck_assert(opens(last_of[3]) && opens(last_of[2]) && !opens(last_of[1]));
	ck_assert(opens(seal(5, 0)) && opens(last_of[4]));
}
END_TEST

START_TEST(a_bad_packet_changes_nothing)
{
	ciphers_start(_i);

	const struct sealed first = seal(0, 0);
	struct sealed bad = seal(1, 0);

	bad.data[PACKET_BYTES] ^= 1;
	ck_assert(!opens(bad));
	ck_assert_uint_eq(receiver.rx.epoch, 0);
	for (int step = -1; step <= 1; step += 2) {
		bad = first;
		bad.number += step;
		ck_assert(!opens(bad));
	}
	for (size_t len = 0; len < sizeof(bad.data); len++) {
		bad = first;
		ck_assert_uint_eq(cipher_open(&receiver, bad.number, bad.data, len), 0);
	}
	ck_assert(opens(first));
	cipher_init(&receiver, 0, FIRST_NUMBER);
	ck_assert(!opens(first));
}
END_TEST

START_TEST(sealing_one_number_twice_aborts)
{
	/* It is to leave no core file. */
	ck_assert_int_eq(prctl(PR_SET_DUMPABLE, 0), 0);
	ciphers_start(_i);
	seal(0, 5);
	seal(0, 5);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("cipher");
	TCase *tc = tcase_create("cipher");

	tcase_add_checked_fixture(tc, open_all, close_all);
	tcase_add_loop_test(tc, aes_gives_the_published_vector, 0, AES_BACK_END_COUNT);
	tcase_add_loop_test(tc, back_ends_agree_at_every_length_and_alignment, 0,
			    AES_BACK_END_COUNT);
	tcase_add_loop_test(tc, a_key_still_works_once_the_library_has_forgotten_it, 0,
			    AES_BACK_END_COUNT);
	tcase_add_loop_test(tc, rekey_encrypts_zeroes_with_the_last_nonce, 0, AES_BACK_END_COUNT);
	tcase_add_loop_test(tc, both_sides_of_a_handshake_split_into_the_same_keys, 0,
			    AES_BACK_END_COUNT);
	tcase_add_loop_test(tc, another_key_or_prologue_fails_the_first_message, 0,
			    AES_BACK_END_COUNT);
	tcase_add_test(tc, a_point_of_small_order_is_refused);
	tcase_add_loop_test(tc, a_receiver_keeps_one_epoch_behind_and_tries_two_ahead, 0,
			    AES_BACK_END_COUNT);
	tcase_add_loop_test(tc, a_bad_packet_changes_nothing, 0, AES_BACK_END_COUNT);
	tcase_add_loop_test_raise_signal(tc, sealing_one_number_twice_aborts, SIGABRT, 0,
					 AES_BACK_END_COUNT);
	suite_add_tcase(suite, tc);
	return suite;
}

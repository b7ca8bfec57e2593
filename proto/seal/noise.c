/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/seal/noise.h"

#include <sodium.h>

#define PROTOCOL_NAME "Noise_NNpsk0_25519_AESGCM_SHA256"

static_assert(sizeof(PROTOCOL_NAME) - 1 == NOISE_BYTES, "it is neither padded nor hashed");
static_assert(NOISE_BYTES == AES_KEY_BYTES, "a hash is a key");

static void hmac(const uint8_t key[NOISE_BYTES], const uint8_t *data, size_t len,
		 uint8_t out[NOISE_BYTES])
{
	crypto_auth_hmacsha256_state state;

	crypto_auth_hmacsha256_init(&state, key, NOISE_BYTES);
	crypto_auth_hmacsha256_update(&state, data, len);
	crypto_auth_hmacsha256_final(&state, out);
	sodium_memzero(&state, sizeof(state));
}

/* Section 4.3. The first of @outputs may be @ck itself. */
static void hkdf(const uint8_t ck[NOISE_BYTES], const uint8_t *input, size_t len,
		 uint8_t *const *outputs, size_t count)
{
	uint8_t temp_key[NOISE_BYTES];
	uint8_t block[NOISE_BYTES + 1];

	hmac(ck, input, len, temp_key);
	for (size_t i = 0; i < count; i++) {
		const size_t skipped = i == 0 ? NOISE_BYTES : 0;

		block[NOISE_BYTES] = (uint8_t)(i + 1);
		hmac(temp_key, block + skipped, sizeof(block) - skipped, outputs[i]);
		memcpy(block, outputs[i], NOISE_BYTES);
	}
	sodium_memzero(temp_key, sizeof(temp_key));
	sodium_memzero(block, sizeof(block));
}

/* ---- The SymmetricState: section 5.2 ---- */

static void mix_hash(struct noise *noise, const uint8_t *data, size_t len)
{
	crypto_hash_sha256_state state;

	crypto_hash_sha256_init(&state);
	crypto_hash_sha256_update(&state, noise->h, NOISE_BYTES);
	crypto_hash_sha256_update(&state, data, len);
	crypto_hash_sha256_final(&state, noise->h);
}

static void mix_key(struct noise *noise, const uint8_t input[NOISE_BYTES])
{
	hkdf(noise->ck, input, NOISE_BYTES, (uint8_t *[]){ noise->ck, noise->k }, 2);
	noise->n = 0;
}

/* Encrypt or decrypt one @text under a key that has no other use. */
static bool cipher_once(struct aes *aes, const uint8_t secret[NOISE_BYTES],
			const struct aes_text *text, bool encrypts)
{
	struct aes_key key;
	bool good = true;

	aes->ops->prepare(aes, &key, secret);
	if (encrypts)
		aes->ops->encrypt(aes, &key, text);
	else
		good = aes->ops->decrypt(aes, &key, text);
	sodium_memzero(&key, sizeof(key));
	return good;
}

/* The hash takes in the ciphertext, and the cipher the hash as it was before that. */
static bool cipher_and_hash(struct noise *noise, struct aes *aes, uint8_t *data, size_t len,
			    bool encrypts)
{
	struct aes_text text = noise_text(noise->n++, data, len);
	uint8_t h[NOISE_BYTES];

	text.associated = memcpy(h, noise->h, sizeof(h));
	text.associated_len = sizeof(h);
	if (encrypts)
		cipher_once(aes, noise->k, &text, true);
	mix_hash(noise, data, len + AES_TAG_BYTES);
	return encrypts || cipher_once(aes, noise->k, &text, false);
}

void noise_encrypt_and_hash(struct noise *noise, struct aes *aes, uint8_t *data, size_t len)
{
	cipher_and_hash(noise, aes, data, len, true);
}

bool noise_decrypt_and_hash(struct noise *noise, struct aes *aes, uint8_t *data, size_t len)
{
	return cipher_and_hash(noise, aes, data, len, false);
}

void noise_split(const struct noise *noise, uint8_t keys[2][NOISE_BYTES])
{
	hkdf(noise->ck, noise->ck, 0, (uint8_t *[]){ keys[0], keys[1] }, 2);
}

/* ---- The HandshakeState: sections 5.3 and 9.2 ---- */

void noise_generate_keypair(struct noise *noise, const uint8_t random[NOISE_BYTES])
{
	memcpy(noise->e_private, random, NOISE_BYTES);
	crypto_scalarmult_curve25519_base(noise->e, noise->e_private);
}

void noise_initialize(struct noise *noise, const uint8_t *prologue, size_t len)
{
	memcpy(noise->h, PROTOCOL_NAME, NOISE_BYTES);
	memcpy(noise->ck, noise->h, NOISE_BYTES);
	mix_hash(noise, prologue, len);
}

void noise_psk(struct noise *noise, const uint8_t psk[NOISE_BYTES])
{
	uint8_t temp_h[NOISE_BYTES];

	hkdf(noise->ck, psk, NOISE_BYTES, (uint8_t *[]){ noise->ck, temp_h, noise->k }, 3);
	mix_hash(noise, temp_h, sizeof(temp_h));
	noise->n = 0;
	sodium_memzero(temp_h, sizeof(temp_h));
}

void noise_write_e(struct noise *noise)
{
	mix_hash(noise, noise->e, NOISE_BYTES);
	mix_key(noise, noise->e);
}

void noise_read_e(struct noise *noise, const uint8_t re[NOISE_BYTES])
{
	memcpy(noise->re, re, NOISE_BYTES);
	mix_hash(noise, noise->re, NOISE_BYTES);
	mix_key(noise, noise->re);
}

bool noise_ee(struct noise *noise)
{
	uint8_t shared[NOISE_BYTES];
	const bool good = crypto_scalarmult_curve25519(shared, noise->e_private, noise->re) == 0;

	if (good)
		mix_key(noise, shared);
	sodium_memzero(shared, sizeof(shared));
	sodium_memzero(noise->e_private, NOISE_BYTES);
	return good;
}

void noise_finish(struct noise *noise)
{
	sodium_memzero(noise->ck, NOISE_BYTES);
	sodium_memzero(noise->k, NOISE_BYTES);
}

/* Section 4.2. */
void noise_rekey(struct aes *aes, uint8_t key[NOISE_BYTES])
{
	uint8_t zeroes[NOISE_BYTES + AES_TAG_BYTES] = { 0 };
	const struct aes_text text = noise_text(UINT64_MAX, zeroes, NOISE_BYTES);

	cipher_once(aes, key, &text, true);
	memcpy(key, zeroes, NOISE_BYTES);
	sodium_memzero(zeroes, sizeof(zeroes));
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Noise_NNpsk0_25519_AESGCM_SHA256, after revision 34 of the Noise specification, whose names these
 * are. The caller takes the steps of the pattern, and so can put off those that take long:
 *
 *   -> psk, e
 *   <- e, ee
 */
#ifndef SLUICE_PROTO_SEAL_NOISE_H
#define SLUICE_PROTO_SEAL_NOISE_H

#include "proto/seal/aes.h"

/* The size of a hash, of a cipher's key, and of either half of a key pair. */
#define NOISE_BYTES 32

/* The HandshakeState, with its SymmetricState and CipherState. */
struct noise {
	uint8_t ck[NOISE_BYTES];
	uint8_t h[NOISE_BYTES];
	uint8_t k[NOISE_BYTES];
	uint64_t n;
	uint8_t e_private[NOISE_BYTES];
	uint8_t e[NOISE_BYTES];
	uint8_t re[NOISE_BYTES];
};

/* GENERATE_KEYPAIR(), from bytes that nobody can predict. This takes long. */
void noise_generate_keypair(struct noise *noise, const uint8_t random[NOISE_BYTES]);

/* Initialize(). The key pair stays. */
void noise_initialize(struct noise *noise, const uint8_t *prologue, size_t len);

/* The tokens. The last takes long, and is false if the peer's key is no usable point. */
void noise_psk(struct noise *noise, const uint8_t psk[NOISE_BYTES]);
void noise_write_e(struct noise *noise);
void noise_read_e(struct noise *noise, const uint8_t re[NOISE_BYTES]);
bool noise_ee(struct noise *noise);

/* A payload of @len bytes, in place. Its tag follows it. */
void noise_encrypt_and_hash(struct noise *noise, struct aes *aes, uint8_t *data, size_t len);
bool noise_decrypt_and_hash(struct noise *noise, struct aes *aes, uint8_t *data, size_t len);

/* Split(): the keys from the initiator and to it. They do not depend on the last payload. */
void noise_split(const struct noise *noise, uint8_t keys[2][NOISE_BYTES]);

/* Wipe all but the handshake's hash and the public keys. */
void noise_finish(struct noise *noise);

/* Replace @key with REKEY() of it. */
void noise_rekey(struct aes *aes, uint8_t key[NOISE_BYTES]);

/* A transport message of @len bytes with the nonce @n. It has no associated data. */
static inline struct aes_text noise_text(uint64_t n, uint8_t *data, size_t len)
{
	return (struct aes_text){
		.nonce_words = { 0, __builtin_bswap32((uint32_t)(n >> 32)),
				 __builtin_bswap32((uint32_t)n) },
		.data = data,
		.len = len,
	};
}

#endif

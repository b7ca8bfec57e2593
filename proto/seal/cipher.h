/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The sealing of one path's packets. Each is a Noise transport message, whose nonce is the count of
 * the packets before it. An epoch is a row of counts that share a key, and the key of the next is
 * REKEY() of it. So rekeying needs no signal.
 */
#ifndef SLUICE_PROTO_SEAL_CIPHER_H
#define SLUICE_PROTO_SEAL_CIPHER_H

#include "proto/seal/noise.h"

/* What stays readable: the connection ID chooses the key, and the packet number the nonce. */
#define CIPHER_CLEAR_BYTES 12

/* RFC 9001, section 6.6, allows one key of AES-GCM this many packets. */
#define CIPHER_EPOCH_PACKETS (UINT64_C(1) << 23)

/* A receiver tries the key of the epoch before its own, and of so many after it. */
#define CIPHER_EPOCHS_AHEAD 2

struct cipher_way {
	uint64_t first_number; /* of the packet whose count is zero */
	uint64_t epoch;
	uint8_t secret[NOISE_BYTES];
	struct aes_key key;
};

struct cipher {
	struct aes *aes;     /* null until it has its keys */
	uint64_t next_count; /* no lower one may be sealed */
	uint8_t rx_previous[NOISE_BYTES];
	struct cipher_way tx;
	struct cipher_way rx;
};

/* It opens nothing until it has its keys. */
void cipher_init(struct cipher *cipher, uint64_t tx_first_number, uint64_t rx_first_number);
void cipher_set_keys(struct cipher *cipher, struct aes *aes, const uint8_t tx[NOISE_BYTES],
		     const uint8_t rx[NOISE_BYTES]);

/* Seal the packet @number, which is above all before it, and return the datagram's length. */
size_t cipher_seal(struct cipher *cipher, uint64_t number, uint8_t *data, size_t len);

/* The reverse, in memory that nobody else can write. Zero if it is not the peer's packet. */
size_t cipher_open(struct cipher *cipher, uint64_t number, uint8_t *data, size_t len);

#endif

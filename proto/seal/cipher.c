/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/seal/cipher.h"

#include <stdlib.h>

#include <sodium/utils.h>

void cipher_init(struct cipher *cipher, uint64_t tx_first_number, uint64_t rx_first_number)
{
	*cipher = (struct cipher){ .tx.first_number = tx_first_number,
				   .rx.first_number = rx_first_number };
}

void cipher_set_keys(struct cipher *cipher, struct aes *aes, const uint8_t tx[NOISE_BYTES],
		     const uint8_t rx[NOISE_BYTES])
{
	cipher->aes = aes;
	aes->ops->prepare(aes, &cipher->tx.key, memcpy(cipher->tx.secret, tx, NOISE_BYTES));
	aes->ops->prepare(aes, &cipher->rx.key, memcpy(cipher->rx.secret, rx, NOISE_BYTES));
}

/* Move @way on to @epoch, and leave the key of the one before that in @previous, unless null. */
OUT_OF_LINE static void way_advance(struct cipher_way *way, struct aes *aes, uint64_t epoch,
				    uint8_t *previous)
{
	for (; way->epoch < epoch; way->epoch++) {
		if (previous != NULL)
			memcpy(previous, way->secret, NOISE_BYTES);
		noise_rekey(aes, way->secret);
	}
	aes->ops->prepare(aes, &way->key, way->secret);
}

size_t cipher_seal(struct cipher *cipher, uint64_t number, uint8_t *data, size_t len)
{
	const uint64_t count = number - cipher->tx.first_number;
	const struct aes_text text =
		noise_text(count, data + CIPHER_CLEAR_BYTES, len - CIPHER_CLEAR_BYTES);

	/* A nonce that is used twice gives the key away, so no build leaves this check out. */
	if (unlikely(count < cipher->next_count))
		abort();
	cipher->next_count = count + 1;
	if (unlikely(count / CIPHER_EPOCH_PACKETS != cipher->tx.epoch))
		way_advance(&cipher->tx, cipher->aes, count / CIPHER_EPOCH_PACKETS, NULL);
	cipher->aes->ops->encrypt(cipher->aes, &cipher->tx.key, &text);
	return len + AES_TAG_BYTES;
}

/* Anyone can name an epoch, so ours moves on only after a good tag. */
OUT_OF_LINE static bool cipher_open_other_epoch(struct cipher *cipher, uint64_t epoch,
						const struct aes_text *text)
{
	const bool is_late = epoch + 1 == cipher->rx.epoch;

	if (!is_late && epoch - cipher->rx.epoch > CIPHER_EPOCHS_AHEAD)
		return false;

	struct cipher_way trial = { .epoch = min_u64(epoch, cipher->rx.epoch) };

	memcpy(trial.secret, is_late ? cipher->rx_previous : cipher->rx.secret, NOISE_BYTES);
	way_advance(&trial, cipher->aes, epoch, NULL);

	const bool good = cipher->aes->ops->decrypt(cipher->aes, &trial.key, text);

	sodium_memzero(&trial, sizeof(trial));
	if (good && !is_late)
		way_advance(&cipher->rx, cipher->aes, epoch, cipher->rx_previous);
	return good;
}

size_t cipher_open(struct cipher *cipher, uint64_t number, uint8_t *data, size_t len)
{
	if (unlikely(cipher->aes == NULL || len < CIPHER_CLEAR_BYTES + AES_TAG_BYTES))
		return 0;
	len -= AES_TAG_BYTES;

	const uint64_t count = number - cipher->rx.first_number;
	const uint64_t epoch = count / CIPHER_EPOCH_PACKETS;
	const struct aes_text text =
		noise_text(count, data + CIPHER_CLEAR_BYTES, len - CIPHER_CLEAR_BYTES);
	const bool good = likely(epoch == cipher->rx.epoch)
				  ? cipher->aes->ops->decrypt(cipher->aes, &cipher->rx.key, &text)
				  : cipher_open_other_epoch(cipher, epoch, &text);

	return likely(good) ? len : 0;
}

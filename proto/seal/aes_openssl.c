/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * AES-256-GCM from OpenSSL. Its contexts come from the heap, so there is one for each direction,
 * and that is given a key whenever the key changes.
 */
#include "proto/seal/aes.h"

#include <stdlib.h>

#include <openssl/evp.h>

enum direction {
	DECRYPT,
	ENCRYPT,
	DIRECTIONS
};

struct __attribute__((may_alias)) openssl_key {
	uint8_t secret[AES_KEY_BYTES];
	uint64_t serial; /* tells it from the one that a context has */
};

struct openssl {
	struct aes aes;
	uint64_t last_serial;
	EVP_CIPHER_CTX *contexts[DIRECTIONS];
	uint64_t serials[DIRECTIONS];
};

static struct openssl *openssl_of(struct aes *aes)
{
	return container_of(aes, struct openssl, aes);
}

static void openssl_close(struct aes *aes)
{
	for (int way = 0; way < DIRECTIONS; way++)
		EVP_CIPHER_CTX_free(openssl_of(aes)->contexts[way]);
	free(aes);
}

static struct aes *openssl_open(const char **why)
{
	struct openssl *ssl = calloc(1, sizeof(*ssl));

	*why = "OpenSSL gives no AES-256-GCM. Check its configuration, and the memory.";
	if (ssl == NULL)
		return NULL;
	ssl->aes.ops = &aes_openssl;
	for (int way = 0; way < DIRECTIONS; way++) {
		EVP_CIPHER_CTX *context = ssl->contexts[way] = EVP_CIPHER_CTX_new();

		if (context == NULL ||
		    !EVP_CipherInit_ex(context, EVP_aes_256_gcm(), NULL, NULL, NULL, way)) {
			openssl_close(&ssl->aes);
			return NULL;
		}
	}
	return &ssl->aes;
}

static void openssl_prepare(struct aes *aes, struct aes_key *key,
			    const uint8_t secret[AES_KEY_BYTES])
{
	struct openssl_key *own = (void *)key;

	memcpy(own->secret, secret, AES_KEY_BYTES);
	own->serial = ++openssl_of(aes)->last_serial;
}

static bool openssl_run(struct openssl *ssl, enum direction way, const struct openssl_key *key,
			const struct aes_text *text)
{
	EVP_CIPHER_CTX *context = ssl->contexts[way];
	const uint8_t *secret = key->serial != ssl->serials[way] ? key->secret : NULL;
	uint8_t *tag = text->data + text->len;
	int len;

	ssl->serials[way] = 0;
	if (!EVP_CipherInit_ex(context, NULL, NULL, secret, text->nonce, (int)way))
		return false;
	ssl->serials[way] = key->serial;
	return (text->associated_len == 0 || EVP_CipherUpdate(context, NULL, &len, text->associated,
							      (int)text->associated_len)) &&
	       EVP_CipherUpdate(context, text->data, &len, text->data, (int)text->len) &&
	       (way == ENCRYPT ||
		EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, AES_TAG_BYTES, tag) > 0) &&
	       EVP_CipherFinal_ex(context, tag, &len) &&
	       (way == DECRYPT ||
		EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, AES_TAG_BYTES, tag) > 0);
}

/* Nothing is known to make it fail. If it did, the receiver would drop zeroes. */
static void openssl_encrypt(struct aes *aes, const struct aes_key *key, const struct aes_text *text)
{
	if (!openssl_run(openssl_of(aes), ENCRYPT, (const void *)key, text))
		memset(text->data, 0, text->len + AES_TAG_BYTES);
}

static bool openssl_decrypt(struct aes *aes, const struct aes_key *key, const struct aes_text *text)
{
	return openssl_run(openssl_of(aes), DECRYPT, (const void *)key, text);
}

static void openssl_forget(struct aes *aes)
{
	static const uint8_t zeroes[AES_KEY_BYTES];
	struct openssl *ssl = openssl_of(aes);

	for (int way = 0; way < DIRECTIONS; way++) {
		(void)EVP_CipherInit_ex(ssl->contexts[way], NULL, NULL, zeroes, zeroes, way);
		ssl->serials[way] = 0;
	}
}

const struct aes_ops aes_openssl = {
	.open = openssl_open,
	.close = openssl_close,
	.prepare = openssl_prepare,
	.encrypt = openssl_encrypt,
	.decrypt = openssl_decrypt,
	.forget = openssl_forget,
};

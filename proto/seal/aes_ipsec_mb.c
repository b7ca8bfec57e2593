/* SPDX-License-Identifier: BSD-3-Clause */
/* AES-256-GCM from intel-ipsec-mb, whose direct calls keep nothing between packets. */
#include "proto/seal/aes.h"

#include <stdlib.h>

#include <intel-ipsec-mb.h>

static_assert(sizeof(struct gcm_key_data) <= sizeof(struct aes_key), "a key fits");

struct ipsec_mb {
	struct aes aes;
	IMB_MGR *manager;
};

static IMB_MGR *manager_of(struct aes *aes)
{
	return container_of(aes, struct ipsec_mb, aes)->manager;
}

static void ipsec_mb_close(struct aes *aes)
{
	if (manager_of(aes) != NULL)
		free_mb_mgr(manager_of(aes));
	free(aes);
}

static struct aes *ipsec_mb_open(const char **why)
{
	struct ipsec_mb *mb = malloc(sizeof(*mb));

	*why = "There is no memory for intel-ipsec-mb.";
	if (mb == NULL)
		return NULL;
	*mb = (struct ipsec_mb){ { &aes_ipsec_mb }, alloc_mb_mgr(0) };
	if (mb->manager != NULL) {
		IMB_ARCH arch = IMB_ARCH_NONE;

		init_mb_mgr_auto(mb->manager, &arch);
		if (arch > IMB_ARCH_NONE && (mb->manager->features & IMB_FEATURE_AESNI))
			return &mb->aes;
		*why = "This CPU shows no AES-NI, which intel-ipsec-mb needs. Pass it through to "
		       "the guest, or build Sluice with -Daes=openssl.";
	}
	ipsec_mb_close(&mb->aes);
	return NULL;
}

static void ipsec_mb_prepare(struct aes *aes, struct aes_key *key,
			     const uint8_t secret[AES_KEY_BYTES])
{
	IMB_AES256_GCM_PRE(manager_of(aes), secret, (void *)key);
}

static void ipsec_mb_encrypt(struct aes *aes, const struct aes_key *key,
			     const struct aes_text *text)
{
	alignas(16) struct gcm_context_data context;

	IMB_AES256_GCM_ENC(manager_of(aes), (const void *)key, &context, text->data, text->data,
			   text->len, text->nonce, text->associated, text->associated_len,
			   text->data + text->len, AES_TAG_BYTES);
}

/*
 * The library only computes the tag. The comparison takes one time whatever the bytes, and a round
 * trip is about 0.1 us shorter for having it here than in a call to libsodium.
 */
static bool ipsec_mb_decrypt(struct aes *aes, const struct aes_key *key,
			     const struct aes_text *text)
{
	alignas(16) struct gcm_context_data context;
	uint8_t tag[AES_TAG_BYTES];

	IMB_AES256_GCM_DEC(manager_of(aes), (const void *)key, &context, text->data, text->data,
			   text->len, text->nonce, text->associated, text->associated_len, tag,
			   AES_TAG_BYTES);

	const uint8_t *given = text->data + text->len;
	uint64_t difference = (load64(tag) ^ load64(given)) | (load64(tag + 8) ^ load64(given + 8));

	/* This keeps the compiler from testing the halves one after the other. */
	__asm__("" : "+r"(difference));
	return difference == 0;
}

const struct aes_ops aes_ipsec_mb = {
	.open = ipsec_mb_open,
	.close = ipsec_mb_close,
	.prepare = ipsec_mb_prepare,
	.encrypt = ipsec_mb_encrypt,
	.decrypt = ipsec_mb_decrypt,
};

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Hosts' key files, key pairs that follow from the seed, and a cipher that fails the test if a
 * nonce is ever used twice under one key.
 */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sodium/crypto_shorthash.h>

#include "core/endpoint.h"
#include "tests/sim/world.h"
#include "tests/support/aes.h"

/* A back end may not use the last bytes of a key, where we note which key it is. */
#define MARK_AT (sizeof(struct aes_key) - sizeof(uint64_t))

/* The nonces that one key has sealed with, in all the world. They must rise. */
struct key_use {
	uint64_t mark;
	uint64_t next_nonce;
};

struct checked_aes {
	struct aes aes;
	struct aes *real;
	struct sim *sim;
};

/* An open takes no argument, so this is how it learns its world and its back end. */
static struct checked_aes next_to_open;

static struct checked_aes *checked_of(struct aes *aes)
{
	return (struct checked_aes *)aes;
}

static int use_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint64_t));
}

static void nonce_use(struct sim *s, uint64_t mark, uint64_t nonce)
{
	struct key_use **use = tfind(&mark, &s->key_uses, use_compare);

	if (use == NULL) {
		struct key_use *fresh = sim_zalloc(sizeof(*fresh));

		fresh->mark = mark;
		use = tsearch(fresh, &s->key_uses, use_compare);
	}
	SIM_CHECK(s, nonce >= (*use)->next_nonce, "the nonce %llu is used twice under one key",
		  (unsigned long long)nonce);
	(*use)->next_nonce = nonce + 1;
	s->counters.sealed++;
}

static void checked_prepare(struct aes *aes, struct aes_key *key,
			    const uint8_t secret[AES_KEY_BYTES])
{
	static const uint8_t hash_key[crypto_shorthash_KEYBYTES];
	struct aes *real = checked_of(aes)->real;

	real->ops->prepare(real, key, secret);
	crypto_shorthash(key->bytes + MARK_AT, secret, AES_KEY_BYTES, hash_key);
}

static void checked_encrypt(struct aes *aes, const struct aes_key *key, const struct aes_text *text)
{
	static const uint8_t zeroes[AES_KEY_BYTES];
	struct checked_aes *checked = checked_of(aes);
	const uint64_t nonce = __builtin_bswap64(load64(text->nonce + 4));

	/* Both sides compute REKEY(), and its output never leaves them. */
	if (nonce == UINT64_MAX && text->len == sizeof(zeroes) &&
	    memcmp(text->data, zeroes, sizeof(zeroes)) == 0)
		checked->sim->counters.rekeys++;
	else
		nonce_use(checked->sim, load64(key->bytes + MARK_AT), nonce);
	checked->real->ops->encrypt(checked->real, key, text);
}

static bool checked_decrypt(struct aes *aes, const struct aes_key *key, const struct aes_text *text)
{
	checked_of(aes)->sim->counters.opened++;
	return checked_of(aes)->real->ops->decrypt(checked_of(aes)->real, key, text);
}

static void checked_forget(struct aes *aes)
{
	struct aes *real = checked_of(aes)->real;

	if (real->ops->forget != NULL)
		real->ops->forget(real);
}

static void checked_close(struct aes *aes)
{
	checked_of(aes)->real->ops->close(checked_of(aes)->real);
	free(aes);
}

static struct aes *checked_open(const char **why)
{
	struct checked_aes *checked = sim_alloc(sizeof(*checked));

	*checked = next_to_open;
	return &checked->aes;
}

static const struct aes_ops checked_ops = {
	.open = checked_open,
	.close = checked_close,
	.prepare = checked_prepare,
	.encrypt = checked_encrypt,
	.decrypt = checked_decrypt,
	.forget = checked_forget,
};

/*
 * The linker puts this in place of session_work(). What a spliced frame does depends on its bytes,
 * so even those must be the same in each run.
 */
__typeof__(session_work) __real_session_work;
__typeof__(session_work) __wrap_session_work __attribute__((used));

bool __wrap_session_work(struct session *session, const uint8_t random[NOISE_BYTES],
			 struct handshake *welcome)
{
	uint8_t seeded[NOISE_BYTES] = { 0 };

	if (session->aes->ops != &checked_ops)
		return __real_session_work(session, random, welcome);

	struct sim *s = checked_of(session->aes)->sim;

	/* X25519 ignores a few bits at either end. */
	store64(store64(seeded + 8, s->config.seed), ++s->counters.slow_steps);
	return __real_session_work(session, seeded, welcome);
}

const struct aes_ops *keys_cipher(struct sim *s, unsigned int host)
{
	const char *why = "";
	struct aes *real = aes_back_ends[host % AES_BACK_END_COUNT]->open(&why);

	SIM_CHECK(s, real != NULL, "%s", why);
	next_to_open = (struct checked_aes){ { &checked_ops }, real, s };
	return &checked_ops;
}

struct aes *keys_unchecked_cipher(struct sim *s)
{
	const char *why = "";

	if (s->unchecked_aes == NULL)
		s->unchecked_aes = aes_back_ends[0]->open(&why);
	SIM_CHECK(s, s->unchecked_aes != NULL, "%s", why);
	return s->unchecked_aes;
}

bool sim_is_sealed(const struct sim *s)
{
	return s->config.keys != NULL && s->config.keys[0] != '\0';
}

void keys_write(struct sim *s, struct host *host, const char *text)
{
	if (host->key_path[0] == '\0') {
		host->key_fd = memfd_create("keys", MFD_CLOEXEC);
		snprintf(host->key_path, sizeof(host->key_path), "/proc/self/fd/%d", host->key_fd);
		host->config.options.key_file = host->key_path;
	}
	SIM_CHECK(s,
		  fchmod(host->key_fd, S_IRUSR | S_IWUSR) == 0 && ftruncate(host->key_fd, 0) == 0 &&
			  pwrite(host->key_fd, text, strlen(text), 0) == (ssize_t)strlen(text),
		  "cannot write a key file: %m");
}

int sim_set_keys(struct sim *s, unsigned int host, const char *text)
{
	keys_write(s, host_at(s, host), text);
	return s->hosts[host]->ep != NULL ? sluice_reload_keys(host_ep(s, host), NULL) : 0;
}

bool sim_keys_have_settled(const struct sim *s)
{
	for (unsigned int host = 0; host < s->host_count; host++) {
		const struct sluice_endpoint *ep = s->hosts[host]->ep;

		if (ep == NULL)
			return false;
		for (uint32_t i = 0; i < ep->peers.used_count; i++) {
			const struct conn *conn = &ep->peers.slots[i].conn;

			if (ep->peers.slots[i].in_use && conn->state != CONN_ENDED &&
			    (conn->state != CONN_OPEN ||
			     task_control_pending(&conn->task, RECORD_PROOF)))
				return false;
		}
	}
	return true;
}

bool sim_skip_to_rekey(struct sim *s, unsigned int host, sluice_peer_t peer, uint64_t left)
{
	struct peer *found = peers_by_handle(&host_ep(s, host)->peers, peer);

	if (found == NULL || found->conn.state != CONN_OPEN || found->conn.path.cipher == NULL)
		return false;

	struct path *path = &found->conn.path;
	const uint64_t count = path->next_number - path->cipher->tx.first_number;
	const uint64_t room = CIPHER_EPOCH_PACKETS - count % CIPHER_EPOCH_PACKETS;

	if (room <= left || path->next_number - path->largest_acked > CIPHER_EPOCH_PACKETS / 2)
		return false;
	path->next_number += room - left;
	return true;
}

void keys_destroy(struct sim *s)
{
	for (unsigned int i = 0; i < s->host_count; i++) {
		if (s->hosts[i]->key_path[0] != '\0')
			close(s->hosts[i]->key_fd);
	}
	if (s->unchecked_aes != NULL)
		s->unchecked_aes->ops->close(s->unchecked_aes);
	tdestroy(s->key_uses, free);
}

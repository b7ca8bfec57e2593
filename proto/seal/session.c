/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/seal/session.h"

#include <sodium/utils.h>

#define PROLOGUE_LABEL "Sluice keys 1"

/* A sealed frame. Its payload holds the whole handshake, of which the outer one is an extract. */
#define KEY_ID_AT	HANDSHAKE_BYTES
#define MESSAGE_AT	(KEY_ID_AT + sizeof(uint64_t))
#define PAYLOAD_AT	(MESSAGE_AT + NOISE_BYTES)
#define DIALLED_AT	(PAYLOAD_AT + SITE_BYTES)
#define INNER_AT	(DIALLED_AT + DIALLED_HOST_BYTES)
#define MIN_FRAME_BYTES (INNER_AT + HANDSHAKE_BYTES + AES_TAG_BYTES)
#define MAX_FRAME_BYTES (WIRE_MIN_DATAGRAM_BYTES - WIRE_CRC_BYTES)

static_assert(MIN_FRAME_BYTES + HANDSHAKE_MAX_DATA_BYTES + sizeof(struct credit) <= MAX_FRAME_BYTES,
	      "any path carries it");
static_assert(KEY_BYTES == NOISE_BYTES && KEY_MAC_BYTES == WIRE_MAC_BYTES, "the layers agree");

void session_wipe(struct session *session)
{
	sodium_memzero(session, sizeof(*session));
}

/* ---- Frames ---- */

static size_t outer_write(uint8_t *data, struct handshake hs)
{
	hs.features = FEATURE_KEYS;
	hs.data_len = 0;
	return handshake_write(data, &hs);
}

/* All that comes before the Noise message. */
static void head_write(const struct session *session, uint8_t *data, const struct handshake *hs)
{
	store64(data + outer_write(data, *hs), session->key.id);
}

static bool frame_fits(size_t len)
{
	return len >= MIN_FRAME_BYTES && len <= MAX_FRAME_BYTES;
}

/* The sender may still be able to write @data, so all else works on a copy. */
static void frame_copy(struct sealed_frame *frame, const uint8_t *data, size_t len)
{
	frame->len = len;
	memcpy(frame->data, data, len);
}

/* Begin the first message. Its prologue is all that the HELLO at @head says in the clear. */
static void session_begin(struct session *session, const uint8_t *head)
{
	uint8_t prologue[sizeof(PROLOGUE_LABEL) - 1 + MESSAGE_AT];
	uint8_t psk[NOISE_BYTES];

	memcpy(mempcpy(prologue, PROLOGUE_LABEL, sizeof(PROLOGUE_LABEL) - 1), head, MESSAGE_AT);
	noise_initialize(&session->noise, prologue, sizeof(prologue));
	key_derive(&session->key, KEY_FOR_PSK, NULL, 0, psk, sizeof(psk));
	noise_psk(&session->noise, psk);
	sodium_memzero(psk, sizeof(psk));
}

/* Make our one message, which says @hs. */
static void session_seal_frame(struct session *session, const struct handshake *hs)
{
	struct noise *noise = &session->noise;
	uint8_t *data = session->own.data;
	const size_t end = INNER_AT + handshake_write(data + INNER_AT, hs);

	head_write(session, data, hs);
	if (session->initiator) {
		session_begin(session, data);
		noise_write_e(noise);
	}
	memcpy(data + MESSAGE_AT, noise->e, NOISE_BYTES);
	memcpy(data + PAYLOAD_AT, session->host->site, SITE_BYTES);
	memcpy(data + DIALLED_AT, session->dialled_host, DIALLED_HOST_BYTES);
	noise_encrypt_and_hash(noise, session->host->aes, data + PAYLOAD_AT, end - PAYLOAD_AT);
	session->own.len = end + AES_TAG_BYTES;

	if (session->initiator) {
		memcpy(session->hello_hash, noise->h, NOISE_BYTES);
		session->state = SESSION_WANTS_WELCOME;
	} else {
		noise_finish(noise);
		session->state = SESSION_OPEN;
	}
}

/* Read the payload of the unread frame, whose tokens @noise has taken, into *@hs of @kind. */
static bool session_open_frame(struct session *session, struct noise *noise, uint8_t kind,
			       struct handshake *hs)
{
	uint8_t *data = session->unread.data;
	const size_t end = session->unread.len - AES_TAG_BYTES;
	uint8_t head[MESSAGE_AT];

	if (!noise_decrypt_and_hash(noise, session->host->aes, data + PAYLOAD_AT,
				    end - PAYLOAD_AT) ||
	    !handshake_parse(data + INNER_AT, end - INNER_AT, hs) || hs->kind != kind ||
	    !(hs->features & FEATURE_KEYS))
		return false;
	head_write(session, head, hs);
	if (memcmp(head, data, sizeof(head)) != 0)
		return false;
	memcpy(session->peer_site, data + PAYLOAD_AT, SITE_BYTES);
	return true;
}

bool session_may_write(const struct session *session, uint8_t kind)
{
	if (kind == 0)
		return session->state == SESSION_OPEN;
	return kind == HANDSHAKE_REFUSE || !session_needs_work(session);
}

size_t session_write(struct session *session, const struct handshake *hs, uint8_t *data)
{
	if (hs->kind == HANDSHAKE_REFUSE) {
		struct handshake refuse = *hs;

		session_sign_refusal(session, &refuse);
		return handshake_write(data, &refuse);
	}
	if (session->state == SESSION_WANTS_COOKIE)
		return outer_write(data, *hs);
	if (session->state == SESSION_OWES_HELLO || session->state == SESSION_OWES_WELCOME)
		session_seal_frame(session, hs);
	memcpy(data, session->own.data, session->own.len);
	return session->own.len;
}

/* ---- The handshake ---- */

static void session_init(struct session *session, const struct session_host *host,
			 const struct key *key)
{
	session_wipe(session);
	session->host = host;
	session->key = *key;
	session->preferred = *key;
}

void session_dial(struct session *session, const struct session_host *host, const struct key *key,
		  bool insists)
{
	session_init(session, host, key);
	session->initiator = true;
	session->insists = insists;
}

void session_on_cookie(struct session *session, const uint8_t host[DIALLED_HOST_BYTES])
{
	memcpy(session->dialled_host, host, DIALLED_HOST_BYTES);
	session->state = SESSION_NEEDS_KEYPAIR;
}

bool session_has_called(const struct session *session)
{
	return session->state == SESSION_WANTS_WELCOME || session->state == SESSION_NEEDS_READING;
}

bool session_on_welcome(struct session *session, const uint8_t *data, size_t len)
{
	if (session->state != SESSION_WANTS_WELCOME || !frame_fits(len))
		return false;
	frame_copy(&session->unread, data, len);
	session->state = SESSION_NEEDS_READING;
	return true;
}

bool session_peek_key(const uint8_t *data, size_t len, uint64_t *key_id)
{
	if (frame_fits(len))
		*key_id = load64(data + KEY_ID_AT);
	return frame_fits(len);
}

bool session_answer(struct session *session, const struct session_host *host, const struct key *key,
		    const uint8_t *data, size_t len, struct handshake *hello)
{
	session_init(session, host, key);
	session->state = SESSION_NEEDS_AGREEMENT;
	frame_copy(&session->unread, data, len);
	session_begin(session, session->unread.data);
	noise_read_e(&session->noise, session->unread.data + MESSAGE_AT);
	if (!session_open_frame(session, &session->noise, HANDSHAKE_HELLO, hello))
		return false;
	memcpy(session->dialled_host, session->unread.data + DIALLED_AT, DIALLED_HOST_BYTES);
	memcpy(session->hello_hash, session->noise.h, NOISE_BYTES);
	return true;
}

bool session_has_answered(const struct session *session, const uint8_t *data, size_t len)
{
	return !session->initiator && len == session->unread.len &&
	       memcmp(data, session->unread.data, PAYLOAD_AT) == 0;
}

bool session_needs_work(const struct session *session)
{
	return session->state == SESSION_NEEDS_KEYPAIR || session->state == SESSION_NEEDS_READING ||
	       session->state == SESSION_NEEDS_AGREEMENT;
}

/* Anyone who saw our HELLO can send a WELCOME, so a bad one must leave the state as it was. */
static bool session_read_welcome(struct session *session, struct handshake *welcome)
{
	struct noise trial = session->noise;

	noise_read_e(&trial, session->unread.data + MESSAGE_AT);

	const bool good =
		noise_ee(&trial) && session_open_frame(session, &trial, HANDSHAKE_WELCOME, welcome);

	if (good)
		session->noise = trial;
	session->state = good ? SESSION_OPEN : SESSION_WANTS_WELCOME;
	sodium_memzero(&trial, sizeof(trial));
	return good;
}

bool session_work(struct session *session, const uint8_t random[NOISE_BYTES],
		  struct handshake *welcome)
{
	if (session->state == SESSION_NEEDS_READING)
		return session_read_welcome(session, welcome);
	noise_generate_keypair(&session->noise, random);
	if (session->initiator) {
		session->state = SESSION_OWES_HELLO;
		return true;
	}
	noise_write_e(&session->noise);
	if (!noise_ee(&session->noise))
		return false;
	session->state = SESSION_OWES_WELCOME;
	return true;
}

void session_start_cipher(struct session *session)
{
	uint8_t keys[2][NOISE_BYTES];

	noise_split(&session->noise, keys);
	cipher_set_keys(&session->cipher, session->host->aes, keys[!session->initiator],
			keys[session->initiator]);
	sodium_memzero(keys, sizeof(keys));
	if (session->initiator)
		noise_finish(&session->noise);
}

/* ---- Who the peer is ---- */

bool session_insist(struct session *session, const char *name)
{
	const bool same = strcmp(session->key.name, name) == 0;

	session->insists |= same;
	return same;
}

bool session_same_identity(const struct session *a, const struct session *b)
{
	return strcmp(a->key.name, b->key.name) == 0;
}

bool session_same_peer(const struct session *a, const struct session *b)
{
	return session_same_identity(a, b) && memcmp(a->peer_site, b->peer_site, SITE_BYTES) == 0;
}

/* Channel binding, as in section 11.2 of the specification. */
struct binding {
	uint8_t hash[NOISE_BYTES];
	uint8_t by_initiator;
};

static struct binding session_binding(const struct session *session, bool ours)
{
	struct binding binding = { .by_initiator = ours == session->initiator };

	memcpy(binding.hash, session->noise.h, NOISE_BYTES);
	return binding;
}

struct key_proof session_prove(const struct session *session)
{
	const struct binding binding = session_binding(session, true);
	struct key_proof proof = { .key_id = session->preferred.id };

	key_derive(&session->preferred, KEY_FOR_PROOF, &binding, sizeof(binding), proof.mac,
		   sizeof(proof.mac));
	return proof;
}

void session_on_proof(struct session *session, const struct key_proof *proof, uint64_t number)
{
	if (number < session->peer_proof_number)
		return;
	session->peer_proof = *proof;
	session->peer_proof_number = number;
}

static const struct key *session_find_key(const struct session *session, const struct keyring *ring,
					  uint64_t id)
{
	const struct key *key = keyring_by_id(ring, id);

	return key != NULL && strcmp(key->name, session->key.name) == 0 ? key : NULL;
}

bool session_keep_key(struct session *session, const struct keyring *ring)
{
	if (session_find_key(session, ring, session->key.id) != NULL)
		return true;

	const struct binding binding = session_binding(session, false);
	const struct key *key = session_find_key(session, ring, session->peer_proof.key_id);

	if (key == NULL ||
	    !key_verify(key, KEY_FOR_PROOF, &binding, sizeof(binding), session->peer_proof.mac))
		return false;
	session->key = *key;
	return true;
}

bool session_prefer(struct session *session, const struct keyring *ring)
{
	const struct key *key = keyring_preferred(ring, keyring_by_id(ring, session->key.id));
	const bool is_news = key->id != session->preferred.id;

	session->preferred = *key;
	return is_news;
}

/* ---- Refusals and resets ---- */

struct refusal {
	uint8_t bytes[NOISE_BYTES + HANDSHAKE_BYTES];
};

/* What the signature of a REFUSE covers: the HELLO that it answers, and all of its own fields. */
static struct refusal refusal_of(const struct session *session, const struct handshake *refuse)
{
	struct refusal refusal;

	memcpy(store64(mempcpy(refusal.bytes, session->hello_hash, NOISE_BYTES), 0), refuse,
	       HANDSHAKE_BYTES - WIRE_CID_BYTES);
	return refusal;
}

void session_sign_refusal(const struct session *session, struct handshake *refuse)
{
	const struct refusal refusal = refusal_of(session, refuse);

	key_derive(&session->key, KEY_FOR_REFUSAL, &refusal, sizeof(refusal), refuse->mac,
		   sizeof(refuse->mac));
	refuse->is_signed = true;
}

bool session_trusts_refusal(const struct session *session, const struct handshake *refuse)
{
	const struct refusal refusal = refusal_of(session, refuse);

	return refuse->is_signed && session->own.len > 0 &&
	       key_verify(&session->key, KEY_FOR_REFUSAL, &refusal, sizeof(refusal), refuse->mac);
}

/* Without the site, any endpoint that has the key could be made to sign for another. */
struct denial {
	uint8_t site[SITE_BYTES];
	uint64_t cid;
};

static struct denial denial_of(const uint8_t site[SITE_BYTES], const struct handshake *reset)
{
	struct denial denial = { .cid = reset->from_id };

	memcpy(denial.site, site, SITE_BYTES);
	return denial;
}

void session_sign_reset(const struct session_host *host, const struct key *key,
			struct handshake *reset)
{
	const struct denial denial = denial_of(host->site, reset);

	key_derive(key, KEY_FOR_RESET, &denial, sizeof(denial), reset->mac, sizeof(reset->mac));
	reset->is_signed = true;
}

bool session_trusts_reset(const struct session *session, const struct handshake *reset)
{
	const struct denial denial = denial_of(session->peer_site, reset);

	return reset->is_signed &&
	       (key_verify(&session->key, KEY_FOR_RESET, &denial, sizeof(denial), reset->mac) ||
		key_verify(&session->preferred, KEY_FOR_RESET, &denial, sizeof(denial),
			   reset->mac));
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The keys that users share, the text of their file, and all that is derived from one. */
#ifndef SLUICE_PROTO_SEAL_KEYS_H
#define SLUICE_PROTO_SEAL_KEYS_H

#include "proto/base/base.h"

#define KEY_BYTES      32
#define KEY_MAC_BYTES  16
#define KEY_NAME_BYTES 64 /* with its terminator; so a name is too short to be a key in hex */
#define KEYRING_MAX    4096

/* Room for a line of the file, with its line feed and a terminator. */
#define KEY_LINE_BYTES (KEY_NAME_BYTES + 2 * KEY_BYTES + 2)

#define KEY_NAME_RULE "1 to 63 ASCII letters, digits, dots, dashes, underscores or @"

struct key {
	uint8_t secret[KEY_BYTES];
	char name[KEY_NAME_BYTES]; /* the identity of whoever proves it */
	uint64_t id;		   /* names it on the wire, and tells nothing of it */
	uint16_t preferred;	   /* the place in its ring of the first key with this name */
	bool allows_nat;	   /* its holder may have dialled an address that is not ours */
};

/* In the order of the file. It starts zeroed. */
struct keyring {
	size_t count;
	uint16_t by_id[2 * KEYRING_MAX]; /* a hash table of places, each plus one */
	struct key keys[KEYRING_MAX];
};

/*
 * Read the @len bytes of a key file. Returns null, or else what is wrong, as the end of a sentence
 * about the line *@line; or about the file, if that is zero. It quotes nothing of the text.
 */
const char *keyring_parse(struct keyring *ring, const char *text, size_t len, unsigned int *line);

/* These give null if there is none. By name, it is the first. */
const struct key *keyring_by_id(const struct keyring *ring, uint64_t id);
const struct key *keyring_by_name(const struct keyring *ring, const char *name);

static inline const struct key *keyring_preferred(const struct keyring *ring, const struct key *key)
{
	return &ring->keys[key->preferred];
}

/* Write the line of a key file for @name and @secret. False if that is no name. */
bool key_format(char line[KEY_LINE_BYTES], const char *name, const uint8_t secret[KEY_BYTES]);

/* The secret has no use but as the key of this hash, and each use has a purpose of its own. */
enum key_purpose {
	KEY_FOR_ID,
	KEY_FOR_PSK,
	KEY_FOR_ANSWER,
	KEY_FOR_RESET,
	KEY_FOR_PROOF,
};

void key_derive(const struct key *key, enum key_purpose purpose, const void *data, size_t len,
		uint8_t *out, size_t out_len);

/* Whether key_derive() gives @mac. */
bool key_verify(const struct key *key, enum key_purpose purpose, const void *data, size_t len,
		const uint8_t mac[KEY_MAC_BYTES]);

#endif

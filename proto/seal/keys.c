/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/seal/keys.h"

#include <stdio.h>

#include <sodium.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_@"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NAT_WORD	"nat"

/* ---- What is derived ---- */

void key_derive(const struct key *key, enum key_purpose purpose, const void *data, size_t len,
		uint8_t *out, size_t out_len)
{
	static const uint8_t personal[][crypto_generichash_blake2b_PERSONALBYTES] = {
		[KEY_FOR_ID] = "sluice id",	    [KEY_FOR_PSK] = "sluice psk",
		[KEY_FOR_ANSWER] = "sluice answer", [KEY_FOR_RESET] = "sluice reset",
		[KEY_FOR_PROOF] = "sluice proof",
	};

	crypto_generichash_blake2b_salt_personal(out, out_len, data, len, key->secret, KEY_BYTES,
						 NULL, personal[purpose]);
}

bool key_verify(const struct key *key, enum key_purpose purpose, const void *data, size_t len,
		const uint8_t mac[KEY_MAC_BYTES])
{
	uint8_t right[KEY_MAC_BYTES];

	key_derive(key, purpose, data, len, right, sizeof(right));
	return crypto_verify_16(mac, right) == 0;
}

/* ---- The ring ---- */

/* Where @id is in the table, or would be. Strangers ask, so this may not take long. */
static size_t keyring_bucket(const struct keyring *ring, uint64_t id)
{
	const size_t buckets = sizeof(ring->by_id) / sizeof(*ring->by_id);
	size_t at = id % buckets;

	while (ring->by_id[at] != 0 && ring->keys[ring->by_id[at] - 1].id != id)
		at = (at + 1) % buckets;
	return at;
}

const struct key *keyring_by_id(const struct keyring *ring, uint64_t id)
{
	const uint16_t place = ring->by_id[keyring_bucket(ring, id)];

	return place != 0 ? &ring->keys[place - 1] : NULL;
}

const struct key *keyring_by_name(const struct keyring *ring, const char *name)
{
	for (size_t i = 0; i < ring->count; i++) {
		if (strcmp(ring->keys[i].name, name) == 0)
			return &ring->keys[i];
	}
	return NULL;
}

/* ---- The file. It is read where it lies, so that no copy of a key is left behind. ---- */

struct span {
	const char *at;
	size_t len;
};

/* Take from @text all that comes before the first of @stops. */
static struct span span_take(struct span *text, const char *stops)
{
	struct span taken = { text->at, 0 };

	while (taken.len < text->len && strchr(stops, text->at[taken.len]) == NULL)
		taken.len++;
	*text = (struct span){ text->at + taken.len, text->len - taken.len };
	return taken;
}

/* Take @prefix from @text, if it starts so. */
static bool span_skip(struct span *text, const char *prefix)
{
	const size_t len = strlen(prefix);

	if (text->len < len || memcmp(text->at, prefix, len) != 0)
		return false;
	*text = (struct span){ text->at + len, text->len - len };
	return true;
}

static struct span span_take_word(struct span *line)
{
	while (span_skip(line, " ") || span_skip(line, "\t"))
		;
	return span_take(line, " \t#");
}

static bool name_is_valid(const char *name)
{
	const size_t len = strlen(name);

	return len > 0 && len < KEY_NAME_BYTES && strspn(name, NAME_CHARACTERS) == len;
}

static const char *key_parse(struct key *key, struct span name, struct span line)
{
	const struct span hex = span_take_word(&line);
	struct span option = span_take_word(&line);
	uint8_t id[KEY_MAC_BYTES];

	if (hex.len == 0)
		return "needs a name, a space and a key";
	if (name.len < KEY_NAME_BYTES)
		memcpy(key->name, name.at, name.len);
	if (!name_is_valid(key->name))
		return "must start with a name of " KEY_NAME_RULE;
	if (hex.len != 2 * (size_t)KEY_BYTES ||
	    sodium_hex2bin(key->secret, KEY_BYTES, hex.at, hex.len, NULL, NULL, NULL) != 0)
		return "must have a key of 64 hexadecimal digits after its name";
	key->allows_nat = span_skip(&option, NAT_WORD);
	if (option.len > 0 || span_take_word(&line).len > 0)
		return "may have only the word " NAT_WORD ", and a comment, after its key";
	key_derive(key, KEY_FOR_ID, NULL, 0, id, sizeof(id));
	key->id = load64(id);
	return NULL;
}

static const char *keyring_add(struct keyring *ring, struct span line)
{
	/* Files that were joined have a mark on a later line. */
	span_skip(&line, BYTE_ORDER_MARK);

	const struct span name = span_take_word(&line);

	if (name.len == 0)
		return NULL;
	if (ring->count == KEYRING_MAX)
		return "has one key more than the 4096 that a file may hold";

	struct key *key = &ring->keys[ring->count];
	const char *fault = key_parse(key, name, line);

	if (fault != NULL)
		return fault;
	if (keyring_by_id(ring, key->id) != NULL)
		return "repeats the key of an earlier line";
	ring->by_id[keyring_bucket(ring, key->id)] = (uint16_t)++ring->count;
	key->preferred = (uint16_t)(keyring_by_name(ring, key->name) - ring->keys);
	return NULL;
}

const char *keyring_parse(struct keyring *ring, const char *text, size_t len, unsigned int *line)
{
	struct span rest = { text, len };

	for (*line = 1; rest.len > 0; ++*line) {
		const struct span next = span_take(&rest, "\r\n");

		if (rest.len > 0 && rest.at[0] == '\0')
			return "has a zero byte, as UTF-16 does; save the file as ASCII or UTF-8";

		const char *fault = keyring_add(ring, next);

		if (fault != NULL)
			return fault;
		span_skip(&rest, "\r");
		span_skip(&rest, "\n");
	}
	*line = 0;
	return ring->count > 0 ? NULL : "holds no key";
}

bool key_format(char line[KEY_LINE_BYTES], const char *name, const uint8_t secret[KEY_BYTES])
{
	if (!name_is_valid(name))
		return false;

	char *hex = line + sprintf(line, "%s ", name);

	sodium_bin2hex(hex, 2 * KEY_BYTES + 1, secret, KEY_BYTES);
	memcpy(hex + 2 * (size_t)KEY_BYTES, "\n", sizeof("\n"));
	return true;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The text of a key file: any bytes, or good lines that are spelt in many ways and then spoilt. */
#include <stdlib.h>

#include "proto/seal/keys.h"
#include "tests/fuzz/fuzz.h"

#define MAX_KEYS 8

struct reading {
	struct keyring ring;
	const char *fault;
	unsigned int line;
};

static struct reading first, second;

static void parse(struct reading *reading, const void *text, size_t len)
{
	char *exact = fuzz_copy(text, len);
	struct keyring *ring = &reading->ring;

	memset(ring->keys, 0, min_u64(ring->count + 1, KEYRING_MAX) * sizeof(struct key));
	memset(ring, 0, offsetof(struct keyring, keys));
	reading->fault = keyring_parse(ring, exact, len, &reading->line);
	free(exact);
	FUZZ_CHECK(reading->line <= len);
	FUZZ_CHECK(reading->fault != NULL || (ring->count > 0 && reading->line == 0));
	if (reading->fault != NULL)
		fuzz_check_plain(reading->fault);
}

/* What was read can be written, and is then read the same. */
static void check_round_trip(void)
{
	char *text = fuzz_alloc(first.ring.count * (KEY_LINE_BYTES + sizeof(" nat")) + 1);
	char *at = text;

	for (const struct key *key = first.ring.keys; key < first.ring.keys + first.ring.count;
	     key++) {
		FUZZ_CHECK(keyring_by_id(&first.ring, key->id) == key);
		FUZZ_CHECK(keyring_preferred(&first.ring, key) ==
			   keyring_by_name(&first.ring, key->name));
		FUZZ_CHECK(key_format(at, key->name, key->secret));
		at = stpcpy(strchr(at, '\n'), key->allows_nat ? " nat\n" : "\n");
	}
	fuzz_check_plain(text);
	parse(&second, text, (size_t)(at - text));
	FUZZ_CHECK(second.fault == NULL && second.ring.count == first.ring.count);
	FUZZ_CHECK(memcmp(first.ring.keys, second.ring.keys,
			  first.ring.count * sizeof(struct key)) == 0);
	free(text);
}

/* With CRLF for each bare line feed, it has the same keys, or the same fault on the same line. */
static void check_line_ends(const char *text, size_t len)
{
	char *copy = fuzz_alloc(2 * len + 1);
	size_t copied = 0;

	for (size_t i = 0; i < len; i++) {
		if (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'))
			copy[copied++] = '\r';
		copy[copied++] = text[i];
	}
	parse(&second, copy, copied);
	FUZZ_CHECK(second.fault == first.fault && second.line == first.line);
	FUZZ_CHECK(second.ring.count == first.ring.count);
	free(copy);
}

static void check_text(const char *text, size_t len)
{
	parse(&first, text, len);
	check_line_ends(text, len);
	if (first.fault == NULL)
		check_round_trip();
}

static void any_bytes(struct tape *tape)
{
	check_text((const char *)tape->at, tape->left);
}

#define CHOOSE(tape, ...)                                                                          \
	((const char *[]){                                                                         \
		__VA_ARGS__ }[tape_below(tape, COUNT_OF(((const char *[]){ __VA_ARGS__ })))])

static void good_lines(struct tape *tape)
{
	const unsigned int count = 1 + tape_below(tape, MAX_KEYS);
	char text[MAX_KEYS * 2 * KEY_LINE_BYTES];
	char *at = text;

	for (unsigned int i = 0; i < count; i++) {
		const size_t name_bytes = 1 + tape_below(tape, KEY_NAME_BYTES - 1);

		at = stpcpy(at, CHOOSE(tape, "", "\xef\xbb\xbf", " \t", "\n", "# a b\r"));
		at = (char *)memset(at, 'n', name_bytes) + name_bytes;
		at = stpcpy(at, CHOOSE(tape, " ", "\t", "  "));
		at += sprintf(at, "%056x%08X", i, tape_u32(tape));
		at = stpcpy(at, CHOOSE(tape, "", " ", " nat", "#", "\tnat # nat"));
		at = stpcpy(at, CHOOSE(tape, "\n", "\r\n", "\r"));
	}
	parse(&first, text, (size_t)(at - text));
	FUZZ_CHECK(first.fault == NULL && first.ring.count == count);
	check_text(text, tape_damage(tape, text, (size_t)(at - text)));
}

scene_fn *const fuzz_scenes[] = { any_bytes, good_lines, NULL };

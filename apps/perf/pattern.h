/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What messages hold. Every payload, Sluice's or raw, is copied from one read-only run of words
 * that all differ. Each message starts one word after the last, so every word of it shows both its
 * place in the message and the message's place in the sequence, and the receiver can compute it.
 */
#ifndef SLUICE_APPS_PERF_PATTERN_H
#define SLUICE_APPS_PERF_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Messages until the start comes round: a prime, so no ring's size, yet within the L1 cache. */
#define PATTERN_PERIOD 1021
#define PATTERN_STEP   UINT64_C(0x9e3779b97f4a7c15)

typedef uint64_t pattern_pair __attribute__((vector_size(16)));

static inline uint64_t pattern_word(uint64_t index)
{
	return (index + 1) * PATTERN_STEP;
}

/* Where the message after the one at @first starts. */
static inline uint32_t pattern_next(uint32_t first)
{
	return first + 1 == PATTERN_PERIOD ? 0 : first + 1;
}

static inline pattern_pair pattern_load(const uint8_t *data)
{
	pattern_pair pair;

	memcpy(&pair, data, sizeof(pair));
	return pair;
}

/* Whether all @len bytes at @data are the pattern's, from its word @first on. */
static inline bool pattern_matches(const uint8_t *data, size_t len, uint32_t first)
{
	const uint64_t word = pattern_word(first);
	pattern_pair low = { word, word + PATTERN_STEP };
	pattern_pair high = low + 2 * PATTERN_STEP;
	pattern_pair wrong = { 0, 0 };

	for (; len >= 2 * sizeof(low); len -= 2 * sizeof(low), data += 2 * sizeof(low)) {
		wrong |= (pattern_load(data) ^ low) | (pattern_load(data + sizeof(low)) ^ high);
		low += 4 * PATTERN_STEP;
		high += 4 * PATTERN_STEP;
	}
	if (wrong[0] | wrong[1])
		return false;
	if (len == 0)
		return true;

	const pattern_pair tail[] = { low, high };

	return memcmp(data, tail, len) == 0;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/ops/atomic.h"

#include <stdatomic.h>

static enum atomic_code code_of(uint8_t code)
{
	return code & ~ATOMIC_FETCH;
}

uint64_t atomic_width(uint8_t code, uint64_t len_bytes)
{
	return code_of(code) == ATOMIC_COMPARE_SWAP ? len_bytes / 2 : len_bytes;
}

uint32_t atomic_rights(uint8_t code)
{
	return (code & ATOMIC_FETCH ? REGION_READ : 0) |
	       (code_of(code) != ATOMIC_LOAD ? REGION_WRITE : 0);
}

uint32_t atomic_write(const struct atomic *atomic, uint8_t data[ATOMIC_MAX_DATA_BYTES])
{
	/* The low bytes of a value come first. */
	store64(data, atomic->operand);
	store64(data + atomic->width, atomic->compare);
	return code_of(atomic->code) == ATOMIC_COMPARE_SWAP ? 2 * atomic->width : atomic->width;
}

static uint64_t load_value(const uint8_t *at, uint8_t width)
{
	return width == sizeof(uint32_t) ? load32(at) : load64(at);
}

bool atomic_parse(const struct msg_hdr *hdr, struct atomic *atomic)
{
	const uint8_t code = hdr->op_hdr.atomic;
	const uint64_t width = atomic_width(code, hdr->len_bytes);

	if (code == ATOMIC_FETCH || code_of(code) > ATOMIC_LAST || code == ATOMIC_LOAD ||
	    hdr->len_bytes % sizeof(uint32_t) != 0 ||
	    (width != sizeof(uint32_t) && width != sizeof(uint64_t)))
		return false;
	*atomic = (struct atomic){ .code = code, .width = (uint8_t)width };
	atomic->operand = load_value(hdr->data, atomic->width);
	atomic->compare = load_value(hdr->data + hdr->len_bytes - width, atomic->width);
	return true;
}

static uint64_t atomic_outcome(const struct atomic *atomic, uint64_t before)
{
	/* With this bit flipped, signed numbers are in the order of unsigned ones. */
	const uint64_t sign = UINT64_C(1) << (8 * atomic->width - 1);

	switch (code_of(atomic->code)) {
	case ATOMIC_ADD:
		return before + atomic->operand;
	case ATOMIC_AND:
		return before & atomic->operand;
	case ATOMIC_OR:
		return before | atomic->operand;
	case ATOMIC_XOR:
		return before ^ atomic->operand;
	case ATOMIC_SWAP:
		return atomic->operand;
	case ATOMIC_COMPARE_SWAP:
		return before == atomic->compare ? atomic->operand : before;
	case ATOMIC_MIN:
		return min_u64(before, atomic->operand);
	case ATOMIC_MAX:
		return max_u64(before, atomic->operand);
	case ATOMIC_SIGNED_MIN:
		return min_u64(before ^ sign, atomic->operand ^ sign) ^ sign;
	case ATOMIC_SIGNED_MAX:
		return max_u64(before ^ sign, atomic->operand ^ sign) ^ sign;
	case ATOMIC_LOGICAL_AND:
		return before && atomic->operand;
	case ATOMIC_LOGICAL_OR:
		return before || atomic->operand;
	case ATOMIC_LOGICAL_XOR:
		return !before != !atomic->operand;
	default:
		return before;
	}
}

/* If @word is not *@before, that becomes what it is. */
static bool word_exchange(void *word, uint8_t width, uint64_t *before, uint64_t after)
{
	if (width == sizeof(uint64_t))
		return atomic_compare_exchange_weak((_Atomic uint64_t *)word, before, after);

	uint32_t narrow = (uint32_t)*before;
	const bool done =
		atomic_compare_exchange_weak((_Atomic uint32_t *)word, &narrow, (uint32_t)after);

	*before = narrow;
	return done;
}

uint64_t atomic_apply(const struct atomic *atomic, void *word)
{
	uint64_t before = atomic->width == sizeof(uint64_t) ? atomic_load((_Atomic uint64_t *)word)
							    : atomic_load((_Atomic uint32_t *)word);
	uint64_t after;

	/* What changes nothing writes nothing, so a load serves memory that is read-only. */
	do
		after = atomic_outcome(atomic, before);
	while (after != before && !word_exchange(word, atomic->width, &before, after));
	return before;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What an atomic's request holds, and what it does to a word of memory. */
#ifndef SLUICE_PROTO_OPS_ATOMIC_H
#define SLUICE_PROTO_OPS_ATOMIC_H

#include "proto/ops/regions.h"

#define ATOMIC_MAX_DATA_BYTES (2 * sizeof(uint64_t))

struct atomic {
	uint8_t code;  /* enum atomic_code, with ATOMIC_FETCH */
	uint8_t width; /* of the word: 4 or 8 bytes */
	uint64_t operand;
	uint64_t compare;
};

/* Write the data of its request, and return the length. */
uint32_t atomic_write(const struct atomic *atomic, uint8_t data[ATOMIC_MAX_DATA_BYTES]);

/* The reverse. False if the put @hdr is no atomic that we know. */
bool atomic_parse(const struct msg_hdr *hdr, struct atomic *atomic);

/* The width of an atomic whose request has @len_bytes of data. */
uint64_t atomic_width(uint8_t code, uint64_t len_bytes);

/* The set of enum region_right that it needs. */
uint32_t atomic_rights(uint8_t code);

/* Apply it to the aligned @word, as the CPU's own atomics do, and return what was there. */
uint64_t atomic_apply(const struct atomic *atomic, void *word);

#endif

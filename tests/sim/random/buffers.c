/* SPDX-License-Identifier: BSD-3-Clause */
/* Scattered memory that shows any use after the engine has given it back. */
#include "tests/sim/random/model.h"

#define BLANK 0xa5

uint8_t *pattern_new(size_t len, uint64_t imm)
{
	uint8_t *pattern = sim_alloc(len);

	sim_fill(pattern, len, imm);
	return pattern;
}

size_t buffer_pick_count(struct model *m, size_t len)
{
	return PICK(m, len > 0, 1, 2, 1 + below(m, MAX_PIECES));
}

struct buffer *buffer_new(struct model *m, const uint8_t *contents, size_t len, size_t count)
{
	struct buffer *buffer = sim_alloc(sizeof(*buffer) + count * sizeof(struct iovec));
	size_t at = 0;

	*buffer = (struct buffer){ .len = len, .count = count };
	for (size_t i = 0; i < count; i++) {
		const size_t left = len - at;
		const size_t most = one_in(m, 2) ? MIN(left, 2) : left;
		const size_t piece_len = i + 1 == count ? left : below(m, most + 1);
		void *piece = sim_alloc(piece_len);

		if (contents)
			memcpy(piece, contents + at, piece_len);
		else
			memset(piece, BLANK, piece_len);
		buffer->pieces[i] = (struct iovec){ piece, piece_len };
		at += piece_len;
	}
	return buffer;
}

uint8_t *buffer_gather(const struct buffer *buffer)
{
	uint8_t *whole = sim_alloc(buffer->len);
	uint8_t *at = whole;

	for (size_t i = 0; i < buffer->count; i++)
		at = mempcpy(at, buffer->pieces[i].iov_base, buffer->pieces[i].iov_len);
	return whole;
}

bool buffer_is_blank_from(const struct buffer *buffer, size_t offset)
{
	for (size_t i = 0; i < buffer->count; i++) {
		const size_t skipped = MIN(offset, buffer->pieces[i].iov_len);
		const size_t len = buffer->pieces[i].iov_len - skipped;
		const uint8_t *bytes = (const uint8_t *)buffer->pieces[i].iov_base + skipped;

		if (len > 0 && (bytes[0] != BLANK || memcmp(bytes, bytes + 1, len - 1) != 0))
			return false;
		offset -= skipped;
	}
	return true;
}

/* Scribbled first, so that a late read shows even without ASan. */
void buffer_free(struct buffer *buffer)
{
	for (size_t i = 0; i < buffer->count; i++) {
		explicit_bzero(buffer->pieces[i].iov_base, buffer->pieces[i].iov_len);
		free(buffer->pieces[i].iov_base);
	}
	free(buffer);
}

void buffer_retire(struct model *m, struct buffer *buffer)
{
	for (size_t i = 0; i < buffer->count; i++)
		memset(buffer->pieces[i].iov_base, BLANK, buffer->pieces[i].iov_len);
	SLIST_INSERT_HEAD(&m->retired, buffer, next);
}

void buffers_audit(struct model *m)
{
	while (!SLIST_EMPTY(&m->retired)) {
		struct buffer *buffer = SLIST_FIRST(&m->retired);

		SIM_CHECK(m->sim, buffer_is_blank_from(buffer, 0),
			  "a buffer of %zu bytes was written after it was given back", buffer->len);
		SLIST_REMOVE_HEAD(&m->retired, next);
		buffer_free(buffer);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/fuzz/fuzz.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tape tape = { data, size };
	unsigned int count = 1;

	while (fuzz_scenes[count] != NULL)
		count++;
	fuzz_scenes[count > 1 ? tape_below(&tape, count) : 0](&tape);
	return 0;
}

/*
 * The linker puts these in place of Check's two hooks. The other tests' fixtures run here with no
 * runner, and a failure is a crash.
 */
__typeof__(_ck_assert_failed) __wrap__ck_assert_failed __attribute__((used, format(printf, 4, 5)));
__typeof__(_mark_point) __wrap__mark_point __attribute__((used));

void __wrap__ck_assert_failed(const char *file, int line, const char *expr, const char *msg, ...)
{
	va_list args;

	(void)fprintf(stderr, "%s:%d: %s: ", file, line, expr);
	va_start(args, msg);
	if (msg != NULL)
		(void)vfprintf(stderr, msg, args);
	va_end(args);
	(void)fputc('\n', stderr);
	abort();
}

void __wrap__mark_point(const char *file, int line)
{
}

void tape_read(struct tape *tape, void *to, size_t len)
{
	const size_t given = min_u64(len, tape->left);

	memset(to, 0, len);
	if (given == 0)
		return;
	memcpy(to, tape->at, given);
	tape->at += given;
	tape->left -= given;
}

#define DEFINE_READ(bits)                                                                          \
	uint##bits##_t tape_u##bits(struct tape *tape)                                             \
	{                                                                                          \
		uint##bits##_t value;                                                              \
		tape_read(tape, &value, sizeof(value));                                            \
		return value;                                                                      \
	}

DEFINE_READ(8)
DEFINE_READ(16)
DEFINE_READ(32)
DEFINE_READ(64)

unsigned int tape_below(struct tape *tape, unsigned int bound)
{
	return tape_u8(tape) % bound;
}

uint64_t tape_near(struct tape *tape, uint64_t plausible)
{
	const uint8_t choice = tape_u8(tape);

	if (choice < 224)
		return plausible;
	if (choice < 244)
		return plausible + choice - 234;
	if (choice < 248)
		return plausible + (uint64_t)(int16_t)tape_u16(tape);
	if (choice < 251)
		return plausible + (UINT64_C(1) << tape_below(tape, 64));
	return choice < 253 ? UINT64_MAX - tape_u8(tape) : tape_u64(tape);
}

uint32_t tape_size(struct tape *tape)
{
	const uint8_t choice = tape_u8(tape);

	if (choice < 128)
		return choice;
	if (choice < 192)
		return (choice - 127) * 256;
	return choice < 224 ? 8192 + choice - 208 : tape_u16(tape);
}

size_t tape_damage(struct tape *tape, void *data, size_t len)
{
	const uint8_t choice = tape_u8(tape);

	if (choice < 224 || len == 0)
		return len;
	for (unsigned int left = choice & 3; left > 0; left--) {
		const size_t at = tape_size(tape) % len;

		((uint8_t *)data)[at] = tape_u8(tape);
	}
	return choice & 4 ? tape_size(tape) % len : len;
}

char *tape_text(struct tape *tape)
{
	char *text = strndup(tape->left > 0 ? (const char *)tape->at : "", tape->left);

	FUZZ_CHECK(text != NULL);
	tape->left = 0;
	return text;
}

void *fuzz_alloc(size_t len)
{
	void *memory = calloc(1, len);

	FUZZ_CHECK(memory != NULL);
	return memory;
}

void *fuzz_copy(const void *data, size_t len)
{
	return len > 0 ? memcpy(fuzz_alloc(len), data, len) : fuzz_alloc(len);
}

void fuzz_touch(const void *data, size_t len)
{
	void *volatile copy = fuzz_copy(data, len);

	free(copy);
}

static struct {
	FILE **stream;
	FILE *own;
	char *text;
	size_t len;
} diversion;

void fuzz_divert(FILE **stream)
{
	diversion.stream = stream;
	diversion.own = *stream;
	*stream = open_memstream(&diversion.text, &diversion.len);
}

char *fuzz_divert_end(void)
{
	(void)fclose(*diversion.stream);
	*diversion.stream = diversion.own;
	return diversion.text;
}

void fuzz_check_plain(const char *text)
{
	for (const char *at = text; *at != '\0'; at++)
		FUZZ_CHECK(*at == '\n' || isprint((unsigned char)*at));
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Each frame in frames-v1.txt and frames-keys.txt decodes to the fields beside it. */
#include <stdlib.h>

#include "tests/compat/fixture.h"
#include "tests/support/suite.h"

/* Returns the count of frames, which shows that the whole file was read. */
static unsigned int decode_all(const char *path)
{
	struct fixture fixture = fixture_open(path);
	uint8_t frame[FIXTURE_FRAME_BYTES];
	unsigned int count = 0;

	for (; fixture_next(&fixture) == '>'; count++) {
		char fields[FIXTURE_LINE_BYTES];
		FILE *out = fmemopen(fields, sizeof(fields), "w");

		fixture_describe(out, frame, fixture_bytes(&fixture, NULL, frame));
		ck_assert_int_eq(fclose(out), 0);
		ck_assert_int_eq(fixture_next(&fixture), '=');
		ck_assert_msg(strcmp(fields, fixture.text) == 0, "line %u: decodes as%s",
			      fixture.number, fields);
	}
	return count;
}

START_TEST(frames_of_version_1_decode_the_same)
{
	ck_assert_uint_eq(decode_all(FIXTURES "/frames-v1.txt"), 46);
}
END_TEST

START_TEST(frames_that_keys_added_decode_the_same)
{
	ck_assert_uint_eq(decode_all(FIXTURES "/frames-keys.txt"), 11);
}
END_TEST

START_TEST(tag_is_made_as_in_version_1)
{
	ck_assert_uint_eq(wire_cid(0xf123456789abcdef, 0x1122334455667788), 0x25689bcf022bcdef);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("frames");
	TCase *tc = tcase_create("frames");

	tcase_add_test(tc, frames_of_version_1_decode_the_same);
	tcase_add_test(tc, frames_that_keys_added_decode_the_same);
	tcase_add_test(tc, tag_is_made_as_in_version_1);
	suite_add_tcase(suite, tc);
	return suite;
}

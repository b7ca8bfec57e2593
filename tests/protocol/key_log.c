/* SPDX-License-Identifier: BSD-3-Clause */
/* With the log that an endpoint writes under $SLUICE_KEY_LOG, what was on the wire can be read. */
#include <unistd.h>

#include "core/key_log_reader.h"
#include "tests/protocol/keyed.h"

#define MESSAGE_BYTES 100

static char log_path[] = "/tmp/sluice-key-log-XXXXXX";

static void make_log(void)
{
	close(mkstemp(log_path));
	setenv("SLUICE_KEY_LOG", log_path, 1);
}

static void remove_log(void)
{
	unlink(log_path);
}

/* Whether @frame opens, and has the checked message @imm. */
static bool log_shows(const struct key_log_reader *log, const struct sim_frame *frame, uint64_t imm)
{
	struct logged_way *way = key_log_find(log, frame->data, frame->len_bytes);
	uint8_t clear[2 * KIB];
	uint8_t message[MESSAGE_BYTES];

	ck_assert_ptr_nonnull(way);
	ck_assert_uint_eq(key_log_first_bytes(frame->data, frame->len_bytes), frame->len_bytes);
	sim_fill(message, sizeof(message), imm);
	return memmem(clear, key_log_unseal(log, way, frame->data, frame->len_bytes, clear),
		      message, sizeof(message)) != NULL;
}

static struct sim_frame *record_message(struct sim *s, unsigned int from)
{
	struct recording recording = { 0 };

	record(s, &recording);
	ck_assert_int_eq(sim_send(s, from, 1 - from, MESSAGE_BYTES, 0), 0);
	record(s, NULL);
	sim_run_for(s, SIM_MS);
	return recorded(&recording, from, SIM_PACKET);
}

/* The reader misses more epochs than a receiver may, and is then shown an old packet again. */
START_TEST(the_key_log_opens_each_direction_in_any_epoch)
{
	const unsigned int from = _i;
	struct sim *s = keyed_pair();
	struct sim_frame *first = record_message(s, from);
	struct key_log_reader log = { 0 };
	struct driver_error error = { "" };

	ck_assert_msg(key_log_start(&log, log_path, &error), "%s", error.text);
	ck_assert(log_shows(&log, first, 0));
	for (uint64_t imm = 1; imm <= 8; imm++) {
		ck_assert(sim_skip_to_rekey(s, from, handle_of(s, from, 1 - from), 0));

		const struct sim_frame *frame = record_message(s, from);

		ck_assert(imm % 4 != 0 || log_shows(&log, frame, imm));
	}
	ck_assert(log_shows(&log, first, 0));
	first->data[first->len_bytes - 1] ^= 1;
	ck_assert(!log_shows(&log, first, 0));
	key_log_close(&log);
	sim_destroy(s);
}
END_TEST

START_TEST(a_key_file_is_no_key_log_and_is_not_quoted)
{
	FILE *file = fopen(log_path, "we");
	struct key_log_reader log = { 0 };
	struct driver_error error = { "" };

	fputs("# keys\n" OLD_KEY, file);
	ck_assert_int_eq(fclose(file), 0);
	ck_assert(!key_log_start(&log, log_path, &error));
	ck_assert_ptr_nonnull(strstr(error.text, "Line 2 "));
	ck_assert_ptr_null(strstr(error.text, "aaaa"));
	key_log_close(&log);
}
END_TEST

void add_key_log_tests(TCase *tc)
{
	tcase_add_checked_fixture(tc, make_log, remove_log);
	tcase_add_loop_test(tc, the_key_log_opens_each_direction_in_any_epoch, 0, 2);
	tcase_add_test(tc, a_key_file_is_no_key_log_and_is_not_quoted);
}

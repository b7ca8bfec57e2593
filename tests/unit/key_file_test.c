/* SPDX-License-Identifier: BSD-3-Clause */
/* The key file: its text, the file itself, and how an endpoint comes to read it. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/endpoint.h"
#include "tests/unit/loopback.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* No sentence has any five of these digits in a row by chance. */
#define HALF  "c0ffee5eedc0ffee5eedc0ffee5eedc0"
#define HEX_1 HALF HALF
#define HEX_2 HALF "C0FFEE5EEDC0FFEE5EEDC0FFEE5EEDC1"
#define MARK  "\xef\xbb\xbf"

static char folder[] = "/tmp/sluice-keys-XXXXXX";
static char path[sizeof(folder) + sizeof("/keys")];
static struct driver_error why;

static void make_folder(void)
{
	ck_assert_ptr_nonnull(mkdtemp(folder));
	(void)snprintf(path, sizeof(path), "%s/keys", folder);
	unsetenv("SLUICE_KEY_FILE");
}

static void remove_folder(void)
{
	unlink(path);
	rmdir(folder);
}

static void write_file(const char *text, size_t len)
{
	unlink(path);

	const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	ck_assert_int_eq(write(fd, text, len), (ssize_t)len);
	close(fd);
}

static struct keyring *read_text(const char *text, size_t len)
{
	struct keyring *ring = NULL;

	write_file(text, len);
	ck_assert_msg(key_file_read(path, &ring, &why) == 0, "%s", why.text);
	return ring;
}

static void expect_sentence(const char *sentence, const char *words)
{
	ck_assert_msg(strstr(sentence, words) != NULL, "no '%s' in '%s'", words, sentence);
	for (const char *at = HEX_1; strlen(at) >= 5; at++)
		ck_assert_msg(!memmem(sentence, strlen(sentence), at, 5), "a key shows in '%s'",
			      sentence);
}

static void expect_refusal(const char *name, int err, const char *words)
{
	struct keyring *ring = NULL;

	ck_assert_int_eq(key_file_read(name, &ring, &why), err);
	ck_assert_ptr_null(ring);
	expect_sentence(why.text, words);
}

static const char *const spellings[] = {
	"one " HEX_1 "\ntwo " HEX_2 " nat\n",
	"one " HEX_1 "\r\ntwo " HEX_2 " nat\r\n",
	"one " HEX_1 "\rtwo " HEX_2 " nat\r",
	"one " HEX_1 "\ntwo " HEX_2 " nat",
	MARK "one " HEX_1 "\r\n" MARK "two " HEX_2 " nat\r\n",
	MARK "# keys\n\n \t\r\none " HEX_1 "# nat\n#three " HEX_1 "\ntwo " HEX_2
	     " nat#\xc3\xa9\n\n",
	" \tone\t \t" HEX_1 " \ntwo " HEX_2 "\tnat\t\n",
};

START_TEST(line_ends_marks_blanks_and_comments_change_nothing)
{
	struct keyring *plain = read_text(spellings[0], strlen(spellings[0]));
	struct keyring *ring = read_text(spellings[_i], strlen(spellings[_i]));

	ck_assert_uint_eq(ring->count, 2);
	ck_assert_mem_eq(ring->keys, plain->keys, 2 * sizeof(struct key));
	ck_assert_str_eq(ring->keys[1].name, "two");
	ck_assert_mem_eq(ring->keys[1].secret + KEY_BYTES - 3, "\x5e\xed\xc1", 3);
	ck_assert(!ring->keys[0].allows_nat && ring->keys[1].allows_nat);
	key_file_drop(plain);
	key_file_drop(ring);
}
END_TEST

static const char *const faults[][2] = {
	{ HEX_1, "needs a name" },
	{ "one", "needs a name" },
	{ "one=" HEX_1, "needs a name" },
	{ "one #" HEX_1, "needs a name" },
	{ HEX_1 " one", "must start with a name" },
	{ HEX_1 " " HEX_1, "must start with a name" },
	{ "o/e " HEX_1, "must start with a name" },
	{ "\x1b[2J " HEX_1, "must start with a name" },
	{ "one " HALF, "64 hexadecimal digits" },
	{ "one " HEX_1 "0", "64 hexadecimal digits" },
	{ "one " HALF " " HALF, "64 hexadecimal digits" },
	{ "one " HALF "c0ffee5eedc0ffee5eedc0ffee5eedcg", "64 hexadecimal digits" },
	{ "one \"" HEX_1 "\"", "64 hexadecimal digits" },
	{ "one " HEX_1 " native", "only the word nat" },
	{ "one " HEX_1 " nat nat", "only the word nat" },
	{ "one " HEX_1 " two " HEX_1, "only the word nat" },
	{ "one " HEX_2, "repeats the key" },
};

START_TEST(each_fault_names_its_line_and_shows_no_key)
{
	static const char *const ends[] = { "\n", "\r\n", "\r" };
	char text[512];

	for (int i = 0; i < COUNT_OF(ends); i++) {
		write_file(text,
			   (size_t)snprintf(text, sizeof(text), "# keys%s%stwo " HEX_2 "%s%s%s",
					    ends[i], ends[i], ends[i], faults[_i][0], ends[i]));
		expect_refusal(path, -EINVAL, faults[_i][1]);
		expect_sentence(why.text, "Line 4 of the key file /tmp/");
	}
}
END_TEST

/* In either byte order, with its mark and without. */
START_TEST(utf_16_is_named)
{
	const char *line = "one " HEX_1 "\r\n";
	char text[2 * KEY_LINE_BYTES] = { 0 };
	size_t len = 0;

	if (_i >= 2)
		len = (size_t)sprintf(text, _i == 2 ? "\xff\xfe" : "\xfe\xff");
	for (; *line != '\0'; len += 2)
		text[len + _i % 2] = *line++;
	write_file(text, len);
	expect_refusal(path, -EINVAL, "UTF-16");
}
END_TEST

START_TEST(a_file_with_no_key_is_refused)
{
	write_file("# none\n\n", _i == 0 ? 0 : 8);
	expect_refusal(path, -EINVAL, "holds no key");
}
END_TEST

START_TEST(a_made_line_reads_back_and_the_first_of_a_name_is_preferred)
{
	char name[KEY_NAME_BYTES + 1] = { 0 };
	char text[3 * KEY_LINE_BYTES];

	memset(name, 'n', KEY_NAME_BYTES);
	ck_assert_int_eq(key_file_make_line(name, text), -EINVAL);
	ck_assert_int_eq(key_file_make_line("", text), -EINVAL);
	ck_assert_int_eq(key_file_make_line("a b", text), -EINVAL);
	ck_assert_int_eq(key_file_make_line("a.Z-9_@", text), 0);
	ck_assert_int_eq(key_file_make_line(name + 1, text + strlen(text)), 0);
	ck_assert_int_eq(key_file_make_line(name + 1, text + strlen(text)), 0);

	struct keyring *ring = read_text(text, strlen(text));

	ck_assert_ptr_eq(keyring_by_name(ring, name + 1), &ring->keys[1]);
	ck_assert_ptr_eq(keyring_preferred(ring, &ring->keys[2]), &ring->keys[1]);
	ck_assert_ptr_eq(keyring_by_id(ring, ring->keys[2].id), &ring->keys[2]);
	key_file_drop(ring);
}
END_TEST

START_TEST(a_file_may_have_4096_keys_and_a_mebibyte)
{
	static char text[MIB + 1];
	size_t len = 0;
	size_t last = 0;

	for (unsigned int i = 0; i <= KEYRING_MAX; i++) {
		last = len;
		len += (size_t)sprintf(text + len, "all %064x\n", i);
	}
	write_file(text, len);
	expect_refusal(path, -EINVAL, "Line 4097 ");
	memset(text + last, '#', sizeof(text) - last);

	struct keyring *ring = read_text(text, MIB);

	ck_assert_uint_eq(ring->count, KEYRING_MAX);
	key_file_drop(ring);
	write_file(text, MIB + 1);
	expect_refusal(path, -EFBIG, "1 MiB");
}
END_TEST

START_TEST(a_file_that_others_can_read_or_write_is_refused)
{
	static const mode_t modes[] = { 0640, 0620, 0604, 0602 };
	struct keyring *ring;

	write_file(spellings[0], strlen(spellings[0]));
	for (int i = 0; i < COUNT_OF(modes); i++) {
		ck_assert_int_eq(chmod(path, modes[i]), 0);
		expect_refusal(path, -EPERM, "chmod 600");
	}
	ck_assert_int_eq(chmod(path, 0400), 0);
	ck_assert_int_eq(key_file_read(path, &ring, &why), 0);
	key_file_drop(ring);
}
END_TEST

/* Nobody writes to the pipe, so an open that waited would hang. */
START_TEST(what_is_no_ordinary_file_is_refused)
{
	expect_refusal(path, -ENOENT, "sluice keygen");
	expect_refusal(folder, -EINVAL, "ordinary file");
	ck_assert_int_eq(mkfifo(path, 0600), 0);
	expect_refusal(path, -EINVAL, "ordinary file");
}
END_TEST

static int open_with(const char *key_file, struct sluice_endpoint **ep, struct sluice_error *error)
{
	const struct sluice_options options = {
		.device = "udp", .address = "127.0.0.1:", .key_file = key_file
	};

	return sluice_open(&options, ep, error);
}

START_TEST(a_key_that_is_given_as_the_path_is_not_shown)
{
	static const char *const names[] = { HEX_1, "one " HEX_1 "\n",
					     "one " HEX_1 "\ntwo " HEX_2 };
	struct sluice_endpoint *ep;
	struct sluice_error error;

	ck_assert_int_eq(open_with(names[_i], &ep, &error), -ENOENT);
	expect_sentence(error.text, "it may be a key");
}
END_TEST

START_TEST(an_empty_name_is_an_error_and_never_means_no_keys)
{
	struct sluice_endpoint *ep;
	struct sluice_error error;

	setenv("SLUICE_KEY_FILE", _i == 0 ? "" : path, 1);
	ck_assert_int_eq(open_with(_i == 0 ? NULL : "", &ep, &error), -EINVAL);
	expect_sentence(error.text, "is empty");
}
END_TEST

/* The name is relative, and the program then moves to another folder. */
START_TEST(a_reload_reads_the_same_file_and_checks_it_again)
{
	struct sluice_endpoint *ep;
	struct sluice_error error;

	ck_assert_int_eq(sluice_reload_keys(NULL, &error), -EINVAL);
	ck_assert_int_eq(open_with(NULL, &ep, &error), 0);
	ck_assert_int_eq(sluice_reload_keys(ep, &error), -ENOKEY);
	sluice_close(ep, 0);

	write_file(spellings[0], strlen(spellings[0]));
	ck_assert_int_eq(chdir(folder), 0);
	setenv("SLUICE_KEY_FILE", "keys", 1);
	ck_assert_msg(open_with(NULL, &ep, &error) == 0, "%s", error.text);
	ck_assert_int_eq(chdir("/"), 0);
	ck_assert_int_eq(sluice_reload_keys(ep, &error), 0);
	ck_assert_int_eq(chmod(path, 0644), 0);
	ck_assert_int_eq(sluice_reload_keys(ep, &error), -EPERM);
	expect_sentence(error.text, path);
	sluice_close(ep, 0);
}
END_TEST

START_TEST(key_file_and_identity_count_when_the_size_is_zero)
{
	write_file(spellings[0], strlen(spellings[0]));

	struct sluice_endpoint *client = loopback_open((struct sluice_options){ .key_file = path });
	struct sluice_endpoint *server = loopback_open((struct sluice_options){ .key_file = path });
	char text[SLUICE_ADDRESS_MAX];
	sluice_peer_t peer;

	ck_assert_int_eq(sluice_address(server, text, sizeof(text)), 0);
	ck_assert_int_eq(sluice_connect(client, text,
					&(struct sluice_connect_options){ .identity = "two" },
					&peer),
			 0);
	peer = await_event(server, client, SLUICE_EVENT_INCOMING).peer;
	ck_assert_int_eq(sluice_peer_identity(server, peer, text, sizeof(text)), 0);
	ck_assert_str_eq(text, "two");
	sluice_close(client, 0);
	sluice_close(server, 0);
}
END_TEST

__typeof__(sluice_open) first_open __asm__("sluice_open");
__typeof__(sluice_connect) first_connect __asm__("sluice_connect");

/* A copy of the first @len bytes of @whole, which ends where memory does. */
static void *at_the_edge(const void *whole, size_t len)
{
	const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, 2 * page_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ck_assert_int_eq(mprotect(pages + page_bytes, page_bytes, PROT_NONE), 0);
	return memcpy(pages + page_bytes - len, whole, len);
}

/* With a size of zero, and with the size stated. The variable gives such a program keys. */
START_TEST(the_first_releases_symbols_read_no_further_than_its_structs)
{
	const uint32_t open_bytes = offsetof(struct sluice_options, key_file);
	const uint32_t connect_bytes = offsetof(struct sluice_connect_options, identity);
	const struct sluice_options options = {
		.size = _i * open_bytes, .device = "udp", .address = "127.0.0.1:", .max_regions = 3
	};
	const struct sluice_connect_options connect = { .size = _i * connect_bytes,
							.data = "v1",
							.data_len = 2 };
	struct sluice_endpoint *client;
	char text[SLUICE_ADDRESS_MAX];
	sluice_peer_t peer;

	write_file(spellings[0], strlen(spellings[0]));

	struct sluice_endpoint *server = loopback_open((struct sluice_options){ .key_file = path });

	setenv("SLUICE_KEY_FILE", path, 1);
	ck_assert_int_eq(first_open(at_the_edge(&options, open_bytes), &client, NULL), 0);
	ck_assert_int_eq(sluice_address(server, text, sizeof(text)), 0);
	ck_assert_int_eq(first_connect(client, text, at_the_edge(&connect, connect_bytes), &peer),
			 0);
	ck_assert_uint_eq(await_event(server, client, SLUICE_EVENT_INCOMING).len, 2);
	sluice_close(client, 0);
	sluice_close(server, 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("key_file");
	TCase *tc = tcase_create("key_file");

	tcase_set_timeout(tc, 30);
	tcase_add_checked_fixture(tc, make_folder, remove_folder);
	tcase_add_loop_test(tc, line_ends_marks_blanks_and_comments_change_nothing, 0,
			    COUNT_OF(spellings));
	tcase_add_loop_test(tc, each_fault_names_its_line_and_shows_no_key, 0, COUNT_OF(faults));
	tcase_add_loop_test(tc, utf_16_is_named, 0, 4);
	tcase_add_loop_test(tc, a_file_with_no_key_is_refused, 0, 2);
	tcase_add_test(tc, a_made_line_reads_back_and_the_first_of_a_name_is_preferred);
	tcase_add_test(tc, a_file_may_have_4096_keys_and_a_mebibyte);
	tcase_add_test(tc, a_file_that_others_can_read_or_write_is_refused);
	tcase_add_test(tc, what_is_no_ordinary_file_is_refused);
	tcase_add_loop_test(tc, a_key_that_is_given_as_the_path_is_not_shown, 0, 3);
	tcase_add_loop_test(tc, an_empty_name_is_an_error_and_never_means_no_keys, 0, 2);
	tcase_add_test(tc, a_reload_reads_the_same_file_and_checks_it_again);
	tcase_add_test(tc, key_file_and_identity_count_when_the_size_is_zero);
	tcase_add_loop_test(tc, the_first_releases_symbols_read_no_further_than_its_structs, 0, 2);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The daemon's config file. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/daemon/scenes.h"

/* No line of such a file comes near the limit, however it is respelt. */
#define SHORT_BYTES 150

/* What the daemon would print for a file of these bytes, or null if it is refused. */
static char *config_read(const void *data, size_t len)
{
	struct settings settings = settings_defaults;
	const int fd = memfd_create("config", MFD_CLOEXEC);
	char path[32];
	char place[40];

	(void)snprintf(settings.device, sizeof(settings.device), "udp");
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	FUZZ_CHECK(write(fd, data, len) == (ssize_t)len);
	fuzz_divert(&stderr);

	const bool good = settings_read(&settings, path);
	char *complaint = fuzz_divert_end();

	(void)snprintf(place, sizeof(place), " %s:", path);
	FUZZ_CHECK(good || strstr(complaint, place) != NULL);
	fuzz_check_plain(complaint);
	free(complaint);
	close(fd);
	if (!good)
		return NULL;
	fuzz_divert(&stdout);
	settings_print(&settings);
	return fuzz_divert_end();
}

static void check_reads_as(const char *text, const char *expected)
{
	char *printed = config_read(text, strlen(text));

	ck_assert_pstr_eq(printed, expected);
	free(printed);
}

/* With a byte-order mark, CRLF, blank lines and stray spaces. */
static void respell(const char *text, char *to)
{
	to = stpcpy(to, "\xef\xbb\xbf");
	for (; *text != '\0'; text++) {
		if (*text == '\n')
			to = stpcpy(to, " \r\n\r\n\t");
		else
			*to++ = *text;
	}
	*to = '\0';
}

static void scene_config(struct tape *tape)
{
	const size_t len = tape->left;
	char *printed = config_read(tape->at, len);
	char *text = tape_text(tape);
	char respelt[8 * SHORT_BYTES];

	/* What is printed is a config file again, unless it had to be escaped. */
	if (len < SHORT_BYTES && printed != NULL && strchr(printed, '\\') == NULL)
		check_reads_as(printed, printed);
	if (len < SHORT_BYTES && strlen(text) == len && strpbrk(text, "\r\xef") == NULL) {
		respell(text, respelt);
		check_reads_as(respelt, printed);
	}
	free(text);
	free(printed);
}

scene_fn *const fuzz_scenes[] = { scene_requests, scene_answers, scene_config, NULL };

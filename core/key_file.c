/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/key_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <sodium.h>

#include "drivers/fd.h"

#define VARIABLE       "SLUICE_KEY_FILE"
#define MAX_FILE_BYTES MIB

/* More than libsodium, the cipher and the dynamic loader take between them. */
#define USED_STACK_BYTES (16 * KIB)

struct loaded {
	struct keyring ring;
	char text[MAX_FILE_BYTES + 1];
};

void key_wipe_stack(void)
{
	sodium_stackzero(USED_STACK_BYTES);
}

/* Whoever set the variable wants encryption, so a value that cannot be used is an error. */
int key_file_choose(const char **path, struct driver_error *error)
{
	if (*path == NULL && getenv(VARIABLE) != NULL && (*path = secure_getenv(VARIABLE)) == NULL)
		return driver_fail(error, -EPERM,
				   VARIABLE " is set, but a program that has gained privileges may "
					    "not trust it. Name the file in --key-file, or in the "
					    "option key_file.");
	if (*path != NULL && **path == '\0')
		return driver_fail(error, -EINVAL,
				   "The name of the key file is empty. Name a file; or to do "
				   "without encryption, unset " VARIABLE
				   " and give no --key-file.");
	return 0;
}

int key_file_anchor(const char *given, char path[PATH_MAX], struct driver_error *error)
{
	char folder[PATH_MAX] = "";

	if (given[0] != '/' && getcwd(folder, sizeof(folder)) == NULL)
		return driver_fail(error, -errno,
				   "The working folder has no name: %s. Give the key file's whole "
				   "path.",
				   strerror(errno));
	if (snprintf(path, PATH_MAX, "%s%s%s", folder, given[0] != '/' ? "/" : "", given) >=
	    PATH_MAX)
		return driver_fail(error, -ENAMETOOLONG, "The name of the key file is too long.");
	return 0;
}

static bool text_has_key(const char *text)
{
	while (*text != '\0' && strspn(text, "0123456789abcdefABCDEF") < 2 * (size_t)KEY_BYTES)
		text++;
	return *text != '\0';
}

static int fail_open(const char *path, int err, struct driver_error *error)
{
	if (driver_is_shortage(-err))
		return driver_fail_shortage(error, -err);
	if (text_has_key(path))
		return driver_fail(error, -err,
				   "Cannot read the key file: %s. Its name is not shown, since it "
				   "may be a key. Put the key in a file, and name that.",
				   strerror(err));
	return driver_fail(error, -err, "Cannot read the key file %.256s: %s.%s", path,
			   strerror(err),
			   err == ENOENT ? " `sluice keygen NAME > FILE` makes one." : "");
}

static int file_check(int fd, const char *path, struct driver_error *error)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return fail_open(path, errno, error);
	if (!S_ISREG(status.st_mode))
		return driver_fail(error, -EINVAL,
				   "The key file %.256s is a folder, a pipe or a device. Name an "
				   "ordinary file.",
				   path);
	if (status.st_mode & (S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH))
		return driver_fail(
			error, -EPERM,
			"Others can read or write the key file %.256s, whose mode is "
			"%03o. Run `chmod 600` on it, and replace its keys if anyone may "
			"have seen them.",
			path, status.st_mode & ACCESSPERMS);
	return 0;
}

/* It goes straight to @text, since a buffer of the C library's would keep a copy. */
static int file_read(int fd, const char *path, char *text, size_t *len, struct driver_error *error)
{
	for (ssize_t got = 1; got > 0; *len += (size_t)got) {
		got = TEMP_FAILURE_RETRY(read(fd, text + *len, MAX_FILE_BYTES + 1 - *len));
		if (got < 0)
			return fail_open(path, errno, error);
	}
	if (*len > MAX_FILE_BYTES)
		return driver_fail(error, -EFBIG,
				   "The key file %.256s is over the limit of 1 MiB. Check that it "
				   "is the right file.",
				   path);
	return 0;
}

static int file_load(int fd, const char *path, struct loaded *loaded, struct driver_error *error)
{
	size_t len = 0;
	unsigned int line;
	int err = file_read(fd, path, loaded->text, &len, error);
	const char *fault =
		err == 0 ? keyring_parse(&loaded->ring, loaded->text, len, &line) : NULL;

	if (fault != NULL && line == 0)
		err = driver_fail(error, -EINVAL,
				  "The key file %.256s %s. `sluice keygen NAME` prints one.", path,
				  fault);
	else if (fault != NULL)
		err = driver_fail(
			error, -EINVAL,
			"Line %u of the key file %.256s %s. `sluice keygen NAME` prints a "
			"good line.",
			line, path, fault);
	sodium_memzero(loaded->text, len);
	key_wipe_stack();
	return err;
}

int key_file_read(const char *path, struct keyring **ring, struct driver_error *error)
{
	int fd = fd_lift(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
	int err = fd < 0 ? fail_open(path, errno, error) : file_check(fd, path, error);
	struct mapping memory = { 0 };

	if (err == 0 && mapping_open(&memory, sizeof(struct loaded), -1) != 0)
		err = driver_fail_shortage(error, -ENOMEM);
	else if (err == 0 && (err = file_load(fd, path, memory.base, error)) != 0)
		key_file_drop(memory.base);
	if (err == 0)
		*ring = memory.base;
	fd_close(&fd);
	return err;
}

void key_file_drop(struct keyring *ring)
{
	if (ring == NULL)
		return;
	/* A line that was refused may have left its key after the last. */
	sodium_memzero(ring->keys, min_u64(ring->count + 1, KEYRING_MAX) * sizeof(struct key));
	mapping_close((struct mapping){ ring, sizeof(struct loaded) });
}

int key_file_make_line(const char *name, char line[KEY_LINE_BYTES])
{
	uint8_t secret[KEY_BYTES];

	if (sodium_init() < 0)
		return -EIO;
	randombytes_buf(secret, sizeof(secret));

	const bool made = key_format(line, name, secret);

	sodium_memzero(secret, sizeof(secret));
	return made ? 0 : -EINVAL;
}

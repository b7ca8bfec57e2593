/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice keygen: one line for a key file. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "apps/cli/cli.h"
#include "core/key_file.h"

static const struct option long_options[] = {
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static int keygen_help(void)
{
	fputs("Usage: sluice keygen NAME > FILE\n"
	      "  or:  sluice keygen NAME >> FILE\n\n"
	      "Print a line for a key file: NAME and a new secret key. If stdout is a file, its\n"
	      "group and others first lose their rights to it, as a key file requires.\n\n"
	      "Copy the line to each peer's key file, and name that file in --key-file or in\n"
	      "$SLUICE_KEY_FILE. An endpoint offers the first key in its file, and accepts all.\n\n"
	      "NAME is the identity of whoever proves the key. It has\n" KEY_NAME_RULE ".\n",
	      stdout);
	return EXIT_SUCCESS;
}

/* It goes straight to the descriptor, since stdio's buffer would keep a copy. */
static int line_print(const char *line)
{
	if (!cli_make_private(STDOUT_FILENO))
		return cli_fail("cannot keep others from reading stdout: %m; write to a file of "
				"your own");
	for (ssize_t put; *line != '\0'; line += put) {
		put = write(STDOUT_FILENO, line, strlen(line));
		if (put < 0)
			return cli_fail("cannot write to stdout: %m");
	}
	return EXIT_SUCCESS;
}

int keygen_main(int argc, char **argv)
{
	const int option = cli_next_option(argc, argv, long_options);
	char line[KEY_LINE_BYTES];

	if (option != -1)
		return option == 'h' ? keygen_help() : EXIT_USAGE;
	if (argc - optind != 1)
		return cli_usage("give one name for the key, as in 'sluice keygen web > keys'");

	const int err = key_file_make_line(argv[optind], line);

	if (err == -EINVAL)
		return cli_usage("a key's name has " KEY_NAME_RULE);

	const int status = err == 0 ? line_print(line) : cli_fail("libsodium did not start");

	explicit_bzero(line, sizeof(line));
	key_wipe_stack();
	return status;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The sluice command: finds the sub-command and runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "apps/cli/cli.h"
#include "core/sluice.h"

static const struct command {
	const char *name;
	const char *summary;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "perf", "measure round trip, message rate and bandwidth", perf_main },
	{ "cat", "carry a byte stream from stdin here to stdout there", cat_main },
	{ "ping", "time round trips to any Sluice endpoint", ping_main },
	{ "stat", "watch running endpoints, and see what blocks each peer", stat_main },
	{ "capture", "write a running endpoint's datagrams to a pcap file", capture_main },
	{ "doctor", "list usable devices, and check this host's set-up", doctor_main },
	{ "keygen", "make a key, with which connections are encrypted", keygen_main },
	{ "unseal", "decrypt a capture with a key log", unseal_main },
};

static int help(void)
{
	puts("Usage: sluice COMMAND [OPTION]...\n  or:  sluice --help | --version\n\nCommands:");
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		printf("  %-9s%s\n", commands[i].name, commands[i].summary);
	puts("\nEach command has its own --help.");
	return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2)
		return cli_usage("name a command");
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
		return help();
	if (strcmp(argv[1], "--version") == 0) {
		printf("sluice %s\n", sluice_version());
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		if (strcmp(argv[1], commands[i].name) == 0) {
			cli_start(commands[i].name);
			return commands[i].run(argc - 1, argv + 1);
		}
	}
	return cli_usage("there is no command '%s'", argv[1]);
}

int main(int argc, char **argv)
{
	const int status = dispatch(argc, argv);

	if (fflush(stdout) != 0 || ferror(stdout))
		return cli_fail("cannot write to stdout: %m");
	return status;
}

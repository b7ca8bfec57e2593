/* SPDX-License-Identifier: BSD-3-Clause */
/* sluiced: owns a device, and shares it among the programs that open "daemon". */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "apps/sluiced/log.h"
#include "apps/sluiced/serve.h"

#define EXIT_USAGE 2

/* The options that are settings come first, each numbered by its place in settings_keys. */
enum {
	OPTION_CONFIG = SETTINGS_KEY_COUNT,
	OPTION_CHECK,
	OPTION_VERSION,
	OPTION_HELP = 'h'
};

struct arguments {
	const char *values[SETTINGS_KEY_COUNT];
	const char *config;
	bool check;
};

static const char help[] =
	"Usage: sluiced --dev DEV [--socket PATH] [--cpu LIST] [--config FILE] [OPTION...]\n\n"
	"Owns a device, and shares it among the programs that open the device `daemon`.\n\n"
	"  --dev DEV             such as udp, xdp:eth0 or pci:0000:3b:00.0,ip=10.0.0.1/24\n"
	"  --addr HOST           the local address, where the device has several\n"
	"  --socket PATH         where clients attach (" CONTROL_DEFAULT_PATH ")\n"
	"  --mode OCTAL          the socket's permissions: who may write may attach (0660)\n"
	"  --group GROUP         the socket's group (the daemon's own)\n"
	"  --cpu LIST            pin the loop to the highest of these CPUs\n"
	"  --max-clients N       at most 1024 (1024)\n"
	"  --max-user-clients N  of any one user (1024)\n"
	"  --idle sleep|spin     what to do when there is no traffic (sleep)\n"
	"  --spin-us N           how long to spin before sleeping (200)\n\n"
	"  --config FILE         read any of the above from lines such as `dev = udp`;\n"
	"                        options override the file\n"
	"  --check               print the settings, and do not start\n"
	"  --version, --help";

static _Noreturn void exit_usage(void)
{
	fputs("Try 'sluiced --help'.\n", stderr);
	exit(EXIT_USAGE);
}

static _Noreturn void exit_printed(void)
{
	if (fflush(stdout) != 0 || ferror(stdout))
		err(EXIT_FAILURE, "cannot write to stdout");
	exit(EXIT_SUCCESS);
}

static struct arguments arguments_read(int argc, char **argv)
{
	struct option options[SETTINGS_KEY_COUNT + 5] = {
		[SETTINGS_KEY_COUNT] = { "config", required_argument, NULL, OPTION_CONFIG },
		{ "check", no_argument, NULL, OPTION_CHECK },
		{ "version", no_argument, NULL, OPTION_VERSION },
		{ "help", no_argument, NULL, OPTION_HELP },
	};
	struct arguments arguments = { 0 };

	for (int i = 0; i < SETTINGS_KEY_COUNT; i++)
		options[i] = (struct option){ settings_keys[i].name, required_argument, NULL, i };
	argv[0] = program_invocation_short_name; /* getopt starts its own messages with this */
	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		if (option < SETTINGS_KEY_COUNT) {
			arguments.values[option] = optarg;
		} else if (option == OPTION_CONFIG) {
			arguments.config = optarg;
		} else if (option == OPTION_CHECK) {
			arguments.check = true;
		} else if (option == OPTION_HELP || option == OPTION_VERSION) {
			puts(option == OPTION_HELP ? help : "sluiced " SLUICE_VERSION);
			exit_printed();
		} else {
			exit_usage();
		}
	}
	if (optind < argc) {
		log_line("unexpected argument '%s'", argv[optind]);
		exit_usage();
	}
	return arguments;
}

int main(int argc, char **argv)
{
	const struct arguments arguments = arguments_read(argc, argv);
	struct settings settings = settings_defaults;

	if (arguments.config != NULL && !settings_read(&settings, arguments.config))
		return EXIT_FAILURE;
	for (int i = 0; i < SETTINGS_KEY_COUNT; i++) {
		const struct settings_key *key = &settings_keys[i];
		const char *value = arguments.values[i];

		if (value != NULL && !key->parse(&settings, value)) {
			log_line("--%s takes %s, not '%s'", key->name, key->takes, value);
			exit_usage();
		}
	}
	if (settings.device[0] == '\0') {
		log_line("name a device, with --dev or as dev in the config file");
		exit_usage();
	}
	if (arguments.check) {
		settings_print(&settings);
		exit_printed();
	}
	return serve(&settings) ? EXIT_SUCCESS : EXIT_FAILURE;
}

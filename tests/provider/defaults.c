/* SPDX-License-Identifier: BSD-3-Clause */
/* With no SLUICE_DEV and no FI_LOG_LEVEL. libfabric reads the second once, hence this program. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/provider/node.h"

static const char *const bad_settings[][3] = {
	{ "FI_SLUICE_EAGER_LIMIT", "64k", "sluice: FI_SLUICE_EAGER_LIMIT is '64k'" },
	{ "FI_SLUICE_EAGER_LIMIT", "4194305", "from 0 to 4194304" },
	{ "FI_SLUICE_PEER_TIMEOUT", "-1", "sluice: FI_SLUICE_PEER_TIMEOUT is '-1'" },
	{ "FI_SLUICE_MAX_PEERS", "600000", "sluice: FI_SLUICE_MAX_PEERS is '600000'" },
	{ "FI_SLUICE_MAX_UNMATCHED", "many", "sluice: FI_SLUICE_MAX_UNMATCHED is 'many'" },
	{ "FI_SLUICE_PROGRESS_THREAD", "maybe", "sluice: FI_SLUICE_PROGRESS_THREAD is neither" },
};

static off_t log_bytes(void)
{
	return lseek(STDERR_FILENO, 0, SEEK_END);
}

static int ask_for(const char *domain, struct fi_info **info)
{
	struct fi_info *hints = hints_new();

	hints->domain_attr->name = domain != NULL ? strdup(domain) : NULL;

	const int err = fi_getinfo(API, NULL, NULL, 0, hints, info);

	fi_freeinfo(hints);
	return err;
}

START_TEST(a_bad_setting_is_told_once_on_stderr)
{
	struct fi_info *info;

	log_catch();
	setenv(bad_settings[_i][0], bad_settings[_i][1], 1);
	ck_assert_int_eq(ask_for(NULL, &info), -FI_ENODATA);
	ck_assert(log_has(bad_settings[_i][2]));

	const off_t told = log_bytes();

	ck_assert_int_eq(ask_for(NULL, &info), -FI_ENODATA);
	ck_assert_int_eq(log_bytes(), told);
}
END_TEST

START_TEST(a_failed_open_is_told_on_stderr)
{
	log_catch();
	setenv("SLUICE_DEV", "pigeon", 1);
	node_prepare(&a, (struct recipe){ 0 });
	ck_assert_int_lt(fi_enable(a.ep), 0);
	ck_assert(log_has("sluice: ") && log_has("pigeon"));
}
END_TEST

START_TEST(the_domain_is_called_default_and_udp_is_still_taken)
{
	static const char *const names[][2] = { { NULL, "default" },
						{ "default", "default" },
						{ "udp", "udp" } };
	struct fi_info *info;

	for (int i = 0; i < COUNT_OF(names); i++) {
		OK(ask_for(names[i][0], &info));
		ck_assert_str_eq(info->domain_attr->name, names[i][1]);
		fi_freeinfo(info);
	}
	setenv("SLUICE_DEV", "shm", 1);
	ck_assert_int_eq(ask_for("udp", &info), -FI_ENODATA);
}
END_TEST

/* Hide any daemon of the host, and make room for our own at the usual path. */
static bool run_folder_replace(void)
{
	return unshare(CLONE_NEWNS) == 0 &&
	       mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
	       mount("empty", "/run", "tmpfs", 0, NULL) == 0;
}

static pid_t daemon_start(void)
{
	const pid_t pid = fork();

	ck_assert_int_ge(pid, 0);
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execl(SLUICED, "sluiced", "--dev", "udp", "--addr", "127.0.0.1", NULL);
		_exit(EXIT_FAILURE);
	}
	while (!log_has("sluiced: ready")) {
		ck_assert_int_eq(waitpid(pid, NULL, WNOHANG), 0);
		usleep(1000);
	}
	return pid;
}

static void daemon_end(pid_t pid)
{
	OK(kill(pid, SIGKILL));
	ck_assert_int_eq(waitpid(pid, NULL, 0), pid);
}

static bool daemon_has_port(in_port_t port)
{
	char path[64];

	(void)snprintf(path, sizeof(path), "/run/sluice/sluiced.sock.ports/%u", ntohs(port));
	return access(path, F_OK) == 0;
}

/* Whether a line of our memory map has @name. */
static bool is_mapped(const char *name)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	bool found = false;

	ck_assert_ptr_nonnull(maps);
	while (fgets(line, sizeof(line), maps) != NULL)
		found |= strstr(line, name) != NULL;
	OK(fclose(maps));
	return found;
}

enum daemon_state {
	ABSENT,
	SERVING,
	DEAD,
	DAEMON_STATES,
};

START_TEST(the_daemon_is_used_if_it_serves_and_nothing_is_said)
{
	ck_assert(run_folder_replace());
	log_catch();

	const pid_t daemon = _i != ABSENT ? daemon_start() : 0;
	char got[8];

	if (_i == DEAD)
		daemon_end(daemon);

	const off_t before = log_bytes();

	pair_open();
	deliver(&a, "hello", 1);
	OK(receive_with(&b, got, sizeof(got), OTHER, 1, got, 0));
	expect(&b, got, 0);
	ck_assert_str_eq(got, "hello");
	ck_assert_int_eq(daemon_has_port(a.name.sin_port), _i == SERVING);
	/* A client of the daemon maps a channel too. */
	ck_assert(_i == SERVING || is_mapped("memfd:sluice-channel"));
	pair_close();
	ck_assert_int_eq(log_bytes(), before);
	if (_i == SERVING)
		daemon_end(daemon);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("provider defaults");
	TCase *tcase = case_add(suite, "defaults", false);
	struct fi_param *params;
	int count;

	unsetenv("SLUICE_DEV");
	unsetenv("FI_LOG_LEVEL");
	setenv("FI_SLUICE_IFACE", "lo", 1);
	if (fi_getparams(&params, &count) == 0)
		fi_freeparams(params);
	tcase_add_loop_test(tcase, a_bad_setting_is_told_once_on_stderr, 0, COUNT_OF(bad_settings));
	tcase_add_test(tcase, a_failed_open_is_told_on_stderr);
	tcase_add_test(tcase, the_domain_is_called_default_and_udp_is_still_taken);
	if (system("unshare --mount true 2>/dev/null") == 0)
		tcase_add_loop_test(tcase, the_daemon_is_used_if_it_serves_and_nothing_is_said, 0,
				    DAEMON_STATES);
	return suite;
}

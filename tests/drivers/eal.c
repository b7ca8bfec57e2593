/* SPDX-License-Identifier: BSD-3-Clause */
/* The EAL's manners in a process that is not its own. Each test starts in a fresh process. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_lcore.h>
#include <rte_malloc.h>

#include "tests/drivers/bed.h"

static struct end a, b;

static void use_both_kinds(void)
{
	ends_open(&a, &b, "ring:link");
	ends_close(&a, &b);
	ends_open(&a, &b, "memif:link");
	ends_close(&a, &b);
}

static off_t bytes_printed_by_use(void)
{
	const int capture = memfd_create("output", 0);
	const int saved_out = dup(STDOUT_FILENO);
	const int saved_err = dup(STDERR_FILENO);

	(void)fflush(NULL);
	ck_assert(capture >= 0 && saved_out >= 0 && saved_err >= 0);
	ck_assert(dup2(capture, STDOUT_FILENO) >= 0 && dup2(capture, STDERR_FILENO) >= 0);
	use_both_kinds();
	(void)fflush(NULL);
	ck_assert(dup2(saved_out, STDOUT_FILENO) >= 0 && dup2(saved_err, STDERR_FILENO) >= 0);
	return lseek(capture, 0, SEEK_END);
}

START_TEST(it_prints_nothing)
{
	unsetenv("SLUICE_DPDK_LOG");
	ck_assert_int_eq(bytes_printed_by_use(), 0);
}
END_TEST

START_TEST(it_logs_when_asked)
{
	setenv("SLUICE_DPDK_LOG", "1", 1);
	ck_assert_int_gt(bytes_printed_by_use(), 0);
}
END_TEST

struct manners {
	cpu_set_t cpus;
	sigset_t blocked;
	sighandler_t handlers[NSIG];
};

static void manners_read(struct manners *manners)
{
	ck_assert_int_eq(sched_getaffinity(0, sizeof(manners->cpus), &manners->cpus), 0);
	ck_assert_int_eq(pthread_sigmask(SIG_BLOCK, NULL, &manners->blocked), 0);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;

		if (sigaction(number, NULL, &action) == 0)
			manners->handlers[number] = action.sa_handler;
	}
}

START_TEST(it_leaves_affinity_signals_and_getopt_alone)
{
	static struct manners before;
	static struct manners after;
	char *const *argv =
		(char *const *)(const char *const[]){ "test", "-a", "1", "-b", "2", NULL };

	opterr = 0;
	ck_assert_int_eq(getopt(5, argv, "a:b:"), 'a');
	manners_read(&before);
	use_both_kinds();
	manners_read(&after);
	ck_assert_mem_eq(&before, &after, sizeof(before));
	ck_assert_uint_eq(rte_lcore_id(), LCORE_ID_ANY);
	ck_assert_int_eq(opterr, 0);
	ck_assert_str_eq(optarg, "1");
	ck_assert_int_eq(getopt(5, argv, "a:b:"), 'b');
	ck_assert_str_eq(optarg, "2");
}
END_TEST

START_TEST(its_threads_take_no_signal)
{
	sigset_t set;

	use_both_kinds();
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	ck_assert_int_eq(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
	/* Any thread that took this would end the process. */
	ck_assert_int_eq(kill(getpid(), SIGUSR1), 0);
	ck_assert_int_eq(sigwaitinfo(&set, NULL), SIGUSR1);
}
END_TEST

static rlim_t descriptors_limit(rlim_t most)
{
	struct rlimit files;

	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, files.rlim_max }) != 0)
		ck_abort();
	return files.rlim_cur;
}

/* LOG_PERROR copies a line to stderr. With no descriptor to spare, it goes nowhere else. */
START_TEST(it_leaves_syslog_alone)
{
	const int capture = memfd_create("log", 0);
	char line[64] = "";

	openlog("billing", LOG_PERROR, LOG_LOCAL3);
	use_both_kinds();
	ck_assert_int_ge(dup2(capture, STDERR_FILENO), 0);

	const rlim_t usual = descriptors_limit(0);

	syslog(LOG_DEBUG, "a test");
	descriptors_limit(usual);
	ck_assert_int_gt(pread(capture, line, sizeof(line) - 1, 0), 0);
	ck_assert_str_eq(line, "billing: a test\n");
}
END_TEST

static unsigned int descriptors_that_cross_exec(void)
{
	unsigned int count = 0;

	for (int fd = 0; fd < 256; fd++)
		count += fcntl(fd, F_GETFD) == 0;
	return count;
}

START_TEST(none_of_its_descriptors_crosses_exec)
{
	const unsigned int before = descriptors_that_cross_exec();

	ends_open(&a, &b, "memif:link");
	ck_assert_uint_eq(descriptors_that_cross_exec(), before);
	ends_close(&a, &b);
}
END_TEST

START_TEST(a_forked_child_is_told_why_it_cannot_use_it)
{
	struct driver *drv;
	int status;

	ends_open(&a, &b, "ring:link");
	if (fork() == 0)
		_exit(driver_open("ring:other", NULL, &drv, NULL) != -ENOTSUP);
	ck_assert_int_gt(wait(&status), 0);
	ck_assert_int_eq(status, 0);
	ends_join(&a, &b);
	ends_close(&a, &b);
}
END_TEST

START_TEST(too_few_descriptors_do_not_spend_its_one_start)
{
	const rlim_t usual = descriptors_limit(bed_count_descriptors() + 3);

	bed_expect_refusal("ring:link", NULL, -EMFILE, "ulimit");
	descriptors_limit(usual);
	use_both_kinds();
}
END_TEST

static void *open_ring(void *end)
{
	end_open(end, "ring:link", NULL);
	return NULL;
}

START_TEST(two_threads_may_race_to_start_it)
{
	pthread_t thread;

	ck_assert_int_eq(pthread_create(&thread, NULL, open_ring, &a), 0);
	open_ring(&b);
	ck_assert_int_eq(pthread_join(thread, NULL), 0);
	ends_join(&a, &b);
	ends_close(&a, &b);
}
END_TEST

START_TEST(a_launched_thread_is_an_lcore_for_a_while)
{
	end_open(&a, "ring:link", NULL);
	for (int i = 0; i < 2 * RTE_MAX_LCORE; i++) {
		a.drv->ops->lcore_enter(a.drv);
		ck_assert_uint_lt(rte_lcore_id(), RTE_MAX_LCORE);
		a.drv->ops->lcore_leave(a.drv);
		ck_assert_uint_eq(rte_lcore_id(), LCORE_ID_ANY);
	}
	end_close(&a);
}
END_TEST

START_TEST(the_program_may_have_started_it)
{
	char lcores[32];
	const char *argv[] = { "test",	      lcores,		"--no-huge",	 "--no-pci",
			       "--no-shconf", "--no-telemetry", "--log-level=1", NULL };

	(void)snprintf(lcores, sizeof(lcores), "--lcores=0@%d", sched_getcpu());
	ck_assert_int_ge(rte_eal_init(RTE_DIM(argv) - 1, (char **)argv), 0);
	ck_assert_int_eq(bytes_printed_by_use(), 0);

	end_open(&a, "ring:link", NULL);
	a.drv->ops->lcore_enter(a.drv);
	a.drv->ops->lcore_leave(a.drv);
	ck_assert_uint_eq(rte_lcore_id(), 0);
	end_close(&a);
}
END_TEST

static unsigned int heap_blocks(void)
{
	struct rte_malloc_socket_stats stats;

	ck_assert_int_eq(rte_malloc_get_socket_stats(0, &stats), 0);
	return stats.alloc_count;
}

START_TEST(its_heap_does_not_grow_with_use)
{
	use_both_kinds();
	const unsigned int blocks = heap_blocks();
	const unsigned int descriptors = bed_count_steady_descriptors();

	for (int i = 0; i < 20; i++)
		use_both_kinds();
	ck_assert_uint_eq(heap_blocks(), blocks);
	ck_assert_uint_eq(bed_count_steady_descriptors(), descriptors);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("eal");
	TCase *tcase = bed_case(suite, "eal");

	tcase_add_test(tcase, it_prints_nothing);
	tcase_add_test(tcase, it_logs_when_asked);
	tcase_add_test(tcase, it_leaves_affinity_signals_and_getopt_alone);
	tcase_add_test(tcase, its_threads_take_no_signal);
	tcase_add_test(tcase, it_leaves_syslog_alone);
	tcase_add_test(tcase, none_of_its_descriptors_crosses_exec);
	tcase_add_test(tcase, a_forked_child_is_told_why_it_cannot_use_it);
	tcase_add_test(tcase, too_few_descriptors_do_not_spend_its_one_start);
	tcase_add_test(tcase, two_threads_may_race_to_start_it);
	tcase_add_test(tcase, a_launched_thread_is_an_lcore_for_a_while);
	tcase_add_test(tcase, the_program_may_have_started_it);
	tcase_add_test(tcase, its_heap_does_not_grow_with_use);
	return suite;
}

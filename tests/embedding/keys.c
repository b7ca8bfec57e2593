/* SPDX-License-Identifier: BSD-3-Clause */
/* The program has keys, and forks, sleeps, or runs in a sandbox. secrets.sh looks for the keys. */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/embedding/host.h"
#include "tests/embedding/inside.h"
#include "tests/support/keys.h"

#define CALLERS 200

enum fate {
	CARRIED_ON = 42,
	REFUSED
};

static struct sluice_stats stats_of(struct sluice_endpoint *ep)
{
	struct sluice_stats stats = { .size = sizeof(stats) };

	ck_assert_int_eq(sluice_stats(ep, &stats), 0);
	return stats;
}

/* Both endpoints are in this process, on one link. */
START_TEST(device_within_a_process_is_sealed)
{
	static const char *const devices[] = { "ring:link", "udp,endpoints=2" };
	const struct sluice_options options = { .device = devices[_i],
						.address = _i == 0 ? NULL : "127.0.0.1:" };
	struct pair pair;

	ck_assert_int_eq(sluice_open(&options, &pair.server, NULL), 0);
	ck_assert_int_eq(sluice_open(&options, &pair.client, NULL), 0);
	ck_assert_int_eq(sluice_connect(pair.client, address_of(pair.server), NULL, &pair.peer), 0);
	pair_await(pair, SLUICE_EVENT_CONNECTED);
	pair_transfer(pair, 10, 100, NULL);
	pair_transfer(pair, 300 * KIB, 3, NULL);
	ck_assert_uint_gt(inside_next_nonce(pair.client, pair.peer), 100);
	ck_assert_uint_eq(stats_of(pair.server).drop_forged, 0);
	pair_close(pair);
}
END_TEST

START_TEST(progress_thread_answers_a_handshake_and_moves_a_large_message)
{
	static uint8_t data[MIB];
	struct sluice_endpoint *server = host_open(_i, SLUICE_PROGRESS_THREAD | SLUICE_ACCEPT_ALL);
	struct sluice_endpoint *client = host_open(_i, SLUICE_PROGRESS_THREAD);
	struct sluice_event event;
	sluice_peer_t peer;

	memset(data, 'm', sizeof(data));
	ck_assert_int_eq(sluice_connect(client, address_of(server), NULL, &peer), 0);
	ck_assert_int_eq(sluice_send(client, peer, &(struct iovec){ data, sizeof(data) }, 1, 0,
				     NULL, SLUICE_QUEUE | SLUICE_COMPLETION),
			 0);
	do {
		ck_assert_int_eq(sluice_wait(client, &event, 1, PATIENCE_NS), 1);
		ck_assert_int_eq(event.status, 0);
		ck_assert_int_eq(sluice_reload_keys(server, NULL), 0);
	} while (event.type != SLUICE_EVENT_SENT);
	do {
		ck_assert_int_eq(sluice_wait(server, &event, 1, PATIENCE_NS), 1);
	} while (event.type != SLUICE_EVENT_MESSAGE);
	ck_assert(event.len == sizeof(data) && memcmp(event.data, data, sizeof(data)) == 0);
	pair_close((struct pair){ client, server, peer });
}
END_TEST

static void *sleep_until_woken(void *ep)
{
	struct sluice_event event = { 0 };

	while (event.type != SLUICE_EVENT_WAKE)
		sluice_wait(ep, &event, 1, SLUICE_FOREVER);
	return NULL;
}

/* HELLOs have piled up, more than one poll answers, and their callers stay silent. */
static void sleeper_welcome_all(struct sluice_endpoint *server, uint64_t end_ns)
{
	pthread_t thread;
	int welcomed = 0;

	ck_assert_int_eq(pthread_create(&thread, NULL, sleep_until_woken, server), 0);
	do {
		ck_assert_msg(now_ns() < end_ns, "it sleeps after %d handshakes", welcomed);
		sleep_ms(5);
		while (inside_has_welcomed(server, welcomed))
			welcomed++;
	} while (welcomed < (int)inside_peers_opened(server));
	ck_assert_int_eq(sluice_wake(server), 0);
	ck_assert_int_eq(pthread_join(thread, NULL), 0);
}

START_TEST(sleeper_finishes_the_handshakes_of_a_crowd)
{
	const struct sluice_options small = { .device = "udp",
					      .address = "127.0.0.1:",
					      .max_peers = 1,
					      .max_message_bytes = 8 * KIB,
					      .peer_timeout_ns = SLUICE_FOREVER };
	const struct sluice_options sleepy = { .device = "udp",
					       .address = "127.0.0.1:",
					       .spin_ns = 1,
					       .peer_timeout_ns = SLUICE_FOREVER };
	static struct pair pairs[CALLERS];
	struct sluice_endpoint *server;
	struct sluice_event event;
	struct rlimit files;
	const uint64_t end_ns = now_ns() + PATIENCE_NS;

	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
	limit_set(RLIMIT_NOFILE, files.rlim_max);
	ck_assert_int_eq(sluice_open(&sleepy, &server, NULL), 0);
	for (int i = 0; i < CALLERS; i++)
		ck_assert_int_eq(sluice_open(&small, &pairs[i].client, NULL), 0);
	for (int i = 0; i < CALLERS; i++) {
		ck_assert_int_eq(
			sluice_connect(pairs[i].client, address_of(server), NULL, &pairs[i].peer),
			0);
	}
	while (inside_peers_opened(server) < CALLERS) {
		for (int i = 0; i < CALLERS; i++)
			sluice_poll(pairs[i].client, NULL, 0);
		sleeper_welcome_all(server, end_ns);
	}
	for (int i = 0; i < CALLERS; i++) {
		ck_assert_int_eq(sluice_wait(pairs[i].client, &event, 1, PATIENCE_NS), 1);
		ck_assert_int_eq(event.type, SLUICE_EVENT_CONNECTED);
	}
	ck_assert_uint_eq(stats_of(server).peers_opened, CALLERS);
	for (int i = 0; i < CALLERS; i++)
		sluice_close(pairs[i].client, 0);
	sluice_close(server, 0);
}
END_TEST

/* What a parent may do between the fork and its exit. */
enum last_act {
	NOTHING,
	HOLD_A_MESSAGE,
	SEND_A_MESSAGE,
	PROVE_A_KEY,
	ABORT,
	LAST_ACTS
};

static void parent_act(struct pair pair, enum last_act act)
{
	if (act == HOLD_A_MESSAGE || act == SEND_A_MESSAGE)
		sluice_inject(pair.client, pair.peer, "late", 4, 0,
			      act == HOLD_A_MESSAGE ? SLUICE_MORE : 0);
	if (act == PROVE_A_KEY) {
		keys_use(NEW_KEY_LINE OLD_KEY_LINE);
		sluice_reload_keys(pair.client, NULL);
	}
	if (act == ABORT)
		sluice_disconnect(pair.client, pair.peer, 0, SLUICE_ABORT);
}

static enum fate heir_run(struct pair pair, const uint64_t *parents_next)
{
	if (sluice_peer_set_user(pair.client, pair.peer, NULL) == -EBADF)
		return REFUSED;
	ck_assert_uint_ge(inside_next_nonce(pair.client, pair.peer), *parents_next);
	pair_transfer(pair, 100 * KIB, 10, NULL);
	ck_assert_uint_eq(stats_of(pair.server).drop_forged, 0);
	ck_assert_int_eq(sluice_reload_keys(pair.client, NULL), 0);
	pair_close(pair);
	return CARRIED_ON;
}

START_TEST(child_repeats_no_packet_number_of_its_parent)
{
	uint64_t *parents_next = mmap(NULL, sizeof(*parents_next), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int status;

	ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);

	const pid_t parent = fork();

	if (parent == 0) {
		const struct pair pair = pair_open(UDP, 0);
		const pid_t self = getpid();

		pair_transfer(pair, 100, 10, NULL);
		if (fork() == 0) {
			while (getppid() == self)
				usleep(1000);
			_exit(heir_run(pair, parents_next));
		}
		parent_act(pair, _i);
		*parents_next = inside_next_nonce(pair.client, pair.peer);
		_exit(EXIT_SUCCESS);
	}
	ck_assert_int_eq(waitpid(parent, &status, 0), parent);
	ck_assert_int_eq(status, 0);
	ck_assert_int_gt(wait(&status), 0);
	ck_assert(WIFEXITED(status));
	ck_assert(WEXITSTATUS(status) == CARRIED_ON ||
		  (_i != NOTHING && WEXITSTATUS(status) == REFUSED));
}
END_TEST

static void expect_sentence_or_work(void)
{
	struct sluice_endpoint *ep;
	struct sluice_error error;

	if (sluice_open(&(struct sluice_options){ .device = "udp", .address = "127.0.0.1:" }, &ep,
			&error) != 0) {
		ck_assert_msg(strstr(error.text, "random") != NULL, "%s", error.text);
		return;
	}
	sluice_close(ep, 0);

	const struct pair pair = pair_open(UDP, 0);

	pair_transfer(pair, 10, 10, NULL);
	pair_close(pair);
}

/* As in a chroot with no /dev, on a kernel or under a filter that has no getrandom(). */
START_TEST(no_source_of_random_numbers_gives_a_sentence)
{
	if (geteuid() != 0 || unshare(CLONE_NEWNS) != 0) {
		puts("skipped: only root may hide /dev");
		return;
	}
	ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	ck_assert_int_eq(mount("empty", "/dev", "tmpfs", 0, NULL), 0);
	sandbox_refuse(SYS_getrandom, 0, 0, ENOSYS);
	expect_sentence_or_work();
}
END_TEST

/* A program may shut itself in once it has opened all that it needs. */
START_TEST(handshake_needs_no_getrandom_after_the_open)
{
	struct pair pair = { host_open(UDP, 0), host_open(UDP, 0), 0 };

	sandbox_refuse(SYS_getrandom, 0, 0, EPERM);
	ck_assert_int_eq(sluice_connect(pair.client, address_of(pair.server), NULL, &pair.peer), 0);
	pair_await(pair, SLUICE_EVENT_CONNECTED);
	pair_transfer(pair, 10, 10, NULL);
	pair_close(pair);
}
END_TEST

void host_seal(void)
{
	keys_use(OLD_KEY_LINE);
}

void add_key_tests(TCase *tc)
{
	tcase_add_checked_fixture(tc, host_seal, NULL);
	tcase_add_loop_test(tc, device_within_a_process_is_sealed, 0, 2);
	tcase_add_loop_test(tc, progress_thread_answers_a_handshake_and_moves_a_large_message, 0,
			    DEVICES);
	tcase_add_test(tc, sleeper_finishes_the_handshakes_of_a_crowd);
	tcase_add_loop_test(tc, child_repeats_no_packet_number_of_its_parent, 0, LAST_ACTS);
	tcase_add_test(tc, no_source_of_random_numbers_gives_a_sentence);
	tcase_add_test(tc, handshake_needs_no_getrandom_after_the_open);
}

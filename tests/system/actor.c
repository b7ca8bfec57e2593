/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An endpoint that a script plays. It obeys a line of its input at a time, prints a line for each
 * event, and closes when its input ends. Commands are about the latest peer.
 *
 *   actor DEVICE ADDRESS [threaded]
 *
 * $SLUICE_TEST_AES is the number of a back end, to use in place of the module. The private half of
 * each key pair is added to the file $SLUICE_TEST_EPHEMERALS. $SLUICE_TEST_FAIL_FAST and
 * $SLUICE_TEST_PATIENT set those flags.
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/endpoint.h"
#include "tests/support/aes.h"

#define BATCH	    32
#define LINE_BYTES  256
#define PIECE_BYTES (64 * KIB)
#define TICK_NS	    (5 * MS_NS)
#define LINGER_NS   (10 * S_NS)
#define PATIENCE_NS (60 * S_NS)

static struct sluice_endpoint *ep;
static sluice_peer_t peer;
static uint32_t refusal;
static int sink_fd = -1;
static struct {
	uint8_t *data;
	size_t sent_bytes;
	size_t allowed_bytes;
} stream;

/* ---- What it sees of the library ---- */

static _Thread_local bool polling;
static unsigned int poll_allocations;

/* A sanitizer has an allocator of its own. */
#if !defined(SLAB_POISONS) && !defined(__SANITIZE_THREAD__)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define COUNTED(name, params, args)                                                                \
	void *__libc_##name params;                                                                \
	void *name params                                                                          \
	{                                                                                          \
		poll_allocations += polling;                                                       \
		return __libc_##name args;                                                         \
	}
// NOLINTEND(bugprone-macro-parentheses)
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t nmemb, size_t size), (nmemb, size))
COUNTED(realloc, (void *ptr, size_t size), (ptr, size))
#endif

__typeof__(noise_generate_keypair) __real_noise_generate_keypair, __wrap_noise_generate_keypair;

void __wrap_noise_generate_keypair(struct noise *noise, const uint8_t random[NOISE_BYTES])
{
	const char *path = getenv("SLUICE_TEST_EPHEMERALS");

	__real_noise_generate_keypair(noise, random);
	if (path == NULL)
		return;

	const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);

	if (write(fd, noise->e_private, NOISE_BYTES) != NOISE_BYTES || close(fd) != 0)
		err(EXIT_FAILURE, "%s", path);
}

static void require(int result, const char *what)
{
	if (result < 0)
		errx(EXIT_FAILURE, "cannot %s: %s", what, strerror(-result));
}

static struct path *peer_path(void)
{
	struct peer *found;

	require(endpoint_live_peer(ep, peer, &found), "find the peer");
	return &found->conn.path;
}

/* ---- Commands ---- */

/* ADDRESS MILLISECONDS: the whole of it is the connect's data too. */
static void do_connect(char *arg)
{
	char address[SLUICE_ADDRESS_MAX];
	const int len = (int)strcspn(arg, " ");
	const struct sluice_connect_options options = {
		.data = arg,
		.data_len = (uint32_t)strlen(arg),
		.timeout_ns = strtoull(arg + len, NULL, 10) * MS_NS,
	};

	(void)snprintf(address, sizeof(address), "%.*s", len, arg);
	require(sluice_connect(ep, address, &options, &peer), "connect");
}

/* REASON: for all who call from now on, unless it is zero. */
static void do_refuse(char *arg)
{
	refusal = (uint32_t)strtoul(arg, NULL, 10);
}

/* MILLISECONDS */
static void do_timeout(char *arg)
{
	require(sluice_peer_set_timeout(ep, peer, strtoull(arg, NULL, 10) * MS_NS),
		"set the timeout");
}

static void do_say(char *arg)
{
	require(sluice_inject(ep, peer, arg, strlen(arg), 0, SLUICE_QUEUE), "say it");
}

/* FILE: what `allow` is about. */
static void do_source(char *arg)
{
	const int fd = open(arg, O_RDONLY | O_CLOEXEC);

	stream.data = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ, MAP_SHARED, fd, 0);
	stream.sent_bytes = stream.allowed_bytes = 0;
	if (stream.data == MAP_FAILED || close(fd) != 0)
		err(EXIT_FAILURE, "%s", arg);
}

/* MEBIBYTES: send the source up to there. */
static void do_allow(char *arg)
{
	stream.allowed_bytes = strtoull(arg, NULL, 10) * MIB;
}

/* FILE: where the pieces of a source go. */
static void do_sink(char *arg)
{
	sink_fd = open(arg, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (sink_fd < 0)
		err(EXIT_FAILURE, "%s", arg);
}

/* Make the next packet the last of its epoch. To the peer, those between were lost. */
static void do_rekey(char *arg)
{
	struct path *path = peer_path();

	if (path->cipher == NULL)
		errx(EXIT_FAILURE, "the packets are not sealed");
	path->next_number = path->cipher->tx.first_number +
			    (path->cipher->tx.epoch + 1) * CIPHER_EPOCH_PACKETS - 1;

	/* Or the path would count them as millions in a row that arrived, and forget its losses. */
	loss_rate_init(&path->congestion.loss, (uint32_t)path->next_number);
	path->congestion.loss.trial_left = UINT8_MAX;
}

static void do_reload(char *arg)
{
	struct sluice_error error;

	if (sluice_reload_keys(ep, &error) != 0)
		errx(EXIT_FAILURE, "%s", error.text);
}

static void do_disconnect(char *arg)
{
	require(sluice_disconnect(ep, peer, 0, 0), "disconnect");
}

/* The process stays, to be looked at. */
static void do_close(char *arg)
{
	require(sluice_close(ep, LINGER_NS), "close");
	ep = NULL;
}

static void do_report(char *arg)
{
	struct sluice_stats stats = { .size = sizeof(stats) };
	struct sluice_peer_stats peer_stats = { .size = sizeof(peer_stats) };
	struct peer *found;

	require(sluice_stats(ep, &stats), "read the counters");
	printf("report opened=%" PRIu64 " forged=%" PRIu64 " allocations=%u", stats.peers_opened,
	       stats.drop_forged, poll_allocations);
	if (sluice_peer_stats(ep, peer, &peer_stats) == 0)
		printf(" silent_ms=%" PRIu64, peer_stats.silent_ns / MS_NS);
	if (endpoint_live_peer(ep, peer, &found) == 0 && found->conn.session != NULL) {
		const struct session *session = found->conn.session;

		printf(" sealed=%d tx_epoch=%" PRIu64 " rx_epoch=%" PRIu64 " key=%016" PRIx64
		       " proved=%016" PRIx64,
		       found->conn.path.cipher != NULL, session->cipher.tx.epoch,
		       session->cipher.rx.epoch, session->key.id, session->peer_proof.key_id);
	}
	putchar('\n');
}

static void obey(char *line)
{
	static const struct {
		const char *name;
		void (*run)(char *arg);
	} commands[] = {
		{ "connect", do_connect },	 { "refuse", do_refuse }, { "say", do_say },
		{ "source", do_source },	 { "allow", do_allow },	  { "sink", do_sink },
		{ "rekey", do_rekey },		 { "reload", do_reload }, { "close", do_close },
		{ "disconnect", do_disconnect }, { "report", do_report }, { "timeout", do_timeout },
	};
	const char *name = strsep(&line, " ");

	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
		if (strcmp(name, commands[i].name) == 0) {
			commands[i].run(line);
			printf("did %s\n", name);
			return;
		}
	}
	errx(EXIT_FAILURE, "there is no command '%s'", name);
}

/* False at the end of the input. */
static bool obey_input(void)
{
	char line[LINE_BYTES];

	while (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, ep != NULL ? 0 : -1) > 0) {
		if (fgets(line, sizeof(line), stdin) == NULL)
			return false;
		line[strcspn(line, "\n")] = '\0';
		obey(line);
	}
	return true;
}

/* ---- Events ---- */

static void on_peer(const struct sluice_event *event, const char *how)
{
	char name[SLUICE_IDENTITY_MAX] = "nobody";

	peer = event->peer;
	(void)sluice_peer_identity(ep, peer, name, sizeof(name));
	printf("%s %s %.*s\n", how, name, (int)event->len, event->len ? (char *)event->data : "");
	if (event->type == SLUICE_EVENT_INCOMING && refusal != 0)
		require(sluice_disconnect(ep, peer, refusal, SLUICE_ABORT), "refuse");
	else
		(void)sluice_peer_set_timeout(ep, peer, PATIENCE_NS);
}

static void on_event(const struct sluice_event *event)
{
	const char *text = event->data != NULL ? event->data : "";

	if (event->type == SLUICE_EVENT_INCOMING)
		on_peer(event, "incoming");
	else if (event->type == SLUICE_EVENT_CONNECTED)
		on_peer(event, "connected");
	else if (event->type == SLUICE_EVENT_DISCONNECTED)
		printf("ended %s %u %.*s\n",
		       event->status ? strerrorname_np(-event->status) : "well", event->reason,
		       (int)event->len, text);
	else if (event->type == SLUICE_EVENT_MESSAGE && event->len < PIECE_BYTES)
		printf("heard %.*s\n", (int)event->len, text);
	else if (event->type == SLUICE_EVENT_MESSAGE &&
		 write(sink_fd, text, event->len) != (ssize_t)event->len)
		err(EXIT_FAILURE, "cannot write to the sink");
}

static void step(void)
{
	struct sluice_event events[BATCH];

	polling = true;
	while (stream.sent_bytes < stream.allowed_bytes &&
	       sluice_send(ep, peer,
			   &(struct iovec){ stream.data + stream.sent_bytes, PIECE_BYTES }, 1, 0,
			   NULL, SLUICE_COMPLETION) == 0)
		stream.sent_bytes += PIECE_BYTES;

	const int count = sluice_wait(ep, events, BATCH, TICK_NS);

	polling = false;
	for (int i = 0; i < count; i++)
		on_event(&events[i]);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "give DEVICE ADDRESS [threaded]");

	const char *aes = getenv("SLUICE_TEST_AES");
	const struct endpoint_world world = { .aes = aes != NULL ? aes_back_ends[*aes - '0']
								 : NULL };
	const struct sluice_options options = {
		.device = argv[1],
		.address = argv[2][0] != '\0' ? argv[2] : NULL,
		.flags = (argc > 3 ? SLUICE_PROGRESS_THREAD : 0) |
			 (getenv("SLUICE_TEST_FAIL_FAST") ? SLUICE_FAIL_FAST : 0) |
			 (getenv("SLUICE_TEST_PATIENT") ? SLUICE_PATIENT : 0)
	};
	char address[SLUICE_ADDRESS_MAX];
	struct sluice_error error;

	setbuf(stdin, NULL);
	setlinebuf(stdout);
	if (endpoint_open(NULL, &options, &world, &ep, &error) != 0)
		errx(EXIT_FAILURE, "%s", error.text);
	require(sluice_address(ep, address, sizeof(address)), "read the address");
	printf("ready %s\n", address);
	while (obey_input())
		step();
	if (ep != NULL)
		(void)sluice_close(ep, 0);
	return EXIT_SUCCESS;
}

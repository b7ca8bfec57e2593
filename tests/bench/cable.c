/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One direction of a long cable between two interfaces, for kernels that have no netem.
 *
 *     cable FROM TO DELAY_US JITTER_US ordered|reordering [MBIT_PER_S QUEUE_BYTES]
 *
 * Each frame takes the delay, and a random part of the jitter. A line on stdin is a new DELAY_US.
 * With a rate, frames first pass a bottleneck whose queue drops at its tail. At the end of stdin it
 * prints how many frames it lost without meaning to, and how late it ever was.
 *
 * A frame waits in the packet ring where the kernel put it, beside the time at which it came. None
 * is due sooner than the delay, so arrivals need not wake the cable.
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "apps/cli/cli.h"

#define SLOTS	    8192
#define SLOT_BYTES  2048
#define BLOCK_BYTES (64 << 10)
#define BURST	    64
/* The shortest sleep, which at 1 Gb/s gathers four frames. */
#define TICK_NS (50 * MICROSECOND_NS)
/* A status that is neither new to us nor free to the kernel, should the ring come round to it. */
#define SLOT_HELD TP_STATUS_COPY

struct frame {
	uint64_t due_ns; /* of CLOCK_REALTIME, as the ring's stamps are */
	struct tpacket2_hdr *slot;
};

struct cable {
	int in_fd;
	int out_fd;
	char *ring;
	uint64_t delay_ns;
	uint64_t jitter_ns;
	bool reordering;
	uint64_t mbit_per_s;
	uint64_t queue_bytes;
	uint64_t busy_until_ns; /* of the bottleneck */
	uint64_t arrived;
	uint64_t refused;
	uint64_t worst_late_ns;
	/* The queue is in order of time due, from `sent` up to `taken`. */
	uint64_t sent;
	uint64_t taken;
	struct frame queue[SLOTS];
};

static uint64_t parse_us(const char *text, uint64_t min)
{
	uint64_t us;

	if (!cli_size("a time in microseconds", text, min, 1000000, &us))
		exit(EXIT_USAGE);
	return us * MICROSECOND_NS;
}

/* With @protocol zero, it receives nothing. */
static int socket_open(const char *interface, uint16_t protocol)
{
	const struct sockaddr_ll addr = { .sll_family = AF_PACKET,
					  .sll_protocol = htons(protocol),
					  .sll_ifindex = (int)if_nametoindex(interface) };
	const int fd = socket(AF_PACKET, SOCK_RAW, 0);

	if (fd < 0 || addr.sll_ifindex == 0 ||
	    bind(fd, (const struct sockaddr *)&addr, sizeof(addr)) < 0)
		err(1, "%s", interface);
	return fd;
}

static void socket_set(int fd, int option, const void *value, socklen_t len)
{
	if (setsockopt(fd, SOL_PACKET, option, value, len) < 0)
		err(1, "packet socket option %d", option);
}

static void cable_open(struct cable *c, const char *from, const char *to)
{
	const struct tpacket_req ring = { .tp_block_size = BLOCK_BYTES,
					  .tp_block_nr = SLOTS * SLOT_BYTES / BLOCK_BYTES,
					  .tp_frame_size = SLOT_BYTES,
					  .tp_frame_nr = SLOTS };

	c->out_fd = socket_open(to, 0);
	socket_set(c->out_fd, PACKET_QDISC_BYPASS, &(int){ 1 }, sizeof(int));
	c->in_fd = socket_open(from, ETH_P_ALL);
	socket_set(c->in_fd, PACKET_IGNORE_OUTGOING, &(int){ 1 }, sizeof(int));
	socket_set(c->in_fd, PACKET_VERSION, &(int){ TPACKET_V2 }, sizeof(int));
	socket_set(c->in_fd, PACKET_RX_RING, &ring, sizeof(ring));
	c->ring = mmap(NULL, SLOTS * SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, c->in_fd, 0);
	if (c->ring == MAP_FAILED)
		err(1, "mmap");
}

static void slot_mark(struct tpacket2_hdr *slot, uint32_t status)
{
	__atomic_store_n(&slot->tp_status, status, __ATOMIC_RELEASE);
}

static struct frame *cable_at(struct cable *c, uint64_t place)
{
	return &c->queue[place % SLOTS];
}

/* When a frame has passed the bottleneck, or zero if the queue has no room for it. */
static uint64_t cable_squeeze(struct cable *c, const struct tpacket2_hdr *slot)
{
	const uint64_t came_ns = slot->tp_sec * SECOND_NS + slot->tp_nsec;

	if (c->mbit_per_s == 0)
		return came_ns;

	const uint64_t passed_ns =
		MAX(came_ns, c->busy_until_ns) + slot->tp_len * 8000 / c->mbit_per_s;

	if (passed_ns - came_ns > c->queue_bytes * 8000 / c->mbit_per_s)
		return 0;
	c->busy_until_ns = passed_ns;
	return passed_ns;
}

/* Unless it may overtake, a frame that is due early waits behind the one before it. */
static void cable_queue(struct cable *c, struct tpacket2_hdr *slot, uint64_t from_ns)
{
	const uint64_t due_ns =
		from_ns + c->delay_ns + (uint64_t)(drand48() * (double)c->jitter_ns);
	uint64_t place = c->taken++;

	for (; c->reordering && place > c->sent && cable_at(c, place - 1)->due_ns > due_ns; place--)
		*cable_at(c, place) = *cable_at(c, place - 1);

	const uint64_t ahead_ns = place > c->sent ? cable_at(c, place - 1)->due_ns : 0;

	*cable_at(c, place) = (struct frame){ MAX(due_ns, ahead_ns), slot };
}

static void cable_receive(struct cable *c)
{
	for (;;) {
		struct tpacket2_hdr *slot = (void *)(c->ring + c->arrived % SLOTS * SLOT_BYTES);

		if (!(__atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER))
			return;

		const uint64_t passed_ns = cable_squeeze(c, slot);

		c->arrived++;
		slot_mark(slot, passed_ns ? SLOT_HELD : TP_STATUS_KERNEL);
		if (passed_ns)
			cable_queue(c, slot, passed_ns);
	}
}

static void cable_transmit(struct cable *c, uint64_t now_ns)
{
	struct mmsghdr messages[BURST];
	struct iovec iov[BURST];
	unsigned int count = 0;

	for (; count < BURST && c->sent + count < c->taken; count++) {
		const struct frame *f = cable_at(c, c->sent + count);

		if (f->due_ns > now_ns)
			break;
		c->worst_late_ns = MAX(c->worst_late_ns, now_ns - f->due_ns);
		iov[count].iov_base = (char *)f->slot + f->slot->tp_mac;
		iov[count].iov_len = f->slot->tp_snaplen;
		messages[count].msg_hdr =
			(struct msghdr){ .msg_iov = &iov[count], .msg_iovlen = 1 };
	}

	const int accepted = count > 0 ? sendmmsg(c->out_fd, messages, count, MSG_DONTWAIT) : 0;

	c->refused += count - MAX(accepted, 0);
	while (count-- > 0)
		slot_mark(cable_at(c, c->sent++)->slot, TP_STATUS_KERNEL);
}

/* Move a burst, and return how long there is then nothing to do. */
static uint64_t cable_carry(struct cable *c)
{
	const uint64_t start_ns = cli_clock_ns(CLOCK_REALTIME);

	cable_receive(c);
	cable_transmit(c, start_ns);

	const uint64_t due_ns = c->sent < c->taken ? cable_at(c, c->sent)->due_ns : UINT64_MAX;
	const uint64_t next_ns = MIN(due_ns, start_ns + c->delay_ns);
	const uint64_t now_ns = cli_clock_ns(CLOCK_REALTIME);

	return due_ns <= start_ns ? 0 : MAX(next_ns, now_ns + TICK_NS) - now_ns;
}

/* Sleep, or take a new delay. False at the end of stdin. */
static bool cable_rest(struct cable *c, uint64_t ns)
{
	const struct timespec timeout = { ns / SECOND_NS, ns % SECOND_NS };
	char line[32];

	if (ppoll(&(struct pollfd){ .events = POLLIN }, 1, &timeout, NULL) <= 0)
		return true;
	if (!fgets(line, sizeof(line), stdin))
		return false;
	line[strcspn(line, "\n")] = '\0';
	c->delay_ns = parse_us(line, 1);
	return true;
}

static bool cable_report(const struct cable *c)
{
	struct tpacket_stats stats;
	socklen_t len = sizeof(stats);

	if (getsockopt(c->in_fd, SOL_PACKET, PACKET_STATISTICS, &stats, &len) < 0)
		err(1, "PACKET_STATISTICS");
	return cli_print_json(json_pack("{sI sf}", "lost", (json_int_t)c->refused + stats.tp_drops,
					"late_ms", (double)c->worst_late_ns / MILLISECOND_NS));
}

int main(int argc, char **argv)
{
	static struct cable c;

	if (argc != 6 && argc != 8)
		errx(EXIT_USAGE, "usage: cable FROM TO DELAY_US JITTER_US ordered|reordering "
				 "[MBIT_PER_S QUEUE_BYTES]");
	c.delay_ns = parse_us(argv[3], 1);
	c.jitter_ns = parse_us(argv[4], 0);
	c.reordering = strcmp(argv[5], "reordering") == 0;
	if (argc == 8 && (!cli_size("MBIT_PER_S", argv[6], 1, 10000, &c.mbit_per_s) ||
			  !cli_size("QUEUE_BYTES", argv[7], 1, 4 << 20, &c.queue_bytes)))
		return EXIT_USAGE;
	cable_open(&c, argv[1], argv[2]);
	srand48((long)cli_now_ns());
	prctl(PR_SET_TIMERSLACK, 1);
	if (setvbuf(stdin, NULL, _IONBF, 0) != 0 || puts("ready") < 0 || fflush(stdout) != 0)
		err(1, "stdio");

	while (cable_rest(&c, cable_carry(&c)))
		continue;
	return !cable_report(&c);
}

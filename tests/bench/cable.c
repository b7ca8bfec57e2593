/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A long cable between two interfaces, for kernels that have no netem.
 *
 *     cable INTERFACE INTERFACE DELAY_US JITTER_US ordered|reordering
 *
 * Each frame takes the delay, and a random part of the jitter. A line on stdin is a new DELAY_US.
 * At the end of stdin it prints how many frames it had no room for, and how late it ever was.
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

#define SLOTS	    4096
#define SLOT_BYTES  2048
#define BLOCK_BYTES (64 << 10)
#define BURST	    64
/* The shortest sleep, which at 1 Gb/s gathers four frames. */
#define TICK_NS (50 * MICROSECOND_NS)

struct frame {
	uint64_t due_ns;
	struct tpacket2_hdr *slot;
};

/* What came in at one interface. The queue is in order of time due, from `sent` to `taken`. */
struct lane {
	int fd;
	char *ring;
	uint64_t taken;
	uint64_t sent;
	uint64_t last_due_ns;
	struct frame queue[SLOTS];
};

static struct lane lanes[2];
static uint64_t delay_ns, jitter_ns, worst_late_ns, unsent;
static bool reordering;

/* The clock of the ring's stamps. */
static uint64_t wall_ns(void)
{
	return cli_clock_ns(CLOCK_REALTIME);
}

static uint64_t parse_us(const char *text, uint64_t min)
{
	uint64_t us;

	if (!cli_size("a time in microseconds", text, min, 1000000, &us))
		exit(EXIT_USAGE);
	return us * MICROSECOND_NS;
}

static void lane_set(const struct lane *lane, int option, const void *value, socklen_t len)
{
	if (setsockopt(lane->fd, SOL_PACKET, option, value, len) < 0)
		err(1, "packet socket option %d", option);
}

static void lane_open(struct lane *lane, const char *interface)
{
	const struct tpacket_req ring = { .tp_block_size = BLOCK_BYTES,
					  .tp_block_nr = SLOTS * SLOT_BYTES / BLOCK_BYTES,
					  .tp_frame_size = SLOT_BYTES,
					  .tp_frame_nr = SLOTS };
	const struct sockaddr_ll addr = { .sll_family = AF_PACKET,
					  .sll_protocol = htons(ETH_P_ALL),
					  .sll_ifindex = (int)if_nametoindex(interface) };

	lane->fd = socket(AF_PACKET, SOCK_RAW, 0);
	if (lane->fd < 0 || addr.sll_ifindex == 0)
		err(1, "%s", interface);
	lane_set(lane, PACKET_VERSION, &(int){ TPACKET_V2 }, sizeof(int));
	lane_set(lane, PACKET_QDISC_BYPASS, &(int){ 1 }, sizeof(int));
	lane_set(lane, PACKET_IGNORE_OUTGOING, &(int){ 1 }, sizeof(int));
	lane_set(lane, PACKET_RX_RING, &ring, sizeof(ring));
	lane->ring =
		mmap(NULL, SLOTS * SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, lane->fd, 0);
	if (lane->ring == MAP_FAILED ||
	    bind(lane->fd, (const struct sockaddr *)&addr, sizeof(addr)) < 0)
		err(1, "%s", interface);
}

static struct frame *lane_at(struct lane *lane, uint64_t place)
{
	return &lane->queue[place % SLOTS];
}

static void lane_queue(struct lane *lane, struct tpacket2_hdr *slot)
{
	uint64_t due_ns = slot->tp_sec * SECOND_NS + slot->tp_nsec + delay_ns +
			  (uint64_t)(drand48() * (double)jitter_ns);
	uint64_t place = lane->taken++;

	if (!reordering)
		due_ns = lane->last_due_ns = MAX(due_ns, lane->last_due_ns);
	for (; place > lane->sent && lane_at(lane, place - 1)->due_ns > due_ns; place--)
		*lane_at(lane, place) = *lane_at(lane, place - 1);
	*lane_at(lane, place) = (struct frame){ due_ns, slot };
}

static void lane_receive(struct lane *lane)
{
	for (;;) {
		struct tpacket2_hdr *slot = (void *)(lane->ring + lane->taken % SLOTS * SLOT_BYTES);

		if (!(__atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER))
			return;
		/* Neither new to us nor free to the kernel, should the ring come round to it. */
		slot->tp_status = TP_STATUS_COPY;
		lane_queue(lane, slot);
	}
}

/* Send a burst of what is due out of @fd, and return when the next frame is. */
static uint64_t lane_transmit(struct lane *lane, int fd, uint64_t now_ns)
{
	struct mmsghdr messages[BURST];
	struct iovec iov[BURST];
	unsigned int count = 0;

	for (; count < BURST && lane->sent + count < lane->taken; count++) {
		const struct frame *f = lane_at(lane, lane->sent + count);

		if (f->due_ns > now_ns)
			break;
		worst_late_ns = MAX(worst_late_ns, now_ns - f->due_ns);
		iov[count].iov_base = (char *)f->slot + f->slot->tp_mac;
		iov[count].iov_len = f->slot->tp_snaplen;
		messages[count].msg_hdr =
			(struct msghdr){ .msg_iov = &iov[count], .msg_iovlen = 1 };
	}

	const int accepted = count > 0 ? sendmmsg(fd, messages, count, MSG_DONTWAIT) : 0;

	unsent += count - MAX(accepted, 0);
	while (count-- > 0)
		__atomic_store_n(&lane_at(lane, lane->sent++)->slot->tp_status, TP_STATUS_KERNEL,
				 __ATOMIC_RELEASE);
	return lane->sent < lane->taken ? lane_at(lane, lane->sent)->due_ns : UINT64_MAX;
}

static uint64_t lane_dropped(const struct lane *lane)
{
	struct tpacket_stats stats;
	socklen_t len = sizeof(stats);

	if (getsockopt(lane->fd, SOL_PACKET, PACKET_STATISTICS, &stats, &len) < 0)
		err(1, "PACKET_STATISTICS");
	return stats.tp_drops;
}

/* Returns how long there is nothing more to do. */
static uint64_t carry(void)
{
	const uint64_t now_ns = wall_ns();
	uint64_t next_ns = now_ns + delay_ns;

	for (int i = 0; i < 2; i++) {
		lane_receive(&lanes[i]);

		const uint64_t due_ns = lane_transmit(&lanes[i], lanes[!i].fd, now_ns);

		next_ns = MIN(next_ns, due_ns);
	}
	return next_ns <= now_ns ? 0 : MAX(next_ns - now_ns, TICK_NS);
}

/* Sleep, or take a new delay. False at the end of stdin. */
static bool rest(uint64_t ns)
{
	const struct timespec timeout = { ns / SECOND_NS, ns % SECOND_NS };
	char line[32];

	if (ppoll(&(struct pollfd){ .events = POLLIN }, 1, &timeout, NULL) <= 0)
		return true;
	if (!fgets(line, sizeof(line), stdin))
		return false;
	line[strcspn(line, "\n")] = '\0';
	delay_ns = parse_us(line, 1);
	return true;
}

int main(int argc, char **argv)
{
	if (argc != 6)
		errx(EXIT_USAGE,
		     "usage: cable INTERFACE INTERFACE DELAY_US JITTER_US ordered|reordering");
	delay_ns = parse_us(argv[3], 1);
	jitter_ns = parse_us(argv[4], 0);
	reordering = strcmp(argv[5], "reordering") == 0;
	lane_open(&lanes[0], argv[1]);
	lane_open(&lanes[1], argv[2]);
	prctl(PR_SET_TIMERSLACK, 1);
	setbuf(stdin, NULL);
	setlinebuf(stdout);
	puts("ready");

	while (rest(carry()))
		continue;

	const json_int_t dropped = unsent + lane_dropped(&lanes[0]) + lane_dropped(&lanes[1]);

	return !cli_print_json(json_pack("{sI sf}", "dropped", dropped, "late_ms",
					 (double)worst_late_ns / MILLISECOND_NS));
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The other end of a memif path, as client and as server, against the real driver and DPDK's. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "drivers/clock.h"
#include "drivers/dpdk/memif_handshake.h"
#include "drivers/dpdk/memif_role.h"
#include "drivers/fd.h"
#include "drivers/seqpacket.h"
#include "tests/drivers/bed.h"
#include "tests/fuzz/fuzz.h"

#define PATIENCE_NS UINT64_C(10000000000)

#define VERSION	    0x200
#define COOKIE	    0x3e31f20
#define SLOTS_LOG2  4
#define RING_BYTES  (256 + (16 << SLOTS_LOG2))
#define WHOLE_BYTES (2 * (RING_BYTES + (2048 << SLOTS_LOG2)))

static struct end victim;
static uint64_t deadline_ns;

static void victim_open(void)
{
	char device[128];

	(void)snprintf(device, sizeof(device), "memif:%s", scratch_socket()->sun_path);
	end_open(&victim, device, NULL);
	deadline_ns = clock_kernel_ns() + PATIENCE_NS;
}

/* DPDK answers on a thread of its own. */
static void victim_step(void)
{
	FUZZ_CHECK(clock_kernel_ns() < deadline_ns);
	victim.maintain_ns = 0;
	end_poll(&victim);
	sched_yield();
}

/* Every message is answered, or else the victim hangs up. */
static bool answer_await(int fd)
{
	struct memif_message answer;
	int attached;
	int err;

	while ((err = seqpacket_receive(fd, &answer, sizeof(answer), &attached)) == -EAGAIN)
		victim_step();
	if (err == 0)
		fd_close(&attached);
	return err == 0;
}

static int region_make(struct tape *tape)
{
	const int fd = memfd_create("region", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	const uint32_t cookie = tape_near(tape, COOKIE);

	for (int ring = 0; ring < 2; ring++)
		FUZZ_CHECK(pwrite(fd, &cookie, sizeof(cookie), ring * RING_BYTES) > 0);
	FUZZ_CHECK(ftruncate(fd, tape_near(tape, WHOLE_BYTES) % (4 * WHOLE_BYTES)) == 0);

	const uint8_t choice = tape_u8(tape);

	if (choice < 240)
		fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | (choice < 232 ? 0 : F_SEAL_WRITE));
	return fd;
}

static struct memif_message message_make(struct tape *tape, uint16_t type, bool to_server)
{
	struct memif_message message = { .type = tape_near(tape, type) };
	const uint16_t version = tape_near(tape, VERSION);

	/* This leaves names with no end. */
	memset(message.body, tape_u8(tape) < 240 ? 0 : 'x', sizeof(message.body));
	if (message.type == MEMIF_INIT) {
		memset(message.body, 0, 8);
		memcpy(message.body, &version, sizeof(version));
	} else if (message.type == MEMIF_HELLO) {
		const uint16_t limits[] = { version,
					    version,
					    255,
					    tape_near(tape, 255),
					    tape_near(tape, 255),
					    tape_near(tape, SLOTS_LOG2) };

		memcpy(message.body + 32, limits, sizeof(limits));
	} else if (message.type == MEMIF_ADD_REGION) {
		message.region.index = tape_near(tape, 0);
		message.region.bytes = tape_near(tape, WHOLE_BYTES);
	} else if (message.type == MEMIF_ADD_RING) {
		message.ring.flags = tape_near(tape, to_server ? MEMIF_RING_TO_SERVER : 0);
		message.ring.index = tape_near(tape, 0);
		message.ring.region = tape_near(tape, 0);
		message.ring.offset = tape_near(tape, to_server ? 0 : RING_BYTES);
		message.ring.slots_log2 = tape_near(tape, SLOTS_LOG2);
	}
	return message;
}

static void message_send(struct tape *tape, int fd, uint16_t type, bool to_server)
{
	struct memif_message message = message_make(tape, type, to_server);
	const uint16_t carries = tape_near(tape, message.type);
	int attached = -1;

	if (carries == MEMIF_ADD_REGION)
		attached = region_make(tape);
	else if (carries == MEMIF_ADD_RING)
		attached = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	(void)seqpacket_send(fd, &message, tape_damage(tape, &message, sizeof(message)), attached);
	fd_close(&attached);
}

/* Say @types in turn, which end with zero, unless the tape stops short. Then hang up. */
static void converse(struct tape *tape, int fd, const uint16_t *types, bool speaks_first)
{
	bool heard = speaks_first || answer_await(fd);

	for (int i = 0; heard && types[i] != 0 && tape_u8(tape) < 248; i++) {
		message_send(tape, fd, types[i], types[i + 1] == MEMIF_ADD_RING);
		if (types[i] == MEMIF_CONNECTED)
			break;
		heard = answer_await(fd);
	}
	for (int i = 0; i < 4; i++)
		victim_step();
	fd_hang_up(&fd);
}

/* Whatever was said, the victim lets go of every descriptor that came of it. */
static void victim_close(unsigned int descriptors)
{
	do
		victim_step();
	while (bed_count_steady_descriptors() > descriptors);
	end_close(&victim);
}

static void scene_client(struct tape *tape)
{
	static const uint16_t types[] = { MEMIF_INIT,	  MEMIF_ADD_REGION, MEMIF_ADD_RING,
					  MEMIF_ADD_RING, MEMIF_CONNECT,    0 };

	victim_open();

	const unsigned int descriptors = bed_count_steady_descriptors();

	converse(tape, seqpacket_dial(scratch_socket()), types, false);
	victim_close(descriptors);
}

static void scene_server(struct tape *tape)
{
	static const uint16_t types[] = { MEMIF_HELLO, MEMIF_ACK,	MEMIF_ACK, MEMIF_ACK,
					  MEMIF_ACK,   MEMIF_CONNECTED, 0 };
	const struct device_spec spec = { .arg = scratch_socket()->sun_path };
	struct memif_role role;

	FUZZ_CHECK(memif_role_take(&role, &spec, NULL) == 0 && role.server);
	victim_open();

	/* Two of them are the role's. */
	const unsigned int descriptors = bed_count_steady_descriptors() - 2;

	victim_step();

	const int fd = memif_role_meet(&role);

	FUZZ_CHECK(fd >= 0);
	memif_role_leave(&role);
	converse(tape, fd, types, true);
	victim_close(descriptors);
}

scene_fn *const fuzz_scenes[] = { scene_client, scene_server, NULL };

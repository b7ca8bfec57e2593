/* SPDX-License-Identifier: BSD-3-Clause */
/* All who share rings with a rogue: a bare channel, the shm device, a switch, and its client. */
#include <stdlib.h>
#include <unistd.h>

#include "drivers/seqpacket.h"
#include "drivers/shm/shm.h"
#include "drivers/shm/sockets.h"
#include "drivers/switch/state.h"
#include "tests/fuzz/rings/rogue.h"
#include "tests/switch/mock.h"

#define ROGUE_PORT  9000
#define HONEST_PORT 9001

static void channel_receive(struct channel *ch, bool borrowing)
{
	struct channel_meta meta;

	for (int i = 0; i < DRIVER_BURST && channel_peek(ch, &meta); i++) {
		void *data = fuzz_alloc(meta.len_bytes);

		if (borrowing && meta.len_bytes > CHANNEL_INLINE_BYTES)
			memcpy(data, channel_borrow(ch, &meta), meta.len_bytes);
		else
			channel_take(ch, &meta, data);
		free(data);
	}
	channel_release(ch);
}

static void channel_transmit(struct channel *ch, uint16_t len_bytes, bool claiming)
{
	const struct channel_meta meta = { .len_bytes = len_bytes };
	void *data = fuzz_alloc(len_bytes);

	for (int i = 0; i < DRIVER_BURST; i++) {
		uint8_t *place = claiming ? channel_claim(ch, CHANNEL_MAX_DATAGRAM_BYTES) : NULL;

		if (place != NULL)
			FUZZ_CHECK(channel_put(ch, &meta, memset(place, 0, len_bytes)));
		else if (!channel_put(ch, &meta, data))
			break;
	}
	channel_is_filling(ch);
	channel_warm(ch);
	channel_wake_due(ch);
	free(data);
}

/* On the heap, where ASan sees an overrun. The last bulk area is either end's in turn. */
static void scene_channel(struct tape *tape)
{
	const size_t bytes = channel_bytes(CHANNEL_MIN_BULK_BYTES);
	void *memory = memset(aligned_alloc(128, bytes), 0, bytes);
	const enum channel_end end = tape_below(tape, 2);
	struct channel victim;
	struct channel rogue;

	channel_init(&victim, memory, CHANNEL_MIN_BULK_BYTES, end);
	channel_init(&rogue, memory, CHANNEL_MIN_BULK_BYTES, !end);
	for (unsigned int left = MAX_STEPS; left > 0 && tape->left > 0; left--) {
		const unsigned int choice = tape_below(tape, 8);

		if (choice < 4)
			rogue_act(tape, &rogue, 0);
		else if (choice < 6)
			channel_receive(&victim, choice & 1);
		else
			channel_transmit(&victim, tape_size(tape) & CHANNEL_MAX_DATAGRAM_BYTES,
					 choice & 1);
	}
	free(memory);
}

static void driver_receive(struct end *end)
{
	struct driver *drv = end->drv;
	const unsigned int count = drv->ops->rx_burst(drv, end->received);
	struct net_addr from;

	FUZZ_CHECK(count <= DRIVER_BURST);
	for (struct datagram *dgram = end->received; dgram < end->received + count; dgram++) {
		FUZZ_CHECK(dgram->len_bytes <= drv->datagram_bytes);
		fuzz_touch(dgram->data, dgram->len_bytes);
		drv->ops->rx_source(drv, dgram, &from);
		FUZZ_CHECK(from.port != 0);
		if (drv->ops->rx_destination != NULL) {
			drv->ops->rx_destination(drv, dgram, &from);
			FUZZ_CHECK(from.port == drv->addr.port);
		}
	}
}

static void driver_transmit(struct tape *tape, struct end *end)
{
	struct driver *drv = end->drv;
	const bool claiming = tape_below(tape, 2) && drv->ops->tx_claim != NULL;
	uint8_t *place = claiming ? drv->ops->tx_claim(drv, &end->route) : NULL;
	char why[2 * 64];

	if (place != NULL) {
		memset(place, 0, drv->datagram_bytes);
		drv->ops->tx_commit(drv, tape_size(tape) % drv->datagram_bytes);
		drv->ops->tx_notify(drv);
		return;
	}
	end_send(end, 0, 1 + tape_below(tape, DRIVER_BURST), 8 + tape_size(tape) % 1400);
	FUZZ_CHECK(end->route.datagram_bytes >= DRIVER_MIN_DATAGRAM_BYTES &&
		   end->route.datagram_bytes <= drv->datagram_bytes);
	drv->ops->route_explain(drv, &end->route, why, sizeof(why));
	FUZZ_CHECK(!end->route.unreachable || strlen(why) < 64);
}

static void driver_act(struct tape *tape, struct end *end, bool may_transmit)
{
	const unsigned int choice = tape_below(tape, 4);

	if (choice == 0)
		driver_receive(end);
	else if (choice == 1 && end->drv->ops->maintain != NULL)
		end->drv->ops->maintain(end->drv, 1);
	else if (choice == 2)
		end->drv->ops->arm(end->drv);
	else if (choice == 3 && may_transmit)
		driver_transmit(tape, end);
}

/* A second caller, whose offer is the tape's, with no memory or with what is none. */
static void false_offer(struct tape *tape, const struct driver *drv)
{
	const int socket = shm_socket_dial(NULL, drv->addr.port);
	const uint8_t choice = tape_u8(tape);
	const uint64_t offer = tape_u32(tape);

	seqpacket_send(socket, &offer, choice % sizeof(offer), choice & 8 ? drv->wait_fd : -1);
	close(socket);
}

static bool has_pipe_to_rogue(const struct shm *shm)
{
	for (unsigned int i = 0; i < shm->pipe_count; i++) {
		if (shm->pipes[i]->serial != 0 && shm->pipes[i]->ends.remote.port == ROGUE_PORT)
			return true;
	}
	return false;
}

static void scene_shm(struct tape *tape)
{
	struct channel rogue;
	struct end victim;

	end_open(&victim, tape_below(tape, 2) ? "shm" : "shm,mtu=1500", NULL);
	end_aim(&victim, ":9000");

	const int socket = shm_socket_dial(NULL, victim.drv->addr.port);

	FUZZ_CHECK(shm_socket_offer(socket, false,
				    &(struct shm_ends){ .local.port = tape_near(tape, ROGUE_PORT) },
				    &rogue) == 0);
	for (unsigned int left = MAX_STEPS; left > 0 && tape->left > 0; left--) {
		const unsigned int choice = tape_below(tape, 16);

		/* Without a pipe, a send would dial the port, which may be some other program's. */
		if (choice < 7)
			driver_act(tape, &victim, has_pipe_to_rogue(shm_of(victim.drv)));
		else if (choice < 13)
			rogue_act(tape, &rogue, 0);
		else if (choice == 13)
			false_offer(tape, victim.drv);
		else if (choice == 14)
			channel_doorbell_ring(socket);
		else
			shutdown(socket, SHUT_RDWR);
	}
	close(socket);
	channel_close(&rogue);
	end_close(&victim);
}

/* The rogue is the switch. */
static void scene_client(struct tape *tape)
{
	struct end victim;

	mock_open(1, NEVER);
	mock.abilities = tape->left % 4 != 0 ? ABLE_ALL : 0;
	client_open(&victim, HONEST_PORT);
	for (unsigned int left = MAX_STEPS; left > 0 && tape->left > 0; left--) {
		if (tape_below(tape, 2) == 0)
			rogue_act(tape, &mock.sw->clients[0].channel,
				  inet_host(&victim.route.addr));
		else
			driver_act(tape, &victim, true);
	}
	end_close(&victim);
	mock_close();
}

static void device_act(struct tape *tape)
{
	const uint8_t choice = tape_u8(tape);

	mock.room = choice & 1 ? tape_u8(tape) : UINT_MAX;
	/* Whoever watches can write to the tap's ring too. */
	mock.sw->counters->tap.lease_ns = choice & 8 ? NEVER : choice >> 7;
	mock.sw->counters->tap.read_bytes = tape_near(tape, mock.sw->counters->tap.written_bytes);
	mock.unreachable = choice & 2;
	mock.path_bytes = choice & 4 ? DRIVER_MIN_DATAGRAM_BYTES : MOCK_DATAGRAM_BYTES;
	for (unsigned int left = choice >> 4; left > 0; left--)
		mock_arrive(MOCK_FAR, ROGUE_PORT, 0, MOCK_DATAGRAM_BYTES, ECN_CAPABLE);
}

/* Whatever the rogue did, a datagram crosses each way for the other client, and all know whose. */
static void check_honest(struct end *honest)
{
	mock.room = UINT_MAX;
	mock_settle();
	while (end_poll(honest) > 0)
		;
	FUZZ_CHECK(mock.sent_from[ROGUE_PORT] == mock.sent_count);
	FUZZ_CHECK(end_send(honest, 1, 1, 200) == 1);
	mock_arrive(MOCK_FAR, HONEST_PORT, 2, 300, ECN_CAPABLE);
	mock_settle();
	FUZZ_CHECK(mock.sent_from[HONEST_PORT] == 1 && end_poll(honest) == 1);
	datagram_check(&mock.last_sent.dgram, 1, 200);
	datagram_check(&honest->received[0], 2, 300);
}

static void check_source(const struct mock_frame *sent)
{
	FUZZ_CHECK(!inet_has_host(&sent->near) || inet_same_host(&sent->near, &mock.drv.addr) ||
		   mock.drv.ops->host_is_local(&mock.drv, &sent->near));
	FUZZ_CHECK(sent->spare_port <= DRIVER_SPARE_PORTS);
}

static void scene_switch(struct tape *tape)
{
	struct channel rogue;
	struct end honest;
	uint64_t deadline_ns;
	const uint8_t setup = tape_u8(tape);

	/* So that the real clock decides nothing, a full device is waited for always, or never. */
	mock_open(2, setup & 1 ? NEVER : 1);
	client_open(&honest, HONEST_PORT);
	mock.abilities = setup & 4 ? 0 : ABLE_ALL;

	const struct attach_info info = mock_attach(ROGUE_PORT);

	FUZZ_CHECK(channel_join(&rogue, info.memory_fd) == 0);
	for (unsigned int left = MAX_STEPS; left > 0 && tape->left > 0; left--) {
		const unsigned int choice = tape_below(tape, 8);

		if (choice < 4)
			rogue_act(tape, &rogue, inet_host(&mock.drv.addr));
		else if (choice == 4)
			device_act(tape);
		else if (choice == 5)
			switch_arm(mock.sw, &deadline_ns);
		else
			driver_receive(&honest);
		switch_poll(mock.sw);
		check_source(&mock.last_sent);
	}
	if (setup & 2)
		switch_detach(mock.sw, ROGUE_PORT);
	check_honest(&honest);
	close(info.memory_fd);
	close(info.doorbell_fd);
	close(info.call_fd);
	channel_close(&rogue);
	end_close(&honest);
	mock_close();
}

scene_fn *const fuzz_scenes[] = { scene_channel, scene_shm, scene_client, scene_switch, NULL };

/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/shm/channel.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "drivers/mapping.h"

#define LINE_BYTES 64
#define PAIR_BYTES 128 /* processors fetch lines in aligned pairs */

/* A datagram that starts near the end of the bulk area runs on into this, and so never wraps. */
#define OVERHANG_BYTES (CHANNEL_MAX_DATAGRAM_BYTES + 1)

#define PUBLISHES_PER_LAP 8

/* Fetched with a borrowed datagram's header, these take up to a tenth off its latency. */
#define FETCH_BYTES 1024

/* How far channel_warm() goes in all, and in one call. */
#define WARM_BYTES	(64U << 10)
#define WARM_STEP_BYTES 512

/* Without this, x86 compilers turn a prefetch for writing into one for reading. */
#if defined(__x86_64__)
#define PREFETCHES_TO_WRITE __attribute__((target("prfchw")))
#else
#define PREFETCHES_TO_WRITE
#endif

#define HEAD_BYTES sizeof(uint64_t)

/* A slot's stamp, from the lowest bit: the length, ECN, a flag, and its number plus one. */
#define STAMP_ECN_SHIFT	   14
#define STAMP_NEW_PREFIX   (1U << 16)
#define STAMP_NUMBER_SHIFT 17

struct channel_slot {
	alignas(PAIR_BYTES) _Atomic uint32_t stamp;
	uint8_t body[CHANNEL_INLINE_BYTES - HEAD_BYTES]; /* what follows the head */
	_Atomic uint32_t ip;
	_Atomic uint16_t port;
	_Atomic uint16_t note;
	_Atomic uint32_t time;
	_Atomic uint64_t head;
};

/* The consumer writes the first two, and the producer the rest. */
struct channel_ring {
	alignas(PAIR_BYTES) _Atomic uint64_t freed;
	alignas(PAIR_BYTES) _Atomic uint32_t nap;
	_Atomic uint32_t features;
	uint8_t greeting[CHANNEL_GREETING_BYTES];
	struct channel_slot slots[CHANNEL_SLOTS];
};

struct channel_label {
	alignas(LINE_BYTES) uint8_t bytes[CHANNEL_LABEL_BYTES];
};

/* Those of both rings follow all else, so the size of a channel says whether it has them. */
#define LABELS_BYTES (2 * CHANNEL_SLOTS * sizeof(struct channel_label))

static_assert(LABELS_BYTES < 2 * (size_t)CHANNEL_MIN_BULK_BYTES, "no size has two meanings");
static_assert(sizeof(struct channel_slot) == PAIR_BYTES, "a slot is one pair of lines");
static_assert(offsetof(struct channel_slot, body) + 68 - HEAD_BYTES == LINE_BYTES,
	      "a 32-byte message, with its ack and credit, takes one line");
static_assert((CHANNEL_MAX_DATAGRAM_BYTES & OVERHANG_BYTES) == 0, "the limit serves as a mask");

size_t channel_bytes(uint32_t bulk_bytes)
{
	return 2 * (sizeof(struct channel_ring) + bulk_bytes + OVERHANG_BYTES);
}

void channel_init(struct channel *ch, void *memory, uint32_t bulk_bytes, enum channel_end end)
{
	struct channel_ring *rings = memory;
	uint8_t *bulk = (uint8_t *)&rings[2];
	const struct channel_cursor ways[2] = {
		{ .ring = &rings[0], .bulk = bulk },
		{ .ring = &rings[1], .bulk = bulk + bulk_bytes + OVERHANG_BYTES },
	};

	*ch = (struct channel){ .rx = ways[!end], .tx = ways[end], .bulk_bytes = bulk_bytes };
}

/* The bulk size of a channel that takes @total_bytes, or zero if none does. */
static uint32_t bulk_bytes_within(size_t total_bytes)
{
	for (uint32_t bytes = CHANNEL_MIN_BULK_BYTES; bytes <= CHANNEL_MAX_BULK_BYTES; bytes *= 2) {
		if (channel_bytes(bytes) == total_bytes)
			return bytes;
	}
	return 0;
}

static size_t mapping_bytes(uint32_t bulk_bytes, bool labelled)
{
	return channel_bytes(bulk_bytes) + (labelled ? LABELS_BYTES : 0);
}

static int channel_map(struct channel *ch, int memfd, uint32_t bulk_bytes, bool labelled,
		       enum channel_end end)
{
	struct mapping memory;
	const int err = mapping_open(&memory, mapping_bytes(bulk_bytes, labelled), memfd);

	if (err != 0)
		return err;
	channel_init(ch, memory.base, bulk_bytes, end);
	ch->mapping = memory.base;
	if (labelled) {
		struct channel_label(*labels)[CHANNEL_SLOTS] =
			(void *)((uint8_t *)memory.base + channel_bytes(bulk_bytes));

		ch->tx.labels = labels[end];
		ch->rx.labels = labels[!end];
	}
	return 0;
}

static struct mapping channel_mapping(const struct channel *ch)
{
	return (struct mapping){ ch->mapping,
				 mapping_bytes(ch->bulk_bytes, channel_has_labels(ch)) };
}

static int channel_make(struct channel *ch, uint32_t bulk_bytes, bool labelled)
{
	if (bulk_bytes_within(channel_bytes(bulk_bytes)) == 0)
		return -EINVAL;

	const int memfd = memory_file_create("sluice-channel", mapping_bytes(bulk_bytes, labelled),
					     MFD_ALLOW_SEALING);
	int err;

	if (memfd < 0)
		return memfd;
	if (fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		err = -errno;
	else
		err = channel_map(ch, memfd, bulk_bytes, labelled, CHANNEL_CREATOR);
	if (err == 0)
		return memfd;
	close(memfd);
	return err;
}

int channel_create(struct channel *ch, uint32_t bulk_bytes)
{
	return channel_make(ch, bulk_bytes, false);
}

int channel_create_labelled(struct channel *ch, uint32_t bulk_bytes)
{
	return channel_make(ch, bulk_bytes, true);
}

int channel_join(struct channel *ch, int memfd)
{
	const int seals = fcntl(memfd, F_GET_SEALS);
	struct statfs filesystem;
	struct stat file;

	/* A file that shrinks raises SIGBUS, and so does a hole punched in huge pages. */
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(memfd, &filesystem) < 0 ||
	    filesystem.f_type != TMPFS_MAGIC || fstat(memfd, &file) < 0)
		return -EPROTO;

	const bool labelled = bulk_bytes_within((size_t)file.st_size) == 0;
	const uint32_t bulk_bytes =
		bulk_bytes_within((size_t)file.st_size - (labelled ? LABELS_BYTES : 0));

	return bulk_bytes != 0 ? channel_map(ch, memfd, bulk_bytes, labelled, CHANNEL_JOINER)
			       : -EPROTO;
}

void channel_close(struct channel *ch)
{
	mapping_close(channel_mapping(ch));
	ch->mapping = NULL;
}

void channel_prefault(const struct channel *ch)
{
	if (ch->mapping != NULL)
		mapping_touch(channel_mapping(ch));
}

void channel_set_features(struct channel *ch, uint32_t features)
{
	atomic_store(&ch->tx.ring->features, features);
}

uint32_t channel_features(const struct channel *joined)
{
	return atomic_load(&joined->rx.ring->features);
}

void channel_greeting_write(struct channel *ch, const void *greeting)
{
	memcpy(ch->tx.ring->greeting, greeting, CHANNEL_GREETING_BYTES);
}

void channel_greeting_read(const struct channel *joined, void *greeting)
{
	memcpy(greeting, joined->rx.ring->greeting, CHANNEL_GREETING_BYTES);
}

static struct channel_slot *cursor_slot(const struct channel_cursor *cursor)
{
	return &cursor->ring->slots[cursor->at.slots % CHANNEL_SLOTS];
}

static uint8_t *cursor_bulk(const struct channel *ch, const struct channel_cursor *cursor)
{
	return cursor->bulk + (cursor->at.bulk_bytes & (ch->bulk_bytes - 1));
}

static uint32_t cursor_number(const struct channel_cursor *cursor)
{
	return (cursor->at.slots + 1) << STAMP_NUMBER_SHIFT;
}

/* Other datagrams lie whole in one place. */
static bool is_split(uint32_t len_bytes)
{
	return len_bytes >= HEAD_BYTES && len_bytes <= CHANNEL_INLINE_BYTES;
}

static uint8_t *cursor_whole(const struct channel *ch, const struct channel_cursor *cursor,
			     uint32_t len_bytes)
{
	return len_bytes < HEAD_BYTES ? cursor_slot(cursor)->body : cursor_bulk(ch, cursor);
}

static struct channel_position position_after(struct channel_position at, uint32_t len_bytes)
{
	at.slots++;
	if (len_bytes > CHANNEL_INLINE_BYTES)
		at.bulk_bytes += (len_bytes + LINE_BYTES - 1) & -LINE_BYTES;
	return at;
}

/* Whether @to is no further past @from than one of @parts equal parts of a ring. */
static bool position_within(const struct channel *ch, struct channel_position from,
			    struct channel_position to, uint32_t parts)
{
	return to.slots - from.slots <= CHANNEL_SLOTS / parts &&
	       to.bulk_bytes - from.bulk_bytes <= ch->bulk_bytes / parts;
}

uint16_t channel_rx_slots(uint32_t bulk_bytes, uint32_t borrowed_bytes, uint16_t datagram_bytes)
{
	const uint32_t unpublished_bytes = bulk_bytes / PUBLISHES_PER_LAP + borrowed_bytes;
	const uint32_t slots = (bulk_bytes - unpublished_bytes) / (datagram_bytes + LINE_BYTES);

	return slots < CHANNEL_RX_SLOTS ? slots : CHANNEL_RX_SLOTS;
}

static void tx_read_freed(struct channel *ch)
{
	struct channel_cursor *tx = &ch->tx;
	/* Pairs with the store in cursor_publish(). A false value harms only its writer's data. */
	const uint64_t freed = atomic_load_explicit(&tx->ring->freed, memory_order_acquire);
	const struct channel_position told = { (uint32_t)freed, freed >> 32 };

	/* Only what was put can be freed. So where a datagram fits, any shorter one does. */
	if (position_within(ch, told, tx->at, 1))
		tx->freed = told;
}

static bool channel_has_room(struct channel *ch, struct channel_position end)
{
	if (position_within(ch, ch->tx.freed, end, 1))
		return true;
	tx_read_freed(ch);
	return position_within(ch, ch->tx.freed, end, 1);
}

bool channel_is_filling(struct channel *ch)
{
	const struct channel_position quarter_on = { ch->tx.at.slots + CHANNEL_SLOTS / 4,
						     ch->tx.at.bulk_bytes + ch->bulk_bytes / 4 };

	return !channel_has_room(ch, quarter_on);
}

uint8_t *channel_claim(struct channel *ch, uint16_t max_bytes)
{
	assert(max_bytes > CHANNEL_INLINE_BYTES);
	return channel_has_room(ch, position_after(ch->tx.at, max_bytes)) ? cursor_bulk(ch, &ch->tx)
									  : NULL;
}

PREFETCHES_TO_WRITE bool channel_warm(struct channel *ch)
{
	struct channel_position end = ch->tx.at;

	if (ch->warm_bytes - end.bulk_bytes > WARM_BYTES)
		ch->warm_bytes = end.bulk_bytes;
	end.bulk_bytes = ch->warm_bytes + WARM_STEP_BYTES;
	if (end.bulk_bytes - ch->tx.at.bulk_bytes > WARM_BYTES || !channel_has_room(ch, end))
		return false;
	for (; ch->warm_bytes != end.bulk_bytes; ch->warm_bytes += LINE_BYTES)
		__builtin_prefetch(ch->tx.bulk + (ch->warm_bytes & (ch->bulk_bytes - 1)), 1);
	return true;
}

/* Told that a length is small, gcc would use `rep movs`, which takes longer to start than this. */
static void copy_small(uint8_t *to, const uint8_t *from, size_t len)
{
	const size_t step = 16;

	if (len < step) {
		while (len-- > 0)
			to[len] = from[len];
		return;
	}
	for (; len > step; len -= step)
		memcpy(to + len - step, from + len - step, step);
	memcpy(to, from, step);
}

/* Returns the flag for the stamp. */
static uint32_t prefix_put(struct channel_cursor *tx, const struct channel_meta *meta,
			   uint64_t head)
{
	struct channel_slot *slot = cursor_slot(tx);

	if (head == tx->prefix.head && meta->ip == tx->prefix.ip && meta->port == tx->prefix.port &&
	    meta->note == tx->prefix.note && meta->time == tx->prefix.time)
		return 0;
	tx->prefix = (struct channel_prefix){ head, meta->ip, meta->port, meta->note, meta->time };
	atomic_store_explicit(&slot->head, head, memory_order_relaxed);
	atomic_store_explicit(&slot->ip, meta->ip, memory_order_relaxed);
	atomic_store_explicit(&slot->port, meta->port, memory_order_relaxed);
	atomic_store_explicit(&slot->note, meta->note, memory_order_relaxed);
	atomic_store_explicit(&slot->time, meta->time, memory_order_relaxed);
	return STAMP_NEW_PREFIX;
}

bool channel_label_write(struct channel *ch, const void *label)
{
	if (!channel_has_room(ch, position_after(ch->tx.at, 0)))
		return false;
	memcpy(&ch->tx.labels[ch->tx.at.slots % CHANNEL_SLOTS], label, CHANNEL_LABEL_BYTES);
	return true;
}

void channel_label_read(const struct channel *ch, void *label)
{
	memcpy(label, &ch->rx.labels[ch->rx.at.slots % CHANNEL_SLOTS], CHANNEL_LABEL_BYTES);
	/* The compiler must not go back to the ring for what the caller has checked. */
	atomic_signal_fence(memory_order_seq_cst);
}

bool channel_put(struct channel *ch, const struct channel_meta *meta, const void *data)
{
	struct channel_cursor *tx = &ch->tx;
	struct channel_slot *slot = cursor_slot(tx);
	const uint32_t len = meta->len_bytes;
	const struct channel_position end = position_after(tx->at, len);
	uint32_t stamp = cursor_number(tx) | (meta->ecn & 3U) << STAMP_ECN_SHIFT | len;
	uint64_t head = tx->prefix.head;

	assert(len <= CHANNEL_MAX_DATAGRAM_BYTES);
	if (!channel_has_room(ch, end))
		return false;
	if (is_split(len)) {
		memcpy(&head, data, HEAD_BYTES);
		copy_small(slot->body, (const uint8_t *)data + HEAD_BYTES, len - HEAD_BYTES);
	} else if (data != cursor_whole(ch, tx, len)) {
		memcpy(cursor_whole(ch, tx, len), data, len);
	}
	stamp |= prefix_put(tx, meta, head);
	atomic_store_explicit(&slot->stamp, stamp, memory_order_release);
	tx->at = end;
	return true;
}

bool channel_peek(struct channel *ch, struct channel_meta *meta)
{
	struct channel_cursor *rx = &ch->rx;
	struct channel_slot *slot = cursor_slot(rx);
	/* Pairs with the store in channel_put(). */
	const uint32_t stamp = atomic_load_explicit(&slot->stamp, memory_order_acquire);

	/* If the second line is written too, it then crosses beside the first, and not after it. */
	__builtin_prefetch(&slot->head);
	if ((stamp ^ cursor_number(rx)) >> STAMP_NUMBER_SHIFT != 0)
		return false;
	if (stamp & STAMP_NEW_PREFIX) {
		rx->prefix.head = atomic_load_explicit(&slot->head, memory_order_relaxed);
		rx->prefix.ip = atomic_load_explicit(&slot->ip, memory_order_relaxed);
		rx->prefix.port = atomic_load_explicit(&slot->port, memory_order_relaxed);
		rx->prefix.note = atomic_load_explicit(&slot->note, memory_order_relaxed);
		rx->prefix.time = atomic_load_explicit(&slot->time, memory_order_relaxed);
	}
	meta->ip = rx->prefix.ip;
	meta->port = rx->prefix.port;
	meta->note = rx->prefix.note;
	meta->time = rx->prefix.time;
	meta->len_bytes = stamp & CHANNEL_MAX_DATAGRAM_BYTES;
	meta->ecn = stamp >> STAMP_ECN_SHIFT & 3;
	return true;
}

void channel_take(struct channel *ch, const struct channel_meta *meta, void *data)
{
	struct channel_cursor *rx = &ch->rx;
	struct channel_slot *slot = cursor_slot(rx);
	const uint32_t len = meta->len_bytes;

	if (data != NULL && is_split(len)) {
		memcpy(data, &rx->prefix.head, HEAD_BYTES);
		copy_small((uint8_t *)data + HEAD_BYTES, slot->body, len - HEAD_BYTES);
	} else if (data != NULL) {
		memcpy(data, cursor_whole(ch, rx, len), len);
	}
	rx->at = position_after(rx->at, len);
	if (!ch->borrowed)
		channel_release(ch);
}

uint8_t *channel_borrow(struct channel *ch, const struct channel_meta *meta)
{
	uint8_t *data = cursor_bulk(ch, &ch->rx);

	assert(meta->len_bytes > CHANNEL_INLINE_BYTES);
	ch->rx.at = position_after(ch->rx.at, meta->len_bytes);
	ch->borrowed = true;
	for (uint32_t at = 0; at < FETCH_BYTES && at < meta->len_bytes; at += LINE_BYTES)
		__builtin_prefetch(data + at);
	return data;
}

static void cursor_publish(struct channel_cursor *rx)
{
	rx->freed = rx->at;
	atomic_store_explicit(&rx->ring->freed, rx->at.slots | (uint64_t)rx->at.bulk_bytes << 32,
			      memory_order_release);
}

void channel_release(struct channel *ch)
{
	ch->borrowed = false;
	if (!position_within(ch, ch->rx.freed, ch->rx.at, PUBLISHES_PER_LAP))
		cursor_publish(&ch->rx);
}

bool channel_trim(struct channel *ch)
{
	struct channel_cursor *tx = &ch->tx;
	const bool still = ch->looked_bytes == tx->at.bulk_bytes;

	if (!ch->borrowed && ch->rx.freed.bulk_bytes != ch->rx.at.bulk_bytes)
		cursor_publish(&ch->rx);
	ch->looked_bytes = tx->at.bulk_bytes;
	if (!still || ch->trimmed_bytes == tx->at.bulk_bytes)
		return false;
	tx_read_freed(ch);
	if (tx->freed.bulk_bytes == tx->at.bulk_bytes) {
		ch->trimmed_bytes = tx->at.bulk_bytes;
		mapping_punch(channel_mapping(ch),
			      (struct mapping){ tx->bulk, ch->bulk_bytes + OVERHANG_BYTES });
	}
	return ch->trimmed_bytes == tx->at.bulk_bytes;
}

/*
 * The sleeper writes its nap and then reads the stamp; the producer writes the stamp and then reads
 * the nap. With a full fence in each, at least one sees what the other wrote. Naps are numbered so
 * that the producer need never write to their line.
 */
bool channel_arm(struct channel *ch)
{
	struct channel_meta meta;

	atomic_store_explicit(&ch->rx.ring->nap, ++ch->rx.nap, memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
	return !channel_peek(ch, &meta);
}

bool channel_wake_due(struct channel *ch)
{
	const uint32_t answered = ch->tx.nap;

	atomic_thread_fence(memory_order_seq_cst);
	ch->tx.nap = atomic_load_explicit(&ch->tx.ring->nap, memory_order_relaxed);
	return ch->tx.nap != answered;
}

void channel_doorbell_ring(int socket)
{
	/* A full socket is ringing already, and a closed one has nobody to wake. */
	(void)send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool channel_doorbell_clear(int socket)
{
	char rings[64];
	const ssize_t len = recv(socket, rings, sizeof(rings), MSG_DONTWAIT);

	return len > 0 || (len < 0 && (errno == EAGAIN || errno == EINTR));
}

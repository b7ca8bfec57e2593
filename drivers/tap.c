/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/tap.h"

#include "drivers/base.h"

static size_t record_bytes(const struct tap_record *record)
{
	return roundup(sizeof(*record) + record->len_bytes, TAP_RECORD_ALIGN);
}

static size_t bytes_before_wrap(uint64_t at, size_t len)
{
	return MIN(len, TAP_RING_BYTES - at % TAP_RING_BYTES);
}

static void ring_put(struct tap *tap, uint64_t at, const void *from, size_t len)
{
	const size_t first = bytes_before_wrap(at, len);

	memcpy(tap->ring + at % TAP_RING_BYTES, from, first);
	memcpy(tap->ring, (const uint8_t *)from + first, len - first);
}

static void ring_get(const struct tap *tap, uint64_t at, void *to, size_t len)
{
	const size_t first = bytes_before_wrap(at, len);

	memcpy(to, tap->ring + at % TAP_RING_BYTES, first);
	memcpy((uint8_t *)to + first, tap->ring, len - first);
}

/* Each side's release of its total pairs with the other's acquire. */
OUT_OF_LINE void tap_write(struct tap *tap, const struct tap_record *record, const uint8_t *data)
{
	const uint64_t at = atomic_load_explicit(&tap->written_bytes, memory_order_relaxed);
	const uint64_t read = atomic_load_explicit(&tap->read_bytes, memory_order_acquire);
	uint64_t lease_ns = atomic_load_explicit(&tap->lease_ns, memory_order_relaxed);

	if (record->at_ns > lease_ns) {
		atomic_compare_exchange_strong(&tap->lease_ns, &lease_ns, 0);
	} else if (at - read > TAP_RING_BYTES - record_bytes(record)) {
		atomic_fetch_add_explicit(&tap->lost_count, 1, memory_order_relaxed);
	} else {
		ring_put(tap, at, record, sizeof(*record));
		ring_put(tap, at + sizeof(*record), data, record->len_bytes);
		atomic_store_explicit(&tap->written_bytes, at + record_bytes(record),
				      memory_order_release);
	}
}

bool tap_read(struct tap *tap, struct tap_record *record, uint8_t *data)
{
	const uint64_t at = atomic_load_explicit(&tap->read_bytes, memory_order_relaxed);

	if (at == atomic_load_explicit(&tap->written_bytes, memory_order_acquire))
		return false;
	ring_get(tap, at, record, sizeof(*record));
	ring_get(tap, at + sizeof(*record), data, record->len_bytes);
	atomic_store_explicit(&tap->read_bytes, at + record_bytes(record), memory_order_release);
	return true;
}

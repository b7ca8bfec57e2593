/* SPDX-License-Identifier: BSD-3-Clause */
/* What callers hand in: structs that may grow, and their defaults and limits. */
#include <inttypes.h>
#include <stdlib.h>

#include "core/endpoint.h"

/* No struct of ours will grow past this, so a larger size is a field that was never set. */
#define MAX_SIZED_BYTES 4096

#define MAX_PEERS	  500000
#define MAX_CREDIT_SENDS  (1u << 20)
#define MAX_POOL_BYTES	  (1u << 30)
#define MAX_BACKLOG_BYTES (1u << 28)
#define MAX_QUEUED	  (1u << 24)
#define MAX_REGIONS	  65536
#define MAX_EAGER_BYTES	  (4u << 20)
#define MAX_BULK_BYTES	  (64 * GIB)

/* The size that a caller's struct states, or zero if it cannot be right. */
static size_t sized_bytes(const void *sized, size_t first_size, size_t unstated_size)
{
	const uint32_t size = load32(sized);

	if (size == 0)
		return unstated_size;
	return size >= first_size && size <= MAX_SIZED_BYTES ? size : 0;
}

int sized_read(void *to, size_t size, size_t first_size, const void *from)
{
	memset(to, 0, size);
	if (from == NULL)
		return 0;

	const size_t given = sized_bytes(from, first_size, size);

	for (size_t i = size; i < given; i++) {
		if (((const uint8_t *)from)[i] != 0)
			return -EINVAL;
	}
	memcpy(to, from, min_u64(size, given));
	return given != 0 ? 0 : -EINVAL;
}

int sized_write(void *to, const void *from, size_t size, size_t first_size)
{
	const size_t given = to != NULL ? sized_bytes(to, first_size, first_size) : 0;

	if (given == 0)
		return -EINVAL;
	memset(to, 0, given);
	memcpy(to, from, min_u64(size, given));
	store32(to, (uint32_t)given);
	return 0;
}

int cap_resolve(struct sluice_cost given, struct credit fallback, struct credit *cap)
{
	if (given.bytes != 0 && given.bytes < FLOOR_BYTES)
		return -EINVAL;
	cap->sends = given.sends != 0 ? given.sends : fallback.sends;
	cap->bytes = given.bytes != 0 ? given.bytes : fallback.bytes;
	*cap = credit_min(*cap, CREDIT_UNLIMITED);
	return 0;
}

static bool option_fits(const char *name, uint64_t value, uint64_t least, uint64_t most,
			struct driver_error *error)
{
	if (value >= least && value <= most)
		return true;
	driver_fail(error, -EINVAL,
		    "The option %s is %" PRIu64 ". Give a value from %" PRIu64 " to %" PRIu64
		    ", or zero for the default.",
		    name, value, least, most);
	return false;
}

/* Give @field its default if it is zero, and say whether it is within its bounds. */
#define OPTION(field, fallback, least, most)                                                       \
	option_fits(#field, options->field = options->field != 0 ? options->field : (fallback),    \
		    least, most, error)

static bool options_settle(struct sluice_options *options, struct driver_error *error)
{
	return OPTION(spin_ns, DEFAULT_SPIN_NS, 1, SLUICE_FOREVER) &&
	       OPTION(max_peers, 1024, 1, MAX_PEERS) &&
	       OPTION(peer_timeout_ns, 10 * S_NS, MIN_TIMEOUT_NS, SLUICE_FOREVER) &&
	       OPTION(max_message_bytes, 16 * MIB, WIRE_EAGER_BYTES, WIRE_MAX_PLAIN_BYTES) &&
	       OPTION(bulk_bytes, PEER_SHARES * options->max_message_bytes,
		      options->max_message_bytes, MAX_BULK_BYTES) &&
	       OPTION(pool.sends, 32768, 1, MAX_CREDIT_SENDS) &&
	       OPTION(pool.bytes, 32 * MIB, 1, MAX_POOL_BYTES) &&
	       OPTION(receive_cap.sends, 4096, 1, MAX_CREDIT_SENDS) &&
	       OPTION(receive_cap.bytes, 4 * MIB, FLOOR_BYTES, MAX_POOL_BYTES) &&
	       OPTION(backlog.sends, 4096, 1, MAX_CREDIT_SENDS) &&
	       OPTION(backlog.bytes, 4 * MIB, FLOOR_BYTES, MAX_BACKLOG_BYTES) &&
	       OPTION(max_unmatched, 262144, 1, MAX_QUEUED) &&
	       OPTION(unmatched_bytes, 32 * MIB, 1, MAX_POOL_BYTES) &&
	       OPTION(max_receives, 262144, 1, MAX_QUEUED) &&
	       OPTION(max_regions, 1024, 1, MAX_REGIONS) &&
	       OPTION(max_calls, 65536, 1, MAX_QUEUED) &&
	       OPTION(eager_bytes, WIRE_EAGER_BYTES, WIRE_EAGER_BYTES, MAX_EAGER_BYTES);
}

int options_resolve(const struct sluice_options *given, struct sluice_options *options,
		    struct driver_error *error)
{
	if (sized_read(options, sizeof(*options), FIRST_OPTIONS_BYTES, given) != 0)
		return driver_fail(error, -EINVAL,
				   "The options have the size %" PRIu32
				   ", or set fields, that Sluice %s "
				   "does not know. Zero the struct and set its size to sizeof it.",
				   given->size, SLUICE_VERSION);
	if (options->flags & ~(SLUICE_PROGRESS_THREAD | SLUICE_PROGRESS_PINNED | SLUICE_ACCEPT_ALL |
			       SLUICE_PREFAULT | SLUICE_FAIL_FAST | SLUICE_PATIENT))
		return driver_fail(error, -EINVAL,
				   "The options have flags (%#" PRIx32
				   ") that Sluice %s does not know. Clear them.",
				   options->flags, SLUICE_VERSION);
	if (options->device == NULL || options->device[0] == '\0')
		options->device = secure_getenv("SLUICE_DEV");
	if (options->device == NULL || options->device[0] == '\0')
		options->device = "udp";
	return options_settle(options, error) ? key_file_choose(&options->key_file, error)
					      : -EINVAL;
}

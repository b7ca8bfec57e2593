/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/key_log_reader.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include <sodium/utils.h>

#include "core/aes_load.h"
#include "core/key_log.h"

#define HEX		"[0-9a-fA-F]"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/*
 * A packet shows only the low half of its count, so the first of a capture is tried with each high
 * half up to this. That takes a part of a second, and so only a few packets get the chance.
 */
#define MAX_WRAPS     1024
#define DEEP_SEARCHES 4

struct logged_way {
	struct cipher cipher; /* it has keys once a packet has opened */
	uint64_t count;	      /* of the latest that did */
	uint64_t cid;
	uint32_t first_number;
	unsigned int searches;
	uint8_t secret[NOISE_BYTES];
};

static int way_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint64_t));
}

/* The tree points at each way's `cid`. */
static struct logged_way *way_of(void *cid)
{
	return container_of(cid, struct logged_way, cid);
}

static void way_free(void *cid)
{
	sodium_memzero(way_of(cid), sizeof(struct logged_way));
	free(way_of(cid));
}

/* Both ends of a connection may write to one log, so a line may come twice. */
static int line_take(struct key_log_reader *log, char *line)
{
	char cid[17], first[9], hex[2 * NOISE_BYTES + 1], more;

	*strchrnul(line, '#') = '\0';
	if (sscanf(line, " %c", &more) < 1)
		return 0;
	if (sscanf(line, " " KEY_LOG_LABEL " %16" HEX " %8" HEX " %64" HEX " %c", cid, first, hex,
		   &more) != 3 ||
	    strlen(cid) + strlen(first) + strlen(hex) != 16 + 8 + 64)
		return -EINVAL;

	struct logged_way *way = aligned_alloc(alignof(struct logged_way), sizeof(*way));

	if (way == NULL)
		return -ENOMEM;
	*way = (struct logged_way){ .cid = strtoull(cid, NULL, 16),
				    .first_number = (uint32_t)strtoul(first, NULL, 16) };
	sodium_hex2bin(way->secret, NOISE_BYTES, hex, strlen(hex), NULL, NULL, NULL);

	void *const *place = tsearch(&way->cid, &log->ways, way_compare);

	if (place == NULL || *place != &way->cid)
		way_free(&way->cid);
	return place != NULL ? 0 : -ENOMEM;
}

bool key_log_read(struct key_log_reader *log, struct driver_error *error)
{
	char *line = NULL;
	size_t room = 0;
	int err = 0;

	clearerr(log->file);
	for (; err == 0 && getline(&line, &room, log->file) >= 0; log->line++)
		err = line_take(log, line + strspn(line, BYTE_ORDER_MARK));
	if (err == -EINVAL)
		(void)driver_fail(
			error, err,
			"Line %u of the key log is not " KEY_LOG_LABEL " and 16, 8 and 64 hex "
			"digits. Name the file that an endpoint wrote under SLUICE_KEY_LOG, "
			"and not its key file.",
			log->line);
	else if (err != 0 || ferror(log->file))
		err = driver_fail(error, -EIO, "Cannot read the key log: %s.", strerror(errno));
	free(line);
	return err == 0;
}

bool key_log_start(struct key_log_reader *log, const char *path, struct driver_error *error)
{
	log->file = fopen(path, "re");
	if (log->file == NULL)
		(void)driver_fail(error, -errno, "Cannot read the key log %.256s: %s.", path,
				  strerror(errno));
	else
		log->aes = aes_load(NULL, error);
	return log->aes != NULL && key_log_read(log, error);
}

struct logged_way *key_log_find(const struct key_log_reader *log, const uint8_t *data, size_t len)
{
	void *const *found = len >= WIRE_CID_BYTES ? tfind(data, &log->ways, way_compare) : NULL;

	return found != NULL ? way_of(*found) : NULL;
}

/* Joined packets have one connection ID, which ciphertext is most unlikely to contain. */
size_t key_log_first_bytes(const uint8_t *data, size_t len)
{
	const size_t least = min_u64(len, WIRE_HEADER_BYTES + WIRE_MAC_BYTES);
	const uint8_t *next = memmem(data + least, len - least, data, WIRE_CID_BYTES);

	return next != NULL ? (size_t)(next - data) : len;
}

/* Find the key of a packet whose count has the low half @count, and go on from there. */
static size_t way_search(struct logged_way *way, struct aes *aes, uint64_t count,
			 const uint8_t *sealed, size_t len, uint8_t *clear)
{
	const bool deep = way->cipher.aes == NULL && way->searches++ < DEEP_SEARCHES;
	const uint64_t wraps = deep ? MAX_WRAPS : (way->count >> 32) + 2;
	struct cipher trial = { 0 };
	uint8_t secret[NOISE_BYTES];

	memcpy(secret, way->secret, NOISE_BYTES);
	for (; count >> 32 < wraps; count += UINT64_C(1) << 32) {
		/* Stopping one short leaves the cipher with the key for late packets too. */
		for (; trial.rx.epoch + 1 < count / CIPHER_EPOCH_PACKETS; trial.rx.epoch++)
			noise_rekey(aes, secret);
		cipher_set_keys(&trial, aes, secret, secret);
		if (cipher_open(&trial, count, memcpy(clear, sealed, len), len) != 0) {
			way->cipher = trial;
			way->count = count;
			return len - WIRE_MAC_BYTES;
		}
	}
	return 0;
}

size_t key_log_unseal(const struct key_log_reader *log, struct logged_way *way,
		      const uint8_t *sealed, size_t len, uint8_t *clear)
{
	if (len < WIRE_HEADER_BYTES + WIRE_MAC_BYTES)
		return 0;

	const uint32_t low = load32(sealed + WIRE_CID_BYTES) - way->first_number;
	const uint64_t near = way->count + (uint64_t)(int32_t)(low - (uint32_t)way->count);
	size_t opened = cipher_open(&way->cipher, near, memcpy(clear, sealed, len), len);

	if (opened != 0)
		way->count = near;
	else
		opened = way_search(way, log->aes, low, sealed, len, clear);
	return opened != 0 ? wire_add_crc(PROTECT_CRC, clear, opened) : 0;
}

void key_log_close(struct key_log_reader *log)
{
	tdestroy(log->ways, way_free);
	if (log->aes != NULL)
		log->aes->ops->close(log->aes);
	if (log->file != NULL)
		(void)fclose(log->file);
}

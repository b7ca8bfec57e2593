/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening captured packets with the keys of a key log. */
#ifndef SLUICE_CORE_KEY_LOG_READER_H
#define SLUICE_CORE_KEY_LOG_READER_H

#include <stdio.h>

#include "drivers/driver.h"

struct key_log_reader {
	FILE *file;
	struct aes *aes;
	unsigned int line; /* how many have been read */
	void *ways;	   /* a tree of the log's directions, by connection ID */
};

/* Load the cipher, and read the file at @path. Close @log, which starts zeroed, in any case. */
bool key_log_start(struct key_log_reader *log, const char *path, struct driver_error *error);

/* Take the lines that the file has gained. False if it cannot be read, or a line is bad. */
bool key_log_read(struct key_log_reader *log, struct driver_error *error);

/* The direction that the datagram at @data belongs to, or null if the log has none. */
struct logged_way *key_log_find(const struct key_log_reader *log, const uint8_t *data, size_t len);

/* The length of the first of the packets at @data, which segmentation offload may have joined. */
size_t key_log_first_bytes(const uint8_t *data, size_t len);

/* Write the packet to @clear, with a CRC for its tag, and return that length. Zero on failure. */
size_t key_log_unseal(const struct key_log_reader *log, struct logged_way *way,
		      const uint8_t *sealed, size_t len, uint8_t *clear);

void key_log_close(struct key_log_reader *log);

#endif

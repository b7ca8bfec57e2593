/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames as text: in hex, and as the fields that the parser finds in them. */
#ifndef SLUICE_TESTS_COMPAT_FIXTURE_H
#define SLUICE_TESTS_COMPAT_FIXTURE_H

#include <check.h>
#include <stdio.h>

#include "proto/handshake.h"

#define FIXTURE_LINE_BYTES  1024
#define FIXTURE_FRAME_BYTES 1472

struct fixture {
	FILE *file;
	unsigned int number;
	char line[FIXTURE_LINE_BYTES]; /* a mark, a space and the text */
	char *text;
};

/* A word that stands for bytes which differ from run to run. A list ends with a null name. */
struct blank {
	const char *name;
	const void *bytes;
	size_t len;
};

struct fixture fixture_open(const char *path);

/* Read the next line that is not empty or a comment, and return its mark; at the end, close. */
char fixture_next(struct fixture *fixture);

/* Read the line's words into @frame: hex, "5a*100" for a hundred of that byte, or a blank. */
size_t fixture_bytes(struct fixture *fixture, const struct blank *blanks, uint8_t *frame);

/* Write " name=value" for each field of the @len bytes at @data, which end with their CRC. */
void fixture_describe(FILE *out, const uint8_t *data, size_t len);

/* Write " data=" and hex, or for many bytes their count and CRC. */
void fixture_describe_data(FILE *out, const uint8_t *data, size_t len);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef SLUICE_DRIVERS_NUMBER_H
#define SLUICE_DRIVERS_NUMBER_H

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Read @text, which must be decimal digits and nothing else. */
static inline bool number_parse_u16(const char *text, uint16_t *value)
{
	char *end;
	const unsigned long number = strtoul(text, &end, 10);

	*value = (uint16_t)number;
	return isdigit((unsigned char)text[0]) && *end == '\0' && number <= UINT16_MAX;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/operation.h"

const struct named_operation operations[OPERATION_COUNT] = {
	{ "message", NULL },
	{ "tagged", &operation_tagged },
	{ "put", &operation_put },
	{ "get", &operation_get },
};

uint32_t operation_find(const char *name)
{
	uint32_t op = 0;

	while (op < OPERATION_COUNT && strcmp(operations[op].name, name) != 0)
		op++;
	return op;
}

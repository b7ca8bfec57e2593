/* SPDX-License-Identifier: BSD-3-Clause */
/* The entry point, and what all objects share. */
#include "apps/provider/provider.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "apps/provider/fabric.h"
#include "apps/provider/info.h"

struct fi_provider provider = {
	.name = PROVIDER_NAME,
	.version = FI_VERSION(SLUICE_VERSION_MAJOR, SLUICE_VERSION_MINOR),
	.getinfo = info_get,
	.fabric = fabric_open,
};

FI_EXT_INI;

FI_EXT_INI
{
	/*
	 * libfabric passes over a provider whose version is below the caller's, and MPICH asks for
	 * that of the running library. Later versions only lengthen the structs and the tables that
	 * we use, and what they add is asked for by capabilities that we refuse.
	 */
	provider.fi_version = fi_version();
	provider_define_settings();
	return &provider;
}

void provider_tell(const char *format, ...)
{
	static _Atomic uint64_t last_hash;
	char text[1024];
	uint64_t hash = 0;
	va_list args;

	va_start(args, format);
	(void)vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	for (const char *at = text; *at != '\0'; at++)
		hash = 31 * hash + (uint8_t)*at;
	if (fi_log_enabled(&provider, FI_LOG_WARN, FI_LOG_CORE))
		FI_WARN(&provider, FI_LOG_CORE, "%s\n", text);
	/* MPI asks several times before it gives up. */
	else if (atomic_exchange(&last_hash, hash) != hash)
		(void)fprintf(stderr, "sluice: %s\n", text);
}

uint64_t provider_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 * MS_NS + (uint64_t)now.tv_nsec;
}

const char *provider_strerror(int err, char *buf, size_t len)
{
	if (buf == NULL || len == 0)
		return fi_strerror(err);
	(void)snprintf(buf, len, "%s", fi_strerror(err));
	return buf;
}

ssize_t provider_refuse(void)
{
	return -FI_ENOSYS;
}

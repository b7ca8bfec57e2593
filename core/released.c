/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The symbols of the first release whose options have grown. To them a size of zero is the old one.
 * They keep their names in the debug information too, which is what abidiff compares, so in this
 * file it is the header's functions that go by other names.
 */
#define sluice_open    sluice_open_2
#define sluice_connect sluice_connect_2
#include "core/endpoint.h"
#undef sluice_open
#undef sluice_connect

__typeof__(sluice_open_2) sluice_open;
__typeof__(sluice_connect_2) sluice_connect;

/* @given, or else a copy of its first @bytes in the zeroed @whole. */
static const void *options_widen(const void *given, size_t bytes, void *whole)
{
	return given != NULL && load32(given) == 0 ? memcpy(whole, given, bytes) : given;
}

int sluice_open(const struct sluice_options *options, struct sluice_endpoint **ep,
		struct sluice_error *error)
{
	struct sluice_options whole = { 0 };

	return sluice_open_2(options_widen(options, FIRST_OPTIONS_BYTES, &whole), ep, error);
}

int sluice_connect(struct sluice_endpoint *ep, const char *address,
		   const struct sluice_connect_options *options, sluice_peer_t *peer)
{
	struct sluice_connect_options whole = { 0 };

	return sluice_connect_2(ep, address, options_widen(options, FIRST_CONNECT_BYTES, &whole),
				peer);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* The symbols of the first release whose options have grown. To them a size of zero is the old one.
 */
#include "core/endpoint.h"

int sluice_open_1(const struct sluice_options *options, struct sluice_endpoint **ep,
		  struct sluice_error *error) __asm__("sluice_open");
int sluice_connect_1(struct sluice_endpoint *ep, const char *address,
		     const struct sluice_connect_options *options,
		     sluice_peer_t *peer) __asm__("sluice_connect");

/* @given, or else a copy of its first @bytes in the zeroed @whole. */
static const void *options_widen(const void *given, size_t bytes, void *whole)
{
	return given != NULL && load32(given) == 0 ? memcpy(whole, given, bytes) : given;
}

int sluice_open_1(const struct sluice_options *options, struct sluice_endpoint **ep,
		  struct sluice_error *error)
{
	struct sluice_options whole = { 0 };

	return sluice_open(options_widen(options, FIRST_OPTIONS_BYTES, &whole), ep, error);
}

int sluice_connect_1(struct sluice_endpoint *ep, const char *address,
		     const struct sluice_connect_options *options, sluice_peer_t *peer)
{
	struct sluice_connect_options whole = { 0 };

	return sluice_connect(ep, address, options_widen(options, FIRST_CONNECT_BYTES, &whole),
			      peer);
}

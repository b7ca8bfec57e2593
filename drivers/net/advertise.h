/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which of this host's addresses to give to peers. The provider has it too, so it needs only libc.
 */
#ifndef SLUICE_DRIVERS_NET_ADVERTISE_H
#define SLUICE_DRIVERS_NET_ADVERTISE_H

#include <stdbool.h>
#include <sys/socket.h>

/* Whether this host has a default route for IPv6, and none for IPv4. */
bool advertise_prefers_ipv6(void);

/*
 * The best address in @family, which may be AF_UNSPEC, of the @interface or, if that is null, of
 * any that has a carrier and is not loopback. Returns 0, -EADDRNOTAVAIL, or why it could not ask.
 *
 * That is the first IPv4 one of the default route's interface or else of any, unless
 * advertise_prefers_ipv6() and there is an IPv6 one to bind. An @interface gives up only 169.254/16
 * in that way, and has a link-local address as its last resort.
 */
int advertise_choose(int family, const char *interface, struct sockaddr_storage *host);

#endif

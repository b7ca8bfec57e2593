/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/net/addr.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "drivers/number.h"

#define HOST_MAX_BYTES 256

static int host_parse(const char *text, uint32_t *host)
{
	const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_DGRAM };
	struct addrinfo *found;

	/* The resolver would take "7000" or "10.1" for an address, and look up "10.0.0.256". */
	if (text[strspn(text, "0123456789.")] == '\0')
		return inet_pton(AF_INET, text, host) == 1 ? 0 : -EINVAL;
	if (getaddrinfo(text, NULL, &hints, &found) != 0)
		return -EHOSTUNREACH;
	*host = ((const struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr;
	freeaddrinfo(found);
	return 0;
}

/* The port is read first, so that a bad one is refused without a look-up. */
static int address_parse(const char *text, bool needs_port, struct inet_addr *addr)
{
	const size_t host_len = strcspn(text, ":");
	const char *port_text = text + host_len + (text[host_len] == ':');
	char host[HOST_MAX_BYTES] = "";
	uint16_t port = 0;

	if (host_len >= sizeof(host) ||
	    (*port_text != '\0' && !number_parse_u16(port_text, &port)) ||
	    (needs_port && port == 0))
		return -EINVAL;
	memcpy(host, text, host_len);
	*addr = (struct inet_addr){ .port = htons(port) };
	return host_len == 0 ? 0 : host_parse(host, &addr->host);
}

int inet_parse(const char *text, struct inet_addr *addr)
{
	return address_parse(text, false, addr);
}

int inet_parse_peer(const char *text, uint32_t default_host, struct net_addr *addr)
{
	struct inet_addr peer;
	const int err = address_parse(text, true, &peer);

	if (err == 0)
		*addr = inet_address(peer.host != 0 ? peer.host : default_host, ntohs(peer.port));
	return err;
}

int inet_parse_peer_of(const struct driver *drv, const char *text, uint32_t default_host,
		       struct net_addr *addr)
{
	const int err = inet_parse_peer(text, default_host, addr);

	if (err == 0 && default_host == htonl(INADDR_LOOPBACK) && addr->port == drv->addr.port &&
	    inet_host(addr) == default_host)
		*addr = drv->addr;
	return err;
}

int inet_addr_parse(struct driver *drv, const char *text, struct net_addr *addr)
{
	return inet_parse_peer(text, inet_host(&drv->addr), addr);
}

bool inet_is_unicast(struct inet_subnet subnet, uint32_t host)
{
	const uint32_t network = ntohl(host) >> IN_CLASSA_NSHIFT;
	/* Subnets of one or two addresses have no broadcast (RFC 3021). */
	const bool broadcast = ntohl(~subnet.mask) > 1 && host == (subnet.host | ~subnet.mask);

	return network != 0 && network != IN_LOOPBACKNET && ntohl(host) < INADDR_UNSPEC_GROUP &&
	       !broadcast;
}

bool inet_parse_subnet(const char *text, struct inet_subnet *subnet)
{
	const size_t host_len = strcspn(text, "/");
	char host[INET_ADDRSTRLEN] = "";
	uint16_t bits;

	if (host_len >= sizeof(host) || text[host_len] != '/' ||
	    !number_parse_u16(text + host_len + 1, &bits) || bits > 32)
		return false;
	memcpy(host, text, host_len);
	subnet->mask = htonl((uint32_t)(UINT64_MAX << (32 - bits)));
	return inet_pton(AF_INET, host, &subnet->host) == 1 &&
	       inet_is_unicast(*subnet, subnet->host);
}

struct inet_name inet_name(uint32_t host)
{
	struct inet_name name;

	inet_ntop(AF_INET, &host, name.text, sizeof(name.text));
	return name;
}

int inet_format(const struct net_addr *addr, char *text, size_t len)
{
	return snprintf(text, len, "%s:%u", inet_name(inet_host(addr)).text, addr->port);
}

int inet_fail_no_ports(struct driver_error *error)
{
	return driver_fail(error, -ENOSPC,
			   "The device already serves its limit of %d ports. Close some endpoints.",
			   DRIVER_MAX_PORTS);
}

static int bind_explain(int err, struct inet_addr local, struct driver_error *error)
{
	const char *remedy = "Give an address that `ip address` shows, or leave the host out";

	if (driver_is_shortage(-err))
		return driver_fail_shortage(error, -err);
	if (err == EADDRINUSE)
		remedy = "Choose another port, or stop its owner, which `ss -uanp` names";
	else if (err == EACCES)
		remedy = "Choose a port from 1024 up, or grant CAP_NET_BIND_SERVICE";
	return driver_fail(error, -err, "Cannot bind UDP %s:%u: %s. %s.",
			   inet_name(local.host).text, ntohs(local.port), strerror(err), remedy);
}

int socket_bind(int fd, struct inet_addr *local, struct driver_error *error)
{
	struct sockaddr_in name = socket_address(*local);
	socklen_t len = sizeof(name);

	if (bind(fd, (struct sockaddr *)&name, len) != 0 ||
	    getsockname(fd, (struct sockaddr *)&name, &len) != 0)
		return bind_explain(errno, *local, error);
	local->port = name.sin_port;
	return 0;
}

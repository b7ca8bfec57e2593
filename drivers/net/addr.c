/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/net/addr.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "drivers/fd.h"
#include "drivers/number.h"

/* The resolver would take "7000" or "10.1" for an address, and look up "10.0.0.256". */
bool inet_has_name(const char *text)
{
	return strspn(text, "0123456789.") < strcspn(text, ":");
}

static void hosts_add(struct inet_hosts *hosts, uint32_t host)
{
	for (unsigned int i = 0; i < hosts->count; i++) {
		if (hosts->at[i] == host)
			return;
	}
	if (hosts->count < INET_NAME_HOSTS)
		hosts->at[hosts->count++] = host;
}

int inet_resolve(const char *name, struct inet_hosts *hosts)
{
	const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_DGRAM };
	struct addrinfo *found;
	const int err = getaddrinfo(name, NULL, &hints, &found);

	*hosts = (struct inet_hosts){ 0 };
	if (err != 0)
		return err;
	for (const struct addrinfo *each = found; each != NULL; each = each->ai_next)
		hosts_add(hosts, ((const struct sockaddr_in *)each->ai_addr)->sin_addr.s_addr);
	freeaddrinfo(found);
	return 0;
}

/*
 * Whether @host is the broadcast address of one of this machine's subnets. The kernel lets a socket
 * aim there only by SO_BROADCAST. Nothing is sent.
 */
static bool host_is_subnet_broadcast(uint32_t host)
{
	const struct sockaddr_in to = socket_address((struct inet_addr){ host, htons(1) });

	/* The smallest subnet that has one has four addresses. */
	if (ntohl(host) % 4 != 3)
		return false;

	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const bool broadcast = fd >= 0 &&
			       connect(fd, (const struct sockaddr *)&to, sizeof(to)) != 0 &&
			       errno == EACCES && fd_set_option(fd, SOL_SOCKET, SO_BROADCAST, 1) &&
			       connect(fd, (const struct sockaddr *)&to, sizeof(to)) == 0;

	fd_close(&fd);
	return broadcast;
}

static int host_parse(const char *text, uint32_t *host)
{
	if (inet_has_name(text)) {
		struct inet_hosts hosts;

		if (inet_resolve(text, &hosts) != 0)
			return -ENXIO;
		*host = hosts.at[0];
	} else if (inet_pton(AF_INET, text, host) != 1) {
		return -EINVAL;
	}
	if (IN_MULTICAST(ntohl(*host)) || *host == INADDR_BROADCAST ||
	    host_is_subnet_broadcast(*host))
		return -EADDRNOTAVAIL;
	return 0;
}

/* The port is read first, so that a bad one is refused without a look-up. */
static int address_parse(const char *text, bool needs_port, struct inet_addr *addr)
{
	const size_t host_len = strcspn(text, ":");
	const char *port_text = text + host_len + (text[host_len] == ':');
	char host[INET_HOST_BYTES] = "";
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

int inet_parse_local(const char *text, struct inet_addr *local, struct driver_error *error)
{
	const int err = inet_parse(text, local);

	if (err == -EINVAL)
		return driver_fail(error, err,
				   "\"%.80s\" is not a local address. Write IPv4:port, such as "
				   "10.0.0.1:7000; either half may be empty.",
				   text);
	if (err == -EADDRNOTAVAIL)
		return driver_fail(
			error, err,
			"\"%.80s\" is " INET_GROUP_REASON
			". Give an address that `ip address` shows, or leave the host out.",
			text);
	if (err < 0)
		return driver_fail(error, err,
				   "The host in \"%.80s\" did not resolve. Check the name, or give "
				   "an IPv4 address.",
				   text);
	return 0;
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

/* A host may be set to bind to any address, but it routes only from its own. Nothing is sent. */
bool inet_host_is_local(const struct net_addr *addr)
{
	const struct sockaddr_in any_port =
		socket_address((struct inet_addr){ .host = inet_host(addr) });
	const struct sockaddr_in whole = socket_address(inet_from_net_addr(addr));
	int fd = fd_lift(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	const bool local = fd >= 0 &&
			   bind(fd, (const struct sockaddr *)&any_port, sizeof(any_port)) == 0 &&
			   connect(fd, (const struct sockaddr *)&whole, sizeof(whole)) == 0;

	fd_close(&fd);
	return local;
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

int socket_fail_bind(int err, struct inet_addr local, struct driver_error *error)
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
		return socket_fail_bind(errno, *local, error);
	local->port = name.sin_port;
	return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/sockets.h"

#include <errno.h>
#include <string.h>

static int bind_explain(int err, struct inet_addr local, struct driver_error *error)
{
	const struct net_addr addr = inet_to_net_addr(local);
	const char *remedy = "Give an address that `ip address` shows, or leave the host out";
	char text[32];

	if (driver_is_shortage(-err))
		return driver_fail_shortage(error, -err);
	if (err == EADDRINUSE)
		remedy = "Choose another port, or stop its owner, which `ss -uanp` names";
	else if (err == EACCES)
		remedy = "Choose a port from 1024 up, or grant CAP_NET_BIND_SERVICE";
	inet_format(&addr, text, sizeof(text));
	return driver_fail(error, -err, "Cannot bind UDP %s: %s. %s.", text, strerror(err), remedy);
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

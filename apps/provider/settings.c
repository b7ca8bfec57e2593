/* SPDX-License-Identifier: BSD-3-Clause */
/* The FI_SLUICE_ variables. */
#include <stdlib.h>
#include <sys/socket.h>

#include "apps/provider/provider.h"

#define DEFAULT_TIMEOUT_MS  10000
#define DEFAULT_MAX_PEERS   1024
#define DEFAULT_EAGER_BYTES 65536

#define MAX_UNMATCHED	(1 << 24)
#define MAX_EAGER_BYTES (4 << 20)

/* Numbers are taken as text, since libfabric would read "64k" as 64 and a word as zero. */
void provider_define_settings(void)
{
	fi_param_define(&provider, "PROGRESS_THREAD", FI_PARAM_BOOL,
			"Answer peers from a thread while the program computes (default: yes)");
	fi_param_define(
		&provider, "YIELD", FI_PARAM_BOOL,
		"Give the CPU away while reads of a queue keep finding nothing (default: yes)");
	fi_param_define(&provider, "IFACE", FI_PARAM_STRING,
			"The interface whose address endpoints take (default: the device's; on "
			"udp, the launcher's, or else that of the default route)");
	fi_param_define(&provider, "IPV6", FI_PARAM_BOOL,
			"Use IPv6 addresses (default: only on a host that has no IPv4 address)");
	fi_param_define(&provider, "PEER_TIMEOUT", FI_PARAM_STRING,
			"Milliseconds of silence after which a peer has failed, or 0 for never "
			"(default: %d, but never for a peer that is only stopped)",
			DEFAULT_TIMEOUT_MS);
	fi_param_define(&provider, "EAGER_LIMIT", FI_PARAM_STRING,
			"Bytes up to which a send does not wait for its receive (default: %d)",
			DEFAULT_EAGER_BYTES);
	fi_param_define(&provider, "MAX_PEERS", FI_PARAM_STRING,
			"Most peers of an endpoint at once (default: %d)", DEFAULT_MAX_PEERS);
	fi_param_define(&provider, "MAX_UNMATCHED", FI_PARAM_STRING,
			"Most messages that wait for a receive, each way (default: 262144)");
}

/* Each of these two leaves *@value alone if the parameter is not set. */
static bool read_switch(const char *name, int *value)
{
	if (fi_param_get_bool(&provider, name, value) != -FI_EINVAL)
		return true;
	provider_tell("FI_SLUICE_%s is neither yes nor no. Give one of those.", name);
	return false;
}

static bool read_count(const char *name, long most, long *value)
{
	char *text = NULL;
	char *end;

	if (fi_param_get_str(&provider, name, &text) != 0 || text[0] == '\0')
		return true;
	*value = strtol(text, &end, 0);
	if (*end == '\0' && *value >= 0 && *value <= most)
		return true;
	provider_tell("FI_SLUICE_%s is '%s'. Give a whole number from 0 to %ld.", name, text, most);
	return false;
}

int provider_settings(struct provider_settings *settings)
{
	long timeout_ms = -1, max_peers = 0, max_unmatched = 0, eager_bytes = DEFAULT_EAGER_BYTES;
	int thread = 1, yields = 1, ipv6 = -1;
	char *interface = NULL;

	if (!read_switch("PROGRESS_THREAD", &thread) || !read_switch("YIELD", &yields) ||
	    !read_switch("IPV6", &ipv6) || !read_count("PEER_TIMEOUT", INT32_MAX, &timeout_ms) ||
	    !read_count("MAX_PEERS", PROVIDER_MAX_PEERS, &max_peers) ||
	    !read_count("MAX_UNMATCHED", MAX_UNMATCHED, &max_unmatched) ||
	    !read_count("EAGER_LIMIT", MAX_EAGER_BYTES, &eager_bytes))
		return -FI_EINVAL;
	fi_param_get_str(&provider, "IFACE", &interface);
	*settings = (struct provider_settings){
		.interface = interface,
		.timeout_ns = (timeout_ms < 0 ? DEFAULT_TIMEOUT_MS : timeout_ms) * MS_NS,
		.max_peers = max_peers != 0 ? (uint32_t)max_peers : DEFAULT_MAX_PEERS,
		.max_unmatched = (uint32_t)max_unmatched,
		.eager_bytes = eager_bytes > PROVIDER_INJECT_BYTES ? (uint32_t)eager_bytes : 0,
		.is_patient = timeout_ms < 0,
		.progress_thread = thread != 0,
		.yields = yields != 0,
		.has_keys = getenv("SLUICE_KEY_FILE") != NULL,
	};
	if (timeout_ms == 0)
		settings->timeout_ns = NEVER;
	if (ipv6 >= 0)
		settings->family = ipv6 ? AF_INET6 : AF_INET;
	return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/unit/loopback.h"

struct sluice_endpoint *loopback_open(struct sluice_options options)
{
	struct sluice_endpoint *ep;
	struct sluice_error error;

	if (options.device == NULL)
		options.device = "udp";
	options.address = "127.0.0.1:";
	ck_assert_msg(sluice_open(&options, &ep, &error) == 0, "%s", error.text);
	return ep;
}

sluice_peer_t loopback_connect(struct sluice_endpoint *from, struct sluice_endpoint *to)
{
	char address[SLUICE_ADDRESS_MAX];
	sluice_peer_t peer;

	ck_assert_int_eq(sluice_address(to, address, sizeof(address)), 0);
	ck_assert_int_eq(sluice_connect(from, address, NULL, &peer), 0);
	return peer;
}

struct sluice_event await_event(struct sluice_endpoint *ep, struct sluice_endpoint *other,
				enum sluice_event_type type)
{
	struct sluice_event event;

	while (sluice_poll(ep, &event, 1) == 0) {
		if (other != NULL)
			sluice_poll(other, NULL, 0);
	}
	ck_assert_uint_eq(event.type, type);
	return event;
}

struct endpoint_pair endpoint_pair_open(struct sluice_options client, struct sluice_options server)
{
	struct endpoint_pair pair = { .client = loopback_open(client),
				      .server = loopback_open(server) };
	struct sluice_event event;

	pair.to_server = loopback_connect(pair.client, pair.server);
	pair.to_client = await_event(pair.server, pair.client, SLUICE_EVENT_INCOMING).peer;
	await_event(pair.client, pair.server, SLUICE_EVENT_CONNECTED);
	ck_assert_int_eq(sluice_wait(pair.server, &event, 1, 2 * MS_NS), 0);
	ck_assert_int_eq(sluice_wait(pair.client, &event, 1, 2 * MS_NS), 0);
	return pair;
}

void endpoint_pair_close(struct endpoint_pair pair)
{
	sluice_close(pair.client, 0);
	sluice_close(pair.server, 0);
}

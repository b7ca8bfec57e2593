/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/stat/fields.h"

#include "apps/stat/block.h"

#define FIELD(type, name, member) .key = #name, .offset = offsetof(struct type, member)

#define ENDPOINT(name)		  FIELD(sluice_stats, name, name)
#define ENDPOINT_DROP(name)	  FIELD(sluice_stats, name, drop_##name)
#define PEER(name)		  .has_rate = true, FIELD(sluice_traffic, name, name)
#define SWITCH(name)		  FIELD(switch_counters, name, name)
#define SWITCH_DROP(name, member) FIELD(switch_counters, name, member)
#define CLIENT(name)		  FIELD(switch_traffic, name, name)

const struct field endpoint_fields[] = {
	{ ENDPOINT(polls), "polls", .has_rate = true },
	{ ENDPOINT(peers_opened), "connections that have opened" },
	{ ENDPOINT(peers_failed), "peers that have failed", .is_notable = true },
	{ ENDPOINT(reroutes), "changes of source port", .is_notable = true },
	{ ENDPOINT(moves), "moves to another address or link", .is_notable = true },
	{ ENDPOINT(transmit_stalls), "times that the device took less than it was offered" },
	{ ENDPOINT(unmatched), "tagged messages that wait for a receive", "unmatched_messages",
	  .is_gauge = true, .is_notable = true },
	{ ENDPOINT(unmatched_bytes), "data that waits here for a receive", .is_gauge = true },
	{ ENDPOINT(unmatched_overflows), "tagged messages that overran max_unmatched",
	  .is_notable = true },
	{ ENDPOINT(match_steps), "messages and receives that matching has looked at" },
	{ ENDPOINT(accesses_refused), "puts, gets and atomics refused", .is_notable = true },
	{ 0 },
};

const struct field endpoint_drops[] = {
	{ ENDPOINT_DROP(checksum) },
	{ ENDPOINT_DROP(malformed) },
	{ ENDPOINT_DROP(unknown_peer) },
	{ ENDPOINT_DROP(duplicate) },
	{ ENDPOINT_DROP(handshake) },
	{ ENDPOINT_DROP(violation) },
	{ ENDPOINT_DROP(forged) },
	{ ENDPOINT_DROP(key) },
	{ ENDPOINT_DROP(scattered) },
	{ ENDPOINT_DROP(foreign) },
	{ ENDPOINT_DROP(device_rx) },
	{ ENDPOINT_DROP(device_tx) },
	{ 0 },
};

const struct field peer_fields[] = {
	{ PEER(messages_sent), "messages sent" },
	{ PEER(messages_received), "messages received" },
	{ PEER(bytes_sent), "UDP payload sent", "sent_bytes" },
	{ PEER(bytes_received), "UDP payload received", "received_bytes" },
	{ PEER(frames_sent), "frames sent, handshakes aside" },
	{ PEER(frames_received), "frames received, handshakes aside" },
	{ PEER(retransmits), "frames with data that had been sent before" },
	{ PEER(refusals), "sends refused for lack of credit" },
	{ 0 },
};

const struct field switch_fields[] = {
	{ SWITCH(polls), "polls", .has_rate = true },
	{ SWITCH(attaches), "clients that have attached" },
	{ SWITCH(device_stalls), "times that the device's queue was full" },
	{ SWITCH(device_rx_datagrams), "datagrams from the device", .has_rate = true },
	{ SWITCH(device_tx_datagrams), "datagrams to the device", .has_rate = true },
	{ SWITCH(local_datagrams), "datagrams from one client to another", .has_rate = true },
	{ 0 },
};

const struct field switch_drops[] = {
	{ SWITCH_DROP(no_client, no_client) },
	{ SWITCH_DROP(device_stalled, stall_drops) },
	{ SWITCH_DROP(foreign, device_drops.foreign) },
	{ SWITCH_DROP(device_rx, device_drops.rx) },
	{ SWITCH_DROP(device_tx, device_drops.tx) },
	{ 0 },
};

const struct field client_fields[] = {
	{ CLIENT(tx_datagrams), "datagrams from clients", .has_rate = true },
	{ CLIENT(tx_bytes), "UDP payload from clients", .has_rate = true },
	{ CLIENT(rx_datagrams), "datagrams to clients", .has_rate = true },
	{ CLIENT(rx_bytes), "UDP payload to clients", .has_rate = true },
	{ CLIENT(rx_marked), "datagrams marked since a ring was filling", .has_rate = true },
	{ CLIENT(rx_dropped), "datagrams dropped since a ring was full", .has_rate = true },
	{ CLIENT(doorbells), "times that the switch woke a client", .has_rate = true },
	{ CLIENT(tx_invalid), "entries from clients that were no datagram" },
	{ 0 },
};

const char *const activity_names[] = { "polling", "asleep", "not_polling", "stopped", NULL };
const char *const phase_names[] = { "open", "connecting", "offered", "ended", "draining", NULL };

/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/net/arp.h"

static const struct rte_ether_addr everyone = { { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff } };

static const struct rte_arp_hdr ipv4_on_ethernet = {
	.arp_hardware = RTE_BE16(RTE_ARP_HRD_ETHER),
	.arp_protocol = RTE_BE16(RTE_ETHER_TYPE_IPV4),
	.arp_hlen = RTE_ETHER_ADDR_LEN,
	.arp_plen = sizeof(uint32_t),
};

static void message_send(struct arp *arp, uint16_t opcode, uint32_t host,
			 const struct rte_ether_addr *mac)
{
	const struct frame_end *self = &arp->router->self;
	struct arp_frame frame = { { *mac, self->mac, RTE_BE16(RTE_ETHER_TYPE_ARP) },
				   ipv4_on_ethernet };

	frame.arp.arp_opcode = rte_cpu_to_be_16(opcode);
	frame.arp.arp_data.arp_sha = self->mac;
	frame.arp.arp_data.arp_sip = self->addr.host;
	frame.arp.arp_data.arp_tip = host;
	if (opcode == RTE_ARP_OP_REPLY)
		frame.arp.arp_data.arp_tha = *mac;
	arp->send(arp, &frame);
}

/* The entry of @host if it has one, or else the one that it would replace. */
static struct arp_entry *entry_for(struct arp *arp, uint32_t host)
{
	struct arp_entry *set = arp->sets[inet_hash(host, ARP_SETS_LOG2)];
	struct arp_entry *oldest = set;

	for (struct arp_entry *entry = set; entry < set + ARP_WAYS; entry++) {
		/* Entries are never freed, so none in use follows a free one. */
		if (entry->host == host || entry->host == 0)
			return entry;
		if (entry->used_ns < oldest->used_ns)
			oldest = entry;
	}
	return oldest;
}

/* The first request goes to the MAC that we know, which spares the rest of the subnet. */
static void entry_ask(struct arp *arp, struct arp_entry *entry)
{
	const bool direct = entry->unanswered == 0 && !rte_is_zero_ether_addr(&entry->mac);

	if (entry->unanswered <= ARP_TRIES)
		entry->unanswered++;
	if (entry->unanswered > ARP_TRIES)
		entry->mac = (struct rte_ether_addr){ 0 };
	entry->ask_ns = arp->router->now_ns + ARP_RETRY_NS;
	message_send(arp, RTE_ARP_OP_REQUEST, entry->host, direct ? &entry->mac : &everyone);
}

enum hop_state arp_resolve(struct arp *arp, uint32_t host, struct rte_ether_addr *mac)
{
	struct arp_entry *entry = entry_for(arp, host);

	if (entry->host != host)
		*entry = (struct arp_entry){ .host = host };
	entry->used_ns = arp->router->now_ns;
	if (entry->used_ns >= entry->ask_ns)
		entry_ask(arp, entry);
	*mac = entry->mac;
	if (entry->unanswered > ARP_TRIES)
		return HOP_SILENT;
	return rte_is_zero_ether_addr(mac) ? HOP_PENDING : HOP_READY;
}

/* Any message updates a neighbour that we know; only one that @asks_for_us adds a new one. */
static void sender_learn(struct arp *arp, const struct rte_arp_ipv4 *data, bool asks_for_us)
{
	const uint32_t host = data->arp_sip;

	if (!inet_subnet_has(arp->subnet, host) || !inet_is_unicast(arp->subnet, host))
		return;

	struct arp_entry *entry = entry_for(arp, host);

	/* Strangers take only free entries, so no flood of them can push out a next hop. */
	if (entry->host != host && (!asks_for_us || entry->host != 0))
		return;
	if (entry->host == host && !rte_is_same_ether_addr(&entry->mac, &data->arp_sha))
		router_invalidate(arp->router);
	entry->host = host;
	entry->mac = data->arp_sha;
	entry->unanswered = 0;
	entry->ask_ns = arp->router->now_ns + ARP_FRESH_NS;
}

bool arp_input(struct arp *arp, const uint8_t *frame, size_t frame_bytes)
{
	const struct arp_frame *in = (const struct arp_frame *)frame;
	const uint32_t self = arp->router->self.addr.host;

	if (frame_bytes < sizeof(*in) || in->eth.ether_type != RTE_BE16(RTE_ETHER_TYPE_ARP) ||
	    memcmp(&in->arp, &ipv4_on_ethernet, offsetof(struct rte_arp_hdr, arp_opcode)) != 0)
		return false;

	const struct rte_arp_ipv4 *data = &in->arp.arp_data;
	const bool asks_for_us =
		in->arp.arp_opcode == RTE_BE16(RTE_ARP_OP_REQUEST) && data->arp_tip == self;

	if (data->arp_sip == self || !rte_is_valid_assigned_ether_addr(&data->arp_sha))
		return true;
	sender_learn(arp, data, asks_for_us);
	if (asks_for_us)
		message_send(arp, RTE_ARP_OP_REPLY, data->arp_sip, &data->arp_sha);
	return true;
}

void arp_announce(struct arp *arp)
{
	message_send(arp, RTE_ARP_OP_REQUEST, arp->router->self.addr.host, &everyone);
}

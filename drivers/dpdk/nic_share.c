/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/dpdk/nic_share.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_spinlock.h>

/* A reader that falls further behind misses some, as if the wire had lost them. */
#define NOTICES 128

struct nic_share {
	struct nic_ethdev ethdev;
	char name[DEVICE_MAX_BYTES];
	struct device_spec spec; /* the first endpoint's; its strings are gone */
	struct portset ports;	 /* one for each seat */
	LIST_ENTRY(nic_share) entry;

	rte_spinlock_t owners_lock; /* also guards the queues and pools that have no owner */
	bool owned[1 + DEVICE_MAX_ENDPOINTS];

	rte_spinlock_t notices_lock;
	_Atomic uint32_t notices_posted;
	struct nic_notice notices[NOTICES];
};

/* Not eal_lock(), since this one is held while a link comes up. */
static pthread_mutex_t shares_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, nic_share) shares = LIST_HEAD_INITIALIZER(shares);

static struct nic_share *share_find(const char *name)
{
	struct nic_share *share;

	LIST_FOREACH(share, &shares, entry) {
		if (strcmp(share->name, name) == 0)
			return share;
	}
	return NULL;
}

static int share_create(const char *name, const struct device_spec *spec, struct nic_share **out,
			struct driver_error *error)
{
	struct nic_share *share = calloc(1, sizeof(*share));

	if (share == NULL)
		return driver_fail(error, -ENOMEM, "There is no memory for the port. Free some.");

	const int err = nic_ethdev_open(&share->ethdev, name, spec, error);

	if (err < 0) {
		free(share);
		return err;
	}
	(void)snprintf(share->name, sizeof(share->name), "%s", name);
	share->spec = *spec;
	LIST_INSERT_HEAD(&shares, share, entry);
	*out = share;
	return 0;
}

static void share_destroy_if_unused(struct nic_share *share)
{
	if (share->ports.count > 0)
		return;
	LIST_REMOVE(share, entry);
	nic_ethdev_close(&share->ethdev);
	free(share);
}

static int share_admit(const struct nic_share *share, const struct device_spec *spec,
		       struct driver_error *error)
{
	const struct device_spec *first = &share->spec;

	if (spec->endpoints != first->endpoints || spec->mtu != first->mtu ||
	    spec->ip.host != first->ip.host)
		return driver_fail(error, -EINVAL,
				   "%.64s is open with other settings. Give all of its endpoints "
				   "the same ip=, mtu= and endpoints=.",
				   share->name);
	if (share->ports.count == spec->endpoints)
		return driver_fail(
			error, -ENOSPC,
			"All %u endpoints of %.64s are open. Close one, or raise endpoints=.",
			spec->endpoints, share->name);
	return 0;
}

static void queue_set_owned(struct nic_share *share, uint16_t queue, bool owned)
{
	rte_spinlock_lock(&share->owners_lock);
	share->owned[queue] = owned;
	rte_spinlock_unlock(&share->owners_lock);
}

static int rule_create(struct nic_seat *seat, struct driver_error *error)
{
	const struct nic_share *share = seat->share;
	const struct rte_flow_item_ipv4 host = { .hdr.dst_addr = share->spec.ip.host };
	const struct rte_flow_item_ipv4 host_mask = { .hdr.dst_addr = UINT32_MAX };
	const struct rte_flow_item_udp port = { .hdr.dst_port = htons(seat->port) };
	const struct rte_flow_item_udp port_mask = { .hdr.dst_port = UINT16_MAX };
	const struct rte_flow_item pattern[] = {
		{ .type = RTE_FLOW_ITEM_TYPE_ETH },
		{ .type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &host, .mask = &host_mask },
		{ .type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &port, .mask = &port_mask },
		{ .type = RTE_FLOW_ITEM_TYPE_END },
	};
	const struct rte_flow_action_queue queue = { .index = seat->queue };
	const struct rte_flow_action actions[] = {
		{ .type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue },
		{ .type = RTE_FLOW_ACTION_TYPE_END },
	};
	const struct rte_flow_attr attributes = { .ingress = 1 };
	struct rte_flow_error why = { 0 };

	seat->rule = rte_flow_create(share->ethdev.id, &attributes, pattern, actions, &why);
	if (seat->rule != NULL)
		return 0;
	/* With siblings on it, the device cannot be opened whole instead. */
	return driver_fail(error, share->ports.count == 1 ? -ENOTSUP : -ENOSPC,
			   "%.64s cannot steer a UDP port to a queue: %.200s. Lower endpoints=.",
			   share->name,
			   why.message != NULL ? why.message : "its driver gives no reason");
}

static int share_join(struct nic_share *share, struct nic_seat *seat,
		      const struct device_spec *spec, struct driver_error *error)
{
	*seat = (struct nic_seat){ .share = share,
				   .ethdev = &share->ethdev,
				   .notices_read = share->notices_posted,
				   .queue = 1,
				   .port = ntohs(spec->local.port) };

	int err = share_admit(share, spec, error);

	if (err == 0)
		err = portset_take(&share->ports, 0, &seat->port, error);
	if (err < 0)
		return err;
	while (share->owned[seat->queue])
		seat->queue++;
	err = rule_create(seat, error);
	if (err == 0)
		queue_set_owned(share, seat->queue, true);
	else
		portset_give_up(&share->ports, seat->port);
	return err;
}

int nic_seat_take(struct nic_seat *seat, const char *name, const struct device_spec *spec,
		  struct driver_error *error)
{
	pthread_mutex_lock(&shares_lock);

	struct nic_share *share = share_find(name);
	int err = share != NULL ? 0 : share_create(name, spec, &share, error);

	if (share != NULL) {
		err = share_join(share, seat, spec, error);
		share_destroy_if_unused(share);
	}
	pthread_mutex_unlock(&shares_lock);
	return err;
}

void nic_seat_leave(struct nic_seat *seat)
{
	struct nic_share *share = seat->share;

	pthread_mutex_lock(&shares_lock);
	(void)rte_flow_destroy(share->ethdev.id, seat->rule, &(struct rte_flow_error){ 0 });
	queue_set_owned(share, seat->queue, false);
	portset_give_up(&share->ports, seat->port);
	share_destroy_if_unused(share);
	pthread_mutex_unlock(&shares_lock);
}

/* Not only the first: some devices spread what matches no rule over all of their queues. */
void nic_seat_serve(struct nic_seat *seat, struct port *port)
{
	struct nic_share *share = seat->share;

	if (!rte_spinlock_trylock(&share->owners_lock))
		return;
	for (uint16_t queue = 0; queue < share->ethdev.queue_count; queue++) {
		struct rte_mbuf *mbufs[DRIVER_BURST];
		const uint16_t count =
			share->owned[queue]
				? 0
				: rte_eth_rx_burst(share->ethdev.id, queue, mbufs, DRIVER_BURST);

		for (unsigned int i = 0; i < count; i++) {
			if (!port->input(port, rte_pktmbuf_mtod(mbufs[i], const uint8_t *),
					 mbufs[i]->data_len))
				port->drv.drops.foreign++;
			rte_pktmbuf_free(mbufs[i]);
		}
	}
	rte_spinlock_unlock(&share->owners_lock);
}

static bool is_notice(const struct frame_header *header, size_t frame_bytes)
{
	if (frame_bytes < sizeof(*header) ||
	    frame_bytes > RTE_SIZEOF_FIELD(struct nic_notice, frame))
		return false;
	return header->eth.ether_type == RTE_BE16(RTE_ETHER_TYPE_ARP) ||
	       (header->eth.ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
		header->ip.next_proto_id == IPPROTO_ICMP);
}

void nic_seat_post(struct nic_seat *seat, const uint8_t *frame, size_t frame_bytes)
{
	struct nic_share *share = seat->share;

	if (!is_notice((const struct frame_header *)frame, frame_bytes))
		return;
	rte_spinlock_lock(&share->notices_lock);

	struct nic_notice *notice = &share->notices[share->notices_posted++ % NOTICES];

	notice->frame_bytes = (uint16_t)frame_bytes;
	memcpy(notice->frame, frame, frame_bytes);
	rte_spinlock_unlock(&share->notices_lock);
}

bool nic_seat_read(struct nic_seat *seat, struct nic_notice *notice)
{
	struct nic_share *share = seat->share;

	if (seat->notices_read == share->notices_posted)
		return false;
	rte_spinlock_lock(&share->notices_lock);
	if (share->notices_posted - seat->notices_read > NOTICES)
		seat->notices_read = share->notices_posted - NOTICES;
	*notice = share->notices[seat->notices_read++ % NOTICES];
	rte_spinlock_unlock(&share->notices_lock);
	return true;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/dpdk/nic_queue.h"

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

struct shared_ethdev {
	struct nic_ethdev ethdev;
	char name[DEVICE_MAX_BYTES];
	struct device_spec spec; /* the first endpoint's; its strings are gone */
	struct portset ports;	 /* one for each endpoint */
	LIST_ENTRY(shared_ethdev) entry;

	rte_spinlock_t owners_lock; /* also guards the queues and pools that have no owner */
	bool owned[1 + DEVICE_MAX_ENDPOINTS];

	rte_spinlock_t notices_lock;
	_Atomic uint32_t notices_posted;
	struct nic_notice notices[NOTICES];
};

/* Not eal_lock(), since this one is held while a link comes up. */
static pthread_mutex_t shared_ethdevs_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, shared_ethdev) shared_ethdevs = LIST_HEAD_INITIALIZER(shared_ethdevs);

static struct shared_ethdev *shared_find(const char *name)
{
	struct shared_ethdev *shared;

	LIST_FOREACH(shared, &shared_ethdevs, entry) {
		if (strcmp(shared->name, name) == 0)
			return shared;
	}
	return NULL;
}

static int shared_create(const char *name, const struct device_spec *spec,
			 struct shared_ethdev **out, struct driver_error *error)
{
	struct shared_ethdev *shared = calloc(1, sizeof(*shared));

	if (shared == NULL)
		return driver_fail_shortage(error, -ENOMEM);

	const int err = nic_ethdev_open(&shared->ethdev, name, spec, error);

	if (err < 0) {
		free(shared);
		return err;
	}
	(void)snprintf(shared->name, sizeof(shared->name), "%s", name);
	shared->spec = *spec;
	LIST_INSERT_HEAD(&shared_ethdevs, shared, entry);
	*out = shared;
	return 0;
}

static void shared_destroy_if_unused(struct shared_ethdev *shared)
{
	if (shared->ports.count > 0)
		return;
	LIST_REMOVE(shared, entry);
	nic_ethdev_close(&shared->ethdev);
	free(shared);
}

static int shared_admit(const struct shared_ethdev *shared, const struct device_spec *spec,
			struct driver_error *error)
{
	const struct device_spec *first = &shared->spec;

	if (spec->endpoints != first->endpoints || spec->mtu != first->mtu ||
	    spec->ip.host != first->ip.host)
		return driver_fail(error, -EINVAL,
				   "%.64s is open with other settings. Give all of its endpoints "
				   "the same ip=, mtu= and endpoints=.",
				   shared->name);
	if (shared->ports.count == spec->endpoints)
		return driver_fail(
			error, -ENOSPC,
			"All %u endpoints of %.64s are open. Close one, or raise endpoints=.",
			spec->endpoints, shared->name);
	return 0;
}

static void queue_set_owned(struct shared_ethdev *shared, uint16_t index, bool owned)
{
	rte_spinlock_lock(&shared->owners_lock);
	shared->owned[index] = owned;
	rte_spinlock_unlock(&shared->owners_lock);
}

static int rule_create(struct nic_queue *queue, struct driver_error *error)
{
	const struct shared_ethdev *shared = queue->shared;
	const struct rte_flow_item_ipv4 host = { .hdr.dst_addr = shared->spec.ip.host };
	const struct rte_flow_item_ipv4 host_mask = { .hdr.dst_addr = UINT32_MAX };
	const struct rte_flow_item_udp port = { .hdr.dst_port = htons(queue->port) };
	const struct rte_flow_item_udp port_mask = { .hdr.dst_port = UINT16_MAX };
	const struct rte_flow_item pattern[] = {
		{ .type = RTE_FLOW_ITEM_TYPE_ETH },
		{ .type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &host, .mask = &host_mask },
		{ .type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &port, .mask = &port_mask },
		{ .type = RTE_FLOW_ITEM_TYPE_END },
	};
	const struct rte_flow_action_queue target = { .index = queue->index };
	const struct rte_flow_action actions[] = {
		{ .type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &target },
		{ .type = RTE_FLOW_ACTION_TYPE_END },
	};
	const struct rte_flow_attr attributes = { .ingress = 1 };
	struct rte_flow_error why = { 0 };

	queue->rule = rte_flow_create(shared->ethdev.id, &attributes, pattern, actions, &why);
	if (queue->rule != NULL)
		return 0;
	/* With siblings on it, the device cannot be opened whole instead. */
	return driver_fail(error, shared->ports.count == 1 ? -ENOTSUP : -ENOSPC,
			   "%.64s cannot steer a UDP port to a queue: %.200s. Lower endpoints=.",
			   shared->name,
			   why.message != NULL ? why.message : "its driver gives no reason");
}

static int shared_join(struct shared_ethdev *shared, struct nic_queue *queue,
		       const struct device_spec *spec, struct driver_error *error)
{
	*queue = (struct nic_queue){ .shared = shared,
				     .ethdev = &shared->ethdev,
				     .notices_read = shared->notices_posted,
				     .index = 1,
				     .port = ntohs(spec->local.port) };

	int err = shared_admit(shared, spec, error);

	if (err == 0)
		err = portset_take(&shared->ports, 0, &queue->port, error);
	if (err < 0)
		return err;
	while (shared->owned[queue->index])
		queue->index++;
	err = rule_create(queue, error);
	if (err == 0)
		queue_set_owned(shared, queue->index, true);
	else
		portset_give_up(&shared->ports, queue->port);
	return err;
}

int nic_queue_take(struct nic_queue *queue, const char *name, const struct device_spec *spec,
		   struct driver_error *error)
{
	pthread_mutex_lock(&shared_ethdevs_lock);

	struct shared_ethdev *shared = shared_find(name);
	int err = shared != NULL ? 0 : shared_create(name, spec, &shared, error);

	if (shared != NULL) {
		err = shared_join(shared, queue, spec, error);
		shared_destroy_if_unused(shared);
	}
	pthread_mutex_unlock(&shared_ethdevs_lock);
	return err;
}

void nic_queue_leave(struct nic_queue *queue)
{
	struct shared_ethdev *shared = queue->shared;

	pthread_mutex_lock(&shared_ethdevs_lock);
	(void)rte_flow_destroy(shared->ethdev.id, queue->rule, &(struct rte_flow_error){ 0 });
	queue_set_owned(shared, queue->index, false);
	portset_give_up(&shared->ports, queue->port);
	shared_destroy_if_unused(shared);
	pthread_mutex_unlock(&shared_ethdevs_lock);
}

/* Not only the first: some devices spread what matches no rule over all of their queues. */
void nic_queue_serve(struct nic_queue *queue, struct ethq *ethq)
{
	struct shared_ethdev *shared = queue->shared;

	if (!rte_spinlock_trylock(&shared->owners_lock))
		return;
	for (uint16_t index = 0; index < shared->ethdev.queue_count; index++) {
		struct rte_mbuf *mbufs[DRIVER_BURST];
		const uint16_t count =
			shared->owned[index]
				? 0
				: rte_eth_rx_burst(shared->ethdev.id, index, mbufs, DRIVER_BURST);

		for (unsigned int i = 0; i < count; i++) {
			if (!ethq->input(ethq, rte_pktmbuf_mtod(mbufs[i], const uint8_t *),
					 mbufs[i]->data_len))
				ethq->drv.drops.foreign++;
			rte_pktmbuf_free(mbufs[i]);
		}
	}
	rte_spinlock_unlock(&shared->owners_lock);
}

static bool is_notice(const struct frame_headers *header, size_t frame_bytes)
{
	if (frame_bytes < sizeof(*header) ||
	    frame_bytes > RTE_SIZEOF_FIELD(struct nic_notice, frame))
		return false;
	return header->eth.ether_type == RTE_BE16(RTE_ETHER_TYPE_ARP) ||
	       (header->eth.ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
		header->ip.next_proto_id == IPPROTO_ICMP);
}

void nic_queue_post(struct nic_queue *queue, const uint8_t *frame, size_t frame_bytes)
{
	struct shared_ethdev *shared = queue->shared;

	if (!is_notice((const struct frame_headers *)frame, frame_bytes))
		return;
	rte_spinlock_lock(&shared->notices_lock);

	struct nic_notice *notice = &shared->notices[shared->notices_posted++ % NOTICES];

	notice->frame_bytes = (uint16_t)frame_bytes;
	memcpy(notice->frame, frame, frame_bytes);
	rte_spinlock_unlock(&shared->notices_lock);
}

bool nic_queue_read(struct nic_queue *queue, struct nic_notice *notice)
{
	struct shared_ethdev *shared = queue->shared;

	if (queue->notices_read == shared->notices_posted)
		return false;
	rte_spinlock_lock(&shared->notices_lock);
	if (shared->notices_posted - queue->notices_read > NOTICES)
		queue->notices_read = shared->notices_posted - NOTICES;
	*notice = shared->notices[queue->notices_read++ % NOTICES];
	rte_spinlock_unlock(&shared->notices_lock);
	return true;
}

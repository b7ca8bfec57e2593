/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes the "verbs:" device. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "drivers/verbs/verbs.h"

#define MAINTAIN_NS    20000000
#define INLINE_BYTES   128
#define PAGE_BYTES     4096
#define CLOSE_WAITS_MS 100

static void verbs_route_init(struct driver *drv, struct route *route)
{
	route->datagram_bytes = drv->datagram_bytes;
	route->unreachable = false;
}

static void verbs_route_explain(struct driver *drv, const struct route *route, char *text,
				size_t len)
{
	char peer[32];

	inet_format(&route->addr, peer, sizeof(peer));
	(void)snprintf(text, len, "no verbs endpoint answers at UDP %s", peer);
}

static uint64_t verbs_maintain(struct driver *drv, uint64_t now_ns)
{
	verbs_of(drv)->now_ns = now_ns;
	verbs_serve_directory(verbs_of(drv));
	verbs_reap_sends(verbs_of(drv));
	return now_ns + MAINTAIN_NS;
}

/* Also undoes an open that failed part of the way. */
static void verbs_close(struct driver *drv)
{
	struct verbs *verbs = verbs_of(drv);

	/* Destroying the queue pair would discard what it has yet to send. */
	verbs_reap_sends(verbs);
	for (int i = 0; i < CLOSE_WAITS_MS && verbs->sends_completed != verbs->sends_posted; i++) {
		usleep(1000);
		verbs_reap_sends(verbs);
	}
	if (verbs->qp != NULL)
		ibv_destroy_qp(verbs->qp);
	verbs_forget_neighbours(verbs);
	if (verbs->tx_cq != NULL)
		ibv_destroy_cq(verbs->tx_cq);
	if (verbs->rx_cq != NULL)
		ibv_destroy_cq(verbs->rx_cq);
	if (verbs->channel != NULL)
		ibv_destroy_comp_channel(verbs->channel);
	if (verbs->region != NULL)
		ibv_dereg_mr(verbs->region);
	if (verbs->domain != NULL)
		ibv_dealloc_pd(verbs->domain);
	if (verbs->context != NULL)
		ibv_close_device(verbs->context);
	if (verbs->directory_fd >= 0)
		close(verbs->directory_fd);
	if (drv->wait_fd >= 0)
		close(drv->wait_fd);
	free(verbs->memory);
	free(verbs);
}

static const struct driver_ops verbs_ops = {
	.rx_burst = verbs_rx_burst,
	.rx_source = verbs_rx_source,
	.tx_alloc = verbs_tx_alloc,
	.tx_burst = verbs_tx_burst,
	.tx_free = verbs_tx_free,
	.route_init = verbs_route_init,
	.route_explain = verbs_route_explain,
	.addr_parse = inet_addr_parse,
	.addr_format = inet_format,
	.maintain = verbs_maintain,
	.arm = verbs_arm,
	.close = verbs_close,
};

static int memory_register(struct verbs *verbs, struct driver_error *error)
{
	const size_t rx_bytes = VERBS_RX_BUFFERS * verbs->stride_bytes;
	const size_t bytes = (rx_bytes + BUFFERS_COUNT * verbs->stride_bytes + PAGE_BYTES - 1) /
			     PAGE_BYTES * PAGE_BYTES;

	verbs->memory = aligned_alloc(PAGE_BYTES, bytes);
	verbs->domain = ibv_alloc_pd(verbs->context);
	if (verbs->memory != NULL && verbs->domain != NULL)
		verbs->region =
			ibv_reg_mr(verbs->domain, verbs->memory, bytes, IBV_ACCESS_LOCAL_WRITE);
	if (verbs->region == NULL)
		return driver_fail(
			error, -errno,
			"Cannot lock %zu KiB for the RDMA device: %s. Raise `ulimit -l`, "
			"or grant CAP_IPC_LOCK.",
			bytes / 1024, strerror(errno));
	buffers_init(&verbs->tx, verbs->memory + rx_bytes, verbs->stride_bytes);
	return 0;
}

/* These return 0 or an errno, as the library does. */
static int queues_create(struct verbs *verbs)
{
	verbs->channel = ibv_create_comp_channel(verbs->context);
	if (verbs->channel == NULL || fcntl(verbs->channel->fd, F_SETFL, O_NONBLOCK) != 0)
		return errno;
	verbs->rx_cq = ibv_create_cq(verbs->context, VERBS_RX_BUFFERS, NULL, verbs->channel, 0);
	verbs->tx_cq = ibv_create_cq(verbs->context, VERBS_TX_SLOTS, NULL, NULL, 0);
	if (verbs->rx_cq == NULL || verbs->tx_cq == NULL)
		return errno;

	struct ibv_qp_init_attr attr = {
		.send_cq = verbs->tx_cq,
		.recv_cq = verbs->rx_cq,
		.cap = { .max_send_wr = VERBS_TX_SLOTS,
			 .max_recv_wr = VERBS_RX_BUFFERS,
			 .max_send_sge = 1,
			 .max_recv_sge = 1,
			 .max_inline_data = INLINE_BYTES },
		.qp_type = IBV_QPT_UD,
	};

	/* No query tells how much a device can send inline. */
	while ((verbs->qp = ibv_create_qp(verbs->domain, &attr)) == NULL) {
		if (attr.cap.max_inline_data == 0)
			return errno;
		attr.cap.max_inline_data /= 2;
	}
	verbs->inline_bytes = attr.cap.max_inline_data;
	return 0;
}

static int queues_start(struct verbs *verbs)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qkey = VERBS_QKEY,
				    .port_num = verbs->port.number };
	int err = ibv_modify_qp(verbs->qp, &attr,
				IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	for (size_t i = 0; i < VERBS_RX_BUFFERS && err == 0; i++)
		err = verbs_post_receives(verbs,
					  &(struct ibv_wc){ .wr_id = i * verbs->stride_bytes }, 1);
	attr.qp_state = IBV_QPS_RTR;
	if (err == 0)
		err = ibv_modify_qp(verbs->qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	return err != 0 ? err : ibv_modify_qp(verbs->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

static int queues_open(struct verbs *verbs, const char *name, struct driver_error *error)
{
	int err = queues_create(verbs);

	if (err == 0)
		err = queues_start(verbs);
	if (err == 0)
		return 0;
	return driver_fail(
		error, -err,
		"Cannot start a datagram queue pair on %s: %s. Raise `ulimit -l`, or use "
		"a device that has such queue pairs.",
		name, strerror(err));
}

/* A sleeper must wake for a look-up as well as for a datagram. */
static int descriptors_open(struct verbs *verbs, uint16_t port, struct driver_error *error)
{
	struct inet_addr local = { verbs->port.host, port };
	struct epoll_event readable = { .events = EPOLLIN };
	const int wait_fd = verbs->drv.wait_fd = epoll_create1(EPOLL_CLOEXEC);

	verbs->directory_fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (wait_fd < 0 || verbs->directory_fd < 0 ||
	    epoll_ctl(wait_fd, EPOLL_CTL_ADD, verbs->directory_fd, &readable) != 0 ||
	    epoll_ctl(wait_fd, EPOLL_CTL_ADD, verbs->channel->fd, &readable) != 0)
		return driver_fail(error, -errno,
				   "Cannot open a descriptor: %s. Raise `ulimit -n`.",
				   strerror(errno));

	const int err = socket_bind(verbs->directory_fd, &local, error);

	verbs->drv.addr = inet_to_net_addr(local);
	return err;
}

int verbs_open(const struct device_spec *spec, struct driver **drv, struct driver_error *error)
{
	struct verbs *verbs = calloc(1, sizeof(*verbs));

	if (verbs == NULL)
		return driver_fail(error, -ENOMEM, "There is no memory for the device. Free some.");
	verbs->drv = (struct driver){
		.ops = &verbs_ops, .rx_slots = VERBS_RX_SLOTS, .numa_node = -1, .wait_fd = -1
	};
	verbs_directory_init(verbs);

	int err = verbs_port_find(verbs, spec, error);

	if (err == 0)
		err = memory_register(verbs, error);
	if (err == 0)
		err = queues_open(verbs, spec->arg, error);
	if (err == 0)
		err = descriptors_open(verbs, spec->local.port, error);
	if (err < 0)
		verbs_close(&verbs->drv);
	else
		*drv = &verbs->drv;
	return err;
}

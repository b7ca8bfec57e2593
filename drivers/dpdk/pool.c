/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/dpdk/pool.h"

#include <errno.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_ether.h>
#include <rte_malloc.h>

#include "drivers/dpdk/eal.h"
#include "drivers/mapping.h"

#define LIFO_OPS_NAME "sluice_stack"

/* DPDK's own stack handlers take a lock or an atomic, which an ethq would pay for each frame. */
struct lifo {
	size_t count;
	void *objects[];
};

static int lifo_alloc(struct rte_mempool *pool)
{
	pool->pool_data =
		rte_zmalloc_socket(NULL, sizeof(struct lifo) + pool->size * sizeof(void *),
				   RTE_CACHE_LINE_SIZE, pool->socket_id);
	return pool->pool_data != NULL ? 0 : -ENOMEM;
}

static void lifo_free(struct rte_mempool *pool)
{
	rte_free(pool->pool_data);
}

static int lifo_push(struct rte_mempool *pool, void *const *objects, unsigned int count)
{
	struct lifo *lifo = pool->pool_data;

	if (likely(count == 1)) {
		lifo->objects[lifo->count++] = objects[0];
		return 0;
	}
	while (count > 0)
		lifo->objects[lifo->count++] = objects[--count];
	return 0;
}

static int lifo_pop(struct rte_mempool *pool, void **objects, unsigned int count)
{
	struct lifo *lifo = pool->pool_data;

	if (unlikely(count > lifo->count))
		return -ENOBUFS;
	if (likely(count == 1)) {
		objects[0] = lifo->objects[--lifo->count];
		return 0;
	}
	for (unsigned int i = 0; i < count; i++)
		objects[i] = lifo->objects[--lifo->count];
	return 0;
}

static unsigned int lifo_count(const struct rte_mempool *pool)
{
	return (unsigned int)((const struct lifo *)pool->pool_data)->count;
}

static const char *lifo_ops(void)
{
	static const struct rte_mempool_ops ops = {
		.name = LIFO_OPS_NAME,
		.alloc = lifo_alloc,
		.free = lifo_free,
		.enqueue = lifo_push,
		.dequeue = lifo_pop,
		.get_count = lifo_count,
	};
	static bool registered;

	if (!registered)
		registered = rte_mempool_register_ops(&ops) >= 0;
	return LIFO_OPS_NAME;
}

static struct rte_mempool *mbufs_create(enum pool_use use, unsigned int count, uint16_t frame_bytes,
					int node)
{
	return rte_pktmbuf_pool_create_by_ops(eal_name("").text, count, 0, 0,
					      RTE_PKTMBUF_HEADROOM + frame_bytes, node,
					      use == POOL_PRIVATE ? lifo_ops() : "ring_mp_mc");
}

int pool_create(enum pool_use use, unsigned int count, uint16_t mtu, struct rte_mempool **pool,
		struct driver_error *error)
{
	*pool = mbufs_create(use, count, RTE_ETHER_HDR_LEN + mtu, SOCKET_ID_ANY);
	if (*pool == NULL)
		return driver_fail(
			error, -ENOMEM,
			"DPDK has no room for %u more frames of %u bytes (%s). Close some "
			"endpoints, lower mtu=, or start the EAL yourself with more memory.",
			count, mtu, rte_strerror(rte_errno));
	pool_move_here(*pool);
	return 0;
}

int pool_create_for_nic(unsigned int count, uint16_t mtu, int node, struct rte_mempool **pool,
			struct driver_error *error)
{
	/* NICs round a buffer's size down, some to a power of two, and then split frames to fit. */
	const uint16_t frame_bytes =
		rte_align32pow2(RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + mtu + RTE_ETHER_CRC_LEN);

	*pool = mbufs_create(POOL_PRIVATE, count, frame_bytes, node);
	if (*pool == NULL && node != SOCKET_ID_ANY)
		*pool = mbufs_create(POOL_PRIVATE, count, frame_bytes, SOCKET_ID_ANY);
	if (*pool == NULL)
		return driver_fail(
			error, -ENOMEM,
			"DPDK has no room for %u MiB of frames. Reserve more hugepages if the "
			"device uses them, lower mtu=, or close some endpoints.",
			(count * frame_bytes >> 20) + 1);
	return 0;
}

static void chunk_move(struct rte_mempool *pool, void *unused, struct rte_mempool_memhdr *chunk,
		       unsigned int index)
{
	void *start = RTE_PTR_ALIGN_FLOOR(chunk->addr, (uintptr_t)getpagesize());

	mapping_place((struct mapping){ start, RTE_PTR_DIFF(chunk->addr, start) + chunk->len }, -1);
}

/* Without hugepages DPDK calls all memory node 0, wherever it is; so we ask the kernel. */
void pool_move_here(struct rte_mempool *pool)
{
	rte_mempool_mem_iter(pool, chunk_move, NULL);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/peers.h"

#include <errno.h>

#define HANDLE_GENERATION_SHIFT 32

static uint32_t bucket_count(uint32_t slot_count)
{
	return 1u << (32 - __builtin_clz(slot_count));
}

size_t peers_span(uint32_t slot_count)
{
	return align_up(slot_count * sizeof(struct peer) +
				bucket_count(slot_count) * sizeof(struct peer_bucket),
			CACHE_LINE_BYTES);
}

void peers_init(struct peers *peers, uint32_t slot_count, void *memory)
{
	peers->slots = memory;
	peers->slot_count = slot_count;
	peers->index_mask = bucket_count(slot_count) - 1;
	peers->buckets = (struct peer_bucket *)(void *)(peers->slots + slot_count);
	assert(peers->index_mask < 1u << WIRE_INDEX_BITS);
}

uint64_t peers_hash_addr(const struct peers *peers, const struct net_addr *addr)
{
	return secret_hash(&peers->secret, addr, sizeof(*addr));
}

static struct peer_bucket *addr_bucket(const struct peers *peers, const struct net_addr *addr)
{
	return &peers->buckets[peers_hash_addr(peers, addr) & peers->index_mask];
}

static struct peer_bucket *cid_bucket(const struct peers *peers, uint64_t tag)
{
	return &peers->buckets[secret_hash(&peers->secret, &tag, sizeof(tag)) & peers->index_mask];
}

static void chain_insert(struct peer_bucket *bucket, struct peer *peer, enum peer_key key)
{
	peer->next[key] = bucket->first[key];
	peer->previous[key] = &bucket->first[key];
	if (peer->next[key] != NULL)
		peer->next[key]->previous[key] = &peer->next[key];
	bucket->first[key] = peer;
}

static void chain_remove(struct peer *peer, enum peer_key key)
{
	if (peer->previous[key] == NULL)
		return;
	*peer->previous[key] = peer->next[key];
	if (peer->next[key] != NULL)
		peer->next[key]->previous[key] = peer->previous[key];
	peer->previous[key] = NULL;
}

struct peer *peers_take(struct peers *peers, const struct net_addr *addr)
{
	struct peer_bucket *bucket = addr_bucket(peers, addr);
	struct peer *peer = peers->free;

	if (peer != NULL)
		peers->free = peer->next[PEER_BY_ADDR];
	else if (peers->used_count < peers->slot_count)
		peer = &peers->slots[peers->used_count++];
	else
		return NULL;

	peer->generation = max_u32(peer->generation + 1, 1);
	peer->handle =
		(uint64_t)peer->generation << HANDLE_GENERATION_SHIFT | peers_index(peers, peer);
	peer->user = NULL;
	peer->redirected = false;
	peer->in_use = true;
	peer->reported = false;
	peer->addr = *addr;
	chain_insert(bucket, peer, PEER_BY_ADDR);
	bucket->barrier = peers->secret.last_stamp;
	peers->taken_count++;
	if (!peers->guarded)
		peers->unguarded_count = peers->used_count;
	return peer;
}

void peers_give_back(struct peers *peers, struct peer *peer)
{
	chain_remove(peer, PEER_BY_ADDR);
	chain_remove(peer, PEER_BY_CID_OUT);
	peer->in_use = false;
	peer->conn.cid_in = 0;
	peer->next[PEER_BY_ADDR] = peers->free;
	peers->free = peer;
	peers->taken_count--;
}

uint64_t peers_draw_id(struct peers *peers, const struct peer *peer)
{
	return (secret_draw(&peers->secret) & ~(uint64_t)peers->index_mask) |
	       peers_index(peers, peer);
}

void peers_establish(struct peers *peers, struct peer *peer)
{
	chain_insert(cid_bucket(peers, peer->conn.cid_out), peer, PEER_BY_CID_OUT);
	peers_raise_barrier(peers, &peer->addr);
}

void peers_raise_barrier(struct peers *peers, const struct net_addr *addr)
{
	addr_bucket(peers, addr)->barrier = peers->secret.last_stamp;
}

uint64_t peers_barrier(const struct peers *peers, const struct net_addr *addr)
{
	return addr_bucket(peers, addr)->barrier;
}

struct peer *peers_by_addr(struct peers *peers, const struct net_addr *addr)
{
	struct peer *peer = addr_bucket(peers, addr)->first[PEER_BY_ADDR];

	while (peer != NULL && memcmp(&peer->addr, addr, sizeof(*addr)) != 0)
		peer = peer->next[PEER_BY_ADDR];
	return peer;
}

struct peer *peers_by_cid_out(struct peers *peers, uint64_t tag)
{
	struct peer *peer = cid_bucket(peers, tag)->first[PEER_BY_CID_OUT];

	while (peer != NULL && peer->conn.cid_out != tag)
		peer = peer->next[PEER_BY_CID_OUT];
	return peer;
}

int peers_handle_error(const struct peers *peers, sluice_peer_t handle)
{
	const uint32_t index = (uint32_t)handle;
	const uint64_t generation = handle >> HANDLE_GENERATION_SHIFT;

	if (index >= peers->used_count || generation == 0 ||
	    generation > peers->slots[index].generation)
		return -EBADF;
	return -EPIPE;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/ops/rma.h"

#include <errno.h>

/* Beyond a burst, an account is held to one guess at a key in each period. */
#define GUESS_PERIOD_NS (100 * US_NS)
#define GUESS_BURST_NS	(65536 * GUESS_PERIOD_NS)

/* ---- Regions ---- */

void regions_init(struct regions *regions, struct arena *arena, uint32_t slot_count)
{
	*regions = (struct regions){ .slots = arena_take(arena, slot_count * sizeof(struct region)),
				     .slot_count = slot_count };
	while (regions->index_mask + 1 < slot_count)
		regions->index_mask = 2 * regions->index_mask + 1;
}

uint64_t regions_add(struct regions *regions, struct region region, uint64_t random)
{
	struct region *slot = regions->free;

	if (slot != NULL)
		regions->free = slot->next_free;
	else if (regions->used_count < regions->slot_count)
		slot = &regions->slots[regions->used_count++];
	else
		return 0;
	*slot = region;
	slot->key = (max_u64(random, regions->index_mask + 1) & ~(uint64_t)regions->index_mask) |
		    (uint64_t)(slot - regions->slots);
	return slot->key;
}

static struct region *regions_find(const struct regions *regions, uint64_t key)
{
	const uint32_t index = (uint32_t)key & regions->index_mask;

	if (index >= regions->used_count)
		return NULL;

	struct region *region = &regions->slots[index];

	return region->key == key && region->rights != 0 ? region : NULL;
}

bool regions_remove(struct regions *regions, uint64_t key)
{
	struct region *region = regions_find(regions, key);

	if (region == NULL)
		return false;
	*region = (struct region){ .key = key, .next_free = regions->free };
	regions->free = region;
	return true;
}

const struct region *regions_reach(const struct regions *regions, uint64_t peer,
				   const struct op_hdr *op_hdr, uint64_t len_bytes,
				   enum region_right right)
{
	const struct region *region = regions_find(regions, op_hdr->key);

	if (region == NULL || (region->peer != 0 && region->peer != peer) ||
	    !(region->rights & right) || op_hdr->offset > region->len_bytes ||
	    len_bytes > region->len_bytes - op_hdr->offset)
		return NULL;
	return region;
}

/* ---- The target ---- */

static struct rma *stream_rma(const struct stream *stream)
{
	return container_of(stream->shared->target, struct rma, target);
}

static void reply_report(struct rma_reply *reply)
{
	if (!reply->desc.op_hdr.notify || reply->refused)
		return;
	reply->refs++;
	scheduler_post(reply->event.stream->shared->scheduler, &reply->event);
}

/*
 * Whether @key, which has been refused, is a guess. To repeat one is none, and nor is a slot's
 * latest. A peer with no identity could connect again for a new account, so nothing is held against
 * it.
 */
static bool guess_count(struct stream *stream, uint64_t key)
{
	const struct regions *regions = &stream_rma(stream)->regions;
	const uint32_t index = (uint32_t)key & regions->index_mask;
	struct account *account = stream_account(stream);

	if (!account_has_identity(account) || key == account->wrong_key ||
	    (index < regions->used_count && regions->slots[index].key == key))
		return false;
	account->wrong_key = key;
	account->guesses_paid_ns =
		max_u64(account->guesses_paid_ns, stream->shared->scheduler->now_ns) +
		GUESS_PERIOD_NS;
	return true;
}

void rma_expire(struct stream *stream)
{
	const uint64_t due_ns = excess(stream_account(stream)->guesses_paid_ns, GUESS_BURST_NS);

	if (stream->shared->scheduler->now_ns < due_ns) {
		task_wake_by(stream->task, due_ns);
		return;
	}
	rx_credit_free(&stream->rx, (struct credit){ stream->ext->withheld_sends, 0 });
	stream->ext->withheld_sends = 0;
}

bool rma_bars_account(const struct account *account, uint64_t now_ns)
{
	return account->guesses_paid_ns > now_ns + 2 * GUESS_BURST_NS;
}

static void rma_on_request(struct stream *stream, const struct msg_hdr *hdr)
{
	struct rma *rma = stream_rma(stream);
	const bool is_put = hdr->opcode == OP_PUT;
	const struct region *region =
		regions_reach(&rma->regions, stream->handle, &hdr->op_hdr, hdr->len_bytes,
			      is_put ? REGION_WRITE : REGION_READ);
	struct rma_reply *reply = slab_alloc(&rma->replies, sizeof(struct iovec));
	struct tx_desc *desc = &reply->desc;

	reply->event = (struct event){ .stream = stream, .kind = EVENT_RMA };
	reply->context = region != NULL ? region->context : NULL;
	reply->refs = 1;
	reply->refused = region == NULL;
	reply->guessed = reply->refused && guess_count(stream, hdr->op_hdr.key);
	rma->regions.refusals += reply->refused;

	tx_desc_init(desc, DESC_REPLY, sizeof(struct iovec));
	desc->seq = hdr->seq;
	desc->opcode = hdr->opcode;
	desc->op_hdr = hdr->op_hdr;
	desc->imm = hdr->imm;
	desc->message_bytes = hdr->len_bytes;
	if (region != NULL && hdr->len_bytes > 0) {
		uint8_t *at = region->base + hdr->op_hdr.offset;

		*tx_desc_iov(desc) = (struct iovec){ at, hdr->len_bytes };
		if (!is_put)
			desc->total_bytes = hdr->len_bytes;
		else if (hdr->data != NULL)
			copy_bytes(at, hdr->data, hdr->len_bytes);
	}
	rndv_reply(stream, desc);
	if (is_put)
		reply_report(reply);
}

static uint8_t *rma_locate_put(struct stream *stream, const struct msg_hdr *hdr)
{
	const struct region *region = regions_reach(&stream_rma(stream)->regions, stream->handle,
						    &hdr->op_hdr, hdr->len_bytes, REGION_WRITE);

	return region != NULL ? region->base + hdr->op_hdr.offset : NULL;
}

static enum reply_content rma_reply_content(struct tx_desc *desc)
{
	struct rma_reply *reply = container_of(desc, struct rma_reply, desc);
	struct regions *regions = &stream_rma(reply->event.stream)->regions;

	if (reply->refused)
		return REPLY_REFUSED;
	if (desc->total_bytes == 0)
		return REPLY_DONE;
	if (likely(regions_reach(regions, reply->event.stream->handle, &desc->op_hdr, 0,
				 REGION_READ) != NULL))
		return REPLY_DATA;
	reply->refused = true;
	regions->refusals++;
	return REPLY_REFUSED;
}

void rma_reply_unref(struct rma_reply *reply)
{
	struct stream *stream = reply->event.stream;

	if (--reply->refs > 0)
		return;
	if (unlikely(reply->guessed) && stream->rx.open) {
		stream->ext->withheld_sends += REPLY_CREDIT.sends;
		rma_expire(stream);
	} else {
		rx_credit_free(&stream->rx, REPLY_CREDIT);
	}
	slab_free(&stream_rma(stream)->replies, reply, sizeof(struct iovec));
}

static void rma_on_reply_done(struct tx_desc *desc, bool acknowledged)
{
	struct rma_reply *reply = container_of(desc, struct rma_reply, desc);

	if (acknowledged && desc->opcode == OP_GET)
		reply_report(reply);
	rma_reply_unref(reply);
}

void rma_init(struct rma *rma, struct streams *streams, struct arena *arena, uint32_t max_regions)
{
	rma->target = (struct stream_target){ rma_on_request, rma_locate_put, rma_reply_content,
					      rma_on_reply_done };
	streams->target = &rma->target;
	regions_init(&rma->regions, arena, max_regions);
	slab_init(&rma->replies, arena, sizeof(struct rma_reply),
		  slab_span(sizeof(struct rma_reply), stream_bounds(&streams->config).in_sends, 0,
			    0));
}

/* ---- The initiator ---- */

/* The put or get numbered @seq, if it has left and has had no answer. It is mostly the first. */
static struct tx_desc *request_find(const struct sendq *sendq, uint32_t seq)
{
	struct tx_desc *desc = STAILQ_FIRST(&sendq->descs);

	while (desc != sendq->unsent && seq_before(desc->seq, seq))
		desc = STAILQ_NEXT(desc, link);
	return desc != sendq->unsent && desc->seq == seq && (desc->awaits & AWAIT_ANSWER) ? desc
											  : NULL;
}

static void request_conclude(struct stream *stream, struct tx_desc *desc, int status)
{
	container_of(STAILQ_FIRST(&desc->completions), struct completion, event)->status = status;
	desc->awaits &= (uint8_t)~AWAIT_ANSWER;
	sendq_retire(stream);
}

static enum verdict request_on_result(struct stream *stream, struct tx_desc *desc, bool refused)
{
	if (desc->opcode == OP_GET && !refused && desc->message_bytes > 0)
		return VERDICT_VIOLATION;

	/* A large put is judged by its data, and the rest of a refused one stays here. */
	if (desc->awaits & AWAIT_DEPARTURE) {
		if (!refused || desc->sent_bytes == 0)
			return VERDICT_VIOLATION;
		rndv_on_all_sent(stream, desc);
	}
	request_conclude(stream, desc, refused ? -EACCES : 0);
	return VERDICT_TAKEN;
}

OUT_OF_LINE enum verdict rma_on_reply(struct stream *stream, const struct chunk *chunk)
{
	struct tx_desc *desc = request_find(&stream->sendq, chunk->seq);

	if (desc == NULL)
		return VERDICT_DUPLICATE;
	/* What we have granted may wait behind replies. */
	if (stream->ext != NULL)
		stream->ext->idle_looks = 0;
	if (chunk->type == RECORD_RESULT)
		return request_on_result(stream, desc, chunk->refused);
	if (desc->opcode != OP_GET)
		return VERDICT_VIOLATION;

	const struct sink sink = { tx_desc_iov(desc), desc->message_bytes };
	struct ranges *received = rndv_get_received(desc);
	const enum verdict verdict = reasm_take(received, desc->message_bytes, sink, chunk);

	if (verdict == VERDICT_TAKEN && ranges_contain(received, 0, desc->message_bytes))
		request_conclude(stream, desc, 0);
	return verdict;
}

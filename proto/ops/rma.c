/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/ops/rma.h"

#include <errno.h>

#include "proto/ops/atomic.h"

/* Beyond a burst, an account is held to one guess at a key in each period. */
#define GUESS_PERIOD_NS (100 * US_NS)
#define GUESS_BURST_NS	(65536 * GUESS_PERIOD_NS)

/* In place of a serial: a large put has found no region, and is to have none. */
#define NO_REGION UINT64_MAX

/* ---- The target ---- */

static struct rma *stream_rma(const struct stream *stream)
{
	return container_of(stream->shared->target, struct rma, target);
}

/* A region may start at address zero, to which no pointer may be added. */
static uint8_t *region_at(const struct region *region, const struct op_hdr *op_hdr)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	return (uint8_t *)((uintptr_t)region->base + op_hdr->offset);
}

/* The region that @reply's request names, if it may have @len_bytes of that. */
static const struct region *reply_reach(const struct rma_reply *reply, uint64_t len_bytes)
{
	const struct stream *stream = reply->event.stream;

	return regions_reach(&stream_rma(stream)->regions, stream->handle, &reply->desc.op_hdr,
			     len_bytes, reply->rights);
}

static void reply_report(struct rma_reply *reply)
{
	if (reply->refused)
		return;
	regions_count(&stream_rma(reply->event.stream)->regions, reply->desc.op_hdr.key,
		      reply->region, reply->rights);
	if (!reply->desc.op_hdr.notify)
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
	struct account *account = stream_account(stream);

	if (!account_has_identity(account) || key == account->wrong_key ||
	    regions_remember(&stream_rma(stream)->regions, key))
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

static void reply_set_data(struct rma_reply *reply, void *data, uint64_t len_bytes)
{
	*tx_desc_iov(&reply->desc) = (struct iovec){ data, len_bytes };
	reply->desc.total_bytes = len_bytes;
}

/* Each of these three returns the region that it has reached, or null to refuse. */
static const struct region *serve_put(struct rma_reply *reply, const struct msg_hdr *hdr)
{
	const struct region *region = reply_reach(reply, hdr->len_bytes);

	if (region == NULL)
		return NULL;
	/* A large one has landed already, and all of it must have landed here. */
	if (hdr->data == NULL)
		return region->serial == hdr->region ? region : NULL;
	if (hdr->len_bytes > 0)
		copy_bytes(region_at(region, &hdr->op_hdr), hdr->data, hdr->len_bytes);
	return region;
}

/* A word is read now, so no later request can change it. More is read as it leaves. */
static const struct region *serve_get(struct rma_reply *reply, const struct msg_hdr *hdr)
{
	const struct region *region = reply_reach(reply, hdr->len_bytes);

	if (region == NULL || hdr->len_bytes == 0)
		return region;

	uint8_t *at = region_at(region, &hdr->op_hdr);

	if (hdr->len_bytes <= sizeof(reply->word))
		at = memcpy(reply->word, at, hdr->len_bytes);
	reply_set_data(reply, at, hdr->len_bytes);
	return region;
}

/* A parcel takes effect once, and the reply keeps what was found for as long as it is resent. */
static const struct region *serve_atomic(struct rma_reply *reply, const struct msg_hdr *hdr)
{
	struct atomic atomic;
	const struct region *region =
		atomic_parse(hdr, &atomic) ? reply_reach(reply, atomic.width) : NULL;

	if (region == NULL || (uintptr_t)region_at(region, &hdr->op_hdr) % atomic.width != 0)
		return NULL;
	store64(reply->word, atomic_apply(&atomic, region_at(region, &hdr->op_hdr)));
	reply->desc.message_bytes = atomic.width;
	if (atomic.code & ATOMIC_FETCH)
		reply_set_data(reply, reply->word, sizeof(reply->word));
	return region;
}

static const struct region *serve(struct rma_reply *reply, const struct msg_hdr *hdr)
{
	if (hdr->op_hdr.atomic != 0) {
		reply->rights = (uint8_t)atomic_rights(hdr->op_hdr.atomic);
		return serve_atomic(reply, hdr);
	}
	reply->rights = hdr->opcode == OP_PUT ? REGION_WRITE : REGION_READ;
	return hdr->opcode == OP_PUT ? serve_put(reply, hdr) : serve_get(reply, hdr);
}

static void rma_on_request(struct stream *stream, const struct msg_hdr *hdr)
{
	struct rma *rma = stream_rma(stream);
	struct rma_reply *reply = slab_alloc(&rma->replies, sizeof(struct iovec));
	struct tx_desc *desc = &reply->desc;

	reply->event = (struct event){ .stream = stream, .kind = EVENT_RMA };
	reply->refs = 1;
	tx_desc_init(desc, DESC_REPLY, sizeof(struct iovec));
	desc->seq = hdr->seq;
	desc->opcode = hdr->opcode;
	desc->op_hdr = hdr->op_hdr;
	desc->imm = hdr->imm;
	desc->message_bytes = hdr->len_bytes;

	const struct region *region = serve(reply, hdr);

	reply->context = region != NULL ? region->context : NULL;
	reply->region = region != NULL ? region->serial : NO_REGION;
	reply->refused = region == NULL;
	reply->guessed = reply->refused && guess_count(stream, hdr->op_hdr.key);
	rma->regions.refusals += reply->refused;
	rndv_reply(stream, desc);
	if (hdr->opcode == OP_PUT)
		reply_report(reply);
}

/* It keeps to the region that it first finds, since a chosen key may pass to another. */
static uint8_t *rma_locate_put(struct stream *stream, struct msg_hdr *hdr)
{
	const struct region *region = regions_reach(&stream_rma(stream)->regions, stream->handle,
						    &hdr->op_hdr, hdr->len_bytes, REGION_WRITE);
	uint8_t *at =
		region != NULL && hdr->op_hdr.atomic == 0 ? region_at(region, &hdr->op_hdr) : NULL;

	if (hdr->region == 0)
		hdr->region = at != NULL ? region->serial : NO_REGION;
	return at != NULL && region->serial == hdr->region ? at : NULL;
}

static enum reply_content rma_reply_content(struct tx_desc *desc)
{
	struct rma_reply *reply = container_of(desc, struct rma_reply, desc);

	if (reply->refused)
		return REPLY_REFUSED;
	if (desc->total_bytes == 0)
		return REPLY_DONE;

	const struct iovec *data = tx_desc_iov(desc);

	if (data->iov_base == reply->word)
		return REPLY_DATA;

	/* The caller of sluice_register_as() may have given the key to another region since. */
	const struct region *region = reply_reach(reply, data->iov_len);

	if (likely(region != NULL && region->serial == reply->region))
		return REPLY_DATA;
	reply->refused = true;
	stream_rma(reply->event.stream)->regions.refusals++;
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

void rma_init(struct rma *rma, struct streams *streams, struct arena *arena, uint32_t max_regions,
	      uint64_t seed)
{
	rma->target = (struct stream_target){ rma_on_request, rma_locate_put, rma_reply_content,
					      rma_on_reply_done };
	streams->target = &rma->target;
	regions_init(&rma->regions, arena, max_regions, seed);
	slab_init(&rma->replies, arena, sizeof(struct rma_reply),
		  slab_span(sizeof(struct rma_reply), stream_bounds(&streams->config).in_sends, 0,
			    0));
}

/* ---- The initiator ---- */

/* The request numbered @seq, if it has left and has had no answer. It is mostly the first. */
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
	tx_desc_completion(desc)->status = status;
	desc->awaits &= (uint8_t)~AWAIT_ANSWER;
	sendq_retire(stream);
}

static bool request_fetches_word(const struct tx_desc *desc)
{
	return tx_desc_completion(desc)->atomic & ATOMIC_FETCH;
}

static enum verdict request_on_word(struct stream *stream, struct tx_desc *desc,
				    const struct chunk *chunk)
{
	if (!request_fetches_word(desc) || chunk->offset != 0 ||
	    chunk->len_bytes != sizeof(uint64_t))
		return VERDICT_VIOLATION;
	tx_desc_completion(desc)->fetched = load64(chunk->data);
	request_conclude(stream, desc, 0);
	return VERDICT_TAKEN;
}

static enum verdict request_on_result(struct stream *stream, struct tx_desc *desc, bool refused)
{
	if (!refused &&
	    (desc->opcode == OP_GET ? desc->message_bytes > 0 : request_fetches_word(desc)))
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
		return request_on_word(stream, desc, chunk);

	const struct sink sink = { tx_desc_iov(desc), desc->message_bytes };
	struct ranges *received = rndv_get_received(desc);
	const enum verdict verdict = reasm_take(received, desc->message_bytes, sink, chunk);

	if (verdict == VERDICT_TAKEN && ranges_contain(received, 0, desc->message_bytes))
		request_conclude(stream, desc, 0);
	return verdict;
}

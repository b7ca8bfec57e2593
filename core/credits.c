/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that ask about credit. */
#include "core/service/service.h"
#include "proto/ops/atomic.h"

static_assert((int)SLUICE_LIMIT_RECEIVER == SHORT_OF_RECEIVER &&
		      (int)SLUICE_LIMIT_NETWORK == SHORT_OF_NETWORK &&
		      (int)SLUICE_LIMIT_MEMORY == SHORT_OF_MEMORY &&
		      (int)SLUICE_LIMIT_HANDSHAKE == SHORT_OF_HANDSHAKE &&
		      (int)SLUICE_LIMIT_UNMATCHED == SHORT_OF_MATCHES,
	      "limits pass through");

/* A query that finds less than the floor's bytes counts as demand. */
#define QUERY_COST ((struct credit){ 1, FLOOR_BYTES })

static inline bool promise_is_current(const struct tx_credit *tx)
{
	return tx->fresh && credit_covers(tx_credit_left(tx), QUERY_COST);
}

static inline void credits_report(const struct stream *stream, struct sluice_credits *credits)
{
	const struct credit left = tx_credit_left(&stream->tx);

	*credits = (struct sluice_credits){ left.sends, left.bytes, stream->tx.shortage,
					    stream->backlog.count };
}

OUT_OF_LINE static int credits_survey(struct sluice_endpoint *ep, sluice_peer_t handle,
				      struct sluice_credits *credits)
{
	GUARD(ep);
	struct peer *peer;
	const int err = credits != NULL ? endpoint_sending_peer(ep, handle, &peer) : -EINVAL;

	if (unlikely(err != 0))
		return err;
	if (!promise_is_current(&peer->conn.stream.tx))
		tx_credit_request(&peer->conn.stream.tx, QUERY_COST);
	credits_report(&peer->conn.stream, credits);
	return 0;
}

/* A peer that takes no sends has no promise, so a promise that stands shows its state too. */
FLATTEN int sluice_credits(struct sluice_endpoint *ep, sluice_peer_t peer,
			   struct sluice_credits *credits)
{
	const struct peer *found =
		likely(ep != NULL) ? peers_by_handle_unguarded(&ep->peers, peer) : NULL;

	if (unlikely(found == NULL || credits == NULL ||
		     !promise_is_current(&found->conn.stream.tx)))
		return credits_survey(ep, peer, credits);
	credits_report(&found->conn.stream, credits);
	return 0;
}

int sluice_cost(const struct sluice_endpoint *ep, enum sluice_op op, size_t len,
		struct sluice_cost *cost)
{
	static const struct {
		enum opcode opcode;
		uint64_t max_bytes;
		uint8_t added_bytes;
		bool copies;
	} ops[] = {
		[SLUICE_OP_INJECT] = { OP_PLAIN, WIRE_EAGER_BYTES, 0, false },
		[SLUICE_OP_SEND] = { OP_PLAIN, WIRE_MAX_PLAIN_BYTES, 0, false },
		[SLUICE_OP_RESERVE] = { OP_PLAIN, WIRE_EAGER_BYTES, 0, false },
		[SLUICE_OP_TAGGED] = { OP_TAGGED, WIRE_MAX_TRANSFER_BYTES, 0, false },
		[SLUICE_OP_PUT] = { OP_PUT, WIRE_MAX_TRANSFER_BYTES, 0, false },
		[SLUICE_OP_GET] = { OP_GET, WIRE_MAX_TRANSFER_BYTES, 0, false },
		[SLUICE_OP_COPY] = { OP_PLAIN, WIRE_MAX_PLAIN_BYTES, 0, true },
		[SLUICE_OP_CALL] = { OP_PLAIN, WIRE_MAX_PLAIN_BYTES, sizeof(struct trailer),
				     false },
		[SLUICE_OP_REPLY] = { OP_PLAIN, WIRE_MAX_PLAIN_BYTES, sizeof(struct trailer),
				      true },
		[SLUICE_OP_ATOMIC] = { OP_PUT, ATOMIC_MAX_DATA_BYTES, sizeof(uint64_t), false },
	};

	if (ep == NULL || cost == NULL || (unsigned int)op >= sizeof(ops) / sizeof(*ops))
		return -EINVAL;
	if (len > ops[op].max_bytes - ops[op].added_bytes)
		return -EMSGSIZE;
	len += ops[op].added_bytes;
	*cost = cost_of(ops[op].copies ? copy_cost(len)
				       : wire_message_cost(ops[op].opcode, len, true));
	return 0;
}

int sluice_notify_credits(struct sluice_endpoint *ep, sluice_peer_t peer, struct sluice_cost cost)
{
	GUARD(ep);
	struct peer *found;
	const int err = endpoint_sending_peer(ep, peer, &found);

	if (err != 0)
		return err;
	return tx_credit_notify(&found->conn.stream.tx, credit_of(cost)) ? 0 : -EMSGSIZE;
}

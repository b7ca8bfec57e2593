/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that send messages. */
#include "core/send.h"

OUT_OF_LINE static int inject_slowly(struct sluice_endpoint *ep, sluice_peer_t peer,
				     const void *buf, size_t len, uint64_t imm, uint32_t flags)
{
	if (flags & ~INJECT_FLAGS)
		return -EINVAL;
	return sluice_send(ep, peer, &(struct iovec){ (void *)buf, len }, 1, imm, NULL, flags);
}

/*
 * The connection, if the promise already covers the inject. A peer that takes no sends has no
 * promise, so that comparison covers its state too.
 */
static inline struct conn *inject_promised(struct sluice_endpoint *ep, sluice_peer_t peer,
					   const void *buf, size_t len, uint64_t imm)
{
	struct peer *found =
		likely(ep != NULL) ? peers_by_handle_unguarded(&ep->peers, peer) : NULL;

	if (unlikely(found == NULL || buf == NULL ||
		     !credit_covers(tx_credit_left(&found->conn.tx_credit),
				    message_cost(len, imm != 0))))
		return NULL;
	return &found->conn;
}

OUT_OF_LINE FLATTEN static int inject_any(struct sluice_endpoint *ep, sluice_peer_t peer,
					  const void *buf, size_t len, uint64_t imm, uint32_t flags)
{
	struct conn *conn = len <= WIRE_EAGER_BYTES && !(flags & ~INJECT_FLAGS)
				    ? inject_promised(ep, peer, buf, len, imm)
				    : NULL;

	if (unlikely(conn == NULL))
		return inject_slowly(ep, peer, buf, len, imm, flags);

	/* The message that ends a burst. */
	if ((flags & SLUICE_NO_PACK) && len <= SHORT_COPY_BYTES &&
	    sendq_try_string(conn, buf, (uint32_t)len, imm))
		return sent(ep, flags);

	const struct iovec iov = { (void *)buf, len };

	return send_covered(ep, conn,
			    &(struct message){ .iov = &iov,
					       .iov_count = 1,
					       .len_bytes = len,
					       .imm = imm,
					       .flags = flags & INJECT_FLAGS });
}

/* The two ways in which a short message waits. The bound on @len tells the compiler that it is. */
OUT_OF_LINE FLATTEN static int inject_first(struct conn *conn, const void *buf, size_t len,
					    uint64_t imm, uint32_t flags)
{
	const uint32_t short_len = (uint32_t)min_u64(len, SHORT_COPY_BYTES);

	if (flags & SLUICE_NO_PACK)
		sendq_string(conn, buf, short_len, imm);
	else
		sendq_inject(conn, buf, short_len, imm, 0);
	return 0;
}

static inline int inject_short(struct sluice_endpoint *ep, sluice_peer_t peer, const void *buf,
			       size_t len, uint64_t imm, uint32_t flags)
{
	struct conn *conn = inject_promised(ep, peer, buf, len, imm);

	if (unlikely(conn == NULL))
		return inject_slowly(ep, peer, buf, len, imm, flags);
	if (likely(flags & SLUICE_NO_PACK ? sendq_try_string(conn, buf, (uint32_t)len, imm)
					  : sendq_try_pack(conn, buf, (uint32_t)len, imm)))
		return 0;
	return inject_first(conn, buf, len, imm, flags);
}

/* Joining the last parcel calls nothing. With no immediate value, it is compiled apart. */
FLATTEN int sluice_inject(struct sluice_endpoint *ep, sluice_peer_t peer, const void *buf,
			  size_t len, uint64_t imm, uint32_t flags)
{
	if ((flags & ~(SLUICE_QUEUE | SLUICE_NO_PACK)) != SLUICE_MORE || len > SHORT_COPY_BYTES)
		return inject_any(ep, peer, buf, len, imm, flags);
	return imm == 0 ? inject_short(ep, peer, buf, len, 0, flags)
			: inject_short(ep, peer, buf, len, imm, flags);
}

OUT_OF_LINE FLATTEN int sluice_send(struct sluice_endpoint *ep, sluice_peer_t peer,
				    const struct iovec *iov, size_t iov_count, uint64_t imm,
				    void *context, uint32_t flags)
{
	if (unlikely(flags & ~SEND_FLAGS))
		return -EINVAL;
	return send_gathered(ep, peer, iov, iov_count,
			     (struct message){ .imm = imm, .context = context, .flags = flags });
}

FLATTEN int sluice_send_tagged(struct sluice_endpoint *ep, sluice_peer_t peer,
			       const struct iovec *iov, size_t iov_count, uint64_t tag,
			       uint64_t imm, void *context, uint32_t flags)
{
	const struct op_hdr op_hdr = { .tag = tag };

	if (unlikely(flags & ~SEND_FLAGS))
		return -EINVAL;
	return send_gathered(ep, peer, iov, iov_count,
			     (struct message){ .opcode = OP_TAGGED,
					       .op_hdr = &op_hdr,
					       .imm = imm,
					       .context = context,
					       .flags = flags });
}

int sluice_cancel(struct sluice_endpoint *ep, sluice_peer_t peer, void *context)
{
	GUARD(ep);
	struct peer *found = NULL;
	const int err =
		ep != NULL && peer == SLUICE_ANY_PEER ? 0 : endpoint_live_peer(ep, peer, &found);

	if (err != 0)
		return err;
	if (found != NULL && backlog_cancel(&found->conn, context))
		return 0;
	return match_cancel(ep, found, context) ? 0 : -ENOENT;
}

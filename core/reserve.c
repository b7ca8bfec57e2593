/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that build a message in place. */
#include "core/send.h"

int sluice_reserve(struct sluice_endpoint *ep, sluice_peer_t peer, size_t len, void **data,
		   sluice_reservation_t *reservation)
{
	GUARD(ep);
	struct conn *conn;
	const int err =
		data != NULL && reservation != NULL ? sending_conn(ep, peer, &conn) : -EINVAL;

	if (unlikely(err != 0))
		return err;
	if (unlikely(len > WIRE_EAGER_BYTES))
		return -EMSGSIZE;
	if (!conn_affords(conn, message_cost(len, true)))
		return conn_refuse(conn);

	struct tx_desc *parcel = sendq_reserve(conn, (uint32_t)len);

	*data = tx_desc_payload(parcel) + TX_DESC_DATA_OFFSET;
	*reservation = slab_handle(&ep->engine.parcels, parcel, parcel->serial);
	return 0;
}

static int find_reservation(struct sluice_endpoint *ep, sluice_reservation_t reservation,
			    struct tx_desc **parcel)
{
	if (unlikely(ep == NULL))
		return -EINVAL;
	*parcel = slab_find(&ep->engine.parcels, (uint32_t)reservation);
	if (unlikely(*parcel == NULL || !slab_handle_names(reservation, (*parcel)->serial) ||
		     (*parcel)->kind != DESC_RESERVED))
		return -EBADF;
	return 0;
}

int sluice_commit(struct sluice_endpoint *ep, sluice_reservation_t reservation, size_t len,
		  uint64_t imm, uint32_t flags)
{
	GUARD(ep);
	struct tx_desc *parcel;
	const int err =
		flags & ~COMMIT_FLAGS ? -EINVAL : find_reservation(ep, reservation, &parcel);

	if (unlikely(err != 0))
		return err;
	if (unlikely(len > parcel->total_bytes))
		return -EMSGSIZE;
	if (unlikely(parcel->conn->state == CONN_ENDED)) {
		sendq_abandon(parcel);
		return -EPIPE;
	}
	sendq_commit(parcel, (uint32_t)len, imm, flags);
	return sent(ep, flags);
}

int sluice_abandon(struct sluice_endpoint *ep, sluice_reservation_t reservation)
{
	GUARD(ep);
	struct tx_desc *parcel;
	const int err = find_reservation(ep, reservation, &parcel);

	if (err == 0)
		sendq_abandon(parcel);
	return err;
}
